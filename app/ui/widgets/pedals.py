"""The keys of a foot pedal. They come before any widget, shortcut or menu, in any of the app's windows.

Typing is the exception: a name with a letter missing would be wrong data.
"""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QComboBox, QLineEdit

from uncomb.app.ui.preferences import Preferences

DEFAULT_KEYS = {"snapshot": "F7", "record": "F8", "recent": "F9"}
_RESERVED = ("F12", "Esc")
_MODIFIERS = (Qt.Key.Key_Shift, Qt.Key.Key_Control, Qt.Key.Key_Alt, Qt.Key.Key_AltGr, Qt.Key.Key_Meta)
_CHORD = (
    Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier
)
_KEY_EVENTS = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress, QEvent.Type.KeyRelease)


class Pedals(QObject):
    """Filters the native windows' keys. A filter on the application would run Python for every event."""

    pressed = Signal(str)
    changed = Signal()

    def __init__(self, preferences: Preferences, parent: QObject) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self.keys = {action: preferences.get(f"pedal/{action}", key) for action, key in DEFAULT_KEYS.items()}
        self.learning = ""
        """The action that the next key is for."""
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusWindowChanged.connect(self._watch)
        # An open menu or list takes the keys without taking the focus.
        timer = QTimer(self, interval=100)
        timer.timeout.connect(self._watch)
        timer.start()

    def learn(self, action: str) -> None:
        """Gives the next key to an action. An empty action stops learning."""
        self.learning = action
        self.changed.emit()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() not in _KEY_EVENTS or not isinstance(event, QKeyEvent) or event.key() in _MODIFIERS:
            return False
        key = QKeySequence(event.keyCombination()).toString()
        action = next((action for action, each in self.keys.items() if each == key), "")
        if not key or key in _RESERVED or not (self.learning or (action and not _is_typing(event))):
            return False
        # Accepting the override keeps the key from any shortcut, and brings it here as a press.
        event.accept()
        if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
            if self.learning:
                self._assign(key, action)
            else:
                self.pressed.emit(action)
        return True

    def _assign(self, key: str, holder: str) -> None:
        """Gives a key to the action being learned. If another action holds it, the two swap."""
        if holder:
            self.keys[holder] = self.keys[self.learning]
        self.keys[self.learning] = key
        for action, each in self.keys.items():
            self._preferences.set(f"pedal/{action}", each)
        self.learn("")

    def _watch(self) -> None:
        popup = QApplication.activePopupWidget()
        for window in (QApplication.focusWindow(), popup and popup.windowHandle()):
            if window:
                window.installEventFilter(self)


def _is_typing(event: QKeyEvent) -> bool:
    text, field = event.text(), QApplication.focusWidget()
    if not (text and text.isprintable()) or event.modifiers() & _CHORD:
        return False
    if isinstance(field, QAbstractSpinBox):
        return not (text.isalpha() or text.isspace())
    return isinstance(field, QLineEdit) or (isinstance(field, QComboBox) and field.isEditable())
