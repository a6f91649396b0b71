from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio

from tests.app import small_rig
from tests.app.scored_dataset import write_model
from uncomb.models import load_restorer
from uncomb.models.errors import ModelError, UncombError
from uncomb.models.evaluation.brightness import BrightnessMap, Moments
from uncomb.models.evaluation.candidates import MAPPED_RAW, RAW, Candidate, baselines, line_up
from uncomb.models.evaluation.experiments import Experiment, plan
from uncomb.models.evaluation.metrics import fit_brightness, psnr
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.evaluation.scoring import Score, evaluate
from uncomb.models.evaluation.tables import gain_db, summarise

KRIGING = Candidate("kriging", "kriging")


def case(seed, level=2, sample_type="", gt_gain=0.8, gt_bits=8, colour_gt=False):
    def read():
        scene, light = small_rig.tissue(seed), level / 2
        gt = small_rig.gt_frame(scene, gt_gain * light, bits=gt_bits)
        fb = small_rig.fb_frame(scene, 0.55 * light)
        return Pixels(
            fb, np.dstack([gt] * 3) if colour_gt else gt, small_rig.bundle().mask, 255, 2**gt_bits - 1
        )

    return ImagePair(f"id{seed}", f"region {seed}", sample_type, level, True, small_rig.bundle(), read)


def splits(**kind):
    return {"train": [case(0, 1, **kind), case(1, 2, **kind)], "validation": [], "test": [case(2, **kind)]}


def psnr_of(candidate, data):
    return evaluate([candidate], data).scores[0].psnr_db


def test_raw_is_scored_as_it_is_inside_the_mask():
    pixels = case(2).read()
    expected = peak_signal_noise_ratio(pixels.gt[pixels.mask], pixels.fb[pixels.mask])
    assert psnr_of(Candidate(RAW, RAW), splits()) == pytest.approx(expected, abs=1e-4)


def test_a_classical_method_comes_near_its_best_brightness_without_seeing_the_test_gt():
    pixels = case(2).read()
    best = fit_brightness(load_restorer("kriging", small_rig.bundle())(pixels.fb), pixels.gt, pixels.mask)
    assert psnr_of(KRIGING, splits()) == pytest.approx(psnr(best, pixels.gt, 255, pixels.mask), abs=0.2)
    # A mapping fitted on the test pair would absorb this change.
    assert psnr_of(KRIGING, splits() | {"test": [case(2, gt_gain=0.5)]}) < psnr_of(KRIGING, splits()) - 8


@pytest.mark.parametrize("kind", [{"gt_bits": 12}, {"colour_gt": True}])
def test_the_gt_cameras_format_does_not_change_a_score(kind):
    assert psnr_of(KRIGING, splits(**kind)) == pytest.approx(psnr_of(KRIGING, splits()), abs=0.2)


@given(st.floats(0.2, 5), st.floats(-0.1, 0.1), st.sampled_from([(), (3,)]))
def test_the_mapping_recovers_a_gain_and_an_offset(gain, offset, channels):
    rng, mask = np.random.default_rng(0), np.ones((20, 20), bool)
    images = [light * rng.random((20, 20, *channels), np.float32) for light in (0.2, 0.4, 0.6, 0.8, 0.5)]
    fitted = BrightnessMap.fit([Moments.of(image, gain * image + offset, mask) for image in images[:4]])
    assert fitted.apply(images[4], mask) == pytest.approx(gain * images[4] + offset, abs=2e-3)


def test_one_training_pair_gives_a_line_through_black():
    image, mask = np.random.default_rng(0).random((20, 20), np.float32), np.ones((20, 20), bool)
    fitted = BrightnessMap.fit([Moments.of(image, 2 * image, mask)])
    assert fitted.apply(image / 4, mask) == pytest.approx(image / 2, abs=1e-5)


def test_a_model_that_saw_a_test_region_is_refused_before_any_work(tmp_path):
    data = splits() | {"test": [replace(case(2), read=None), replace(case(3), read=None)]}
    candidates = line_up(data["test"], [], [write_model(tmp_path / "mine.safetensors", ["id0", "id3"])])
    with pytest.raises(ModelError, match="mine was trained on 1 of the 2 test regions, such as region 3"):
        evaluate(candidates, data)


