"""Small seeded problems, to write and check a derivation on. None of their numbers shows."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.formula import Formula
from convexreg.cvx.reader import Sampled
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.derivations import exposition
from convexreg.derivations.duals import Dualization
from convexreg.derivations.lagrange import Lagrangian
from convexreg.derivations.parameters import in_letters
from convexreg.derivations.statements import FromTheData, primal_of
from convexreg.families.margin.kernels import LinearKernel
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.losses.cox import survival_by
from convexreg.symbolic.factors import SAME_NUMBER
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import Parameters

ROWS = 17  # no usual number of columns, so that a vector of rows is not taken for one of columns
POWERS_OF_N = 1.0, -1.0, 0.5, -0.5  # that a number may go with
ANY = "of either sign"
# What a loss may need of y, the weakest first, and how to make such responses from any numbers.
RESPONSES: dict[str, Callable[[Array], Array]] = {
    ANY: lambda y: y,
    "positive": lambda y: np.logaddexp(0, y),
    "between 0 and 1": special.expit,
    "0 or 1": lambda y: np.where(y > 0, 1.0, 0.0),
}


def stand_in(model: Any) -> Any:
    """The model on plain columns. A basis or a kernel changes the numbers in X, not the algebra."""
    changes: dict[str, Any] = {} if model.basis is None else {"basis": None}
    if getattr(model, "kernel", None) is not None:
        changes["kernel"] = LinearKernel()
    return (model.replace(**changes) if changes else model).without_labels()


def lengths(model: Any) -> list[int]:
    """Numbers of coefficients that the model may fit, the likeliest first."""
    free = model.unpenalized or ()
    found = [model.penalty.sample().p + len(free)] if hasattr(model, "penalty") else []
    found += [2 * abs(j) for j in free if abs(j) >= found[0]]
    if (constraints := getattr(model, "constraints", None)) is not None:

        def stated(w: Any) -> tuple[None, list[Any]]:
            return None, list(side_constraints_as_written(model, w).values())

        found.append(Sampled(constraints, stated, "w").length() or 0)
    return sorted(filter(None, {*found, USUAL_LENGTH}), key=lambda p: (p == USUAL_LENGTH, -p))


class RandomProblem(NamedTuple):
    """A recipe for data. A hard tube or a small δ may need no noise, and a wide one a large y."""

    p: int
    weighted: bool
    responses: str = ANY
    rows: int = ROWS
    noise: float = 1.0
    scale: float = 1.0  # of y
    spread: float = 1.0  # of X

    def data(self, model: Any) -> Dataset:
        rng, rows = np.random.default_rng(0), self.rows + (self.rows == self.p)
        of_risk_sets = hasattr(model, "loss") and model.loss.of_risk_sets
        rows *= 1 + of_risk_sets  # on fewer, some w would put the events in order
        X = rng.standard_normal((rows, self.p)) + 0.3
        signal = X @ rng.standard_normal(self.p) / np.sqrt(self.p)
        signal = signal - np.median(signal) * (model.classifies and model.intercept)
        y = self.scale * (3 * signal + self.noise * rng.standard_normal(rows))
        y = np.where(y > 0, 1.0, -1.0) if model.classifies else RESPONSES[self.responses](y)
        y = survival_by(y) if of_risk_sets else y
        u = rng.uniform(0.5, 2, rows)
        u = np.ceil(2 * u) if model.unbuilt else u  # so that rows can be repeated for a FromData
        return Dataset(self.spread * X, y, u if self.weighted else None)


def written_for(size: int, things: str = "coefficients") -> Formula:
    return prose(
        f"This is written for {size} {things}. For another number, pass it to derive as size."
    )


def assumed(responses: str) -> list[Formula]:
    """A note, where a user's loss could not be derived for responses of every sign and size."""
    return [] if responses == ANY else [prose(f"This is for responses that are {responses}.")]


def free_of_data(model: Any, sample: RandomProblem) -> tuple[Dualization, FromTheData, list[str]]:
    """The derivation, its letters for the data's numbers, and the names that the data define.

    The model is derived on several samples. A number that differs among them gets a letter, and a
    part whose very form differs is written as a function f.
    """
    suspects = [*dict.fromkeys("penalty" if part == "columns" else part for part in model.unbuilt)]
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


def with_parameters(model: Any, data: Dataset, letters: FromTheData) -> FromTheData:
    """With letters for the parameters of the model's penalty and loss too."""

    def outline(variant: Any, parameters: Parameters) -> Any:
        primal = primal_of(variant, data, letters._replace(parameters=parameters))
        return primal.names, lambda: exposition.formulas(Dualization(Lagrangian(primal)))

    return letters._replace(parameters=in_letters(model, outline))


def _others(sample: RandomProblem, extreme: bool) -> list[RandomProblem]:
    """More rows, and then other units, which bring out a number such as max(y.std(), 5)."""
    taller = sample._replace(rows=2 * sample.rows + 1)
    units = [(23, 1e3), (29, 1e-3)] if extreme else []
    return [taller, *(sample._replace(rows=rows, scale=k, spread=k) for rows, k in units)]


def _lettered(
    model: Any, data: Sequence[Dataset], parts: tuple[str, ...]
) -> tuple[Dualization, FromTheData, list[str]] | None:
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
    own, *taller = (Dualization(Lagrangian(primals[k])) for k in (0, 1) if k in primals)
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
