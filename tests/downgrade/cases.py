"""One small model for each way through each rule. N, H and W are symbolic sizes."""

from typing import NamedTuple

IMAGE, CUBE, MATRIX = "float[N,4,H,W] x", "float[N,H,W] x", "float[H,W] x"
CLOSE = 1e-5
MAX = 2**63 - 1


class Case(NamedTuple):
    source: int
    lowest: int  # the target that it must reach with symbolic sizes
    inputs: str
    body: str
    constants: str = ""
    tolerance: float = 0.0
    lowest_fixed: int | None = None  # with fixed sizes, if that is lower


def ints(**vectors):
    return ", ".join(
        f"int64[{len(v)}] {name} = {{{','.join(map(str, v))}}}" for name, v in vectors.items()
    )


def pair(element):
    return f"{element}[H,W] special_a, {element}[N,H,W] special_b"


def _arithmetic():
    for element in ("float", "double", "int64", "uint8", "uint64"):
        both = "y = GreaterOrEqual(special_a, special_b) z = LessOrEqual(special_a, special_b)"
        yield f"or_equal_{element}", Case(16, 9, pair(element), both)
        yield f"equal_{element}", Case(19, 7, pair(element), "y = Equal(special_a, special_b)")
    for element in ("int32", "int64", "uint32", "uint64", "int8"):
        body = "y = Max(special_a, special_b) z = Min(special_b, special_a, special_b)"
        yield f"max_min_{element}", Case(13, 9, pair(element), body)
    for element in ("int8", "uint8", "int16", "uint16"):
        body = "y = Add(special_a, special_b) z = Mul(special_a, special_b) u = Sub(y, z)"
        yield f"wrapping_{element}", Case(14, 7, pair(element), body)
    for element in ("float", "float16", "double", "int64", "int8"):
        x, bounds = f"{element}[H,W] special", f"{element} hi = {{2}}"
        yield f"clip_{element}", Case(13, 9, x, 'y = Clip(special, "", hi)', bounds)
    yield "clip_run_time", Case(13, 8, "float[H,W] special, float lo", "y = Clip(special, lo)")
    crossed = "float lo = {1}, float hi = {-1}"
    yield "clip_crossed", Case(13, 7, MATRIX, "y = Clip(x, lo, hi)", crossed)
    for element in ("int8", "int32"):
        yield f"relu_{element}", Case(14, 9, f"{element}[H,W] special", "y = Relu(special)")
    yield "pow_constant", Case(15, 7, MATRIX, "y = Pow(x, e)", "int64 e = {3}")
    yield "pow_run_time", Case(15, 7, f"{MATRIX}, int64[W] e", "y = Pow(x, e)", "", CLOSE)
    yield "pow_int64", Case(15, 7, "int64[H] x", "y = Pow(x, e)", "int64 e = {5}")
    yield "round", Case(22, 7, "float[N,H,W] special", "y = Round(special)")
    body = "y = IsInf<detect_negative=0>(special) z = IsNaN(special) u = IsInf(special)"
    yield "is_inf", Case(20, 7, "float16[N,H,W] special", body)
    body = "y = Mod(x, d) z = Mod<fmod=1>(x, d)"
    yield "mod_integers", Case(13, 9, "int64[H,2] x", body, ints(d=[3, -3]))
    yield "mod_floats", Case(28, 10, pair("float"), "y = Mod(special_a, special_b)")
    yield "bitwise_not", Case(18, 7, "int64[H,W] special", "y = BitwiseNot(special)")
    body = "y = Sum(x, r) z = Mean(x, r, x) u = Max(x, c)"
    yield "variadic", Case(13, 7, f"{MATRIX}, float[W] r", body, "float c = {1}", CLOSE)
    body = "y = Gemm<transB=1, alpha=2.0>(x, x)"
    yield "gemm", Case(13, 7, MATRIX, body)
    yield "cast_like", Case(24, 7, f"{MATRIX}, int32 k", "y = CastLike<saturate=1>(x, k)")
    body = (
        "c = Constant<value_ints=[1, 2]>() d = Constant<value_int=3>() e = Mul(c, d) y = Add(x, e)"
    )
    yield "constants", Case(13, 7, "int64[H,2] x", body)
    body = "s = Shape(x) y = ConstantOfShape<value=int32[1] {7}>(s)"
    yield "constant_of_shape", Case(21, 8, MATRIX, body)
    bounds = "int64 a = {30}, int64 b = {-5}, int64 c = {-2}"
    yield "range", Case(11, 7, "int64[H,1] x", "r = Range(a, b, c) y = Add(x, r)", bounds)


