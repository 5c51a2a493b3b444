"""Upsample and Resize, whose sampling is fixed before opset 11."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    PIN_HINT,
    constant_of,
    counted_from_front,
    is_empty,
    is_size_of,
    kind_of,
    known_elements,
    require_constant,
    require_ints,
    require_rank,
    require_size,
)
from padcli._legalize.rules.resize_as_gather import (
    BY_DIRECTION,
    WEIGHTING_CAVEATS,
    by_gathers,
    gather_nearest,
    nearest_indices,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, expansion, upgrade
from padcli._spec.caveats import Caveat

_MAX_AXES = 64
_TRANSFORM = "coordinate_transformation_mode"
_POLICY = "keep_aspect_ratio_policy"
_CENTRED = ("half_pixel", "pytorch_half_pixel")
_ADDED_AT_11 = (
    _TRANSFORM,
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "nearest_mode",
)


@upgrade("Upsample", to=7)
def upsample_1_7(b: Rewriter, node: Node) -> None:
    """Two scales become `scales`, and `bilinear` becomes `linear`."""
    b.set(scales=[1.0, 1.0, b.take("height_scale"), b.take("width_scale")])
    if node.get("mode") == "bilinear":
        b.set(mode="linear")


@upgrade("Upsample", to=9)
def upsample_7_9(b: Rewriter, node: Node) -> None:
    """`scales` becomes an input."""
    b.set_inputs(node.operand(0), b.constant(np.array(b.take("scales"), np.float32)))


@upgrade("Upsample", to=10)
def upsample_9_10(b: Rewriter, node: Node) -> None:
    """Becomes Resize."""
    b.rename("Resize")
    if b.target_opset >= 11:  # only here is it known that no scale is below 1
        _write_version_11(b, node, "floor" if _is_nearest(node) else None)
        node.opset = 11


@upgrade("Resize", to=11, needs_facts=True)
def resize_10_11(b: Rewriter, node: Node) -> None:
    """Asks for the old coordinates. Mixed or run-time nearest scales become Gather nodes."""
    given = node.operand(1)
    scales = read_constant(given, _MAX_AXES) if given.dtype == TensorProto.FLOAT else None
    if not _is_nearest(node):
        _write_version_11(b, node, None)
    elif scales is not None and (scales >= 1).all():
        _write_version_11(b, node, "floor")
    elif scales is not None and (scales <= 1).all():
        _write_version_11(b, node, "ceil")
    else:
        gather_nearest(b, given, None, offset=0.0, rounding="by_direction")


def _write_version_11(b: Rewriter, node: Node, nearest_mode: str | None) -> None:
    roi = None if b.target_opset >= 13 else b.constant(np.zeros(0, np.float32))
    b.set_inputs(node.operand(0), roi, node.operand(1))
    b.set(coordinate_transformation_mode="asymmetric", nearest_mode=nearest_mode)


@upgrade("Resize", to=13, needs_facts=True)
def resize_11_13(b: Rewriter, node: Node) -> None:
    """Drops empty `scales`. `tf_half_pixel_for_nn` becomes Gather nodes, for nearest only."""
    sizes = None if is_empty(node.input(3)) else node.input(3)
    scales = None if sizes else node.input(2)
    if node.get("coordinate_transformation_mode") != "tf_half_pixel_for_nn":
        b.set_inputs(node.operand(0), node.input(1), scales, sizes)
    elif _is_nearest(node):
        rounding = node.get("nearest_mode", "round_prefer_floor")
        gather_nearest(b, scales, sizes, offset=0.5, rounding=rounding)
    else:
        raise CannotConvertError(
            f"it is {node.get('mode')} with tf_half_pixel_for_nn, which opset 13 removes"
        )


def _is_nearest(node: Node) -> bool:
    return bool(node.get("mode", "nearest") == "nearest")


def _given(node: Node, index: int) -> Value | None:
    """An empty tensor stands for an absent input."""
    value = node.input(index)
    return None if value is None or value.shape == (0,) else value


def _resized_axes(node: Node) -> list[int]:
    axes = node.get("axes")
    if axes is not None:
        return [counted_from_front(axis, require_rank(node.operand(0))) for axis in axes]
    given = _given(node, 3) or _given(node, 2)
    return list(range((given and given.size_of(0)) or require_rank(node.operand(0))))


def _known_scales(node: Node) -> list[np.float32] | None:
    """For each resized axis, as the runtime works them out."""
    x, sizes = node.operand(0), _given(node, 3)
    if sizes is None:
        scales = constant_of(_given(node, 2))
        return None if scales is None else list(scales.astype(np.float32))
    elements, found = known_elements(sizes), []
    if elements is None:
        return None
    for axis, element in zip(_resized_axes(node), elements, strict=False):
        size = x.size_of(axis)
        if is_size_of(element, x, axis):
            found.append(np.float32(1))
        elif size and isinstance(element, int):
            found.append(np.float32(element) / np.float32(size))
        else:
            return None
    return found


@downgrade("Resize", below=19)
def resize_19_18(b: Rewriter, node: Node) -> None:
    """half_pixel_symmetric becomes half_pixel, if the scaled sizes are whole numbers."""
    if node.get(_TRANSFORM) != "half_pixel_symmetric":
        return
    why = "half_pixel_symmetric arrives at opset 19"
    if node.get("mode", "nearest") == "nearest" and not _is_free_of_ties(node):
        raise CannotConvertError(f"{why}, and half_pixel may pick other pixels at ties")
    if node.get("mode", "nearest") != "nearest" and _may_tip_integers(node):
        raise CannotConvertError(f"{why}, and half_pixel may round integers the other way")
    if _given(node, 3) is None or node.get(_POLICY, "stretch") != "stretch":
        scales = None if _given(node, 3) else _known_scales(node)
        if scales is None:
            raise CannotConvertError(why)
        for axis, scale in zip(_resized_axes(node), scales, strict=False):
            if scale % 1 and scale * np.float32(require_size(node.operand(0), axis, why)) % 1:
                raise CannotConvertError(f"{why}, and a scaled size is not a whole number")
    b.set(**{_TRANSFORM: "half_pixel"})


def _may_tip_integers(node: Node) -> bool:
    """Positions are free of rounding errors only if each scale is a power of two."""
    x, scales = node.operand(0), _known_scales(node)
    if not x.dtype or kind_of(x) == "float":
        return False
    return scales is None or any(np.frexp(scale)[0] != 0.5 for scale in scales)


def _is_free_of_ties(node: Node) -> bool:
    """Whether no rounding error in a position can move it to another pixel."""
    scales, rounds = _known_scales(node), node.get("nearest_mode", "round").startswith("round")
    return scales is not None and all(
        np.frexp(scale)[0] == 0.5 or scale % (1 if rounds else 2) == 0 for scale in scales
    )


@downgrade("Resize", below=18, caveats=[Caveat.KERNEL, *WEIGHTING_CAVEATS])
def resize_18_13(b: Rewriter, node: Node) -> Outputs:
    """`axes` are spelt out and the aspect ratio is worked out; antialias must do nothing."""
    policy = b.take(_POLICY, "stretch")
    if policy != "stretch" and _given(node, 3) and (sampled := _fit_into_box(b, node, policy)):
        return sampled
    if b.take("antialias", 0) and not _is_antialias_idle(node):
        raise CannotConvertError("antialias arrives at opset 18, and it may change the result")
    if "axes" in node.attributes:
        _spell_axes_out(b, node)
    return None


def _is_antialias_idle(node: Node) -> bool:
    """It widens the filter only for shrinking, but cubic weights differ at the edges."""
    x, mode, scales = node.operand(0), node.get("mode", "nearest"), _known_scales(node)
    if mode != "linear" or scales is None or x.dtype != TensorProto.FLOAT:
        return bool(mode == "nearest")
    # With antialias, ONNX Runtime copies an axis whose length stays, whatever its scale.
    return node.get(_TRANSFORM) != "tf_crop_and_resize" and all(
        scale == 1 or (scale > 1 and int(scale * np.float32(size)) > size)
        for axis, scale in zip(_resized_axes(node), scales, strict=False)
        for size in [x.size_of(axis) or 1]
    )


def _spell_axes_out(b: Rewriter, node: Node) -> None:
    x, axes, rank = node.operand(0), _resized_axes(node), require_rank(node.operand(0))
    roi = _given(node, 1) if node.get(_TRANSFORM) == "tf_crop_and_resize" else None
    scales_input, sizes = _given(node, 2), _given(node, 3)
    # Each full vector is picked from the given entries, followed by one for every axis.
    picks = [axes.index(a) if a in axes else len(axes) + a for a in range(rank)]
    if roi is not None:
        ends = [b.scalar_like(n, roi) for n in (0, 1)]
        whole = b.add("Concat", roi, *(b.unsqueeze(end, 0) for end in ends), axis=0)
        places = [
            axes.index(a) + half * len(axes) if a in axes else 2 * len(axes) + half
            for half in (0, 1)
            for a in range(rank)
        ]
        roi = b.add("Gather", whole, b.ints(places))
    if sizes is not None:
        sizes, scales_input = (
            b.add("Gather", b.vector(sizes, b.add("Shape", x)), b.ints(picks)),
            None,
        )
    elif scales_input is not None:
        ones = b.constant(np.ones(rank, np.float32))
        scales_input = b.add("Gather", b.vector(scales_input, ones), b.ints(picks))
    b.set(axes=None)
    b.set_inputs(x, roi, scales_input, sizes)


def _fit_into_box(b: Rewriter, node: Node, policy: str) -> Value | None:
    """All axes are sampled with one scale, though each size is rounded on its own."""
    x, box = node.operand(0), np.array(require_ints(node.operand(3), "sizes"), np.float32)
    why = "it keeps the aspect ratio"
    if min(node.get("axes", ()), default=0) < 0:
        b.caveat(Caveat.KERNEL, "ONNX Runtime did not keep the aspect ratio over negative axes")
    before = np.array([require_size(x, axis, why) for axis in _resized_axes(node)], np.float32)
    if box.shape != before.shape or not before.all():
        raise CannotConvertError("its sizes do not fit its data")
    scale = (box / before).min() if policy == "not_larger" else (box / before).max()
    after = np.floor((scale * before).astype(np.float64) + 0.5).astype(np.float32)
    if not after.all():
        raise CannotConvertError("it shrinks an axis to nothing")
    ignores_scale = node.get(_TRANSFORM) == "align_corners" and (after != before).all()
    if (after / before == scale).all() or ignores_scale:
        b.set_inputs(x, node.input(1), None, b.constant(after.astype(np.int64)))
    elif (np.floor(scale * before) == after).all():
        b.set_inputs(x, node.input(1), b.constant(np.full(len(before), scale, np.float32)))
    else:
        lengths = zip(_resized_axes(node), after.tolist(), strict=True)
        return by_gathers(b, node, {axis: (scale, int(n)) for axis, n in lengths})
    return None


@downgrade("Resize", below=13)
def resize_13_11(b: Rewriter, node: Node) -> None:
    """An absent `roi` or `scales` becomes an empty tensor."""
    roi, scales = (node.input(i) or b.constant(np.zeros(0, np.float32)) for i in (1, 2))
    b.set_inputs(node.operand(0), roi, scales, node.input(3))


@downgrade("Resize", below=11, caveats=WEIGHTING_CAVEATS)
def resize_11_10(b: Rewriter, node: Node) -> Outputs:
    """Sizes become scales where the old sampling is the same; else fixed sizes need Gather."""
    x, mode, sizes = node.operand(0), node.get("mode", "nearest"), _given(node, 3)
    scales, given = _known_scales(node), _given(node, 2)
    is_old_linear = mode == "linear" and node.get(_TRANSFORM) == "asymmetric"
    if scales is None and sizes is None and given is not None and is_old_linear:
        b.set_inputs(x, given)
    elif scales is None:
        require_constant(sizes or given or x, "sizes" if sizes else "scales")
        raise CannotConvertError("it takes only scales before opset 11", PIN_HINT)
    else:
        lengths = [_length(node, axis, scale) for axis, scale in enumerate(scales)]
        if not all(_samples_as_before(b, node, a, s, lengths[a]) for a, s in enumerate(scales)):
            return by_gathers(b, node, dict(enumerate(zip(scales, lengths, strict=True))))
        b.set_inputs(x, b.constant(np.array(scales, np.float32)) if sizes else given)
    b.set(**dict.fromkeys(_ADDED_AT_11))
    return None


def _length(node: Node, axis: int, scale: np.float32) -> int | None:
    size, sizes = node.operand(0).size_of(axis), _given(node, 3)
    if sizes is not None:
        element = (known_elements(sizes) or [])[axis]
        return element if isinstance(element, int) else None
    return None if size is None else int(scale * np.float32(size))


def _samples_as_before(
    b: Rewriter, node: Node, axis: int, scale: np.float32, length: int | None
) -> bool:
    """Version 10 samples at i / scale. Only for enlarging do runtimes agree that nearest floors."""
    mode, transform = node.get("mode", "nearest"), node.get(_TRANSFORM, "half_pixel")
    size, rounding = node.operand(0).size_of(axis), node.get("nearest_mode", "round_prefer_floor")
    if transform == "tf_crop_and_resize" or mode == "cubic":
        return False
    if scale == 1:
        return bool(transform != "tf_half_pixel_for_nn" or mode == "nearest")
    if size is not None and int(scale * np.float32(size)) != length:
        return False
    if scale < 1 and b.target_opset < 10:
        return False
    if mode == "linear":
        return bool(transform == "asymmetric")
    if scale < 1:
        is_whole_step = np.frexp(scale)[0] == 0.5  # a power of two, so nothing is rounded
        is_same = is_whole_step or (rounding == "ceil" and not size)
        return bool(transform == "asymmetric" and is_same)
    if transform == "asymmetric" and rounding == "floor":
        return True
    if size is None or length is None:
        is_centred = transform in _CENTRED and rounding.startswith("round")
        floors = transform == "tf_half_pixel_for_nn" and rounding == "floor"
        is_doubled = transform == "asymmetric" and rounding == "round_prefer_floor" and scale == 2
        return bool(scale % 1 == 0 and (is_centred or floors or is_doubled))
    old = np.minimum(np.floor(np.arange(length, dtype=np.float32) / scale), size - 1)
    return np.array_equal(nearest_indices(node, size, scale, length), old)


@expansion("Resize", after_steps=True, caveats=WEIGHTING_CAVEATS)
def resize_as_upsample(b: Rewriter, node: Node) -> Outputs:
    """Becomes Upsample if it enlarges; shrinking a fixed size becomes Gather."""
    x, scales = node.operand(0), require_constant(node.operand(1), "scales")
    if scales.min(initial=1) >= 1:
        b.opset = 9
        return b.add("Upsample", x, node.operand(1), mode=node.get("mode"))
    lengths = [
        None if (size := x.size_of(axis)) is None else int(scale * np.float32(size))
        for axis, scale in enumerate(scales)
    ]
    b.set(**{_TRANSFORM: "asymmetric", "nearest_mode": BY_DIRECTION})
    return by_gathers(b, node, dict(enumerate(zip(scales, lengths, strict=True))))


@downgrade("Upsample", below=9)
def upsample_9_7(b: Rewriter, node: Node) -> None:
    """Constant scales become an attribute."""
    b.set(scales=[float(scale) for scale in require_constant(node.operand(1), "scales")])
    b.set_inputs(node.operand(0))
