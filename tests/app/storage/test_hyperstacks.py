"""Other programs' TIFFs: their axes, scale and times, as read and as a result keeps them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from uncomb.app.storage.images import (
    ImageFileError,
    ImageMetadata,
    NotedFrame,
    open_file,
    open_sequence,
    write_tiff,
)
from uncomb.app.workflows.batch import plan_batch, process_batch

RNG = np.random.default_rng(0)
PLANES = RNG.integers(0, 4096, (12, 8, 10), np.uint16)
GREY = {"photometric": "minisblack"}


def save_imagej(path, pixels, lines, **options):
    description = "\n".join(["ImageJ=1.54", *lines.split(), ""])
    tifffile.imwrite(path, pixels, description=description, metadata=None, **(GREY | options))
    return path


def copied(*paths, notes=lambda index: {}):
    """The results of a batch that changes no pixel."""

    def process(file, frames):
        return (NotedFrame(frame, notes(index)) for index, frame in enumerate(frames))

    result = process_batch(plan_batch(paths, paths[0].parent / "out"), process, notes={"method": "copy"})
    assert not result.problems()
    return result.written


def assert_frames(file, expected):
    np.testing.assert_array_equal(np.array(list(file)), expected, strict=True)


def stacks(file, along="TZ"):
    """The indices of the frames in each stack."""
    keys = [file.stack_of(index, along) for index in range(len(file))]
    return [[index for index, key in enumerate(keys) if key == each] for each in dict.fromkeys(keys)]


@pytest.mark.parametrize("pages", [1, 6])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"planarconfig": "separate"}])
def test_bio_formats_counts_colour_samples_as_images(tmp_path, pages, options):
    colour = RNG.integers(0, 256, (pages, 8, 10, 3), np.uint8)
    stored = np.moveaxis(colour, -1, 1) if "planarconfig" in options else colour
    lines = f"images={3 * pages} channels=3 frames={pages}"
    file = open_file(save_imagej(tmp_path / "a.tif", stored, lines, photometric="rgb", **options))
    assert_frames(file, colour)
    assert stacks(file) == [list(range(pages))]


@pytest.mark.parametrize("pages", [1, 5])
def test_a_stack_with_fewer_planes_than_imagej_counted_is_refused(tmp_path, pages):
    with pytest.raises(ImageFileError, match="cut short"):
        open_file(save_imagej(tmp_path / "a.tif", PLANES[:pages], "images=12 slices=12"))


def test_a_composite_stored_slices_first_is_built_from_its_own_planes(tmp_path):
    path = save_imagej(tmp_path / "a.tif", PLANES, "channels=3 slices=4 order=zct mode=composite")
    colour = np.moveaxis(PLANES.reshape(3, 4, 8, 10), 0, -1)
    assert_frames(open_file(path), colour)
    (result,) = copied(path)
    assert_frames(open_file(result), colour)
    with tifffile.TiffFile(result) as tiff:
        assert (tiff.series[0].axes, tiff.imagej_metadata["mode"]) == ("ZCYX", "composite")


def test_a_part_of_a_split_hyperstack_keeps_its_channels_apart(tmp_path):
    path = save_imagej(tmp_path / "a.tif", PLANES[:5], "channels=3 frames=20 mode=composite")
    for file in map(open_file, [path, *copied(path)]):
        assert_frames(file, PLANES[:5])
        assert stacks(file) == [[0, 3], [1, 4], [2]]


def test_micro_managers_bit_depth_may_be_on_the_pages_alone(tmp_path):
    tag = (51123, "s", 0, json.dumps({"BitDepth": 12, "Camera": "Left"}), False)
    tifffile.imwrite(tmp_path / "a.tif", PLANES, extratags=[tag])
    assert open_file(tmp_path / "a.tif").white_level == 4095


def test_neighbours_share_their_channel_and_one_of_time_and_slice(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES.reshape(2, 3, 2, 8, 10), imagej=True)
    file = open_file(tmp_path / "a.tif")
    assert stacks(file) == [[index, index + 6] for index in range(6)]
    assert stacks(file, "ZT") == [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]


@pytest.mark.parametrize("chunk", [0, slice(0, 2)])
def test_a_file_that_was_appended_to_is_one_stack(tmp_path, chunk):
    for start in range(3):
        tifffile.imwrite(tmp_path / "a.tif", PLANES[start:][chunk], append=True)
    assert len(stacks(open_file(tmp_path / "a.tif"))) == 1


@pytest.mark.parametrize("order", ["czt", "zct", "tzc"])
def test_an_imagej_hyperstack_stays_one(tmp_path, order):
    lines = f"channels=2 slices=3 frames=2 order={order} unit=mm yunit=um spacing=0.03 finterval=0.5"
    path = save_imagej(tmp_path / "a.tif", PLANES, lines, resolution=(1 / 0.0115, 1 / 3.9))
    with tifffile.TiffFile(path) as source, tifffile.TiffFile(*copied(path)) as result:
        assert result.series[0].axes == source.series[0].axes
        np.testing.assert_array_equal(result.asarray(), source.asarray())
        assert result.series[0].dataoffset, "ImageJ reads a stack as one run of bytes."
        stated = result.imagej_metadata
        assert [stated[key] for key in ("images", "unit", "spacing", "finterval")] == [12, "micron", 30, 0.5]
        assert result.pages.first.resolution == pytest.approx((1 / 11.5, 1 / 3.9))


def test_an_ome_tiff_stays_one_with_its_positions_scale_and_times(tmp_path):
    path, times_ms = tmp_path / "a.ome.tif", [0, 5, 100, 105, 250, 255]
    positions = [PLANES[:6].reshape(3, 2, 8, 10), PLANES[6:, :6].reshape(3, 2, 6, 10)]
    with tifffile.TiffWriter(path) as writer:
        for number, pixels in enumerate(positions, 1):
            stated = {"axes": "TCYX", "SignificantBits": 12, "Channel": {"Name": ["488 µ", "R&D"]}}
            stated |= {"PhysicalSizeX": 500 * number, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 2}
            writer.write(pixels, metadata=stated | {"Plane": {"DeltaT": times_ms, "DeltaTUnit": ["ms"] * 6}})
    source, (result,) = open_file(path), copied(path)
    assert [series.pixel_size_um for series in source.metadata.series] == [(0.5, 2, None), (1, 2, None)]
    assert source.metadata.times_s == pytest.approx([time / 1000 for time in times_ms] * 2)
    assert stacks(source) == [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]
    assert (result.name, open_file(result).metadata) == ("a.ome.tif", source.metadata)
    with tifffile.TiffFile(result) as tiff:
        assert [(series.kind, series.axes) for series in tiff.series] == [("ome", "TCYX")] * 2
        np.testing.assert_array_equal(tiff.series[1].asarray(), positions[1])
        assert all(text in tiff.ome_metadata for text in ('SignificantBits="12"', 'DeltaT="0.25"'))


@pytest.mark.parametrize("holder", ["every file", "p0.ome.tif", "set.companion.ome"])
def test_a_multi_file_ome_set_gives_each_frame_once_and_keeps_its_channels_apart(tmp_path, holder):
    planes = "".join(
        f'<TiffData FirstC="{n % 2}" FirstT="{n // 2}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="p{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(4)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="10" SizeY="8" '
        f'SizeC="2" SizeZ="1" SizeT="2" PhysicalSizeX="3" PhysicalSizeY="3">{planes}</Pixels></Image>'
    )
    xml = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'.format
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "set.companion.ome").write_text(xml(9, image))
    metamorph = [(33628, 4, 2, (0, 0), True), (33629, 5, 1, (0, 1), True)]
    for n in range(4):
        name = f"p{n}.ome.tif"
        body = image if holder in ("every file", name) else f'<BinaryOnly MetadataFile="{holder}"/>'
        tifffile.imwrite(
            folder / name, PLANES[n], description=xml(n, body), metadata=None, extratags=metamorph
        )
    for clip in (open_sequence(folder), open_sequence(*copied(folder))):
        assert_frames(clip, PLANES[:4])
        first, second, third, fourth = (file.stack_of(0) for file in clip.files)
        assert first == third != second == fourth
        assert {file.metadata.pixel_size_um for file in clip.files} == {(3, 3, None)}


@pytest.mark.parametrize(("dpi", "size_um"), [(72, None), (300, None), (2540, 10)])
def test_a_print_resolution_is_no_pixel_size(tmp_path, dpi, size_um):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], resolution=(dpi, dpi), resolutionunit="INCH")
    assert open_file(tmp_path / "a.tif").metadata.pixel_size_um.x == size_um


@settings(max_examples=40, deadline=None)
@given(
    dialect=st.sampled_from(["plain", "imagej", "ome"]),
    frame=st.sampled_from([(5, 7), (4, 3), (5, 7, 3)]),
    dtype=st.sampled_from([np.uint8, np.uint16, np.float32]),
    texts=st.lists(st.sampled_from(["", "images=9\n", "<&amp;'\"\\>", "größe 图"]), min_size=1, max_size=4),
)
def test_marks_times_and_warnings_survive_being_processed_again(
    tmp_path_factory, dialect, frame, dtype, texts
):
    path = tmp_path_factory.mktemp("noted") / "a.tif"
    pixels = np.random.default_rng(0).integers(0, 200, (len(texts), *frame)).astype(dtype)
    times_s = tuple(0.1 * index**2 for index in range(len(texts)))
    metadata = ImageMetadata(times_s=times_s, simulated=True, lossy=True, dialect=dialect)
    noted = (NotedFrame(image, {"warnings": [text]}) for image, text in zip(pixels, texts, strict=True))
    write_tiff(path, noted, metadata=metadata, um_per_px=0.62)
    result = open_file(*copied(path, notes=lambda index: {"warnings": ["new"], "page": index}))
    assert_frames(result, pixels)
    assert replace(result.metadata, series=(), composite=False) == metadata
    assert (result.is_result, result.metadata.pixel_size_um.x) == (True, 0.62)
    assert result.frame_notes == tuple({"warnings": ["new", text], "page": n} for n, text in enumerate(texts))
