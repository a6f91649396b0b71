"""PSNR beside PyFibreBundle, the cost of drift, and what is left of the honeycomb in real frames."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import tifffile
from scipy import fft

from uncomb.app.bench import peer, scenes
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.scenes import SimulatedProbe, gt_view, held_out_scenes, mean_psnr, scored_pixels
from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image, drop_unused_channels
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.training.slides import Split

# The targets, in dB over the peer, where cores are about 5 and about 8 px apart.
_FINE = {"kriging": 1.4, "corenet": 2.0}
_COARSE = {"kriging": 0.8, "corenet": 1.2}
_NO_TARGET = dict.fromkeys(_FINE)
_REAL_FRAMES = (
    "tissue_paper/frame.tif",
    "usaf_stack/frames/1.tif",
    "usaf_dark/frame.tif",
    "colour/frame.tif",
)


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Scores single frames on generated bundles and, given data, on real cores and real frames."""
    fine = scenes.generated_probe(5)
    yield from _compare("5 px", fine, options, _FINE)
    yield _drift(fine, held_out_scenes(options.data, "test", 1 if options.quick else 6))
    if options.quick:
        return
    yield from _compare("7.7 px", scenes.generated_probe(7.7), options, _COARSE)
    yield from _compare("5 px, a tenth of the light", fine, options, _NO_TARGET, light=0.1)
    if options.data is None:
        return
    bundles = options.data / "bundle"
    yield from _compare("5 px, slides enlarged twice", fine, options, _NO_TARGET, zoom=2)
    yield from _compare("5 px, lens tissue", fine, replace(options, data=None), _NO_TARGET)
    for pitch_px, folder, targets in ((5.2, "tissue_paper", _FINE), (7.8, "usaf_dark", _COARSE)):
        real = scenes.real_probe(bundles / folder / "flat.tif")
        yield from _compare(f"real cores at {pitch_px} px", real, options, targets)
    for file in _REAL_FRAMES:
        folder, raw = file.split("/")[0], drop_unused_channels(tifffile.imread(bundles / file))
        bundle = Bundle.from_flat(tifffile.imread(bundles / folder / "flat.tif"))
        for method in _FINE:
            fall_db = ring_fall_db(raw, load_restorer(method, bundle, "cpu")(raw), bundle)
            name = f"real {folder}: fall of the honeycomb's ring under {method}"
            yield Measurement(name, fall_db, "dB", at_least=30)


def ring_fall_db(raw: Image, restored: Image, bundle: Bundle) -> float:
    """Returns how far the power within a tenth of the honeycomb's frequency falls, at equal brightness."""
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
    probe: SimulatedProbe,
    options: BenchOptions,
    targets: Mapping[str, float | None],
    light: float = 1,
    zoom: float = 1,
) -> Iterator[Measurement]:
    mask, pitch_px = scored_pixels(probe.bundle), probe.bundle.pitch_px

    def frames_and_truths(split: Split, count: int) -> tuple[list[Image], list[Floats]]:
        slides = held_out_scenes(options.data, split, 1 if options.quick else count, zoom)
        frames = [probe.frame(slide, seed, light=light) for seed, slide in enumerate(slides)]
        if light < 1:
            # Float frames give float pictures, as the peer's are; a dim picture in 8 bits has too few levels.
            frames = [frame.astype(np.float32) for frame in frames]
        return frames, [gt_view(slide, pitch_px) for slide in slides]

    def score(restore: Callable[[Image], Image], frames: list[Image], truths: list[Floats]) -> float:
        return mean_psnr(map(restore, frames), truths, mask)

    test = frames_and_truths("test", 99)
    scores = {method: score(load_restorer(method, probe.bundle, "cpu"), *test) for method in targets}
    if not peer.INSTALLED:
        yield from (Measurement(f"{case}: {name} (simulated)", db, "dB") for name, db in scores.items())
        return
    validation, (flat, dark) = frames_and_truths("validation", 3), probe.flat_and_dark()
    settings = [(0.6, 0.15)] if options.quick else product((0.5, 0.7), (0.09, 0.15, 0.24))
    candidates = (peer.on_pixel_grid(flat, dark, core * pitch_px, blur * pitch_px) for core, blur in settings)
    baseline = score(max(candidates, key=lambda candidate: score(candidate, *validation)), *test)
    yield Measurement(f"{case}: {peer.NAME} at its best settings (simulated)", baseline, "dB")
    for method, target in targets.items():
        yield Measurement(f"{case}: {method}'s gain", scores[method] - baseline, "dB", at_least=target)
    if light == 1:
        # As many frequencies as there are cores, known exactly: more than cores that alias can give.
        passed = _frequencies(probe.shape) * pitch_px < 1 / np.sqrt(np.pi * CELL_AREA)
        gain = score(lambda truth: fft.irfft2(fft.rfft2(truth) * passed), test[1], test[1]) - baseline
        yield Measurement(f"{case}: gain of the truth cut at the cores' Nyquist limit", gain, "dB")


def _drift(probe: SimulatedProbe, slides: list[Floats]) -> Measurement:
    restore, pitch_px = load_restorer("corenet", probe.bundle, "cpu"), probe.bundle.pitch_px
    truths, mask = [gt_view(slide, pitch_px) for slide in slides], scored_pixels(probe.bundle)

    def score(pitches: float, angle: float) -> float:
        drift_px = pitches * pitch_px * np.cos(angle), pitches * pitch_px * np.sin(angle)
        return mean_psnr((restore(probe.frame(slide, 0, drift_px)) for slide in slides), truths, mask)

    still = score(0, 0)
    loss = still - min(still, *(score(*drift) for drift in product((0.1, 0.3, 0.5), (0, 2, 4))))
    name = "corenet's worst loss to a drift of up to half a pitch (simulated)"
    return Measurement(name, loss, "dB", at_most=0.3)
