"""A feature that a camera refuses stops no stream, and one that spoils the frames is named."""

import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, LibraryError, opened, running
from tests.drivers.cameras.makers import STAND_INS, basler_gige, chameleon3
from tests.drivers.cameras.test_genicam import configure
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.camera import GenicamCamera

SETTINGS = CameraSettings(1, 2, 100, SensorRegion(48, 4, 96, 8), bandwidth_mb_s=50)
NEEDED = {"Width", "Height", "PixelFormat", "ExposureAuto", "GainAuto"}


def break_feature(link, name, *methods, ignoring=False):
    for method in methods:

        def broken(asked, *value, works=getattr(link, method)):  # noqa: B008
            if asked != name:
                return works(asked, *value)
            if not ignoring:
                raise LibraryError("Access denied")
            return None

        setattr(link, method, broken)
    return link


@pytest.mark.parametrize("make", STAND_INS.values())
@pytest.mark.parametrize("method", ["set", "get", "readable", "options"])
def test_no_optional_feature_stops_the_stream(make, method):
    for name in make().values.keys() - NEEDED:
        with opened(break_feature(make(), name, method).camera()) as camera:
            region = camera.configure(SETTINGS).settings.region
            camera.start()
            assert camera.grab(PATIENCE_S).image.shape == (region.height, region.width), name


@pytest.mark.parametrize("ignoring", [False, True], ids=["refused", "ignored"])
@pytest.mark.parametrize(
    ("name", "value", "harm"),
    [
        ("Gamma", 0.45, "not linear"),
        ("LUTEnable", True, "not linear"),
        ("TestPattern", "TestImage1", "test pattern"),
        ("ExposureMode", "TriggerWidth", "exposure is not"),
    ],
)
def test_what_spoils_the_frames_is_turned_off_or_else_named(name, value, harm, ignoring):
    link = chameleon3()
    link.locked, link.values[name] = (), value
    assert not configure(link).problems
    link.values[name] = value
    with running(break_feature(link, name, "set", ignoring=ignoring).camera(), **vars(SETTINGS)) as camera:
        camera.fresh_frame()
        assert f"keeps {name} at {value}" in camera.status().message
        assert harm in camera.status().message


@pytest.mark.parametrize(
    ("refused", "problem"),
    [
        (["Gamma"], None),
        (["GammaEnable"], None),
        (["GammaEnable", "Gamma"], "Gamma at 0.45"),
        (["GammaEnable", "GammaSelector"], "GammaSelector at sRGB"),
    ],
)
def test_gamma_is_harmless_if_either_its_switch_or_its_curve_is_plain(refused, problem):
    link = basler_gige()
    link.values |= {"Gamma": 0.45, "GammaEnable": True, "GammaSelector": "sRGB"}
    for name in refused:
        break_feature(link, name, "set")
    info = configure(link)
    assert [problem in each for each in info.problems] == ([True] if problem else [])
    assert len(info.notes) == len(refused)


def test_what_only_a_new_format_offers_is_turned_off_too():
    link = chameleon3()
    link.values["SharpnessEnabled"] = True
    link.writable = lambda name: name != "SharpnessEnabled" or link.values["PixelFormat"] == "Mono16"
    assert not configure(link, pixel_format="Mono16").problems


def test_a_refused_number_is_read_back_as_it_is_with_a_note():
    info = configure(break_feature(basler_gige(), "GainRaw", "set"), gain=100)
    assert (info.settings.gain, info.notes) == (36, ("The camera refused GainRaw = 100 (Access denied).",))


@pytest.mark.parametrize("ignoring", [False, True], ids=["refused", "ignored"])
@pytest.mark.parametrize("name", ["TriggerSelector", "TriggerMode", "TriggerSource"])
def test_a_trigger_that_does_not_take_is_never_passed_off_as_one(name, ignoring):
    with pytest.raises(DeviceError, match=r"(?i)trigger"):
        configure(break_feature(basler_gige(), name, "set", ignoring=ignoring), trigger="software")


def test_an_edge_that_cannot_be_changed_is_a_problem_until_the_rig_file_names_it():
    link, settings = chameleon3(), CameraSettings(trigger="hardware")
    link.locked = ["TriggerActivation"]
    assert 'TriggerActivation = "FallingEdge"' in configure(link, **vars(settings)).problems[0]
    with opened(GenicamCamera("0", lambda: link, {"TriggerActivation": "FallingEdge"})) as camera:
        assert not camera.configure(settings).problems
