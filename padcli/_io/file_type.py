"""Name a file that is not a model, and say what to do with it."""

from __future__ import annotations

import re

HEAD = 512  # bytes that `identify` wants
LFS_ADVICE = "run `git lfs pull`, or download the file itself"

_SIGNATURES = [
    (rb"(\xef\xbb\xbf)?\s*(?i:<!doctype html|<html|<head|<\?xml|<body)",
     "a web page (HTML or XML), not a model; download it again from the file's direct link"),
    (rb"(?s)PK\x03\x04.*data\.pkl",
     "a PyTorch checkpoint (zip); export it with torch.onnx.export"),
    (rb"PK\x03\x04",
     "a zip archive, perhaps a PyTorch or Keras checkpoint; unpack it, or export it to ONNX"),
    (rb"\x80[\x02-\x05][\x8a\x95}\]c(]",
     "a Python pickle, perhaps a PyTorch checkpoint; export it to ONNX"),
    (rb"(?s).{4}\0{4}\{\s*[\"}]",
     "a safetensors file, which has weights but no graph; export the model to ONNX"),
    (rb"GGUF", "a GGUF file; export the original model to ONNX"),
    (rb"(?s).\0\0\0TFL3", "a TFLite (LiteRT) model; convert it to ONNX, for example with tf2onnx"),
    (rb"(?s).\0\0\0ORTM", "an ORT format model; use the .onnx file that it was made from"),
    (rb"\x89HDF", "an HDF5 file, perhaps a Keras model; export it to ONNX"),
    (rb"\x93NUMPY", "a NumPy array, not a model; to verify with it, pass it to --inputs"),
    (rb"(?s)\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|.{257}ustar(\0|  \0)",
     "a compressed file or an archive; unpack it first"),
    (rb"\0{64}", "full of zeros at its start, as an incomplete download is; download it again"),
    (rb"/annex/objects/", "a git-annex pointer; run `git annex get`"),
]  # fmt: skip


def is_lfs_pointer(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs")


def identify(head: bytes) -> str | None:
    """What the file is, to follow "FILE is"; None if it may be a model."""
    if not head:
        return "empty; download or export it again"
    if is_lfs_pointer(head):
        return f"a Git LFS pointer, not the model; {LFS_ADVICE}"
    return next((what for pattern, what in _SIGNATURES if re.match(pattern, head)), None)
