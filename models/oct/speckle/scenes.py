"""Clean scenes to put under simulated speckle, made from real scans."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.oct.speckle.noise import log_uniform

_SCALE_ACROSS, _SCALE_DOWN = (0.55, 2.4), (0.65, 1.7)
"""Scanners' pixels are about 5 to 20 um wide and 2 to 6 um deep, where the training scans' are 11 by 3.9."""
_MOST_SLOPE = 0.3
_ON_TISSUE_SHARE = 0.85
"""Of crops. The rest lie anywhere, so that the network also learns empty vitreous."""
_LESION_SHARE, _MOST_LESIONS = 0.5, 7
_FOCUS_SHARE, _FOCUS_DIAMETER_PX, _CYST_DIAMETER_PX = 0.75, (3.5, 9.0), (6.0, 14.0)
"""Smaller cysts would teach the network to take the darkest grains of speckle for fluid."""
_FOCUS_CONTRAST, _CYST_DARKENING = (0.05, 0.7), (0.4, 0.95)
_MEMBRANE_SHARE, _MEMBRANE_SIGMA_PX, _MEMBRANE_CONTRAST = 0.12, (0.7, 1.8), (0.06, 0.35)
_PADDED_SHARE = 0.2
_WEDGE_LEVEL = 0.96
"""Exports pad a tilted scan with white, which JPEG leaves a little uneven."""
_DARK_TO_BRIGHT = (0.14, 0.26)
"""Below the first brightness, a Heidelberg scan holds mostly the detector's noise."""


def without_wedges(scan: Floats) -> Floats:
    """Returns a grey scan in 0..1 with the white padding at its border filled from the background."""
    _, regions = cv2.connectedComponents((scan >= _WEDGE_LEVEL).astype(np.uint8))
    border = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    wedges = np.isin(regions, border[border > 0]).astype(np.uint8)
    widened = cv2.dilate(wedges, np.ones((7, 7), np.uint8))
    return np.where(widened > 0, np.quantile(scan[::4, ::4], 0.25), scan).astype(np.float32)


def roughly_denoised(scan: Floats) -> Floats:
    """Smooths a grey scan in 0..1 with classical filters, for a first training with no network to do it."""
    blurred = cv2.GaussianBlur(scan, (0, 0), 1.0, sigmaY=0.7)
    tissue = cv2.bilateralFilter(blurred, 7, 0.04, 2)
    background = cv2.GaussianBlur(scan, (0, 0), 4, sigmaY=3)
    share = np.interp(np.maximum(background, cv2.GaussianBlur(scan, (0, 0), 1.5)), _DARK_TO_BRIGHT, (0, 1))
    return np.asarray(background + share * (tissue - background), np.float32)


def as_scene(scan: Floats, denoise: Callable[[Floats], Floats]) -> Image:
    """Returns a grey scan in 0..1 as a clean uint16 scene, which takes half the memory of floats."""
    return np.asarray(np.rint(65535 * denoise(without_wedges(scan)).clip(0, 1)), np.uint16)


def draw_crop(scenes: Sequence[Image], shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Returns a scaled, sheared and perhaps mirrored crop in 0..1, of (height, width) `shape`, of a scene."""
    scene = scenes[int(rng.integers(len(scenes)))]
    x, y = rng.integers(scene.shape[1]), rng.uniform(0, len(scene))
    if rng.random() < _ON_TISSUE_SHARE:
        brightness = np.square(scene[:, x], dtype=float) ** 2 + 1
        y = rng.choice(len(scene), p=brightness / brightness.sum()) + rng.normal(0, shape[0] / 6)
    across = rng.choice((-1, 1)) / log_uniform(rng, _SCALE_ACROSS)
    down = 1 / log_uniform(rng, _SCALE_DOWN)
    linear = np.array([[across, 0], [down * rng.triangular(-_MOST_SLOPE, 0, _MOST_SLOPE), down]])
    to_scene = np.column_stack([linear, (x, y) - linear @ (shape[1] / 2, shape[0] / 2)])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(scene, to_scene, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
    return crop.astype(np.float32) / np.float32(65535)


def add_lesions(scene: Floats, rng: np.random.Generator) -> Floats:
    """Puts small bright foci and dark cysts into some scenes, in place, and returns the foci's mask.

    They are too rare in real scans for a network to learn that they are not speckle.
    """
    covered = np.zeros_like(scene)
    if rng.random() >= _LESION_SHARE:
        return covered
    for _ in range(rng.integers(1, _MOST_LESIONS + 1)):
        # The brighter of two places is more often in the retina.
        places = [tuple(rng.integers(scene.shape)) for _ in range(2)]
        y, x = max(places, key=lambda place: scene[place])
        is_focus, aspect = rng.random() < _FOCUS_SHARE, log_uniform(rng, (0.8, 1.25))
        radius = log_uniform(rng, _FOCUS_DIAMETER_PX if is_focus else _CYST_DIAMETER_PX) / 2
        reach = int(3 * radius) + 2
        window = np.s_[max(0, y - reach) : y + reach + 1, max(0, x - reach) : x + reach + 1]
        rows, columns = (np.arange(size)[part] for size, part in zip(scene.shape, window, strict=True))
        distance = np.hypot((rows[:, None] - y) * aspect, (columns - x) / aspect) / radius
        # The profile runs from a Gaussian to a disc, and is at half its height at the radius.
        profile = 0.5 ** np.minimum(distance ** log_uniform(rng, (2, 40)), 30)
        if is_focus:
            scene[window] += log_uniform(rng, _FOCUS_CONTRAST) * profile
            covered[window] = np.maximum(covered[window], profile)
        else:
            scene[window] *= 1 - rng.uniform(*_CYST_DARKENING) * profile
    return covered


def add_membrane(scene: Floats, rng: np.random.Generator) -> None:
    """Draws a thin, faint curve across some scenes, in place, like a detached hyaloid."""
    if rng.random() >= _MEMBRANE_SHARE:
        return
    height, width = scene.shape
    across = np.linspace(-1, 1, width)
    depths = rng.uniform(0, height) + rng.normal(0, 15) * across + rng.normal(0, 10) * across**2
    distance = (np.arange(height)[:, None] - depths) / rng.uniform(*_MEMBRANE_SIGMA_PX)
    scene += log_uniform(rng, _MEMBRANE_CONTRAST) * np.exp(-np.minimum(distance**2 / 2, 30))


def add_padding(images: Sequence[Floats], rng: np.random.Generator) -> None:
    """Covers the same edge of some `images` with black or white, in place, as exports pad a moved scan."""
    if rng.random() >= _PADDED_SHARE:
        return
    rows, columns = np.indices(images[0].shape)
    along, inward = (rows, columns) if rng.random() < 0.3 else (columns, rows)
    padded = np.asarray(inward < log_uniform(rng, (1, 40)) + rng.normal(0, 0.1) * rng.integers(2) * along)[
        :: rng.choice((-1, 1)), :: rng.choice((-1, 1))
    ]
    level = rng.integers(2)
    for image in images:
        image[padded] = level
