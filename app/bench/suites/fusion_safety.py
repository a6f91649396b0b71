"""What fusion must not do: lose to one frame, erase what was measured, follow dirt, or differ unmarked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, cycle, product

import cv2
import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement, choose
from uncomb.app.bench.living_tissue import (
    CONDITIONS,
    LONG_WINDOW,
    SLIDE_ZOOM,
    ModestRig,
    discs,
    film_pattern,
    films,
    gliding_views,
    under_specks,
)
from uncomb.app.bench.moving_scenes import SimulatedClip, hazards
from uncomb.app.bench.scenes import (
    SHAPE,
    SimulatedProbe,
    generated_probe,
    gt_view,
    held_out_scenes,
    mean_psnr,
)
from uncomb.models import Pipeline, WarningKind, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.optics.handheld import HandheldPath, Handling
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.training.slides import list_fluorescence

_THINGS = {
    "cells of 7 px, 12% brighter, at 12 px a frame": (7, 0.12, 12),
    "cells of 7 px, 37% brighter, at 12 px a frame": (7, 0.37, 12),
    "cells of 7 px, 12% brighter, at 2 px a frame": (7, 0.12, 2),
    "cells of 7 px, 12% brighter, stuck to the tip": (7, 0.12, 0),
    "cells of 4 px, 37% brighter, at 30 px a frame": (4, 0.37, 30),
    "flashes of 14 px, 5% brighter, in one frame": (14, 0.05, 1000),
    "flashes of 40 px, 3% brighter, in one frame": (40, 0.03, 1000),
    "bubbles of 20 px, 30% darker, at 5 px a frame": (20, -0.3, 5),
}
"""Each thing's diameter in pixels, its contrast and its speed over the tip."""
_DIRT = {
    "specks on 1%": (0.01, 0),
    "specks on 4%": (0.04, 0),
    "a film of 5%": (0, 0.05),
    "a film of 20%": (0, 0.2),
}
"""The share of the tip that specks cover, and the contrast of an even film."""
_PITCH_PX = 5.2


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the figures of each case that `options.cases` names."""
    cases: dict[str, Callable[[BenchOptions], Iterator[Measurement]]] = {
        "losses": losses,
        "erasure": erasure,
        "dirt": dirt,
        "differs": differs,
    }
    for name in choose("case", options.cases, cases):
        yield from cases[name](options)


def gain_over_single(clip: SimulatedClip, probe: SimulatedProbe, frames: int = 8) -> Doubles:
    """Returns each frame's gain over `corenet` in dB, over the whole field."""
    bundle, gains_db = probe.bundle, []
    single = load_restorer("corenet", bundle, "cpu")
    fuser = Fuser(single, bundle, frames)
    for frame, scene in zip(clip.frames(probe), clip.scenes, strict=True):
        truth = [gt_view(scene, bundle.pitch_px)]
        pictures = fuser(frame), single.last.image
        fused, alone = (mean_psnr([picture], truth, bundle.mask) for picture in pictures)
        gains_db.append(fused - alone)
    return np.array(gains_db)


