"""Compare two models by running them. docs/verify.md says what a pass proves."""

from __future__ import annotations

import functools
from dataclasses import replace

from onnx import ModelProto

from padcli._io.model_file import ModelFile
from padcli._progress import Progress, no_progress
from padcli._runtimes.process import started_runner
from padcli._verify.diff.canonical_node import model_digest
from padcli._verify.diff.interface import Labels, compare_interfaces
from padcli._verify.diff.model_info import Subject, flattened
from padcli._verify.execute.probes import Plan
from padcli._verify.execute.runs import Trials
from padcli._verify.execute.seeds import give_seeds
from padcli._verify.execute.sessions import Bench
from padcli._verify.inputs.constraints import gather_hints
from padcli._verify.inputs.files import read_input_sets
from padcli._verify.inputs.search import Search
from padcli._verify.inputs.sizes import Sizes
from padcli._verify.verdict.decide import Judge
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["are_identical", "verify_models"]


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
) -> VerifyReport:
    with started_runner(options, max(a.size, b.size)) as runner:  # it starts up meanwhile
        progress("Comparing the graphs", 0, 1)
        protos = flattened(a), flattened(b)
        breaks, notes = compare_interfaces(a.proto, b.proto, labels)
        if breaks:
            return VerifyReport("differ", breaks[0], notes=(*breaks[1:], *notes))
        if not a.proto.graph.output:
            return VerifyReport("inconclusive", "the models have no outputs to compare")
        bench = Bench(runner)

        @functools.cache
        def parts_agree(ours: bytes, theirs: bytes) -> bool:
            halves = [
                replace(m, proto=ModelProto.FromString(s)) for m, s in ((a, ours), (b, theirs))
            ]
            subjects = [
                Subject(m, flattened(m), name) for m, name in zip(halves, labels, strict=True)
            ]
            trials = _trials(subjects, {}, part_options, bench, no_progress)
            verdict = Judge(trials, [], seeds_match=True).verdict().verdict
            bench.on_reference.difference_update(subjects)
            return verdict == "pass"

        part_options = replace(options, inputs=(), input_ranges={}, runs=None, save_inputs=None)
        seeds_match = give_seeds(*protos)
        subjects = [Subject(*each) for each in zip((a, b), protos, labels, strict=True)]
        input_sets = read_input_sets(subjects[0], options)
        trials = _trials(subjects, pinned, options, bench, progress)
        report = Judge(trials, input_sets, seeds_match, parts_agree).verdict()
    return replace(report, notes=(*report.notes, *notes))


def _trials(
    subjects: list[Subject], pinned: Sizes, options: VerifyOptions, bench: Bench, progress: Progress
) -> Trials:
    first, second = subjects
    search = Search(first, gather_hints(first, second), pinned, options)
    return Trials(Plan(first, second), bench, search, progress)
