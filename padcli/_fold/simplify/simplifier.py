"""The steps that --simplify adds to each round of the fold."""

from __future__ import annotations

from onnx import TensorProto

from padcli._fold.cse import CommonSubexpressions
from padcli._fold.inline_if import BranchInliner
from padcli._fold.no_ops import unchanged_input
from padcli._fold.simplify.chains import ChainFolder
from padcli._fold.state import Fold
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node
from padcli._rewrite.names import absorb_identity
from padcli._spec.traits import QUANTIZATION


class Simplifier:
    """Takes each node that is not a Pad, CenterCropPad or Cast, right after its analysis."""

    def __init__(self, fold: Fold, common: CommonSubexpressions) -> None:
        self.fold = fold
        self.constants = ChainFolder(fold)
        self._common = common
        self._branches = BranchInliner(fold)

    def visit(self, node: Node) -> None:
        op = node.standard_op
        if not op or op == "Constant" or not any(node.outputs):
            return
        if op == "If":
            for identity in self._branches.inline_live_branch(node):
                self.visit(identity)
        elif not (self.constants.note_known(node) or self._drop(node)):
            self.constants.note(node)

    def finish(self) -> None:
        """After the pass, when it is known who reads each value."""
        self.fold.rewriter.flush_uses()
        self.constants.store_chains()

    def _drop(self, node: Node) -> bool:
        """Drop a node that does nothing, or that repeats an earlier one."""
        op, source = node.op, unchanged_input(node)
        if source is not None and op == "Identity" and node.output.keeps_name:
            return False  # see `tidy`
        if source is not None and self.fold.bypass(node, source):
            if op != "Identity":
                self.fold.rewrites[f"No-op {op} dropped"] += 1
            elif not node.is_alive:
                self.fold.rewrites["Identity dropped"] += 1
            return True
        return op not in QUANTIZATION and self._common.drop(node)


def remove_unused(fold: Fold) -> None:
    """Nodes and initializers on which no output depends."""
    graphs = [fold.root, *(graph for node in fold.root.all_nodes() for graph in node.subgraphs)]
    unused = [v for graph in graphs for v in graph.values.values() if not v.is_used]
    weights = [value for value in unused if value.initializer is not None and not value.is_input]
    fold.rewrites["Unused initializer dropped"] += len(weights)
    fold.rewriter.release(unused)
    fold.rewrites["Dead node dropped"] += fold.remove_dead_code()


def tidy(fold: Fold) -> None:
    """Last, since it renames values: drop each Identity before an output, and Constant nodes."""
    has_weights_apart = fold.model.proto.ir_version >= 4  # IR 3 would list each as an input
    for node in fold.root.all_nodes():
        op = node.standard_op
        if op == "Identity" and node.output.keeps_name:
            fold.rewrites["Identity dropped"] += absorb_identity(fold.rewriter, node)
    for node in fold.root.all_nodes() if has_weights_apart else ():
        if node.standard_op == "Constant" and node.graph.takes_initializers:
            fold.rewrites["Constant made an initializer"] += _make_initializer(fold, node)


def _make_initializer(fold: Fold, node: Node) -> bool:
    value, tensor = node.output, stored_tensor(node.output)
    if not isinstance(tensor, TensorProto) or value.is_output:
        return False
    if fold.rewriter.is_name_reused(value) or _hides_outer_name(node):
        return False  # an initializer is in force from the start of its graph
    fold.rewriter.at(node).replace_by_initializer(tensor)
    return True


def _hides_outer_name(node: Node) -> bool:
    parent = node.graph.parent
    return parent is not None and parent.lookup(node.output.name) is not None
