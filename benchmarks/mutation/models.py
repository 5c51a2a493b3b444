"""Small models in the shapes of real ones, with seeded random weights."""

import numpy as np
from onnx import ModelProto, numpy_helper, parser

SCALARS = """<float zero = {0}, float one = {1}, float two = {2}, float six = {6},
    float half = {0.5}, float eps = {1e-5}, float tiny = {1e-12}, float fill = {-1e4},
    float step = {0.05}, int64 i0 = {0}, int64 i1 = {1}, int64 i3 = {3}, int64 i8 = {8},
    int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1}, int64[1] top = {3},
    int64[1] end = {9999}, int64[2] spatial = {2, 3}, bool yes = {1}, uint8 middle = {128}>"""

# For each model: its interface, its nodes, and the shapes of its weights.
MODELS = {
    "classifier": (
        "(float[n, 3, h, w] x) => (float[n, 5] y)",
        """border = Constant <value = int64[8] {0, 0, 1, 1, 0, 0, 1, 1}> ()
        p = Pad <mode = "reflect"> (x, border)  c = Conv <strides = [2, 2]> (p, k1, b1)
        v = Abs(b2)  bn = BatchNormalization <epsilon = 1e-3> (c, g1, b1, g1, v)
        r = Clip(bn, zero, six)  m = MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (r)
        d = Conv <pads = [1, 1, 1, 1]> (m, k2)  hs = HardSigmoid <alpha = 0.2> (d)  a = Mul(d, hs)
        q = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 0> (a)
        f = ReduceMean <keepdims = 0> (q, spatial)  l = Gemm <alpha = 1.0> (f, w1)
        y = Softmax <axis = 1> (l)""",
        {"k1": (4, 3, 3, 3), "b1": (4,), "b2": (4,), "g1": (4,), "k2": (4, 4, 3, 3), "w1": (4, 5)},
    ),
    "encoder": (
        "(int64[b, s] ids, int64[b, s] mask) => (float[b, 8] y)",
        """e = Gather(words, ids)  c = CumSum(mask, i1)  cm = Mul(c, mask)  pe = Gather(places, cm)
        h = Add(e, pe)  n = LayerNormalization <epsilon = 1e-5> (h, g, b1)
        q = MatMul(n, wq)  kt = Transpose <perm = [0, 2, 1]> (n)  raw = MatMul(q, kt)
        sc = Mul(raw, half)  keep = Cast <to = 9> (mask)  keys = Unsqueeze(keep, second)
        ms = Where(keys, sc, fill)  p = Softmax <axis = -1> (ms)  ctx = MatMul(p, n)
        r = Add(ctx, h)  u = MatMul(r, w2)  er = Erf(u)  ep = Add(er, one)  ge = Mul(u, ep)
        mf = Cast <to = 1> (mask)  m3 = Unsqueeze(mf, last)  mm = Mul(ge, m3)
        sum = ReduceSum <keepdims = 0> (mm, second)  cnt = ReduceSum <keepdims = 0> (m3, second)
        safe = Max(cnt, eps)  y = Div(sum, safe)""",
        {"words": (900, 8), "places": (64, 8), "g": (8,), "b1": (8,), "wq": (8, 8), "w2": (8, 8)},
    ),
    "detector": (
        "(float[1, n, 6] x) => (float[m, 4] boxes, int64[1, n] classes)",
        """xy = MatMul(x, w1)  wh0 = MatMul(x, w2)  wh1 = Min(wh0, two)  wh = Exp(wh1)
        low = Sub(xy, wh)  high = Add(xy, wh)  all = Concat <axis = 2> (low, high)
        l0 = MatMul(x, w3)  l = Sub(l0, six)  s = Sigmoid(l)
        classes = ArgMax <axis = 2, keepdims = 0, select_last_index = 0> (s)
        best = ReduceMax <keepdims = 1> (s, last)  st = Transpose <perm = [0, 2, 1]> (best)
        kept = NonMaxSuppression <center_point_box = 0> (all, st, top, half, half)
        two_ = Constant <value = int64 {2}> ()  rows = Gather <axis = 1> (kept, two_)
        flat = Squeeze(all, first)  picked = Gather(flat, rows)  boxes = Mul(picked, six)""",
        {"w1": (6, 2), "w2": (6, 2), "w3": (6, 3)},
    ),
    "norms": (
        "(float[n, 6] x) => (float[n, 6] y, float[n, 6] z)",
        """m = ReduceMean(x, last)  c = Sub(x, m)  q = Pow(c, two)  v = ReduceMean(q, last)
        a = Add(v, eps)  s = Sqrt(a)  n1 = Div(c, s)  h = MatMul(n1, w1)  sp = Softplus(h)
        t = Tanh(sp)  mi = Mul(h, t)  l2 = ReduceL2(mi, last)  d = Max(l2, tiny)  y = Div(mi, d)
        mx = ReduceMax(x, last)  sh = Sub(x, mx)  e = Exp(sh)  su = ReduceSum(e, last)
        p = Div(e, su)  pc = Max(p, eps)  z = Log(pc)""",
        {"w1": (6, 6)},
    ),
    "audio": (
        "(float[b, 1, t] x) => (float[b, 3, u] y, int64[b, 3, 3] peaks)",
        """c = Conv <strides = [2], pads = [2, 2]> (x, k1)  r = LeakyRelu <alpha = 0.1> (c)
        pw = Mul(r, r)  fl = Add(pw, tiny)  db = Log(fl)  cl = Max(db, fill)
        scales = Constant <value = float[3] {1, 1, 2}> ()
        up = Resize <mode = "nearest", nearest_mode = "floor"> (cl, , scales)
        two_ = Constant <value = int64[1] {2}> ()  cut = Slice(up, second, end, two_)
        el = Elu <alpha = 1.0> (cut)  y = Mul(el, half)
        values, peaks = TopK <largest = 1> (up, top)""",
        {"k1": (3, 1, 3)},
    ),
    "quantized": (
        "(float[n, 6] x) => (float[n, 4] y, bool[n, 4] alarm)",
        """q = QuantizeLinear(x, step, middle)  d = DequantizeLinear(q, step, middle)
        h = MatMul(d, w1)  r = Relu(h)  sc = Div(r, step)  ro = Round(sc)
        top_ = Constant <value = float {255}> ()  cl = Min(ro, top_)  y = Mul(cl, step)
        alarm = GreaterOrEqual(y, six)""",
        {"w1": (6, 4)},
    ),
    "integers": (
        "(int64[n] k, float[n] x) => (float[n, 3] y, int64[n] bucket)",
        """a = Abs(k)  d = Div(k, i3)  m = Mod <fmod = 0> (d, i8)  e = Gather(table, m)
        neg = Less(k, i0)  bucket = Where(neg, a, d)  big = Greater(x, half)
        f = Floor(x)  g = Where(big, f, x)  u = Unsqueeze(g, last)  y = Mul(e, u)""",
        {"table": (8, 3)},
    ),
    "recurrent": (
        "(float[t, 4] x, int64 rate) => (float[4] y)",
        """steps = Shape <end = 1> (x)  count = Squeeze(steps)
        state = Loop(count, yes, b1) <body = b (int64 i, bool go, float[4] s)
            => (bool on, float[4] next) {
            on = Identity(go)  row = Gather(x, i)  slot = Mod(i, i8)  gain = Gather(gains, slot)
            g = Mul(row, gain)  h = MatMul(s, w1)  a = Add(g, h)  next = Clip(a, fill, six) }>
        usual = Constant <value = int64 {16000}> ()  is_usual = Equal(rate, usual)
        y = If(is_usual) <then_branch = t () => (float[4] p) { r = Relu(state)  p = Mul(r, two) },
            else_branch = e () => (float[4] q) { ab = Abs(state)  q = Sqrt(ab) }>""",
        {"b1": (4,), "gains": (8, 4), "w1": (4, 4)},
    ),
    "positions": (
        "(float[1, long, 4] x) => (float[1, long, 4] y)",
        """size = Shape <start = 1, end = 2> (x)  length = Squeeze(size)  at = Range(i0, length, i1)
        f = Cast <to = 1> (at)  col = Unsqueeze(f, last)  an = Mul(col, rates)  si = Sin(an)
        h = Add(x, si)  age = Sub(length, at)  window = Constant <value = int64 {512}> ()
        near = LessOrEqual(age, window)  nc = Unsqueeze(near, last)  w = Where(nc, h, zero)
        sg = Sigmoid(w)  y = Mul(w, sg)""",
        {"rates": (4,)},
    ),
}


def build(name: str, random: np.random.Generator) -> ModelProto:
    interface, nodes, weights = MODELS[name]
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    model = parser.parse_model(f"{header} {name} {interface} {SCALARS} {{ {nodes} }}")
    for weight, shape in weights.items():
        array = (random.standard_normal(shape) * 0.5).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, weight))
    return model
