from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from uncomb.app.bench.beads import BeadField
from uncomb.app.bench.scenes import generated_probe, gt_view, mean_psnr, scored_pixels
from uncomb.app.bench.suites.learned_optics import glide, through_optics
from uncomb.drivers.simulated.aberrations import defocus, veil
from uncomb.models import Bundle, ModelError, load_restorer
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.interpolation.linear import kriging
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.restoration.fusion import Fusion
from uncomb.models.restoration.gpu import GpuBackend
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.training.bundle.recipe import Recipe, train_model

SHAPE = (288, 288)


@cache
def probe(blur_px, glare):
    return through_optics(generated_probe(5, SHAPE), lambda scene: veil(defocus(scene, blur_px), glare))


@cache
def tissue(seed):
    return lens_tissue(SHAPE, 1.2, np.random.default_rng(seed))


def gt_of(scene):
    return Sensor().expose(gt_view(scene, 5), 0.8, np.random.default_rng(77))


def trained_on(frames, bundle):
    pixels = [Pixels(fb, gt, bundle.mask, 255, 255) for fb, gt in frames]
    pairs = [ImagePair(str(at), "", "", 1, True, bundle, lambda p=p: p) for at, p in enumerate(pixels)]
    return train_model(Recipe(steps=1, device="cpu"), pairs, pairs[:1])


@cache
def model(blur_px, glare):
    rig = probe(blur_px, glare)
    return trained_on([(rig.frame(tissue(seed), seed), gt_of(tissue(seed))) for seed in range(4)], rig.bundle)


@pytest.fixture
def path(tmp_path):
    model(1.6, 0.15).save(tmp_path / "rig.safetensors")
    return tmp_path / "rig.safetensors"


def test_glare_and_a_blur_that_grows_toward_the_rim_are_measured():
    clear, poor = (RigOptics.from_record(model(*each).record["optics"]) for each in ((0, 0), (1.6, 0.15)))
    assert (clear.glare_share, poor.glare_share) == pytest.approx((0, 0.15), abs=0.04)
    assert max(clear.extra_blur_px(False), clear.extra_blur_px(True)) < 0.5
    # The simulated discs have a deviation of 1.2 px on the axis, and 1.8 px at nine tenths of the radius.
    # The narrowest part of the glare counts as blur.
    assert (poor.extra_blur_px(False), poor.extra_blur_px(True)) == pytest.approx((1.2, 1.8), abs=0.35)
    assert poor.mtf50(True) < poor.mtf50(False) < clear.mtf50(False)


@pytest.mark.parametrize("fuse", [1, 16])
def test_single_frames_and_fusion_both_gain_with_no_warning(path, fuse):
    rig = probe(1.6, 0.15)
    frames, truth = glide(rig, tissue(9), 0)

    def last(method):
        pipeline = Pipeline(method, rig.bundle, device="cpu", fuse=fuse)
        return [pipeline.process(frame) for frame in frames[-fuse:]][-1]

    ours, shipped = last(path), last("corenet")
    scores = [mean_psnr([each.image], [truth], scored_pixels(rig.bundle)) for each in (ours, shipped)]
    assert scores[0] > scores[1] + 1
    assert ours.warnings == ()
    assert not ours.image[~rig.bundle.mask].any()
    assert ours.image[rig.bundle.mask].mean() == pytest.approx(gt_of(truth)[rig.bundle.mask].mean(), rel=0.05)


@pytest.mark.parametrize(("blur_px", "glare", "least_gain_db"), [(0, 0, -0.05), (1.6, 0.15, 0.5)])
def test_sharpening_a_fused_picture_gains_with_blur_and_costs_nothing_without(
    tmp_path, blur_px, glare, least_gain_db
):
    model(blur_px, glare).save(tmp_path / "rig.safetensors")
    rig = probe(blur_px, glare)
    frames, truth = glide(rig, tissue(9), 0)
    pipeline, fusion = (
        Pipeline(tmp_path / "rig.safetensors", rig.bundle, device="cpu"),
        Fusion(rig.bundle, 16),
    )
    for frame in frames:
        measured, single = pipeline.restore(frame)
        fused = fusion.fuse(measured.cores, single.image)
    sharp = measured.cores.sharpen_fused(fused, fusion.frames_contributing)
    before, after = (mean_psnr([each], [truth], scored_pixels(rig.bundle)) for each in (fused, sharp))
    assert after - before > least_gain_db


