"""From what the user asks for to the stages of training."""

import math
from dataclasses import dataclass, replace

from uncomb.models.errors import ModelError
from uncomb.models.restoration.registry import DEFAULT_METHOD, TrainingDefaults, trainable_methods
from uncomb.models.training.schedule import Schedule

PRESETS = {
    "quick": "2 minutes for corenet and 10 for the others, unless you set a time",
    "paper": "Shao's 50 + 50 epochs in batches of 128; the paper's networks then need a GPU",
}
PAPER_BETA = 0.15
"""For lens tissue. The paper has 0.6 for histology."""
PAPER_BATCH = 128
PAPER_EPOCHS = 100
_VALIDATIONS = 20
"""Enough to draw a curve and to keep the best weights."""
_LEAST_STEPS_A_VALIDATION = 10
"""Validating one of the paper's networks costs as much as several steps."""


@dataclass(frozen=True)
class Recipe:
    """What to train, and for how long. It raises ModelError for a setting that cannot be used."""

    method: str = DEFAULT_METHOD
    preset: str = "quick"
    minutes: float | None = None
    """The time that the steps may take. Reading the data and checking the result come on top."""
    seed: int = 0
    device: str = "auto"
    steps: int | None = None
    """In place of the preset's length. Unlike a time, it makes a run repeat exactly on a CPU."""
    adversarial: bool = False
    """Gives corenet the adversarial stage that garnn always has."""
    beta: float = PAPER_BETA
    """On the paper's scale, where the content loss is a sum over a patch."""
    pretrained: bool = True
    """Whether corenet starts from the shipped weights."""
    optics: bool = True
    """Whether corenet measures the rig's optics, and learns on cores that are corrected for them."""

    def __post_init__(self) -> None:
        trainable = trainable_methods()
        if self.method not in trainable:
            raise ModelError(f"{self.method} cannot be trained: choose {', '.join(trainable)}.")
        if self.preset not in PRESETS:
            raise ModelError(f"There is no preset called {self.preset}: choose {' or '.join(PRESETS)}.")
        for name in ("minutes", "steps", "beta"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ModelError(f"The {name} cannot be {value}: give a number above zero.")
        if not 0 <= self.seed < 2**32:
            raise ModelError(f"The seed cannot be {self.seed}: give a whole number from 0 to {2**32 - 1}.")
        if self.adversarial and self.defaults.adversarial == "never":
            others = " or ".join(name for name, each in trainable.items() if each.adversarial != "never")
            raise ModelError(f"{self.method} has no adversarial stage: choose {others} for one.")

    @property
    def defaults(self) -> TrainingDefaults:
        """The method's own settings, from the registry."""
        return trainable_methods()[self.method]

    @property
    def starts_from_shipped(self) -> bool:
        """Whether training tunes the shipped weights, in place of random ones."""
        return self.pretrained and self.defaults.tuning_rate is not None

    def batch(self, on_cpu: bool) -> int:
        """Returns the number of patches in a step."""
        return self.defaults.cpu_batch if on_cpu and self.preset != "paper" else PAPER_BATCH

    def stages(self, epoch_steps: int) -> list[Schedule]:
        """Returns one schedule, or two with an adversarial stage, given the steps in an epoch."""
        defaults, paper = self.defaults, self.preset == "paper"
        steps = self.steps or (PAPER_EPOCHS * epoch_steps if paper else 10**12)
        minutes = self.minutes or (math.inf if paper or self.steps else defaults.quick_minutes)
        rate = (
            (self.pretrained and defaults.tuning_rate)
            or (paper and defaults.paper_rate)
            or defaults.learning_rate
        )
        validations = PAPER_EPOCHS if paper and not (self.steps or self.minutes) else _VALIDATIONS
        validations = min(validations, max(2, steps // _LEAST_STEPS_A_VALIDATION))
        whole = Schedule(steps, minutes, rate, validations, self.seed, warm_up_steps=20, graph=True)
        if not (self.adversarial or defaults.adversarial == "always"):
            return [replace(whole, gives_up=self.starts_from_shipped and not (paper or self.steps))]
        half = replace(whole, steps=-(-steps // 2), minutes=minutes / 2, validations=validations // 2)
        weight = self.beta * defaults.critic_weight
        return [half, replace(half, learning_rate=rate / 10 if paper else rate / 3, adversarial=weight)]


def as_option(setting: str, value: object) -> str:
    """Returns a field of `Recipe` and its value as they are typed in a command."""
    return {"pretrained": "--from-scratch", "optics": "--no-optics"}.get(setting, f"--{setting} {value}")
