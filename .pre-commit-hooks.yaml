- id: padcli-check
  name: padcli check
  description: Fail if an ONNX model is not folded, is at another opset, or fails a gate.
  entry: padcli prepare --check --require-tracked-data
  language: python
  files: '(?i)\.onnx$'
  require_serial: true
- id: padcli-prepare
  name: padcli prepare
  description: Fold and convert ONNX models in place, and verify the results.
  entry: padcli prepare --in-place --require-tracked-data
  language: python
  files: '(?i)\.onnx$'
  require_serial: true
