from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.app import small_rig
from uncomb.models import Bundle, FrameMismatchError, ModelError, load_restorer
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.restoration.paper.model import PaperModel
from uncomb.models.restoration.paper.networks import Generator, discriminator, new_network
from uncomb.models.restoration.paper.probe import ProbeSurvey
from uncomb.models.restoration.paper.restorer import build_network
from uncomb.models.restoration.paper.whitening import Line, MeanAndDeviation, Whitening
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.runtime.tiles import in_tiles


def frame(scene=0, **options):
    return small_rig.fb_frame(small_rig.tissue(scene), **options)


@cache
def probes():
    survey = ProbeSurvey()
    for scene in (0, 1):
        survey.add(frame(scene).astype(np.float32), small_rig.bundle().mask)
    return survey.probes


@cache
def simulated_rigs_view():
    rng, fibre = np.random.default_rng(0), Fibre.generate(FibreSpec(), 0)
    scene = lens_tissue(fibre.spec.shape, 0.767, rng)
    return scene, Sensor().expose(fibre.render(fibre.collect(scene)), 0.5, rng).astype(np.float32)


@pytest.fixture
def identity_model(tmp_path, monkeypatch):
    """Its network hands the whitened frame back, and its lines halve the brightness and add an offset."""
    network = Generator()
    monkeypatch.setattr(Generator, "forward", lambda _, images: images)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    whitening = Whitening(Line(0.5, 0.04, 0.05), Line(0.5, 0, 0.03))
    PaperModel("grnn", weights, [whitening], 255, probes()).to_file().save(tmp_path / "grnn.safetensors")
    return tmp_path / "grnn.safetensors"


def test_the_networks_have_the_published_sizes():
    networks = {name: new_network(name) for name in ("grnn", "garnn", "red30")} | {"critic": discriminator()}
    sizes = {name: sum(p.numel() for p in network.parameters()) for name, network in networks.items()}
    assert sizes == {"grnn": 556_096, "garnn": 556_096, "red30": 1_035_201, "critic": 9_408_577}
    assert networks["critic"](torch.zeros(2, 1, 40, 40)).shape == (2, 1)


@pytest.mark.parametrize("method", ["grnn", "red30"])
def test_folding_and_tiling_change_nothing(method):
    torch.manual_seed(0)
    network, image = new_network(method), torch.randn(1, 1, 12, 150)
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 4:
                torch.nn.init.kaiming_normal_(parameter)
        network(3 * image + 1)
        whole = network.eval()(image)[0, 0].numpy()
        network.fold()

        def run(tile):
            return network(torch.from_numpy(tile)[None, None])[0, 0].numpy()

        tiled = in_tiles(run, image[0, 0].numpy(), network.reach_px, side_px=100)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    assert np.abs(tiled - whole).max() < 1e-4 * np.abs(whole).max()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 5), st.integers(1, 3), st.integers(4, 30))
def test_tiles_have_one_shape_and_no_seams(rows, columns, reach, multiple, side):
    image, shapes = np.random.default_rng(0).random((rows * multiple, columns * multiple), np.float32), set()

    def blur(tile):
        shapes.add(tile.shape)
        return ndimage.uniform_filter(tile, 2 * reach + 1, mode="constant")

    tiled = in_tiles(blur, image, reach, multiple, side)
    assert len(shapes) == 1
    assert np.allclose(tiled, blur(image), atol=1e-5)


def test_the_lines_recover_a_known_mapping_and_one_level_goes_through_the_origin():
    fb = np.linspace(0.1, 0.4, 20)
    whitening = Whitening.fit(np.c_[fb, 2 * fb - 0.02, fb / 2, fb / 4 + 0.01])
    assert whitening.expected(MeanAndDeviation(0.3, 0.1)) == pytest.approx((0.58, 0.06))
    alike = Line.fit(np.array([0.3, 0.301, 0.299]), np.array([0.6, 0.55, 0.65]))
    assert alike.at(0.15) == pytest.approx(0.3)


@pytest.mark.parametrize("calibrated", [False, True])
def test_whitening_is_undone_and_a_dark_frame_stays_dark(identity_model, calibrated):
    bundle = small_rig.bundle()
    restore, raw = load_restorer(identity_model, bundle if calibrated else None, "cpu"), frame(2)
    restored = restore(raw)
    assert restored.dtype == np.uint8
    assert np.abs(restored - (raw / 2 + 0.04 * 255))[bundle.mask].max() < 0.51
    assert not restored[~bundle.mask].any()
    for dark in (frame(level=0), np.zeros_like(raw)):
        assert np.ptp(restore(dark)[bundle.mask]) <= 1
        assert restore(dark).max() <= 1.5 * dark.mean() + 1


