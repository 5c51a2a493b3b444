"""Run the second model at other sizes where it declares free what the first one fixes.

The first model cannot run there, so nothing is compared: the second only has to keep its word.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from padcli._io.limits import MAX_GENERATED_BYTES
from padcli._io.utf8 import text
from padcli._ir.fact import type_from_proto
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.instrument import Instrumentation
from padcli._verify.execute.sessions import Feeds, LoadError, SessionCache
from padcli._verify.inputs.constraints import sizes_fixed_by_weights
from padcli._verify.inputs.sizes import Sizes, size_groups, tensor_dims
from padcli.reports import VerifyReport


def check_freed_sizes(
    report: VerifyReport,
    sessions: SessionCache,
    infos: Sequence[ModelInfo],
    all_feeds: Sequence[Feeds],
) -> VerifyReport:
    """Adds to a pass. `all_feeds` are inputs that both models ran on."""
    a, b = infos
    freed = _freed_sizes(a, b) if report.verdict == "pass" and all_feeds else {}
    if not freed:
        return report
    errors: dict[str, str] = {}  # the first for each label
    ran_at: Sizes = {}
    for sizes in _changes(freed):
        if sizes.keys() <= ran_at.keys():
            continue
        try:
            error = _fault_at(sessions, b, all_feeds[0], sizes)
        except (InconclusiveError, LoadError) as halt:
            reason = f"{b.label} frees {', '.join(sizes)}, but at {_shown(sizes)}, {halt}"
            return replace(report, verdict="inconclusive", reason=reason)
        if error is None:
            ran_at = sizes | ran_at
        else:
            errors = dict.fromkeys(sizes, f"at {_shown(sizes)}, {error}") | errors
    for label in freed:
        if label not in ran_at:
            reason = (
                f"{b.label} frees the size {label}, which {a.label} fixes at {freed[label]}, but "
                f"works at no other that was tried: {errors[label]}"
            )
            return replace(report, verdict="differ", reason=reason)
    note = f"{b.label} also runs at {_shown(ran_at)}, where {a.label} cannot be compared with it"
    return replace(report, notes=(note, *report.notes))


def _freed_sizes(a: ModelInfo, b: ModelInfo) -> Sizes:
    """The second model's labels, each with the first model's size. The user's pins do not count."""
    inputs = a.file.original().proto.graph.input
    declared = {text(info.name): type_from_proto(info.type).shape or () for info in inputs}
    freed, excluded = {}, set(sizes_fixed_by_weights(b))
    for value in b.main.inputs:
        if value.initializer is not None or not value.dtype:
            continue
        labels = tensor_dims(value.name, value.fact.proto, rank=0)
        for label, size in zip(labels, declared.get(value.name, ()), strict=False):
            if isinstance(label, str) and size:
                freed[label] = size
            elif isinstance(label, str):  # the usual runs have varied it
                excluded.add(label)
    return {label: size for label, size in freed.items() if label not in excluded}


def _changes(freed: Sizes) -> Iterator[Sizes]:
    """All together first, as sizes may be related. Doubling keeps any stride."""
    groups = dict.fromkeys([tuple(freed), *size_groups(freed)])
    for (factor, step), group in itertools.product(((2, 0), (1, 1), (1, -1)), groups):
        sizes = {label: freed[label] * factor + step for label in group}
        if all(sizes.values()):
            yield sizes


def _fault_at(sessions: SessionCache, b: ModelInfo, feeds: Feeds, sizes: Sizes) -> str | None:
    """The data is repeated along the changed axes, so its values stay valid."""
    resized = dict(feeds)
    for value in b.main.inputs:
        for axis, label in enumerate(tensor_dims(value.name, value.fact.proto, rank=0)):
            array = resized.get(value.name)
            if isinstance(label, str) and label in sizes and isinstance(array, np.ndarray):
                if 2 * array.nbytes > MAX_GENERATED_BYTES:
                    return "the inputs would be too large"
                resized[value.name] = array.take(np.arange(sizes[label]), axis, mode="wrap")
    setup = Instrumentation(probes=tuple(dict.fromkeys(b.main.outputs)))
    try:
        results = sessions.observe(b, setup, resized).values
    except RejectedError as error:
        return str(error)
    for value, info in zip(b.main.outputs, b.proto.graph.output, strict=True):
        shape = getattr(results[value].load(), "shape", ()) if value in results else ()
        for label, size in zip(type_from_proto(info.type).dims or (), shape, strict=False):
            if isinstance(label, str) and sizes.get(label, size) != size:
                return f"output {value.name} has the shape {list(shape)}, against its declaration"
    return None


def _shown(sizes: Sizes) -> str:
    return ", ".join(f"{label}={size}" for label, size in sizes.items())
