"""What to try after the runtime has refused a set of inputs, going by its message."""

from __future__ import annotations

import re
from dataclasses import replace

from padcli._verify.inputs.sizes import Sizes
from padcli._verify.inputs.spec import InputSpec

_NEGATIVE_INDEX = re.compile(r"idx=(-\d+) must be within the inclusive range")
_INDEX_RANGE = re.compile(r"range \[-?\d+, ?(\d+)\]")
_BAD_INDEX = re.compile(r"(?i)ind(ex|ices)|out of (data )?(range|bounds)|sequence_lens")
_BAD_VALUE = re.compile(r"(?i)by zero|stod|stoll|negative|invalid value")
_NUMBER = re.compile(r"(?<![\w./-])\d{1,5}(?![\w/]|\.\d)")
_MAX_SUGGESTIONS = 6


def error_kind(error: str) -> str:
    return re.sub(r"-?\d+", "", error)


def other_values(spec: InputSpec, error: str, times_seen: int) -> list[InputSpec]:
    """The same sizes with other values, if the error may be about values."""
    others = []
    if spec.overrides_defaults:
        others.append(replace(spec, overrides_defaults=False))
    if (found := _NEGATIVE_INDEX.search(error)) and spec.below and times_seen <= 4:
        others.append(replace(spec, shift=spec.shift - int(found[1])))  # the model subtracts
    if found := _INDEX_RANGE.search(error):
        rows = int(found[1]) + 1
        others.append(replace(spec, below=min(rows, spec.below or rows)))
    if _BAD_INDEX.search(error):
        others.append(replace(spec, below=1 if spec.below else 2))
    if _BAD_VALUE.search(error) and times_seen == 1:
        others.append(replace(spec, positive_only=True))
    return others


def sizes_in_error(sizes: Sizes, error: str) -> list[Sizes]:
    """For operators without a shape rule: an error tends to name the size given and one wanted."""
    words = error.rpartition("Status Message:")[2]
    numbers = list(dict.fromkeys(int(number) for number in reversed(_NUMBER.findall(words))))
    suggested = []
    for given in (number for number in numbers if number in sizes.values()):
        for wanted in (number for number in numbers if number not in (0, given)):
            suggested.append({label: wanted if n == given else n for label, n in sizes.items()})
    return sorted(suggested, key=lambda each: 1 in each.values())[:_MAX_SUGGESTIONS]
