"""What a hand-held probe sees of a slide: its path, the tissue's deformation, blur and a rolling shutter."""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats

_SWING_PERIODS = (14, 23)
"""The periods in frames at which tissue deforms. At 30 frames/s they are about those of a pulse."""
_BLUR_STEP_PX = 1.5
"""The largest gap between the instants that make up a blurred frame."""


@dataclass(frozen=True)
class Handling:
    """How a probe is moved and exposed. Lengths are in pixels, and rates are per frame."""

    speed: float = 0
    tremor: float = 0
    """The deviation of each step along each axis."""
    turn_degrees: float = 0
    deformation: float = 0
    """The root mean square of the tissue's own motion."""
    knot_spacing: float = 160
    """The distance over which that motion changes its direction."""
    exposure: float = 0
    """The share of a frame's period for which it is exposed."""
    readout: float = 0
    """The share of a frame's period by which a rolling shutter's last row follows its first."""


class HandheldPath:
    """One random run of a probe over a slide, which repeats in mirror."""

    def __init__(
        self, handling: Handling, shape: tuple[int, int], count: int, rng: np.random.Generator
    ) -> None:
        """Plans `count` frames of (height, width) `shape`."""
        self._handling = handling
        tremor = rng.normal(0, handling.tremor, (count + 2, 2)) @ [1, 1j]
        steps = handling.speed * np.exp(2j * np.pi * rng.random()) + tremor
        self._places = np.cumsum(steps) + rng.uniform(0, 500, 2) @ [1, 1j]
        y, x = np.indices(shape)
        self._arms = (x - (shape[1] - 1) / 2 + 1j * (y - (shape[0] - 1) / 2)).astype(np.complex64)
        self._row_delays = handling.readout * np.linspace(-0.5, 0.5, shape[0])[:, None]
        self._swings = [self._swing(period, rng) for period in _SWING_PERIODS]

    def place(self, frame: int) -> complex:
        """Returns where the middle of the field lies on the slide in a frame, as x + iy."""
        return complex(self._places[frame + 1])

    def view(self, slide: Floats, frame: int) -> Floats:
        """Returns what is under the probe in the middle of a frame's exposure, which is the truth."""
        return self._instant(slide, frame)

    def exposed(self, slide: Floats, frame: int) -> Floats:
        """Returns the mean of what passes under the probe while a frame is exposed."""
        exposure = self._handling.exposure
        streak_px = exposure * np.abs(np.diff(self._places[frame : frame + 3])).max()
        count = 1 + round(streak_px / _BLUR_STEP_PX)
        moments = frame + exposure * ((np.arange(count) + 0.5) / count - 0.5)
        return np.asarray(np.mean([self._instant(slide, moment) for moment in moments], axis=0))

    def _instant(self, slide: Floats, moment: float) -> Floats:
        times = moment + self._row_delays
        shifts = np.interp(times, np.arange(len(self._places)) - 1, self._places)
        turns = np.exp(1j * np.radians(self._handling.turn_degrees) * times)
        places = turns.astype(np.complex64) * self._arms + shifts.astype(np.complex64)
        for field, period, phase in self._swings:
            places += field * np.float32(np.sin(2 * np.pi * moment / period + phase))
        xy = places.view(np.float32).reshape(*places.shape, 2)
        view = cv2.remap(slide, xy, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(np.maximum(view, 0), np.float32)

    def _swing(self, period: int, rng: np.random.Generator) -> tuple[Floats, int, float]:
        """Returns a smooth field of x + iy that carries half of the deformation's power, and its timing."""
        height, width = self._arms.shape
        knots = [1 + max(1, round(side / self._handling.knot_spacing)) for side in (height, width)]
        field = cv2.resize(rng.normal(size=(*knots, 2)), (width, height), interpolation=cv2.INTER_CUBIC)
        field = field @ np.array([1, 1j])
        amplitude = self._handling.deformation * period / (2 * np.pi * np.sqrt(np.mean(np.abs(field) ** 2)))
        return (amplitude * field).astype(np.complex64), period, rng.uniform(0, 2 * np.pi)
