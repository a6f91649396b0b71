"""The figures of Shao et al., Optics Letters 44, 1080 (2019), to print beside ours."""

from uncomb.models.evaluation.experiments import Experiment
from uncomb.models.evaluation.figures import Cell, Table
from uncomb.models.restoration.registry import trainable_methods

_NOTE = (
    "Measured on the authors' rig. Brightness alone moves their PSNR by 7 dB, so scores from another rig or "
    "a simulator cannot be set against these: compare the order of the methods."
)


def _table(title: str, columns: list[str], rows: dict[str, str]) -> Table:
    cells = {name: [Cell(text) for text in row.split(", ")] for name, row in rows.items()}
    return Table(f"Shao 2019, {title}", columns, cells, _NOTE)


PUBLISHED = {
    Experiment.METHODS: _table(
        "Table 1: lens tissue",
        ["Method", "PSNR, dB", "SSIM", "Opinion score"],
        {
            "raw": "19.4, 0.54, ",
            "map": "17.5, 0.80, 1.37",
            "red30": "31.8, 0.89, 3.38",
            "grnn": "31.7, 0.89, 3.32",
            "garnn": "31.4, 0.87, 3.80",
        },
    ),
    Experiment.LEVELS: _table(
        "Table 2: PSNR, dB",
        ["Training", "Level 1", "Level 2", "Level 3", "Level 4", "Mean"],
        {
            "garnn, all levels": "35.1, 32.4, 30.1, 28.1, 31.4",
            "garnn, level left out": "35.1, 32.1, 30.0, 27.7, 31.2",
        },
    ),
    Experiment.TYPES: _table(
        "Table 3: PSNR, dB / SSIM / opinion score",
        ["Method", "kidney", "liver", "tonsil (unseen)"],
        {
            "raw": "15.9 / 0.33, 16.6 / 0.34, 17.1 / 0.42",
            "map": "18.7 / 0.77 / 1.31, 18.6 / 0.77 / 1.23, 24.6 / 0.69 / 1.40",
            "red30": "30.1 / 0.83 / 2.93, 30.3 / 0.84 / 2.83, 25.7 / 0.72 / 2.55",
            "grnn": "30.0 / 0.83 / 2.95, 30.3 / 0.84 / 2.80, 25.7 / 0.72 / 2.59",
            "garnn": "29.8 / 0.82 / 3.81, 30.2 / 0.83 / 3.86, 25.5 / 0.72 / 3.07",
        },
    ),
}


def published_networks(experiment: Experiment) -> list[str]:
    """Returns the methods that the paper trained for an experiment, in the order of its table."""
    names = dict.fromkeys(row.partition(",")[0] for row in PUBLISHED[experiment].rows)
    return [name for name in names if name in trainable_methods()]
