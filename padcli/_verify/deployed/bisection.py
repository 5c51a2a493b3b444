"""Find the nodes at fault in another runtime, by running pieces of the model there."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from padcli._ir.core import Node
from padcli._progress import Progress
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._runtimes.runtime import Runtime
from padcli._verify.deployed.baseline import half_a_level_away, is_quantizer
from padcli._verify.deployed.faults import Fault, try_load, try_run
from padcli._verify.deployed.files import output_names, staged_copy
from padcli._verify.deployed.pieces import CannotCutError, Cutter, Piece, results_of
from padcli._verify.deployed.tolerance import RuntimeTolerance

_MAX_TRIED_ALONE = 8
# A piece could not be made, or the runtime gave no answer on it.
UNTESTABLE = (CannotCutError, RejectedError, InconclusiveError)


@dataclass(frozen=True)
class Culprit:
    """The smallest piece that was found to show a fault, and the node to blame."""

    node: Node
    piece: Piece
    fault: Fault

    @property
    def label(self) -> str:
        others = len(self.piece.nodes) - 1
        company = f", together with {others:,} node{'s' * (others > 1)} before it"
        return f"{self.node.op} node {self.node.label}{company if others else ''}"


def least_count(most: int, shows: Callable[[int], bool]) -> int | None:
    """The least count from 1 to `most` that shows a fault. Small ones are cheap, and go first."""
    low, high = 0, min(1, most)
    while high and not shows(high):
        if high == most:
            return None
        low, high = high, min(4 * high, most)
    return bisect.bisect_left(range(high), True, lo=low + 1, key=shows) if high else None


class PieceTester:
    """Runs pieces in the runtime, on the baseline's values, and compares what they give."""

    def __init__(
        self, runtime: Runtime, cutter: Cutter, tolerance: RuntimeTolerance, progress: Progress
    ) -> None:
        self.runtime = runtime
        self.cutter = cutter
        self.flow = cutter.flow
        self.tolerance = tolerance
        self.progress = progress

    def _fault_in(self, piece: Piece, limit: float) -> Fault | None:
        with staged_copy(piece.file, self.runtime.folder) as copy:
            outputs = output_names(piece.file.proto)
            results = try_load(self.runtime, copy.path, outputs) or try_run(
                self.runtime, piece.feeds
            )
        if isinstance(results, Fault):
            return results
        for value, want in piece.expected.items():
            difference = self.tolerance.difference(value, want.load(), results[value.name].load())
            if difference.error > limit:
                return Fault("values", f"{value.name}: {difference.detail}")
        return None

    def _comparable(self, steps: Sequence[Sequence[Node]]) -> list[Node]:
        """Runtimes draw different random numbers, so those come from the baseline."""
        return [node for step in steps for node in step if node not in self.flow.random]

    def first_fault(self, whole: Fault, limit: float) -> Culprit | None:
        """Bisect for the shortest start of the model that shows the fault, then trim its front."""
        steps = self.flow.steps
        found: list[Culprit] = []  # only the latest, which is the smallest

        def shows(nodes: Sequence[Node], blamed: Node, only_its_results: bool) -> bool:
            self.progress("Looking for the node at fault", 0, 1)
            nodes = self._comparable([nodes]) if whole.kind == "values" else nodes
            with contextlib.suppress(*UNTESTABLE):
                outputs = self.flow.live_results([blamed]) if only_its_results else []
                piece = self.cutter.piece(nodes, outputs if blamed in nodes else [])
                fault = self._fault_in(piece, limit)
                if fault and fault.resembles(whole):
                    found[:] = [Culprit(blamed, piece, fault)]
                    return True
            return False

        def start_shows(count: int) -> bool:
            return shows([n for step in steps[:count] for n in step], steps[count - 1][-1], False)

        count = least_count(len(steps), start_shows)
        if count is None:
            return None
        last = steps[count - 1][-1]
        needed = self.flow.ancestors([last])
        least_count(len(needed), lambda length: shows(needed[-length:], last, True))
        path = self.flow.descendants_of_first(found[0].piece.nodes)
        if len(path) < len(found[0].piece.nodes) and last in path:
            shows(path, last, True)
        # The last node may only be where an earlier one's fault comes to light.
        for node in found[0].piece.nodes[:-1][:_MAX_TRIED_ALONE]:
            if shows([node], node, True):
                break
        return found[0]

    def piece_by_piece(self) -> Culprit | None:
        """Test all of a model that is too noisy to be compared whole. Raises one of UNTESTABLE.

        Each piece starts from the baseline's values, so no rounding builds up across pieces. One
        that disagrees is halved, until a single node does.
        """
        later = set(self.flow.order)
        for steps in self._between_quantizers():
            self.progress(
                "Comparing piece by piece", len(self.flow.order) - len(later), len(self.flow.order)
            )
            if culprit := self._halving(steps):
                return culprit
            later.difference_update(node for step in steps for node in step)
            self.cutter.forget_unread(later)
        return None

    def _between_quantizers(self) -> Iterator[list[list[Node]]]:
        steps: list[list[Node]] = []
        for step in self.flow.steps:
            if steps and is_quantizer(step[-1]):
                yield steps
                steps = []
            steps.append(step)
        yield steps

    def _halving(self, steps: list[list[Node]]) -> Culprit | None:
        nodes = self._comparable(steps)
        if not nodes or not any(map(results_of, nodes)):
            return None
        piece = self.cutter.piece(nodes)
        limit = self.tolerance.base()
        if len(steps) == 1 and nodes[-1].domain and is_quantizer(nodes[-1]):
            limit = max(limit, 2 * self._quantization_noise(piece))
        fault = self._fault_in(piece, limit)
        if fault is None:
            return None
        if len(steps) > 1:
            middle = len(steps) // 2
            return self._halving(steps[:middle]) or self._halving(steps[middle:])
        if fault.kind != "values":  # the whole model ran, so it is the cut that fails
            raise RejectedError(fault.message)
        return Culprit(nodes[-1], piece, fault)

    def _quantization_noise(self, piece: Piece) -> float:
        """Of an operator that quantises inside, where equal inputs do not make runtimes agree.

        OpenVINO 2026 computes DynamicQuantizeLSTM in float, as a comparison with LSTM showed.
        """
        again = self.cutter.baseline.run(piece.file, half_a_level_away(piece.feeds))
        return max(
            self.tolerance.difference(value, want.load(), again[value.name].load()).error
            for value, want in piece.expected.items()
        )
