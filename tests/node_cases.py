"""Convert the node tests that the installed onnx generates, and count the outcomes.

    python tests/node_cases.py upgrade 18 21 28
    python tests/node_cases.py downgrade 17 13 11 --constants

A result is compared with what ONNX Runtime makes of the original, or else with the outputs that
onnx expects. The exit status is 1 if any result is wrong or invalid, or padcli crashed.
"""

import argparse
import collections
import gc
import os
import sys
import traceback
import warnings
from multiprocessing import get_context
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import padcli
from padcli.errors import PadcliError
from tests.support import parse, run

FAULTS = ("wrong", "invalid", "crashed")
RUNTIME_ERRORS = (
    RuntimeError,
    *(
        error
        for error in vars(onnxruntime.capi.onnxruntime_pybind11_state).values()
        if isinstance(error, type) and issubclass(error, Exception)
    ),
)


def default_opset(model):
    return next((i.version for i in model.opset_import if i.domain in ("", "ai.onnx")), None)


def as_arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def model_and_feeds(case, constants):
    """With `constants`, every input but the first that holds a few numbers is an initializer."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs = as_arrays(case.data_sets[0][0])
    feeds = {}
    for index, (info, value) in enumerate(zip(list(model.graph.input), inputs, strict=False)):
        value = np.asarray(value) if isinstance(value, np.generic) else value
        is_small = isinstance(value, np.ndarray) and value.ndim <= 1 and value.size <= 16
        if constants and index and is_small and model.ir_version >= 4:
            model.graph.initializer.append(numpy_helper.from_array(value, info.name))
            model.graph.input.remove(info)
        else:
            feeds[info.name] = value
    return model, feeds


def try_run(model, feeds):
    try:
        return run(model, **feeds), ""
    except RUNTIME_ERRORS as error:
        return None, str(error)


def agree(got, want, rtol, atol):
    if isinstance(want, list):
        pairs = zip(got, as_arrays(want), strict=False)
        return len(got) == len(want) and all(agree(a, b, rtol, atol) for a, b in pairs)
    if want is None or isinstance(want, dict):
        return got == want
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        return False
    if want.dtype.kind != "f":
        return got.tolist() == want.tolist()
    rtol = max(rtol, 4 * np.finfo(want.dtype).eps)
    return got.dtype == want.dtype and np.allclose(got, want, rtol, atol, equal_nan=True)


def checker_error(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def judge(case, command, target, constants):
    model, feeds = model_and_feeds(case, constants)
    try:
        result = getattr(padcli, command)(model, opset=target, verify=False)
    except PadcliError as error:
        return "refused", "; ".join(g.reason for g in getattr(error, "blockers", ())) or str(error)
    if (error := checker_error(result.model)) and not checker_error(model):
        return "invalid", error
    before, _ = try_run(model, feeds)
    after, failure = try_run(result.model, feeds)
    if after is None:
        if before is None:
            return "valid, but neither runs", ""
        lacks_kernel = "NOT_IMPLEMENTED" in failure or result.convert.unrunnable
        return ("valid, but no kernel" if lacks_kernel else "invalid"), failure
    if any(n.op_type.startswith(("Random", "Bernoulli")) for n in model.graph.node):
        return "valid, but random", ""
    expected, limits = as_arrays(case.data_sets[0][1]), (case.rtol, max(case.atol, 1e-6))
    if agree(after, expected if before is None else before, *limits):
        return "equal", ""
    if agree(after, expected, *limits):
        return "as onnx expects, unlike the original", ""
    # Without the original's result, a fault of the runtime cannot be told from one of ours.
    return ("wrong" if before is not None else "not as onnx expects, and the original fails"), ""


def in_child(*arguments):
    """Some of these models kill ONNX Runtime."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        try:
            sender.send(judge(*arguments))
        except Exception:  # noqa: BLE001 (counted and shown)
            sender.send(("crashed", traceback.format_exc(limit=-2)))

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "the runtime died", ""
    finally:
        child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=("upgrade", "downgrade"))
    parser.add_argument("opsets", nargs="+", type=int)
    parser.add_argument("--constants", action="store_true", help="make small inputs constant")
    parser.add_argument("-k", default="", help="only cases whose name holds this word")
    parser.add_argument("-v", action="store_true", help="list every case that is not equal")
    arguments = parser.parse_args()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if arguments.k in case.name]
    # Once here, so that each child finds everything imported.
    sample = parse("g (float[1] x) => (float[1] y) { y = Relu(x) }", 18)
    getattr(padcli, arguments.command)(sample, opset=18, verify=False)
    run(sample, x=np.ones(1, np.float32))
    gc.freeze()
    direction = 1 if arguments.command == "upgrade" else -1
    faults = 0
    for target in arguments.opsets:
        counts = collections.Counter()
        for case in cases:
            source = default_opset(case.model)
            if source is None or (target - source) * direction <= 0:
                continue
            outcome, detail = in_child(case, arguments.command, target, arguments.constants)
            counts[outcome] += 1
            if outcome in FAULTS or (arguments.v and outcome != "equal"):
                print(f"{outcome}: {case.name} from {source}: {' '.join(detail.split())[:300]}")
        print(
            f"{arguments.command} to {target}: {counts.total()} cases, {dict(counts)}", flush=True
        )
        faults += sum(counts[fault] for fault in FAULTS)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
