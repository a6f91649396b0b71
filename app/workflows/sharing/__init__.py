"""Sharing a whole case: de-identified, as a report, or with a DICOM archive. See docs/sharing.md."""
