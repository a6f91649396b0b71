"""The methods that `load_restorer` knows by name. This module imports nothing, so --help can list them."""

METHODS = {
    "corenet": "Kriging, sharpened and denoised by a small network",
    "kriging": "The best linear estimate from the nearest cores; invents nothing",
    "triangular": "Linear interpolation between three cores",
    "gaussian": "A flat-fielded Gaussian filter; the smoothest",
}
DEFAULT_METHOD = "corenet"
