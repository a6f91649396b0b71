import gc
import json
import logging
import weakref
from functools import cache

import cv2
import numpy as np
import pytest

from tests.app.small_rig import EMPTY, bundle, fb_frame, tissue
from tests.models import moving_probe
from tests.models.moving_probe import probe
from tests.models.small_bundle import calibrated
from uncomb.models import (
    Bundle,
    FrameMismatchError,
    ModelError,
    Pipeline,
    Restored,
    WarningKind,
    load_restorer,
)
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.pinned import PinnedMethod, pin_method
from uncomb.models.restoration.registry import REGISTRY, SMOOTHING, Method
from uncomb.models.runtime import formulas
from uncomb.models.runtime.model_file import shipped_path


@cache
def clip():
    return [fb_frame(np.roll(tissue(), 2 * index, axis=1), seed=index) for index in range(4)]


def kinds(restored):
    return [warning.kind for warning in restored.warnings]


class Toy:
    """Shows each frame's mean core value, and fails on a frame whose first pixel is 77."""

    device = "abacus"

    def __init__(self, setup):
        self.peak = setup.require_bundle().peak[0]

    def __call__(self, measured):
        if measured.raw[0, 0] == 77:
            raise RuntimeError("out of beads")
        return np.full_like(measured.raw, round(self.peak * measured.cores.values.mean()))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(REGISTRY, "toy", Method("toy", "Toy", "One grey level", f"{__name__}:Toy"))


@pytest.mark.usefixtures("toy")
def test_a_method_takes_its_own_code_and_one_record():
    restore = load_restorer("toy", bundle())
    assert restore(fb_frame(EMPTY)) == pytest.approx(bundle().peak[0], abs=1)
    assert (restore.last.provenance.method, restore.last.provenance.device) == ("toy", "abacus")
    with pytest.raises(ModelError, match="toy needs a calibration"):
        load_restorer("toy")


def test_python_and_the_pipeline_give_the_same_pictures_and_a_reset_repeats_them():
    restore, pipeline = load_restorer("corenet", bundle(), "cpu"), Pipeline("corenet", bundle(), fuse=4)
    fuser = Fuser(restore, bundle(), 4)
    expected = [fuser(frame) for frame in clip()]
    for _ in range(2):
        for frame, picture in zip(clip(), expected, strict=True):
            alone, fused = pipeline.process(clip()[0], single=True), pipeline.process(frame)
            np.testing.assert_array_equal(fused.image, picture)
        pipeline.reset()
    np.testing.assert_array_equal(alone.image, restore(clip()[0]))
    assert (alone.provenance.fuse, fused.provenance.fuse, fused.warnings) == (1, 4, ())
    assert fused.provenance.frames_contributing > 1
    assert fused.provenance.calibration == bundle().fingerprint


def test_the_cores_are_located_once_a_frame(monkeypatch):
    pipeline, calls, locate = Pipeline("corenet", bundle(), fuse=4), [], CoreSampler.locate
    monkeypatch.setattr(
        CoreSampler, "locate", lambda *given, **named: calls.append(1) or locate(*given, **named)
    )
    for frame in clip():
        pipeline.process(frame)
    assert len(calls) == len(clip())


def test_motion_is_measured_without_fusion_when_asked():
    pipeline = Pipeline("kriging", bundle(), motion=True)
    last = [pipeline.process(frame) for frame in clip()][-1]
    assert last.motion.pose(128 + 128j) == pytest.approx(122 + 128j, abs=0.3)
    assert Pipeline("kriging", bundle()).process(clip()[0]).motion is None


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
def test_an_unfit_frame_is_smoothed_and_marked_and_costs_no_other(dtype):
    pipeline, other = Pipeline("kriging", bundle(), fuse=4), fb_frame(tissue(), probe=1).astype(dtype)
    results = [pipeline.process(frame) for frame in (*clip()[:3], other, clip()[3])]
    assert [kinds(each) for each in results] == [[], [], [], [WarningKind.UNFIT], []]
    assert results[3].provenance.method == SMOOTHING
    assert results[3].image.dtype == (np.float32 if dtype is np.float64 else dtype)
    assert results[3].image[100:150, 100:150].std() < 0.7 * other[100:150, 100:150].std()
    assert results[4].provenance.frames_contributing > 1
    with pytest.raises(FrameMismatchError):
        load_restorer("kriging", bundle())(other)


def test_no_calibration_is_unfit_but_smoothing_by_choice_is_not():
    assert kinds(Pipeline("corenet", None).process(clip()[0])) == [WarningKind.UNFIT]
    assert kinds(Pipeline(SMOOTHING, bundle()).process(clip()[0])) == []


