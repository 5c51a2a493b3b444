"""Random chains of operators at random opsets give the same results after an upgrade."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from padcli._spec.versions import newest_target
from tests.upgrade.harness import assert_same, model_at, noise, upgraded

HIGHEST = min(newest_target(), 28)
AXIS = st.integers(0, 2)


def spelt(opset, first_with_inputs, op, outputs="{y}", **lists):
    """A node whose integer lists are attributes in old opsets, and inputs in new ones."""
    if opset < first_with_inputs:
        return f"{outputs} = {op}<{', '.join(f'{k}={v}' for k, v in lists.items())}>({{x}})"
    lines = [
        f"{{y}}_{name} = Constant<value=int64[{len(v)}] {{{{{str(v)[1:-1]}}}}}>()"
        for name, v in lists.items()
    ]
    inputs = ", ".join(f"{{y}}_{name}" for name in lists)
    return " ".join([*lines, f"{outputs} = {op}({{x}}, {inputs})"])


@st.composite
def links(draw, opset):
    """Text that makes a tensor {y} of rank 3, with no empty axis, from another, {x}."""
    axis, sizes = draw(AXIS), st.lists(st.integers(0, 2), min_size=6, max_size=6)
    reduction = draw(st.sampled_from(["ReduceSum", "ReduceMax", "ReduceMean", "ReduceL1"]))
    softmax = draw(st.sampled_from(["Softmax", "LogSoftmax"]))
    choices = [
        "{y} = Tanh({x})",
        "{y} = Dropout({x})",
        "{y} = Transpose<perm=[2,0,1]>({x})",
        f"{{y}} = {softmax}({{x}})",
        f"{{y}} = {softmax}<axis={axis}>({{x}})",
        spelt(opset, 13 if reduction == "ReduceSum" else 18, reduction, axes=[axis]),
        spelt(opset, 11, "Pad", pads=draw(sizes)),
        spelt(opset, 10, "Slice", starts=[-2], ends=[99], axes=[axis]),
        spelt(opset, 13, "Unsqueeze", "{y}_u", axes=[axis])
        + " "
        + spelt(opset, 13, "Squeeze", axes=[axis]).replace("{x}", "{y}_u").replace("_axes", "_b"),
    ]
    if opset < 18:
        choices.append(
            f"{{y}}_t = Concat<axis={axis}>({{x}}, {{x}}) "
            f"{{y}}_a, {{y}} = Split<axis={axis}>({{y}}_t)"
        )
    if opset < 11:
        choices.append(f"{{y}} = Clip<min=-0.5, max={axis}.0>({{x}})")
    if opset < 10:
        choices.append(f"{{y}}, {{y}}_i = TopK<k=1, axis={axis}>({{x}})")
    if opset < 9:
        choices.append("{y} = Upsample<scales=[1.0, 1.5, 1.3]>({x})")
    if opset == 10:
        choices.append(
            "{y}_p = Pad<pads=[0,1,1,0,0,0], value=1.0>({x}) "
            "{y}_s = Constant<value=float[3] {{1, 0.7, 1.5}}>() {y} = Resize({y}_p, {y}_s)"
        )
    return draw(st.sampled_from(choices))


@st.composite
def models(draw):
    opset = draw(st.integers(7, 12) | st.integers(7, 18))
    lines, functions = [], []
    for index, link in enumerate(draw(st.lists(links(opset), min_size=1, max_size=6))):
        x, y = f"v{index}", f"v{index + 1}"
        place = draw(st.sampled_from(["graph", "graph", "branch", "function"]))
        if place == "graph":
            lines.append(link.format(x=x, y=y))
        elif place == "branch":
            then, other = (f"() => (float[] {r}) {{ {link.format(x=x, y=r)} }}" for r in "rs")
            lines.append(f"{y} = If(c) <then_branch = a {then}, else_branch = b {other}>")
        else:
            header = f'<domain: "my", opset_import: ["": {opset}]>'
            functions.append(f"{header} F{index} (p) => (q) {{ {link.format(x='p', y='q')} }}")
            lines.append(f"{y} = my.F{index}({x})")
    dims = draw(st.sampled_from(["[2,3,4]", "[N,3,L]", "[]"]))
    graph = f"g (float{dims} v0, bool c) => (float[] {y}) {{ {' '.join(lines)} }}"
    return opset, model_at(opset, " ".join([graph, *functions]), 8, my=1)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(models(), st.data())
def test_upgrade_in_one_go_or_two(drawn, data):
    opset, model = drawn
    middle = data.draw(st.integers(opset + 1, HIGHEST - 1))
    target = data.draw(st.integers(middle + 1, HIGHEST))
    feeds = {"v0": noise(2, 3, 4), "c": np.array(data.draw(st.booleans()))}
    assert_same(model, target, 1e-4, **feeds)
    assert_same(assert_same(model, middle, 1e-4, **feeds), target, 1e-4, **feeds)
    assert upgraded(model, target) == upgraded(model, target)
