"""A user's penalty as a `Composite`.

The user's function is called anew each time, since it may read a parameter that has changed.
Only the reading is remembered, under a fingerprint of what the function returned.
"""

import functools
from dataclasses import dataclass, field
from typing import NoReturn

import cvxpy as cp

from convexreg.atoms.base import Atom
from convexreg.composite import AffineMap, Composite, Term, operations
from convexreg.composite.nonconvex import NonConvex
from convexreg.core.arrays import Array
from convexreg.cvx.adoption import Argument
from convexreg.cvx.fingerprint import fingerprint
from convexreg.cvx.reader import Reading, UnreadableError, read

REMEMBERED = 32  # penalties, for each way of making one


class Read(Composite):
    """A function of functions has variables in its terms, but the reading gives its value."""

    def __init__(self, reading: Reading, p: int) -> None:
        super().__init__(reading.composite.terms, reading.composite.size, p)
        self.reading, self.explicit = reading, not (reading.own or reading.graph.conditions)

    def value(self, w: Array) -> float:
        w = w.ravel()
        if self.explicit:
            return self.reading.value(w)
        if self.entrywise:
            return float(self.entrywise.value(w[:, None]).sum())
        return operations.value(self, w)

    def subgradient(self, w: Array) -> Array:
        if w.ndim > 1:
            return self.subgradient(w.ravel()).reshape(w.shape)
        if self.explicit:
            return self.reading.subgradient(w)
        if self.entrywise:
            return self.entrywise.subgradient(w[:, None])[:, 0]
        return operations.subgradient(self, w)

    def variables(self, x: Array) -> list[tuple[str, Array]]:
        return self.reading.variables(x)


class Unread(Atom):
    """Stands for an expression that only CVXPY can solve. Any use of it raises the reason."""

    opaque = True

    def __init__(self, atom: str, reason: str) -> None:
        self.atom, self.reason = atom, reason

    def refuse(self, v: Array | None = None, t: Array | None = None) -> NoReturn:
        raise UnreadableError(self.atom, self.reason)

    value = subgradient = prox = refuse

    def on(self, p: int) -> Composite:
        """With a variable of its own, so that it shows no structure in w."""
        return Composite([Term(self, AffineMap.constant(0.0))], p + 1, p)


@dataclass(frozen=True)
class _Returned:
    fingerprint: str
    roots: list = field(compare=False)  # w, the expression, then its constraints


def terms_of(w: cp.Variable, expression: cp.Expression, constraints: list) -> Composite:
    roots = [w, expression, *constraints]
    return _read(_Returned(fingerprint(*roots), roots))


@functools.lru_cache(REMEMBERED)
def _read(returned: _Returned) -> Composite:
    w, *roots = returned.roots
    try:
        expression, *constraints = Argument(w, "w").copies(roots)
        return Read(read(w, expression, constraints), w.size)
    except UnreadableError as refusal:
        return Unread(refusal.atom, refusal.reason).on(w.size)
    except ValueError as error:  # CVXPY cannot take it either, and a solve will say so
        return Unread("The expression", str(error)).on(w.size)


def nonconvex_terms(
    w: cp.Variable, expression: cp.Expression, constraints: list, doubting: bool = False
) -> NonConvex:
    """Raises ValueError for an expression of no known form, and if `doubting`, for a convex one."""
    roots = [w, expression, *constraints]
    return _read_nonconvex(_Returned(fingerprint(*roots), roots), doubting)


@functools.lru_cache(REMEMBERED)
def _read_nonconvex(returned: _Returned, doubting: bool) -> NonConvex:
    from convexreg.cvx.concave.reading import read_nonconvex  # it loads SymPy

    w, *roots = returned.roots
    expression, *constraints = Argument(w, "w").copies(roots)
    found = read_nonconvex(w, expression, constraints, doubting)
    return NonConvex(w.shape, found.separable, found)