@pytest.mark.usefixtures("toy")
def test_a_failure_falls_back_to_kriging_only_when_that_is_asked_for(tmp_path):
    fatal = clip()[0].copy()
    fatal[0, 0] = 77
    with pytest.raises(RuntimeError):
        Pipeline("toy", bundle()).process(fatal)
    for method, cause in (("toy", "toy failed. out of beads"), (tmp_path / "x.safetensors", "no model file")):
        restored = Pipeline(method, bundle(), on_failure=str).process(fatal)
        assert restored.provenance.method == "kriging"
        assert cause in restored.provenance.fallback_cause
        np.testing.assert_array_equal(restored.image, load_restorer("kriging", bundle())(fatal))
    restored = Pipeline("toy", bundle(), fuse=1000, on_failure=str).process(clip()[0])
    assert (restored.provenance.method, restored.provenance.fuse) == ("toy", 1)
    assert restored.provenance.fallback_cause.startswith("Fusion failed")


def test_a_pinned_model_outlives_its_file(tmp_path):
    path = tmp_path / "mine.safetensors"
    path.write_bytes(shipped_path("corenet").read_bytes())
    pinned = pin_method(path)
    path.write_bytes(b"replaced")
    provenance = Pipeline(pinned, bundle()).process(clip()[0]).provenance
    assert (provenance.method, provenance.model) == (path.name, pin_method("corenet").digest)
    with pytest.raises(ModelError, match=r"mine\.safetensors is damaged"):
        Pipeline(PinnedMethod(path.name, pinned.model[:-8]), bundle())


def test_the_record_survives_json():
    restored = Pipeline("corenet", bundle()).process(fb_frame(tissue(), 2), lossy=True)
    again = Restored.from_record(restored.image, json.loads(json.dumps(restored.to_record())))
    assert kinds(again) == [WarningKind.SATURATED, WarningKind.COMPRESSED]
    assert (again.provenance, again.warnings) == (restored.provenance, restored.warnings)
    with pytest.raises(ValueError, match="record"):
        Restored.from_record(restored.image, {"method": "corenet"})


def test_python_logs_each_kind_of_warning_once_and_keeps_the_last_frames(caplog):
    restore, bright = load_restorer("kriging", bundle()), fb_frame(tissue(), 2)
    jpeg = cv2.imdecode(cv2.imencode(".jpg", clip()[0], [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 0)
    with caplog.at_level(logging.WARNING):
        for frame in (jpeg, clip()[0], bright, bright):
            restore(frame)
    assert [message.partition(".")[0] for message in caplog.messages] == ["Lossy compression", "Too bright"]
    assert kinds(restore) == [WarningKind.SATURATED]
    restore(clip()[0])
    assert restore.warnings == ()


@pytest.mark.parametrize("fuse", [2, 8])
def test_no_formula_is_left_to_compile_once_the_probe_moves(fuse, monkeypatch):
    # Each would freeze the video for up to a second.
    used, compiled = set(), formulas._compiled

    def note(formula, arguments):
        used.add(formula.__name__)
        return compiled(formula, arguments)

    monkeypatch.setattr(formulas, "_compiled", note)
    frames = moving_probe.glide(20)[1]
    pipeline = Pipeline("corenet", moving_probe.bundle(), device="cpu", fuse=fuse)
    pipeline.warm_up(np.zeros_like(frames[0]))
    warmed = used.copy()
    used.clear()
    for frame in frames:
        pipeline.process(frame)
    assert {"_add_evidence", "_newest_gain"} <= used
    assert used - warmed == set()


def test_a_dropped_pipeline_is_freed_without_the_collector():
    pipeline = Pipeline("corenet", bundle(), fuse=2)
    pipeline.warm_up(clip()[0])
    reference = weakref.ref(pipeline)
    gc.disable()
    try:
        del pipeline
        assert reference() is None
    finally:
        gc.enable()


def test_a_clipped_frame_gives_one_picture_whether_its_white_level_is_stated_or_guessed():
    small, bundle = calibrated(bits=12)
    frame = small.frame(small.scene(), level=1.5)
    stated, guessed = (Pipeline("kriging", bundle, white_level=each).process(frame) for each in (4095, None))
    assert stated.image.max() == 4095
    assert np.array_equal(stated.image, guessed.image)


def test_an_unfit_grey_frame_of_a_colour_camera_gives_a_colour_picture():
    flat = probe().flat_and_dark()[0]
    pipeline = Pipeline("kriging", Bundle.from_flat(np.dstack([flat, flat - flat // 8, flat - flat // 4])))
    assert pipeline.unfit(np.full((*flat.shape, 3), 255, np.uint8), "It is saturated.").image.shape[2:] == (
        3,
    )
