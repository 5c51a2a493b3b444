"""Time padcli's Cast and Pad beside ONNX Runtime, NumPy with ml_dtypes, and a plain copy.

    python benchmarks/evaluators.py [--elements N] [--repeats N] [--only WORD]

Every contender starts from an array in memory and returns a newly allocated one, and its output
is compared with padcli's bit for bit. ONNX Runtime is also timed with its memory arena on, where
repeated runs write into the same pages and so skip the cost of getting memory from the system.
"""

from __future__ import annotations

import argparse
import ctypes
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnx import NodeProto, helper

from padcli import ops
from padcli._spec.dtypes import Array, data_type_named, data_type_of, numpy_dtype, pack

OPSET, IR_VERSION = 21, 10
NARROW_TYPES = ("float16", "bfloat16", "float8e4m3fn", "int4")
MODES = ("constant", "edge", "reflect", "wrap")
IMAGE_SIDE, BORDER = 250, 3


class Job(NamedTuple):
    name: str
    data: Array
    node: NodeProto
    with_padcli: Callable[[], Array]
    with_numpy: Callable[[], Array]


def cast_job(data: Array, target: str) -> Job:
    code = data_type_named(target).code
    return Job(
        f"Cast {data_type_of(data.dtype).name} to {target}",
        data,
        helper.make_node("Cast", ["x"], ["y"], to=code),
        lambda: ops.cast(data, code),
        lambda: data.astype(numpy_dtype(code)),
    )


def pad_job(images: Array, mode: Any) -> Job:
    amounts = [0, BORDER, BORDER]
    return Job(
        f"Pad {mode}",
        images,
        helper.make_node("Pad", ["x", "pads"], ["y"], mode=mode),
        lambda: ops.pad(images, amounts * 2, mode=mode),
        lambda: np.pad(images, [(amount, amount) for amount in amounts], mode),
    )


def jobs(elements: int) -> Iterator[Job]:
    weights = np.random.default_rng(0).standard_normal(elements, np.float32)
    for name in NARROW_TYPES:
        # Only whole numbers that fit have one agreed result as int4.
        source = np.clip(np.rint(weights * 3), -8, 7) if name == "int4" else weights
        yield cast_job(source, name)
        yield cast_job(ops.cast(source, name), "float")
    side = min(IMAGE_SIDE, math.isqrt(elements))
    images = weights[: elements - elements % side**2].reshape(-1, side, side)
    for mode in MODES:
        yield pad_job(images, mode)


def runtime_call(job: Job, result: Array, arena: bool) -> Callable[[], Any]:
    """A call that only runs the node: the session and its input are made beforehand."""
    source, target = data_type_of(job.data.dtype).code, data_type_of(result.dtype).code
    pads = helper.make_tensor("pads", data_type_named("int64").code, [6], [0, BORDER, BORDER] * 2)
    graph = helper.make_graph(
        [job.node],
        "benchmark",
        [helper.make_tensor_value_info("x", source, job.data.shape)],
        [helper.make_tensor_value_info("y", target, result.shape)],
        [pads] if "pads" in job.node.input else [],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = arena
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(job.data.shape, source)
    raw = pack(job.data)
    memory_of(value, len(raw))[:] = np.frombuffer(raw, np.uint8)
    return lambda: session.run_with_ort_values(None, {"x": value})[0]


def memory_of(value: Any, size: int) -> Array:
    """An OrtValue's bytes; its own `numpy()` does not know the narrow types."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(value.data_ptr()))


def best_time(call: Callable[[], Any], repeats: int, expected: Array | None = None) -> float:
    """The shortest of several runs, in seconds. The last output must hold the expected bytes."""
    best, output = math.inf, None
    for _ in range(repeats):
        output = None  # freeing the last output is no part of the next run
        start = time.perf_counter()
        output = call()
        best = min(best, time.perf_counter() - start)
    if expected is not None:
        raw = pack(output) if isinstance(output, np.ndarray) else memory_of(output, expected.size)
        if not np.array_equal(raw, expected):
            raise SystemExit(f"{type(output).__name__} output differs from padcli's")
    return best


def measure(job: Job, repeats: int) -> str:
    result = job.with_padcli()
    timed = functools.partial(best_time, repeats=repeats, expected=np.asarray(pack(result)))
    ours, numpy = timed(job.with_padcli), timed(job.with_numpy)
    runtime = timed(runtime_call(job, result, arena=False))
    with_arena = timed(runtime_call(job, result, arena=True))
    copy = best_time(max(job.data, result, key=lambda array: array.nbytes).copy, repeats)
    times = [f"{seconds * 1000:.1f}" for seconds in (ours, runtime, with_arena, numpy, copy)]
    ratios = [min(runtime, numpy) / ours, min(runtime, with_arena, numpy) / ours, copy / ours]
    return table_row([job.name, *times, *(f"{ratio:.2f}" for ratio in ratios)])


def table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--elements", type=int, default=100_000_000, help="size of each input")
    parser.add_argument("--repeats", type=int, default=5, help="runs to take the best of")
    parser.add_argument("--only", default="", help="run the jobs whose name holds this word")
    options = parser.parse_args(arguments)
    if options.elements < (BORDER + 1) ** 2 or options.repeats < 1:
        parser.error(f"give at least {(BORDER + 1) ** 2} elements and one repeat")

    print(f"{options.elements:,} elements, best of {options.repeats}, in milliseconds.")
    print("A ratio is the other's time over padcli's: above 1, padcli is faster.\n")
    header = ["Job", "padcli", "onnxruntime", "onnxruntime, warm arena", "NumPy", "Copy"]
    header += ["Ratio to fastest peer", "Ratio with warm arena", "Ratio to copy"]
    print(table_row(header))
    print(table_row(["---"] + ["---:"] * (len(header) - 1)))
    for job in jobs(options.elements):
        if options.only in job.name:
            print(measure(job, options.repeats), flush=True)


if __name__ == "__main__":
    main()
