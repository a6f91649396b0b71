from dataclasses import replace

import numpy as np
import pytest

from tests.app import small_rig
from tests.app.small_clip import frame_records, moving_tissue, write_clip
from uncomb.app.storage.clip.reader import Clip, open_clip
from uncomb.app.storage.clip.records import ClipError
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.models.restoration.fusion import FUSION_VERSION


def player_of(folder, fusion_version=None, fuse=4):
    records = frame_records(moving_tissue(), small_rig.bundle(), fuse=fuse)
    records = [
        replace(each, conditions=replace(each.conditions, fusion_version=fusion_version)) for each in records
    ]
    return Player(open_clip(write_clip(folder, records)))


def test_the_first_frames_best_still_draws_on_later_frames_and_stops_at_a_damaged_one(tmp_path, monkeypatch):
    def frame(clip, index):
        if index == 3:
            raise ClipError("damaged")
        return read(clip, index)

    player, read = player_of(tmp_path), Clip.frame
    single, still = (player.render(0, Treatment(best_still=wanted)) for wanted in (False, True))
    assert (single.provenance.frames_contributing, still.provenance.fuse) == (1, 6)
    truth = small_rig.tissue()[60:-60, 60:-60].ravel()
    likeness = [np.corrcoef(each.image[60:-60, 60:-60].ravel(), truth)[0, 1] for each in (single, still)]
    assert likeness[1] > likeness[0]
    monkeypatch.setattr(Clip, "frame", frame)
    assert player.render(0, Treatment(best_still=True)).provenance.fuse == 3


@pytest.mark.parametrize(
    ("version", "fuse", "is_told"), [(None, 4, True), (FUSION_VERSION, 4, False), (None, 1, False)]
)
def test_only_a_clip_seen_through_an_earlier_fusion_is_said_to_be_fused_anew(
    tmp_path, version, fuse, is_told
):
    player = player_of(tmp_path, version, fuse)
    provenance = player.render(2, Treatment(fuse=4)).provenance
    assert player.made_anew(2, provenance).startswith("Fused anew") is is_told
