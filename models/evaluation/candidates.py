"""The methods and models in a comparison."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncomb.models.errors import ModelError
from uncomb.models.evaluation.cases import ImagePair, is_calibrated, regions_of
from uncomb.models.restoration.registry import METHODS
from uncomb.models.runtime.model_file import ModelFile, damaged, shipped_path

TRUTH = "GT"
RAW = "raw"
MAPPED_RAW = "raw, mapped"
BLUR = "blur"
CLASSICAL = ("gaussian", "triangular", "map", "kriging")
"""These need a calibration. `BLUR` stands in for them where there is none."""


@dataclass(frozen=True)
class Candidate:
    label: str
    method: str
    path: Path | None = None
    """None for a method that has no weights."""
    seen: frozenset[str] = frozenset()
    """The regions that it trained or validated on."""
    budget: str = ""
    """How long it trained, in words."""
    level: int | None = None
    """The only light level that it is scored on. Entrants for different levels share a label."""

    seen_levels: frozenset[int] = frozenset()

    @property
    def needs_mapping(self) -> bool:
        """A model that learned from pairs has the GT's brightness already."""
        return self.label != RAW and not self.seen

    @classmethod
    def of_model(cls, label: str, path: Path, level: int | None = None) -> "Candidate":
        model = ModelFile.load(path)
        try:
            seen, levels = (
                frozenset(model.record.get("data", {}).get(key, ())) for key in ("regions", "levels")
            )
            budget = _budget(model.record.get("settings", {}))
        except (AttributeError, TypeError, ValueError) as error:
            raise damaged(path) from error
        return cls(label, model.method, path, seen, budget, level, levels)


def baselines(cases: Iterable[ImagePair]) -> list[Candidate]:
    calibrated = is_calibrated(cases)
    return [Candidate(name, name) for name in (RAW, MAPPED_RAW, *(CLASSICAL if calibrated else [BLUR]))]


def line_up(cases: Sequence[ImagePair], methods: Iterable[str], models: Iterable[Path]) -> list[Candidate]:
    """The baselines, then shipped networks by name, then model files. Each has a label of its own."""
    candidates = baselines(cases)
    for method in dict.fromkeys(methods):
        if method not in METHODS:
            raise ModelError(f"There is no method called {method}: choose {', '.join(METHODS)}.")
        if method not in CLASSICAL:
            candidates.append(Candidate.of_model(f"{method}, shipped", shipped_path(method)))
        elif not any(candidate.method == method for candidate in candidates):
            raise ModelError(f"{method} needs a calibration: import the pairs again with --bundle.")
    for path in dict.fromkeys(models):
        label, copy = path.stem, 1
        while label in (TRUTH, BLUR, *CLASSICAL, *(candidate.label for candidate in candidates)):
            copy += 1
            label = f"{path.stem} ({copy})"
        candidates.append(Candidate.of_model(label, path))
    return candidates


def require_unseen(candidates: Iterable[Candidate], cases: Sequence[ImagePair]) -> None:
    for candidate in candidates:
        if names := list(
            {case.region: case.name for case in cases if case.region in candidate.seen}.values()
        ):
            raise ModelError(
                f"{candidate.label} was trained on {len(names)} of the {len(regions_of(cases))} test "
                f"regions, such as {names[0]}, which would flatter it: train it again on this dataset, or "
                "score it on new regions."
            )


def _budget(settings: dict[str, Any]) -> str:
    parts = {"seconds": "{:,.0f} s", "steps": "{:,} steps", "device": "{}"}
    return ", ".join(form.format(settings[name]) for name, form in parts.items() if name in settings)
