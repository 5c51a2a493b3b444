"""Run a node on its input flattened to a matrix, and give the result its shape back."""

from __future__ import annotations

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from padcli._io.utf8 import set_text
from padcli._ir.core import Value
from padcli._ir.fact import tensor_type
from padcli._rewrite.rewriter import Rewriter


def run_flattened(b: Rewriter, axis: int, *other_inputs: Value) -> None:
    """The node's attributes must suit the matrix already."""
    x = b.node.operand(0)
    b.set_inputs(b.add("Flatten", x, axis=axis), *other_inputs)
    matrix, result = b.insert_after()
    if b.target_opset >= 14:
        b.opset = 14
        b.add("Reshape", matrix, _shape(b, x), allowzero=1, into=result)
    elif _zeros_copy_themselves(x, axis):
        b.add("Reshape", matrix, _shape(b, x), into=result)
    else:
        has_elements = b.add(
            "Cast", b.add("Size", x, into=b.new_value("size")), to=TensorProto.BOOL
        )
        branches = {"then_branch": _returning(b, x), "else_branch": _returning(b, x)}
        choice = b.add_node("If", [has_elements], [result], **branches)
        b.enter(next(choice.subgraphs[0].nodes()))
        # Abs hides the sizes from inference, which rejects a 0 even in a branch that is not taken.
        sizes = b.add("Abs", _shape(b, x), into=b.new_value("abs"))
        b.become("Reshape", matrix, sizes)


def _shape(b: Rewriter, x: Value) -> Value:
    """A node even where the shape is known: it is smaller, and survives an edit of the sizes."""
    return b.add("Shape", x, into=b.new_value("shape"))


def _zeros_copy_themselves(x: Value, axis: int) -> bool:
    """Without allowzero, Reshape reads a size of 0 as "the size that the matrix has there"."""
    if x.shape is None:
        return False
    axis += len(x.shape) if axis < 0 else 0
    # A zero on the first axis empties the rows if it lies before `axis`. A zero on the second
    # empties the columns if it does not.
    harmless = {0: axis > 0, 1: axis <= 1}
    return all(size or harmless.get(index) for index, size in enumerate(x.shape))


def _returning(b: Rewriter, x: Value) -> GraphProto:
    name = b.model.new_name(f"{x.name}_branch")
    identity = NodeProto(op_type="Identity")
    set_text(identity, "input", [x.name])
    set_text(identity, "output", [name])
    branch = GraphProto(name="restore_shape", node=[identity])
    declare(branch.output.add(), name, x.dtype)
    return branch


def declare(info: ValueInfoProto, name: str, dtype: int) -> None:
    """Fill in an input or output of a new body, where the type may be left open."""
    set_text(info, "name", [name])
    if dtype:
        info.type.CopyFrom(tensor_type(dtype).proto)
