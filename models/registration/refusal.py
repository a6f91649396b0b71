"""Why a view cannot be measured."""

from enum import StrEnum

from uncomb.models.errors import UncombError


class Reason(StrEnum):
    BLANK = "blank"
    CLIPPED = "clipped"
    BLURRED = "blurred"
    AMBIGUOUS = "ambiguous"
    NO_MATCH = "no match"


class CannotMeasureError(UncombError):
    """An error that is raised in place of a figure that could be wrong."""

    def __init__(self, reason: Reason, advice: str) -> None:
        super().__init__(reason, advice)
        self.reason = reason
        self.advice = advice
        """The cause and the remedy, to follow "Cannot measure:"."""

    def __str__(self) -> str:
        return f"Cannot measure: {self.advice}"
