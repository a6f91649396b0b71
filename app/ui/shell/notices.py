"""Messages that float over the page and block nothing."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import Button, label

Action = tuple[str, Callable[[], object]]

_MOST = 3
_WIDTH = 620
_LIFE_MS = 6000


class Notice(QFrame):
    def __init__(
        self, text: str, tone: Tone, action: Action | None, dismiss: Callable[[], None], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.text, self.tone = text, tone
        self.setProperty("role", "notice")
        self.setProperty("tone", tone.value)
        mark = label(tone.mark)
        theme.set_tone(mark, tone)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(14, 8, 8, 8)
        layout.setSpacing(10)
        layout.addWidget(mark)
        layout.addWidget(label(text, wrap=True), 1)
        if action:
            button = Button(action[0], dismiss, "primary")
            button.clicked.connect(lambda: action[1]())
            layout.addWidget(button)
        layout.addWidget(Button("Dismiss", dismiss, "quiet"))
        if tone in (Tone.NEUTRAL, Tone.GOOD) and not action:
            QTimer.singleShot(_LIFE_MS, self, dismiss)


class Notices(QObject):
    """Good news fades. Warnings, faults and offers stay until they are dismissed or withdrawn."""

    def __init__(self, area: QWidget) -> None:
        super().__init__(area)
        self._area = area
        self.shown: dict[str, Notice] = {}
        area.installEventFilter(self)

    def post(self, text: str, tone: Tone = Tone.NEUTRAL, action: Action | None = None, key: str = "") -> None:
        """Replaces the notice with the same key, or without a key the one with the same text."""
        key = key or text
        self.withdraw(key)
        if len(self.shown) == _MOST:
            self.withdraw(min(self.shown, key=lambda each: self.shown[each].tone == Tone.FAULT))
        self.shown[key] = Notice(text, tone, action, lambda: self.withdraw(key), self._area)
        self.shown[key].show()
        self._arrange()

    def fault(self, text: str) -> None:
        self.post(text, Tone.FAULT)

    def withdraw(self, key: str) -> None:
        if notice := self.shown.pop(key, None):
            notice.hide()
            notice.deleteLater()
            self._arrange()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._arrange()
        return False

    def _arrange(self) -> None:
        # Clear of a view's scale bar, and of the panel on the right.
        width, bottom = min(_WIDTH, self._area.width() - 24), self._area.height() - 58
        for notice in reversed(self.shown.values()):
            height = notice.heightForWidth(width)
            notice.setGeometry(12, bottom - height, width, height)
            notice.raise_()
            bottom -= height + 8
