import numpy as np
import onnx
import pytest

from padcli._spec.dtypes import (
    DATA_TYPES,
    data_type_named,
    data_type_of,
    dtype_name,
    numpy_dtype,
    pack,
    stored_size,
    unpack,
)
from padcli.errors import UsageError
from tests.ops.oracles import tensor

STORED = [row for row in DATA_TYPES.values() if row.bits]


def test_codes_and_names_are_those_of_onnx():
    for name, code in onnx.TensorProto.DataType.items():
        if code in DATA_TYPES:
            assert dtype_name(code) == name.lower()
            assert numpy_dtype(code) == onnx.helper.tensor_dtype_to_np_dtype(code)
    for row in DATA_TYPES.values():
        assert data_type_of(numpy_dtype(row.code)) == data_type_named(row.name.upper()) == row


def test_unknown_types():
    assert dtype_name(99) == "type 99"
    with pytest.raises(UsageError, match="no element type"):
        data_type_of(np.dtype("datetime64[s]"))


@pytest.mark.parametrize("row", STORED, ids=lambda row: row.name)
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 5, 67])
def test_elements_fill_one_little_endian_number_from_its_low_bits(row, count):
    random, width = np.random.default_rng(count), numpy_dtype(row.code).itemsize
    codes = [int.from_bytes(random.bytes(width), "big") % (1 << row.bits) for _ in range(count)]
    in_memory = b"".join(code.to_bytes(width, "little") for code in codes)
    number = sum(code << (index * row.bits) for index, code in enumerate(codes))
    raw = number.to_bytes(stored_size(row.code, count), "little")
    assert bytes(pack(np.frombuffer(in_memory, numpy_dtype(row.code)))) == raw
    unpacked = unpack(raw, row.code, (1, count))
    assert (unpacked.dtype, unpacked.shape) == (numpy_dtype(row.code), (1, count))
    assert unpacked.tobytes() == in_memory


def test_pack_takes_any_layout():
    assert bytes(pack(tensor([1, -2, 3], "int4"))) == b"\xe1\x03"
    assert bytes(pack(np.array([[1, 2], [3, 4]], ">u2").T)) == b"\1\0\3\0\2\0\4\0"
    assert bytes(pack(np.array(7, np.int16))) == b"\7\0"
