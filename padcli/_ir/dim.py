"""The size of an axis, and numbers that only a run gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from padcli._ir.core import Value

Dim = int | str | None  # a string is the name of an unknown size, and proves nothing
Dims = tuple[Dim, ...]
Shape = tuple[int | None, ...]  # the same without the names


@dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    """An element of a small tensor that is known only at run time."""

    # What it is computed from: the size of a value's axis, or with None the value's contents.
    origins: tuple[tuple[Value, int | None], ...]
    is_size: bool = False  # it is the size that its one origin names, so it is not negative
