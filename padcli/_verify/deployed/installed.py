"""Open the second model's file in the installed ONNX Runtime, as the user's program will.

The copies that the usual check runs have their functions inlined, their small tensors embedded and
optimisations off, and any of those can hide a fault of the file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from padcli._io.model_file import ModelFile
from padcli._io.utf8 import set_text, text
from padcli._runtimes.process import HaltedError, InconclusiveError, RejectedError
from padcli._runtimes.runtime import InstalledRuntime, installed_runtime
from padcli._runtimes.weights import with_file_references
from padcli._verify.deployed.baseline import Baseline
from padcli._verify.deployed.bisection import least_count
from padcli._verify.deployed.faults import Fault, fault_of
from padcli._verify.deployed.files import WrittenModel
from padcli._verify.deployed.pieces import Dataflow
from padcli._verify.deployed.provider import with_placement
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.size_limit import size_complaint
from padcli._verify.execute.sessions import Feeds, SessionCache
from padcli.options import VerifyOptions
from padcli.reports import RuntimeReport, VerifyReport


def check_unchanged(file: ModelFile, label: str, options: VerifyOptions) -> VerifyReport | None:
    """A pass for a result that equals its original and loads. Else the full check must say why."""
    if size_complaint(file, label):
        return None
    with installed_runtime(options, file.size) as runtime:
        try:
            _load(runtime, WrittenModel(file, label), optimise=True)
        except (RejectedError, InconclusiveError):
            return None
        return VerifyReport("pass", f"{label} is the same model, and loads in {runtime.label}")


def check_file(
    report: VerifyReport,
    sessions: SessionCache,
    a: ModelInfo,
    b: ModelInfo,
    samples: Sequence[Feeds],
    strict: bool = False,
) -> VerifyReport:
    runtime, written = sessions.process, WrittenModel(b.file, b.label)
    can_feed = samples and not any(map(b.is_narrow, b.main.inputs))  # NumPy lacks those types
    try:
        if b in sessions.on_reference and runtime.may_fall_back:
            report = _inconclusive(report, f"{b.label} did not run on {runtime.provider}")
        if b in sessions.on_reference or not samples:
            return _unless_broken(report, runtime, written)
        models = WrittenModel(a.file, a.label), written
        return _opened(report, runtime, models, samples[0] if can_feed else None, strict)
    except InconclusiveError as error:
        return _inconclusive(report, f"with the file of {b.label}, {error}")


def _load(runtime: InstalledRuntime, model: WrittenModel, optimise: bool) -> None:
    if model.path:
        runtime.load_file(model.path, optimise)
    else:
        spare = runtime.folder / "weights_as_written"
        skeleton, folder = with_file_references(model.file.proto, model.file.weights, spare)
        runtime.load_skeleton(skeleton, folder, optimise, profile=True)


def _fault(
    runtime: InstalledRuntime, model: WrittenModel, sample: Feeds | None, optimise: bool = True
) -> Fault | None:
    try:
        _load(runtime, model, optimise)
    except (RejectedError, HaltedError) as error:
        return fault_of(error, "load")
    try:
        if sample is not None:
            runtime.run(model.feeds(sample))
    except (RejectedError, HaltedError) as error:
        return fault_of(error, "run")
    return None


def _opened(
    report: VerifyReport,
    runtime: InstalledRuntime,
    models: tuple[WrittenModel, WrittenModel],
    sample: Feeds | None,
    strict: bool,
) -> VerifyReport:
    a, b = models
    fault = _fault(runtime, b, sample)
    if fault is None:
        return _passed(report, runtime)
    reason = fault.describe(b.label, runtime.label)
    original_fails = _fault(runtime, a, sample) is not None
    if _fault(runtime, b, sample, optimise=False) is None:
        # The model is right and the optimiser is not, which is a caveat like a faulty kernel.
        reason = f"unless graph optimisations are off, {reason}"
        if original_fails or not strict:
            return _passed(replace(report, warnings=(*report.warnings, reason)), runtime)
    elif fault.kind == "load":
        reason += _node_at_fault(runtime, b.file, fault)
    if original_fails:
        return _inconclusive(report, f"{reason}; {a.label} fails there too")
    return replace(report, verdict="differ", reason=reason, outputs=())


def _passed(report: VerifyReport, runtime: InstalledRuntime) -> VerifyReport:
    if report.verdict != "pass":
        return report
    report = replace(report, reason=f"{report.reason} ({runtime.label})")
    if not runtime.may_fall_back:
        return report
    there = RuntimeReport("onnxruntime", runtime.version, "pass", report.reason, report.runs)
    there = with_placement(replace(there, provider=runtime.provider), runtime)
    return replace(report, verdict=there.verdict, reason=there.reason, runtime=there)


def _unless_broken(
    report: VerifyReport, runtime: InstalledRuntime, b: WrittenModel
) -> VerifyReport:
    """onnx.reference may stand in for a kernel that is missing, but it runs broken models too."""
    try:
        _load(runtime, b, optimise=False)
    except RejectedError as error:
        if not error.lacks_kernel:
            fault = Fault("load", str(error))
            reason = fault.describe(b.label, runtime.label) + _node_at_fault(runtime, b.file, fault)
            return replace(report, verdict="inconclusive", reason=reason, notes=(), outputs=())
    return report


def _inconclusive(report: VerifyReport, reason: str) -> VerifyReport:
    if report.verdict == "inconclusive":
        return replace(report, notes=(reason, *report.notes))
    return replace(report, verdict="inconclusive", reason=reason)


def _node_at_fault(runtime: InstalledRuntime, file: ModelFile, whole: Fault) -> str:
    """The end of a message. The runtime's own names a node only if the node has a name."""
    flow, baseline = Dataflow(file), Baseline(runtime, on_reference=False)
    nodes = list(flow.order)
    declared = {text(output.name): output.type for output in file.proto.graph.output}

    def fails(count: int) -> bool:
        proto, _ = flow.as_model(nodes[:count])
        for value in flow.live_results(nodes[:count]):
            set_text(proto.graph.output.add(type=declared.get(value.name)), "name", [value.name])
        try:
            baseline.load(replace(file, proto=proto))
        except RejectedError as error:
            return Fault("load", str(error)).resembles(whole)
        return False

    with contextlib.suppress(InconclusiveError):
        if count := least_count(len(nodes), fails):
            node = nodes[count - 1]
            return f"; the first node at fault is {node.op} node {node.label}"
    return ""
