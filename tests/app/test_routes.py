"""Every route from a frame to a picture gives the same right picture, with the same warnings."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import pydicom
import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.stand_in_methods import intercept_frames, invent
from tests.waiting import wait_until
from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.writer import ClipOrigin
from uncomb.app.storage.images import open_file, read_image, write_tiff
from uncomb.app.storage.images.dicom import PRIVATE_CREATOR, PRIVATE_GROUP, RECORDS_ELEMENT
from uncomb.app.workflows.live.engine import LiveEngine
from uncomb.app.workflows.live.loader import Outcome
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.record.captures import save_mosaic
from uncomb.app.workflows.record.controller import CaptureController
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.models import Bundle, load_restorer
from uncomb.models.evaluation.candidates import Candidate
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.evaluation.runner import Runner
from uncomb.models.optics.sensor import Sensor
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.restored import Provenance, Restored, WarningKind

MIDDLE = 1
"""The frame of each recording that is compared."""


@dataclass
class Scenario:
    recording: Path
    bundle: Bundle
    warnings: tuple[WarningKind, ...] = ()
    spot: tuple[int, int] | None = None
    """An (x, y) that the first warning must outline."""
    is_right: Callable[[np.ndarray], bool] = lambda image: True


def expose(step, level=0.55, bits=8, black=0.016, scene=None):
    fibre, scene = small_rig.fibre(), small_rig.tissue() if scene is None else scene
    irradiance = fibre.render(fibre.collect(np.roll(scene, 12 * step, 1)))
    return Sensor(bits=bits, black=black).expose(irradiance, level, np.random.default_rng(step))


def stack(folder, frames, white_level=255):
    write_tiff(folder / "frames.tif", frames, white_level=white_level, um_per_px=0.8)
    return folder / "frames.tif"


def mjpeg(folder, frames):
    with av.open(str(folder / "frames.avi"), "w") as movie:
        stream = movie.add_stream("mjpeg", 30, {"qmin": "3", "qmax": "3"})
        codec = stream.codec_context
        (codec.height, codec.width), codec.pix_fmt = frames[0].shape, "yuvj420p"
        for frame in frames:
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        movie.mux(stream.encode())
    return folder / "frames.avi"


def eight_bit_calibration(**sensor):
    return Bundle.from_flat(expose(9, scene=small_rig.EMPTY, **sensor), None, 255)


def is_as_bright_as(gain, tolerance=0.03):
    """Returns a check that a picture is `gain` times as bright as that of the clean 8-bit frame."""
    bundle = small_rig.bundle()
    clean = load_restorer("kriging", bundle)(expose(MIDDLE))[bundle.mask].mean()
    return lambda image: image[bundle.mask].mean() / clean == pytest.approx(gain, rel=tolerance)


def with_bright_spot(step, bits=8):
    scene = cv2.circle(small_rig.tissue().copy(), (100, 140), 16, 6.0, -1)
    return expose(step, bits=bits, scene=scene)


def clean(folder, monkeypatch):
    frames = [expose(step) for step in range(3)]
    return Scenario(stack(folder, frames), small_rig.bundle(), is_right=is_as_bright_as(1))


def too_bright(folder, monkeypatch):
    frames = [with_bright_spot(step) for step in range(3)]
    return Scenario(stack(folder, frames), small_rig.bundle(), (WarningKind.SATURATED,), (112, 140))


def left_aligned_and_clipped(folder, monkeypatch):
    frames = [with_bright_spot(step, bits=12) << 4 for step in range(3)]
    return Scenario(stack(folder, frames, 65535), small_rig.bundle(), (WarningKind.SATURATED,), (112, 140))


def invented(folder, monkeypatch):
    intercept_frames(monkeypatch, invent)
    frames = [expose(step) for step in range(3)]
    return Scenario(stack(folder, frames), small_rig.bundle(), (WarningKind.DIFFERS,), (140, 128))


def defocused(folder, monkeypatch):
    frames = [cv2.GaussianBlur(expose(step), (0, 0), 1.0) for step in range(3)]
    return Scenario(stack(folder, frames), small_rig.bundle(), (WarningKind.DEFOCUSED,))


def dim_frame_in_mjpeg(folder, monkeypatch):
    recording = mjpeg(folder, [expose(0), expose(1, level=0.055), expose(2)])
    return Scenario(recording, small_rig.bundle(), (WarningKind.COMPRESSED,), None, is_as_bright_as(0.1, 0.3))


def one_frame_of_another_probe(folder, monkeypatch):
    frames = [expose(0), small_rig.fb_frame(small_rig.tissue(), probe=5), expose(1), expose(2)]
    return Scenario(stack(folder, frames), small_rig.bundle(), (WarningKind.UNFIT,))


def twelve_bits_against_an_eight_bit_flat(folder, monkeypatch):
    frames = [expose(step, bits=12) for step in range(3)]
    return Scenario(stack(folder, frames, None), eight_bit_calibration(), is_right=is_as_bright_as(16))


def sharpened_past_a_guessed_white_level(folder, monkeypatch):
    scene = cv2.circle(np.full_like(small_rig.tissue(), 0.2), (40, 128), 4, 1.0, -1)
    frames = [expose(step, bits=12, scene=scene) for step in range(3)]
    frames = [np.rint(frame * (4080 / frame.max())).astype(np.uint16) for frame in frames]
    recording = stack(folder, frames, None)
    return Scenario(recording, eight_bit_calibration(), is_right=lambda image: image.max() > 4095)


def a_tenth_of_the_light_over_an_offset(folder, monkeypatch):
    frames = [expose(step, 0.055, 12, black=100 / 4095) for step in range(3)]
    return Scenario(stack(folder, frames, 4095), eight_bit_calibration(), is_right=is_as_bright_as(1.6))


def by_live(scenario, calibration, frame, folder):
    """Returns Live's picture of the frame, and the clips of its snapshot and of the last seconds."""

    def is_shown():
        shown = engine.newest()
        is_ready = shown and shown.method.name == "corenet" and shown.outcome is not Outcome.PREPARING
        return is_ready and np.array_equal(shown.frame.image, frame) and shown

    with closing(Session()) as session, closing(LiveEngine(session)) as engine:
        session.cases_folder = folder / "cases"
        session.open_recording(scenario.recording, calibration)
        session.rig.wait_ready()
        engine.resume()
        first = wait_until(is_shown, 120)
        with closing(CaptureController(session, engine)) as controller:
            controller.follow()
            shown = wait_until(lambda: (now := is_shown()) and now.frame.id > first.frame.id + 4 and now)
            engine.hold(shown)
            snapshot, recent = controller.snapshot(shown, frozen=True)(), controller.keep_recent(False)()
    return shown, open_clip(snapshot.folder), open_clip(recent.folder)


