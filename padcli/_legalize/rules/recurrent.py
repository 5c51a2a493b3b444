"""RNN, GRU and LSTM."""

from __future__ import annotations

from padcli._ir.core import Node, Value
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import Outputs, downgrade, upgrade

_SWAP = [1, 0, 2]


@upgrade("GRU", to=3)
def gru_1_3(b: Rewriter, node: Node) -> None:
    """Corrects the misspelt direction `foward`."""
    if node.get("direction") == "foward":
        b.set(direction="forward")


@upgrade("GRU LSTM RNN", to=7)
def output_sequence_to_7(b: Rewriter, node: Node) -> None:
    """Drops `output_sequence`."""
    b.set(output_sequence=None)


@downgrade("GRU LSTM RNN", below=14)
def recurrent_14_7(b: Rewriter, node: Node) -> Outputs:
    """The layout with the batch first becomes Transposes."""
    if not b.take("layout", 0):
        return None

    def swapped(value: Value | None, order: list[int] = _SWAP) -> Value | None:
        return value and b.add("Transpose", value, perm=order)

    y, *states = b.clone_outputs(
        *(swapped(v) if i in (0, 5, 6) else v for i, v in enumerate(node.inputs))
    )
    return swapped(y, [2, 0, 1, 3]), *map(swapped, states)
