"""From pairs to a model file."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

import torch

from uncomb.models.errors import FrameMismatchError, ModelError, UncombError
from uncomb.models.evaluation.cases import (
    ImagePair,
    Pixels,
    is_calibrated,
    regions_of,
    sample_types,
    spread,
)
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.runtime.parallel import cores_available
from uncomb.models.training import ranks
from uncomb.models.training.bundle.adapter import TrainingAdapter, channels_of, planes_of
from uncomb.models.training.bundle.corenet_adapter import CoreNetAdapter
from uncomb.models.training.bundle.paper_adapter import PaperAdapter
from uncomb.models.training.bundle.patches import Epochs, LayerStack, PatchCache
from uncomb.models.training.bundle.presets import Recipe
from uncomb.models.training.bundle.task import ExtraLoss, PatchTask
from uncomb.models.training.monitor import Monitor, TrainingPreview

__all__ = ["Recipe", "train_model"]

_CACHE_BYTES = 2**30
"""The paper's 316 pairs take 0.8 of this."""
_MOST_FITTING_PAIRS = 32
_MOST_VALIDATION_PAIRS = 32
_PREVIEW_PX = 160


def train_model(
    recipe: Recipe,
    training: Sequence[ImagePair],
    validation: Sequence[ImagePair],
    monitor: Monitor = Monitor(),  # noqa: B008
    *,
    classes: Mapping[str, int] | None = None,
    learn_extra_loss: Callable[[PatchTask], ExtraLoss] | None = None,
) -> ModelFile:
    """With no validation pairs, it validates on training pairs. `classes` is by region id."""
    if not training:
        raise UncombError("There are no regions to train on: collect or import some.")
    device, corenet = choose_device(recipe.device), recipe.method == "corenet"
    on_processor = device == "cpu"
    if corenet and not is_calibrated([*training, *validation]):
        raise ModelError(
            "corenet needs a calibration, and these pairs have none: import them again with --bundle, "
            "or train grnn, garnn or red30."
        )
    monitor.say("Reading the pairs")
    torch.manual_seed(recipe.seed)
    adapter: TrainingAdapter
    if corenet:
        adapter = CoreNetAdapter(
            _read(spread(training, _MOST_FITTING_PAIRS), monitor), device, recipe.pretrained
        )
    else:
        adapter = PaperAdapter(recipe.method, training[0].read(), device)

    def stacks(cases: Sequence[ImagePair], is_training: bool, watcher: Monitor) -> Iterator[list[LayerStack]]:
        for case, pixels in _read(cases, watcher):
            try:
                yield adapter.stacks(case, pixels, (classes or {}).get(case.region, 0), is_training)
            except FrameMismatchError as error:
                raise UncombError(f"{case.name}, level {case.level}, cannot be used. {error}") from error

    def new_cache(size_bytes: int, window: int, stride: int) -> PatchCache:
        return PatchCache(adapter.layers, size_bytes // (2 * adapter.layers), window, stride, device)

    watcher = monitor
    batch = -(-recipe.batch(on_processor) // ranks.count()) * ranks.count()
    epochs = Epochs(
        new_cache(_CACHE_BYTES, adapter.window, adapter.stride),
        lambda chosen: stacks([training[index] for index in chosen], True, watcher),
        len(training),
        batch,
        recipe.seed,
    )
    held_out = spread(validation or training, _MOST_VALIDATION_PAIRS)
    checking = new_cache(_CACHE_BYTES // 2, adapter.validation_window, adapter.validation_window // 2)
    for pair in stacks(held_out, False, monitor):
        checking.add(pair)
    # From here on the loop decides when to stop, so that it can save first.
    watcher = Monitor()
    if not (epochs.windows and checking.count):
        raise UncombError("The two cameras share too small a field to cut patches from: use larger frames.")
    patches = (192 if corenet else 16) if on_processor else 512
    task = PatchTask(adapter, epochs, checking, patches, critic_width=16 if corenet else 64)
    if learn_extra_loss:
        task.extra_loss = learn_extra_loss(task)
    everything = [*training, *validation]
    identity = repr(([(case.region, case.level) for case in everything], batch, recipe.pretrained, classes))
    shown = max(held_out, key=lambda case: case.level)
    trained = monitor.train(
        task,
        recipe.stages(epochs.steps),
        recipe.method,
        hashlib.sha256(identity.encode()).hexdigest(),
        partial(_preview, adapter, shown, shown.read()),
    )
    model = adapter.to_file(trained.tensors)
    data = {
        "regions": sorted(regions_of(everything)),
        "validation_regions": sorted(regions_of(validation)),
        "levels": sorted({case.level for case in everything}),
        "sample_types": sample_types(everything),
        "simulated": any(case.simulated for case in everything),
        "calibrations": sorted({case.bundle.fingerprint for case in everything if case.bundle}),
        "pairs": len(training),
        "patches": epochs.windows,
    }
    if corenet and recipe.pretrained:
        data["started_from"] = ModelFile.load(shipped_path("corenet")).record.get("data", {})
    settings = asdict(recipe) | {
        "device": describe_device(device),
        "processes": ranks.count(),
        "batch": batch,
        "steps": trained.steps,
        "seconds": round(trained.seconds, 1),
        "stopped": trained.stopped,
        "extra_loss": learn_extra_loss is not None,
    }
    scores = {
        "first_validation_db": round(trained.first_score, 3),
        "validation_db": round(trained.score, 3),
        "history": [[round(point.seconds, 2), round(point.score, 3)] for point in trained.history],
    }
    model.record.update(data=data, settings=settings, scores=scores)
    return model


def _read(cases: Sequence[ImagePair], monitor: Monitor) -> Iterator[tuple[ImagePair, Pixels]]:
    """A few ahead, on other threads."""
    threads = min(cores_available(), 4)
    with ThreadPoolExecutor(threads, "uncomb-pairs") as pool:
        ahead: deque[Future[Pixels]] = deque(pool.submit(case.read) for case in cases[:threads])
        for index, case in enumerate(cases, threads):
            monitor.require_going()
            ahead.extend(pool.submit(later.read) for later in cases[index : index + 1])
            yield case, ahead.popleft().result()


def _preview(adapter: TrainingAdapter, case: ImagePair, pixels: Pixels) -> TrainingPreview:
    crop, channels = pixels.middle(_PREVIEW_PX), channels_of(pixels)
    before, truth = (
        planes_of(image[crop], white_level, channels)[channels // 2]
        for image, white_level in ((pixels.fb, pixels.fb_white_level), (pixels.gt, pixels.gt_white_level))
    )
    return TrainingPreview(before, adapter.picture(case, pixels, crop), truth)
