import logging
import threading
from pathlib import Path

import pytest

from uncomb.app.storage.log import Public, log_folder, rotating_log
from uncomb.models.errors import UncombError

log = logging.getLogger("uncomb.test")
NAME = "Zoë Testé"


def logs():
    return [(log_folder() / name).read_text(encoding="utf-8") for name in ("uncomb.log", "shareable.log")]


def test_both_logs_rotate_and_keep_the_newest():
    with rotating_log():
        for number in range(70):
            log.info("%s", Public(f"{number}:" + "x" * 100_000))
    sizes = [path.stat().st_size for path in log_folder().iterdir()]
    assert len(sizes) == 10
    assert max(sizes) <= 1 << 20
    assert all("69:x" in text and " 0:x" not in text for text in logs())


def test_only_the_sources_own_words_are_shareable(tmp_path):
    name = NAME.upper()
    with rotating_log():
        log.info("Opened %s by %s", name, Public("corenet"))
        log.info("Case %d", 420_042)
        log.info("Case %(name)s", {"name": name})
        log.info(f"Saved {name}")
        log.info(ValueError(name))
        log.info("Here", stack_info=True)
        try:
            try:
                (tmp_path / name).read_text()
            except OSError as error:
                error.add_note(name)
                raise KeyError(name) from error
        except KeyError:
            log.exception("A save failed")
    whole, shareable = logs()
    assert whole.count(name) >= 6
    assert not [text for text in (name, "420042", str(tmp_path), __file__) if text in shareable]
    for text in ("Opened (withheld) by corenet", "A save failed", "KeyError", "FileNotFoundError ENOENT"):
        assert text in shareable


def test_uncaught_exceptions_are_logged_from_any_thread_and_still_raised(monkeypatch):
    shown = []
    monkeypatch.setattr(threading, "excepthook", shown.append)

    def fail_twice():
        with rotating_log():
            thread = threading.Thread(target=lambda: 1 / 0)
            thread.start()
            thread.join()
            raise KeyError(NAME)

    with pytest.raises(KeyError):
        fail_twice()
    assert len(shown) == 1
    assert all("ZeroDivisionError" in text and "KeyError" in text for text in logs())


def test_a_refusal_is_logged_without_its_words():
    with pytest.raises(UncombError), rotating_log():
        raise UncombError(NAME)
    assert all("UncombError" in text and NAME not in text for text in logs())


def test_a_warning_still_reaches_the_terminal(capsys):
    with rotating_log():
        log.info("All is well")
        log.warning("The light may still be on")
    assert capsys.readouterr().err == "The light may still be on\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_does_not_fail_the_caller(capsys):
    (log_folder() / "uncomb.log").symlink_to("/dev/full")
    with rotating_log():
        log.info("Still here")
    assert "Still here" in (log_folder() / "shareable.log").read_text()
    assert not capsys.readouterr().err
