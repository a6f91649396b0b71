"""Where Uncomb keeps what belongs to the user rather than to a project."""

import os
from pathlib import Path

import platformdirs


def home_folder() -> Path:
    """Holds settings, rigs and logs. UNCOMB_HOME moves it."""
    folder = Path(os.environ.get("UNCOMB_HOME") or platformdirs.user_data_path("uncomb", appauthor=False))
    folder.mkdir(parents=True, exist_ok=True)
    return folder
