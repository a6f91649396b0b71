"""Makes the pipeline's networks slow, faulty or inventive, wherever they are loaded."""

import cv2

from uncomb.models.restoration import pipeline


def intercept_loading(monkeypatch, before):
    """Calls `before` with each method's setup, ahead of loading it."""
    load = pipeline.load_method

    def load_after(setup):
        before(setup)
        return load(setup)

    monkeypatch.setattr(pipeline, "load_method", load_after)


def intercept_frames(monkeypatch, change, device="CPU"):
    """Passes every picture of a network through `change`."""
    load = pipeline.load_method

    def load_changed(setup):
        honest = load(setup)

        def changed(frame):
            return change(honest(frame))

        changed.device = device
        return changed if setup.model else honest

    monkeypatch.setattr(pipeline, "load_method", load_changed)


def invent(picture):
    """Draws a black spot at (110, 128) and a bright one at (140, 128)."""
    return cv2.circle(cv2.circle(picture.copy(), (110, 128), 10, 0, -1), (140, 128), 10, 200, -1)
