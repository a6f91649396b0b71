"""Running the `uncomb` command inside the test's process."""

import contextlib
import io
import json
from dataclasses import dataclass
from unittest import mock

from uncomb.app.cli.main import main


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def uncomb(*arguments, stdin=""):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["uncomb", *map(str, arguments)]),
        mock.patch("sys.stdin", io.StringIO(stdin)),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code or 0, out.getvalue(), err.getvalue())
    return Ran(0, out.getvalue(), err.getvalue())
