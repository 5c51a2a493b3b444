"""Downgrade a model in process, and compare what ONNX Runtime makes of it before and after."""

import numpy as np
import onnx
import pytest
from onnx import helper

from padcli._io.proto_walk import model_nodes
from padcli._ir.from_proto import index_model
from padcli._legalize.convert import downgrade_model
from padcli._spec.versions import least_ir_version, newest_target
from padcli.errors import RefusedError
from tests.support import parse, run

SIZES = ({"N": 2, "H": 7, "W": 6}, {"N": 3, "H": 4, "W": 9})
OUTPUTS = ("y", "z", "u", "t")


def model_at(opset, text, ir_version=None, **domains):
    if opset > newest_target():
        pytest.skip(f"needs an onnx that knows opset {opset}")
    return parse(text, opset, ir_version or max(least_ir_version(opset), 4), **domains)


def graph_at(opset, inputs, body, constants=""):
    """A model that returns whichever of OUTPUTS its body computes, with inferred types."""
    model = model_at(
        opset, f"g ({inputs}) => () {f'<{constants}>' if constants else ''} {{{body}}}"
    )
    computed = {name for node in model.graph.node for name in node.output}
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    elements = {info.name: info.type.tensor_type.elem_type for info in inferred}
    for name in filter(computed.__contains__, OUTPUTS):
        element = elements.get(name) or model.graph.input[0].type.tensor_type.elem_type
        model.graph.output.append(helper.make_tensor_value_info(name, element, None))
    return model


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def pinned(model, sizes):
    result = copy_of(model)
    for info in result.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_value = sizes[dim.dim_param]
    return result


def with_report(model, target, **options):
    result = copy_of(model)
    return result, downgrade_model(index_model(result), target, **options)


def downgraded(model, target, **options):
    """The result, which has passed the checker and strict inference."""
    result, _ = with_report(model, target, **options)
    onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)
    checked = copy_of(result)
    for info in (*checked.graph.input, *checked.graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.shape.SetInParent()  # the checker insists on a rank
    onnx.checker.check_model(checked)
    return result


def refusal(model, target, **options):
    with pytest.raises(RefusedError) as caught:
        with_report(model, target, **options)
    return caught.value


def operators(model):
    return [node.op_type for node in model_nodes(model) if node.op_type != "Constant"]


def random_feeds(model, sizes, seed=0):
    """Small values with ties. An input named `special...` holds the edge values of its type."""
    generator, feeds = np.random.default_rng(seed), {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if info.name.startswith("special"):
            values = generator.choice(_edge_values(dtype), shape)
        elif dtype.kind == "f":
            values = generator.integers(-12, 13, shape) / 4
        else:
            values = generator.integers(0 if dtype.kind in "ub" else -2, 2, shape)
        feeds[info.name] = np.asarray(values).astype(dtype)
    return feeds


def _edge_values(dtype):
    if dtype.kind == "f":
        return np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1.5, 2.5, -3.25], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, 1, 2, high - 1, high], dtype)


def assert_same(before, after, feeds, tolerance=0.0):
    assert_outputs(after, run(before, **feeds), feeds, tolerance)


def assert_outputs(model, expected, feeds, tolerance=0.0):
    for got, want in zip(run(model, **feeds), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if tolerance:
            np.testing.assert_allclose(got, want, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(got, want)
