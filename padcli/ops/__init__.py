"""Pure evaluators and shape rules for Pad, CenterCropPad and Cast, on NumPy arrays.

Inputs are never modified and results never share memory with them. Operands that ONNX forbids
raise `InvalidOperationError`; a result that is undefined or depends on the runtime raises
`UndefinedResultError`.
"""

from padcli.ops._cast import cast, cast_like
from padcli.ops._center_crop_pad import center_crop_pad, center_crop_pad_shape
from padcli.ops._general_pad import general_pad, general_pad_shape
from padcli.ops._pad import expand_pads, pad, pad_shape

__all__ = [
    "cast",
    "cast_like",
    "center_crop_pad",
    "center_crop_pad_shape",
    "expand_pads",
    "general_pad",
    "general_pad_shape",
    "pad",
    "pad_shape",
]
