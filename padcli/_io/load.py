"""Open a model, from a file or from memory, without reading its weights."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, SparseTensorProto, TensorProto

from padcli._io import wire
from padcli._io.external import external_blob, external_path
from padcli._io.file_type import HEAD, identify
from padcli._io.limits import MAX_MESSAGE_BYTES, MAX_NESTED_SUBGRAPHS, TOO_DEEP
from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import model_tensors
from padcli._io.strip_weights import holds_data, parse_skeleton
from padcli._io.tensor_checks import check_declared_ranks, check_tensor, tensor_label
from padcli._io.text_formats import looks_like_text, parse_text
from padcli._io.weights import LARGE, Source, Weights
from padcli.errors import BadModelError, FileError, PadcliError, UsageError

_MAX_TO_GUESS_FROM = 1 << 28


@contextlib.contextmanager
def naming(label: object) -> Iterator[None]:
    """Say which file a complaint about a broken model is about."""
    try:
        yield
    except BadModelError as error:
        raise BadModelError(f"{label}: {error}") from None


@contextlib.contextmanager
def open_model(source: Path | ModelProto) -> Iterator[ModelFile]:
    """A message that is passed in is copied, never changed."""
    weights = Weights()
    try:
        yield (
            _from_file(source, weights)
            if isinstance(source, Path)
            else _from_message(source, weights)
        )
    except DecodeError as error:  # from the caller's work, which serialises and parses messages
        if "depth" not in str(error).lower():
            raise
        label = source if isinstance(source, Path) else "the model"
        raise BadModelError(f"{label}: once it is rewritten or inlined, {TOO_DEEP}") from None
    finally:
        weights.close()


def _from_message(message: ModelProto, weights: Weights) -> ModelFile:
    if not message.HasField("graph"):
        raise BadModelError("the model has no graph")
    proto = ModelProto()
    try:
        proto.CopyFrom(message)
        _link_tensors(proto, weights, None, spill=True)
        skeleton = proto.SerializeToString()
        # Parsed anew, since a message never gives back the memory of the data cleared from it.
        proto = ModelProto.FromString(skeleton)
    except (DecodeError, RecursionError):
        raise BadModelError(f"the model: {TOO_DEEP}") from None
    check_declared_ranks(proto)
    return ModelFile(proto, weights, skeleton)


def _from_file(path: Path, weights: Weights) -> ModelFile:
    _check_is_file(path)
    source = weights.source(path)
    head = source.read(0, min(HEAD, source.size))
    if what := identify(head):
        raise BadModelError(f"{path} is {what}")
    with naming(path):
        proto, is_binary = _parse(source, head, weights)
        external = _link_tensors(proto, weights, path.parent, spill=not is_binary)
        check_declared_ranks(proto)
    source.check_unchanged()
    return ModelFile(proto, weights, proto.SerializeToString(), path, is_binary, external)


def data_files_of(path: Path) -> list[Path]:
    """The data files that a model names, sound or not. Empty if `path` is no model."""
    if not os.path.isfile(path):
        return []
    with contextlib.closing(Weights()) as weights:
        try:
            source = weights.source(path)
            proto, _ = _parse(source, source.read(0, min(HEAD, source.size)), weights)
        except PadcliError:
            return []
        tensors = (tensor for tensor, _ in model_tensors(proto) if not weights.blob(tensor))
        external = (tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL)
        return list(dict.fromkeys(external_path(tensor, path.parent) for tensor in external))


def _check_is_file(path: Path) -> None:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        what = "is a link to a file that does not exist" if path.is_symlink() else "does not exist"
        raise FileError(f"{path} {what}") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    if stat.S_ISDIR(mode):
        if not os.access(path, os.R_OK | os.X_OK):
            raise FileError(f"cannot read the folder {path}: Permission denied")
        inside = sorted(path.glob("*.onnx"))
        if not inside:
            raise FileError(f"{path} is a folder that holds no .onnx file; name a model file")
        raise FileError(f"{path} is a folder; name a model file, such as {inside[0]}")
    if not stat.S_ISREG(mode):
        raise FileError(f"{path} is a pipe or a device; save the model as a file first")


def _parse(source: Source, head: bytes, weights: Weights) -> tuple[ModelProto, bool]:
    """The model, and whether the file is binary."""
    problem = "it is not an ONNX model: it has no graph"
    try:
        proto = parse_skeleton(source, weights)
        if proto.HasField("graph"):
            return proto, True
    except (wire.FramingError, DecodeError) as error:
        problem = "it is damaged, or not an ONNX model: protobuf cannot parse it"
        if (
            isinstance(error, wire.TruncatedError)
            and error.wanted_end > source.size
            and head.startswith(b"\x08")
        ):
            problem = (
                f"it is truncated: it has {source.size:,} bytes of at least "
                f"{error.wanted_end:,}; download or copy it again"
            )
        elif wire.subgraph_depth(source.read, source.size) > MAX_NESTED_SUBGRAPHS:
            problem = TOO_DEEP
    weights.blobs.clear()
    if looks_like_text(head) and source.size <= MAX_MESSAGE_BYTES:
        proto = parse_text(source.read(0, source.size))
        if proto.HasField("graph"):
            return proto, False
        problem = "it is text, but not an ONNX model: it has no graph"
    elif source.size < _MAX_TO_GUESS_FROM and _is_lone_tensor(source):
        problem = "it is a lone tensor, not a model; to verify with it, pass it to --inputs"
    raise BadModelError(problem)


def _is_lone_tensor(source: Source) -> bool:
    try:
        tensor = TensorProto.FromString(source.read(0, source.size))
        check_tensor(tensor)
    except (DecodeError, BadModelError):
        return False
    return holds_data(tensor)


def _link_tensors(
    proto: ModelProto, weights: Weights, folder: Path | None, spill: bool
) -> frozenset[str]:
    """Check each tensor, and turn references to external data into stubs. Returns their names."""
    external = set()
    for tensor, holder in model_tensors(proto):
        blob = weights.blob(tensor)
        is_sparse = isinstance(holder, SparseTensorProto)
        if blob is None and tensor.data_location == TensorProto.EXTERNAL:
            name = tensor_label(tensor, holder)
            if folder is None:
                raise UsageError(
                    f"tensor {name} refers to external data, which a ModelProto cannot locate; "
                    "pass the model's path"
                )
            external.add(name)
            blob = external_blob(tensor, name, folder, weights)
            check_tensor(tensor, holder, blob)
            tensor.ClearField("raw_data")
            if blob.length >= LARGE and not is_sparse:
                weights.attach(tensor, blob)
            else:  # shape inference, here and in runtimes, must see pads, axes and shapes
                tensor.raw_data = blob.source.read(blob.offset, blob.length)
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
            continue
        check_tensor(tensor, holder, blob)
        if spill and not is_sparse and len(raw := tensor.raw_data) >= LARGE:
            weights.attach(tensor, weights.spill([raw]))
            tensor.ClearField("raw_data")
    return frozenset(external)
