"""Training one OCT network from prepared scans."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from uncomb.models.errors import ModelError
from uncomb.models.oct.batches import Batches, Views
from uncomb.models.oct.methods import CLASSES, PRESETS, TITLES, TRAINABLE
from uncomb.models.oct.protocol import SEMANTIC_WEIGHT
from uncomb.models.oct.semantic import ClassifierTask, SemanticLoss
from uncomb.models.oct.tasks import AdaptiveTask, DenoiserTask
from uncomb.models.oct.weights import ARCHITECTURES, OctModel, pretrained_classifier
from uncomb.models.runtime.devices import describe_device
from uncomb.models.training.monitor import Monitor, TrainingPreview
from uncomb.models.training.muon import orthogonalise_gradients
from uncomb.models.training.schedule import Schedule, Trained

_EPOCHS = 100
_PAPER = Schedule(
    steps=0,
    learning_rate=1e-4,
    validations=_EPOCHS,
    decay="plateau",
    warm_up_steps=0,
    betas=(0.9, 0.999),
    weight_decay=1e-8,
    clip=None,
)
_QUICK = {
    "classifier": Schedule(600, learning_rate=2e-4, warm_up_steps=20),
    "dae": Schedule(5_000, learning_rate=3e-3),
    "sdae": Schedule(5_000, learning_rate=3e-3),
    "fast": Schedule(13_000, learning_rate=5e-4, warm_up_steps=100, betas=(0.0, 0.99), clip=None),
    "speckle": Schedule(2_500, learning_rate=2e-3, warm_up_steps=100, betas=(0.0, 0.99), clip=None),
}
"""The schedules that start from random weights. Those of `fast` and `speckle` are for Muon."""
_ADAPTING = replace(_QUICK["speckle"], learning_rate=2e-4)
_FINE_TUNING = Schedule(1_500, learning_rate=1e-4, validations=10, clip=0.3)
_QUICK_MINUTES = 10
_FAST_SEMANTIC_WEIGHT = 3e-5
"""Five times this already costs PSNR, and gains no F1 on validation scans."""


@dataclass(frozen=True)
class OctTrainingPlan:
    """What to train and how. A setting of None is the preset's own."""

    method: str
    preset: str = "quick"
    device: str = "cpu"
    seed: int = 0
    minutes: float | None = None
    steps: int | None = None
    learning_rate: float | None = None
    teacher: OctModel | None = None
    """The classifier of the semantic loss."""
    semantic_weight: float | None = None
    start: OctModel | None = None
    """A denoiser to fine-tune."""
    imagenet: Path | None = None

    def __post_init__(self) -> None:
        for kind, value, known in (("method", self.method, TRAINABLE), ("preset", self.preset, PRESETS)):
            if value not in known:
                raise ModelError(f"There is no OCT {kind} named {value}: choose one of {', '.join(known)}.")
        if self.method == "sdae" and not self.teacher:
            raise ModelError("sDAE learns from a classifier: train one first, and give it with --classifier.")
        if self.method in ("classifier", "dae", "speckle") and self.teacher:
            raise ModelError(f"{self.method} has no semantic loss: leave out the classifier, or train sdae.")
        if self.semantic_weight is not None and not (self.teacher and 0 < self.semantic_weight < math.inf):
            raise ModelError(
                "A semantic weight must be above 0 and needs a classifier: give both or neither."
            )
        if not all(number is None or 0 < number < math.inf for number in (self.minutes, self.learning_rate)):
            raise ModelError("The minutes and the learning rate must be above 0: correct or leave them out.")
        if self.method == "speckle" and self.preset == "paper":
            raise ModelError("The paper has no schedule for speckle: leave out the preset.")
        if self.imagenet and self.method != "classifier":
            raise ModelError("Only a classifier starts from ImageNet's weights: leave them out.")
        if self.start and (
            self.method == "classifier"
            or ARCHITECTURES[self.method] is not ARCHITECTURES.get(self.start.method)
        ):
            raise ModelError(
                f"{TITLES[self.method]} cannot start from {self.start.path.name}: "
                "only a denoiser can, from one of the same architecture."
            )

    @property
    def augments(self) -> bool:
        return self.preset != "paper"

    @property
    def optimiser(self) -> str:
        is_fresh_fast = (self.method, self.preset, self.start) == ("fast", "quick", None)
        return "muon" if is_fresh_fast or self.method == "speckle" else "adam"

    @property
    def weight(self) -> float:
        usual = _FAST_SEMANTIC_WEIGHT if self.method == "fast" else SEMANTIC_WEIGHT
        return (self.semantic_weight or usual) if self.teacher else 0

    @property
    def batch(self) -> int:
        if self.preset == "paper":
            return 64
        # The speckle network's examples are made on the CPU, which a larger batch would only wait for.
        return 8 if self.device == "cpu" or self.method == "speckle" else 32

    def schedule(self, steps_per_epoch: int) -> Schedule:
        if self.preset == "paper":
            base = replace(_PAPER, steps=_EPOCHS * steps_per_epoch)
        else:
            base = _QUICK[self.method]
            if self.start:
                base = _ADAPTING if self.method == "speckle" else _FINE_TUNING
            base = base if self.steps else replace(base, minutes=_QUICK_MINUTES)
        steps, minutes = self.steps or base.steps, self.minutes or base.minutes
        rate = self.learning_rate or base.learning_rate
        return replace(base, steps=steps, minutes=minutes, learning_rate=rate, seed=self.seed, graph=True)

    def identity(self, data: str) -> str:
        """Returns what a checkpoint must match for a run on the scans that `data` identifies to resume."""
        sources = [model.fingerprint for model in (self.teacher, self.start) if model]
        return f"{data} {self.method} {self.batch} {self.weight} {sources}"

    def settings(self, trained: Trained, batch: int, schedule: Schedule) -> dict[str, Any]:
        """Returns the settings of a finished run, for its model's record."""
        return {
            "preset": self.preset,
            "steps": trained.steps,
            "batch": batch,
            "seconds": round(trained.seconds, 1),
            "optimiser": self.optimiser,
            "learning_rate": schedule.learning_rate,
            "semantic_weight": self.weight,
            "seed": self.seed,
            "device": describe_device(self.device),
            "started_from": self.start and self.start.file.record.get("settings"),
        }


