"""The worker for tract's Python binding."""

# mypy: disable-error-code="import-not-found,import-untyped"

from __future__ import annotations

import os
import re
from typing import Any

_UNSUPPORTED = re.compile(r"unimplemented|not implemented|unsupported|not supported", re.I)


class Worker:
    """One model at a time. The public methods are the requests.

    tract compiles a model for the types and shapes of its inputs, so that waits for a run.
    """

    def start(self, provider: str | None, options: dict[str, str], libraries: list[str]) -> Any:
        os.environ["RUST_BACKTRACE"] = "0"  # it would fill the messages
        import tract

        self.tract = tract
        return {"version": tract.version(), "provider": None}

    def load(self, path: str, outputs: list[str]) -> None:
        self.runnable: Any = None
        self.facts: list[str] | None = None
        self.parsed = self.tract.onnx().load(path)
        self.inputs = [self.parsed.input_name(i) for i in range(self.parsed.input_count())]
        self.path = path
        self.outputs = outputs

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        values = [feeds[name] for name in self.inputs]
        facts = [_fact(value) for value in values]
        if facts != self.facts:
            self._compile(facts)
        return dict(zip(self.outputs, [each.to_numpy() for each in self.runnable.run(values)]))

    def _compile(self, facts: list[str]) -> None:
        model = self.parsed or self.tract.onnx().load(self.path)
        self.parsed = self.runnable = self.facts = None  # compiling uses the parsed model up
        for index, fact in enumerate(facts):
            model.set_input_fact(index, fact)
        for index in range(model.output_count()):  # a declared size name would clash with a number
            model.set_output_fact(index, None)
        self.runnable = model.into_model().into_runnable()
        self.facts = facts

    def explain(self, message: str) -> tuple[str, str]:
        """The kind of an error, and its chain of causes on one line."""
        kind = "unsupported" if _UNSUPPORTED.search(message) else "failed"
        return kind, re.sub(r"\s*Caused by:\s*(0: )?|\n\s*\d+: ", ": ", message)


def _fact(value: Any) -> str:
    """A tensor's type as tract writes it: 1,3,224,224,f32."""
    dtype = "bool" if value.dtype.kind == "b" else f"{value.dtype.kind}{8 * value.itemsize}"
    return ",".join([*map(str, value.shape), dtype])
