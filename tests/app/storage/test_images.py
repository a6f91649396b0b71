import io
import struct
import subprocess
import sys
import uuid
import zlib

import av
import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from uncomb.app.storage.images import (
    ImageFileError,
    list_images,
    open_file,
    open_sequence,
    read_image,
    read_mean,
    write_ome_tiff,
    write_tiff,
)

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (48, 64), np.uint8)
DEEP = RNG.integers(0, 4096, (48, 64), np.uint16)
COLOUR = RNG.integers(0, 256, (48, 64, 3), np.uint8)
DEEP_COLOUR = RNG.integers(0, 65536, (48, 64, 3), np.uint16)
STACK = RNG.integers(0, 4096, (5, 48, 64), np.uint16)
RAMP = np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))
RGBA = np.dstack([GREY, GREY, GREY, np.full_like(GREY, 255)])
DARK_SUBTRACTED = DEEP.astype(np.int16) - 40


def imagej(*lines):
    """As ImageJ 1.53 writes them, where tifffile would not."""
    return {"description": "\n".join(["ImageJ=1.53t", *lines, ""]), "metadata": None, "byteorder": ">"}


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def write_video(path, frames, codec, pixel_format, source_format, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=source_format)))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (DEEP, {"byteorder": ">"}, DEEP),
        (DEEP, {"imagej": True, "byteorder": ">"}, DEEP),
        (DEEP, {"bigtiff": True, "compression": "lzw", "predictor": True}, DEEP),
        (DEEP, {"tile": (16, 16), "compression": "zlib"}, DEEP),
        (DEEP.astype(np.int32), {}, DEEP),
        (DARK_SUBTRACTED, {}, DARK_SUBTRACTED.clip(0).astype(np.uint16)),
        (DEEP + 32768, imagej("cf=0", "c0=-32768.0", "c1=1.0"), DEEP),
        (DEEP_COLOUR, imagej("channels=3", "mode=composite") | {"photometric": "rgb"}, DEEP_COLOUR),
        (DEEP, imagej("fps=fast", "finterval=-1"), DEEP),
        (DEEP, {"description": '{"shape": cut', "metadata": None}, DEEP),
        (DEEP, {"description": '<?xml?><OME><Image Name="H & E"/></OME>', "metadata": None}, DEEP),
        (DEEP, {"metadata": {"frame_rate_hz": "30 fps"}}, DEEP),
        (DEEP, {"extratags": [(274, "H", 1, 6)]}, DEEP),
        (DEEP.astype(np.float64), {}, DEEP.astype(np.float32)),
        (255 - GREY, {"photometric": "miniswhite"}, GREY),
        (255 - GREY, {"photometric": "palette", "colormap": RAMP[:, ::-1]}, GREY),
        (GREY, {"imagej": True, "colormap": RAMP * np.array([[0], [1], [0]], np.uint16)}, GREY),
        (RGBA, {"photometric": "rgb"}, GREY),
        (RGBA[..., 2:], {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, GREY),
        (COLOUR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
        (DEEP_COLOUR.transpose(2, 0, 1), {"imagej": True, "metadata": {"mode": "composite"}}, DEEP_COLOUR),
    ],
)
def test_tiffs_as_people_save_them(tmp_path, stored, options, expected):
    path = tmp_path / "größe 图.TIF"
    tifffile.imwrite(path, stored, **options)
    assert_same(read_image(path), expected)


@pytest.mark.parametrize("image", [GREY, DEEP, COLOUR, DEEP_COLOUR])
def test_png_keeps_its_depth_and_channel_order(tmp_path, image):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(image))
    assert_same(read_image(tmp_path / "a.png"), image)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "P"), ("a.png", "LA"), ("a.BMP", "L"), ("a.bmp", "RGB"), ("a.tif", "P")]
)
def test_grey_in_any_mode_is_grey(tmp_path, name, mode):
    PIL.Image.fromarray(GREY).convert(mode).save(tmp_path / name)
    assert_same(read_image(tmp_path / name), GREY)


