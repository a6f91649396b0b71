"""How whoever started a run follows it, stops it and lets it resume."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError
from uncomb.models.training.schedule import Progress, Schedule, Trained

if TYPE_CHECKING:
    from uncomb.models.training.task import Task

_PREVIEW_SHARE = 0.05
"""Of the run's time."""


class StoppedEarlyError(UncombError):
    """Told to stop while there was nothing to keep yet."""


@dataclass(frozen=True, eq=False)
class TrainingPreview:
    """Grey crops of one held-out image, as shares of the white level."""

    before: Floats
    after: Floats
    truth: Floats


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Monitor:
    """How a training run reports its progress, learns that it must stop, and keeps checkpoints."""

    checkpoint: Path | None = None
    """A folder to keep checkpoints in, and to resume from."""
    stop: Callable[[], bool] = lambda: False
    say: Callable[[str], object] = _ignore
    """What the run is doing, in a few words."""
    begin: Callable[[str], object] = _ignore
    """The name of the network that is about to train."""
    tick: Callable[[float, float], object] = _ignore
    """The share that is done and the seconds so far, after each step."""
    report: Callable[[Progress], object] = _ignore
    preview: Callable[[TrainingPreview], object] | None = None
    start: Callable[[float], object] = _ignore
    """The validation score before any training."""

    def require_going(self) -> None:
        """Raises if the user has asked to stop, for the work that comes before training."""
        if self.stop():
            raise StoppedEarlyError("Stopped before the first step, so nothing new was saved.")

    def train(
        self,
        task: "Task",
        schedule: Schedule | Sequence[Schedule],
        name: str = "network",
        identity: str = "",
        preview: Callable[[], TrainingPreview] | None = None,
    ) -> Trained:
        """Runs the training loop with this monitor. `preview` is called in eval mode, without gradients."""
        import torch

        from uncomb.models.training.loop import Checkpoint, train

        next_preview_s = 0.0

        def show() -> None:
            nonlocal next_preview_s
            start = time.perf_counter()
            if preview and self.preview:
                with torch.no_grad():
                    self.preview(preview())
            next_preview_s = start + (time.perf_counter() - start) / _PREVIEW_SHARE

        def report(progress: Progress) -> None:
            self.report(progress)
            if time.perf_counter() > next_preview_s:
                show()

        checkpoint = Checkpoint(self.checkpoint / f"{name}.checkpoint", identity) if self.checkpoint else None
        self.begin(name)
        # In a long run, the first validation is minutes away.
        task.network.eval()
        show()
        next_preview_s = 0.0
        trained = train(
            task, schedule, report, checkpoint=checkpoint, stop=self.stop, tick=self.tick, start=self.start
        )
        show()
        return trained
