"""What a loss is: a convex function of the predictions η = Xw + b, given the responses y.

As for a penalty, `total` is its CVXPY side and `terms` its NumPy side. Most losses see only the
residuals y − η. For the others, see `prediction`. With several responses, η and y are matrices, and
the NumPy side lists their entries row by row.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.transforms.indicator import indicator
from scipy import sparse

from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination, Summand
from convexreg.atoms.scalar import TINY, Scalar
from convexreg.composite import AffineMap, Composite, Term
from convexreg.composite.entrywise import one_function_each
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.errors import extent
from convexreg.core.formula import Formula, HasFormula, Legend
from convexreg.core.immutable import Immutable
from convexreg.core.responses import apart, observed
from convexreg.core.y_readers import Responses, several_responses
from convexreg.cvx.adoption import Argument
from convexreg.cvx.lifting import lifted, without_compiling
from convexreg.cvx.reader import Reading, Sampled, UnreadableError, read
from convexreg.cvx.silence import quietly
from convexreg.losses.latent import Latent

# A prox with so long a step goes to the minimum, or to within rounding of a limit at infinity.
_LONG_STEP = 1e20
_NO_MINIMUM = 1e15  # an η that has gone this many times the size of y was still on its way
# Labels, shares, counts and signs: a loss may be defined for only one kind.
_RESPONSES = ([0, 1, 1, 0], [0.2, 0.7, 0.4, 0.9], [2, 5, 3, 4], [-1, 1, 1, -1])
_PREDICTIONS = np.array([-1.3, -0.4, 0.6, 2.1])
_SCALES = (1e6, 1e3, 1.0)  # the largest that does not overflow is clear of any dead zone
_COPIES = (8, 16, 32)
_DIGITS = 6

Written = tuple[cp.Expression, list[cp.Constraint]]


class Loss(HasFormula, Immutable):
    """Your own loss of the residuals r = y − Xw − b, written as a CVXPY expression.

    expression: a function of r that returns a term for each residual, such as `cp.abs`. One that
        returns their sum also works, but cannot take sample weights. With k responses r is n × k,
        and it may also return a term for each row. It may make variables of its own, and may return
        (expression, constraints). The loss is then its least value over those variables.
    name: stands for the loss in formulas and figures.
    """

    name: str | None = None
    of_residuals = True  # it sees only y − η, so the two may be shifted together
    classifies = False  # y holds the labels of two classes, of which y > 0 is the positive one
    of_classes = False  # η has a column for each class, and only a row's differences count
    of_risk_sets = (
        False  # y holds times and events. It ties the rows, and only η's differences count
    )
    has_mean = True  # `mean_of` has an answer
    argument = "r"  # what the expression calls its variable
    by_hand: Callable  # of a built-in: () ↦ the atom of a residual, or y ↦ a `Summand` of η

    def __init__(self, expression: Callable, *, name: str | None = None) -> None:
        self.expression = arguments.function("expression", expression, "lambda r: cp.abs(r)")
        self.name = None if name is None else str(name)

    @property
    def atom(self) -> Scalar | None:
        """The loss of one residual, before `factor`. None unless it is a built-in of that kind."""
        return self.by_hand() if self.built_in and self.of_residuals else None

    @property
    def built_in(self) -> bool:
        """Whether its NumPy side is written by hand, and tested. No user's subclass counts."""
        return False

    @property
    def is_squared(self) -> bool:
        """Whether it is `factor`·RSS."""
        return self.atom is not None and self.atom.exponent == 2

    @property
    def growth(self) -> float:
        """k, where the loss grows with the rows as nᵏ: 1 for a sum, 0 for a mean, ½ for a 2-norm.

        It is 1 for an expression that fits only one number of rows.
        """
        return self._scaling.growth

    def factor(self, n: float) -> float:
        """The constant before the sum, on data with n rows. A user's 1/r.size counts as one."""
        return self._scaling.factor(n)

    @functools.cached_property
    def _scaling(self) -> Scaling:
        return SUM if self.built_in else _measured_scaling(self._as_numbers)

    def read_y(self, y: Any, rows: int) -> Responses:
        """The user's y, in the shape of η."""
        return several_responses(y, rows)

    def check(self, y: Array) -> None:
        """Raises for responses that the loss is not meant for."""

    def fits(self, y: Array) -> bool:
        """Whether it can be written for these rows. It may have a number for each of others."""
        if self.built_in:
            return True
        try:
            self.total_at(cp.Variable(y.shape), y, None)
        except ValueError:
            return False
        return True

    def mean_of(self, eta: Array) -> Array:
        """The response that these predictions stand for, such as a probability."""
        return eta

    def total(self, eta: cp.Expression, y: Array, u: Array | None) -> cp.Expression:
        """The loss in CVXPY, with the sample weights u."""
        return self.total_at(y - eta if self.of_residuals else eta, y, u)

    def total_at(self, given: cp.Expression, y: Array, u: Array | None) -> cp.Expression:
        """The same, of the expression's own argument: r if `of_residuals`, and otherwise η.

        Any constraints of its own stand in it as CVXPY's `indicator`.
        """
        if u is not None and not u.all() and self.is_latent(y):  # or their constraints would bind
            kept = np.flatnonzero(u)
            return self.total_at(given[kept], y[kept], u[kept])
        each, constraints = self._adopted(given, y)
        if u is not None and each.shape[:1] != given.shape[:1]:
            raise ValueError(
                "sample_weight needs a loss with one term for each residual, such as cp.abs(r); "
                "this one returns the total. Leave out its cp.sum or norm."
            )
        total, rows = (cp.sum(each), len(y)) if u is None else (cp.sum(u @ each), u.sum())
        missing = self.factor(rows) / self._scaling.factor(len(y))
        total = total if missing == 1 else missing * total
        return total + indicator(constraints) if constraints else total

    def is_latent(self, y: Array) -> bool:
        """Whether it has variables or constraints of its own, so that its value takes a solve."""
        if "_latent" not in vars(self) and not self.built_in:
            each, constraints = self._adopted(cp.Variable(y.shape), y)
            vars(self)["_latent"] = bool(constraints) or len(each.variables()) > 1
        return vars(self).get("_latent", False)

    def latent(self, y: Array, u: Array) -> Latent | None:
        return Latent(self._reading(y, u)) if self.is_latent(y) else None

    def argument_at(self, eta: Array, y: Array) -> Array:
        """What the expression is a function of."""
        return y - eta if self.of_residuals else eta

    def terms(self, y: Array, u: Array) -> Composite:
        """The loss as terms over η. Raises `UnreadableError` if it has none."""
        if (summand := self._summand(y)) is None:
            return self._reading(y, u, self.total).composite
        weights = self.factor(u.sum()) * np.repeat(u, y[0].size)
        rows = np.flatnonzero(weights)
        atom, weight, stretch, shift = summand.for_blocks(rows)
        entries = np.broadcast_to(stretch[:, 0], len(rows)), rows, np.arange(len(rows) + 1)
        on_rows = AffineMap(sparse.csr_array(entries, copy=True), shift[:, 0])
        return Composite([Term(atom, on_rows, weight[:, 0] * weights[rows])], y.size)

    def rowwise(self, y: Array) -> Scalar | None:
        """Each row's loss as a function of its η, up to a constant, before weights and `factor`.

        None where the rows are tied together, as in ‖r‖₂, or the expression cannot be read so.
        """
        if (summand := self._summand(y)) is not None:
            return Combination((summand,))
        if self.is_latent(y):
            return None
        try:
            whole = self.terms(y, np.ones(len(y)))
        except UnreadableError:
            return None
        terms = [term.scaled(1 / self.factor(len(y))) for term in whole.terms]
        return one_function_each(terms, y.size) if terms and whole.size == y.size else None

    def best_for(self, y: Array, otherwise: float = 0.0) -> Array:
        """For each row, the η at which its loss is least, where there is one that can be found."""
        if self.of_residuals:
            return y
        if (rowwise := self.rowwise(y)) is None:
            return np.full(y.shape, otherwise)
        with np.errstate(all="ignore"):
            best = rowwise.prox(np.zeros((y.size, 1)), np.full((y.size, 1), _LONG_STEP))
        best = best.reshape(y.shape)
        return np.where(np.abs(best) < _NO_MINIMUM * (1 + np.abs(observed(y))), best, otherwise)

    def by_row(self, eta: Array, y: Array) -> Array:
        """Each row's loss, before weights and `factor`; one number if it is written as a total."""
        if (summand := self._summand(y)) is not None:
            each = summand.weight[:, 0] * summand.atom.value(summand.argument(eta.reshape(-1, 1)))
            return each if eta.ndim == 1 else each.reshape(eta.shape).sum(axis=1)
        return self._as_numbers(eta, y) / self._scaling.factor(len(y))

    def value(self, eta: Array, y: Array, u: Array) -> float:
        """The loss of these predictions, with the sample weights u."""
        if latent := self.latent(y, u):
            return latent(self.argument_at(eta, y))[1]
        each = self.by_row(eta, y)
        # A row of weight 0 is left out, even where its loss overflows.
        total = u @ (each if u.all() else np.where(u, each, 0)) if len(each) == len(u) else each[0]
        return self.factor(u.sum()) * float(total)

    def prox(self, v: Array, t: Array | float) -> Array:
        """For a built-in loss of residuals: entry by entry, argmin ½(r − v)² + t·loss(r)."""
        steps = np.broadcast_to(np.maximum(t, TINY), v.shape)
        return self._one_residual().prox(v[:, None], steps[:, None])[:, 0]

    def least(self, y: Array, u: Array) -> float:
        """For a built-in loss that is its own `deviance`: what even a perfect fit pays."""
        return 0.0

    def deviance(self) -> Loss:
        """For a built-in loss: the same less each row's least value, so that a perfect fit is 0."""
        return self

    def slips(self) -> dict[str, Loss]:
        """The losses that a derivation may have in its place, each under a description."""
        return {}

    @property
    def label(self) -> str:
        """A short stand-in for the formula, for figures and messages."""
        return self.written(None).text

    def written(self, legend: Legend | None) -> Formula:
        """The formula, with its symbols added to the legend. With no legend, only its name."""
        call = Formula.words(self.name or "loss")
        call += "(r)" if self.of_residuals else Formula("(η, y)", r"(\eta, y)")
        if legend is None:
            return call
        formula = self._in_full(legend)
        if not self.name:
            return formula
        legend.entries.append((call, formula))
        return call

    def formula(self) -> Formula:
        legend = Legend()
        return self.written(legend).where(*legend.entries)

    def symbols(self, legend: Legend) -> Formula:
        """A built-in loss is written as its atom is, or else as its expression is."""
        from convexreg.symbolic.facts import has_facts  # a solve does not need these
        from convexreg.symbolic.legend import summed_over

        if self.atom and has_facts(self.atom):
            return summed_over(self.atom, "r", legend)
        return self._in_full(legend)

    def _in_full(self, legend: Legend) -> Formula:
        def built(r: cp.Variable) -> tuple[cp.Expression, list[cp.Constraint]]:
            (total,), constraints = lifted([self.total_at(r, np.zeros(r.shape), None)])
            return total, constraints

        return Sampled(self.expression, built, "r").written(legend).as_function()

    def _summand(self, y: Array) -> Summand | None:
        """The loss of each row as an atom of aη + d, where that is written by hand."""
        if self.atom is not None:
            return Summand.of(self.atom, stretch=-1.0, shift=y)
        if not self.built_in:
            return None
        y, offset = apart(y.ravel())
        summand = self.by_hand(y)
        return (
            summand if offset is None else summand._replace(shift=summand.argument(offset[:, None]))
        )

    def _one_residual(self) -> Atom:
        if self.atom is None:
            raise ValueError(f"{self.label} is no built-in loss of residuals; use its terms(y, u).")
        return self.atom

    def _as_numbers(self, eta: Array, y: Array) -> Array:
        if self.is_latent(y):
            given = cp.Variable(y.shape)
            with without_compiling():
                each, constraints = self._adopted(given, y)
            latent = Latent(read(given, cp.sum(each), constraints))
            return np.array([latent(self.argument_at(eta, y))[1]])
        each, _ = self._adopted(cp.Constant(self.argument_at(eta, y)), y)
        each = np.atleast_1d(each.value).astype(float)
        return each.reshape(len(each), -1).sum(axis=1)

    @without_compiling()
    def _reading(self, y: Array, u: Array, total: Callable | None = None) -> Reading:
        """Of the expression's own argument, unless `total` is a function of another."""
        x = cp.Variable(y.shape, name="eta")
        return read(x, (total or self.total_at)(x, y, None if np.all(u == 1) else u))

    def _adopted(self, given: cp.Expression, y: Array) -> Written:
        y, offset = apart(y)
        argument = Argument(given if offset is None else given + offset, self.argument)
        written, stated = self._as_written(argument.variable, y)
        (each, *constraints), implied = argument.adopt("The loss", [written, *stated])
        return each, constraints + implied

    def _as_written(self, r: cp.Variable, y: Array) -> Written:
        try:
            returned = self.expression(r)
        except Exception as error:
            raise ValueError(
                f"The loss failed on a CVXPY variable r of {extent(r.shape)} "
                f"({type(error).__name__}: {error}). Write it with CVXPY's functions, as a "
                "function of the residuals alone, like lambda r: cp.abs(r). For a function of the "
                "predictions and y, use cr.losses.PredictionLoss(lambda eta, y: ...)."
            ) from error
        each, constraints = with_constraints(returned)
        if not isinstance(each, cp.Expression) or each.shape not in (
            r.shape,
            r.shape[:1],
            (),
            (1,),
        ):
            raise ValueError(
                f"loss must return a CVXPY expression with one term for each residual, such as "
                f"cp.abs(r); it returned {each!r}."
            )
        return each, constraints


