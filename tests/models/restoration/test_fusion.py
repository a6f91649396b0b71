from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from tests.models.moving_probe import PITCH_PX, SHAPE, bundle, clip_along, glide, probe, restorer, slide
from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, hazards, poses_along, view_of
from uncomb.app.bench.scenes import gt_view, mean_psnr, scored_pixels
from uncomb.app.bench.suites import fusion as benchmark
from uncomb.app.bench.suites.fusion import fuse, gain_over_single
from uncomb.models import Bundle, FrameMismatchError, ModelError, load_restorer
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.fusion.samples import PHASES, add_misfit, design_taps, scatter


def score(picture, scene):
    return mean_psnr([picture], [gt_view(scene, PITCH_PX)], scored_pixels(bundle()))


def new_fuser(frames=8, **options):
    return Fuser(restorer(), bundle(), frames, **options)


@cache
def gains_db(kind, seed):
    clips = hazards(slide(kind, seed), SHAPE, PITCH_PX, seed)
    return {name: gain_over_single(clip, probe(), bundle(), restorer()) for name, clip in clips}


def test_the_misfit_reads_by_the_transpose_of_scatter_even_off_the_canvas():
    rng = np.random.default_rng(0)
    canvas, places = (
        rng.random((40, 40), np.float32),
        rng.integers(-5 * PHASES, 45 * PHASES, (500, 2), np.int32),
    )
    (wanted, weights), taps = rng.random((2, 500), np.float32), design_taps(0.6)
    windows, gradient = np.zeros((500, 40, 40), np.float32), np.zeros_like(canvas)
    for sample, window in enumerate(windows):
        scatter(np.ones(1, np.float32), taps, places[sample : sample + 1], window)
    add_misfit(canvas, taps, places, wanted, weights, gradient)
    expected = np.tensordot(weights * (np.tensordot(windows, canvas) - wanted), windows, 1)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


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
    assert counts[:3] == [1, 2, 3]
    assert counts[-1] >= 7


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
    assert gain_over_single(clip, probe(), bundle(), restorer()).min() > -0.2


def test_a_thing_that_leaves_is_gone_at_once_and_the_rest_stays_fused():
    scenes, _ = glide()
    marked = [scene.copy() for scene in scenes]
    for scene in marked[:-1]:
        scene[120:132, 120:132] = 1 - scene[120:132, 120:132].round()
    frames, fuser = SimulatedClip(marked).frames(probe()), new_fuser()
    difference = fuse(fuser, frames).astype(int) - restorer()(frames[-1])
    assert np.abs(difference[118:134, 118:134]).max() <= 1
    assert fuser.frames_contributing >= 5


def test_a_still_probe_gives_the_single_frame_and_says_so():
    frames, fuser = SimulatedClip(glide()[0][:1] * 10).frames(probe()), new_fuser()
    assert np.abs(fuse(fuser, frames).astype(int) - restorer()(frames[-1])).max() <= 1
    assert fuser.frames_contributing == 1


def test_a_probe_that_stops_lets_go_of_old_frames_in_the_end():
    scenes, _ = glide()
    fuser = new_fuser(4)
    counts = [
        (fuser(frame), fuser.frames_contributing)[1]
        for frame in SimulatedClip(scenes + scenes[-1:] * 24).frames(probe())
    ]
    assert (counts[12], counts[-1]) == (4, 1)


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


def test_cores_that_changed_since_the_flat_leave_no_dots():
    poses = hand_held(16, 2 * PITCH_PX, SHAPE, 0)
    clip = SimulatedClip([0.6 + 0.3 * scene for scene in clip_along(poses).scenes])
    clean = [frame.astype(np.float32) for frame in clip.frames(probe())]
    y, x = np.indices(SHAPE)
    spots = sum(np.hypot(x - u, y - v) < 2.2 for u, v in bundle().centres[600:2400:150])
    dimmed = [frame * (1 - 0.3 * spots.astype(np.float32)) for frame in clean]
    alone = np.abs(restorer()(dimmed[-1]) - restorer()(clean[-1]))[spots > 0].mean()
    fused = np.abs(fuse(new_fuser(), dimmed) - fuse(new_fuser(), clean))[spots > 0].mean()
    assert fused < alone / 5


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
def test_torch_solves_as_the_kernels_do(device):
    # Colour, and past the frame at which the number of steps falls.
    frames = [np.dstack([frame, 0.8 * frame, 0.6 * frame]).astype(np.float32) for frame in glide(10)[1]]
    as_if_on_gpu = Mock(side_effect=restorer(), device="CUDA")
    fused = fuse(Fuser(as_if_on_gpu, bundle(), device=device), frames)
    assert 0 < np.abs(fused - fuse(new_fuser(), frames)).max() < 0.1


@pytest.mark.cuda
def test_fusion_follows_its_restorer_to_the_gpu():
    (*_, scene), frames = glide()
    fuser = Fuser(load_restorer("corenet", bundle()), bundle())
    assert fuser.device.startswith("CUDA")
    assert score(fuse(fuser, frames), scene) == pytest.approx(
        score(fuse(new_fuser(), frames), scene), abs=0.05
    )


def test_the_real_target_resolves_group_7_element_6(shared_data):
    alone, *fused = benchmark.real_target(shared_data / "bundle/usaf_stack")
    assert alone.value <= 4
    assert min(each.value for each in fused) >= 6
