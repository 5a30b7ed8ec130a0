"""`check_steps`, for a text and for a list of functions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convexreg.checks.calls import Fault, brief, call
from convexreg.checks.diagnosis.of_steps import mend
from convexreg.checks.steps.claims import Claim, search_for
from convexreg.checks.steps.derivation import Derivation
from convexreg.checks.steps.search import Outcome, Search, Statement, Values
from convexreg.checks.steps.symbols import Point, Symbols
from convexreg.conic.compiled import quietly
from convexreg.core.results.check import StepsCheck
from convexreg.symbolic.evaluation import JITTER
from convexreg.symbolic.latex.tokens import Unreadable, line_of

_UNDEFINED = (
    "the two sides were hardly ever both defined, so there is no verdict. Is a matrix singular "
    "or not symmetric, a logarithm's argument negative, or an index out of range? Give a function "
    "in shapes that draws the symbols as they are meant."
)
_CONDITIONAL = (
    'this step is false of some values, but may rest on its remark "{}", which is not read. Give a '
    "function in shapes that draws the symbols as they are meant, or take the remark out."
)
_CALL = 60  # a call of a user's function, in nodes of a tree


def check_steps(
    steps: str | Sequence[Callable], shapes: dict[str, Any], *, random: Sequence[str] = ()
) -> StepsCheck:
    r"""Find the first false step of a derivation, with a small counterexample.

    steps: LaTeX with chains of =, ≤ and ≥. A new name on the left, as J(w), is defined by what
        follows it. Or a list of functions that should be equal, whose parameters are symbols.
    shapes: the dimensions of each symbol, as {"X": ("n", "p"), "y": ("n",), "lambda": ()}. A Greek
        number is positive, and all else takes either sign. For other values, give a function that
        draws them, as {"y": lambda rng, n: rng.choice([-1, 1], n)}.
    random: the symbols that E and Var are taken over. They are independent, and the entries of each
        are uncorrelated, with one variance. That of "epsilon" is σ², and its mean is 0.

    Notation that is unknown or has two readings raises a ValueError that points at the place.

    >>> cr.check_steps(r"\|w + v\|^2 = w^T w + w^T v + v^T v", {"w": ("p",), "v": ("p",)}).step
    1
    """
    symbols = Symbols(shapes, random)
    with quietly():
        if isinstance(steps, str):
            try:
                return _of_text(steps, symbols)
            except Unreadable as error:
                raise error.pointing_into(steps) from None
            except RecursionError:
                raise ValueError("steps has a product that is too long. Split it.") from None
        functions: Any = steps
        if not (isinstance(steps, Sequence) and len(steps) > 1 and all(map(callable, steps))):
            raise ValueError(
                "steps must be a string of LaTeX, or a list of two or more functions that should "
                f"be equal; got {type(steps).__name__} {str(steps)[:60]}."
            )
        return _of_functions(functions, symbols)


def _of_text(text: str, symbols: Symbols) -> StepsCheck:
    derivation = Derivation(text, symbols)
    claims = list(derivation.claims())  # all of it is read before any of it is judged
    if not claims:
        raise ValueError(
            "steps has no relation to check. "
            + " ".join([*derivation.notes, r"Write a chain such as \|w\|^2 = w^T w."])
        )
    outcomes, keys = [], set()
    for claim in claims:
        search, step = search_for(claim, symbols), claim.link.step
        outcome = None if claim.link.misfit else search.run()
        if outcome is None or outcome.failure:
            if outcome and derivation.may_rest_on_remark(step):
                raise Unreadable(step.sign.start_pos, _CONDITIONAL.format(step.remark))
            return _false(text, claim, search, outcome and outcome.failure)
        if not outcome.holds:
            raise Unreadable(step.sign.start_pos, _UNDEFINED)
        outcomes.append((step.number, outcome))
        keys |= set(search.keys)
    notes = " ".join(derivation.notes)
    return _passed(outcomes, symbols.assumptions(keys), notes)


def _false(text: str, claim: Claim, search: Search, failure: Point | None) -> StepsCheck:
    found, step = claim.link, claim.link.step
    mended = mend(claim, search.symbols, failure)
    point = search.smallest(failure) if failure else next(search.points(False, (3,)))
    shown = _counterexample(search, point, with_sides=failure is not None)
    cause = f"the shapes do not fit: {found.misfit}" if found.misfit else _sides(shown, found.sign)
    lines = [f"step {step.number} is false (line {line_of(text, step.sign.start_pos)}): {cause}."]
    if mended:
        lines += [
            f"{'The likely' if found.sign == '=' else 'A possible'} slip: {mended.words}.",
            f"yours:  {mended.yours.text}",
            f"right:  {mended.right.text}",
        ]
    notes = [*found.reader.notes, *(f"Step {x.step.number} is assumed." for x in claim.premises)]
    if failure and search.keys:
        notes.insert(0, f"Tried with {search.symbols.assumptions(search.keys)}.")
    return StepsCheck(
        ok=False,
        diagnosis="\n".join([*lines, " ".join(notes)]).strip(),
        explained=mended is not None,
        counterexample=shown,
        step=step.number,
        mended=mended.right.latex if mended else None,
    )


def _counterexample(search: Search, point: Point, with_sides: bool = True) -> dict[str, Any]:
    symbols = search.symbols
    if not with_sides:
        point = point._replace(free={key: np.ceil(x) + 0.0 for key, x in point.free.items()})
    values = (search.values(point) if with_sides else symbols.at(point, search.keys)) or {}
    shown = {symbols.names[key]: values[key] for key in search.keys if key in values}
    if with_sides:
        shown["left"], shown["right"] = search.statement.sides(values)
    lengths = {x for key in search.keys for x in symbols.shapes[key]}
    sizes = {name: n for name, n in point.sizes.items() if name in lengths or not lengths}
    return sizes | {name: x if np.ndim(x) else float(x) for name, x in shown.items()}


def _sides(shown: dict[str, Any], sign: str) -> str:
    left, right = np.broadcast_arrays(shown["left"], shown["right"])
    excess = {"=": np.abs(left - right), "≤": left - right, "≥": right - left}[sign]
    place = np.unravel_index(np.argmax(excess), excess.shape)
    which = f"entry {', '.join(str(k + 1) for k in place)} of " * (excess.size > 1)
    values = brief(left[place]), brief(right[place])
    if values[0] == values[1]:
        values = repr(float(left[place])), repr(float(right[place]))
    return f"in the counterexample, {which}the left side is {values[0]} and the right {values[1]}"


def _passed(outcomes: Sequence[tuple[int, Outcome]], drawn: str, notes: str = "") -> StepsCheck:
    count = len({number for number, _ in outcomes})
    fewest = min(each.draws for _, each in outcomes)
    partial = [str(number) for number, each in outcomes if each.undefined > each.draws / 4]
    first = (
        f"no false step: {'the one step' if count == 1 else f'each of {count} steps'} held on at "
        f"least {fewest} random draws. That is evidence, not proof."
    )
    rest = [f"Tried with {drawn}."] * bool(drawn) + [notes]
    if partial:
        rest.append(f"Draws were left out where a side of step {', '.join(partial)} is undefined.")
    return StepsCheck(ok=True, diagnosis=f"{first}\n{' '.join(filter(None, rest))}".strip())


def _of_functions(steps: Sequence[Callable], symbols: Symbols) -> StepsCheck:
    needs = [symbols.arguments_of(f) for f in steps]
    for k, keys in enumerate(needs):
        for key in set(keys) - {*symbols.names, *symbols.dimensions}:
            raise ValueError(f"steps[{k}] takes {key}, which has no shape. Add it to shapes.")

    def value(k: int, values: Values) -> Any:
        jitter = values.get(JITTER, lambda x: x)
        try:
            given = (
                jitter(np.asarray(values[x])[()] if x in symbols.names else values[x])
                for x in needs[k]
            )
            result = np.asarray(call(steps[k], *given, name=f"steps[{k}]"))
        except Fault as fault:
            if isinstance(fault.__cause__, ArithmeticError) or re.search(
                "ingular|definite", str(fault)
            ):
                return np.array(np.nan)
            raise
        if result.dtype.kind not in "iuf":
            raise ValueError(f"steps[{k}] must return numbers, but returned {result!r}.")
        return result.astype(float)

    outcomes = []
    for number in range(1, len(steps)):

        def sides(values: Values, number: int = number) -> tuple[Any, Any]:
            left, right = value(number - 1, values), value(number, values)
            shapes = {np.shape(x) for x in (left, right) if x.ndim or (x and np.isfinite(x))}
            if len(shapes) > 1 and left.size + right.size > 2:
                raise Fault(f"the shapes {left.shape} and {right.shape} differ")
            return left, right

        keys = [key for key in symbols.names if key in needs[number - 1] + needs[number]]
        search = Search(symbols, Statement("=", keys, sides, lambda _: _CALL, tame=True))
        try:
            outcome = search.run()
        except Fault as fault:
            return _broken(search, fault, number)
        if outcome.failure:
            shown = _counterexample(search, _smallest(search, outcome.failure))
            diagnosis = f"step {number} is false: {_sides(shown, '=')}."
            diagnosis += f"\nTried with {symbols.assumptions(search.keys)}."
            return StepsCheck(ok=False, diagnosis=diagnosis, counterexample=shown, step=number)
        if not outcome.holds:
            raise ValueError(f"Step {number}: {_UNDEFINED}")
        outcomes.append((number, outcome))
    return _passed(outcomes, symbols.assumptions({*itertools.chain(*needs)}))


def _smallest(search: Search, point: Point) -> Point:
    try:
        return search.smallest(point)
    except Fault:  # a function need not take the smallest sizes
        return point


def _broken(search: Search, fault: Fault, number: int) -> StepsCheck:
    """A product of shapes that do not fit is a false step. Any other error is no verdict."""
    if fault.__cause__ and not re.search("mismatch|broadcast|aligned|square", str(fault)):
        raise ValueError(f"Step {number} could not be checked: {fault}.") from fault.__cause__
    shown = _counterexample(search, search.last, with_sides=False)
    diagnosis = f"step {number} is false: {fault}."
    return StepsCheck(ok=False, diagnosis=diagnosis, counterexample=shown, step=number)
