"""What the tests cannot ask of the old onnx and ONNX Runtime in `make test-oldest`.

With the newest versions in constraints.txt, nothing here applies and no test is skipped.
"""

import re
from importlib import metadata

from tests.support import ROOT


def _numbers(version):
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_before(package, version):
    return _numbers(metadata.version(package)) < _numbers(version)


_PINNED = dict(re.findall(r"(?m)^(\S+)==([\d.]+);.*>=", (ROOT / "constraints.txt").read_text()))

# Errors by which an old release says that a test's model is too new for it.
_TOO_NEW = {
    "onnx": r"the installed onnx knows opsets up to",
    "onnxruntime": r"official support for domain|Unsupported model IR version",
}

# Tests whose oracle is wrong or missing in an old release: the package, why, and a pattern for the
# test's id.
_NEED_THE_PINNED = []


def reason_to_skip(test_id):
    for package, reason, pattern in _NEED_THE_PINNED:
        if re.search(pattern, test_id) and is_before(package, _PINNED[package]):
            return f"the old {package} {reason}"
    return None


def too_new_for(error):
    """The old package that refused a test's model, if that is what the error says."""
    for package, pattern in _TOO_NEW.items():
        if re.search(pattern, str(error)) and is_before(package, _PINNED[package]):
            return package
    return None
