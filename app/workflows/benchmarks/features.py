"""The matrix's two tables: the cases, and how each feature is reached by each route."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from uncomb.app.workflows.benchmarks.inputs import Case

EVERY = [
    Case(512, 512, 10_000),
    Case(512, 512, 10_000, colour=True),
    Case(800, 800, 30_000),
    Case(800, 800, 30_000, colour=True),
    Case(1280, 960, 30_000),
    Case(1280, 960, 30_000, colour=True),
    Case(2448, 2048, 30_000),
    Case(2448, 2048, 100_000),
    Case(2448, 2048, 100_000, colour=True),
]
SPREAD = [EVERY[0], EVERY[2], EVERY[5], EVERY[7]]
"""Each frame size once, with mono and colour and the fewest and most cores among them."""
USUAL = [EVERY[2]]
SMALLEST = [EVERY[0]]
TINY = Case(256, 256, 2500)
"""For quick trials, and for jobs whose cost lies in the number of files."""

PROGRESS = "rich.progress:Progress.advance"
SAVED_REGION = "uncomb.app.storage.dataset:DatasetWriter.add_region"
SAVED_BUNDLE = "uncomb.models:Bundle.save"
TRAINING_STEP = "uncomb.models.training.step:Stepper.step"
_SAVED_FRAME = "uncomb.app.storage.clip.writer:ClipWriter.add"
_RENDERED = "uncomb.app.workflows.review.player:Player.render"
_REGISTERED = "uncomb.models.registration.registrar:Registrar.register"
_EVALUATED = "uncomb.models.evaluation.scoring:Evaluation.__init__"
_FUSED_FRAMES = 8


@dataclass(frozen=True)
class Way:
    job: str
    """A function of the route's module with its arguments. @name is an input, and {pitch} the case's."""
    cases: Sequence[Case] = tuple(SPREAD)
    """Unless others are asked for."""
    step: str = ""
    """As an Order's."""
    has_one_case: bool = False
    """It runs on the simulated rig, whose frames have one size."""


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    """What one step deals with."""
    ways: Mapping[str, Way]
    """By route."""
    rival: "Feature | None" = None
    at_least: float | None = None
    """A target for the ratio to the rival."""
    warm_up: int = 1
    needs_peer: bool = False


def _rival(name: str, python: Way, unit: str = "frame", **others: Way) -> Feature:
    return Feature(name, unit, {"python": python, **others}, needs_peer=name.startswith("PyFibreBundle"))


_PEER = _rival(
    "PyFibreBundle",
    Way("peer_restore @loop.tif @flat.tif {pitch}"),
    cli=Way("peer_script @stack.tif @flat.tif {pitch}"),
)


def _restoring(choice: str) -> str:
    return f"uncomb restore @stack.tif --bundle @bundle.npz {choice} --device cpu -o out"


def _method(
    name: str, python: Sequence[Case], others: Sequence[Case], at_least: float | None = None
) -> Feature:
    ways = {
        "python": Way(f"restore {name} @loop.tif @bundle.npz", python),
        "cli": Way(_restoring(f"--method {name}"), others, PROGRESS),
        "window": Way(f"show @rig.toml {name}", others),
    }
    return Feature(name, "frame", ways, _PEER, at_least)


def _network(name: str, eager: Feature, python: Sequence[Case]) -> Feature:
    ways = {
        "python": Way(f"restore @{name}.safetensors @loop.tif @bundle.npz", python),
        "cli": Way(_restoring(f"--model @{name}.safetensors"), SMALLEST, PROGRESS),
        "window": Way(f"show @rig.toml @{name}.safetensors", SMALLEST),
    }
    return Feature(name, "frame", ways, eager, at_least=1)


def _export(format_: str, cases: Sequence[Case]) -> Feature:
    ways = {
        "python": Way(f"export @clip {format_}"),
        "cli": Way(f"uncomb export @clip --format {format_} --device cpu -o out", cases, PROGRESS),
        "window": Way(f"export @rig.toml @clip {format_}", cases, _RENDERED),
    }
    return Feature(f"export-{format_}", "frame", ways, warm_up=2)


def _feature(name: str, unit: str, python: Way, cli: Way, window: Way | None, **details: object) -> Feature:
    ways = {"python": python, "cli": cli} | ({"window": window} if window else {})
    return Feature(name, unit, ways, **details)  # type: ignore[arg-type]


