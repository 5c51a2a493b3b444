"""Write docs/operators.md from the table of steps and the rules' docstrings.

python scripts/operator_table.py
"""

from __future__ import annotations

from pathlib import Path

from padcli._legalize import rules  # noqa: F401 (registers them)
from padcli._rewrite.rule import Rule, rules_for
from padcli._spec.causes import DTYPE, OPERATOR, Cause
from padcli._spec.caveats import Caveat
from padcli._spec.version_table import NEWEST_OPSET, SUCCESSORS
from padcli._spec.versions import LOWEST_TARGET, STEPS, VERSIONS
from padcli._targets.onnxruntime import last_opsets_with_kernel

_NO_WAY_BELOW = {"Scan": 9}
PAGE = Path(__file__).parent.parent / "docs" / "operators.md"

_INTRODUCTION = f"""\
# Operators

<!-- Written by scripts/operator_table.py. Edit the code, then run that script. -->

Every operator of the default domain, up to opset {NEWEST_OPSET}. A conversion refuses any other.

- **Versions** are the opsets at which the operator changed. A version in bold takes a rewrite on
  the way up; the other steps leave the node as it is.
- **Upgrade** says what each rewrite does. [upgrade.md](upgrade.md) has the rules for whole models.
- **Lowest** is the lowest opset that a downgrade can reach. A node that uses a later feature may
  stop above it.
- **Downgrade** says what is done, or required, on the way down. An expansion replaces the
  operator below its first version, for a target that lacks it, or with `--lower`.
- *May warn* lists the [caveats](caveats.md) that a rewrite can have. A node gets only those that
  its attributes, types and shapes leave possible.

| Operator | Versions | Upgrade | Lowest | Downgrade |
|---|---|---|---|---|
"""


def _versions(op: str) -> str:
    rewritten = {step.new for step in STEPS[op] if step.needs_rule_up}
    return ", ".join(f"**{v}**" if v in rewritten else str(v) for v in VERSIONS[op])


def _summary(rule: Rule) -> str:
    summary = (rule.rewrite.__doc__ or "").strip().splitlines()[0]
    keys = [f"`{caveat.key}`" for caveat in Caveat if caveat in rule.caveats]
    return f"{summary} *May warn:* {', '.join(keys)}." if keys else summary


def _upgrade(op: str) -> str:
    notes = [
        f"To {step.new}: {_summary(rule)}"
        for step in STEPS[op]
        for rule in rules_for(op, Cause("step up", step.new))
    ]
    if op in SUCCESSORS:
        notes.append(f"It does not exist from opset {VERSIONS[op][-1]}.")
    if last := last_opsets_with_kernel().get(op):
        notes.append(f"ONNX Runtime runs it up to opset {last}.")
    return "<br>".join(notes)


def lowest_opset(op: str) -> int:
    reached = [rule.lowest_opset for rule in rules_for(op, OPERATOR)]
    return max(LOWEST_TARGET, min(reached, default=_NO_WAY_BELOW.get(op, VERSIONS[op][0])))


def _downgrade(op: str) -> str:
    expansions = rules_for(op, OPERATOR)
    notes = [
        f"Below {step.new}: {_summary(rule)}"
        for step in reversed(STEPS[op])
        for rule in rules_for(op, Cause("step down", step.new))
        if not any(rule.rewrite is expansion.rewrite for expansion in expansions)
    ]
    notes += [f"Expansion: {_summary(rule)}" for rule in expansions]
    notes += [f"Missing types: {_summary(rule)}" for rule in rules_for(op, DTYPE) if op in rule.ops]
    return "<br>".join(notes)


def _row(op: str) -> str:
    cells = (op, _versions(op), _upgrade(op), str(lowest_opset(op)), _downgrade(op))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page() -> str:
    return _INTRODUCTION + "".join(map(_row, VERSIONS))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
