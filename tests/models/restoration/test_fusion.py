from dataclasses import replace
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from tests.models.moving_probe import (
    MIDDLE,
    PITCH_PX,
    SHAPE,
    bundle,
    clip_along,
    glide,
    probe,
    restorer,
    slide,
)
from uncomb.app.bench.beads import BeadField
from uncomb.app.bench.living_tissue import ModestRig, films, gliding_views, under_specks
from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, hazards, poses_along, view_of
from uncomb.app.bench.scenes import gt_view, mean_psnr, scored_pixels
from uncomb.app.bench.suites import fusion_real
from uncomb.app.bench.suites.fusion import fuse
from uncomb.app.bench.suites.fusion_safety import gain_over_single, signal_kept
from uncomb.models import Bundle, FrameMismatchError, ModelError, Pipeline, WarningKind, load_restorer
from uncomb.models.optics.handheld import HandheldPath, Handling
from uncomb.models.registration.ambiguity import is_periodic
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion import Fuser, kernels
from uncomb.models.restoration.fusion.taps import design_taps
from uncomb.models.restoration.still import best_still
from uncomb.models.runtime.parallel import on_one_core


def score(picture, scene):
    return mean_psnr([picture], [gt_view(scene, PITCH_PX)], scored_pixels(bundle()))


def new_fuser(frames=8, **options):
    return Fuser(restorer(), bundle(), frames, **options)


@cache
def gains_db(kind, seed):
    clips = hazards(slide(kind, seed), SHAPE, PITCH_PX, seed)
    return {name: gain_over_single(clip, probe()) for name, clip in clips}


@cache
def handled(handling, count=12, light=1):
    """Raw frames of a probe that is handled so, and each one's truth."""
    path = HandheldPath(handling, SHAPE, count, np.random.default_rng(1))
    frames = [probe().frame(path.exposed(slide(), time), time, light=light) for time in range(count)]
    return [frame.astype(np.float32) for frame in frames], [path.view(slide(), time) for time in range(count)]


@pytest.mark.parametrize("streak", [(0, 0), (0.7, -0.4)])
def test_the_misfits_gradient_is_that_of_its_sum_even_off_the_canvas(streak):
    rng = np.random.default_rng(0)
    canvas, change = rng.random((2, 40, 44), np.float32)
    samples = rng.uniform(-5, 50, (1, 2, 500)), [streak], rng.random((1, 500))
    samples = tuple(np.array(each, np.float32) for each in samples)
    samples[0][0, 0, 0] = np.nan
    wanted = rng.random((1, 1, 500), np.float32), 0, *rng.random((2, 500), np.float32)

    def misfit(image, gradient):
        return kernels.misfit(image, design_taps(0.6), samples, wanted, gradient)

    gradient = np.zeros_like(canvas)
    misfit(canvas, gradient)
    higher, lower = (misfit(canvas + sign * change, np.zeros_like(canvas)) for sign in (1, -1))
    assert (higher - lower) / 4 == pytest.approx((gradient * change).sum(), rel=1e-4)


def test_each_frame_adds_detail_in_the_newest_view():
    scenes, frames = glide()
    fuser = new_fuser()
    gains, counts = [], []
    for scene, frame in zip(scenes, frames, strict=True):
        gains.append(score(fuser(frame), scene) - score(restorer()(frame), scene))
        counts.append(fuser.frames_contributing)
    assert gains[0] == 0
    assert 0.5 < gains[1] < gains[3] < gains[7]
    assert gains[7] > 4
    assert counts[:2] == [1, 2]
    assert counts[-1] >= 6


@pytest.mark.parametrize(("kind", "seed"), [("tissue", 1), ("fluorescence", 3)])
def test_it_never_ghosts(kind, seed):
    assert not {name: gains.min() for name, gains in gains_db(kind, seed).items() if gains.min() < -0.2}


@pytest.mark.parametrize(
    "name",
    ["a probe that stops", "a short jump", "a fall in the light", "slow deformation", "a patch that slides"],
)
def test_it_gives_up_no_more_than_it_must(name):
    assert gains_db("tissue", 1)[name][8:].min() > 1.5


