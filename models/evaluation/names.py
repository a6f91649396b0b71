"""Matching the names that people type."""

import unicodedata


def name_key(name: str) -> str:
    """Returns a key that ignores a name's case, its spacing, and the way that its accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
