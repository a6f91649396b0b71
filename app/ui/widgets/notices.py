"""Messages that float over the page and block nothing."""

import re
from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, QPoint, QRect, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import MARGIN
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.image_view import ImageView

Action = tuple[str, Callable[[], object]]

UNFINISHED = "unfinished work"
"""The key of a notice that the window withdraws once no page has unfinished work."""

_FILE_NAME = re.compile(r"(^|\s)(/|\\\\|\w:[\\/])|\w\.[A-Za-z]\w|\d{8}-\d{6}")
"""Matches a path, a name with a suffix, and the name of a capture or a case."""
_ABOUT_FILES = ("export", "rig")
"""The keys of notices that may name a file or a folder in any form."""
_MOST = 3
_WIDTH, _NARROWEST = 620, 420
_LIFE_MS, _OFFER_LIFE_MS = 6000, 12_000
_SCALE_BAR_HEIGHT = 58


class Notice(QFrame):
    def __init__(
        self, text: str, tone: Tone, actions: Sequence[Action], dismiss: Callable[[], None], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.text, self.tone, self._dismiss = text, tone, dismiss
        self.setProperty("role", "notice")
        theme.set_tone(self, tone)
        mark = label(tone.mark)
        theme.set_tone(mark, tone)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(14, 8, 8, 8)
        layout.setSpacing(10)
        layout.addWidget(mark)
        layout.addWidget(label(text, wrap=True), 1)
        for index, (name, act) in enumerate(actions):
            button = Button(name, dismiss, "" if index else "primary")
            button.clicked.connect(lambda _, act=act: act())
            layout.addWidget(button)
        layout.addWidget(Button("Dismiss", dismiss, "quiet"))
        self.life = QTimer(self, interval=_OFFER_LIFE_MS if actions else _LIFE_MS)
        self.life.timeout.connect(self._fade)

    def _fade(self) -> None:
        if not self.underMouse():
            self._dismiss()


class Notices(QObject):
    """The window's notices. Good news fades, while warnings and faults stay until dismissed or withdrawn."""

    def __init__(self, area: QWidget) -> None:
        super().__init__(area)
        self._area = area
        self.large = False
        self.shown: dict[str, Notice] = {}

    def post(
        self,
        text: str,
        tone: Tone = Tone.NEUTRAL,
        action: Action | None = None,
        key: str = "",
        stays: bool = False,
        other_action: Action | None = None,
    ) -> None:
        """Replaces the notice with the same key, or without a key the one with the same text."""
        key = key or text
        self.withdraw(key)
        if len(self.shown) == _MOST:
            self.withdraw(min(self.shown, key=lambda each: self.shown[each].tone == Tone.FAULT))
        actions = [each for each in (action, other_action) if each]
        notice = self.shown[key] = Notice(text, tone, actions, lambda: self.withdraw(key), self._area)
        theme.set_large(notice, self.large)
        notice.show()
        if tone in (Tone.NEUTRAL, Tone.GOOD) and not stays:
            notice.life.start()
        self.arrange()

    def fault(self, text: str) -> None:
        self.post(text, Tone.FAULT)

    def withdraw(self, key: str) -> None:
        if notice := self.shown.pop(key, None):
            notice.life.stop()
            notice.hide()
            notice.deleteLater()
            self.arrange()

    def withdraw_personal(self) -> None:
        """Withdraws all that may concern the last patient. A warning or fault that names no file stays."""
        for key, notice in list(self.shown.items()):
            is_news = notice.tone in (Tone.NEUTRAL, Tone.GOOD)
            if is_news or key in _ABOUT_FILES or _FILE_NAME.search(notice.text):
                self.withdraw(key)

    def arrange(self) -> None:
        """Places the notices over the pictures and above their scale bar, so that no control is covered."""
        if not self.shown:
            return
        area, place = self._area, QRect()
        for view in area.findChildren(ImageView):
            if view.isVisible():
                place |= QRect(view.mapTo(area, QPoint()), view.contentsRect().size())
        if place.width() < _NARROWEST:
            place = area.rect()
        width, bottom = min(_WIDTH, place.width() - 2 * MARGIN), place.bottom() - _SCALE_BAR_HEIGHT
        for notice in reversed(self.shown.values()):
            height = notice.heightForWidth(width)
            notice.setGeometry(place.left() + MARGIN, bottom - height, width, height)
            notice.raise_()
            bottom -= height + 8
