import json
import logging
import sys
from pathlib import Path

import pytest

from shortlist import cli


class Desk:
    """A folder of files, and the `shortlist` command run in it. It runs in this process, as there are many cases."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys

    def write(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["shortlist", *arguments, "--home", "home"])
        self.monkeypatch.setattr(logging.getLogger("shortlist"), "handlers", [])
        status = cli.main()
        self.out, self.err = self.capsys.readouterr()
        return status

    def inspect(self, *arguments):
        assert self.run("inspect", *arguments, "--json") == 0, self.err
        return json.loads(self.out)

    def refusal(self, *arguments):
        assert self.run("inspect", *arguments) == 2, self.out
        return self.err

    def events(self, *arguments, fields=("user_id", "item_id", "timestamp")):
        return [tuple(row[name] for name in fields) for row in self.inspect(*arguments)["rows"]]

    def field(self, name, content, *arguments):
        """One field of each event in a file with this content."""
        return [row[name] for row in self.inspect(self.write("events.csv", content), *arguments)["rows"]]

    def catalogue(self, name, *arguments, of="items"):
        """The kinds of a file's attributes, and its rows without their nulls."""
        events = self.write("some.csv", "user_id,item_id\nu,A1\n")
        report = self.inspect(events, f"--{of}", name, *arguments)[f"{of}_file"]
        rows = [{name: value for name, value in row.items() if value is not None} for row in report["rows"]]
        return report["attributes"], rows


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Desk(monkeypatch, capsys)
