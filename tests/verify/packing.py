"""Cheap verifications: in one worker process for all tests, and many small pairs as one."""

import atexit
import contextlib
import functools
from typing import NamedTuple
from unittest import mock

import numpy as np
from onnx import ModelProto, compose

import padcli
from padcli._runtimes.runtime import installed_runtime
from tests.verify.pairs import pair


class Case(NamedTuple):
    """Two models, and the one set of inputs to compare them on."""

    a: ModelProto
    b: ModelProto
    feeds: dict


def case(text, opset=18, **feeds):
    """A feed is an array, or a list of floats."""
    arrays = {name: np.float32(v) if isinstance(v, list) else v for name, v in feeds.items()}
    return Case(*pair(text, opset, ir_version=10), arrays)


@functools.cache
def _worker():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(installed_runtime(padcli.VerifyOptions(), 0))


def shared_worker():
    """In this context, verification starts no process. The worker has the default options."""
    return mock.patch(
        "padcli._verify.installed_runtime", return_value=contextlib.nullcontext(_worker())
    )


def verify_pair(models, strict=False, **options):
    with shared_worker():
        return padcli.verify(*models, padcli.VerifyOptions(**options), strict=strict)


def verify(one, **options):
    """Without feeds, the inputs are generated."""
    inputs = [one.feeds] if one.feeds else []
    return verify_pair((one.a, one.b), inputs=inputs, **options)


def packed(cases):
    """The cases side by side. The value `y` of the case `name` becomes `name/y`."""
    models, feeds = [ModelProto(), ModelProto()], {}
    for name, one in cases.items():
        feeds |= {f"{name}/{key}": array for key, array in one.feeds.items()}
        for whole, part in zip(models, (one.a, one.b), strict=True):
            whole.ir_version = part.ir_version
            if not whole.opset_import:
                whole.opset_import.extend(part.opset_import)
            assert whole.opset_import == part.opset_import
            whole.graph.MergeFrom(compose.add_prefix_graph(part.graph, f"{name}/"))
    return Case(*models, feeds)


def output(report, name):
    """The report's row for the output `y` of a packed case."""
    return next(row for row in report.outputs if row.name == f"{name}/y")
