"""A calibrated bundle, and its file."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from uncomb.models.arrays import MAX_PIXELS, Doubles, Floats, Image, Indices, Mask
from uncomb.models.atomic import atomic_path
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibration import BlackSource, calibrate
from uncomb.models.bundle.neighbours import neighbour_pairs
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.errors import CalibrationError

FORMAT_VERSION = 2
_DAMAGE = (
    KeyError,
    ValueError,
    TypeError,
    EOFError,
    MemoryError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    """Where a bundle's cores fall on the sensor and how they respond. Readings are in the flat's counts."""

    centres: Doubles
    """(cores, 2): the working cores, as (x, y) in pixels."""
    dead_centres: Doubles
    """Cores that are left out: missing, nearly dark, or clipped in the flat."""
    flat_readings: Floats
    """(channels, cores), above the dark and the glow."""
    dark: Floats
    """(channels, height, width), or (channels, 1, 1) for a plain black level."""
    mask: Mask
    """(height, width): inside the outline."""
    peak: Floats
    """(channels,): the flat's typical core peak, at which an empty field is restored."""
    pitch_px: float
    flat_noise: float
    """The deviation of one reading."""
    flat_leak: float
    """What the flat's sharp spots add to an estimate of `flat_noise`, though they are not noise."""
    flat_grain: Floats
    """(cores,): the noise filter's response at each core of the flat, over its reading."""
    flat_match: float
    """The flat's own `honeycomb_match`."""
    white_level: float | None
    """The value at which the flat's pixels clip, if it is known."""
    flat_curvatures: Floats
    """(channels, cores): how far each spot peaks above its surroundings. Empty from a version 1 file."""
    black_source: BlackSource
    """How the flat's black level was found, and so how a frame's is."""
    glow_readings: Floats = field(default_factory=lambda: np.empty((1, 0), np.float32))
    """(channels, cores): the bundle's own light at the flat's light and exposure. Empty if none was taken."""
    glow_noise: float = 0.0
    """The deviation of one of those readings."""
    bayer: BayerPattern = BayerPattern.NONE
    """The order of the colours, if the camera's frames are raw mosaics."""
    hot_pixels: Indices = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """(pixels, 2), as (x, y): those that were mended in the flat, and so are in every frame."""
    flat_tops: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """(cores,): the `top_ratios` of hard-edged spots, or empty."""
    self_calibrated: bool = False
    """Whether the cores and gains come from frames of a scene, and not from a flat."""

    @classmethod
    def from_flat(
        cls,
        flat: Image,
        dark: Image | None = None,
        white_level: float | None = None,
        *,
        background: Image | None = None,
        bayer: str | None = None,
    ) -> "Bundle":
        """Calibrates from an image of an empty, lit field, and optionally one with the light off.

        Args:
            flat: (height, width) or (height, width, 3) in RGB order, of any numeric type.
            dark: A frame of the same size and settings, with the light off.
            white_level: The value at which the flat's pixels clip, such as 4095 for 12 bits.
            background: The bundle's own glow: a frame with no sample, at the flat's light and exposure.
            bayer: "RGGB", "BGGR", "GRBG" or "GBRG", if the frames are raw colour mosaics saved as grey.

        Raises:
            CalibrationError: The flat, the dark or the background is unfit. The message names the cause.
        """
        if background is None:
            return cls(**calibrate(flat, dark, white_level, bayer))
        # Finding the cores in the background takes a sampler, which is built on this class.
        from uncomb.models.bundle.background import calibrate_with_background

        return calibrate_with_background(flat, dark, white_level, bayer, background)

    @classmethod
    def from_frames(
        cls, frames: Iterable[Image], white_level: float | None = None, *, bayer: str | None = None
    ) -> "Bundle":
        """Calibrates with no flat, from one frame or more of any scene. Moving tissue gives the best gains.

        Args:
            frames: Frames in their order, each (height, width) or (height, width, 3), or one such frame.
                Those of another probe than the first are passed over.
            white_level: The value at which their pixels clip, such as 4095 for 12 bits.
            bayer: "RGGB", "BGGR", "GRBG" or "GBRG", if the frames are raw colour mosaics saved as grey.

        Raises:
            CalibrationError: The frames show no bundle.
        """
        from uncomb.models.bundle.self_calibration.calibration import calibrate_from_frames

        return calibrate_from_frames(frames, white_level, bayer)

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.shape[0], self.mask.shape[1]

    @property
    def channels(self) -> int:
        return len(self.peak)

    @property
    def cores(self) -> int:
        return len(self.centres)

    @property
    def dead_cores(self) -> int:
        return len(self.dead_centres)

    @property
    def gains(self) -> Floats:
        """(cores,): each core's light over the typical core's."""
        values = self.flat_readings.mean(axis=0)
        return np.asarray(values / np.median(values))

    @property
    def has_glow(self) -> bool:
        """Whether the calibration holds the bundle's own light, which is then taken out of each frame."""
        return bool(self.glow_readings.size)

    @property
    def lit_readings(self) -> Floats:
        """(channels, cores): the flat's readings above the dark, with the glow."""
        return self.flat_readings + self.glow_readings if self.has_glow else self.flat_readings

    @cached_property
    def pairs(self) -> Indices:
        """(pairs, 2): the indices of adjacent cores."""
        return neighbour_pairs(self.centres, self.pitch_px)

    @cached_property
    def black(self) -> float:
        """The mean reading in darkness."""
        return float(self.dark.mean())

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is the same for a calibration and its saved copies, and for no other."""
        return hashlib.sha256(self.centres.tobytes() + self.flat_readings.tobytes()).hexdigest()[:16]

    def __repr__(self) -> str:
        height, width = self.shape
        return f"<Bundle of {self.cores:,} cores, {self.pitch_px:.2f} px apart, on {width} x {height} px>"

    def save(self, path: str | PathLike[str]) -> None:
        stored: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        stored |= {"white_level": self.white_level or 0, "uncomb_bundle_version": FORMAT_VERSION}
        with atomic_path(Path(path)) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **stored)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Bundle":
        path = Path(path)
        if not path.is_file():
            raise CalibrationError(f"There is no calibration at {path}: make one with `uncomb calibrate`.")
        with path.open("rb") as file:
            try:
                bundle = cls._read(file)
            except _DAMAGE as error:
                raise CalibrationError(
                    f"{path.name} is damaged or is not a calibration: make one with `uncomb calibrate`."
                ) from error
        if bundle is None:
            raise CalibrationError(f"{path.name} was saved by a newer Uncomb: upgrade to open it.")
        return bundle

    @classmethod
    def _read(cls, file: BinaryIO) -> "Bundle | None":
        """Returns the file's calibration, or None if a newer version saved it."""
        with np.lib.npyio.NpzFile(file) as stored:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > 16 * MAX_PIXELS:
                raise ValueError("too large")
            version = int(stored["uncomb_bundle_version"])
            if version > FORMAT_VERSION:
                return None
            arrays = _upgrade_version_1(dict(stored)) if version == 1 else stored
            # What has a default, such as a glow, need not be in the file.
            needed = [
                each.name
                for each in fields(cls)
                if each.name in arrays or (each.default is MISSING and each.default_factory is MISSING)
            ]
            return cls._from_arrays({name: arrays[name] for name in needed})

    @classmethod
    def _from_arrays(cls, stored: dict[str, Any]) -> "Bundle":
        """Raises ValueError unless the arrays agree in shape, since the kernels check no bounds."""
        kinds = {"centres": np.float64, "dead_centres": np.float64, "mask": np.bool_, "hot_pixels": np.int32}
        values: dict[str, Any] = {
            name: np.ascontiguousarray(array, kinds.get(name, np.float32)) if array.ndim else float(array)
            for name, array in stored.items()
        }
        finite = all(np.isfinite(value).all() for value in values.values())
        values["white_level"] = values["white_level"] or None
        values["black_source"] = BlackSource(values["black_source"])
        values["bayer"] = BayerPattern(values.get("bayer", BayerPattern.NONE))
        values["self_calibrated"] = bool(values.get("self_calibrated"))
        bundle = cls(**values)
        if not (
            finite
            and np.ndim(bundle.mask) == 2
            and min(bundle.shape) >= 32
            and bundle.mask.any()
            and 2 < bundle.pitch_px < 34
            and CoreReader(bundle.pitch_px).fits(bundle.shape)
            and np.shape(bundle.peak) in ((1,), (3,))
            and bundle.cores >= 50
            and bundle.centres.shape[1:] == (2,)
            and ((bundle.centres >= 0) & (bundle.centres < bundle.shape[::-1])).all()
            and np.shape(bundle.dead_centres)[1:] == (2,)
            and np.shape(bundle.flat_readings) == (bundle.channels, bundle.cores)
            and np.shape(bundle.flat_grain) == (bundle.cores,)
            and np.shape(bundle.flat_curvatures) in ((bundle.channels, bundle.cores), (bundle.channels, 0))
            and np.shape(bundle.hot_pixels)[1:] == (2,)
            and np.shape(bundle.flat_tops) in ((bundle.cores,), (0,))
            and np.ndim(bundle.glow_readings) == 2
            and (not bundle.has_glow or bundle.glow_readings.shape == bundle.flat_readings.shape)
            and (not bundle.bayer or bundle.channels == 3)
            and (bundle.flat_readings > 0).all()
            and (bundle.lit_readings > 0).all()
            and np.shape(bundle.dark) in ((bundle.channels, 1, 1), (bundle.channels, *bundle.shape))
        ):
            raise ValueError("inconsistent")
        return bundle


def _upgrade_version_1(arrays: dict[str, Any]) -> dict[str, Any]:
    """Adds what version 2 stores. A plain black level above zero can only have been read in the surround."""
    dark = arrays["dark"]
    source = BlackSource.SURROUND if dark.shape[1:] == (1, 1) and dark.any() else BlackSource.DARK
    return arrays | {"flat_curvatures": np.empty((len(dark), 0)), "black_source": np.array(source)}
