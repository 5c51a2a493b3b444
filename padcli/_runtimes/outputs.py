"""Outputs in the form that a runtime's own tensors force on them."""

from __future__ import annotations

from typing import Any

import numpy as np


def conformed(got: Any, want: Any) -> Any:
    """`got` in the dtype and shape of `want`, if no more than those differ; else as it is.

    OpenCV 4 has only float tensors, and drops or adds axes of size 1.
    """
    if not isinstance(got, np.ndarray) or not isinstance(want, np.ndarray):
        return got
    if got.squeeze().shape == want.squeeze().shape:
        got = got.reshape(want.shape)
    if got.dtype == want.dtype or not {got.dtype.kind, want.dtype.kind} <= set("biuf"):
        return got
    with np.errstate(all="ignore"):
        cast = got.astype(want.dtype)
    return cast if want.dtype.kind == "f" or np.array_equal(cast, got) else got
