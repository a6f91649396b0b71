"""How far the writing of a clip has come."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RecordingProgress:
    """How much of a clip has been written."""

    folder: Path | None
    """The clip's folder, or None until there is a frame to put in it."""
    frames: int = 0
    seconds: float = 0
    lost: int = 0
    """How many frames the camera lost."""
    behind_s: float = 0
    """The age of the oldest frame that is not yet safe on the disk."""
    fault: str = ""
    """Why it stopped by itself. The frames before that are kept."""

    @property
    def length(self) -> str:
        """The duration as text. A clip that holds a frame never reads as 0 s."""
        return f"{self.seconds:.0f} s" if self.seconds >= 0.95 else f"{max(self.seconds, 0.1):.1f} s"

    def clock(self, title: str) -> str:
        return f"{title} {int(self.seconds) // 60}:{int(self.seconds) % 60:02}"
