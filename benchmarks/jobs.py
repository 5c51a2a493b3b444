"""What `commands.py` measures: each job, and the tools that stand beside padcli in it."""

from __future__ import annotations

from typing import NamedTuple

# Each is run by the peers' Python with its own verification off. It reads `a` and writes `b`;
# `opset` and `shapes` are the job's.
PEERS = {
    "onnxruntime": "import onnxruntime as r; o = r.SessionOptions(); o.log_severity_level = 4;"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC;"
    "o.optimized_model_filepath = b; r.InferenceSession(a, o)",
    "onnxsim": "import onnx, onnxsim;"
    "onnx.save(onnxsim.simplify(a, overwrite_input_shapes=shapes or None)[0], b)",
    "onnxslim": "import onnxslim;"
    "pins = [name + ':' + ','.join(map(str, shape)) for name, shape in shapes.items()];"
    "onnxslim.slim(a, b, input_shapes=pins or None)",
    "onnx converter": "import onnx;"
    "onnx.save(onnx.version_converter.convert_version(onnx.load(a), opset), b)",
}
# These only set a scale, and give no result to check.
COPY, START_UP, RUN_BOTH = "cp", "padcli's start-up", "load and run both"
ONE_JOB = "padcli, one job"

SIMPLIFIERS = ("onnxsim", "onnxslim")
FOLDERS = ("onnxruntime", *SIMPLIFIERS)
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")


class Job(NamedTuple):
    """One padcli command on one of the models, or folders of models, that models.py builds."""

    command: str
    model: str
    peers: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    opset: int | None = None
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    verifies: bool = False
    replaces: bool = False  # the results of other weights lie in the output folder already

    @property
    def title(self) -> str:
        words = [self.command, *self.flags, self.model]
        words += [f"to {self.opset}"] if self.opset else []
        notes = {"pinned": self.shapes, "verified": self.verifies, "again": self.replaces}
        return ", ".join([" ".join(words), *(note for note, holds in notes.items() if holds)])


def _with_large_weights(model: str, others: bool) -> list[Job]:
    """`others` is off where the other tools would not fit in memory."""
    scale = (COPY, START_UP)
    folders, converter = (FOLDERS, ("onnx converter",)) if others else ((), ())
    return [
        Job("fold", model, (*scale, *folders)),
        Job("fold", model, scale, ("--simplify",)),
        Job("upgrade", model, (*scale, *converter), opset=18),
        Job("downgrade", model, (*scale, *converter), opset=9),
        Job("prepare", model, scale, ("--target", "onnxruntime@1.15")),
        Job("verify", model, (RUN_BOTH,)),
    ]


JOBS = [
    *_with_large_weights("256mb", others=True),
    Job("fold", "piper", FOLDERS),
    Job("downgrade", "piper", ("onnx converter",), opset=11),
    Job("fold", "piper", SIMPLIFIERS, ("--simplify",)),
    Job(
        "fold", "minilm", SIMPLIFIERS, ("--simplify",), shapes=tuple((n, (1, 21)) for n in _TOKENS)
    ),
    Job("fold", "swin", SIMPLIFIERS, ("--simplify",)),
    Job("verify", "piper", (RUN_BOTH,)),
    Job("verify", "minilm", (RUN_BOTH,)),
    Job("prepare", "piper", (RUN_BOTH,), opset=18, verifies=True),
    Job("prepare", "minilm", (RUN_BOTH,), opset=18, verifies=True),
    Job("fold", "10k", ("onnxruntime",)),
    Job("fold", "100k", ("onnxruntime",)),
    Job("upgrade", "10k", opset=18),
    Job("upgrade", "100k", opset=18),
    Job("verify", "20k", (RUN_BOTH,)),
    Job("prepare", "50-tiny", (ONE_JOB,), ("--jobs", "2"), opset=18),
    Job("prepare", "50-tiny", (ONE_JOB,), ("--jobs", "2"), opset=18, verifies=True),
    Job("prepare", "10-external", (START_UP,), replaces=True),
    Job("prepare", "100-external", (START_UP,), replaces=True),
]
LARGE_JOBS = [*_with_large_weights("1gb", others=True), *_with_large_weights("5gb", others=False)]