def _activations():
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        body = f"y = {op}(x) z = {op}<axis=1>(x) u = {op}<axis=-4>(x)"
        yield op, Case(13, 7, IMAGE, body, "", CLOSE)
    for name, source, lowest, call in (
        ("hard_swish", 22, 7, "HardSwish"),
        ("mish", 22, 7, "Mish"),
        ("swish", 24, 7, "Swish<alpha=1.5>"),
        ("gelu", 20, 9, "Gelu"),
        ("gelu_tanh", 20, 7, 'Gelu<approximate="tanh">'),
        ("celu", 12, 7, "Celu<alpha=2.0>"),
        ("celu_negative", 12, 7, "Celu<alpha=-2.0>"),
        ("thresholded_relu", 22, 9, "ThresholdedRelu<alpha=0.5>"),
    ):
        yield name, Case(source, lowest, CUBE, f"y = {call}(x)", "", CLOSE)
    off = "float r = {0.3}, bool no = {0}"
    yield "dropout", Case(22, 8, CUBE, "y, z = Dropout<seed=1>(x, r, no) u = Dropout(x, r)", off)


def _reductions():
    for op in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        body = f"""y = Reduce{op}<keepdims=0>(x, a) z = Reduce{op}(x)
            u = Reduce{op}<noop_with_empty_axes=1>(x)"""
        yield f"reduce_{op}", Case(18, 7, CUBE, body, ints(a=[-1, 0]), CLOSE)
    body = "y = ReduceMax(x, a) z = ReduceMin(x, a)"
    for element in ("bool", "int8"):
        yield f"reduce_{element}", Case(20, 9, f"{element}[H,W] x", body, ints(a=[0]))
    body = (
        "y = ArgMax<axis=-1, select_last_index=1>(x) z = ArgMin<keepdims=0, select_last_index=1>(x)"
    )
    yield "arg_last", Case(13, 10, CUBE, body, lowest_fixed=7)
    for element in ("float", "int32"):
        body = "y, z = TopK<largest=0, axis=-2>(x, k) u, t = TopK(x, k)"
        yield f"top_k_{element}", Case(24, 7, f"{element}[H,W] x", body, ints(k=[3]))


def _layout():
    body = "y = Unsqueeze(x, a) z = Squeeze(y, a) u = Flatten<axis=-1>(x) t = Concat<axis=-2>(x, x)"
    yield "axes", Case(21, 7, CUBE, body, ints(a=[-1, 1]))
    body = "y = Shape<start=-2>(x) z = Shape<end=-9>(x) u = Shape<start=1, end=9>(x)"
    yield "shape", Case(21, 7, CUBE, body)
    body = """s = Shape(x) r = Gather(s, order) y = Reshape<allowzero=1>(x, r)
        e = Slice(x, zero, zero) z = Reshape<allowzero=1>(e, empty)"""
    yield "allowzero", Case(14, 8, CUBE, body, ints(order=[2, 0, 1], zero=[0], empty=[5, 0, 3, 0]))
    yield "split", Case(18, 10, CUBE, "y, z = Split<axis=-2, num_outputs=2>(x)", lowest_fixed=7)
    yield "split_sizes", Case(18, 7, IMAGE, "y, z = Split<axis=1>(x, s)", ints(s=[1, 3]))
    bounds = ints(s=[-1, 1, -99], e=[-MAX, MAX, -99], a=[-1, 1, 0], k=[-2, 1, -1])
    yield "slice_steps", Case(13, 10, CUBE, "y = Slice(x, s, e, a, k)", bounds, lowest_fixed=7)
    yield "slice", Case(13, 7, CUBE, "y = Slice(x, s, e, a)", ints(s=[1], e=[MAX], a=[-2]))
    body = 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'
    yield "depth_to_space", Case(13, 7, "float[N,12,H,W] x", body)
    yield "depth_to_space_bytes", Case(13, 7, "uint8[N,8,H,W] x", body)
    body = 'y = SpaceToDepth<blocksize=2, mode="CRD">(x)'
    yield "space_to_depth", Case(28, 9, "float[N,H,4,6] x", body, lowest_fixed=7)


