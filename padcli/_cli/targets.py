"""The targets command, which lists the targets, and its probe, which measures a new one."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from padcli._cli.output import print_json, progress_bar, say, table, wrapped
from padcli._cli.phrases import counted

app = typer.Typer(rich_markup_mode=None, invoke_without_command=True)
_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


@app.callback()
def targets(context: typer.Context, json: _Json = False) -> None:
    """List the targets that --target takes, each with how it was obtained.

    \b
    Examples:
      padcli targets
      padcli targets show opencv@4.10
    """
    if context.invoked_subcommand:
        return
    from padcli._targets.catalog import load_profile, names

    profiles = [load_profile(name) for name in names()]
    if json:
        keys = ("name", "opset", "min_opset", "ir_version", "runtime", "measured", "source")
        listed = [{key: getattr(profile, key) for key in keys} for profile in profiles]
        print_json("targets", {"error": None, "targets": listed})
        return
    rows: list[Any] = [("target", "opsets", "IR", "obtained")]
    for each in profiles:
        how = f"measured: {each.source}" if each.measured else "never run: from published tables"
        rows.append((each.name, f"{each.min_opset}-{each.opset}", str(each.ir_version or ""), how))
    say(table(rows, "<>><", ""))
    say("The published tables", "bold")
    for each in profiles:
        if not each.measured:
            say(wrapped(f"{each.name}: {each.source}", "  "))


@app.command()
def show(target: Annotated[str, typer.Argument(metavar="NAME[@VERSION]|FILE")]) -> None:
    """Print a target as one file, with all that it extends.

    \b
    Examples:
      padcli targets show tensorrt@8.6
    """
    from padcli._targets.catalog import load_profile
    from padcli._targets.target_file import profile_text

    say(profile_text(load_profile(target)).rstrip())


@app.command()
def probe(
    runtime: Annotated[
        str, typer.Option(metavar="NAME", help="onnxruntime, opencv, tract or openvino.")
    ],
    runtime_python: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The Python or environment that has it.")
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="An execution provider, or a device.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="OP,...", help="Try only these operators.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: RUNTIME@VERSION.toml."),
    ] = None,
    json: _Json = False,
) -> None:
    """Run one-node models in a runtime, and write its target file.

    \b
    Examples:
      padcli targets probe --runtime onnxruntime --only Pad,Cast -o mine.toml
    """
    from padcli._io.atomic import check_output_path, write_file
    from padcli._options.parsers import OPERATORS
    from padcli._probe.measure import measure
    from padcli._runtimes.runtime import RuntimeConfig
    from padcli._targets.target_file import profile_text

    if output:
        check_output_path(output)
    config = RuntimeConfig(runtime, runtime_python, seconds=20, provider=provider)
    with progress_bar(not json) as progress:
        done = measure(config, OPERATORS.parse(only or [], "--only"), progress)
    output = output or Path(f"{done.profile.name}.toml")
    write_file(output, profile_text(done.profile).encode())
    if json:
        counts = {"models": done.models, "failures": done.failures, "unexplained": done.unexplained}
        print_json("targets probe", {"error": None, "output": str(output), **counts})
        return
    say(f"{done.profile.name}: {done.failures:,} of {counted(done.models, 'model')} failed")
    if done.unexplained:
        ops = ", ".join(done.unexplained)
        say(wrapped(f"note: some {ops} nodes fail for a cause that a target file cannot name"))
    say(wrapped(f"Wrote {output}"))
