"""Recognise a decoder with a key-value cache, and the ways in which programs call one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from padcli._ir.core import Node, Value
from padcli._ir.dim import Dim
from padcli._spec.traits import MOVES_ELEMENTS
from padcli._verify.inputs.size_facts import Equation, SizeFacts
from padcli._verify.inputs.sizes import Sizes

Call = Literal["continuation", "prompt", "step", "padded prompt"]
CALLS: tuple[Call, ...] = ("continuation", "prompt", "step", "padded prompt")  # by run

# The inputs that are a cache, whose last axis but one counts the tokens.
_PAST_INPUTS = {
    ("", "Attention"): (4, 5),
    ("com.microsoft", "Attention"): (4,),
    ("com.microsoft", "GroupQueryAttention"): (3, 4),
    ("com.microsoft", "MultiHeadAttention"): (6, 7),
}
_CARRIES = MOVES_ELEMENTS | {"Cast", "DequantizeLinear", "Split"}
_MAX_STEPS = 4
_CACHE_NAME = re.compile(r"past|cache", re.IGNORECASE)
_OTHER_SEQUENCE = re.compile(r"encoder|cross|memory|image|pixel", re.IGNORECASE)


@dataclass(frozen=True)
class Decoder:
    """The sizes that count the tokens in the cache, and the new ones."""

    past: tuple[str, ...]  # labels, which all have one size
    new: Dim
    new_label: str | None  # None if `new` is fixed, or an expression

    def sizes_for(self, call: Call) -> Sizes:
        if call in ("prompt", "padded prompt"):
            return dict.fromkeys(self.past, 0)
        return {self.new_label: 1} if call == "step" and self.new_label else {}


def find_decoder(facts: SizeFacts, masks: Collection[str]) -> Decoder | None:
    """`masks` are the names of the inputs that are masks."""
    inputs = [value for value in facts.graph.inputs if value.initializer is None]
    caches = {value: found for value in inputs if (found := _cache_use(facts, value))}
    if not caches:
        return None
    past = tuple(dict.fromkeys(label for label, _ in caches.values()))
    appended = [dim for _, dim in caches.values() if dim is not None]
    # Behind a fused operator the shapes are unknown. Then the tokens are the first [batch, new].
    for value in inputs:
        if value not in caches and value.name not in masks:
            appended += (facts.table.shape(value) or ())[1:2]
    new = next((dim for dim in appended if not {"", *past} & {*facts.labels(dim)}), None)
    return None if new is None else Decoder(past, new, facts.label_of.get(new))


def decoder_equations(
    decoder: Decoder, facts: SizeFacts, masks: Collection[str]
) -> Iterator[Equation]:
    """All layers cache the same tokens, and a mask with a length of its own covers them all.

    Most exports only index the mask or sum it, so no shape rule says so.
    """
    past, *others = map(facts.variable, decoder.past)
    yield from (Equation(other, past) for other in others)
    inputs = {value.name: facts.table.shape(value) or () for value in facts.graph.inputs}
    data = [dim for name, dims in inputs.items() if name not in masks for dim in dims]
    taken = facts.labels(*data)
    for name in masks:
        length = inputs[name][-1] if len(inputs[name]) > 1 else 0
        is_own = length in facts.label_of and facts.label_of[length] not in taken
        is_own |= isinstance(length, int) and length > 1 and length != decoder.new  # pinned
        if is_own and not _OTHER_SEQUENCE.search(name):
            yield Equation(length, past + decoder.new)


def _cache_use(facts: SizeFacts, value: Value) -> tuple[str, Dim | None] | None:
    """If the input is a cache: the label of its length, and by how much it grows, if known."""
    for carried in _carried(value, _MAX_STEPS):
        dims = facts.table.shape(carried) or ()
        for node in carried.consumers:
            slots = _PAST_INPUTS.get((node.domain, node.op), ())
            if len(dims) > 2 and any(node.input(slot) is carried for slot in slots):
                if dims[-2] in facts.label_of:
                    return facts.label_of[dims[-2]], None
            elif _appends_to(node, carried) and _keeps_result(node, value):
                axis = node.get("axis", 1)
                added = facts.table.shape(node.input(1)) or ()
                if -len(dims) <= axis < len(dims) and dims[axis] in facts.label_of:
                    return facts.label_of[dims[axis]], added[axis] if len(added) == len(
                        dims
                    ) else None
    return None


def _carried(value: Value, steps: int) -> Iterator[Value]:
    """The value, and what a few nodes that only move or convert elements make of it."""
    yield value
    for node in value.consumers if steps else ():
        if node.standard_op in _CARRIES and node.input(0) is value:
            for output in filter(None, node.outputs):
                yield from _carried(output, steps - 1)


def _appends_to(node: Node, value: Value) -> bool:
    return node.standard_op == "Concat" and len(node.inputs) == 2 and node.inputs[0] is value


def _keeps_result(concat: Node, source: Value) -> bool:
    """Not every Concat feeds a cache: its result is both used and returned, or a name says so."""
    if _CACHE_NAME.search(f"{source.name} {source.fact.dims}"):
        return True
    is_returned = any(value.is_output for value in _carried(concat.output, 1))
    return is_returned and bool(concat.output.consumers) and (source.rank or 0) > 2