def _indexing():
    body = "y = Gather<axis=-1>(x, i) z = Gather<axis=1>(x, c)"
    yield "gather", Case(13, 7, f"{CUBE}, int32[5] i", body, ints(c=[-1, 0]))
    constants = "int64 d = {1}, float[2] v = {2, 5}"
    yield "one_hot", Case(11, 9, "int64[H,W] x", "y = OneHot<axis=-2>(x, d, v)", constants)
    body = 'y = ScatterElements<axis=-1, reduction="none">(x, i, v)'
    yield "scatter", Case(18, 9, f"{MATRIX}, int64[H,1] i, float[H,1] v", body)
    body = "y = GatherND<batch_dims=2>(x, i)"
    yield "gather_nd", Case(13, 11, f"{IMAGE}, int64[N,4,3,1] i", body)
    for element in ("float", "int64"):
        body = "y = Trilu(special) z = Trilu<upper=0>(special, k)"
        yield f"trilu_{element}", Case(14, 9, f"{element}[N,H,W] special, int64 k", body)
    yield "trilu_bool", Case(14, 9, "bool[H,W] x", "y = Trilu(x)")


def _padding():
    amounts = ints(p=[1, 3, 2, -1], a=[-1, 1], far=[0, 9, 1, 0, 11, 0])
    yield "wrap", Case(19, 9, CUBE, 'y = Pad<mode="wrap">(x, p, "", a)', amounts)
    yield "wrap_far", Case(19, 9, CUBE, 'y = Pad<mode="wrap">(x, far)', amounts)
    body = 'p = Abs(q) y = Pad<mode="wrap">(x, p)'
    yield "wrap_run_time", Case(19, 11, f"{CUBE}, int64[6] q", body)
    body = 'p = Abs(q) y = Pad(x, p, "", a)'
    yield "pad_run_time_axes", Case(18, 11, f"{CUBE}, int64[2] q, int64[1] a", body)
    for element in ("float", "int64", "int32", "uint8", "double"):
        body = """y = Pad(special, p, v, a) z = Pad<mode="edge">(special, p, "", a)
            u = Pad<mode="reflect">(special, q, "", a)"""
        inputs = f"{element}[N,H,W] special"
        fill = f"{element} v = {{{0.1 if element in ('float', 'double') else 7}}}"
        constants = f"{amounts}, {ints(q=[2, 1, 3, 2])}, {fill}"
        yield f"pad_{element}", Case(18, 9, inputs, body, constants)
    yield "pad_bool", Case(13, 7, "bool[H,W] x", "y = Pad(x, p)", amounts)
    yield "pad_run_time_fill", Case(13, 8, f"{MATRIX}, float v", "y = Pad(x, p, v)", amounts)
    body = "y = CenterCropPad<axes=[-1, 1]>(x, s) z = CenterCropPad(x, all)"
    sizes = ints(s=[7, 5], all=[1, 10, 3])
    yield "center_crop_pad", Case(18, 11, CUBE, body, sizes, lowest_fixed=7)


def _pooling():
    for name, attributes in {
        "ceil": "kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1",
        "ceil_pads": "kernel_shape=[3, 2], strides=[3, 2], pads=[1, 1, 1, 1], ceil_mode=1",
        "ceil_sparse": "kernel_shape=[1, 2], strides=[2, 4], ceil_mode=1",
        "dilated": "kernel_shape=[2, 2], dilations=[2, 3], pads=[1, 0, 0, 1]",
        "both": "kernel_shape=[2,3], dilations=[2,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1",
    }.items():
        body = f"""y = MaxPool<{attributes}>(x) z = AveragePool<{attributes}>(x)
            u = AveragePool<{attributes}, count_include_pad=1>(x) t = LpPool<{attributes}>(x)"""
        lowest = 10 if name == "both" else 8
        yield f"pool_{name}", Case(22, lowest, IMAGE, body, "", CLOSE, lowest_fixed=8)
    body = "y, z = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)"
    yield "pool_indices", Case(12, 8, "int8[N,2,H,W] x", body)


