"""What a trained paper network keeps in its model file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from uncomb.models.arrays import MAX_PIXELS, Image
from uncomb.models.restoration.paper.probe import ProbeSignature
from uncomb.models.restoration.paper.whitening import Line, Whitening
from uncomb.models.runtime.model_file import ModelFile

_WEIGHTS = "network."


@dataclass(frozen=True, eq=False)
class PaperModel:
    """The weights of one of the paper's networks, with what it learned of brightness and probes."""

    method: str
    weights: Mapping[str, Image]
    whitening: Sequence[Whitening]
    """One for each channel."""
    white_level: float
    """The FB camera's, in training."""
    probes: Sequence[ProbeSignature]
    """Those that it is tied to."""

    def to_file(self) -> ModelFile:
        tensors = {_WEIGHTS + name: array for name, array in self.weights.items()}
        for index, probe in enumerate(self.probes):
            tensors[f"probe.{index}.pattern"] = probe.pattern.astype(np.float16)
            if probe.field is not None:
                tensors[f"probe.{index}.field"] = np.packbits(probe.field)
        record = {
            "white_level": self.white_level,
            "whitening": {"lines": [asdict(channel) for channel in self.whitening]},
            "probes": [{"shape": p.shape, "pitch_px": p.pitch_px, "corner": p.corner} for p in self.probes],
        }
        return ModelFile(self.method, tensors, record)

    @classmethod
    def from_file(cls, file: ModelFile) -> "PaperModel":
        """Raises KeyError, TypeError or ValueError if the file is not what `to_file` made."""
        weights = {
            n.removeprefix(_WEIGHTS): array for n, array in file.tensors.items() if n.startswith(_WEIGHTS)
        }
        whitening = [
            Whitening(_line(channel["mean"]), _line(channel["deviation"]))
            for channel in file.record["whitening"]["lines"]
        ]
        probes = [_probe(index, fields, file.tensors) for index, fields in enumerate(file.record["probes"])]
        white_level = float(file.record["white_level"])
        if len(whitening) not in (1, 3) or not white_level > 0:
            raise ValueError("inconsistent")
        return cls(file.method, weights, whitening, white_level, probes)


def _line(fields: dict[str, Any]) -> Line:
    line = Line(**{name: float(value) for name, value in fields.items()})
    if not (line.lowest > 0 and np.isfinite(line.at(line.lowest))):
        raise ValueError("inconsistent")
    return line


def _probe(index: int, fields: dict[str, Any], tensors: Mapping[str, Image]) -> ProbeSignature:
    (height, width), (top, left) = map(int, fields["shape"]), map(int, fields["corner"])
    pattern, pitch_px = tensors[f"probe.{index}.pattern"].astype(np.float32), float(fields["pitch_px"])
    rows, columns = pattern.shape
    inside = 0 <= top < top + rows <= height and 0 <= left < left + columns <= width
    if not (inside and 1 < pitch_px < 100 and height * width <= MAX_PIXELS):
        raise ValueError("inconsistent")
    field = tensors.get(f"probe.{index}.field")
    if field is not None:
        field = np.unpackbits(field)[: height * width].reshape(height, width).astype(np.bool_)
    return ProbeSignature((height, width), pitch_px, (top, left), pattern, field)
