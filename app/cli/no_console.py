"""Shows an error in a dialog when Windows has started the program with no console."""

import ctypes
import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

_SHOWN_CHARACTERS = 1500
_ERROR_ICON = 0x10


@contextmanager
def errors_in_dialog() -> Iterator[None]:
    """Without a standard error, gathers what would go there, and shows its end if the program fails."""
    if sys.stderr is not None:
        yield
        return
    with redirect_stderr(io.StringIO()) as written:
        try:
            yield
        except SystemExit as ending:
            if ending.code and written.getvalue():
                _show(written.getvalue())
            raise
        except Exception:
            _show(traceback.format_exc())
            raise


def _show(text: str) -> None:
    # Windows' own dialog, since Qt may be what failed to load.
    if sys.platform == "win32":
        ctypes.windll.user32.MessageBoxW(None, text[-_SHOWN_CHARACTERS:].strip(), "Uncomb", _ERROR_ICON)
