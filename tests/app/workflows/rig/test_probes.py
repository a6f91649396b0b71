import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.small_simulator import small_simulated_rig
from tests.app.workflows.rig.emulated import emulated
from tests.drivers.cameras.helpers import PATIENCE_S, SMALL
from tests.waiting import wait_until
from uncomb.app.workflows import guided_calibration as steps
from uncomb.app.workflows.rig import Rig, RigConfig, open_rig, probe_watcher, write_rig_file
from uncomb.app.workflows.rig.geometry import FrameGeometry
from uncomb.app.workflows.rig.grid import region_for_bundle
from uncomb.app.workflows.rig.probe_report import report_on_probe
from uncomb.app.workflows.rig.probe_watcher import ProbeState
from uncomb.app.workflows.rig.probes import ProbeLibrary
from uncomb.app.workflows.rig.store import RigStore
from uncomb.drivers.camera import SensorRegion
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.models import Bundle, load_restorer
from uncomb.models.errors import CalibrationError, UncombError
from uncomb.models.optics.sensor import Sensor

GEOMETRY = FrameGeometry("0815-0000", SMALL, 1, "Mono8", 255, (4096, 4096))
FORMATS = Path(__file__).parents[3] / "formats"


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(probe_watcher, "_LOOK_EVERY_S", 0.02)
    monkeypatch.setattr(probe_watcher, "_REST", 0)


@pytest.fixture
def rig(monkeypatch):
    with Rig(small_simulated_rig(monkeypatch)) as rig:
        rig.wait_ready().simulator.adjust(moving=False)
        yield rig


@cache
def bundle_of(probe, seed=0):
    return Bundle.from_flat(small_rig.fb_frame(small_rig.EMPTY, probe=probe, seed=seed), None, 255)


def sees(rig, name):
    wait_until(lambda: (rig.probe_status.state, rig.probe_status.name) == (ProbeState.SEEN, name))
    return rig.bundle


def take_flat(rig):
    with rig.sample_removed():
        return steps.calibrate(rig, steps.take_flat(rig), None)


def restored(rig):
    frame = rig.fb.fresh_frame()
    return load_restorer("triangular", rig.bundle, "cpu", frame.white_level)(frame.image) / frame.white_level


def test_the_rig_picks_each_probes_calibration_with_tissue_in_view(rig):
    first = sees(rig, "Probe 1")
    rig.simulator.replug(seed=1, number=1)
    wait_until(lambda: rig.probe_status.state is ProbeState.UNKNOWN)
    assert (rig.bundle, rig.shares_grid(first.fingerprint)) == (None, False)
    second = take_flat(rig)
    assert (sees(rig, "Probe 2"), rig.shares_grid(first.fingerprint)) == (second, False)
    rig.simulator.replug(seed=2, number=0)
    assert (sees(rig, "Probe 1").fingerprint, rig.shares_grid(first.fingerprint)) == (first.fingerprint, True)
    rig.light.off()
    wait_until(lambda: rig.probe_status.state is ProbeState.UNSEEN)


def test_a_new_flat_joins_its_probes_history_and_keeps_records_only_if_the_cores_stayed(rig):
    first = rig.bundle
    take_flat(rig)
    assert rig.shares_grid(first.fingerprint)
    rig.simulator.replug(seed=4)
    take_flat(rig)
    (probe,) = rig.probes.all
    assert (len(probe.calibrations), rig.shares_grid(first.fingerprint)) == (3, False)
    rig.probes.go_back(probe.id, first.fingerprint)
    rig.follow_library()
    assert sees(rig, "Probe 1").fingerprint == first.fingerprint


def test_a_calibration_is_mapped_to_another_region_and_format(rig):
    before, first = restored(rig), rig.bundle
    rig.set_scale(2.5)
    rig.fb.change(region=SensorRegion(24, 40, 200, 160), pixel_format="Mono12").result(PATIENCE_S)
    sees(rig, "Probe 1")
    assert (rig.probe_status.is_mapped, rig.shares_grid(first.fingerprint), rig.um_per_px) == (
        True,
        False,
        2.5,
    )
    assert np.abs(restored(rig)[30:130, 40:160] - before[70:170, 64:184]).mean() < 0.01
    mapped = rig.bundle
    take_flat(rig)
    assert rig.shares_grid(mapped.fingerprint)


def test_the_region_fits_the_bundle_where_it_was_and_where_it_is(rig):
    bundle, geometry = sees(rig, "Probe 1"), replace(GEOMETRY, region=SensorRegion(1000, 500, 256, 256))
    centres = small_rig.fibre().centres + geometry.region[:2]
    for shift_px in (0, 30):
        rig.simulator.adjust_probe(x_px=shift_px)
        wait_until(lambda shift_px=shift_px: rig.probe_status.pose.matrix[0, 2] > shift_px - 1)
        x, y, width, height = region_for_bundle(replace(rig.probe_status, geometry=geometry))
        near, far = centres.min(axis=0) - (x, y), (x + width - shift_px, y + height) - centres.max(axis=0)
        assert all(16 < margin < 28 for margin in (*near, *far))
    assert rig.bundle is bundle


