"""The rotating logs: a whole one that stays on this computer, and one that may be shared.

Any message may hold a patient's name, if only in a path. So the shareable log is built from the source code's
own words alone: a record's literal text, its `Public` arguments, and where an exception was raised.
"""

import ast
import errno
import linecache
import logging
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from logging.handlers import RotatingFileHandler
from pathlib import Path

from uncomb.app.storage.home import home_folder
from uncomb.models.errors import UncombError

WITHHELD = "(withheld)"
_SHAREABLE = "shareable.log"
_BYTES = 1 << 20
_BACKUPS = 4
_FORMAT = "%(asctime)s %(levelname)s %(name)s:%(lineno)d %(message)s"
_log = logging.getLogger(__name__)


class Public(str):
    """Marks a log call's argument as fit to share: never anything that a user typed, named or opened."""


def outline(error: BaseException) -> Public:
    """Returns a traceback with its causes, but with no message and no path."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return Public("\nCaused by ".join("\n".join(_outline_one(each)) for each in chain))


def _outline_one(error: BaseException) -> Iterator[str]:
    code = errno.errorcode.get(error.errno or 0, "") if isinstance(error, OSError) else ""
    yield f"{type(error).__module__}.{type(error).__name__} {code}".rstrip()
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        source = linecache.getline(frame.f_code.co_filename, line) if module.startswith("uncomb.") else ""
        yield f"  {module}:{line} in {frame.f_code.co_name}  {source.strip()}".rstrip()


def log_folder() -> Path:
    folder = home_folder() / "logs"
    folder.mkdir(exist_ok=True)
    return folder


def shareable_logs() -> list[Path]:
    names = [_SHAREABLE, *(f"{_SHAREABLE}.{number}" for number in range(1, _BACKUPS + 1))]
    return [path for name in names if (path := log_folder() / name).is_file()]


@contextmanager
def rotating_log() -> Iterator[None]:
    """Keeps Uncomb's records, and any unexpected exception that ends the block or a thread."""
    logger, hook = logging.getLogger("uncomb"), threading.excepthook

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        _log.error("A thread failed", exc_info=failure.exc_value)
        hook(failure)

    # With handlers of its own, a logger no longer warns on standard error, as of a light left on.
    terminal = logging.StreamHandler()
    terminal.addFilter(lambda record: record.levelno >= logging.WARNING and record.name != __name__)
    whole = _SharedFile("uncomb.log", logging.Formatter(_FORMAT))
    with ExitStack() as undo:
        for handler in (terminal, whole, _SharedFile(_SHAREABLE, _ShareableFormatter(_FORMAT))):
            logger.addHandler(handler)
            undo.callback(handler.close)
            undo.callback(logger.removeHandler, handler)
        undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, threading, "excepthook", hook)
        logger.setLevel(logging.INFO)
        threading.excepthook = thread_failed
        try:
            yield
        except UncombError as error:
            _log.info("Refused: %s", outline(error))
            raise
        except Exception:
            _log.exception("Uncomb failed")
            raise


class _SharedFile(RotatingFileHandler):
    """A log file that is open only while it writes, since Windows cannot rename one that a process holds."""

    def __init__(self, name: str, formatter: logging.Formatter) -> None:
        path = log_folder() / name
        super().__init__(path, "a", _BYTES, _BACKUPS, "utf-8", delay=True, errors="backslashreplace")
        self.setFormatter(formatter)

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        with suppress(OSError):
            self.close()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Ignores the error, since a full disk is already reported by the work that it stops."""


class _ShareableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = WITHHELD
        if isinstance(record.msg, str) and record.msg in _literals(record.pathname):
            shown = tuple(each if isinstance(each, Public) else WITHHELD for each in record.args or ())
            text = record.msg % shown if shown and record.msg.count("%s") == len(shown) else record.msg
        if record.exc_info and (error := record.exc_info[1]):
            text += f"\n{outline(error)}"
        kept = {name: getattr(record, name) for name in ("name", "levelname", "lineno", "created", "msecs")}
        return super().format(logging.makeLogRecord(kept | {"msg": text}))


@cache
def _literals(source_file: str) -> set[object]:
    """Returns a source file's literals. An f-string's finished text, or a message passed on, is not one."""
    tree = ast.parse("".join(linecache.getlines(source_file)))
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
