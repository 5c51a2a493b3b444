"""What each job returns. `--json` prints the same fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class NodeGroup:
    """Nodes of one operator that share a reason: to be left, to block or to fail a gate."""

    op: str
    reason: str
    nodes: tuple[str, ...]
    hint: str | None = None  # the flag or step that would help


@dataclass(frozen=True)
class FoldReport:
    """What a fold rewrote, and what it left."""

    rewrites: dict[str, int] = field(default_factory=dict)  # "Pad into Conv": 3
    left: tuple[NodeGroup, ...] = ()  # every Pad, CenterCropPad and Cast that remains
    warnings: tuple[str, ...] = ()
    simplify_would_remove: int = 0  # at least this many more nodes; 0 with --simplify


@dataclass(frozen=True)
class Unrunnable:
    """Operators for which ONNX Runtime has no kernel at the target opset."""

    ops: tuple[str, ...]  # empty if it loads no model at that opset
    highest_opset: int


@dataclass(frozen=True)
class ConvertReport:
    """What a change of opset or IR version rewrote."""

    source_opset: int | None  # None for a model that does not import the default domain
    target_opset: int | None
    source_ir_version: int
    target_ir_version: int
    rewrites: dict[str, int] = field(default_factory=dict)  # "Pad 2 to 11": 14
    warnings: tuple[str, ...] = ()
    unrunnable: Unrunnable | None = None


@dataclass(frozen=True)
class OutputComparison:
    """The worst that one output did over all runs."""

    name: str
    type: str
    verdict: Literal["identical", "close", "noisy", "differ"]
    error: float | None  # largest difference over largest magnitude; None if not a number
    limit: float  # what was allowed, with the noise allowance if one applied
    noise: float | None = None  # the first model's own, if it was measured
    detail: str | None = None


@dataclass(frozen=True)
class Divergence:
    """Where a difference starts: the first value that differs though its sources agree."""

    value: str
    node_a: str
    node_b: str
    cause: str  # what differs about the nodes
    detail: str  # the worst element, or the two shapes or types
    error: float | None
    histogram: dict[str, int]  # elements by their error
    inputs: dict[str, str]  # of the run that showed it, each with its type and shape


@dataclass(frozen=True)
class OutputNoise:
    """How far lower precision moved one output."""

    name: str
    verdict: Literal["identical", "close", "differ"]
    snr_db: float  # in the worst run; infinite if identical, minus infinity if past measuring
    overall_snr_db: float  # this and the rest are over all runs
    cosine: float | None
    max_error: float | None
    top1_agreement: float | None  # from 0 to 1
    worst_sample: str | None = None  # None for generated inputs
    detail: str | None = None


@dataclass(frozen=True)
class LayerNoise:
    """A node of the second model, with the signal-to-noise ratio before and after it."""

    node: str
    op: str
    input_snr_db: float
    output_snr_db: float


@dataclass(frozen=True)
class Overflow:
    """The first value of the second model that is NaN or infinite where it should not be."""

    value: str
    node: str | None  # None for an input
    op: str | None
    type: str
    magnitude: float | None  # the largest that the first model has in those elements


@dataclass(frozen=True)
class PrecisionReport:
    """What a conversion to lower precision costs."""

    min_snr_db: float | None  # None if it was measured without --min-snr
    outputs: tuple[OutputNoise, ...]
    layers: tuple[LayerNoise, ...] = ()  # those that add the most error, the worst first
    first_overflow: Overflow | None = None


@dataclass(frozen=True)
class RuntimeReport:
    """What the second model did, exactly as written, in --runtime or on --provider."""

    name: str  # as --runtime takes it
    version: str
    verdict: Literal["pass", "differ", "inconclusive"]
    reason: str
    runs: int = 0
    outputs: tuple[OutputComparison, ...] = ()
    message: str | None = None  # the runtime's own, on one line
    first_fault: str | None = None  # "Pad node framed"
    original_fails: bool | None = None  # known only when the second model fails
    provider: str | None = None
    nodes_by_provider: dict[str, int] = field(default_factory=dict)
    saved_repro: str | None = None


@dataclass(frozen=True)
class VerifyReport:
    """The verdict on two models, with its evidence."""

    verdict: Literal["pass", "differ", "inconclusive"]
    reason: str
    runs: int = 0
    outputs: tuple[OutputComparison, ...] = ()
    changed_nodes: int = 0
    inner_values: int = 0  # compared besides the outputs
    unchecked: tuple[NodeGroup, ...] = ()
    divergence: Divergence | None = None
    notes: tuple[str, ...] = ()
    saved_inputs: str | None = None
    samples: int = 0  # of the user's, without those that were skipped
    precision: PrecisionReport | None = None
    warnings: tuple[str, ...] = ()  # differences that a pass allows, and --strict does not
    runtime: RuntimeReport | None = None

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "differ": 1, "inconclusive": 3}[self.verdict]


@dataclass(frozen=True)
class FileInfo:
    """A file that was read or written."""

    path: str
    bytes: int
    sha256: str | None  # None when no report file asked for it


@dataclass(frozen=True)
class TargetReport:
    """The target that a model was prepared for."""

    name: str
    source: str  # how its facts were obtained
    measured: bool  # if not, they come from published tables
    was_run: bool  # the result, in that runtime and release


Status = Literal["ok", "differ", "gate_failed", "not_prepared", "refused", "inconclusive", "bug"]


@dataclass(frozen=True)
class ModelReport:
    """What happened to one model in fold, upgrade, downgrade or prepare."""

    input: str
    status: Status
    exit_code: int
    output: str | None = None  # where the result is; None if it was not written
    changed: bool = False
    before: dict[str, int] = field(default_factory=dict)  # nodes by operator
    after: dict[str, int] = field(default_factory=dict)
    fold: FoldReport | None = None
    convert: ConvertReport | None = None
    verification: VerifyReport | None = None
    gate_failures: tuple[NodeGroup, ...] = ()
    error: str | None = None  # why there is no output
    blockers: tuple[NodeGroup, ...] = ()
    nearest_opset: int | None = None
    warnings: tuple[str, ...] = ()
    input_files: tuple[FileInfo, ...] = ()
    output_files: tuple[FileInfo, ...] = ()
    # The result itself, when the API was given no output path. Not part of the JSON.
    model: ModelProto | None = field(default=None, repr=False, compare=False)
    # The nodes behind each warning of a caveat, by its kind: "nan", "empty", ...
    caveats: dict[str, tuple[NodeGroup, ...]] = field(default_factory=dict)
    target: TargetReport | None = None


@dataclass(frozen=True)
class OpsetLimit:
    """One end of the range of opsets that a model can reach."""

    opset: int
    blockers: tuple[NodeGroup, ...]  # of the next opset; none at the end of padcli's table


@dataclass(frozen=True)
class TargetFit:
    """How a model stands with one target, by that target's file."""

    name: str
    verdict: Literal["runs", "prepare", "blocked"]
    measured: bool
    needs: tuple[str, ...] = ()  # "opset 17", or an operator to lower
    blockers: tuple[NodeGroup, ...] = ()


@dataclass(frozen=True)
class InspectReport:
    """What a model holds, and what a fold or a conversion could do with it."""

    input: str
    ir_version: int
    opsets: dict[str, int]
    producer: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    operators: dict[str, int]
    functions: int
    weight_bytes: int
    fold: FoldReport | None  # None if a fold would be refused
    after_fold: dict[str, int]
    lowest: OpsetLimit | None  # None without a default domain, or if it cannot be converted
    highest: OpsetLimit | None
    warnings: tuple[str, ...]
    input_files: tuple[FileInfo, ...]
    faults: tuple[NodeGroup, ...] = ()  # what keeps a runtime from loading it
    targets: tuple[TargetFit, ...] = ()
