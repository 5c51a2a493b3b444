"""Where onnx's shape rules must not be called, and where they must not be believed.

Some releases divide by a zero stride or read past a short shape, which ends the process. And a few
rules give sizes other than those that ONNX Runtime produces; such sizes count as unknown.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
from onnx import AttributeProto

from padcli._ir.core import Node
from padcli._ir.fact import Fact, tensor_type, without_shapes
from padcli._spec.dtypes import Array
from padcli._spec.traits import BOOLEAN_ATTRIBUTES, POOLS, REDUCTIONS

Contents = Mapping[int, Array]

_LARGE = 1 << 24
_RANGES = {
    **dict.fromkeys(BOOLEAN_ATTRIBUTES, (0, 1)),
    **dict.fromkeys(("dilations", "group", "kernel_shape", "strides"), (1, _LARGE)),
    **dict.fromkeys(("blocksize", "num_outputs"), (1, 1 << 16)),
    **dict.fromkeys(("kv_num_heads", "q_num_heads"), (1, _LARGE)),
    **dict.fromkeys(("batch_dims", "output_padding", "output_shape"), (0, _LARGE)),
    **dict.fromkeys(("axes", "axis", "perm"), (-_LARGE, _LARGE)),
}
# The input that must have the rank of the data.
_CONVOLUTIONS = {
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose", "DeformConv", "MaxUnpool"), 1),
    "QLinearConv": 3,
}
# onnx makes an axis for each element of these inputs.
_SHAPE_INPUT = {
    **dict.fromkeys(("AffineGrid", "Col2Im", "Expand", "Reshape"), 1),
    "ConstantOfShape": 0,
    "Resize": 3,
}
_MAX_AXES = 256
# onnx reads the first element of these inputs, and may divide by it.
_POSITIVE_INPUT = {"OneHot": 1, "STFT": 1, "SplitToSequence": 1}
_LARGEST_INDICES = (2**31 - 1, 2**63 - 1)


def is_safe_to_ask(node: Node, contents: Contents) -> bool:
    for name, attribute in node.attributes.items():
        if name in _RANGES:
            low, high = _RANGES[name]
            numbers = [attribute.i] if attribute.type == AttributeProto.INT else attribute.ints
            if not all(low <= number <= high for number in numbers):
                return False
    op, data = node.op, node.input(0)
    rank = data.rank if data else None
    if op in _CONVOLUTIONS or op in POOLS:
        other = node.input(_CONVOLUTIONS.get(op, 0))
        ranks = {rank, other.rank if other else None} - {None}
        if len(ranks) > 1 or not ranks.isdisjoint((0, 1, 2)):
            return False
        if op == "MaxUnpool" and (other is None or other.rank is None):
            return False
        sizes = (data.shape or ()) if data else ()
        # For auto_pad, onnx subtracts the stride from the size over and over.
        return "auto_pad" not in node.attributes or all((n or 0) <= _LARGE for n in sizes[2:])
    if op == "Split":
        return bool(node.get("num_outputs", len(node.outputs)) == len(node.outputs))
    if op == "Einsum":
        return _has_even_ellipses(node)
    if op in ("GRU", "LSTM", "RNN"):
        return rank in (None, 3)
    if op in _SHAPE_INPUT and (sizes_input := node.input(_SHAPE_INPUT[op])):
        return all((size or 0) <= _MAX_AXES for size in sizes_input.shape or ())
    if (array := contents.get(_POSITIVE_INPUT.get(op, -1))) is not None:
        return array.size > 0 and bool((array > 0).all())
    return True


def drop_unreliable_dims(node: Node, contents: Contents, found: Fact) -> Fact:
    """What remains of an output's inferred type without the sizes that may be wrong."""
    guard = _GUARDS.get(node.op)
    return guard(node, contents, found) if guard and not node.domain else found


def _has_even_ellipses(node: Node) -> bool:
    terms = str(node.get("equation")).replace(" ", "").partition("->")[0].split(",")
    spans = {
        (value.rank or 0) - len(term.replace("...", ""))
        for term, value in zip(terms, node.inputs, strict=False)
        if value and "..." in term
    }
    return len(spans) <= 1 and min(spans, default=0) >= 0


def _forget(found: Fact, is_unreliable: Callable[[int], bool]) -> Fact:
    if found.dims is None:
        return found
    dims = tuple(None if is_unreliable(axis) else size for axis, size in enumerate(found.dims))
    return tensor_type(found.dtype, dims)


def _window(node: Node, contents: Contents, found: Fact) -> Fact:
    data = node.operand(0)
    # ConvTranspose's rule may drop axes.
    if found.shape is None or data.shape is None or len(found.shape) != len(data.shape):
        return tensor_type(found.dtype, None if data.rank is None else (None,) * data.rank)
    count = len(found.shape) - 2
    pads, steps = node.get("pads") or [0] * 2 * count, node.get("dilations") or [1] * count
    # With auto_pad, ONNX Runtime ignores other padding and the reach of a dilated kernel.
    is_mixed = any(pads) or any(node.get("output_padding", ())) or max(steps, default=1) > 1
    if is_mixed and node.get("auto_pad", "NOTSET") != "NOTSET":
        return _forget(found, lambda axis: axis >= 2)
    if node.op not in POOLS or str(node.get("auto_pad")).startswith("SAME"):
        return found
    # Where not even one window fits, the two round a negative count differently.
    windows = zip(data.shape[2:], node.get("kernel_shape"), steps, pads, pads[count:], strict=False)
    is_short = [(n or 0) + begin + end <= (k - 1) * step for n, k, step, begin, end in windows]
    return _forget(found, lambda axis: axis >= 2 and any(is_short[axis - 2 : axis - 1]))