@pytest.mark.parametrize("layer", [0.25, 0.37, 0.5, 0.7])
def test_a_see_through_layer_on_the_probe_leaves_no_ghost(layer):
    scenes = clip_along(hand_held(12, PITCH_PX, SHAPE, 54), kind="fluorescence", seed=3).scenes
    fixed = view_of(slide("fluorescence", 3), Pose(1j, 100), SHAPE)
    clip = SimulatedClip([scene + layer * (fixed - scene) for scene in scenes])
    assert gain_over_single(clip, probe()).min() > -0.2


@pytest.mark.parametrize(("period_pitches", "directions"), [(4, 2), (4, 1), (8, 2)])
def test_a_regular_pattern_that_moves_over_half_its_period_is_not_fused(period_pitches, directions):
    angles = 2 * np.pi * np.indices(SHAPE, np.float32)[:directions] / (period_pitches * PITCH_PX)
    scenes = [0.6 + 0.15 * np.sin(angles + 2 * np.pi * 0.7 * time).sum(axis=0) for time in range(8)]
    fuser = new_fuser()
    for frame in SimulatedClip(scenes).frames(probe()):
        assert np.array_equal(fuser(frame), restorer()(frame))
        assert not fuser.motion.tracked


@pytest.mark.parametrize("degrees", [0, 5, 30, 45])
def test_one_straight_edge_is_no_regular_pattern(degrees):
    y, x = np.indices((60, 60), np.float32) - 30
    across = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    assert not is_periodic(np.tanh(across).astype(np.float32), np.hypot(x, y) < 28)


def test_no_film_on_the_tip_makes_it_worse_than_one_frame():
    clips = films(gliding_views(slide(), SHAPE, 0, 8), PITCH_PX, 0)
    assert not [name for name, clip in clips if gain_over_single(clip, probe()).min() < -0.2]


@pytest.mark.parametrize(
    ("diameter_px", "contrast", "speed"),
    [(6, 0.12, 12), (6, 0.37, 12), (6, 0.2, 0), (6, -0.3, 2), (30, 0.04, 999)],
)
def test_what_moves_on_its_own_is_not_erased(diameter_px, contrast, speed):
    views = [0.5 + 0.4 * view for view in gliding_views(slide(), SHAPE, 0, 9)]
    rig = ModestRig(probe(), *probe().flat_and_dark(), bundle())
    fused, single = signal_kept(rig, views, diameter_px, contrast, speed)
    assert 0.8 < fused.sum() / single.sum() < 1.25


def test_nearly_every_faint_mark_on_the_tip_keeps_its_light():
    views = [0.5 + 0.4 * view for view in gliding_views(slide(), SHAPE, 0, 16)]
    fused, single = signal_kept(ModestRig(probe(), *probe().flat_and_dark(), bundle()), views, 6, 0.12, 0)
    assert np.quantile(fused / single, 0.1) > 0.8


def test_a_thing_that_leaves_is_gone_at_once_and_the_rest_stays_fused():
    scenes, _ = glide()
    marked = [scene.copy() for scene in scenes]
    for scene in marked[:-1]:
        scene[120:132, 120:132] = 1 - scene[120:132, 120:132].round()
    frames, fuser, around = SimulatedClip(marked).frames(probe()), new_fuser(), np.s_[116:136, 116:136]
    truth = bundle().peak * gt_view(scenes[-1], PITCH_PX)[around]
    fused, alone = (
        np.std(picture[around] - truth) for picture in (fuse(fuser, frames), restorer()(frames[-1]))
    )
    assert fused < 1.1 * alone
    assert fuser.frames_contributing >= 4


