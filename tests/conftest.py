import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest

from tests import old_onnx_parser, old_versions

if old_versions.is_before("onnx", "1.18"):
    old_onnx_parser.install()


def pytest_runtest_setup(item):
    if reason := old_versions.reason_to_skip(item.nodeid):
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if package := old_versions.too_new_for(error):
            pytest.skip(f"the model is too new for the installed {package}")
        raise
