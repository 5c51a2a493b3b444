"""The child process that runs models. It is started by path, and imports nothing of padcli.

Requests and replies are pickles on its standard input and output. Results go to a file, so that
the parent holds only the two values that it is comparing.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

OUT_OF_MEMORY = 86  # exit status
_NUMPY_CANNOT_HOLD = ("bfloat16", "float8", "float6", "float4", "int4", "int2")


class Runtime:
    """One session of ONNX Runtime or onnx.reference. Its public methods are the requests."""

    def __init__(self, results: Path) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        self.ort = onnxruntime
        self.results = results
        self.session: Any = None
        self.readable: list[str] = []

    def check(self, provider: str, libraries: list[str]) -> str:
        """The provider's full name."""
        available = self.ort.get_available_providers()
        diff = [
            p
            for p in available
            if p.lower() in (provider.lower(), f"{provider.lower()}executionprovider")
        ]
        if not diff:
            raise ValueError(f"--provider {provider} is not one of {', '.join(available)}")
        self._options(libraries)
        return str(diff[0])

    def _options(self, libraries: list[str]) -> Any:
        options = self.ort.SessionOptions()
        options.log_severity_level = 4
        for library in libraries:
            options.register_custom_ops_library(library)
        return options

    def load(
        self, model: bytes, folder: str, optimise: bool, provider: str, libraries: list[str]
    ) -> None:
        self.session = None  # one model in memory at a time
        options = self._options(libraries)
        levels = self.ort.GraphOptimizationLevel
        options.graph_optimization_level = (
            levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
        )
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        for key, value in {
            "session.model_external_initializers_file_folder_path": folder,
            "session.disable_prepacking": "1",  # a packed weight is a second copy
            "session.intra_op.allow_spinning": "0",
        }.items():
            options.add_session_config_entry(key, value)
        session = self.ort.InferenceSession(model, options, providers=[provider], enable_fallback=0)
        if provider not in session.get_providers():
            raise RuntimeError(f"{provider} could not start")
        self.readable = [
            output.name
            for output in session.get_outputs()
            if not any(kind in output.type for kind in _NUMPY_CANNOT_HOLD)
        ]
        self.session = session

    def load_reference(self, model: bytes, folder: str) -> None:
        import onnx
        from onnx.external_data_helper import _get_all_tensors
        from onnx.reference import ReferenceEvaluator

        self.session = None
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

    def run(self, feeds: dict[str, Any]) -> dict[str, int]:
        """The offset of each output in the results file."""
        offsets = {}
        values = self.session.run(self.readable, feeds)
        with self.results.open("ab") as results:
            for name, value in zip(self.readable, values, strict=True):
                offsets[name] = results.tell()
                pickle.dump(value, results, protocol=5)
        return offsets


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    """The pipe closes when the parent ends, however it ends; then so do we, even mid-run."""
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), open(0, "rb") as stream:
        while True:
            requests.put(pickle.load(stream))
    os._exit(0)


def _watch_memory() -> None:
    """Stop before the system has to choose a process to kill."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
        most_pages = 0.85 * os.sysconf("SC_PHYS_PAGES")
        while True:
            resident, shared = Path("/proc/self/statm").read_text().split()[1:3]
            if int(resident) - int(shared) > most_pages:
                os._exit(OUT_OF_MEMORY)
            time.sleep(0.1)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not reach the replies
    warnings.simplefilter("ignore")
    import numpy  # noqa: F401 (before the listener, whose unpickling would race to import it)

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    threading.Thread(target=_watch_memory, daemon=True).start()
    runtime = Runtime(Path(sys.argv[1]))
    while True:
        method, arguments = requests.get()
        try:
            reply = "done", getattr(runtime, method)(*arguments)
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
        except OSError as error:
            reply = "halt", f"a temporary file could not be used: {error.strerror}"
        except Exception as error:  # noqa: BLE001 (the runtime's errors share no base class)
            reply = "failed", str(error) or type(error).__name__
        del arguments
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
