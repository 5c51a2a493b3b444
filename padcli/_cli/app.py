"""The commands, and what becomes of an error that reaches the top."""

from __future__ import annotations

import contextlib
import gc
import sys
from typing import Annotated, Any

import typer

from padcli._cli import inspecting, prepare, rewrite, verify
from padcli._cli.failures import failure_report
from padcli._cli.flags import CommandWithTopics, typer_command
from padcli._cli.outcome import fail
from padcli._cli.output import check_stdout, say
from padcli._cli.render import show_failure
from padcli._cli.startup import defer_onnx_package, prepare_process
from padcli._version import VERSION
from padcli.errors import UsageError
from padcli.reports import ModelReport

# Click's UsageError. Newer releases of Typer hold a copy of Click, and do not export it.
_PARSE_ERROR: Any = typer.BadParameter.__base__
_COMMANDS = {
    "fold": rewrite.fold,
    "upgrade": rewrite.upgrade,
    "downgrade": rewrite.downgrade,
    "verify": verify.verify,
    "prepare": prepare.prepare,
    "inspect": inspecting.inspect,
}


def _make_app(wanted: str | None) -> typer.Typer:
    """Typer takes its time over every flag, so a command that is named is built alone."""
    app = typer.Typer(
        callback=_before_any_command,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in _COMMANDS.items():
        if wanted == name or wanted not in _COMMANDS:
            app.command(name, cls=CommandWithTopics)(typer_command(name, command))
    if wanted not in _COMMANDS:
        from padcli._cli import evaluate, targets

        app.add_typer(targets.app, name="targets")
        app.add_typer(evaluate.app, name="eval")
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"padcli {VERSION}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Rewrite ONNX models for the runtime that they will run in, and verify the result there.

    \b
    Examples:
      padcli prepare model.onnx --target opencv@4.10
      padcli fold model.onnx
      padcli upgrade model.onnx --opset 18
      padcli verify a.onnx b.onnx
      padcli prepare models/ --opset 17 --out-dir dist

    \b
    Exit codes:
      0  done and verified      3  done, but verification was inconclusive
      1  differ, or a gate      4  a bug in padcli
      2  bad input, or no exact rewrite
    """
    if not {"-h", "--help"} & set(sys.argv):
        defer_onnx_package()


def run() -> None:
    prepare_process()
    arguments = sys.argv[1:]
    command = next(iter(arguments), "")
    try:
        sys.exit(_run_command(command))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # noqa: BLE001 (the last resort: one line, never a traceback)
        report = _shown(error, verbose=bool({"-v", "--verbose"} & set(arguments)))
        known = command if command in (*_COMMANDS, "eval", "targets") else ""
        sys.exit(fail(known, arguments, report) if arguments else report.exit_code)
    finally:
        gc.freeze()  # or the interpreter's exit walks every object once more


def _run_command(command: str) -> int:
    exit_code = _make_app(command)(prog_name="padcli", standalone_mode=False)
    if command in ("eval", "inspect", "targets"):  # what they print is all that they make
        check_stdout()
    return exit_code or 0


def _shown(error: Exception, verbose: bool) -> ModelReport:
    if isinstance(error, _PARSE_ERROR):
        with contextlib.suppress(OSError):
            error.show()
        return failure_report("", UsageError(error.format_message()), verbose)
    report = failure_report("", error, verbose)
    show_failure(report, verbose=False)
    return report
