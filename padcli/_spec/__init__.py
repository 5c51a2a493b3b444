"""ONNX as data: element types, operator versions, schemas and operator traits."""
