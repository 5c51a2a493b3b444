"""Run the trials in a runtime and in the installed ONNX Runtime, and write down what differs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import ModelProto

from padcli._analysis.analysis import Analysis
from padcli._io.load import open_model
from padcli._ir.validate import checked_model
from padcli._probe.case import case, data, declaration
from padcli._probe.explain import Feature, Outcome, explain, features_of
from padcli._probe.trials import OLDEST_OPSET, Trial, at_opset, function_trial, trials
from padcli._runtimes.process import HaltedError, RejectedError
from padcli._runtimes.runtime import Runtime, RuntimeConfig, open_runtime
from padcli._spec.dtypes import Array
from padcli._spec.versions import least_ir_version, newest_target
from padcli._targets.profile import Profile
from padcli._targets.restriction import Restriction
from padcli.errors import UsageError

_REJECTED, _CRASHED, _WRONG = "", "crashes on", "gives wrong results for"
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 1e-2  # of the largest magnitude


@dataclass(frozen=True)
class Measurement:
    """A runtime's profile, and the counts behind it."""

    profile: Profile
    models: int
    failures: int
    unexplained: dict[str, int]  # by operator: failures of nodes that look like ones that ran


def measure(config: RuntimeConfig, progress: Callable[[int, int], None]) -> Measurement:
    """`progress` is told how many trials are done, of how many."""
    outcomes: dict[str, list[Outcome]] = collections.defaultdict(list)
    with open_runtime(config) as runtime, open_runtime(RuntimeConfig()) as reference:
        profile = _versions(runtime)
        listed = list(trials(profile.opset))
        for done, trial in enumerate(listed):
            progress(done, len(listed))
            outcomes[trial.op] += _outcomes(trial, runtime, reference)
        has_functions = all(o.has_passed for o in _outcomes(function_trial(), runtime, reference))
    unsupported: dict[str, tuple[Restriction, ...]] = {}
    unexplained = {}
    for op, seen in sorted(outcomes.items()):
        restrictions, count = explain(seen)
        if restrictions:
            unsupported[op] = restrictions
        if count:
            unexplained[op] = count
    everything = [each for seen in outcomes.values() for each in seen]
    source = f"padcli targets probe, {len(everything):,} models in {profile.source}"
    profile = replace(profile, source=source, functions=has_functions, unsupported=unsupported)
    failures = sum(not each.has_passed for each in everything)
    return Measurement(profile, len(everything), failures, unexplained)


def _versions(runtime: Runtime) -> Profile:
    """The highest opset and IR version with which a model of one Tanh runs."""
    model, feeds = case("Tanh", data(2, 3)).build("float32")
    model.graph.output[0].CopyFrom(declaration("y0", feeds["x0"]))

    def runs(opset: int, ir_version: int) -> bool:
        model.opset_import[0].version, model.ir_version = opset, ir_version
        return not isinstance(_run(runtime, model, feeds), str)

    newest = newest_target()
    opset = _highest(newest, OLDEST_OPSET, lambda number: runs(number, least_ir_version(9)))
    if opset is None:
        raise UsageError(f"{runtime.title} {runtime.version} runs no model of a single Tanh")
    ir_version = _highest(least_ir_version(newest), 3, lambda number: runs(OLDEST_OPSET, number))
    name, version = runtime.config.name, ".".join(runtime.version.split(".")[:2])
    profile = Profile(f"{name}@{version}", opset, ir_version, OLDEST_OPSET, measured=True)
    return replace(
        profile, runtime=name, version=version, source=f"{runtime.title} {runtime.version}"
    )


def _highest(start: int, lowest: int, works: Callable[[int], bool]) -> int | None:
    return next(filter(works, range(start, lowest - 1, -1)), None)


def _outcomes(trial: Trial, runtime: Runtime, reference: Runtime) -> Iterator[Outcome]:
    """None if the reference does not run the model, as with a dtype for which it has no kernel."""
    for output in trial.model.graph.output:
        output.ClearField("type")
    wanted = _run(reference, trial.model, trial.feeds) if trial.opsets else ""
    if isinstance(wanted, str):
        return
    for output, array in zip(trial.model.graph.output, wanted, strict=True):
        output.CopyFrom(declaration(output.name, array))
    for opset in trial.opsets:
        model = at_opset(trial, opset)
        if model is None:
            continue
        got = _run(runtime, model, trial.feeds)
        features = _features(model) if trial.is_one_node else frozenset()
        if isinstance(got, str):
            yield Outcome(features, False, got)
        else:
            yield Outcome(features, all(map(_agrees, got, wanted)), _WRONG)


def _run(runtime: Runtime, model: ModelProto, feeds: dict[str, Array]) -> list[Any] | str:
    """The outputs, or else the fault."""
    path, names = runtime.folder / "probe.onnx", [output.name for output in model.graph.output]
    path.write_bytes(model.SerializeToString())
    try:
        runtime.load(path, names)
        results = runtime.run(feeds)
    except RejectedError:
        return _REJECTED
    except HaltedError:
        return _CRASHED
    return [results[name].load() for name in names] if len(results) == len(names) else _WRONG


def _features(proto: ModelProto) -> frozenset[Feature]:
    with open_model(proto) as file:
        model = checked_model(file)
        Analysis().run(model)
        return features_of(next(node for node in model.main.nodes() if node.op != "Constant"))


def _agrees(got: Any, wanted: Array) -> bool:
    """Axes of size 1 and the dtype aside, in which OpenCV goes its own way."""
    tolerance = _HALF_TOLERANCE if wanted.dtype == np.float16 else _TOLERANCE
    got, wanted = np.squeeze(got).astype(float), np.squeeze(wanted).astype(float)
    allowed = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, allowed, equal_nan=True)
