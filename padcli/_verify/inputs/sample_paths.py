"""Group the files and folders of --inputs into samples, so that none is silently left out."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.inputs.sample_files import JSON_SUFFIXES, SUFFIXES, read_records, read_value
from padcli._verify.inputs.sample_names import InputNames
from padcli.errors import FileError, UsageError

_MODEL_SUFFIXES = (".onnx", ".data", ".onnx_data")


class Sample(dict[str, Any]):
    """The user's values for one run, by input name. Those that it lacks are generated."""

    def __init__(self, values: Mapping[str, Any], source: str) -> None:
        super().__init__(values)
        self.source = source  # how messages name it


class LooseValue(NamedTuple):
    """A file with the value of one input, which is not yet part of a sample."""

    name: str
    value: Any
    source: str
    number: int | None  # as in x_2.npy


Found = list[Sample | LooseValue]


class SampleReader:
    """Reads what --inputs names, and keeps a list of what it did not use."""

    def __init__(self, info: ModelInfo) -> None:
        self.names = InputNames(info.file)
        self.expected_outputs: dict[str, None] = {}
        self.left_out: dict[str, list[str]] = {}  # by reason
        self._values = info.main.values

    def read(self, entries: Sequence[str | os.PathLike[str] | Mapping[str, Any]]) -> list[Sample]:
        found: Found = []
        for index, entry in enumerate(entries):
            if isinstance(entry, Mapping):
                found.append(self._sample(entry, f"inputs[{index}]"))
                continue
            name, path = self._split(os.fspath(entry))
            in_entry = self._folder(path, name) if os.path.isdir(path) else self._file(path, name)
            if not in_entry and os.path.isdir(path):
                raise FileError(
                    f"--inputs: {path} holds no .npy, .npz, .pb or .json file with an input; "
                    f"{self.names.description}"
                )
            found += in_entry
        if entries and not found:
            raise UsageError(f"--inputs gives only expected outputs; {self.names.description}")
        return _assembled(found)

    def _split(self, entry: str) -> tuple[str, Path]:
        """NAME=PATH, in which both may hold an equals sign."""
        if "=" not in entry or os.path.exists(entry):
            return "", Path(entry)
        for name in self.names.inputs:
            if entry.startswith(f"{name}="):
                return name, Path(entry[len(name) + 1 :])
        name = entry.partition("=")[0]
        raise UsageError(f"--inputs: there is no input {name}; {self.names.description}")

    def _folder(self, folder: Path, name: str, parents: tuple[Path, ...] = ()) -> Found:
        if folder.resolve() in parents:  # a link that leads back
            return []
        paths = _listing(folder)
        data_sets = [p for p in paths if p.name.startswith("test_data_set_") and p.is_dir()]
        found: Found = []
        for path in paths:
            suffix = path.suffix.lower()
            if data_sets and path not in data_sets:
                if suffix in SUFFIXES and suffix not in JSON_SUFFIXES:
                    self._leave_out(str(path), "the test_data_set folders are the samples")
            elif path.is_dir():
                inner_name = path.name if path.name in self.names.inputs else name
                found += self._folder(path, inner_name, (*parents, folder.resolve()))
            elif suffix in SUFFIXES:
                found += self._file(path, name, is_listed=True)
            elif suffix not in _MODEL_SUFFIXES:
                self._leave_out(str(path), "only .npy, .npz, .pb and .json files are read")
        return found if name else [*_assembled(found, str(folder))]

    def _file(self, path: Path, name: str, is_listed: bool = False) -> Found:
        guess, number = self.names.of_file(path)
        if not name and is_listed and path.suffix == ".pb" and self._is_expected(guess):
            return []  # without reading it, as it need not be a tensor
        records = read_records(path)
        if records is None:
            own_name, value = read_value(path, self._values.get(name or guess))
            name = name or (own_name if own_name in self.names.inputs else guess)
            return self._loose(name, value, str(path), number)
        found: Found = []
        for index, record in enumerate(records):
            source = f"{path}[{index}]" if len(records) > 1 else str(path)
            if not isinstance(record, dict):
                found += self._loose(name or guess, record, source, number)
            elif name:
                found += self._loose(name, _only_value(record, name, source), source, number)
            elif (
                is_listed and path.suffix.lower() in JSON_SUFFIXES and not self._names_input(record)
            ):
                self._leave_out(str(path), "it names no input of the model")
            else:
                found.append(self._sample(record, source))
        return found

    def _loose(self, name: str, value: Any, source: str, number: int | None) -> Found:
        if not name:
            raise UsageError(
                f"--inputs: {source} is not named after an input; rename it, or write "
                f"NAME={source}; {self.names.description}"
            )
        return [] if self._is_expected(name) else [LooseValue(name, value, source, number)]

    def _sample(self, record: Mapping[str, Any], source: str) -> Sample:
        if "inputs" not in self.names.inputs and isinstance(record.get("inputs"), Mapping):
            record = {**record, **record["inputs"]}  # as in {"inputs": {...}, "outputs": {...}}
            del record["inputs"]
        values, other_keys = self.names.by_input(record, source)
        if not values and self.names.required:
            raise UsageError(f"--inputs: {source} is empty; {self.names.description}")
        for key in other_keys:
            if not self._is_expected(key):
                self._leave_out(f"{key} in {source}", "the model has no such input")
        return Sample(values, source)

    def _names_input(self, record: Mapping[str, Any]) -> bool:
        return any(name in record for name in ("inputs", *self.names.inputs))

    def _is_expected(self, name: str) -> bool:
        is_expected = self.names.is_expected_output(name)
        if is_expected:
            self.expected_outputs[name] = None
        return is_expected

    def _leave_out(self, what: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(what)


def _listing(folder: Path) -> list[Path]:
    """With 2 before 10, and without what operating systems and editors leave behind."""

    def natural(path: Path) -> list[Any]:
        parts = re.split(r"([0-9]+)", path.name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    try:
        paths = sorted(folder.iterdir(), key=natural)
    except OSError as error:
        raise FileError(f"cannot read {folder}: {error.strerror}") from None
    litter = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
    return [path for path in paths if not path.name.startswith(".") and path.name not in litter]


def _only_value(record: Mapping[str, Any], name: str, source: str) -> Any:
    if name in record:
        return record[name]
    if len(record) != 1:
        raise UsageError(f"--inputs: {source} holds {len(record)} arrays, and none is named {name}")
    return next(iter(record.values()))


def _assembled(found: Found, folder: str = "") -> list[Sample]:
    """An input's only file completes each sample that lacks it. Other files make new samples."""
    samples = [each for each in found if isinstance(each, Sample)]
    by_input: dict[str, list[LooseValue]] = {}
    for each in found:
        if isinstance(each, LooseValue):
            by_input.setdefault(each.name, []).append(each)
    are_all_used = True
    for name, values in by_input.items():
        lacking = [sample for sample in samples if name not in sample] if len(values) == 1 else []
        for sample in lacking:
            sample[name] = values[0].value
        are_all_used &= bool(lacking)
    return samples if are_all_used else samples + _paired(list(by_input.values()), folder)


def _paired(columns: Sequence[list[LooseValue]], folder: str) -> list[Sample]:
    """The first file of each input makes the first sample, and so on."""
    longest = max(columns, key=len)
    for column in columns:
        numbers = [[value.number for value in each] for each in (longest, column)]
        is_numbered = None not in numbers[0] + numbers[1]
        is_unpaired = numbers[0] != numbers[1] if is_numbered else len(column) != len(longest)
        if len(column) > 1 and is_unpaired:
            raise UsageError(
                f"--inputs: the {len(longest)} files for {longest[0].name} do not pair up with the "
                f"{len(column)} for {column[0].name}; put each sample in a .npz or a folder"
            )
    samples = []
    for index, leading in enumerate(longest):
        row = [column[index if len(column) > 1 else 0] for column in columns]
        source = leading.source
        if len(longest) == 1 and len(row) > 1:
            source = folder or " and ".join(value.source for value in row)
        samples.append(Sample({value.name: value.value for value in row}, source))
    return samples
