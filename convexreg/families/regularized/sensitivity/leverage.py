"""The hat matrix at each fit of a path: its trace, and what its diagonal says of leaving a row out.

With Z = [X 1], let K = Z(Hessian on the face)⁻¹Zᵀ, and let ℓ′ and ℓ″ be the loss's derivatives in
η. Row i has the leverage hᵢ = Kᵢᵢℓ″ᵢ. One Newton step without that row moves ηᵢ by Kᵢᵢℓ′ᵢ/(1 − hᵢ),
which for ridge is exact. Rad and Maleki (2020), "A scalable estimate of the out-of-sample
prediction error via approximate leave-one-out cross-validation".
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from convexreg.composite.null_space import MAX_MIXED
from convexreg.composite.sensitivity import GRAM_RCOND
from convexreg.core.arrays import Array, dense
from convexreg.families.regularized.sensitivity.linearization import (
    MAX_ENTRIES,
    Linearization,
    Linearizer,
    Point,
)


class HeldOut(NamedTuple):
    """A row for each fit, and a column for each row of the data."""

    eta: Array  # as predicted from the other rows
    leverage: Array  # NaN where the fit's face is not known
    exact: Array  # for each fit, whether refitting would give the same


def degrees_of_freedom(of: Linearizer, points: Point) -> Array:
    found, each = np.empty(len(points.x)), None
    for k, leverage in enumerate(_by_updates(of, points)):
        if leverage is None:
            each = each or points.each()
            found[k] = of.at(each[k]).degrees_of_freedom()
        else:  # without a ridge term it is a rank
            total = leverage.sum() if of.terms.l2 else np.rint(leverage.sum())
            found[k] = total - (of.terms.fitted - of.data.p)
    return found


@np.errstate(divide="ignore", invalid="ignore")
def held_out(of: Linearizer, points: Point, factors: Array | None = None) -> HeldOut:
    """With `factors`, each row is left out of a ridge whose λ and λ₂ are so many times as large."""
    eta, each = points.x @ of.design.T, None
    exact = (points.limit == np.inf) & of.is_ridge & of.model.loss.is_squared
    found = HeldOut(eta, np.empty(eta.shape), exact)
    for k, leverage in enumerate(_by_updates(of, points)):
        if leverage is None:
            each = each or points.each()
            found.eta[k], found.leverage[k] = _newton_step(of.at(each[k]), factors)
        else:
            found.eta[k] = of.data.y - (of.data.y - found.eta[k]) / (1 - leverage)
            found.leverage[k] = leverage
    return found


def _newton_step(fit: Linearization, factors: Array | None) -> tuple[Array, Array]:
    if not fit.known:
        return fit.eta, np.full(len(fit.eta), np.nan)
    system, eta, slopes, (rows, squares) = fit.system, fit.eta, fit.slopes, fit.row_coordinates
    if factors is not None and fit.ridge:
        compliance = system.scaled(factors[:, None] * system.scale).compliance(rows.shape[1])
        shift = (factors - 1) * ((rows * compliance) @ (slopes @ rows))
        eta, slopes = eta + shift, slopes + fit.curvature * shift
        influence = np.einsum("ij,ij->i", squares, compliance)
    else:
        influence = squares @ system.compliance(rows.shape[1])
    if fit.normal is not None:
        v = system.solve(fit.normal)
        influence = influence - (fit.image @ v) ** 2 / (fit.normal @ v)
    leverage = influence * fit.curvature
    return eta + influence * slopes / (1 - leverage), leverage


def _by_updates(of: Linearizer, points: Point) -> Iterator[Array | None]:
    """The leverages along a lasso's path, or None at a fit that needs a system of its own.

    There the system changes only by the columns that enter or leave. So one QR factorization grows
    with the path, and after a column leaves, it is made again from that column on. Those that stay
    longest are put first.
    """
    powers, count = of.powers, len(points.x)
    plain = powers and not (powers.l2 or powers.lq or of.is_ridge) and of.model.loss.is_squared
    if not plain or np.isfinite(points.limit).any() or of.is_a_signal:
        yield from [None] * count
        return
    free, sure = of.supports(points)
    rows, widest = of.data.rows, int(free.sum(axis=1, where=sure[:, None]).max())
    widest = min(widest, MAX_MIXED, MAX_ENTRIES // rows)
    roots = np.sqrt(of.loss.second_derivatives(np.zeros(rows)))[:, None]
    ridge = np.zeros(free.shape[1])
    ridge[: of.data.p] = np.sqrt(2 * of.model.l2)
    Q = np.zeros((rows + widest * bool(of.terms.l2), widest), order="F")
    order, leverage = np.zeros(0, dtype=int), np.zeros(rows)
    for k in range(count):
        if not sure[k] or np.count_nonzero(free[k]) > widest:
            yield None
            continue
        if not (stay := free[k, order]).all():
            order = order[: stay.argmin()]
            leverage = _row_squares(Q[:rows, : len(order)])
        entering = free[k].copy()
        entering[order] = False
        if len(new := np.flatnonzero(entering)):
            new = new[np.argsort(-np.cumprod(free[k:, new], axis=0).sum(axis=0), kind="stable")]
            start, stop = len(order), len(order) + len(new)
            block = np.zeros((len(Q), len(new)), order="F")
            block[:rows] = dense(of.design[:, new]) * roots
            if of.terms.l2:
                block[rows + np.arange(start, stop), np.arange(len(new))] = ridge[new]
            squares = _row_squares(block.T)
            block -= Q[:, :start] @ (Q[:, :start].T @ block)
            factor, failed = linalg.lapack.dpotrf(block.T @ block)
            if failed or np.any(factor.diagonal() ** 2 <= GRAM_RCOND * squares):
                yield None
                continue
            Q[:, start:stop] = linalg.blas.dtrsm(1.0, factor, block, side=1)
            order, leverage = np.append(order, new), leverage + _row_squares(Q[:rows, start:stop])
        yield leverage


def _row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)
