"""What the graphs say about their inputs: ranges, values that matter, and sizes."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto

from padcli._io.tensors import flat_chunks
from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node, Value
from padcli._spec.traits import READS_ONLY_SHAPE
from padcli._verify.diff.model_info import ModelInfo

# Operators whose first output holds elements of their first input, as they were.
MOVES_DATA = frozenset(
    {"Cast", "CastLike", "Compress", "Expand", "Flatten", "Gather", "GatherElements", "GatherND"}
    | {"Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
COMPARES = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
CLAMPS = frozenset({"Clip", "Max", "Min"})
_HAS_BOUNDS = COMPARES | CLAMPS
_INDEXES = ("Gather", "GatherElements", "Scatter", "ScatterElements")
# The inputs that decide how large a result is, or how long it takes.
_SETS_SIZE = {
    **dict.fromkeys(("ConstantOfShape", "Loop", "HannWindow", "HammingWindow"), (0,)),
    **dict.fromkeys(("Expand", "Reshape", "Tile", "TopK", "Pad", "OneHot", "Upsample"), (1,)),
    **dict.fromkeys(("CenterCropPad", "DFT", "Split", "SplitToSequence"), (1,)),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
}
_ROLES = {
    "Reshape": ("shape",),
    "Split": ("split",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Pad": ("", "", "axes"),
    "Unsqueeze": ("axes",),
}
_MAX_SPECIAL_VALUES = 12
_MASK_DTYPES = (TensorProto.UINT8, TensorProto.INT8, TensorProto.INT32, TensorProto.INT64)
_CHUNK = 1 << 20


@dataclass
class InputConstraints:
    """How the graphs use one input, which says what values to generate for it."""

    below: int | None = None  # it indexes a table of this many rows
    special_values: list[Any] = field(default_factory=list)  # constants that it is compared with
    is_mask: bool = False
    is_length: bool = False
    is_divisor: bool = False
    sets_size: bool = False
    role: str = ""  # shape, split, axes, starts, ends or steps, if it is read as just that
    total: int | str | None = None  # what the parts of a split add up to


@dataclass
class Constraints:
    """What the graphs say about all inputs and their sizes."""

    inputs: dict[str, InputConstraints]
    sizes: dict[str, int]  # of dimensions that a weight fixes
    special_sizes: list[int]  # that a size is compared with


def gather_constraints(a: ModelInfo, b: ModelInfo) -> Constraints:
    """Ranges come from `a` alone, which says what is valid. Either may single out a value."""
    size_operands = _values_that_set_sizes(a)
    by_input = {
        value.name: InputConstraints(sets_size=value in size_operands) for value in a.main.inputs
    }
    for info in (a, b):
        for value in info.main.inputs:
            if value.name in by_input:
                for node, index in _uses(value):
                    _note_constants(by_input[value.name], node, index)
                    if info is a and node.inputs[index] is value:
                        _note_role(by_input[value.name], node, index)
                    if info is a:
                        _note_range(by_input[value.name], node, index)
    for name, constraints in by_input.items():
        for tables in zip(_tables_read(a, name), _tables_read(b, name), strict=False):
            constraints.special_values[:0] = _most_changed_row(*tables)
        constraints.is_mask |= "mask" in name.lower()
        constraints.is_length = bool(
            re.search(r"(^|[^a-z])(seq)?len(gth)?s?($|[^a-z])", name.lower())
        )
        # What only one of the models singles out comes first.
        counts = collections.Counter(constraints.special_values)
        constraints.special_values = sorted(counts, key=lambda value: counts[value] % 2 == 0)[
            :_MAX_SPECIAL_VALUES
        ]
    return Constraints(by_input, sizes_fixed_by_weights(a), _compared_sizes((a, b)))


def _uses(start: Value) -> Iterator[tuple[Node, int]]:
    """The nodes that read the input's elements, wherever these have been moved."""
    waiting, seen = [start], {start}
    while waiting:
        value = waiting.pop()
        for node in value.consumers:
            for index in (i for i, each in enumerate(node.inputs) if each is value):
                yield node, index
                moved: Sequence[Value | None] = ()
                if (node.op in MOVES_DATA and index == 0) or node.op == "Concat":
                    moved = node.outputs
                elif node.subgraphs and (node.op == "Scan" or (node.op == "Loop" and index != 1)):
                    moved = node.subgraphs[0].inputs[index : index + 1]  # trip count to counter
                fresh = [each for each in moved if each and each not in seen]
                seen.update(fresh)
                waiting += fresh


def _tables_read(info: ModelInfo, name: str) -> list[Value]:
    uses = _uses(info.main.values[name]) if name in info.main.values else ()
    return [
        n.operand(0) for n, index in uses if (n.op, index) == ("Gather", 1) and not n.get("axis")
    ]


