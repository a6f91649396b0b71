"""The window with a lab's devices: wired cameras, several wavelengths, and a GPU that cannot be used."""

import subprocess
import sys

from tests.app.small_simulator import small_simulated_rig
from tests.app.ui.workspaces.test_clinic import record_a_moment, saved, shows
from tests.app.workflows.rig.wired import pulses_apart, wire_rig
from tests.drivers.lights.two_leds import with_two_leds
from uncomb.app.workflows.rig import Rig

BLINK = "Blink the light to check the pairs"
OLD_CARD = """
import sys
from functools import partial
from unittest.mock import Mock

import pytest, torch
from PySide6.QtCore import QTimer

from tests.app.small_simulator import small_simulated_rig
from uncomb.app.cli.main import main
from uncomb.app.ui import launch
from uncomb.models.runtime import devices

small_simulated_rig(pytest.MonkeyPatch())
devices.version, devices._has_nvidia_driver = lambda _: "2.13.0", lambda: True
torch.version.cuda, torch.backends.mps.is_available = "13.0", lambda: False
card = dict(is_available=True, device_count=1, get_arch_list=["sm_75"], get_device_capability=(6, 1))
for name, answer in (card | {"get_device_name": "GeForce GTX 1080"}).items():
    setattr(torch.cuda, name, Mock(return_value=answer))


def look(window):
    shown, notice = window.isVisible() and window.pages.current.shown, window.notices.shown.get("gpu")
    if notice and shown and shown.result.provenance.method == "corenet":
        print(notice.text, shown.result.provenance.device, notice.life.isActive(), sep="\\n")
        print(sys.platform != "win32" or sys.getswitchinterval() >= 0.001)
        window.session.rig.simulator.light.broken = True
        window.quit_now()


def keep_looking(window):
    QTimer(window, interval=50, timeout=lambda: look(window)).start()


launch.run = partial(launch.run, on_shown=keep_looking)
main()
"""


def test_the_blink_button_corrects_and_keeps_a_pairing_from_the_wrong_pulse(
    open_window, monkeypatch, tmp_path
):
    config, _ = wire_rig(monkeypatch)
    user = open_window(config, tmp_path / "lab.toml")
    page = user.page("rig")
    user.wait(lambda: "not proved" in page.proof.text())
    assert pulses_apart(user.session.rig) == 1

    user.click(BLINK)
    user.wait(lambda: user.session.light.status.on)
    user.click("Light off")
    user.wait(lambda: "switched off" in user.notices() or "light is off" in user.notices())
    assert not user.session.light.status.on

    user.click(BLINK)
    user.wait(lambda: "now corrected" in user.notices() and "were proved" in page.proof.text())
    assert (pulses_apart(user.session.rig) == 0, user.session.light.status.on) == (True, False)
    user.session.close_rig()
    with Rig(config, tmp_path / "lab.toml", calibrated=False) as rig:
        assert pulses_apart(rig) == 0


def test_a_camera_that_keeps_its_gamma_shows_its_picture_and_a_fault(open_window, monkeypatch):
    config, links = wire_rig(monkeypatch)
    links["2"].values["Gamma"] = 0.45
    user = open_window(config)
    view = user.page("rig").previews["gt_camera"].view
    user.wait(lambda: view.pictures and "GT camera: The camera keeps Gamma at 0.45" in user.notices())


def test_live_switches_wavelength_in_the_dark_and_each_capture_names_its_own(open_window, monkeypatch):
    user = open_window(with_two_leds(monkeypatch, small_simulated_rig(monkeypatch)))
    user.live, light = user.page("live"), user.session.rig.wait_ready().light
    light.set(50).result(30)
    shows(user, "Restored by corenet")
    record_a_moment(user)
    user.wait(user.live.panel.light.channel.isVisible)
    user.choose(user.live.panel.light.channel, "C")
    user.wait(lambda: user.window.strip.light.text() == "Light off, channel C")
    user.click("Switch the light on", user.live.panel)
    user.wait(lambda: user.live.shown.light.on and user.live.shown.light.channel == "C")
    user.press("F7")
    user.wait(lambda: user.session.recording.progress().seconds > 1)
    user.press("F8")

    lit = {
        clip.header.kind: {
            (each.conditions.light_channel, each.conditions.light_percent) for each in clip.entries
        }
        for clip in saved(user)
    }
    assert lit.pop("snapshot") == {("C", 10)}
    assert {each for each in lit.popitem()[1] if each[1]} == {("B", 50), ("C", 10)}
    form = user.page("rig").light
    user.wait(lambda: form.fields["channel"].currentText() == "C")
    assert user.session.rig.config.light.channel == "C"


def test_a_card_too_old_for_torch_is_named_and_a_light_left_on_ends_the_program_with_an_error():
    ran = subprocess.run([sys.executable, "-c", OLD_CARD], capture_output=True, text=True, timeout=180)
    notice, device, fades, is_interval_safe = ran.stdout.splitlines()
    assert "no code for the GeForce GTX 1080" in notice
    assert (device, fades, is_interval_safe) == ("CPU", "False", "True")
    assert (ran.returncode, "Error: Simulated LED may still be on" in ran.stderr) == (1, True)
