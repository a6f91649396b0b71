"""Packing a rig into one archive for another computer, and unpacking one."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from uncomb.app.storage.durable import is_vacant
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.files import ask_file, ask_folder, ask_new_file

if TYPE_CHECKING:
    from uncomb.app.workflows.rig.archive import ArchiveContents

_ARCHIVES = "Rig archives (*.zip)"
_KEY = "rig archive"


def ask_to_pack(window: QWidget, context: Context) -> None:
    """Packs the open rig as last saved, with the trained models and the one that Live uses."""
    tell = partial(context.notices.post, key=_KEY)
    if (rig := context.session.rig) is None or (rig_file := rig.path) is None:
        tell("Only a saved rig can be packed: press Save rig on the Rig page first.", Tone.WARNING)
        return

    def pack(archive: Path) -> str:
        from uncomb.app.workflows.rig.archive import pack_rig, trained_models

        in_use = [model] if (model := Path(context.session.method)).is_file() else []
        contents = pack_rig(rig_file, archive, [*trained_models(), *in_use])
        return f"{archive.name} holds the saved {contents.summary}"

    def start(archive: Path) -> None:
        tell("Packing the rig…", stays=True)
        context.jobs.run(
            partial(pack, archive), partial(tell, tone=Tone.GOOD), partial(tell, tone=Tone.FAULT)
        )

    ask_new_file(window, "Pack the rig", _ARCHIVES, f"{rig_file.stem}.zip", start)


def ask_to_unpack(window: QWidget, context: Context) -> None:
    """Unpacks into a new folder. The rig opens only on request, since that works its devices."""
    tell = partial(context.notices.post, key=_KEY)

    def unpack(archive: Path, parent: Path) -> "ArchiveContents":
        from uncomb.app.workflows.rig.archive import unpack_rig

        folders = (parent / (f"{archive.stem} ({n})" if n > 1 else archive.stem) for n in count(1))
        return unpack_rig(archive, next(filter(is_vacant, folders)))

    def offer(contents: "ArchiveContents") -> None:
        open_it = partial(context.change_rig, partial(context.session.open_file, contents.rig_file))
        text = f"Unpacked into {contents.rig_file.parent}: {contents.summary}"
        tell(text, Tone.WARNING if contents.left_out else Tone.GOOD, ("Open the rig", open_it), stays=True)

    def start(archive: Path, parent: Path) -> None:
        tell("Unpacking the rig…", stays=True)
        context.jobs.run(partial(unpack, archive, parent), offer, partial(tell, tone=Tone.FAULT))

    def ask_where(archive: Path) -> None:
        ask_folder(window, "Choose where to put the rig's folder", partial(start, archive))

    ask_file(window, "Unpack a rig", _ARCHIVES, ask_where)
