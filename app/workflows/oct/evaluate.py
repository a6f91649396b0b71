"""Scoring OCT denoisers on unseen patients, and writing the report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from uncomb.app.storage.experiment_report import write_figures
from uncomb.app.storage.spreadsheet import write_csv
from uncomb.app.workflows.oct.catalogue import Scan, list_scans, split_scans
from uncomb.app.workflows.oct.evaluate_speckle import gallery_tile
from uncomb.app.workflows.oct.views import map_readable, read_clean, read_for_tuning, read_grey
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.figures import Gallery, Table
from uncomb.models.oct.classical import Filter
from uncomb.models.oct.inference import ScanClassifier, network_denoiser, shipped_denoiser
from uncomb.models.oct.levels import REMOVED_GAIN, removed
from uncomb.models.oct.methods import CLASSES, CLASSICAL, TITLES
from uncomb.models.oct.noise import estimate_noise
from uncomb.models.oct.protocol import CROP, SIDE, SIGMA
from uncomb.models.oct.scoring import CLEAN, Denoise, ScanComparison, ScanScore, run_trials, tuned
from uncomb.models.oct.tables import PAPERS, OctResults
from uncomb.models.oct.weights import SHIPPED_WHITE_NOISE, OctModel

_SHIPPED_TITLE = f"{TITLES['fast']}, shipped"


@dataclass(frozen=True, eq=False)
class OctEvaluation:
    """The scores of every method on the test scans, and the pictures for the report."""

    scans: list[Scan]
    scores: list[dict[str, ScanScore]]
    results: OctResults
    facts: dict[str, str]
    galleries: list[Gallery]

    def write(self, folder: Path) -> None:
        figures: list[Table | Gallery] = [*self.results.tables(), PAPERS, *self.galleries]
        write_figures(folder / "report.html", "OCT denoising", self.facts, figures)
        rows = [
            {"scan": scan.path.name, "class": CLASSES[scan.label], "method": method}
            | {key: value for key, value in asdict(score).items() if key != "predictions"}
            | {classifier: CLASSES[found] for classifier, found in score.predictions.items()}
            for scan, scores in zip(self.scans, self.scores, strict=True)
            for method, score in scores.items()
        ]
        write_csv(folder / "scores.csv", rows)


class OctEvaluator:
    """Loads every model at once, so that a wrong file is refused before any work."""

    def __init__(
        self,
        folder: Path,
        models: Iterable[Path] = (),
        classifiers: Iterable[Path] = (),
        device: str = "auto",
    ) -> None:
        shipped, own = OctModel.load(SHIPPED_WHITE_NOISE), [OctModel.load(path) for path in models]
        self._models = _named(own, lambda model: TITLES[model.method]) | {_SHIPPED_TITLE: shipped}
        self._denoisers = {
            name: shipped_denoiser(device)
            if model is shipped
            else network_denoiser(model.method, model.denoising_network(), device)
            for name, model in self._models.items()
        }
        scorers = _named([OctModel.load(path) for path in classifiers], self._describe_classifier)
        self._classifiers = {name: ScanClassifier(model, device) for name, model in scorers.items()}
        seen = {
            patient for model in (*self._models.values(), *scorers.values()) for patient in model.patients
        }
        splits = split_scans(list_scans(folder))
        unseen = [scan for scan in splits.test if scan.patient not in seen]
        self.left_out = len(splits.test) - len(unseen)
        self.unreadable: list[str] = []
        self._validation, self.scans = (
            [scan for scan, _ in map_readable(lambda *_: None, scans, self.unreadable.append)]
            for scans in (splits.validation, unseen)
        )
        if not self.scans:
            raise UncombError(
                f"The models have already seen every test patient in {folder}: give scans of other patients."
            )

    def run(self, on_scan: Callable[[], None] = lambda: None) -> OctEvaluation:
        tuning = read_for_tuning(self._validation)
        methods: dict[str, Denoise] = {}
        filters: dict[str, Filter] = {}
        for name in CLASSICAL:
            methods[TITLES[name]], filters[name] = tuned(name, tuning)
        methods |= {name: partial(each, white_level=1) for name, each in self._denoisers.items()}
        scores: list[dict[str, ScanScore]] = []
        shown: dict[int, tuple[Scan, ScanComparison]] = {}
        trials = run_trials(map(read_clean, self.scans), methods, self._classifiers)
        for scan, trial in zip(self.scans, trials, strict=True):
            scores.append(trial.scores)
            shown.setdefault(scan.label, (scan, trial))
            on_scan()
        results = OctResults(
            scores, [scan.label for scan in self.scans], [scan.patient for scan in self.scans]
        )
        examples = [shown[label] for label in sorted(shown)]
        galleries = [_with_added_noise(examples), self._as_they_come([scan for scan, _ in examples])]
        return OctEvaluation(self.scans, scores, results, self._facts(filters, len(tuning)), galleries)

    def _describe_classifier(self, classifier: OctModel) -> str:
        students = [name for name, model in self._models.items() if classifier.fingerprint in model.teachers]
        return f"Teacher of {' and '.join(students)}" if students else "Independent classifier"

    def _facts(self, filters: dict[str, Filter], tuned_on: int) -> dict[str, str]:
        patients = len({scan.patient for scan in self.scans})
        return {
            "Test scans": f"{len(self.scans):,} of {patients:,} patients whom no model has seen"
            + f"; {self.left_out:,} more were left out, since a model has seen their patient"
            * bool(self.left_out),
            **({"Unreadable": " ".join(self.unreadable)} if self.unreadable else {}),
            "Protocol": f"The central {CROP} px at {SIDE} px, with clipped Gaussian noise of sigma {SIGMA}",
            "Baselines": f"Told the noise level, and tuned on {tuned_on} validation scans: "
            + ", ".join(map(str, filters.values())),
            "Device": f"{self._denoisers[_SHIPPED_TITLE].device} for the networks, CPU for the baselines",
        } | {name: _budget(model) for name, model in self._models.items()}

    def _as_they_come(self, scans: Sequence[Scan]) -> Gallery:
        denoise, rows = self._denoisers[_SHIPPED_TITLE], {}
        for scan in scans:
            grey = read_grey(scan)
            usual, strong = (denoise(grey, strength, 1) for strength in (1, 2))
            rows[scan.path.name] = [
                gallery_tile(grey, f"noise level {estimate_noise(grey):.1%}"),
                gallery_tile(usual),
                gallery_tile(removed(grey, usual)),
                gallery_tile(strong),
            ]
        return Gallery(
            "Scans as they come",
            ["Scan", _SHIPPED_TITLE, f"Removed, {REMOVED_GAIN} times amplified", "At strength 2"],
            rows,
            "No noise was added. With their own speckle and no clean reference, these have no score.",
        )


def _named(models: Sequence[OctModel], title: Callable[[OctModel], str]) -> dict[str, OctModel]:
    """Returns the models by title, with the path added where titles collide."""
    titles = [title(model) for model in models]
    return {
        name if titles.count(name) == 1 else f"{name} ({model.path})": model
        for name, model in zip(titles, models, strict=True)
    }


def _budget(model: OctModel) -> str:
    stages, settings = [], model.file.record.get("settings")
    while settings:
        stages.append(
            "{steps:,} steps of {batch} at semantic weight {semantic_weight:g}".format_map(settings)
        )
        settings = settings["started_from"]
    return ", then ".join(reversed(stages))


def _with_added_noise(examples: Sequence[tuple[Scan, ScanComparison]]) -> Gallery:
    rows = {
        scan.path.name: [
            gallery_tile(image, "" if name == CLEAN else f"{trial.scores[name].psnr_db:.1f} dB")
            for name, image in trial.images.items()
        ]
        for scan, trial in examples
    }
    return Gallery(
        "With added noise", list(examples[0][1].images), rows, "The first test scan of each class."
    )
