"""A Cast of what is looked up in a constant table: the table is cast instead, once."""

from __future__ import annotations

import math

from onnx import TensorProto

from padcli._analysis.constants import is_well_formed
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.float16 import loss_in_float16
from padcli._fold.state import Fold
from padcli._fold.validate import cast_to
from padcli._io.tensors import flat_chunks
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node
from padcli._rewrite.constants import can_produce
from padcli._spec.dtypes import DATA_TYPES

_LOOKUPS = ("Gather", "GatherElements", "GatherND")


def cast_table(fold: Fold, constants: ConstantFolder, cast: Node) -> bool:
    """The Cast becomes the lookup, in a table of the new type."""
    rows = cast.operand(0)
    lookup = rows.producer
    if lookup is None or lookup.op not in _LOOKUPS or not is_well_formed(lookup):
        return False
    if lookup.graph is not cast.graph or len(rows.consumers) != 1 or rows.keeps_name:
        return False
    table, to = stored_tensor(lookup.operand(0)), cast_to(cast)
    if not isinstance(table, TensorProto) or cast in fold.invalid or not math.prod(table.dims):
        return False
    if not all(map(_is_ordinary, (rows.dtype, to))) or not can_produce(lookup.op, cast.opset, to):
        return False
    chunks = flat_chunks(table, fold.model.weights, 1 << 19)
    if to == TensorProto.FLOAT16 and any(map(loss_in_float16, chunks)):
        return False

    def edit() -> str | None:
        b = fold.rewriter.at(cast)
        converted = b.new_value("cast", lookup.operand(0).name)
        conversion = b.add_node("Cast", [lookup.operand(0)], [converted], to=to)
        b.become(lookup.op, converted, lookup.operand(1), **lookup.attributes)
        b.erase(lookup)
        is_folded = constants.fold_constant(conversion)
        return None if is_folded else "the table is too large, or not all of it can be cast"

    if fold.attempt(edit, [cast]):
        return False
    fold.rewrites["Cast into its table"] += 1
    return True


def _is_ordinary(dtype: int) -> bool:
    return dtype in DATA_TYPES and DATA_TYPES[dtype].in_numpy and DATA_TYPES[dtype].kind != "string"
