"""Turning a worker's exception into a sentence for the user."""

import logging
import traceback
from functools import lru_cache

from uncomb.models.errors import UncombError

_log = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    """An expected error speaks for itself. Any other is a fault of ours, and its traceback is logged."""
    if isinstance(error, UncombError | OSError):
        return str(error)
    _log_once("".join(traceback.format_exception(error)))
    summary = str(error).partition("\n")[0][:200]
    return f"Unexpected {type(error).__name__}: {summary} (Help > Open log folder has the details)."


@lru_cache(maxsize=32)
def _log_once(trace: str) -> None:
    """A fault that recurs at every frame would otherwise push all else out of the log."""
    _log.error("Unexpected error\n%s", trace)
