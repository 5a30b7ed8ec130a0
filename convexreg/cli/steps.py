"""`convexreg check`: the steps of a derivation in a file."""

import re
from argparse import Namespace

from convexreg.checks.steps.verb import check_steps
from convexreg.core.results.check import StepsCheck

USUAL_SHAPES = "X=n,p y=n w=p beta=p theta=p b lambda"
_IN_THE_FILE = re.compile(r"^\s*%+\s*(shapes|random):(.*)$", re.MULTILINE)


def checked(options: Namespace) -> StepsCheck:
    try:
        text = options.file.read_text(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{options.file} cannot be read as {options.encoding} ({error}). Name its encoding, as "
            "in --encoding cp1252 or --encoding utf-16."
        ) from error
    said: dict[str, list[str]] = {"shapes": [], "random": []}
    for kind, words in _IN_THE_FILE.findall(text):
        said[kind] += words.split()
    shapes = dict(map(_shape, said["shapes"] + options.shapes or USUAL_SHAPES.split()))
    try:
        return check_steps(
            _part(text, options.lines), shapes, random=said["random"] + options.random
        )
    except ValueError as error:
        hint = f"\nThe shapes are {USUAL_SHAPES}, unless --shapes gives others."
        is_usual = "shape" in str(error) and not said["shapes"] + options.shapes
        raise ValueError(f"{options.file}, {error}{hint * is_usual}") from error


def _shape(word: str) -> tuple[str, tuple[str | int, ...]]:
    name, _, lengths = word.partition("=")
    return name, tuple(int(x) if x.isdecimal() else x for x in lengths.split(",") if x)


def _part(text: str, lines: list[int] | None) -> str:
    """Other lines are blanked, so that the numbers stay. A document's preamble has its macros."""
    if lines is None:
        return text
    preamble, mark, _ = text.partition(r"\begin{document}")
    first = (preamble.count("\n") + 1) * bool(mark)
    every = enumerate(text.split("\n"), 1)
    return "\n".join(line * (k <= first or lines[0] <= k <= lines[1]) for k, line in every)
