import numpy as np
import pytest

from tests.models.oct.phantoms import phantom
from uncomb.models.oct.classical import CANDIDATES, TUNED, Diffusion
from uncomb.models.oct.protocol import centre_view
from uncomb.models.oct.scoring import CLEAN, NOISY, macro_f1, run_trials, tuned


def test_a_view_is_the_central_384_px_at_224():
    scan = np.zeros((496, 768), np.float32)
    scan[56:440, 192:384] = 1
    view = centre_view(scan)
    assert view.shape == (224, 224)
    assert (view[:, :111] == 255).all()
    assert not view[:, 113:].any()


def test_f1_is_the_mean_over_classes():
    labels, predictions = np.array([0, 0, 0, 1, 2, 3]), np.array([0, 0, 1, 1, 2, 2])
    assert macro_f1(predictions, labels) == pytest.approx((4 / 5 + 2 / 3 + 2 / 3 + 0) / 4)


def test_a_step_of_diffusion_follows_perona_and_malik():
    spot = np.zeros((3, 3), np.float32)
    spot[1, 1] = 0.2
    flow = 0.1 * 0.2 * np.exp(-1)
    expected = [[0, flow, 0], [flow, 0.2 - 4 * flow, flow], [0, flow, 0]]
    np.testing.assert_allclose(Diffusion(kappa=2, steps=1)(spot, 0.1), expected, rtol=1e-5)


def test_tuning_follows_the_validation_scans():
    rough = np.random.default_rng(0).random((32, 32), np.float32)
    assert tuned("tv", [rough])[1].weight < tuned("tv", [np.full_like(rough, 0.5)])[1].weight
    assert all(TUNED[name] in CANDIDATES[name] for name in CANDIDATES)


def test_each_prediction_belongs_to_its_own_method():
    def by_brightness(views):
        return np.eye(4)[(views.mean((1, 2)) > 0.9).astype(int)]

    (trial,) = run_trials([phantom()], {"white": np.ones_like, "same": np.copy}, {"judge": by_brightness})
    found = {name: score.predictions["judge"] for name, score in trial.scores.items()}
    assert found == {CLEAN: 0, NOISY: 0, "white": 1, "same": 0}
    assert 20 < trial.scores["same"].psnr_db == trial.scores[NOISY].psnr_db < 21
