"""Fold a model in process, and hold the result against the original in ONNX Runtime."""

import collections
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from padcli._fold import fold_model
from padcli._io.proto_walk import model_nodes, model_tensors
from padcli._io.weights import Weights
from padcli._ir.from_proto import index_model
from padcli.reports import FoldReport
from tests.support import parse, run


@dataclass
class Folded:
    original: onnx.ModelProto
    model: onnx.ModelProto
    report: FoldReport
    caveats: set

    @property
    def ops(self):
        """The operators at any depth, in order, without Constant."""
        return [node.op_type for node in model_nodes(self.model) if node.op_type != "Constant"]

    @property
    def stored(self):
        return {t.name: numpy_helper.to_array(t) for t in self.model.graph.initializer}

    @property
    def why(self):
        """The one group of nodes that is left."""
        (group,) = self.report.left
        return group

    @property
    def is_unchanged(self):
        return self.model.SerializeToString() == self.original.SerializeToString()


def fold_only(original, strict=False, **options):
    model, weights = onnx.ModelProto.FromString(original.SerializeToString()), Weights()
    try:
        index = index_model(model, weights)
        index.caveats.is_strict = strict
        report = fold_model(index, **options)
        for tensor, _ in model_tensors(model):
            if blob := weights.blob(tensor):
                tensor.raw_data = blob.source.read(blob.offset, blob.length)
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
    finally:
        weights.close()
    return Folded(original, model, report, {use.caveat.key for use in index.caveats.uses})


def fold(source, opset=21, ir_version=10, *, feeds=({},), rtol=0, domains=None, **options):
    """Fold, and check all that must hold of every fold. Inputs that `feeds` lacks are made up."""
    is_text = isinstance(source, str)
    original = parse(source, opset, ir_version, **(domains or {})) if is_text else source
    folded = fold_only(original, **options)
    onnx.checker.check_model(folded.model, full_check=passes_checker(original))
    assert _interface(folded.model) == _interface(original)
    assert fold_only(folded.model, **options).is_unchanged
    standard = (node.op_type for node in model_nodes(folded.model) if not node.domain)
    targets = ("Pad", "CenterCropPad", "Cast", "CastLike")
    left = (group for group in folded.report.left if group.op in targets)
    reported = collections.Counter(group.op for group in left for _ in group.nodes)
    assert reported == collections.Counter(op for op in standard if op in targets)
    for given in feeds:
        inputs = made_up_inputs(original) | given
        for got, want in zip(run(folded.model, **inputs), run(original, **inputs), strict=True):
            assert_same(got, want, rtol)
    return folded


def simplify(source, *versions, **options):
    return fold(source, *versions, simplify=True, **options)


def passes_checker(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _interface(model):
    fixed = {t.name for t in model.graph.initializer} if model.ir_version < 4 else set()
    outputs = [(info.name, info.type.tensor_type.elem_type) for info in model.graph.output]
    return [info for info in model.graph.input if info.name not in fixed], outputs


def made_up_inputs(model):
    """Signed values with fractions, and a different odd size for each dynamic axis."""
    random, held = np.random.default_rng(0), {tensor.name for tensor in model.graph.initializer}
    inputs = {}
    for info in model.graph.input:
        if info.name not in held:
            tensor = info.type.tensor_type
            shape = [d.dim_value or 3 + 2 * axis for axis, d in enumerate(tensor.shape.dim)]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values = np.asarray(random.uniform(0 if dtype.kind == "u" else -100, 100, shape))
            inputs[info.name] = (
                np.asarray(values > 0) if dtype.kind == "b" else values.astype(dtype)
            )
    return inputs


def assert_same(got, want, rtol=0):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if rtol:
        np.testing.assert_allclose(got, want, rtol, rtol * np.abs(want).max(initial=0))
        return
    np.testing.assert_array_equal(got, want)
    if want.dtype.kind == "f":
        assert (np.signbit(got) == np.signbit(want))[want == 0].all()


def needs_opset(opset):
    too_old = onnx.defs.onnx_opset_version() < opset
    return pytest.mark.skipif(too_old, reason=f"the installed onnx lacks opset {opset}")
