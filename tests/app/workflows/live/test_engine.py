import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.app.small_simulator import small_simulated_rig, write_recording
from tests.app.stand_in_methods import intercept_frames, intercept_loading
from tests.models.moving_probe import glide
from tests.waiting import wait_until
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.live import loader
from uncomb.app.workflows.live.captions import caption
from uncomb.app.workflows.live.engine import LiveEngine
from uncomb.app.workflows.live.loader import Outcome
from uncomb.app.workflows.record.controller import CaptureController
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.session import Session
from uncomb.models import Bundle, load_restorer
from uncomb.models.restoration import pipeline
from uncomb.models.restoration.fusion import Fusion
from uncomb.models.restoration.registry import UNENHANCED_METHOD
from uncomb.models.runtime.model_file import ModelFile, shipped_path


@pytest.fixture
def session(monkeypatch):
    with closing(Session()) as session:
        session.open(small_simulated_rig(monkeypatch))
        session.rig.wait_ready()
        yield session


@contextmanager
def running(session):
    with closing(LiveEngine(session)) as engine:
        engine.resume()
        yield engine


def shown(engine, outcome, method=None):
    def match():
        snapshot = engine.newest()
        is_outcome = snapshot and snapshot.outcome is outcome
        return is_outcome and method in (None, snapshot.result.provenance.method) and snapshot

    return wait_until(match, 120)


def test_a_snapshot_holds_its_own_frames_restoration(session):
    with running(session) as engine:
        snapshot = shown(engine, Outcome.RESTORED, "corenet")
    expected = load_restorer("corenet", session.rig.bundle, "auto", 255)(snapshot.frame.image)
    assert np.abs(snapshot.restored.image.astype(int) - expected).mean() < 0.5
    assert snapshot.raw.image is snapshot.frame.image


def test_a_slow_method_skips_to_the_newest_frame(session, monkeypatch):
    gate, waiting = threading.Event(), threading.Event()
    gate.set()

    def hold():
        if not gate.is_set():
            waiting.set()
            gate.wait(60)

    intercept_frames(monkeypatch, lambda picture: hold() or picture)
    with running(session) as engine:
        shown(engine, Outcome.RESTORED)
        gate.clear()
        assert waiting.wait(60)
        wait_until(engine.newest().is_stale)
        newest = session.rig.fb.newest()
        assert newest.id > engine.newest().frame.id + 1
        taken = set()
        gate.set()
        wait_until(lambda: taken.add(engine.newest().frame.id) or max(taken) >= newest.id)
    # What was on show, and what was in hand, but nothing from the backlog.
    assert len([each for each in taken if each < newest.id]) <= 2


def test_a_lost_gpu_falls_back_to_kriging_until_the_user_tries_again(session, monkeypatch):
    lost = threading.Event()

    def fail():
        if lost.is_set():
            raise RuntimeError("CUDA error: device lost")

    intercept_frames(monkeypatch, lambda picture: fail() or picture, "CUDA")
    with running(session) as engine:
        assert shown(engine, Outcome.RESTORED).result.provenance.device == "CUDA"
        lost.set()
        fallen = shown(engine, Outcome.FELL_BACK, "kriging")
        assert "device lost" in fallen.cause
        assert fallen.result.provenance.device == "CPU"
        lost.clear()
        wait_until(lambda: engine.newest().frame.id > fallen.frame.id + 3)
        assert engine.newest().outcome is Outcome.FELL_BACK
        engine.use_method("corenet")
        shown(engine, Outcome.RESTORED, "corenet")


def test_the_picture_keeps_moving_while_a_method_loads(session, monkeypatch):
    gate = threading.Event()

    intercept_loading(monkeypatch, lambda setup: setup.method.name == "kriging" or gate.wait(60))
    with running(session) as engine:
        first = shown(engine, Outcome.PREPARING, "kriging")
        wait_until(lambda: engine.newest().frame.id > first.frame.id + 2)
        gate.set()
        shown(engine, Outcome.RESTORED, "corenet")


def matching(engine, holds):
    return wait_until(lambda: (snapshot := engine.newest()) and holds(snapshot) and snapshot, 60)


def test_a_replugged_probe_is_restored_and_its_raw_view_turns_with_it(session):
    with running(session) as engine:
        before = shown(engine, Outcome.RESTORED)
        session.rig.simulator.adjust(drift_x_px=6.3, drift_y_px=9.1)
        after = matching(engine, lambda now: now.result.provenance.replugged_deg == 0)
    assert after.bundle is before.bundle
    assert "Probe found again" in caption(after.result.provenance)
    assert after.result.drift_px == pytest.approx((6.3, 9.1), abs=0.3)
    outside = ~before.bundle.mask
    assert (after.raw.image[outside] > 40).sum() < (after.frame.image[outside] > 40).sum() / 5


