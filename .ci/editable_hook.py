"""Links the source folders under build/editable/uncomb, where Python and type checkers both find them."""

import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# For a drive with no junctions, such as exFAT or a network share. Type checkers cannot follow it.
FORWARDER = "from pathlib import Path\n\n__path__ = [str(Path(__file__).parents[3])]\n"


class EditableLinks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        if version != "editable":
            return
        package = Path(self.root, "build", "editable", "uncomb")
        package.mkdir(parents=True, exist_ok=True)
        for folder in ("app", "drivers", "models", "resources"):
            link = package / folder
            if link.exists():
                continue
            if sys.platform == "win32":
                import _winapi  # Junctions, unlike symbolic links, need no administrator.

                try:
                    _winapi.CreateJunction(str(Path(self.root, folder)), str(link))
                except OSError:
                    (package / "__init__.py").write_text(FORWARDER, "ascii")
            else:
                link.symlink_to(Path("..", "..", "..", folder))
