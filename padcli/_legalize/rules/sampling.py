"""RoiAlign and GridSample."""

from __future__ import annotations

from padcli._ir.core import Node
from padcli._legalize.require import (
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, downgrade, upgrade

_GRID_SAMPLE_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@upgrade("RoiAlign", to=16)
def roi_align_10_16(b: Rewriter, node: Node) -> None:
    """Asks for the old coordinates, `output_half_pixel`."""
    b.set(coordinate_transformation_mode="output_half_pixel")


@upgrade("GridSample", to=20)
def grid_sample_16_20(b: Rewriter, node: Node) -> None:
    """Renames the modes `bilinear` and `bicubic`."""
    if node.get("mode") in _GRID_SAMPLE_MODES:
        b.set(mode=_GRID_SAMPLE_MODES[node.get("mode")])


@downgrade("RoiAlign", below=16)
def roi_align_16_10(b: Rewriter, node: Node) -> None:
    """It must use output_half_pixel, which is the old behaviour."""
    if b.take("coordinate_transformation_mode", "half_pixel") != "output_half_pixel":
        raise CannotConvertError(
            "half_pixel arrives at opset 16, and the older version enlarges boxes under one pixel"
        )


@downgrade("GridSample", below=20)
def grid_sample_20_16(b: Rewriter, node: Node) -> None:
    """The modes get their old names. The data must be an image."""
    if require_rank(node.operand(0), node.operand(1)) != 4:
        raise CannotConvertError("it samples only two-dimensional images before opset 20")
    if node.get("mode") in ("linear", "cubic"):
        b.set(mode=f"bi{node.get('mode')}")