def test_an_unknown_probe_is_smoothed_then_self_calibrated_until_the_known_one_is_back(session):
    with running(session) as engine:
        known = shown(engine, Outcome.RESTORED).bundle
        session.rig.simulator.adjust_probe(number=1)
        smoothed = matching(engine, lambda now: now.is_smoothed)
        steps = [
            np.abs(np.diff(layer.image.astype(int))).mean() for layer in (smoothed.raw, smoothed.restored)
        ]
        assert steps[1] < steps[0] / 5
        own = matching(engine, lambda now: now.outcome is Outcome.RESTORED and now.can_keep_calibration)
        assert "self-calibrated" in caption(own.result.provenance)
        session.rig.simulator.adjust_probe(number=0)
        matching(engine, lambda now: now.outcome is Outcome.RESTORED and now.bundle is known)


def test_a_self_calibration_goes_on_when_the_rig_gives_up_its_own(session, monkeypatch):
    monkeypatch.setattr(type(session.rig), "bundle", session.rig.bundle)
    session.rig.simulator.adjust_probe(number=1)
    with running(session) as engine:
        matching(engine, lambda now: now.outcome is Outcome.RESTORED and now.can_keep_calibration)
        monkeypatch.setattr(type(session.rig), "bundle", None)
        last, outcomes = engine.newest().frame.id + 15, set()
        matching(engine, lambda now: outcomes.add(now.outcome) or now.frame.id > last)
    assert outcomes == {Outcome.RESTORED}


