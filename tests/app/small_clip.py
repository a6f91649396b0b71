"""Clips written from given frames, with no camera."""

from functools import cache

import numpy as np

from tests.app import small_rig
from uncomb.app.storage.clip.records import Conditions, FrameRecord, View
from uncomb.app.storage.clip.writer import ClipOrigin, ClipWriter
from uncomb.drivers.camera import CameraSettings, Frame
from uncomb.models.restoration.pinned import pin_method

ORIGIN = ClipOrigin("recording", "simulated", "Test camera")


@cache
def moving_tissue(count=6):
    return [small_rig.fb_frame(np.roll(small_rig.tissue(), 3 * step, 1), seed=step) for step in range(count)]


def frame_records(
    images, bundle=None, method="kriging", times_s=None, ids=None, white_level=255, um_per_px=0.8, fuse=1
):
    pinned = pin_method(method)
    view = View(pinned.name, pinned.digest, fuse)
    settings = CameraSettings(exposure_ms=10, frame_rate_hz=25)
    conditions = Conditions(settings, 40, bundle and bundle.fingerprint, um_per_px, view)
    times_s = times_s or [number / 25 for number in range(len(images))]
    return [
        FrameRecord(
            Frame(image.copy(), id_, 100 + time_s, white_level=white_level), conditions, bundle, pinned.model
        )
        for image, id_, time_s in zip(images, ids or range(len(images)), times_s, strict=True)
    ]


def write_clip(folder, records, origin=ORIGIN):
    writer = ClipWriter(folder, origin, records[0])
    for record in records:
        writer.add(record)
    writer.close()
    return folder


def noise(count, shape=(33, 35), white_level=255):
    kind = np.uint8 if white_level == 255 else np.uint16
    return list(np.random.default_rng(0).integers(0, white_level, (count, *shape), kind, endpoint=True))
