"""Fold, convert and verify ONNX models."""
