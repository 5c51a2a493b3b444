"""If and the optional operators."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node
from padcli._ir.fact import UNKNOWN
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade


@downgrade("If", below=11)
def if_11_1(b: Rewriter, node: Node) -> None:
    """Both branches must give the same shapes."""
    if len(node.subgraphs) < 2:  # a branch is an attribute of its function, and not yet known
        return
    for one, other in zip(*(body.outputs for body in node.subgraphs), strict=False):
        if one.shape is None or other.shape is None:
            continue
        sizes = zip(one.shape, other.shape, strict=False)
        if one.rank != other.rank or any(None not in pair and len(set(pair)) > 1 for pair in sizes):
            raise CannotConvertError("its branches must give the same shapes before opset 11")


@downgrade("OptionalGetElement OptionalHasElement", below=18)
def optional_18_15(b: Rewriter, node: Node) -> Outputs:
    """On a value that is not optional, the answer is known."""
    x = node.input(0)
    if x is not None and x.fact is UNKNOWN:
        raise CannotConvertError("it is unknown whether its input is optional")
    if x is not None and x.fact.proto.HasField("optional_type"):
        return None
    return x if node.op == "OptionalGetElement" else b.scalar(x is not None, TensorProto.BOOL)
