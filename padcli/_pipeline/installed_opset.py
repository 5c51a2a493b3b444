"""Whether the installed ONNX Runtime loads the opset that a conversion wrote."""

from __future__ import annotations

from dataclasses import replace

from padcli.reports import ConvertReport, Unrunnable

_LOADED_BY_ALL = 22  # from release 1.21, the oldest that padcli installs with


def with_installed_limit(convert: ConvertReport | None) -> ConvertReport | None:
    """The conversion knows only of the newest release that was measured."""
    opset = convert.target_opset if convert else None
    if convert is None or opset is None or opset <= _LOADED_BY_ALL:
        return convert
    from padcli._runtimes.versions import highest_opset

    highest, known = highest_opset(opset), convert.unrunnable
    if highest is None or (known and known.ops and known.highest_opset <= highest):
        return convert
    return replace(convert, unrunnable=Unrunnable((), highest) if highest < opset else None)