@pytest.mark.parametrize(
    ("options", "white_level"),
    [
        ({}, None),
        ({"ome": True, "metadata": {"SignificantBits": 12}}, 4095),
        ({"extratags": [(281, "H", 1, 4095)]}, 4095),
        ({"extratags": [(281, "H", 1, 4093)]}, None),
        ({"bitspersample": 12}, 4095),
    ],
)
def test_white_level_comes_from_metadata(tmp_path, options, white_level):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, **options)
    assert open_sequence(tmp_path / "a.tif").white_level == white_level
    assert_same(read_image(tmp_path / "a.tif"), DEEP)


def test_twelve_bits_shifted_to_the_top_are_not_clipped_at_4095(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP << 4, ome=True, metadata={"SignificantBits": 12})
    assert open_file(tmp_path / "a.tif").white_level == 65520
    assert_same(read_image(tmp_path / "a.tif"), DEEP << 4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"truncate": True},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
    ],
)
def test_stacks_are_read_whole_or_refused(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK, **options)
    assert len(open_sequence(path)) == 5
    assert_same(np.array(list(open_sequence(path))), STACK)
    with pytest.raises(ImageFileError, match="5 frames"):
        read_image(path)
    data = path.read_bytes()
    for size in [0, 3, 8, 100, *range(1000, len(data), 2500), *range(len(data) - 1500, len(data), 37)]:
        path.write_bytes(data[:size])
        try:
            frames = np.array(list(open_sequence(path)))
        except ImageFileError:
            continue
        assert_same(frames, STACK)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_a_hyperstack_is_its_pages_in_stored_order(tmp_path, options):
    tifffile.imwrite(
        tmp_path / "a.tif", STACK[:4].reshape(2, 2, 48, 64), metadata={"axes": "TZYX"}, **options
    )
    assert_same(np.array(list(open_file(tmp_path / "a.tif"))), STACK[:4])


@pytest.mark.parametrize(
    ("lines", "rate"), [(["finterval=0.04"], 25), (["finterval=40", "tunit=ms"], 25), ([], None)]
)
def test_imagejs_frame_interval_has_a_unit(tmp_path, lines, rate):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, **imagej(*lines))
    assert open_file(tmp_path / "a.tif").frame_rate_hz == rate


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        (STACK[:2], {"photometric": "minisblack", "planarconfig": "separate"}, "several frames"),
        (STACK[:3], {"photometric": "minisblack", "planarconfig": "separate"}, "several frames"),
        (STACK[:4], {"photometric": "rgb", "planarconfig": "separate"}, "several frames"),
        (DEEP.astype(np.int16) - 2048, {}, "below zero"),
        (-(GREY // 3).astype(np.int8), {}, "below zero"),
        (DEEP.astype(np.uint32) << 8, {}, "outside 0 to 65535"),
        (RGBA, {"photometric": "separated"}, "neither grey nor RGB"),
    ],
)
def test_a_tiff_that_would_be_misread_is_refused(tmp_path, stored, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    with pytest.raises(ImageFileError, match=cause):
        list(open_file(tmp_path / "a.tif"))


def test_an_animation_is_not_taken_for_its_first_frame(tmp_path):
    first, second = map(PIL.Image.fromarray, (GREY, 255 - GREY))
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with pytest.raises(ImageFileError, match="animated"):
        open_file(tmp_path / "a.png")


def test_a_file_that_was_replaced_since_it_was_opened_is_not_misread(tmp_path):
    write_tiff(tmp_path / "a.tif", GREY)
    file = open_file(tmp_path / "a.tif")
    write_tiff(tmp_path / "a.tif", DEEP)
    with pytest.raises(ImageFileError, match="changed after it was opened"):
        list(file)


def test_a_thumbnail_is_not_a_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY)
        writer.write(GREY[::4, ::4], subfiletype=1)
    assert_same(read_image(tmp_path / "a.tif"), GREY)


def test_a_colour_stack_stays_colour_through_black_frames(tmp_path):
    stack = np.array([COLOUR * 0, COLOUR, COLOUR * 0])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="rgb")
    assert_same(np.array(list(open_sequence(tmp_path / "a.tif"))), stack)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif"])
