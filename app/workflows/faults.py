"""Turning a worker's exception into a sentence for the user."""

import logging
from collections import deque

from uncomb.app.storage.log import outline
from uncomb.models.errors import UncombError

_log = logging.getLogger(__name__)
_logged: deque[str] = deque(maxlen=32)
"""A fault that recurs at every frame would otherwise push all else out of the log."""


def explain(error: BaseException) -> str:
    """Returns a sentence for the user.

    An unexpected error is a fault of ours, and its traceback is logged.
    """
    is_expected = isinstance(error, UncombError | OSError)
    if (trace := outline(error)) not in _logged:
        _logged.append(trace)
        if is_expected:
            _log.info("Refused: %s", trace)
        else:
            _log.error("Unexpected error", exc_info=error)
    if is_expected:
        return str(error)
    summary = str(error).partition("\n")[0][:200]
    return f"Unexpected {type(error).__name__}: {summary} (Help > Save diagnostics has the details)."
