import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.app.scored_dataset import write_dataset, write_model
from uncomb.app.storage.dataset import Sample
from uncomb.app.storage.study import StudyFolder
from uncomb.app.ui.study_window import StudyWindow
from uncomb.app.workflows.study.create import create_study
from uncomb.app.workflows.study.rating import open_rating


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("pairs"), [Sample()] * 3)


def test_a_leaked_model_is_refused_then_the_rest_are_scored_and_saved(open_window, dataset, tmp_path):
    journey = open_window(None)
    page = journey.page("evaluate")
    journey.click("Choose dataset…")
    journey.answer_file_dialog(dataset.folder)
    journey.click("Add model…")
    journey.answer_file_dialog(write_model(tmp_path / "m.safetensors", [r.id for r in dataset.regions]))
    journey.click("Evaluate", page)
    journey.wait(lambda: "m was trained on" in page.message.message[1])
    journey.click("Remove")
    journey.click("Evaluate", page)
    results = journey.wait(lambda: page.results)
    names = [results.table.item(row, 0).text() for row in range(results.table.rowCount())]
    assert (names[0], names[-1]) == ("raw", "corenet, shipped")
    results.table.selectRow(names.index("map"))
    assert results.views[1].badges[0].text.startswith("map: ")
    journey.choose(results.table_choice, "1")
    assert results.table.horizontalHeaderItem(2).text() == "Level 2"
    journey.click("Save report…")
    journey.answer_file_dialog(tmp_path)
    journey.wait(lambda: "Saved the report" in journey.notices())
    assert results.table.item(0, 2).text() in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_rater_grades_from_the_keyboard_and_corrects_a_slip(no_leaks, qtbot, dataset, tmp_path):
    create_study(dataset.folder, tmp_path, ["gaussian", "kriging"], pairs=1)
    with open_rating(tmp_path, "A") as rating:
        window = StudyWindow(rating)
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        first = window.result.pictures[0].image
        for key in (Qt.Key.Key_1, Qt.Key.Key_Backspace):
            QTest.keyClick(window.windowHandle(), key)
        assert np.array_equal(window.result.pictures[0].image, first)
        assert window.grades[1].isChecked()
        for key in (Qt.Key.Key_4, Qt.Key.Key_5, Qt.Key.Key_2):
            QTest.keyClick(window.windowHandle(), key)
        assert window.result.message[0] == "Finished"
        window.deleteLater()
    assert list(StudyFolder(tmp_path).grades_of("A").grades.values()) == [4, 5]
