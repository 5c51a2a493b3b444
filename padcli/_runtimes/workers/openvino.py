"""The worker for OpenVINO, from release 2023.1."""

# mypy: disable-error-code="import-not-found,import-untyped"

from __future__ import annotations

import re
import sys
from typing import Any

_UNSUPPORTED = re.compile(r"No conversion rule|not implemented|unsupported|not supported", re.I)


class Worker:
    """One compiled model at a time. The public methods are the requests."""

    def start(self, provider: str | None, options: dict[str, str], libraries: list[str]) -> Any:
        # `import openvino` imports its converter, which reports each import to Intel. It goes on
        # without the converter, and the converter without its telemetry, if they do not import.
        blocked: Any = None
        sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = blocked
        import openvino

        self.core = openvino.Core()
        self.device = (provider or "CPU").upper()
        if provider:
            available = self.core.available_devices
            if self.device not in {*available, *(name.split(".")[0] for name in available)}:
                raise ValueError(f"--provider {provider} is not one of {', '.join(available)}")
        # By default a processor that has bfloat16 or float16 computes in it.
        exact = {"INFERENCE_PRECISION_HINT": "f32"} if self.device == "CPU" else {}
        self.properties = {**exact, **options}
        return {"version": openvino.get_version().split("-")[0], "provider": self.device}

    def load(self, path: str, outputs: list[str]) -> None:
        self.model: Any = None
        self.model = self.core.compile_model(path, self.device, self.properties)
        self.outputs = outputs

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        used = {name for port in self.model.inputs for name in port.get_names()}  # it drops others
        results = self.model({name: value for name, value in feeds.items() if name in used})
        return dict(zip(self.outputs, results.to_tuple()))

    def explain(self, message: str) -> tuple[str, str]:
        """The kind of an error, and its text without the places in C++ that it passed."""
        kind = "unsupported" if _UNSUPPORTED.search(message) else "failed"
        message = re.sub(r"(Exception from|Check '.*' failed at) \S+:\d+:(?=\s+\S)", "", message)
        message = re.sub(
            r"FrontEnd API failed with \w+:|Model wasn't fully converted\.", "", message
        )
        message = re.sub(r"(?s)To facilitate the conversion.*", "", message)
        # The node's whole signature, and the headings of a list that mostly has one item.
        message = re.sub(r"While validating node '.*|Shape inference input shapes.*", "", message)
        return kind, re.sub(r"Failed operations detailed log:|Summary:|\n-- ", " ", message)
