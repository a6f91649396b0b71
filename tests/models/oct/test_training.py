import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.models.oct.phantoms import as_bytes, phantom
from uncomb.models.errors import ModelError
from uncomb.models.oct import semantic, weights
from uncomb.models.oct.batches import Batches, Views
from uncomb.models.oct.recipe import OctTrainer, OctTrainingPlan
from uncomb.models.oct.semantic import SemanticLoss
from uncomb.models.oct.tasks import DenoiserTask
from uncomb.models.training.monitor import Monitor
from uncomb.models.training.muon import orthogonalise_gradients


def small_classifier():
    torch.manual_seed(0)
    return nn.Sequential(nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(64, 2))


def batches(count=12, size=4):
    pixels = np.broadcast_to(np.arange(100, 100 + count, dtype=np.uint8)[:, None, None], (count, 8, 8))
    return Batches(Views(pixels.copy(), np.arange(count) % 2), size, "cpu")


class Recorder(nn.Conv2d):
    def forward(self, scans, noise):
        self.seen, self.gave = scans, super().forward(scans).sigmoid()
        return self.gave


def test_an_epoch_shows_each_view_once_with_its_label():
    source, seen = batches(), []
    for step in range(2 * source.per_epoch):
        source.feed(step)
        images, labels = source.draw(torch.Generator())
        numbers = (255 * images[:, 0, 0, 0]).round().long() - 100
        assert (numbers % 2 == labels).all()
        seen += numbers.tolist()
    assert sorted(seen[:12]) == sorted(seen[12:]) == list(range(12))
    assert seen[:12] != seen[12:]


def test_the_loss_is_the_papers_and_leaves_the_classifier_as_it_was():
    classifier, network, source = small_classifier(), Recorder(1, 1, 1), batches(64, 64)
    before = {name: tensor.clone() for name, tensor in classifier.state_dict().items()}
    task = DenoiserTask(network, "cpu", source, source, SemanticLoss(classifier, "cpu"))
    loss = task.loss(torch.Generator().manual_seed(0))
    clean, labels = source.draw(torch.Generator())
    assert (network.seen - clean).std() == pytest.approx(0.1, rel=0.05)
    expected = functional.mse_loss(network.gave, clean) + 0.01 * functional.cross_entropy(
        classifier(network.gave), labels
    )
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, network.weight, retain_graph=True) for each in (loss, expected))
    )
    torch.testing.assert_close(dict(classifier.state_dict()), before)


def test_the_paper_preset():
    recipe = OctTrainingPlan("dae", "paper")
    schedule = recipe.schedule(steps_per_epoch=1195)
    assert (schedule.steps, schedule.validations, schedule.minutes) == (119_500, 100, float("inf"))
    assert (schedule.learning_rate, schedule.decay, recipe.batch, recipe.augments) == (
        1e-4,
        "plateau",
        64,
        False,
    )


def test_muon_evens_out_the_directions_of_a_gradient():
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 6, 3)
    nn.init.zeros_(layer.weight)
    orthogonalise_gradients(layer)
    plain = torch.randn(6, 4, 3, 3) * torch.logspace(0, -1.5, 6).view(6, 1, 1, 1)
    (layer.weight * plain).sum().backward()
    left, _, right = torch.linalg.svd(plain.flatten(1), full_matrices=False)
    sizes = left.T @ layer.weight.grad.flatten(1) @ right.T / 6
    torch.testing.assert_close(sizes, torch.eye(6), atol=0.35, rtol=0)


def test_the_fast_network_learns_from_random_weights():
    views = Views(np.stack([as_bytes(phantom(32, 32, seed)) for seed in range(8)]), np.zeros(8, np.int64))
    trained, settings = OctTrainer(OctTrainingPlan("fast", steps=12, learning_rate=5e-3)).run(
        views, views, Monitor(), ""
    )
    assert settings["optimiser"] == "muon"
    assert trained.score > trained.first_score + 0.1


def test_a_semantic_loss_is_learned_from_any_labelled_patches(monkeypatch):
    def draw(generator):
        labels = torch.arange(16) % 2
        return torch.randn(16, 1, 8, 8, generator=generator) + 4 * labels.view(-1, 1, 1, 1), labels

    monkeypatch.setattr(semantic, "pretrained_classifier", lambda classes, imagenet: small_classifier())
    monkeypatch.setattr(semantic, "_PATCH_STEPS", 300)
    loss = semantic.learn_semantic_loss(draw, draw, 2, "cpu", Monitor(), minutes=10)
    patches, labels = draw(torch.Generator().manual_seed(1))
    assert loss(patches, labels) < 0.5 * loss(patches, 1 - labels)


def test_missing_imagenet_weights_are_explained(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ModelError, match="--imagenet"):
        weights.pretrained_classifier(4)
    with pytest.raises(ModelError, match="not a ResNet-34"):
        weights.pretrained_classifier(4, weights.SHIPPED_WHITE_NOISE)
