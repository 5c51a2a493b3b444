"""The import rules of docs/architecture.md."""

import ast
import runpy

import onnx
import pytest

from tests.support import ROOT, SAMPLES

SHARED = {"errors", "options", "reports", "_defaults", "_options", "_progress", "_toml", "_version"}
IR = {"_spec", "_io", "_ir"}
ANALYSIS = {*IR, "ops", "_analysis"}
REWRITE = {*ANALYSIS, "_rewrite", "_targets"}
PASSES = {*REWRITE, "_runtimes", "_fold", "_legalize", "_verify"}
MAY_IMPORT = {
    **{name: set() for name in SHARED},
    "_spec": set(),
    "ops": {"_spec"},
    "_io": {"_spec"},
    "_ir": IR,
    "_analysis": ANALYSIS,
    "_rewrite": ANALYSIS,
    "_targets": {"_ir", "_spec"},
    "_runtimes": {"_io", "_spec"},
    "_fold": REWRITE,
    "_legalize": REWRITE,
    "_verify": {*ANALYSIS, "_runtimes"},
    "_pipeline": PASSES,
    "_probe": PASSES,
    "_api": {*PASSES, "_pipeline"},
    "_cli": {*PASSES, "_pipeline", "_probe"},
}
PACKAGE = ROOT / "padcli"
SOURCES = sorted(p for p in PACKAGE.rglob("*.py") if not p.match("padcli/__*__.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_each_layer_imports_only_what_it_may():
    for path in SOURCES:
        own = layer_of(path)
        used = {name.split(".")[1] for name in imported(path) if name.startswith("padcli.")}
        assert used <= {own, *SHARED, *MAY_IMPORT[own]}, path


def test_only_workers_run_models_and_they_import_nothing_of_padcli():
    for path in SOURCES:
        is_worker = path.parent == PACKAGE / "_runtimes" / "workers"
        banned = ("padcli",) if is_worker else ("onnxruntime", "onnx.reference")
        banned += ("onnx.version_converter",)
        assert not [name for name in imported(path) if name.startswith(banned)], path


def test_only_the_ir_and_the_rewriter_edit_a_graph():
    editors = [p for p in SOURCES if any("padcli._ir.edit" in name for name in imported(p))]
    others = [path for path in editors if layer_of(path) not in ("_ir", "_rewrite")]
    assert others == [PACKAGE / "_verify/execute/seeds.py"]  # on the verifier's own copies


def test_only_the_command_line_prints():
    for path in SOURCES:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        assert layer_of(path) == "_cli" or "print" not in calls, path


def test_each_module_and_class_says_what_it_is():
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Module | ast.ClassDef):
                assert ast.get_docstring(node), (path, getattr(node, "name", ""))


BUILDER = runpy.run_path(str(SAMPLES / "build.py"))


@pytest.mark.parametrize("name", BUILDER["SAMPLES"])
def test_the_samples_are_valid_and_what_their_script_builds(name):
    stored, built = onnx.load(SAMPLES / f"{name}.onnx"), BUILDER["build"](name)
    onnx.checker.check_model(stored, full_check=True)
    assert onnx.printer.to_text(stored) == onnx.printer.to_text(built)
