"""Fuzz the model reader against the protobuf library: `python -m tests.fuzz [COUNT [SEED]]`.

Whatever protobuf parses, the reader must parse to the same message; whatever it rejects, the
reader must reject. Then each file goes through a command, which may refuse it but must not crash.
"""

import collections
import faulthandler
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import padcli
from padcli._io import wire
from padcli._io.restore_weights import embedded_pieces, materialised
from padcli._io.strip_weights import parse_skeleton
from padcli._io.weights import Weights
from tests.support import SAMPLES, parse

SECONDS_PER_FILE = 60
COMMANDS = (
    lambda path, out: padcli.fold(path, out, verify=False),
    lambda path, out: padcli.upgrade(path, out, opset=21, verify=False),
    lambda path, out: padcli.downgrade(path, out, opset=11, verify=False),
    lambda path, out: padcli.inspect(path),
)


def model_with_tensors_everywhere():
    model = parse(
        """g (float[n, 300] x, bool c) => (float[n, 300] y, int64[400] z) {
            k = Constant <value = float[1] {0}> ()
            y = If (c) <
                then_branch = t () => (float[n, 300] a) { a = Add(x, inner) },
                else_branch = e () => (float[n, 300] b) { s = Mul(x, k)  b = local.shift(s) }>
            z = Cast <to = 7> (counts)
            unused = Cast <to = 1> (doubles)
        }
        <domain: "local", opset_import: ["" : 18]>
        shift (p) => (q) { by = Constant <value = float[1] {0}> ()  q = Add(p, by) }""",
        local=1,
    )
    row = np.arange(300, dtype=np.float32)
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(row))
    model.functions[0].node[0].attribute[0].t.CopyFrom(helper.make_tensor("", 1, [300], row))
    model.graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(row, "inner"))
    model.graph.initializer.append(helper.make_tensor("counts", 6, [400], range(-200, 200)))
    model.graph.initializer.append(helper.make_tensor("doubles", 11, [300], row))
    model.graph.initializer[-1].doc_string = "comes after the data"
    return model


def field_spans(content):
    """Where the length-delimited fields are, so that mutations hit framing and not just data."""
    spans, waiting = [], [(0, len(content))]
    while waiting:
        try:
            found = list(wire.fields(lambda at, n: content[at : at + n], *waiting.pop()))
        except wire.FramingError:
            continue
        spans += found
        waiting += [(payload, end) for _, _, payload, end in found]
    return spans


def with_field_replaced(content, spans, span, new):
    """Keep the enclosing lengths right, so that the change reaches the message that it is in."""
    _, start, _, end = span
    for number, outer_start, payload, outer_end in sorted(spans, key=lambda s: -s[1]):
        if payload <= start and end <= outer_end:
            body = content[payload:start] + new + content[end:outer_end]
            new, start, end = wire.field_header(number, len(body)) + body, outer_start, outer_end
    return content[:start] + new + content[end:]


def mutated(content, spans, chance):
    span = number, start, payload, end = chance.choice(
        [s for s in spans if s[3] - s[2] > 1000] if chance.random() < 0.5 else spans
    )
    whole, body = content[start:end], content[payload:end]
    other = chance.choice(spans)
    tag = wire.varint(number << 3 | 2)
    length = wire.varint(len(body))
    padded = length[:-1] + bytes([length[-1] | 0x80]) + b"\x80" * chance.randrange(6) + b"\0"
    cut = chance.randrange(len(body) + 1)
    replacements = [
        b"",
        whole + whole,
        whole + content[other[1] : other[3]],
        wire.field_header(chance.randrange(27), len(body)) + body,
        wire.field_header(number, cut) + body[:cut],
        tag + padded + body,
        tag[:-1]
        + bytes([tag[-1] | 0x80])
        + b"\x80" * chance.randrange(4)
        + chance.choice([b"\0", b"\x10"])
        + length
        + body,
        b"\xf3\x01" + whole + chance.choice([b"\xf4\x01", b"\xfc\x01", b""]),  # in a group
        whole + chance.randbytes(chance.randrange(1, 5)),
        whole
        + bytes([chance.randrange(1, 16) << 3])
        + wire.varint(chance.choice([0, 1, 7, 30, 2**63, 2**64 - 1])),
    ]
    if chance.random() < 0.5:
        return with_field_replaced(content, spans, span, chance.choice(replacements))
    if chance.random() < 0.05:
        return content[: chance.randrange(len(content))]
    damaged = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = min(
            chance.choice([start, payload, max(end - 3, 0)]) + chance.randrange(4), len(content) - 1
        )
        damaged[at] = chance.choice(
            [0, 1, 0x7F, 0x80, 0xFF, damaged[at] ^ 1 << chance.randrange(8)]
        )
    return bytes(damaged)


def compare_with_protobuf(path):
    """Returns whether the file is a message at all."""
    try:
        expected = onnx.ModelProto.FromString(path.read_bytes()).SerializeToString()
    except DecodeError:
        expected = None
    weights = Weights()
    try:
        skeleton = parse_skeleton(weights.source(path), weights)
    except (wire.FramingError, DecodeError):
        assert expected is None, "protobuf reads it, and we do not"
    else:
        assert expected is not None, "protobuf rejects it, and we do not"
        assert materialised(skeleton, weights).SerializeToString() == expected
        pieces = embedded_pieces(skeleton.SerializeToString(), weights)
        saved = (p if isinstance(p, bytes) else p.source.read(p.offset, p.length) for p in pieces)
        assert onnx.ModelProto.FromString(b"".join(saved)).SerializeToString() == expected
    finally:
        weights.close()
    return expected is not None


def fuzz(count, first_seed, folder, before_each=lambda seed: None):
    originals = [model_with_tensors_everywhere().SerializeToString()] * 3
    originals += [path.read_bytes() for path in sorted(SAMPLES.glob("*.onnx"))]
    spans = {content: field_spans(content) for content in originals}
    path, out, tally = folder / "fuzzed.onnx", folder / "out.onnx", collections.Counter()
    for seed in range(first_seed, first_seed + count):
        before_each(seed)
        chance = random.Random(seed)
        content = chance.choice(originals)
        path.write_bytes(mutated(content, spans[content], chance))
        try:
            is_message = compare_with_protobuf(path)
            chance.choice(COMMANDS)(path, out)
            assert is_message, "a command took a file that protobuf rejects"
            tally["taken"] += 1
        except padcli.PadcliError:
            tally["refused as a model" if is_message else "refused as protobuf"] += 1
        except BaseException:
            print(f"repeat it with: python -m tests.fuzz 1 {seed}", file=sys.stderr)
            raise
        out.unlink(missing_ok=True)
    return tally


if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[1:]), *(100_000, 0)[len(sys.argv) - 1 :]]
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as scratch:

        def watch_for_a_hang(seed):
            faulthandler.dump_traceback_later(SECONDS_PER_FILE, exit=True)

        print(
            f"{count:,} files, no crash or disagreement: "
            f"{dict(fuzz(count, seed, Path(scratch), watch_for_a_hang))}"
        )
