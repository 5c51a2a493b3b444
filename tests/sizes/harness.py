"""Random models on free sizes, and ONNX Runtime to say what their sizes really are."""

import itertools
import re

import numpy as np
import onnx
import onnxruntime

from padcli._analysis.analysis import Analysis
from padcli._analysis.symbolic import Assumptions, infer_sizes
from padcli._ir.dim import evaluate, lower_bound, variables
from padcli._ir.from_proto import index_model
from tests.support import parse

END = 2**63 - 1


def ints(*numbers):
    """The right-hand side of a line that makes an int64 vector."""
    return f"Constant<value=int64[{len(numbers)}] {{{','.join(map(str, numbers))}}}>()"


def model_of(inputs, lines, outputs, opset=18, functions=""):
    """Outputs have no declared type. In a line, `[1,2]` or `#1` as an operand is a constant."""
    constants = {}

    def constant(match):
        text = match.group().replace(" ", "")
        return constants.setdefault(text, f"c{len(constants)}")

    body = re.sub(r"(?<=[(,] )\[[-\d, ]*\]|(?<=\()\[[-\d, ]*\]|#-?\d+", constant, lines)
    head = ""
    for text, name in constants.items():
        if text.startswith("#"):
            head += f"{name} = Constant<value=int64 {{{text[1:]}}}>()\n"
        else:
            head += f"{name} = {ints(*filter(None, text[1:-1].split(',')))}\n"
    results = ", ".join(f"float {name}" for name in outputs)
    domains = {name: 1 for name in ("local", "com.microsoft") if f"{name}." in lines}
    graph = f"g ({inputs}) => ({results}) {{ {head} {body} }} {functions}"
    model = parse(graph, opset, 10, **domains)
    for info in model.graph.output:
        info.ClearField("type")
    return model


def runner(model):
    """A function from feeds to outputs, or to None where ONNX Runtime refuses them."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = False  # it would trust the names of sizes
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    state = onnxruntime.capi.onnxruntime_pybind11_state

    def run(feeds):
        try:
            return session.run(None, feeds)
        except (state.Fail, state.InvalidArgument, state.RuntimeException):
            return None

    return run


def feeds_for(model, choices):
    """Inputs for each combination of sizes. Axes of one name get one size."""
    declared = {i.name: i.type.tensor_type for i in model.graph.input}
    names = sorted({d.dim_param for t in declared.values() for d in t.shape.dim} - {""})
    for picked in itertools.product(choices, repeat=len(names)):
        size_of, feeds = dict(zip(names, picked, strict=True)), {}
        for name, tensor in declared.items():
            shape = [size_of.get(d.dim_param, d.dim_value) for d in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feeds[name] = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)
        yield feeds


def analysed(model, assumptions=None):
    graph = index_model(model)
    Analysis().run(graph)
    return graph.main, infer_sizes(graph.main, assumptions or Assumptions())


def check_against_runtime(model, choices, assumptions=None):
    """Each output's symbolic shape and elements must be the real ones.

    Returns the number of runs that succeeded, and whether input sizes alone decide all.
    """
    run, (graph, sizes) = runner(model), analysed(model, assumptions)
    given = {size for value in graph.inputs for size in sizes.shape(value)}
    runs, is_decided = 0, True
    for feeds in feeds_for(model, choices):
        if (results := run(feeds)) is None:
            continue
        runs += 1
        values = {}
        arrays = [*feeds.values(), *results]
        for value, array in zip([*graph.inputs, *graph.outputs], arrays, strict=True):
            dims, elements = sizes.shape(value), sizes.elements(value)
            is_decided &= dims is not None
            pairs = [] if dims is None else list(zip(dims, array.shape, strict=True))
            if elements is not None:
                pairs += zip(elements.flat, map(int, array.flat), strict=True)
            for claimed, real in pairs:
                if variables(claimed) == [claimed]:
                    values.setdefault(claimed, real)
                is_decided &= given.issuperset(variables(claimed))
                where = value.name, claimed, {name: a.shape for name, a in feeds.items()}
                assert evaluate(claimed, values) in (real, None), where
                assert lower_bound(claimed) <= real, where
    return runs, is_decided
