"""Turns off whatever varies by itself or bends the response, since it would corrupt pairs and flats."""

from collections.abc import Collection

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.access import FeatureAccess, FeatureValue

_AUTOMATIC_LEVELS = ("ExposureAuto", "GainAuto")
_GAMMA_SWITCHES = ("GammaEnable", "GammaEnabled")
_TEST_PATTERNS = ("TestPattern", "TestImageSelector")
_NOT_LINEAR = "its values are not linear in the light"
_PLAIN: dict[str, tuple[FeatureValue, str]] = {
    "AcquisitionMode": ("Continuous", "it stops after a few frames"),
    "ExposureMode": ("Timed", "its exposure is not the one that is shown and stored"),
    "BalanceWhiteAuto": ("Off", "its colours change by themselves"),
    "BlackLevelAuto": ("Off", "its black level changes by itself"),
    "LUTEnable": (False, _NOT_LINEAR),
    "BslColorSpace": ("Off", _NOT_LINEAR),
    "BslColorSpaceMode": ("RGB", _NOT_LINEAR),
    **dict.fromkeys(("SharpeningEnable", "SharpnessEnabled"), (False, "its frames are sharpened")),
    **dict.fromkeys(_TEST_PATTERNS, ("Off", "its frames are a test pattern")),
}
"""Each feature's plain value, and what is wrong with the frames at any other."""


def make_plain(features: FeatureAccess, named: Collection[str], emulated: bool) -> list[str]:
    """Returns a sentence for each feature that stays on and spoils the frames.

    It raises DeviceError if exposure or gain stays automatic, as each frame would then be mislabelled.

    Args:
        features: A camera whose pixel format is set, since that decides which features it has.
        named: The features that the rig file sets. A test pattern among them is left on.
        emulated: Whether this is an emulator, whose picture is a test pattern.
    """
    wanted_patterns = [name for name in _TEST_PATTERNS if emulated or name in named]
    plain = {name: each for name, each in _PLAIN.items() if name not in wanted_patterns}
    for name, (value, _) in plain.items():
        features.offer(name, value)
    for name in _AUTOMATIC_LEVELS:
        features.offer(name, "Off")
        if features.differs(name, "Off"):
            raise DeviceError(f"The camera keeps {name} on: turn it off in its vendor's viewer.")
    stuck = {name: harm for name, (value, harm) in plain.items() if features.differs(name, value)}
    if gamma := _remove_gamma(features):
        stuck[gamma] = _NOT_LINEAR
    return [
        f"The camera keeps {name} at {_shown(features.read(name))}, so {harm}: "
        "change that in its vendor's viewer, or choose another pixel_format."
        for name, harm in stuck.items()
    ]


def _remove_gamma(features: FeatureAccess) -> str | None:
    """Returns the feature that still bends the response, if any. Either its value or its switch will do."""
    # Some cameras lock the value once the switch is off.
    features.offer("Gamma", 1.0)
    for switch in _GAMMA_SWITCHES:
        features.offer(switch, False)
    if any(features.read(switch) is False for switch in _GAMMA_SWITCHES):
        return None
    features.offer("GammaSelector", "User")
    if features.differs("GammaSelector", "User"):
        return "GammaSelector"
    if features.read("Gamma") is None:
        return features.first(_GAMMA_SWITCHES)
    return "Gamma" if features.differs("Gamma", 1.0) else None


def _shown(value: FeatureValue) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
