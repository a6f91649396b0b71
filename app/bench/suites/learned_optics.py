"""What two minutes of training on a rig with blur and glare give to single frames and to fusion."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.bench import peer, scenes
from uncomb.app.bench.harness import BenchOptions, Measurement, time_frames
from uncomb.app.bench.living_tissue import LONG_WINDOW, SLIDE_ZOOM, gliding_views
from uncomb.app.bench.scenes import SimulatedProbe, gt_view, held_out_scenes, mean_psnr, scored_pixels
from uncomb.drivers.simulated.aberrations import defocus, veil
from uncomb.models import load_restorer
from uncomb.models.arrays import Floats, Image
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.optics.sensor import Sensor
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.restored import WarningKind
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.slides import list_tiles, mirror_tile

_BLUR_PX, _GLARE, _GLARE_SIGMA_PX = 1.6, 0.15, 12
_SENSOR = Sensor(full_well_e=4000)
_TRAINING_SLIDES, _TEST_SLIDES = 12, 6


def _gaussian_optics(scene: Floats) -> Floats:
    soft = blur(scene, _BLUR_PX)
    return np.asarray((1 - _GLARE) * soft + _GLARE * blur(soft, _GLARE_SIGMA_PX), np.float32)


_OPTICS: dict[str, Callable[[Floats], Floats]] = {
    "Gaussian": _gaussian_optics,
    "Discs": lambda scene: veil(defocus(scene, _BLUR_PX), _GLARE),
}
"""The second is the simulated rig's, which varies over the field and has another form than the model."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Trains on pairs through each kind of optics, and scores held-out slides that glide past the probe."""
    if options.data is None or options.quick:
        clear = scenes.generated_probe(5.2, (256, 256) if options.quick else scenes.SHAPE)
    else:
        clear = scenes.real_probe(options.data / "bundle/tissue_paper/flat.tif")
    for name in list(_OPTICS)[: 1 if options.quick else None]:
        probe, path = through_optics(clear, _OPTICS[name]), options.scratch / f"{name}.safetensors"
        recipe = Recipe(device="cpu", steps=10) if options.quick else Recipe(device="cpu", minutes=2)
        model = train_model(recipe, *training_pairs(probe, options))
        model.save(path)
        optics = RigOptics.from_record(model.record["optics"])
        yield Measurement(f"{name}: glare measured, of {_GLARE:.0%}", 100 * optics.glare_share, "%")
        for place, at_rim in (("centre", False), ("rim", True)):
            yield Measurement(f"{name}: blur measured at the {place}", optics.extra_blur_px(at_rim), "px")
        yield from _gains(name, probe, path, options)


def through_optics(probe: SimulatedProbe, optics: Callable[[Floats], Floats]) -> SimulatedProbe:
    """Returns the probe with optics in front of its cores."""
    return replace(
        probe, irradiance=lambda scene, drift: probe.irradiance(optics(scene), drift), sensor=_SENSOR
    )


def training_pairs(probe: SimulatedProbe, options: BenchOptions) -> tuple[list[ImagePair], list[ImagePair]]:
    """Returns pairs to train on and to validate on, from other slides than the test's."""
    slides = held_out_scenes(options.data, "validation", 3, SLIDE_ZOOM)
    if options.data and not options.quick:
        sharp = [
            tile for tile in list_tiles(options.data / "histology", "train") if tile.collection == "tnbc"
        ]
        tiles = (tile.read() for tile in sharp[:: max(1, len(sharp) // _TRAINING_SLIDES)])
        slides += [
            np.asarray(cv2.resize(tile, scenes.SHAPE, interpolation=cv2.INTER_CUBIC), np.float32)
            for tile in tiles
        ]
    pairs = []
    for seed, slide in enumerate(slides):
        scene = mirror_tile(slide, probe.shape)
        gt = _SENSOR.expose(gt_view(scene, probe.bundle.pitch_px), 0.8, np.random.default_rng([seed, 1]))
        pixels = Pixels(probe.frame(scene, 100 + seed), gt, probe.bundle.mask, 255, 255)
        pairs.append(ImagePair(str(seed), str(seed), "", 1, True, probe.bundle, lambda p=pixels: p))  # type: ignore[misc]
    held_out = min(3, len(pairs) // 2)
    return pairs[held_out:], pairs[:held_out]


def glide(probe: SimulatedProbe, slide: Floats, seed: int) -> tuple[list[Image], Floats]:
    """Returns the frames of a probe that glides over a slide, and the last one's truth."""
    views = gliding_views(slide, probe.shape, seed)
    frames = [probe.frame(view, at) for at, view in enumerate(views)]
    return frames, gt_view(views[-1], probe.bundle.pitch_px)


def _gains(name: str, probe: SimulatedProbe, model: Path, options: BenchOptions) -> Iterator[Measurement]:
    bundle, mask = probe.bundle, scored_pixels(probe.bundle)
    slides = held_out_scenes(options.data, "test", 99, SLIDE_ZOOM)
    slides = slides[:1] if options.quick else slides[:: max(1, len(slides) // _TEST_SLIDES)]
    clips, truths = zip(*(glide(probe, slide, seed) for seed, slide in enumerate(slides)), strict=True)
    rival, baseline = "the shipped weights' single frame", load_restorer("corenet", bundle, "cpu")
    with_peer = peer.INSTALLED and not options.quick
    rival_db = mean_psnr(
        map(_best_peer(probe, options) if with_peer else baseline, (c[-1] for c in clips)), truths, mask
    )
    rival = peer.NAME if with_peer else rival
    methods: dict[str, str | Path] = {"shipped": "corenet", "trained": model}
    for (title, method), fuse in product(methods.items(), (1, LONG_WINDOW)):
        pipeline, results = Pipeline(method, bundle, device="cpu", fuse=fuse), []
        for clip in clips:
            pipeline.reset()
            results.append([pipeline.process(frame) for frame in clip[-fuse:]][-1])
        gain_db = mean_psnr((result.image for result in results), truths, mask) - rival_db
        kind, target = ("one frame", 3.3) if fuse == 1 else ("fused", 6.3)
        judged = method == model and with_peer and options.data is not None
        yield Measurement(f"{name}, {title}, {kind}: over {rival}", gain_db, "dB", target if judged else None)
        if method == model:
            marked = sum(result.warning(WarningKind.DIFFERS) is not None for result in results)
            yield Measurement(f"{name}, {title}, {kind}: pictures marked as differing", marked, at_most=0)
    restorers = {"shipped": baseline, "trained": load_restorer(model, bundle, "cpu")}
    times = time_frames(restorers, clips[0], 5 if options.quick else 200)
    yield Measurement(
        f"{name}: time added to a frame", times["trained"].median - times["shipped"].median, "ms"
    )


def _best_peer(probe: SimulatedProbe, options: BenchOptions) -> Callable[[Image], Image]:
    """Returns the peer at the settings that score best on a validation slide."""
    (slide,), pitch_px = held_out_scenes(options.data, "validation", 1, SLIDE_ZOOM), probe.bundle.pitch_px
    frame, truth, mask = probe.frame(slide), gt_view(slide, pitch_px), scored_pixels(probe.bundle)
    sizes = (0.09 * pitch_px, 0.15 * pitch_px, 0.24 * pitch_px)
    candidates = (peer.on_pixel_grid(*probe.flat_and_dark(), 0.6 * pitch_px, size) for size in sizes)
    return max(candidates, key=lambda restore: mean_psnr([restore(frame)], [truth], mask))
