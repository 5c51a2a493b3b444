"""Fold Pad, CenterCropPad and Cast, and the constant chains around them."""

from padcli._fold.amounts import computed_pads
from padcli._fold.deduction import deduce
from padcli._fold.loop import fold_graph

__all__ = ["computed_pads", "deduce", "fold_graph"]
