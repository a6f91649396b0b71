"""Arrays in, arrays out.

The public names load on first use, so that importing a light module from this package stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uncomb.models.bundle.bundle import Bundle
    from uncomb.models.errors import CalibrationError, FrameMismatchError, ModelError, UncombError
    from uncomb.models.restoration.engine import load_restorer
    from uncomb.models.restoration.method import Restorer
    from uncomb.models.restoration.pipeline import Pipeline
    from uncomb.models.restoration.restored import Restored, WarningKind
    from uncomb.models.restoration.still import best_still

__all__ = [
    "Bundle",
    "CalibrationError",
    "FrameMismatchError",
    "ModelError",
    "Pipeline",
    "Restored",
    "Restorer",
    "UncombError",
    "WarningKind",
    "best_still",
    "load_restorer",
]

_HOMES = {
    "Bundle": "bundle.bundle",
    "Pipeline": "restoration.pipeline",
    "Restored": "restoration.restored",
    "WarningKind": "restoration.restored",
    "Restorer": "restoration.method",
    "best_still": "restoration.still",
    "load_restorer": "restoration.engine",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'errors')}"), name)