def _normalization():
    rows = "float[N,H,W] x, float[H,W] s, float[W] b"
    body = "y, z, u = LayerNormalization<axis=1, epsilon=0.01>(x, s, s)"
    yield "layer_norm", Case(17, 7, rows, body, "", CLOSE)
    doubles = "double[N,W] x, double[W] s"
    yield "layer_norm_double", Case(17, 7, doubles, "y = LayerNormalization(x, s, s)", "", 1e-10)
    yield "rms_norm", Case(23, 7, rows, "y = RMSNormalization(x, b)", "", CLOSE)
    body = "y = GroupNormalization<num_groups=2>(x, s, b)"
    yield "group_norm", Case(21, 7, f"{IMAGE}, float[4] s, float[4] b", body, "", 1e-4)
    body = "v = Abs(b) y, z, u = BatchNormalization<training_mode=1, momentum=0.7>(x, s, b, s, v)"
    yield "batch_norm_training", Case(15, 7, f"{IMAGE}, float[4] s, float[4] b", body, "", 1e-4)


def _quantization():
    per_axis = "float[4] s = {0.5, 0.02, 1, 0.1}, int8[4] p = {1, -3, 127, 0}"
    body = "y = QuantizeLinear(x, s, p) z = DequantizeLinear(y, s, p)"
    yield "per_axis", Case(21, 7, IMAGE, body, per_axis)
    body = "y = QuantizeLinear<output_dtype=3>(x, s) z = DequantizeLinear(y, s)"
    yield "per_tensor", Case(23, 7, IMAGE, body, "float[1] s = {0.5}")
    yield "16_bits", Case(21, 7, IMAGE, body.replace("=3", "=5"), "float s = {0.001}")
    body = """q = QuantizeLinear<axis=1, block_size=3>(x, s, p)
        z = DequantizeLinear<axis=1, block_size=3>(q, s, p)"""
    constants = "float[2,2] s = {0.5, 0.25, 1, 2}, uint8[2,2] p = {3, 100, 7, 255}"
    yield "blocks", Case(21, 7, "float[2,5] x", body, constants)
    body = "y = QuantizeLinear(x, s) z = DequantizeLinear(y, s)"
    yield "float16_scale", Case(19, 7, "float16[H,W] x", body, "float16 s = {13926}")


def _resize():
    twice, sizes = "float[2] s = {2, 3}", ints(n=[5, 8])
    yield "resize_nearest", Case(19, 7, IMAGE, 'y = Resize<axes=[3, 2]>(x, "", s)', twice)
    body = (
        'y = Resize<axes=[3, 2], coordinate_transformation_mode="half_pixel_symmetric">(x, "", s)'
    )
    yield "resize_symmetric", Case(19, 7, IMAGE, body, twice)
    body = 'y = Resize<axes=[2, 3], mode="linear", antialias=1>(x, "", s)'
    yield "resize_antialias_idle", Case(18, 11, IMAGE, body, twice, CLOSE, 7)
    for transform in ("half_pixel_symmetric", "align_corners", "asymmetric", "pytorch_half_pixel"):
        for mode in ("nearest", "linear", "cubic"):
            body = f"""y = Resize<axes=[2, 3], mode="{mode}",
                coordinate_transformation_mode="{transform}">(x, "", "", n)"""
            if (mode, transform) != ("nearest", "half_pixel_symmetric"):
                yield f"resize_{mode}_{transform}", Case(19, 11, IMAGE, body, sizes, CLOSE, 7)
    for policy in ("not_larger", "not_smaller"):
        body = f"""y = Resize<axes=[2, 3], mode="linear",
            keep_aspect_ratio_policy="{policy}">(x, "", "", n)"""
        yield f"resize_{policy}", Case(19, 18, IMAGE, body, sizes, CLOSE, 7)
    body = (
        'y = Resize<axes=[3, 2], coordinate_transformation_mode="tf_crop_and_resize">(x, r, "", n)'
    )
    yield "resize_crop", Case(18, 11, IMAGE, body, sizes + ", float[4] r = {0.1, 0.3, 0.8, 1.2}")
    shrink = "float[4] s = {1, 1, 0.6, 1.5}"
    yield "resize_10_shrinks", Case(10, 10, IMAGE, "y = Resize(x, s)", shrink, lowest_fixed=7)
    body = 'y = GridSample<mode="cubic">(x, grid)'
    yield "grid_sample", Case(22, 16, f"{IMAGE}, float[N,3,2,2] grid", body)
    body = 'y = RoiAlign<coordinate_transformation_mode="output_half_pixel">(x, r, i)'
    yield "roi_align", Case(16, 10, IMAGE, body, "float[1,4] r = {0, 1, 3, 3}, int64[1] i = {1}")


