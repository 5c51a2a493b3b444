"""The options that only the command line has, and Typer's commands from all the declarations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from padcli._cli.paths import with_native_separators
from padcli._options import Topic, Values, build, option, options_of, parsers
from padcli._pipeline.job import Command, Job, Pins
from padcli.options import Gates, VerifyOptions


@dataclass(kw_only=True, eq=False, repr=False)
class Flags:
    """One command line. The options declared here are never read from a settings file."""

    command: Command
    given: dict[str, Any]  # every flag that is present, by key, as Typer hands it over
    warnings: list[str] = field(default_factory=list)  # of the run as a whole, for its reports
    # fmt: off
    model: Path | None = option("[MODEL]", parsers.PATH, None, Topic.MODELS,
        "Default: model.onnx, or the only .onnx file here.")
    a: Path = option("A", parsers.PATH, Path(), Topic.MODELS,
        "The model that is taken to be right.", commands=("verify",))
    b: Path = option("B", parsers.PATH, Path(), Topic.MODELS,
        "The model to check against it.", commands=("verify",))
    output: str | None = option("--output -o FILE", parsers.TEXT, None, Topic.OUTPUT,
        "Where to write; may be the input itself.")
    junit: Path | None = option("--junit FILE", parsers.PATH, None, Topic.REPORTS,
        "Write a JUnit XML report.")
    markdown: Path | None = option("--markdown FILE", parsers.PATH, None, Topic.REPORTS,
        "Write a Markdown report.")
    json: bool = option("--json", parsers.SWITCH, False, Topic.GENERAL,
        "Print one JSON document and nothing else.")
    config: Path | None = option("--config FILE", parsers.PATH, None, Topic.GENERAL,
        "Default: the nearest padcli.toml or pyproject.toml.")
    no_config: bool = option("--no-config", parsers.SWITCH, False, Topic.GENERAL,
        "Read no settings file.")
    quiet: bool = option("--quiet -q", parsers.SWITCH, False, Topic.GENERAL,
        "Print only what went wrong.")
    verbose: bool = option("--verbose -v", parsers.SWITCH, False, Topic.GENERAL,
        "Print every row and node, and tracebacks.")
    # fmt: on

    @functools.cached_property
    def parsed(self) -> Values:
        return {k: OPTIONS[k].parser.parse(value, f"--{k}") for k, value in self.given.items()}


@dataclass(kw_only=True, eq=False, repr=False)
class Batch:
    """The options of a whole run of prepare, which an override for one model cannot set."""

    # fmt: off
    models: Sequence[str] = option("[MODEL...]", parsers.PATHS, (), Topic.BATCH,
        "Files, folders or globs.")
    out_dir: Path | None = option("--out-dir DIR", parsers.PATH, None, Topic.BATCH,
        "Write the results here, under their own names.")
    in_place: bool = option("--in-place", parsers.SWITCH, False, Topic.BATCH,
        "Replace each model with its result.", is_setting=False)
    jobs: int = option("--jobs -j N", parsers.POSITIVE, 1, Topic.BATCH,
        "Models to prepare at a time. Default: 1.")
    check: bool = option("--check", parsers.SWITCH, False, Topic.BATCH,
        "Write no model; exit 1 if one is not already prepared.", is_setting=False)
    require_tracked_data: bool = option("--require-tracked-data/--no-require-tracked-data",
        parsers.SWITCH, False, Topic.GATES, "Gate: Git tracks each data file. For commit hooks.",
        is_setting=False)
    # fmt: on


GROUPS = (Flags, Batch, Pins, Gates, VerifyOptions, Job)  # within a topic, --help keeps this order
OPTIONS = options_of(*GROUPS)


_HEADINGS = {
    Topic.MODELS: "Models",
    Topic.CONVERSION: "Opset and target",
    Topic.OUTPUT: "Output",
    Topic.BATCH: "Output",
    Topic.PINS: "Fixing inputs",
    Topic.WRITING: "Writing",
    Topic.VERIFYING: "Verification",
}


class CommandWithTopics(TyperCommand):
    """A command whose --help has a section for each topic."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            declared = OPTIONS.get(str(parameter.name).replace("_", "-"))
            topic = declared.topic if declared else Topic.GENERAL  # --help itself
            row = parameter.get_help_record(ctx)
            if declared and not declared.flags:
                topic, row = Topic.MODELS, (str(declared.metavar).strip("[]"), declared.help_text)
            if row:
                sections.setdefault(_HEADINGS.get(topic, topic.name.capitalize()), []).append(row)
        for heading in sorted(sections, key=lambda heading: heading != _HEADINGS[Topic.MODELS]):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def _with_native_paths(key: str, value: Any) -> Any:
    parser = OPTIONS[key].parser
    if key == "output":
        return with_native_separators(value)
    if parser is parsers.PATH:
        return Path(with_native_separators(str(value)))
    if parser is parsers.PATHS or parser is parsers.NAMED_PATHS:
        return [with_native_separators(item) for item in value]
    return value


def typer_command(name: str, function: Callable[[Flags], int]) -> Callable[..., None]:
    """Make a Typer command of a function from the flags to an exit code."""

    def command(**arguments: Any) -> None:
        given = {k.replace("_", "-"): v for k, v in arguments.items() if v not in (None, [])}
        given = {key: _with_native_paths(key, value) for key, value in given.items()}
        raise typer.Exit(function(build(Flags, given, command=name, given=given)))

    keys = sorted(OPTIONS, key=lambda key: OPTIONS[key].topic.rank)
    parameters = [_parameter(key) for key in keys if name in OPTIONS[key].commands]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = function.__doc__
    return command


@functools.cache  # the commands share most of their options
def _parameter(key: str) -> Parameter:
    declared = OPTIONS[key]
    default: Any = None  # for an absent flag, so that a settings file can fill it in
    metavar, help_text = declared.metavar, declared.help_text
    if declared.flags:
        info = typer.Option(*declared.flags, metavar=metavar, help=help_text, show_default=False)
    else:
        assert metavar is not None
        info = typer.Argument(metavar=metavar.strip("[]"), help=help_text, show_default=False)
        default = None if metavar.startswith("[") else Parameter.empty
    annotation = Annotated[declared.parser.flag_type | None, info]  # type: ignore[name-defined]
    name = key.replace("-", "_")
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