def _resize(node: Node, contents: Contents, found: Fact) -> Fact:
    if node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return _forget(found, lambda axis: True)
    is_old = node.op == "Upsample" or node.opset < 11
    scales = np.ravel(node.get("scales", contents.get(1 if is_old else 2, ()))).tolist()
    shape, source = found.shape, node.operand(0).shape
    if not scales or shape is None:
        return found
    is_cropped = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if is_cropped or source is None or len(source) != len(shape) or not shape:
        return _forget(found, lambda axis: True)
    axes = [axis % len(shape) for axis in node.get("axes", range(len(shape)))]
    scale_of = dict(zip(axes, scales, strict=False))

    def depends_on_precision(axis: int) -> bool:
        size, scale = source[axis], scale_of.get(axis, 1)
        if size is None or not 0 < scale * size < _LARGE:
            return size is not None and size != 0
        in_float32 = np.float32(size) * np.float32(scale)
        return not math.floor(size * scale) == math.floor(in_float32) == shape[axis]

    return _forget(found, depends_on_precision)


def _range(node: Node, contents: Contents, found: Fact) -> Fact:
    """onnx counts the elements in the inputs' own type, and ONNX Runtime in doubles."""
    for array in contents.values():
        digits = np.finfo(array.dtype).nmant if array.dtype.kind == "f" else 8 * array.itemsize - 2
        if not all(abs(n) < 2 ** min(digits, 51) and n == int(n) for n in array.ravel().tolist()):
            return _forget(found, lambda axis: True)
    return found


def _slice(node: Node, contents: Contents, found: Fact) -> Fact:
    """To ONNX Runtime, a backward slice to the largest index runs to the front."""
    ends, steps = (np.ravel(contents.get(index, ())).tolist() for index in (2, 4))
    if any(step < 0 and end in _LARGEST_INDICES for end, step in zip(ends, steps, strict=False)):
        return _forget(found, lambda axis: True)
    return found


def _squeeze(node: Node, contents: Contents, found: Fact) -> Fact:
    """To ONNX Runtime, an empty list of axes means all of size 1."""
    axes = contents.get(1) if node.opset >= 13 else node.get("axes")
    return without_shapes(found) if axes is not None and not np.size(axes) else found


def _prelu(node: Node, contents: Contents, found: Fact) -> Fact:
    """ONNX Runtime also broadcasts the data to the slope."""
    data, slope = node.operand(0).shape, node.operand(1).shape
    if data is None or slope is None or node.opset < 7:
        return found
    pairs = zip(reversed(data), reversed(slope), strict=False)
    grows = len(slope) > len(data) or any(size == 1 and other != 1 for size, other in pairs)
    return without_shapes(found) if grows else found


def _non_zero(node: Node, contents: Contents, found: Fact) -> Fact:
    return found if node.operand(0).rank else _forget(found, lambda axis: True)


def _split_to_sequence(node: Node, contents: Contents, found: Fact) -> Fact:
    """With `split`, the specification ignores `keepdims` and ONNX Runtime does not."""
    return without_shapes(found) if node.input(1) and not node.get("keepdims", 1) else found


def _attention(node: Node, contents: Contents, found: Fact) -> Fact:
    """The rule takes an unknown length for 0 when it adds lengths up."""
    is_static = all(v.shape is not None and None not in v.shape for v in node.inputs if v)
    return found if is_static else _forget(found, lambda axis: axis >= 2 and len(node.outputs) > 1)


def _einsum(node: Node, contents: Contents, found: Fact) -> Fact:
    """Some releases do not broadcast a size of 1 against a later input."""
    return _forget(found, lambda axis: len(node.inputs) > 1 and (found.shape or ())[axis] == 1)


def _reduction(node: Node, contents: Contents, found: Fact) -> Fact:
    """Some releases of ONNX Runtime pass an empty tensor through unreduced."""
    return without_shapes(found) if 0 in (node.operand(0).shape or ()) else found


def _stft(node: Node, contents: Contents, found: Fact) -> Fact:
    """Some releases have the wrong default for `onesided`."""
    return _forget(found, lambda axis: axis == 2 and "onesided" not in node.attributes)


_GUARDS: dict[str, Callable[[Node, Contents, Fact], Fact]] = {
    **dict.fromkeys((*_CONVOLUTIONS, *POOLS), _window),
    **dict.fromkeys(("ArgMax", "ArgMin", *REDUCTIONS), _reduction),
    "Attention": _attention,
    "Einsum": _einsum,
    "NonZero": _non_zero,
    "PRelu": _prelu,
    "Range": _range,
    "Resize": _resize,
    "STFT": _stft,
    "Slice": _slice,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Upsample": _resize,
}
