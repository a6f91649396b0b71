"""The Collect page: one key does the next thing, from the flat to the last region."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QBoxLayout, QHBoxLayout, QVBoxLayout

from uncomb.app.storage.dataset import Region
from uncomb.app.storage.dataset.corrections import Correction
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import StateLabel, bar, pack
from uncomb.app.ui.widgets.files import ask_folder, ask_new_file
from uncomb.app.ui.widgets.notices import UNFINISHED
from uncomb.app.ui.workspaces.collect.cameras import CameraViews
from uncomb.app.ui.workspaces.collect.contact_sheet import CELL, ContactSheet
from uncomb.app.ui.workspaces.collect.dataset_menu import DatasetMenu
from uncomb.app.ui.workspaces.collect.import_form import ImportForm
from uncomb.app.ui.workspaces.collect.panel import CollectPanel
from uncomb.app.ui.workspaces.collect.review import ReviewPane
from uncomb.app.ui.workspaces.collect.scan_bar import ScanBar
from uncomb.app.workflows.collect.controller import CollectController, Phase
from uncomb.app.workflows.collect.dataset_jobs import DatasetJob, ImportRequest, JobReport
from uncomb.app.workflows.collect.scanning import SlideScanRequest
from uncomb.app.workflows.collect.start import expects_dark_field

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

T = TypeVar("T")
_KEY = "collect"
_UNBOUNDED = 2**24 - 1


class CollectPage(Page):
    refresh_ms = 60

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.controller = CollectController(context.session)
        self.panel, self.cameras, self.sheet = CollectPanel(), CameraViews(context), ContactSheet()
        self.review, self.steps = ReviewPane(context.jobs, self._correct), self.panel.steps
        self.scan_bar = ScanBar(self._jog)
        self.menu = DatasetMenu(context.preferences, partial(self.open_dataset, create=False))
        self.mode = Segments({"capture": "Cameras", "review": "Regions"}, {"capture": "C", "review": "R"})
        self._undo = Button("Undo", self._undo_newest, "quiet", "Ctrl+Z")
        self._aside = Button("Set aside", self._toggle_selected, "quiet")
        self._name = StateLabel()
        self._area = QBoxLayout(QBoxLayout.Direction.TopToBottom)
        self._lay_out()
        self.panel.fields["operator"].setText(context.preferences.get("collect/operator", ""))

        # Most pedals send Space or Page Down. The second also works while a text field has the focus.
        self._pedal = QShortcut(QKeySequence("PgDown"), self, autoRepeat=False)
        self._pedal.activated.connect(self.steps.go.click)
        self.steps.go.clicked.connect(self._go)
        self.steps.keep.clicked.connect(self._keep)
        self.steps.reason.returnPressed.connect(self.steps.keep.click)
        self.steps.discard.clicked.connect(lambda: self._run(self.controller.move_on))
        self.steps.again.clicked.connect(lambda: self._run(self.controller.start_over))
        self.steps.light_on.clicked.connect(lambda: self._run(self.controller.light_up))
        self.steps.stop.clicked.connect(lambda: self.controller.stop())
        self.scan_bar.start.clicked.connect(self._scan)
        self.scan_bar.resume.clicked.connect(
            lambda: self._run(partial(self.controller.scan, None), self._report)
        )
        self.scan_bar.home.clicked.connect(self._home)
        self.menu.check.triggered.connect(lambda: self._run_job(DatasetJob.check))
        self.menu.import_pairs.triggered.connect(lambda: ImportForm(self, self._import).show())
        self.menu.export.triggered.connect(self._ask_export)
        self.panel.goal.edited.connect(self._set_goal)
        self.mode.chosen.connect(self._show_mode)
        self.sheet.chosen.connect(self._show_selected)
        self.sheet.clicked.connect(lambda: self._show_mode("review"))
        self._show_mode("capture")
        last = context.preferences.get("collect/dataset", "")
        if last and Path(last).is_dir():
            self.open_dataset(Path(last))

    def open_dataset(self, folder: Path, *, create: bool = True) -> None:
        if self.unfinished_work():
            self.context.notices.post(
                f"{self.unfinished_work()} Finish that first.", Tone.WARNING, key=UNFINISHED
            )
        else:
            self._run(partial(self.controller.open, folder, create=create), lambda _: self._opened())

    def refresh(self) -> None:
        rig, writer, busy = self.context.session.rig, self.controller.writer, self._is_busy()
        dataset = writer.dataset if writer else None
        proposal = self.controller.proposal if self.controller.phase is Phase.PROPOSED else None
        self.cameras.gt.orientation = self.controller.gt_orientation
        if proposal and not proposal.lighting.dark_field:
            self.cameras.show_flats(proposal)
        elif self.cameras.isVisible():
            self.cameras.follow(rig)
        if writer and dataset and (not busy or self.controller.scanner):
            self.sheet.show_regions(dataset, writer.undone)
            self.panel.goal.show_value(dataset.header.goal or 0)
        self.steps.follow(self.controller, rig, busy)
        self.panel.show_progress(dataset)
        stage = rig.stage if rig and dataset and self.mode.value() == "capture" else None
        self.scan_bar.setVisible(stage is not None)
        if stage:
            self.scan_bar.follow(self.controller, stage, busy)
        self.menu.offer_jobs(dataset is not None and not busy)
        self.review.correction.button.setEnabled(not busy)
        self._name.show_state(
            dataset.folder.name if dataset else "", Tone.GOOD, str(dataset and dataset.folder)
        )
        self._undo.setEnabled(not busy and bool(dataset and dataset.regions))
        self._aside.setEnabled(not busy and self.sheet.current is not None)

    def rig_changed(self, rig: "Rig | None") -> None:
        self.controller.stop()
        self.steps.tell("")
        self.context.jobs.run(self.controller.read_sign_off)
        self._expect_field()

    def entered(self) -> None:
        self.context.jobs.run(self.controller.park_stage)
        self.context.jobs.run(self.controller.read_sign_off)
        self._expect_field()

    def left(self) -> None:
        self.controller.let_go_of_stage()
        self.context.preferences.set("collect/operator", self.panel.fields["operator"].text())

    def unfinished_work(self) -> str:
        if self.controller.phase in (Phase.FAILED_CHECKS, Phase.UNSAVED):
            return "A captured region is not saved."
        if self.controller.scanner or self.controller.job:
            return "A scan is under way." if self.controller.scanner else "A job on the dataset is under way."
        return (
            "A capture is under way." if (collector := self.controller.collector) and collector.step else ""
        )

    def shut_down(self) -> None:
        self.controller.close()

    def _lay_out(self) -> None:
        new, existing = Button("New…", self._ask_new), Button("Open…", self._ask_existing)
        toolbar = bar(
            "toolbar", self.mode, self._undo, self._aside, None, self._name, new, existing, self.menu
        )
        for pane in (self.cameras, self.review, self.sheet):
            self._area.addWidget(pane, 1)
        self._area.insertWidget(1, self.scan_bar)
        pack(QHBoxLayout(self), pack(QVBoxLayout(), toolbar, self._area), self.panel)

    def _show_mode(self, mode: str) -> None:
        """Lays out the contact sheet as a strip under the cameras, or as a grid beside the review."""
        reviewing = mode == "review"
        self.mode.show_value(mode)
        # Left beside the review for even one layout, it would widen the window.
        self.scan_bar.hide()
        self._area.setDirection(
            QBoxLayout.Direction.LeftToRight if reviewing else QBoxLayout.Direction.TopToBottom
        )
        self.cameras.setVisible(not reviewing)
        self.review.setVisible(reviewing)
        self._aside.setVisible(reviewing)
        self._pedal.setEnabled(not reviewing)
        self.sheet.setWrapping(reviewing)
        size = (3 * CELL.width() + 22, _UNBOUNDED) if reviewing else (_UNBOUNDED, CELL.height() + 18)
        self.sheet.setMaximumSize(*size)
        (self.sheet if reviewing else self).setFocus()
        self._show_selected()

    def _show_selected(self) -> None:
        entry, writer = self.sheet.current, self.controller.writer
        self._aside.setText("Put back" if entry and entry.aside else "Set aside")
        if self.mode.value() == "review":
            self.review.show_entry(writer.dataset if writer else None, entry)

    def _ask_new(self) -> None:
        ask_new_file(self, "Name the new dataset's folder", "", "dataset", self.open_dataset)

    def _ask_existing(self) -> None:
        ask_folder(self, "Open a dataset", self.open_dataset)

    def _opened(self) -> None:
        if writer := self.controller.writer:
            self.context.preferences.set("collect/dataset", str(writer.folder))
            self.menu.remember(writer.folder)
            self._expect_field()
            self.panel.resume_from(writer.dataset)
            self.steps.tell("\n".join(writer.dataset.damaged[:3]), Tone.WARNING)

    def _expect_field(self) -> None:
        simulator = rig.simulator if (rig := self.context.session.rig) else None
        dataset = writer.dataset if (writer := self.controller.writer) else None
        self.steps.field.show_value(
            "dark" if expects_dark_field(simulator and simulator.specimen, dataset) else "bright"
        )

    def _scan(self) -> None:
        fields, sample = self.scan_bar, self.panel.sample()
        grid = round(fields.columns.value()), round(fields.rows.value()), fields.step.value() or None
        self._run(lambda: self.controller.scan(SlideScanRequest(*grid, sample)), self._report)

    def _jog(self, across: int, down: int, up: int) -> None:
        self._run(partial(self.controller.jog, (across, down, up), self.scan_bar.step.value()))

    def _home(self) -> None:
        if (rig := self.context.session.rig) and (stage := rig.stage):
            self._run(lambda: stage.home().result())

    def _import(self, request: ImportRequest) -> None:
        self._run_job(lambda job: job.import_pairs(request))

    def _ask_export(self) -> None:
        def export(folder: Path) -> None:
            self._run_job(lambda job: job.export(folder))

        ask_new_file(self, "Name the export's folder", "", "export", export)

    def _run_job(self, work: Callable[[DatasetJob], JobReport]) -> None:
        if self._is_busy():
            self.context.notices.post("Collect is busy: try again when it has finished.", Tone.WARNING)
        self._run(partial(self.controller.run_job, work), self._report)

    def _report(self, report: JobReport) -> None:
        tone = Tone.GOOD if report.sound else Tone.WARNING
        self.steps.tell("\n".join(report.lines), tone)
        if not self.isVisible():
            self.context.notices.post(report.lines[0], tone, stays=True)

    def _correct(self, correction: Correction) -> None:
        text = " ".join(["Corrected.", *correction.consequences])
        self._run(partial(self.controller.correct, correction), lambda _: self._tell_findings(text))

    def _go(self) -> None:
        phase, controller = self.controller.phase, self.controller
        self.setFocus()
        if phase is Phase.NO_DATASET:
            self._ask_new()
            return
        if phase is Phase.NO_CAMERAS:
            self.context.show_page("rig")
            return
        self._show_mode("capture")
        if phase is Phase.NEEDS_SETUP:
            self._run(
                partial(controller.propose, self.steps.field.value() == "dark"), lambda _: self._proposed()
            )
        elif phase is Phase.PROPOSED:
            self._run(partial(controller.lock, tuple(field.value() for field in self.steps.levels)))
        elif phase is Phase.UNSAVED:
            self._run(controller.save, self._captured)
        else:
            self._run(partial(controller.capture, self.panel.sample()), self._captured)

    def _proposed(self) -> None:
        if proposal := self.controller.proposal:
            for field, percent in zip(self.steps.levels, proposal.lighting.percents, strict=True):
                field.show_value(percent)
            how = "The rig's calibration" if proposal.lighting.dark_field else "Calibrated"
            text = f"{how}: {proposal.bundle.cores:,} cores. {proposal.note}"
            self.steps.tell(text.strip(), Tone.WARNING if proposal.note else Tone.GOOD)

    def _captured(self, region: Region | None) -> None:
        if region is None:
            self._tell_findings()
            # The operator's eyes are on the stage.
            QApplication.beep()
            return
        self.steps.reason.clear()
        if (notes := self.panel.fields["notes"]).text().strip() == region.sample.notes:
            notes.clear()
        if (collector := self.controller.collector) and collector.hands:
            self._run(self.controller.move_on)
        verdict = "with your reason" if region.overrides else "all checks passed"
        self.steps.tell(f"Region {region.number} saved, {verdict}.", Tone.GOOD)

    def _tell_findings(self, *news: str) -> None:
        """Shows the failed checks, which stay in view for as long as their region may be kept."""
        findings = (
            [finding.message for finding in self.controller.pending.findings]
            if self.controller.pending
            else []
        )
        self.steps.tell("\n".join([*news, *findings]), Tone.WARNING if findings else Tone.NEUTRAL)

    def _keep(self) -> None:
        self.setFocus()
        self._run(partial(self.controller.save, self.steps.reason.text().strip()), self._captured)

    def _set_goal(self, goal: float) -> None:
        self.context.jobs.run(partial(self.controller.set_goal, round(goal)), key="collect goal")

    def _undo_newest(self) -> None:
        if (writer := self.controller.writer) and writer.dataset.regions:
            self._toggle_aside(writer.dataset.regions[-1], was_aside=False)

    def _toggle_selected(self) -> None:
        if entry := self.sheet.current:
            self._toggle_aside(entry.region, entry.aside)

    def _toggle_aside(self, region: Region, was_aside: bool) -> None:
        done = "is back" if was_aside else "is set aside. Put it back under Regions"
        self._run(
            partial(self.controller.toggle_aside, region),
            lambda _: self._tell_findings(f"Region {region.number} {done}."),
        )

    def _is_busy(self) -> bool:
        return self.context.jobs.is_busy(_KEY)

    def _run(self, work: Callable[[], T], done: Callable[[T], object] | None = None) -> None:
        """Starts a job unless one is running, so that a bouncing pedal captures once."""
        if not self._is_busy():
            self.steps.tell("")
            self.context.jobs.run(work, done, self._failed, _KEY)
            self.refresh()

    def _failed(self, cause: str) -> None:
        self.steps.tell(cause, Tone.FAULT)
        if not self.isVisible():
            self.context.notices.fault(cause)
