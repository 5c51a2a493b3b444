"""Fold Pad, CenterCropPad and Cast, and the constant chains around them."""

from padcli._fold.driver import fold_model
from padcli._fold.pads import computed_pads

__all__ = ["computed_pads", "fold_model"]
