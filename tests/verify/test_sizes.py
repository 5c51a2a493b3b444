"""The sizes and the masks that verification generates. ONNX Runtime says which are valid."""

import contextlib

import numpy as np
import pytest

import padcli
from padcli import VerifyOptions
from padcli._io.load import open_model
from padcli._ir.input_shapes import apply_pins
from padcli._runtimes.process import RejectedError
from padcli._verify.diff.model_info import ModelInfo, indexed_copy
from padcli._verify.inputs.constraints import gather_constraints
from padcli._verify.inputs.search import InputRequest, InputSearch
from tests.support import parse, run
from tests.verify.pairs import pair


@contextlib.contextmanager
def search_in(model, dims=None, **options):
    with open_model(model) as file:
        pinned = apply_pins(file.proto, dims or {}, {})
        info = ModelInfo(file, indexed_copy(file), "A")
        yield InputSearch(info, gather_constraints(info, info), pinned, VerifyOptions(**options))


def first_tries(model, **options):
    """The inputs and outputs of the four usual runs, each of which must work at once."""
    with search_in(model, **options) as search:
        requests = [InputRequest(index, {}) for index in range(4)]
        return [search.find(request, lambda feeds: run(model, **feeds)) for request in requests]


def decoder(ids="b, seq", mask="b, total", past="b, past, 4", mask_length=None):
    text = f"""g (int64[{ids}] ids, int64[{mask}] mask, int64[{ids}] position_ids,
                  float[{past}] old) => (float[?, ?, 4] y, float[?, ?, 4] present)
        <int64[1] one = {{1}}, float low = {{-1e4}}, float scale = {{«0.5|0.25»}}> {{
        words = Gather(table, ids)
        places = Gather(table, position_ids)
        x = Add(words, places)
        present = Concat <axis = 1> (old, x)
        keys = Transpose <perm = [0, 2, 1]> (present)
        raw = MatMul(x, keys)
        scores = Mul(raw, scale)
        flags = Cast <to = 9> (mask)
        keep = Unsqueeze(flags, one)
        masked = Where(keep, scores, low)
        p = Softmax(masked)
        y = MatMul(p, present) }}"""
    models = pair(text, table=(64, 4))
    if mask_length:
        models[0].graph.input[1].type.tensor_type.shape.dim[1].dim_param = mask_length
    return models


def lengths(feeds):
    return feeds["old"].shape[1], feeds["ids"].shape[1], feeds["mask"].shape[1]


@pytest.mark.parametrize(
    "names",
    [{}, {"mask_length": "past + 1"}, {"ids": "?, ?", "mask": "?, ?", "past": "?, ?, 4"}],
    ids=["total", "misnamed", "unnamed"],
)
def test_a_decoder_is_called_as_programs_call_it(names):
    cached, prompt, step, padded = (feeds for feeds, _ in first_tries(decoder(**names)[0]))
    for feeds in (cached, prompt, step, padded):
        past, new, total = lengths(feeds)
        assert total == past + new
    assert min(lengths(cached)) > 1
    assert lengths(prompt)[0] == 0 and prompt["mask"].all()
    assert lengths(step)[0] > 1 and lengths(step)[1] == 1
    assert padded["mask"][0].tolist() == [0, 0, 1, 1, 1] and padded["mask"][-1].all()
    assert padded["position_ids"][0].tolist() == [0, 0, 0, 1, 2]


@pytest.mark.parametrize("how", ["verify_dims", "dims"])
@pytest.mark.parametrize(("label", "place"), [("past", 0), ("seq", 1), ("total", 2)])
def test_the_other_sizes_follow_the_one_that_the_user_gives(how, label, place):
    for feeds, _ in first_tries(decoder()[0], **{how: {label: 3}}):
        past, new, total = lengths(feeds)
        assert (lengths(feeds)[place], total) == (3, past + new)


def test_a_fault_in_a_decoder_is_found_with_no_flags():
    assert padcli.verify(*decoder()).verdict == "differ"


def test_the_cache_of_a_fused_operator_is_recognised():
    model = parse(
        """g (float[1, seq, 8] q, int64[1, total] attention_mask, float[1, 1, n, 8] k,
              float[1, 1, m, 8] v) => (float[1, seq, 8] y) {
        y, k2, v2 = com.microsoft.GroupQueryAttention(q, q, q, k, v) }""",
        **{"com.microsoft": 1},
    )
    with search_in(model) as search:
        sizes = search.sizes_of(search.find(InputRequest(0, {}), len)[0])
    assert sizes["total"] == sizes["n"] + sizes["seq"] and sizes["n"] == sizes["m"] > 0


@pytest.mark.parametrize(
    ("name", "formula"),
    [("n + m", lambda n, m: n + m), ("2*n - 1", lambda n, _: 2 * n - 1)],
)
def test_a_size_that_is_named_by_a_formula_follows_it(name, formula):
    model = parse("g (float[n] a, float[m] b, float[?] c) => (float[?] y) { y = Abs(c) }")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = name
    for feeds, _ in first_tries(model):
        assert feeds["c"].size == formula(feeds["a"].size, feeds["b"].size)


