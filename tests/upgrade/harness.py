"""Upgrade a model in process, and compare what ONNX Runtime makes of it before and after."""

import numpy as np
import onnx
import pytest

from padcli._io.proto_walk import model_nodes
from padcli._ir.from_proto import index_model
from padcli._legalize.convert import upgrade_model
from padcli._spec.versions import least_ir_version, newest_target
from padcli.errors import RefusedError
from tests.support import parse, run


def model_at(opset, text, ir_version=None, **domains):
    return parse(text, opset, ir_version or max(least_ir_version(opset), 4), **domains)


def with_report(model, target):
    if newest_target() < target <= 29:
        pytest.skip(f"needs an onnx that knows opset {target}")
    result = onnx.ModelProto.FromString(model.SerializeToString())
    return result, upgrade_model(index_model(result), target)


def upgraded(model, target):
    """The result, which has passed the checker."""
    result, _ = with_report(model, target)
    checked = onnx.ModelProto.FromString(result.SerializeToString())
    for info in (*checked.graph.input, *checked.graph.output):
        if info.type.HasField("tensor_type") and not info.type.tensor_type.HasField("shape"):
            onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)
            for blank in (*checked.graph.input, *checked.graph.output):
                blank.type.tensor_type.shape.SetInParent()  # the checker insists on a rank
            onnx.checker.check_model(checked)
            return result
    onnx.checker.check_model(result, full_check=True)
    return result


def refusal(model, target):
    with pytest.raises(RefusedError) as caught:
        with_report(model, target)
    return caught.value


def assert_outputs(model, expected, rtol=0.0, **feeds):
    outputs = run(model, **feeds)
    assert len(outputs) == len(expected)
    for got, want in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if rtol:
            np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol / 10)
        else:
            np.testing.assert_array_equal(got, want)


def assert_same(model, target, rtol=0.0, **feeds):
    """Returns the upgraded model."""
    result = upgraded(model, target)
    assert_outputs(result, run(model, **feeds), rtol, **feeds)
    return result


def ops(model):
    return [node.op_type for node in model_nodes(model) if node.op_type != "Constant"]


def attributes(model, op):
    node = next(node for node in model_nodes(model) if node.op_type == op)
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


def noise(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(size=shape)).astype(dtype)
