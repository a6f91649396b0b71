"""Time from host to host on the GPU, and how closely its pictures match the CPU's.

It imports only `models` and the harness, and runs by itself on a node without the command line's libraries.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement, time_frames
from uncomb.app.bench.scenes import generated_probe, gt_view, held_out_scenes, mean_psnr, scored_pixels
from uncomb.app.bench.suites import fusion
from uncomb.models import load_restorer
from uncomb.models.arrays import Floats, Image
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.runtime.devices import choose_device

_SAME_PICTURE_DB = 0.05
"""The most that half precision may move a PSNR."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Measures kriging, CoreNet, fusion and the paper's generator. Without a GPU it yields nothing."""
    if choose_device() == "cpu":
        return
    probe, scenes = generated_probe(5), held_out_scenes(options.data, "test", 8)
    frames, truths = [probe.frame(scene) for scene in scenes], [gt_view(scene, 5) for scene in scenes]
    mask = scored_pixels(probe.bundle)
    for method, limit_ms in (("kriging", None), ("corenet", 0.5)):
        gpu, cpu = load_restorer(method, probe.bundle), load_restorer(method, probe.bundle, "cpu")
        times = time_frames({method: gpu}, frames, 20 if options.quick else 2000)[method]
        yield Measurement(f"{method} on {gpu.device}, median", times.median, "ms", at_most=limit_ms)
        yield Measurement(f"{method} on {gpu.device}, 99th percentile", times.p99, "ms")
        yield _agreement(method, *(mean_psnr(map(restore, frames), truths, mask) for restore in (gpu, cpu)))
    yield from fusion.on_gpu(options)
    yield from _generator(scenes[0], 5 if options.quick else 200)


def _agreement(method: str, gpu_db: float, cpu_db: float) -> Measurement:
    name = f"{method}'s PSNR, GPU against CPU (simulated)"
    return Measurement(name, abs(gpu_db - cpu_db), "dB", at_most=_SAME_PICTURE_DB)


def _generator(scene: Floats, repeats: int) -> Iterator[Measurement]:
    """Times Shao's network through the engine and in eager float32 torch, on the shipped weights' bundle."""
    import torch

    from uncomb.models.restoration.paper.networks import Generator

    fibre, device = Fibre.generate(FibreSpec()), choose_device()
    frame = Sensor().expose(fibre.render(fibre.collect(scene)), 0.6, np.random.default_rng(0))
    gpu, cpu = load_restorer("grnn", None), load_restorer("grnn", None, "cpu")
    network = Generator().eval().to(device)

    @torch.inference_mode()
    def eager(frame: Image) -> Image:
        return np.asarray(network(torch.from_numpy(frame).to(device).float()[None, None]).cpu())

    times = time_frames({"engine": gpu, "eager": eager}, [frame], repeats)
    ratio = times["eager"].median / times["engine"].median
    yield Measurement(f"grnn on {gpu.device}, median", times["engine"].median, "ms")
    yield Measurement("grnn's speed over eager float32 torch", ratio, "x", at_least=2)
    truth, lit = [gt_view(scene, fibre.pitch_px)], np.hypot(*np.indices(scene.shape) - 399.5) < 380
    yield _agreement("grnn", *(mean_psnr([restore(frame)], truth, lit) for restore in (gpu, cpu)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Real images: a folder with histology/.")
    data = parser.parse_args().data
    if choose_device() == "cpu":
        parser.exit(1, "There is no GPU that torch can use.\n")
    for measurement in run(BenchOptions(data)):
        print(measurement.line, flush=True)
