"""Drawn B-scans, which unlike real ones have a clean reference."""

import cv2
import numpy as np
import PIL.Image

from uncomb.models.oct.methods import CLASSES


def phantom(height=96, width=128, seed=0):
    """Curved layers over a dark vitreous, in 0..1."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    depth = y / height + 0.05 * np.sin(5 * x / width + rng.uniform(0, 6))
    layers = np.array([0.05, 0.6, 0.3, 0.42, 0.25, 0.7, 0.3, 0.1], np.float32)
    return cv2.GaussianBlur(layers[np.digitize(depth, [0.25, 0.32, 0.42, 0.5, 0.6, 0.68, 0.8])], (0, 0), 1)


def speckled(clean, seed=0, deviation=0.12):
    """A scan's amplitude under Rayleigh speckle with an oblong grain, shown in decibels above a floor."""
    parts = np.random.default_rng(seed).standard_normal((2, *clean.shape))
    amplitude = np.hypot(*(cv2.blur(part, (1, 2)) for part in parts))
    noise = np.log(amplitude + 0.05)
    return np.float32(lifted(clean) + deviation * (noise - noise.mean()) / noise.std()).clip(0, 1)


def lifted(clean):
    """What `speckled` averages to."""
    return 0.25 + 0.7 * clean


def as_bytes(scan):
    return np.rint(255 * scan).astype(np.uint8)


def write_labelled(folder, patients=6):
    """That many patients in each class, with a scan each."""
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(100 * label, 100 * label + patients):
            scan = as_bytes(phantom(48, 64, number))
            PIL.Image.fromarray(scan).save(folder / name / f"{name}-p{number}-1.png")
    return folder
