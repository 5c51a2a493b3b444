"""One small model with weights large enough to stay on disk, in several layouts."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support import parse

FIRST = np.linspace(0, 1, 40 * 32, dtype=np.float32).reshape(40, 32)
SECOND = FIRST.T[:, :20].copy()
INPUT = np.linspace(0, 2, 43, dtype=np.float32)[None]
EXPECTED = INPUT @ np.pad(FIRST, ((2, 1), (0, 0))) @ SECOND


def padded_matmul(scale=1):
    model = parse(
        """g (float[n, 43] x) => (float[n, 20] y) <int64[4] pads = {2, 0, 1, 0}> {
            padded = Pad(first, pads)
            hidden = MatMul(x, padded)
            y = MatMul(hidden, second)
        }""",
        opset=13,
    )
    model.graph.initializer.append(numpy_helper.from_array(FIRST * scale, "first"))
    model.graph.initializer.append(numpy_helper.from_array(SECOND, "second"))
    return model


def saved(model, folder, name="model.onnx"):
    (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return folder / name


def external(folder, location="weights.bin", scale=1, **options):
    if location:
        (folder / location).parent.mkdir(exist_ok=True)
        (folder / location).unlink(missing_ok=True)
    onnx.save(
        padded_matmul(scale),
        folder / "model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=bool(location),
        location=location,
        **options,
    )
    return folder / "model.onnx"


def contents(folder):
    """Everything under a folder, temporary folders included."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
