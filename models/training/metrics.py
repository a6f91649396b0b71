"""Moved to `evaluation.metrics`."""

from uncomb.models.evaluation.metrics import fit_brightness, psnr, ssim

__all__ = ["fit_brightness", "psnr", "ssim"]