_GENERATOR = _rival("eager generator", Way("eager grnn @loop.tif"))
FEATURES = [
    _feature(
        "calibrate",
        "flat",
        Way("calibrate @flat.tif", EVERY),
        Way("uncomb calibrate @flat.tif -o bundle.npz", step=SAVED_BUNDLE),
        Way("calibrate @rig.toml @flat.tif"),
        rival=_rival("PyFibreBundle calibrate", Way("peer_calibrate @flat.tif {pitch}"), "flat"),
        at_least=1,
    ),
    _method("corenet", EVERY, EVERY, at_least=1),
    _method("kriging", EVERY, SPREAD, at_least=2),
    _method("triangular", SPREAD, USUAL, at_least=2),
    _method("gaussian", SPREAD, USUAL),
    _method("map", SPREAD, USUAL),
    _network("grnn", _GENERATOR, SPREAD),
    _network("garnn", _GENERATOR, SMALLEST),
    _network("red30", _rival("eager red30", Way("eager red30 @loop.tif")), SMALLEST),
    _feature(
        "fusion",
        "frame",
        Way("fuse @loop.tif @bundle.npz"),
        Way(_restoring(f"--fuse {_FUSED_FRAMES}"), step=PROGRESS),
        Way("show @rig.toml corenet fusion"),
        rival=_PEER,
        warm_up=_FUSED_FRAMES,
    ),
    _feature(
        "mosaic",
        "frame",
        Way("mosaic @loop.tif @bundle.npz"),
        Way("uncomb mosaic @stack.tif --bundle @bundle.npz --fuse 1 --device cpu -o out", step=PROGRESS),
        Way("show @rig.toml corenet mosaic"),
        rival=_rival("PyFibreBundle mosaic", Way("peer_mosaic @loop.tif @flat.tif {pitch}")),
        warm_up=3,
    ),
    _feature(
        "align",
        "pair",
        Way("align @fb @gt @bundle.npz"),
        Way("uncomb align @fb/0.tif @gt/0.tif --bundle @bundle.npz", step=_REGISTERED),
        Way("align @pair_rig.toml"),
        warm_up=2,
    ),
    _feature(
        "collect",
        "region",
        Way("collect", USUAL, SAVED_REGION, has_one_case=True),
        Way("uncomb collect --dataset dataset --regions 1000", USUAL, SAVED_REGION, has_one_case=True),
        Way("collect -", USUAL, SAVED_REGION, has_one_case=True),
    ),
    _feature(
        "import",
        "pair",
        Way("import_pairs @fb @gt @bundle.npz", step=SAVED_REGION),
        Way("uncomb dataset import @fb @gt --bundle @bundle.npz --dataset dataset", step=SAVED_REGION),
        None,
    ),
    _feature(
        "record",
        "frame",
        Way("record @loop.tif @bundle.npz", step=_SAVED_FRAME),
        Way("uncomb record --rig @rig.toml --seconds 600 -o clip", step=_SAVED_FRAME),
        Way("show @rig.toml corenet record"),
        warm_up=10,
    ),
    _export("dicom", SPREAD),
    _export("tiff", USUAL),
    _export("mp4", USUAL),
    _feature(
        "oct",
        "scan",
        Way("denoise @scans.tif"),
        Way("uncomb oct denoise @scans.tif --device cpu -o out", step=PROGRESS),
        Way("browse_scans @rig.toml @scans.tif", USUAL),
        rival=_rival("eager ERFNet", Way("eager erfnet @scans.tif"), "scan"),
        at_least=2,
    ),
    _feature(
        "train",
        "step",
        Way("train @dataset corenet", step=TRAINING_STEP),
        Way("uncomb train @dataset --device cpu -o model.safetensors", USUAL, TRAINING_STEP),
        Way("train @rig.toml @dataset", USUAL),
        warm_up=3,
    ),
    _feature(
        "evaluate",
        "dataset",
        Way("evaluate @dataset", step=_EVALUATED),
        Way("uncomb evaluate @dataset --device cpu", SMALLEST, _EVALUATED),
        Way("evaluate @rig.toml @dataset", SMALLEST),
    ),
]
