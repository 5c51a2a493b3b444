"""Dropout, whose mode and mask changed three times."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node
from padcli._legalize.require import (
    constant_of,
    is_used,
    require_constant,
    require_dtype,
    require_opset,
    used_output,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, upgrade


@upgrade("Dropout", to=7, needs_facts=True)
def dropout_6_7(b: Rewriter, node: Node) -> None:
    """Drops `is_test`. Training needs opset 12. Refused if test mode's mask is used."""
    if b.take("is_test", 0):
        if is_used(node, 1):
            raise CannotConvertError("its mask is used, which test mode leaves undefined")
        return
    require_opset(b, 12, "it drops values at random, which opsets 7 to 11 cannot ask for")
    b.opset = node.opset = 12
    b.set_inputs(node.operand(0), b.scalar(b.take("ratio", 0.5)), b.constant(np.array(True)))
    dropout_7_10(b, node)


@upgrade("Dropout", to=10, needs_facts=True)
def dropout_7_10(b: Rewriter, node: Node) -> None:
    """Casts a used mask back to the data's type. Refused below opset 15 if that is unknown."""
    if not is_used(node, 1):
        b.set_outputs(node.outputs[0])  # and with the mask goes its declared type
        return
    b.require_castable(node.operand(0))
    flags, mask = b.insert_after(1)
    b.cast_like(flags, node.operand(0), into=mask)


@upgrade("Dropout", to=12)
def dropout_10_12(b: Rewriter, node: Node) -> None:
    """`ratio` becomes an input, and a used mask is inverted to keep its values."""
    ratio = b.take("ratio")
    # Inference ignores the ratio, but a runtime now rejects one that is out of range.
    if ratio is not None and 0 <= ratio < 1:
        b.set_inputs(node.operand(0), b.scalar(ratio))
    if is_used(node, 1):  # ONNX Runtime's was all false, and is now all true
        inverted, mask = b.insert_after(1)
        b.add("Not", inverted, into=mask)


@downgrade("Dropout", below=12)
def dropout_12_10(b: Rewriter, node: Node) -> Outputs:
    """It must not be training. The ratio becomes an attribute, and the mask is all true."""
    x, ratio, training = node.operand(0), constant_of(node.input(1)), node.input(2)
    is_idle = ratio is not None and not ratio.any()
    if training is not None and not is_idle and require_constant(training, "training_mode").any():
        raise CannotConvertError("it drops elements at random, which older versions cannot ask for")
    if used_output(node, 1):
        return x, b.add("Expand", b.scalar(True, TensorProto.BOOL), b.add("Shape", x))
    b.set(seed=None, ratio=None if ratio is None else float(ratio.item()))
    b.set_inputs(x)
    b.set_outputs(node.output)
    return None


@downgrade("Dropout", below=10)
def dropout_10_7(b: Rewriter, node: Node) -> Outputs:
    """The mask, typed like the data there, is cast to bool."""
    if len(node.outputs) < 2 or node.outputs[1] is None:
        return None
    require_dtype(node.operand(0))
    y, mask = b.clone_outputs(node.operand(0))
    return y, b.add("Cast", mask, to=TensorProto.BOOL)
