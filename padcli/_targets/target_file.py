"""Read and write target files. A misspelt name would lift a restriction, so each is checked."""

from __future__ import annotations

import dataclasses
import difflib
import json
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from onnx import defs

from padcli._spec.dtypes import DATA_TYPES, dtype_name
from padcli._spec.schemas import schema_at
from padcli._spec.versions import VERSIONS
from padcli._targets.forms import FORMS
from padcli._targets.profile import Profile
from padcli._targets.restriction import Restriction, formal_names
from padcli.errors import UsageError

Table = Mapping[str, Any]

# By key: the type of its value, or a tuple with the type of a list's items.
_KEYS: Table = {
    **dict.fromkeys(("name", "extends", "runtime", "version", "source"), str),
    **dict.fromkeys(("opset", "min-opset", "ir-version", "max-rank"), int),
    **dict.fromkeys(("measured", "static-shapes", "functions"), bool),
    **dict.fromkeys(("operators", "extra-operators", "supported", "unsupported-dtypes"), (str,)),
    **dict.fromkeys(("domains", "unsupported"), dict),
}
_CONDITIONS: Table = {
    **dict.fromkeys(("versions", "ranks"), (int,)),
    **dict.fromkeys(("dtypes", "given", "computed", "data-dependent", "constant"), (str,)),
    **dict.fromkeys(("form", "fault"), str),
    "attributes": dict,
}
_WIDTH = 100
_DTYPES = [dtype_name(code) for code in DATA_TYPES]
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", dict: "a table"}


def read_profile(table: Table, name: str, base: Profile | None, *, is_ours: bool) -> Profile:
    """The profile that a parsed file describes, on top of the one that it extends."""
    fields: dict[str, Any] = {"name": name} | _typed(table, _KEYS)
    fields.pop("extends", None)
    lifted, added = fields.pop("supported", ()), fields.pop("unsupported", {})
    inherited = base.unsupported if base else {}
    unsupported = {op: each for op, each in inherited.items() if op not in lifted}
    for op, entry in added.items():
        unsupported[op] = (*unsupported.get(op, ()), *_restrictions(op, entry))
    if base is None:
        if "opset" not in fields:
            raise UsageError("it needs `opset`, or `extends` with the name of a target")
        profile = Profile(**fields, unsupported=unsupported)
    else:
        own: dict[str, Any] = {"measured": False, "source": f"extends {base.name}"}
        if base.operators:
            own["operators"] = (*base.operators, *lifted)
        profile = dataclasses.replace(base, **(own | fields), unsupported=unsupported)
    if not is_ours:  # the tests check ours, which may name what an older onnx does not know
        check_names(profile, added, lifted)
    return profile


def _typed(table: Table, types: Table) -> dict[str, Any]:
    """The table's entries as fields of a dataclass."""
    fields = {}
    for key, value in table.items():
        _check_known(key, types, "key")
        wanted = types[key]
        if isinstance(wanted, tuple):
            value = tuple(value) if isinstance(value, list) else (value,)
            if any(type(item) is not wanted[0] for item in value):
                raise UsageError(f"`{key}` takes a list, with {_TYPE_NAMES[wanted[0]]} each")
        elif type(value) is not wanted:
            raise UsageError(f"`{key}` takes {_TYPE_NAMES[wanted]}; not {value!r}")
        fields[key.replace("-", "_")] = value
    return fields


def _restrictions(op: str, entry: Any) -> Iterator[Restriction]:
    for conditions in entry if isinstance(entry, list) else [entry]:
        if conditions is True:
            yield Restriction()
            continue
        if not isinstance(conditions, dict):
            raise UsageError(f"`unsupported.{op}` takes true, or tables of conditions")
        fields = _typed(conditions, _CONDITIONS)
        attributes = fields.get("attributes", {})
        fields["attributes"] = {name: _values(value) for name, value in attributes.items()}
        yield Restriction(**fields)


def _values(value: Any) -> tuple[Any, ...] | bool:
    if value is False:
        raise UsageError("an attribute takes a list of values, or true for all but the default")
    if value is True:
        return True
    return tuple(value) if isinstance(value, list) else (value,)