def export(clip, format_, folder):
    ran = uncomb("export", clip.folder, "--format", format_, "-o", folder / "exports", "--json")
    assert ran.code == 0, ran.err
    return Path(ran.json["files"][0])


def from_tiff(path, index):
    file = open_file(path)
    return Restored.from_record(list(file)[index], file.notes_of(index))


def from_dicom(path, index):
    data = pydicom.dcmread(path)
    records = json.loads(data.private_block(PRIVATE_GROUP, PRIVATE_CREATOR)[RECORDS_ELEMENT].value)
    shape = len(records), data.Rows, data.Columns
    restored = Restored.from_record(data.pixel_array.reshape(shape)[index], records[index])
    overlay = data.overlay_array(0x6000).reshape(shape)[index] if (0x6000, 0x3000) in data else np.zeros(1)
    assert overlay.any() == bool(restored.warnings)
    for warning in restored.warnings:
        assert warning.kind.label in data.ImageComments
        assert all(overlay[y, x] and overlay[y + h - 1, x + w - 1] for x, y, w, h in warning.boxes)
    return restored


def check_mp4(path, index, warnings):
    """The pictures are grey, so anything amber was drawn for a warning."""
    with av.open(str(path)) as movie:
        image = list(movie.decode(video=0))[index].to_ndarray(format="rgb24").astype(int)
    amber = image[..., 0] - image[..., 2] > 40
    assert amber[4:12, 6:80].any() == bool(warnings), "The label is wrong."
    assert all(amber[y, x + w // 2] for warning in warnings for x, y, w, _ in warning.boxes)


def by_evaluation(frame, bundle, white_level):
    """Returns what evaluation scores, in counts. A model that has seen a region gets no brightness map."""
    pixels = Pixels(frame, frame, bundle.mask, white_level, white_level)
    pair = ImagePair("region", "region", "tissue", 1, True, bundle, lambda: pixels)
    candidate = Candidate("corenet", "corenet", seen=frozenset({"another region"}))
    runner = Runner([candidate], {"train": [pair], "validation": [], "test": [pair]}, "auto")
    ((_, _, (output,)),) = runner.run([pair], lambda *_: None)
    return Restored(np.rint(output.image * white_level), Provenance("corenet"), output.warnings)


def check_every_route(scenario, folder):
    scenario.bundle.save(calibration := folder / "calibration.npz")
    file = open_file(scenario.recording)
    frames, pipeline = list(file), Pipeline("corenet", scenario.bundle, white_level=file.white_level)
    expected = [pipeline.process(frame, lossy=file.metadata.lossy) for frame in frames][MIDDLE]
    assert tuple(warning.kind for warning in expected.warnings) == scenario.warnings
    assert scenario.is_right(expected.image)
    if scenario.spot:
        x, y = scenario.spot
        assert any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in expected.warnings[0].boxes)
        assert sum(w * h for _, _, w, h in expected.warnings[0].boxes) < expected.image.size / 4
    if not expected.warning(WarningKind.UNFIT):
        assert np.array_equal(load_restorer("corenet", scenario.bundle)(frames[MIDDLE]), expected.image)

    ran = uncomb("restore", scenario.recording, "--bundle", calibration, "-o", folder / "restored")
    assert ran.code == 0, ran.err
    shown, snapshot, recent = by_live(scenario, calibration, frames[MIDDLE], folder)
    index = next(i for i, entry in enumerate(recent.entries) if entry.id == shown.frame.id)
    routes = {
        "restore": from_tiff(next((folder / "restored").glob("*.tif")), MIDDLE),
        "Live": shown.result,
        "the snapshot's own TIFF": from_tiff(snapshot.folder / "seen.tif", 0),
    }
    # A dataset holds no lossy frames, and evaluation refuses an unfit one. It scores up to a white level,
    # even a guessed one, as the GT goes no higher.
    exceeds_white = expected.image.max() > shown.frame.white_level
    if not (file.metadata.lossy or expected.warning(WarningKind.UNFIT) or exceeds_white):
        routes["evaluation"] = by_evaluation(frames[MIDDLE], scenario.bundle, shown.frame.white_level)
    for name, clip, place in (("a snapshot", snapshot, 0), ("the last seconds", recent, index)):
        routes[f"Review of {name}"] = Player(clip).render(place, Treatment())
        routes[f"TIFF of {name}"] = from_tiff(export(clip, "tiff", folder), place)
        routes[f"DICOM of {name}"] = from_dicom(export(clip, "dicom", folder), place)
        check_mp4(export(clip, "mp4", folder), place, expected.warnings)
    assert [name for name, each in routes.items() if not np.array_equal(each.image, expected.image)] == []
    assert [name for name, each in routes.items() if each.warnings != expected.warnings] == []
    assert {each.provenance.method for each in routes.values()} == {expected.provenance.method}


@pytest.mark.parametrize(
    "make",
    [
        clean,
        too_bright,
        left_aligned_and_clipped,
        invented,
        defocused,
        dim_frame_in_mjpeg,
        one_frame_of_another_probe,
        twelve_bits_against_an_eight_bit_flat,
        sharpened_past_a_guessed_white_level,
        a_tenth_of_the_light_over_an_offset,
    ],
)
def test_every_route_gives_the_same_right_picture_and_warnings(make, tmp_path, monkeypatch):
    check_every_route(make(tmp_path, monkeypatch), tmp_path)


def test_every_route_agrees_on_a_real_frame(shared_data, tmp_path):
    folder = shared_data / "bundle" / "usaf_stack"
    middle = np.s_[300:684, 450:834]
    flat = read_image(next(folder.glob("flat.*")))[middle]
    frames = [read_image(path)[middle] for path in sorted((folder / "frames").iterdir())[:3]]
    check_every_route(Scenario(stack(tmp_path, frames), Bundle.from_flat(flat)), tmp_path)


def test_both_mosaics_outline_the_same_tissue(tmp_path, monkeypatch):
    scenario = too_bright(tmp_path, monkeypatch)
    scenario.bundle.save(calibration := tmp_path / "calibration.npz")
    ran = uncomb("mosaic", scenario.recording, "--bundle", calibration, "--fuse", 1, "-o", tmp_path / "out")
    assert ran.code == 0, ran.err
    mapper, pipeline = Mapper(scenario.bundle), Pipeline("corenet", scenario.bundle, white_level=255)
    mapper.prepare()
    for frame in open_file(scenario.recording):
        mapper.add(pipeline.process(frame), Frame(frame, 0, 0.0, white_level=255))
    case, origin = Case.new(tmp_path / "cases", Patient()), ClipOrigin("mosaic", "replay", "")
    clip = open_clip(save_mosaic(case, origin, mapper, 0.8).folder)
    expected = from_tiff(tmp_path / "out" / "piece-001.tif", 0)
    (warning,) = expected.warnings
    y, x = np.argwhere(expected.image > 240).mean(axis=0)
    assert any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in warning.boxes)
    for live in (
        from_tiff(clip.folder / "mosaic.tif", 0),
        Player(clip).render(0, Treatment()),
        from_dicom(export(clip, "dicom", tmp_path), 0),
    ):
        assert np.array_equal(live.image, expected.image)
        assert live.warnings == expected.warnings