def losses(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the worst loss of any frame to `corenet`, under each hazard."""
    shape, pitch_px = ((160, 160) if options.quick else (400, 400)), 4.3
    probe, rng = generated_probe(pitch_px, shape), np.random.default_rng(2**31)
    slides = held_out_scenes(options.data, "test", 1 if options.quick else 99)[::6]
    if not options.quick:
        slides += [specimen(SHAPE, 0.77, rng) for specimen in (lens_tissue, fluorescence, fluorescence)]
    worst: dict[str, float] = {}
    for seed, slide in enumerate(slides):
        count = 3 if options.quick else 12
        views = gliding_views(slide, shape, seed, count)
        specks = "specks on faint tissue", SimulatedClip(under_specks(views, seed))
        for name, clip in chain(
            hazards(slide, shape, pitch_px, seed, count), films(views, pitch_px, seed), [specks]
        ):
            worst[name] = max(worst.get(name, 0), -float(gain_over_single(clip, probe).min()))
    for name, loss in worst.items():
        yield Measurement("worst loss to corenet (simulated)", loss, "dB", at_most=0.2, row=name)


def signal_kept(
    rig: ModestRig, views: list[Floats], diameter_px: float, contrast: float, speed: float
) -> Doubles:
    """Returns the light that each moving disc adds to the last fused and single pictures, as (2, n)."""
    single = load_restorer("corenet", rig.bundle, "cpu")
    fuser, shape = Fuser(single, rig.bundle, LONG_WINDOW), rig.probe.shape

    def pictures(strength: float) -> Floats:
        fuser.reset()
        for time, view in enumerate(views):
            marks, _ = discs(shape, diameter_px, 1j * speed, time + 1 - len(views))
            fused = fuser(rig.probe.frame(view * (1 + strength * marks), time).astype(np.float32))
        return np.stack([fused, single.last.image])

    _, labels = cv2.connectedComponents((discs(shape, diameter_px, 0, 0)[0] > 0.3).astype(np.uint8))
    return np.array(
        [np.bincount(labels.ravel(), each.ravel())[1:] for each in pictures(contrast) - pictures(0)]
    )


def erasure(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the share of what one frame shows of small things that fusion keeps."""
    rig, slides = _rig_and_slides(options)
    clips = [
        gliding_views(slide, rig.probe.shape, seed, 3 if options.quick else LONG_WINDOW)
        for seed, slide in enumerate(slides)
    ]
    for name, thing in list(_THINGS.items())[: 1 if options.quick else None]:
        fused, single = np.hstack([signal_kept(rig, views, *thing) for views in clips])
        yield Measurement("kept (simulated)", 100 * fused.sum() / single.sum(), "%", at_least=80, row=name)
        worst = 100 * float(np.quantile(fused / single, 0.1))
        yield Measurement("by the worst tenth", worst, "%", at_least=80, row=name)


def dirt(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the travel that is measured under specks or a film on the tip, over tissue of 5% contrast."""
    rig, (slide, *_) = _rig_and_slides(options)
    shape, count = rig.probe.shape, 4 if options.quick else 31
    middle = complex(shape[1] - 1, shape[0] - 1) / 2
    film = film_pattern(shape, 0.8 * _PITCH_PX, np.random.default_rng(0))
    cases = list(product(_DIRT.items(), (8, 2)))
    for (name, (cover, depth)), speed in cases[:1] if options.quick else cases:
        path = HandheldPath(Handling(speed, 0.15 * speed), shape, count, np.random.default_rng(0))
        views = under_specks([path.view(slide, time) for time in range(count)], 0, cover=cover)
        frames = SimulatedClip([view * (1 + depth * film).clip(0) for view in views]).frames(rig.probe)
        for fuse in (8, 1):
            pipeline = Pipeline("corenet", rig.bundle, device="cpu", fuse=fuse, motion=True)
            results = [pipeline.process(frame) for frame in frames]
            motions = [each.motion for each in results if each.motion]
            first = [motion.run for motion in motions].index(motions[-1].run)
            travel = abs(motions[-1].pose(middle) - middle) / abs(path.place(count - 1) - path.place(first))
            warned = [time + 1 for time, each in enumerate(results) if each.warning(WarningKind.DIRTY_TIP)]
            row = f"{name}, {speed} px a frame, fusing {fuse}"
            yield Measurement("travel measured (simulated)", 100 * travel, "%", 95, 105, row=row)
            yield Measurement("since frame", first + 1, at_most=None if depth else 1, row=row)
            yield Measurement("first frame that says to clean", min(warned, default=np.nan), row=row)


def differs(options: BenchOptions) -> Iterator[Measurement]:
    """Yields how often honest pictures are marked as differing, and how often one erased cell is missed."""
    rig, slides = _rig_and_slides(options)
    pipeline = Pipeline("corenet", rig.bundle, device="cpu", fuse=LONG_WINDOW)
    count, nuclei = 3 if options.quick else LONG_WINDOW, _nuclei(options)
    conditions = list(CONDITIONS.values())[: 1 if options.quick else None]
    dim_and_bright = [replace(CONDITIONS["glide"], light=light) for light in (1, 0.15)]
    specimens = {
        "histology": (zip(conditions, cycle(slides)), slides),
        "fluorescence": (zip(cycle(dim_and_bright), nuclei), nuclei[:3]),
    }
    for name, (clips, scenes) in specimens.items():
        marked = []
        for seed, (condition, scene) in enumerate(clips):
            frames, _ = rig.film(condition, scene, seed, count)
            pipeline.reset()
            results = [pipeline.process(frame, single=single) for single in (False, True) for frame in frames]
            marked += [bool(each.warning(WarningKind.DIFFERS)) for each in results]
        title = f"{name}: false alarms in {len(marked)} honest pictures (simulated)"
        yield Measurement(title, 100 * float(np.mean(marked)), "%", at_most=1)
        for contrast in (0.37,) if options.quick else (0.12, 0.25, 0.37):
            # On black, a cell has no light to add a share of, so it gets a share of the nuclei's.
            on_black = name == "fluorescence"
            missed = [each for scene in scenes for each in _misses(pipeline, rig, scene, contrast, on_black)]
            light = f"{contrast:.0%} as bright as the nuclei" if on_black else f"{contrast:.0%} brighter"
            title = f"{name}: misses of one erased cell of 7 px, {light}, in {len(missed)} trials"
            yield Measurement(title, 100 * float(np.mean(missed)), "%")


def _nuclei(options: BenchOptions) -> list[Floats]:
    """Returns held-out images of fluorescent nuclei, or else generated ones, with the brightest at 1."""
    if options.data is None or options.quick:
        rng = np.random.default_rng(2**31)
        images = [fluorescence(SHAPE, 0.77, rng) for _ in range(1 if options.quick else 4)]
    else:
        images = [tile.read() for tile in list_fluorescence(options.data / "fluorescence", "test")[:12]]
    return [(image / np.float32(np.quantile(image, 0.999))).clip(0, 1) for image in images]


def _misses(
    pipeline: Pipeline, rig: ModestRig, slide: Floats, contrast: float, on_black: bool
) -> Iterator[bool]:
    """Checks the picture of a frame without a cell against the same frame with one, at many places."""
    (view,) = gliding_views(slide, rig.probe.shape, 0, 1)
    added = contrast * (np.ones_like(view) if on_black else view)
    without: Image = pipeline.process(rig.probe.frame(view), single=True).image
    marks, centres = discs(rig.probe.shape, 7, 0, 0)
    y, x = np.indices(rig.probe.shape)
    for centre in centres:
        cell = marks * (np.abs(x + 1j * y - centre) < 7)
        measured, restored = pipeline.restore(rig.probe.frame(view + added * cell), single=True)
        yield not pipeline.check(measured, replace(restored, image=without)).warning(WarningKind.DIFFERS)


def _rig_and_slides(options: BenchOptions) -> tuple[ModestRig, list[Floats]]:
    rig = ModestRig.around(generated_probe(_PITCH_PX, (200, 200) if options.quick else (400, 400)))
    return rig, held_out_scenes(options.data, "test", 1 if options.quick else 99, SLIDE_ZOOM)[::8]