def check_names(profile: Profile, added: Collection[str], lifted: Collection[str] = ()) -> None:
    """Raise for a number out of range, or a name that ONNX does not have."""
    if not 1 <= profile.min_opset <= profile.opset:
        raise UsageError("`opset` must be at least `min-opset`, and that at least 1")
    if any(type(version) is not int for version in profile.domains.values()):
        raise UsageError('`domains` takes opsets by domain, as in { "ai.onnx.ml" = 3 }')
    dtypes = list(profile.unsupported_dtypes)
    for op in (*profile.operators, *lifted, *added):
        if "." not in op and not profile.has_extra_operator(op):
            _check_known(op, VERSIONS, "operator")
    for op in added:
        for restriction in profile.unsupported[op]:
            dtypes += restriction.dtypes
            _check_conditions(op, restriction)
    for dtype in dtypes:
        _check_known(dtype, _DTYPES, "dtype")


def _check_conditions(op: str, restriction: Restriction) -> None:
    if restriction.form:
        forms = [name for name, form in FORMS.items() if op in form.ops.split()]
        _check_known(restriction.form, forms, f"form of {op}")
    named = [
        *restriction.given,
        *restriction.computed,
        *restriction.data_dependent,
        *restriction.constant,
    ]
    if op not in VERSIONS:
        if named or restriction.versions:
            raise UsageError(f"`{op}` is no standard operator, so it has no operands or versions")
        return
    schemas = [*filter(None, (schema_at("", op, version) for version in VERSIONS[op]))]
    attributes = {name for schema in schemas for name in schema.attributes}
    operands = {name for v in VERSIONS[op] for names in formal_names(op, v) for name in names}
    for name, values in restriction.attributes.items():
        _check_known(name, attributes, f"attribute of {op}")
        for value in () if isinstance(values, bool) else values:
            if name == "to":
                _check_known(str(value), _DTYPES, "dtype")
            elif modes := _mode_words(schemas, name):
                _check_known(str(value), modes, f"{name} of {op}")
    for name in named:
        _check_known(name, operands, f"input or output of {op}")
    for version in restriction.versions:
        _check_known(str(version), [str(each) for each in VERSIONS[op]], f"version of {op}")


def _mode_words(schemas: Iterable[defs.OpSchema], name: str) -> set[str]:
    """A text attribute with a default is a mode. Only its description lists the other values."""
    words = set()
    for formal in filter(None, (schema.attributes.get(name) for schema in schemas)):
        if default := formal.default_value.s:
            words |= {default.decode(), *re.findall(r"\w+", formal.description)}
    return words


def _check_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(name, known, 1)
        advice = f"; did you mean `{nearest[0]}`?" if nearest else ""
        raise UsageError(f"`{name}` is no {what}{advice}")


def profile_text(profile: Profile) -> str:
    """The file that `read_profile` turns back into this profile."""
    fields = _changed_fields(profile)
    unsupported = fields.pop("unsupported", {})
    lines = [_entry(key, value) for key, value in fields.items()]
    lines += ["", "[unsupported]"]
    for op, restrictions in sorted(unsupported.items()):
        entries = [_toml(_changed_fields(each) or True) for each in restrictions]
        if len(entries) == 1:
            lines.append(f"{_key(op)} = {entries[0]}")
        else:
            lines += [f"{_key(op)} = [", *(f"  {entry}," for entry in entries), "]"]
    return "\n".join(lines) + "\n"


def _entry(key: str, value: Any) -> str:
    line = f"{key} = {_toml(value)}"
    if len(line) <= _WIDTH or not isinstance(value, tuple):
        return line
    items = textwrap.fill(_toml(value)[1:-1], _WIDTH, initial_indent="  ", subsequent_indent="  ")
    return f"{key} = [\n{items},\n]"


def _changed_fields(record: Profile | Restriction) -> dict[str, Any]:
    """Those that differ from their defaults, by key."""
    changed = {}
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if value != field.default and value != {}:
            changed[field.name.replace("_", "-")] = value
    return changed


def _toml(value: Any) -> str:
    """JSON's scalars and arrays are TOML's too."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return json.dumps(name) if "." in name else name
