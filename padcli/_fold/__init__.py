"""Fold Pad, CenterCropPad and Cast, and the constant chains around them."""

from padcli._fold.amounts import computed_pads
from padcli._fold.deduction import deduce

__all__ = ["computed_pads", "deduce"]
