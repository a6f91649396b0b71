import numpy as np
import pytest

from tests.app.cli.running import uncomb
from tests.app.small_simulator import small_simulated_rig
from tests.drivers.cameras.helpers import PATIENCE_S
from uncomb.app.workflows.rig import SIMULATED, Rig
from uncomb.app.workflows.rig.camera_check import check_cameras
from uncomb.app.workflows.rig.photon_transfer import DarkStatistics, fit_sensor, lit_pixels, transfer_point
from uncomb.models.errors import UncombError


@pytest.fixture
def rig(monkeypatch):
    small_simulated_rig(monkeypatch)
    with Rig(SIMULATED, calibrated=False) as rig:
        yield rig.wait_ready()


def test_the_check_finds_the_simulated_sensors_own_figures(rig):
    rig.fb.change(pixel_format="Mono12", frame_rate_hz=100).result(PATIENCE_S)
    rig.gt.change(gain=6.0206, frame_rate_hz=100).result(PATIENCE_S)
    rig.simulator.fb_camera.hot_pixels = hot = ((3, 5), (128, 100), (77, 200))
    fb, gt = (check.figures for check in check_cameras(rig))
    assert (fb.gain_e_per_count, fb.read_noise_e) == pytest.approx((10_000 / 4095, 6), rel=0.04)
    assert gt.gain_e_per_count == pytest.approx(5000 / 255, rel=0.04)
    assert (fb.hot_pixels, gt.hot_pixels, fb.problems, gt.problems) == (hot, (), [], [])
    assert (fb.read_noise_is_bound, gt.read_noise_is_bound, gt.read_noise_e > 6) == (False, True, True)
    assert (rig.light.status.on, rig.simulator.bench.sample_in) == (False, True)


def test_switching_the_light_off_ends_the_check(rig):
    with pytest.raises(UncombError, match="stopped"):
        check_cameras(rig, lambda step: "level 2" in step and rig.light.off().result(PATIENCE_S))
    assert not rig.light.status.on


def measure(gamma=1.0, black=100, flicker=0.0, shift_px=0):
    """A sensor with true Poisson noise, 2 e- a count, 8 e- of read noise and uneven pixels."""
    rng = np.random.default_rng(0)
    scene = rng.normal(1, 0.02, (150, 150)) * (1 + 0.1 * np.sin(np.arange(150) / 5))

    def shoot(percent, shift=0):
        electrons = rng.poisson(np.roll(scene, shift, 1) * 60 * percent * rng.normal(1, flicker))
        counts = 4095 * (electrons / 2 / 4095) ** gamma + rng.normal(black, 4, scene.shape)
        return np.clip(np.rint(counts), 0, 4095).astype(np.uint16)

    dark = DarkStatistics([shoot(0) for _ in range(8)])
    lit = lit_pixels(shoot(100), dark.mean, 4095)
    points = [transfer_point(p, (shoot(p), shoot(p, shift_px)), dark.mean, lit) for p in range(10, 101, 15)]
    return fit_sensor(points, dark, 4095, dark.mean)


def test_flicker_is_not_taken_for_noise_and_gamma_clipping_and_motion_are_named():
    sound = measure(flicker=0.01)
    assert (sound.gain_e_per_count, sound.read_noise_e) == pytest.approx((2, 8), rel=0.03)
    assert "not linear" in measure(gamma=0.8).problems[0]
    assert "clipped at zero" in measure(black=0).problems[0]
    with pytest.raises(UncombError, match="moved"):
        measure(shift_px=3)


def test_the_command_reports_both_cameras(monkeypatch, tmp_path):
    small_simulated_rig(monkeypatch)
    result = uncomb("rig", "check-camera", "--json", "-o", tmp_path / "check.html").json
    assert result["gt_camera"]["gain_e_per_count"] == pytest.approx(10_000 / 255, rel=0.05)
    assert "SIMULATED" in (tmp_path / "check.html").read_text("utf-8")
