"""The manual's pages, parsed."""

from pathlib import Path

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def code_blocks(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]
