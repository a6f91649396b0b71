"""The matrix's table: how each feature is reached from Python, from the command line and in the window."""

from collections.abc import Sequence
from dataclasses import dataclass

from uncomb.app.bench import peer
from uncomb.app.bench.scenes import LARGE, SIZES, SMALL, TINY, USUAL, WIDE_COLOUR, FrameSize

SPREAD = (SMALL, USUAL, WIDE_COLOUR, LARGE)
"""Each frame size once, with mono and colour and the fewest and most cores among them."""

# The product's methods and functions whose return ends a step, in jobs that do not mark their own steps.
PROGRESS = "rich.progress:Progress.advance"
SAVED_REGION = "uncomb.app.storage.dataset:DatasetWriter.add_region"
TRAINING_STEP = "uncomb.models.training.step:Stepper.step"
_SAVED_BUNDLE = "uncomb.models:Bundle.save"
SAVED_FRAME = "uncomb.app.storage.clip.writer:ClipWriter.add"
_SAVED_STILL = "uncomb.app.workflows.still.save_still"
_RENDERED = "uncomb.app.workflows.review.player:Player.render"
_REGISTERED = "uncomb.models.registration.registrar:Registrar.register"
_EVALUATED = "uncomb.app.workflows.evaluate.compare.evaluate_dataset"
RESTORE = "uncomb restore --bundle @bundle.npz --device cpu -o out"
IMPORT = "uncomb dataset import @fb @gt --bundle @bundle.npz --dataset dataset"
MOSAIC = "uncomb mosaic @stack.tif --bundle @bundle.npz --device cpu -o out"
NO_FLAT = "uncomb restore @stack.tif --device cpu -o out"
STILL = f"{RESTORE} @stack.tif --still {{middle}}"
DEIDENTIFY = "uncomb deidentify @case --device cpu -o out"
DENOISE = "uncomb oct denoise @scans.tif --device cpu -o out"


@dataclass(frozen=True)
class Route:
    """How one route runs a feature."""

    job: str
    """A function of the route's jobs, then its arguments. `InputFiles.words` fills in the inputs."""
    sizes: Sequence[FrameSize] = SPREAD
    """The sizes that it runs at, unless others are asked for."""
    step: str = ""
    """The `ChildJob.step`."""


@dataclass(frozen=True)
class Feature:
    """A feature of the product or of a rival, with its routes."""

    name: str
    unit: str
    """What one step deals with."""
    python: Route | None
    cli: Route | None = None
    window: Route | None = None
    rival: "Feature | None" = None
    at_least: float | None = None
    """The target for its rate over the rival's."""
    warm_up: int = 1
    """The steps that are not sampled. The paper's networks have none, as a step takes them seconds."""


_PEER = Feature(
    peer.NAME,
    "frame",
    Route("peer_restore @loop.tif @flat.tif {pitch}"),
    Route("peer_script @stack.tif @flat.tif {pitch}"),
)
_GENERATOR = Feature("eager generator", "frame", Route("eager grnn @loop.tif"), warm_up=0)
_RED30 = Feature("eager red30", "frame", Route("eager red30 @loop.tif"), warm_up=0)


def _method(
    name: str,
    in_python: Sequence[FrameSize],
    elsewhere: Sequence[FrameSize],
    at_least: float | None = None,
    rival: Feature = _PEER,
) -> Feature:
    option, choice = ("--method", name) if rival is _PEER else ("--model", f"@{name}.safetensors")
    python = Route(f"restore {choice} @loop.tif @bundle.npz", in_python)
    cli = Route(f"{RESTORE} {option} {choice} @stack.tif", elsewhere, PROGRESS)
    window = Route(f"show @rig.toml {choice}", elsewhere)
    return Feature(name, "frame", python, cli, window, rival, at_least, rival.warm_up)


def _export(format_: str, in_window: Sequence[FrameSize]) -> Feature:
    cli = Route(f"uncomb export @clip --format {format_} --device cpu -o out", [USUAL], PROGRESS)
    window = Route(f"export @rig.toml @clip {format_}", in_window, _RENDERED)
    python = Route(f"export @clip {format_}", [USUAL])
    return Feature(f"export-{format_}", "frame", python, cli, window, warm_up=2)


