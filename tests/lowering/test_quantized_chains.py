"""What only several quantised nodes show. The fuzzer holds each rule alone."""

import tracemalloc

import numpy as np
import onnx
import pytest

import padcli
from tests.lowering.harness import assert_same, dtypes_in, lowered, model_of, operators, refusal
from tests.support import run

ALL = (
    "ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearConv QLinearMatMul "
    "QuantizeLinear com.microsoft.QLinearAdd"
)
BYTES = {"int8", "uint8"}


def random_bytes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(np.uint8)


def data(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def dynamic_chain():
    return model_of(
        """g (int64[N] ids) => (float[N,32] y) <float s = {0.02}, uint8 z = {120}> {
            rows = Gather(table, ids)
            x = DequantizeLinear(rows, s, z)
            q, scale, zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, zero, z)
            floats = Cast<to=1>(sums)
            y = Mul(floats, scale)
        }""",
        table=random_bytes(50, 32),
        w=random_bytes(32, 32),
    )


def static_chain():
    return model_of(
        """g (float[1,2,6,6] x) => (float[1,36] y)
        <float s = {0.0312}, float t = {0.173}, float u = {0.2137}, uint8 z = {127}> {
            q = QuantizeLinear(x, s, z)
            c = QLinearConv<pads=[1,1,1,1]>(q, s, z, w, s, z, t, z)
            p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)
            a = com.microsoft.QLinearAdd(p, t, z, p, t, z, u, z)
            f = Flatten(a)
            y = DequantizeLinear(f, u, z)
        }""",
        w=random_bytes(4, 2, 3, 3),
    )


CHAINS = [(dynamic_chain, {"ids": np.array([3, -1, 7])}), (static_chain, {"x": data(1, 2, 6, 6)})]


@pytest.mark.parametrize(("build", "feeds"), CHAINS)
def test_a_whole_chain_holds_no_bytes_and_gives_the_same_bits(build, feeds):
    result = lowered(build(), ALL).model
    assert not dtypes_in(result) & {*BYTES, "int32"}
    assert_same(build(), result, **feeds)


@pytest.mark.parametrize(("build", "feeds"), CHAINS)
def test_a_target_without_bytes_takes_a_chain(tmp_path, build, feeds):
    target = tmp_path / "floats.toml"
    target.write_text('name = "floats"\nopset = 17\nunsupported-dtypes = ["int8", "uint8"]\n')
    result = lowered(build(), target=target).model
    assert not dtypes_in(result) & BYTES
    assert_same(build(), result, **feeds)


@pytest.mark.parametrize("op", ["DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"])
def test_only_the_named_operator_of_a_chain_goes(op):
    result = lowered(dynamic_chain(), op).model
    kept = {"DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"} - {op}
    assert operators(result) & {op, *kept} == kept
    assert_same(dynamic_chain(), result, ids=np.array([1, 2]))


def test_a_quantised_output_stays_quantised():
    model = model_of(
        """g (float[9] x) => (uint8[9] q, float[9] y, float[9] c) <float s = {0.02}> {
            q = QuantizeLinear(x, s)
            y = DequantizeLinear(q, s)
            c = Cast<to=1>(q)
        }"""
    )
    assert_same(model, lowered(model, ALL).model, x=data(9))


def test_the_report_says_that_quantisation_is_lost_and_the_weights_grow():
    caveats = lowered(dynamic_chain(), ALL).caveats
    assert {"quantization-lost", "weights-grow"} <= set(caveats)


def test_a_plain_downgrade_warns_and_keeps_its_weights_small():
    model = model_of(
        "g (float[2,64] x) => (float[2,64] y) {v = DequantizeLinear(w, s) y = MatMul(x, v)}",
        w=random_bytes(64, 64),
        s=np.linspace(0.01, 0.02, 64, dtype=np.float32),
    )
    report = padcli.downgrade(model, opset=12, verify=False)
    assert set(report.caveats) == {"quantization-lost"}
    assert report.model.ByteSize() < 1.1 * model.ByteSize()
    assert not padcli.downgrade(model, opset=13, verify=False).caveats


def test_shared_weights_are_stored_once_for_branches_too():
    branch = "{0} () => (float[2,64] {0}y) {{{0}s = MatMulInteger({1}, w) {0}y = Cast<to=1>({0}s)}}"
    model = model_of(
        f"""g (float[2,64] x, bool c) => (float[2,64] y) {{
            q, scale, zero = DynamicQuantizeLinear(x)
            r = Transpose<perm=[0,1]>(q)
            y = If<then_branch={branch.format("a", "q")}, else_branch={branch.format("b", "r")}>(c)
        }}""",
        w=random_bytes(64, 64),
    )
    result = lowered(model, ALL).model
    assert 64 * 64 * 4 < result.ByteSize() < 64 * 64 * 5
    for choice in (True, False):
        assert_same(model, result, x=data(2, 64), c=np.array(choice))


def test_a_chain_inside_a_function():
    model = model_of(
        """g (float[9] x) => (float[9] y) {y = local.f(x)}
        <domain: "local", opset_import: ["" : 17]>
        f (a) => (b) {q, s, z = DynamicQuantizeLinear(a) b = DequantizeLinear(q, s, z)}"""
    )
    result = lowered(model, ALL).model
    assert not operators(result) & {"Cast", *ALL.split()}
    assert_same(model, result, x=data(9))


def test_integer_sums_above_the_range_of_a_float_stay_exact():
    weights = np.full((999, 1), 255, np.uint8)
    model = model_of("g (uint8[1,999] x) => (int32[1,1] y) {y = MatMulInteger(x, w)}", w=weights)
    (got,) = run(lowered(model, ALL).model, x=weights.T.copy())
    assert got.item() == 999 * 255 * 255  # odd, and above 2**24
    model = model_of(
        "g (uint8[1,999,1] x) => (int32[1,1,1] y) {y = ConvInteger(x, w)}", w=weights[None]
    )
    assert "too large for a float" in refusal(model, ALL).reason


def test_memory_holds_about_one_tensor_at_a_time(tmp_path):
    count, side = 16, 512
    body = " ".join(
        f"v{i} = DequantizeLinear(w{i}, s) x{i + 1} = MatMul(x{i}, v{i})" for i in range(count)
    )
    model = model_of(
        f"g (float[1,{side}] x0) => (float[1,{side}] x{count}) <float s = {{0.1}}> {{{body}}}",
        **{f"w{i}": random_bytes(side, side) + np.uint8(i) for i in range(count)},
    )
    onnx.save(model, tmp_path / "in.onnx")
    lowered(static_chain(), ALL)  # so that imports are not counted
    tracemalloc.start()
    padcli.prepare(tmp_path / "in.onnx", tmp_path / "out.onnx", lower=ALL.split(), verify=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tensor = side * side * 4
    assert (tmp_path / "out.onnx").stat().st_size > count * tensor
    assert peak < 6 * tensor
