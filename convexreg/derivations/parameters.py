"""Finds how the numbers in a derivation depend on parameters such as α, which then stay letters.

A penalty is read as numbers: the elastic net's as 0.37 and 0.315. So it is read again at other
values of α, which shows that these are α and (1 − α)/2. A letter is kept only if the formulas in
letters then come out the same at another value.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import dense
from convexreg.core.immutable import is_ours
from convexreg.core.model import Model
from convexreg.penalties.base import Penalty
from convexreg.symbolic.names import Dependence, Names, Parameters

# The arguments of built-in penalties and losses that books write as letters.
LETTERS = {"alpha": "α", "tau": "τ", "delta": "δ", "epsilon": "ε", "knee": "k"}
POWERS = 0, 1, -1, 2, -2, 0.5, -0.5
NUDGE = 0.00713  # relative: too small to change the order of two knees, as a rule
SAME = 1e-9  # relative; a wrong rule misses by about the square of the nudge
NONE = Parameters()

# Starts the derivation of a subject. It gives the names, and a call that gives the formulas.
Outline = Callable[[Any, Parameters], tuple[Names, Callable[[], Any]]]


class Parameter(NamedTuple):
    name: str
    value: Any
    put: Callable[[Any, Any], Any]  # (subject, value) ↦ the subject with that value


def parameters_of(subject: Any) -> Iterator[Parameter]:
    """Of a model, a penalty or a loss."""
    if isinstance(subject, Model):
        for part in filter(functools.partial(hasattr, subject), ("penalty", "loss")):
            for each in parameters_of(getattr(subject, part)):
                yield each._replace(put=functools.partial(_in_model, part, each.put))
        return
    for name, value in getattr(subject, "parameters", {}).items():
        yield Parameter(name, value, functools.partial(_replaced, name))
    pieces = subject.pieces() if isinstance(subject, Penalty) else [subject]
    for piece in dict.fromkeys(each for each in pieces if is_ours(each) and each.built_in):
        for name in LETTERS.keys() & piece.settings():
            put = functools.partial(_in_piece, piece, name)
            yield Parameter(LETTERS[name], getattr(piece, name), put)


def _replaced(name: str, subject: Any, value: Any) -> Any:
    return subject.replace(**{name: value})


def _in_piece(piece: Any, name: str, subject: Any, value: Any) -> Any:
    new = _replaced(name, piece, value)
    return new if subject == piece else subject.mapped(lambda one: new if one == piece else one)


def _in_model(part: str, put: Callable, model: Any, value: Any) -> Any:
    plain = model.unnamed() if hasattr(model, "unnamed") else model
    return _replaced(part, plain, put(getattr(model, part), value))


def in_letters(subject: Any, outline: Outline) -> Parameters:
    """Those of its parameters that the formulas can keep. An exponent, for one, stays a number."""
    every = list(parameters_of(subject))
    found = Parameters([each[:2] for each in every])
    other, moved = subject, list(found.values)
    for k, each in enumerate(every):
        for values in _nudged(each.value, 1 + k / 7):
            with contextlib.suppress(Exception):  # a user's function may refuse a value in any way
                seen = [outline(each.put(subject, x), NONE)[0].seen for x in values]
                rules = (_rule(k, values, column) for column in zip(*seen, strict=True))
                more = {at: (*found.rules.get(at, ()), *rule) for at, rule in enumerate(rules)}
                there = each.put(other, values[-1])
                shifted = [*moved[:k], (each.name, values[-1]), *moved[k + 1 :]]
                ours, theirs = Parameters(found.values, more), Parameters(shifted, more)
                if _alike(outline(subject, ours), outline(there, theirs)):
                    found, other, moved = ours, there, shifted
                    break
    return found


def _nudged(value: Any, by: float) -> Iterator[Sequence[float]]:
    """The value and two near it. A whole number may have to stay whole."""
    if type(value) in (int, float) and 0 < abs(value) < np.inf:
        yield [value * (1 - NUDGE * by * k) for k in range(3)]
        if isinstance(value, int):
            yield value, value + 1, value + 2


@np.errstate(all="ignore")
def _rule(k: int, values: Sequence[float], seen: Sequence[float]) -> list[Dependence]:
    """Factors θᵃ and (θ + m)ᵇ that leave a constant when the numbers are divided by them."""
    theta, sizes = np.array(values, dtype=float), np.abs(seen)
    for b, a in itertools.product(POWERS, POWERS):
        rest, shift = sizes / np.abs(theta) ** a, 0.0
        if b:
            line = rest ** (1 / b)
            shift = line[0] * (theta[2] - theta[0]) / (line[2] - line[0]) - theta[0]
            shift = float(Fraction(shift).limit_denominator(100)) if np.isfinite(shift) else 0.0
            rest = rest / np.abs(theta + shift) ** b
        if np.allclose(rest, rest[0], SAME, 0):
            return [Dependence(k, m, power) for m, power in ((0.0, a), (shift, b)) if power]
    return []


def _alike(*outlines: tuple[Names, Callable[[], Any]]) -> bool:
    (ours, formulas), (theirs, others) = outlines
    if formulas() != others() or ours.constants.keys() != theirs.constants.keys():
        return False
    pairs = [(ours.numbers, theirs.numbers)]
    pairs += [(x, theirs.constants[k]) for k, x in ours.constants.items() if hasattr(x, "shape")]
    return all(np.allclose(dense(a), dense(b), SAME, 0) for a, b in pairs)
