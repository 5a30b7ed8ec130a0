"""A penalty or a loss as a function of one vector, read as `derive` reads it."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.one_number import from_sympy, on_vectors
from convexreg.checks.probing import probe_lengths
from convexreg.checks.problems import labels_or_counts
from convexreg.conic.compiled import quietly
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError
from convexreg.core.results.check import Check
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.families.regularized.shapes import matrix_shape
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty

_EXAMPLES = {"v, t": "lambda v, t: v / (1 + 2 * t)", "z": "lambda z: z @ z / 4"}
_ROWS = 4  # of a matrix argument
_SCORES = np.array([0.9, -1.3, 2.2, -0.4, 1.5, -2.0, 0.3, -0.8])  # that responses are made from


def checked(
    check: Callable[[Callable, Penalty, bool], Check], f: Any, subject: Any, call: str
) -> Check:
    """The verdict on the plain variant, unless f is right in another that `derive` prints.

    check: takes f, a penalty, and whether to search for a slip.
    call: the names of f's arguments, without y.
    """
    names = call.split(", ")
    f = arguments.function("f", from_sympy(f, names) or f, _EXAMPLES[call])
    if not isinstance(subject, Penalty | Loss):
        raise ValueError(
            f"penalty must be a Penalty or a Loss, got {subject!r}. Use cr.Penalty(lambda w: ...), "
            "an entry of cr.penalties or cr.losses, or a model's .penalty or .loss."
        )
    if isinstance(subject, Penalty) and (shape := matrix_shape(subject, _ROWS)):
        return _of_a_matrix(check, f, subject.without_labels(), shape)
    needs_y = isinstance(subject, Loss) and not subject.of_residuals
    takes_y = needs_y and _takes_y(f, len(names))
    of_classes = isinstance(subject, Loss) and subject.of_classes
    if isinstance(subject, Loss) and subject.of_risk_sets:
        raise NotApplicableError(
            f"{subject!r} ties the rows of each risk set together, so it has no prox or conjugate "
            "without data. cr.check_gradient, check_solver and check_dual take a model with it."
        )

    def responses(n: int) -> Array:
        if of_classes:
            return np.eye(1, n)[0]
        if takes_y:
            return np.resize(labels_or_counts(subject, _SCORES), n)
        return np.full(n, float(needs_y))

    def given(x: Array, *more: float) -> tuple[Any, ...]:
        return x, *more, *[responses(len(x))] * takes_y

    def yours(x: Array, *more: float) -> Any:
        return (entrywise or f)(*given(x, *more))

    plain, *others = variants = list(_variants(subject, responses))
    point, is_conjugate = np.resize(_SCORES, probe_lengths(plain[0])[0]), len(names) == 1
    entrywise = on_vectors(f, given(point, *[1.0] * (not is_conjugate)), summed=is_conjugate)
    # Only the plain variant is worth a search for the slip.
    tries = (_noted(check(yours, each, False), note) for each, note in variants if others)
    verdict = next(filter(None, tries), None) or check(yours, plain[0], True)
    if entrywise:
        added = ", and its values added up" * is_conjugate
        verdict = _noted(verdict, f"f is for one number, so it was applied to each entry{added}.")
    if takes_y and (shown := verdict.counterexample):
        y = responses(len(next(iter(shown.values()))))
        return dataclasses.replace(verdict, counterexample=shown | {"y": y})
    note = f"This is for y = 1. To check other responses, write f({call}, y)."
    if of_classes:
        return _noted(verdict, "This is for one row, whose class is the first.")
    return _noted(verdict, note * (needs_y and not takes_y))


def _of_a_matrix(check: Callable, f: Callable, penalty: Penalty, shape: tuple[int, int]) -> Check:
    """As a function of its entries, row by row. f gets matrices, and so does the counterexample."""
    size = shape[0] * shape[1]

    def yours(entries: Array, *more: float) -> Any:
        found = f(entries.reshape(shape), *more)
        return np.ravel(found) if np.shape(found) == shape else found

    flat = Penalty(
        lambda w: penalty.build(cp.reshape(w, shape, "C")), size=size, name=penalty.label
    )
    verdict = check(yours, flat, True)
    shown = verdict.counterexample and {
        name: np.reshape(value, shape) if np.size(value) == size else value
        for name, value in verdict.counterexample.items()
    }
    note = "This is for {} × {} matrices, whose entries are listed row by row.".format(*shape)
    return _noted(dataclasses.replace(verdict, counterexample=shown), note)


def _takes_y(f: Callable, others: int) -> bool:
    """Whether it has one more argument, which has no default or is called y."""
    try:
        more = list(inspect.signature(f).parameters.values())[others : others + 1]
    except ValueError:  # some functions that are written in C have no signature
        return False
    named = (p for p in more if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return any(p.default is p.empty or p.name == "y" for p in named)


def _variants(subject: Any, y: Callable[[int], Array]) -> Iterator[tuple[Penalty, str]]:
    def total(r: Any) -> Any:
        shape = (1, r.size) if subject.of_classes else r.shape
        return subject.total_at(
            cp.reshape(r, shape, "C") if len(shape) > 1 else r, y(r.size).reshape(shape), None
        )

    plain = Penalty(total, name=subject.label) if isinstance(subject, Loss) else subject
    plain = plain.without_labels()
    yield plain, ""
    if isinstance(subject, Loss) and 2 * subject.factor(2) == subject.factor(1):
        summed = Penalty(lambda r: r.size * total(r), name=subject.label)
        yield summed, "This is for the loss before it is divided by the number of rows."
    if plain.size is None and plain.convex and _depends_on_length(plain):
        sized = Penalty(plain.build, size=USUAL_LENGTH, name=plain.label)
        yield sized, f"This is for {USUAL_LENGTH} entries only."


def _depends_on_length(penalty: Penalty) -> bool:
    """Whether more zeros at the end change what the first entries cost."""
    with quietly(), contextlib.suppress(ValueError):
        padded = (np.r_[_SCORES, np.zeros(k * USUAL_LENGTH - len(_SCORES))] for k in (1, 2))
        short, long = [penalty.value(w) - penalty.value(0 * w) for w in padded]
        return not np.isclose(short, long, equal_nan=True)
    return False


def _noted(verdict: Check, note: str) -> Check:
    first, newline, rest = verdict.diagnosis.partition("\n")
    return dataclasses.replace(verdict, diagnosis=f"{first} {note}".rstrip() + newline + rest)
