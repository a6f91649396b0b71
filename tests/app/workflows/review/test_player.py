import gc
import json
import weakref
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from tests.app import small_rig
from tests.app.small_clip import ORIGIN, frame_records, moving_tissue, write_clip
from tests.app.stand_in_methods import invent
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.app.workflows.review import player as module
from uncomb.app.workflows.review.export import ExportRequest, export_clip
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.review.screen import Screen
from uncomb.models.errors import UncombError
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.restored import WarningKind

FRAMES = 24


@pytest.fixture
def clip(tmp_path):
    records = frame_records(moving_tissue(FRAMES), small_rig.bundle(), "corenet", fuse=4)
    return open_clip(write_clip(tmp_path / "clip", records))


def settled(screen, index):
    while True:
        picture, is_final = screen.show(index, Treatment(), playing=False)
        if is_final:
            return picture


@pytest.mark.parametrize(("restart", "remembered"), [(600, 64 << 20), (10, 0)])
def test_a_fused_frame_has_one_picture_however_it_is_reached(clip, monkeypatch, restart, remembered):
    monkeypatch.setattr(module, "_RESTART_FRAMES", restart)
    monkeypatch.setattr(module, "_REMEMBERED_BYTES", remembered)
    (path,) = export_clip(Player(clip), ExportRequest("tiff", clip.folder.parent, Treatment())).files
    exported = list(open_file(path))
    pipeline = Pipeline("corenet", small_rig.bundle(), white_level=255, fuse=4)
    in_turn = [pipeline.process(frame).image for frame in moving_tissue(FRAMES)]
    assert np.array_equal(exported[:restart], in_turn[:restart])
    screen = Screen(Player(clip))
    for index in (3, 9, 15):
        screen.show(index, Treatment(), playing=True)
    for index in (15, 16, 23, 22, 2, 10, 9, 9, 0):
        assert np.array_equal(settled(screen, index).restored.image, exported[index]), index


def test_a_jump_shows_a_draft_at_once_and_its_export_is_that_very_picture(clip, tmp_path):
    draft, is_final = Screen(Player(clip)).show(FRAMES - 1, Treatment(), playing=False)
    assert not is_final
    request = ExportRequest("dicom", tmp_path, Treatment(), FRAMES - 1, on_screen=draft)
    (path,) = export_clip(Player(clip), request).files
    assert np.array_equal(pydicom.dcmread(path).pixel_array, draft.restored.image)


def test_a_damaged_frame_does_not_cost_the_fused_frames_after_it(clip):
    with (clip.folder / "frames.bin").open("r+b") as file:
        file.write(b"123456789")
    player = Player(clip)
    assert player.render(3, Treatment()).provenance.frames_contributing > 1
    with pytest.raises(UncombError, match="Frame 1 of clip is damaged"):
        player.render(0, Treatment())


def test_a_dropped_player_and_its_pipelines_are_freed_without_the_cycle_collector(clip):
    gc.disable()
    try:
        screen = Screen(Player(clip))
        settled(screen, 12)
        screen.show(0, Treatment("kriging"), playing=False)
        pipelines = [each.pipeline for each in screen.player._passes.values()]
        parts = [part for each in pipelines for part in vars(each).values() if hasattr(part, "__weakref__")]
        dropped = [weakref.ref(each) for each in (screen.player, *pipelines, *parts)]
        del screen, pipelines, parts
        assert [each() for each in dropped if each()] == []
    finally:
        gc.enable()


@pytest.mark.parametrize("format_", EXPORT_FORMATS)
@pytest.mark.parametrize("existing", ["refuse", "keep both"])
def test_an_export_leaves_alone_a_file_that_another_made_meanwhile(clip, tmp_path, format_, existing):
    rival = tmp_path / "out" / f"clip-raw{EXPORT_FORMATS[format_].suffix}"
    request = ExportRequest(format_, rival.parent, Treatment("raw"), existing=existing)
    if existing == "refuse":
        with pytest.raises(UncombError, match="already exists"):
            export_clip(Player(clip), request, lambda: rival.write_text("Another export"))
        made = []
    else:
        made = export_clip(Player(clip), request, lambda: rival.write_text("Another export")).files
    assert rival.read_text() == "Another export"
    assert set(rival.parent.iterdir()) == {rival, *made}


def test_a_snapshot_of_version_1_keeps_its_picture_and_gets_its_warnings(tmp_path):
    records = frame_records(moving_tissue()[:1], small_rig.bundle(), "corenet", fuse=8)
    folder = write_clip(tmp_path / "clip", records, replace(ORIGIN, kind="snapshot"))
    header = json.loads((folder / "clip.json").read_text())
    del header["lossy"], header["seen"]
    (folder / "clip.json").write_text(json.dumps(header | {"version": 1}))
    seen = invent(Pipeline("corenet", small_rig.bundle()).process(moving_tissue()[0]).image)
    write_tiff(folder / "seen.tif", seen)
    restored = Player(open_clip(folder)).render(0, Treatment())
    assert np.array_equal(restored.image, seen)
    assert [warning.kind for warning in restored.warnings] == [WarningKind.DIFFERS]
