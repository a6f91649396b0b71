"""Calling back what was made from captures that leave a case, or whose patient's details change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from uncomb.app.storage.case_contents import EXPORTS
from uncomb.app.storage.cases import Case

WithdrawalReason = Literal["moved", "deleted", "erased", "details changed"]


def withdraw(case: Case, clips: Sequence[Path], reason: WithdrawalReason) -> str:
    """Calls back the copies of some captures. It blocks, and if it raises, the captures stay as they are.

    Args:
        case: The case that they are still in, with the details that it still has.
        clips: Their folders. For an erased case or changed details, all of the case's.
        reason: What is about to happen.

    Returns:
        A sentence for the user on any copies that are out of reach, or else "".
    """
    exports = case.folder / EXPORTS
    if reason in ("moved", "deleted") and exports.is_dir():
        names = tuple(clip.name for clip in clips)
        for path in exports.iterdir():
            if path.is_file() and path.name.startswith(names):
                path.unlink()
    return ""
