"""Matching the names that people type."""

import unicodedata


def name_key(name: str) -> str:
    """The same whatever the case, the spacing, or the way that accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
