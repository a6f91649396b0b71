import gc
import threading
import weakref

from PySide6.QtCore import QObject

from uncomb.app.ui.shell import garbage


class Cycle:
    def __init__(self):
        self.me = self


def test_an_old_cycle_is_freed_and_only_on_the_gui_thread(qtbot, monkeypatch):
    monkeypatch.setattr(garbage, "_YOUNG_EVERY_MS", 5)
    monkeypatch.setattr(garbage, "_FULL_EVERY_MS", 300)
    monkeypatch.setattr(garbage, "_LIBC", None)
    owner, freed_on, was_enabled = QObject(), [], gc.isenabled()
    try:
        garbage.GarbageCollector(owner)
        cycle = Cycle()
        weakref.finalize(cycle, lambda: freed_on.append(threading.current_thread()))
        # As when a library loads while the cycle is in use.
        loaded = [[] for _ in range(200_000)]
        qtbot.wait(30)
        del cycle
        worker = threading.Thread(target=lambda: loaded.extend([] for _ in range(200_000)))
        worker.start()
        worker.join()
        qtbot.waitUntil(lambda: bool(freed_on), timeout=30_000)
        assert freed_on == [threading.main_thread()]
    finally:
        owner.deleteLater()
        if was_enabled:
            gc.enable()
