"""Opening a large dataset in the contact sheet, and scrolling through all of it for the first time."""

from collections.abc import Iterator

from PySide6.QtWidgets import QApplication

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement
from uncomb.app.bench.stand_ins import fill_dataset
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.dataset.previews import SIDE_PX
from uncomb.app.ui.launch import prepare_qt
from uncomb.app.ui.workspaces.collect.contact_sheet import CELL, ContactSheet


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Times the first paint, then a repaint after each row's scroll, against one frame of a 60 Hz screen."""
    regions, opening, scrolling = 30 if options.quick else 1000, Durations(), Durations()
    prepare_qt()
    application = QApplication.instance() or QApplication(["uncomb", "-platform", "offscreen"])
    fill_dataset(options.scratch, regions, SIDE_PX)
    sheet = ContactSheet()
    sheet.setWrapping(True)
    sheet.resize(3 * CELL.width() + 30, 660)
    sheet.show()
    with opening.timing():
        sheet.show_regions(open_dataset(options.scratch), ())
        application.processEvents()
        sheet.viewport().repaint()
    for position in range(0, sheet.verticalScrollBar().maximum(), CELL.height()):
        with scrolling.timing():
            sheet.verticalScrollBar().setValue(position)
            sheet.viewport().repaint()
    sheet.close()
    sheet.deleteLater()
    name = f"Contact sheet of {regions:,} regions"
    yield Measurement(f"{name}: open and first paint", opening.median, "ms", at_most=1000)
    yield Measurement(f"{name}: scroll a row, median", scrolling.median, "ms")
    yield Measurement(f"{name}: scroll a row, 99th percentile", scrolling.p99, "ms", at_most=16)
