"""Compare what two models take and give, before anything runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import ModelProto, TypeProto

from padcli._io.utf8 import text
from padcli._ir.dim import Shape
from padcli._ir.fact import describe_type, type_from_proto, without_shapes
from padcli._ir.input_shapes import interface_inputs

Labels = tuple[str, str]


def compare_interfaces(a: ModelProto, b: ModelProto, labels: Labels) -> tuple[list[str], list[str]]:
    """What would break a caller of `a` who is handed `b`, and what is only worth a note."""
    found = [*_inputs(a, b, labels), *_outputs(a, b, labels)]
    errors = [line for breaks, line in found if breaks]
    return errors, [line for breaks, line in found if not breaks]


def _inputs(a: ModelProto, b: ModelProto, labels: Labels) -> Iterator[tuple[bool, str]]:
    ours, theirs = ({text(i.name): i.type for i in interface_inputs(m)} for m in (a, b))
    optional, also_optional = ({text(t.name) for t in m.graph.initializer} for m in (a, b))
    for name, kind in theirs.items():
        if name not in ours and name in also_optional:
            yield False, f"{labels[1]} has the extra input {name}, which has a default"
        elif name not in ours or name in optional - also_optional:
            yield True, f"{labels[1]} needs the input {name}, and {labels[0]} does not"
        elif not _same_kind(ours[name], kind) or not _accepts_all(ours[name], kind):
            yield True, _both("input", name, ours[name], kind, labels)
    yield from _merged_size_names(ours, theirs, labels)
    yield from ((True, f"{labels[1]} lacks the input {n}") for n in ours if n not in theirs)
    orders = [
        [n for n in one if n in other and n not in optional]
        for one, other in ((ours, theirs), (theirs, ours))
    ]
    if orders[0] != orders[1]:
        yield True, _listed("inputs", orders, labels)


def _merged_size_names(
    ours: dict[str, TypeProto], theirs: dict[str, TypeProto], labels: Labels
) -> Iterator[tuple[bool, str]]:
    """Runtimes do not enforce a shared name, so the runs decide whether it matters."""
    names: dict[object, dict[object, None]] = {}
    for name in (name for name in theirs if name in ours):
        dims = (type_from_proto(kinds[name]).dims or () for kinds in (ours, theirs))
        for old, new in zip(*dims, strict=False):
            if isinstance(old, str) and isinstance(new, str):
                names.setdefault(new, {})[old] = None
    for new, old_names in names.items():
        if len(old_names) > 1:
            yield False, f"{labels[1]} calls the sizes {', '.join(map(str, old_names))} all {new}"


def _outputs(a: ModelProto, b: ModelProto, labels: Labels) -> Iterator[tuple[bool, str]]:
    names = [[text(info.name) for info in model.graph.output] for model in (a, b)]
    if names[0] != names[1]:
        yield True, _listed("outputs", names, labels)
        return
    for name, ours, theirs in zip(names[0], a.graph.output, b.graph.output, strict=True):
        is_declared = ours.type.WhichOneof("value") and theirs.type.WhichOneof("value")
        if is_declared and not _only_refines(ours.type, theirs.type):
            yield (
                not _same_type(ours.type, theirs.type),
                _both("output", name, ours.type, theirs.type, labels),
            )


def _only_refines(a: TypeProto, b: TypeProto) -> bool:
    """Whether `b` is `a`, apart from free sizes that `b` fixes, or unnamed ones that it names."""
    ours, theirs = type_from_proto(a).dims, type_from_proto(b).dims
    if ours is None or theirs is None or not _same_kind(a, b):
        return describe_type(a) == describe_type(b)
    changed = [(old, new) for old, new in zip(ours, theirs, strict=True) if old != new]
    return all(
        old is None or (isinstance(old, str) and isinstance(new, int)) for old, new in changed
    )


def _same_type(a: TypeProto, b: TypeProto) -> bool:
    return len({describe_type(without_shapes(type_from_proto(each)).proto) for each in (a, b)}) == 1


def _same_kind(a: TypeProto, b: TypeProto) -> bool:
    shapes = (type_from_proto(each).shape for each in (a, b))
    return _same_type(a, b) and len({len(shape) for shape in shapes if shape is not None}) < 2


def wrong_output_shape(
    a: ModelProto, b: ModelProto, shapes: Sequence[Shape | None], labels: Labels
) -> str | None:
    """`b` may mend a wrong declaration, but not spoil a right one. `shapes` are from a run."""
    for ours, theirs, shape in zip(a.graph.output, b.graph.output, shapes, strict=True):
        if shape is None or _admits(theirs.type, shape):
            continue
        has_right_rank = len(type_from_proto(ours.type).shape or ()) == len(shape)
        if _admits(ours.type, shape) or (has_right_rank and not _same_kind(ours.type, theirs.type)):
            declared = _both("output", text(ours.name), ours.type, theirs.type, labels)
            return f"{declared}, but a run gives the shape {list(shape)}"
    return None


def _admits(declared: TypeProto, shape: Shape) -> bool:
    sizes = type_from_proto(declared).shape
    if sizes is None or len(sizes) != len(shape):
        return sizes is None
    return all(size in (None, given) for given, size in zip(shape, sizes, strict=True))


def _accepts_all(a: TypeProto, b: TypeProto) -> bool:
    ours = type_from_proto(a).shape
    return type_from_proto(b).shape is None if ours is None else _admits(b, ours)


def _both(role: str, name: str, a: TypeProto, b: TypeProto, labels: Labels) -> str:
    types = [t if len(t) < 70 else f"{t[:66]}...]" for t in (describe_type(a), describe_type(b))]
    return f"{role} {name} is declared {types[0]} in {labels[0]} and {types[1]} in {labels[1]}"


def _listed(role: str, names: list[list[str]], labels: Labels) -> str:
    unequal = (i for i, (x, y) in enumerate(zip(*names, strict=False)) if x != y)
    first_unequal = next(unequal, min(map(len, names)))
    start, skipped = (first_unequal, ["..."]) if first_unequal > 4 else (0, [])
    a, b = (", ".join(skipped + each[start : start + 6]) for each in names)
    return f"the {role} are ({a}) in {labels[0]} and ({b}) in {labels[1]}"
