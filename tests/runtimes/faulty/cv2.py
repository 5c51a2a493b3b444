"""A stand-in for OpenCV with planted faults, so that the right node to blame is known.

It runs ONNX Runtime, after looking for operators' names in the file's bytes.
"""

import os
import struct
import time
import types

import onnxruntime

__version__ = "5.9"


class Net:
    def __init__(self, path):
        with open(path, "rb") as file:
            model = file.read()
        if b"Softsign" in model:
            os.abort()
        if b"Softplus" in model:
            time.sleep(600)
        if b"Cosh" in model:
            raise RuntimeError("no layer\nfor Cosh")
        if b"Relu" in model and b"Sqrt" in model:  # as a wrong fusion would
            model = model.replace(b"Sqrt", b"Atan")
        model = model.replace(b"Tanh", b"Atan")
        # Not a fault: this constant is one part in 8,000 larger, as another kernel's rounding is.
        model = model.replace(struct.pack("<f", 1.25), struct.pack("<f", 1.25 * (1 + 2**-13)))
        self.session = onnxruntime.InferenceSession(model)
        self.feeds = {}

    def setInput(self, value, name):
        self.feeds[name] = value

    def forward(self, names):
        return self.session.run(names, self.feeds)


dnn = types.SimpleNamespace(readNetFromONNX=Net)
