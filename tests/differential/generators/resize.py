"""Upsample and Resize."""

from tests.differential.draw import generator

_ENLARGING = (1, 2, 2, 3, 1.5, 1.25, 1.05, 4)
_ANY = (*_ENLARGING, 0.5, 0.5, 0.75, 0.6)


def _image(g):
    return [g.size(1, 2), g.size(1, 2), g.size(2, 7), g.size(2, 7)]


def _data(g, shape, mode):
    g.tolerance = 0 if mode in (None, "nearest") else 64
    integers = () if mode == "cubic" else ("uint8", "int32")
    return g.input(g.dtype(("float32", "float16", *integers)), shape)


@generator("Upsample", last=9, weight=2)
def upsample(g):
    mode, scales = g.maybe("nearest", "linear"), [1.0, 1.0, *map(float, g.choices(_ENLARGING, k=2))]
    x = _data(g, _image(g), mode)
    if g.opset < 9:
        g.node(x, scales=scales, mode=mode)
    else:
        g.node(x, g.operand(scales, "float32"), mode=mode)


@generator("Resize", last=10, weight=3)
def resize_10(g):
    mode = g.maybe("nearest", "linear")
    x = _data(g, _image(g), mode)
    g.node(x, g.operand([1, 1, *g.choices(_ANY, k=2)], "float32"), mode=mode)


@generator("Resize", first=11, weight=12)
def resize(g):
    shape, mode = _image(g), g.maybe("nearest", "linear", "linear", "cubic")
    transforms = ["half_pixel", "asymmetric", "asymmetric", "align_corners", "pytorch_half_pixel"]
    transforms += ["tf_crop_and_resize"] + ["tf_half_pixel_for_nn"] * 2 * (g.opset < 13)
    transform = g.maybe(*transforms, *["half_pixel_symmetric"] * 2 * (g.opset >= 19))
    x, axes = _data(g, shape, mode), g.maybe([2, 3], [3, 2], [-2, -1], since=18)
    attributes = {
        "mode": mode,
        "axes": axes,
        "coordinate_transformation_mode": transform,
        "nearest_mode": g.maybe("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": g.maybe(-0.5), "exclude_outside": g.maybe(0, 1)}
    if mode in ("linear", "cubic") and g.chance(0.3):
        attributes["antialias"] = g.maybe(1, since=18)
    g.departs = lambda *_: min(axes or [0]) < 0
    absent = g.constant([], "float32") if g.opset < 13 else None
    roi, leading = absent, 0 if axes else 2
    if transform == "tf_crop_and_resize":
        roi = g.operand([0] * leading + [0.1, 0.25] + [1] * leading + [0.8, 1.2], "float32")
    if g.chance():
        scales = g.operand([1] * leading + g.choices(_ANY, k=2), "float32", run_time=0.1)
        g.node(x, roi, scales, **attributes)
        return
    if axes:
        attributes["keep_aspect_ratio_policy"] = g.maybe("stretch", "not_larger", "not_smaller")
    sizes = [max(int(shape[axis] * g.choice(_ANY)), 1) for axis in axes or (2, 3)]
    g.node(x, roi, absent, g.operand(shape[:leading] + sizes, run_time=0.1), **attributes)
