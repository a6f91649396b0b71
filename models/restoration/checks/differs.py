"""Whether a picture shows what the cores measured.

A network or fusion may add detail finer than the cores, but any patch of a few cores must keep its
brightness. So the picture is read where the cores are, and compared with their values patch by patch.
"""

import numpy as np
from scipy.sparse import csr_array

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import CoreReader, to_places, to_planes
from uncomb.models.registration.filters import blur, erode, shrink_mask
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.method import CoreReading
from uncomb.models.restoration.restored import PictureWarning, WarningKind

TOLERANCE = 0.15
"""The largest error of a patch, as a share of the field's contrast. An honest network stays under half."""
_CELL_PITCHES = 1.3
_PATCH_SIGMA_CELLS = 0.8
"""With the cell's size, this makes a patch of about a dozen cores."""
_RIM_CELLS = 3
"""Every method guesses at the rim, where a point has cores on one side only."""
_LEAST_CONTRAST = 0.4
"""As a share of the field's peak, since an even field's range is only its noise."""
_LEAST_RANGE = 0.08
"""As a share of the white level, for the same reason in the dark."""
_NEAR_WHITE, _BRIGHT = 0.9, 0.6
"""A patch above these shares of the white level and of the field's peak is left to the saturation check."""
_LEAST_PATCHES = 16


class DiffersCheck:
    """Compares pictures with their frames' cores, for one calibration."""

    def __init__(self, bundle: Bundle) -> None:
        self._cell_px = max(1, round(_CELL_PITCHES * bundle.pitch_px))
        self._reader = CoreReader(bundle.pitch_px)
        self._windows = self._reader.windows(to_places(bundle.centres), bundle.shape)
        inside = erode(shrink_mask(bundle.mask, self._cell_px), _RIM_CELLS)
        self._shape = inside.shape
        columns, rows = (bundle.centres // self._cell_px).astype(int).T
        cells = np.ravel_multi_index((rows, columns), self._shape, mode="clip")
        ones = np.ones(bundle.cores, np.float32)
        self._binning = csr_array((ones, (cells, np.arange(bundle.cores))), (inside.size, bundle.cores))
        density = self._spread(ones)
        # A patch of dead cores measured nothing to compare with.
        self._patches = np.flatnonzero(inside.ravel() & (density > 0.3 * density[cells].mean()))
        self._scales = 1 / density[self._patches]

    def __call__(self, picture: Image, cores: CoreReading) -> PictureWarning | None:
        """Returns a warning with boxes around the patches that disagree, or None."""
        errors = self.errors(picture, cores)
        if not errors.max(initial=0) > TOLERANCE:
            return None
        marked = np.zeros(self._shape, np.bool_)
        marked.flat[self._patches[errors > TOLERANCE]] = True
        return PictureWarning(
            WarningKind.DIFFERS,
            boxes_around(~erode(~marked, 1) & erode(np.ones_like(marked), 1), self._cell_px, picture.shape),
            "The picture shows something that the cores did not measure: compare it with kriging.",
        )

    def errors(self, picture: Image, cores: CoreReading) -> Floats:
        """Returns each patch's error, as a share of the field's contrast.

        A gain and an offset are allowed for, since a model may have learned another camera's brightness.
        """
        white, ceiling = cores.located.levels.white, cores.located.levels.ceiling
        at_cores = self._reader.read(to_planes(picture), self._windows)
        values = cores.values * cores.located.layout.peak[:, None]
        # A dim core's value can pass the white level once it is flat-fielded, where the picture has to stop.
        if values.max() > ceiling:
            values = np.where(at_cores > _NEAR_WHITE * ceiling, np.minimum(values, ceiling), values)
        shown, measured = self._in_patches(at_cores), self._in_patches(values)
        peak = measured.max(initial=0)
        usable = (np.maximum(shown, measured) < _NEAR_WHITE * white) | (measured < _BRIGHT * peak)
        count = np.count_nonzero(usable)
        if count < _LEAST_PATCHES:
            return np.zeros_like(measured)
        contrast = max(peak - measured.min(), _LEAST_CONTRAST * peak, _LEAST_RANGE * white)
        weights = usable.astype(np.float32)
        shown, measured = ((each - _dot(each, weights) / count) * weights for each in (shown, measured))
        gain = max(0.0, _dot(shown, measured) / max(_dot(shown, shown), 1e-12))
        return np.asarray(np.abs(gain * shown - measured) / contrast, np.float32)

    def _in_patches(self, values: Floats) -> Floats:
        grey = values[0] if len(values) == 1 else values.mean(axis=0)
        return np.asarray(self._spread(grey).take(self._patches) * self._scales)

    def _spread(self, values: Floats) -> Floats:
        return blur((self._binning @ values).reshape(self._shape), _PATCH_SIGMA_CELLS).ravel()


def _dot(first: Floats, second: Floats) -> float:
    """Avoids BLAS, whose threads take far longer to wake on a busy machine than the sum does."""
    return float(np.einsum("i,i", first, second))
