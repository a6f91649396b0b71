import uuid
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest

from tests.app.cli.running import uncomb
from tests.app.cli.test_export import needs_validator, validate
from tests.app.sample_case import NOTES, PATIENT, make_case
from uncomb.app.storage.capture_notes import update_notes
from uncomb.app.storage.cases import list_clips
from uncomb.app.storage.exports.dicom_report import write_encapsulated_pdf
from uncomb.app.ui.report_pdf import render_pdf
from uncomb.app.workflows.sharing.report import compose_report

pytestmark = pytest.mark.usefixtures("qapp")


def texts_of(pdf):
    with pypdfium2.PdfDocument(pdf) as document:
        return [" ".join(page.get_textpage().get_text_bounded().split()) for page in document]


def test_every_page_names_the_patient_and_every_note_is_plain_text(tmp_path):
    case = make_case(tmp_path, replace(PATIENT, given_name="Зоя"), sources=("simulated", *["live"] * 4))
    clips = list_clips(case.folder)
    for clip in clips[1:]:
        update_notes(clip, lambda notes: replace(notes, key_frame=0, finding="W" * 999 + "Z"))
    (clips[-1] / "frames.bin").write_bytes(b"")
    assert uncomb("report", case.folder, "-o", tmp_path / "r.pdf").code == 0
    pages = texts_of(tmp_path / "r.pdf")
    assert len(pages) > 1
    assert all("Müller-Łęcka, Зоя" in page and PATIENT.id in page for page in pages)
    for words in (NOTES.finding, NOTES.biopsy, "80.0 µm", "SIMULATED", "Restored by kriging", "Frame 3 of 6"):
        assert words in pages[0]
    assert " ".join(pages).count("Z") == 4
    assert "cannot be shown" in pages[-1]
    assert "--overwrite" in uncomb("report", case.folder, "-o", tmp_path / "r.pdf").err


def test_the_scale_bar_is_true_to_the_picture(tmp_path):
    report = compose_report(make_case(tmp_path, sources=["live"]))
    (entry,) = report.entries
    picture = replace(
        entry.picture, image=np.full((*entry.picture.image.shape[:2], 3), (0, 200, 0), np.uint8)
    )
    report = replace(report, entries=[replace(entry, picture=picture)])
    with pypdfium2.PdfDocument(pdf := render_pdf(report)) as document:
        page = np.array(document[0].render(scale=6, crop=(0, 480, 320, 0)).to_pil().convert("RGB"))
    rows, columns = np.nonzero((page[..., 1] > 190) & (page[..., 0] < 10) & (page[..., 2] < 10))
    corner = page[rows.max() - 24 : rows.max(), columns.min() : columns.max()]
    bar_um = (corner.min(2) > 128).sum(1).max() / np.ptp(columns) * picture.image.shape[1] * 0.8
    assert bar_um == pytest.approx(round(bar_um, -1), rel=0.02)
    assert f" {round(bar_um, -1):.0f} µm" in texts_of(pdf)[0]


@needs_validator
def test_the_report_for_an_archive_is_valid_dicom(tmp_path):
    case = make_case(tmp_path, sources=["live"])
    pdf = render_pdf(compose_report(case))
    write_encapsulated_pdf(tmp_path / "r.dcm", pdf, case, uuid.uuid4(), True)
    data = validate(tmp_path / "r.dcm")
    assert data.EncapsulatedDocument[: data.EncapsulatedDocumentLength] == pdf
