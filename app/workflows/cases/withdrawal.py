"""Calling back what was made from captures that leave a case, or whose patient's details change."""

import glob
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from uncomb.app.storage.archive.queue import read_receipts, unconfirm, unqueue
from uncomb.app.storage.archive.settings import ArchiveError
from uncomb.app.storage.case_contents import EXPORTS
from uncomb.app.storage.cases import Case, CaseDetails
from uncomb.app.storage.clip.reader import read_header
from uncomb.app.storage.exports import REPORT
from uncomb.app.storage.exports.deidentification import DEIDENTIFIED
from uncomb.models.errors import UncombError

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
    # The report, which has no id, shows every capture.
    captures = None if reason in ("erased", "details changed") else {None, *_ids_of(clips)}
    unqueue(case, captures)
    if reason in ("moved", "deleted"):
        _delete_exports(case, [f"{glob.escape(clip.name)}*" for clip in clips])
    elif reason == "details changed" and case.details != CaseDetails():
        _delete_exports(case, ["*.dcm"])
    try:
        receipts = [each for each in read_receipts(case) if captures is None or each.capture in captures]
    except ArchiveError:
        return "The record of what was sent is damaged: ask the archive's administrator to look for copies."
    if not receipts:
        return ""
    if reason != "erased":
        # If the change is undone, they must be able to go again. Their UIDs keep them from being doubled.
        unconfirm(case, receipts)
    verb = "has" if any(each.is_confirmed for each in receipts) else "may have"
    archives = " and ".join(sorted({each.archive for each in receipts}))
    return (
        f"The archive {archives} {verb} images or a report from before: ask its administrator to remove them."
    )


def _ids_of(clips: Sequence[Path]) -> list[str]:
    ids = []
    for clip in clips:
        # A damaged clip can still be deleted.
        with suppress(UncombError):
            ids.append(read_header(clip).id)
    return ids


def _delete_exports(case: Case, patterns: Sequence[str]) -> None:
    """Deletes the case's own exports that match, with its reports and de-identified exports."""
    for pattern in (*patterns, f"{REPORT}-*.pdf", f"{DEIDENTIFIED}-*"):
        for path in (case.folder / EXPORTS).glob(pattern):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
