import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncomb.drivers.camera import IncompleteFrameError
from uncomb.drivers.genicam.link import load_library
from uncomb.drivers.genicam.pixels import pixel_format


def decode(name, data, width, height, padding=0):
    return pixel_format(name).decode(memoryview(bytes(data)), width, height, padding)


def bit_stream(values, bits):
    number = sum(int(value) << index * bits for index, value in enumerate(values))
    return number.to_bytes(-(-len(values) * bits // 8), "little")


@pytest.mark.parametrize(
    ("name", "data", "pixels"),
    [
        ("Mono12p", "BC 3A 12", [0xABC, 0x123]),
        ("Mono12Packed", "AB 3C 12", [0xABC, 0x123]),
        ("Mono10Packed", "FF 13 00", [1023, 1]),
        ("Mono10p", "FF 07 00 A0 55", [1023, 1, 512, 342]),
        # These two are as IDS's own library, ids_peak_ipl 1.18, converts them.
        ("Mono10g40IDS", "5F 82 C2 D9 CF", [383, 523, 776, 871]),
        ("Mono12g24IDS", "5F 82 C2", [1522, 2092]),
        ("Mono12", "BC 0A 23 01", [0xABC, 0x123]),
    ],
)
def test_known_bytes(name, data, pixels):
    assert decode(name, bytes.fromhex(data), len(pixels), 1).tolist() == [pixels]


@pytest.mark.parametrize("name", ["Mono10p", "Mono12p", "Mono10Packed", "Mono12Packed"])
def test_packed_formats_agree_with_harvesters(name):
    reference = load_library("harvesters.util.pfnc", "harvesters").Dictionary.get_proxy(name)
    data = np.random.default_rng(0).integers(0, 256, 48 * pixel_format(name).stored_bits // 8, np.uint8)
    np.testing.assert_array_equal(decode(name, data, 8, 6), reference.expand(data).reshape(6, 8))


@given(
    st.sampled_from(["Mono8", "Mono16", "Mono10p", "Mono12p"]),
    st.integers(1, 9),
    st.integers(1, 5),
    st.integers(0, 3),
    st.binary(max_size=9),
)
def test_row_padding_and_trailing_chunks_are_stripped(name, width, height, padding, chunks):
    bits = pixel_format(name).bits
    image = np.random.default_rng(0).integers(0, 1 << bits, (height, width))
    rows = image if padding else [image.ravel()]
    data = b"".join(bit_stream(row, bits) + b"\xff" * padding for row in rows) + chunks
    np.testing.assert_array_equal(decode(name, data, width, height, padding), image)


def test_a_short_buffer_is_an_incomplete_frame():
    with pytest.raises(IncompleteFrameError):
        decode("Mono16", bytes(31), 4, 4)


@pytest.mark.parametrize(("order", "tile"), [("RG", "RGGB"), ("GR", "GRBG"), ("GB", "GBRG"), ("BG", "BGGR")])
def test_bayer_orders_come_out_as_rgb(order, tile):
    colour = {"R": 200, "G": 100, "B": 20}
    mosaic = np.tile(np.array([colour[letter] for letter in tile], np.uint8).reshape(2, 2), (3, 3))
    assert (decode(f"Bayer{order}8", mosaic, 6, 6) == (200, 100, 20)).all()


@pytest.mark.parametrize(
    ("name", "data"),
    [("RGB8", [1, 2, 3]), ("BGR8Packed", [3, 2, 1]), ("RGBa8", [1, 2, 3, 9]), ("BGRA8Packed", [3, 2, 1, 9])],
)
def test_colour_orders_come_out_as_rgb(name, data):
    assert decode(name, data, 1, 1).tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize(
    "name", ["YUV422Packed", "Mono8s", "RGB10p", "Mono14p", "Mono12g40IDS", "Coord3D_C16"]
)
def test_other_formats_are_not_claimed(name):
    assert pixel_format(name) is None