def test_a_cut_image_is_refused(tmp_path, name):
    path = tmp_path / name
    PIL.Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(ImageFileError, match=f"{name}.*cut short"):
        read_image(path)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_absurd_size_is_refused_on_opening(tmp_path, side):
    tifffile.imwrite(tmp_path / "a.tif", GREY, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(side)
    png = bytearray(imagecodecs.png_encode(GREY))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    for name in ("a.tif", "a.png"):
        with pytest.raises(ImageFileError, match="megapixels"):
            open_file(tmp_path / name)


def test_a_folder_is_in_natural_order_without_strays(tmp_path):
    for number, name in [(10, "f10.tif"), (2, "F2.TIFF"), (1, "f1.png")]:
        PIL.Image.fromarray(np.full((4, 4), number, np.uint8)).save(tmp_path / name)
    for stray in ("._f1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "old.tif").mkdir()
    assert [frame[0, 0] for frame in open_sequence(tmp_path)] == [1, 2, 10]
    with pytest.raises(ImageFileError, match="no images"):
        list_images(tmp_path / "old.tif")
    with pytest.raises(ImageFileError, match="not an image"):
        read_image(tmp_path / "notes.txt")


@pytest.mark.parametrize(
    ("frames", "pixel_format", "source_format", "white_level"),
    [
        ([GREY, 255 - GREY], "gray", "gray", None),
        (list(STACK), "gray12le", "gray12le", 4095),
        (list(STACK * 16), "gray16le", "gray16le", None),
        ([COLOUR * 0, COLOUR], "bgr0", "rgb24", None),
    ],
)
def test_lossless_video_is_exact(tmp_path, frames, pixel_format, source_format, white_level):
    write_video(tmp_path / "a.mkv", frames, "ffv1", pixel_format, source_format)
    video = open_sequence(tmp_path / "a.mkv")
    assert (len(video), video.frame_rate_hz, video.white_level) == (len(frames), 25, white_level)
    assert_same(np.array(list(video)), np.array(frames))


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [("a.MP4", "libx264", "yuv420p"), ("a.avi", "mpeg4", "yuv420p"), ("a.avi", "mjpeg", "yuvj420p")],
)
def test_lossy_grey_video_is_grey_over_the_full_range(tmp_path, name, codec, pixel_format):
    ramp = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (48, 1))
    write_video(tmp_path / name, [np.dstack([ramp] * 3)] * 6, codec, pixel_format, "rgb24")
    frames = np.array(list(open_sequence(tmp_path / name)))
    assert frames.shape == (6, 48, 64)
    assert np.abs(frames - ramp.astype(float)).mean() < 1.5


@pytest.mark.parametrize(
    ("codec", "options", "lossy"),
    [("ffv1", {}, False), ("mpeg4", {}, True), ("libx264", {}, True), ("libx264", {"qp": "0"}, False)],
)
def test_a_video_says_whether_its_codec_is_lossy(tmp_path, codec, options, lossy):
    write_video(tmp_path / "a.mkv", [GREY] * 2, codec, "yuv420p", "gray", **options)
    assert open_file(tmp_path / "a.mkv").metadata.lossy is lossy


def test_a_video_with_uneven_times_and_a_title_in_latin_1(tmp_path):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        container.metadata["title"] = "Pr?be"
        stream = container.add_stream("ffv1", rate=25, width=64, height=48, pix_fmt="gray")
        for tick in (0, 1, 5):
            frame = av.VideoFrame.from_ndarray(GREY, format="gray")
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"Pr?be", b"Pr\xf6be"))
    assert open_file(path).metadata.times_s == pytest.approx((0, 0.04, 0.2))
    assert_same(np.array(list(open_file(path))), np.array([GREY] * 3))


