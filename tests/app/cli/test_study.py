import json
import shutil

import numpy as np
import pytest

from tests.app.cli.running import uncomb
from tests.app.scored_dataset import write_dataset, write_model
from uncomb.app.storage.study import StudyError, StudyFolder
from uncomb.app.workflows.study.rating import open_rating


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="module")
def original(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    methods = ["--method", "gaussian", "--method", "kriging"]
    assert uncomb("study", "create", dataset.folder, *methods, "-o", folder, "--json").json["pictures"] == 8
    return folder


@pytest.fixture
def study(original, tmp_path):
    return shutil.copytree(original, tmp_path / "étude")


def rate(study, rater, grades, count=8):
    """Grades by method, which it tells from the pixels that the rater is shown. Returns what was shown."""
    folder, shown = StudyFolder(study), []
    origins = {folder.picture(name).tobytes(): origin for name, origin in folder.key().origins.items()}
    with open_rating(study, rater) as rating:
        for _ in range(count):
            reference, result = rating.pictures()
            assert np.corrcoef(reference.ravel(), result.ravel())[0, 1] > 0.95
            shown.append(origins[result.tobytes()])
            rating.grade(grades[shown[-1].method])
    return shown


def test_grades_come_back_to_their_methods_with_an_interval_over_raters(study):
    rate(study, "A", {"gaussian": 1, "kriging": 4})
    rate(study, "=B/../é", {"gaussian": 2, "kriging": 4})
    scores = uncomb("study", "report", study, "--json").json["scores"]
    assert scores["kriging"] == {"mean": 4, "low": 4, "high": 4, "groups": 2}
    assert scores["gaussian"] == {"mean": 1.5, "low": 1, "high": 5, "groups": 2}
    assert "'=B/../é" in (study / "grades.csv").read_text(encoding="utf-8")
    assert "4.00" in (study / "report.html").read_text(encoding="utf-8")


def test_only_the_key_tells_the_methods_apart(study):
    (study / "key.json").unlink()
    files = [path for path in study.rglob("*") if path.is_file()]
    assert not [path for path in files if b"kriging" in path.name.encode() + path.read_bytes()]
    assert len({path.stat().st_size for path in files if path.suffix == ".png"}) == 1
    with open_rating(study, "A") as rating:
        rating.grade(3)
    assert "key back" in uncomb("study", "report", study).err


def test_each_rater_has_an_order_and_resumes_it_under_any_spelling(study):
    grades = {"gaussian": 2, "kriging": 3}
    shown = rate(study, "Zoé K", grades, 3) + rate(study, " zoe\u0301  k", grades, 5)
    assert len({origin.model_dump_json() for origin in shown}) == 8
    assert any(rate(study, other, grades) != shown for other in "ABC")
    assert uncomb("study", "report", study, "--json").json["graded"]["Zoé K"] == 8


def test_a_half_graded_pair_does_not_count(study):
    rate(study, "A", {"gaussian": 1, "kriging": 1}, 1)
    assert "Nobody has graded" in uncomb("study", "report", study).err
    rate(study, "A", {"gaussian": 1, "kriging": 1}, 1)
    rate(study, "A", {"gaussian": 5, "kriging": 5}, 1)
    assert {
        score["mean"] for score in uncomb("study", "report", study, "--json").json["scores"].values()
    } == {1}


def test_one_name_cannot_rate_twice_at_once(study):
    with open_rating(study, "A"), open_rating(study, "B"):
        assert "already rating" in uncomb("study", "rate", study, "--rater", "a").err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "newer"),
        ({"grades": {"0" * 16: 6}}, "damaged"),
        ({"study": "0" * 16}, "another study"),
    ],
)
def test_foreign_grades_are_refused_and_kept(study, change, cause):
    rate(study, "A", {"gaussian": 1, "kriging": 1}, 2)
    (path,) = study.glob("grades/*.json")
    path.write_text(stored := json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(StudyError, match=cause):
        rate(study, "A", {})
    assert path.read_text() == stored


def test_a_study_is_not_made_over_files_or_from_seen_regions(dataset, study, tmp_path):
    assert "already holds files" in uncomb("study", "create", dataset.folder, "-o", study).err
    model = write_model(tmp_path / "m.safetensors", [region.id for region in dataset.regions])
    assert (
        "was trained on"
        in uncomb("study", "create", dataset.folder, "--model", model, "-o", tmp_path / "new").err
    )
    assert not (tmp_path / "new").exists()


def test_a_short_study_spreads_over_regions_and_levels(dataset, tmp_path):
    uncomb("study", "create", dataset.folder, "--pairs", 2, "-o", tmp_path)
    origins = StudyFolder(tmp_path).key().origins.values()
    assert len({origin.region for origin in origins}) == len({origin.level for origin in origins}) == 2
    assert {origin.method for origin in origins} == {"map", "kriging", "corenet, shipped"}
