"""Pairs of models from one text, in which `«this|that»` marks where they differ."""

import re

import numpy as np
from onnx import numpy_helper

from tests.support import parse


def pair(text, opset=18, ir_version=8, **weights):
    """A weight is a shape, an array, or a list of two arrays."""
    models = []
    for side in (0, 1):
        own = re.sub(r"(?s)«(.*?)\|(.*?)»", rf"\{side + 1}", text)
        model = parse(own, opset[side] if isinstance(opset, tuple) else opset, ir_version)
        for seed, (name, weight) in enumerate(weights.items()):
            array = random(*weight, seed=seed) if isinstance(weight, tuple) else weight
            array = array[side] if isinstance(array, list) else array
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        models.append(model)
    return models


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def altered(array, index, by):
    copy = array.copy()
    copy[index] += by
    return [array, copy]
