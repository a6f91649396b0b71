"""The mosaic's drift around a closed loop, beside PyFibreBundle's, and its speed."""

import time
from collections.abc import Iterator

import cv2
import numpy as np

from uncomb.app.bench import peer
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.moving_scenes import Shape, poses_along, view_of
from uncomb.app.bench.scenes import generated_probe, held_out_scenes
from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Floats
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.mosaic import Mosaic

_PITCH_PX = 4.3


def closed_loop(length_px: float, count: int, shape: Shape, seed: int, sway: float) -> list[Pose]:
    """An uneven ring at an uneven speed, which ends where it starts. The probe sways by `sway` degrees."""
    rng = np.random.default_rng(seed)
    time_ = np.linspace(0, 2 * np.pi, count + 1)
    angle = time_ + 0.1 * np.sin(3 * time_)
    path = np.exp(1j * (angle + rng.uniform(0, 7))) * (1 + 0.15 * np.sin(2 * angle + rng.uniform(0, 7)))
    path *= length_px / np.abs(np.diff(path)).sum()
    path[1:-1] += rng.normal(0, 2, (count - 1, 2)) @ [1, 1j]
    return poses_along(path + length_px / 5 * (1 + 1j), sway * np.sin(3 * time_), shape)


def run(options: BenchOptions) -> Iterator[Measurement]:
    side, count = (256, 80) if options.quick else (800, 240)
    shape, middle = (side, side), (side - 1) / 2 * (1 + 1j)
    probe = generated_probe(_PITCH_PX, shape)
    flat, dark = probe.flat_and_dark()
    bundle = Bundle.from_flat(flat, dark)
    restore = load_restorer("corenet", bundle, "cpu")
    slide = _patchwork(held_out_scenes(options.data, "test", 1 if options.quick else 99))
    fuser, ends, fused_ends, strays, times = Fuser(restore, bundle), [], [], [], []
    # The peer follows no rotation, so it gets the loop that has none.
    for seed, sway in enumerate((0,) if options.quick else (0, 5, 15)):
        tracker, mosaic = MotionTracker(bundle.mask, bundle.pitch_px), Mosaic(bundle.mask)
        settings = [(0.25, 1)] if options.quick else [(0.15, 1), (0.25, 1), (0.33, 1), (0.25, 2)]
        rivals = [peer.mosaic_follower(side, *each) for each in settings if not sway and peer.INSTALLED]
        poses, broken = closed_loop(10 * side, count, shape, seed, sway), False
        for index, pose in enumerate(poses):
            frame = probe.frame(view_of(slide, pose, shape), index)
            picture = restore(frame)
            fuser(frame)
            start = time.perf_counter()
            motion = tracker.follow(picture)
            mosaic.add(picture, motion)
            times.append(time.perf_counter() - start)
            truth = poses[0].inverse @ pose
            broken |= mosaic.lost
            strays.append(10 * side if broken else abs(motion.pose(middle) - truth(middle)))
            theirs = [abs(follow(picture)) for follow in rivals]
        ends.append(strays[-1])
        fused_ends.append(abs(fuser.motion.pose(middle) - middle))
        fuser.reset()
        if theirs:
            yield Measurement(f"{peer.NAME}'s best drift with no rotation", min(theirs), "px")
            yield Measurement("mosaic's drift on the same loop", ends[-1], "px", at_most=min(theirs))
    target_px = 2 if options.quick else 0.7
    yield Measurement(
        "mosaic's worst drift over a loop of ten fields (simulated)", max(ends), "px", at_most=target_px
    )
    yield Measurement("the same from fusion's own motion", max(fused_ends), "px", at_most=target_px)
    yield Measurement("mosaic's worst error of place on the way", max(strays), "px")
    yield Measurement(f"tracking and blending, {side} x {side}", 1e3 * float(np.mean(times[2:])), "ms")


def _patchwork(scenes: list[Floats]) -> Floats:
    """A large slide, each part at its own angle, since errors would cancel over mirror images."""
    rng, side = np.random.default_rng(0), len(scenes[0])

    def part() -> Floats:
        turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 360), 1)
        scene = scenes[rng.integers(len(scenes))]
        turned = cv2.warpAffine(
            scene, turn, (side, side), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
        )
        return np.asarray(turned, np.float32)

    return np.block([[part() for _ in range(5)] for _ in range(5)])