@pytest.mark.parametrize("fused", [1, 8])
@pytest.mark.parametrize("speed", [2, 8])
def test_it_tracks_faint_tissue_and_not_the_specks_on_the_tip(fused, speed):
    path = HandheldPath(Handling(speed, 0.3), SHAPE, 14, np.random.default_rng(0))
    frames = SimulatedClip(under_specks([path.view(slide(), time) for time in range(14)], 0)).frames(probe())
    pipeline = Pipeline("corenet", bundle(), device="cpu", fuse=fused, motion=True)
    *_, last = [pipeline.process(frame) for frame in frames]
    travel = path.place(13) - path.place(0)
    assert abs(last.motion.pose(MIDDLE) - MIDDLE - travel) < 0.1 * abs(travel)
    assert [each.kind for each in last.warnings] == [WarningKind.DIRTY_TIP]


@pytest.mark.parametrize(
    ("handling", "light", "least_db"),
    [
        (Handling(), 0.03, 1.2),
        (Handling(2.5, 1.2, deformation=2), 1, 4),
        (Handling(6, 3, readout=0.8), 1, 3),
        (Handling(10, 3, 0.3, 2, exposure=0.3), 0.15, 2),
    ],
    ids=["still and dim", "soft", "rolling shutter", "in vivo"],
)
def test_it_gains_however_the_probe_is_handled_and_warns_of_nothing(handling, light, least_db):
    frames, scenes = handled(handling, light=light)
    pipeline = Pipeline("corenet", bundle(), device="cpu", fuse=16)
    results = [pipeline.process(frame) for frame in frames]
    assert score(results[-1].image, scenes[-1]) > score(restorer()(frames[-1]), scenes[-1]) + least_db
    assert not any(each.warnings for each in results)


@pytest.mark.parametrize("exposure", [0, 0.4])
def test_the_exposure_is_learned_from_the_blur(exposure):
    fuser = new_fuser()
    fuse(fuser, handled(Handling(12, 4, exposure=exposure), 16)[0])
    assert fuser.fusion._scene.exposure.share == pytest.approx(exposure, abs=0.15)


def test_a_best_still_beats_the_live_picture_and_leaves_the_pipeline_as_it_was():
    frames, scenes = handled(Handling(2.5, 1.2, deformation=2))
    pipeline = Pipeline("corenet", bundle(), device="cpu", fuse=6)
    *_, live = [pipeline.process(frame) for frame in frames[:6]]
    still = best_still(pipeline, frames, 5, reach=6)
    assert score(still.image, scenes[5]) > score(live.image, scenes[5]) + 1
    assert (still.provenance.fuse, still.warnings) == (11, ())
    assert (pipeline.process(frames[6]).image == fuse(new_fuser(6), frames[:7])).all()


def test_a_best_still_makes_do_with_the_frames_that_there_are():
    (scenes, frames), pipeline = glide(), Pipeline("corenet", bundle(), device="cpu")
    assert (best_still(pipeline, frames[:1], 0).image == restorer()(frames[0])).all()
    with_unfit = [frames[0], frames[0][:200], *frames[1:]]
    assert (
        score(best_still(pipeline, with_unfit, 0).image, scenes[0])
        > score(restorer()(frames[0]), scenes[0]) + 4
    )
    assert best_still(pipeline, with_unfit, 1).warning(WarningKind.UNFIT)
    with pytest.raises(ModelError, match="from 1 to 8"):
        best_still(pipeline, frames, 8)


def test_black_frames_beside_the_chosen_one_do_not_cost_a_best_still_the_rest():
    (scenes, frames), pipeline = glide(), Pipeline("corenet", bundle(), device="cpu")
    black = np.zeros_like(frames[0])
    still = best_still(pipeline, [*frames[:3], black, frames[3], black, *frames[4:]], 4)
    assert score(still.image, scenes[3]) > score(restorer()(frames[3]), scenes[3]) + 4


def test_the_number_of_frames_can_change_on_the_way():
    (scenes, frames), fuser, counts = glide(12), new_fuser(), []
    for frame, most in zip(frames, [8] * 6 + [3] * 3 + [8] * 3, strict=True):
        fuser.fusion.frames = most
        picture = fuser(frame)
        counts.append(fuser.frames_contributing)
    assert max(counts[6:9]) == 3
    assert counts[5] > 4 < counts[-1]
    assert score(picture, scenes[-1]) > score(restorer()(frames[-1]), scenes[-1]) + 3


