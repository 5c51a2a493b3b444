"""Values that rules derive from others: made once, and shared by every node that needs them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from onnx import SparseTensorProto, TensorProto

from padcli._io.tensors import from_array
from padcli._io.weights import LARGE
from padcli._ir import edit
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._rewrite.rewriter import Rewriter
from padcli._spec.dtypes import Array, numpy_dtype, stored_size

_MAX_TRIAL_ELEMENTS = 1 << 16


def recall(b: Rewriter, key: object) -> Value | None:
    value = b.derived.get(key)
    return value if value is not None and value.is_defined else None


def remember(b: Rewriter, key: object, value: Value) -> Value:
    b.model.journal.put(b.derived, key, value)
    return value


def derived_weights(
    b: Rewriter, key: object, dtype: int, shape: Sequence[int], compute: Callable[[], Array]
) -> Value:
    """A constant that `compute` gives, at most once for a `key`. A large one goes to disk."""
    root = b.node.graph.root
    is_initializer = root.takes_initializers and stored_size(dtype, math.prod(shape)) >= LARGE
    key = (key, root if is_initializer else b.node.graph)
    if known := recall(b, key):
        return known
    if is_initializer and b.is_trial and math.prod(shape) > _MAX_TRIAL_ELEMENTS:
        return remember(b, key, _stand_in(b, dtype, shape))
    array = compute().astype(numpy_dtype(dtype), copy=False).reshape(shape)
    if not is_initializer:
        return remember(b, key, b.shared_constant(array))
    value = _new_weights(b)
    edit.set_initializer(value, from_array(array, weights=b.model.weights))
    return remember(b, key, value)


def _new_weights(b: Rewriter) -> Value:
    stem = next((value.name for value in b.node.outputs if value), b.node.op)
    value = edit.new_value(b.node.graph.root, f"{stem}_weights")
    b.release([value])
    return value


def _stand_in(b: Rewriter, dtype: int, shape: Sequence[int]) -> Value:
    """A constant of zeros that takes no room, for a trial that is going to be undone."""
    value, no_values = _new_weights(b), TensorProto(data_type=dtype, dims=[0])
    b.model.journal.set(value, "initializer", SparseTensorProto(values=no_values, dims=shape))
    value.fact = tensor_type(dtype, tuple(shape))
    return value


@contextlib.contextmanager
def beside(b: Rewriter, node: Node) -> Iterator[None]:
    """Add nodes before another node, in its opset."""
    home, opset = b.node, b.opset
    b.at(node)
    try:
        yield
    finally:
        b.at(home).opset = opset


def replace_node(b: Rewriter, node: Node, result: Value) -> None:
    """Drop any node whose output equals `result`. Unlike `Rewriter.bypass`, it can be undone."""
    output = node.output
    b.erase(node)
    if output.keeps_name:
        with beside(b, node):
            b.add("Identity", result, into=output)
        return
    for consumer in list(output.consumers):
        edit.replace_input(consumer, output, result)
