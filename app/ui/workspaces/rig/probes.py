"""The rig's probes: their names, their calibrations' history and their reports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QListWidget, QSizePolicy, QVBoxLayout, QWidget

from uncomb.app.ui.jobs import Job
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import Choice, bar, label, pack, row
from uncomb.app.ui.widgets.files import ask_new_file
from uncomb.app.ui.widgets.forms import Panel, Section
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.workspaces.rig.dialog import RigDialog, show_figures
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.rig.probe_report import (
    CHANGE_KEY,
    TRANSMISSION_KEY,
    ProbeReport,
    report_on_probe,
    write_probe_report,
)
from uncomb.app.workflows.rig.probes import MAX_NAME, CalibrationRecord, Probe

_EDIT_JOB, _REPORT_JOB = "probes", "probe report"


class ProbesDialog(RigDialog):
    def __init__(self, context: Context, rig: Rig, parent: QWidget) -> None:
        super().__init__(context, rig, parent)
        self.setWindowTitle("Probes")
        self.report: ProbeReport | None = None
        self._listed: list[Probe] = []
        self._shown: object = None
        self._jobs: dict[str, Job] = {}
        self.list, self.name, self.history = QListWidget(), QLineEdit(maxLength=MAX_NAME), Choice()
        self.rename = Button("Rename", self._rename)
        self.remove = Button("Remove…", self._ask_removal)
        self.confirm = Button("Delete its calibrations", self._remove, "danger")
        self.go_back = Button("Use this calibration", self._go_back)
        self.save = Button("Save the report…", self._ask_report)
        self.maps = Segments({"transmission": "Transmission", "change": "Change"})
        self.view, self.state, self._key = ImageView(), label(wrap=True), label(role="hint", wrap=True)
        self._figures = Section("Report", 100)
        self._lay_out()
        self.list.currentRowChanged.connect(self._show_probe)
        self.history.chosen.connect(self._measure)
        self.maps.chosen.connect(self._show_report)
        self.name.returnPressed.connect(self._rename)
        self.finished.connect(self._abandon_jobs)
        self._edit(rig.probes.reload)

    def refresh(self) -> None:
        probes, status = self.rig.probes.all, self.rig.probe_status
        shown = [(probe.id, probe.name, probe.preferred) for probe in probes], status.probe_id
        if shown != self._shown:
            self._shown = shown
            self._list(sorted(probes, key=lambda probe: probe.name.casefold()), status.probe_id)
        probe, record = self._chosen()
        can_edit = probe is not None and not self.context.jobs.is_busy(_EDIT_JOB)
        for widget in (self.name, self.rename, self.remove, self.confirm, self.history):
            widget.setEnabled(can_edit)
        self.go_back.setEnabled(can_edit and probe is not None and record != self._in_use(probe))
        self.save.setEnabled(self.report is not None)

    def _lay_out(self) -> None:
        panel = Panel(400)
        probes = panel.section("Probes")
        self.list.setAccessibleName("Probes")
        self.list.setFixedHeight(125)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.name.setAccessibleName("Name")
        self.history.setAccessibleName("Calibration")
        for widget in (self.list, row(self.name, self.rename, self.remove), self.state, self.confirm):
            probes.add(widget)
        self._probes = probes
        calibrations = panel.section("Calibrations")
        calibrations.add(self.history)
        calibrations.add(self.go_back)
        panel.add(self._figures)
        self._tell("")
        self._key.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar = bar("toolbar", self.maps, self._key)
        picture = pack(QVBoxLayout(), toolbar, self.view)
        strip = bar("strip", self.save, None, Button("Close", self.accept))
        pack(QVBoxLayout(self), pack(QHBoxLayout(), picture, panel), strip).setContentsMargins(1, 1, 1, 1)
        self.resize(1040, 660)

    def _in_use(self, probe: Probe) -> CalibrationRecord:
        return probe.ranked(self.rig.probe_status.geometry)[0]

    def _chosen(self) -> tuple[Probe | None, CalibrationRecord | None]:
        if (index := self.list.currentRow()) < 0:
            return None, None
        probe = self._listed[index]
        return probe, next((r for r in probe.calibrations if r.fingerprint == self.history.value()), None)

    def _list(self, probes: list[Probe], in_use: str | None) -> None:
        chosen = probe.id if (probe := self._chosen()[0]) else in_use
        self._listed = probes
        with QSignalBlocker(self.list):
            self.list.clear()
            self.list.addItems([probe.name + " (in use)" * (probe.id == in_use) for probe in probes])
            self.list.setCurrentRow(next((i for i, probe in enumerate(probes) if probe.id == chosen), 0))
        self._show_probe()

    def _show_probe(self) -> None:
        probe = self._chosen()[0]
        self._tell(" ".join(self.rig.probes.problems), Tone.FAULT)
        self.name.setText(probe.name if probe else "")
        current = self._in_use(probe) if probe else None
        records = reversed(probe.calibrations) if probe else ()
        self.history.set_choices({r.fingerprint: "Current: " * (r == current) + r.summary for r in records})
        self.history.show_value(current.fingerprint if current else "")
        self._measure()

    def _measure(self) -> None:
        def keep(report: ProbeReport) -> None:
            self.report = report
            self._show_report()

        self.report = None
        self._show_report()
        if old := self._jobs.get(_REPORT_JOB):
            old.abandon()
        probe, record = self._chosen()
        if probe is None:
            self.view.show_message("No probe yet", "Calibrate one, and it is kept here.")
            return
        self.view.show_message("Measuring…")
        work = partial(report_on_probe, self.rig.probes, probe, record)
        failed = partial(self.view.show_message, "No report")
        self._jobs[_REPORT_JOB] = self.context.jobs.run(work, keep, failed, _REPORT_JOB)

    def _show_report(self) -> None:
        report = self.report
        show_figures(self._figures, report.rows if report else ())
        self.maps.buttons["change"].setEnabled(bool(report and report.change))
        if report is None:
            self.view.show_pictures()
            return
        if report.change is None:
            self.maps.show_value("transmission")
        change = report.change if self.maps.value() == "change" else None
        self._key.setText(CHANGE_KEY if change else TRANSMISSION_KEY)
        self.view.show_message()
        self.view.show_pictures(Picture(change.map if change else report.map))

    def _tell(self, text: str, tone: Tone | None = None, asks: bool = False) -> None:
        self.state.tell(text, tone)
        self._probes.show_row(self.state, bool(text))
        self._probes.show_row(self.confirm, asks)

    def _edit(self, change: Callable[[], object], done: str = "") -> None:
        def work() -> None:
            change()
            self.rig.follow_library()

        def finish(_: None) -> None:
            self.refresh()
            if done:
                self._tell(done, Tone.GOOD)

        failed = partial(self._tell, tone=Tone.FAULT)
        self._jobs[_EDIT_JOB] = self.context.jobs.run(work, finish, failed, _EDIT_JOB)

    def _rename(self) -> None:
        if probe := self._chosen()[0]:
            self._edit(partial(self.rig.probes.rename, probe.id, self.name.text()))

    def _ask_removal(self) -> None:
        if probe := self._chosen()[0]:
            text = f"Remove {probe.name} for good? Datasets and clips keep their own copies."
            self._tell(text, Tone.WARNING, asks=True)

    def _remove(self) -> None:
        if probe := self._chosen()[0]:
            self._edit(partial(self.rig.probes.remove, probe.id), f"Removed {probe.name}.")

    def _go_back(self) -> None:
        probe, record = self._chosen()
        if probe and record:
            self._edit(partial(self.rig.probes.go_back, probe.id, record.fingerprint))

    def _ask_report(self) -> None:
        def save(path: Path) -> None:
            if report := self.report:
                self._edit(partial(write_probe_report, path, report, self.rig.title), f"Saved {path}.")

        ask_new_file(self, "Save the report", "Reports (*.html)", "probe-report.html", save)

    def _abandon_jobs(self) -> None:
        for job in self._jobs.values():
            job.abandon()
