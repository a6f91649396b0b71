"""One record for each restoration method. To add a method, write its module and add its record here.

Records name their code as "module:attribute", so that `--help` can list them without importing it.
"""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from uncomb.models.errors import ModelError

DEFAULT_METHOD = "corenet"
FALLBACK_METHOD = "kriging"
"""Stands in for a method that fails. It needs no model file and no GPU."""
UNENHANCED_METHOD = "triangular"
"""What Unenhanced shows. It cannot overshoot: every pixel lies within the range of the cores around it."""
SMOOTHING = "plain smoothing"
"""What provenance calls a picture that was only blurred, with no calibration."""


@dataclass(frozen=True)
class TrainingDefaults:
    """How a network learns from a dataset's pairs."""

    adapter: str
    """Names the method's `TrainingAdapter`."""
    learning_rate: float
    """Adam's peak rate from random weights."""
    quick_minutes: float = 10
    """The length of a run with the quick preset."""
    cpu_batch: int = 8
    """A CPU gets through so few patches that many small steps go further than the paper's large ones."""
    tuning_rate: float | None = None
    """The rate from the shipped weights, for a network that starts from them."""
    paper_rate: float | None = None
    """The rate with the paper's preset, where it differs."""
    adversarial: Literal["never", "optional", "always"] = "never"
    """Whether a second stage trains the network against a critic."""
    critic_weight: float = 1 / 40**2
    """Multiplies beta. The paper's content loss is a sum over a 40 x 40 patch, and ours is a mean."""


@dataclass(frozen=True)
class Method:
    """A way to turn a raw frame into a picture."""

    name: str
    """What users type, and files store."""
    title: str
    """A plain name for clinicians."""
    description: str
    loader: str
    """Names a function from a `MethodSetup` to a `Reconstructor`."""
    needs_calibration: bool = True
    needs_gpu: bool = False
    """Whether a frame takes seconds without one."""
    is_basic: bool = False
    """Whether it is only a baseline for tables, which galleries and default studies leave out."""
    network: str | None = None
    """Names the torch module of a method that has weights. They ship as `weights/<name>.safetensors`."""
    training: TrainingDefaults | None = None

    @property
    def is_network(self) -> bool:
        """Whether it has weights, and so could show what the cores did not measure."""
        return self.network is not None


_HERE = "uncomb.models.restoration"
_ADAPTERS = "uncomb.models.training.bundle"
_PAPER_LOADER = f"{_HERE}.paper.restorer:PaperReconstructor"
_PAPER_ADAPTER = f"{_ADAPTERS}.paper_adapter:PaperAdapter"

# The methods that suit any bundle come first, best first.
_METHODS = (
    Method(
        "corenet",
        "Sharpest",
        "Kriging, sharpened and denoised by a small network",
        f"{_HERE}.corenet_loader:load_corenet",
        network=f"{_HERE}.corenet.network:CoreNet",
        training=TrainingDefaults(
            f"{_ADAPTERS}.corenet_adapter:CoreNetAdapter",
            learning_rate=4e-3,
            quick_minutes=2,
            cpu_batch=16,
            tuning_rate=2e-3,
            adversarial="optional",
            # Its loss is near 1, a hundred times a whitened patch's.
            critic_weight=0.01 / 0.15,
        ),
    ),
    Method(
        "kriging",
        "Sharp, no network",
        "The best linear estimate from the nearest cores, which undoes their blur",
        f"{_HERE}.on_cores:load_kriging",
    ),
    Method(
        "map",
        "Slow estimate",
        "Shao's iterative estimate with a smoothness prior; slow",
        f"{_HERE}.map:load_map",
    ),
    Method(
        "triangular",
        "As measured",
        "Linear interpolation between three cores; cannot overshoot",
        f"{_HERE}.on_cores:load_triangular",
        is_basic=True,
    ),
    Method(
        "gaussian",
        "Smoothest",
        "A flat-fielded Gaussian filter; the smoothest",
        f"{_HERE}.on_cores:load_gaussian",
        is_basic=True,
    ),
    Method(
        "grnn",
        "Learned for one probe",
        "Shao's 17-layer network; learns one probe, and needs a GPU for video",
        _PAPER_LOADER,
        needs_calibration=False,
        needs_gpu=True,
        network=f"{_HERE}.paper.networks:Generator",
        training=TrainingDefaults(_PAPER_ADAPTER, learning_rate=1e-3),
    ),
    Method(
        "garnn",
        "Learned, may invent texture",
        "GRNN with adversarial training, which looks sharper and may invent texture",
        _PAPER_LOADER,
        needs_calibration=False,
        needs_gpu=True,
        network=f"{_HERE}.paper.networks:Generator",
        training=TrainingDefaults(_PAPER_ADAPTER, learning_rate=1e-3, adversarial="always"),
    ),
    Method(
        "red30",
        "Learned, deep network",
        "A 30-layer encoder-decoder; learns one probe, and needs a GPU for video",
        _PAPER_LOADER,
        needs_calibration=False,
        needs_gpu=True,
        network=f"{_HERE}.paper.networks:Red30",
        training=TrainingDefaults(_PAPER_ADAPTER, learning_rate=5e-4, paper_rate=1e-4),
    ),
)
REGISTRY = {method.name: method for method in _METHODS}


def find_method(name: str) -> Method:
    """Returns the record of the method with this name, or raises ModelError with the choices."""
    if name not in REGISTRY:
        raise ModelError(f"There is no method called {name}: choose {', '.join(REGISTRY)} or a model file.")
    return REGISTRY[name]


def trainable_methods() -> dict[str, TrainingDefaults]:
    """Returns the training defaults of each method that can be trained, by its name."""
    return {name: method.training for name, method in REGISTRY.items() if method.training}


def method_name(method: str | PathLike[str]) -> str:
    """Returns what provenance calls a method: its own name, or its model file's name without the folder."""
    return Path(method).name
