import errno
import os
import threading

import numpy as np
import pytest
import tifffile

from uncomb.app.storage.images import ImageFile, NotedFrame, read_image, write_tiff
from uncomb.app.workflows.batch import Batch, FileJob, plan_batch, process_batch
from uncomb.models.errors import UncombError

FRAME = np.arange(48, dtype=np.uint8).reshape(6, 8)


def each_frame(function):
    return lambda file, frames: (NotedFrame(function(frame), {}) for frame in frames)


invert = each_frame(np.invert)


def test_a_result_is_replaced_only_on_request_and_the_rest_are_made(tmp_path):
    for name in ("in/a.tif", "in/b.tif", "out/a.tif"):
        write_tiff(tmp_path / name, FRAME)
    result = process_batch(plan_batch([tmp_path / "in"], tmp_path / "out"), invert)
    assert result.written == [tmp_path / "out/b.tif"]
    assert "a.tif already exists" in result.problems()[0]
    assert (read_image(tmp_path / "out/a.tif") == FRAME).all()
    assert not process_batch(
        plan_batch([tmp_path / "in"], tmp_path / "out", overwrite=True), invert
    ).problems()
    assert (read_image(tmp_path / "out/a.tif") == 255 - FRAME).all()


def test_an_input_is_never_replaced(tmp_path):
    write_tiff(tmp_path / "in/a.tif", FRAME)
    (tmp_path / "linked").mkdir()
    os.link(tmp_path / "in/a.tif", tmp_path / "linked/a.tif")
    for folder in ("in", "in/../in", "linked"):
        with pytest.raises(UncombError, match="replace the input"):
            plan_batch([tmp_path / "in"], tmp_path / folder, overwrite=True)


def test_two_inputs_with_one_stem_are_refused_but_one_input_twice_is_not(tmp_path):
    write_tiff(tmp_path / "x/a.tif", FRAME)
    write_tiff(tmp_path / "y/A.tiff", FRAME)
    with pytest.raises(UncombError, match="would both become"):
        plan_batch([tmp_path / "x", tmp_path / "y"], tmp_path / "out")
    assert len(plan_batch([tmp_path / "x", tmp_path / "x/a.tif"], tmp_path / "out").jobs) == 1


def long_batch(folder, on_read):
    def decode():
        for _ in range(200):
            on_read()
            yield FRAME

    return Batch(folder, [FileJob(ImageFile(folder / "a.avi", 200, decode), folder / "a.tif")], [], {})


def test_the_stages_have_a_thread_each_and_reading_stays_a_few_frames_ahead(tmp_path):
    readers, computers, leads = [], set(), []
    batch = long_batch(tmp_path, lambda: readers.append(threading.get_ident()))

    def compute(frame):
        computers.add(threading.get_ident())
        return frame

    process_batch(batch, each_frame(compute), lambda: leads.append(len(readers) - len(leads)))
    assert len({*readers, *computers, threading.get_ident()}) == 3
    assert max(leads) <= 12
    assert tifffile.imread(tmp_path / "a.tif").shape == (200, 6, 8)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), UncombError)],
)
def test_an_interrupted_batch_leaves_no_file_and_no_thread(tmp_path, fault, raised):
    def interrupt():
        raise fault

    threads = set(threading.enumerate())
    with pytest.raises(raised):
        process_batch(long_batch(tmp_path, lambda: None), invert, interrupt)
    assert not list(tmp_path.iterdir())
    assert set(threading.enumerate()) <= threads


def stills(folder, count):
    for number in range(count):
        write_tiff(folder / f"{number}.tif", FRAME + number)
    return folder


def test_single_images_wait_for_the_disk_together_and_keep_their_order(tmp_path, monkeypatch):
    batch = plan_batch([stills(tmp_path / "in", 8)], tmp_path / "out")
    meeting = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(os, "fsync", lambda _: meeting.wait())
    ticks = []
    result = process_batch(batch, invert, lambda: ticks.append(threading.get_ident()))
    assert result.written == [job.target for job in batch.jobs]
    assert ticks == [threading.get_ident()] * 8
    assert [read_image(path)[0, 0] for path in result.written] == [255 - number for number in range(8)]


def test_stacks_and_single_images_are_computed_in_their_order(tmp_path):
    write_tiff(stills(tmp_path / "in", 12) / "5.tif", [FRAME + 5] * 3, count=3)
    seen = []
    process_batch(
        plan_batch([tmp_path / "in"], tmp_path / "out"), each_frame(lambda f: seen.append(f[0, 0]) or f)
    )
    assert seen == sorted([*range(12), 5, 5])


def test_a_full_disk_ends_a_batch_of_single_images(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    batch = plan_batch([stills(tmp_path / "in", 12)], tmp_path / "out")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UncombError, match="disk is full"):
        process_batch(batch, invert)
    assert not list(batch.folder.iterdir())


def test_a_result_that_cannot_be_written_is_named_and_the_rest_are_made(tmp_path):
    (tmp_path / "out/1.tif").mkdir(parents=True)
    result = process_batch(plan_batch([stills(tmp_path / "in", 3)], tmp_path / "out", overwrite=True), invert)
    assert [path.name for path in result.written] == ["0.tif", "2.tif"]
    assert result.problems()[0].startswith(f"{tmp_path / 'out/1.tif'} cannot be written (")


def test_many_failures_are_told_in_a_few_lines(tmp_path):
    def refuse(file, frames):
        raise UncombError("Wrong probe.")

    result = process_batch(plan_batch([stills(tmp_path / "in", 20)], tmp_path / "out"), refuse)
    assert (len(result.failed), len(result.problems())) == (20, 6)
    assert result.problems()[-1].startswith("15 more inputs failed")


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("out.TIF", "give a folder in place of"), ("in/0.tif/out", "is a file"), ("out", "permis")],
)
def test_an_unfit_place_for_the_results_is_refused_before_any_work(tmp_path, monkeypatch, folder, cause):
    inputs = stills(tmp_path / "in", 1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(UncombError, match=cause):
        plan_batch([inputs], tmp_path / folder)


def test_two_runs_that_planned_together_never_replace_each_others_results(tmp_path):
    inputs = stills(tmp_path / "in", 3)
    first, second = (plan_batch([inputs], tmp_path / "out") for _ in range(2))
    written = process_batch(first, invert).written
    late = process_batch(second, each_frame(np.copy))
    assert (late.written, late.existing) == ([], written)
    assert [read_image(path)[0, 0] for path in sorted(first.folder.iterdir())] == [255, 254, 253]


@pytest.mark.parametrize("pages", [1, 3])
def test_a_process_may_read_ahead_and_fail_one_file_at_its_end(tmp_path, pages):
    write_tiff(stills(tmp_path / "in", 3) / "1.tif", [FRAME] * pages)

    def process(file, frames):
        yield from invert(file, list(frames))
        if file.path.stem == "1":
            raise UncombError("No frame fits.")

    result = process_batch(plan_batch([tmp_path / "in"], tmp_path / "out"), process)
    assert result.problems() == [f"{tmp_path / 'in/1.tif'}: No frame fits."]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0.tif", "2.tif"]
