"""What a penalty is, and how penalties add and scale.

A penalty has two sides that share only what the user gave. `build(w)` is the CVXPY side.
`at(p)` is the NumPy side: a `Composite` that the catalogue writes by hand, or that is read from a
user's expression.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.concave import Separable
from convexreg.composite import Composite, Term, operations
from convexreg.composite.nonconvex import NonConvex
from convexreg.composite.problem import WeightedSum
from convexreg.core import arguments
from convexreg.core.arrays import Array, Shape
from convexreg.core.errors import extent
from convexreg.core.formula import Formula, HasFormula, Legend
from convexreg.core.immutable import BuiltIn, Immutable, defaults_of, is_ours
from convexreg.core.labels import ByColumn, Names, are_default, split_vector
from convexreg.cvx.adoption import Argument
from convexreg.cvx.reader import Sampled
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.cvx.terms import REMEMBERED, Unread, nonconvex_terms, terms_of
from convexreg.penalties import parameters as named

_NOT_CONVEX = Formula.words("a penalty that is not convex"), Formula("", "")
_MOST_RESPONSES = 12  # that are tried, for a penalty that takes only a matrix
Built = tuple[cp.Expression, list[cp.Constraint]]


class Penalty(HasFormula, Immutable):
    """A penalty P(w), written as a CVXPY expression.

    It may be convex, a convex function less a convex one, or a sum of concave, rising functions of
    the |wⱼ| or of norms, such as `cp.sum(cp.log1p(cp.abs(w)))`.
    Penalties can be added, and multiplied by positive numbers.

    expression: a function that takes the CVXPY variable w and returns a scalar expression. If the
        penalty has variables of its own, it returns `(expression, constraints)`. With k responses,
        it gets the p × k matrix W.
    prox: your own `prox(v, t)` = argmin ½‖w − v‖² + tP(w) in NumPy, to use in place of ours.
    separable: says that P sums the same function over each coefficient. You may leave it out, since
        the library also reads this from the expression, and goes by what it reads.
    size: the length of w, for a penalty that fits only one length.
    name: stands for the penalty in formulas and figures.
    parameters: further arguments of the expression by name, such as {"gamma": 1.0}. Each can be
        changed by `replace` and tuned like λ. `prox` is given those that it has arguments for.

    >>> import cvxpy as cp
    >>> fused = cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w)))
    >>> fused.value([1, 1, 3])
    7.0
    """

    size: int | None = None
    column_labels: Names | None = None  # of the columns, where an argument came with some
    name: str | None = None
    given_prox: Callable | None = None
    said_separable = False
    function: Callable | None = None  # the expression as it was given, where it has parameters
    parameters: Mapping[str, Any] = named.NONE
    concave_power: float | None = None  # q, for a multiple of Σ|wⱼ|^q with q < 1
    by_hand: Callable  # of a built-in: p, and k if it `takes_matrix` ↦ its terms

    def __init__(
        self,
        expression: Callable,
        *,
        prox: Callable | None = None,
        separable: bool = False,
        size: int | None = None,
        name: str | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self.expression = arguments.function("expression", expression, "lambda w: cp.norm1(w)")
        if parameters is not None:
            self.parameters = named.checked(parameters, expression, ("w",), Penalty)
            self.function = expression
            self.expression = functools.partial(expression, **self.parameters)
        if prox is not None:
            self.given_prox = arguments.function("prox", prox, "lambda v, t: v / (1 + 2 * t)")
        self.said_separable = arguments.flag("separable", separable)
        self.size = None if size is None else arguments.whole_number("size", size, at_least=1)
        self.name = None if name is None else str(name)

    def value(self, w: Any) -> float:
        """P(w), which is ∞ where w breaks the penalty's constraints."""
        terms, vector = self._on("w", w)
        return float(terms.value(vector))

    def subgradient(self, w: Any) -> Array:
        """A slope of P at w: a vector g with P(v) ≥ P(w) + gᵀ(v − w) for every v."""
        terms, vector = self._on("w", w)
        return terms.subgradient(vector).reshape(np.shape(w))

    def prox(self, v: Any, t: Any) -> Array:
        """The proximal operator: the w that minimizes ½‖w − v‖² + tP(w)."""
        t = np.broadcast_to(t, np.shape(v)).ravel() if np.ndim(t) else t
        terms, vector = self._on("v", v)
        if np.ndim(t) and (
            terms.entrywise or getattr(terms, "concave", None)
        ):  # a step for each coefficient
            t = arguments.frozen_array("t", t, ndim=1, nonnegative=True)
        elif not (t := arguments.number("t", t)):
            return vector.reshape(np.shape(v))[()]
        return operations.prox(terms, vector, t).reshape(np.shape(v))[()]

    def conjugate(self, z: Any) -> float:
        """P*(z), the largest value of zᵀw − P(w) over all w. It may be ∞."""
        return operations.conjugate(*self._on("z", z))

    @property
    def dual_norm(self) -> Callable[[Any], float] | None:
        """A function of z: the least λ at which w = 0 minimizes λP(w) − zᵀw. None if unknown."""
        if not self.sample().has_dual_norm:
            return None
        return lambda z: Composite.dual_norm(*self._on("z", z))

    @property
    def separable(self) -> bool:
        """Whether P is seen to be one term, the same for each coefficient, summed."""
        return self.sample().separable

    @functools.cached_property
    def convex(self) -> bool:
        """False once it is seen to have one of the other forms. A solve refuses one with none."""
        if isinstance(self, BuiltIn) and is_ours(self):
            return True
        length = self._sample_lengths()[0]
        for shape in length, *((length, k) for k in range(2, _MOST_RESPONSES)):
            try:
                written = self.as_written(w := cp.Variable(shape, name="w"))
            except ValueError:  # it may be written for a matrix
                continue
            with contextlib.suppress(ValueError):  # ‖W‖* − ‖W‖F shows it only on a matrix
                return written[0].is_dcp() or not nonconvex_terms(w, *written, doubting=True)
        return True

    def concave_by_hand(self, p: int) -> Separable | None:
        """For a built-in that is not convex, what `by_hand` is for the others."""
        return None

    @property
    def takes_matrix(self) -> bool:
        """Whether its expression gets all of W. Any other is summed over the columns of W."""
        return not isinstance(self, BuiltIn)

    @property
    def pinned(self) -> Array:
        """The positions of coefficients that it is known to hold at 0."""
        return np.zeros(0, dtype=int)

    def without_pinned(self) -> Penalty:
        """The penalty on the other coefficients."""
        return self

    @property
    def needs_data(self) -> bool:
        """Whether some piece of it is `FromData`, or has labels to match with the columns."""
        return any(
            bool(one.column_labels) if one is self else one.needs_data for one in self.pieces()
        )

    def matched(self, columns: Names | None) -> Penalty:
        """With no labels: whatever had some is put in the order of these columns."""
        if not any(piece.column_labels for piece in self.pieces()):
            return self
        return self.mapped(
            lambda one: one.in_order_of(columns) if isinstance(one, ByColumn) else one
        )

    def without_labels(self) -> Penalty:
        """For a call with no X. The columns are then those that it names, in that order."""
        return self.matched(self._own_columns)

    @property
    def _own_columns(self) -> Names | None:
        """The labels of its first piece that has some."""
        named = (piece.column_labels for piece in self.pieces() if piece.column_labels)
        return next((labels for labels in named if not are_default(labels)), None)

    @property
    def built_in(self) -> bool:
        """Whether its terms are written by hand, and tested. No user's subclass counts."""
        return False

    def build(self, w: cp.Expression) -> Built:
        """P(w) as a scalar CVXPY expression, and the constraints on its own variables."""
        if self.built_in:
            return self.as_written(w)
        argument = Argument(w, "w")
        written, stated = self.as_written(argument.variable)
        (expression, *own), more = argument.adopt(f"The penalty {self.label}", [written, *stated])
        return expression, own + more

    def at(self, p: Shape) -> Composite:
        """The NumPy side on w of this shape. Keep it for a loop: each call runs the expression."""
        terms = self._convex_at(p) if self.convex else self._nonconvex_at(p)
        if not self.given_prox:
            return terms
        prox = functools.partial(
            self.given_prox, **named.accepted(self.given_prox, self.parameters)
        )
        return terms.with_prox(lambda v, t: prox(v.reshape(p), t))

    def _convex_at(self, p: Shape) -> Composite:
        if self.built_in:
            return _by_hand(self, *np.atleast_1d(p).tolist())
        w = cp.Variable(p, name="w")
        return terms_of(w, *self.as_written(w))

    def _nonconvex_at(self, p: Shape) -> Composite:
        shape = tuple(np.atleast_1d(p).tolist())
        if self.built_in and (concave := self.concave_by_hand(shape[0])):
            each_row = np.arange(shape[0]).repeat(np.prod(shape[1:], dtype=int))
            return NonConvex(shape, concave.on(each_row))
        w = cp.Variable(p, name="w")
        written = self.as_written(w)
        try:
            return nonconvex_terms(w, *written)
        except ValueError as doubt:
            raise ValueError(f"The penalty {self.label} cannot be used. {doubt}") from None

    def _sample_lengths(self) -> list[int]:
        lengths = (piece.sampled().length() for piece in self.pieces() if not piece.built_in)
        return [self.size] if self.size else [*filter(None, lengths), USUAL_LENGTH]

    def sample(self) -> Composite:
        """The NumPy side at some length that fits, for questions asked before there is data."""
        for length in self._sample_lengths():
            with contextlib.suppress(ValueError):
                return self.at(length)
        return Unread("The expression", "it needs size=").on(0)

    def terms(self, p: Shape) -> Composite:
        """P as terms over w and then its own variables. Raises `UnreadableError` if it has none."""
        whole = self.at(p)
        for term in whole.terms:
            if isinstance(term.atom, Unread):
                term.atom.refuse()
        return Composite(whole.terms, whole.size)

    def pieces(self) -> list[Penalty]:
        """The penalties that were added and scaled to make this one."""
        return [self]

    def mapped(self, change: Callable[[Penalty], Penalty]) -> Penalty:
        """The same sum, with `change(piece)` in place of each piece."""
        return change(self)

    def settings(self) -> dict[str, Any]:
        return super().settings() | dict(self.parameters)

    def replace(self, **changes: Any) -> Any:
        """A parameter changes in every piece that has one of its name."""
        values = {name: changes.pop(name) for name in self.parameters if name in changes}

        def changed(piece: Penalty) -> Penalty:
            new = {name: values.get(name, old) for name, old in piece.parameters.items()}
            return Immutable.replace(piece, parameters=new) if new else piece

        return Immutable.replace(self.mapped(changed) if values else self, **changes)

    def summands(self) -> list[Penalty]:
        """Penalties that add up to this one."""
        return [self]

    def as_written(self, w: cp.Expression) -> Built:
        """What the expression returns, once it is seen to have the right form."""
        if w.ndim > 1 and not self.takes_matrix:
            parts = [self.as_written(w[:, k]) for k in range(w.shape[1])]
            return cp.sum([value for value, _ in parts]), [c for _, own in parts for c in own]
        self.check_size(w.shape[0])
        try:
            built = self.expression(w)
        except Exception as error:
            raise ValueError(
                f"The expression of the penalty {self.label} failed on a CVXPY variable w of "
                f"{extent(w.shape)} ({type(error).__name__}: {error}). Write it with CVXPY's "
                "functions, not NumPy's, and as a function of w alone: the model supplies λ, and "
                "parameters= any other number. Give size= if it fits only one length."
            ) from error
        paired = isinstance(built, tuple | list) and len(built) == 2
        expression, constraints = built if paired else (built, [])
        constraints = list(constraints) if isinstance(constraints, tuple | list) else [constraints]
        if not isinstance(expression, cp.Expression) or not all(
            isinstance(constraint, cp.Constraint) for constraint in constraints
        ):
            raise ValueError(
                f"The penalty {self.label} must return a CVXPY expression or "
                f"(expression, constraints); it returned {built!r}."
            )
        if expression.size != 1:
            raise ValueError(
                f"The penalty must be a scalar, but {expression} has shape {expression.shape}. "
                "Wrap it in cp.sum(...)."
            )
        return (expression if expression.ndim == 0 else cp.sum(expression)), constraints

    def on_columns(self, columns: Array, p: int) -> Penalty:
        """As a function of these of the p coefficients, with the others held at 0."""
        scatter = sparse.eye_array(p, format="csc")[:, columns]
        return Penalty(lambda w: self.build(scatter @ w))

    def check_size(self, p: int) -> None:
        if self._own_columns:
            raise ValueError(
                f"The penalty {self.label} names its columns, so it needs coefficients with those "
                "names, as a Series. Or declare it with no labels."
            )
        for piece in self.pieces():
            if piece.size not in (None, p):
                raise ValueError(
                    f"The penalty {piece.label} has size={piece.size} but there are {p} "
                    "coefficients. Declare it for the columns of this X."
                )

    @property
    def label(self) -> str:
        """A short stand-in for the formula, for figures and messages."""
        return self.written(None).text

    def written(self, legend: Legend | None) -> Formula:
        """The formula, with its symbols added to the legend. With no legend, a name or P(w)."""
        call = (Formula.words(self.name) if self.name else Formula("P", "P")) + "(w)"
        if legend is None:
            return call
        formula = self.sampled().written(legend).as_function()
        self._say_if_not_convex(legend)
        if not self.name:
            return formula
        legend.entries.append((call, formula))
        return call

    def _say_if_not_convex(self, legend: Legend | None) -> None:
        if legend and not self.convex and _NOT_CONVEX not in legend.entries:
            legend.entries.append(_NOT_CONVEX)

    def formula(self) -> Formula:
        legend = Legend()
        whole = self.written(legend).where(*(one for one in legend.entries if one != _NOT_CONVEX))
        return (
            whole
            if self.convex
            else whole + Formula("   (not convex)", r"\quad \text{(not convex)}")
        )

    def sampled(self) -> Sampled:
        return Sampled(self.function or self.expression, self.as_written, "w", self.size)

    def _on(self, name: str, given: Any) -> tuple[Composite, Array]:
        given, labels = split_vector(given)
        try:
            array = np.array(given, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of numbers, got {given!r}.") from error
        if not array.size:
            raise ValueError(f"{name} must have an entry for each coefficient, but is empty.")
        shape = array.shape if array.ndim == 2 and array.shape[1] > 1 else array.size
        return (self.matched(labels) if labels else self).at(shape), array.ravel()

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        """`prox` and `separable` are what was given, not what the attributes work out."""
        given: dict[str, Any] = {"prox": self.given_prox, "separable": self.said_separable}
        given["parameters"] = dict(self.parameters) or None
        if self.function is not None:
            given["expression"] = self.function
        names = defaults_of(type(self))
        return type(self), {k: given[k] if k in given else getattr(self, k) for k in names}

    def __add__(self, other: Penalty) -> Penalty:
        return Sum(self, other) if isinstance(other, Penalty) else NotImplemented

    def __radd__(self, other: int) -> Penalty:
        return self if other == 0 else NotImplemented  # the start of sum()

    def __mul__(self, factor: float) -> Penalty:
        return Scaled(self, factor)

    __rmul__ = __mul__
    __array_ufunc__ = None  # makes a NumPy scalar defer to __rmul__

    def __truediv__(self, divisor: float) -> Penalty:
        return Scaled(self, 1 / arguments.number("A penalty's divisor", divisor, positive=True))


@functools.lru_cache(REMEMBERED)
def _by_hand(penalty: Penalty, p: int, k: int = 1) -> Composite:
    penalty.check_size(p)
    if k == 1:
        return Composite(penalty.by_hand(p), p)
    if penalty.takes_matrix:
        return Composite(penalty.by_hand(p, k), p * k)
    return Composite([term.on_each_column(k) for term in penalty.by_hand(p)], p * k)


_weighted_sum = functools.lru_cache(REMEMBERED)(WeightedSum)


class Zero(BuiltIn, Penalty):
    """No penalty."""

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.Constant(0.0)

    def by_hand(self, p: int) -> list[Term]:
        return []

    def symbols(self, legend: Legend) -> Formula:
        return Formula("0", "0")


class Scaled(Penalty):
    """factor·P(w)."""

    def __init__(self, penalty: Penalty, factor: float) -> None:
        self.factor = arguments.number("A penalty's factor", factor)
        self.penalty, self.size, self.parameters = penalty, penalty.size, penalty.parameters
        self._inner = penalty if self.factor else Zero()
        self.concave_power = self._inner.concave_power

    @property
    def built_in(self) -> bool:
        return self._inner.built_in

    def expression(self, w: cp.Expression) -> Built:
        return self.build(w)

    def build(self, w: cp.Expression) -> Built:
        expression, constraints = self._inner.build(w)
        return self.factor * expression, constraints

    @property
    def convex(self) -> bool:
        return self._inner.convex

    def concave_by_hand(self, p: int) -> Separable | None:
        return (inner := self._inner.concave_by_hand(p)) and inner.times(self.factor)

    def _convex_at(self, p: Shape) -> Composite:
        return _weighted_sum((self.factor or 1.0, self._inner.at(p)))

    def pieces(self) -> list[Penalty]:
        return self._inner.pieces()

    def mapped(self, change: Callable[[Penalty], Penalty]) -> Penalty:
        return Scaled(self.penalty.mapped(change), self.factor)

    def summands(self) -> list[Penalty]:
        return [self.factor * each for each in self.penalty.summands()]

    def written(self, legend: Legend | None) -> Formula:
        times = Formula(" ", r"\,")
        return Formula.number(self.factor) + times + self.penalty.written(legend).as_factor()

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.penalty!r}"


