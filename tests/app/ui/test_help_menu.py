import threading
from importlib.metadata import version

from PySide6.QtWidgets import QMessageBox

from tests.app.diagnostics_file import FOLDER, PLANTED, read_diagnostics
from tests.app.small_simulator import small_simulated_rig
from uncomb.app.storage.log import log_folder, rotating_log
from uncomb.app.ui.workspaces.review import exports
from uncomb.app.workflows import diagnostics, faults


def test_diagnostics_hold_no_patient_even_after_failed_saves_and_exports(open_window, monkeypatch, tmp_path):
    def faulty_export(player, export, advance):
        raise ValueError(f"{app.session.case.patient.title} in {export.folder}")

    faults._logged.clear()
    threads, gather = [], diagnostics._computer
    monkeypatch.setattr(diagnostics, "_computer", lambda: threads.append(threading.get_ident()) or gather())
    with rotating_log():
        app = open_window(small_simulated_rig(monkeypatch))
        app.session.cases_folder = tmp_path / FOLDER
        live = app.page("live")
        app.click("New case…")
        app.wait(live.case_form.isVisible)
        for name, text in PLANTED.items():
            live.case_form.fields[name].setText(text)
        app.click("Start case")
        app.wait(lambda: app.session.case and live.view.pictures)
        app.press("F7")
        app.wait(lambda: list((tmp_path / FOLDER).glob("*/*/clip.json")) and not app.window.jobs.is_busy())

        app.page("review")
        app.click("Share")
        (tmp_path / f"{FOLDER}.txt").touch()
        app.window.preferences.set("review/export_folder", str(tmp_path / f"{FOLDER}.txt" / "exports"))
        app.click("Export")
        app.wait(lambda: "Nothing was exported" in app.notices())
        monkeypatch.setattr(exports, "export_clip", faulty_export)
        app.click("Export")
        app.wait(lambda: "ValueError" in app.notices())

        (tmp_path / FOLDER).rename(tmp_path / "moved")
        (tmp_path / FOLDER).touch()
        app.press("F7")
        app.wait(lambda: "save_clip" in (log_folder() / "uncomb.log").read_text(encoding="utf-8"))

        app.menu("Save diagnostics…")
        app.answer_file_dialog(tmp_path / "help.zip")
        app.wait(lambda: "help.zip" in app.notices())
    assert PLANTED["id"] in (log_folder() / "uncomb.log").read_text(encoding="utf-8")
    facts, log = read_diagnostics(tmp_path / "help.zip", tmp_path, app.session.case.id[:8])
    assert facts["calibration"]["cores"] == app.session.rig.bundle.cores
    assert "uncomb.app.workflows.record" in log
    assert "uncomb.app.workflows.review.export" in log
    assert "ValueError" in log
    assert threading.get_ident() not in threads


def test_about_gives_the_version_and_blocks_nothing(open_window):
    app = open_window(None)
    app.menu("About Uncomb")
    box = app.window.findChild(QMessageBox)
    assert version("uncomb") in box.text()
    assert not box.isModal()
