import json
from typing import NamedTuple

import pytest

from convexreg.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, where `table` is saved as homes.csv."""
    monkeypatch.chdir(tmp_path)

    def run(line, table=None):
        if table is not None:
            raw = table if isinstance(table, bytes) else table.encode()
            (tmp_path / "homes.csv").write_bytes(raw)
        try:
            code = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:  # from argparse
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run
