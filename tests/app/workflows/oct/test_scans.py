import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.models.oct.phantoms import write_labelled
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.batch import plan_batch
from uncomb.app.workflows.oct.catalogue import Scan, list_scans, split_scans
from uncomb.app.workflows.oct.denoise import DenoiseSettings, VolumeExport, denoise_files
from uncomb.app.workflows.oct.open_scans import OpenScans
from uncomb.app.workflows.oct.views import prepare_views, read_clean
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.weights import SHIPPED_SPECKLE, SHIPPED_WHITE_NOISE, OctModel


def test_a_download_is_read_as_it_comes(tmp_path):
    top = "OCT2017" if sys.platform == "win32" else "OCT2017 "  # Windows drops a space at a name's end.
    for name in [
        f"{top}/train/CNV/CNV-7-1.jpeg",
        f"{top}/test/CNV/CNV-7-1.jpeg",
        f"{top}/val/DME/dme-7-2.JPEG",
        f"{top}/train/NORMAL/NORMAL-8-1.jpeg",
        f"{top}/train/NORMAL/.DS_Store",
        "__MACOSX/OCT2017/train/CNV/._CNV-9-1.jpeg",
        "CellData/chest_xray/train/NORMAL/NORMAL-28501-0001.jpeg",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    scans = list_scans(tmp_path)
    assert [scan.label for scan in scans] == [0, 1, 3]
    assert scans[0].patient == scans[1].patient != scans[2].patient


def test_a_set_of_the_papers_size_holds_out_its_counts_by_patient():
    rng, path = np.random.default_rng(0), Path()
    patients = rng.integers(4657, size=84_484)
    labels = (patients + (rng.random(len(patients)) < 0.002)) % 4
    scans = [Scan(path, *pair) for pair in zip(labels.tolist(), map(str, patients), strict=True)]
    splits = split_scans(scans)
    for held_out in (splits.validation, splits.test):
        assert all(1000 <= count < 1050 for count in Counter(scan.label for scan in held_out).values())
    assert sum(map(len, vars(splits).values())) == len(scans)
    assert sum(len({scan.patient for scan in own}) for own in vars(splits).values()) == len(set(patients))


def test_too_little_is_refused(tmp_path):
    with pytest.raises(UncombError, match="CLASS-patient-index"):
        list_scans(tmp_path)
    with pytest.raises(UncombError, match="Too few patients"):
        split_scans(list_scans(write_labelled(tmp_path, patients=2)))


def test_views_are_mapped_from_disk_with_their_labels(tmp_path):
    scans = list_scans(write_labelled(tmp_path / "scans", patients=17))
    views = prepare_views(scans, tmp_path / "scratch", each=2)
    assert isinstance(views.pixels, np.memmap)
    assert views.labels[1::2].tolist() == [scan.label for scan in scans]
    np.testing.assert_allclose(views.pixels[-2] / 255, read_clean(scans[-1]), atol=1e-6)


def test_a_damaged_scan_is_named_and_left_out_of_training_but_many_are_refused(tmp_path):
    scans, said = list_scans(write_labelled(tmp_path / "scans", patients=5)), []
    scans[3].path.write_bytes(scans[3].path.read_bytes()[:-300])
    views = prepare_views(scans, tmp_path, say=said.append)
    assert views.labels.tolist() == [scan.label for scan in scans[:3] + scans[4:]]
    np.testing.assert_allclose(views.pixels[3] / 255, read_clean(scans[4]), atol=1e-6)
    assert [scans[3].path.name in line for line in said] == [True]
    for scan in scans[::2]:
        scan.path.write_bytes(b"")
    with pytest.raises(UncombError, match="Too many"):
        prepare_views(scans, tmp_path)


def test_earlier_results_do_not_stand_in_for_their_scans(tmp_path):
    scans = list_scans(write_labelled(tmp_path / "train", patients=1))
    batch = plan_batch([scan.path for scan in scans], tmp_path / "denoised")
    assert len(denoise_files(batch, load_denoiser("diffusion")).written) == len(scans)
    assert list_scans(tmp_path) == scans


def test_an_unreadable_file_keeps_its_place_in_a_folder(tmp_path):
    for name in ("1.tif", "3.tif"):
        write_tiff(tmp_path / name, [np.full((8, 8), 51, np.uint8)] * 2)
    (tmp_path / "2.tif").write_text("not a scan")
    volume = OpenScans(tmp_path)
    assert (len(volume), volume.scan(3)[1]) == (5, "3.tif, page 1")
    with pytest.raises(UncombError, match=r"2\.tif is not an image"):
        volume.scan(2)
    exported = VolumeExport(volume, "diffusion", DenoiseSettings(), tmp_path / "out").run()
    assert (len(exported.written), list(exported.failed)) == (2, [tmp_path / "2.tif"])


def test_the_shipped_denoiser_on_real_unseen_scans(shared_data):
    test = split_scans(list_scans(shared_data / "oct")).test
    assert not {scan.patient for scan in test} & (
        OctModel.load(SHIPPED_WHITE_NOISE).patients | OctModel.load(SHIPPED_SPECKLE).patients
    )
    fast, tv, rng = load_denoiser(), load_denoiser("tv"), np.random.default_rng(0)
    for clean in map(read_clean, test[::80]):
        noisy = corrupt(clean, rng)
        assert psnr(fast(noisy), clean, 1) > psnr(tv(noisy), clean, 1) + 1
