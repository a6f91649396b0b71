"""Showing and exporting clips, as they were seen or restored afresh."""
