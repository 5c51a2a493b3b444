"""Whatever names an option again is in step with the option's declaration."""

import dataclasses
import inspect
import re
import typing

import pytest

import padcli
from padcli import _api
from padcli._cli.flags import GROUPS, OPTIONS
from padcli._cli.settings import KEYS, WHOLE_RUN_KEYS
from padcli._options import options_of
from padcli._pipeline.job import Command, Job, Pins
from tests.support import ROOT

COMMANDS = typing.get_args(Command)
KEYWORD_OF_FIELD = {"shapes": "input_shapes", "values": "input_values"}


def declared_fields(command):
    """The fields that the API sets by keyword: VerifyOptions and Gates are passed whole."""
    found = {}
    for field in (*dataclasses.fields(Job), *dataclasses.fields(Pins)):
        if field.metadata and command in field.metadata["option"].commands:
            found[KEYWORD_OF_FIELD.get(field.name, field.name)] = field
    if command == "verify":  # the function returns a verdict, and has no exit code to change
        del found["allow_inconclusive"]
    return found


def keyword_types(command):
    found = {}
    for name, parameter in inspect.signature(getattr(padcli, command)).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            found[name] = eval(parameter.annotation, vars(_api))
        elif parameter.kind is parameter.VAR_KEYWORD:
            (typed_dict,) = typing.get_args(eval(parameter.annotation, vars(_api)))
            found |= typing.get_type_hints(typed_dict)
    return found


def test_no_key_or_flag_is_declared_twice():
    fields = [f for group in GROUPS for f in dataclasses.fields(group) if f.metadata]
    assert len(fields) == len(OPTIONS)
    flags = [name for o in OPTIONS.values() for flag in o.flags for name in flag.split("/")]
    assert len(flags) == len(set(flags))
    assert {command for o in OPTIONS.values() for command in o.commands} == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_api_has_the_declared_keywords_types_and_defaults(command):
    fields, types = declared_fields(command), keyword_types(command)
    undeclared = {"gates", "check"} if command == "prepare" else set()
    assert set(types) == set(fields) | undeclared
    declared_types = typing.get_type_hints(Job) | typing.get_type_hints(Pins)
    parameters = inspect.signature(getattr(padcli, command)).parameters
    for keyword, field in fields.items():
        wanted = declared_types[field.name]
        if field in dataclasses.fields(Pins):
            assert types[keyword] == wanted | None
        elif keyword == "verify":
            assert types[keyword] == wanted | padcli.VerifyOptions
        elif keyword in parameters and parameters[keyword].default is inspect.Parameter.empty:
            assert types[keyword] | None == wanted
        else:
            assert types[keyword] == wanted
            assert keyword not in parameters or parameters[keyword].default == field.default


@pytest.mark.parametrize("command", COMMANDS)
def test_every_keyword_of_the_api_reaches_the_job(command, monkeypatch):
    def stop(job):
        raise InterruptedError(job)

    monkeypatch.setattr(Pins, "__post_init__", lambda pins: None)
    monkeypatch.setattr(Job, "__post_init__", stop)
    fields = declared_fields(command)
    given = {keyword: False if keyword == "verify" else {keyword: 1} for keyword in fields}
    models = ["a.onnx", "b.onnx"] if command == "verify" else ["a.onnx"]
    with pytest.raises(InterruptedError) as stopped:
        getattr(padcli, command)(*models, **given)
    (job,) = stopped.value.args
    arrived = vars(job) | vars(job.pins)
    assert {keyword: arrived[field.name] for keyword, field in fields.items()} == given


def test_the_api_page_names_every_keyword():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = {keyword for command in COMMANDS for keyword in keyword_types(command)}
    for group in (padcli.VerifyOptions, padcli.Gates):
        assert len(options_of(group)) == len(dataclasses.fields(group))
        names |= {field.name for field in dataclasses.fields(group)}
    assert names - set(re.findall(r"`(\w+)`", page)) == set()


def test_the_settings_page_lists_exactly_the_keys():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    first_column = " ".join(re.findall(r"(?m)^\| (`.*?`) \|", page))
    assert sorted(re.findall(r"`(.*?)`", first_column)) == sorted(KEYS)
    exceptions = re.search(r"(?s)any key but (.*?)\.", page)[1]
    assert re.findall(r"`(.*?)`", exceptions) == WHOLE_RUN_KEYS
