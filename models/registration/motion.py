"""The probe's shift and rotation over the tissue, from one restored picture to the next."""

from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose, PyramidLevel, RigidFit, fit_pose
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_LEAST_MATCH = 0.5
_LEAST_OVERLAP = 0.3
_KEY_OVERLAP = 0.6
_KEY_MISMATCH = 0.03
"""A key frame is replaced when its match falls this far below what it was, as when the tissue deforms."""
_TURNS = np.exp(1j * np.radians([0, 5, -5, 10, -10]))
_COARSE_SIDE = 64
_RUNS = count()
"""Shared by all trackers, since a mosaic may be fed by one and then by another."""


@dataclass(frozen=True)
class Motion:
    pose: Pose
    """From this frame's pixels to those of the first frame of its run."""
    run: int
    """Poses compare only within a run of frames that were tracked without a break."""
    tracked: bool
    """False for the first frame of a run, which matched nothing before it."""
    match: float = 0
    """The correlation with an earlier frame: near 1 if the whole field moves as one."""


@dataclass(frozen=True)
class _View:
    fine: PyramidLevel
    coarse: PyramidLevel


class MotionTracker:
    """Measures each picture against a key frame, so that error builds up with distance and not with time."""

    def __init__(self, mask: Mask, pitch_px: float) -> None:
        step = max(1, round(0.75 * pitch_px))
        coarser = max(1, round(np.sqrt(mask.sum()) / step / _COARSE_SIDE))
        # Finer detail than this is aliased by the cores, and would pull the estimate toward their lattice.
        self._fine = _Band(mask, step, 0.6 * pitch_px / step, 2.5 * pitch_px / step)
        self._coarse = _Band(mask, step * coarser, 0.7, 4)
        self._coarser = coarser
        self._run = -1
        self.reset()

    def reset(self) -> None:
        """The next picture starts a new run."""
        self._last: tuple[_View, Pose] | None = None
        self._key: tuple[_View, Pose] | None = None
        self._key_match = 0.0

    def follow(self, picture: Image) -> Motion:
        """`picture` is restored, grey or colour, and of the mask's shape."""
        kind = picture.dtype if picture.dtype in (np.uint8, np.uint16) else np.float32
        small = _sum_blocks(np.ascontiguousarray(np.atleast_3d(picture), kind), self._fine.step)
        view = _View(self._fine.layer(small), self._coarse.layer(shrink(small, self._coarser)))
        motion = self._locate(view)
        if motion is None:
            self._run = next(_RUNS)
            motion = Motion(Pose(), self._run, False)
            self._key, self._key_match = (view, motion.pose), 0.0
        self._last = view, motion.pose
        return motion

    def _locate(self, view: _View) -> Motion | None:
        if self._last is None or self._key is None:
            return None
        (last, last_pose), (key, key_pose) = self._last, self._key
        for turn in _TURNS:
            start = self._coarse.search(view.coarse, last.coarse, turn)
            step = fit_pose(view.coarse, last.coarse, start, 0.03)
            if not _holds(step):
                continue
            if key is not last:
                fit = fit_pose(view.fine, key.fine, key_pose.inverse @ last_pose @ step.pose)
                if _holds(fit) and fit.match > self._key_match - _KEY_MISMATCH:
                    return self._accept(view, key_pose, fit)
            fit = fit_pose(view.fine, last.fine, step.pose)
            if _holds(fit):
                self._key, self._key_match = self._last, fit.match
                return self._accept(view, last_pose, fit)
        return None

    def _accept(self, view: _View, key_pose: Pose, fit: RigidFit) -> Motion:
        pose = key_pose @ fit.pose
        if fit.overlap < _KEY_OVERLAP:
            self._key = view, pose
        return Motion(pose, self._run, True, fit.match)


def _holds(fit: RigidFit) -> bool:
    return fit.match > _LEAST_MATCH and fit.overlap > _LEAST_OVERLAP


@kernel
def _sum_blocks(picture: Image, step: int) -> Floats:
    """`shrink` but for a factor, over all channels, and without a copy of the picture in floats."""
    height, width, channels = picture.shape
    sums, columns = (
        np.zeros((height // step, width // step), np.float32),
        np.empty(width * channels, np.float32),
    )
    for row in range(len(sums)):
        columns[:] = 0
        for y in range(row * step, (row + 1) * step):
            for x in range(len(columns)):
                columns[x] += np.float32(load_scalar(picture, y * len(columns) + x))
        for within in range(step * channels):
            for x in range(sums.shape[1]):
                sums[row, x] += load_scalar(columns, x * step * channels + within)
    return sums


class _Band:
    """One scale of detail, without the shading that stays with the probe and the light."""

    def __init__(self, mask: Mask, step: int, finest: float, coarsest: float) -> None:
        self.step, self._sigmas = step, (finest, coarsest)
        inside = shrink_mask(mask, step)
        self._inside = inside.astype(np.float32)
        self._shares = [self._inside / np.maximum(blur(self._inside, sigma), 1e-3) for sigma in self._sigmas]
        # Near the rim the filters are lopsided, and shift what they show.
        self._valid = erode(inside, 2)
        depth = cv2.distanceTransform(self._valid.astype(np.uint8), cv2.DIST_L2, 3)
        self._weights = np.asarray(np.minimum(depth / (2 * coarsest), 1) ** 2, np.float32)
        self._padded = tuple(cv2.getOptimalDFTSize(int(1.5 * side) + 1) for side in inside.shape)
        spectrum = self._spectrum(self._valid.astype(np.float32))
        overlap = self._correlate(spectrum, spectrum) / max(self._valid.sum(), 1)
        self._fairness = (overlap > _LEAST_OVERLAP) / np.sqrt(np.maximum(overlap, _LEAST_OVERLAP))

    def layer(self, image: Floats) -> PyramidLevel:
        inside = image * self._inside
        detail, shading = (
            blur(inside, sigma) * share for sigma, share in zip(self._sigmas, self._shares, strict=True)
        )
        band = detail - shading
        # What is left of an even picture is rounding, which would match itself.
        if cv2.norm(band, cv2.NORM_INF) <= 1e-4 * cv2.norm(inside, cv2.NORM_INF):
            band[:] = 0
        return PyramidLevel(np.ascontiguousarray(band, np.float32), self._weights, self.step)

    def search(self, moving: PyramidLevel, fixed: PyramidLevel, turn: complex) -> Pose:
        """The best whole shift at the given rotation."""
        height, width = moving.image.shape
        middle = complex(width - 1, height - 1) / 2
        turned = Pose(turn, middle - turn * middle)
        image = cv2.warpAffine(moving.image, turned.matrix, (width, height))
        # The square root keeps one bright object from outvoting the rest of the field.
        spectra = (self._spectrum(np.sign(each) * np.sqrt(np.abs(each))) for each in (fixed.image, image))
        scores = self._correlate(*spectra) * self._fairness
        sides = np.array(scores.shape)
        y, x = (np.array(np.unravel_index(scores.argmax(), scores.shape)) + sides // 2) % sides - sides // 2
        return moving.to_pixels(Pose(1, complex(x, y)) @ turned)

    def _spectrum(self, image: Floats) -> Floats:
        padded = np.zeros(self._padded, np.float32)
        padded[: image.shape[0], : image.shape[1]] = image
        return np.asarray(cv2.dft(padded), np.float32)

    @staticmethod
    def _correlate(first: Floats, second: Floats) -> Doubles:
        product = cv2.mulSpectrums(first, second, 0, conjB=True)
        return np.asarray(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE))