def _attention():
    heads = "float[N,4,H,6] q, float[N,2,W,6] k, float[N,2,W,5] v"
    body = "y = Attention<is_causal=1, softcap=2.0>(q, k, v)"
    yield "attention_causal", Case(23, 9, heads, body, "", CLOSE)
    body = "y = Attention<scale=0.3>(q, k, v, m)"
    yield "attention_mask", Case(24, 11, f"{heads}, bool[H,W] m", body, "", CLOSE, 9)
    flat = "float[N,H,12] q, float[N,H,6] k, float[N,1,W,6] past"
    body = (
        'y, z, u = Attention<q_num_heads=2, kv_num_heads=1, is_causal=1>(q, k, k, "", past, past)'
    )
    yield "attention_past", Case(23, 9, flat, body, "", CLOSE)
    cache = "float[N,2,H,8] x, float[9,2] c, float[9,2] s, int64[N,H] i"
    body = "p = Abs(i) y = RotaryEmbedding<rotary_embedding_dim=4, interleaved=1>(x, c, s, p)"
    yield "rotary_interleaved", Case(23, 7, cache, body, "", CLOSE)
    cache = "float[N,H,8] x, float[N,H,2] c, float[N,H,2] s"
    yield "rotary", Case(23, 7, cache, "y = RotaryEmbedding<num_heads=2>(x, c, s)", "", CLOSE)


def _others():
    operands = "float[N,H,W] x, float[W,H] m, float[N,4,H,W] v, float[2,3,4] c"
    for name, first, second in (
        ("matrices", '"nhw,wk->knh">(x, m)', '"nchw,nkw">(v, x)'),
        ("ellipsis", '"...w,wh->...h">(v, m)', '"n...->...">(v)'),
        ("outer", '"wh,abc->hca">(m, c)', '"nhw,wh->n">(x, m)'),
        ("chain", '"nhw,wk,nckw->c">(x, m, v)', '"abc,abc->a">(c, c)'),
    ):
        body = f"y = Einsum<equation={first} z = Einsum<equation={second}"
        yield f"einsum_{name}", Case(12, 7, operands, body, "", CLOSE)
    yield "early_wrap", Case(18, 9, MATRIX, 'y = Pad<mode="wrap">(x, p)', ints(p=[1, 0, 0, 1]))
    body = "y = Concat<axis=-1>(x, x) z = MeanVarianceNormalization<axes=[-1]>(x)"
    yield "early_negative_axes", Case(10, 9, MATRIX, body)
    yield "dft", Case(20, 17, "float[N,H,W,1] x", "y = DFT(x)")
    body = "w = HannWindow(n) y = Mul(x, w)"
    yield "window", Case(17, 11, "float[H,8] x", body, "int64 n = {8}", CLOSE)
    body = "c = Abs(i) y, z = SoftmaxCrossEntropyLoss<ignore_index=1>(x, c)"
    yield "cross_entropy", Case(13, 11, "float[N,4,H] x, int64[N,H] i", body, "", CLOSE)
    body = "y = OptionalHasElement(x) z = OptionalGetElement(x)"
    yield "optional", Case(18, 15, MATRIX, body)
    body = """y, z = Scan<num_scan_inputs=1, scan_input_axes=[-1], scan_output_axes=[-1],
        body = b (float[H] s, float[H] e) => (float[H] n, float[H] o) {n = Add(s, e) o = Relu(e)}
    >(first, x)"""
    yield "scan", Case(21, 9, f"{MATRIX}, float[H] first", body)


FAMILIES = (
    *(_arithmetic, _activations, _reductions, _layout, _indexing, _padding, _pooling),
    *(_normalization, _quantization, _resize, _attention, _others),
)
CASES = {name: case for family in FAMILIES for name, case in family()}
