"""Write docs/target-list.md from the target files and the rules' docstrings.

python scripts/target_table.py
"""

from __future__ import annotations

from pathlib import Path

from padcli._legalize import rules  # noqa: F401 (registers them)
from padcli._rewrite.rule import ANY_OP, all_rules, rules_for
from padcli._spec.causes import FORM, KERNEL, OPERATOR, RANK
from padcli._spec.versions import VERSIONS
from padcli._targets.catalog import load_profile, names
from padcli._targets.forms import FORMS
from padcli._targets.profile import Profile

PAGE = Path(__file__).parent.parent / "docs" / "target-list.md"

_INTRODUCTION = """\
# The list of targets

<!-- Written by scripts/target_table.py. Edit the target files, then run that script. -->

[Targets](targets.md) says how to use them. `padcli targets show NAME` prints all that one lacks.

- **Lacks** counts the operators, within the target's opset, that it has in no form. padcli expands
  those under **Expanded**, where the node's form allows.
- **Partly** counts those that it has only in some forms, dtypes, ranks or versions.

| Target | Opsets | IR | Lacks | Expanded | Partly | Obtained |
|---|---|--:|--:|--:|--:|---|
"""


def _row(profile: Profile) -> str:
    defined = [op for op, versions in VERSIONS.items() if versions[0] <= profile.opset]
    lacking = [op for op in defined if profile.lacks_operator(op)]
    expanded = [op for op in lacking if not all(r.after_steps for r in rules_for(op, OPERATOR))]
    partly = [op for op in profile.unsupported if not profile.lacks_operator(op)]
    how = f"Measured: {profile.source}" if profile.measured else f"Never run. From {profile.source}"
    opsets = f"{profile.min_opset} to {profile.opset}"
    counts = (len(lacking), len(expanded), len(partly))
    return _cells(f"`{profile.name}`", opsets, profile.ir_version or "", *counts, how)


def _cells(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |\n"


def _workarounds() -> str:
    rows = {
        ("Any" if rule.ops == (ANY_OP,) else ", ".join(rule.ops), rule.rewrite.__doc__ or ""): None
        for rule in all_rules()
        if rule.removes in (FORM, KERNEL, RANK)
    }
    return "".join(_cells(ops, text.strip().splitlines()[0]) for ops, text in sorted(rows))


def page() -> str:
    return (
        _INTRODUCTION
        + "".join(_row(load_profile(name)) for name in names())
        + "\n## Rewrites for a missing form, rank or dtype\n\n"
        + "These are tried before the operator's expansion, which [Operators](operators.md) gives."
        + "\n\n| Operators | Rewrite |\n|---|---|\n"
        + _workarounds()
        + "\n## Forms that a target file can name\n\n| `form` | Operators |\n|---|---|\n"
        + "".join(_cells(f"`{name}`", ", ".join(form.ops.split())) for name, form in FORMS.items())
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