FEATURES = [
    Feature(
        "calibrate",
        "flat",
        Route("calibrate @flat.tif"),
        Route("uncomb calibrate @flat.tif -o bundle.npz", [USUAL], _SAVED_BUNDLE),
        Route("calibrate @rig.toml @flat.tif", [USUAL, LARGE]),
        Feature(f"{peer.NAME} calibrate", "flat", Route("peer_calibrate @flat.tif {pitch}")),
        at_least=1,
    ),
    _method("corenet", SIZES, [*SPREAD, SIZES[-1]], at_least=1),
    _method("kriging", SIZES, [SMALL, USUAL], at_least=2),
    _method("triangular", [USUAL], [USUAL], at_least=2),
    _method("gaussian", [USUAL], [USUAL]),
    _method("map", SPREAD, [USUAL]),
    _method("grnn", SPREAD, [SMALL], at_least=1, rival=_GENERATOR),
    _method("garnn", [SMALL], [TINY], at_least=1, rival=_GENERATOR),
    _method("red30", [SMALL], [TINY], at_least=1, rival=_RED30),
    Feature(
        "fusion",
        "frame",
        Route("fuse @loop.tif @bundle.npz"),
        Route(f"{RESTORE} --fuse 8 @stack.tif", [USUAL], PROGRESS),
        Route("show @rig.toml corenet fusion"),
        _PEER,
        warm_up=8,
    ),
    Feature(
        "still",
        "still",
        Route("still @loop.tif @bundle.npz", [SMALL, USUAL]),
        Route(STILL, [USUAL], _SAVED_STILL),
        Route("still @rig.toml @clip", [USUAL]),
    ),
    Feature("no-flat", "calibration", Route("self_calibrate @loop.tif", [SMALL, USUAL])),
    Feature("no-flat-restore", "frame", None, Route(NO_FLAT, [USUAL], PROGRESS)),
    Feature("replug-search", "plug", Route("restore corenet @plugs.tif @bundle.npz")),
    Feature(
        "replug-restore",
        "frame",
        Route("restore corenet @turned.tif @bundle.npz", [SMALL, USUAL]),
        Route(f"{RESTORE} @turned.tif", [USUAL], PROGRESS),
    ),
    Feature(
        "mosaic",
        "frame",
        Route("mosaic @loop.tif @bundle.npz"),
        Route(f"{MOSAIC} --fuse 1", [USUAL], PROGRESS),
        Route("show @rig.toml corenet mosaic", [USUAL]),
        Feature(f"{peer.NAME} mosaic", "frame", Route("peer_mosaic @loop.tif @flat.tif {pitch}")),
        warm_up=3,
    ),
    Feature(
        "align",
        "pair",
        Route("align @fb @gt @bundle.npz"),
        Route("uncomb align @fb/0.tif @gt/0.tif --bundle @bundle.npz", [USUAL], _REGISTERED),
        Route("align @pair_rig.toml", [USUAL]),
        warm_up=2,
    ),
    Feature(
        "collect",
        "region",
        Route("collect", [USUAL], SAVED_REGION),
        Route("uncomb collect --dataset dataset --regions 1000", [USUAL], SAVED_REGION),
        Route("collect simulated", [USUAL], SAVED_REGION),
    ),
    Feature(
        "import",
        "pair",
        Route("import_pairs @fb @gt @bundle.npz", [USUAL], SAVED_REGION),
        Route(IMPORT, step=SAVED_REGION),
    ),
    Feature(
        "record",
        "frame",
        Route("record @loop.tif @bundle.npz", step=SAVED_FRAME),
        Route("uncomb record --rig @rig.toml --seconds 600 -o clip", [USUAL], SAVED_FRAME),
        Route("show @rig.toml corenet record", [USUAL, LARGE]),
        warm_up=10,
    ),
    _export("dicom", SPREAD),
    _export("tiff", [USUAL]),
    _export("mp4", [USUAL]),
    Feature(
        "deidentify",
        "frame",
        Route("deidentify @case", [USUAL]),
        Route(DEIDENTIFY, [USUAL], PROGRESS),
        warm_up=2,
    ),
    Feature(
        "oct",
        "scan",
        Route("denoise @scans.tif"),
        Route(f"{DENOISE} --neighbours 0", [USUAL], PROGRESS),
        rival=Feature("eager ERFNet", "scan", Route("eager erfnet @scans.tif")),
        at_least=2,
    ),
    Feature(
        "oct-neighbours",
        "scan",
        Route("denoise_with_neighbours @scans.tif", [SMALL, USUAL]),
        Route(DENOISE, [USUAL], PROGRESS),
        Route("browse_scans @rig.toml @scans.tif", [USUAL]),
    ),
    Feature(
        "train",
        "step",
        Route("train @dataset", step=TRAINING_STEP),
        Route("uncomb train @dataset --device cpu -o model.safetensors", [USUAL], TRAINING_STEP),
        Route("train @rig.toml @dataset", [USUAL]),
        warm_up=3,
    ),
    Feature(
        "evaluate",
        "dataset",
        Route("evaluate @dataset", [SMALL, USUAL], _EVALUATED),
        Route("uncomb evaluate @dataset --device cpu", [SMALL], _EVALUATED),
        Route("evaluate @rig.toml @dataset", [SMALL]),
    ),
]
