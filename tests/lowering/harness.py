"""Lower a model through the API, and compare it with the original in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import padcli
from padcli._io.proto_walk import model_nodes
from tests.support import parse, run


def model_of(text, opset=17, **weights):
    model = parse(text, opset, 10 if opset > 19 else 8, **{"com.microsoft": 1, "local": 1})
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    return model


def lowered(model, ops="", **options):
    report = padcli.prepare(model, verify=False, lower=ops.split(), **options)
    onnx.checker.check_model(report.model, full_check=True)
    return report


def refusal(model, ops="", **options):
    with pytest.raises(padcli.RefusedError) as caught:
        lowered(model, ops, **options)
    (blocker,) = caught.value.blockers
    return blocker


def operators(model):
    return {node.op_type for node in model_nodes(model)} - {"Constant"}


def dtypes_in(model):
    """Of every value and weight of the main graph."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    codes = {info.type.tensor_type.elem_type for info in graph.value_info}
    codes |= {tensor.data_type for tensor in graph.initializer}
    return {helper.tensor_dtype_to_np_dtype(code).name for code in codes}


def assert_same(before, after, tolerance=0.0, **feeds):
    for got, want in zip(run(after, **feeds), run(before, **feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, 0, tolerance)
