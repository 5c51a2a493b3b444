"""The probe: what it concludes from outcomes, and that its models are valid."""

import json

import onnx
import onnxruntime

from padcli._probe.explain import Feature, Outcome, explain
from padcli._probe.trials import trials
from padcli._spec.versions import VERSIONS
from padcli._targets.catalog import load_profile
from padcli._targets.restriction import Restriction
from tests import support


def outcome(has_passed, mode="constant", rank=4, dtype="float", fault=""):
    features = [Feature("ranks", rank), Feature("dtypes", dtype)]
    features += [Feature("attributes", mode, "mode")] * (mode != "constant")
    return Outcome(frozenset(features), has_passed, fault)


def test_an_operator_that_never_runs_is_lacking():
    assert explain([outcome(False), outcome(False, rank=3)]) == ((Restriction(),), 0)


def test_the_fewest_conditions_that_spare_what_ran_are_chosen():
    passed = [outcome(True), outcome(True, rank=3), outcome(True, rank=2), outcome(True, "edge")]
    wrap = [outcome(False, "wrap", rank) for rank in (2, 3, 4)]
    edge = [outcome(False, "edge", rank, fault="a crash") for rank in (2, 3)]
    assert explain(passed + wrap + edge) == (
        (
            Restriction(attributes={"mode": ("wrap",)}),
            Restriction(attributes={"mode": ("edge",)}, ranks=(2, 3), fault="a crash"),
        ),
        0,
    )


def test_a_failure_that_looks_like_a_pass_is_counted_and_restricts_nothing():
    assert explain([outcome(True), outcome(False)]) == ((), 1)


def test_every_trial_is_a_node_that_onnx_defines():
    listed = [trial for trial in trials(28) if trial.has_features]
    context = onnx.checker.C.CheckerContext()
    for trial in listed:
        context.ir_version = trial.model.ir_version
        context.opset_imports = {"": trial.model.opset_import[0].version}
        onnx.checker.check_node(trial.model.graph.node[-1], context)
    assert len({trial.op for trial in listed} & set(VERSIONS)) > 150


def test_the_command_writes_a_file_that_prepare_takes(tmp_path):
    arguments = ["targets", "probe", "--runtime", "onnxruntime", "--only", "Neg,Trilu", "--json"]
    summary = json.loads(support.padcli(*arguments, cwd=tmp_path).stdout)
    profile = load_profile(str(tmp_path / summary["output"]))
    ours = load_profile(f"onnxruntime@{onnxruntime.__version__}")
    assert summary["models"] > 20
    assert (profile.name, profile.ir_version, profile.measured) == (
        ours.name,
        ours.ir_version,
        True,
    )
    assert "Neg" not in profile.unsupported
