"""Errors that a user can act on. Each message is one sentence with the cause and the remedy."""

import re
from types import ModuleType

# A constructor is left out, since stored fields are passed to those by name.
_WRONG_ARGUMENTS = re.compile(
    r"(?<!__init__)\(\) (got an unexpected keyword|got multiple values|missing \d|takes )"
)


class UncombError(Exception):
    """Shown to the user as it is, with no traceback."""


class CalibrationError(UncombError, ValueError):
    """A flat or dark field that cannot calibrate a bundle."""


class FrameMismatchError(UncombError, ValueError):
    """A frame that the calibration does not fit."""


class ModelError(UncombError, ValueError):
    """A method, model file or device that cannot be used."""


def is_wrong_call(error: Exception) -> bool:
    """Returns whether `error` came of a wrong call, and so says nothing of the file being read."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType)
    return isinstance(error, TypeError) and bool(_WRONG_ARGUMENTS.search(str(error)))
