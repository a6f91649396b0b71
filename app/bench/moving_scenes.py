"""Simulated clips of a probe that moves over a slide, and of all that can go wrong for fusion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.app.bench.scenes import SimulatedProbe
from uncomb.models.arrays import Floats, Image
from uncomb.models.registration.filters import blur
from uncomb.models.registration.rigid import Pose

Shape = tuple[int, int]


@dataclass(frozen=True)
class SimulatedClip:
    scenes: list[Floats]
    lights: list[float] | None = None

    def frames(self, probe: SimulatedProbe) -> list[Image]:
        lights = self.lights or [1] * len(self.scenes)
        return [probe.frame(scene, seed, light=lights[seed]) for seed, scene in enumerate(self.scenes)]


def poses_along(path: Iterable[complex], degrees: Iterable[float], shape: Shape) -> list[Pose]:
    """From a frame's pixels to the slide's, for a probe that turns about its middle."""
    middle = complex(shape[1] - 1, shape[0] - 1) / 2
    turns = (np.exp(1j * np.radians(angle)) for angle in degrees)
    return [Pose(turn, place + middle - turn * middle) for place, turn in zip(path, turns, strict=True)]


def hand_held(count: int, step_px: float, shape: Shape, seed: int, turn: float = 0.2) -> list[Pose]:
    """A steady glide with a tremor as large, and a random `turn` in degrees from frame to frame."""
    rng = np.random.default_rng(seed)
    steps = np.exp(2j * np.pi * rng.random()) + rng.normal(0, 0.7, (count, 2)) @ [1, 1j]
    return poses_along(np.cumsum(step_px * steps), np.cumsum(rng.normal(0, turn, count)), shape)


def view_of(slide: Floats, pose: Pose, shape: Shape, warp_px: Floats | float = 0) -> Floats:
    """The slide, repeated in mirror, under the probe. `warp_px` is (height, width, 2) and deforms it."""
    y, x = np.indices(shape)
    places = pose(x + 1j * y)
    x, y = np.moveaxis((np.dstack([places.real, places.imag]) + warp_px).astype(np.float32), 2, 0)
    view = cv2.remap(slide, x, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(np.maximum(view, 0), np.float32)


def hazards(
    slide: Floats, shape: Shape, pitch_px: float, seed: int, count: int = 12
) -> Iterator[tuple[str, SimulatedClip]]:
    """Named clips in which the past misleads. What happens suddenly, happens after two thirds."""
    rng, times, change = np.random.default_rng(seed), range(count), 2 * count // 3
    moving, creeping = (
        hand_held(count, pitch_px, shape, seed),
        hand_held(count, pitch_px / 10, shape, seed, 0),
    )
    y, x = np.indices(shape, np.float32)

    def views(poses: Iterable[Pose], warps: Iterable[Floats | float] = (0,) * count) -> list[Floats]:
        return [view_of(slide, pose, shape, warp) for pose, warp in zip(poses, warps, strict=True)]

    def bending(reach: float) -> Floats:
        """A smooth field of one pitch along each axis, by its deviation."""
        field = np.dstack([blur(rng.standard_normal(shape, np.float32), reach * pitch_px) for _ in "xy"])
        return np.asarray(pitch_px * field / field.std(), np.float32)

    plain, bend = views(moving), bending(7)
    yield "a still probe", SimulatedClip([plain[0]] * count)
    yield "a probe that stops", SimulatedClip([plain[min(time, count // 4)] for time in times])
    yield "a creeping probe", SimulatedClip(views(creeping))
    for name, fields in (("a short jump", 0.3), ("a jump to other tissue", 1.1)):
        jump = Pose(np.exp(0.05j), fields * min(shape) * (0.8 + 0.6j))
        yield name, SimulatedClip(plain[:change] + views(jump @ pose for pose in moving)[change:])
    yield "a fall in the light", SimulatedClip(plain, [1 if time < change else 0.3 for time in times])
    yield "a flash that saturates", SimulatedClip(plain, [2.2 if time == change else 1 for time in times])
    yield "flicker in dim light", SimulatedClip(plain, list(rng.uniform(0.05, 0.15, count)))
    shadows = [np.asarray(0.8 + 0.2 * np.sin(x / 50 + time), np.float32) for time in times]
    yield "a moving shadow", SimulatedClip([plain[time] * shadows[time] for time in times])
    yield (
        "a changing focus",
        SimulatedClip([blur(plain[time], 0.01 + pitch_px / 2 * (time % 4) / 3) for time in times]),
    )
    for name, rate in (("slow", 0.025), ("steady", 0.07), ("fast", 0.3)):
        yield f"{name} deformation", SimulatedClip(views(moving, (rate * time * bend for time in times)))
    yield (
        "deformation under a creeping probe",
        SimulatedClip(views(creeping, (0.05 * time * bend for time in times))),
    )
    yield "trembling tissue", SimulatedClip(views(moving, (0.14 * bending(5) for _ in times)))
    patch = np.hypot(x - 0.4 * shape[1], y - 0.45 * shape[0]) < 0.2 * min(shape)
    slid = views(Pose(1, 0.3j * pitch_px * time) @ moving[time] for time in times)
    yield "a patch that slides", SimulatedClip([np.where(patch, slid[time], plain[time]) for time in times])
    yield (
        "tissue stuck to the probe",
        SimulatedClip([np.where(x < 0.35 * shape[1], plain[0], scene) for scene in plain]),
    )
    other = view_of(slide, Pose(1j, 0), shape)
    yield (
        "a second layer that stays with the probe",
        SimulatedClip([0.5 * scene + 0.5 * other for scene in plain]),
    )
    yield (
        "a faint second layer that stays with the probe",
        SimulatedClip([0.75 * scene + 0.25 * other for scene in plain]),
    )
    fades = [0.03 * max(time - count // 2, 0) for time in times]
    stopping = [plain[min(time, count // 2)] for time in times]
    yield (
        "tissue that changes under a stopped probe",
        SimulatedClip([scene + fade * (other - scene) for scene, fade in zip(stopping, fades, strict=True)]),
    )
    faint = [0.8 + 0.05 * scene for scene in views(creeping)]
    yield "next to no detail", SimulatedClip(faint)
    yield "a saturated field", SimulatedClip(faint, [1.9] * count)
    starts, speeds = rng.uniform(0, min(shape), (40, 2)), rng.normal(0, pitch_px, (40, 2))
    swimming = []
    for time in times:
        marks = np.zeros(shape, np.float32)
        for place in (starts + time * speeds).astype(int):
            cv2.circle(marks, place.tolist(), round(0.7 * pitch_px), (0.6,), -1)
        swimming.append(plain[time] + blur(marks, 1) * (float(slide.mean() < 0.3) - plain[time]))
    yield "small things that swim", SimulatedClip(swimming)
