"""Opening a large dataset in the contact sheet, and scrolling through all of it for the first time."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.dataset.previews import SIDE_PX
from uncomb.app.ui.launch import prepare_qt
from uncomb.app.ui.workspaces.collect.contact_sheet import CELL, ContactSheet
from uncomb.app.workflows.benchmarks.stand_ins import fill_dataset


def run(options: BenchOptions) -> Iterator[Measurement]:
    regions = 30 if options.quick else 1000
    prepare_qt()
    application = QApplication.instance() or QApplication(["uncomb", "-platform", "offscreen"])
    with tempfile.TemporaryDirectory() as scratch:
        fill_dataset(Path(scratch), regions, SIDE_PX)
        sheet = ContactSheet()
        sheet.setWrapping(True)
        sheet.resize(3 * CELL.width() + 30, 660)
        sheet.show()
        began_s = time.perf_counter()
        sheet.show_regions(open_dataset(Path(scratch)), ())
        application.processEvents()
        sheet.viewport().repaint()
        opened_ms = 1e3 * (time.perf_counter() - began_s)
        paints_ms = []
        for position in range(0, sheet.verticalScrollBar().maximum(), CELL.height()):
            began_s = time.perf_counter()
            sheet.verticalScrollBar().setValue(position)
            sheet.viewport().repaint()
            paints_ms.append(1e3 * (time.perf_counter() - began_s))
        sheet.close()
        sheet.deleteLater()
    name = f"Contact sheet of {regions:,} regions"
    yield Measurement(f"{name}: open and first paint", opened_ms, "ms", at_most=1000)
    yield Measurement(f"{name}: scroll a row, median", float(np.median(paints_ms)), "ms")
    yield Measurement(
        f"{name}: scroll a row, 99th percentile", float(np.quantile(paints_ms, 0.99)), "ms", at_most=16
    )