def _most_changed_row(a: Value, b: Value) -> list[int]:
    """Random ids would hardly ever hit one changed row of a large table."""
    ours, theirs = stored_tensor(a), stored_tensor(b)
    if not (isinstance(ours, TensorProto) and isinstance(theirs, TensorProto)):
        return []
    if (ours.dims, ours.data_type) != (theirs.dims, theirs.data_type) or not ours.dims:
        return []
    largest, place = 0.0, 0
    chunks = (flat_chunks(t, v.graph.model.weights, _CHUNK) for t, v in ((ours, a), (theirs, b)))
    for index, (x, y) in enumerate(zip(*chunks, strict=True)):
        if (unequal := np.flatnonzero(x != y)).size:
            with np.errstate(all="ignore"):
                differences = (
                    np.abs(x[unequal] - y[unequal]) if x.dtype.kind == "f" else unequal * 0 + 1
                )
            if (differences := np.nan_to_num(differences)).max() > largest:
                largest, place = (
                    float(differences.max()),
                    index * _CHUNK + int(unequal[differences.argmax()]),
                )
    return [place // math.prod(ours.dims[1:])] if largest else []


def _note_constants(constraints: InputConstraints, node: Node, index: int) -> None:
    if node.op in _HAS_BOUNDS:
        for other in node.inputs:
            if (array := read_constant(other, _MAX_SPECIAL_VALUES)) is not None:
                constraints.special_values += array.ravel().tolist()
    for name, attribute in node.attributes.items():
        if re.fullmatch(
            r"min|max|threshold|nodes_values|replaced_value_\w+|(keys|cats|pool)_\w+s|stopwords|\w+_vocabulary",
            str(name),
        ):
            listed = node.get(name) if not attribute.ref_attr_name else []
            if isinstance(listed, float | list):
                constraints.special_values += listed if isinstance(listed, list) else [listed]


def _note_role(constraints: InputConstraints, node: Node, index: int) -> None:
    roles = ("axes",) if node.op.startswith("Reduce") else _ROLES.get(node.op, ())
    if 0 < index <= len(roles):
        constraints.role = roles[index - 1]
        dims, axis = node.operand(0).fact.dims or (), node.get("axis", 0)
        constraints.total = dims[axis] if -len(dims) <= axis < len(dims) else None


def _note_range(constraints: InputConstraints, node: Node, index: int) -> None:
    rows = None
    table = node.input(0)
    if node.op in _INDEXES and index == 1 and table and table.shape:
        axis = node.get("axis", 0)
        rows = table.shape[axis] if -len(table.shape) <= axis < len(table.shape) else None
        rows = rows or 2  # the sizes that are generated are mostly larger
    elif node.op in ("GatherND", "ScatterND") and index == 1 and table and table.shape:
        depth = (node.operand(1).shape or (1,))[-1] or 1
        rows = min(
            (size or 2 for size in table.shape[node.get("batch_dims", 0) :][:depth]), default=1
        )
    elif node.op == "OneHot" and index == 0:
        classes = read_constant(node.input(1), 1)
        rows = None if classes is None else int(classes.sum())
    elif node.op == "EmbedLayerNormalization" and index < 2:
        embedding = node.input(2 if index == 0 else 4)
        rows = embedding.shape[0] if embedding and embedding.shape else None
    if rows and rows > 0:
        constraints.below = min(rows, constraints.below or rows)
    constraints.is_divisor |= (node.op in ("Div", "Mod") and index == 1) or node.op == "Reciprocal"
    is_integer = node.operand(index).dtype in _MASK_DTYPES
    constraints.is_mask |= (
        is_integer and node.op == "Cast" and node.output.dtype == TensorProto.BOOL
    )


def _values_that_set_sizes(info: ModelInfo) -> set[Value]:
    size_operands: set[Value] = set()
    for node in reversed(info.order):
        slots = _SETS_SIZE.get(node.op, ())
        size_operands.update(filter(None, (node.input(index) for index in slots)))
        if node.op == "Loop" and node.subgraphs:  # its condition
            size_operands.update(node.subgraphs[0].outputs[:1], filter(None, node.inputs[:2]))
        if node.op not in READS_ONLY_SHAPE and not size_operands.isdisjoint(node.outputs):
            size_operands.update(
                filter(None, node.inputs), *(subgraph.outputs for subgraph in node.subgraphs)
            )
    return size_operands


def sizes_fixed_by_weights(info: ModelInfo) -> dict[str, int]:
    sizes = {}
    for node in info.order:
        data, weight = node.input(0), node.input(1)
        if not (data and weight and data.fact.dims and weight.shape):
            continue
        for axis, size in _required_sizes(node, weight.shape):
            dims = data.fact.dims
            label = dims[axis] if -len(dims) <= axis < len(dims) else None
            if isinstance(label, str) and size:
                sizes[label] = size
    return sizes


def _required_sizes(node: Node, weight: tuple[int | None, ...]) -> list[tuple[int, int | None]]:
    """Axes of the first input, with the size that the second one demands of them."""
    if node.op in ("Conv", "ConvInteger") and len(weight) > 1:
        return [(1, (weight[1] or 0) * node.get("group", 1))]
    if node.op in ("ConvTranspose", "BatchNormalization", "InstanceNormalization"):
        return [(1, weight[0])]
    if node.op in ("MatMul", "MatMulInteger"):
        return [(-1, weight[-2:][0])]
    if node.op == "Gemm" and len(weight) == 2:
        return [(0 if node.get("transA") else 1, weight[1 if node.get("transB") else 0])]
    if node.op in ("LSTM", "GRU", "RNN", "LayerNormalization"):
        return [(-1, weight[-1])]
    return []


def _compared_sizes(infos: Sequence[ModelInfo]) -> list[int]:
    sizes = []
    for info in infos:
        for node in info.order:
            if node.op in COMPARES and info.data_dependent.isdisjoint(node.inputs):
                known = [a for v in node.inputs if (a := read_constant(v, 1)) is not None]
                if len(known) == 1 and known[0].dtype.kind == "i":
                    sizes += known[0].ravel().tolist()
    return [size for size in dict.fromkeys(sizes) if 0 <= size <= 1 << 16][:_MAX_SPECIAL_VALUES]
