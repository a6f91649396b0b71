import numpy as np
import pytest
from scipy.spatial import Delaunay, cKDTree

from tests.models.small_bundle import calibrated
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.spots import Spots


def test_the_default_bundle_is_packed_like_a_real_one():
    fibre = Fibre.generate(FibreSpec())
    starts, neighbours = Delaunay(fibre.centres).vertex_neighbor_vertices
    counts = np.diff(starts)
    inner = np.hypot(*(fibre.centres - 399.5).T) < 310
    links = ((fibre.centres[neighbours] - fibre.centres.repeat(counts, axis=0)) @ [1, 1j])[
        inner.repeat(counts)
    ]
    assert len(fibre.centres) == 30_000
    assert (counts[inner] == 6).mean() == pytest.approx(0.89, abs=0.03)
    assert np.abs(links).std() / np.abs(links).mean() == pytest.approx(0.084, abs=0.01)
    assert abs(np.exp(6j * np.angle(links)).mean()) < 0.15


def test_a_core_carries_one_value_and_leaks_to_its_neighbours():
    small, _ = calibrated()
    stripes = np.indices(small.shape, np.float32)[1] % 2
    np.testing.assert_allclose(small.frame(stripes), small.frame(0.5), atol=2)
    point = np.zeros(small.shape, np.float32)
    point[tuple(small.fibre.centres[1500].round().astype(int)[::-1])] = 1
    light = small.fibre.collect(point)
    assert 0.03 < 1 - light[1500] / light.sum() < 0.2


def test_the_sensor_has_shot_and_read_noise():
    sensor, rng = Sensor(bits=16, full_well_e=10_000, read_noise_e=20), np.random.default_rng(0)
    for level in (0, 0.1, 0.8):
        electrons = sensor.expose(np.ones((200, 200), np.float32), level, rng) / 65535 * 10_000
        assert electrons.mean() == pytest.approx((level + sensor.black) * 10_000, rel=0.01)
        assert electrons.var() == pytest.approx(level * 10_000 + 400, rel=0.05)


def test_drawing_spots_is_the_transpose_of_gathering():
    rng = np.random.default_rng(0)
    spots = Spots.at((40, 50), rng.uniform(-5, 55, (300, 2)), rng.uniform(0.6, 2.5, (300, 2)))
    image, totals = rng.random((40, 50), np.float32), rng.random(300, np.float32)
    assert spots.gather(image) @ totals == pytest.approx((spots.draw(totals) * image).sum(), rel=1e-4)


def test_a_square_bundle_has_four_neighbours_a_pitch_away():
    fibre = Fibre.generate(FibreSpec((200, 200), 900, 5.0, packing="square"))
    inner = fibre.centres[np.hypot(*(fibre.centres - 99.5).T) < 70]
    distances = cKDTree(fibre.centres).query(inner, 9)[0]
    assert distances[:, 1:5].mean() == pytest.approx(5, rel=0.02)
    assert distances[:, 5:].mean() == pytest.approx(5 * 2**0.5, rel=0.02)


def test_a_moved_bundle_renders_the_same_light_elsewhere():
    fibre = Fibre.generate(FibreSpec((200, 200), 900, 5.0))
    light = fibre.collect(np.ones((200, 200), np.float32))
    image = fibre.render(light)
    half_turn = fibre.moved(np.array([[-1.0, 0, 199], [0, -1, 199]])).render(light)
    np.testing.assert_allclose(half_turn, image[::-1, ::-1], atol=0.01)
    larger = fibre.moved(np.array([[1.03, 0, -3], [0, 1.03, -3]])).render(light)
    assert larger.sum() == pytest.approx(image.sum(), rel=0.002)
