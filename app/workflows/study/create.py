"""Making a study from a dataset's test regions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.durable import atomic_folder, is_vacant
from uncomb.app.storage.study import Design, Key, PictureOrigin, StudyError, StudyFolder, Trial, new_name
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.models.evaluation.candidates import BLUR, line_up
from uncomb.models.evaluation.pairs import ImagePair, is_calibrated, type_key
from uncomb.models.evaluation.runner import Report, Runner
from uncomb.models.evaluation.scoring import to_bytes, viewing_white
from uncomb.models.restoration.registry import REGISTRY


def create_study(
    dataset: Path,
    folder: Path,
    methods: Sequence[str] = (),
    models: Sequence[Path] = (),
    pairs: int = 24,
    device: str = "auto",
    report: Report = lambda *_: None,
) -> Design:
    """Restores up to `pairs` test pairs by each method and model, and saves them under random names."""
    if not is_vacant(folder):
        raise StudyError(f"{folder} already holds files: give a new or empty folder.")
    splits = splits_of(open_dataset(dataset))
    if not methods and is_calibrated(splits["test"]):
        methods = [name for name, each in REGISTRY.items() if each.needs_calibration and not each.is_basic]
    candidates = [
        candidate
        for candidate in line_up(splits["test"], methods, models)
        if candidate.path or candidate.method in (*methods, BLUR)
    ]
    if len(candidates) < 2:
        raise StudyError("A study compares at least two methods: add a --method or a --model.")
    runner, trials, origins = Runner(candidates, splits, device), [], {}
    with atomic_folder(folder) as partial:
        study = StudyFolder(partial)
        for pair, pixels, results in runner.run(_spread(splits["test"])[:pairs], report):
            reference = new_name()
            images = {reference: pixels.truth}
            for result in results:
                images[name := new_name()] = result.image
                origins[name] = PictureOrigin(
                    method=result.candidate.label,
                    region=pair.region,
                    name=pair.name,
                    sample_type=type_key(pair.sample_type),
                    level=pair.level,
                )
            white = viewing_white(images[reference][pixels.mask])
            # Sorted by their random names, so that the files' dates do not follow the methods.
            for name in sorted(images):
                picture = to_bytes(images[name], white)
                picture[~pixels.mask] = 0
                study.write_picture(name, picture)
            trials.append(Trial(reference=reference, results=sorted(images.keys() - {reference})))
        design = Design(id=new_name(), trials=trials)
        simulated = any(pair.simulated for pair in splits["test"])
        study.write_design(design, Key(dataset=dataset.resolve().name, simulated=simulated, origins=origins))
    return design


def _spread(pairs: Sequence[ImagePair]) -> list[ImagePair]:
    """Reordered so that any first few cover the sample types, regions and light levels evenly."""
    types: dict[str, dict[str, list[ImagePair]]] = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        types[type_key(pair.sample_type)][pair.region].append(pair)
    queues = []
    for regions in types.values():
        turned = [own[i % len(own) :] + own[: i % len(own)] for i, own in enumerate(regions.values())]
        queues.append(_take_turns(turned))
    return _take_turns(queues)


def _take_turns(queues: Sequence[Sequence[ImagePair]]) -> list[ImagePair]:
    return [pair for turn in zip_longest(*queues) for pair in turn if pair is not None]
