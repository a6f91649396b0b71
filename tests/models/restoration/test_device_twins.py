"""The check and the tracker in torch against the CPU's, and their way back to the CPU."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.models.moving_probe import MIDDLE, PITCH_PX, SHAPE, bundle, clip_along, glide, probe, restorer
from uncomb.app.bench.living_tissue import under_specks
from uncomb.app.bench.moving_scenes import SimulatedClip, poses_along
from uncomb.models import Pipeline, WarningKind
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.registration.rigid import Pose, PyramidLevel, fit_pose
from uncomb.models.restoration import pipeline as pipeline_module
from uncomb.models.restoration.checks.differs import DiffersCheck
from uncomb.models.runtime.backend import Backend
from uncomb.models.runtime.torch_backend import TorchBackend

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
RIM = MIDDLE + 120 * np.exp(1j * np.arange(6))


def with_spot(picture):
    return cv2.circle(picture.copy(), (100, 140), 9, (0, 0, 0), -1)


@on_each_device
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda frame: np.dstack([frame, 0.8 * frame, 0.6 * frame]).astype(np.float32),
        lambda frame: np.uint16(np.minimum(frame * (1.2 * 65535 / frame.max()), 65535)),
    ],
    ids=["grey", "colour", "clipped"],
)
def test_torch_checks_as_the_kernels_do(device, convert):
    measured, restored = Pipeline("kriging", bundle(), device="cpu").restore(convert(glide()[1][0]))
    backend = TorchBackend(device)
    in_kernels, in_torch = DiffersCheck(bundle(), Backend()), DiffersCheck(bundle(), backend)
    for picture, is_honest in ((restored.image, True), (with_spot(restored.image), False)):
        expected, found = (check.discrepancy(picture, measured.cores) for check in (in_kernels, in_torch))
        for wanted, scores in zip(expected, found, strict=True):
            assert np.abs(backend.to_numpy(scores) - wanted).max() < 2e-3 * wanted.max()
        warning = in_torch(picture, measured.cores)
        assert warning == in_kernels(picture, measured.cores)
        assert (warning is None) == is_honest


@on_each_device
@pytest.mark.parametrize("shape", [(61, 75), (170, 90)], ids=["all rows", "half the rows"])
def test_torch_fits_a_pose_as_the_kernel_does(device, shape):
    rng, truth = np.random.default_rng(0), Pose(np.exp(0.02j), 5 - 3j)
    noisy = [rng.standard_normal(shape, np.float32) for _ in range(2)]
    fixed = cv2.GaussianBlur(noisy[0], (0, 0), 2)
    moving = cv2.warpAffine(fixed, truth.inverse.matrix, shape[::-1]) + 0.02 * noisy[1]
    weights = np.pad(rng.random((shape[0] - 4, shape[1] - 4)), 2)
    expected, found = (
        fit_pose(
            *(PyramidLevel(each, each.array(image), each.array(weights), 1) for image in (moving, fixed)),
            Pose(1, 4 - 2j),
        )
        for each in (Backend(), TorchBackend(device))
    )
    assert abs(expected.pose(30 + 30j) - truth(30 + 30j)) < 0.1
    assert np.abs(found.pose(RIM) - expected.pose(RIM)).max() < 1e-3
    assert (found.match, found.overlap) == pytest.approx((expected.match, expected.overlap), abs=1e-4)


@on_each_device
@pytest.mark.parametrize("cover", [0, 0.04], ids=["clean", "specks"])
def test_torch_tracks_as_the_kernels_do(device, cover):
    # Far enough for new key frames, and then onto other tissue.
    poses = poses_along([*(14 * np.exp(0.4j) * np.arange(8)), 450 + 450j], np.zeros(9), SHAPE)
    frames = SimulatedClip(under_specks(clip_along(poses).scenes, 0, cover=cover)).frames(probe())
    trackers = [MotionTracker(bundle().mask, PITCH_PX, each) for each in (Backend(), TorchBackend(device))]
    for index, picture in enumerate(map(restorer("kriging"), frames)):
        expected, found = (tracker.follow(picture) for tracker in trackers)
        assert found.tracked == expected.tracked == (0 < index < 8)
        assert np.abs(found.pose(RIM) - expected.pose(RIM)).max() < 0.01
        assert found.match == pytest.approx(expected.match, abs=1e-3)


@pytest.mark.cuda
def test_the_check_and_the_tracker_follow_the_method_to_the_gpu(monkeypatch):
    devices, pixels = [], TorchBackend.pixels
    monkeypatch.setattr(
        TorchBackend, "pixels", lambda self, image: devices.append(self.device.type) or pixels(self, image)
    )
    assert Pipeline("corenet", bundle(), motion=True).process(glide()[1][0]).warnings == ()
    assert devices == ["cuda", "cuda"]


class LosableGpu:
    """Has the first method claim to run on CUDA, so that torch's CPU device stands in for a GPU."""

    def __init__(self, monkeypatch):
        self.lost, self.uploads = set(), 0
        load, pixels = pipeline_module.load_method, TorchBackend.pixels

        def load_first(setup):
            monkeypatch.setattr(pipeline_module, "load_method", load)
            method = load(setup)

            def run(measured):
                self.use("method")
                return method(measured)

            run.device = "CUDA"
            return run

        def upload(backend, image):
            self.uploads += 1
            self.use("backend")
            return pixels(backend, image)

        monkeypatch.setattr(pipeline_module, "load_method", load_first)
        monkeypatch.setattr(TorchBackend, "pixels", upload)

    def use(self, part):
        if part in self.lost:
            raise RuntimeError("device lost")


@pytest.mark.parametrize("fuse", [1, 4])
@pytest.mark.parametrize("lost", [{"backend"}, {"backend", "method"}], ids=["after the method", "with it"])
def test_checks_and_tracking_outlive_the_gpu(monkeypatch, lost, fuse):
    gpu, frames = LosableGpu(monkeypatch), glide()[1]
    pipeline = Pipeline("corenet", bundle(), device="cpu", fuse=fuse, motion=True, on_failure=str)
    measured, restored = pipeline.restore(frames[0])
    pipeline.check(measured, restored)
    assert gpu.uploads == (2 if fuse == 1 else 1)
    gpu.lost = lost
    pipeline.process(frames[1])
    uploads, last = gpu.uploads, pipeline.process(frames[2])
    assert (last.motion.tracked, last.warnings) == (True, ())
    assert last.provenance.device == ("CPU" if "method" in lost else "CUDA")
    measured, _ = pipeline.restore(frames[0])
    spotted = replace(restored, image=with_spot(restored.image))
    assert pipeline.check(measured, spotted).warning(WarningKind.DIFFERS)
    assert gpu.uploads == uploads


def test_a_lost_gpu_is_an_error_where_no_fall_back_is_asked_for(monkeypatch):
    LosableGpu(monkeypatch).lost = {"backend"}
    with pytest.raises(RuntimeError, match="device lost"):
        Pipeline("corenet", bundle(), device="cpu").process(glide()[1][0])
