"""The evaluators of --simplify. The analysis uses none of those that are added here."""

from __future__ import annotations

from padcli._analysis.evaluators import EVALUATORS, Evaluators
from padcli._analysis.kernels.arithmetic import ELEMENTWISE
from padcli._analysis.kernels.indexing import EXACT_ELEMENTWISE, INDEXING
from padcli._analysis.kernels.rounded import ROUNDED, ROUNDED_ELEMENTWISE

ALL_ELEMENTWISE = frozenset({*ELEMENTWISE, *EXACT_ELEMENTWISE, *ROUNDED_ELEMENTWISE})
ALL_EVALUATORS: Evaluators = {**EVALUATORS, **EXACT_ELEMENTWISE, **INDEXING, **ROUNDED}