def test_a_probe_that_stops_keeps_its_detail_for_a_while_and_lets_go_in_the_end():
    scenes, fuser = glide()[0] + glide()[0][-1:] * 40, new_fuser(4)
    frames = SimulatedClip(scenes).frames(probe())
    gains = [score(fuser(frame), scenes[-1]) - score(restorer()(frame), scenes[-1]) for frame in frames]
    assert gains[11] > 1.5
    assert abs(gains[-1]) < 0.5


def test_one_frame_is_the_single_frame():
    _, frames = glide()
    assert (fuse(new_fuser(1), frames) == restorer()(frames[-1])).all()


def test_reset_leaves_no_trace():
    used = new_fuser()
    fuse(used, glide(seed=1)[1])
    assert (fuse(used, glide()[1]) == fuse(new_fuser(), glide()[1])).all()


def test_a_refused_frame_changes_nothing():
    frames, fuser = glide()[1], new_fuser()
    fuse(fuser, frames[:-1])
    with pytest.raises(FrameMismatchError):
        fuser(frames[0][:200])
    assert (fuser(frames[-1]) == fuse(new_fuser(), frames)).all()


@pytest.mark.parametrize("frames", [0, 65])
def test_the_window_has_limits(frames):
    with pytest.raises(ModelError, match="from 1 to 64"):
        new_fuser(frames)


def test_faint_errors_in_the_gains_are_learned_and_left_out():
    scenes, frames = glide(16)
    errors = 1 + 0.03 * np.random.default_rng(0).standard_normal(bundle().cores, np.float32)
    readings = bundle().flat_readings
    stale = replace(bundle(), flat_readings=readings * errors, flat_noise=0.03 * float(np.median(readings)))
    fuser = Fuser(load_restorer("corenet", stale, "cpu"), stale)
    assert score(fuse(fuser, frames), scenes[-1]) > score(fuse(new_fuser(), frames), scenes[-1]) - 2.5
    learned = fuser.fusion._scene.layer
    order = fuser.fusion.operators.geometry.order
    assert np.corrcoef(learned.gains[0] + learned.offsets[0], 1 / errors[order])[0, 1] > 0.8


def test_bright_beads_keep_their_light_and_get_no_dark_ring():
    beads, fuser = BeadField.inside(scored_pixels(bundle()), PITCH_PX, 3, 0.05), new_fuser()
    poses = hand_held(8, PITCH_PX, SHAPE, 0, turn=0)
    views = [view_of(beads.scene, poses[-1].inverse @ pose, SHAPE) for pose in poses]
    picture = fuse(fuser, [frame.astype(np.float32) for frame in SimulatedClip(views).frames(probe())])
    single = restorer().last.image
    empty = restorer()(probe().frame(np.full(SHAPE, 0.05, np.float32)).astype(np.float32))
    assert score(picture, views[-1]) > score(single, views[-1])
    assert beads.flux(picture, empty).mean() == pytest.approx(1, abs=0.05)
    assert beads.darkest(picture, empty).mean() > 0.6


@pytest.mark.parametrize(("kind", "scale"), [(np.uint16, 16), (np.float32, 1), (np.int32, 1)])
def test_the_result_has_the_frames_type_and_brightness(kind, scale):
    flat, dark = (each.astype(kind) * kind(scale) for each in probe().flat_and_dark())
    deep = Bundle.from_flat(flat, dark)
    single = load_restorer("kriging", deep, "cpu")
    frames = [frame.astype(kind) * kind(scale) for frame in glide()[1]]
    fused, alone = fuse(Fuser(single, deep), frames), single(frames[-1])
    assert (fused.dtype, fused.shape) == (kind, SHAPE)
    assert fused.mean() == pytest.approx(alone.mean(), rel=0.005)
    assert not fused[~deep.mask].any()
    assert score(fused, glide()[0][-1]) > score(alone, glide()[0][-1]) + 4


