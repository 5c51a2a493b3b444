"""Many small pairs as one, since each verification starts a process."""

from typing import NamedTuple

import numpy as np
from onnx import ModelProto, compose

import padcli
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


def verify(one, **options):
    """Without feeds, the inputs are generated."""
    inputs = [one.feeds] if one.feeds else []
    return padcli.verify(one.a, one.b, padcli.VerifyOptions(inputs=inputs, **options))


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
