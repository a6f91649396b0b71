"""Everything that a run needs to go on, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from uncomb.models.atomic import atomic_path
from uncomb.models.errors import ModelError, is_wrong_call
from uncomb.models.training.schedule import Progress

FORMAT_VERSION = 1


@dataclass
class StagePosition:
    index: int = 0
    step: int = 0
    seconds: float = 0
    validating_s: float = 0
    validated: int = 0
    loss_sum: float = 0
    loss_count: int = 0
    lowest_loss: float = inf
    stalled: int = 0
    cuts: int = 0
    has_best: bool = False


@dataclass
class Position:
    first_score: float
    best_score: float
    step: int = 0
    seconds: float = 0
    stage: StagePosition = field(default_factory=StagePosition)
    history: list[Progress] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to resume."""

    path: Path
    identity: str = ""
    """Names the data and settings. A file that was saved under another identity is not resumed."""

    def save(self, position: Position, tensors: dict[str, Tensor]) -> None:
        header = {"version": FORMAT_VERSION, "identity": self.identity, "position": asdict(position)}
        plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
        with atomic_path(self.path) as partial:
            save_file(plain, partial, {"uncomb-checkpoint": json.dumps(header)})

    def load(self) -> tuple[Position, dict[str, Tensor]] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads(file.metadata()["uncomb-checkpoint"])
                # Cloned, so that nothing maps the file when the next checkpoint replaces it.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            fault = "was saved by a newer Uncomb" if header["version"] > FORMAT_VERSION else None
            if not fault and header["identity"] != self.identity:
                fault = "belongs to a run with other data or settings"
            if not fault:
                saved = header["position"]
                saved["stage"] = StagePosition(**saved["stage"])
                saved["history"] = [Progress(**point) for point in saved["history"]]
                return Position(**saved), tensors
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            if is_wrong_call(error):
                raise
            fault = "is damaged"
        raise ModelError(
            f"The checkpoint {self.path} {fault}: delete it to restart the run, or choose another output."
        )
