"""Runs an example, or the Python blocks of a page, and keeps what it prints and draws.

The tests run everything afresh. The site then shows their records, and runs only what has changed.
"""

import ast
import contextlib
import functools
import hashlib
import io
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from matplotlib import pyplot
from matplotlib.artist import Artist

ROOT = Path(__file__).resolve().parents[2]
RECORDS = ROOT / "build" / "records"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.S | re.M)
NEEDS_DATA = ROOT / "examples" / "movie_study.py"  # it has tests of its own
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {NEEDS_DATA})
DOTS_PER_INCH = 90


class Output(NamedTuple):
    """Of one block. The figures and web pages are files in `folder_of(source)`."""

    printed: str
    files: list[str]


def blocks_of(source: Path) -> list[str]:
    text = source.read_text("utf-8")
    return [text] if source.suffix == ".py" else PYTHON_BLOCK.findall(text)


def folder_of(source: Path) -> Path:
    return RECORDS / source.name


def run(source: Path) -> list[Output]:
    """Runs the blocks in order, in an empty folder, and records their output."""
    folder = folder_of(source)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    namespace, outputs = {"__name__": "__main__"}, []
    pyplot.close("all")
    with (
        tempfile.TemporaryDirectory() as empty,
        contextlib.chdir(empty),
        mock.patch.object(sys, "argv", [str(source)]),
        mock.patch.object(pyplot, "show", return_value=None),
    ):
        for number, block in enumerate(blocks_of(source)):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                _run_as_a_cell(block, source.name, namespace)
            pages = [Path(shutil.move(page, folder)).name for page in Path().glob("*.html")]
            outputs.append(Output(printed.getvalue(), _keep_figures(folder, number) + pages))
    (folder / f"{_fingerprint(source)}.json").write_text(json.dumps(outputs))
    return outputs


def recorded(source: Path) -> list[Output]:
    """The record of the last run, if neither the code nor the library has changed since."""
    record = folder_of(source) / f"{_fingerprint(source)}.json"
    if not record.exists():
        return run(source)
    return [Output(*output) for output in json.loads(record.read_text())]


def _run_as_a_cell(block: str, filename: str, namespace: dict[str, Any]) -> None:
    """As in a notebook, a last line that is an expression shows its value."""
    tree = ast.parse(block, filename)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, filename, "exec"), namespace)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), filename, "eval"), namespace)
        if value is not None and not isinstance(value, Artist):
            print(value)


def _keep_figures(folder: Path, block: int) -> list[str]:
    """The figures that a block left open or, if it closed them all, the PNG files that it wrote."""
    written = sorted(Path().glob("*.png"), key=lambda file: file.stat().st_mtime_ns)
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    names = [f"{block}-{k}.png" for k in range(len(figures or written))]
    for name, figure in zip(names, figures, strict=False):
        figure.savefig(folder / name, dpi=DOTS_PER_INCH)
    for name, file in zip(names, [] if figures else written, strict=False):
        shutil.copy(file, folder / name)
    for file in written:
        file.unlink()
    pyplot.close("all")
    return names


def _fingerprint(source: Path) -> str:
    return hashlib.sha256(repr(blocks_of(source)).encode() + _library()).hexdigest()[:16]


@functools.cache
def _library() -> bytes:
    files = *ROOT.glob("convexreg/**/*.py"), *ROOT.glob("convexreg/*/assets/*")
    return b"".join(file.read_bytes() for file in sorted(files))
