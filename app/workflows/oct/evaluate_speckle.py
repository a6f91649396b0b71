"""Scoring OCT denoisers on real speckle: a folder for each case, with a single scan and its average."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from uncomb.app.storage.experiment_report import write_figures
from uncomb.app.storage.images import list_images, natural_order, open_file
from uncomb.app.storage.spreadsheet import write_csv
from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.figures import Cell, Gallery, GalleryTile, Table
from uncomb.models.oct import survival
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.levels import as_grey
from uncomb.models.oct.methods import DEFAULT_METHOD, MOST_NEIGHBOURS, TITLES
from uncomb.models.oct.scoring import Denoise
from uncomb.models.oct.speckle_scoring import (
    SpeckleCase,
    SpeckleScore,
    score_case,
    tuned_baselines,
    with_neighbours,
)

WITH_NEIGHBOURS = ", with neighbours"
_MOST_CASES = 500
_TUNING_CASES, _SHOWN_CASES = 8, 4
_COLUMNS = {
    "PSNR, dB": "{:.2f}",
    "SSIM": "{:.3f}",
    "Clear focus": "{:.0%}",
    "Faint focus": "{:.0%}",
    "Cyst": "{:.0%}",
    "Edge slope": "{:.0%}",
}


@dataclass(frozen=True, eq=False)
class SpeckleEvaluation:
    """Each case's scores by method, and the pictures of the first few."""

    scores: dict[str, dict[str, SpeckleScore]]
    gallery: Gallery

    def means(self) -> dict[str, SpeckleScore]:
        """Returns each method's scores, averaged over the cases that had room for the lesions."""
        cases = list(self.scores.values())
        means = {
            name: np.ma.masked_invalid([astuple(case[name]) for case in cases]).mean(0) for name in cases[0]
        }
        return {name: SpeckleScore(*mean.filled(np.nan).tolist()) for name, mean in means.items()}

    def table(self) -> Table:
        rows = {
            name: [
                Cell(form.format(value)) for form, value in zip(_COLUMNS.values(), astuple(mean), strict=True)
            ]
            for name, mean in self.means().items()
        }
        note = (
            f"Foci of {survival.FOCUS_PX} px, at {survival.CLEAR:g} and {survival.FAINT:g} times the noise, "
            f"and cysts of {survival.CYST_PX} px were put into the scan alone. Shares are of the scan's."
        )
        return Table("Real speckle, against averaged scans", ["Method", *_COLUMNS], rows, note)

    def write(self, folder: Path) -> None:
        facts = {
            "Cases": str(len(self.scores)),
            "Baselines": "Tuned for PSNR on the cases that they are scored on",
        }
        write_figures(folder / "report.html", "OCT speckle", facts, [self.table(), self.gallery])
        rows = [
            {"case": case, "method": method} | asdict(score)
            for case, scores in self.scores.items()
            for method, score in scores.items()
        ]
        write_csv(folder / "scores.csv", rows)


def list_cases(folder: Path) -> list[Path]:
    """Lists the subfolders that hold an image named `average`. There are none among labelled scans."""
    cases = natural_order({path.parent for path in folder.glob("*/average.*")})
    if len(cases) > _MOST_CASES:
        raise UncombError(f"{folder} holds over {_MOST_CASES} cases: score them in several folders.")
    return cases


def read_case(folder: Path) -> SpeckleCase:
    """Reads the images `scan` and `average`, and any whose names begin with `near`."""
    paths = {path.stem.casefold(): path for path in list_images(folder)}
    if not {"scan", "average"} <= paths.keys():
        raise UncombError(f"{folder} lacks an image named scan or average: add it, or move the folder away.")
    near = [name for name in paths if name.startswith("near")][:MOST_NEIGHBOURS]
    files = [open_file(paths[name]) for name in ("scan", "average", *near)]
    scan, average, *neighbours = (as_grey(file.only_frame(), file.white_level) for file in files)
    if scan.shape != average.shape:
        raise UncombError(f"The scan and the average in {folder} differ in size: register them first.")
    return SpeckleCase(folder.name, scan, average, neighbours)


def evaluate_on_speckle(
    cases: Sequence[Path],
    models: Iterable[Path] = (),
    device: str = "auto",
    on_case: Callable[[], None] = lambda: None,
    baselines: bool = True,
) -> SpeckleEvaluation:
    """Scores the shipped denoiser and each model, alone and with neighbours if every case has some."""
    denoisers = {TITLES[DEFAULT_METHOD]: load_denoiser(DEFAULT_METHOD, device)}
    denoisers |= {str(path): load_denoiser(path, device) for path in models}
    have_neighbours = all(read_case(folder).neighbours for folder in cases)
    alone: dict[str, Denoise] = {"The scan itself": lambda scan: scan}
    if baselines:
        alone |= tuned_baselines([read_case(folder) for folder in cases[:: -(-len(cases) // _TUNING_CASES)]])
    scores = {}
    rows: dict[str, list[GalleryTile]] = {}
    for case in map(read_case, cases):
        methods = dict(alone)
        for name, denoiser in denoisers.items():
            methods[name] = partial(denoiser, white_level=1)
            if have_neighbours:
                methods[name + WITH_NEIGHBOURS] = with_neighbours(denoiser, case.neighbours)
        results = {name: score_case(case, denoise) for name, denoise in methods.items()}
        scores[case.name] = {name: score for name, (score, _) in results.items()}
        if len(rows) < _SHOWN_CASES:
            tiles = [gallery_tile(image, f"{score.psnr_db:.1f} dB") for score, image in results.values()]
            rows[case.name] = [*tiles, gallery_tile(case.average)]
        on_case()
    return SpeckleEvaluation(scores, Gallery("The first cases", [*methods, "Average"], rows))


def gallery_tile(image: Floats, caption: str = "") -> GalleryTile:
    """Makes a report's tile of a scan in 0..1."""
    return GalleryTile(np.rint(255 * image).astype(np.uint8), caption)
