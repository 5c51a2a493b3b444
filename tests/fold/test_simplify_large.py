"""--simplify on large weights: a few rows at a time, and never a second copy."""

import tracemalloc

import numpy as np
import onnx
import pytest

import padcli
from padcli._fold.simplify import blocks, chains
from tests.fold.harness import assert_same, simplify
from tests.fold.test_large_tensors import ramp, with_weights
from tests.support import run

SMALL_OPERANDS = {
    "flat": np.array([-1, 20]),
    "scale": ramp(30, 1, 1),
    "row": ramp(20),
    "starts": np.array([25, 2]),
    "ends": np.array([3, 9]),
    "axes": np.array([0, 1]),
    "steps": np.array([-2, 3]),
    "places": np.array([[29, -30], [4, 4]]),
    "sizes": np.array([11, 19]),
}
NODES = [
    "a = Reshape(w, flat)",
    "a = Transpose(w)",
    "a = Transpose<perm=[0,2,1]>(w)",
    "a = Transpose<perm=[1,0,2]>(w)",
    "a = Transpose<perm=[2,1,0]>(w)",
    "a = Transpose<perm=[2,0,1]>(w)",
    "a = Mul(scale, w)",
    "a = Sub(w, row)",
    "a = Max(w, v)",
    "a = Concat<axis=0>(w, v)",
    "a = Concat<axis=-1>(w, v)",
    "a = Slice(w, starts, ends, axes, steps)",
    "a = Slice(w, ends, starts, axes)",
    "a = Gather(w, places)",
    "b, a = Split(w, sizes)",
    "b, a = Split<axis=1, num_outputs=2>(w)",
]


def model_of(node, shape, **small):
    text = f"g (float x) => (y) {{ {node}  y = Add(x, a) }}"
    model = with_weights(text, w=ramp(*shape), v=ramp(*shape)[::-1], **small)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model


@pytest.mark.parametrize("node", NODES)
def test_blocks_give_what_the_runtime_gives(node, monkeypatch):
    results = []

    def spy(*arguments):
        results.append(blocks.evaluate_in_blocks(*arguments))
        return results[-1]

    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3500)
    monkeypatch.setattr(chains, "evaluate_in_blocks", spy)
    model, x = model_of(node, (30, 10, 20), **SMALL_OPERANDS), np.array(0.5, np.float32)
    folded = padcli.fold(model, simplify=True, verify=False).model
    assert [each.op_type for each in folded.graph.node] == ["Add"]
    assert_same(run(folded, x=x)[0], run(model, x=x)[0])
    assert results[0] or node == "a = Slice(w, ends, starts, axes)"  # whose result is empty


@pytest.mark.parametrize("node", ["a = Transpose(w)", "a = Mul(w, v)", "a = Flatten<axis=0>(w)"])
def test_memory_does_not_grow_with_a_weight(node, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 18)
    onnx.save(model_of(node, (2000, 2000)), tmp_path / "a.onnx")
    padcli.fold(model_of(node, (2, 2)), simplify=True, verify=False)  # for its imports
    tracemalloc.start()
    report = padcli.fold(tmp_path / "a.onnx", tmp_path / "b.onnx", simplify=True, verify=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.after == {"Add": 1}
    assert peak < 10e6  # of a weight of 16 MB


def test_a_tied_weight_is_not_stored_twice():
    text = """g (int64[2] i) => (float[2,50] y)
        { e = Gather(w, i)  t = Transpose(w)  y = MatMul(e, t) }"""
    model, feeds = with_weights(text, w=ramp(50, 40) % 8), [{"i": np.array([1, 2])}]
    folded = simplify(model, feeds=feeds, max_growth=4000)
    assert (folded.why.op, list(folded.stored)) == ("Transpose", ["w"])
    assert "needed elsewhere" in folded.why.reason
    assert simplify(model, feeds=feeds, max_growth=8000).ops == ["Gather", "MatMul"]


def test_a_weight_that_is_only_cut_up_makes_room_for_its_parts():
    text = """g (float x) => (float[25,80] y)
        <int64[1] a = {0}, int64[1] b = {25}, int64[1] c = {50}> {
        p = Slice(w, a, b)  q = Slice(w, b, c)  r = Mul(x, p)  y = Add(r, q) }"""
    assert simplify(with_weights(text, w=ramp(50, 80)), max_growth=100).ops == ["Mul", "Add"]
