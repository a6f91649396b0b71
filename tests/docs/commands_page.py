"""Writes docs/commands.md from the commands' own help: `python -m tests.docs.commands_page`.

Typer's generator is not used, because its layout changes between releases and cuts summaries short.
"""

from inspect import cleandoc
from pathlib import Path

import typer

from uncomb.app.cli.main import app

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
_OPENING = """# Commands

<!-- Made from the commands' help by `python -m tests.docs.commands_page`. Edit the help, not this page. -->

`--help` after any command prints its part of this page. Results go to standard output, and progress and
messages to standard error. With `--json` the result is one object. Redirected output is UTF-8.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | Refused, or partly failed. The message gives the cause and the remedy |
| 2 | An option is missing, unknown or out of range |
| 130 | Stopped by Ctrl+C. `record` takes that as its end, and exits with 0 |
"""


def commands(name="uncomb", command=None):
    """Each command and group, with the words that call it."""
    command = command or typer.main.get_command(app)
    yield name, command
    for word, each in sorted(getattr(command, "commands", {}).items()):
        yield from commands(f"{name} {word}", each)


def page():
    listed = [(name, command) for name, command in commands() if command.params]
    index = [f"| [`{name}`](#{name.replace(' ', '-')}) | {_summary(command)} |" for name, command in listed]
    sections = [_section(name, command) for name, command in listed]
    return "\n".join([_OPENING, "| Command | Purpose |", "|---|---|", *index, "", *sections])


def _summary(command):
    return command.help.splitlines()[0].partition(". ")[0].removesuffix(".")


def _section(name, command):
    needed = [
        _spelling(each).partition(", ")[2] or _spelling(each) for each in command.params if each.required
    ]
    about = [_escaped(" ".join(part.split())) for part in cleandoc(command.help).split("\n\n")]
    rows = [f"| `{_escaped(_spelling(each))}` | {_meaning(each)} |" for each in command.params]
    return "\n".join(
        [
            f"## {name}\n",
            f"`{' '.join([name, *needed, '[OPTIONS]'])}`\n",
            " ".join(about) + "\n",
            "| Argument or option | Meaning |",
            "|---|---|",
            *rows,
            "",
        ]
    )


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return f"{parameter.metavar}{'...' * (parameter.nargs != 1)}"
    return f"{', '.join(parameter.opts)} {parameter.metavar or ''}".strip()


def _meaning(parameter):
    has_default = (
        not any(parameter.default is nothing for nothing in (None, False)) and parameter.default != ""
    )
    return _escaped(parameter.help or "") + f" Default: {parameter.default}." * has_default


def _escaped(text):
    return text.replace("<", "\\<").replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
