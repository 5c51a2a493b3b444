"""What the installed ONNX Runtime computes, which another runtime is held to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from padcli._io.model_file import ModelFile
from padcli._io.tensors import from_array
from padcli._ir.core import Node
from padcli._runtimes.process import RejectedError
from padcli._runtimes.runtime import InstalledRuntime, StoredValue
from padcli._runtimes.weights import with_file_references
from padcli._verify.deployed.files import feeds_for
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds

Results = dict[str, StoredValue]


class Baseline:
    """Runs models without probes, and with their weights left in place."""

    def __init__(self, installed: InstalledRuntime, on_reference: bool) -> None:
        self.installed = installed
        self.on_reference = on_reference  # ONNX Runtime could not load the model
        self._loaded: tuple[ModelFile, bool] | None = None

    def load(self, file: ModelFile, optimise: bool = False) -> None:
        self._loaded = None
        spare = self.installed.folder / "weights_of_baseline"
        skeleton, folder = with_file_references(file.proto, file.weights, spare)
        if self.on_reference:
            self.installed.load_reference(skeleton, folder)
        else:
            self.installed.load_skeleton(skeleton, folder, optimise)
        self._loaded = file, optimise

    def run(self, file: ModelFile, feeds: Feeds, optimise: bool = False) -> Results:
        if not self._loaded or self._loaded[0] is not file or self._loaded[1] != optimise:
            self.load(file, optimise)
        return self.installed.run(feeds_for(file.proto, feeds))

    def with_other_rounding(
        self, info: ModelInfo, feeds: Feeds, dither: float
    ) -> Iterator[Results]:
        """Runs that are as right as the plain one. How far they are from it is the model's noise.

        A random operator draws other numbers in a session's second run, so that counts too.
        """
        variants = [(info.file, feeds, True), (info.file, _one_step_away(feeds), True)]
        if quantizers(info):
            variants.append((_dithered(info, dither), feeds, False))
        for file, given, optimise in variants:
            try:
                yield self.run(file, given, optimise)
            except RejectedError:  # no allowance, then
                continue


def _one_step_away(feeds: Feeds) -> Feeds:
    """Round numbers stay: one step from those is another case, not noise."""
    moved, random = dict(feeds), np.random.default_rng(0)
    for name, array in feeds.items():
        if isinstance(array, np.ndarray) and array.dtype.kind == "f":
            toward = random.choice(np.array([-np.inf, np.inf], array.dtype), array.shape)
            with np.errstate(all="ignore"):
                is_round = array * 4 == np.round(array * 4)
                moved[name] = np.where(is_round, array, np.nextafter(array, toward))
    return moved


def half_a_level_away(feeds: Feeds) -> Feeds:
    """Inputs that 8 bits cannot tell from these, and that are rounded anew."""
    moved, random = dict(feeds), np.random.default_rng(0)
    for name, array in feeds.items():
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size:
            level = float(np.ptp(array)) / 255
            moved[name] = np.asarray(
                array + level * random.uniform(-0.5, 0.5, array.shape), array.dtype
            )
    return moved


def is_quantizer(node: Node) -> bool:
    """With ONNX Runtime's own operators that quantise their input, such as DynamicQuantizeLSTM."""
    return node.op == "QuantizeLinear" or node.op.startswith("DynamicQuantize")


def quantizers(info: ModelInfo) -> list[Node]:
    """Those of activations, at any depth. A weight is rounded alike everywhere."""
    nodes = filter(is_quantizer, info.main.all_nodes())
    return [node for node in nodes if node.input(0) in info.data_dependent]


def _dithered(info: ModelInfo, amount: float) -> ModelFile:
    """The model with each quantiser's input moved a little: x + x * amount * sin(1e5 x).

    One float step seldom tips a rounding in a small model, but when another runtime's kernel does,
    the result moves by a whole quantisation step.
    """
    proto = ModelProto.FromString(info.proto.SerializeToString())
    nodes = proto.graph.node[:]
    rate, scale = "padcli_dither_rate", "padcli_dither_amount"
    edited = []
    for name, number in ((rate, 1e5), (scale, amount)):
        edited.append(NodeProto(op_type="Constant", output=[name]))
        tensor = from_array(np.array(number, np.float32))
        edited[-1].attribute.add(name="value", type="TENSOR", t=tensor)
    chosen = set(quantizers(info))
    for index, (node, message) in enumerate(zip(info.main.nodes(), nodes, strict=True)):
        if node in chosen and _takes_float(info, node):
            x = message.input[0]
            phase, wave, share, step, moved = (f"padcli_dither_{index}_{n}" for n in range(5))
            edited += [
                NodeProto(op_type="Mul", input=[x, rate], output=[phase]),
                NodeProto(op_type="Sin", input=[phase], output=[wave]),
                NodeProto(op_type="Mul", input=[wave, scale], output=[share]),
                NodeProto(op_type="Mul", input=[x, share], output=[step]),
                NodeProto(op_type="Add", input=[x, step], output=[moved]),
            ]
            message.input[0] = moved
        edited.append(message)
    del proto.graph.node[:]
    proto.graph.node.extend(edited)
    return replace(info.file, proto=proto)


def _takes_float(info: ModelInfo, quantizer: Node) -> bool:
    if quantizer.op != "QuantizeLinear":
        return True
    dtype = info.dtype(quantizer.operand(0)) or info.dtype(quantizer.operand(1))
    return dtype == TensorProto.FLOAT
