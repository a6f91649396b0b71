from contextlib import closing

import pytest

from tests.app.small_simulator import small_simulated_rig, write_recording
from tests.waiting import wait_until
from uncomb.app.workflows.rig import RigConfig, last_rig, write_rig_file
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import SensorRegion
from uncomb.models.errors import UncombError


@pytest.fixture
def session():
    with closing(Session()) as session:
        yield session


@pytest.fixture
def rig_file(tmp_path, monkeypatch):
    write_rig_file(tmp_path / "lab.toml", small_simulated_rig(monkeypatch))
    return tmp_path / "lab.toml"


def test_a_rig_file_is_remembered_but_a_recording_is_not(session, rig_file, tmp_path):
    write_recording(tmp_path / "clip")
    session.open_file(rig_file)
    first = session.rig.wait_ready()
    session.open_recording(tmp_path / "clip")
    assert (session.rig.source, session.light, last_rig()) == ("replay", None, rig_file)
    assert (first.light.status.on, first.fb.status().state) == (False, "closed")
    session.open_last()
    assert session.rig.path == rig_file


def test_a_bad_file_leaves_the_rig_running(session, rig_file, tmp_path):
    session.open_file(rig_file)
    rig = session.rig
    (tmp_path / "bad.tif").write_text("no image")
    for attempt in (session.open_file, session.open_recording):
        with pytest.raises(UncombError, match=r"bad\.tif"):
            attempt(tmp_path / "bad.tif")
    assert (session.rig, session.fault, session.opening, last_rig()) == (rig, "", False, rig_file)
    assert rig.fb.fresh_frame()


def test_a_lost_rig_file_is_never_replaced_by_the_simulator(session, rig_file):
    session.open_file(rig_file)
    session.close_rig()
    rig_file.unlink()
    with pytest.raises(UncombError):
        session.open_last()
    assert session.rig is None
    assert "lab.toml" in session.fault


def test_nothing_opens_after_the_end(session, rig_file):
    session.close()
    session.open_file(rig_file)
    assert session.rig is None


def test_a_scale_is_kept_with_a_real_rig_until_its_pixels_change_size(session, rig_file, monkeypatch):
    def reopen_as_real():
        session.open(config, rig_file)
        session.rig.wait_ready()

    session.open_file(rig_file)
    simulator, config = session.rig.wait_ready().simulator, session.rig.config
    assert session.um_per_px == simulator.um_per_px
    session.close_rig()
    monkeypatch.setattr(RigConfig, "source", "live")
    monkeypatch.setattr("uncomb.app.workflows.rig.rig.make_simulator", lambda _: simulator)
    reopen_as_real()
    assert session.um_per_px is None
    session.set_scale(0.5)
    session.close_rig()
    reopen_as_real()
    assert session.um_per_px == 0.5
    session.rig.fb.change(region=SensorRegion(0, 0, 200, 200)).result(60)
    wait_until(lambda: session.um_per_px == 0.5)
    session.rig.fb.change(binning=2).result(60)
    assert session.um_per_px is None
