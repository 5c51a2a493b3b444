"""Compare two models by running them. docs/verify.md says what a pass proves."""

from __future__ import annotations

from dataclasses import replace

from padcli._io.model_file import ModelFile
from padcli._progress import Progress
from padcli._runtimes.runtime import InstalledRuntime, installed_runtime
from padcli._spec.caveats import CaveatLog
from padcli._verify.deployed import check_deployed
from padcli._verify.diff.canonical_node import model_digest
from padcli._verify.diff.interface import Labels, compare_interfaces
from padcli._verify.diff.model_info import ModelInfo, indexed_copy
from padcli._verify.diff.size_limit import size_complaint
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.runs import Runs
from padcli._verify.execute.seeds import assign_seeds
from padcli._verify.execute.sessions import SessionCache
from padcli._verify.inputs.constraints import gather_constraints
from padcli._verify.inputs.freed_sizes import check_freed_sizes
from padcli._verify.inputs.samples import read_samples
from padcli._verify.inputs.search import InputSearch
from padcli._verify.inputs.sizes import Sizes
from padcli._verify.verdict.decide import Verifier
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["are_identical", "verify_in", "verify_models"]


def are_identical(a: ModelFile, b: ModelFile) -> bool:
    if (
        len(a.proto.graph.node) != len(b.proto.graph.node)
        or a.proto.opset_import != b.proto.opset_import
    ):
        return False
    return model_digest(a.proto, a.weights) == model_digest(b.proto, b.weights)


def verify_models(
    a: ModelFile,
    b: ModelFile,
    labels: Labels,
    pinned: Sizes,
    options: VerifyOptions,
    progress: Progress,
    caveats: CaveatLog | None = None,
) -> VerifyReport:
    with installed_runtime(options, max(a.size, b.size)) as process:  # it starts up meanwhile
        return verify_in(process, a, b, labels, pinned, options, progress, caveats or CaveatLog())


def verify_in(
    process: InstalledRuntime,
    a: ModelFile,
    b: ModelFile,
    labels: Labels,
    pinned: Sizes,
    options: VerifyOptions,
    progress: Progress,
    caveats: CaveatLog,
) -> VerifyReport:
    """As `verify_models`, in a runtime that may serve many pairs."""
    progress("Comparing the graphs", 0, 1)
    if complaint := size_complaint(a, labels[0]) or size_complaint(b, labels[1]):
        return VerifyReport("inconclusive", complaint)
    models = indexed_copy(a), indexed_copy(b)
    breaks, notes = compare_interfaces(a.proto, b.proto, labels)
    if breaks:
        return VerifyReport("differ", breaks[0], notes=(*breaks[1:], *notes))
    if not a.proto.graph.output:
        return VerifyReport("inconclusive", "the models have no outputs to compare")
    sessions = SessionCache(process)
    seeds_match = assign_seeds(*models)
    infos = [ModelInfo(*each) for each in zip((a, b), models, labels, strict=True)]
    samples = read_samples(infos[0], options)
    search = InputSearch(infos[0], gather_constraints(*infos), pinned, options)
    runs = Runs(ProbePlan(*infos), sessions, search, progress)
    report = Verifier(runs, [*samples.feeds], seeds_match, caveats).verdict()
    report = check_freed_sizes(report, sessions, infos, runs.ordinary_feeds)
    feeds = runs.ordinary_feeds
    report = check_deployed(report, sessions, infos, feeds, options, progress, caveats.is_strict)
    return samples.added_to(replace(report, notes=(*report.notes, *notes)))
