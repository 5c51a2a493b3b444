"""Decide which bytes of a model go into its own file and which into a data file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto

from padcli._io import limits
from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import Held, model_tensors
from padcli._io.restore_weights import Pieces, embedded_pieces, materialised, point_at, raw_blob
from padcli._io.shape_operands import Readers, shape_operands
from padcli._io.tensor_checks import tensor_label
from padcli._io.tensors import to_array, typed_field
from padcli._io.text_formats import as_text
from padcli._io.weights import FIXED_WIDTH_FIELDS, LARGE, Blob, Weights
from padcli._spec.dtypes import DATA_TYPES, pack
from padcli.errors import UsageError

# ONNX advises page-aligned offsets so that runtimes can map the data; Windows maps at 64 KiB,
# which is worth its padding only for big tensors.
_PAGE, _WINDOWS_GRANULE, _BIG = 4096, 65536, 1 << 20


@dataclass(frozen=True)
class Layout:
    """The bytes of the model file and of its data file, in order."""

    model: Pieces
    data: Pieces  # empty without a data file

    @property
    def size(self) -> int:
        return sum(map(len, self.model + self.data))


def lay_out(
    model: ModelFile, data_name: str, external: bool | None, text_form: str | None
) -> Layout:
    """With `external` None, data stays where it was, unless the file would pass 2 GB."""
    if text_form:
        if external or model.size > limits.MAX_MESSAGE_BYTES:
            raise UsageError("a text form cannot have external data; name the output *.onnx")
        return Layout([as_text(materialised(model.proto, model.weights), text_form)], [])
    if not external:
        layout = _keeping_layout(model, data_name) if external is None else _one_file(model)
        size = sum(map(len, layout.model))
        if size <= limits.MAX_MESSAGE_BYTES:
            return layout
        if external is False:
            raise UsageError(
                f"the model has {size:,} bytes, and one ONNX file holds at most 2 GB; "
                "drop --no-external-data"
            )
    return _with_data_file(model, data_name, move_all=True)


def _keeping_layout(model: ModelFile, data_name: str) -> Layout:
    return (
        _with_data_file(model, data_name, move_all=False) if model.data_files else _one_file(model)
    )


def _one_file(model: ModelFile) -> Layout:
    skeleton = model.proto.SerializeToString()
    if model.path and model.is_binary_file and not model.data_files and skeleton == model.as_loaded:
        source = model.weights.source(model.path)
        return Layout([Blob(source, 0, source.size)], [])
    return Layout(embedded_pieces(skeleton, model.weights), [])


def _with_data_file(model: ModelFile, data_name: str, move_all: bool) -> Layout:
    proto, weights = ModelProto.FromString(model.proto.SerializeToString()), model.weights
    data: Pieces = []
    offsets: dict[Blob, int] = {}  # tied weights share their bytes, here as in the input
    end = 0
    for tensor, holder in _movable_tensors(proto):
        if move_all and not isinstance(holder, SparseTensorProto):
            _spill_if_large(tensor, weights)
        blob = weights.blob(tensor)
        if blob is None or not (move_all or blob.was_external or blob.source.is_scratch):
            continue
        if blob.field not in FIXED_WIDTH_FIELDS and tensor.data_type not in DATA_TYPES:
            continue
        blob = raw_blob(tensor, blob, weights)
        if blob not in offsets:
            gap = -end % (_WINDOWS_GRANULE if blob.length >= _BIG else _PAGE)
            data += [bytes(gap), blob]
            offsets[blob], end = end + gap, end + gap + blob.length
        point_at(tensor, data_name, offsets[blob], blob.length)
    return Layout(embedded_pieces(proto.SerializeToString(), weights), data)


def _movable_tensors(proto: ModelProto) -> Iterator[Held]:
    """All but those that shape inference may read."""
    operands = shape_operands(proto)
    for tensor, holder in model_tensors(proto):
        # The attribute of a call may become a Constant in the function.
        is_argument = isinstance(holder, NodeProto) and holder.op_type != "Constant"
        if is_argument and tensor.data_type == TensorProto.INT64:
            continue
        if tensor_label(tensor, holder) not in operands:
            yield tensor, holder


def external_operands(model: ModelFile) -> Readers:
    """The operands that shape inference must read, and that the file holds as external data."""
    operands = shape_operands(model.proto) if model.external_tensors else {}
    return {name: node for name, node in operands.items() if name in model.external_tensors}


def changes_layout(model: ModelFile, external: bool | None) -> bool:
    """Whether saving an unedited model would move a tensor into its file or out of it."""
    if external is False:
        return bool(model.data_files)
    if external:
        blobs = (model.weights.blob(tensor) for tensor, _ in _movable_tensors(model.proto))
        if any(blob and not blob.was_external for blob in blobs):
            return True
    return bool(external_operands(model))


def _spill_if_large(tensor: TensorProto, weights: Weights) -> None:
    """Typed fields from a text form or from memory are not stubs yet."""
    dtype = tensor.data_type
    readable = dtype in DATA_TYPES and dtype != TensorProto.STRING
    if tensor.data_location or not readable or tensor.ByteSize() < LARGE:
        return
    raw = pack(to_array(tensor))
    if len(raw) >= LARGE:
        tensor.ClearField("raw_data")
        tensor.ClearField(typed_field(dtype))
        weights.attach(tensor, weights.spill([raw]))
