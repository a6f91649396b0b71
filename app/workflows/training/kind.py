"""What a kind of training job offers, is asked and gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.monitor import Monitor

LEAST_GAIN_DB = 0.1
"""A model that gains less is not recommended: another seed, or other test data, would move it as much."""


@dataclass(frozen=True)
class Request:
    """What the user asked to train, on which data, and where the model goes."""

    kind: str
    data: Path
    method: str
    output: Path
    preset: str = "quick"
    minutes: float | None = None
    seed: int = 0
    device: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    """Plain JSON, by `Option.name`. An option that is not set is missing."""


@dataclass(frozen=True)
class TrainingOutcome:
    """A trained model, with the verdict on it."""

    model: ModelFile
    verdict: str
    """One sentence on how good it is."""
    recommended: bool
    stopped: bool = False


@dataclass(frozen=True)
class Option:
    """A setting that only some kinds or methods of training have."""

    name: str
    title: str
    control: Literal["flag", "file"]
    """A flag's value is a bool, and a file's is its path as a str."""
    methods: tuple[str, ...] = ()
    """Those that it applies to; empty for all."""
    help: str = ""

    def applies_to(self, method: str) -> bool:
        return not self.methods or method in self.methods


@dataclass(frozen=True)
class Kind:
    """A family of networks that the Train page and the commands can train."""

    name: str
    """Its module's, in `kinds`."""
    title: str
    data_title: str
    methods: Mapping[str, str]
    presets: Mapping[str, str]
    """Like `methods`: each name with a line about it. The first is the default."""
    score_title: str
    """With its unit, which is dB."""
    run: Callable[[Request, Monitor], TrainingOutcome]
    page: str
    """The workspace that uses its models."""
    options: Sequence[Option] = ()
    describe: Callable[[Path], str] = lambda data: ""
    """A line about a folder of data. It raises UncombError if the folder is unfit."""