def test_models_with_one_name_keep_their_own_rows(tmp_path):
    paths = [write_model(tmp_path / folder / "raw.safetensors", ["id0"]) for folder in "ab"]
    assert [candidate.label for candidate in line_up([case(0)], [], paths)][-2:] == ["raw (2)", "raw (3)"]


def test_without_a_calibration_a_blur_is_the_classical_method():
    data = {name: [replace(each, bundle=None) for each in cases] for name, cases in splits().items()}
    scores = {score.method: score.psnr_db for score in evaluate(baselines(data["test"]), data).scores}
    assert scores["blur"] > scores[MAPPED_RAW] > scores[RAW]


def test_a_gain_is_paired_so_that_differences_between_regions_drop_out():
    ours = [Score("a", str(region), "", "", 1, 20 + 5 * region + region / 100, 0, 0) for region in range(4)]
    theirs = [replace(score, psnr_db=19 + 5 * int(score.region)) for score in reversed(ours)]
    assert summarise(ours, "psnr_db").low < summarise(theirs, "psnr_db").mean
    assert 0.98 < gain_db(ours, theirs).low < gain_db(ours, theirs).high < 1.05


def typed_splits():
    def cases(*regions):
        return [case(seed, level, name) for seed, name in regions for level in (1, 2)]

    return {
        "train": cases((0, "kidney"), (1, "liver"), (2, "Tonsil ")),
        "validation": cases((3, "kidney"), (4, "tonsil")),
        "test": cases((5, "kidney"), (6, "liver")),
    }


def test_a_left_out_level_reaches_neither_training_nor_validation():
    runs = plan(Experiment.LEVELS, typed_splits(), ["garnn"]).runs
    levels = {run.name: {each.level for each in (*run.training, *run.validation)} for run in runs}
    assert levels == {"garnn": {1, 2}, "garnn-without-level-1": {2}, "garnn-without-level-2": {1}}


def test_an_unseen_type_is_only_tested_on():
    planned = plan(Experiment.TYPES, typed_splits(), ["grnn"], ["TONSIL"])
    (run,) = planned.runs
    assert {each.region for each in (*run.training, *run.validation)} == {"id0", "id1", "id3"}
    assert {each.region for each in planned.splits["test"]} == {"id2", "id4", "id5", "id6"}


@pytest.mark.parametrize("unseen", [[], ["spleen"], ["kidney", "liver", "tonsil"]])
def test_unseen_types_must_be_some_but_not_all(unseen):
    with pytest.raises(UncombError, match="types are kidney, liver, tonsil"):
        plan(Experiment.TYPES, typed_splits(), ["grnn"], unseen)


def test_a_model_is_reused_only_if_it_learned_from_the_runs_own_pairs(tmp_path):
    planned = plan(Experiment.LEVELS, typed_splits(), ["corenet"])
    path, regions = planned.runs[1].path(tmp_path), [f"id{seed}" for seed in range(5)]
    write_model(path, regions, [2])
    assert planned.untrained(tmp_path) == [planned.runs[0], planned.runs[2]]
    for seen, levels in ((regions, [1, 2]), (regions[1:], [2]), ([*regions, "id9"], [2])):
        write_model(path, seen, levels)
        with pytest.raises(ModelError, match="this experiment's pairs"):
            planned.untrained(tmp_path)


def test_a_clipped_test_pair_is_counted_with_its_warning():
    def pair(region, light):
        frame, truth = small_rig.fb_frame(small_rig.tissue(), light), small_rig.gt_frame(small_rig.tissue())
        pixels = Pixels(frame, truth, small_rig.bundle().mask, 255, 255)
        return ImagePair(region, region, "", 1, True, small_rig.bundle(), lambda: pixels)

    splits = {"train": [pair("a", 0.5)], "validation": [], "test": [pair("b", 0.5), pair("c", 1.5)]}
    evaluation = evaluate([Candidate("kriging", "kriging")], splits, "cpu")
    assert [score.warnings for score in evaluation.scores] == ["", "saturated"]
    assert evaluation.warnings_text == "Too bright: 1"
