import time

import cv2
import numpy as np
import pytest

from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError, DeviceMissingError
from uncomb.drivers.simulated.bench import KNOBS, Bench
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.drivers.simulated.specimens import Slide
from uncomb.models import Bundle, load_restorer
from uncomb.models.errors import UncombError
from uncomb.models.optics.fibre import FibreSpec

SMALL = FibreSpec(shape=(200, 240), cores=1700)
INSIDE = np.s_[50:150, 70:170]
BLACK = 0.016 * 4095


def lit(specimen="tissue"):
    sim = Simulator(specimen, spec=SMALL)
    sim.adjust(moving=False)
    sim.light.set_percent(50)
    sim.light.switch(True)
    return sim


def armed(camera, **settings):
    camera.open()
    camera.configure(CameraSettings(**{"trigger": "software", "pixel_format": "Mono12"} | settings))
    camera.start()
    camera.trigger()
    return camera


def shoot(camera, **settings):
    return armed(camera, **settings).grab(30).image.astype(np.float32) - BLACK


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def scene_through_bundle(sim):
    dark, flat = sim.dark_and_flat(CameraSettings(pixel_format="Mono12"))
    restore = load_restorer("kriging", Bundle.from_flat(flat, dark, 4095), device="cpu")
    return cv2.GaussianBlur(restore(shoot(sim.fb_camera) + BLACK), (0, 0), 3)


def sharpness(image):
    return np.std(np.diff(image[INSIDE]))


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_the_stated_geometry_lays_the_gt_on_the_fb(seed):
    sim = lit()
    if seed:
        sim.misalign(seed)
        sim.adjust(gt_focus_um=0, core_focus_um=0, input_focus_um=0, mirrored=seed == 1)
    warped = cv2.GaussianBlur(
        cv2.warpAffine(shoot(sim.gt_camera), sim.true_gt_to_fb(), (240, 200)), (0, 0), 3
    )
    fb = scene_through_bundle(sim)
    score, left = cv2.findTransformECC(fb[INSIDE].copy(), warped[INSIDE].copy(), None, cv2.MOTION_TRANSLATION)
    assert score > 0.99
    assert np.abs(left[:, 2]).max() < 0.1


def test_the_knobs_mean_what_they_say():
    assert np.allclose(Bench().gt_to_fb((200, 240)), [[-1, 0, 239], [0, 1, 0]])
    turned = Bench(mirrored=False, x_px=3, y_px=-4, rotation_deg=90, scale=2).gt_to_fb((201, 241))
    assert np.allclose(turned @ [121, 100, 1], [123, 98])


def test_misalign_moves_every_alignment_knob_and_realign_undoes_it():
    sim = Simulator()
    sim.misalign(0)
    unmoved = {name for name in KNOBS if getattr(sim.bench, name) == getattr(Bench(), name)}
    assert unmoved == {"drift_x_px", "drift_y_px"}
    sim.realign()
    assert sim.bench == Bench()


@pytest.mark.parametrize("change", [{"scale": 0}, {"x_px": float("nan")}, {"core_focus_um": 1e9}])
def test_a_knob_has_end_stops(change):
    sim = Simulator()
    with pytest.raises(UncombError, match="choose from"):
        sim.adjust(**change)
    assert sim.bench == Bench()


@pytest.mark.parametrize(
    ("knob", "value", "blurred"),
    [
        ("gt_focus_um", -15, {"gt"}),
        ("core_focus_um", 8, {"cores", "scene"}),
        ("input_focus_um", 60, {"scene"}),
    ],
)
def test_each_focus_knob_blurs_only_what_passes_through_its_plane(knob, value, blurred):
    sim = lit("usaf")

    def meters():
        views = {
            "gt": shoot(sim.gt_camera),
            "cores": shoot(sim.fb_camera),
            "scene": scene_through_bundle(sim),
        }
        return {name: sharpness(view) for name, view in views.items()}

    sharp = meters()
    sim.adjust(**{knob: value})
    assert {name for name, now in meters().items() if now < 0.75 * sharp[name]} == blurred


def test_drift_moves_the_whole_bundle_image():
    sim = lit()
    before = shoot(sim.fb_camera)
    sim.adjust(drift_x_px=2, drift_y_px=-1)
    assert likeness(shoot(sim.fb_camera), np.roll(before, (-1, 2), (0, 1))) > 0.995


