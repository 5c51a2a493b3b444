"""Values pass between padcli and a worker unchanged."""

import io
import json

import numpy as np
import pytest

from padcli._runtimes.workers.serve import read_value, write_value

ARRAYS = {
    "scalar": np.array(-0.0, np.float32),
    "empty": np.zeros((2, 0, 3), np.int64),
    "bool": np.array([True, False, True]),
    "transposed": np.arange(6, dtype=np.float16).reshape(2, 3).T,
    "strided": np.arange(10, dtype=np.uint32)[::3],
    "broadcast": np.broadcast_to(np.float64("nan"), (2, 2)),
    "big-endian": np.array([1, 256], ">i4"),
    "complex": np.array([1 + 2j], np.complex64),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_is_read_back_bit_for_bit(name):
    stream = io.BytesIO()
    entries = json.loads(json.dumps(write_value([*ARRAYS.values()], stream)))
    back, array = read_value(entries[list(ARRAYS).index(name)], stream), ARRAYS[name]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_a_file_that_is_cut_short_is_an_error():
    stream = io.BytesIO()
    entry = write_value(np.arange(4), stream)
    with pytest.raises(OSError, match="cut short"):
        read_value(entry, io.BytesIO(stream.getvalue()[:-1]))
