"""The names of the OCT methods. It imports nothing, so that the command line starts quickly."""

CLASSES = ("CNV", "DME", "DRUSEN", "NORMAL")

DEFAULT_METHOD = "fast"
CLASSICAL = ("tv", "wavelet", "diffusion")
READY = (DEFAULT_METHOD, *CLASSICAL)
"""The methods that need no training."""
TRAINABLE = {
    "fast": "Adapts the shipped denoiser to a scanner's volumes, or to labelled scans",
    "speckle": "Trains its network for speckle, on labelled scans too",
    "classifier": "ResNet-34, for the semantic loss and class scores",
    "dae": "The paper's autoencoder",
    "sdae": "The paper's autoencoder, with the semantic loss",
}

TITLES = {
    "fast": "Fast network",
    "speckle": "Speckle network",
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
DEFAULT_NEIGHBOURS, MOST_NEIGHBOURS = 4, 16
"""Two B-scans on each side lie within about 0.1 mm in a dense volume. Further ones rarely agree."""
EYES = {"right": "R", "left": "L"}
EXPORT_SUFFIXES = {"tiff": ".tif", "ome": ".ome.tif", "dicom": ".dcm", "dicom-opt": ".dcm"}
