"""The figures of --min-snr as tables and sentences."""

from __future__ import annotations

import math

from padcli.reports import Overflow, PrecisionReport

OUTPUT_HEADER = ("output", "SNR dB", "cosine", "max error", "top-1", "result")
LAYER_HEADER = ("node that adds error", "operator", "dB before", "dB after")


def output_rows(precision: PrecisionReport) -> list[tuple[str, ...]]:
    """The noisiest first."""
    return [
        (
            output.name,
            _decibels(output.snr_db),
            _figure(output.cosine, ".6f"),
            _figure(output.max_error, ".1e"),
            _figure(output.top1_agreement, ".1%"),
            output.verdict,
        )
        for output in sorted(precision.outputs, key=lambda output: output.snr_db)
    ]


def layer_rows(precision: PrecisionReport) -> list[tuple[str, ...]]:
    return [
        (layer.node, layer.op, _decibels(layer.input_snr_db), _decibels(layer.output_snr_db))
        for layer in precision.layers
    ]


def overflow_text(overflow: Overflow) -> str:
    place = f"{overflow.op} node {overflow.node}" if overflow.node else f"input {overflow.value}"
    sentence = f"The first to overflow {overflow.type} is {place}"
    if overflow.magnitude is None:
        return sentence
    return f"{sentence}, where the first model has up to {overflow.magnitude:.3g}"


def _decibels(snr: float) -> str:
    return "exact" if snr == math.inf else _figure(snr, ".1f")


def _figure(number: float | None, style: str) -> str:
    return "-" if number is None or not math.isfinite(number) else format(number, style)
