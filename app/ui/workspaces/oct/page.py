"""The OCT page: scroll through scans, compare denoisers, measure and export."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QHBoxLayout, QSlider, QVBoxLayout, QWidget

from uncomb.app.storage.images import IMAGE_SUFFIXES
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Button, Segments, Toggle, advise
from uncomb.app.ui.widgets.controls import bar, label, pack
from uncomb.app.ui.widgets.files import MODELS, ask_file, ask_folder
from uncomb.app.ui.widgets.forms import NumberField
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.widgets.picture import Picture, PictureLayer
from uncomb.app.ui.workspaces.oct.depth_bar import draw_depth_bar
from uncomb.app.ui.workspaces.oct.en_face import EnFaceView
from uncomb.app.ui.workspaces.oct.panel import OctPanel, chosen_in, title_of
from uncomb.app.workflows.batch import BatchResult
from uncomb.app.workflows.oct.denoise import DenoiseSettings, VolumeExport
from uncomb.app.workflows.oct.open_scans import EnFace, OpenScans
from uncomb.app.workflows.oct.viewer import ScanRequest, ScanView, ScanViewer, is_classifier
from uncomb.models.arrays import Floats
from uncomb.models.oct.levels import REMOVED_GAIN, removed

_MODES = {"split": "Split", "denoised": "Denoised", "removed": "Removed"}
_SCANS = (
    f"Scans and volumes ({' '.join(f'*{suffix}' for suffix in (*IMAGE_SUFFIXES, '.xml'))});;All files (*)"
)


class OctPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.volume: OpenScans | None = None
        self.shown: ScanView | None = None
        self._viewer = ScanViewer()
        self._classifier: Path | None = None
        self._export: VolumeExport | None = None

        self.view, self.panel = ImageView(), OctPanel()
        self.mode = Segments(_MODES, {"split": "1", "denoised": "2", "removed": "3"})
        self.instruments, self.en_face = Instruments(self.view, context), EnFaceView(self.view)
        self.instruments.marker.keeps_earlier = True
        self.view.overlays.append(partial(draw_depth_bar, self.view))
        self.measure = Toggle("Calipers", "C", self._switch_calipers)
        self.true_scale = Toggle("True proportions", "T", self._paint)
        self.show_en_face = Toggle("En face", "V", self._place_en_face)
        self.black, self.white = (NumberField("%", 0, 100, slider=True) for _ in range(2))
        self.true_scale.setChecked(True)
        self.show_en_face.setChecked(True)
        self.white.show_value(100)
        self._en_face_asked = False
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setAccessibleName("Scan")
        self._place = label(role="muted")
        self._scroller = self._lay_out()
        self._scroller.hide()
        self.view.show_message(
            "No scans are open", "Open a B-scan, a volume in TIFF or DICOM, a Heidelberg export or a folder."
        )

        panel = self.panel
        panel.open_file.clicked.connect(lambda: ask_file(self, "Open a scan or a volume", _SCANS, self.open))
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
            panel.neighbours.edited,
            self.slider.valueChanged,
        ):
            change.connect(self._request)
        for change in (self.mode.chosen, self.black.edited, self.white.edited):
            change.connect(self._paint)
        self.en_face.picked.connect(self.slider.setValue)
        self._place_en_face()
        self._paint()
        self.refresh()

    def open(self, path: Path) -> None:
        self.context.jobs.run(partial(OpenScans, path), self._opened, key="oct/open")

    def refresh(self) -> None:
        export, panel = self._export, self.panel
        panel.export.setEnabled(self.shown is not None or export is not None)
        advise(panel.export if self.shown else panel.open_file, panel.export, panel.open_file)
        panel.export.setText("Stop export" if export else "Export all…")
        panel.export_state.setText(f"{export.done:,} of {len(export.volume):,} scans" if export else "")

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
        fit = Button("Fit", self.view.viewport.fit, "quiet", "0")
        toolbar = bar("toolbar", self.mode, None, self.measure, self.true_scale, self.show_en_face, fit)
        self.black.setAccessibleName("Black")
        self.white.setAccessibleName("White")
        contrast = bar("strip", label("Black", "muted"), self.black, label("White", "muted"), self.white)
        steps = [
            Button(text, partial(self._step, step), "quiet", key)
            for text, key, step in (("Previous", "Left", -1), ("Next", "Right", 1))
        ]
        for button in steps:
            button.key.setAutoRepeat(True)
        scroller = bar("strip", *steps, self.slider, self._place)
        views = pack(QHBoxLayout(), self.view, self.en_face, spacing=1)
        pack(QHBoxLayout(self), pack(QVBoxLayout(), toolbar, views, contrast, scroller), self.panel)
        return scroller

    def _step(self, step: int) -> None:
        self.slider.setValue(self.slider.value() + step)

    def _opened(self, volume: OpenScans) -> None:
        self.volume = volume
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, len(volume) - 1)
            self.slider.setValue(0)
        self._scroller.setVisible(len(volume) > 1)
        self._place.setMinimumWidth(self._place.fontMetrics().horizontalAdvance(f"{len(volume):,} of  " * 2))
        self._show(None)
        self.panel.forget_patient_choices()
        self.instruments.marker.clear()
        self._en_face_asked = False
        self._show_en_face(volume, None)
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
            strength, neighbours = panel.strength.value(), round(panel.neighbours.value())
            request = ScanRequest(volume, index, method, reference, strength, neighbours, self._classifier)
            self._place.setText(f"{index + 1:,} of {len(volume):,}")
            self.context.jobs.run(partial(self._viewer.show, request), self._show, self._fail, key="oct/show")

    def _show(self, shown: ScanView | None) -> None:
        if shown is None or shown.request.volume is self.volume:
            if not (shown and self.shown and shown.request.index == self.shown.request.index):
                # A measurement belongs to the scan that it was made on.
                self.instruments.frame_changed()
            self.shown = shown
            self.view.show_message()
            self.panel.show_scan(shown)
            self._paint()
            if shown:
                self._follow_in_en_face(shown.request.volume, shown.request.index)

    def _follow_in_en_face(self, volume: OpenScans, index: int) -> None:
        """Marks the scan, and builds the view anew if the scan lies in another volume than the last."""
        self.en_face.mark(index)
        known = self.en_face.volume
        is_new = (
            index not in known.indices if known else not self._en_face_asked or len(volume.file_of(index)) > 1
        )
        if is_new and not self.context.jobs.is_busy((volume, "en face")):
            self._en_face_asked = True
            show = partial(self._show_en_face, volume)
            # A scan that cannot be read says why when it is shown.
            self.context.jobs.run(
                partial(volume.en_face, index), show, lambda _: show(None), (volume, "en face")
            )

    def _show_en_face(self, volume: OpenScans, en_face: EnFace | None) -> None:
        if volume is self.volume:
            self.en_face.show_volume(en_face)
            self._place_en_face()

    def _place_en_face(self) -> None:
        self.show_en_face.setEnabled(self.en_face.volume is not None)
        self.en_face.setVisible(self.show_en_face.isEnabled() and self.show_en_face.isChecked())

    def _switch_calipers(self) -> None:
        self.instruments.use_as_ruler(self.measure.isChecked())
        self._paint()

    def _fail(self, cause: str) -> None:
        self._show(None)
        self.view.show_message("This scan cannot be shown", cause)
        if self._classifier:
            # Or a damaged classifier would block every scan, with its own button out of sight.
            self.panel.classes.show()

    def _paint(self) -> None:
        shown, badges = self.shown, []
        across, down, _ = shown.pixel_size_um if shown else (None, None, None)
        if shown:
            self.view.pixel_aspect = down / across if across and down and self.true_scale.isChecked() else 1
            self.view.show_scale_bar(across if down else None, down_um=down)
            badges.append(Badge("RESEARCH USE"))
            if shown.synthetic:
                badges.append(Badge("SYNTHETIC", Tone.WARNING))
            if self.measure.isChecked():
                badges.append(Badge("Click two points to measure"))
        self.true_scale.setEnabled(bool(across and down))
        self.measure.setEnabled(shown is not None)
        self.view.show_badges(badges)
        self.view.show_pictures(*(self._pictures(shown) if shown else ()))

    def _pictures(self, shown: ScanView) -> list[Picture]:
        """Captions come from what was computed, which can lag behind the controls."""
        title, stored = title_of(shown.request.method), shown.levels.to_counts
        if self.mode.value() == "removed":

            def difference() -> list[PictureLayer]:
                return [PictureLayer("Removed", stored(shown.original) - stored(shown.denoised))]

            caption = f"Removed by {title}, amplified {REMOVED_GAIN}\N{MULTIPLICATION SIGN}"
            return [Picture(removed(shown.original, shown.denoised), (0, 1), caption, measured=difference)]
        black = self.black.value() / 100
        window = (black, max(self.white.value() / 100, black + 0.01))

        def picture(image: Floats, name: str) -> Picture:
            return Picture(image, window, name, measured=lambda: [PictureLayer(name, stored(image))])

        pictures = [
            picture(shown.reference, title_of(shown.request.reference)),
            picture(shown.denoised, title),
        ]
        return pictures if self.mode.value() == "split" else pictures[1:]

    def _export_or_stop(self) -> None:
        if self._export:
            self._export.stop()
        else:
            ask_folder(self, "Export denoised scans to", self._export_to)

    def _export_to(self, folder: Path) -> None:
        if self.shown and not self._export:
            request = self.shown.request
            settings = DenoiseSettings(
                request.strength, request.neighbours, None, *self.panel.export_choices()
            )
            self._export = VolumeExport(request.volume, request.method, settings, folder)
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
