"""Time from host to host on the GPU, and how closely its pictures match the processor's."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Floats, Image
from uncomb.models.benchmark import fusion
from uncomb.models.benchmark.measurement import BenchOptions, Measurement
from uncomb.models.benchmark.quality import mean_psnr
from uncomb.models.benchmark.scenes import generated_probe, gt_view, held_out_scenes, scored_pixels
from uncomb.models.benchmark.speed import time_frames
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.runtime.devices import choose_device


def run(options: BenchOptions) -> Iterator[Measurement]:
    if choose_device() == "cpu":
        return
    probe = generated_probe(5)
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    scenes = held_out_scenes(options.data, "test", 8)
    frames, truths = [probe.frame(scene) for scene in scenes], [gt_view(scene, 5) for scene in scenes]
    for method, limit_ms in (("kriging", None), ("corenet", 0.5)):
        gpu, cpu = load_restorer(method, bundle), load_restorer(method, bundle, "cpu")
        times = time_frames({method: gpu}, frames, 20 if options.quick else 2000)[method]
        name = f"{method} on {gpu.device}"
        yield Measurement(f"{name}, median", float(np.median(times)), "ms", at_most=limit_ms)
        yield Measurement(f"{name}, 99th percentile", float(np.quantile(times, 0.99)), "ms")
        on_gpu, on_cpu = (
            mean_psnr(map(restore, frames), truths, scored_pixels(bundle)) for restore in (gpu, cpu)
        )
        yield Measurement(
            f"{method}'s PSNR, GPU against CPU (simulated)", abs(on_gpu - on_cpu), "dB", at_most=0.05
        )
    yield from fusion.on_gpu(options)
    yield from _generator(scenes[0], 5 if options.quick else 200)


def _generator(scene: Floats, repeats: int) -> Iterator[Measurement]:
    """Shao's network through the engine and in eager float32 torch, on the shipped weights' bundle."""
    import torch

    from uncomb.models.restoration.paper.networks import Generator

    fibre = Fibre.generate(FibreSpec())
    frame = Sensor().expose(fibre.render(fibre.collect(scene)), 0.6, np.random.default_rng(0))
    device = choose_device()
    gpu, cpu, eager = (
        load_restorer("grnn", None),
        load_restorer("grnn", None, "cpu"),
        Generator().eval().to(device),
    )

    @torch.inference_mode()
    def plainly(frame: Image) -> Image:
        return np.asarray(eager(torch.from_numpy(frame).to(device).float()[None, None]).cpu())

    times = time_frames({"engine": gpu, "eager": plainly}, [frame], repeats)
    engine_ms, eager_ms = (float(np.median(samples)) for samples in times.values())
    yield Measurement(f"grnn on {gpu.device}, median", engine_ms, "ms")
    yield Measurement("grnn's speed over eager float32 torch", eager_ms / engine_ms, "x", at_least=2)
    truth, lit = [gt_view(scene, fibre.pitch_px)], np.hypot(*np.indices(scene.shape) - 399.5) < 380
    on_gpu, on_cpu = (mean_psnr([restore(frame)], truth, lit) for restore in (gpu, cpu))
    yield Measurement("grnn's PSNR, GPU against CPU (simulated)", abs(on_gpu - on_cpu), "dB", at_most=0.05)


def _main() -> None:
    """`uncomb bench gpu` for a compute node, which may lack the command line's libraries."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Real images: a folder with histology/.")
    options = BenchOptions(parser.parse_args().data)
    if choose_device() == "cpu":
        parser.exit(1, "There is no GPU that torch can use.\n")
    for measurement in run(options):
        print(measurement.line, flush=True)


if __name__ == "__main__":
    _main()
