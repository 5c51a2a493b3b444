"""How `padcli eval` reads its operand, and shows or saves a tensor."""

from __future__ import annotations

import io
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from padcli._cli.output import plain, print_json, say
from padcli._io.atomic import write_file
from padcli._pipeline.literals import parse_items, parse_literal
from padcli._spec.dtypes import Array, data_type_named, data_type_of, pack, stored_size
from padcli.errors import UsageError
from padcli.ops import cast

_SUFFIXES = (".npy", ".pb")
MAX_ROWS = 64
MAX_VALUES = 1000
_PROTOBUF_LIMIT = 2**31 - 1024  # with room for the shape and the type


def read_operand(operand: str, dtype_name: str | None) -> Array:
    dtype = None if dtype_name is None else data_type_named(dtype_name)
    if not (operand.lower().endswith(_SUFFIXES) or os.path.isfile(operand)):
        try:
            return parse_literal(operand, dtype)
        except UsageError:
            if dtype or not operand.lstrip("./\\~")[:1].isalpha():
                raise
            raise UsageError(f"{operand} is neither a file nor a literal such as [1,2]") from None
    from padcli._io.tensor_files import read_tensor_file  # a literal needs no onnx

    data = read_tensor_file(Path(operand))
    held = data_type_of(data.dtype)
    if dtype not in (None, held):
        raise UsageError(
            f"{operand} holds {held.name}, and --dtype is for literals; "
            "convert the file with padcli eval cast"
        )
    return data


def read_fill(value: str, data: Array, opset: int | None) -> Array:
    dtype = data_type_of(data.dtype)
    if dtype.kind == "string":
        return np.array(value, object)
    if dtype.kind == "float" and opset is not None and opset < 11:
        dtype = data_type_named("float")
    return parse_items([value], dtype).reshape(())


def deliver(
    result: Array,
    output: Path | None,
    as_json: bool,
    cast_from: Array | None = None,
    caveat: str | None = None,
) -> None:
    """Save the result, or else print it; with `cast_from`, beside that input and with bits."""
    if output is not None:
        _save(result, output)
    if as_json:
        fields: dict[str, Any] = {"type": data_type_of(result.dtype).name, "shape": result.shape}
        fields["output"] = None if output is None else str(output)
        if output is None:
            fields["values"] = _nested(_json_values(result), result)
        if cast_from is not None:
            fields["runtime_dependent"] = caveat
            if output is None:
                fields["bits"] = None if result.dtype == object else _nested(_hex(result), result)
        print_json("eval", fields)
        return
    title = f"{data_type_of(result.dtype).name} {list(result.shape)}"
    if output is not None:
        say(f"Wrote {plain(str(output))}: {title}")
    else:
        say(title)
        for line in _grid(result) if cast_from is None else _cast_table(cast_from, result):
            say(line)
    if caveat:
        say(f"Note: this is the specified result, but a fold would leave this Cast: {caveat}.")


def _save(result: Array, output: Path) -> None:
    dtype = data_type_of(result.dtype)
    if output.suffix.lower() == ".pb":
        from padcli._io.tensors import from_array

        if stored_size(dtype.code, result.size) > _PROTOBUF_LIMIT:
            raise UsageError(f"cannot write {output}: a .pb file holds at most 2 GB")
        write_file(output, from_array(result).SerializeToString())
        return
    if output.suffix.lower() != ".npy":
        raise UsageError(f"cannot write {output}: its name must end in .npy or .pb")
    if not dtype.in_numpy:
        raise UsageError(f"a .npy file cannot name the type {dtype.name}; save to a .pb file")
    if dtype.kind == "string":
        if any(text.endswith("\0") for text in result.flat):
            raise UsageError("a .npy file drops NUL from the end of a string; save to a .pb file")
        result = result.astype(str)
    buffer = io.BytesIO()
    np.save(buffer, result, allow_pickle=False)
    write_file(output, buffer.getvalue())


def _widened(array: Array) -> Array:
    """The same values in a type that prints them in full."""
    dtype = data_type_of(array.dtype)
    if dtype.kind == "float" and dtype.bits < 32:
        return cast(array, "double")
    return array if dtype.in_numpy else cast(array, "int8")


def _text(value: object) -> str:
    if isinstance(value, str):
        return plain(json.dumps(value, ensure_ascii=False))
    return str(value).lower()


def _json_values(array: Array) -> list[Any]:
    def number(value: Any) -> Any:
        if isinstance(value, complex):
            return [number(value.real), number(value.imag)]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    return [number(value) for value in _widened(array).ravel().tolist()]


def _nested(items: list[Any], like: Array) -> Any:
    if not items:
        return []
    return np.fromiter(items, object, len(items)).reshape(like.shape).tolist()


def _codes(array: Array) -> list[int]:
    mask = (1 << data_type_of(array.dtype).bits) - 1
    return [code & mask for code in array.ravel().view(f"u{array.itemsize}").tolist()]


def _hex(array: Array) -> list[str]:
    digits = -(-data_type_of(array.dtype).bits // 4)
    return [f"0x{code:0{digits}x}" for code in _codes(array)]


def _grid(array: Array) -> list[str]:
    def render(width: int) -> str:
        def cell(value: object) -> str:
            text = _text(value)
            widths.append(len(text))
            return text.rjust(width)

        return np.array2string(
            values, 100, separator=", ", formatter={"all": cell}, threshold=MAX_VALUES
        )

    values, widths = _widened(array), [0]
    render(0)  # only NumPy knows which values it will show, and so how wide a column must be
    lines = render(0 if array.dtype == object else max(widths)).splitlines()
    return lines + ([_left_out(array)] if array.size > MAX_VALUES else [])


def _cast_table(data: Array, result: Array) -> list[str]:
    dtype = data_type_of(result.dtype)
    columns = []
    for array in (data, result):
        shown = array.ravel()[:MAX_ROWS]
        columns.append([data_type_of(array.dtype).name, *map(_text, _widened(shown))])
        if array.dtype != object:
            columns.append(["hex", *_hex(shown)])
    if dtype.bits:
        columns.append(["bits", *(f"{code:0{dtype.bits}b}" for code in _codes(shown))])
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
    if result.size > MAX_ROWS:
        lines.append(_left_out(result))
    elif 0 < dtype.bits < 8 and result.size:
        lines.append(f"packed: {pack(result).hex(' ')}")
    return lines


def _left_out(array: Array) -> str:
    return f"{array.size:,} elements in all; --json prints every one, and -o saves them."
