"""The growth cap, and results that are computed a block at a time."""

import tracemalloc

import numpy as np
import pytest
from onnx import numpy_helper

from padcli._fold import fold_model, streaming
from padcli._io.load import open_model
from padcli._io.tensors import to_array
from padcli._ir.from_proto import index_model
from tests.fold.harness import assert_same, fold, fold_only
from tests.support import parse, run


def with_weights(text, **weights):
    model = parse(text, 21, 10)
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    return model


def ramp(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32) % 1021).reshape(shape)


def test_the_cap_is_on_what_the_result_adds_to_its_inputs():
    text = "g () => (float[N] y) <float[2] c = {1,2}, int64[2] p = {0,100}> { y = Pad(c, p) }"
    growth = 102 * 4 - (2 * 4 + 2 * 8)
    assert fold(text, max_growth=growth).ops == []
    folded = fold(text, max_growth=growth - 1)
    assert folded.is_unchanged
    assert folded.why.hint.endswith(f"--max-growth {growth}")


@pytest.mark.parametrize(
    "node",
    [
        "ConstantOfShape(huge)",
        "Expand(one, huge)",
        "Tile(one, huge)",
        "Pad(one, pads)",
        "CenterCropPad(one, huge)",
        "Range(first, limit, first)",
    ],
)
def test_no_evaluator_allocates_past_the_cap(node):
    folded = fold_only(
        parse(f"""g () => (double[N] y) <float[1] one = {{1}}, int64[1] huge = {{1000000000000}},
            int64[2] pads = {{0,1000000000000}}, int64 first = {{1}},
            int64 limit = {{1000000000000}}> {{ t = {node}  y = Cast<to=11>(t) }}""")
    )
    assert folded.is_unchanged
    assert all("--max-growth" in group.hint for group in folded.report.left)


def test_broadcasting_counts_against_the_cap():
    text = "g () => (double[A,B] y) { t = Add(a, b)  y = Cast<to=11>(t) }"
    assert fold_only(with_weights(text, a=ramp(1000, 1), b=ramp(1, 1000))).is_unchanged


def test_the_length_of_strings_counts_against_the_cap():
    text = f"""g () => (string[N] y) <string[1] c = {{"a"}}, string v = {{"{"b" * 5000}"}},
        int64[2] p = {{0,500}}> {{ y = Pad(c, p, v) }}"""
    assert fold_only(parse(text)).is_unchanged


def test_a_chain_that_cannot_fold_is_not_stored_in_part():
    assert fold_only(
        parse("""g () => (double[N] y) <int64[1] n = {1000000}> {
            t = ConstantOfShape<value = int8[1] {1}>(n)  y = Cast<to=11>(t) }""")
    ).is_unchanged


def test_a_large_chain_is_computed_on_demand():
    text = """g () => (int16[A,B] y, float[C,D] z) {
        t = Transpose(w)  y = Cast<to=5>(t)  z = Neg(w) }"""
    assert fold(with_weights(text, w=ramp(40, 50))).ops == ["Neg"]


def test_amounts_may_come_out_of_a_large_table():
    text = """g (float[3] x) => (float[N] y) <int64[2] i = {1,2}> {
        p = Gather(table, i)  y = Pad(x, p) }"""
    assert fold(with_weights(text, table=np.arange(2000))).ops == ["Pad"]


def test_large_results_are_merged_only_if_they_are_equal_to_the_end():
    other = ramp(3000)
    other[-1] = -1
    text = """g (double[3000] x) => (double[3000] y) {
        a = Cast<to=11>(u)  b = Cast<to=11>(v)  c = Cast<to=11>(w)  y = Sum(x, a, b, c) }"""
    assert list(fold(with_weights(text, u=ramp(3000), v=other, w=ramp(3000))).stored) == ["a", "b"]


def folded_from_disk(model, **options):
    with open_model(model) as opened:
        report = fold_model(index_model(opened.proto, opened.weights), **options)
        (node,) = opened.proto.graph.node
        is_folded = node.op_type == "Constant"
        return to_array(node.attribute[0].t, opened.weights) if is_folded else report


@pytest.mark.parametrize("block", [8, 64, 400])
@pytest.mark.parametrize(
    "node",
    [
        "Pad(w, p, v)",
        'Pad<mode="edge">(w, p)',
        'Pad<mode="reflect">(w, p)',
        'Pad<mode="wrap">(w, p)',
        "CenterCropPad(w, s)",
        "Cast<to=10>(w)",
    ],
)
def test_blocks_add_up_to_the_whole(node, block, monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK", block)
    model = with_weights(
        f"""g () => ({"float16" if "Cast" in node else "float"}[A,B,C] y) <float v = {{7}},
            int64[6] p = {{2,-1,3,1,4,-2}}, int64[3] s = {{7,6,16}}> {{ y = {node} }}""",
        w=ramp(4, 9, 13),
    )
    assert_same(folded_from_disk(model), run(model)[0])


def test_sub_byte_blocks_are_packed_without_gaps(monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK", 64)
    weight = np.arange(1001, dtype=np.int32) % 15 - 7
    model = with_weights("g () => (int4[N] y) { y = Cast<to=22>(w) }", w=weight)
    assert folded_from_disk(model).astype(np.int32).tolist() == weight.tolist()


def test_one_undefined_element_in_the_last_block_leaves_the_node(monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK", 64)
    weight = ramp(1000)
    weight[-1] = np.nan
    model = with_weights("g () => (int32[N] y) { y = Cast<to=6>(w) }", w=weight)
    assert folded_from_disk(model).left[0].op == "Cast"


@pytest.mark.parametrize(("node", "share"), [("Cast<to=6>(w)", 0.5), ("Pad(w, p)", 1.5)])
def test_memory_stays_under_twice_the_tensor(node, share, monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK", 1 << 14)
    weight = ramp(1, 1 << 20)
    text = f"g () => (float[A,B] y) <int64[4] p = {{0,1,0,1}}> {{ y = {node} }}"
    with open_model(with_weights(text, w=weight)) as opened:
        tracemalloc.start()
        report = fold_model(index_model(opened.proto, opened.weights))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert not report.left
    assert peak < share * weight.nbytes


def test_a_dry_run_reads_no_weights():
    text = "g () => (int32[A,B] y) { t = Transpose(w)  y = Cast<to=6>(t) }"
    with open_model(with_weights(text, w=ramp(40, 50))) as opened:
        for blob in opened.weights.blobs.values():
            blob.source.read_into = None
        report = fold_model(index_model(opened.proto, opened.weights), dry_run=True)
    assert report.rewrites == {"Cast folded": 1}
