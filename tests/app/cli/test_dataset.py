import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.small_rig import EMPTY, fb_frame, gt_frame, tissue
from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Placement, Sample, open_dataset
from uncomb.app.storage.dataset.records import Exposure, Override
from uncomb.models.registration.geometry import rim_of, worst_gap_px


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_rig.bundle().save("probe.npz")
    for name in ("fb", "gt"):
        (tmp_path / name).mkdir()


def save(name, image):
    PIL.Image.fromarray(image).save(name)


def save_pair(name, scene, share=1.0, move=lambda image: image):
    save(f"fb/{name}.tif", fb_frame(scene, 0.55 * share))
    save(f"gt/{name}.png", np.ascontiguousarray(move(gt_frame(scene, 0.8 * share))))


def mirror_and_cut(image):
    return image[7:, ::-1]


def run_import(*options):
    return uncomb("dataset", "import", "fb", "gt", "--dataset", "d", "--json", *options)


def placements():
    return {region.name: region.placement for region in open_dataset(Path("d")).regions}


def faint(seed):
    return 0.8 + 0.2 * tissue(seed)


def error_px(placement, gt_to_fb):
    rim = rim_of((127.5, 127.5, 120), small_rig.SHAPE)
    return worst_gap_px(np.array(placement.gt_to_fb), np.array(gt_to_fb), rim)


@pytest.mark.parametrize("options", [["--bundle", "probe.npz"], []])
def test_import_groups_levels_registers_and_names_what_is_unmatched(options):
    for level in (1, 2, 5):
        save_pair(f"rein_é_L{level}", tissue(3), level / 5, mirror_and_cut)
    save_pair("b", tissue(2))
    Path("gt/b.png").rename("gt/B.PNG")
    save("fb/lonely_L1.tif", fb_frame(EMPTY))
    ran = run_import(*options)
    assert (ran.code, ran.json["regions"], ran.json["pairs"]) == (0, 2, 4)
    assert "lonely_L1.tif" in ran.err
    dataset = open_dataset(Path("d"))
    in_place, moved = dataset.regions
    assert (moved.name, moved.levels) == ("rein_é", (1, 2, 5))
    np.testing.assert_array_equal(dataset.registered(in_place, 1).gt, gt_frame(tissue(2)))
    pair = dataset.registered(moved, 5)
    assert np.abs(pair.gt - gt_frame(tissue(3)).astype(float))[pair.mask].mean() < 2
    assert not pair.mask[:7].any()
    again = run_import(*options)
    assert (again.code, again.json["added"], again.json["regions"]) == (0, 0, 2)


def test_import_leaves_out_wrong_pairs_and_keeps_the_rest():
    for name in ("cut", "good", "mixed_up", "other_probe"):
        save_pair(name, tissue(len(name)))
    Path("gt/cut.png").write_bytes(Path("gt/cut.png").read_bytes()[:4000])
    save("gt/mixed_up.png", gt_frame(tissue(20)))
    save("fb/other_probe.tif", fb_frame(tissue(11), probe=1))
    ran = run_import("--bundle", "probe.npz")
    assert (ran.code, ran.json["regions"]) == (1, 1)
    assert set(ran.json["failed"]) == {"cut", "mixed_up", "other_probe"}


def test_a_region_too_plain_to_register_borrows_from_the_others():
    stripes = (0.6 + 0.3 * np.sin(np.arange(256, dtype=np.float32) / 5)) * EMPTY
    save_pair("a", stripes, move=mirror_and_cut)
    save_pair("b", tissue(1), move=mirror_and_cut)
    assert run_import("--bundle", "probe.npz").code == 0
    borrowed, measured = placements()["a"], placements()["b"]
    assert (borrowed.source, borrowed.gt_to_fb) == ("inherited", measured.gt_to_fb)


@pytest.mark.parametrize(("shift_px", "sources"), [(0, ["given"]), (5, [])])
def test_a_lone_pair_too_faint_to_register_is_kept_only_if_it_overlays(shift_px, sources):
    save_pair("a", 0.5 + 0.5 * tissue(1), move=lambda image: np.roll(image, shift_px, axis=1))
    run_import()
    assert [each.source for each in placements().values()] == sources


def test_blank_pairs_are_imported_only_on_trust():
    save_pair("blank", EMPTY)
    assert "--registered" in run_import().err
    assert run_import("--registered").json["regions"] == 1


def test_swapped_folders_and_ambiguous_names_are_refused():
    save_pair("a", tissue(1))
    assert "FB folder first" in uncomb("dataset", "import", "gt", "fb", "--dataset", "d").err
    save("fb/a_L1.png", fb_frame(EMPTY))
    assert "both level 1 of a" in run_import().err


def test_an_export_imports_again_and_check_finds_damage():
    save_pair("a_L1", tissue(1), move=mirror_and_cut)
    run_import("--bundle", "probe.npz")
    assert uncomb("dataset", "export", "d", "-o", "plain").code == 0
    assert uncomb("dataset", "import", "plain/fb", "plain/gt", "--dataset", "e").code == 0
    (region,), (copy,) = (open_dataset(Path(name)).regions for name in "de")
    assert copy == region
    Path("e/regions/000001/gt_L1.ome.tif").unlink()
    ran = uncomb("dataset", "check", "e", "--json")
    assert (ran.code, len(ran.json["problems"])) == (1, 1)
    assert "has no dataset.json" in uncomb("dataset", "check", "plain").err


