"""Whether small bright objects keep their light and get no dark ring, and the gain on real fluorescence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uncomb.app.bench.beads import BeadField
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.scenes import SHAPE, generated_probe, gt_view, mean_psnr, scored_pixels
from uncomb.models import load_restorer
from uncomb.models.optics.sensor import Sensor
from uncomb.models.restoration.registry import DEFAULT_METHOD, UNENHANCED_METHOD
from uncomb.models.training.slides import list_fluorescence, mirror_tile

_CASES = (
    (5, 3.5, 20),
    (5, 3.5, 3),
    (5, 3.5, 100),
    (5, 2, 50),
    (5, 6, 30),
    (5, 12, 30),
    (3.5, 3.5, 30),
    (7.7, 3.5, 30),
)
"""The pitch and the beads' diameter in pixels, and their brightness over the background's."""
_METHODS = (DEFAULT_METHOD, "kriging", UNENHANCED_METHOD)
_SENSOR = Sensor(12, 30_000, 3)
"""Deep enough to show a ring on a background of a hundredth of the beads' light."""
_SHIFTS = 4
"""A bead on a core gives twice the light of one between cores, so the mean needs many places."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Measures beads through generated bundles and, given data, held-out images of nuclei."""
    shape = (300, 300) if options.quick else SHAPE
    for pitch_px in dict.fromkeys(case[0] for case in _CASES[: 1 if options.quick else None]):
        probe = replace(generated_probe(pitch_px, shape), sensor=_SENSOR)
        restorers = {name: load_restorer(name, probe.bundle, "cpu") for name in _METHODS}
        mask = scored_pixels(probe.bundle)
        for _, diameter_px, contrast in (case for case in _CASES if case[0] == pitch_px):
            row = f"{diameter_px:g} px beads, {contrast} times the background, {pitch_px:g} px pitch"
            fields = [
                BeadField.inside(mask, pitch_px, diameter_px, 1 / contrast, seed) for seed in range(_SHIFTS)
            ]
            frames = [probe.frame(field.scene, seed) for seed, field in enumerate(fields)]
            blank = probe.frame(np.full(shape, 1 / contrast, np.float32), _SHIFTS)
            for name, restore in restorers.items():
                empty, shown = restore(blank), list(zip(fields, map(restore, frames), strict=True))
                flux = float(np.concatenate([field.flux(each, empty) for field, each in shown]).mean())
                darkest = min(float(field.darkest(each, empty).min()) for field, each in shown)
                yield Measurement("Flux", flux, at_least=0.95, at_most=1.05, row=f"{name}, {row}")
                yield Measurement("Darkest", darkest, at_least=0.6, row=f"{name}, {row}")
        if options.data and pitch_px == _CASES[0][0]:
            images = (tile.read() for tile in list_fluorescence(options.data / "fluorescence", "test"))
            nuclei = [mirror_tile(image / image.max(), shape) for image in images]
            frames, truths = (
                [probe.frame(each) for each in nuclei],
                [gt_view(each, pitch_px) for each in nuclei],
            )
            for name, restore in restorers.items():
                score = mean_psnr(map(restore, frames), truths, mask)
                yield Measurement(f"Held-out nuclei through a simulated bundle: {name}", score, "dB")
