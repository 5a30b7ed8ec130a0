"""Keeps the random rows that a model is derived on out of what is printed.

The model is derived on several samples. A number that differs among them gets a letter, and a part
whose very form differs is written as a function f.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.derivations import exposition
from convexreg.derivations.duals import Working
from convexreg.derivations.lagrange import Lagrangian
from convexreg.derivations.samples import Sample
from convexreg.derivations.statements import FromTheData, primal_of
from convexreg.symbolic.factors import SAME_NUMBER

POWERS_OF_N = 1.0, -1.0, 0.5, -0.5


def free_of_data(model: Any, sample: Sample) -> tuple[Working, FromTheData, list[str]]:
    """The derivation, its letters for the data's numbers, and the names that the data define."""
    suspects = [*model.unbuilt]
    if hasattr(model, "loss") and not (model.loss.built_in or "loss" in suspects):
        suspects.append("loss")
    data = [each.data(model) for each in (sample, *_others(sample, extreme=bool(suspects)))]
    for count in range(len(suspects) + 1):
        for parts in itertools.combinations(suspects, count):
            if found := _lettered(model, data, parts):
                return found
    raise NotApplicableError(
        f"The formulas of {model!r} change with the number of rows, so there are none without data."
    )


def _others(sample: Sample, extreme: bool) -> list[Sample]:
    """More rows, and then other units, which bring out a number such as max(y.std(), 5)."""
    taller = sample._replace(rows=2 * sample.rows + 1)
    units = [(23, 1e3), (29, 1e-3)] if extreme else []
    return [taller, *(sample._replace(rows=rows, scale=k, spread=k) for rows, k in units)]


def _lettered(
    model: Any, data: Sequence[Dataset], parts: tuple[str, ...]
) -> tuple[Working, FromTheData, list[str]] | None:
    """None if the first two samples still have different formulas."""
    letters = FromTheData(None, parts)
    primals = {0: primal_of(model, data[0], letters)}
    for k in range(1, len(data)):
        with contextlib.suppress(ValueError, ConvergenceError):  # the model does not fit that one
            primals[k] = primal_of(model, data[k], letters)
    count = len(primals[0].names.numbers)
    if 1 in primals and len(primals[1].names.numbers) != count:
        return None
    primals = {k: each for k, each in primals.items() if len(each.names.numbers) == count}
    table = np.array([each.names.numbers for each in primals.values()])
    if varying := _varying(table, np.array([data[k].n for k in primals])):
        letters = FromTheData(varying, parts)
        primals = {k: primal_of(model, data[k], letters) for k in primals}
    own, *taller = (Working(Lagrangian(primals[k])) for k in (0, 1) if k in primals)
    if any(exposition.formulas(each) != exposition.formulas(own) for each in taller):
        return None
    unlike = [name for each in primals.values() for name in own.primal.names.unlike(each.names)]
    own.primal.names.leave_to_the_data(unlike)
    return own, letters, unlike


def _varying(table: Array, n: Array) -> dict[int, float]:
    """The columns that are not constant, each with the power of n that it goes with, or else 0."""

    def constant(values: Array) -> bool:
        return np.allclose(values, values[0], rtol=SAME_NUMBER, atol=0)

    return {
        place: next((power for power in POWERS_OF_N if constant(column / n**power)), 0.0)
        for place, column in enumerate(table.T)
        if not constant(column)
    }
