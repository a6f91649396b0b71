"""Whatever a page names exists: pages, headings, pictures, commands, options and Python names."""

import re
import shlex
import tomllib
from itertools import pairwise

import pytest

from tests.docs.commands_page import PAGE, commands, page
from tests.docs.pages import CHECKOUT, PAGES, code_blocks, tokens
from uncomb.app.workflows.rig import CameraConfig, SimulatorConfig
from uncomb.app.workflows.rig.rig_file import parse_rig
from uncomb.drivers.lights.registry import LIGHT_SETTINGS

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def inline(path):
    return [child for token in tokens(path) for child in token.children or ()]


def links(path):
    """(file, anchor) of each link and picture within the project."""
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in inline(path)]
    parts = [target.partition("#") for target in targets if target and "://" not in target]
    return [((path.parent / file).resolve() if file else path, anchor) for file, _, anchor in parts]


def anchors(path):
    headings = [text.content for token, text in pairwise(tokens(path)) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(path):
    assert not [
        f"{file.name}#{anchor}"
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def test_every_page_is_in_the_readme_and_every_picture_on_a_page():
    assert not set(PAGES[1:]) - {file for file, _ in links(PAGES[0])}
    assert not set((CHECKOUT / "docs" / "images").iterdir()) - {f for p in PAGES for f, _ in links(p)}


@each_page
def test_commands_and_their_options_exist(path):
    known = dict(commands())
    spans = [child.content for child in inline(path) if child.type == "code_inline"]
    for line in spans + "".join(code_blocks(path, "")).splitlines():
        if not line.startswith("uncomb "):
            continue
        words = [word.strip("[]") for word in shlex.split(line, comments=True)]
        name = max(
            (" ".join(words[:count]) for count in (1, 2, 3) if " ".join(words[:count]) in known), key=len
        )
        rest = words[len(name.split()) :]
        options = {"--help"} | {spelling for each in known[name].params for spelling in each.opts}
        assert {word for word in rest if word.startswith("-")} <= options, line
        assert not (hasattr(known[name], "commands") and rest and rest[0].islower() and rest[0].isalpha()), (
            line
        )


@each_page
def test_python_imports_exist_and_rig_files_are_valid(path):
    for block in code_blocks(path, "python"):
        exec("\n".join(re.findall(r"^from uncomb.*", block, re.MULTILINE)), {})
    for block in code_blocks(path, "toml"):
        parse_rig({"fb_camera": {"driver": "simulated"}} | tomllib.loads(block))


def test_every_key_of_the_rig_file_is_described():
    pages = {"rig.md": [CameraConfig, SimulatorConfig], "lights.md": LIGHT_SETTINGS.values()}
    for name, tables in pages.items():
        described = {
            child.content for child in inline(CHECKOUT / "docs" / name) if child.type == "code_inline"
        }
        assert not {key for table in tables for key in table.model_fields} - described


def test_the_commands_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: python -m tests.docs.commands_page"
