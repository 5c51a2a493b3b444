"""Our measured targets, held against the runtimes that they describe."""

import dataclasses

import pytest

import padcli
from padcli._probe.measure import measure
from padcli._progress import no_progress
from padcli._runtimes.runtime import RuntimeConfig
from padcli._targets.catalog import load_profile
from tests.runtimes.test_real_runtimes import options_for
from tests.support import parse

TARGETS = {
    "onnxruntime@1.15": "old onnxruntime",
    "opencv@4.10": "old opencv",
    "opencv@5.0": "new opencv",
    "tract@0.23": "new tract",
    "openvino@2026": "new openvino",
}
MODEL = parse(
    """g (float[n, 4, 9] x, int64[n, 1, 1] keep) => (float[n, 4, 12] y)
    <int64[2] p = {2, -1}, int64[2] q = {0, 2}, int64[1] last = {-1}, float fill = {-7}> {
        mirrored = Pad <mode = "reflect"> (x, p, , last)
        wrapped = Pad <mode = "wrap"> (mirrored, q, , last)
        smooth = Gelu(wrapped)
        lower = Trilu <upper = 0> (smooth)
        mask = Cast <to = 9> (keep)
        y = Where(mask, lower, fill) }""",
    21,
    10,
)


@pytest.mark.parametrize("name", TARGETS)
def test_a_model_prepared_for_the_target_runs_there(name):
    options = dataclasses.replace(options_for(TARGETS[name]), runtime=None)
    report = padcli.prepare(MODEL, target=name, dims={"n": 2}, verify=options)
    assert (report.exit_code, report.target.was_run) == (0, True)
    assert report.verification.runtime.verdict == "pass"


def test_the_same_model_fails_in_opencv_4_as_it_is():
    report = padcli.verify(MODEL, MODEL, options_for("old opencv"), dims={"n": 2})
    assert report.runtime.verdict == "differ"


@pytest.mark.parametrize("name", TARGETS)
def test_the_probe_finds_what_our_file_says(name):
    options, ops = options_for(TARGETS[name]), ["Cast", "Trilu", "Upsample"]
    found = measure(
        RuntimeConfig(options.runtime, options.runtime_python), ops, no_progress
    ).profile
    ours = load_profile(name)
    assert (found.name, found.ir_version) == (ours.name, ours.ir_version)
    assert found.unsupported == {op: ours.unsupported[op] for op in ops if op in ours.unsupported}
