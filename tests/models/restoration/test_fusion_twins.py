"""Fusion's kernels against their twins in torch, where a whole clip would hide a difference."""

from functools import cache

import cv2
import numpy as np
import pytest

from uncomb.app.bench.scenes import generated_probe
from uncomb.models.restoration.fusion.blending import Blender
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.gpu import TorchBlender, TorchOperators
from uncomb.models.restoration.fusion.operators import Operators
from uncomb.models.restoration.fusion.prior import shipped_layers
from uncomb.models.runtime.backend import Backend
from uncomb.models.runtime.torch_backend import TorchBackend

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


@cache
def geometry(device=None):
    if device is None:
        return Geometry(generated_probe(4.3, (150, 170)).bundle, Backend())
    return Geometry(geometry().bundle, TorchBackend(device))


@pytest.mark.parametrize(("kind", "ceiling"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_torch_blends_as_the_kernels_do(device, kind, ceiling):
    host, rng, array = geometry(), np.random.default_rng(0), geometry(device).backend.array
    bundle, grid = host.bundle, host.grid
    # A slope that ends in clipping, under beads whose dark rings reach the floor.
    values = np.float32(
        0.2 + bundle.centres[:, 0] / 150 * [[1], [0.5]] + 2 * (rng.random((2, bundle.cores)) < 0.01)
    )
    canvases = Operators(host).interpolate(values[:, host.order])
    planes, (in_frame, in_grid) = np.zeros((2, *bundle.shape), kind), grid.overlap(bundle.shape)
    for plane, canvas in zip(planes, canvases, strict=True):
        shown = 0.05 + 0.9 * grid.enlarge(cv2.GaussianBlur(canvas, (0, 0), 1))[in_grid]
        plane[in_frame] = ceiling * shown.clip(0, 1) * bundle.mask[in_frame]
    shares, peaks = rng.random((2, *host.map_shape), np.float32), np.full(2, ceiling, np.float32)

    expected = Blender(host).prepare(planes, values, peaks, ceiling)(canvases, shares)
    blend = TorchBlender(geometry(device)).prepare(planes, values, peaks, ceiling)
    blended = blend(array(canvases), array(shares))
    assert blended.dtype == kind
    assert np.abs(expected - planes.astype(float)).max() > 0.1 * ceiling
    assert np.abs(expected - blended.astype(float)).max() <= 1e-3 * ceiling + (kind != np.float32)


def test_the_network_in_integers_gives_what_torch_does(device):
    host, rng, backend = geometry(), np.random.default_rng(0), geometry(device).backend
    curvature = 2 * rng.standard_normal((2, *host.grid.shape), np.float32)
    features = host.active * rng.standard_normal((16, *host.map_shape), np.float32)
    inputs = curvature, features, 0.5 + rng.random(host.map_shape, np.float32)
    corrections, expected = np.zeros_like(curvature), backend.array(np.zeros_like(curvature))
    logits = Operators(host).network(shipped_layers())(*inputs, corrections)
    network = TorchOperators(geometry(device)).network(shipped_layers())
    expected_logits = network(*map(backend.array, inputs), expected)
    assert corrections.std() > 0.1
    assert np.abs(corrections - backend.to_numpy(expected)).max() < 0.08
    assert np.abs(logits - backend.to_numpy(expected_logits)).max() < 0.08
