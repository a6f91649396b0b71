"""Each module here has a `KIND`, and imports heavy libraries only when that runs."""

import importlib
import pkgutil

from uncomb.app.workflows.training.kind import Kind


def find_kinds() -> dict[str, Kind]:
    return {module.name: load_kind(module.name) for module in pkgutil.iter_modules(__path__)}


def load_kind(name: str) -> Kind:
    kind: Kind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind
