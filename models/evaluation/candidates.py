"""The methods and models in a comparison."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncomb.models.errors import ModelError
from uncomb.models.evaluation.pairs import ImagePair, is_calibrated, regions_of
from uncomb.models.restoration.registry import REGISTRY, find_method
from uncomb.models.runtime.model_file import ModelFile, damaged, shipped_path

TRUTH = "GT"
RAW = "raw"
MAPPED_RAW = "raw, mapped"
BLUR = "blur"
"""Plain smoothing stands in for the classical methods where there is no calibration."""


@dataclass(frozen=True)
class Candidate:
    """A method or a model file that is scored."""

    label: str
    method: str
    path: Path | None = None
    """None for a method that has no weights."""
    seen: frozenset[str] = frozenset()
    """The regions that it trained or validated on."""
    budget: str = ""
    """How long it trained, in words."""
    level: int | None = None
    """The only light level that it is scored on. Candidates for different levels share a label."""
    seen_levels: frozenset[int] = frozenset()
    """The light levels that it trained or validated on."""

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


def shipped_label(method: str) -> str:
    """Returns what tables call a network with the weights that come with Uncomb."""
    return f"{method}, shipped"


def classical_methods() -> list[str]:
    """Returns the names of the methods that have no weights, with the best last."""
    return [name for name in reversed(REGISTRY) if not REGISTRY[name].is_network]


def baselines(pairs: Iterable[ImagePair]) -> list[Candidate]:
    """Returns the raw frame and the classical methods that the pairs allow."""
    calibrated = is_calibrated(pairs)
    return [
        Candidate(name, name) for name in (RAW, MAPPED_RAW, *(classical_methods() if calibrated else [BLUR]))
    ]


def line_up(pairs: Sequence[ImagePair], methods: Iterable[str], models: Iterable[Path]) -> list[Candidate]:
    """Returns the baselines, then the named networks, then the model files, each with a unique label."""
    candidates = baselines(pairs)
    for method in dict.fromkeys(methods):
        if find_method(method).is_network:
            candidates.append(Candidate.of_model(shipped_label(method), shipped_path(method)))
        elif not any(candidate.method == method for candidate in candidates):
            raise ModelError(f"{method} needs a calibration: import the pairs again with --bundle.")
    for path in dict.fromkeys(models):
        label, copy = path.stem, 1
        while label in (TRUTH, BLUR, *classical_methods(), *(candidate.label for candidate in candidates)):
            copy += 1
            label = f"{path.stem} ({copy})"
        candidates.append(Candidate.of_model(label, path))
    return candidates


def require_unseen(candidates: Iterable[Candidate], pairs: Sequence[ImagePair]) -> None:
    """Raises ModelError if a candidate trained or validated on a region of these pairs."""
    for candidate in candidates:
        if names := list(
            {pair.region: pair.name for pair in pairs if pair.region in candidate.seen}.values()
        ):
            raise ModelError(
                f"{candidate.label} was trained on {len(names)} of the {len(regions_of(pairs))} test "
                f"regions, such as {names[0]}, which would flatter it: train it again on this dataset, or "
                "score it on new regions."
            )


def _budget(settings: dict[str, Any]) -> str:
    parts = {"seconds": "{:,.0f} s", "steps": "{:,} steps", "device": "{}"}
    return ", ".join(form.format(settings[name]) for name, form in parts.items() if name in settings)