class OctTrainer:
    """Builds the networks at once, so that a wrong file is refused before any scan is read."""

    def __init__(self, plan: OctTrainingPlan) -> None:
        self._plan = plan
        torch.manual_seed(plan.seed)
        self._network: torch.nn.Module
        if plan.method == "classifier":
            self._network = pretrained_classifier(len(CLASSES), plan.imagenet)
        else:
            start = plan.start
            self._network = start.denoising_network() if start else ARCHITECTURES[plan.method]()
        teacher = plan.teacher
        self._semantic = SemanticLoss(teacher.classifier(), plan.device, plan.weight) if teacher else None

    def run(
        self, training: Views, validation: Views, monitor: Monitor, data: str
    ) -> tuple[Trained, dict[str, Any]]:
        """Trains, and also returns the settings to record. `data` identifies the scans, for resuming."""
        plan, device = self._plan, self._plan.device
        batches = Batches(training, plan.batch, device, plan.seed, plan.augments)
        held_out = Batches(validation, plan.batch, device)
        schedule = plan.schedule(batches.per_epoch)
        identity = plan.identity(data)
        if plan.method == "classifier":
            task = ClassifierTask(self._network, device, batches.draw, held_out, batches.feed)
            trained = monitor.train(task, [schedule], name="classifier", identity=identity)
        else:
            kind = AdaptiveTask if plan.method == "fast" else DenoiserTask
            denoising = kind(self._network, device, batches, held_out, self._semantic)
            if plan.optimiser == "muon":
                orthogonalise_gradients(denoising.network)
            trained = monitor.train(
                denoising,
                [schedule],
                name="denoiser",
                identity=identity,
                preview=lambda: TrainingPreview(*denoising.example()),
            )
        return trained, plan.settings(trained, batches.size, schedule)
