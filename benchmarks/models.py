"""Build the benchmark's models and check results: `models.py build|build-tiny|check|run ...`.

A model is an opset-10 stack of Cast(constant), Pad, MatMul, Add and Clip.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import onnxruntime

STACKS = {  # blocks, width, external data
    "tiny": (2, 8, False),
    "256mb": (15, 2048, False),
    "1gb": (64, 2048, False),
    "5gb": (320, 2048, True),
    "10k": (2_000, 8, False),
    "20k": (4_000, 8, False),
    "100k": (20_000, 8, False),
}
FOLDERS = {  # models, and their stack
    "50-tiny": (50, (2, 8, False)),
    "10-external": (10, (20, 32, True)),
    "100-external": (100, (20, 32, True)),
}
PUBLISHED = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}


def stack(path: Path, blocks: int, width: int, external: bool, seed: int = 0) -> None:
    from onnx import TensorProto, helper, numpy_helper  # not for `run`, which is timed

    random = np.random.default_rng(seed)
    ends = [helper.make_tensor_value_info(f"x{n}", 1, ["batch", width]) for n in (0, blocks)]
    model = helper.make_model(
        helper.make_graph([], "stack", ends[:1], ends[1:]),
        opset_imports=[helper.make_opsetid("", 10)],
        ir_version=5,
    )
    graph, data = model.graph, path.with_suffix(".weights")
    data.unlink(missing_ok=True)
    for n in range(blocks):
        graph.node.extend(
            [
                helper.make_node("Cast", [f"half{n}"], [f"bias{n}"], to=TensorProto.FLOAT),
                helper.make_node("Pad", [f"x{n}"], [f"p{n}"], pads=[0, 1, 0, 1]),
                helper.make_node("MatMul", [f"p{n}", f"w{n}"], [f"m{n}"]),
                helper.make_node("Add", [f"m{n}", f"bias{n}"], [f"a{n}"]),
                helper.make_node("Clip", [f"a{n}"], [f"x{n + 1}"], min=-6.0, max=6.0),
            ]
        )
        weight = (random.random((width + 2, width), np.float32) - 0.5) * np.float32(0.1 / width)
        weight[1:-1] += np.eye(width, dtype=np.float32)  # so that the input reaches the output
        bias = (random.standard_normal(width) / blocks).astype(np.float16)
        tensor = numpy_helper.from_array(weight, f"w{n}")
        if external:
            with data.open("ab") as stream:
                where = {"location": data.name, "offset": stream.tell(), "length": weight.nbytes}
                stream.write(weight.tobytes())
            tensor = TensorProto(name=f"w{n}", dims=weight.shape, data_type=1, data_location=1)
            for key, value in where.items():
                tensor.external_data.add(key=key, value=str(value))
        graph.initializer.extend([tensor, numpy_helper.from_array(bias, f"half{n}")])
    path.write_bytes(model.SerializeToString())


def build(name: str, path: Path, tiny: bool) -> None:
    """A folder's name with `-earlier` gives the same models with other weights."""
    if name in STACKS:
        blocks, width, external = STACKS[name]
        stack(path, *((3, 32) if tiny else (blocks, width)), external)
    elif (folder := name.removesuffix("-earlier")) in FOLDERS:
        count, sizes = FOLDERS[folder]
        path.mkdir()
        for index in range(3 if tiny else count):
            stack(path / f"m{index}.onnx", *sizes, seed=index + count * (name != folder))
    else:
        from huggingface_hub import hf_hub_download

        path.write_bytes(Path(hf_hub_download(*PUBLISHED[name])).read_bytes())


def outputs(path: Path) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    first, ids = session.get_inputs()[0], np.arange(3, 24)[None]
    if first.name == "input":  # Piper, with its noise turned off
        feeds = {"input": ids, "input_lengths": np.array([21]), "scales": np.float32([0, 1, 0])}
    elif first.name == "input_ids":
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    else:
        shape = [
            size if isinstance(size, int) else 2 if axis == 0 else 64
            for axis, size in enumerate(first.shape)
        ]
        feeds = {first.name: np.linspace(-2, 2, np.prod(shape), dtype=np.float32).reshape(shape)}
    return session.run(None, feeds)


def check(original: Path, result: Path) -> None:
    """The original's output is kept beside it, since several results are held against it."""
    if original.is_dir():
        models = list(original.glob("*.onnx"))
        for model in models:
            check(model, result / model.name)
        assert len(list(result.glob("*.data"))) <= len(models), "replaced data was left behind"
        return
    kept = original.with_suffix(".npy")
    if not kept.exists():
        np.save(kept, outputs(original)[0])
    expected = np.load(kept)
    np.testing.assert_allclose(outputs(result)[0], expected, atol=1e-3 * np.abs(expected).max())


if __name__ == "__main__":
    if sys.argv[1] in ("build", "build-tiny"):
        build(sys.argv[2], Path(sys.argv[3]), tiny=sys.argv[1] == "build-tiny")
    elif sys.argv[1] == "check":
        check(Path(sys.argv[2]), Path(sys.argv[3]))
    else:  # run: load and run each model once, which is what a verification cannot do without
        for argument in sys.argv[2:]:
            outputs(Path(argument))
