"""From pairs to a model file."""

import hashlib
import pkgutil
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from functools import partial

import torch

from uncomb.models.errors import FrameMismatchError, ModelError, UncombError
from uncomb.models.evaluation.pairs import (
    ImagePair,
    Pixels,
    is_calibrated,
    regions_of,
    sample_types,
    spread,
)
from uncomb.models.restoration.registry import REGISTRY, trainable_methods
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.runtime.parallel import cores_available
from uncomb.models.training import ranks
from uncomb.models.training.bundle.adapter import TrainingAdapter, channels_of, planes_of
from uncomb.models.training.bundle.patches import Epochs, LayerStack, PatchCache
from uncomb.models.training.bundle.presets import Recipe
from uncomb.models.training.bundle.task import ExtraLoss, PatchTask
from uncomb.models.training.monitor import Monitor, TrainingPreview

__all__ = ["Recipe", "train_model"]

_CACHE_BYTES = 2**30
"""The paper's 316 pairs take 0.8 of this."""
_MOST_FITTING_PAIRS = 32
"""The brightness line has two terms a channel, so more pairs would only take longer."""
_MOST_VALIDATION_PAIRS = 32
"""Their patches stay in memory for the whole run."""
_GPU_VALIDATION_PATCHES = 512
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
    """Trains a network, and returns its model file with a record of the data, settings and scores.

    Args:
        recipe: The method and its settings.
        training: The pairs to learn from.
        validation: The pairs that choose the best weights. With none, training pairs do.
        monitor: Hears of the progress, may stop the run, and names the folder for checkpoints.
        classes: The class of each region, from 0, by its id.
        learn_extra_loss: Makes a loss to add to the network's own, such as the semantic one.
    """
    if not training:
        raise UncombError("There are no regions to train on: collect or import some.")
    device = choose_device(recipe.device)
    on_cpu = device == "cpu"
    if REGISTRY[recipe.method].needs_calibration and not is_calibrated([*training, *validation]):
        others = [name for name in trainable_methods() if not REGISTRY[name].needs_calibration]
        raise ModelError(
            f"{recipe.method} needs a calibration, and these pairs have none: import them again with "
            f"--bundle, or train {', '.join(others[:-1])} or {others[-1]}."
        )
    monitor.say("Reading the pairs")
    torch.manual_seed(recipe.seed)
    with closing(_read(spread(training, _MOST_FITTING_PAIRS), monitor)) as sample:
        adapter: TrainingAdapter = pkgutil.resolve_name(recipe.defaults.adapter)(recipe, sample, device)

    def stacks(pairs: Sequence[ImagePair], is_training: bool, watcher: Monitor) -> Iterator[list[LayerStack]]:
        for pair, pixels in _read(pairs, watcher):
            try:
                yield adapter.stacks(pair, pixels, (classes or {}).get(pair.region, 0), is_training)
            except FrameMismatchError as error:
                raise UncombError(f"{pair.name}, level {pair.level}, cannot be used. {error}") from error

    def new_cache(size_bytes: int, window: int, stride: int) -> PatchCache:
        return PatchCache(adapter.layers, size_bytes // (2 * adapter.layers), window, stride, device)

    watcher = monitor
    batch = -(-recipe.batch(on_cpu) // ranks.count()) * ranks.count()
    epochs = Epochs(
        new_cache(_CACHE_BYTES, adapter.window, adapter.stride),
        lambda chosen: stacks([training[index] for index in chosen], True, watcher),
        len(training),
        batch,
        recipe.seed,
    )
    held_out = spread(validation or training, _MOST_VALIDATION_PAIRS)
    checking = new_cache(_CACHE_BYTES // 2, adapter.validation_window, adapter.validation_window // 2)
    for channels in stacks(held_out, False, monitor):
        checking.add(channels)
    # From here on the loop decides when to stop, so that it can save first.
    watcher = Monitor()
    if not (epochs.windows and checking.count):
        raise UncombError("The two cameras share too small a field to cut patches from: use larger frames.")
    patches = adapter.cpu_validation_patches if on_cpu else _GPU_VALIDATION_PATCHES
    task = PatchTask(adapter, epochs, checking, patches, critic_width=adapter.critic_width)
    if learn_extra_loss:
        task.extra_loss = learn_extra_loss(task)
    everything = [*training, *validation]
    identity = repr(([(pair.region, pair.level) for pair in everything], batch, recipe.pretrained, classes))
    shown = max(held_out, key=lambda pair: pair.level)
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
        "levels": sorted({pair.level for pair in everything}),
        "sample_types": sample_types(everything),
        "simulated": any(pair.simulated for pair in everything),
        "calibrations": sorted({pair.bundle.fingerprint for pair in everything if pair.bundle}),
        "pairs": len(training),
        "patches": epochs.windows,
    }
    if recipe.starts_from_shipped:
        data["started_from"] = ModelFile.load(shipped_path(recipe.method)).record.get("data", {})
    settings = asdict(recipe) | {
        "device": describe_device(device),
        "processes": ranks.count(),
        "batch": batch,
        "steps": trained.steps,
        "seconds": round(trained.seconds, 1),
        "stopped": trained.stopped,
        "gave_up": trained.gave_up,
        "extra_loss": learn_extra_loss is not None,
    }
    scores = {
        "first_validation_db": round(trained.first_score, 3),
        "validation_db": round(trained.score, 3),
        "history": [[round(point.seconds, 2), round(point.score, 3)] for point in trained.history],
    }
    model.record.update(data=data, settings=settings, scores=scores)
    return model


def _read(pairs: Sequence[ImagePair], monitor: Monitor) -> Generator[tuple[ImagePair, Pixels], None, None]:
    """Yields each pair with its pixels, reading a few ahead on other threads."""
    threads = min(cores_available(), 4)
    with ThreadPoolExecutor(threads, "uncomb-pairs") as pool:
        ahead: deque[Future[Pixels]] = deque(pool.submit(pair.read) for pair in pairs[:threads])
        for index, pair in enumerate(pairs, threads):
            monitor.require_going()
            ahead.extend(pool.submit(later.read) for later in pairs[index : index + 1])
            yield pair, ahead.popleft().result()


def _preview(adapter: TrainingAdapter, pair: ImagePair, pixels: Pixels) -> TrainingPreview:
    crop, channels = pixels.middle(_PREVIEW_PX), channels_of(pixels)
    before, truth = (
        planes_of(image[crop], white_level, channels)[channels // 2]
        for image, white_level in ((pixels.fb, pixels.fb_white_level), (pixels.gt, pixels.gt_white_level))
    )
    return TrainingPreview(before, adapter.picture(pair, pixels, crop), truth)