@pytest.mark.parametrize("role", ["fb_camera", "gt_camera"])
def test_brightness_is_linear_in_light_exposure_and_gain(role):
    sim = lit()
    camera = getattr(sim, role)
    full = shoot(camera).mean()
    assert shoot(camera, exposure_ms=5).mean() == pytest.approx(full / 2, rel=0.01)
    assert shoot(camera, exposure_ms=1, gain=20).mean() == pytest.approx(full, rel=0.01)
    assert shoot(camera, binning=2).mean() == pytest.approx(full, rel=0.01)
    sim.light.set_percent(10)
    assert shoot(camera).mean() == pytest.approx(full / 5, rel=0.01)
    sim.light.broken = True
    assert shoot(camera).mean() == pytest.approx(0, abs=0.5)


def test_a_region_is_that_part_of_the_binned_sensor():
    camera = lit().gt_camera
    part = shoot(camera, binning=2, region=SensorRegion(10, 20, 64, 48))
    assert likeness(part, shoot(camera, binning=2)[20:68, 10:74]) > 0.995
    assert camera.configure(CameraSettings(region=SensorRegion(230, -5, 64, 999))).settings.region == (
        176,
        0,
        64,
        200,
    )
    with pytest.raises(DeviceError, match="pixel_format"):
        camera.configure(CameraSettings(pixel_format="BayerRG8"))


def test_a_frame_exposed_before_the_light_went_off_is_still_lit():
    sim = lit()
    armed(sim.gt_camera)
    sim.light.switch(False)
    assert sim.gt_camera.grab(30).image.mean() > 5 * BLACK


def test_the_quick_flat_is_what_the_camera_sees_without_the_sample():
    sim = lit()
    dark, flat = sim.dark_and_flat(CameraSettings(pixel_format="Mono12", exposure_ms=500))
    assert sim.bench.sample_in
    assert flat.max() < 4095
    sim.adjust(sample_in=False)
    assert np.abs(shoot(sim.fb_camera) - (flat - dark)).mean() < 0.03 * flat.mean()


def test_the_specimen_moves_and_stops_where_it_is():
    sim = lit()
    start = shoot(sim.gt_camera)
    sim.adjust(moving=True)
    time.sleep(0.4)
    sim.adjust(moving=False)
    stopped = shoot(sim.gt_camera)
    time.sleep(0.1)
    assert likeness(start, stopped) < 0.95
    assert likeness(shoot(sim.gt_camera), stopped) > 0.995


def test_generated_regions_differ_and_come_back_the_same():
    views = []
    for index in (0, 1, 5000, 1):
        sim = lit()
        sim.adjust(moving=True, sample_in=False)
        assert sim.go_to_region(index).slide == "tissue"
        views.append(shoot(sim.gt_camera))
    assert likeness(views[1], views[3]) > 0.995
    assert max(likeness(views[0], views[1]), likeness(views[1], views[2])) < 0.4


def test_a_users_images_are_cut_into_regions_that_share_no_pixel():
    large = np.arange(1, 410 * 500 + 1, dtype=np.float32).reshape(410, 500)
    small = np.full((60, 60, 3), (255, 128, 128), np.uint8)
    sim = lit([Slide("large", lambda: large), Slide("small", lambda: small)])
    regions = [sim.go_to_region(index) for index in range(5)]
    assert [region.slide for region in regions] == ["large", "small", "large", "large", "large"]
    pixels = np.concatenate([region.picture.ravel() for region in regions if region.slide == "large"])
    assert len(np.unique(pixels)) == len(pixels) == large.size
    with pytest.raises(UncombError, match="only 5 separate regions"):
        sim.go_to_region(5)
    sim.go_to_region(1)
    assert shoot(sim.gt_camera).mean() == pytest.approx(0.75 * 4095 * 166 / 255, rel=0.01)


def test_a_bad_specimen_is_refused_and_the_old_one_stays():
    sim = lit()
    for specimen in ("onion", [], [Slide("holes", lambda: np.full((9, 9), np.nan))]):
        with pytest.raises(UncombError):
            sim.set_specimen(specimen)
    assert sim.specimen == sim.region.slide == "tissue"


def test_an_unplugged_camera_fails_alone_and_comes_back():
    sim = lit()
    armed(sim.fb_camera).plugged_in = False
    for call in (lambda: sim.fb_camera.grab(0), sim.fb_camera.open):
        with pytest.raises(DeviceMissingError):
            call()
    assert shoot(sim.gt_camera).mean() > 100
    sim.fb_camera.plugged_in = True
    assert shoot(sim.fb_camera).mean() > 100
