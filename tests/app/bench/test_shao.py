import pytest
import typer

from uncomb.app.bench import shao
from uncomb.app.cli.commands import evaluate
from uncomb.app.workflows.rig import read_rig_file


def parsed(folder, full):
    app = typer.Typer()
    evaluate.register(app)
    command = typer.main.get_command(app)
    return [command.make_context("evaluate", each[1:]).params for each in shao.commands(folder, full)]


def test_the_commands_have_the_published_budgets(tmp_path):
    trainings = [each for each in parsed(tmp_path, False) if each["minutes"]]
    assert len(trainings) == 7
    for each in trainings:
        is_corenet = list(each["methods"]) == ["corenet"]
        assert 60 * each["minutes"] == pytest.approx(1.7 if is_corenet else 34, abs=0.01)
        if each["experiment"] == "types":
            assert each["from_scratch"] == is_corenet
    assert [each["preset"] for each in parsed(tmp_path, True) if "garnn" in (each["methods"] or ())] == [
        "paper"
    ] * 3


def test_each_tile_of_an_organ_is_one_image_of_its_rig(shared_data, tmp_path):
    rig = read_rig_file(shao.write_organ_rig(shared_data, "tonsil", tmp_path))
    assert len(list(rig.simulator.images.iterdir())) == 12
