"""Compare two models by running them. docs/verify.md says what a pass proves."""

from __future__ import annotations

from dataclasses import replace

from padcli._model.model import Model
from padcli._progress import Progress
from padcli._verify.bench import Bench
from padcli._verify.forms import model_digest
from padcli._verify.hints import gather_hints
from padcli._verify.interface import Labels, compare_interfaces
from padcli._verify.judge import Judge
from padcli._verify.plan import Plan
from padcli._verify.runner import started_runner
from padcli._verify.search import Search
from padcli._verify.sizes import Sizes
from padcli._verify.subject import Deduce, Subject, flattened, give_seeds
from padcli._verify.trials import Trials
from padcli._verify.user_inputs import read_input_sets
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["are_identical", "verify_models"]


def are_identical(a: Model, b: Model) -> bool:
    if (
        len(a.proto.graph.node) != len(b.proto.graph.node)
        or a.proto.opset_import != b.proto.opset_import
    ):
        return False
    return model_digest(a.proto, a.weights) == model_digest(b.proto, b.weights)


def verify_models(
    a: Model,
    b: Model,
    labels: Labels,
    pinned: Sizes,
    options: VerifyOptions,
    deduce: Deduce,
    progress: Progress,
) -> VerifyReport:
    """`deduce` only informs the choice of inputs and probes; no result is taken from it."""
    with started_runner(options, max(a.size, b.size)) as runner:  # it starts up meanwhile
        progress("Comparing the graphs", 0, 1)
        protos = flattened(a), flattened(b)
        breaks, notes = compare_interfaces(a.proto, b.proto, labels)
        if breaks:
            return VerifyReport("differ", breaks[0], notes=(*breaks[1:], *notes))
        if not a.proto.graph.output:
            return VerifyReport("inconclusive", "the models have no outputs to compare")
        seeds_match = give_seeds(*protos)
        first, second = (
            Subject(a, protos[0], labels[0], deduce),
            Subject(b, protos[1], labels[1], deduce),
        )
        input_sets = read_input_sets(first, options)
        search = Search(first, gather_hints(first, second), pinned, options)
        trials = Trials(Plan(first, second), Bench(runner), search, progress)
        report = Judge(trials, input_sets, seeds_match).verdict()
    return replace(report, notes=(*report.notes, *notes))
