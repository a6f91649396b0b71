"""Reading and writing features that a camera may lack, lock, refuse or ignore."""

import math
from contextlib import suppress
from typing import Any

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.link import Link, Span, brief, translated

FeatureValue = bool | int | float | str

_ROUNDING = 1e-3  # A camera keeps a float in fixed point, so 1 may read back as 0.9995.


def snap(value: float, span: Span) -> float:
    """Returns the nearest of low + k * step that lies within the limits."""
    value = min(max(value, span.low), span.high)
    if not span.step:
        return value
    most_steps = math.floor((span.high - span.low) / span.step + 1e-9)
    return min(span.low + min(round((value - span.low) / span.step), most_steps) * span.step, span.high)


class FeatureAccess:
    """One camera's features. Only `require` and `write` raise: to the rest, a faulty one is absent."""

    def __init__(self, link: Link) -> None:
        self._link = link
        # SWIG raises TypeError for a number that does not fit.
        self._errors: tuple[type[Exception], ...] = (*link.errors, TypeError, OverflowError)
        self.refusals: dict[str, str] = {}
        """A sentence for each feature whose last write the camera refused."""

    def read(self, name: str) -> Any:
        """Returns a feature's value, or None if the camera gives none."""
        with suppress(*self._errors):
            if self._link.readable(name):
                return self._link.get(name)
        return None

    def first(self, names: tuple[str, ...]) -> str | None:
        """Returns the first of these features that has a value."""
        return next((name for name in names if self.read(name) is not None), None)

    def span(self, name: str) -> Span | None:
        with suppress(*self._errors):
            if self._link.readable(name):
                return self._link.span(name)
        return None

    def options(self, name: str) -> tuple[str, ...]:
        with suppress(*self._errors):
            if self._link.readable(name):
                return self._link.options(name)
        return ()

    def differs(self, name: str, value: FeatureValue) -> bool:
        """Tells whether the camera has this feature at another value."""
        found = self.read(name)
        if isinstance(found, float) and isinstance(value, float):
            return not math.isclose(found, value, rel_tol=_ROUNDING)
        return found is not None and found != value

    def offer(self, name: str, value: FeatureValue) -> None:
        """Sets a feature if the camera lets it. One that is right already is left alone."""
        self.refusals.pop(name, None)
        if self.read(name) == value or (isinstance(value, str) and value not in self.options(name)):
            return
        try:
            if self._link.writable(name):
                self._link.set(name, value)
        except self._errors as error:
            self.refusals[name] = f"The camera refused {name} = {value} ({brief(error)})."

    def offer_number(self, name: str, value: float) -> None:
        """Offers the nearest number that the feature's limits and step allow."""
        if span := self.span(name):
            snapped = snap(value, span)
            self.offer(name, round(snapped) if isinstance(self.read(name), int) else float(snapped))

    def require(self, name: str, value: str) -> None:
        """Chooses an entry of an enumeration, and raises DeviceError unless it then reads back."""
        if self.read(name) != value:
            self.write(name, value)
        if self.differs(name, value):
            raise DeviceError(f"The camera keeps {name} at {self.read(name)}, not {value}: choose another.")

    def write(self, name: str, value: FeatureValue) -> None:
        """Sets a feature, and raises DeviceError if the camera refuses."""
        with translated(self._errors, f"set {name} to {value}", "choose another value"):
            self._link.set(name, value)
