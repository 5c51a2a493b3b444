"""Write docs/operators.md from the table of steps and the adapters' docstrings.

python scripts/operator_table.py
"""

from __future__ import annotations

from pathlib import Path

from padcli._legalize import rules  # noqa: F401
from padcli._legalize.down.catalog import lowest_opset
from padcli._legalize.kernels import LAST_OPSET_WITH_KERNEL
from padcli._legalize.table import STEPS, VERSIONS
from padcli._legalize.up.registry import ADAPTERS
from padcli._legalize.versions import NEWEST_OPSET, SUCCESSORS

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
- **Downgrade** says what is done, or required, on the way down.

| Operator | Versions | Upgrade | Lowest | Downgrade |
|---|---|---|---|---|
"""


def _versions(op: str) -> str:
    rewritten = {step.new for step in STEPS[op] if step in ADAPTERS}
    return ", ".join(f"**{v}**" if v in rewritten else str(v) for v in VERSIONS[op])


def _upgrade(op: str) -> str:
    notes = [
        f"To {step.new}: {(ADAPTERS[step].rewrite.__doc__ or '').splitlines()[0]}"
        for step in STEPS[op]
        if step in ADAPTERS
    ]
    if op in SUCCESSORS:
        notes.append(f"It does not exist from opset {VERSIONS[op][-1]}.")
    if op in LAST_OPSET_WITH_KERNEL:
        notes.append(f"ONNX Runtime runs it up to opset {LAST_OPSET_WITH_KERNEL[op]}.")
    return "<br>".join(notes)


def _row(op: str) -> str:
    lowest, downgrade = lowest_opset(op)
    cells = (op, _versions(op), _upgrade(op), str(lowest), downgrade)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page() -> str:
    return _INTRODUCTION + "".join(map(_row, VERSIONS))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