@pytest.mark.parametrize("fuse", [1, 16])
def test_undoing_the_optics_leaves_no_dark_ring_around_beads(path, fuse):
    rig = replace(probe(1.6, 0.15), sensor=Sensor(8, 30_000, 3))
    beads = BeadField.inside(scored_pixels(rig.bundle), 5, 6, 0.1)
    pipeline = Pipeline(path, rig.bundle, device="cpu", fuse=fuse)
    empty = pipeline.process(rig.frame(np.full(SHAPE, 0.1, np.float32)), single=True).image
    for step in reversed(range(fuse)):
        picture = pipeline.process(rig.frame(np.roll(beads.scene, (step, 2 * step), (0, 1)), step)).image
    assert beads.darkest(picture, empty).min() > 0.6


def test_an_empty_field_stays_even_and_a_grey_model_takes_colour(path):
    rig = probe(1.6, 0.15)
    restore, flat = load_restorer(path, rig.bundle, "cpu"), rig.flat_and_dark()[0]
    assert np.ptp(restore(flat)[rig.bundle.mask]) <= 3
    frames = [rig.frame(tissue(seed)) for seed in range(3)]
    assert np.abs(restore(np.dstack(frames))[..., 1].astype(int) - restore(frames[1])).mean() < 1.5


def test_torch_gives_the_same_picture_from_corrected_cores(path):
    rig = probe(1.6, 0.15)
    measured, restored = Pipeline(path, rig.bundle, device="cpu").restore(rig.frame(tissue(9)))
    backend = GpuBackend(rig.bundle, kriging(rig.bundle), model(1.6, 0.15).tensors, "cpu")
    np.testing.assert_allclose(backend.run(measured.cores, 255)[0].astype(float), restored.image, atol=1)


def test_colours_that_leak_into_each_other_are_unmixed():
    rig, mixing = probe(0, 0), 0.7 * np.eye(3) + 0.1
    bundle = Bundle.from_flat(*(np.dstack([each] * 3) + np.uint8([0, 1, 2]) for each in rig.flat_and_dark()))
    frames = []
    for seed in range(2):
        scenes = np.array([tissue(seed + channel) for channel in range(3)])
        mixed = np.tensordot(mixing, scenes, 1).astype(np.float32)
        fb = np.dstack([rig.frame(each, at) for at, each in enumerate(mixed)]) + np.uint8([0, 1, 2])
        frames.append((fb, np.dstack([gt_of(scene) for scene in scenes])))
    optics = RigOptics.from_record(trained_on(frames, bundle).record["optics"])
    np.testing.assert_allclose(optics.unmixing @ mixing, np.eye(3), atol=0.04)


def test_pairs_of_an_empty_field_give_no_optics():
    rig = probe(0, 0)
    frames = [
        (rig.frame(scene), gt_of(scene)) for scene in (np.full(SHAPE, v, np.float32) for v in (0.4, 0.9))
    ]
    assert "optics" not in trained_on(frames, rig.bundle).record


@pytest.mark.parametrize("damage", [{"glare": [[0.5] * 4]}, {"blur": [[1]]}, {"pitch_px": None}])
def test_damaged_optics_are_refused(tmp_path, damage):
    good = model(1.6, 0.15)
    replace(good, record=good.record | {"optics": good.record["optics"] | damage}).save(
        tmp_path / "a.safetensors"
    )
    with pytest.raises(ModelError, match="damaged"):
        load_restorer(tmp_path / "a.safetensors", probe(1.6, 0.15).bundle)
