"""The simulated optical bench: every knob that a person could turn."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Doubles
from uncomb.models.errors import UncombError


@dataclass(frozen=True)
class Knob:
    label: str
    unit: str
    low: float
    high: float
    step: float
    """One click, small enough to finish an alignment with."""


KNOBS = {
    "x_px": Knob("Stage x", "px", -400, 400, 0.25),
    "y_px": Knob("Stage y", "px", -400, 400, 0.25),
    "rotation_deg": Knob("Rotation", "°", -180, 180, 0.05),
    "scale": Knob("Scale", "", 0.5, 2, 0.001),
    "gt_focus_um": Knob("GT camera focus", "µm", -100, 100, 1),
    "core_focus_um": Knob("FB camera focus", "µm", -25, 25, 0.5),
    "input_focus_um": Knob("Bundle input focus", "µm", -100, 100, 1),
    "drift_x_px": Knob("Bundle drift x", "px", -50, 50, 0.1),
    "drift_y_px": Knob("Bundle drift y", "px", -50, 50, 0.1),
}
"""Each knob's range, by the name of its Bench field."""


@dataclass(frozen=True)
class Bench:
    """The defaults are aligned and in focus."""

    sample_in: bool = True
    capped: bool = False
    """Whether the tip looks into the dark, so that only the bundle's own glow is seen."""
    moving: bool = True
    mirrored: bool = True
    """The beam splitter flips the GT arm left to right."""
    x_px: float = 0
    y_px: float = 0
    """Where the GT frame's centre falls, from the FB frame's centre."""
    rotation_deg: float = 0
    """The rotation of the GT frame on the FB frame, from x toward y."""
    scale: float = 1
    """The number of FB pixels for each GT pixel."""
    gt_focus_um: float = 0
    core_focus_um: float = 0
    input_focus_um: float = 0
    drift_x_px: float = 0
    drift_y_px: float = 0
    """The bundle's image on the FB sensor, with all that it carries, from where it began."""
    sample_offset_px: tuple[float, float] = (0, 0)
    """How far a motorised stage has moved the view over the specimen, as (x, y)."""
    sample_defocus_um: float = 0
    """How far that stage holds the specimen from focus, which blurs both arms."""

    def __post_init__(self) -> None:
        for name, knob in KNOBS.items():
            value = getattr(self, name)
            if not knob.low <= value <= knob.high:
                raise UncombError(f"{knob.label} cannot be {value}: choose from {knob.low} to {knob.high}.")

    def gt_to_fb(self, shape: tuple[int, int]) -> Doubles:
        """Returns the 2 x 3 matrix from GT pixels to the FB pixels of a bundle that has not drifted."""
        angle = np.radians(self.rotation_deg)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = self.scale * turn * (-1 if self.mirrored else 1, 1)
        centre = (np.array(shape[::-1]) - 1) / 2
        return np.asarray(np.c_[linear, centre + np.array([self.x_px, self.y_px]) - linear @ centre])


def random_misalignment(rng: np.random.Generator) -> dict[str, float]:
    """Returns knob settings that are each plainly off, yet near enough for the target to be recognised."""

    def either_way(low: float, high: float, name: str) -> float:
        step = KNOBS[name].step
        return float(round(rng.choice([-1, 1]) * rng.uniform(low, high) / step) * step)

    ranges = {
        "x_px": (8, 40),
        "y_px": (8, 40),
        "rotation_deg": (0.8, 4),
        "scale": (0.01, 0.04),
        "gt_focus_um": (6, 14),
        "core_focus_um": (2, 4),
        "input_focus_um": (8, 16),
    }
    return {name: getattr(Bench(), name) + either_way(*span, name) for name, span in ranges.items()}
