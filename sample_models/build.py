"""Build the sample models: `python sample_models/build.py [FOLDER]`."""

from __future__ import annotations

import math
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

# Each entry: the model as text, and the shapes of the weights that it reads.
SAMPLES: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "cnn_opset10": (
        """
        <ir_version: 5, opset_import: ["" : 10],
         doc_string: "A classifier as a 2019 exporter wrote it: Pad-2, Clip-6, a float16 bias.">
        cnn (float[batch, 3, 32, 32] image) => (float[batch, 10] scores) {
            framed = Pad <mode = "reflect", pads = [0, 0, 1, 1, 0, 0, 1, 1]> (image)
            conv1 = Conv(framed, w1, b1)
            relu1 = Clip <min = 0.0, max = 6.0> (conv1)
            same = Pad <pads = [0, 0, 0, 0, 0, 0, 1, 1]> (relu1)
            conv2 = Conv <strides = [2, 2]> (same, w2, b2)
            relu2 = Clip <min = 0.0, max = 6.0> (conv2)
            as_float = Cast <to = 1> (relu2)
            pooled = ReduceMean <axes = [2, 3], keepdims = 0> (as_float)
            half_bias = Cast <to = 10> (b3)
            bias = Cast <to = 1> (half_bias)
            logits = Gemm(pooled, w3, bias)
            scores = Softmax(logits)
        }""",
        {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (16, 8, 3, 3), "b2": (16,)}
        | {"w3": (16, 10), "b3": (10,)},
    ),
    "exporter_pad_chain": (
        """
        <ir_version: 7, opset_import: ["" : 13],
         doc_string: "What PyTorch writes for F.pad(x, (1, 2, 1, 2)) before a convolution.">
        chain (float[batch, 4, height, width] x) => (float[batch, 8, height, width] y) {
            pairs = Constant <value = int64[4] {1, 2, 1, 2}> ()
            missing = Constant <value = int64[1] {4}> ()
            zeros = ConstantOfShape <value = int64[1] {0}> (missing)
            every_axis = Concat <axis = 0> (pairs, zeros)
            two_columns = Constant <value = int64[2] {-1, 2}> ()
            table = Reshape(every_axis, two_columns)
            back = Constant <value = int64[1] {-1}> ()
            front = Constant <value = int64[1] {-9223372036854775807}> ()
            rows = Constant <value = int64[1] {0}> ()
            reversed = Slice(table, back, front, rows, back)
            begins_then_ends = Transpose <perm = [1, 0]> (reversed)
            flat = Reshape(begins_then_ends, back)
            pads = Cast <to = 7> (flat)
            padded = Pad(x, pads)
            conv = Conv(padded, w)
            y = Relu(conv)
        }""",
        {"w": (8, 4, 4, 4)},
    ),
    "center_crop_preprocessor": (
        """
        <ir_version: 8, opset_import: ["" : 18],
         doc_string: "Crop or pad any image to 24 by 24, then take away a mean image of 28 by 28.">
        preprocess (uint8[height, width, 3] image) => (float[3, 24, 24] pixels)
        <int64[2] size = {24, 24}, float full_scale = {255}> {
            cropped = CenterCropPad <axes = [0, 1]> (image, size)
            as_float = Cast <to = 1> (cropped)
            scaled = Div(as_float, full_scale)
            cropped_mean = CenterCropPad <axes = [0, 1]> (mean, size)
            centred = Sub(scaled, cropped_mean)
            pixels = Transpose <perm = [2, 0, 1]> (centred)
        }""",
        {"mean": (28, 28, 3)},
    ),
    "narrow_casts": (
        """
        <ir_version: 9, opset_import: ["" : 19],
         doc_string: "A two-layer network whose weights pass through float8 and bfloat16.">
        mlp (float[batch, 32] x) => (float[batch, 8] y) {
            w1_float8 = Cast <to = 17> (w1)
            w1_rounded = Cast <to = 1> (w1_float8)
            hidden = MatMul(x, w1_rounded)
            active = Relu(hidden)
            w2_bfloat16 = Cast <to = 16> (w2)
            w2_rounded = Cast <to = 1> (w2_bfloat16)
            y = MatMul(active, w2_rounded)
        }""",
        {"w1": (32, 16), "w2": (16, 8)},
    ),
}


def build(name: str) -> onnx.ModelProto:
    text, weights = SAMPLES[name]
    model = parser.parse_model(text)
    model.producer_name = "padcli samples"
    random = np.random.RandomState(0)  # unlike default_rng, the same in every NumPy
    for weight, shape in weights.items():
        values = random.uniform(-1, 1, shape) * math.sqrt(3 * shape[0] / math.prod(shape))
        model.graph.initializer.append(numpy_helper.from_array(values.astype("f4"), weight))
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for sample in SAMPLES:
        onnx.save(build(sample), folder / f"{sample}.onnx")
