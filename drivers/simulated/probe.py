"""The simulated probe: which one is plugged in, how it lies on the sensor, and its flaws."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from uncomb.drivers.lights.base_settings import Number
from uncomb.drivers.simulated.bench import Knob
from uncomb.models.arrays import Doubles

PROBE_KNOBS = {
    "number": Knob("Probe number", "", 0, 99, 1),
    "angle_deg": Knob("Angle", "°", -180, 180, 0.1),
    "x_px": Knob("Place x", "px", -400, 400, 0.5),
    "y_px": Knob("Place y", "px", -400, 400, 0.5),
    "scale": Knob("Scale", "", 0.9, 1.1, 0.001),
    "glow": Knob("Glow", "", 0, 3, 0.05),
    "debris": Knob("Debris", "specks", 0, 200, 1),
    "blur_px": Knob("Blur", "px", 0, 6, 0.1),
    "glare": Knob("Glare", "", 0, 0.6, 0.01),
    "colour": Knob("Colour error", "", 0, 1, 0.05),
    "relay_glare": Knob("Relay glare", "", 0, 0.6, 0.01),
    "relay_shading": Knob("Relay shading", "", 0, 0.8, 0.05),
}
"""Each number's range, by the name of its ProbeSettings field."""

_REPLUG_SCALE = 0.03
_REPLUG_SHIFT = 0.03
"""As a share of the field. The bundle nearly fills the sensor, so more would cut much of it off."""


class ProbeSettings(BaseModel):
    """A rig file's [simulated_probe] table. The defaults are a clean probe behind perfect optics."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    number: int = 0
    """Each number is another probe, with its own pattern of cores."""
    packing: Annotated[
        Literal["hexagonal", "square"], BeforeValidator(lambda name: str(name).strip().lower())
    ] = "hexagonal"
    angle_deg: Number = 0
    """How far the plug is turned, from x toward y. The picture turns with the cores that carry it."""
    x_px: Number = 0
    y_px: Number = 0
    """Where the bundle's middle falls, from the sensor's centre."""
    scale: Number = 1
    glow: Number = 0
    """The bundle's own fluorescence, as a share of an empty field's light."""
    debris: int = 0
    """The number of specks on the tip."""
    blur_px: Number = 0
    """The deviation along one axis of the objective's point spread function, averaged over the field."""
    glare: Number = 0
    """The share of the scene's light that is scattered before it enters the bundle."""
    colour: Number = 0
    """From none to a strong tint and chromatic defocus. It shows in the RGB8 format."""
    relay_glare: Number = 0
    """The share of the cores' light that is scattered on its way to the sensor."""
    relay_shading: Number = 0
    """The share of light lost from the sensor's left edge to its right. It does not turn with the plug."""

    @model_validator(mode="after")
    def _within_range(self) -> Self:
        for name, knob in PROBE_KNOBS.items():
            if not knob.low <= (value := getattr(self, name)) <= knob.high:
                raise ValueError(f"has {name} = {value:g}: choose from {knob.low:g} to {knob.high:g}")
        return self

    def to_sensor(self, shape: tuple[int, int]) -> Doubles:
        """Returns the 2 x 3 matrix from the pixels of a centred, unturned plug to those of this one."""
        angle = np.radians(self.angle_deg)
        linear = self.scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = (np.array(shape[::-1]) - 1) / 2
        return np.asarray(np.c_[linear, centre + np.array([self.x_px, self.y_px]) - linear @ centre])


def random_plug(shape: tuple[int, int], rng: np.random.Generator) -> dict[str, Any]:
    """Returns the fields that change when a probe is pulled out and plugged in again."""
    x_px, y_px = np.round(rng.uniform(-1, 1, 2) * _REPLUG_SHIFT * min(shape), 1).tolist()
    scale = round(1 + rng.uniform(-1, 1) * _REPLUG_SCALE, 3)
    return {"angle_deg": round(rng.uniform(-180, 180), 1), "x_px": x_px, "y_px": y_px, "scale": scale}
