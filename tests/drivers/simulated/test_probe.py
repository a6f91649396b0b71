import cv2
import numpy as np
import pytest

from tests.drivers.simulated.test_simulator import INSIDE, SMALL, likeness, lit, shoot
from uncomb.app.workflows.rig import RigFileError, read_rig_file, write_rig_file
from uncomb.drivers.simulated.aberrations import defocus, veil
from uncomb.models.errors import UncombError


def test_a_replug_moves_the_cores_with_their_picture_and_another_probe_has_other_cores():
    sim = lit()
    before = shoot(sim.fb_camera)
    sim.replug(seed=3)
    assert abs(sim.probe.angle_deg) > 20
    expected = cv2.warpAffine(
        before, sim.probe.to_sensor(SMALL.shape), SMALL.shape[::-1], flags=cv2.INTER_CUBIC
    )
    assert likeness(shoot(sim.fb_camera)[INSIDE], expected[INSIDE]) > 0.97
    sim.adjust_probe(number=1)
    assert likeness(shoot(sim.fb_camera)[INSIDE], expected[INSIDE]) < 0.5


def test_glow_adds_light_that_follows_the_led_and_shows_alone_under_the_cap():
    sim = lit()
    sim.adjust(sample_in=False)
    empty = shoot(sim.fb_camera)[INSIDE].mean()
    sim.adjust_probe(glow=0.3)
    assert shoot(sim.fb_camera)[INSIDE].mean() / empty == pytest.approx(1.3, abs=0.02)
    sim.adjust(capped=True)
    sim.light.set_percent(25)
    assert shoot(sim.fb_camera)[INSIDE].mean() / empty == pytest.approx(0.15, abs=0.01)
    assert abs(shoot(sim.gt_camera).mean()) < 1


def test_debris_dims_patches_relay_glare_lights_the_surround_and_shading_stays_on_the_sensor():
    sim = lit()
    sim.adjust(sample_in=False)
    clean = cv2.GaussianBlur(shoot(sim.fb_camera), (0, 0), 2)
    sim.adjust_probe(debris=5)
    ratio = (cv2.GaussianBlur(shoot(sim.fb_camera), (0, 0), 2) / clean)[clean > clean.max() / 2]
    assert (ratio.min() < 0.6, np.median(ratio)) == (True, pytest.approx(1, abs=0.01))
    sim.adjust_probe(debris=0, relay_glare=0.2)
    assert shoot(sim.fb_camera)[90:110, 15:22].mean() > 20 > abs(clean[90:110, 10:18].mean())
    sim.adjust_probe(relay_glare=0, relay_shading=0.5, angle_deg=180)
    shaded = shoot(sim.fb_camera)
    assert shaded[:, 120:].sum() / shaded[:, :120].sum() == pytest.approx(0.8, abs=0.04)


def test_the_blur_has_the_stated_width_grows_toward_the_rim_and_is_no_gaussian():
    points = np.zeros((400, 400), np.float32)
    places = [
        (x, y) for x in range(20, 400, 20) for y in range(20, 400, 20) if np.hypot(x - 200, y - 200) < 200
    ]
    for x, y in places:
        points[y, x] = 1
    blurred, squares = defocus(points, 1.6), np.arange(-8, 9) ** 2

    def variances(x, y):
        spot = blurred[y - 8 : y + 9, x - 8 : x + 9]
        return spot.sum(axis=0) @ squares, spot.sum(axis=1) @ squares

    assert np.sqrt(np.mean([variances(*place) for place in places])) == pytest.approx(1.6, abs=0.06)
    radial, tangential = variances(380, 200)
    assert radial > 1.4 * tangential > 2 * variances(200, 200)[0]
    assert blurred[200, 201] == pytest.approx(blurred[200, 200], rel=0.02)
    np.testing.assert_allclose(defocus(np.ones((90, 120), np.float32), 1.6), 1, atol=1e-4)


def test_glare_keeps_the_light_and_has_a_longer_tail_than_a_gaussian():
    point = np.zeros((400, 400), np.float32)
    point[200:204, 200:204] = 1 / 16
    halo = veil(point, 0.15) - 0.85 * point
    radii = np.hypot(*(np.indices(point.shape) - 201.5))
    assert halo.sum() == pytest.approx(0.15, rel=0.01)
    assert halo[radii < 14].sum() == pytest.approx(0.075, rel=0.1)
    assert halo[radii > 48].sum() > 0.015


def test_the_colour_error_tints_only_the_bundles_arm():
    sim = lit()
    sim.adjust(sample_in=False)
    sim.adjust_probe(colour=1)
    for camera, expected in ((sim.fb_camera, [1, 0.85, 0.5]), (sim.gt_camera, [1, 1, 1])):
        means = shoot(camera, pixel_format="RGB8")[INSIDE].mean(axis=(0, 1)) + 0.016 * (4095 - 255)
        np.testing.assert_allclose(means / means[0], expected, atol=0.02)


def test_the_rig_file_sets_the_probe_and_only_then_needs_version_2(tmp_path):
    path, camera = tmp_path / "rig.toml", '[fb_camera]\ndriver = "simulated"\n'
    for table, version in (("", 1), ("[simulated_probe]\nglow = 0.3\nangle_deg = -40\n", 2)):
        path.write_text(camera + table)
        write_rig_file(path, config := read_rig_file(path))
        assert (f"version = {version}" in path.read_text(), read_rig_file(path)) == (True, config)
    assert (config.simulated_probe.glow, config.simulated_probe.angle_deg) == (0.3, -40)
    for key, message in (
        ("glare = 15", "glare = 15: choose from 0 to 0.6"),
        ("glo = 1", "change it to glow"),
    ):
        path.write_text(f"{camera}[simulated_probe]\n{key}\n")
        with pytest.raises(RigFileError, match=message):
            read_rig_file(path)
    with pytest.raises(UncombError, match="choose from 0 to 3"):
        lit().adjust_probe(glow=30)
