"""From what the user asks for to the stages of training."""

import math
from dataclasses import dataclass, replace

from uncomb.models.errors import ModelError
from uncomb.models.restoration.registry import TRAINABLE
from uncomb.models.training.schedule import Schedule

PRESETS = {
    "quick": "2 minutes for corenet and 10 for the others, unless you set a time",
    "paper": "Shao's 50 + 50 epochs in batches of 128; the paper's networks then need a GPU",
}
PAPER_BETA = 0.15
"""For lens tissue. The paper has 0.6 for histology."""
PAPER_BATCH = 128
PAPER_EPOCHS = 100
_PATCH_PIXELS = 40 * 40
_CORENET_ADVERSARIAL = 0.01
"""At the paper's beta. CoreNet's loss is near 1, a hundred times a whitened patch's."""


@dataclass(frozen=True)
class Recipe:
    method: str = "corenet"
    preset: str = "quick"
    minutes: float | None = None
    """The time that the steps may take. Reading the data and checking the result come on top."""
    seed: int = 0
    device: str = "auto"
    steps: int | None = None
    """In place of the preset's length. Unlike a time, it makes a run repeat exactly on a processor."""
    adversarial: bool = False
    """Gives corenet the adversarial stage that garnn always has."""
    beta: float = PAPER_BETA
    """On the paper's scale, where the content loss is a sum over a patch."""
    pretrained: bool = True
    """Whether corenet starts from the shipped weights."""

    def __post_init__(self) -> None:
        if self.method not in TRAINABLE:
            raise ModelError(f"{self.method} cannot be trained: choose {', '.join(TRAINABLE)}.")
        if self.preset not in PRESETS:
            raise ModelError(f"There is no preset called {self.preset}: choose {' or '.join(PRESETS)}.")
        for name in ("minutes", "steps", "beta"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ModelError(f"The {name} cannot be {value}: give a number above zero.")
        if not 0 <= self.seed < 2**32:
            raise ModelError(f"The seed cannot be {self.seed}: give a whole number from 0 to {2**32 - 1}.")
        if self.adversarial and self.method not in ("corenet", "garnn"):
            raise ModelError(f"{self.method} has no adversarial stage: choose garnn or corenet for one.")

    def batch(self, on_processor: bool) -> int:
        if self.preset == "paper" or not on_processor:
            return PAPER_BATCH
        # A processor gets through so few patches that many small steps go further.
        return 16 if self.method == "corenet" else 8

    def stages(self, epoch_steps: int) -> list[Schedule]:
        corenet, paper = self.method == "corenet", self.preset == "paper"
        steps = self.steps or (PAPER_EPOCHS * epoch_steps if paper else 10**12)
        minutes = self.minutes or (math.inf if paper or self.steps else 2 if corenet else 10)
        rate = {"corenet": 2e-3 if self.pretrained else 4e-3, "red30": 1e-4 if paper else 5e-4}.get(
            self.method, 1e-3
        )
        validations = PAPER_EPOCHS if paper and not (self.steps or self.minutes) else 20
        # Validating one of the paper's networks costs as much as several steps.
        validations = min(validations, max(2, steps // 10))
        whole = Schedule(steps, minutes, rate, validations, self.seed, warm_up_steps=20, graph=True)
        if not (self.adversarial or self.method == "garnn"):
            return [whole]
        half = replace(whole, steps=-(-steps // 2), minutes=minutes / 2, validations=validations // 2)
        weight = _CORENET_ADVERSARIAL * self.beta / PAPER_BETA if corenet else self.beta / _PATCH_PIXELS
        return [half, replace(half, learning_rate=rate / 10 if paper else rate / 3, adversarial=weight)]
