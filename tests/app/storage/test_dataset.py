import csv
import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.app import small_rig
from uncomb.app.bench.stand_ins import fill_dataset, noise_pairs
from uncomb.app.storage.dataset import (
    DatasetError,
    DatasetWriter,
    NewFrame,
    NewPair,
    Placement,
    Sample,
    open_dataset,
)
from uncomb.app.storage.dataset.check import find_problems
from uncomb.app.storage.dataset.corrections import plan_correction
from uncomb.app.storage.dataset.export import export_dataset
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.app.storage.durable import DiskFullError


@pytest.fixture
def writer(tmp_path):
    with DatasetWriter(tmp_path / "données") as writer:
        yield writer


def add(writer, slide="", name=None, **sample):
    pairs = noise_pairs(len(writer.dataset.regions), 8)[:1]
    return writer.add_region(
        pairs, writer.add_setup(None), IN_PLACE, Sample(slide=slide, **sample), name=name
    )


def split_of(dataset):
    return {region.number: split for split, regions in dataset.splits().items() for region in regions}


def test_raw_frames_survive_a_move_and_the_gt_is_warped_onto_the_fb_grid(tmp_path):
    scene = small_rig.tissue()
    fb, gt = small_rig.fb_frame(scene, bits=12), small_rig.gt_frame(scene, bits=12)
    mirrored_and_cut = gt[:, :39:-1]
    twelve_bits = Exposure(white_level=4095)
    with DatasetWriter(tmp_path / "a") as writer:
        writer.add_region(
            [NewPair(2, NewFrame(fb, twelve_bits), NewFrame(mirrored_and_cut, twelve_bits))],
            writer.add_setup(small_rig.bundle()),
            Placement(gt_to_fb=((-1, 0, 255), (0, 1, 0)), source="measured"),
            Sample(label="benign"),
        )
    dataset = open_dataset((tmp_path / "a").rename(tmp_path / "b"))
    (region,) = dataset.regions
    pair = dataset.registered(region, 2)
    np.testing.assert_array_equal(pair.fb, fb, strict=True)
    np.testing.assert_array_equal(pair.gt[pair.mask], gt[pair.mask], strict=True)
    assert not pair.mask[:, :40].any()
    assert (pair.mask[:, 45:] == small_rig.bundle().mask[:, 45:]).all()
    assert (region.sample.label, pair.gt_white_level) == ("benign", 4095)
    with tifffile.TiffFile(dataset.path_of(region, "gt_L2.ome.tif")) as tiff:
        assert 'SignificantBits="12"' in tiff.ome_metadata
        np.testing.assert_array_equal(tiff.asarray(), mirrored_and_cut, strict=True)


def test_a_second_writer_is_refused_until_the_first_closes(writer):
    with pytest.raises(DatasetError, match="Another Uncomb"):
        DatasetWriter(writer.folder)
    code = "import sys, pathlib, uncomb.app.storage.dataset as d; d.DatasetWriter(pathlib.Path(sys.argv[1]))"
    other = subprocess.run([sys.executable, "-c", code, writer.folder], capture_output=True)
    assert b"Another Uncomb" in other.stderr
    writer.close()
    DatasetWriter(writer.folder).close()
    with pytest.raises(DatasetError, match="closed"):
        add(writer)


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(DatasetError, match="not a dataset"):
        DatasetWriter(tmp_path)
    (tmp_path / "thesis.tex").unlink()
    DatasetWriter(tmp_path).close()
    assert open_dataset(tmp_path).regions == ()


@pytest.mark.parametrize("failing_write", range(9))
def test_a_full_disk_loses_nothing_and_collection_resumes(writer, monkeypatch, failing_write):
    setup, first = writer.add_setup(None), add(writer)
    write, writes = Path.write_bytes, iter(range(100))

    def fill_up(path, data):
        if next(writes) == failing_write:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(DiskFullError):
        writer.add_region(noise_pairs(1, 8), setup, IN_PLACE, Sample())
    assert open_dataset(writer.folder).regions == writer.dataset.regions == (first,)
    assert not list(writer.folder.glob(".staging/*"))
    assert writer.add_region(noise_pairs(1, 8), setup, IN_PLACE, Sample()).number == 2
    assert not find_problems(open_dataset(writer.folder))


