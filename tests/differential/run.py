"""Convert one generated model, run it before and after, and judge the difference."""

import contextlib
import importlib
import pkgutil
import warnings
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import onnx
import onnxruntime

import padcli
from padcli._legalize import rules  # noqa: F401 (registers them)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import ANY_OP, all_rules
from padcli._spec.caveats import Caveat
from padcli._spec.versions import VERSIONS, newest_target
from tests.differential import generators
from tests.differential.draw import GENERATORS, NEWEST_IN_RUNTIME, Draw, SkipError
from tests.differential.feeds import feeds_for

_ALWAYS_REFUSE = {"scan_9_8"}
_UNSPECIFIED = {Caveat.NAN, Caveat.INFINITY, Caveat.EMPTY}

onnxruntime.set_default_logger_severity(4)
for _module in pkgutil.iter_modules(generators.__path__):
    importlib.import_module(f"{generators.__name__}.{_module.name}")


@dataclass
class Outcome:
    """What became of one model."""

    name: str
    seed: int
    # equal, caveat (it differs as declared), refused, invalid (the original does not run),
    # no kernel (for the result), or failed
    status: str = "invalid"
    detail: str = ""
    rules: list = field(default_factory=list)  # those whose work is in the result
    runs: int = 0
    models: list = field(default_factory=list)

    def __str__(self):
        return f"{self.name} {self.seed}: {self.status}: {self.detail}"


def rules_to_reach():
    """All but those that give no result, or are for opsets that the installed onnx lacks."""
    return {
        rule
        for rule in all_rules()
        if rule.rewrite.__name__ not in _ALWAYS_REFUSE
        and rule.removes.version <= newest_target()
        and any(op == ANY_OP or VERSIONS.get(op, [0])[0] <= newest_target() for op in rule.ops)
    }


def run_case(name, seed):
    outcome = Outcome(name, seed)
    with warnings.catch_warnings(), np.errstate(all="ignore"), contextlib.suppress(SkipError):
        warnings.simplefilter("ignore")
        draw = Draw(GENERATORS[name], seed)
        GENERATORS[name].build(draw)
        outcome.status, outcome.detail = _judge(draw, outcome)
    return outcome


def _judge(draw, outcome):
    original = draw.model()
    outcome.models.append(original)
    runs, why_not = _expected_runs(draw, original)
    if not runs:
        return "invalid", why_not
    try:
        with _recording(outcome.rules):
            report = _convert(draw, original)
    except padcli.RefusedError as error:
        return "refused", "; ".join(group.reason for group in error.blockers)
    except Exception as error:  # noqa: BLE001 (reported with its seed)
        return "failed", f"the conversion raised {error!r}"
    outcome.models.append(report.model)
    declared = {caveat for caveat in Caveat if caveat.key in report.caveats}
    try:
        run = _runner(report.model)
    except Exception as error:  # noqa: BLE001 (the runtime's errors share no class)
        lacks_kernel = "NOT_IMPLEMENTED" in str(error)
        return "no kernel" if lacks_kernel else "failed", f"the result does not load: {error}"
    verdict = "equal", ""
    # Two implementations differ where the specification is silent, whatever the rules do.
    is_one_runtime = _is_too_new(original) == _is_too_new(report.model)
    for feeds, expected in runs:
        if feeds.edges & _UNSPECIFIED and not is_one_runtime:
            continue
        outcome.runs += 1
        problem = _difference(run, feeds.arrays, expected, draw.tolerance)
        if problem is None:
            continue
        excuses = declared & feeds.edges
        if Caveat.KERNEL in declared and draw.departs and draw.departs(*feeds.arrays.values()):
            excuses.add(Caveat.KERNEL)
        if not excuses:
            return "failed", f"on {feeds.kind}: {problem}\n{feeds.arrays}"
        verdict = "caveat", " ".join(sorted(caveat.key for caveat in excuses))
    return verdict


def _expected_runs(draw, original):
    """Each set of inputs that the original takes, with its outputs; and why the last one failed."""
    runs, why_not = [], ""
    try:
        run = _formula(draw) if draw.expected else _runner(original)
    except Exception as error:  # noqa: BLE001
        return [], str(error)
    for feeds in feeds_for(draw):
        try:
            runs.append((feeds, run(feeds.arrays)))
        except Exception as error:  # noqa: BLE001
            why_not = str(error)
            if feeds.kind == "ordinary":
                break
    return runs, why_not


def _formula(draw):
    def run(arrays):
        outputs = draw.expected(*arrays.values())
        return list(map(np.asarray, outputs if isinstance(outputs, list) else [outputs]))

    return run


def _is_too_new(model):
    return any(not each.domain and each.version > NEWEST_IN_RUNTIME for each in model.opset_import)


def _runner(model):
    """ONNX Runtime, or onnx's reference evaluator for an opset that is too new for it."""
    if _is_too_new(model):
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(model)
        return lambda arrays: list(map(np.asarray, evaluator.run(None, arrays)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
    )
    return lambda arrays: session.run(None, arrays)


def _convert(draw, model):
    common = {"verify": False, "strict": draw.chance(0.1)}
    if draw.options is not None:
        return padcli.prepare(model, **common, **draw.options)
    target = draw.target or draw.draw_target()
    command = padcli.upgrade if target > draw.opset else padcli.downgrade
    return command(model, opset=target, **common)


@contextlib.contextmanager
def _recording(applied):
    """List the rules that are applied and not undone, and hold each to its list of caveats."""
    apply = Rewriter.apply

    def spy(rewriter, rule, node, **keywords):
        uses = rewriter.model.caveats.uses
        before = len(uses)
        patch = apply(rewriter, rule, node, **keywords)
        unlisted = {use.caveat for use in uses[before:]} - rule.caveats
        assert not unlisted, f"{rule.rewrite.__name__} does not list {unlisted}"
        applied.append(rule)
        rewriter.model.journal.record(applied.pop)
        return patch

    with mock.patch.object(Rewriter, "apply", spy):
        yield


def _difference(run, arrays, expected, tolerance):
    try:
        outputs = run(arrays)
    except Exception as error:  # noqa: BLE001
        return f"the result fails: {str(error)[-200:]}"
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        wrong = np.asarray((got != want) & ((got == got) | (want == want)))
        if tolerance and want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1).astype(np.float64)
            allowed = tolerance * _precision(want.dtype, arrays) * scale
            wrong &= ~(np.abs(got.astype(np.float64) - want) <= allowed)
        if wrong.any():
            return f"output {index} has {got[wrong][:4]}, not {want[wrong][:4]}"
    return None


def _precision(dtype, arrays):
    """Of the narrowest type in play. Attributes are float32, so a double is held to that too."""
    dtypes = [np.dtype(np.float32), dtype, *(array.dtype for array in arrays.values())]
    return max(float(np.finfo(each).eps) for each in dtypes if each.kind == "f")


def describe(outcome):
    return "\n".join([str(outcome), *map(onnx.printer.to_text, outcome.models)])
