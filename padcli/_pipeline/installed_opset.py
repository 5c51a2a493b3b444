"""Whether the installed ONNX Runtime loads the opset that a conversion wrote."""

from __future__ import annotations

import functools
from dataclasses import replace

from onnx import ModelProto, TensorProto

from padcli._ir.fact import tensor_type
from padcli.options import VerifyOptions
from padcli.reports import ConvertReport, Unrunnable

_LOADED_BY_ALL = 22  # from release 1.21, the oldest that padcli installs with


def with_installed_limit(convert: ConvertReport | None) -> ConvertReport | None:
    """The conversion knows only of the newest release that was measured."""
    opset = convert.target_opset if convert else None
    if convert is None or opset is None or opset <= _LOADED_BY_ALL:
        return convert
    highest, known = highest_opset(opset), convert.unrunnable
    if highest is None or (known and known.ops and known.highest_opset <= highest):
        return convert
    return replace(convert, unrunnable=Unrunnable((), highest) if highest < opset else None)


@functools.cache
def highest_opset(most: int) -> int | None:
    """The runtime has no call for this, so it is asked to load a model at each opset in turn."""
    from padcli._runtimes.process import InconclusiveError, RejectedError
    from padcli._runtimes.runtime import installed_runtime

    with installed_runtime(VerifyOptions(), 0) as runtime:
        for opset in range(most, _LOADED_BY_ALL, -1):
            try:
                runtime.load_skeleton(_one_node_model(opset), str(runtime.folder))
            except RejectedError:
                continue
            except InconclusiveError:
                return None
            return opset
    return _LOADED_BY_ALL


def _one_node_model(opset: int) -> bytes:
    """Of Relu, which has had no new version since opset 14, so its kernel is there."""
    model = ModelProto(ir_version=8)
    model.opset_import.add(version=opset)
    model.graph.node.add(op_type="Relu", input=["x"], output=["y"])
    model.graph.input.add(name="x", type=tensor_type(TensorProto.FLOAT).proto)
    model.graph.output.add(name="y")
    return model.SerializeToString()
