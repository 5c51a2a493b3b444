"""Sizes as expressions over the sizes of the inputs, worked out on top of the Facts.

They are a table apart, since they depend on what may be assumed of the inputs, and since the plain
fold must not act on them. What the table says holds on every run that succeeds.
"""

from padcli._analysis.symbolic.infer import infer_sizes
from padcli._analysis.symbolic.table import Assumptions, Equality, Sizes

__all__ = ["Assumptions", "Equality", "Sizes", "infer_sizes"]
