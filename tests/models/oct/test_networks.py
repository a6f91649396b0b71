import numpy as np
import pytest
import torch

from uncomb.models.oct import inference
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.networks.fast import FastNet
from uncomb.models.oct.networks.resnet import Classifier
from uncomb.models.oct.networks.speckle import SpeckleNet
from uncomb.models.oct.weights import SHIPPED_WHITE_NOISE, OctModel


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_papers_networks_have_their_published_sizes():
    with torch.device("meta"):
        classifier = Classifier(4)
        assert count(ErfNet()) == 2_062_807
    assert count(classifier) == 21_801_676
    names = classifier.resnet.state_dict()
    assert len(names) == 218
    assert {"conv1.weight", "layer2.0.downsample.1.running_var", "layer4.2.bn2.bias", "fc.bias"} <= set(names)


@pytest.mark.parametrize("kind", [FastNet, ErfNet, SpeckleNet])
def test_no_pixel_matters_beyond_the_stated_reach(kind):
    network, middle = kind().eval().requires_grad_(False), kind.reach + 16 * kind.multiple
    # NaN spreads wherever a filter looks, however small its weights are.
    scans = torch.zeros(1, 1, kind.multiple, 2 * middle)
    scans[..., middle : middle + kind.multiple] = torch.nan
    touched = network(scans, torch.ones(1, 1, 1, 1)).isnan()[0, 0, 0].nonzero()
    blocks = (middle - touched.min()) / kind.multiple, (touched.max() + 1 - middle) / kind.multiple - 1
    assert max(blocks) <= kind.reach / kind.multiple < max(blocks) + 1


def test_inference_gives_what_the_trained_erfnet_does():
    torch.manual_seed(0)
    network, scan, noise = ErfNet(), torch.rand(1, 1, 32, 40), torch.zeros(1)
    with torch.no_grad():
        network(scan, noise)  # Moves batch norm off its first statistics, so that folding it matters.
        expected = network.eval()(scan, noise)[0, 0].numpy()
    denoiser = inference.network_denoiser("dae", network, "cpu")
    np.testing.assert_allclose(denoiser(scan[0, 0].numpy(), white_level=1), expected, atol=0.5 / 255)


def test_tiles_leave_no_seams(monkeypatch):
    denoiser = inference.network_denoiser(
        "fast", OctModel.load(SHIPPED_WHITE_NOISE).denoising_network(), "cpu"
    )
    scan = np.random.default_rng(0).random((21, 1003), np.float32)
    whole = denoiser(scan)
    monkeypatch.setattr(inference, "_TILE_PX", 512)
    np.testing.assert_allclose(denoiser(scan), whole, atol=1e-5)
