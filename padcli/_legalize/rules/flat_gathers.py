"""GatherElements and GatherND as one Gather from flattened data.

An index becomes an offset by a look-up in a small table. That needs no comparison for a negative
index, and one that is out of range is still an error.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.extensions import check_rank, extension
from padcli._legalize.flat_indices import index_dtype, offsets, strides_of
from padcli._legalize.require import counted_from_front, require_rank, require_size
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat


@expansion("GatherElements", lowest_opset=9)
def gather_elements(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather from the flattened data."""
    x, indices = node.operand(0), node.operand(1)
    rank = require_rank(x, indices)
    check_rank(indices, rank)
    axis = counted_from_front(node.get("axis", 0), rank)
    if rank == 1:
        return _taken(b, x, indices)
    dtype = index_dtype([x.size_of(each) for each in range(rank)])
    sizes = [b.size(x, each) for each in range(rank)]
    strides = strides_of(b, sizes)
    flat = _taken(b, offsets(b, sizes[axis], strides[axis], dtype), indices)
    for other in range(rank):
        if other != axis:
            flat = _moved_along(b, flat, indices, other, strides[other], rank)
    return _taken(b, b.reshape(x, -1), b.cast(flat, TensorProto.INT64))


def _taken(b: Rewriter, data: Value, indices: Value) -> Value:
    """A Gather on axis 0. OpenCV 4 holds a vector as a column, and would keep that last axis."""
    sizes = [size for size in indices.shape or () if size]
    if data.rank != 1 or len(sizes) != indices.rank or len(sizes) < 2:
        return b.add("Gather", data, indices, axis=0)
    return b.reshape(b.add("Gather", data, b.reshape(indices, -1), axis=0), *sizes)


def _moved_along(
    b: Rewriter, flat: Value, indices: Value, axis: int, stride: Value, rank: int
) -> Value:
    """Add what each element's own position on an axis of the indices counts for."""
    if indices.size_of(axis) == 1:
        return flat
    own = offsets(b, b.size(indices, axis), stride, flat.dtype, rank - 1 - axis)
    return b.add("Add", flat, own)


@expansion("GatherND", lowest_opset=9, caveats=[Caveat.EMPTY])
@extension("GatherND", "data indices", caveats=[Caveat.EMPTY])
def gather_nd(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather from the data with its indexed axes merged."""
    x, indices, batch_axes = node.operand(0), node.operand(1), node.get("batch_dims", 0)
    rank, last = require_rank(x), require_rank(indices) - 1
    width = require_size(indices, -1, "the last axis of its indices says how many axes they name")
    merged = batch_axes + width
    if width == 0 or not 0 <= batch_axes <= last or merged > rank:
        raise CannotConvertError("its indices do not fit its data")
    columns = [b.add("Gather", indices, b.ints(index), axis=last) for index in range(width)]
    if merged == 1:
        return _taken(b, x, columns[0])

    dtype = index_dtype([x.size_of(axis) for axis in range(merged)])
    sizes = [b.size(x, axis) for axis in range(rank)]
    strides = strides_of(b, sizes[:merged])
    terms = [
        _taken(b, offsets(b, sizes[axis], strides[axis], dtype), column)
        for axis, column in enumerate(columns, batch_axes)
    ]
    flat = terms[0]
    for term in terms[1:]:
        flat = b.add("Add", flat, term)
    for axis in range(batch_axes):
        flat = _moved_along(b, flat, indices, axis, strides[axis], last)
    if not all(x.size_of(axis) for axis in range(merged, rank)):
        b.caveat(Caveat.EMPTY, "a Reshape cannot merge the axes of empty slices")
    rows = b.reshape(x, -1, *sizes[merged:])
    return _taken(b, rows, b.cast(flat, TensorProto.INT64))
