"""Immutable trees of vectors and numbers. `writing` prints one and `evaluation` computes it.

A number is a vector of size 1, and stands for a vector of copies of itself beside a longer one.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.atoms.base import Atom
from convexreg.core.formula import Formula
from convexreg.symbolic.factors import SAME_NUMBER, Factor, as_fraction, exponent

Groups = tuple[tuple[int, ...], ...]  # the positions of each block in a vector
GROUP_LETTERS = tuple("ghlopqefabcd")
STATEMENT, SUM, PRODUCT, CLOSED = range(-1, 3)  # how tightly a written formula holds together
MOST_CONES = 5  # CVXPY warns of a power that takes more
SUBSCRIPTS = str.maketrans("0123456789ijkm", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₘ")


class Lettered(tuple):
    """Groups with the letter that runs over them, since a problem can have several sets."""

    letter = "g"


class Grid(str):
    """The subscripts ij, with the shape of the matrix whose entries they run over."""

    shape: tuple[int, ...]

    def __new__(cls, shape: tuple[int, ...]) -> Grid:
        grid = super().__new__(cls, "ij")
        grid.shape = shape
        return grid


def index_for(shape: tuple[int, ...], letter: str) -> str:
    """An array that is not a proper matrix is the vector of its entries."""
    return Grid(shape) if len(shape) == 2 and min(shape) > 1 else letter


class Expr:
    size: int
    __array_ufunc__ = None  # makes a NumPy number defer to __rmul__

    def __add__(self, other: Expr | float) -> Expr:
        return summed([*terms(self), *terms(as_expr(other))])

    def __radd__(self, other: float) -> Expr:
        return as_expr(other) + self

    def __sub__(self, other: Expr | float) -> Expr:
        return self + -1.0 * as_expr(other)

    def __rsub__(self, other: float) -> Expr:
        return as_expr(other) - self

    def __mul__(self, factor: Expr | Factor | float) -> Expr:
        if isinstance(factor, Expr):
            return times(self, factor)
        return summed((own * factor, node) for own, node in terms(self))

    def __truediv__(self, other: Expr | float) -> Expr:
        return over(self, as_expr(other))

    def __matmul__(self, other: Expr) -> Expr:
        return matmul(self, other)

    def __pow__(self, q: float) -> Expr:
        factor = as_factor(self)
        return self if q == 1 else ONE * factor**q if factor else raised(float(q))(self)

    __rmul__ = __mul__

    def __neg__(self) -> Expr:
        return -1.0 * self


@dataclass(frozen=True, eq=False)
class Symbol(Expr):
    """A variable, or with a `value` a constant. A matrix has the size of its rows.

    index: the letter that runs over its entries; for a matrix, over its rows and its columns.
    number: a subscript, which tells it from others of the same letter.
    symmetric: said of a matrix that is held as a vector, whose index is a `Grid`.
    """

    letter: Formula
    size: int = 1
    value: Any = None
    index: str = "k"
    number: str = ""
    symmetric: bool = False

    @functools.cached_property
    def name(self) -> Formula:
        return self.entry("")

    def entry(self, index: str) -> Formula:
        below = ",".join(filter(None, [self.number, index]))
        if not below:
            return self.letter
        text = self.number.translate(SUBSCRIPTS) + subscript(index).text
        letter = Formula("@", "{@}").of(self.letter) if "_" in self.letter.latex else self.letter
        whole = letter + Formula(text, f"_{below}" if len(below) == 1 else f"_{{{below}}}")
        return Formula(whole.text, re.sub(r"\^\*\}(_.+)", r"^*\1}", whole.latex))  # under the star


class Acts(enum.Enum):
    ON_ENTRIES = enum.auto()
    ON_BLOCKS = enum.auto()  # one number for each block, which CVXPY gets as a row of a matrix
    ON_WHOLE = enum.auto()
    TO_NUMBER = enum.auto()


@dataclass(frozen=True)
class Operation:
    """How it is written, beside how NumPy and CVXPY compute it.

    text, latex: templates, in which @0 is the first argument as it stands, #0 has brackets if it is
        a sum, and $0 has them unless it is a single symbol or call. @* is all but the first.
    below: a template for a denominator, which shares its line with the term's factor.
    even: it depends only on the sizes of the entries of its first argument, and rises with them.
    rising: it is a number that rises with its matrix, in the semidefinite order.
    bounded: `cvxpy` gives a new variable, and constraints that keep it on the safe side of the
        value. That is exact in a convex problem.
    adjoint: for a linear map, (m, *args) ↦ pairs of an argument and what m passes back to it.
    """

    text: str
    latex: str
    numpy: Any = field(default=None, compare=False)
    cvxpy: Any = field(default=None, compare=False)
    acts: Acts = Acts.ON_ENTRIES
    level: int = CLOSED
    below: tuple[str, str] | None = None
    even: bool = False
    rising: bool = False
    bounded: bool = False
    power: float | None = None  # a, where it is ‖@0‖ₐ^a divided by @1^(a − 1)
    # For a power or a norm: what makes one with any exponent, and its own.
    family: tuple[Callable[[float], Operation], float] | None = field(default=None, compare=False)
    binds: Symbol | None = None  # it takes the value of each argument in turn, as steps do
    varies: Symbol | None = None  # `numpy` gets the first argument as a function of it, as Σᵢ does
    atom: Atom | None = None  # where it is a term of the primal, which its `facts` then define
    facts: Any = field(default=None, compare=False)
    index: str = ""  # the letter that runs over the result of an operation on whole vectors
    adjoint: Any = field(default=None, compare=False)
    tidied: Any = field(default=None, compare=False)  # makes a call with its factors in front

    def __call__(self, *given: Expr | float, groups: Groups | None = None, size: int = 0) -> Call:
        """size: of the result, where an operation on whole vectors changes it."""
        args = tuple(map(as_expr, given))
        if self.acts is Acts.ON_BLOCKS:
            groups = groups if groups and groups != (tuple(range(args[0].size)),) else None
            return Call(self, args, len(groups) if groups else 1, groups)
        if self.acts is Acts.TO_NUMBER:
            return Call(self, args, 1)
        own = size if self.acts is Acts.ON_WHOLE else 0
        return Call(self, args, own or max(arg.size for arg in args))

    def __hash__(self) -> int:
        return hash(self.text)


@dataclass(frozen=True)
class Call(Expr):
    """With `groups`, the operation is applied to each block of the first argument."""

    op: Operation
    args: tuple[Expr, ...]
    size: int
    groups: Groups | None = None

    def __post_init__(self) -> None:
        vars(self).update(_hash=hash((self.op, self.args)))

    def __hash__(self) -> int:
        return vars(self)["_hash"]

    @functools.cached_property
    def definition(self) -> Expr | None:
        """An atom's value in plain operations. It is what is printed, and what is computed."""
        return self.op.facts and self.op.facts.value_of(self)


