"""Simulated clips of living tissue: the probe's motion, what moves on its own, and what sticks to the tip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.bench.moving_scenes import Shape, SimulatedClip
from uncomb.app.bench.scenes import SimulatedProbe, gt_view
from uncomb.models import Bundle
from uncomb.models.arrays import Floats, Image
from uncomb.models.optics.handheld import HandheldPath, Handling
from uncomb.models.optics.sensor import Sensor
from uncomb.models.registration.filters import blur

LONG_WINDOW = 16
GLIDE = Handling(speed=2.5, tremor=1.2)
SLIDE_ZOOM = 800 / 512
"""A tile is enlarged to fill a frame of 800 x 800."""


@dataclass(frozen=True)
class Condition:
    """One way of using a probe, and the gain in dB over PyFibreBundle's single frame that fusion aims at."""

    handling: Handling
    target_db: float
    light: float = 1
    fluorescent: bool = False


CONDITIONS = {
    "glide": Condition(GLIDE, 10.3),
    "still_dim": Condition(Handling(), 4.4, light=0.03),
    "glide_dim": Condition(GLIDE, 5.2, light=0.03),
    "soft": Condition(replace(GLIDE, deformation=2), 7.5),
    "sweep": Condition(Handling(20, 4, 0.5, exposure=0.3), 6.3),
    "rolling": Condition(Handling(6, 4, readout=0.8), 8.0),
    "in_vivo": Condition(Handling(13, 3, 0.3, 2.5, exposure=0.3), 5.0, light=0.15, fluorescent=True),
}


@dataclass(frozen=True)
class ModestRig:
    """A probe on a camera of 4,000 electrons, calibrated from one flat and the mean of 16 darks."""

    probe: SimulatedProbe
    flat: Image
    dark: Image
    bundle: Bundle

    @classmethod
    def around(cls, probe: SimulatedProbe) -> "ModestRig":
        """Puts a probe on that camera."""
        probe, empty = replace(probe, sensor=Sensor(full_well_e=4000)), np.ones(probe.shape, np.float32)
        darks = [probe.frame(empty, 10_002 + index, light=0) for index in range(16)]
        flat, dark = probe.frame(empty, 10_001), np.asarray(np.mean(darks, axis=0), np.float32)
        return cls(probe, flat, dark, Bundle.from_flat(flat, dark))

    def film(self, condition: Condition, slide: Floats, seed: int, count: int) -> tuple[list[Image], Floats]:
        """Returns `count` raw frames, and the truth of the sixteenth."""
        if condition.fluorescent:
            darkest, background = np.quantile(slide, [0.01, 0.6]).astype(np.float32)
            slide = ((background - slide) / (background - darkest)).clip(0, 1)
        path = HandheldPath(
            condition.handling, self.probe.shape, 2 * LONG_WINDOW, np.random.default_rng(seed)
        )
        frames = [
            self.probe.frame(path.exposed(slide, time), time, light=condition.light) for time in range(count)
        ]
        if condition.light < 1:
            # Float frames give float pictures, as the peer's are. A dim picture in 8 bits has too few levels.
            frames = [frame.astype(np.float32) for frame in frames]
        return frames, gt_view(path.view(slide, LONG_WINDOW - 1), self.bundle.pitch_px)


def gliding_views(
    slide: Floats, shape: Shape, seed: int, count: int = LONG_WINDOW, handling: Handling = GLIDE
) -> list[Floats]:
    """Returns what a probe sees of a rigid slide in each frame."""
    path = HandheldPath(handling, shape, count, np.random.default_rng(seed))
    return [path.view(slide, time) for time in range(count)]


def discs(shape: Shape, diameter_px: float, step: complex, time: int) -> tuple[Floats, list[complex]]:
    """Returns a map from 0 to 1 of well-spaced discs that move by `step` each frame, and their centres.

    At time 0 the discs lie in the middle half of the frame, and at earlier times they are on their way there.
    """
    spacing = max(40, 2.5 * diameter_px)
    rng, marks = np.random.default_rng(0), np.zeros(shape, np.uint8)
    rows, columns = (np.arange(0.25 * side, 0.76 * side, spacing) for side in shape)
    centres = [complex(x, y) + complex(*rng.uniform(-8, 8, 2)) + time * step for y in rows for x in columns]
    for centre in centres:
        middle = round(16 * centre.real), round(16 * centre.imag)
        cv2.circle(marks, middle, round(8 * (diameter_px - 1)), (255,), -1, cv2.LINE_AA, 4)
    return np.divide(marks, 255, dtype=np.float32), centres


def film_pattern(shape: Shape, grain_px: float, rng: np.random.Generator) -> Floats:
    """Returns a random map of unit deviation, which is smooth over a Gaussian of this sigma."""
    film = blur(rng.standard_normal(shape, np.float32), grain_px)
    return np.asarray(film / film.std(), np.float32)


def films(views: list[Floats], pitch_px: float, seed: int) -> Iterator[tuple[str, SimulatedClip]]:
    """Yields named clips of the views under a film that is fixed to the probe."""
    rng = np.random.default_rng(seed)
    for name, grain in (("fine", 0.2), ("coarse", 0.8)):
        film = film_pattern(views[0].shape, grain * pitch_px, rng)
        for depth in (0.02, 0.06, 0.15):
            passed = (0.8 * (1 + depth * film)).clip(0, None)
            yield f"a {name} film of {depth:.0%}", SimulatedClip([view * passed for view in views])


def under_specks(views: list[Floats], seed: int, contrast: float = 0.05, cover: float = 0.01) -> list[Floats]:
    """Returns the views at a low `contrast` (deviation over mean), with dark specks on a share of the tip."""
    rng, specks = np.random.default_rng(seed), np.zeros(views[0].shape, np.float32)
    while specks.mean() < cover:
        cv2.circle(specks, rng.integers(0, specks.shape[::-1]).tolist(), int(rng.integers(2, 7)), (1,), -1)
    mean, deviation, passed = views[0].mean(), views[0].std(), 1 - 0.9 * blur(specks, 0.7)
    return [
        np.asarray(0.7 * (1 + contrast * (view - mean) / deviation) * passed, np.float32) for view in views
    ]


def colon_views(video: Path) -> list[Floats]:
    """Returns the distinct frames of the clip of colon mucosa, cut to the square around its round field."""
    capture, frames = cv2.VideoCapture(str(video)), []
    while (read := capture.read())[0]:
        frames.append(cv2.cvtColor(read[1], cv2.COLOR_BGR2GRAY) / np.float32(255))
    capture.release()
    top = (len(frames[0]) - frames[0].shape[1]) // 2
    # Every second frame is a repeat.
    return [frame[top : top + frame.shape[1]] for frame in frames[::2]]
