"""Loading OCT networks from their files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from uncomb.models.arrays import Image
from uncomb.models.errors import ModelError
from uncomb.models.oct.methods import CLASSES, TRAINABLE
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.networks.fast import FastNet
from uncomb.models.oct.networks.resnet import Classifier
from uncomb.models.oct.networks.speckle import SpeckleNet
from uncomb.models.runtime.model_file import LARGEST_BYTES, OCT_PREFIX, ModelFile, damaged, shipped_path

IMAGENET = "timm/resnet34.tv_in1k"
SHIPPED_SPECKLE, SHIPPED_WHITE_NOISE = (shipped_path(OCT_PREFIX + name) for name in ("speckle", "fast"))
"""The default method uses whichever of these two networks fits a scan's noise."""

DenoisingNetwork = ErfNet | FastNet | SpeckleNet
ARCHITECTURES: dict[str, type[DenoisingNetwork]] = {
    "speckle": SpeckleNet,
    "fast": FastNet,
    "dae": ErfNet,
    "sdae": ErfNet,
}


def pretrained_classifier(classes: int, imagenet: Path | None = None) -> Classifier:
    """Returns a classifier with a new last layer on ImageNet's weights, from a file or from Hugging Face."""
    path, classifier = imagenet or _download(), Classifier(classes)
    refusal = ModelError(f"{path} is not a ResNet-34 for ImageNet: give the model.safetensors of {IMAGENET}.")
    if not path.is_file() or path.stat().st_size > LARGEST_BYTES:
        raise refusal
    try:
        classifier.resnet.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise refusal from error
    # ImageNet's logits are large, and would start the new layer off sure of a wrong answer.
    nn.init.normal_(classifier.head.weight, std=1e-3)
    return classifier


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:  # Its HTTP library's errors share no base class with its own.
        raise ModelError(
            f"{IMAGENET} could not be fetched from Hugging Face: download its model.safetensors elsewhere, "
            "and give that file with --imagenet."
        ) from error


@dataclass(frozen=True, eq=False)
class OctModel:
    """A model file from `uncomb oct train`."""

    path: Path
    file: ModelFile

    @classmethod
    def load(cls, path: Path) -> "OctModel":
        file = ModelFile.load(path)
        if file.method not in [OCT_PREFIX + name for name in TRAINABLE]:
            if file.method.startswith(OCT_PREFIX):
                raise ModelError(f"{path.name} holds a kind of network that this Uncomb lacks: upgrade it.")
            raise ModelError(f"{path.name} is a model for fibre bundles: choose one from `uncomb oct train`.")
        return cls(path, file)

    @property
    def method(self) -> str:
        return self.file.method.removeprefix(OCT_PREFIX)

    @property
    def patients(self) -> set[str]:
        """The digests of the patients whom it, its teacher or the model that it started from has seen."""
        return self._listed("patients")

    @property
    def teachers(self) -> set[str]:
        """The fingerprints of the classifiers in its semantic loss."""
        return self._listed("teachers")

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the weights."""
        digest = hashlib.sha256()
        for _, array in sorted(self.file.tensors.items()):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def classifier(self) -> Classifier:
        if self.method != "classifier":
            raise ModelError(f"{self.path.name} is a denoiser: choose a classifier here.")
        classifier = Classifier(len(CLASSES))
        self._fill(classifier, self.file.tensors)
        return classifier

    def denoising_network(self) -> DenoisingNetwork:
        if self.method == "classifier":
            raise ModelError(f"{self.path.name} is a classifier: choose a denoiser here.")
        network = ARCHITECTURES[self.method]()
        self._fill(network, self.file.tensors)
        return network

    def _fill(self, network: nn.Module, tensors: Mapping[str, Image]) -> None:
        try:
            network.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
        except RuntimeError as error:
            raise damaged(self.path) from error

    def _listed(self, key: str) -> set[str]:
        try:
            return set(self.file.record["data"][key])
        except (KeyError, TypeError) as error:
            raise damaged(self.path) from error