@dataclass(frozen=True)
class Sum(Expr):
    terms: tuple[tuple[Factor, Expr], ...]

    def __post_init__(self) -> None:
        size = max((node.size for _, node in self.terms), default=1)
        vars(self).update(size=size, _hash=hash(self.terms))

    def __hash__(self) -> int:
        return vars(self)["_hash"]


class Relation(NamedTuple):
    left: Expr
    sign: str  # ≤, ≥, <, >, =, ≠, or ⪰ between square matrices
    right: Expr

    @property
    def excess(self) -> Expr:
        """What must be at most 0, or be 0."""
        return self.left - self.right if self.sign in "≤<" else self.right - self.left

    def mapped(self, change: Callable[[Expr], Expr]) -> Relation:
        return Relation(change(self.left), self.sign, change(self.right))


_UNIT = Factor()
ONE = Symbol(Formula("1", "1"), value=1.0)
ZERO = Sum(())
TIMES = Operation("#0∘#1", r"#0 \circ #1", operator.mul, cp.multiply, level=PRODUCT)
OVER = Operation("@0/@1", r"\frac{@0}{@1}", operator.truediv, operator.truediv)


def flat(x: Any) -> Any:
    return cp.reshape(x, (x.size,), order="C")


MATMUL = Operation(
    "#0#1",
    "#0 #1",
    lambda A, x: A @ (x if np.ndim(x) else [x]),
    lambda A, x: A @ flat(x),
    Acts.ON_WHOLE,
    level=PRODUCT,
)


@functools.cache
def raised(q: float) -> Operation:
    """To the power q. Only a square takes negative numbers in CVXPY."""
    computed = lambda x: np.power(x, q), functools.partial(cp.power, p=q, approx=takes_few_cones(q))
    if q == 0.5:
        return Operation("√$0", r"\sqrt{@0}", *computed, family=(raised, q))
    text, latex = "$0" + exponent(q).text, "{$0}" + exponent(q).latex
    return Operation(text, latex, *computed, level=PRODUCT, even=q == 2, family=(raised, q))


def takes_few_cones(q: float) -> bool:
    """Whether a few second-order cones give the power exactly. Solvers do better on those."""
    fraction = as_fraction(q)
    return fraction is not None and max(map(abs, fraction.as_integer_ratio())) <= MOST_CONES


def group_index(groups: Groups | None) -> str:
    return getattr(groups, "letter", "g") if groups else ""


