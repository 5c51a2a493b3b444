"""The sizes to try for one run, in order, within a limit on memory."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence

from padcli._ir.core import Graph
from padcli._verify.inputs.decoder import Call, decoder_equations, find_decoder
from padcli._verify.inputs.size_facts import Equation, SizeFacts
from padcli._verify.inputs.size_solver import SizeSolver
from padcli._verify.inputs.sizes import Dimension, Sizes, first_sizes, larger_sizes

_MAX_ELEMENTS = 1 << 26  # in one inner tensor
_SPREAD_RUNS = 5  # later runs may shrink an axis to 1, which has faults of its own


class SizeChoices:
    """Proposals from `sizes.py`, fitted to what one model's graph and names demand."""

    def __init__(self, graph: Graph, masks: Collection[str], pinned: Sizes) -> None:
        self.facts = SizeFacts(graph)
        self.decoder = find_decoder(self.facts, masks)
        equations = [*decoder_equations(self.decoder, self.facts, masks)] if self.decoder else []
        equations += self.facts.graph_equations()
        # The graph wins: some exporters call a mask `past + 1` however many tokens are new.
        derived = {one for one, other in _both_ways(equations) if other not in self.facts.label_of}
        equations += [each for each in self.facts.name_equations(pinned) if each.one not in derived]
        self.solver = SizeSolver(self.facts, equations)

    def first(
        self, free: Sequence[Dimension], fixed: Sizes, run_index: int, call: Call
    ) -> Iterator[Sizes]:
        """Small sizes: for this way of calling a decoder, for any other, and as proposed."""
        proposals = first_sizes(free, run_index)
        spreads = (True, False) if run_index < _SPREAD_RUNS else (False,)
        calls: list[Call] = [call, "continuation", "prompt", "step"] if self.decoder else [call]
        for each in dict.fromkeys(calls):
            held = (self.decoder.sizes_for(each) if self.decoder else {}) | fixed
            for spread, proposal in itertools.product(spreads, proposals):
                yield self.solver.fitted(proposal | held, held, spread)
        yield from (proposal | fixed for proposal in proposals)  # the analysis may be wrong

    def larger(self, free: Sequence[Dimension], fixed: Sizes, run_index: int) -> Iterator[Sizes]:
        for proposal in larger_sizes(free, run_index):
            yield self.solver.consistent(proposal | fixed, fixed)

    def fits_in_memory(self, sizes: Sizes, settled: Sizes) -> bool:
        """Over the limit, sizes still pass if the `settled` ones leave little choice."""
        elements = self.facts.largest_tensor(sizes)
        if elements <= _MAX_ELEMENTS:
            return True
        least = self.solver.fitted(dict.fromkeys(sizes, 1) | settled, settled, spread=False)
        return elements <= 2 * self.facts.largest_tensor(least)


def _both_ways(equations: Sequence[Equation]) -> list[Equation]:
    return [*equations, *(Equation(other, one) for one, other in equations)]
