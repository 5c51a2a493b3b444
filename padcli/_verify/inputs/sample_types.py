"""Convert the user's values to the types of the model's inputs, where they fit."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto

from padcli._ir.dim import Shape
from padcli._ir.fact import type_from_proto
from padcli._spec.dtypes import DATA_TYPES, Array, DataType, numpy_dtype
from padcli._verify.inputs.generate import integer_limits


class MisfitError(Exception):
    """A value is not of an input's type. The message follows the input's name."""


def converted(given: Any, kind: TypeProto) -> tuple[Any, bool]:
    """The value as the runtime takes it, and whether an element had to be rounded."""
    holder = kind.WhichOneof("value")
    if holder == "optional_type":
        return (None, False) if given is None else converted(given, kind.optional_type.elem_type)
    if holder == "sequence_type":
        if not isinstance(given, list | tuple) and not np.ndim(given):
            raise MisfitError("is not a list of tensors")
        items = [converted(item, kind.sequence_type.elem_type) for item in given]
        return [item for item, _ in items], any(is_rounded for _, is_rounded in items)
    if holder == "map_type":
        return _as_map(given, kind.map_type.key_type), False
    declared = type_from_proto(kind)
    if declared.dtype not in DATA_TYPES:
        return given, False
    array, is_rounded = _with_dtype(_as_array(given), DATA_TYPES[declared.dtype])
    return _with_shape(array, declared.shape), is_rounded


def fits(array: Array, shape: Shape | None) -> bool:
    if shape is None:
        return True
    pairs = zip(shape, array.shape, strict=False)
    return array.ndim == len(shape) and all(size in (None, given) for size, given in pairs)


def _as_map(given: Any, key_type: int) -> dict[Any, Any]:
    read_key = str if key_type == TensorProto.STRING else int  # JSON's keys are all text
    try:
        return {read_key(key): value for key, value in given.items()}
    except (AttributeError, ValueError):
        raise MisfitError("is not a map with keys of the input's type") from None


def _as_array(given: Any) -> Array:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # before 1.24, NumPy only warns of ragged rows
            array = np.asarray(given)
    except (ValueError, UserWarning):
        raise MisfitError("is not a tensor: its rows differ in length") from None
    return np.array(given, object) if array.dtype.kind == "U" else array  # numbers stay numbers


def _with_dtype(array: Array, row: DataType) -> tuple[Array, bool]:
    dtype = numpy_dtype(row.code)
    if not array.size:
        return array.astype(dtype), False
    if row.kind == "string":
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise MisfitError("holds something other than text")
        return array.astype(object), False
    if array.dtype == dtype:
        return array, False
    if array.dtype.kind in "OSMm" or array.dtype.names:
        odd = next((item for item in array.flat if type(item) not in (int, float)), array.flat[0])
        raise MisfitError(
            f"holds {'null' if odd is None else repr(odd)[:40]}, which is no {row.name}"
        )
    if array.dtype.kind == "c" and row.kind != "complex":
        raise MisfitError("holds complex numbers")
    if array.dtype.kind not in "biufc":  # a type that NumPy lacks, from a .pb file
        array = array.astype(np.float64)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        restored = result.astype(array.dtype)
        if row.kind in ("float", "complex"):
            is_lost = np.isfinite(array) & ~np.isfinite(result.astype(np.complex128))
        else:  # a cast between signed and unsigned wraps, and wraps back
            is_lost = (restored != array) | ((array < 0) & (integer_limits(row)[0] == 0))
            is_lost |= (array > 0) & (result.astype(np.float64) < 0)
    if is_lost.any():
        raise MisfitError(f"holds {array[is_lost][0]}, which {row.name} cannot hold")
    return result, bool(((restored != array) & ~np.isnan(array)).any())


def _with_shape(array: Array, shape: Shape | None) -> Array:
    if shape is not None and array.size == 1 and all(size == 1 for size in shape):
        return array.reshape([1] * len(shape))
    if shape is not None and array.shape[-1:] == (0,):  # nested lists end at an empty axis
        array = array.reshape(*array.shape, *(size or 0 for size in shape[array.ndim :]))
    if not fits(array, shape):
        lacks_batch = shape is not None and fits(array[np.newaxis], shape)
        advice = ", without the leading axis" if lacks_batch else ""
        raise MisfitError(f"has the shape {list(array.shape)}{advice}")
    return array
