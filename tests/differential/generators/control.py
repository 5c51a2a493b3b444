"""If, Scan and the optional operators."""

import onnx.parser

from tests.differential.draw import generator


@generator("If", weight=2)
def if_(g):
    x = g.input("float32", g.shape())
    then_branch, else_branch = (
        onnx.parser.parse_graph(f"b () => (float[] r{op}) {{ r{op} = {op}({x}) }}")
        for op in ("Abs", g.choice(["Neg", "Softmax"]) if len(g.inputs[0].shape) > 1 else "Neg")
    )
    g.tolerance = 8
    g.node(g.input("bool", []), then_branch=then_branch, else_branch=else_branch)


@generator("OptionalGetElement OptionalHasElement", first=18, last=27)
def optional(g):
    x = g.input("float32", g.shape())
    g.node(g.add("Optional", x) if g.chance(0.3) else x)


_BODY = """b (float[2] state, float[2] item) => (float[2] next, float[2] out) {
    next = Add(state, item)
    out = Mul(state, item)
}"""


@generator("Scan", last=8, weight=2)
def scan_8(g):
    batch, steps = g.size(), g.size()
    lengths = g.input("int64", [batch], (1, steps)) if g.chance() else None
    operands = g.input("float32", [batch, 2]), g.input("float32", [batch, steps, 2])
    body, directions = onnx.parser.parse_graph(_BODY), g.maybe([0], [1])
    g.node(lengths, *operands, body=body, num_scan_inputs=1, directions=directions, outputs=2)


@generator("Scan", first=9, weight=2)
def scan(g):
    g.may_be_empty = False
    axis = g.maybe(0, 1, -1, -2)
    shape = [2, g.size()] if axis in (1, -1) else [g.size(), 2]
    g.node(
        g.input("float32", [2]),
        g.input("float32", shape),
        body=onnx.parser.parse_graph(_BODY),
        num_scan_inputs=1,
        scan_input_axes=None if axis is None else [axis],
        scan_output_axes=g.maybe([0], [1], [-1]),
        scan_input_directions=g.maybe([0], [1]),
        outputs=2,
    )
