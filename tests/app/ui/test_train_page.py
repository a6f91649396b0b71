from pathlib import Path

import psutil

from tests.app.scored_dataset import write_dataset
from uncomb.app.storage.dataset import Sample
from uncomb.app.workflows.training.run import can_resume
from uncomb.models.runtime.model_file import ModelFile


def test_a_run_survives_a_crash_stops_and_goes_live(open_window, tmp_path):
    journey = open_window(None)
    page = journey.page("train")
    journey.click("Choose dataset…")
    journey.answer_file_dialog(tmp_path)
    journey.wait(lambda: "uncomb collect" in page.form.data_note.text())
    assert not page.start.isEnabled()

    journey.click("Choose dataset…")
    journey.answer_file_dialog(write_dataset(tmp_path / "pairs", [Sample()] * 4).folder)
    journey.type_number(page.form.minutes, 1)
    journey.click("Start")
    output = page.process.request.output
    journey.wait(lambda: can_resume(output) and page.board.views[1].pictures)
    assert page.unfinished_work()
    assert page.board.left.text != "—"
    psutil.Process(page.process.pid).kill()
    journey.wait(lambda: "crashed" in page.verdict.text())

    journey.click("Resume")
    journey.wait(lambda: page.process.status.history)
    journey.click("Stop")
    journey.wait(page.use.isVisible)
    assert ModelFile.load(output).record["settings"]["seconds"] > 4
    assert page.resume.isVisible()
    page.use.click()
    journey.page("live")
    assert Path(journey.session.method) == output


def test_a_chosen_file_can_be_cleared(open_window, tmp_path):
    journey = open_window(None)
    form = journey.page("train").form
    (teacher := tmp_path / "teacher.safetensors").touch()
    journey.click("OCT scans")
    journey.click("Choose…")
    journey.answer_file_dialog(teacher)
    form.data = tmp_path
    assert form.take_request().options == {"classifier": str(teacher)}
    journey.click("Clear")
    assert form.take_request().options == {}


def test_the_brightness_lines_show_even_with_one_pair(open_window):
    lines = open_window(None).page("train").board.lines
    line = {"slope": 2, "intercept": 0}
    lines.show_whitening({"points": [[0.1, 0.2, 0.1, 0.2]], "lines": [{"mean": line, "deviation": line}]})
    for plot in lines.plots:
        assert [list(axis) for axis in plot.listDataItems()[1].getData()] == [[0, 10], [0, 20]]
