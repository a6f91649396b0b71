"""Errors that a user can act on. Each message is one sentence with the cause and the remedy."""


class UncombError(Exception):
    """Shown to the user as it is, with no traceback."""


class CalibrationError(UncombError, ValueError):
    """A flat or dark field that cannot calibrate a bundle."""


class FrameMismatchError(UncombError, ValueError):
    """A frame that the calibration does not fit."""


class ModelError(UncombError, ValueError):
    """A method, model file or device that cannot be used."""
