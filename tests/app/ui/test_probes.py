import pytest

from tests.app.small_simulator import small_simulated_rig
from uncomb.app.ui.workspaces.rig.camera_check import CameraCheckDialog
from uncomb.app.ui.workspaces.rig.probes import ProbesDialog
from uncomb.app.workflows.rig import probe_watcher


@pytest.fixture
def user(open_window, monkeypatch):
    monkeypatch.setattr(probe_watcher, "_LOOK_EVERY_S", 0.1)
    monkeypatch.setattr(probe_watcher, "_REST", 1)
    return open_window(small_simulated_rig(monkeypatch))


def test_a_second_probe_is_calibrated_named_recognised_and_removed(user):
    page, rig = user.page("rig"), user.session.rig
    user.wait(lambda: "Calibrated: Probe 1" in page.calibrated.text())
    user.click("Practise…")
    user.click("Another probe")
    user.wait(lambda: "Not calibrated" in page.calibrated.text())
    user.click("Calibrate…")
    user.click("This is a fluorescence probe")
    for step in ("Take the glow", "Take the flat"):
        user.click(step)
    user.wait(lambda: "in use as Probe 2" in user.window.calibration.result_state.text())
    user.window.calibration.accept()

    user.click("Probes…")
    dialog = user.window.findChild(ProbesDialog)
    user.wait(lambda: dialog.report)
    dialog.name.setText("Lung")
    user.click("Rename")
    user.wait(lambda: "Calibrated: Lung" in page.calibrated.text())
    rig.simulator.replug(seed=0, number=0)
    user.wait(lambda: "Probe 1 was recognised" in user.notices())
    user.click("Remove…")
    user.click("Delete its calibrations")
    user.wait(lambda: [probe.name for probe in rig.probes.all] == ["Probe 1"])


def test_the_cameras_are_checked_and_the_rig_is_packed_and_unpacked(user, tmp_path):
    page = user.page("rig")
    user.click("Check the cameras…")
    dialog = user.window.findChild(CameraCheckDialog)
    user.click("Start")
    user.wait(lambda: "No problem" in dialog.state.text())
    dialog.accept()

    page.save_as(tmp_path / "lab.toml")
    user.settle()
    user.menu("Pack the rig for another computer…")
    user.answer_file_dialog(tmp_path / "moved.zip")
    user.wait(lambda: "moved.zip holds" in user.notices())
    user.menu("Unpack a rig…")
    user.answer_file_dialog(tmp_path / "moved.zip")
    user.answer_file_dialog(tmp_path)
    user.click("Open the rig")
    user.wait(lambda: user.session.rig and user.session.rig.path == tmp_path / "moved/lab.toml")
