import numpy as np
import PIL.Image

from tests.app.cli.running import uncomb
from tests.app.workflows.collect.quick_rig import rig_file, small_bench  # noqa: F401
from uncomb.app.bench.stand_ins import noise_pairs
from uncomb.app.storage.dataset import DatasetWriter, Sample, open_dataset
from uncomb.app.storage.dataset.records import IN_PLACE
from uncomb.models.optics.specimens import lens_tissue


def test_collect_skips_a_bad_region_and_resumes_on_a_fresh_one_with_the_same_settings(tmp_path):
    (tmp_path / "kidney").mkdir()
    for number in range(4):
        scene = (
            np.ones((200, 200)) if number == 1 else lens_tissue((200, 200), 1, np.random.default_rng(number))
        )
        PIL.Image.fromarray((255 * scene).astype(np.uint8)).save(tmp_path / "kidney" / f"s{number}.png")
    rig = rig_file(tmp_path, extra='[simulator]\nimages = "kidney"')
    command = ("collect", "--rig", rig, "--dataset", tmp_path / "d", "--json", "--regions")
    first = uncomb(*command, 2, "--operator", "Zoë")
    assert (first.code, first.json["added"], len(first.json["skipped"])) == (0, 2, 1)
    assert "simulated" in first.err
    assert "Skipped a region. The field is empty" in first.err
    assert uncomb(*command, 1).json["regions"] == 3
    dataset = open_dataset(tmp_path / "d")
    assert [region.sample.slide for region in dataset.regions] == ["s0", "s2", "s3"]
    assert (dataset.regions[0].sample.sample_type, dataset.regions[0].sample.operator) == ("kidney", "Zoë")
    assert len({dataset.setup(region.setup).lighting for region in dataset.regions}) == 1
    checked = uncomb("dataset", "check", tmp_path / "d", "--json").json
    assert (checked["regions"], checked["pairs"], checked["simulated"]) == (3, 12, True)


def test_a_forgotten_rig_does_not_add_simulated_regions_to_real_ones(tmp_path):
    with DatasetWriter(tmp_path) as writer:
        writer.add_region(noise_pairs(0, 8), writer.add_setup(None), IN_PLACE, Sample())
    ran = uncomb("collect", "--dataset", tmp_path, "--regions", 1)
    assert (ran.code, "holds real regions" in ran.err) == (1, True)


def test_a_rig_with_one_camera_makes_no_dataset(tmp_path):
    (tmp_path / "clinic.toml").write_text('[fb_camera]\ndriver = "simulated"')
    ran = uncomb("collect", "--rig", tmp_path / "clinic.toml", "--dataset", tmp_path / "d", "--regions", 1)
    assert (ran.code, "needs a GT camera" in ran.err) == (1, True)
    assert not (tmp_path / "d").exists()
