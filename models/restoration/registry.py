"""The methods that `load_restorer` knows by name. This module imports nothing, so --help can list them."""

METHODS = {
    "corenet": "Kriging, sharpened and denoised by a small network",
    "kriging": "The best linear estimate from the nearest cores; invents nothing",
    "triangular": "Linear interpolation between three cores",
    "gaussian": "A flat-fielded Gaussian filter; the smoothest",
    "map": "Shao's iterative estimate with a smoothness prior; slow",
    "grnn": "Shao's 17-layer network; learns one probe, and needs a GPU for video",
    "garnn": "GRNN with adversarial training, which looks sharper and may invent texture",
    "red30": "A 30-layer encoder-decoder; learns one probe, and needs a GPU for video",
}
PAPER_NETWORKS = ("grnn", "garnn", "red30")
"""These take the raw frame, and need no calibration."""
TRAINABLE = ("corenet", *PAPER_NETWORKS)
DEFAULT_METHOD = "corenet"
