import os
import subprocess
import sys

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

from tests.app.small_simulator import small_simulated_rig, write_recording
from uncomb.app.ui import workspaces
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.workspaces.live import WORKSPACE as LIVE

GUEST = """
from uncomb.app.ui.page import Page

class GuestPage(Page):
    work = ""

    def __init__(self, context):
        super().__init__(context)
        self.calls = []

    def rig_changed(self, rig): self.calls.append(rig and rig.source)
    def entered(self): self.calls.append("entered")
    def left(self): self.calls.append("left")
    def shut_down(self): self.calls.append(("shut down", self.context.session.rig))
    def unfinished_work(self): return self.work
"""


@pytest.fixture
def add_workspace(tmp_path, monkeypatch):
    def add(name, page):
        folder = tmp_path / "workspaces" / name
        folder.mkdir(parents=True)
        declaration = f"WORKSPACE = Workspace(__name__, {name!r}, 'GuestPage', 999)"
        (folder / "__init__.py").write_text(f"from uncomb.app.ui.workspaces import Workspace\n{declaration}")
        (folder / "icon.svg").write_bytes(LIVE.icon.read_bytes())
        (folder / "page.py").write_text(page)
        monkeypatch.setattr(workspaces, "__path__", [*workspaces.__path__, str(folder.parent)])

    return add


@pytest.fixture
def rig(monkeypatch):
    return small_simulated_rig(monkeypatch)


def test_a_new_folder_is_a_page_built_when_first_shown(add_workspace, open_window, rig):
    add_workspace("guest", GUEST)
    app = open_window(rig)
    assert "guest" not in app.window.pages.built
    app.click("guest")
    page = app.wait(lambda: app.window.pages.current)
    page.work = "Training is running."
    app.menu("Quit")
    assert app.window.isVisible()
    assert "Training is running." in app.notices()
    app.click("Quit anyway")
    assert page.calls == ["simulated", "entered", "left", ("shut down", None)]


def test_a_broken_page_leaves_the_others_working(add_workspace, open_window):
    add_workspace("broken", "import no_such_library")
    app = open_window(None)
    app.click("broken")
    app.settle()
    assert "no_such_library" in app.window.pages.currentWidget().text()
    assert app.page("live").view.message[0] == "No rig is open"


def test_every_page_fits_a_small_screen(open_window, rig):
    app = open_window(rig)
    for name in app.window.rail.pages:
        app.page(name)
        size = app.window.minimumSizeHint()
        assert size.width() <= 1366, name
        assert size.height() <= 700, name


def test_the_light_goes_off_by_key_in_full_screen_and_on_quitting(open_window, rig):
    app = open_window(rig)
    live, light = app.page("live"), app.session.rig.wait_ready().light
    app.press("F11")
    app.wait(lambda: not (app.window.rail.isVisible() or live.panel.isVisible()))
    assert app.window.strip.light_off.isVisible()
    app.press("F12")
    app.wait(lambda: app.window.strip.light.text() == "Light off")
    assert not light.status.on
    app.press("Esc")
    app.click("Switch the light on")
    app.wait(lambda: light.status.on)
    app.menu("Quit")
    assert not light.status.on


def test_a_failed_light_is_told_even_after_its_rig_is_gone(open_window, rig, tmp_path):
    write_recording(tmp_path)
    app = open_window(rig)
    app.session.rig.wait_ready().simulator.light.broken = True
    app.wait(lambda: app.window.strip.light.tone is Tone.FAULT and "failed" in app.notices())
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(tmp_path)])
    how = Qt.DropAction.CopyAction, dropped, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    app.window.dropEvent(QDropEvent(QPointF(), *how))
    app.settle()
    assert app.session.rig.source == "replay"
    assert "may still be on" in app.notices()


def test_good_news_never_pushes_out_a_fault(open_window):
    notices = open_window(None).window.notices
    notices.fault("The disk is full.")
    for number in range(5):
        notices.post(f"Saved {number}.", Tone.GOOD)
    assert list(notices.shown) == ["The disk is full.", "Saved 3.", "Saved 4."]


def test_the_layout_is_remembered(open_window):
    first = open_window(None)
    live = first.page("live")
    first.press("2")
    live.view.split = 0.25
    first.choose(live.panel.method, "kriging")
    first.wait(lambda: first.window.preferences.get("live/method", "") == "kriging")
    first.menu("Quit")
    second = open_window(None)
    live = second.page("live")
    assert (live.mode.value(), live.view.split, second.session.method) == ("split", 0.25, "kriging")


def test_the_window_shows_before_any_heavy_library_loads():
    script = """
import sys
from uncomb.app.ui.launch import run

def look(window):
    print(list(window.pages.built), {"torch", "numba", "scipy", "pydantic"} & set(sys.modules))
    window.shut_down()
    sys.exit()

run(None, look)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (result.stdout, result.returncode) == ("['live'] set()\n", 0), result.stderr


def test_a_mistaken_rig_option_ends_with_one_sentence(tmp_path):
    command = [sys.executable, "-m", "uncomb.app", "--rig", str(tmp_path / "typo.toml")]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 1
    assert "typo.toml" in result.stderr
    assert "Traceback" not in result.stderr


def test_two_threads_may_reach_for_a_new_qt_class_at_once():
    script = """
import sys, uncomb.app.ui
from concurrent.futures import ThreadPoolExecutor
from PySide6 import QtCore, QtGui, QtWidgets
sys.setswitchinterval(1e-5)
def classes(_):
    return [getattr(each, name) for each in (QtCore, QtGui, QtWidgets) for name in dir(each)]
first, second = ThreadPoolExecutor(2).map(classes, range(2))
assert first == second
"""
    lazy = os.environ | {"PYSIDE6_OPTION_LAZY": "1"}
    assert subprocess.call([sys.executable, "-c", script], env=lazy) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no crash log")
def test_a_crash_in_native_code_leaves_its_trace_with_the_logs(private_home):
    script = "import os; from uncomb.app.ui import launch; launch.run(None, lambda window: os.abort())"
    assert subprocess.call([sys.executable, "-c", script], cwd=private_home) != 0
    assert "launch.py" in (private_home / "logs" / "crash.log").read_text(encoding="utf-8")


def test_an_offer_with_good_news_fades_and_a_warning_stays(open_window, monkeypatch):
    monkeypatch.setattr("uncomb.app.ui.widgets.notices._OFFER_LIFE_MS", 1)
    app = open_window(None)
    app.window.notices.post("Look.", Tone.WARNING, ("Open", print))
    app.window.notices.post("Exported.", Tone.GOOD, ("Open folder", print))
    app.wait(lambda: app.notices() == "Look.")


def test_the_question_about_unfinished_work_goes_with_the_work(add_workspace, open_window):
    add_workspace("guest_at_work", GUEST)
    app = open_window(None)
    page = app.page("guest_at_work")
    page.work = "Training is running."
    app.menu("Quit")
    assert app.notices()
    page.work = ""
    app.wait(lambda: not app.notices())


@pytest.mark.parametrize("page", ["live", "align", "collect"])
def test_without_a_rig_the_picture_offers_a_way_on(open_window, page):
    app = open_window(None)
    app.page(page)
    app.click("Set up a rig")
    assert app.window.pages.name == "rig"
