"""Find inputs on which a fault shows, with ONNX Runtime alone and none of the verifier's code."""

import functools
import multiprocessing
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto

CLEAR = 1e-3  # of an output's largest magnitude: 50 times the verifier's tolerance
ORDINARY_TRIES, EDGE_TRIES = 4, 80


def session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def _floats(random, shape, is_edge):
    values = random.standard_normal(shape)
    if is_edge:
        values += random.choice([0, 0, 0, 3, -3])
        if random.random() < 0.3:
            values = np.round(values * 4) / 4
        values *= random.choice([0, 1e-7, 1e-5, 1e-3, 0.1, 1, 1, 1, 4, 30, 300, 3000])
    return values.astype(np.float32)


def _integers(random, name, shape, is_edge):
    if name == "mask":
        return (random.random(shape) < (random.choice([0, 0.5, 1]) if is_edge else 0.9)) * 1
    if name == "ids":
        return random.integers(-900 * is_edge, 900, shape)
    if name == "rate":
        return np.array(random.choice([8000, 16000, 15999, 16001, 1000][: 2 + 3 * is_edge]))
    most = random.choice([3, 300, 30_000, 2**26, 2**40]) if is_edge else 10
    return random.integers(-most, most, shape)


def draw(model: ModelProto, random: np.random.Generator, is_edge: bool) -> dict[str, np.ndarray]:
    """Finite values, and sizes of at least 1."""
    sizes, feeds = {}, {}
    for value in model.graph.input:
        kind = value.type.tensor_type
        for dim in kind.shape.dim:
            choices = [1, 2, 3, 6, 13] if is_edge else [5, 8]
            if is_edge and len(kind.shape.dim) < 4:
                choices += [40]
            if is_edge and dim.dim_param == "long":
                choices += [700, 2100]
            sizes.setdefault(dim.dim_param, random.choice(choices))
        shape = [dim.dim_value or sizes[dim.dim_param] for dim in kind.shape.dim]
        if kind.elem_type == TensorProto.FLOAT:
            feeds[value.name] = _floats(random, shape, is_edge)
        else:
            feeds[value.name] = np.asarray(_integers(random, value.name, shape, is_edge), np.int64)
    return feeds


def _differ(right, wrong) -> bool:
    if right.shape != wrong.shape or right.dtype.kind != "f":
        return not np.array_equal(right, wrong)
    if not np.isfinite(right).all():
        return False
    return not (np.abs(right - wrong) <= CLEAR * np.abs(right).max(initial=1e-30)).all()


@functools.cache
def _right_runs(right: bytes) -> list[tuple[dict, list, bool]]:
    """The inputs that a model takes, the ordinary ones first, each with its results."""
    model, random, runs = ModelProto.FromString(right), np.random.default_rng(0), []
    loaded = session(right)
    for index in range(ORDINARY_TRIES + EDGE_TRIES):
        feeds = draw(model, random, is_edge=index >= ORDINARY_TRIES)
        if (results := _run(loaded, feeds)) is not None:
            runs.append((feeds, results, index >= ORDINARY_TRIES))
    return runs


def _shown_by(right: bytes, wrong: bytes) -> str | None:
    try:
        loaded = session(wrong)
    except Exception:  # noqa: BLE001 (the fault made it invalid; the errors share no class)
        return None
    for feeds, expected, is_edge in _right_runs(right):
        results = _run(loaded, feeds)
        if results is None or any(map(_differ, expected, results)):
            return "edge" if is_edge else "ordinary"
    return None


class Oracle:
    """Runs mutants in a process of its own, since some make the runtime crash."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def close(self) -> None:
        self._pool.shutdown()

    def shown_by(self, right: ModelProto, wrong: ModelProto) -> str | None:
        """Which inputs show the fault: "ordinary" or "edge" ones, or None that were tried."""
        models = right.SerializeToString(), wrong.SerializeToString()
        try:
            return self._pool.submit(_shown_by, *models).result()
        except BrokenProcessPool:
            self.close()
            self.__init__()
            return None


def _run(model: onnxruntime.InferenceSession, feeds):
    try:
        return model.run(None, feeds)
    except Exception:  # noqa: BLE001 (it does not take these inputs)
        return None
