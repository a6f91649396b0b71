"""The GT's brightness, which a CoreNet learns when it is fine-tuned on a rig's pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uncomb.models.arrays import Doubles, Floats


@dataclass(frozen=True, eq=False)
class LearnedBrightness:
    """GT = gain x restored + offset, for each channel, as shares of each camera's white level."""

    gain: Doubles
    offset: Doubles
    white_level: float
    """The FB camera's, in training."""

    def to_record(self) -> dict[str, Any]:
        return {"gain": self.gain.tolist(), "offset": self.offset.tolist(), "white_level": self.white_level}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "LearnedBrightness":
        """Raises KeyError, TypeError or ValueError for a damaged record."""
        gain, offset = np.array([record["gain"], record["offset"]], np.float64)
        if gain.shape not in ((1,), (3,)) or not (np.isfinite(gain + offset) & (gain > 0)).all():
            raise ValueError("inconsistent")
        return cls(gain, offset, float(record["white_level"]))

    def apply(self, values: Floats, peak: Floats, white_level: float) -> tuple[Floats, Floats]:
        """Returns (channels, cores) values and a (channels,) peak, whose product is as bright as the GT."""
        gain, offset = (
            terms if len(terms) == len(peak) else terms.mean() for terms in (self.gain, self.offset)
        )
        peak = (peak * gain).astype(np.float32)
        return values + (offset * white_level / peak).astype(np.float32)[:, None], peak
