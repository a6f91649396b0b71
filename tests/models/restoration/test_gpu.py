from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.models.small_bundle import calibrated
from uncomb.models import load_restorer
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.interpolation import linear
from uncomb.models.restoration.gpu import GpuBackend
from uncomb.models.restoration.method import CoreReading
from uncomb.models.runtime import devices
from uncomb.models.runtime.cuda_graph import CudaGraph
from uncomb.models.runtime.model_file import ModelFile, shipped_path


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_a_result_lasts_as_long_as_any_view_of_it_and_then_its_memory_is_reused(device, kind):
    replay = CudaGraph(lambda image: image + 1, [np.zeros((2, 3), kind)], torch.device(device))
    assert len({replay(np.zeros((2, 3), kind)).ctypes.data for _ in range(20)}) == 1
    kept = [replay(np.full((2, 3), 40_000 + index, kind))[1][1:] for index in range(20)]
    assert [each.tolist() for each in kept] == [[40_001 + index] * 2 for index in range(20)]


@pytest.mark.parametrize(
    ("build", "driver", "asked"),
    [
        ("2.11.0+cpu", True, False),
        ("2.11.0", False, False),
        ("2.11.0", True, True),
        ("2.11+rocm7", False, True),
    ],
)
def test_torch_is_asked_for_a_gpu_only_if_it_could_have_one(monkeypatch, build, driver, asked):
    monkeypatch.setattr(devices, "version", lambda _: build)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(
        devices, "ctypes", SimpleNamespace(CDLL=Mock(side_effect=None if driver else OSError))
    )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    assert devices.choose_device() == ("cuda:0" if asked else "cpu")


@pytest.mark.parametrize(
    ("cuda", "card", "words"),
    [
        ("13.0", (8, 9), ""),
        ("13.0", (6, 1), "no code for the Card"),
        ("13.0", (12, 0), "no code for the Card"),
        ("13.0", None, "update the NVIDIA driver"),
        (None, None, "CPU only"),
    ],
)
def test_a_gpu_that_cannot_be_used_gives_way_to_the_cpu_with_the_cause(monkeypatch, cuda, card, words):
    monkeypatch.setattr(devices, "version", lambda _: "2.13.0")
    monkeypatch.setattr(devices, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: card is not None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "sm_100"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    assert devices.choose_device() == ("cpu" if words else "cuda:0")
    assert words in devices.why_gpu_is_unused() if words else not devices.why_gpu_is_unused()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("method", ["gaussian", "kriging", "corenet"])
@pytest.mark.parametrize("bits", [8, 16])
def test_torch_gives_the_kernels_picture(device, method, bits):
    small, bundle = calibrated(bits=bits)
    sampler, top, scene = CoreSampler(bundle), small.sensor.white_level, small.scene()
    tables = getattr(linear, method.replace("corenet", "kriging"))(bundle)
    weights = ModelFile.load(shipped_path(method)).tensors if method == "corenet" else None
    path, reference = GpuBackend(bundle, tables, weights, device), load_restorer(method, bundle, "cpu")
    frames = [
        small.frame(scene, 1.2),
        small.frame(scene, drift_px=(1, -2)),
        small.frame(scene, 0.02),
        np.dstack([small.frame(small.scene(seed)) for seed in range(3)]),
        small.frame(scene).astype(np.float32),
    ]
    for frame in frames:
        picture = np.moveaxis(path.run(CoreReading(sampler, sampler.locate(frame)), top), 0, 2).squeeze()
        assert picture.dtype == frame.dtype
        np.testing.assert_allclose(picture.astype(float), reference(frame), atol=max(1, 0.002 * top))


@pytest.mark.cuda
def test_the_gpu_is_chosen_and_its_pictures_are_not_overwritten():
    small, bundle = calibrated()
    restore = load_restorer("corenet", bundle)
    first = restore(small.frame(small.scene(0)))
    kept = first.copy()
    assert restore.device.startswith("CUDA")
    assert (restore(small.frame(small.scene(1))) != kept).any()
    np.testing.assert_array_equal(first, kept)