def subscript(index: str) -> Formula:
    text = index.translate(SUBSCRIPTS) if index in "ijkm" else f"_{index}"
    return Formula(text, f"_{{{index}}}" if len(index) > 1 else f"_{index}" * bool(index))


def as_expr(value: Expr | Factor | float) -> Expr:
    return value if isinstance(value, Expr) else ONE * value


def parameter(symbol: Symbol) -> Expr:
    """A named number, which joins the factor of whatever it multiplies."""
    return ONE * Factor(1.0, ((symbol, 1),))


def name_of(expr: Expr) -> str:
    """Of a symbol, or of a named number."""
    factor, node = factored(expr)
    symbol = factor.powers[0][0] if factor.powers else node
    assert isinstance(symbol, Symbol)
    return symbol.name.text


def as_factor(expr: Expr) -> Factor | None:
    """The factor that it is, if it is no more than that."""
    parts = terms(expr)
    return parts[0][0] if len(parts) == 1 and parts[0][1] is ONE else None


def as_number(expr: Expr) -> float | None:
    if factor := as_factor(expr):
        return None if factor.powers else factor.number
    return None if terms(expr) else 0.0


def terms(expr: Expr) -> tuple[tuple[Factor, Expr], ...]:
    return expr.terms if isinstance(expr, Sum) else ((_UNIT, expr),)


def factored(expr: Expr) -> tuple[Factor, Expr]:
    """k and e with expr = k·e, where k is 1 for a sum of several terms."""
    return terms(expr)[0] if len(terms(expr)) == 1 else (_UNIT, expr)


def summed(parts: Iterable[tuple[Factor, Expr]]) -> Expr:
    """Like terms are added up, and those that cancel are left out."""
    like: dict[tuple[Any, Expr], list[float]] = {}
    for outer, part in parts:
        for inner, node in terms(part):
            factor = outer if inner is _UNIT else inner if outer is _UNIT else outer * inner
            like.setdefault((factor.powers, node), []).append(factor.number)
    kept = tuple(
        (Factor(sum(numbers), powers), node)
        for (powers, node), numbers in like.items()
        if abs(sum(numbers)) > (SAME_NUMBER * max(map(abs, numbers)) if len(numbers) > 1 else 0)
    )
    return kept[0][1] if len(kept) == 1 and kept[0][0] == _UNIT else Sum(kept)


def added(parts: Iterable[Expr]) -> Expr:
    return summed((_UNIT, part) for part in parts)


def times(left: Expr, right: Expr) -> Expr:
    """The product, entry by entry, with every factor brought to the front."""
    if not (terms(left) and terms(right)):
        return ZERO
    (k, a), (m, b) = factored(left), factored(right)
    if a is ONE or b is ONE:
        return (b if a is ONE else a) * (k * m)
    for one, other in (a, b), (b, a):
        if isinstance(one, Call) and one.op == OVER and one.args[0] is ONE:
            return over(other, one.args[1]) * (k * m)
    return (TIMES(b, a) if b.size < a.size else TIMES(a, b)) * (k * m)


def over(top: Expr, bottom: Expr) -> Expr:
    (k, a), (m, b) = factored(top), factored(bottom)
    if isinstance(a, Call) and a.op == OVER and b is not ONE:
        b, a = TIMES(a.args[1], b), a.args[0]
    return (a if b is ONE else OVER(a, b)) * (k * m**-1)


def matmul(matrix: Expr, vector: Expr) -> Expr:
    (k, A), (m, x) = factored(matrix), factored(vector)
    return MATMUL(A, x, size=A.size) * (k * m)


def nodes(*roots: Expr | Relation) -> Iterator[Expr]:
    """Every node, each before its parts."""
    for root in roots:
        if isinstance(root, Relation):
            yield from nodes(root.left, root.right)
            continue
        yield root
        if isinstance(root, Call):
            yield from nodes(*root.args)
        elif isinstance(root, Sum):
            yield from nodes(*(node for _, node in root.terms))


def variables(*roots: Expr | Relation) -> list[Symbol]:
    found = (node for node in nodes(*roots) if isinstance(node, Symbol) and node.value is None)
    return list(dict.fromkeys(found))


def groups_in(expr: Expr) -> Groups | None:
    """The first groups that any part of it runs over."""
    return next(
        (node.groups for node in nodes(expr) if isinstance(node, Call) and node.groups), None
    )


def rebuilt(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """With the change made to every node, from the leaves up."""
    if isinstance(expr, Sum):
        expr = summed((factor, rebuilt(node, change)) for factor, node in expr.terms)
    elif isinstance(expr, Call):
        expr = dataclasses.replace(expr, args=tuple(rebuilt(arg, change) for arg in expr.args))
    return change(expr)
