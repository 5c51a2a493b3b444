import numpy as np
import onnx
import pytest

import padcli
from tests.model.models import EXPECTED, INPUT, external, padded_matmul, saved
from tests.support import parse, run


@pytest.mark.parametrize(
    ("call", "opset"),
    [
        (padcli.fold, 13),
        (lambda model: padcli.upgrade(model, opset=18), 18),
        (lambda model: padcli.downgrade(model, opset=10), 10),
        (lambda model: padcli.prepare(model, opset=11), 11),
    ],
)
def test_a_message_is_left_alone_and_nothing_is_printed(call, opset, capfd):
    model = padded_matmul()
    report = call(model)
    assert model == padded_matmul()
    assert (report.verification.verdict, report.output) == ("pass", None)
    assert report.model.opset_import[0].version == opset
    np.testing.assert_allclose(run(report.model, x=INPUT)[0], EXPECTED, rtol=1e-4)
    assert capfd.readouterr() == ("", "")


def test_a_path_and_a_message_give_the_same_file(tmp_path):
    padcli.fold(padded_matmul(), tmp_path / "a.onnx", verify=False)
    report = padcli.fold(str(saved(padded_matmul(), tmp_path)), tmp_path / "b.onnx", verify=False)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    assert (report.model, report.output) == (None, str(tmp_path / "b.onnx"))


def test_an_unchanged_model_needs_no_run():
    report = padcli.fold(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    assert (report.changed, report.verification.verdict, report.verification.runs) == (
        False,
        "pass",
        0,
    )


def test_failures_are_our_own_errors(tmp_path):
    with pytest.raises(padcli.CheckFailedError) as failed:
        padcli.prepare(padded_matmul(), gates=padcli.Gates(forbid_ops="MatMul"))
    assert failed.value.report.gate_failures[0].nodes == ("hidden", "y")
    with pytest.raises(padcli.RefusedError) as refused:
        padcli.downgrade(
            parse("g (float[2] x, int64[2] p) => (float[n] y) { y = Pad(x, p) }"), opset=10
        )
    assert (refused.value.nearest_opset, refused.value.blockers[0].nodes) == (11, ("y",))
    with pytest.raises(padcli.UsageError, match="pass the model's path"):
        padcli.fold(onnx.load(external(tmp_path), load_external_data=False))
    with pytest.raises(padcli.UsageError, match="not bytes"):
        padcli.fold(b"")
    with pytest.raises(TypeError, match="verfy"):
        padcli.fold(padded_matmul(), verfy=False)


def test_inspect_reads_no_large_weight(tmp_path, monkeypatch):
    from padcli._io.weights import Source

    model = parse(
        "g (float[1, 1024] x) => (float[1, 1024] y) { c = Cast <to = 1> (w)  y = MatMul(x, c) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1024, 1024)), "w"))
    path, read, real = saved(model, tmp_path), [], Source.read_into
    monkeypatch.setattr(
        Source, "read_into", lambda s, at, into: (read.append(len(into)), real(s, at, into))
    )
    assert padcli.inspect(path).after_fold == {"MatMul": 1}
    assert 0 < sum(read) < path.stat().st_size / 10
