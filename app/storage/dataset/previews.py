"""The small picture kept with each region, for the contact sheet and for spotting a repeat."""

import cv2
import numpy as np

from uncomb.models.arrays import Image

SIDE_PX = 160


def make_preview(gt: Image) -> Image:
    """Shrinks a GT frame to uint8, at most SIDE_PX on its longer side, with its peaks near white."""
    height, width = gt.shape[:2]
    scale = min(1, SIDE_PX / max(height, width))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = np.nan_to_num(cv2.resize(gt, size, interpolation=cv2.INTER_AREA).astype(np.float32))
    brightest = float(np.quantile(small, 0.999))
    return np.asarray(np.clip(small * (240 / (brightest or 1)), 0, 255).round(), np.uint8)
