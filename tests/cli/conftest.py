import shutil

import pytest

from tests.support import SAMPLES


@pytest.fixture
def project(tmp_path):
    """A repository with model.onnx, and all the samples under models/."""
    (tmp_path / ".git").mkdir()
    shutil.copytree(
        SAMPLES, tmp_path / "models", ignore=shutil.ignore_patterns("*.py", "*.*.onnx", "__*")
    )
    shutil.copy(SAMPLES / "cnn_opset10.onnx", tmp_path / "model.onnx")
    return tmp_path
