"""Loading an OCT denoiser, by a method's name or from a model file."""

from pathlib import Path

from uncomb.models.errors import ModelError
from uncomb.models.oct.methods import CLASSICAL, DEFAULT_METHOD, READY
from uncomb.models.oct.scan_denoiser import Denoiser, told_the_noise


def load_denoiser(method: str | Path = DEFAULT_METHOD, device: str = "auto") -> Denoiser:
    """Loads a denoiser for B-scans.

    Args:
        method: "fast", "tv", "wavelet" or "diffusion", or the path of a file from `uncomb oct train`.
        device: "auto" or a torch device. The classical filters always run on the CPU, without torch.
    """
    if isinstance(method, str) and method in CLASSICAL:
        from uncomb.models.oct.classical import TUNED

        return Denoiser(method, "CPU", told_the_noise(TUNED[method]))
    if isinstance(method, str) and method != DEFAULT_METHOD and not method.endswith(".safetensors"):
        raise ModelError(
            f"There is no ready OCT method named {method}: choose one of {', '.join(READY)}, "
            "or a model from `uncomb oct train`."
        )
    from uncomb.models.oct.inference import network_denoiser, shipped_denoiser
    from uncomb.models.oct.weights import OctModel

    if method == DEFAULT_METHOD:
        return shipped_denoiser(device)
    model = OctModel.load(Path(method))
    return network_denoiser(model.method, model.denoising_network(), device)
