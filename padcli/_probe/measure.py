"""Run the trials in a runtime and in the installed ONNX Runtime, and write down what differs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto

from padcli._analysis.analysis import Analysis
from padcli._io.load import open_model
from padcli._ir.validate import checked_model
from padcli._probe.case import case, data, declaration, with_readers
from padcli._probe.explain import Feature, Outcome, explain, features_of
from padcli._probe.trials import FUNCTIONS, OLDEST_OPSET, Trial, at_opset, trials
from padcli._progress import Progress
from padcli._runtimes.process import HaltedError, RejectedError
from padcli._runtimes.runtime import Runtime, RuntimeConfig, open_runtime
from padcli._spec.dtypes import Array
from padcli._spec.versions import LOWEST_TARGET, VERSIONS, least_ir_version, newest_target
from padcli._targets.profile import Profile
from padcli._targets.restriction import Restriction
from padcli.errors import UsageError

_ML, _NEWEST_ML_OPSET = "ai.onnx.ml", 5
_REJECTED, _CRASHED, _WRONG = "", "a crash", "wrong results"
_TOLERANCE, _HALF_TOLERANCE = 1e-4, 1e-2  # of the largest magnitude


@dataclass(frozen=True)
class Measurement:
    """A runtime's profile, and the counts behind it."""

    profile: Profile
    models: int
    failures: int
    unexplained: dict[str, int]  # by operator: failures of nodes that look like ones that ran


class Test(NamedTuple):
    """A trial at one opset, with the outputs that the installed ONNX Runtime gives."""

    op: str
    model: ModelProto
    feeds: dict[str, Array]
    wanted: list[Array]
    features: frozenset[Feature]


def measure(config: RuntimeConfig, ops: Collection[str], progress: Progress) -> Measurement:
    """Try those operators, or all if none is named."""
    with open_runtime(config) as runtime:
        profile = versions_of(runtime)
        return run_tests(runtime, profile, make_tests(profile.opset, ops, progress), progress)


def versions_of(runtime: Runtime) -> Profile:
    """The highest opset and IR version with which a model of one Tanh runs."""
    model, feeds = case("Tanh", data(2, 3)).build("float32")
    model.graph.output[0].CopyFrom(declaration("y0", feeds["x0"]))

    def runs(opset: int, ir_version: int) -> bool:
        model.opset_import[0].version, model.ir_version = opset, ir_version
        return not isinstance(_run(runtime, model, feeds), str)

    newest, oldest_ir = newest_target(), least_ir_version(OLDEST_OPSET)
    opset = _highest(newest, OLDEST_OPSET, lambda number: runs(number, oldest_ir))
    if opset is None:
        raise UsageError(f"{runtime.title} {runtime.version} runs no model of a single Tanh")
    ir_version = _highest(least_ir_version(newest), oldest_ir, lambda n: runs(OLDEST_OPSET, n))
    name, (major, minor, *_) = runtime.config.name, runtime.version.split(".")
    version = major if len(major) == 4 else f"{major}.{minor}"  # OpenVINO's go by the year
    profile = Profile(f"{name}@{version}", opset, ir_version, LOWEST_TARGET, measured=True)
    model.opset_import.add(domain=_ML)

    def imports(ml_opset: int) -> bool:
        model.opset_import[1].version = ml_opset
        return runs(OLDEST_OPSET, oldest_ir)

    ml_opset = _highest(_NEWEST_ML_OPSET, 1, imports)
    domains = {_ML: ml_opset} if ml_opset and ml_opset < _NEWEST_ML_OPSET else {}
    return replace(profile, runtime=name, version=version, domains=domains)


def _highest(start: int, lowest: int, works: Callable[[int], bool]) -> int | None:
    return next(filter(works, range(start, lowest - 1, -1)), None)


def make_tests(highest_opset: int, ops: Collection[str], progress: Progress) -> list[Test]:
    listed = [trial for trial in trials(highest_opset, ops) if not ops or trial.op in ops]
    if unknown := sorted(set(ops) - {trial.op for trial in listed}):
        raise UsageError(f"--only: the probe has no model of {unknown[0]}")
    tests: list[Test] = []
    with open_runtime(RuntimeConfig()) as reference:
        for done, trial in enumerate(listed):
            progress("Computing the expected outputs", done, len(listed))
            tests += _tests_of(trial, reference)
    return tests


