"""What the window remembers between runs. Losing it loses no work."""

from typing import TypeVar, cast

from PySide6.QtCore import QByteArray, QSettings

from uncomb.app.storage.home import home_folder

T = TypeVar("T", str, bool, int, float, QByteArray)


class Preferences:
    """A page's keys begin with its name, as in "live/mode"."""

    def __init__(self) -> None:
        self._settings = QSettings(str(home_folder() / "window-v1.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: T) -> T:
        return cast(T, self._settings.value(key, default, type(default)))

    def set(self, key: str, value: T) -> None:
        self._settings.setValue(key, value)

    def save(self) -> None:
        self._settings.sync()
