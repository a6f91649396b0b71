import json
from importlib import import_module

from typer.testing import CliRunner

from uncomb.app.cli.commands.bench import SUITES
from uncomb.app.cli.main import app


def test_every_suite_can_be_found():
    assert all(callable(import_module(f"uncomb.{module}").run) for module in SUITES.values())


def test_quality_is_judged_against_its_targets_beside_the_peer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["bench", "quality", "--quick", "--json"], catch_exceptions=False)
    rows = {row["name"]: row for row in json.loads(result.stdout)["quality"]}
    assert rows["5 px: corenet's gain"]["value"] > rows["5 px: kriging's gain"]["value"] > 1.4
    assert rows["5 px: kriging's gain"]["met"] is True
    assert "scenes are generated" in result.stderr