def test_twelve_bits_floats_and_colour_give_the_same_picture(identity_model):
    raw = frame(2)
    expected = load_restorer(identity_model)(raw)
    deep = load_restorer(identity_model, white_level=4080)(raw.astype(np.uint16) * 16)
    assert np.abs(deep / 16 - expected).max() < 0.6
    assert np.abs(load_restorer(identity_model)(raw.astype(float)) - expected).max() < 0.6
    assert np.array_equal(load_restorer(identity_model)(np.dstack([raw // 2, raw, raw]))[..., 1], expected)


def test_a_drifted_frame_comes_back_on_the_calibrations_grid(identity_model):
    restore, raw = load_restorer(identity_model, small_rig.bundle()), frame(2)
    still, moved = restore(raw), restore(np.roll(raw, 1, axis=1))
    assert restore.drift_px == pytest.approx((1, 0), abs=0.05)
    assert np.abs(still.astype(int) - moved).mean() < 0.5


def test_without_a_calibration_the_field_follows_the_probe(identity_model):
    restore, mask = load_restorer(identity_model), small_rig.bundle().mask
    for shift in (0, 0, 1, 1, -2, 0):
        assert np.array_equal(restore(np.roll(frame(2), shift, axis=1)) > 0, np.roll(mask, shift, axis=1))


@pytest.mark.cuda
def test_the_gpu_gives_the_processors_picture():
    raw = simulated_rigs_view()[1].astype(np.uint8)
    gpu, cpu = (load_restorer("grnn", None, device) for device in ("cuda", "cpu"))
    first = gpu(raw)
    assert (gpu(raw // 2) != first).any()
    assert np.abs(first.astype(int) - cpu(raw)).max() <= 2


def test_the_probe_is_known_in_dim_sparse_and_shifted_frames_and_others_are_not():
    (probe,) = probes()
    sparse = fluorescence(small_rig.SHAPE, 1.0, np.random.default_rng(0))
    for scene, level in ((small_rig.tissue(5), 0.02), (sparse, 0.5), (small_rig.EMPTY, 2)):
        seen = small_rig.fb_frame(scene, level).astype(np.float32)
        for last in ((0, 0), (3, -7), (3, -6), (2, -8), (-40, 40)):
            assert probe.find(np.roll(seen, (3, -7), (0, 1)), last) == (3, -7)
        for other in (1, 2):
            assert probe.find(small_rig.fb_frame(scene, level, probe=other).astype(np.float32)) is None


def test_another_bundle_is_told_how_to_train(identity_model):
    with pytest.raises(FrameMismatchError, match="uncomb train DATASET --method grnn"):
        load_restorer(identity_model)(frame(probe=1))
    with pytest.raises(FrameMismatchError, match="another bundle or camera region"):
        load_restorer(identity_model)(frame()[:200])
    other = Bundle.from_flat(small_rig.fb_frame(small_rig.EMPTY, probe=1))
    with pytest.raises(ModelError, match="uncomb train DATASET --method grnn"):
        load_restorer(identity_model, other)
    with pytest.raises(ModelError, match="The shipped red30 was trained on another bundle"):
        load_restorer("red30", other)


def test_a_damaged_model_is_refused(identity_model):
    good = ModelFile.load(identity_model)
    for bad in (
        replace(good, method="red30"),
        replace(good, tensors=dict(sorted(good.tensors.items())[1:])),
        replace(good, record={}),
        replace(good, record=good.record | {"whitening": {"lines": []}}),
        replace(good, record=good.record | {"probes": [good.record["probes"][0] | {"corner": [250, 0]}]}),
    ):
        bad.save(identity_model)
        with pytest.raises(ModelError, match="damaged"):
            load_restorer(identity_model)


@pytest.mark.parametrize("method", ["grnn", "garnn", "red30"])
def test_the_shipped_weights_restore_the_simulated_rig(method):
    scene, raw = simulated_rigs_view()
    model = PaperModel.from_file(ModelFile.load(shipped_path(method)))
    assert model.probes[0].find(raw) == (0, 0)
    # The whole frame would take seconds.
    crop = np.s_[350:450, 350:450]
    with torch.no_grad():
        restored = build_network(model)(
            torch.from_numpy(MeanAndDeviation.of(raw).whiten(raw[crop]))[None, None]
        )[0, 0]
    assert np.corrcoef(restored.numpy().ravel(), scene[crop].ravel())[0, 1] > 0.9
    assert {array.dtype for array in model.weights.values()} <= {np.dtype(np.float16), np.dtype(np.int64)}


@pytest.mark.parametrize(("method", "remedy"), [("oct-fast", "`uncomb oct`"), ("unet", "upgrade")])
def test_a_model_of_another_kind_gets_a_remedy(tmp_path, method, remedy):
    ModelFile(method, {}).save(path := tmp_path / "other.safetensors")
    with pytest.raises(ModelError, match=remedy):
        load_restorer(path, small_rig.bundle())


def test_only_a_round_field_in_a_dark_surround_is_taken_for_the_bundle():
    def field(grey, valid):
        (survey := ProbeSurvey()).add(grey.astype(np.float32), None, valid)
        return survey.probes[0].field

    whole, blobs = small_rig.bundle().mask, np.zeros(small_rig.SHAPE, bool)
    blobs[40:80, 100:140] = blobs[170:210, 100:140] = True
    assert field(frame(), ndimage.binary_erosion(whole, iterations=4))[whole].all()
    assert field(frame(), blobs) is None
    assert field(frame(), ndimage.binary_erosion(whole, iterations=60)) is None
