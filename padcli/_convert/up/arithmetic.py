"""Element-wise operators, Gemm, and changes of element type."""

from __future__ import annotations

from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.operands import holds_integers
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES

_MAX_AXES = 64
_DTYPE_BY_NAME = {row.name.upper(): code for code, row in DATA_TYPES.items() if row.in_numpy}


@adapter("Abs Add Ceil Div Exp Floor Log Max Mean Min Mul Neg Reciprocal Sqrt Sub Sum", to=6)
@adapter("Elu HardSigmoid LeakyRelu PRelu Relu Sigmoid Tanh", to=6)
@adapter("BatchNormalization Dropout InstanceNormalization", to=6)
def consumed_inputs_1_6(b: Builder, node: Node) -> None:
    """Drops `consumed_inputs`."""
    b.set(consumed_inputs=None)


@adapter("Add And Div Equal Greater Less Mul Or Pow Sub Xor", to=7, needs_types=True)
def broadcast_6_7(b: Builder, node: Node) -> None:
    """Unit axes appended to B replace `axis`. Refused if B does not fit into A there."""
    broadcasts, axis = b.take("broadcast", 0), b.take("axis")
    if broadcasts and axis is not None:
        first, second = node.operand(0), node.operand(1)
        b.set_inputs(first, aligned(b, second, first, axis))


def aligned(b: Builder, part: Value, whole: Value, axis: int) -> Value:
    """`part` with unit axes appended, so that NumPy's rules start it at `axis` of `whole`."""
    if part.shape is not None and all(size == 1 for size in part.shape):
        return part
    span = -axis if axis < 0 else None if whole.rank is None else whole.rank - axis
    if span is not None and not (part.rank or 0) <= span <= (whole.rank or _MAX_AXES):
        raise CannotConvertError(f"its second input does not fit into the first at axis {axis}")
    if span is not None and part.rank is not None:
        return b.add("Unsqueeze", part, axes=range(part.rank, span)) if span > part.rank else part
    if span is None:
        spanned = b.add("Sub", b.add("Shape", b.add("Shape", whole)), b.ints([axis]))
    else:
        spanned = b.ints([span])
    shape = b.add("Shape", part)
    ones = b.add("Tile", b.ints([1]), b.add("Sub", spanned, b.add("Shape", shape)))
    return b.add("Reshape", part, b.add("Concat", shape, ones, axis=0))


@adapter("Gemm", to=7)
def gemm_6_7(b: Builder, node: Node) -> None:
    """Drops `broadcast`."""
    b.set(broadcast=None)


@adapter("Cast", to=6)
def cast_1_6(b: Builder, node: Node) -> None:
    """The name in `to` becomes a number. Refused if the name is unknown."""
    name = str(node.get("to"))
    if name.upper() not in _DTYPE_BY_NAME:
        raise CannotConvertError(f"it casts to {name}, which is no element type")
    b.set(to=_DTYPE_BY_NAME[name.upper()])


@adapter("QuantizeLinear", to=19, needs_types=True)
def quantize_linear_13_19(b: Builder, node: Node) -> None:
    """int32 data is cast to float, the type of the scale."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.FLOAT), *node.inputs[1:])
