"""`padcli eval`: run one evaluator on a tensor.

NumPy and onnx are imported inside the commands, so that --help stays fast.
"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from padcli._cli.output import print_json, say
from padcli.errors import UndefinedResultError, UsageError

app = typer.Typer(
    help="Run Pad, CenterCropPad or Cast on one tensor.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
)

_TENSOR = typer.Argument(
    metavar="TENSOR", help="A .npy or .pb file, or a literal such as '[[1,2],[3,4]]'."
)


def _list_option(description: str, *names: str) -> Any:
    return typer.Option(*names, metavar="N,N,...", help=description)


Axes = Annotated[str | None, _list_option("The axes to work on. Default: all of them.")]
Dtype = Annotated[
    str | None,
    typer.Option(metavar="TYPE", help="A literal's element type. Default: int64 or float."),
]
Opset = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Follow this opset. Default: the newest.")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Save to a .npy or .pb file."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
# The handler of last resort finds this flag in the arguments itself.
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print tracebacks.")]


@app.command()
def pad(
    tensor: Annotated[str | None, _TENSOR] = None,
    pads: Annotated[str | None, _list_option("All the begins, then all the ends.")] = None,
    mode: Annotated[
        str, typer.Option("--mode", metavar="MODE", help="constant, edge, reflect or wrap.")
    ] = "constant",
    axes: Axes = None,
    value: Annotated[
        str | None, typer.Option("--value", metavar="FILL", help="The fill. Default: zero.")
    ] = None,
    low: Annotated[str | None, _list_option("The amount before each axis.")] = None,
    high: Annotated[str | None, _list_option("The amount after each axis.")] = None,
    interior: Annotated[str | None, _list_option("The amount between neighbours.")] = None,
    shape: Annotated[
        str | None, _list_option("In place of TENSOR: print only the result's shape. ? is unknown.")
    ] = None,
    dtype: Dtype = None,
    opset: Opset = None,
    output: Output = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Pad a tensor, or work out the padded shape.

    Give ONNX's --pads, or any of --low, --high and --interior. Negative amounts crop.

    \b
    Examples:
      padcli eval pad '[[1,2],[3,4]]' --pads 0,1,0,1 --mode edge
      padcli eval pad '[1,2,3]' --low -1 --high 1 --interior 1 --value 9
      padcli eval pad --shape '2,?,4' --pads 1,1 --axes -1
    """
    general = {"--low": low, "--high": high, "--interior": interior}
    if (pads is None) == all(text is None for text in general.values()):
        raise UsageError("give either --pads, or any of --low, --high and --interior")
    if pads is None and (mode != "constant" or axes is not None or opset is not None):
        raise UsageError("--mode, --axes and --opset go only with --pads")
    if (tensor is None) == (shape is None):
        raise UsageError("give either a tensor or --shape")
    chosen = None if axes is None else _integers(axes, "--axes")

    from padcli import ops

    if tensor is None:
        if any(option is not None for option in (value, dtype, opset, output)):
            raise UsageError("--value, --dtype, --opset and -o need a tensor, not --shape")
        sizes = [None if item == "?" else _integer(item, "--shape") for item in _items(shape or "")]
        if pads is None:
            padded = ops.general_pad_shape(sizes, *_general_amounts(general, len(sizes)))
        else:
            padded = ops.pad_shape(sizes, _integers(pads, "--pads"), chosen, mode=mode)
        _show_shape(padded, as_json)
        return

    from padcli._cli.tensor_io import deliver, read_fill, read_operand

    data = read_operand(tensor, dtype)
    if pads is None:
        zero = "" if data.dtype == object else "0"
        fill = read_fill(zero if value is None else value, data, opset)
        low_amounts, high_amounts, gaps = _general_amounts(general, data.ndim)
        result = ops.general_pad(data, fill, low_amounts, high_amounts, gaps)
    else:
        given = None if value is None else read_fill(value, data, opset)
        result = ops.pad(data, _integers(pads, "--pads"), given, chosen, mode=mode, opset=opset)
    deliver(result, output, as_json)


@app.command()
def crop(
    tensor: Annotated[str, _TENSOR],
    shape: Annotated[str, _list_option("The size that each axis gets.", "--shape", "--to")],
    axes: Axes = None,
    dtype: Dtype = None,
    output: Output = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Crop or pad about the centre (CenterCropPad).

    \b
    Examples:
      padcli eval crop '[1,2,3,4,5,6]' --shape 3
      padcli eval crop '[[1,2],[3,4]]' --shape 5 --axes -1 -o wide.npy
    """
    from padcli import ops
    from padcli._cli.tensor_io import deliver, read_operand

    chosen = None if axes is None else _integers(axes, "--axes")
    result = ops.center_crop_pad(read_operand(tensor, dtype), _integers(shape, "--shape"), chosen)
    deliver(result, output, as_json)


# Unknown options count as arguments, so that the tensor can be a negative number.
@app.command(context_settings={"ignore_unknown_options": True})
def cast(
    tensor: Annotated[str, _TENSOR],
    to: Annotated[
        str, typer.Option("--to", metavar="TYPE", help="The target type, by name or ONNX code.")
    ],
    saturate: Annotated[bool, typer.Option(help="Clamp what overflows a float8 type.")] = True,
    round_mode: Annotated[
        str, typer.Option(metavar="MODE", help="For float8e8m0: up, down or nearest.")
    ] = "up",
    dtype: Dtype = None,
    opset: Opset = None,
    output: Output = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Cast a tensor, and show the bits.

    Where runtimes depart from the specification, the result is the specified one, with a note.

    \b
    Examples:
      padcli eval cast '[0.1,-0.0,1e5,nan]' --to float16
      padcli eval cast '[448,500]' --to float8e4m3fn --no-saturate
      padcli eval cast '[1,-2,3]' --dtype int8 --to int4 -o packed.pb
    """
    from padcli import ops
    from padcli._cli.tensor_io import deliver, read_operand

    data = read_operand(tensor, dtype)
    to_type = int(to) if re.fullmatch("[0-9]{1,9}", to) else to
    options: dict[str, Any] = {"saturate": saturate, "round_mode": round_mode, "opset": opset}
    try:
        result, caveat = ops.cast(data, to_type, **options), None
    except UndefinedResultError as error:
        result, caveat = ops.cast(data, to_type, portable=False, **options), str(error)
    deliver(result, output, as_json, cast_from=data, caveat=caveat)


def _items(text: str) -> list[str]:
    inner = text.strip().removeprefix("[").removesuffix("]").strip()
    return [item.strip() for item in inner.split(",")] if inner else []


def _integer(item: str, option: str) -> int:
    if not re.fullmatch("[+-]?[0-9]{1,19}", item):
        raise UsageError(f"{option} takes integers between commas, such as 1,2, not {item!r}")
    return int(item)


def _integers(text: str, option: str) -> list[int]:
    return [_integer(item, option) for item in _items(text)]


def _general_amounts(options: dict[str, str | None], rank: int) -> list[list[int]]:
    return [[0] * rank if text is None else _integers(text, name) for name, text in options.items()]


def _show_shape(shape: tuple[int | None, ...], as_json: bool) -> None:
    if as_json:
        print_json("eval", {"shape": shape})
    else:
        say(f"[{', '.join('?' if size is None else str(size) for size in shape)}]")
