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
    cells = {}
    for each in rows:
        route, feature, size = each["row"].split(", ")
        assert size == "256x256-2.5k-mono"
        cells.setdefault((route, feature), {})[each["name"]] = each["value"]
    assert [route for route, name in cells if name == "kriging"] == ["python", "cli", "window (offscreen)"]
    for cell in cells.values():
        assert 0 < cell["Median"] <= cell["Slowest"]
        assert cell["Start"] > 0
        assert cell["Peak"] > 50
    for route in ("python", "cli"):
        ours, theirs = cells[route, "kriging"], cells[route, "PyFibreBundle"]
        assert ours["Ratio to PyFibreBundle"] == ours["Rate"] / theirs["Rate"]
    assert cells["window (offscreen)", "kriging"]["Stall"] > 0
    assert table.count(": at least 2") == 2


def test_growth_is_measured_at_ten_times_the_size():
    rows, _ = bench("scaling", "--feature", "restore-files")
    assert {each["row"] for each in rows} == {"restore-files, 3 to 30 files"}
    assert [each["at_most"] for each in rows if each["value"] > 0] == [None, 12.5, None, 12.5, None, 1.25]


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