def test_a_plain_concat_is_no_cache():
    model = parse("g (float[n] a, float[m] b) => (float[?] y) { y = Concat <axis = 0> (a, b) }")
    assert all(feeds["a"].size for feeds, _ in first_tries(model))


def test_a_size_that_a_weight_fixes_through_a_flatten_is_derived():
    text = "g (float[n, 1, h, w] x) => (float[n, 2] y) { f = Flatten(x)  y = MatMul(f, weight) }"
    for feeds, _ in first_tries(pair(text, weight=(37 * 37, 2))[0]):
        assert feeds["x"].shape[2:] == (37, 37)


def test_the_last_stage_sees_more_than_one_pixel_at_sizes_that_the_strides_divide():
    model = parse(
        """g (float[n, 1, h, w] x) => (float[n, 1, ?, ?] y, float[n, 1, ?, ?] last)
        <float[4] twice = {1, 1, 2, 2}> {
        fine = MaxPool <kernel_shape = [16, 16], strides = [16, 16]> (x)
        last = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (fine)
        up = Resize(last, , twice)
        y = Concat <axis = 1> (up, fine) }"""
    )
    shapes = [last.shape[2:] for _, (_, last) in first_tries(model)]
    assert min(map(min, shapes)) > 1
    assert any(height != width for height, width in shapes)


def refused_sizes(search, request):
    seen = []

    def refuse(feeds):
        seen.append(search.sizes_of(feeds))
        raise RejectedError("no")

    assert search.find(request, refuse) is None
    return seen


SQUARE = parse(
    """g (float[b, seq] x) => (float[b, seq, seq] y) <int64[1] one = {1}, int64[1] two = {2}> {
    row = Unsqueeze(x, one)  column = Unsqueeze(x, two)  y = Mul(row, column) }"""
)


def test_a_refused_size_is_not_answered_by_growing_the_others():
    with search_in(SQUARE) as search:
        search.find(InputRequest(0, {}), len)
        seen = refused_sizes(search, InputRequest(0, {}, {"b": 0}))
    assert len(seen) < 10 and max(sizes["seq"] for sizes in seen) < 30


def test_the_search_is_bounded_in_memory_tries_and_time():
    with search_in(SQUARE) as search:
        seen = refused_sizes(search, InputRequest(0, {}))
    assert 20 < len(seen) <= 120 and max(sizes["seq"] for sizes in seen) == 1024
    with search_in(SQUARE, timeout=1e-9) as search:
        assert len(refused_sizes(search, InputRequest(0, {}))) == 1
    with search_in(SQUARE, verify_dims={"seq": 20_000}) as search:
        assert {sizes["seq"] for sizes in refused_sizes(search, InputRequest(0, {}))} == {20_000}


def test_verify_dim_steers_the_runs_and_leaves_the_size_free():
    models = pair("g (float[n] x) => (float[n] y) { y = «Relu|Abs»(x) }")
    options = VerifyOptions(verify_dims={"n": 77})
    assert padcli.verify(*models, options).divergence.inputs == {"x": "float32[77]"}
    result = padcli.upgrade(models[0], opset=19, verify=options).model
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"
    with pytest.raises(padcli.UsageError, match="named m; the model has n"):
        padcli.verify(*models, VerifyOptions(verify_dims={"m": 1}))


def test_a_partial_sample_decides_the_sizes_that_follow_from_it():
    model = decoder()[0]
    with search_in(model) as search:
        request = InputRequest(0, {"mask": np.ones((2, 4), np.int64)})
        feeds, _ = search.find(request, lambda feeds: run(model, **feeds))
    assert sum(lengths(feeds)[:2]) == 4


def test_a_pinned_mask_that_no_shape_rule_ties_still_covers_past_and_new():
    model = parse(
        "g (float[1, seq, 2] x, int64[1, 6] mask, float[1, n, 2] past) => (float[1, ?, 2] y) "
        "{ y = Concat <axis = 1> (past, x) }"
    )
    assert [y.shape[1] for _, (y,) in first_tries(model)] == [6] * 4


def test_an_empty_cache_is_ordinary_input():
    """Without `allowzero`, the 0 in the shape copies another axis."""
    models = pair(
        """g (float[1, seq, 2] x, float[2, 1, n] past) => (float[1, ?, 2] y, float[?, ?] flat)
        <int64[1] two = {2}> {
        old = Transpose <perm = [1, 2, 0]> (past)
        y = Concat <axis = 1> (old, x)
        length = Shape <start = 2> (past)
        shape = Concat <axis = 0> (two, length)
        flat = Reshape <allowzero = «1|0»> (past, shape) }"""
    )
    assert padcli.verify(*models).verdict == "differ"
