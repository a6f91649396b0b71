import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.app.small_clip import frame_records, moving_tissue, noise, write_clip
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import ClipError


def frames_of(clip):
    return [clip.frame(index) for index in range(len(clip))]


@pytest.fixture
def folder(tmp_path):
    return write_clip(tmp_path / "clip", frame_records(noise(5)))


@pytest.mark.parametrize(("shape", "white"), [((33, 35), 255), ((33, 35), 4095), ((33, 35, 3), 65535)])
def test_frames_times_and_conditions_come_back_exactly(tmp_path, shape, white):
    images = noise(4, shape, white)
    taken = frame_records(images, times_s=[0, 0.04, 0.2, 0.24], ids=[7, 8, 12, 0], white_level=white)
    taken[2:] = [replace(each, conditions=replace(each.conditions, light_percent=10)) for each in taken[2:]]
    clip = open_clip(write_clip(tmp_path / "clip", taken))
    assert np.array_equal(frames_of(clip), images)
    assert clip.frame(0).dtype == images[0].dtype
    assert [entry.conditions for entry in clip.entries] == [each.conditions for each in taken]
    assert [entry.time_s for entry in clip.entries] == pytest.approx([0, 0.04, 0.2, 0.24])
    assert clip.warnings == ["Frames lost by the camera: 3."]


@given(
    height=st.sampled_from([1, 2, 3, 4, 33, 260]),
    width=st.sampled_from([1, 2, 3, 4, 35, 300]),
    colour=st.booleans(),
    white=st.sampled_from([255, 1023, 65535]),
    pattern=st.sampled_from(["noise", "extremes", "black"]),
)
def test_compression_loses_nothing(tmp_path_factory, height, width, colour, white, pattern):
    (image,) = noise(1, (height, width, 3)[: 2 + colour], white)
    image = {"noise": image, "extremes": image % 2 * white, "black": image * 0}[pattern]
    folder = write_clip(tmp_path_factory.mktemp("any") / "clip", frame_records([image], white_level=white))
    assert np.array_equal(open_clip(folder).frame(0), image)


def test_frames_of_a_bundle_take_less_room_than_raw(tmp_path):
    folder = write_clip(tmp_path / "clip", frame_records(moving_tissue()))
    assert (folder / "frames.bin").stat().st_size < 0.85 * np.array(moving_tissue()).nbytes


@pytest.mark.parametrize("change", [{"shape": [20, 20]}, {"shape": [40, 40]}, {"dtype": "uint16"}])
def test_frames_of_another_format_than_the_header_says_are_refused(folder, change):
    (folder / "clip.json").write_text(json.dumps(json.loads((folder / "clip.json").read_bytes()) | change))
    with pytest.raises(ClipError, match="damaged"):
        open_clip(folder).frame(0)


def test_times_rise_even_if_the_cameras_clock_steps_back(tmp_path):
    clip = open_clip(write_clip(tmp_path / "clip", frame_records(noise(3), times_s=[0, 0.04, 0.03])))
    assert len(clip) == 3
    assert clip.entries[2].time_s > clip.entries[1].time_s


@given(index_share=st.floats(0.55, 0.98), pixel_share=st.floats(0.2, 1), zeroed=st.booleans())
def test_a_clip_torn_anywhere_gives_only_true_frames(tmp_path_factory, index_share, pixel_share, zeroed):
    images = noise(12)
    folder = write_clip(tmp_path_factory.mktemp("torn") / "clip", frame_records(images))
    ends = [entry.stored.stop for entry in open_clip(folder).entries]
    index, pixels = (folder / "frames.jsonl").read_bytes(), (folder / "frames.bin").read_bytes()
    index = index[: int(index_share * len(index))]
    kept = int(pixel_share * len(pixels))
    (folder / "frames.jsonl").write_bytes(index + b"\0" * 50 * zeroed)
    (folder / "frames.bin").write_bytes(pixels[:kept] + b"\0" * (len(pixels) - kept) * zeroed)
    clip = open_clip(folder)
    assert len(clip) >= min(index.count(b"\n"), sum(end <= kept for end in ends))
    assert np.array_equal(frames_of(clip), images[: len(clip)])
    assert "cut off" in clip.fault


def test_a_changed_pixel_is_refused_and_a_short_copy_is_told(folder):
    pixels = bytearray((folder / "frames.bin").read_bytes())
    pixels[open_clip(folder).entries[1].stored[50]] ^= 1
    (folder / "frames.bin").write_bytes(pixels[:-1])
    clip = open_clip(folder)
    assert "4 of its 5" in clip.fault
    with pytest.raises(ClipError, match=r"Frame 2 .* damaged"):
        clip.frame(1)


def test_a_damaged_line_does_not_shorten_a_closed_clip_in_silence(folder):
    lines = (folder / "frames.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "frames.jsonl").write_bytes(b"".join([*lines[:2], b"junk\n", *lines[3:]]))
    with pytest.raises(ClipError, match="damaged"):
        open_clip(folder)


def test_text_files_resaved_on_windows_read_the_same(folder):
    for path in (folder / "frames.jsonl", folder / "clip.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    clip = open_clip(folder)
    assert (len(clip), clip.fault) == (5, "")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 3}, "newer"), ({"shape": [10**6, 10**6]}, "damaged"), ({"dtype": "object"}, "damaged")],
)
def test_an_unfit_header_is_refused(folder, change, cause):
    (folder / "clip.json").write_text(json.dumps(json.loads((folder / "clip.json").read_bytes()) | change))
    with pytest.raises(ClipError, match=cause):
        open_clip(folder)


def test_a_clip_cannot_name_files_outside_itself(folder):
    index = folder / "frames.jsonl"
    index.write_text(index.read_text().replace('"calibration": null', '"calibration": "/../../x"'))
    with pytest.raises(ClipError, match="damaged"):
        open_clip(folder)


def test_a_clip_is_never_written_over(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "before")
    with pytest.raises(ClipError, match="already exists"):
        write_clip(folder, frame_records(noise(2)))
    assert all(
        path.read_bytes() == (tmp_path / "before" / path.name).read_bytes() for path in folder.iterdir()
    )
