import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest

from uncomb.app.ui.widgets.controls import Choice, label
from uncomb.app.ui.widgets.forms import NumberField
from uncomb.app.ui.widgets.histogram import Histogram


@pytest.fixture
def field(qtbot):
    field = NumberField("ms", 0.1, 1000, 1, slider=True, logarithmic=True)
    qtbot.addWidget(field)
    field.edits = []
    field.edited.connect(field.edits.append)
    return field


def test_a_users_text_is_not_markup(qtbot):
    marked, plain = label("<b>slide</b>"), label("slide")
    assert marked.sizeHint().width() > 2 * plain.sizeHint().width()


def test_a_read_back_is_no_edit_and_leaves_typing_alone(field, qtbot):
    field.show()
    field.activateWindow()
    field.box.setFocus()
    qtbot.waitUntil(field.box.hasFocus)
    field.show_value(10)
    assert (field.value(), field.slider.value(), field.edits) == (10, 500, [])
    field.box.selectAll()
    QTest.keyClicks(field.box, "2")
    field.set_range(0.1, 1000)
    field.show_value(11)
    QTest.keyClicks(field.box, "5\r")
    assert field.edits == [25]


def test_a_drag_ends_on_its_last_value(field):
    field.slider.setSliderDown(True)
    for step in range(500, 751):
        field.slider.setValue(step)
    field.slider.setSliderDown(False)
    assert field.edits[-1] == 100


def test_scrolling_past_a_field_changes_nothing(field, qapp):
    field.show_value(10)
    place, keys = QPointF(5, 5), Qt.KeyboardModifier.NoModifier
    for widget in (field.box, field.slider):
        turn = QPoint(), QPoint(0, 120), Qt.MouseButton.NoButton, keys, Qt.ScrollPhase.NoScrollPhase, False
        qapp.sendEvent(widget, QWheelEvent(place, place, *turn))
    assert (field.value(), field.edits) == (10, [])


def test_histogram_levels_cannot_cross(qtbot):
    histogram = Histogram()
    qtbot.addWidget(histogram)
    histogram.resize(210, 76)
    histogram.levels = 0.2, 0.8
    QTest.mousePress(histogram, Qt.MouseButton.LeftButton, pos=QPoint(165, 30))
    QTest.mouseMove(histogram, QPoint(105, 30))
    assert histogram.levels == pytest.approx((0.2, 0.5))
    QTest.mouseMove(histogram, QPoint(1, 30))
    QTest.mouseRelease(histogram, Qt.MouseButton.LeftButton)
    assert histogram.levels == pytest.approx((0.2, 0.21))


def test_a_long_choice_can_be_read_whole_in_its_list(qtbot):
    text = "02 Jan 09:04  Featherstonehaugh, Alexandria · H-0042"
    choice = Choice({"case": text})
    qtbot.addWidget(choice)
    choice.setFixedWidth(150)
    choice.show()
    choice.showPopup()
    assert choice.view().width() > choice.fontMetrics().horizontalAdvance(text)
    choice.hidePopup()


def test_a_long_word_wraps_instead_of_being_cut(qtbot):
    name = "kidney_" * 20
    wrapped = label(name, wrap=True)
    assert wrapped.heightForWidth(280) > 2 * wrapped.fontMetrics().height()
    assert wrapped.text() == name