@pytest.mark.parametrize(
    ("name", "value", "fault"), [("_OPTIONS", 7, TypeError), ("_SEGMENT", None, AttributeError)]
)
def test_a_fault_in_the_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch, name, value, fault):
    write_video(tmp_path / "a.mkv", [GREY], "ffv1", "gray", "gray")
    monkeypatch.setattr(f"uncomb.app.storage.images.video.{name}", value)
    with pytest.raises(fault):
        open_file(tmp_path / "a.mkv")


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "ffv1"), ("a.mkv", "ffv1"), ("a.mp4", "mpeg4")])
def test_a_cut_video_is_refused(tmp_path, name, codec):
    path = tmp_path / name
    write_video(path, [np.roll(GREY, n * n) for n in range(20)], codec, "yuv420p", "gray")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ImageFileError, match="cut short"):
        list(open_sequence(path))


def test_a_matroska_file_that_lacks_only_its_last_frame_is_refused(tmp_path):
    write_video(path := tmp_path / "a.mkv", [GREY] * 20, "ffv1", "gray", "gray")
    path.write_bytes(path.read_bytes()[: -GREY.size // 2])
    with pytest.raises(ImageFileError, match="cut short"):
        open_file(path)


def test_a_video_of_absurd_size_is_refused_on_opening(tmp_path):
    write_video(path := tmp_path / "a.avi", [GREY], "rawvideo", "gray", "gray")
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<II", 64, 48), struct.pack("<II", 15_000, 15_000))
    )
    with pytest.raises(ImageFileError, match="megapixels"):
        open_file(path)


@given(
    pages=st.integers(1, 5),
    shape=st.sampled_from([(3, 4), (4, 3), (7, 9), (5, 6, 3)]),
    dtype=st.sampled_from([np.uint8, np.uint16, np.float32]),
)
def test_what_is_written_reads_back(tmp_path_factory, pages, shape, dtype):
    path = tmp_path_factory.mktemp("written") / "a.tif"
    stack = np.random.default_rng(pages).integers(0, 200, (pages, *shape)).astype(dtype)
    write_tiff(path, iter(stack), count=pages, white_level=250, frame_rate_hz=12.5)
    file = open_file(path)
    assert (file.white_level, file.frame_rate_hz) == (None if dtype is np.float32 else 250, 12.5)
    assert_same(np.array(list(file)), stack)
    assert_same(tifffile.imread(path), stack if pages > 1 else stack[0])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_tiff(tmp_path / "a.tif", GREY)
    with pytest.raises(ImageFileError, match="Page 2"):
        write_tiff(tmp_path / "a.tif", [DEEP, GREY])
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]
    assert_same(read_image(tmp_path / "a.tif"), GREY)


def test_ome_tiff_carries_the_bit_depth(tmp_path):
    buffer = io.BytesIO()
    write_ome_tiff(buffer, DEEP, 4095)
    (tmp_path / "a.ome.tif").write_bytes(buffer.getvalue())
    assert open_file(tmp_path / "a.ome.tif").white_level == 4095


def test_an_ome_tiffs_id_is_random_and_so_names_no_computer():
    buffer = io.BytesIO()
    write_ome_tiff(buffer, DEEP)
    buffer.seek(0)
    assert uuid.UUID(tifffile.xml2dict(tifffile.tiffcomment(buffer))["OME"]["UUID"]).version == 4


def test_the_mean_keeps_the_white_level_and_refuses_a_mix(tmp_path):
    write_tiff(tmp_path / "1.tif", GREY)
    write_tiff(tmp_path / "2.tif", 255 - GREY)
    mean, white_level = read_mean(open_sequence(tmp_path))
    assert (mean == 127.5).all()
    assert white_level == 255
    write_tiff(tmp_path / "3.tif", DEEP)
    with pytest.raises(ImageFileError, match=r"3\.tif differs"):
        read_mean(open_sequence(tmp_path))


def test_one_image_is_read_without_the_video_and_sorting_libraries(tmp_path):
    write_tiff(tmp_path / "a.tif", GREY)
    code = (
        "import sys, pathlib; sys.modules.update(av=None, natsort=None);"
        "from uncomb.app.storage.images import read_image;"
        "print(read_image(pathlib.Path(sys.argv[1])).sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.tif"])
    assert int(output) == GREY.sum()
