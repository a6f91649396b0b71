"""The matrix's two tables: the cases, and how each feature is reached by each route."""

from collections.abc import Sequence
from dataclasses import dataclass

from uncomb.app.bench import peer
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
"""For quick trials, for the slowest networks, and for jobs whose cost lies in the number of files."""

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
    python: Way
    cli: Way | None = None
    window: Way | None = None
    rival: "Feature | None" = None
    at_least: float | None = None
    """A target for the ratio to the rival."""
    warm_up: int = 1
    """As an Order's. The paper's networks have none: a step takes seconds, and the first takes no longer."""

    @property
    def ways(self) -> dict[str, Way]:
        routes = {"python": self.python, "cli": self.cli, "window": self.window}
        return {route: way for route, way in routes.items() if way}


def _eager(
    name: str, network: str, unit: str = "frame", source: str = "loop.tif", warm_up: int = 0
) -> Feature:
    return Feature(f"eager {name}", unit, Way(f"eager {network} @{source}"), warm_up=warm_up)


_PEER = Feature(
    peer.NAME,
    "frame",
    Way("peer_restore @loop.tif @flat.tif {pitch}"),
    Way("peer_script @stack.tif @flat.tif {pitch}"),
)
_GENERATOR = _eager("generator", "grnn")


def _restoring(choice: str) -> str:
    return f"uncomb restore @stack.tif --bundle @bundle.npz {choice} --device cpu -o out"


def _method(
    name: str, python: Sequence[Case], others: Sequence[Case], at_least: float | None = None
) -> Feature:
    return Feature(
        name,
        "frame",
        Way(f"restore {name} @loop.tif @bundle.npz", python),
        Way(_restoring(f"--method {name}"), others, PROGRESS),
        Way(f"show @rig.toml {name}", others),
        _PEER,
        at_least,
    )


def _network(name: str, eager: Feature, python: Sequence[Case], others: Sequence[Case]) -> Feature:
    return Feature(
        name,
        "frame",
        Way(f"restore @{name}.safetensors @loop.tif @bundle.npz", python),
        Way(_restoring(f"--model @{name}.safetensors"), others, PROGRESS),
        Way(f"show @rig.toml @{name}.safetensors", others),
        eager,
        at_least=1,
        warm_up=0,
    )


def _export(format_: str, others: Sequence[Case]) -> Feature:
    return Feature(
        f"export-{format_}",
        "frame",
        Way(f"export @clip {format_}"),
        Way(f"uncomb export @clip --format {format_} --device cpu -o out", others, PROGRESS),
        Way(f"export @rig.toml @clip {format_}", others, _RENDERED),
        warm_up=2,
    )


FEATURES = [
    Feature(
        "calibrate",
        "flat",
        Way("calibrate @flat.tif", EVERY),
        Way("uncomb calibrate @flat.tif -o bundle.npz", step=SAVED_BUNDLE),
        Way("calibrate @rig.toml @flat.tif"),
        rival=Feature(f"{peer.NAME} calibrate", "flat", Way("peer_calibrate @flat.tif {pitch}")),
        at_least=1,
    ),
    _method("corenet", EVERY, [*SPREAD, EVERY[-1]], at_least=1),
    _method("kriging", EVERY, SPREAD, at_least=2),
    _method("triangular", SPREAD, USUAL, at_least=2),
    _method("gaussian", SPREAD, USUAL),
    _method("map", SPREAD, USUAL),
    _network("grnn", _GENERATOR, SPREAD, SMALLEST),
    _network("garnn", _GENERATOR, SMALLEST, [TINY]),
    _network("red30", _eager("red30", "red30"), SMALLEST, [TINY]),
    Feature(
        "fusion",
        "frame",
        Way("fuse @loop.tif @bundle.npz"),
        Way(_restoring(f"--fuse {_FUSED_FRAMES}"), step=PROGRESS),
        Way("show @rig.toml corenet fusion"),
        rival=_PEER,
        warm_up=_FUSED_FRAMES,
    ),
    Feature(
        "mosaic",
        "frame",
        Way("mosaic @loop.tif @bundle.npz"),
        Way("uncomb mosaic @stack.tif --bundle @bundle.npz --fuse 1 --device cpu -o out", step=PROGRESS),
        Way("show @rig.toml corenet mosaic"),
        rival=Feature(f"{peer.NAME} mosaic", "frame", Way("peer_mosaic @loop.tif @flat.tif {pitch}")),
        warm_up=3,
    ),
    Feature(
        "align",
        "pair",
        Way("align @fb @gt @bundle.npz"),
        Way("uncomb align @fb/0.tif @gt/0.tif --bundle @bundle.npz", step=_REGISTERED),
        Way("align @pair_rig.toml"),
        warm_up=2,
    ),
    Feature(
        "collect",
        "region",
        Way("collect", USUAL, SAVED_REGION, has_one_case=True),
        Way("uncomb collect --dataset dataset --regions 1000", USUAL, SAVED_REGION, has_one_case=True),
        Way("collect -", USUAL, SAVED_REGION, has_one_case=True),
    ),
    Feature(
        "import",
        "pair",
        Way("import_pairs @fb @gt @bundle.npz", step=SAVED_REGION),
        Way("uncomb dataset import @fb @gt --bundle @bundle.npz --dataset dataset", step=SAVED_REGION),
    ),
    Feature(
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
    Feature(
        "oct",
        "scan",
        Way("denoise @scans.tif"),
        Way("uncomb oct denoise @scans.tif --device cpu -o out", step=PROGRESS),
        Way("browse_scans @rig.toml @scans.tif", USUAL),
        rival=_eager("ERFNet", "erfnet", "scan", "scans.tif", warm_up=1),
        at_least=2,
    ),
    Feature(
        "train",
        "step",
        Way("train @dataset corenet", step=TRAINING_STEP),
        Way("uncomb train @dataset --device cpu -o model.safetensors", USUAL, TRAINING_STEP),
        Way("train @rig.toml @dataset", USUAL),
        warm_up=3,
    ),
    Feature(
        "evaluate",
        "dataset",
        Way("evaluate @dataset", step=_EVALUATED),
        Way("uncomb evaluate @dataset --device cpu", SMALLEST, _EVALUATED),
        Way("evaluate @rig.toml @dataset", SMALLEST),
    ),
]
