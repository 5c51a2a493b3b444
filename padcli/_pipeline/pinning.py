"""Write what the user fixes into a model's inputs: sizes, values and defaults."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from padcli._io.model_file import ModelFile
from padcli._io.tensors import from_array
from padcli._io.utf8 import text
from padcli._ir.core import Model
from padcli._ir.fact import describe_type, type_from_proto
from padcli._ir.input_shapes import apply_pins, interface_inputs
from padcli._pipeline.job import Pins
from padcli._spec.dtypes import DATA_TYPES, Array, DataType, numpy_dtype
from padcli.errors import UsageError

_MAX_FILLED_ELEMENTS = 1 << 24


def pin_inputs(file: ModelFile, pins: Pins) -> dict[str, int]:
    """Returns the size that each named dimension got. Pins that name nothing are passed over."""
    sizes = apply_pins(file.proto, pins.dims, pins.shapes)
    return sizes | bind_inputs(file, pins)


def unmatched_values(file: ModelFile, pins: Pins) -> dict[str, str]:
    """A message for each --input-value that names nothing in the model."""
    names = {text(info.name) for info in interface_inputs(file.proto)}
    missing = [name for name in pins.values if name not in names]
    return {name: f"--input-value: there is no input named {name}" for name in missing}


def bind_inputs(file: ModelFile, pins: Pins) -> dict[str, int]:
    """Turn inputs into initializers. Returns the sizes that their values give to named axes."""
    if not pins.values and not pins.freeze_defaults:
        return {}
    proto, graph = file.proto, file.proto.graph
    arrays = {}
    for info in interface_inputs(proto):
        name = text(info.name)
        if name in pins.values:
            arrays[name] = _array_for(info, pins.values[name])
    sizes = apply_pins(proto, {}, {name: array.shape for name, array in arrays.items()})

    _delete(graph.initializer, [text(tensor.name) in arrays for tensor in graph.initializer])
    sparse_names = [text(tensor.values.name) for tensor in graph.sparse_initializer]
    _delete(graph.sparse_initializer, [name in arrays for name in sparse_names])
    for name, array in arrays.items():
        graph.initializer.append(from_array(array, name, file.weights))

    bound = set(arrays)
    if pins.freeze_defaults:
        bound.update(sparse_names, (text(tensor.name) for tensor in graph.initializer))
    if proto.ir_version >= 4:  # IR 3 lists every initializer as an input, and none is a default
        _delete(graph.input, [text(info.name) in bound for info in graph.input])
    return sizes


def declare_pins(model: Model, pins: Pins, sizes: dict[str, int], is_pinned: bool) -> None:
    """Bring the declared shapes in step with the pins, once all rewrites are done.

    A model that was pinned earlier may still hold the names, so it is tidied too.
    """
    if is_pinned or pins.dims or pins.shapes:
        from padcli._rewrite.declare import declare_pinned_sizes

        declare_pinned_sizes(model, {*sizes, *pins.dims}, is_pinned)


def _delete(field: Any, is_unwanted: list[bool]) -> None:
    for index in reversed(range(len(field))):
        if is_unwanted[index]:
            del field[index]


def _array_for(info: ValueInfoProto, given: object) -> Array:
    """The value in the input's type. One number fills an input whose shape is fixed."""
    declared, where = type_from_proto(info.type), f"--input-value {text(info.name)}"
    expected = f"the input is {describe_type(info.type)}"
    if declared.dtype not in DATA_TYPES:
        raise UsageError(f"{where} needs a tensor, but {expected}")
    try:
        array = _read(given, DATA_TYPES[declared.dtype])
    except UsageError as error:
        problem = str(error).removesuffix("; check it, or the --dtype")
        raise UsageError(f"{where}: {problem}; {expected}") from None
    if declared.shape is None:
        return array
    fixed = [size for size in declared.shape if size is not None]
    is_fixed = len(fixed) == len(declared.shape)
    if array.ndim == 0 and is_fixed and math.prod(fixed) <= _MAX_FILLED_ELEMENTS:
        return np.broadcast_to(array, fixed)
    pairs = zip(declared.shape, array.shape, strict=False)
    if array.ndim != len(declared.shape) or any(size not in (None, n) for size, n in pairs):
        raise UsageError(f"{where} has the shape {list(array.shape)}, but {expected}")
    return array


def _read(given: object, dtype: DataType) -> Array:
    from padcli._io.tensor_files import read_tensor_file
    from padcli._pipeline.literals import parse_literal

    is_file = isinstance(given, str) and given.lower().endswith((".npy", ".pb"))
    if is_file or isinstance(given, os.PathLike):
        return _converted(read_tensor_file(Path(str(given))), dtype)
    if isinstance(given, str):
        is_bare_text = dtype.kind == "string" and not given.startswith(("[", '"', "'"))
        return np.array(given, object) if is_bare_text else parse_literal(given, dtype)
    try:
        return _converted(np.asarray(given), dtype)
    except ValueError:
        raise UsageError("its rows differ in length") from None


def _converted(array: Array, dtype: DataType) -> Array:
    """Floats may be rounded to a narrower float. No other value may change."""
    if dtype.kind == "string":
        if all(isinstance(item, str | bytes) for item in array.flat):
            return array.astype(object)
    elif array.dtype == numpy_dtype(dtype.code):
        return array
    elif array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            result = array.astype(numpy_dtype(dtype.code))
            if dtype.kind in ("float", "complex"):
                is_kept = np.array_equal(np.isfinite(result), np.isfinite(array))
            else:
                is_kept = result.tolist() == array.tolist()
        if is_kept:
            return result
    raise UsageError(f"{dtype.name} cannot hold its values")
