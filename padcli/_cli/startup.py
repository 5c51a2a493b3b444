"""Set-up that suits a process of our own, and that a library must not do to its host."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import io
import os
import signal
import sys
from types import FrameType
from typing import Any

_PR_SET_PDEATHSIG = 1


def prepare_process() -> None:
    # The index is hundreds of thousands of live objects that the collector would scan in vain.
    gc.disable()
    # NumPy's BLAS starts a thread per core on import, and padcli multiplies no matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _unwind)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _unwind(number: int, frame: FrameType | None) -> None:
    """Leave through the `finally` blocks, which remove temporary files and end children."""
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit(128 + number)


def end_with_parent(parent: int) -> None:
    """Have a worker get SIGTERM when the process that started it dies, even of SIGKILL."""
    if sys.platform == "linux":
        import ctypes

        # The kernel sends it before anyone can see that the parent is dead.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() != parent:  # it died before we asked
            raise SystemExit(1)
    else:
        import threading

        threading.Thread(target=_watch_parent, daemon=True).start()


def _watch_parent() -> None:
    import _thread
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    _thread.interrupt_main(signal.SIGTERM)


def defer_onnx_package() -> None:
    """Import onnx's messages, and put off the package's `__init__` until more is asked of it.

    That `__init__` imports ml_dtypes, which can take longer than a whole fold, and which only
    models with narrow types need. Submodules import as usual; the first other attribute that
    is not a message runs the real `__init__`.
    """
    spec = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if spec is None or spec.loader is None or not spec.submodule_search_locations:
        return
    package, loader = importlib.util.module_from_spec(spec), spec.loader

    def finish_import(name: str) -> Any:
        if name.startswith("__") and name not in ("__version__", "__all__"):
            raise AttributeError(name)
        if importlib.util.find_spec(f"onnx.{name}"):
            return importlib.import_module(f"onnx.{name}")
        del package.__dict__["__getattr__"]
        loader.exec_module(package)
        return getattr(package, name)

    sys.modules["onnx"] = package
    try:
        names = vars(importlib.import_module("onnx.onnx_pb"))
        names = names | vars(importlib.import_module("onnx.onnx_data_pb"))  # sequences and maps
    except ImportError:  # a layout that we do not know: import it the ordinary way
        del sys.modules["onnx"]
        return
    package.__dict__.update({k: v for k, v in names.items() if k.endswith("Proto")})
    package.__dict__.update(IR_VERSION=names["IR_VERSION"], __getattr__=finish_import)
