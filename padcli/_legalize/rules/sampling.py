"""The version steps of RoiAlign and GridSample."""

from __future__ import annotations

from padcli._ir.core import Node
from padcli._legalize.require import require_rank
from padcli._legalize.rules.grid_sample import CAVEATS, grid_sample
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, upgrade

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


@downgrade("GridSample", below=20, caveats=CAVEATS)
def grid_sample_20_16(b: Rewriter, node: Node) -> Outputs:
    """The modes get their old names. Data other than an image needs the expansion."""
    if require_rank(node.operand(0), node.operand(1)) != 4:
        return grid_sample(b, node)
    if node.get("mode") in ("linear", "cubic"):
        b.set(mode=f"bi{node.get('mode')}")
    return None