def test_a_real_rig_opens_on_the_probe_in_view_though_mirrored_since(tmp_path):
    for probe in (0, 1):
        RigStore.beside(tmp_path / "lab.toml").probes().add(bundle_of(probe), GEOMETRY)
    camera = emulated("0815-0000", tmp_path / "frames", [small_rig.fb_frame(small_rig.tissue())])
    for mirrored in (False, True):
        camera = camera.model_copy(update={"features": camera.features | {"ReverseX": mirrored}})
        with Rig(RigConfig(fb_camera=camera), tmp_path / "lab.toml") as rig:
            status = rig.wait_ready().wait_for_probe(60)
            assert (status.state, status.name, status.is_mapped) == (ProbeState.SEEN, "Probe 1", mirrored)


def test_the_glow_step_takes_the_bundles_own_light_out(rig):
    clean = restored(rig)
    rig.simulator.adjust_probe(glow=0.3)
    glow = steps.take_glow(rig)
    with rig.sample_removed():
        flat = steps.take_flat(rig)
    with pytest.raises(CalibrationError, match="take the glow again"):
        steps.calibrate(rig, replace(flat, light_percent=20), None, glow)
    steps.calibrate(rig, flat, None, glow)
    assert np.abs(restored(rig) - clean)[60:200, 60:200].mean() < 0.02


def test_the_released_rig_folder_moves_into_the_library_and_stays_as_it_was(tmp_path):
    for name in ("lab.toml", "lab.uncomb"):
        (shutil.copytree if name.endswith("uncomb") else shutil.copy)(FORMATS / "v1" / name, tmp_path / name)
    files = {path: path.read_bytes() for path in (tmp_path / "lab.uncomb").iterdir()}
    for _ in range(2):
        with open_rig(tmp_path / "lab.toml") as rig:
            first = rig.wait_ready().bundle
            assert (len(rig.probes.all), rig.shares_grid("0123456789abcdef")) == (1, True)
            rig.fb.change(region=SensorRegion(8, 8, 104, 96)).result(PATIENCE_S)
            assert (first.shape, rig.bundle.shape) == ((112, 120), (96, 104))
    assert all(path.read_bytes() == content for path, content in files.items())
    rig.probes.remove(rig.probes.all[0].id)
    assert not rig.store.probes().all


def test_names_stay_text_and_unique_and_a_damaged_probe_costs_only_itself(tmp_path):
    library = ProbeLibrary(tmp_path)
    first, second = (library.add(bundle_of(probe), GEOMETRY) for probe in (0, 1))
    library.rename(first.id, "  ../Sonde  e\u0301 <b> ")
    assert ProbeLibrary(tmp_path).reload().named("../SONDE é <b>").id == first.id
    for name in ("", "x" * 61, "a\0b", "../sonde É <b>"):
        with pytest.raises(UncombError, match="give another"):
            library.rename(second.id, name)
    (tmp_path / "probes" / second.id / "probe.json").write_text('{"version": 99}')
    assert ([probe.id for probe in library.reload().all], "newer" in library.problems[0]) == (
        [first.id],
        True,
    )


def test_the_report_finds_the_cores_that_died_or_dimmed_whatever_the_angle_and_shading():
    library, fibre = ProbeLibrary(), small_rig.fibre()
    library.add(bundle_of(0), GEOMETRY)
    light = fibre.collect(small_rig.EMPTY)
    inner = np.flatnonzero((np.hypot(*(fibre.centres - 128).T) < 90) & ~fibre.dead)
    dead, dirty = np.split(np.random.default_rng(0).choice(inner, 37, replace=False), [7])
    light[dead], light[dirty] = 0, 0.55 * light[dirty]
    turned = fibre.moved(ProbeSettings(angle_deg=70).to_sensor(small_rig.SHAPE)).render(light)
    flat = Sensor(12).expose(
        turned * np.linspace(1, 0.7, 256, dtype=np.float32), 0.6, np.random.default_rng(0)
    )
    probe = library.add(Bundle.from_flat(flat), GEOMETRY)
    new, worn = (report_on_probe(library, probe, record) for record in probe.calibrations)
    assert (new.change, new.dirty_cores, new.gain_spread) == (None, 0, pytest.approx(0.085, abs=0.015))
    assert (worn.change.newly_dead, worn.change.dimmer, worn.change.brighter) == (7, 30, 0)
    assert worn.dirty_cores == pytest.approx(30, abs=3)


def test_the_commands_list_rename_report_go_back_and_remove(tmp_path):
    rig = ("--rig", tmp_path / "lab.toml")
    write_rig_file(
        rig[1], RigConfig(fb_camera=emulated("0815-0000", tmp_path / "frames", [np.zeros((9, 9), "u1")]))
    )
    for bundle in (bundle_of(0), bundle_of(0, seed=1), bundle_of(1)):
        RigStore.beside(rig[1]).probes().add(bundle, GEOMETRY)
    assert uncomb("probe", "rename", "probe 1", "<Colon>", *rig).code == 0
    assert "0 newly dead" in uncomb("probe", "report", "<colon>", "-o", tmp_path / "a.html", *rig).out
    assert "&lt;Colon&gt;" in (tmp_path / "a.html").read_text("utf-8")
    assert "give 1 to 2" in uncomb("probe", "use", "<Colon>", "3", *rig).err
    assert uncomb("probe", "use", "<Colon>", "1", *rig).code == 0
    assert "--yes" in uncomb("probe", "remove", "Probe 2", *rig).err
    assert uncomb("probe", "remove", "Probe 2", "--yes", *rig).code == 0
    (probe,) = uncomb("probe", "list", "--json", *rig).json["probes"]
    assert (probe["name"], [each["current"] for each in probe["calibrations"]]) == ("<Colon>", [True, False])
