"""Motion blur: for how much of each step the camera is exposed, learned from how the blur varies.

Vectors are complex numbers, x + iy. A blur's direction and length are its covariance's xx - yy + 2i xy, which
for two points at plus and minus d is d squared. A change of focus adds nothing to that.
"""

import numpy as np
from numpy.typing import NDArray

Steps = NDArray[np.complex128]
_LONGEST_STREAK = 1.3
"""In points. Two points further apart than twice this no longer stand for an even streak."""
_SHORTEST_STREAK = 0.25
"""In points. A shorter streak is not worth reading the canvas twice for."""
_FULL_EXPOSURE = 1 / 12
"""The variance of an even streak of unit length."""
_SEEN_OF_BLUR = 0.42
"""A frame shows this much of an error in its streak, since the canvas and the flow absorb the rest."""
_MEMORY = 0.99
_LEAST_COUNT = 5
"""Each frame gives two numbers, and it takes three frames before their scatter says how far to trust them."""
_LEAST_ERROR = 0.03
"""In square points: no frame's blur is measured better than this."""


class MotionBlur:
    """Regresses each frame's blur, less the canvas's, on the squares of the steps before and after it."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, 3))
        self._count = 0.0
        self._shares = np.zeros(2)
        self._pending: tuple[complex, complex, complex] | None = None

    @property
    def share(self) -> float:
        """The share of a frame's period for which the camera is exposed, or 0 until the blur shows it."""
        return float(np.sqrt(self._shares.sum() / _FULL_EXPOSURE))

    def streaks(self, steps: Steps) -> Steps:
        """Returns half of each frame's streak, from the (frames, 2) steps before and after it, in points."""
        streaks = np.sqrt((steps**2 * self._shares).sum(axis=1))
        lengths = np.abs(streaks)
        return np.asarray(
            streaks * (lengths > _SHORTEST_STREAK) * _LONGEST_STREAK / lengths.clip(_LONGEST_STREAK)
        )

    def learn(self, blur: complex, step: complex, earlier: Steps) -> None:
        """Takes a frame's measured `blur` beyond its modelled streak, and its `step` from the last frame.

        `earlier` holds the steps before and after each frame of the canvas.
        """
        if self._pending:
            measured, before, after = self._pending
            row = np.array([before, step**2 - after, measured])
            self._sums = _MEMORY * self._sums + np.outer(row, row.conj()).real
            self._count = _MEMORY * self._count + 2
        before, after = np.mean(np.square(earlier), axis=0)
        squares = self.streaks(np.vstack([[step, step], earlier])) ** 2
        modelled = squares[0] - squares[1:].mean()
        self._pending = complex(blur / _SEEN_OF_BLUR + modelled), step**2 - before, after
        self._solve()

    def interrupt(self) -> None:
        """Notes that tracking was lost, so that the next step does not follow the last."""
        self._pending = None

    def _solve(self) -> None:
        normal, pulls = self._sums[:2, :2] + 1e-2 * np.eye(2), self._sums[:2, 2]
        inverse = np.linalg.inv(normal)
        shares = inverse @ pulls
        variance = max(self._sums[2, 2] - shares @ pulls, 0) / max(self._count - 3, 0.1) + _LEAST_ERROR**2
        total, error = shares.sum(), np.sqrt(variance * inverse.sum())
        # Blur that is not there would be sharpened into ringing, so it must stand well above its error.
        is_measured = total > 0 and self._count > _LEAST_COUNT
        believed = min(max(total - 3 * error**2 / total, 0), _FULL_EXPOSURE) if is_measured else 0
        shares = np.maximum(shares, 1e-12)
        self._shares = believed * shares / shares.sum()
