"""Which versions a runtime loads. None has a call for that, so it is given a model to try."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from onnx import ModelProto, OperatorSetIdProto, TensorProto

from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._runtimes.runtime import installed_runtime
from padcli.options import VerifyOptions


def relu_model(ir_version: int, opsets: Iterable[OperatorSetIdProto]) -> ModelProto:
    """Every runtime has Relu, and it has had no new version since opset 14."""
    model = ModelProto(ir_version=ir_version, opset_import=opsets)
    model.graph.name = "relu"
    model.graph.node.add(op_type="Relu", input=["x"], output=["y"])
    for value_info in (model.graph.input.add(name="x"), model.graph.output.add(name="y")):
        value_info.type.tensor_type.elem_type = TensorProto.FLOAT
        value_info.type.tensor_type.shape.dim.add(dim_value=1)
    return model


@functools.cache
def highest_opset(most: int) -> int | None:
    """Of the installed ONNX Runtime, up to `most`. None if it does not answer."""
    with installed_runtime(VerifyOptions(), 0) as runtime:
        for opset in range(most, 0, -1):
            model = relu_model(8, [OperatorSetIdProto(version=opset)])
            try:
                runtime.load_skeleton(model.SerializeToString(), str(runtime.folder))
            except RejectedError:
                continue
            except InconclusiveError:
                break
            return opset
    return None
