"""Dropout, whose mode and mask changed three times."""

from __future__ import annotations

import numpy as np

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.operands import is_used
from padcli._convert.up.registry import adapter, require_target
from padcli._ir.core import Node


@adapter("Dropout", to=7, needs_types=True)
def dropout_6_7(b: Builder, node: Node) -> None:
    """Drops `is_test`. Training needs opset 12. Refused if test mode's mask is used."""
    if b.take("is_test", 0):
        if is_used(node, 1):
            raise CannotConvertError("its mask is used, which test mode leaves undefined")
        return
    require_target(b, 12, "it drops values at random, which opsets 7 to 11 cannot ask for")
    b.opset = node.opset = 12
    b.set_inputs(node.operand(0), b.scalar(b.take("ratio", 0.5)), b.constant(np.array(True)))
    dropout_7_10(b, node)


@adapter("Dropout", to=10, needs_types=True)
def dropout_7_10(b: Builder, node: Node) -> None:
    """Casts a used mask back to the data's type. Refused below opset 15 if that is unknown."""
    if not is_used(node, 1):
        b.set_outputs(node.outputs[0])  # and with the mask goes its declared type
        return
    b.require_dtype(node.operand(0))
    flags, mask = b.divert(1)
    b.cast_like(flags, node.operand(0), into=mask)


@adapter("Dropout", to=12)
def dropout_10_12(b: Builder, node: Node) -> None:
    """`ratio` becomes an input, and a used mask is inverted to keep its values."""
    ratio = b.take("ratio")
    # Inference ignores the ratio, but a runtime now rejects one that is out of range.
    if ratio is not None and 0 <= ratio < 1:
        b.set_inputs(node.operand(0), b.scalar(ratio))
    if is_used(node, 1):  # ONNX Runtime's was all false, and is now all true
        inverted, mask = b.divert(1)
        b.add("Not", inverted, into=mask)
