"""Choosing a method by its name or its model file, and loading exactly what was chosen."""

import hashlib
import pkgutil
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import ModelError
from uncomb.models.restoration.method import MethodSetup, Reconstructor
from uncomb.models.restoration.registry import REGISTRY, SMOOTHING, find_method, method_name
from uncomb.models.runtime.devices import choose_device
from uncomb.models.runtime.model_file import OCT_PREFIX, ModelFile, read_model_bytes, shipped_path


@dataclass(frozen=True)
class PinnedMethod:
    """A method with its weights held in memory, since training may replace their file at any time."""

    name: str
    """A method's name, a model file's name, or `SMOOTHING`."""
    model: bytes | None = field(default=None, repr=False)
    """The whole model file of a network."""

    @cached_property
    def digest(self) -> str | None:
        """The SHA-256 of the model file, if there is one."""
        return None if self.model is None else hashlib.sha256(self.model).hexdigest()

    @cached_property
    def caution(self) -> str:
        """The verdict on a model that its training did not recommend, and otherwise empty."""
        record = ModelFile.from_bytes(self.model, self.name).record if self.model else {}
        return str(record.get("verdict") or "Not recommended.") if record.get("recommended") is False else ""

    def set_up(self, bundle: Bundle | None, device: str) -> MethodSetup:
        """Reads the weights and settles the device. Raises ModelError if either cannot be used."""
        device = choose_device(device)
        if self.model is None:
            if find_method(self.name).is_network:
                return pin_method(self.name).set_up(bundle, device)
            return MethodSetup(REGISTRY[self.name], self.name, None, bundle, device)
        title = f"The shipped {self.name}" if self.name in REGISTRY else self.name
        model = ModelFile.from_bytes(self.model, title)
        if model.method.startswith(OCT_PREFIX):
            raise ModelError(
                f"{title} is a model for OCT scans: use `uncomb oct`, or a model from `uncomb train`."
            )
        if not (model.method in REGISTRY and REGISTRY[model.method].is_network):
            raise ModelError(
                f"{title} holds a kind of network that this Uncomb lacks: upgrade, or train a new model."
            )
        return MethodSetup(REGISTRY[model.method], title, model, bundle, device)


MethodChoice = str | PathLike[str] | PinnedMethod
"""A method's name, `SMOOTHING`, a model file's path, or a method that is already pinned."""


def pin_method(method: MethodChoice) -> PinnedMethod:
    """Reads a method's model file, if it has one. Raises ModelError for an unknown name or a missing file."""
    if isinstance(method, PinnedMethod):
        return method
    if method == SMOOTHING:
        return PinnedMethod(SMOOTHING)
    path = Path(method)
    if isinstance(method, str) and (method in REGISTRY or not (path.suffix or path.exists())):
        is_network = find_method(method).is_network
        return PinnedMethod(method, read_model_bytes(shipped_path(method)) if is_network else None)
    return PinnedMethod(method_name(path), read_model_bytes(path))


def load_method(setup: MethodSetup) -> Reconstructor:
    """Imports a method's code and prepares it, which may take seconds."""
    reconstructor: Reconstructor = pkgutil.resolve_name(setup.method.loader)(setup)
    return reconstructor
