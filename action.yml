name: padcli prepare
description: Fold ONNX models, convert them to the target's opset, and verify the results.

inputs:
  models:
    description: Files, folders or globs, one per line. Default is `models` in the settings file.
    default: ""
  opset:
    description: The opset that the target reads.
    default: ""
  target:
    description: The runtime to prepare for, as NAME or NAME@VERSION, or a target file.
    default: ""
  runtime-python:
    description: The Python or virtual environment that has the target's runtime, to verify in it.
    default: ""
  out-dir:
    description: Where the prepared models go. Default is beside their inputs.
    default: ""
  check:
    description: If "true", write no model, and fail if one is not already prepared.
    default: "false"
  junit:
    description: Where to write a JUnit report.
    default: ""
  args:
    description: More flags for `padcli prepare`, separated by white space.
    default: ""
  python-version:
    description: The Python to run padcli with. The job's own Python is left as it is.
    default: "3.12"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - shell: bash
      # Inputs go through the environment, so that none of them is read as shell code.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        MODELS: ${{ inputs.models }}
        OPSET: ${{ inputs.opset }}
        TARGET: ${{ inputs.target }}
        RUNTIME_PYTHON: ${{ inputs.runtime-python }}
        OUT_DIR: ${{ inputs.out-dir }}
        CHECK: ${{ inputs.check }}
        JUNIT: ${{ inputs.junit }}
        ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
