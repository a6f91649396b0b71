from uncomb.app.workflows.precompile import precompile
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.restored import WarningKind


def test_set_up_restores_and_fuses_frames_of_both_depths(monkeypatch):
    # A frame that did not fit would be smoothed, and leave the method's kernels uncompiled.
    restored, process = set(), Pipeline.process

    def note(pipeline, frame):
        result = process(pipeline, frame)
        assert not result.warning(WarningKind.UNFIT)
        assert not frame.flags.writeable
        restored.add((frame.dtype.name, result.provenance.method, result.provenance.fuse > 1))
        return result

    monkeypatch.setattr(Pipeline, "process", note)
    precompile()
    for depth in ("uint8", "uint16"):
        assert {(depth, "kriging", False), (depth, "corenet", False), (depth, "corenet", True)} <= restored