def test_without_a_calibration_the_other_regions_stand_in_for_the_flat():
    for seed in range(4):
        save_pair(f"r{seed}", faint(seed), move=mirror_and_cut)
    assert run_import().json["regions"] == 4
    errors = [error_px(each, [[-1, 0, 255], [0, 1, 7]]) for each in placements().values()]
    assert max(errors) < 0.4


def test_without_a_calibration_no_region_is_placed_by_the_others_scenes():
    save_pair("a", tissue(1))
    save_pair("b", tissue(2), move=lambda image: np.roll(image, 3, axis=1))
    save_pair("mixed_up", faint(3))
    save("gt/mixed_up.png", gt_frame(faint(4)))
    assert list(run_import().json["failed"]) == ["mixed_up"]
    assert placements()["a"].source == "given"
    assert error_px(placements()["b"], [[1, 0, -3], [0, 1, 0]]) < 0.4


def test_a_gt_with_four_times_the_pixels_is_registered():
    save_pair("a", tissue(1), move=lambda image: cv2.resize(image, (1024, 1024)))
    assert run_import("--bundle", "probe.npz").code == 0
    assert error_px(placements()["a"], [[0.25, 0, -0.375], [0, 0.25, -0.375]]) < 0.15


def test_clipped_frames_are_imported_and_a_clean_level_is_preferred():
    save_pair("a_L1", tissue(1), 1, mirror_and_cut)
    save_pair("a_L2", tissue(1), 6, mirror_and_cut)
    save_pair("b", tissue(2), 3, mirror_and_cut)
    assert run_import("--bundle", "probe.npz").code == 0
    assert error_px(placements()["a"], [[-1, 0, 255], [0, 1, 7]]) < 0.1
    assert error_px(placements()["b"], [[-1, 0, 255], [0, 1, 7]]) < 0.5


@pytest.fixture
def exported():
    """Two simulated slides with their own calibrations and a region set aside, exported to plain/."""
    exposure = Exposure(white_level=255, um_per_px=0.6)
    with DatasetWriter(Path("d")) as writer:
        writer.set_goal(9)
        for seed, slide in enumerate(["=a", "=a", "b", "b"], 1):
            fb, gt = fb_frame(tissue(seed)), gt_frame(tissue(seed))[:, ::-1]
            writer.add_region(
                [
                    NewPair(level, NewFrame(fb, exposure), NewFrame(gt, exposure), 12.5 * level)
                    for level in (2, 4)
                ],
                writer.add_setup(small_rig.bundle() if seed < 4 else None, simulated=True),
                Placement(gt_to_fb=((-1, 0, 255), (0, 1, 0)), source="measured", drift_px=0.2),
                Sample(slide=slide, sample_type="kidney", notes='"é",\n;', label="benign"),
                overrides=[Override(check="motion", finding="It moved.", reason="Kept")],
            )
        writer.undo(writer.dataset.regions[1])
    assert uncomb("dataset", "export", "d", "-o", "plain").code == 0
    return writer.dataset


def import_export(*options):
    return uncomb("dataset", "import", "plain/fb", "plain/gt", "--dataset", "e", "--json", *options)


def test_an_export_imports_as_the_same_files_once(exported):
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("*/*/*")}

    assert (import_export().json["added"], import_export().json["added"]) == (3, 0)
    assert files("e") == files("d")
    assert open_dataset(Path("e")).header.goal == 9


@pytest.mark.parametrize("delimiter", ",;")
def test_an_export_without_its_records_keeps_what_its_table_says(exported, delimiter):
    shutil.rmtree("plain/records")
    with Path("plain/pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    with Path("plain/pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert import_export("--registered").json["split_changes"] == []

    def facts(dataset):
        return [
            (
                split,
                each.sample,
                each.simulated,
                each.pair(4).light_percent,
                dataset.setup(each.setup).calibration,
            )
            for split, regions in dataset.splits().items()
            for each in regions
        ]

    assert facts(open_dataset(Path("e"))) == facts(exported)


def test_an_edited_file_of_an_export_is_imported_as_edited_and_still_simulated(exported):
    edited = gt_frame(tissue(1)) // 2
    Path("plain/gt/region_0001_L2.tif").unlink()
    save("plain/gt/region_0001_L2.png", edited)
    assert import_export("--operator", "Zoë").json["added"] == 3
    dataset = open_dataset(Path("e"))
    (region,) = dataset.splits()["train"]
    assert (dataset.raw(region, 2, "gt") == edited).all()
    assert {(each.simulated, each.sample.operator) for each in dataset.regions} == {(True, "Zoë")}


def test_exported_folders_alone_stay_simulated_and_a_change_of_split_is_told(exported):
    for name in ("fb", "gt"):
        shutil.copytree(f"plain/{name}", f"apart/{name}")
    ran = uncomb("dataset", "import", "apart/fb", "apart/gt", "--registered", "--dataset", "f")
    assert (ran.code, {each.simulated for each in open_dataset(Path("f")).regions}) == (0, {True})
    assert "from test to" in import_export("--slide", "one").err
