"""The worker for OpenCV's DNN module, 4.x and 5.x, on its default backend."""

# mypy: disable-error-code="import-not-found,import-untyped"

from __future__ import annotations

import re
from typing import Any

_UNSUPPORTED = re.compile(r"Can't create layer|not implemented|unsupported|not supported", re.I)


class Worker:
    """One network at a time. The public methods are the requests."""

    def start(self, provider: str | None, options: dict[str, str], libraries: list[str]) -> Any:
        import cv2

        self.cv2 = cv2
        self.has_only_floats = int(cv2.__version__.split(".")[0]) < 5
        return {"version": cv2.__version__, "provider": None}

    def load(self, path: str, outputs: list[str]) -> None:
        self.net: Any = None
        self.net = self.cv2.dnn.readNetFromONNX(path)
        self.outputs = outputs

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        import numpy as np

        for name, value in feeds.items():
            if self.has_only_floats:  # and no scalars
                value = np.atleast_1d(value).astype(np.float32)
            if np.ndim(value) == 3:  # the binding would take the last axis for an image's channels
                value = self.cv2.Mat(value, wrap_channels=False)
            self.net.setInput(value, name)
        return dict(zip(self.outputs, self.net.forward(self.outputs)))

    def explain(self, message: str) -> tuple[str, str]:
        """The kind of an error, and its text without the version, status and place in C++."""
        kind = "unsupported" if _UNSUPPORTED.search(message) else "failed"
        message = re.sub(r"OpenCV\(\S+\) \S+: error: \(-?\d+:([^)]*)\)", r"\1:", message)
        message = message.replace("Unspecified error:", "")
        return kind, re.sub(r"in function '[^']*'|\n>", " ", message)
