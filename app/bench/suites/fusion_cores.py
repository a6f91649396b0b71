"""What fusion measures of the cores' response, and gains by that, through bundles with different flaws."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.living_tissue import LONG_WINDOW, SLIDE_ZOOM, ModestRig, gliding_views
from uncomb.app.bench.moving_scenes import SimulatedClip
from uncomb.app.bench.scenes import generated_probe, gt_view, held_out_scenes, mean_psnr, scored_pixels
from uncomb.models import Pipeline
from uncomb.models.restoration.fusion import Fusion

_FLAWS: dict[str, dict[str, Any]] = {
    "the usual bundle": {},
    "no stray light": {"crosstalk": 0.01, "cladding": 0},
    "the same, with small cores": {"crosstalk": 0.01, "cladding": 0, "spot": 0.19, "acceptance": 0.21},
    "22% swapped in the fibre": {"crosstalk": 0.22},
    "25% in the cladding": {"cladding": 0.25},
    "a blurred relay": {"spot": 0.31},
    "a narrow acceptance, with the usual spots": {"acceptance": 0.18},
    "a wide acceptance, with the usual spots": {"acceptance": 0.32},
}
_PITCH_PX = 5.2


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields a row for each bundle: the measured response, and the gain with it and with the usual one."""
    shape, count = ((160, 160), 3) if options.quick else ((512, 512), LONG_WINDOW)
    slides = held_out_scenes(options.data, "test", 1 if options.quick else 99, SLIDE_ZOOM)[::5]
    clips = [gliding_views(slide, shape, seed, count) for seed, slide in enumerate(slides)]
    for name, flaws in list(_FLAWS.items())[: 1 if options.quick else None]:
        rig = ModestRig.around(generated_probe(_PITCH_PX, shape, **flaws))
        pipeline, mask, results = Pipeline("corenet", rig.bundle, device="cpu"), scored_pixels(rig.bundle), []
        measuring, assuming = (Fusion(rig.bundle, LONG_WINDOW) for _ in range(2))
        for views in clips:
            measuring.reset()
            assuming.reset()
            for frame in SimulatedClip(views).frames(rig.probe):
                measured, single = pipeline.restore(frame)
                assert measured.cores
                # Values that pass for corrected ones are taken to have the usual response.
                usual = replace(measured.cores, corrected=measured.cores.values)
                pictures = measuring.fuse(measured.cores, single.image), assuming.fuse(usual, single.image)
            truth, response = [gt_view(views[-1], rig.bundle.pitch_px)], measuring.response
            alone, *fused = (mean_psnr([each], truth, mask) for each in (single.image, *pictures))
            results.append([response.crosstalk, response.acceptance, *np.subtract(fused, alone)])
        names = "crosstalk", "acceptance", "over corenet", "if they were assumed"
        for label, unit, mean in zip(
            names, ("", "pitches", "dB", "dB"), np.mean(results, axis=0), strict=True
        ):
            yield Measurement(label, float(mean), unit, row=f"{name} (simulated)")
