"""Reading the versioned JSON files that Uncomb stores for itself."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from uncomb.models.errors import UncombError

Parsed = TypeVar("Parsed")


def read_json(
    path: Path,
    newest: int,
    parse: Callable[[Any], Parsed],
    error: type[UncombError],
    remedy: str = "restore it from a copy",
    newer: type[UncombError] | None = None,
) -> Parsed:
    """Reads and parses a versioned JSON file, raising `error` with `remedy` if it cannot be used.

    `parse` takes the whole document, and raises ValueError, KeyError or TypeError if it is unsound.
    `newer` is raised for a later version than `newest`, where that must be told from damage.
    """
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > newest:
            raise (newer or error)(f"{path} was saved by a newer Uncomb: upgrade to open it.")
        return parse(stored)
    except FileNotFoundError:
        fault = f"is missing: {remedy}"
    except UnicodeDecodeError:
        fault = f"is damaged or was saved in another encoding: save it as UTF-8, or {remedy}"
    except json.JSONDecodeError as broken:
        fault = f"is damaged at line {broken.lineno}: {remedy}"
    except (ValueError, KeyError, TypeError, AttributeError):
        fault = f"is damaged: {remedy}"
    # Raised here, it has no cause, which could quote a patient's details.
    raise error(f"{path} {fault}.")
