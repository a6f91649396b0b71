"""The one training loop. A `Task` says what to learn; this decides for how long, and what to keep."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from uncomb.models.errors import ModelError
from uncomb.models.training import ranks
from uncomb.models.training.checkpoint import Checkpoint, Position, StagePosition
from uncomb.models.training.schedule import Progress, Schedule, Trained
from uncomb.models.training.step import Stepper, under
from uncomb.models.training.task import Task

__all__ = ["Checkpoint", "Schedule", "train"]

_CHECKPOINT_EVERY_S = 5
_CHECKPOINT_SHARE = 0.01
"""Of the time. Large checkpoints are saved less often."""
_VALIDATING_SHARE = 0.2
_LEAST_PROGRESS_DB = 0.01
_PATIENCE_SHARE = 0.15
"""A schedule that may give up has this share of its budget to gain, and as much again at a lower rate."""
_STEPS_IN_FLIGHT = 8
"""A GPU runs behind the loop. Waiting for it this often keeps the clock true."""


def train(
    task: Task,
    schedule: Schedule | Sequence[Schedule],
    report: Callable[[Progress], object] = lambda _: None,
    *,
    checkpoint: Checkpoint | None = None,
    stop: Callable[[], bool] = lambda: False,
    tick: Callable[[float, float], object] = lambda done, seconds: None,
    start: Callable[[float], object] = lambda score: None,
) -> Trained:
    """Runs the stages in turn, each from the best weights so far, and resumes from `checkpoint` if it exists.

    `report` is called after each validation, with the network in eval mode, and `tick` after each step.
    `start` is told the score before any training.
    An adversarial stage gives up some score on purpose, so it keeps the best of its own second half.
    """
    stages = [schedule] if isinstance(schedule, Schedule) else list(schedule)
    if checkpoint:
        checkpoint = replace(checkpoint, identity=f"{checkpoint.identity} {stages}")
    # The setting is global, and pays only where shapes repeat, as they do here.
    tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        return _Run(task, stages, report, checkpoint, stop, tick).run(start)
    finally:
        torch.backends.cudnn.benchmark = tuning


class _Run:
    def __init__(
        self,
        task: Task,
        stages: list[Schedule],
        report: Callable[[Progress], object],
        checkpoint: Checkpoint | None,
        stop: Callable[[], bool],
        tick: Callable[[float, float], object],
    ) -> None:
        self._task, self._stages, self._checkpoint = task, stages, checkpoint
        self._report, self._stop, self._tick = report, stop, tick
        self._device = next(task.network.parameters()).device
        saved = checkpoint.load() if checkpoint else None
        if len(set(ranks.largest([bool(saved), 1 - bool(saved)], self._device))) == 1:
            raise ModelError(
                "Only some of the processes see the checkpoint: put the output on a shared disk."
            )
        if saved:
            self._at, state = saved
            self._best = under("best", state)
            self._stepper = Stepper(task, stages[self._at.stage.index])
            self._stepper.restore(state)
            task.network.eval()
            for point in self._at.history:
                report(point)
        else:
            self._stepper = Stepper(task, stages[0])
            score = self._score()
            self._at, self._best = Position(score, score), self._snapshot()

    def run(self, start: Callable[[float], object]) -> Trained:
        at, self._gave_up = self._at, False
        start(at.first_score)
        while (finished := self._run_stage()) and at.stage.index + 1 < len(self._stages):
            at.stage = StagePosition(at.stage.index + 1)
            self._task.network.load_state_dict(self._best)
            self._stepper = Stepper(self._task, self._stages[at.stage.index])
        self._save()
        self._task.network.load_state_dict(self._best)
        self._task.network.eval()
        tensors = {name: tensor.numpy() for name, tensor in self._best.items()}
        return Trained(
            tensors,
            at.best_score,
            at.step,
            at.seconds,
            at.first_score,
            tuple(at.history),
            not finished,
            self._gave_up,
        )

    def _run_stage(self) -> bool:
        at, stage, schedule = self._at, self._at.stage, self._stages[self._at.stage.index]
        self._task.network.train()
        losses = torch.zeros((), device=self._device)
        clock = time.perf_counter()
        save_at_s = clock + _CHECKPOINT_EVERY_S
        done = self._stage_done()
        while done < 1:
            losses += self._stepper.step(at.step, schedule.rate_share(stage.step, done, stage.cuts))
            at.step, stage.step, stage.loss_count = at.step + 1, stage.step + 1, stage.loss_count + 1
            if stage.step % _STEPS_IN_FLIGHT == 0:
                self._collect(losses)
            now = time.perf_counter()
            took, stopping, save_due = ranks.largest(
                [now - clock, self._stop(), now > save_at_s], self._device
            )
            at.seconds, stage.seconds, clock = at.seconds + took, stage.seconds + took, now
            done = self._stage_done()
            self._tick((stage.index + done) / len(self._stages), at.seconds)
            affordable = (
                math.isinf(schedule.minutes) or stage.validating_s <= _VALIDATING_SHARE * stage.seconds
            )
            due = int(done * schedule.validations) > stage.validated and affordable
            if due or done >= 1 or stopping:
                self._collect(losses)
                self._validate(schedule, done)
                if schedule.gives_up and done < 1 and not stopping and self._is_hopeless(done):
                    self._gave_up = True
                    return True
            if stopping and (done < 1 or stage.index + 1 < len(self._stages)):
                return False
            if save_due:
                self._collect(losses)
                start = time.perf_counter()
                self._save()
                save_at_s = start + max(
                    _CHECKPOINT_EVERY_S, (time.perf_counter() - start) / _CHECKPOINT_SHARE
                )
        return True

    def _is_hopeless(self, done: float) -> bool:
        """A high rate can hide progress in its own noise, so the rate is cut once before giving up."""
        at = self._at
        if done < _PATIENCE_SHARE or at.best_score > at.first_score + _LEAST_PROGRESS_DB:
            return False
        was_cut, at.stage.cuts = at.stage.cuts > 0, 1
        return was_cut and done >= 2 * _PATIENCE_SHARE

    def _stage_done(self) -> float:
        stage, schedule = self._at.stage, self._stages[self._at.stage.index]
        return min(1, max(stage.step / schedule.steps, stage.seconds / (60 * schedule.minutes)))

    def _collect(self, losses: Tensor) -> None:
        ranks.average([losses])
        self._at.stage.loss_sum += losses.item()
        losses.zero_()
        if not math.isfinite(self._at.stage.loss_sum):
            raise ModelError(f"Training diverged by step {self._at.step:,}: restart it with another seed.")

    def _validate(self, schedule: Schedule, done: float) -> None:
        at, stage, start = self._at, self._at.stage, time.perf_counter()
        score, loss = self._score(), stage.loss_sum / stage.loss_count
        if schedule.adversarial:
            better = done >= 0.5 and (score > at.best_score or not stage.has_best)
        else:
            better = score > at.best_score
        if better:
            at.best_score, self._best, stage.has_best = score, self._snapshot(), True
        if schedule.decay == "plateau":
            stage.stalled = 0 if loss < stage.lowest_loss * (1 - 1e-4) else stage.stalled + 1
            stage.lowest_loss = min(loss, stage.lowest_loss)
            if stage.stalled > schedule.patience:
                stage.cuts, stage.stalled = stage.cuts + 1, 0
        stage.validated, stage.loss_sum, stage.loss_count = int(done * schedule.validations), 0, 0
        overall = (stage.index + done) / len(self._stages)
        at.history.append(Progress(at.step, overall, at.seconds, loss, score, stage.index))
        self._report(at.history[-1])
        self._task.network.train()
        stage.validating_s += ranks.largest([time.perf_counter() - start], self._device)[0]

    def _score(self) -> float:
        network = self._task.network.eval()
        ranks.copy_from_first(network.buffers())
        with torch.no_grad():
            score = self._task.validate()
        return ranks.largest([-math.inf if math.isnan(score) else score], self._device)[0]

    def _snapshot(self) -> dict[str, Tensor]:
        state = self._task.network.state_dict()
        return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()}

    def _save(self) -> None:
        if self._checkpoint and ranks.rank() == 0:
            best = {f"best/{name}": tensor for name, tensor in self._best.items()}
            self._checkpoint.save(self._at, dict(self._stepper.state()) | best)
