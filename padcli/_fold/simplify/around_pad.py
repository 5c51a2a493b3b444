"""Take away the nodes around a Pad that keep it from the Conv or pool after it."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._analysis.constants import is_well_formed, small_constant
from padcli._fold.pads import padding_of
from padcli._fold.simplify.pairs import axes_of
from padcli._fold.state import Fold
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import Array, numpy_dtype

# Within these, every stored value comes back from DequantizeLinear and QuantizeLinear as it was.
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-30, 1e30


def clear_way_for_pad(fold: Fold, pad: Node) -> bool:
    """The node after the Pad becomes a Pad of what the node before it reads."""
    before, readers = pad.operand(0).producer, pad.output.consumers
    if before is None or len(readers) != 1 or pad.output.keeps_name or pad in fold.invalid:
        return False
    (after,) = readers
    is_chain = before.graph is pad.graph is after.graph and after.inputs[0] is pad.output
    if not is_chain or not is_well_formed(before) or not is_well_formed(after):
        return False
    if (before.op, after.op) == ("Unsqueeze", "Squeeze"):
        name, is_done = "Unsqueeze and Squeeze", _without_unit_axes(fold, before, pad, after)
    elif (before.op, after.op) == ("DequantizeLinear", "QuantizeLinear"):
        name, is_done = "Equal quantisers", _on_stored_values(fold, before, pad, after)
    else:
        return False
    fold.rewrites[f"{name} around a Pad dropped"] += is_done
    return is_done


def _without_unit_axes(fold: Fold, unsqueeze: Node, pad: Node, squeeze: Node) -> bool:
    padding = padding_of(fold, pad)
    if padding is None or pad.opset < 2:
        return False
    rank = len(padding.begins)
    added = axes_of(unsqueeze, rank)
    if added is None or added != axes_of(squeeze, rank) or len(added) == rank:
        return False
    if any(padding.begins[axis] or padding.ends[axis] for axis in added):
        return False
    amounts = [n for index, n in enumerate(padding.amounts) if index % rank not in added]

    def edit() -> None:
        data, attributes = unsqueeze.operand(0), pad.attributes
        if pad.opset < 11:
            fold.rewriter.at(squeeze).become("Pad", data, **(attributes | {"pads": amounts}))
        else:
            listed = fold.new_integers(squeeze, "pads", amounts)
            fold.rewriter.at(squeeze).become("Pad", data, listed, pad.input(2), **attributes)

    return not fold.attempt(edit, [squeeze])


def _on_stored_values(fold: Fold, dequantize: Node, pad: Node, quantize: Node) -> bool:
    data, grid = dequantize.operand(0), _grid(dequantize)
    is_bytes = data.dtype in (TensorProto.INT8, TensorProto.UINT8)
    if pad.opset < 11 or not is_bytes or quantize.output.dtype != data.dtype:
        return False
    is_float = pad.output.dtype == TensorProto.FLOAT and not quantize.get("precision")
    if grid is None or grid != _grid(quantize) or not is_float:
        return False
    has_fill = pad.get("mode", "constant") == "constant"
    fill = _stored_fill(pad.input(2), *grid, data.dtype) if has_fill else None
    if has_fill and fill is None:
        return False

    def edit() -> None:
        stored = None
        if fill is not None:
            stored = fold.new_constant(quantize, quantize.output.name, "fill", fill)
        operands = data, pad.input(1), stored, pad.input(3)
        fold.rewriter.at(quantize).become("Pad", *operands, **pad.attributes)

    return not fold.attempt(edit, [quantize])


def _grid(node: Node) -> tuple[float, int] | None:
    """The one scale and the one zero point of a QuantizeLinear or DequantizeLinear."""
    scale = small_constant(node.input(1))
    zero_point = np.zeros(1) if node.input(2) is None else small_constant(node.input(2))
    if scale is None or zero_point is None or scale.size != 1 or zero_point.size != 1:
        return None
    if scale.dtype != np.float32 or not _SMALLEST_SCALE < scale.item() < _LARGEST_SCALE:
        return None
    return scale.item(), int(zero_point.item())


def _stored_fill(given: Value | None, scale: float, zero_point: int, dtype: int) -> Array | None:
    fill = np.zeros(1) if given is None else small_constant(given)
    if fill is None or not np.isfinite(fill).all():
        return None
    steps, limits = fill.item() / scale, np.iinfo(numpy_dtype(dtype))
    if abs(steps) < 512 and abs(abs(steps) % 1 - 0.5) < 1e-3:
        return None  # runtimes that multiply by 1 / scale may round it the other way
    return np.array(min(max(round(steps) + zero_point, limits.min), limits.max), limits.dtype)
