"""The child's main loop, and the format of the values that pass between the two processes.

    python serve.py WORKER.py       answer requests with that file's Worker
    python serve.py --find MODULE   exit 0 if the module is installed

A request is a line of JSON on standard input, which names a method of the Worker and its
arguments. The reply is a line on standard output. An array's bytes go through a file, and its
dtype, shape and offset in the JSON. So the two sides need not have the same Python or NumPy, and
the parent reads only what it compares. (A .npy header takes longer to parse than most arrays do.)
"""

from __future__ import annotations

import contextlib
import importlib.util
import io
import json
import os
import queue
import runpy
import sys
import threading
import time
import warnings
from typing import Any, BinaryIO

OUT_OF_MEMORY, NOT_FOUND = 86, 87  # exit statuses
_NO_MEMORY = ("bad_alloc", "bad allocation", "failed to allocate", "out of memory")


def write_value(value: Any, stream: BinaryIO) -> Any:
    """Append the value's arrays to `stream`, and give the JSON that `read_value` takes."""
    import numpy as np

    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUS":  # these have no fixed bytes
        items = [write_value(item, stream) for item in value.ravel().tolist()]
        return {"strings": items, "shape": value.shape}
    if isinstance(value, np.ndarray):
        offset = stream.tell()
        stream.write(value.ravel().view(np.uint8).data)
        return {"offset": offset, "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, dict):
        return {"map": [[key, write_value(item, stream)] for key, item in value.items()]}
    if isinstance(value, list):
        return [write_value(item, stream) for item in value]
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return value  # None, a number or a string


def read_value(entry: Any, stream: io.BufferedIOBase) -> Any:
    import numpy as np

    if isinstance(entry, list):
        return [read_value(item, stream) for item in entry]
    if not isinstance(entry, dict):
        return entry
    if "strings" in entry:
        return np.array(read_value(entry["strings"], stream), object).reshape(entry["shape"])
    if "map" in entry:
        return {key: read_value(item, stream) for key, item in entry["map"]}
    if "bytes" in entry:
        return bytes.fromhex(entry["bytes"])
    stream.seek(entry["offset"])
    array = np.empty(entry["shape"], entry["dtype"])
    if stream.readinto(array.ravel().view(np.uint8).data) != array.nbytes:
        raise OSError("it is cut short")
    return array


def _run(worker: Any, feeds: dict[str, Any], feeds_file: str, results_file: str) -> dict[str, Any]:
    with open(feeds_file, "rb") as stream:
        values = {name: read_value(entry, stream) for name, entry in feeds.items()}
    results = worker.run(values)
    with open(results_file, "wb") as written:
        return {name: write_value(value, written) for name, value in results.items()}


def _run_each(worker: Any, runs: list[Any], feeds_file: str, results_file: str) -> list[Any]:
    replies: list[Any] = []
    with open(feeds_file, "rb") as stream, open(results_file, "wb") as written:
        for feeds in runs:
            values = {name: read_value(entry, stream) for name, entry in feeds.items()}
            try:
                results = worker.run(values)
            except Exception as error:  # noqa: BLE001 (a runtime's errors share no base class)
                replies.append(worker.explain(str(error))[1])
            else:
                replies.append({name: write_value(v, written) for name, v in results.items()})
    return replies


def _reply(worker: Any, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        if method == "run":
            return {"result": _run(worker, **arguments)}
        if method == "run_each":
            return {"result": _run_each(worker, **arguments)}
        return {"result": getattr(worker, method)(**arguments)}
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except Exception as error:  # noqa: BLE001 (a runtime's errors share no base class)
        said = str(error) or type(error).__name__
        if method == "start":
            kind = "import" if isinstance(error, (ImportError, OSError)) else "usage"
            return {"error": kind, "message": worker.explain(said)[1]}
        if isinstance(error, OSError):
            return {"error": "file", "message": error.strerror or said}
        kind, message = worker.explain(said)
        if any(words in said.lower() for words in _NO_MEMORY):
            kind = "memory"
        return {"error": kind, "message": message}


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes when the parent ends, however it ends; then so do we, even mid-run."""
    with contextlib.suppress(OSError), open(0, "rb") as stream:
        for line in stream:
            requests.put(line)
    os._exit(0)


def _watch_memory() -> None:
    """Stop before the system has to choose a process to kill."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    most_pages = 0.85 * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError):
        while True:
            with open("/proc/self/statm") as sizes:
                resident, shared = sizes.read().split()[1:3]
            if int(resident) - int(shared) > most_pages:
                os._exit(OUT_OF_MEMORY)
            time.sleep(0.1)


def _leave_no_core_file() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main() -> None:
    # The workers are named after the modules that they import, so this folder must not be searched.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    if sys.argv[1] == "--find":
        sys.exit(0 if importlib.util.find_spec(sys.argv[2]) else NOT_FOUND)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not reach the replies
    warnings.simplefilter("ignore")
    _leave_no_core_file()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    threading.Thread(target=_watch_memory, daemon=True).start()
    worker = runpy.run_path(sys.argv[1])["Worker"]()
    while True:
        request = json.loads(requests.get())
        replies.write(json.dumps(_reply(worker, request["method"], request["arguments"])) + "\n")
        replies.flush()


if __name__ == "__main__":
    main()
