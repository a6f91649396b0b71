"""How far the sharpness of the cores' spots may depart from the flat's."""

_LEAST_SHARPNESS = 0.75
"""As a share of the flat's. A blur passes it before costing 1 dB, and real focused frames are over 0.9."""
_MOST_SHARPNESS = 1.6
"""A flat that was this much blurrier has the wrong gains, and makes a grainy picture."""


def focus_has_changed(sharpness: float | None) -> bool:
    """Returns whether spots of this sharpness, as a share of the flat's, are out of focus. None is not."""
    return sharpness is not None and not _LEAST_SHARPNESS <= sharpness <= _MOST_SHARPNESS
