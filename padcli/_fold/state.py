"""What one fold keeps track of."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from onnx import TensorProto

from padcli._analysis.analysis import Analysis
from padcli._io.tensors import from_array
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import constant_fact
from padcli._rewrite.dead_code import remove_dead_code
from padcli._rewrite.rewriter import Rewriter
from padcli._spec.dtypes import Array

if TYPE_CHECKING:
    from padcli._targets.target import Target

# The operators that the fold is about, and the name that `--ops` knows each by.
FOLDED_OP_OF = {"Pad": "Pad", "CenterCropPad": "CenterCropPad", "Cast": "Cast", "CastLike": "Cast"}


class Reason(NamedTuple):
    """Why a node stays."""

    text: str
    hint: str | None = None
    growth: int = 0  # the cap that would let it fold


@dataclass(frozen=True)
class FoldOptions:
    """What is the same for the main graph and every function."""

    ops: Collection[str]
    analysis: Analysis
    simplify: bool
    target: Target | None
    is_dry_run: bool


class Fold:
    """The fold of the main graph or of one function, with the subgraphs inside it."""

    def __init__(self, root: Graph, options: FoldOptions, is_sure_to_run: bool) -> None:
        self.root = root
        self.options = options
        self.is_sure_to_run = is_sure_to_run
        self.model: Model = root.model
        self.ops = options.ops
        self.simplify = options.simplify
        self.rewriter = Rewriter(root.model, options.analysis)
        self.max_growth = options.analysis.max_growth
        self.is_dry_run = options.is_dry_run
        self.rewrites: collections.Counter[str] = collections.Counter()
        self.results: dict[Value, None] = {}  # the constants that the fold made
        self.remaining: list[Node] = []  # those that this round has left so far, in order
        self.reasons: dict[Node, Reason] = {}
        self.invalid: dict[Node, str] = {}  # in a branch or function, with what is wrong
        self.warnings: dict[Node, str] = {}  # of nodes that this round has left
        self.repeats: set[Node] = set()  # those that this round found to repeat an earlier one
        self.has_converged = False  # whether another round would change nothing

    def store(self, node: Node, tensors: Sequence[TensorProto]) -> None:
        """Replace the node by its results, for which `can_store` holds."""
        self.rewriter.at(node).erase(node)
        for value, tensor in zip(node.outputs, tensors, strict=True):
            if value is not None and value.is_used:
                self.rewriter.store(value, tensor)
                self.results[value] = None

    def new_constant(self, consumer: Node, stem: str, role: str, array: Array) -> Value:
        value = self.rewriter.at(consumer).new_value(role, stem)
        self.rewriter.store(value, from_array(array))
        value.fact = constant_fact(array)
        self.results[value] = None
        return value

    def new_integers(self, consumer: Node, role: str, numbers: Sequence[int]) -> Value:
        return self.new_constant(consumer, consumer.output.name, role, np.array(numbers, np.int64))

    def attempt(self, edit: Callable[[], str | None], edited: Sequence[Node]) -> str | None:
        """Make an edit. Undo it, and say why, if it or the target objects.

        The target is asked about the `edited` nodes and the added ones. What it had against a node
        before the edit does not count.
        """
        before = {node: self._objection(node) for node in edited}
        first_added, journal = len(self.rewriter.added), self.model.journal
        with journal.transaction() as start:
            objection = edit()
            for node in (*edited, *self.rewriter.added[first_added:]):
                if not objection and (found := self._objection(node)) != before.get(node):
                    objection = found
            if objection:
                journal.roll_back(start)
        return objection

    def _objection(self, node: Node) -> str | None:
        target = self.options.target
        if target is None or not node.is_alive or node.has_reference:
            return None
        if node.op == "Identity" and not node.output.keeps_name:
            return None  # it is about to go
        illegal = target.why_unsupported(node)
        return illegal.reason if illegal else None

    def read_instead(self, node: Node, source: Value) -> bool:
        """Make `source` the first input, unless a subgraph hides its name from the node."""
        if not source.is_visible_to([node]):
            return False
        self.rewriter.at(node).set_inputs(source, *node.inputs[1:])
        return True

    def bypass(self, node: Node, source: Value) -> bool:
        """Drop a node whose first output equals `source`, and whose others are unused."""
        if node.output.keeps_name and (not source.dtype or len(node.outputs) > 1):
            return False  # an Identity could not stand in for it
        target = self.options.target
        if node.output.keeps_name and target and target.lacks_operator("Identity"):
            return False
        return self.rewriter.bypass(node, source)

    def remove_dead_code(self) -> int:
        """Returns how many nodes went, apart from those that are counted here."""
        others = 0
        for node in remove_dead_code(self.rewriter):
            if node.standard_op in FOLDED_OP_OF:
                self.rewrites[f"Unused {FOLDED_OP_OF[node.op]} dropped"] += 1
            else:
                others += 1
        return others