def test_a_self_calibration_improves_without_a_break_and_is_recorded(session, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    write_tiff(folder / "glide.tif", glide(16)[1])
    session.open_recording(folder)
    with running(session) as engine, closing(CaptureController(session, engine)) as captures:
        captures.follow()
        first = shown(engine, Outcome.RESTORED)
        outcomes = set()
        better = matching(engine, lambda now: outcomes.add(now.outcome) or now.bundle is not first.bundle)
        wait_until(lambda: engine.newest().frame.id > better.frame.id + 3)
        clip = open_clip(captures.keep_recent(frozen=False)().folder)
    assert outcomes == {Outcome.RESTORED}
    assert len(list(clip.folder.glob("calibration-*"))) <= 4
    provenance = Player(clip, "cpu").render(len(clip) - 1, Treatment()).provenance
    assert (provenance.method, provenance.self_calibrated) == ("corenet", True)


def test_unenhanced_is_a_method_that_cannot_overshoot(session):
    with running(session) as engine:
        engine.unenhanced = True
        shown(engine, Outcome.RESTORED, UNENHANCED_METHOD)


def test_frames_from_before_a_change_are_dropped(session, monkeypatch):
    camera = session.rig.fb
    with running(session) as engine:
        shown(engine, Outcome.RESTORED)
        monkeypatch.setattr(type(camera), "generation", 10**9)
        last = camera.newest()
        wait_until(lambda: camera.newest().id > last.id + 6)
        assert engine.newest().frame.id <= last.id


def test_a_held_frame_is_restored_afresh_by_another_method(session):
    with running(session) as engine:
        held = shown(engine, Outcome.RESTORED)
        engine.hold(held)
        engine.use_method("gaussian")
        again = shown(engine, Outcome.RESTORED, "gaussian")
        assert again.frame is held.frame
        assert not np.array_equal(again.restored.image, held.restored.image)
        engine.hold(None)
        wait_until(lambda: engine.newest().frame.id > held.frame.id)


def test_nothing_of_one_rig_is_shown_under_the_next(session, tmp_path):
    write_recording(tmp_path, bits=12)
    with running(session) as engine:
        engine.hold(shown(engine, Outcome.RESTORED))
        session.open_recording(tmp_path)
        assert engine.newest() is None or engine.newest().rig is session.rig
        snapshot = shown(engine, Outcome.RESTORED)
    assert (snapshot.frame.white_level, snapshot.restored.image.dtype) == (4095, np.uint16)
    assert 0.4 < snapshot.restored.brightness.peak < 0.8


def test_a_model_file_that_was_trained_further_is_loaded_again(session, tmp_path):
    model, path = ModelFile.load(shipped_path("corenet")), tmp_path / "mine.safetensors"
    model.save(path)
    session.method = str(path)
    with running(session) as engine:
        before = shown(engine, Outcome.RESTORED).result.provenance.model
        engine.pause()
        replace(model, record={"steps": 2}).save(path)
        engine.resume()
        wait_until(lambda: shown(engine, Outcome.RESTORED).result.provenance.model != before)


def test_a_model_that_is_replaced_while_it_loads_is_not_given_the_new_ones_identity(
    session, tmp_path, monkeypatch
):
    model, path = ModelFile.load(shipped_path("corenet")), tmp_path / "mine.safetensors"
    model.save(path)
    session.method, loaded = str(path), path.read_bytes()
    newer = replace(model, record={"steps": 2})
    intercept_loading(monkeypatch, lambda setup: setup.model and newer.save(path))
    with running(session) as engine:
        assert shown(engine, Outcome.RESTORED).method.model == loaded != path.read_bytes()


def test_a_method_too_slow_for_video_restores_only_a_frozen_frame(session, monkeypatch):
    monkeypatch.setattr(loader, "_SLOWEST_S", 0.05)
    intercept_frames(monkeypatch, lambda picture: time.sleep(0.06) or picture)
    with running(session) as engine:
        live = shown(engine, Outcome.FELL_BACK, "kriging")
        assert "freeze the picture" in live.cause
        engine.hold(live)
        assert shown(engine, Outcome.RESTORED, "corenet").frame is live.frame


def test_a_slow_network_of_the_papers_is_tried_only_once(session, monkeypatch):
    monkeypatch.setattr(loader, "_SLOWEST_S", 0.05)
    calls = []

    def garnn(frame):
        calls.append(time.sleep(0.06))
        return frame.raw

    garnn.device, load = "CPU", pipeline.load_method
    monkeypatch.setattr(pipeline, "load_method", lambda setup: garnn if setup.model else load(setup))
    session.method = "garnn"
    with running(session) as engine:
        shown(engine, Outcome.FELL_BACK, "kriging")
    assert len(calls) == 1


def test_if_fusion_fails_the_single_frame_method_carries_on(session, monkeypatch):
    monkeypatch.setattr(Fusion, "fuse", lambda *_: 1 / 0)
    with running(session) as engine:
        engine.fuse = True
        snapshot = shown(engine, Outcome.FELL_BACK, "corenet")
    assert snapshot.cause.startswith("Fusion failed")
    assert snapshot.result.provenance.fuse == snapshot.fuse == 1


def test_a_change_in_the_number_of_frames_never_interrupts_fusion(session):
    seen = []
    with running(session) as engine:
        engine.fuse = True
        wait_until(lambda: (now := engine.newest()) and now.result.provenance.frames_contributing > 3, 120)
        engine.on_snapshot = lambda: seen.append(engine.newest().result.provenance)
        engine.fused_frames = 3
        wait_until(lambda: seen and seen[-1].fuse == 3)
    assert {each.fuse for each in seen} <= {8, 3}
    assert 1 < next(each for each in seen if each.fuse == 3).frames_contributing <= 3


def test_a_new_case_keeps_the_method_loaded_and_fuses_none_of_the_last_cases_frames(session, monkeypatch):
    loads, fused, process = [], [], pipeline.Pipeline.process

    def note(self, frame, **options):
        restored = process(self, frame, **options)
        fused.append((frame, restored.provenance.frames_contributing))
        return restored

    monkeypatch.setattr(pipeline.Pipeline, "process", note)
    intercept_loading(monkeypatch, loads.append)
    with running(session) as engine:
        engine.fuse = True
        wait_until(lambda: (now := engine.newest()) and now.result.provenance.frames_contributing > 2, 120)
        with session.rig.fb.subscribe() as frames:
            before = len(loads)
            session.change_case(None)
            shown(engine, Outcome.RESTORED, "corenet")
        new = {id(frame.image): frame for frame in iter(lambda: frames.get(0), None) if session.admits(frame)}
    assert next(count for image, count in fused if id(image) in new) == 1
    assert len(loads) == before


def test_frames_can_come_ahead_of_a_slow_calibration(monkeypatch):
    gate, from_flat = threading.Event(), Bundle.from_flat
    monkeypatch.setattr(
        Bundle, "from_flat", lambda *images, **more: gate.wait(60) and from_flat(*images, **more)
    )
    with closing(Session(frames_first=True)) as session, running(session) as engine:
        session.open(small_simulated_rig(monkeypatch))
        early = wait_until(engine.newest)
        gate.set()
        assert (early.bundle, early.outcome) == (None, Outcome.PREPARING)
        assert shown(engine, Outcome.RESTORED, "corenet").bundle is session.rig.bundle