def test_undo_keeps_the_files_and_the_number(writer):
    first, second = add(writer), add(writer)
    writer.undo(second)
    writer.close()
    with DatasetWriter(writer.folder) as resumed:
        assert (resumed.dataset.regions, resumed.undone) == ((first,), (second,))
        third = add(resumed)
        resumed.redo(second)
        assert resumed.dataset.regions == open_dataset(writer.folder).regions == (first, second, third)
        assert not find_problems(resumed.dataset)


def test_check_names_each_damaged_file_and_the_rest_still_opens(tmp_path):
    fill_dataset(tmp_path, 6, 8)
    regions = tmp_path / "regions"
    changed = bytearray((regions / "000001/gt_L3.ome.tif").read_bytes())
    changed[300] ^= 1
    (regions / "000001/gt_L3.ome.tif").write_bytes(changed)
    (regions / "000002/fb_L1.ome.tif").unlink()
    (regions / "000003/region.json").write_text('{"version": 1, "num')
    shutil.rmtree(regions / "000004")
    shutil.copytree(regions / "000005", regions / "000005 - Copy")
    dataset = open_dataset(tmp_path)
    assert [region.number for region in dataset.regions] == [1, 2, 5, 6]
    record, flipped, missing, gone = find_problems(dataset)
    assert "region.json is damaged" in record
    assert "gt_L3.ome.tif has changed" in flipped
    assert "fb_L1.ome.tif is missing" in missing
    assert "1 region went missing, first 4" in gone
    with pytest.raises(DatasetError, match="has changed"):
        dataset.registered(dataset.regions[0], 3)


@pytest.mark.parametrize("name", ["dataset.json", "regions/000001/region.json"])
def test_a_newer_format_is_refused(tmp_path, name):
    fill_dataset(tmp_path, 1, 8)
    (tmp_path / name).write_text(json.dumps({"version": 99, "reshaped": True}))
    for open_it in (open_dataset, DatasetWriter, DatasetWriter):
        with pytest.raises(DatasetError, match="newer Uncomb"):
            open_it(tmp_path)


def test_one_slide_is_split_by_region_in_the_papers_proportion(writer):
    setup = writer.add_setup(None)
    for seed in range(92):
        writer.add_region(noise_pairs(seed, 4)[:1], setup, IN_PLACE, Sample())
    assert {split: len(part) for split, part in writer.dataset.splits().items()} == {
        "train": 66,
        "validation": 13,
        "test": 13,
    }


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["a", "A ", "b", "c", "d", ""]), min_size=2, max_size=10))
def test_splits_keep_slides_whole_and_stay_as_the_dataset_grows(tmp_path_factory, slides):
    with DatasetWriter(tmp_path_factory.mktemp("grown")) as writer:
        for slide in slides:
            before, was_by_slide = split_of(writer.dataset), writer.dataset.split_by_slide
            add(writer, slide)
            after = split_of(writer.dataset)
            if writer.dataset.split_by_slide and not was_by_slide:
                assert {after[number] for number in before} == {"train"}
            else:
                assert before.items() <= after.items()
        names = [slide.strip().lower() for slide in slides]
        if len(set(names)) > 1:
            assert len({(name, after[number]) for number, name in enumerate(names, 1)}) == len(set(names))
        assert {"train", "test"} <= set(after.values())


