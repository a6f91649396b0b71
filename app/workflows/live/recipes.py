"""What exactly made a picture, so that a clip can make it again."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from uncomb.app.storage.clip.records import View
from uncomb.models.restoration.registry import METHODS

FALLBACK = "kriging"
SMOOTHING = "plain smoothing"
FUSED_FRAMES = 8


@dataclass(frozen=True)
class PinnedMethod:
    view: View
    model: bytes | None = field(default=None, repr=False)
    """A network's file as it was when loaded. Training may replace the one on disk at any time."""


def method_title(method: str) -> str:
    return method if method in METHODS else Path(method).name


def read_recipe(method: str, fuse: int = 1) -> PinnedMethod:
    """For a method's name or a model file. It does not check that the file is a model."""
    from uncomb.models.runtime.model_file import shipped_path

    path = shipped_path(method) if method in METHODS else Path(method)
    model = path.read_bytes() if path.is_file() else None
    return PinnedMethod(
        View(method_title(method), hashlib.sha256(model).hexdigest() if model else None, fuse), model
    )


def caption(view: View, frames_contributing: int = 1) -> str:
    if view.method == SMOOTHING:
        return "Plain smoothing"
    fused = f"\n{frames_contributing} of {view.fuse} frames fused" if view.fuse > 1 else ""
    return f"Restored by {view.method}{fused}"