def _tests_of(trial: Trial, reference: Runtime) -> Iterator[Test]:
    """None if the reference does not run the model, as with a dtype for which it has no kernel."""
    for output in trial.model.graph.output:
        output.ClearField("type")
    wanted = _run(reference, trial.model, trial.feeds) if trial.opsets else _REJECTED
    if isinstance(wanted, str):
        return
    for output, array in zip(trial.model.graph.output, wanted, strict=True):
        output.CopyFrom(declaration(output.name, array))
    for opset in trial.opsets:
        if model := at_opset(trial, opset):
            features = _features(model, trial.op) if trial.has_features else frozenset()
            yield Test(trial.op, model, trial.feeds, wanted, features)


def run_tests(
    runtime: Runtime, profile: Profile, tests: Sequence[Test], progress: Progress
) -> Measurement:
    outcomes: dict[str, list[Outcome]] = collections.defaultdict(list)
    for done, test in enumerate(tests):
        progress(f"Running in {runtime.title}", done, len(tests))
        outcomes[test.op].append(_outcome(runtime, test))
    failures = sum(not each.has_passed for seen in outcomes.values() for each in seen)
    passes = {op: all(each.has_passed for each in seen) for op, seen in outcomes.items()}
    has_functions = passes.pop(FUNCTIONS, True)
    explained = {op: explain(seen) for op, seen in sorted(outcomes.items()) if op in VERSIONS}
    extra, lacking = _extensions({op: passes[op] for op in passes if op not in VERSIONS})
    profile = replace(
        profile,
        source=f"{len(tests):,} models in {runtime.title} {runtime.version.split('-')[0]}",
        functions=has_functions,
        extra_operators=extra,
        unsupported={op: found for op, (found, _) in explained.items() if found} | lacking,
    )
    unexplained = {op: count for op, (_, count) in explained.items() if count}
    return Measurement(profile, len(tests), failures, unexplained)


def _outcome(runtime: Runtime, test: Test) -> Outcome:
    got = _run(runtime, test.model, test.feeds)
    if got == _REJECTED:
        model, zeros = with_readers(test.model, test.wanted)
        got = _run(runtime, model, test.feeds | zeros)
    if isinstance(got, str):
        return Outcome(test.features, False, got)
    return Outcome(test.features, all(map(_agrees, got, test.wanted)), _WRONG)


def _extensions(
    passes: dict[str, bool],
) -> tuple[tuple[str, ...], dict[str, tuple[Restriction, ...]]]:
    """The patterns of the operators outside ONNX that a runtime has, and the exceptions.

    A runtime that passes two in three of a domain's is taken to have the others too.
    """
    domains: dict[str, dict[str, bool]] = collections.defaultdict(dict)
    for op, has_passed in sorted(passes.items()):
        domains[op.rpartition(".")[0]][op] = has_passed
    patterns: list[str] = []
    lacking: dict[str, tuple[Restriction, ...]] = {}
    for domain, tried in domains.items():
        if domain and 3 * sum(tried.values()) >= 2 * len(tried):
            patterns.append(f"{domain}.*")
            lacking |= {op: (Restriction(),) for op, has_passed in tried.items() if not has_passed}
        else:
            patterns += [op for op, has_passed in tried.items() if has_passed]
    return tuple(patterns), lacking


def _run(runtime: Runtime, model: ModelProto, feeds: dict[str, Array]) -> list[Any] | str:
    """The outputs, or else the fault."""
    path, names = runtime.folder / "probe.onnx", [output.name for output in model.graph.output]
    path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
    path.write_bytes(model.SerializeToString())
    try:
        runtime.load(path, names)
        results = runtime.run(feeds)
    except RejectedError:
        return _REJECTED
    except HaltedError:
        return _CRASHED
    return [results[name].load() for name in names] if len(results) == len(names) else _WRONG


def _features(proto: ModelProto, op: str) -> frozenset[Feature]:
    with open_model(proto) as file:
        model = checked_model(file)
        Analysis().run(model)
        return features_of([node for node in model.main.nodes() if node.op == op][-1])


def _agrees(got: Any, wanted: Array) -> bool:
    """Axes of size 1 and the dtype aside, in which OpenCV goes its own way."""
    tolerance = _HALF_TOLERANCE if wanted.dtype == np.float16 else _TOLERANCE
    got, wanted = np.squeeze(got).astype(float), np.squeeze(wanted).astype(float)
    allowed = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, allowed, equal_nan=True)
