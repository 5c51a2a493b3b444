"""Operator schemas of the installed onnx."""

from __future__ import annotations

import functools

from onnx import defs


@functools.cache
def schema_at(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    """The newest version of an operator that is not above `opset`."""
    if not (domain + op).isascii() or not 0 < opset < 2**31:
        return None
    try:
        return defs.get_schema(op, opset, domain)
    except defs.SchemaError:
        return None
