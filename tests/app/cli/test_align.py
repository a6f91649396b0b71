from types import SimpleNamespace

import numpy as np
import pytest

from tests.app.cli.running import uncomb
from uncomb.app.bench.misaligned_pairs import PairMaker
from uncomb.app.storage.images import write_tiff
from uncomb.models import load_restorer
from uncomb.models.optics.fibre import FibreSpec


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, maker = tmp_path_factory.mktemp("align"), PairMaker(FibreSpec(shape=(480, 480), cores=10_000))
    scene, pose = maker.scene("usaf"), maker.pose((3, -4), 90, 0.8, True, (500, 640))
    fb, gt = maker.fb(scene), maker.gt(scene, pose)
    pictures = {
        "fb": fb,
        "gt": gt,
        "blank": gt * 0 + 90,
        "restored": load_restorer("kriging", maker.bundle)(fb),
    }
    for name, picture in pictures.items():
        write_tiff(folder / f"{name}.tif", picture)
    maker.bundle.save(folder / "bundle.npz")
    paths = {name: folder / f"{name}.tif" for name in pictures}
    return SimpleNamespace(**paths, bundle=("--bundle", folder / "bundle.npz"), pose=pose, maker=maker)


def test_align_prints_the_registration_and_the_misalignment_from_nominal(files):
    found = uncomb("align", files.fb, files.gt, *files.bundle, "--nominal-scale", 0.8, "--json").json
    assert np.array(found["gt_to_fb"]) == pytest.approx(files.pose.gt_to_fb[:2], abs=0.1)
    assert (found["mirrored"], found["quarter_turns"], found["passes"]) == (True, 1, False)
    assert found["misalignment_px"] == pytest.approx(5, abs=0.1)


def test_a_report_is_written_and_replaced_only_on_request(files, tmp_path):
    command = ("align", files.fb, files.gt, *files.bundle, "--report", tmp_path / "report.html")
    ran = uncomb(*command)
    assert (ran.code, ran.out[:4]) == (0, "FAIL")
    assert "gt.tif" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "--overwrite" in uncomb(*command).err
    assert "end its name in .html" in uncomb(*command[:-1], files.fb, "--overwrite").err


def test_align_says_why_it_cannot_measure(files):
    ran = uncomb("align", files.fb, files.blank, *files.bundle, "--json")
    assert ran.code
    assert not ran.out
    assert "Cannot measure: the GT view is blank" in ran.err


def test_usaf_reads_raw_frames_and_finished_pictures_alike(files):
    raw = uncomb("usaf", files.fb, *files.bundle, "--method", "kriging", "--json").json
    finished = uncomb("usaf", files.restored, "--json").json
    assert raw["um_per_px"] == pytest.approx(files.maker.um_per_px, rel=0.01)
    assert raw["restored"]["finest"]["group"] == 7
    assert finished["picture"]["finest"]["element"] == raw["restored"]["finest"]["element"]
    x, y = next(each for each in raw["raw"]["elements"] if (each["group"], each["element"]) == (6, 1))[
        "centre_px"
    ]
    pointed = uncomb("usaf", files.restored, "--element", f"4-1 @ {x:.0f}, {y:.0f}", "--json").json
    assert pointed["um_per_px"] == pytest.approx(4 * raw["um_per_px"], rel=0.01)


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("6.2", "like 6-2@"),
        ("6-7@9,9", "no element 6-7"),
        ("6-2@99999,9", "no element shows"),
        (None, "no USAF"),
    ],
)
def test_usaf_names_the_mistake(files, element, cause):
    ran = uncomb("usaf", files.blank, *(("--element", element) if element else ()))
    assert ran.code
    assert cause in ran.err
