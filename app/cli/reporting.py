"""Laying out a report from a command. Qt is loaded only if there is one, and needs no display."""

import sys

from uncomb.app.workflows.sharing.report import CaseReport


def render_report(report: CaseReport) -> bytes:
    """Returns the report as a PDF. Call it on the main thread."""
    from PySide6.QtGui import QGuiApplication

    from uncomb.app.ui.launch import prepare_qt
    from uncomb.app.ui.report_pdf import render_pdf

    if QGuiApplication.instance() is None:
        prepare_qt()
        # Elsewhere, Qt's offscreen platform does not find the system's fonts.
        QGuiApplication(["uncomb", *(["-platform", "offscreen"] if sys.platform == "linux" else [])])
    return render_pdf(report)
