import cv2
import numpy as np
import pytest
from scipy import sparse

from tests.app.small_rig import EMPTY, SHAPE, bundle, fb_frame, tissue
from uncomb.models import FrameMismatchError, load_restorer
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.evaluation.metrics import fit_brightness, psnr
from uncomb.models.optics.spots import Spots
from uncomb.models.restoration.map import MapPath, solve
from uncomb.models.restoration.method import CoreReading


@pytest.fixture(scope="module")
def read():
    sampler = CoreSampler(bundle())
    return lambda frame: CoreReading(sampler, sampler.locate(frame))


def score(image):
    return psnr(fit_brightness(image, tissue(), bundle().mask), tissue(), 1, bundle().mask)


def test_conjugate_gradient_reaches_the_direct_solution():
    rng, side, weight = np.random.default_rng(0), 24, 0.02
    spots = Spots.at((side, side), rng.uniform(3, side - 4, (150, 2)), 0.9)
    values = rng.random(150).astype(np.float32)
    forward = np.array([spots.draw(one).ravel() for one in np.eye(150, dtype=np.float32)])
    slope = sparse.csr_array(np.diff(np.eye(side), axis=0))
    laplacian = sparse.kronsum(slope.T @ slope, slope.T @ slope).toarray()
    exact = np.linalg.solve(forward.T @ forward + weight * laplacian.T @ laplacian, forward.T @ values)
    error = solve(spots, values, weight) - exact.reshape(side, side)
    assert np.abs(error[4:-4, 4:-4]).max() < 0.03


@pytest.mark.parametrize("level", [0.55, 0.04])
def test_one_frame_beats_triangular_interpolation(read, level):
    frame = fb_frame(tissue(), level).astype(np.float32)
    restored = MapPath(CoreSampler(bundle())).run(read(frame), np.inf)[0]
    assert score(restored) > score(load_restorer("triangular", bundle())(frame))


def test_an_empty_field_comes_out_at_the_peak_and_darkness_stays_dark(read):
    path = MapPath(CoreSampler(bundle()))
    lit, dark = (path.run(read(fb_frame(EMPTY, level)), 255)[0] for level in (0.55, 0))
    assert lit[bundle().mask] == pytest.approx(bundle().peak[0], abs=1.5)
    assert dark.mean() < 1


def test_frames_with_known_motion_recover_more_than_one(read):
    shifts = np.r_[[[0, 0]], np.random.default_rng(0).uniform(-4, 4, (7, 2))]
    motions = [np.c_[np.eye(2), shift] for shift in shifts]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    scenes = [cv2.warpAffine(tissue(), m, SHAPE, flags=flags, borderMode=cv2.BORDER_WRAP) for m in motions]
    frames = [read(fb_frame(s.clip(0), seed=i).astype(np.float32)) for i, s in enumerate(scenes)]
    path = MapPath(CoreSampler(bundle()))
    assert (
        score(path.run_several([each.located for each in frames], motions)[0])
        > score(path.run(frames[0], np.inf)[0]) + 3
    )


@pytest.mark.parametrize("motions", [[], [[[1, 0, np.nan], [0, 1, 0]]], [[[1, 0, 1e5], [0, 1, 0]]]])
def test_unusable_motions_are_refused(read, motions):
    with pytest.raises(FrameMismatchError, match="motions"):
        MapPath(CoreSampler(bundle())).run_several([read(fb_frame(tissue())).located], motions)