def with_constraints(returned: Any) -> Written:
    """What a loss's function returned, which is an expression or (expression, constraints)."""
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        return returned, []
    each, stated = returned
    stated = list(stated) if isinstance(stated, tuple | list) else [stated]
    if not all(isinstance(constraint, cp.Constraint) for constraint in stated):
        raise ValueError(
            f"A loss that returns a pair must return (expression, constraints), got {returned!r}."
        )
    return each, stated


class Scaling(NamedTuple):
    """How a loss changes with the number of rows."""

    growth: float  # k, where the total grows as nᵏ
    in_each_term: bool = False  # every row's term holds exactly the factor nᵏ⁻¹

    def factor(self, n: float) -> float:
        return float(n) ** (self.growth - 1) if self.in_each_term else 1.0


SUM = Scaling(1.0)


def _measured_scaling(terms: Callable[[Array, Array], Array]) -> Scaling:
    """`terms(eta, y)` gives a number for each row, or their total.

    It lists each row twice, and sees how the loss changes.
    """
    for y, scale in itertools.product(_RESPONSES, _SCALES):
        with quietly(), np.errstate(all="ignore"), contextlib.suppress(ValueError):
            rises = [_rise(terms, scale * _PREDICTIONS, np.array(y, float), m) for m in _COPIES]
            growths = np.diff(np.log2([abs(rise.sum()) for rise in rises])).round(_DIGITS) + 0.0
            if np.isfinite(growths).all():
                return Scaling(float(growths[-1]), rises[0].size > 1 and np.ptp(growths) == 0)
    return SUM


def _rise(terms: Callable[[Array, Array], Array], eta: Array, y: Array, copies: int) -> Array:
    """From η = 0, so that a constant in the loss does not count."""
    eta, y = np.tile(eta, copies), np.tile(y, copies)
    return terms(eta, y) - terms(0 * eta, y)
