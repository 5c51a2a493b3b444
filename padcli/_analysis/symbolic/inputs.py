"""The variables that stand for the free sizes of a model's inputs."""

from __future__ import annotations

import collections

from padcli._analysis.symbolic.table import Sizes
from padcli._ir.core import Graph, Value
from padcli._ir.dim import Dim, variable
from padcli._spec.traits import MOVES_ELEMENTS

# Exporters write these for any unknown size.
_PLACEHOLDERS = frozenset({"none", "null", "unk", "unknown", "dynamic", "any"})
_CARRIES_A_CACHE = MOVES_ELEMENTS | {"Cast", "DequantizeLinear", "Split"}
_MAX_STEPS_TO_CACHE = 3


def name_input_sizes(graph: Graph, sizes: Sizes) -> None:
    assumptions, names = sizes.assumptions, shared_names(graph)
    by_name: dict[str, Dim] = {}
    is_cache = {value: _is_appended_to(value, _MAX_STEPS_TO_CACHE) for value in graph.inputs}
    # A name that another input has too, such as the batch, is not the cache's empty axis.
    for value in sorted(graph.inputs, key=is_cache.__getitem__):
        dims: list[Dim] = []
        for axis, label in enumerate(value.fact.dims or ()):
            if isinstance(label, int):
                dims.append(label)
                continue
            low = int(assumptions.not_empty and not is_cache[value])
            size: Dim = variable(label or f"{value.name}[{axis}]", low)
            sizes.consulted.add("not_empty")
            if label in names and assumptions.equal_names:
                size = by_name.setdefault(label, size)
            dims.append(size)
        if value.shape is not None:
            sizes.set_shape(value, dims)
    if names:
        sizes.consulted.add("equal_names")


def shared_names(graph: Graph) -> list[str]:
    """The names that several inputs give an axis, and that can be taken at their word.

    One that an input has twice, as in [N, 3, size, size], is as likely to mean "any size".
    """
    counts: collections.Counter[str] = collections.Counter()
    repeated: set[str] = set()
    for value in graph.inputs:
        own = collections.Counter(size for size in value.fact.dims or () if isinstance(size, str))
        counts.update(own)
        repeated.update(name for name, count in own.items() if count > 1)
    return [
        name
        for name, count in counts.items()
        if count > 1 and name not in repeated and _is_meaningful(name)
    ]


def _is_meaningful(name: str) -> bool:
    return any(map(str.isalpha, name)) and name.lower() not in _PLACEHOLDERS


def _is_appended_to(value: Value, steps: int) -> bool:
    """A decoder's cache is empty on its first step, and that is ordinary data."""
    for node in value.consumers:
        if node.op == "Concat" and node.input(0) is value:
            return True
        if "Attention" in node.op and value in node.inputs[3:]:
            return True
        passes_it_on = steps and node.op in _CARRIES_A_CACHE and node.input(0) is value
        if passes_it_on and any(_is_appended_to(v, steps - 1) for v in node.outputs if v):
            return True
    return False
