"""What tests of every area share: models from text, ONNX Runtime as the oracle, and the command."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import onnxruntime

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_models"


def parse(graph, opset=18, ir_version=8, **domains):
    """A model from ONNX's text form of a graph, which functions may follow."""
    imports = ", ".join(f'"{name}" : {version}' for name, version in {"": opset, **domains}.items())
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {graph}")


def run(model, **feeds):
    """The outputs of a model or a model file in ONNX Runtime, with optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, feeds)


def command_line(*arguments):
    return [sys.executable, "-m", "padcli", *map(str, arguments)]


def environment(**extra):
    """This process's environment, without what would change the command's output."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "FORCE_COLOR"))}
    return {**kept, "PYTHONUTF8": "1", "COLUMNS": "80", **extra}


def padcli(*arguments, cwd=None, env=None, **options):
    """Run the command as a user would."""
    return subprocess.run(
        command_line(*arguments),
        cwd=cwd,
        env=environment(**(env or {})),
        capture_output=True,
        encoding="utf-8",
        check=False,
        timeout=120,
        **options,
    )
