"""Generated specimens. Each is (height, width) float32 from 0 to 1, and repeats seamlessly when tiled."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Indices

Shape = tuple[int, int]
_SUBPIXEL_BITS = 4


def lens_tissue(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    """Returns crossing translucent fibres in transmitted light, where 1 is an empty field."""
    width_um, length_um = rng.uniform(8, 16), 500
    layers, cover = 6, rng.uniform(1, 2.2)
    absorbance = np.zeros(shape, np.float32)
    count = cover * _area_um2(shape, um_per_px) / (width_um * length_um)
    for layer in range(layers):
        body = np.zeros(shape, np.uint8)
        for _ in range(max(rng.poisson(count / layers), layer < 2)):
            path = _wander(shape, length_um / um_per_px, rng.uniform(0.01, 0.07), rng)
            half_width = 0.5 * width_um / um_per_px * rng.lognormal(0, 0.35)
            _draw_ribbon(body, path, half_width, rng)
        for _ in range(rng.poisson(0.7 * count / layers)):
            fibril = _wander(shape, rng.uniform(30, 150) / um_per_px, 0.2, rng)
            _draw_line(body, fibril, rng.uniform(1, 4) / um_per_px, rng.uniform(60, 160))
        # Deeper layers lie further from focus.
        absorbance += _blur(body.astype(np.float32), (0.4 + 0.07 * layer**2) / um_per_px)
    absorbance *= np.exp(0.14 * _texture(shape, 4 / um_per_px, rng)) * np.float32(rng.uniform(0.7, 1.5) / 255)
    scattered = np.float32(rng.uniform(0.03, 0.15))
    return np.asarray(np.minimum(scattered + (1 - scattered) * np.exp(-absorbance), 1), np.float32)


def fluorescence(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    """Returns one to three of nuclei, membranes, filaments and puncta, on a dark ground."""
    stains: list[Callable[[Shape, float, np.random.Generator], Floats]] = [
        _nuclei,
        _membranes,
        _filaments,
        _puncta,
    ]
    scene = np.zeros(shape, np.float32)
    for rank, choice in enumerate(rng.permutation(len(stains))[: rng.integers(1, 4)]):
        stain = _blur(stains[choice](shape, um_per_px, rng), rng.uniform(0.3, 0.9) / um_per_px)
        scene += stain * (rng.uniform(0.2, 0.9) if rank else 1)
    scene *= np.exp(rng.uniform(0.05, 0.4) * _texture(shape, rng.uniform(40, 150) / um_per_px, rng))
    haze = _blur(scene, rng.uniform(4, 12) / um_per_px)
    scene += rng.uniform(0, 0.6) * haze + rng.uniform(0.002, 0.05)
    bright = max(float(np.quantile(scene[::3, ::3], 0.998)), 0.25)
    # A soft shoulder keeps the brightest spots below 1 without flattening them.
    return np.asarray(np.tanh(scene * (rng.uniform(0.8, 1.3) / bright)), np.float32)


def _nuclei(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    radius_um = rng.uniform(3, 8)
    count = rng.uniform(0.08, 0.45) * _area_um2(shape, um_per_px) / (np.pi * radius_um**2)
    centres = _scatter(shape, count, rng)
    crowded = cKDTree(centres).query_pairs(1.5 * radius_um / um_per_px, output_type="ndarray")[:, 1]
    centres = np.delete(centres, crowded, axis=0)
    turn = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    each = (len(centres), 1)
    stretch = rng.uniform(1, rng.uniform(1.2, 1.8), each)
    outlines = np.cos(turn) * stretch + 1j * np.sin(turn) / stretch
    outlines *= 1 + 0.06 * np.cos(3 * turn + rng.uniform(0, 7, each))
    outlines *= radius_um / um_per_px * rng.lognormal(0, 0.18, each) * np.exp(1j * rng.uniform(0, 7, each))
    image = np.zeros(shape, np.uint8)
    for centre, outline in zip(centres, outlines, strict=True):
        _draw_polygon(image, centre + np.c_[outline.real, outline.imag], rng.uniform(100, 255))
    chromatin = np.exp(rng.uniform(0.05, 0.3) * _texture(shape, 2 / um_per_px, rng))
    return np.asarray(image * chromatin / 255, np.float32)


def _membranes(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    cell_um = rng.uniform(12, 45)
    seeds = _scatter(shape, _area_um2(shape, um_per_px) / cell_um**2, rng).astype(np.int32)
    owners = np.zeros(shape, np.float32)
    owners[seeds[:, 1], seeds[:, 0]] = rng.uniform(0.01, 1, len(seeds))
    margin = int(2 * cell_um / um_per_px)
    owners = np.pad(owners, margin, "wrap")
    labels = cv2.distanceTransformWithLabels(
        (owners == 0).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    cells = owners[owners > 0][labels[margin:-margin, margin:-margin] - 1]
    walls = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    sigma = max(0.7, rng.uniform(0.4, 1.6) / um_per_px)
    image = _blur(walls.astype(np.float32), sigma) * (2.2 * sigma) + cells * rng.uniform(0, 0.5)
    # Bending the straight walls makes cells of them.
    x, y = np.meshgrid(np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32))
    cell_px = cell_um / um_per_px
    x, y = (axis + 0.07 * cell_px * _texture(shape, 0.6 * cell_px, rng) for axis in (x, y))
    image = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(image * np.exp(0.25 * _texture(shape, 0.4 * cell_px, rng)), np.float32)


def _filaments(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    length_um, width_um, curl = rng.uniform(60, 300), rng.uniform(1, 5), rng.uniform(0.03, 0.25)
    count = rng.uniform(0.01, 0.07) * _area_um2(shape, um_per_px) / length_um
    layers = np.zeros((2, *shape), np.uint8)
    for index in range(1 + rng.poisson(count)):
        path = _wander(shape, length_um / um_per_px * rng.uniform(0.4, 1.4), curl, rng)
        width_px = width_um / um_per_px * rng.lognormal(0, 0.4)
        _draw_line(layers[index % 2], path, width_px, rng.uniform(50, 255))
    return np.asarray(layers.sum(axis=0, dtype=np.float32) / 255)


def _puncta(shape: Shape, um_per_px: float, rng: np.random.Generator) -> Floats:
    image = np.zeros(shape, np.float32)
    for _ in range(2):
        sigma = max(0.7, rng.uniform(0.6, 2.5) / um_per_px)
        x, y = _scatter(shape, _area_um2(shape, um_per_px) / rng.uniform(14, 50) ** 2, rng).astype(np.int32).T
        points = np.zeros(shape, np.float32)
        points[y, x] = 2 * np.pi * sigma**2 * rng.lognormal(-0.6, 0.5, len(x))
        image += _blur(points, sigma)
    return image


def _area_um2(shape: Shape, um_per_px: float) -> float:
    return shape[0] * shape[1] * um_per_px**2


def _scatter(shape: Shape, count: float, rng: np.random.Generator) -> Doubles:
    return rng.random((max(2, rng.poisson(count)), 2)) * shape[::-1]


def _wander(shape: Shape, length_px: float, curl: float, rng: np.random.Generator) -> Doubles:
    """Returns a path from a random place, whose heading changes by about `curl` radians a step."""
    steps = 40
    bends = np.convolve(rng.normal(0, curl, steps), [0.25, 0.5, 0.75, 0.5, 0.25], "same")
    path = np.cumsum(np.exp(1j * (rng.uniform(0, 2 * np.pi) + np.cumsum(bends)))) * length_px / steps
    return np.asarray(np.c_[path.real, path.imag] + rng.random(2) * shape[::-1])


def _draw_ribbon(image: np.ndarray, path: Doubles, half_width: float, rng: np.random.Generator) -> None:
    """Draws a flattened tube that twists and tapers, with walls darker than its hollow."""
    along = np.linspace(0, 1, len(path))[:, None]
    tangent = np.gradient(path, axis=0)
    normal = tangent[:, ::-1] * (1, -1) / np.hypot(*tangent.T)[:, None]
    twist = 1 + rng.uniform(0.05, 0.35) * np.sin(rng.uniform(4, 20) * along + rng.uniform(0, 7))
    side = normal * half_width * twist * np.minimum(1, 0.15 + 8 * np.minimum(along, 1 - along))
    wall = rng.uniform(150, 255)
    _draw_polygon(image, np.r_[path + side, (path - side)[::-1]], wall)
    left, right = rng.uniform(0.2, 0.75, 2)
    _draw_polygon(
        image, np.r_[path + left * side, (path - right * side)[::-1]], wall * rng.uniform(0.5, 0.95)
    )


def _draw_polygon(image: np.ndarray, points: Doubles, value: float) -> None:
    for copy in _wrapped(points, image.shape, 1):
        cv2.fillPoly(image, [copy], (value,), cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_line(image: np.ndarray, points: Doubles, width_px: float, value: float) -> None:
    copies = list(_wrapped(points, image.shape, width_px))
    thickness = max(1, round(width_px))
    cv2.polylines(image, copies, False, (value * min(1, width_px),), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _wrapped(points: Doubles, shape: tuple[int, ...], margin: float) -> Iterator[Indices]:
    """Returns each periodic copy of a figure that may touch the image, in OpenCV's fixed point."""
    size = np.array(shape[::-1])
    first, last = (points.min(axis=0) - margin) // size, (points.max(axis=0) + margin) // size
    for tile in product(*(range(int(a), int(b) + 1) for a, b in zip(first, last, strict=True))):
        yield ((points - size * tile) * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def _blur(image: Floats, sigma_px: float) -> Floats:
    margin = int(3 * sigma_px) + 1
    padded = np.pad(image, margin, "wrap")
    blurred = cv2.GaussianBlur(padded, (2 * margin + 1,) * 2, sigma_px)
    return np.ascontiguousarray(blurred[margin:-margin, margin:-margin], np.float32)


def _texture(shape: Shape, grain_px: float, rng: np.random.Generator) -> Floats:
    """Returns smooth periodic noise of about unit deviation."""
    rows, columns = (max(2, round(size / max(grain_px, 1))) for size in shape)
    coarse = rng.standard_normal((rows, columns), np.float32)
    to_coarse = np.array([[columns / shape[1], 0, 0], [0, rows / shape[0], 0]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    texture = cv2.warpAffine(coarse, to_coarse, shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
    return np.asarray(texture, np.float32)