def test_export_is_plain_and_keeps_text_as_text(writer, tmp_path):
    add(writer, "=1+1", name="../up", notes='a "b",\nü')
    add(writer, "b", name=".._UP")
    export_dataset(writer.dataset, tmp_path / "out")
    with (tmp_path / "out/pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["slide"], row["split"]) for row in rows] == [("'=1+1", "train"), ("b", "test")]
    assert rows[0]["notes"] == 'a "b",\nü'
    assert len(list(tmp_path.glob("out/fb/*_L1.tif"))) == 2
    for row, region in zip(rows, writer.dataset.regions, strict=True):
        for role in ("fb", "gt"):
            assert (
                tifffile.imread(tmp_path / "out" / row[role]) == writer.dataset.raw(region, 1, role)
            ).all()
        assert tifffile.imread(tmp_path / "out" / row["mask"]).all()
    with pytest.raises(DatasetError, match="not empty"):
        export_dataset(writer.dataset, tmp_path / "out")


def test_each_type_is_trained_and_tested_by_region_until_it_has_a_second_slide(writer):
    for slide, kind in [("k1", "kidney")] * 3 + [("t1", "Tonsil")] * 3:
        add(writer, slide, sample_type=kind)
    assert list(split_of(writer.dataset).values()) == [
        "train",
        "train",
        "validation",
        "validation",
        "test",
        "test",
    ]
    (note,) = writer.dataset.split_notes()
    assert "share the one slide of kidney or Tonsil" in note
    add(writer, "t2", sample_type="tonsil ")
    assert [split_of(writer.dataset)[n] for n in range(1, 8)] == [
        "train",
        "test",
        "validation",
        *["train"] * 3,
        "test",
    ]
    assert "Tonsil" not in writer.dataset.split_notes()[0]


def test_slides_dealt_by_the_first_format_keep_their_split_and_its_weakness_is_told(writer):
    for slide, split in (("k1", "train"), ("k1", "train"), ("t1", "test"), ("t1", "test")):
        path = writer.dataset.path_of(add(writer, slide, sample_type=slide[0]), "region.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 1, "slide_split": split}))
    writer.close()
    with DatasetWriter(writer.folder) as writer:
        never_trained, never_tested = writer.dataset.split_notes()
        assert ("Training never sees t," in never_trained, "No test region is of k," in never_tested) == (
            True,
            True,
        )
        for slide in ("t1", "t2", "k2"):
            add(writer, slide, sample_type=slide[0])
        splits = [split_of(writer.dataset)[n] for n in range(1, 8)]
        assert splits == ["train", "train", "test", "test", "test", "train", "test"]
        assert not writer.dataset.split_notes()


def test_a_renamed_slide_keeps_its_split_and_a_misspelt_type_is_dealt_again(writer):
    for slide, kind in (("a", "kidney"), ("b", "kidney"), ("b", "kidney"), ("c", "kidny")):
        add(writer, slide, sample_type=kind)
    renamed = plan_correction(writer.dataset.regions, {2, 3}, "B7", "kidney")
    assert renamed.consequences == ()
    writer.correct(renamed)
    with pytest.raises(DatasetError, match="changed meanwhile"):
        writer.correct(renamed)
    moved, warning = plan_correction(writer.dataset.regions, {4}, "c", "kidney").consequences
    assert (moved, "train it again" in warning) == ("1 region moves from train to validation.", True)
    assert [region.sample.slide for region in open_dataset(writer.folder).regions] == ["a", "B7", "B7", "c"]


LABELS = st.tuples(st.sampled_from("abcd"), st.sampled_from("xy"))


@settings(max_examples=15)
@given(st.lists(LABELS, min_size=3, max_size=7), st.sets(st.integers(1, 3), min_size=1), LABELS)
def test_a_correction_tells_every_move_and_leaves_no_slide_in_two_splits_unsaid(
    tmp_path_factory, labels, numbers, corrected
):
    with DatasetWriter(tmp_path_factory.mktemp("corrected")) as writer:
        for slide, kind in labels:
            add(writer, slide, sample_type=kind)
        before, correction = (
            split_of(writer.dataset),
            plan_correction(writer.dataset.regions, numbers, *corrected),
        )
        writer.correct(correction)
    dataset = open_dataset(writer.folder)
    after = split_of(dataset)
    told = sum(int(each.split()[0]) for each in correction.consequences if " from " in each)
    assert told == sum(before[number] != after[number] for number in before)
    for slide in "abcd":
        splits = {after[region.number] for region in dataset.regions if region.sample.slide == slide}
        assert not {"train", "test"} <= splits or dataset.split_notes()


def test_adding_a_region_does_not_list_the_others(writer, monkeypatch):
    add(writer)
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path.name) or iterdir(path))
    assert add(writer).number == 2
    assert "regions" not in listed
