"""The upgrade adapters, one file for each family of operators. Importing a file registers them."""

from padcli._convert.up import (
    activations,
    arithmetic,
    attention,
    dropout,
    layout,
    normalization,
    pooling,
    recurrent,
    reductions,
    resize,
    signal,
)
from padcli._convert.up.registry import ADAPTERS, adapters_between

__all__ = [
    "ADAPTERS",
    "activations",
    "adapters_between",
    "arithmetic",
    "attention",
    "dropout",
    "layout",
    "normalization",
    "pooling",
    "recurrent",
    "reductions",
    "resize",
    "signal",
]
