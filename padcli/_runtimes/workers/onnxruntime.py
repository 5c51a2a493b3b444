"""The worker for ONNX Runtime, from release 1.10, and for onnx.reference."""

from __future__ import annotations

import collections
import json
import os
import re
from pathlib import Path
from typing import Any

_NUMPY_CANNOT_HOLD = ("bfloat16", "float8", "float6", "float4", "int4", "int2")
_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|Could not find an implementation|guarantees\* support|Unsupported model IR"
    r"|No Op registered for|MLDataType for: .* is not currently registered"
)


class Worker:
    """One session at a time. The public methods are the requests."""

    def start(self, provider: str | None, options: dict[str, str], libraries: list[str]) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(4)
        self.ort = onnxruntime
        self.provider = self._full_name(provider or "CPU")
        self.provider_options = options
        self.libraries = libraries
        self.session: Any = None
        self.readable: list[str] = []
        try:
            self._session_options()
        except Exception as error:  # noqa: BLE001 (the runtime's errors share no base class)
            raise ValueError(f"--custom-ops: {error}") from None
        return {"version": onnxruntime.__version__, "provider": self.provider}

    def _full_name(self, provider: str) -> str:
        available = self.ort.get_available_providers()
        for name in available:
            if name.lower() in (provider.lower(), f"{provider.lower()}executionprovider"):
                return str(name)
        raise ValueError(f"--provider {provider} is not one of {', '.join(available)}")

    def _session_options(self, profile: str | None = None) -> Any:
        options = self.ort.SessionOptions()
        if profile:  # it says where each node ran
            options.enable_profiling = True
            options.profile_file_prefix = profile
        options.log_severity_level = 4
        for library in self.libraries:
            options.register_custom_ops_library(library)
        return options

    def _lean_options(self, optimise: bool, profile: str | None) -> Any:
        """For padcli's own checks, which must not hold the weights twice."""
        options = self._session_options(profile)
        if not optimise:
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return options

    def load(self, path: str, outputs: list[str], profile: str | None = None) -> None:
        """With the default options, as a user's program does. That turns optimisations on."""
        self._open(path, self._session_options(profile))

    def load_file(self, path: str, optimise: bool, profile: str | None = None) -> None:
        self._open(path, self._lean_options(optimise, profile))

    def load_skeleton(
        self, path: str, folder: str, optimise: bool, profile: str | None = None
    ) -> None:
        """A model whose external data lies under `folder`, and not beside it."""
        options = self._lean_options(optimise, profile)
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        self._open(Path(path).read_bytes(), options)

    def _open(self, model: str | bytes, options: Any) -> None:
        self.session = None  # one model in memory at a time
        session = self.ort.InferenceSession(
            model,
            options,
            providers=[self.provider],
            provider_options=[self.provider_options],
            enable_fallback=0,
        )
        session.disable_fallback()  # older releases ignore the keyword
        if self.provider not in session.get_providers():
            raise RuntimeError(f"{self.provider} could not start")
        self.readable = [
            output.name
            for output in session.get_outputs()
            if not any(kind in output.type for kind in _NUMPY_CANNOT_HOLD)
        ]
        self.session = session

    def load_reference(self, path: str, folder: str) -> None:
        import onnx
        from onnx.external_data_helper import _get_all_tensors
        from onnx.reference import ReferenceEvaluator

        self.session = None
        model = Path(path).read_bytes()
        try:  # ONNX Runtime checks the declared dtypes as it loads; the reference does not
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
        except Exception as error:  # any other fault is no reason not to run
            if "elem type differs" in str(error):
                raise
        proto = onnx.ModelProto.FromString(model)
        for tensor in _get_all_tensors(proto):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                where = {entry.key: entry.value for entry in tensor.external_data}
                with Path(folder, where["location"]).open("rb") as data:
                    data.seek(int(where["offset"]))
                    tensor.raw_data = data.read(int(where["length"]))
                tensor.ClearField("data_location")
        self.readable = [output.name for output in proto.graph.output]
        self.session = ReferenceEvaluator(proto)

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        if not self.readable:  # an empty list would ask for all outputs
            return {}
        return dict(zip(self.readable, self.session.run(self.readable, feeds)))

    def placement(self) -> dict[str, int]:
        """How many nodes each provider ran since `load`. A group that it compiled is one node."""
        events = json.loads(
            Path(self.session.end_profiling()).read_bytes().decode(errors="replace")
        )
        nodes = {
            (event["name"], event["args"]["provider"])
            for event in events
            if "provider" in event.get("args", {})
        }
        return dict(collections.Counter(provider for _, provider in nodes))

    def explain(self, message: str) -> tuple[str, str]:
        """The kind of an error, and its text without status codes and places in C++."""
        kind = "unsupported" if _UNSUPPORTED.search(message) else "failed"
        if "is not a registered function/op" in message:
            kind = "custom_op"
        message = re.sub(
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned ", "", message
        )
        message = re.sub(r"Load model from .*? failed: ?", "", message)
        return kind, re.sub(r"\S+\.(cc|h|cpp):\d+ (.*?\) (const )?(\[with .*?\] )?)?", "", message)
