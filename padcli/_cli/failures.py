"""An exception, as a report with its exit code."""

from __future__ import annotations

import sys
import traceback

from padcli._cli.output import say
from padcli.errors import PadcliError, RefusedError
from padcli.reports import ModelReport


def failure_report(model: str, error: Exception, verbose: bool) -> ModelReport:
    if isinstance(error, RefusedError):
        blockers, nearest = error.blockers, error.nearest_opset
        return ModelReport(
            model, "refused", 2, error=str(error), blockers=blockers, nearest_opset=nearest
        )
    if isinstance(error, PadcliError):
        return ModelReport(model, "refused", 2, error=str(error))
    if isinstance(error, MemoryError):
        return ModelReport(model, "refused", 2, error=f"out of memory on {model or 'this input'}")
    if verbose:
        say("".join(traceback.format_exception(error)).rstrip(), stream=sys.stderr)
    what = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    advice = "please report it on padcli's issue tracker, with the traceback that -v prints"
    return ModelReport(model, "bug", 4, error=f"a bug in padcli ({what}); {advice}")
