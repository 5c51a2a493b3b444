"""The names and patterns of --forbid-op."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from onnx import defs

_ONNX = "ai.onnx"
# Domains whose operators the installed onnx does not list.
_OTHER_DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "ai.onnx.contrib")
_SIMILAR = 0.85  # a letter or two apart


def matches(pattern: str, qualified_op: str) -> bool:
    """In any letter case. A pattern may give the operator, its domain, or both."""
    domain, _, op = qualified_op.lower().rpartition(".")
    domain = domain or _ONNX
    pattern = pattern.lower().replace("::", ".")
    if pattern.startswith("onnx."):  # as PyTorch writes the default domain
        pattern = f"ai.{pattern}"
    return pattern == domain or fnmatchcase(op, pattern) or fnmatchcase(f"{domain}.{op}", pattern)


def misspellings(patterns: Iterable[str], present: Collection[str]) -> Iterator[str]:
    """A warning for each pattern that can never match. `present` is what the model holds."""
    standard = {f"{s.domain}.{s.name}".lstrip(".") for s in defs.get_all_schemas()}
    known = sorted({*standard, *present})
    for pattern in patterns:
        if not any(matches(pattern, op) for op in known):
            nearest = _meant(pattern.replace("::", "."), known, present)
            if nearest:
                yield f"--forbid-op: no known operator matches {pattern}; did you mean {nearest}?"


def _meant(pattern: str, known: list[str], present: Collection[str]) -> str | None:
    """None if the pattern may well name a custom operator that this model lacks."""
    domain, _, op = pattern.rpartition(".")
    if not domain:
        return _nearest(op, [name.rpartition(".")[2] for name in known])
    domains = sorted({name.rpartition(".")[0] or _ONNX for name in known}.union(_OTHER_DOMAINS))
    if pattern.lower() in domains:
        return None
    if domain.lower() not in map(str.lower, domains):
        similar = _nearest(domain, domains, _SIMILAR)
        return similar and f"{similar}.{op}"
    is_listed = domain.lower().startswith(_ONNX) and domain.lower() not in _OTHER_DOMAINS
    if is_listed:
        return _nearest(pattern.removeprefix(f"{_ONNX}.") if domain == _ONNX else pattern, known)
    siblings = [name.rpartition(".")[2] for name in present if matches(domain, name)]
    similar = _nearest(op, siblings, _SIMILAR)
    return similar and f"{domain}.{similar}"


def _nearest(word: str, choices: Iterable[str], cutoff: float = 0) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[found[0]] if found else None
