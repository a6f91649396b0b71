"""One saved region, large: its overlay or its two frames, and its record."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.storage.dataset import Dataset, Region
from uncomb.app.storage.dataset.corrections import Correction
from uncomb.app.storage.dataset.splits import splits_by_number
from uncomb.app.ui.jobs import Job, Jobs
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Segments
from uncomb.app.ui.widgets.controls import Choice, frame, label, pack, row
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import (
    source_badge,
)
from uncomb.app.ui.workspaces.collect.contact_sheet import RegionThumbnail
from uncomb.app.ui.workspaces.collect.correction import CorrectionForm
from uncomb.app.workflows.collect.review import Review, review
from uncomb.models.registration.measures import peak


class ReviewPane(QWidget):
    def __init__(self, jobs: Jobs, correct: Callable[[Correction], object]) -> None:
        super().__init__()
        self._jobs = jobs
        self._job: Job | None = None
        self._subject: tuple[Dataset, Region] | None = None
        self.shown: Review | None = None
        self.view, self.level, self.record = ImageView(), Choice(), label(role="muted", wrap=True)
        self.mode = Segments({"overlay": "Overlay", "split": "FB and GT"}, {"overlay": "1", "split": "2"})
        self.level.setAccessibleName("Light level")
        self.level.setFixedWidth(110)
        strip = frame("strip")
        details = QVBoxLayout(strip)
        details.addWidget(row(self.mode, self.level, None))
        details.addWidget(self.record)
        self.correction = CorrectionForm(correct)
        details.addWidget(self.correction)
        pack(QVBoxLayout(self), self.view, strip)
        self.mode.chosen.connect(self._paint)
        self.level.chosen.connect(self._load)

    def show_entry(self, dataset: Dataset | None, entry: RegionThumbnail | None) -> None:
        self.record.setText(_describe(dataset, entry.region) if dataset and entry else "")
        self._subject = (dataset, entry.region) if dataset and entry and not entry.aside else None
        self.correction.show_region(self._subject)
        self.level.set_choices({str(n): f"Level {n}" for n in reversed(entry.region.levels if entry else ())})
        if self._subject:
            self._load()
        elif entry:
            self._fail(
                f"Region {entry.region.number} is set aside", "Its files are kept. Put it back to use it."
            )
        else:
            self._fail("Nothing to review yet", "")

    def _load(self) -> None:
        if self._subject:
            self._abandon()
            work = partial(review, *self._subject, int(self.level.value()))
            self._job = self._jobs.run(work, self._show, partial(self._fail, "It cannot be shown"), "review")

    def _abandon(self) -> None:
        if self._job:
            self._job.abandon()

    def _fail(self, title: str, cause: str) -> None:
        self._abandon()
        self.shown = None
        self.view.show_pictures()
        self.view.show_badges(())
        self.view.show_message(title, cause)

    def _show(self, shown: Review) -> None:
        self.shown, region = shown, shown.pair.region
        self.view.show_message()
        simulated = [source_badge("simulated")] if region.simulated else []
        self.view.show_badges([*simulated, Badge(f"Region {region.number}")])
        self._paint()

    def _paint(self) -> None:
        if self.shown is None:
            return
        if self.mode.value() == "overlay":
            self.view.show_pictures(Picture(self.shown.overlay, caption="FB magenta, GT green"))
        else:
            sides = ((self.shown.pair.fb, "Raw FB"), (self.shown.pair.gt, "Registered GT"))
            self.view.show_pictures(*(Picture(image, (0, peak(image)), name) for image, name in sides))


def _describe(dataset: Dataset, region: Region) -> str:
    sample, drift_px = region.sample, region.placement.drift_px
    split = splits_by_number(dataset.regions).get(region.number)
    facts = [
        region.name,
        sample.sample_type,
        sample.slide and f"slide {sample.slide}",
        sample.operator,
        f"{region.created.astimezone():%Y-%m-%d %H:%M}",
        "" if drift_px is None else f"drift {drift_px:.2f} px",
        f"{split} split" if split else "",
    ]
    kept = [f"{Tone.WARNING.mark} {each.finding} Kept: {each.reason}" for each in region.overrides]
    return "\n".join(filter(None, ["  ·  ".join(filter(None, facts)), sample.notes, *kept]))
