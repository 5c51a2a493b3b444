"""Which runtime to start and how, and what the user's options say of that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from padcli._runtimes.catalog import PathLike, install_advice, is_installed, runtime_kind
from padcli.errors import UsageError
from padcli.options import VerifyOptions

CPU_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class RuntimeConfig:
    """A runtime, its environment and its settings."""

    name: str = "onnxruntime"
    python: PathLike | None = None  # an interpreter or an environment; ours by default
    seconds: float = 60  # for each load and run
    provider: str | None = None  # ONNX Runtime's execution provider, or OpenVINO's device
    provider_options: Mapping[str, str] = field(default_factory=dict)
    custom_ops: Sequence[PathLike] = ()  # for ONNX Runtime


def _as_asked(options: VerifyOptions, model_bytes: int) -> RuntimeConfig:
    is_cpu = options.provider.lower() in ("cpu", CPU_PROVIDER.lower())
    config = RuntimeConfig(
        name=options.runtime or "onnxruntime",
        python=options.runtime_python,
        seconds=options.timeout or 60 + model_bytes // 20_000_000,
        provider=None if is_cpu else options.provider,
        provider_options=options.provider_options,
        custom_ops=options.custom_ops,
    )
    kind = runtime_kind(config.name)
    if (config.provider or config.provider_options) and not kind.has_providers:
        raise UsageError(f"{kind.title} takes no --provider and no --provider-option")
    if config.name == "onnxruntime" and config.provider_options and is_cpu:
        raise UsageError("--provider-option needs --provider: the CPU's has no options")
    return config


def other_config(options: VerifyOptions, model_bytes: int) -> RuntimeConfig | None:
    """The runtime that --runtime names. --runtime-python alone means that one's ONNX Runtime."""
    is_asked = options.runtime is not None or options.runtime_python is not None
    return _as_asked(options, model_bytes) if is_asked else None


def installed_config(options: VerifyOptions, model_bytes: int) -> RuntimeConfig:
    """With --runtime, the provider is that runtime's, and the usual check stays on the CPU."""
    other = other_config(options, model_bytes)
    if other is None:
        return _as_asked(options, model_bytes)
    return replace(RuntimeConfig(), seconds=other.seconds, custom_ops=other.custom_ops)


def require_other_runtime(options: VerifyOptions) -> None:
    """Fail now, and not after the usual check, if it is missing."""
    config = other_config(options, 0)
    if config and not is_installed(config.name, config.python):
        raise UsageError(
            f"{runtime_kind(config.name).title} is not installed in "
            f"{config.python or 'this environment'}; {install_advice(config.name, config.python)}"
        )
