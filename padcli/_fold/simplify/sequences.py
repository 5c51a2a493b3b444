"""A sequence that is read only at constant places, as PyTorch exports `split` and `unbind`."""

from __future__ import annotations

from onnx import TensorProto

from padcli._analysis.constants import is_well_formed
from padcli._fold.simplify.pairs import become_with_axes
from padcli._fold.state import Fold
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value

_MAX_PARTS = 1024
_LARGEST_BOUND = 2**31 - 1

Places = dict[Node, int]  # each SequenceAt, with its position


def replace_sequence(fold: Fold, node: Node) -> bool:
    """For a SplitToSequence or a SequenceConstruct. Its readers are left as nodes on tensors."""
    places = _places(node)
    if not places:
        return False
    if node.op == "SequenceConstruct":
        name, is_done = "Sequence dropped", _read_directly(fold, node, places)
    elif node.input(1) is not None and not node.get("keepdims", 1):
        return False  # the specification ignores keepdims here, but not every runtime does
    elif _as_split(fold, node, places):
        name, is_done = "Sequence into Split", True
    else:
        name, is_done = "Sequence into Slices", _as_slices(fold, node, places)
    if is_done:
        fold.rewriter.erase(node)
        fold.rewrites[name] += 1
    return is_done


def _places(node: Node) -> Places:
    """Empty unless every reader is a SequenceAt with a constant position."""
    if not is_well_formed(node) or node.output.keeps_name:
        return {}
    places = {}
    for reader in node.output.consumers:
        is_read = reader.op == "SequenceAt" and is_well_formed(reader)
        position = read_constant(reader.input(1), 1) if is_read else None
        if position is None or position.size != 1 or position.dtype.kind != "i":
            return {}
        places[reader] = position.item()
    is_visible = all(value and value.is_visible_to(places) for value in node.inputs)
    return places if is_visible else {}


def _are_within(places: Places, count: int) -> bool:
    return all(-count <= place < count for place in places.values())


def _read_directly(fold: Fold, node: Node, places: Places) -> bool:
    def edit() -> None:
        for reader, place in places.items():
            fold.rewriter.at(reader).become("Identity", node.inputs[place])

    return _are_within(places, len(node.inputs)) and not fold.attempt(edit, list(places))


def _part_size(node: Node) -> int | None:
    """The size of all parts but the last, if one number gives it."""
    if node.input(1) is None:
        return 1
    given = read_constant(node.input(1), 1)
    return given.item() if given is not None and given.ndim == 0 and given > 0 else None


def _sizes(node: Node) -> list[int] | None:
    part, size = _part_size(node), node.operand(0).size_of(node.get("axis", 0))
    if part is None:
        given = read_constant(node.input(1), _MAX_PARTS)
        return given.tolist() if given is not None and given.ndim == 1 else None
    if size is None or size > part * _MAX_PARTS:
        return None
    return [min(part, size - start) for start in range(0, size, part)]


def _part_count(node: Node) -> int | None:
    sizes, given = _sizes(node), node.input(1)
    if sizes is not None:
        return len(sizes)
    is_operand = node.opset >= 13 and given and given.dtype == TensorProto.INT64 and given.rank == 1
    return given.size_of(0) if given and is_operand else None


def _as_split(fold: Fold, node: Node, places: Places) -> bool:
    count, sizes, axis = _part_count(node), _sizes(node), node.get("axis", 0)
    if not count or count > _MAX_PARTS or not _are_within(places, count):
        return False

    def edit() -> None:
        b = fold.rewriter.at(node)
        parts = [b.new_value(str(index)) for index in range(count)]
        if node.opset < 13:
            b.add_node("Split", [node.operand(0)], parts, axis=axis, split=sizes)
        else:
            listed = node.input(1) if sizes is None else fold.new_integers(node, "split", sizes)
            b.add_node("Split", [node.operand(0), listed], parts, axis=axis)
        for reader, place in places.items():
            _read_part(fold, node, reader, parts[place])

    return not fold.attempt(edit, list(places))


def _as_slices(fold: Fold, node: Node, places: Places) -> bool:
    """For an axis or a part of free size, or a target without Split."""
    given = node.input(1)
    is_scalar = given is not None and given.rank == 0 and given.dtype == TensorProto.INT64
    unit = given if is_scalar and _part_size(node) is None else None  # known only at run time
    if unit and not all(0 <= place < _MAX_PARTS for place in places.values()):
        return False
    bounds = {
        r: (place, place + 1) if unit else _bounds(node, place) for r, place in places.items()
    }
    if None in bounds.values():
        return False

    def edit() -> None:
        for reader, pair in bounds.items():
            b, limits = fold.rewriter.at(reader), []
            for number in pair or ():
                limit = fold.new_integers(reader, "bound", [number])
                if unit and number:
                    limit = b.add("Mul", unit, limit, into=b.new_value("bound"))
                limits.append(limit)
            axes = fold.new_integers(reader, "axes", [node.get("axis", 0)])
            part = b.add("Slice", node.operand(0), *limits, axes, into=b.new_value("part"))
            _read_part(fold, node, reader, part)

    return not fold.attempt(edit, list(places))


def _bounds(node: Node, place: int) -> tuple[int, int] | None:
    sizes, part = _sizes(node), _part_size(node)
    if sizes is not None:
        if not -len(sizes) <= place < len(sizes):
            return None
        return sum(sizes[:place]), sum(sizes[:place]) + sizes[place]
    if part is None or (place < 0 and part > 1) or (abs(place) + 1) * part > _LARGEST_BOUND:
        return None  # counted from the end, a part starts where the size says
    return place * part, (place + 1) * part or _LARGEST_BOUND


def _read_part(fold: Fold, node: Node, reader: Node, part: Value) -> None:
    if node.get("keepdims", 1):
        fold.rewriter.at(reader).become("Identity", part)
    else:
        become_with_axes(fold, reader, "Squeeze", part, [node.get("axis", 0)])
