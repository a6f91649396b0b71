import pytest

from tests.app.cli.running import uncomb


def test_quality_is_judged_against_its_targets_beside_the_peer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = uncomb("bench", "quality", "--quick", "--json")
    rows = {row["name"]: row for row in result.json["quality"]}
    assert rows["5 px: corenet's gain"]["value"] > rows["5 px: kriging's gain"]["value"] > 1.4
    assert rows["5 px: kriging's gain"]["met"] is True
    assert "scenes are generated" in result.err


def bench(*arguments):
    result = uncomb("bench", *arguments, "--quick", "--json")
    (rows,) = result.json.values()
    return rows, result.err


def test_a_feature_is_timed_by_each_route_beside_its_rival():
    rows, table = bench("--feature", "kriging")
    cells = {(row["route"], row["feature"]): row for row in rows}
    assert [route for route, feature in cells if feature == "kriging"] == ["python", "cli", "window"]
    for row in rows:
        assert (row["failure"], row["case"]) == ("", "256x256-2.5k-mono")
        assert 0 < row["median_ms"] <= row["slowest_ms"]
        assert row["start_s"] > 0
        assert row["peak_mb"] > 50
    for route in ("python", "cli"):
        ours, theirs = cells[route, "kriging"], cells[route, "PyFibreBundle"]
        assert ours["ratio"] == ours["per_second"] / theirs["per_second"]
        assert ours["met"] == (ours["ratio"] >= 2)
    assert cells["window", "kriging"]["stall_ms"] > 0
    assert "window (offscreen)" in table


def test_growth_is_measured_at_ten_times_the_size():
    ((row,), _) = bench("scaling", "--feature", "restore-files")
    assert row["counts"] == [3, 30]
    assert min(*row["start_s"], *row["work_s"], *row["peak_mb"]) > 0


def test_a_batch_is_timed_stage_by_stage():
    rows, _ = bench("batch")
    figures = {
        row["name"].removeprefix("corenet on slow storage (simulated): "): row["value"] for row in rows
    }
    assert min(figures["read"], figures["write"], figures["together"]) >= 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sped"], "no benchmark called sped"),
        (["--route", "web"], "no route called web"),
        (["--feature", "fission"], "no feature called fission"),
        (["--case", "640x480"], "no case called 640x480"),
        (["--seconds", "nan"], "cannot be sampled"),
    ],
)
def test_a_wrong_choice_is_named(arguments, cause):
    ran = uncomb("bench", *arguments)
    assert (ran.code, cause in ran.err) == (1, True)
