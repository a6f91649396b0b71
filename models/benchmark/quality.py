"""PSNR beside PyFibreBundle, the cost of drift, and what is left of the honeycomb in real frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft

from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image, Mask, drop_unused_channels
from uncomb.models.benchmark import peer
from uncomb.models.benchmark.measurement import BenchOptions, Measurement
from uncomb.models.benchmark.scenes import (
    Probe,
    generated_probe,
    gt_view,
    held_out_scenes,
    real_probe,
    scored_pixels,
)
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.training.metrics import fit_brightness, psnr

_FINE = {"kriging": 1.4, "corenet": 2.0}
_COARSE = {"kriging": 0.8, "corenet": 1.2}
_NO_TARGET = dict.fromkeys(_FINE)
_REAL_FRAMES = {
    "tissue_paper": "frame.tif",
    "usaf_stack": "frames/1.tif",
    "usaf_dark": "frame.tif",
    "colour": "frame.tif",
}


def run(options: BenchOptions) -> Iterator[Measurement]:
    fine = generated_probe(5)
    yield from _compare("5 px", fine, options, _FINE)
    yield from _drift(fine, held_out_scenes(options.data, "test", 1 if options.quick else 6))
    if options.quick:
        return
    yield from _compare("7.7 px", generated_probe(7.7), options, _COARSE)
    yield from _compare("5 px, a tenth of the light", fine, options, _NO_TARGET, light=0.1)
    if options.data is not None:
        bundles = options.data / "bundle"
        yield from _compare("5 px, slides enlarged twice", fine, options, _NO_TARGET, zoom=2)
        yield from _compare("5 px, lens tissue", fine, BenchOptions(), _NO_TARGET)
        yield from _compare(
            "real cores at 5.2 px", real_probe(bundles / "tissue_paper/flat.tif"), options, _FINE
        )
        yield from _compare(
            "real cores at 7.8 px", real_probe(bundles / "usaf_dark/flat.tif"), options, _COARSE
        )
        yield from _honeycomb_left(bundles)


def mean_psnr(images: Iterable[Image], truths: Sequence[Floats], mask: Mask) -> float:
    """Each image gets its best gain and offset, since methods differ in how they scale."""
    pairs = zip(images, truths, strict=True)
    return float(
        np.mean([psnr(fit_brightness(image, truth, mask), truth, 1, mask) for image, truth in pairs])
    )


def ring_fall_db(raw: Image, restored: Image, bundle: Bundle) -> float:
    """How far the power within a tenth of the honeycomb's frequency falls, at equal mean brightness."""
    x, y = np.round(bundle.centres.mean(axis=0)).astype(int)
    half = int(min(0.35 * np.ptp(bundle.centres, axis=0).min(), x, y))
    window = np.outer(np.hanning(2 * half), np.hanning(2 * half))
    on_ring = np.abs(_frequencies((2 * half, 2 * half)) * bundle.pitch_px * CELL_AREA - 1) < 0.1

    def power(image: Image) -> float:
        crop = to_grey(image)[y - half : y + half, x - half : x + half]
        return float((np.abs(fft.rfft2((crop / crop.mean() - 1) * window)[on_ring]) ** 2).sum())

    return float(10 * np.log10(power(raw) / power(restored)))


def _frequencies(shape: tuple[int, ...]) -> Doubles:
    return np.asarray(np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])))


def _compare(
    case: str,
    probe: Probe,
    options: BenchOptions,
    targets: Mapping[str, float | None],
    light: float = 1,
    zoom: float = 1,
) -> Iterator[Measurement]:
    flat, dark = probe.flat_and_dark()
    bundle = Bundle.from_flat(flat, dark)
    mask, pitch_px = scored_pixels(bundle), bundle.pitch_px

    def frames_and_truths(scenes: list[Floats]) -> tuple[list[Image], list[Floats]]:
        frames = [probe.frame(scene, seed, light=light) for seed, scene in enumerate(scenes)]
        if light < 1:
            # Float frames give float pictures, as the peer's are; a dim picture in 8 bits has too few levels.
            frames = [frame.astype(np.float32) for frame in frames]
        return frames, [gt_view(scene, pitch_px) for scene in scenes]

    def score(restore: Callable[[Image], Image], frames: list[Image], truths: list[Floats]) -> float:
        return mean_psnr(map(restore, frames), truths, mask)

    test = frames_and_truths(held_out_scenes(options.data, "test", 1 if options.quick else 99, zoom))
    scores = {method: score(load_restorer(method, bundle, "cpu"), *test) for method in targets}
    if not peer.is_installed():
        yield from (
            Measurement(f"{case}: {method} (simulated)", value, "dB") for method, value in scores.items()
        )
        return
    validation = frames_and_truths(
        held_out_scenes(options.data, "validation", 1 if options.quick else 3, zoom)
    )
    settings = [(0.6, 0.15)] if options.quick else product((0.5, 0.7), (0.09, 0.15, 0.24))
    candidates = (peer.on_pixel_grid(flat, dark, core * pitch_px, blur * pitch_px) for core, blur in settings)
    baseline = score(max(candidates, key=lambda candidate: score(candidate, *validation)), *test)
    yield Measurement(f"{case}: {peer.NAME} at its best settings (simulated)", baseline, "dB")
    for method, target in targets.items():
        yield Measurement(f"{case}: {method}'s gain", scores[method] - baseline, "dB", at_least=target)
    if light == 1:
        # As many frequencies as there are cores, known exactly: more than cores that alias can give.
        passed = _frequencies(probe.shape) * pitch_px < 1 / np.sqrt(np.pi * CELL_AREA)
        ideal = score(lambda truth: fft.irfft2(fft.rfft2(truth) * passed), test[1], test[1])
        yield Measurement(
            f"{case}: gain of the truth cut at the cores' Nyquist limit", ideal - baseline, "dB"
        )


def _drift(probe: Probe, scenes: list[Floats]) -> Iterator[Measurement]:
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    restore, truths = (
        load_restorer("corenet", bundle, "cpu"),
        [gt_view(scene, bundle.pitch_px) for scene in scenes],
    )
    drifts = [
        0,
        *(
            share * bundle.pitch_px * np.exp(1j * angle)
            for share, angle in product((0.1, 0.3, 0.5), (0, 2, 4))
        ),
    ]
    scores = [
        mean_psnr(
            (restore(probe.frame(scene, 0, (z.real, z.imag))) for scene in scenes),
            truths,
            scored_pixels(bundle),
        )
        for z in drifts
    ]
    yield Measurement(
        "corenet's worst loss to a drift of up to half a pitch (simulated)",
        scores[0] - min(scores),
        "dB",
        at_most=0.3,
    )


def _honeycomb_left(bundles: Path) -> Iterator[Measurement]:
    for folder, name in _REAL_FRAMES.items():
        bundle = Bundle.from_flat(tifffile.imread(bundles / folder / "flat.tif"))
        raw = drop_unused_channels(tifffile.imread(bundles / folder / name))
        for method in _FINE:
            fall = ring_fall_db(raw, load_restorer(method, bundle, "cpu")(raw), bundle)
            yield Measurement(
                f"real {folder}: fall of the honeycomb's ring under {method}", fall, "dB", at_least=30
            )
