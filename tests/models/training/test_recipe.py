import numpy as np
import pytest

from tests.app import small_rig
from uncomb.models import Bundle, UncombError, load_restorer
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.monitor import Monitor, StoppedEarlyError


def pixels_of(scene, light=1.0, drift_px=0):
    fb = np.roll(small_rig.fb_frame(small_rig.tissue(scene), 0.55 * light), drift_px, axis=1)
    return Pixels(
        fb, small_rig.gt_frame(small_rig.tissue(scene), 0.8 * light), small_rig.bundle().mask, 255, 255
    )


def case_of(pixels, bundle=None):
    return ImagePair(
        str(pixels.gt.sum()), "region", "", 1, True, bundle or small_rig.bundle(), lambda: pixels
    )


def test_each_colour_gets_its_own_brightness_in_twelve_bits(tmp_path):
    def in_colour(grey):
        fb = np.dstack([16.0 * grey.fb * share for share in (1, 0.9, 0.8)]).astype(np.uint16)
        gt = np.dstack([grey.gt * share for share in (0.3, 0.6, 1)]).astype(np.uint8)
        return Pixels(fb, gt, grey.mask, 4095, 255)

    bundle = Bundle.from_flat(small_rig.fb_frame(small_rig.EMPTY, bits=12))
    cases = [case_of(in_colour(pixels_of(0, light)), bundle) for light in (0.4, 1)]
    train_model(Recipe(steps=1, device="cpu"), cases, []).save(tmp_path / "model.safetensors")
    held_out = in_colour(pixels_of(1, 0.7))
    restored = load_restorer(tmp_path / "model.safetensors", bundle)(held_out.fb)
    assert psnr(restored / 4095, held_out.gt / 255, 1, held_out.mask) > 30


def test_a_field_too_small_for_patches_and_an_early_stop_are_named():
    whole = pixels_of(0)
    tiny = Pixels(whole.fb[100:130], whole.gt[100:130], whole.mask[100:130], 255, 255)
    with pytest.raises(UncombError, match="too small"):
        train_model(Recipe("grnn", device="cpu"), [ImagePair("a", "a", "", 1, True, None, lambda: tiny)], [])
    with pytest.raises(StoppedEarlyError):
        train_model(Recipe(device="cpu"), [case_of(whole)], [], Monitor(stop=lambda: True))


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["corenet", "garnn"])
def test_a_gpu_resumes_in_the_adversarial_stage_and_restores_like_the_processor(tmp_path, method):
    recipe, ticks = Recipe(method, steps=400, adversarial=True, pretrained=False, device="cuda"), []
    cases = [case_of(pixels_of(scene, drift_px=scene % 2)) for scene in range(4)]
    stopping = Monitor(tmp_path, stop=lambda: len(ticks) > 250, tick=lambda done, _: ticks.append(done))
    assert train_model(recipe, cases, [], stopping).record["settings"]["stopped"]
    model = train_model(recipe, cases, [], Monitor(tmp_path, tick=lambda done, _: ticks.append(done)))
    assert len(ticks) == 400
    model.save(path := tmp_path / "model.safetensors")
    held_out = pixels_of(9)
    on_gpu, on_cpu = (
        load_restorer(path, small_rig.bundle(), device)(held_out.fb) for device in ("cuda", "cpu")
    )
    assert np.abs(on_gpu.astype(int) - on_cpu).max() <= 1
    assert psnr(on_gpu, held_out.gt, 255, held_out.mask) > 24


def test_a_run_of_few_steps_is_not_spent_on_validating():
    assert [stage.validations for stage in Recipe("garnn", steps=40).stages(100)] == [2, 2]
    assert [stage.validations for stage in Recipe("garnn", "paper").stages(3755)] == [50, 50]


def test_a_picture_is_shown_before_the_first_step():
    events = []
    monitor = Monitor(tick=lambda *_: events.append("step"), preview=lambda _: events.append("picture"))
    train_model(Recipe(steps=1, device="cpu"), [case_of(pixels_of(0))], [], monitor)
    assert events[:3] == ["picture", "step", "picture"]
