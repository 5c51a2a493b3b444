"""`inspect` names what ONNX Runtime refuses to load, and each limit is named when it is passed."""

import onnx
import onnxruntime
import pytest
from onnx import helper

import padcli
from padcli._io.limits import MAX_RANK
from tests.model.models import saved
from tests.support import SAMPLES, parse


@pytest.mark.parametrize(
    ("graph", "op", "words"),
    [
        (
            "(float16[3] x, float[3] z) => (float16[3] y) { y = Div(x, z) }",
            "Div",
            "float16 and float",
        ),
        ("(int32[3] x) => (int32[3] y) { y = Sqrt(x) }", "Sqrt", "no int32"),
        ("(float[3] x) => (float[3] y) { y = Gelu(x) }", "Gelu", "came with opset 20"),
        ("(float[3] x) => (float[1] y) { y = ReduceMax <axes = [0]> (x) }", "ReduceMax", "axes"),
        ("(float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, x) }", "MatMul", "dimensions"),
        ("(float[3] x) => (float[3] y) { y = Cast <to = 10> (x) }", "Cast", "declared as float"),
    ],
)
def test_a_fault_is_named_with_its_node(graph, op, words):
    model = parse(f"g {graph}")
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnxruntime.InferenceSession(model.SerializeToString())
    (fault,) = padcli.inspect(model).faults
    assert (fault.op, fault.nodes) == (op, ("y",)) and words in fault.reason


def test_the_samples_have_no_fault():
    assert not any(padcli.inspect(path).faults for path in SAMPLES.glob("*.onnx"))


def nested_ifs(depth):
    model = parse("g (float[2, 2, 3] x, bool c) => (float[2, 2, 3] y0) { }", opset=11)
    graph, result = model.graph, model.graph.output[0]
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        for name, output in (("else_branch", f"e{level}"), ("then_branch", f"y{level + 1}")):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.name = name
            graph.output.add(name=output, type=result.type)
        node.attribute[0].g.node.append(helper.make_node("Neg", ["x"], [f"e{level}"]))
    graph.node.append(helper.make_node("Softmax", ["x"], [f"y{depth}"], axis=1))
    return model


def test_subgraphs_may_nest_up_to_the_limit(tmp_path):
    """The time once doubled with each level."""
    assert padcli.prepare(saved(nested_ifs(31), tmp_path), opset=18, verify=False).changed
    for source in (nested_ifs(33), saved(nested_ifs(33), tmp_path)):
        with pytest.raises(padcli.BadModelError, match="nest past"):
            padcli.fold(source)


def test_a_rank_past_the_limit_is_named():
    ones = [1] * (MAX_RANK + 1)
    with pytest.raises(padcli.BadModelError, match=f"input x has {len(ones)} dimensions"):
        padcli.fold(parse(f"g (float{ones} x) => (float[] y) {{ y = Abs(x) }}"))
    with pytest.raises(padcli.UsageError, match="dimensions"):
        padcli.fold(parse("g (float[] x) => (float[] y) { y = Abs(x) }"), input_shapes={"x": ones})
