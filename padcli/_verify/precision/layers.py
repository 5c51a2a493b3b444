"""Find the layers that add the most error, and the first value that overflows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from padcli._io.utf8 import text
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, Array, dtype_name
from padcli._spec.traits import READS_ONLY_SHAPE
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.instrument import can_probe
from padcli._verify.execute.sessions import Feeds, SessionCache
from padcli._verify.precision.noise import MASK_FILL, Noise, decibels, measure_noise
from padcli._verify.precision.runs import cast_for, probing
from padcli.reports import LayerNoise, Overflow

_MAX_LAYERS = 10
_RELEVANT_DB = 15


class Trace(NamedTuple):
    """What the inner values of two models show."""

    layers: tuple[LayerNoise, ...] = ()
    first_overflow: Overflow | None = None
    compared: int = 0  # inner values that both models have


def trace_layers(
    a: ModelInfo, b: ModelInfo, sessions: SessionCache, all_feeds: Sequence[Feeds]
) -> Trace:
    """Run both models with every float value probed."""
    in_b = _activations(b)
    counterparts = _counterparts(_activations(a), in_b)
    noise: dict[Value, Noise] = {}
    overflows: dict[Value, Overflow] = {}
    for feeds in all_feeds:
        cast = cast_for(b, feeds)
        ours = sessions.observe(a, probing([*counterparts.values()]), feeds).values
        theirs = sessions.observe(b, probing(in_b), cast).values
        for value in (*filter(_is_float, b.main.inputs), *in_b):
            if value.is_input:
                expected, actual = feeds.get(value.name), cast.get(value.name)
            else:
                stored = ours.get(counterparts.get(value, value)), theirs.get(value)
                expected, actual = (each.load() if each else None for each in stored)
            if actual is None:  # in a branch that did not run
                continue
            expected, actual = _comparable(expected, actual)
            if expected is not None:
                noise[value] = noise.get(value, Noise()) + measure_noise(expected, actual)
            if value not in overflows and (found := _overflow(b, value, expected, actual)):
                overflows[value] = found
    first = next((overflows[v] for v in (*b.main.inputs, *in_b) if v in overflows), None)
    compared = sum(not (value.is_input or value.is_output) for value in noise)
    return Trace(_ranked(b, noise), first, compared)


def _is_float(value: Value) -> bool:
    return value.dtype in DATA_TYPES and DATA_TYPES[value.dtype].kind == "float"


def _activations(info: ModelInfo) -> list[Value]:
    """The float values that depend on the inputs' data, in running order."""
    values = []
    for node in info.order:
        for value in filter(None, node.outputs):
            row = DATA_TYPES.get(info.dtype(value))
            may_be_float = row is None or row.kind == "float"  # unknown after a custom operator
            if may_be_float and value in info.data_dependent and can_probe(info, value):
                values.append(value)
    return values


def _counterparts(in_a: Sequence[Value], in_b: Sequence[Value]) -> dict[Value, Value]:
    """The first model's value for each of the second's. Converters keep one of the two names."""

    def node_name(value: Value) -> tuple[str, str, str, int]:
        node = value.producer
        assert node is not None
        return node.graph.path, node.op, text(node.proto.name), node.outputs.index(value)

    by_name = {(value.graph.path, value.name): value for value in in_a}
    by_node = {node_name(value): value for value in in_a if node_name(value)[2]}
    found = {v: by_name.get((v.graph.path, v.name)) or by_node.get(node_name(v)) for v in in_b}
    for value in in_b:
        source = _before_quantisation(value)
        if source and not found[value]:
            found[value] = found.get(source)
    return {value: counterpart for value, counterpart in found.items() if counterpart}


def _before_quantisation(value: Value) -> Value | None:
    """For the result of a QuantizeLinear and a DequantizeLinear, what went into them."""
    if value.producer is None or value.producer.op != "DequantizeLinear":
        return None
    quantiser = value.producer.operand(0).producer
    return quantiser.operand(0) if quantiser and quantiser.op == "QuantizeLinear" else None


def _comparable(expected: object, actual: object) -> tuple[Array | None, Array]:
    """Both as NumPy's own floats. A value that only shares a name has no `expected`."""

    def as_floats(value: object) -> Array | None:
        if not isinstance(value, np.ndarray) or value.dtype.kind in "biuOUc":
            return None
        return (
            value if value.dtype.name.isalnum() and value.dtype.kind == "f" else value.astype("f4")
        )

    ours, theirs = as_floats(expected), as_floats(actual)
    if theirs is None:
        return None, np.zeros(0)
    return ours if ours is not None and ours.shape == theirs.shape else None, theirs


def _overflow(b: ModelInfo, value: Value, expected: Array | None, actual: Array) -> Overflow | None:
    """Minus infinity is no overflow where it may be a mask's fill."""
    is_lost = ~np.isfinite(actual)
    magnitude = None
    if expected is None:
        is_lost &= ~np.isneginf(actual)
    elif is_lost.any():
        is_fill = np.isneginf(actual) & (expected <= 1e4 * MASK_FILL)
        is_lost &= np.isfinite(expected) & ~is_fill
        magnitude = float(np.abs(expected[is_lost]).max(initial=0))
    if not is_lost.any():
        return None
    node, kind = value.producer, dtype_name(b.dtype(value)) if b.dtype(value) else "float"
    label, op = (node.label, node.op) if node else (None, None)
    return Overflow(value.name, label, op, kind, magnitude)


def _ranked(b: ModelInfo, noise: dict[Value, Noise]) -> tuple[LayerNoise, ...]:
    """The layers that lose the most decibels.

    Noise that is far weaker than the outputs' does not matter, so a loss counts from that level
    down. Otherwise the first layer, whose input is exact, would always lead.
    """
    layers = [layer for layer in _layers(b, noise) if layer.output_snr_db < layer.input_snr_db]
    at_outputs = [decibels(noise[value].share) for value in b.main.outputs if value in noise]
    ceiling = min(filter(math.isfinite, at_outputs), default=0.0) + _RELEVANT_DB
    layers.sort(key=lambda layer: layer.output_snr_db - min(layer.input_snr_db, ceiling))
    return tuple(layers[:_MAX_LAYERS])


def _layers(b: ModelInfo, noise: dict[Value, Noise]) -> list[LayerNoise]:
    """Each node, with the ratio of its noisiest operand and of its noisiest result.

    The quantiser of a result counts towards its node. Any other node whose result the first model
    lacks counts towards the next one.
    """
    snr = {value: decibels(noise[value].share) for value in b.main.inputs if value in noise}
    layers: dict[Node, LayerNoise] = {}
    for node in b.order:
        before = min((snr.get(value, math.inf) for value in _data_read(node)), default=math.inf)
        results = list(filter(None, node.outputs))
        for value in results:
            snr[value] = decibels(noise[value].share) if value in noise else before
        after = min((snr[value] for value in results), default=before)
        source = _before_quantisation(results[0]) if results else None
        if source and source.producer in layers:
            layer = layers[source.producer]
            layers[source.producer] = replace(layer, output_snr_db=min(layer.output_snr_db, after))
        else:
            layers[node] = LayerNoise(node.label, node.op, before, after)
    return list(layers.values())


def _data_read(node: Node) -> list[Value]:
    if node.op in READS_ONLY_SHAPE:
        return []
    returned = [value for subgraph in node.subgraphs for value in subgraph.outputs]
    return [*filter(None, node.inputs), *returned]
