"""Pools."""

from tests.differential.draw import generator

_CEIL_MODE = {"AveragePool": 10, "MaxPool": 10, "LpPool": 18}
_DILATIONS = {"AveragePool": 19, "MaxPool": 10, "LpPool": 18}


@generator("AveragePool MaxPool LpPool", weight=12)
def pool(g):
    def each(low, high):
        return [g.randint(low, high) for _ in range(count)]

    count = g.choice([1, 1, 2, 2, 3])
    kernel, dilations = each(1, 3), g.maybe(each(1, 3), each(1, 1), since=_DILATIONS[g.op])
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilations or [1] * count, strict=True)]
    auto_pad = g.choice([None] * 6 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    attributes = {
        "kernel_shape": kernel,
        "dilations": dilations,
        "auto_pad": auto_pad,
        "pads": None if auto_pad else g.maybe([g.randrange(k) for k in kernel * 2]),
        "strides": g.maybe(each(1, 4)),
        "ceil_mode": g.maybe(0, 1, 1, since=_CEIL_MODE[g.op]),
    }
    outputs = 1
    if g.op == "AveragePool":
        g.tolerance, attributes["count_include_pad"] = 200, g.maybe(0, 1)
    elif g.op == "LpPool":
        g.tolerance, attributes["p"] = 16, g.maybe(1, 2, 3)
    elif g.opset >= 8 and g.chance(0.2):
        outputs, attributes["storage_order"] = 2, g.maybe(0, 1)
    shape = [g.size(1, 2), g.size(1, 2), *(g.size(n, n + 4) for n in reach)]
    g.node(g.input(g.dtype(), shape), outputs=outputs, **attributes)
