"""Random chains of operators compute the same after going down, and after coming back up."""

from hypothesis import given, settings
from hypothesis import strategies as st

from padcli._ir.from_proto import index_model
from padcli._legalize.convert import upgrade_model
from tests.downgrade.cases import CUBE, ints
from tests.downgrade.harness import (
    SIZES,
    assert_same,
    copy_of,
    downgraded,
    graph_at,
    pinned,
    random_feeds,
)

SOURCE = 21
# Each keeps the rank, and can reach opset 9 at any size.
LINKS = (
    "{y} = Softmax<axis={axis}>({x})",
    "{y} = LogSoftmax<axis={axis}>({x})",
    "{y} = HardSwish({x})",
    "{y} = Gelu({x})",
    "{y} = Trilu<upper=0>({x})",
    "{y} = Clip({x}, low)",
    "{y} = Concat<axis={axis}>({x}, {x})",
    "{y} = Gather<axis={axis}>({x}, picks)",
    '{y} = Pad<mode="wrap">({x}, pads, "", {axes})',
    '{y} = Pad<mode="edge">({x}, pads, "", {axes})',
    "{y}m = ReduceMean({x}, {axes}) {y} = Sub({x}, {y}m)",
    "{y}u = Unsqueeze({x}, {axes}) {y} = Squeeze({y}u, {axes})",
    "{y}s = Shape<start=-3>({x}) {y} = Reshape<allowzero=1>({x}, {y}s)",
    "{y} = MaxPool<kernel_shape=[2], strides=[2], pads=[1, 0], ceil_mode=1>({x})",
)
AXES = range(-3, 3)
CONSTANTS = "float low = {-0.5}, " + ints(
    picks=[-1, 0], pads=[2, 1], **{f"axes{axis + 3}": [axis] for axis in AXES}
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(LINKS), st.sampled_from(AXES)), min_size=1, max_size=5),
    st.integers(9, SOURCE - 1),
    st.booleans(),
)
def test_down_then_up(links, target, is_fixed):
    names = ["x", *(f"v{index}" for index in range(len(links) - 1)), "y"]
    body = " ".join(
        link.format(x=x, y=y, axis=axis, axes=f"axes{axis + 3}")
        for (link, axis), x, y in zip(links, names, names[1:], strict=False)
    )
    model = graph_at(SOURCE, CUBE, body, CONSTANTS)
    model = pinned(model, SIZES[0]) if is_fixed else model
    down = downgraded(model, target)
    back = copy_of(down)
    upgrade_model(index_model(back), SOURCE)
    for sizes in SIZES[: 1 if is_fixed else 2]:
        feeds = random_feeds(model, sizes)
        assert_same(model, down, feeds, 1e-4)
        assert_same(model, back, feeds, 1e-4)
