"""The rules of docs/architecture.md."""

import ast
import runpy

import onnx
import pytest

from tests.support import ROOT, SAMPLES

LAYERS = [
    {"_cli"},
    {"_api"},
    {"_pipeline"},
    {"_fold", "_convert", "_verify"},
    {"_model", "ops"},
    {"_elements", "options", "errors", "reports", "_defaults", "_progress", "_version"},
]
SOURCES = sorted(p for p in (ROOT / "padcli").rglob("*.py") if not p.match("padcli/__*__.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for path in SOURCES:
        own = path.relative_to(ROOT / "padcli").parts[0].removesuffix(".py")
        for other in {n.split(".")[1] for n in imported(path) if n.startswith("padcli.")} - {own}:
            assert depth[other] > depth[own] or depth[other] == len(LAYERS) - 1, (path, other)


def test_the_independent_checks_make_no_result():
    others = ("onnxruntime", "onnx.reference", "onnx.version_converter")
    users = {p.name for p in SOURCES if any(name.startswith(others) for name in imported(p))}
    assert users == {"worker.py"}


BUILDER = runpy.run_path(str(SAMPLES / "build.py"))


@pytest.mark.parametrize("name", BUILDER["SAMPLES"])
def test_the_samples_are_valid_and_what_their_script_builds(name):
    stored, built = onnx.load(SAMPLES / f"{name}.onnx"), BUILDER["build"](name)
    onnx.checker.check_model(stored, full_check=True)
    assert onnx.printer.to_text(stored) == onnx.printer.to_text(built)