class Sum(Penalty):
    """P₁(w) + P₂(w)."""

    def __init__(self, left: Penalty, right: Penalty) -> None:
        self.left, self.right = left, right
        if left.size and right.size and left.size != right.size:
            raise ValueError(
                f"Penalties of size {left.size} and {right.size} cannot be added; "
                "declare both for the same number of coefficients."
            )
        if 0 in (left.concave_power, right.concave_power):
            raise ValueError(
                f"{left.label} + {right.label} is not convex, and no penalty can be added to a "
                "count of the non-zeros. For a ridge term, give the model l2=."
            )
        self.size = left.size or right.size
        self.parameters = named.merged(left.parameters, right.parameters)

    @property
    def built_in(self) -> bool:
        return self.left.built_in and self.right.built_in

    def expression(self, w: cp.Expression) -> Built:
        return self.build(w)

    def build(self, w: cp.Expression) -> Built:
        (left, on_left), (right, on_right) = self.left.build(w), self.right.build(w)
        return left + right, on_left + on_right

    @functools.cached_property
    def convex(self) -> bool:
        """A concave piece counts as convex alone, so the sum is read too."""
        if not (self.left.convex and self.right.convex):
            return False
        return self.built_in or self.needs_data or super().convex

    def _convex_at(self, p: Shape) -> Composite:
        return _weighted_sum((1.0, self.left.at(p)), (1.0, self.right.at(p)))

    def pieces(self) -> list[Penalty]:
        return self.left.pieces() + self.right.pieces()

    def mapped(self, change: Callable[[Penalty], Penalty]) -> Penalty:
        return Sum(self.left.mapped(change), self.right.mapped(change))

    def summands(self) -> list[Penalty]:
        return self.left.summands() + self.right.summands()

    def written(self, legend: Legend | None) -> Formula:
        whole = Formula.sum([self.left.written(legend), self.right.written(legend)])
        self._say_if_not_convex(legend)
        return whole

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"
