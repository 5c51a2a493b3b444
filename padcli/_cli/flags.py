"""Every flag, declared once. A command lists the names of those that it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Flags = dict[str, Any]


def _option(kind: Any, names: str, metavar: str | None, help_text: str) -> tuple[Any, Any]:
    """An absent flag is None, so that a settings file can fill it in."""
    option = typer.Option(*names.split(), metavar=metavar, help=help_text, show_default=False)
    return Annotated[kind | None, option], None


def _switch(names: str, help_text: str) -> tuple[Any, Any]:
    return _option(bool, names, None, help_text)


def _argument(kind: Any, metavar: str, help_text: str, default: Any = None) -> tuple[Any, Any]:
    return Annotated[
        kind, typer.Argument(metavar=metavar, help=help_text, show_default=False)
    ], default


_REQUIRED = inspect.Parameter.empty
_DECLARED = {
    "model": _argument(Path | None, "MODEL", "Default: model.onnx, or the only .onnx file here."),
    "models": _argument(list[str] | None, "MODEL...", "Files, folders or globs."),
    "a": _argument(Path, "A", "The model that is taken to be right.", _REQUIRED),
    "b": _argument(Path, "B", "The model to check against it.", _REQUIRED),
    "output": _option(str, "--output -o", "FILE", "Where to write; may be the input itself."),
    "out_dir": _option(Path, "--out-dir", "DIR", "Write the results here, under their own names."),
    "in_place": _switch("--in-place", "Replace each model with its result."),
    "jobs": _option(int, "--jobs -j", "N", "Models to prepare at a time. Default: 1."),
    "check": _switch("--check", "Write no model; exit 1 if one is not already prepared."),
    "opset": _option(int, "--opset", "N", "The opset that the target reads."),
    "ir_version": _option(int, "--ir-version", "N", "Lower the IR version to N at most."),
    "ops": _option(list[str], "--ops", "OP,...", "Fold only these of Pad, CenterCropPad, Cast."),
    "max_growth": _option(
        str, "--max-growth", "SIZE", "How much one folded node may add. Default: 1MiB."
    ),
    "dim": _option(list[str], "--dim", "NAME=N", "Pin a named dimension, as in batch=1."),
    "input_shape": _option(
        list[str], "--input-shape", "NAME:N,...", "Pin an input's shape, as in x:1,3,?,224."
    ),
    "external_data": _switch(
        "--external-data/--no-external-data",
        "Put the weights in a data file, or in the model. Default: as in the input.",
    ),
    "verify": _switch("--verify/--no-verify", "Check the result in ONNX Runtime. Default: on."),
    "allow_inconclusive": _switch(
        "--allow-inconclusive/--no-allow-inconclusive", "Turn exit 3 into 0 with a warning."
    ),
    "inputs": _option(
        list[str],
        "--inputs",
        "[NAME=]PATH",
        "Your data: .npz, .npy per input, or a test_data_set folder.",
    ),
    "input_range": _option(
        list[str],
        "--input-range",
        "NAME:LOW,HIGH",
        "Keep an input's generated values in this range.",
    ),
    "runs": _option(
        int,
        "--runs",
        "N",
        "Sets of inputs to generate. Default: 4, or none beside complete --inputs.",
    ),
    "seed": _option(int, "--seed", "N", "For generated inputs. Default: 0."),
    "rtol": _option(
        float, "--rtol", "X", "Allowed difference, as a share of an output's largest magnitude."
    ),
    "atol": _option(float, "--atol", "X", "Allowed difference on top of that. Default: 0."),
    "timeout": _option(
        float, "--timeout", "SECONDS", "For each load and run. Default: 60, more for a large model."
    ),
    "custom_ops": _option(
        list[str], "--custom-ops", "LIBRARY", "A shared library of custom operators."
    ),
    "provider": _option(str, "--provider", "NAME", "The execution provider. Default: CPU."),
    "save_inputs": _option(
        Path, "--save-inputs", "PATH", "Keep the inputs that show a difference: a .npz or a folder."
    ),
    "forbid_op": _option(
        list[str], "--forbid-op", "OP,...", "Gate: the result must not hold these operators."
    ),
    "require_constant_pads": _switch(
        "--require-constant-pads/--no-require-constant-pads",
        "Gate: no Pad amounts computed at run time.",
    ),
    "max_ir_version": _option(int, "--max-ir-version", "N", "Gate: the highest IR version."),
    "max_size": _option(str, "--max-size", "SIZE", "Gate: the largest result, as in 500MB."),
    "json": _switch("--json", "Print one JSON document and nothing else."),
    "junit": _option(Path, "--junit", "FILE", "Write a JUnit XML report."),
    "markdown": _option(Path, "--markdown", "FILE", "Write a Markdown report."),
    "config": _option(
        Path, "--config", "FILE", "Default: the nearest padcli.toml or pyproject.toml."
    ),
    "no_config": _switch("--no-config", "Read no settings file."),
    "quiet": _switch("--quiet -q", "Print only what went wrong."),
    "verbose": _switch("--verbose -v", "Print every row and node, and tracebacks."),
}

PINS = ("dim", "input_shape")
FOLDING = ("ops", "max_growth")
VERIFYING = (
    *("inputs", "input_range", "runs", "seed", "rtol", "atol", "timeout", "custom_ops"),
    *("provider", "save_inputs", "allow_inconclusive"),
)
WRITING = ("external_data", "verify", *VERIFYING, "junit", "markdown")
GATES = ("forbid_op", "require_constant_pads", "max_ir_version", "max_size")
COMMON = ("json", "config", "no_config", "quiet", "verbose")


def takes(*names: str) -> Callable[[Callable[[Flags], int]], Callable[..., None]]:
    """Make a Typer command of a function from the flags to an exit code."""

    def decorate(function: Callable[[Flags], int]) -> Callable[..., None]:
        def command(**flags: Any) -> None:
            raise typer.Exit(function(flags))

        kind = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            inspect.Parameter(name, kind, annotation=_DECLARED[name][0], default=_DECLARED[name][1])
            for name in (*names, *COMMON)
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__doc__ = function.__doc__
        return command

    return decorate
