import numpy as np
import pytest

from uncomb.app.storage.images import read_image
from uncomb.models import Bundle, load_restorer
from uncomb.models.optics.usaf import usaf_element, usaf_target
from uncomb.models.registration.filters import blur
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.usaf.bars import ElementReading, Resolution, measure_bars, measure_um_per_px
from uncomb.models.registration.usaf.locate import Pointer, find_target


def finest(resolution):
    return resolution.finest.group, resolution.finest.element


def pointer_at(target, group, element, called=None):
    centre, axis = target.place(usaf_element(group, element))
    point = centre + axis * (2 + 1j)
    return Pointer(point.real, point.imag, *(called or (group, element)))


@pytest.mark.parametrize(
    ("specimen", "degrees", "scale", "mirrored"), [("usaf", 37, 1, True), ("usaf-negative", -100, 0.8, False)]
)
def test_finds_a_target_however_it_lies(maker, specimen, degrees, scale, mirrored):
    gt = maker.gt(maker.scene(specimen), maker.pose((0, 0), degrees, scale, mirrored))
    target = find_target(gt, likely_um_per_px=50)
    assert (target.mirrored, target.negative, target.named) == (mirrored, specimen != "usaf", True)
    assert measure_um_per_px(gt, target) == pytest.approx(maker.um_per_px * scale, rel=0.003)
    assert finest(measure_bars(gt, target)) >= (8, 1)


def test_the_numeral_tells_a_coarser_pair_from_its_look_alike():
    picture = blur(usaf_target((480, 480), 3.0), 0.7)
    assert measure_um_per_px(picture, find_target(picture, likely_um_per_px=0.75)) == pytest.approx(
        3, rel=0.01
    )


def test_contrast_follows_the_blur():
    sigma_um, um_per_px = 1.5, 0.5
    picture = blur(usaf_target((640, 640), um_per_px, negative=True, groups=(6, 7)), sigma_um / um_per_px)
    readings = {each.name: each for each in measure_bars(picture, find_target(picture)).readings}
    for name in ("7-1", "7-3", "7-5"):
        first_harmonic = (
            4 / np.pi * np.exp(-2 * (np.pi * sigma_um * readings[name].line_pairs_per_mm / 1e3) ** 2)
        )
        assert readings[name].contrast == pytest.approx(first_harmonic, abs=0.05)
    assert not any(each.resolved for each in readings.values() if each.group > 7)


def test_bars_finer_than_the_cores_are_never_resolved(maker, registrar):
    scene = maker.scene("usaf")
    target, aliased_contrast = None, 0
    for shift in range(12):
        raw = maker.fb(np.roll(scene, (shift, 3 * shift), axis=(0, 1)))
        view = registrar.decomb(raw)
        target = target or find_target(view.image, view.field.mask)
        moved = target.moved(np.array([[1.0, 0, 3 * shift], [0, 1, shift]]))
        restored = measure_bars(view.image, moved, view.field.mask)
        assert (7, 1) <= finest(restored) <= (7, 4)
        assert finest(measure_bars(raw, moved, view.field.mask, guide=view.image)) <= (7, 4)
        aliased_contrast = max(aliased_contrast, *(r.contrast for r in restored.readings if r.name == "7-5"))
    assert aliased_contrast > 0.2, "contrast alone would have called them resolved"


def test_pointing_names_the_groups_and_a_wrong_name_is_refused(maker):
    gt = maker.gt(maker.scene("usaf"), maker.pose((0, 0), 12))
    target = find_target(gt)
    renamed = find_target(gt, pointer=pointer_at(target, 6, 3, called=(4, 3)))
    assert measure_um_per_px(gt, renamed) == pytest.approx(4 * maker.um_per_px, rel=0.005)
    with pytest.raises(CannotMeasureError, match="not group 6, element 5"):
        find_target(gt, pointer=pointer_at(target, 6, 3, called=(6, 5)))


def test_one_element_is_enough_when_pointed_at():
    element = usaf_element(5, 2)
    centre = tuple(np.mean([element.horizontal_um, element.vertical_um], axis=0))
    picture = blur(usaf_target((200, 260), 1.0, centre_um=centre, groups=[5]), 1)
    assert measure_um_per_px(picture, find_target(picture, pointer=Pointer(130, 100, 5, 2))) == pytest.approx(
        1, rel=0.005
    )


@pytest.mark.parametrize("pointer", [None, Pointer(240, 240, 6, 2)])
def test_tissue_is_not_a_target(maker, pointer):
    with pytest.raises(CannotMeasureError, match=r"no (USAF target|element) shows"):
        find_target(maker.gt(maker.scene("tissue"), maker.pose()), pointer=pointer)


@pytest.mark.parametrize(("pattern", "last"), [("+++--", 2), ("-++-+-", 2), ("+-++-", 3), ("---", None)])
def test_the_finest_element_skips_dust_but_not_aliasing(pattern, last):
    readings = tuple(
        ElementReading(7, index, 0, 0, mark == "+", (0, 0)) for index, mark in enumerate(pattern)
    )
    assert Resolution(readings).finest == (None if last is None else readings[last])


@pytest.mark.parametrize(("folder", "frames"), [("usaf_stack", "frames/*.tif"), ("usaf_dark", "frame.tif")])
def test_real_targets(shared_data, folder, frames):
    folder = shared_data / "bundle" / folder
    bundle = Bundle.from_flat(read_image(folder / "flat.tif"))
    restore = load_restorer("kriging", bundle)
    for path in sorted(folder.glob(frames))[::5]:
        restored = restore(read_image(path))
        target = find_target(restored, bundle.mask, likely_um_per_px=50)
        assert target.named
        # The bundle's data sheet allows 3.0 to 3.7 um between cores.
        assert 3.3 < measure_um_per_px(restored, target, bundle.mask) * bundle.pitch_px < 3.5
        assert (7, 1) <= finest(measure_bars(restored, target, bundle.mask)) <= (7, 4)
