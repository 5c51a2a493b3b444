"""A second model that declares free a size that the first one fixes has to work at another."""

import pytest

import padcli
from tests.verify.pairs import pair


@pytest.mark.parametrize(
    ("shape", "verdict", "words"),
    [
        ("-1, 6", "pass", "also runs at n=2"),
        ("1, 6", "differ", "cannot be reshaped"),
        ("1, -1", "differ", "has the shape [1, 12]"),
    ],
)
def test_a_freed_batch_is_run(shape, verdict, words):
    models = pair(
        f"g (float[«1|n», 2, 3] x) => (float[«1|n», 6] y) <int64[2] shape = {{«1, 6|{shape}»}}> "
        "{ y = Reshape(x, shape) }"
    )
    report = padcli.verify(*models)
    assert report.verdict == verdict
    assert words in " ".join([report.reason, *report.notes])


def test_a_size_that_a_weight_fixes_is_free_in_name_only():
    models = pair("g (float[«1, 3|n, c»] x) => (float[«1|n», 2] y) { y = MatMul(x, w) }", w=(3, 2))
    assert padcli.verify(*models).verdict == "pass"
