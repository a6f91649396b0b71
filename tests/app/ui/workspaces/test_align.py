import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from tests.app.workflows.align.bench import align_rig
from uncomb.app.workflows.align.saved import signed_off


def open_align(open_window, config):
    app = open_window(config)
    app.session.method = "kriging"
    app.align = app.page("align")
    app.settle()
    # Until then the page may show, and pass, the specimen that the practice target replaces.
    app.wait(lambda: app.align.shown and app.align.shown.fb.generation == app.session.rig.fb.generation)
    return app


@pytest.fixture
def app(open_window, monkeypatch):
    app = open_align(open_window, align_rig(monkeypatch))
    says(app, "Pass")
    return app


def says(app, verdict):
    app.wait(lambda: app.align.scoreboard.verdict.text().endswith(verdict))


def test_following_the_figures_aligns_a_knocked_rig_and_signs_it_off(app):
    board, knobs, simulator = app.align.scoreboard, app.align.practice.knobs, app.session.rig.simulator
    simulator.adjust(x_px=17, y_px=-8.5, rotation_deg=2.5, scale=0.97)
    says(app, "Adjust")
    app.wait(lambda: float(board.scale.readout.text) < -2.9)
    # Typing the value that a knob still shows would change nothing.
    app.wait(lambda: knobs["x_px"].value() == 17)
    axes = {"x_px": board.across, "y_px": board.down, "rotation_deg": board.rotation, "scale": board.scale}
    assert [axis.arrow.text() for axis in axes.values()] == ["→", "↑", "↻", "⊖"]
    assert board.across.note.text().startswith("Move right\n13.")
    assert board.sign_off.text() == "Sign off as failing"

    errors = {name: float(axis.readout.text) / (100 if name == "scale" else 1) for name, axis in axes.items()}
    for name, error in errors.items():
        app.type_number(
            knobs[name], round(getattr(simulator.bench, name) - error, knobs[name].box.decimals())
        )
    says(app, "Pass")
    app.press("S")
    assert "type your name" in app.notices()
    QTest.keyClicks(app.window.focusWidget(), "Ana Silva\r")
    app.press("S")
    app.wait(lambda: "Signed off." in app.notices())
    record = signed_off(app.session.rig)
    assert (record.passes, record.signed_by) == (True, "Ana Silva")
    assert (app.session.rig.store.folder / record.report).is_file()


def test_losing_focus_ends_the_pass_and_takes_the_resolution_away(app):
    section = app.align.resolution
    app.click("USAF")
    app.press("M")
    app.wait(lambda: section.result)
    for _ in range(5):
        last = app.align.shown
        app.wait(lambda last=last: app.align.shown not in (last, None))
        section.follow(app.align.shown)
    assert section.result
    app.session.rig.simulator.adjust(gt_focus_um=14)
    says(app, "Out of focus")
    assert app.align.scoreboard.sign_off.text() == "Sign off as failing"
    app.wait(lambda: section.result is None)
    assert section.note.text().startswith("The focus has changed")


def test_every_overlay_shows_and_the_specimen_comes_back(app):
    view, simulator = app.align.view, app.session.rig.simulator

    def shows(caption):
        app.wait(lambda: [picture.caption for picture in view.main.pictures] == [caption])

    for key, captions in {
        "2": ["FB and GT in turn"],
        "3": ["GT", "FB"],
        "4": ["Dark where they agree"],
    }.items():
        app.press(key)
        for caption in captions:
            shows(caption)
    assert all(inset.pictures for inset in view.insets.values())

    simulator.adjust(x_px=6)
    says(app, "Adjust")
    as_built = view.main.pictures[0].image.mean()
    app.press("W")
    assert "After software registration" in [badge.text for badge in view.main.badges]
    assert view.main.pictures[0].image.mean() < 0.7 * as_built
    says(app, "Adjust")

    app.press("5")
    assert view.beside.isVisible()
    assert view.beside.viewport is view.main.viewport
    app.page("live")
    app.settle()
    assert (simulator.specimen, simulator.bench.moving) == ("tissue", True)


def test_no_figure_stands_while_the_light_is_off_or_a_camera_is_gone(app):
    board, rig = app.align.scoreboard, app.session.rig
    rig.light.off()
    app.wait(lambda: "blank" in board.detail.text())
    assert (board.worst.text, board.sign_off.isEnabled()) == ("—", False)
    app.click("Set up")
    app.click("Switch the light on", app.align)
    says(app, "Pass")
    rig.simulator.gt_camera.plugged_in = False
    app.wait(lambda: "GT camera" in app.align.view.main.message[0])
    assert board.worst.text == "—"


def test_a_rig_with_one_camera_measures_the_target_and_takes_a_pointer(open_window, monkeypatch):
    app = open_align(open_window, align_rig(monkeypatch).model_copy(update={"gt_camera": None}))
    section, view, um_per_px = app.align.resolution, app.align.view.main, app.session.rig.simulator.um_per_px
    app.wait(lambda: "no GT camera" in app.align.scoreboard.detail.text())
    app.click("USAF")
    app.press("M")
    result = app.wait(lambda: section.result)
    assert list(result.pictures) == ["Raw", "Restored"]
    assert app.session.um_per_px == result.um_per_px == pytest.approx(um_per_px, rel=0.01)

    app.type_number(section.group, 4)
    app.type_number(section.element, 3)
    app.click("Point at an element")
    element = next(each for each in result.pictures["Raw"].readings if each.name == "6-3")
    app.wait(lambda: view.pictures)
    place = view.image_to_widget().map(QPointF(*element.centre_px)).toPoint()
    QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=place)
    app.wait(lambda: section.pointer)
    app.wait(lambda: view.um_per_px == pytest.approx(4 * um_per_px, rel=0.01))