def test_it_stops_at_the_white_level():
    single = load_restorer("kriging", bundle(), "cpu", white_level=130)
    assert fuse(Fuser(single, bundle(), white_level=130), glide()[1]).max() == 130


def test_it_keeps_a_models_own_brightness():
    class Brighter:
        method, device, drift_px = "brighter", "CPU", (0.0, 0.0)

        def __call__(self, frame):
            return (1.5 * restorer()(frame) + 20) * bundle().mask

    frames = [frame.astype(np.float32) for frame in glide()[1]]
    expected = (1.5 * fuse(new_fuser(), frames) + 20) * bundle().mask
    assert np.abs(fuse(Fuser(Brighter(), bundle()), frames) - expected).max() < 2


def test_a_model_that_adds_colour_is_passed_through():
    class Colouring:
        method, device, drift_px = "colouring", "CPU", (0.0, 0.0)

        def __call__(self, frame):
            return np.dstack([restorer()(frame)] * 3)

    frames = glide()[1]
    assert (fuse(Fuser(Colouring(), bundle()), frames) == Colouring()(frames[-1])).all()


def test_each_colour_is_fused():
    scenes = [np.dstack([scene, 1 - scene, scene**2]) for scene in glide()[0]]
    frames = [np.dstack([probe().frame(scene[..., i].copy(), i) for i in range(3)]) for scene in scenes]
    fused, alone = fuse(new_fuser(), frames), restorer()(frames[-1])
    for i in range(3):
        assert score(fused[..., i], scenes[-1][..., i]) > score(alone[..., i], scenes[-1][..., i]) + 3


def test_the_pictures_do_not_depend_on_the_number_of_cores():
    frames = [np.dstack([frame, 0.8 * frame, 0.6 * frame]) for frame in glide(12)[1]]
    with on_one_core():
        alone = fuse(new_fuser(), frames)
    assert np.array_equal(fuse(new_fuser(), frames), alone)


def test_a_long_run_through_darkness_and_turns_stays_sound():
    turns = poses_along(200 * np.exp(0.03j * np.arange(100)), 4 * np.arange(100), SHAPE)
    clip = SimulatedClip(clip_along(turns).scenes, [0 if 40 <= time < 44 else 1 for time in range(100)])
    fuser = new_fuser()
    results = [fuser(frame) for frame in clip.frames(probe())]
    assert results[42].max() < 5
    for time in (39, 99):
        assert (
            score(results[time], clip.scenes[time])
            > score(restorer()(probe().frame(clip.scenes[time])), clip.scenes[time]) + 3
        )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_torch_fuses_as_the_kernels_do(device):
    # Colour, with motion blur, and past the frame at which the number of steps falls.
    frames = [
        np.dstack([frame, 0.8 * frame, 0.6 * frame])
        for frame in handled(Handling(12, 4, exposure=0.4), 16)[0][:10]
    ]
    in_torch, in_kernels = (
        Fuser(Mock(side_effect=restorer(), device="CUDA", cores=None), bundle(), device=device),
        new_fuser(),
    )
    assert 0 < np.abs(fuse(in_torch, frames) - fuse(in_kernels, frames)).mean() < 0.05
    assert abs(in_torch.motion.pose(MIDDLE) - in_kernels.motion.pose(MIDDLE)) < 0.02


@pytest.mark.cuda
def test_fusion_follows_its_restorer_to_the_gpu():
    (*_, scene), frames = glide()
    fuser = Fuser(load_restorer("corenet", bundle()), bundle())
    assert fuser.device.startswith("CUDA")
    assert score(fuse(fuser, frames), scene) == pytest.approx(
        score(fuse(new_fuser(), frames), scene), abs=0.05
    )


def test_the_real_target_resolves_group_7_element_6_with_no_false_warning(shared_data):
    alone, *others = fusion_real.real_target(shared_data / "bundle/usaf_stack")
    assert alone.value <= 4
    assert all(each.met for each in others)
