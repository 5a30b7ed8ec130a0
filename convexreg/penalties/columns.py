"""What `standardize=` and `unpenalized=` make of a penalty: P(Dw), where D scales and selects."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Iterable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.concave import Separable
from convexreg.composite import AffineMap, Composite
from convexreg.core import arguments
from convexreg.core.arrays import Array, Shape
from convexreg.core.formula import Formula, Legend
from convexreg.cvx.terms import REMEMBERED
from convexreg.penalties.base import Built, Penalty


def of_dw(penalty: Penalty, meaning: str, legend: Legend | None) -> Formula:
    """P(Dw), where Dw has this meaning."""
    if legend is not None:
        legend.entries.append((Formula("P(w)", "P(w)"), penalty.written(legend)))
        legend.entries.append((Formula("Dw", "Dw"), Formula.words(meaning)))
    return Formula("P(Dw)", "P(Dw)")


def meaning_of_dw(standardized: bool, left_out: Iterable[Any] | None) -> str:
    scaled = "each coefficient times its column's standard deviation" if standardized else "w"
    if not (listed := list(left_out or ())):
        return scaled
    return f"{scaled}{',' * standardized} without the columns {reprlib.repr(listed)}"


class OnColumns(Penalty):
    """P(Dw), where Dw is (scales∘w)[columns]. Of a matrix W, D takes and scales the rows."""

    def __init__(self, penalty: Penalty, scales: Array, columns: Array) -> None:
        self.penalty, self.columns = penalty, columns
        self.scales = arguments.frozen_array("scales", scales, ndim=1)
        self.size, self.concave_power = len(scales), penalty.concave_power
        if not self.rescales:  # a prox says nothing of the same penalty in other units
            self.given_prox = penalty.given_prox

    @property
    def rescales(self) -> bool:
        return bool(np.any(self.scales != 1))

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """D."""
        return sparse.diags_array(self.scales, format="csr")[self.columns]

    def on_scaled_columns(self) -> Penalty:
        """As a function of scales∘w."""
        if len(self.columns) == self.size:
            return self.penalty
        return OnColumns(self.penalty, np.ones(len(self.scales)), self.columns)

    @property
    def built_in(self) -> bool:
        return self.penalty.built_in

    @property
    def convex(self) -> bool:
        return self.penalty.convex

    @property
    def pinned(self) -> Array:
        return self.columns[self.penalty.pinned]

    def without_pinned(self) -> Penalty:
        kept = np.delete(np.arange(len(self.scales)), self.pinned)
        columns = np.flatnonzero(np.isin(kept, self.columns))
        return OnColumns(self.penalty.without_pinned(), self.scales[kept], columns)

    def expression(self, w: cp.Expression) -> Built:
        return self.penalty.as_written(self.matrix @ w)

    def build(self, w: cp.Expression) -> Built:
        return self.penalty.build(self.matrix @ w)

    def concave_by_hand(self, p: int) -> Separable | None:
        inner = self.penalty.concave_by_hand(len(self.columns))
        return inner and inner.among(self.columns, p).in_units(self.scales)

    def at(self, p: Shape) -> Composite:
        if not self.convex:
            return self._nonconvex_at(p)
        rows, *responses = np.atleast_1d(p).tolist()
        self.check_size(rows)
        shape = (len(self.columns), *responses) if responses else len(self.columns)
        return _composed(self, self.penalty.at(shape))

    def pieces(self) -> list[Penalty]:
        return self._each(self.penalty.pieces())

    def summands(self) -> list[Penalty]:
        return self._each(self.penalty.summands())

    def _each(self, parts: list[Penalty]) -> list[Penalty]:
        same = self.penalty
        return [self if one is same else OnColumns(one, self.scales, self.columns) for one in parts]

    def written(self, legend: Legend | None) -> Formula:
        left_out = np.delete(np.arange(len(self.scales)), self.columns).tolist()
        return of_dw(self.penalty, meaning_of_dw(self.rescales, left_out), legend)


class _Composed(Composite):
    """Q(Dw), from the terms of Q. Its own variables follow w, as they did."""

    def __init__(self, inner: Composite, D: sparse.csr_array, keeps_prox: bool) -> None:
        self.inner, self.D = inner, D
        both = sparse.block_diag([D, sparse.eye_array(inner.size - inner.p)], format="csr")
        terms = [
            term.on(AffineMap(term.map.widened(inner.size).matrix @ both, term.map.offset))
            for term in inner.terms
        ]
        super().__init__(terms, both.shape[1], D.shape[1])
        self.explicit = inner.explicit
        if keeps_prox and inner.has_prox:
            self._given_prox = self._prox_of_some

    def _prox_of_some(self, v: Array, t: Any) -> Array:
        w, seen = np.array(v, dtype=float), self.D.indices
        w[seen] = self.inner.prox(w[seen], t[seen] if np.ndim(t) else t)
        return w

    def value(self, w: Array) -> float:
        return self.inner.value(self.D @ w.ravel())

    def subgradient(self, w: Array) -> Array:
        return (self.D.T @ self.inner.subgradient(self.D @ w.ravel())).reshape(w.shape)

    def variables(self, x: Array) -> list[tuple[str, Array]]:
        return self.inner.variables(np.r_[self.D @ x[: self.p], x[self.p :]])


@functools.lru_cache(REMEMBERED)
def _composed(penalty: OnColumns, inner: Composite) -> Composite:
    responses = sparse.eye_array(inner.p // len(penalty.columns))
    return _Composed(inner, sparse.kron(penalty.matrix, responses, "csr"), not penalty.rescales)
