"""The ways to make a calibration, and its file."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import MISSING, fields
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from uncomb.models.arrays import MAX_PIXELS, Image
from uncomb.models.atomic import atomic_path
from uncomb.models.bundle.background import calibrate_with_background
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import BlackSource, calibrate
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.errors import CalibrationError, is_wrong_call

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


class Bundle(CalibratedBundle):
    """A calibration: where a bundle's cores fall on the sensor and how they respond."""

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
        return cls.of(calibrate_with_background(flat, dark, white_level, bayer, background))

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

        return cls.of(calibrate_from_frames(frames, white_level, bayer))

    @classmethod
    def of(cls, calibrated: CalibratedBundle) -> "Bundle":
        """Returns what a step of calibration made as a `Bundle`, which shares its arrays."""
        return cls(**{each.name: getattr(calibrated, each.name) for each in fields(calibrated)})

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
                if is_wrong_call(error):
                    raise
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
