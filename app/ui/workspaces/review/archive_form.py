"""The settings of the DICOM archive and worklist, with a connection test."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QVBoxLayout, QWidget

from uncomb.app.storage.archive.settings import ArchiveError, ArchiveSettings, read_archive_settings
from uncomb.app.ui.jobs import Job
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import label, pack, row
from uncomb.app.ui.widgets.files import ask_file
from uncomb.app.ui.widgets.forms import Section

_ADDRESS = "AE_TITLE@HOST:PORT, or empty for none"
_SERVERS = {
    "archive": ("Archive", _ADDRESS),
    "worklist": ("Worklist", _ADDRESS),
    "modality": ("Modality", "All orders"),
    "title": ("Own AE title", "UNCOMB"),
}
_FILES = {
    "authority": ("Trust", "The system's certificates"),
    "certificate": ("Own certificate", "None"),
    "key": ("Own key", "In the certificate's file"),
}
"""Each setting's label, and what it means when it is empty."""
_PEM = "Certificates and keys (*.pem *.crt *.key);;All files (*)"


class ArchiveForm(QDialog):
    """It does not block the window, whose light-off button must stay in reach."""

    def __init__(self, context: Context, parent: QWidget) -> None:
        super().__init__(parent)
        self._context = context
        self._job: Job | None = None
        self.setWindowTitle("Archive and worklist")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(560)
        self.fields = {
            name: QLineEdit(placeholderText=empty) for name, (_, empty) in (_SERVERS | _FILES).items()
        }
        self.tls, self.outcome = QCheckBox("Encrypt with TLS"), label(wrap=True)
        self.outcome.setMinimumHeight(64)
        self._lay_out()
        try:
            settings = read_archive_settings()
        except ArchiveError as error:
            settings = ArchiveSettings()
            self._fail(str(error))
        for name, field in self.fields.items():
            field.setText(getattr(settings, name))
        self.tls.setChecked(settings.tls)
        self.finished.connect(self._abandon_test)

    def _lay_out(self) -> None:
        section = Section("DICOM servers", 100)
        for name, (title, _) in _SERVERS.items():
            section.add(self.fields[name], title)
        section.add(self.tls)
        for name, (title, _) in _FILES.items():
            choose = partial(ask_file, self, title, _PEM, partial(_show_path, self.fields[name]))
            chooser = row(self.fields[name], Button("Choose…", choose, "quiet"))
            chooser.setEnabled(False)
            self.tls.toggled.connect(chooser.setEnabled)
            section.add(chooser, title)
        section.add(self.outcome)
        save = Button("Save", self._save, "primary")
        section.add(row(Button("Test connection", self._test), None, Button("Cancel", self.reject), save))
        pack(QVBoxLayout(self), section)
        save.setDefault(True)

    def _settings(self) -> ArchiveSettings:
        typed = {name: field.text().strip() for name, field in self.fields.items()}
        return ArchiveSettings(tls=self.tls.isChecked(), **typed)

    def _save(self) -> None:
        try:
            self._settings().save()
        except (ArchiveError, OSError) as error:
            self._fail(str(error))
        else:
            self.accept()

    def _test(self) -> None:
        self._abandon_test()
        self.outcome.tell("Testing…")
        work, tell = partial(_try_servers, self._settings()), partial(self.outcome.tell, tone=Tone.GOOD)
        self._job = self._context.jobs.run(work, tell, self._fail)

    def _abandon_test(self) -> None:
        if self._job:
            self._job.abandon()

    def _fail(self, cause: str) -> None:
        self.outcome.tell(cause, Tone.FAULT)


def _show_path(field: QLineEdit, path: Path) -> None:
    field.setText(str(path))


def _try_servers(settings: ArchiveSettings) -> str:
    from uncomb.app.workflows.sharing.link import DicomLink
    from uncomb.app.workflows.sharing.worklist import fetch_worklist

    settings, found = settings.checked(), []
    if settings.archive:
        DicomLink(settings.archive, settings).echo()
        found.append("The archive answers.")
    if settings.worklist:
        found.append(f"The worklist answers. Orders today: {len(fetch_worklist(settings).orders):,}.")
    if not found:
        raise ArchiveError("There is nothing to test: give an address.")
    return " ".join([*found, "The link is encrypted." if settings.tls else "The link is not encrypted."])
