"""The OCT page: scroll through scans, compare denoisers and export."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QHBoxLayout, QSlider, QVBoxLayout, QWidget

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Button, Segments, advise
from uncomb.app.ui.widgets.controls import bar, label, pack
from uncomb.app.ui.widgets.files import IMAGES, MODELS, ask_file, ask_folder
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.workspaces.oct.panel import OctPanel, chosen_in, title_of
from uncomb.app.workflows.batch import BatchResult
from uncomb.app.workflows.oct.denoise import VolumeExport
from uncomb.app.workflows.oct.viewer import ScanRequest, ScanView, ScanViewer, Volume, is_classifier
from uncomb.models.oct.levels import REMOVED_GAIN, removed

_MODES = {"split": "Split", "denoised": "Denoised", "removed": "Removed"}
_UNIT = (0, 1)


class OctPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.volume: Volume | None = None
        self.shown: ScanView | None = None
        self._viewer = ScanViewer()
        self._classifier: Path | None = None
        self._export: VolumeExport | None = None

        self.view, self.panel = ImageView(), OctPanel()
        self.mode = Segments(_MODES, {"split": "1", "denoised": "2", "removed": "3"})
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setAccessibleName("Scan")
        self._place = label(role="muted")
        self._scroller = self._lay_out()
        self._scroller.hide()
        self.view.show_message("No scans are open", "Open a B-scan, a multi-page TIFF or a folder of scans.")

        panel = self.panel
        panel.open_file.clicked.connect(lambda: ask_file(self, "Open a scan or a volume", IMAGES, self.open))
        panel.open_folder.clicked.connect(lambda: ask_folder(self, "Open a folder of scans", self.open))
        panel.add_model.clicked.connect(
            lambda: ask_file(self, "Add a denoiser or a classifier", MODELS, self._add_model)
        )
        panel.forget_classifier.clicked.connect(lambda: self._use_classifier(None))
        panel.export.clicked.connect(self._export_or_stop)
        for change in (
            panel.method.chosen,
            panel.reference.chosen,
            panel.strength.edited,
            self.slider.valueChanged,
        ):
            change.connect(self._request)
        self.mode.chosen.connect(self._paint)
        self.refresh()

    def open(self, path: Path) -> None:
        self.context.jobs.run(partial(Volume, path), self._opened, key="oct/open")

    def refresh(self) -> None:
        export, panel = self._export, self.panel
        panel.export.setEnabled(self.shown is not None or export is not None)
        advise(panel.export if self.shown else panel.open_file, panel.export, panel.open_file)
        panel.export.setText("Stop export" if export else "Export all…")
        panel.export_state.setText(
            f"{export.done:,} of {len(export.volume):,} scans"
            if export
            else "As TIFF, at each file's own depth."
        )

    def entered(self) -> None:
        """The Train page hands a model over through this preference."""
        if offered := self.context.preferences.get("oct/model", ""):
            self.context.preferences.set("oct/model", "")
            self._add_model(Path(offered))

    def set_full_screen(self, full: bool) -> None:
        self.panel.setVisible(not full)

    def unfinished_work(self) -> str:
        return "OCT scans are being exported." if self._export else ""

    def shut_down(self) -> None:
        if self._export:
            self._export.stop()

    def _lay_out(self) -> QWidget:
        toolbar = bar("toolbar", self.mode, None, Button("Fit", self.view.viewport.fit, "quiet", "0"))
        steps = [
            Button(text, partial(self._step, step), "quiet", key)
            for text, key, step in (("Previous", "Left", -1), ("Next", "Right", 1))
        ]
        for button in steps:
            button.key.setAutoRepeat(True)
        scroller = bar("strip", *steps, self.slider, self._place)
        pack(QHBoxLayout(self), pack(QVBoxLayout(), toolbar, self.view, scroller), self.panel)
        return scroller

    def _step(self, step: int) -> None:
        self.slider.setValue(self.slider.value() + step)

    def _opened(self, volume: Volume) -> None:
        self.volume = volume
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, len(volume) - 1)
            self.slider.setValue(0)
        self._scroller.setVisible(len(volume) > 1)
        self._place.setMinimumWidth(self._place.fontMetrics().horizontalAdvance(f"{len(volume):,} of  " * 2))
        self._show(None)
        self.view.viewport.fit()
        self.view.show_message("Opening…")
        self._request()

    def _add_model(self, path: Path) -> None:
        def add(classifies: bool) -> None:
            if classifies:
                self._use_classifier(path)
            else:
                self.panel.choose_model(path)
                self._request()

        self.context.jobs.run(partial(is_classifier, path), add)

    def _use_classifier(self, path: Path | None) -> None:
        self._classifier = path
        self._request()

    def _request(self) -> None:
        if volume := self.volume:
            panel, index = self.panel, self.slider.value()
            method, reference = chosen_in(panel.method), chosen_in(panel.reference)
            request = ScanRequest(volume, index, method, reference, panel.strength.value(), self._classifier)
            self._place.setText(f"{index + 1:,} of {len(volume):,}")
            self.context.jobs.run(partial(self._viewer.show, request), self._show, self._fail, key="oct/show")

    def _show(self, shown: ScanView | None) -> None:
        if shown is None or shown.request.volume is self.volume:
            self.shown = shown
            self.view.show_message()
            self.panel.show_scan(shown)
            self._paint()

    def _fail(self, cause: str) -> None:
        self._show(None)
        self.view.show_message("This scan cannot be shown", cause)
        if self._classifier:
            # Or a damaged classifier would block every scan, with its own button out of sight.
            self.panel.classes.show()

    def _paint(self) -> None:
        """Captions come from what was computed, which can lag behind the controls."""
        shown, mode, pictures = self.shown, self.mode.value(), []
        if shown:
            title = title_of(shown.request.method)
            if mode == "removed":
                caption = f"Removed by {title}, amplified {REMOVED_GAIN}\N{MULTIPLICATION SIGN}"
                pictures = [Picture(removed(shown.original, shown.denoised), _UNIT, caption)]
            else:
                pictures = [Picture(shown.denoised, _UNIT, title)]
            if mode == "split":
                pictures.insert(0, Picture(shown.reference, _UNIT, title_of(shown.request.reference)))
        self.view.show_badges([Badge("RESEARCH USE")] if shown else [])
        self.view.show_pictures(*pictures)

    def _export_or_stop(self) -> None:
        if self._export:
            self._export.stop()
        else:
            ask_folder(self, "Export denoised scans to", self._export_to)

    def _export_to(self, folder: Path) -> None:
        if self.shown and not self._export:
            request = self.shown.request
            self._export = VolumeExport(request.volume, request.method, request.strength, folder)
            self.context.jobs.run(self._export.run, partial(self._exported, folder), self._export_failed)
            self.refresh()

    def _exported(self, folder: Path, result: BatchResult) -> None:
        self._export, notices = None, self.context.notices
        if result.written:
            notices.post(
                f"Exported {result.frames:,} scan{'s' * (result.frames > 1)} to {folder}.", Tone.GOOD
            )
        if result.existing:
            notices.post(
                f"{folder} already holds {len(result.existing):,} of the files, which were left as they are: "
                "export to another folder for new ones.",
                Tone.WARNING,
            )
        if result.failed:
            notices.fault(f"{len(result.failed):,} of the files failed. {next(iter(result.failed.values()))}")

    def _export_failed(self, cause: str) -> None:
        self._export = None
        self.context.notices.post(cause, Tone.WARNING)
