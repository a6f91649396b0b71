"""The names of the OCT methods. It imports nothing, so that the command line starts quickly."""

CLASSES = ("CNV", "DME", "DRUSEN", "NORMAL")

DEFAULT_METHOD = "fast"
CLASSICAL = ("tv", "wavelet", "diffusion")
READY = (DEFAULT_METHOD, *CLASSICAL)
"""The methods that need no training."""
TRAINABLE = {
    "fast": "Tunes the shipped denoiser to these scans",
    "classifier": "ResNet-34, for the semantic loss and class scores",
    "dae": "The paper's autoencoder",
    "sdae": "The paper's autoencoder, with the semantic loss",
}

TITLES = {
    "fast": "Fast network",
    "tv": "Total variation",
    "wavelet": "BayesShrink",
    "diffusion": "Anisotropic diffusion",
    "dae": "DAE",
    "sdae": "sDAE",
    "classifier": "Classifier",
}

PRESETS = {
    "quick": "At most 10 minutes, with shifted and flipped views",
    "paper": "100 epochs as in Laves 2019; needs a GPU",
}
MOST_STRENGTH = 4.0
