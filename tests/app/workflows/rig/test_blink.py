"""Proving and correcting the pairing, at 60 Hz with 10 ms of exposure and 15 ms of read-out."""

import pytest

from tests.app.cli.running import uncomb
from tests.app.workflows.rig.wired import pulses_apart, wire_rig
from uncomb.app.workflows.rig import Rig, write_rig_file
from uncomb.app.workflows.rig.blink import lacks_proof, prove_pairing
from uncomb.models.errors import UncombError


@pytest.fixture
def opened(tmp_path):
    return lambda config, **roles: Rig(
        config.model_copy(update=roles), tmp_path / "lab.toml", calibrated=False
    )


def test_rig_check_finds_corrects_and_keeps_a_pairing_from_the_wrong_pulse(monkeypatch, opened, tmp_path):
    config, _ = wire_rig(monkeypatch)
    write_rig_file(tmp_path / "lab.toml", config)
    check = "rig", "check", "--rig", tmp_path / "lab.toml", "--seconds", 0.3
    with opened(config) as rig:
        assert pulses_apart(rig) == 1
    assert "add --blink" in uncomb(*check).err

    result = uncomb(*check, "--blink", "--json").json
    assert result["blink"] == {"corrected": True, "lag_ms": pytest.approx(10, abs=1)}
    assert (result["ok"], result["worst_skew_ms"] < 2) == (True, True)

    assert "--blink" not in uncomb(*check).err
    with opened(config) as rig:
        assert pulses_apart(rig) == 0
        rig.gt.change(exposure_ms=1).result(30)
        assert pulses_apart(rig) == 0
    with opened(config, fb_camera=config.gt_camera, gt_camera=config.fb_camera) as rig:
        assert pulses_apart(rig) == 0
    with opened(config, gt_camera=config.gt_camera.model_copy(update={"serial": "3"})) as rig:
        assert (lacks_proof(rig), pulses_apart(rig) == 0) == (True, True)


@pytest.mark.parametrize(("ends", "readout_s"), [("12", 0.015), ("1", 0.002)])
def test_a_proof_holds_at_other_exposures(monkeypatch, opened, ends, readout_s):
    """Two cameras that stamp the end agree only at equal exposures. A quick read-out hides one's lag."""
    with opened(wire_rig(monkeypatch, ends, readout_s)[0]) as rig:
        assert not prove_pairing(rig).corrected
        assert not rig.light.status.on
        assert [camera.info.settings.exposure_ms for camera in rig.cameras.values()] == [10, 10]
        for fb_ms, gt_ms in [(1, 15), (15, 1)]:
            rig.fb.change(exposure_ms=fb_ms).result(30)
            rig.gt.change(exposure_ms=gt_ms).result(30)
            assert pulses_apart(rig) == 0


@pytest.mark.parametrize(("options", "cause"), [({"gain": 0}, "did not see"), ({"trigger": "free"}, "share")])
def test_what_cannot_be_proved_is_refused_with_the_light_off(monkeypatch, opened, options, cause):
    with opened(wire_rig(monkeypatch, **options)[0]) as rig:
        with pytest.raises(UncombError, match=cause):
            prove_pairing(rig)
        assert not rig.light.status.on


def test_a_blink_that_fails_still_leaves_the_rest_of_the_report(monkeypatch, tmp_path):
    write_rig_file(tmp_path / "lab.toml", wire_rig(monkeypatch, gain=0)[0])
    ran = uncomb("rig", "check", "--rig", tmp_path / "lab.toml", "--seconds", 0.2, "--blink", "--json")
    assert (ran.code, ran.json["ok"], ran.json["blink"], "did not see" in ran.err) == (1, False, None, True)


def test_a_shared_trigger_that_makes_no_pair_fails_the_check(monkeypatch, tmp_path):
    write_rig_file(tmp_path / "lab.toml", wire_rig(monkeypatch, exposure_ms=8)[0])
    ran = uncomb("rig", "check", "--rig", tmp_path / "lab.toml", "--seconds", 0.4)
    assert (ran.code, "do not coincide" in ran.err, "--blink" in ran.err) == (1, True, True)
