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
    """Each has a first axis for the fits."""

    eta: Array  # of each row, as predicted from the other rows
    leverage: Array  # of each entry of η. NaN where the fit's face is not known
    smooth: Array  # whether the problem has no kink or constraint, which a refit could cross
    exact: Array  # whether refitting would give the same


def degrees_of_freedom(of: Linearizer, points: Point) -> Array:
    found = np.empty(len(points.x))
    for k, leverage in enumerate(_by_updates(of, points)):
        if leverage is None:
            found[k] = of.at(points.at(k)).degrees_of_freedom()
        else:  # without a ridge term it is a rank
            found[k] = (leverage.sum() if of.terms.l2 else np.rint(leverage.sum())) - of.intercepts
    return found


@np.errstate(divide="ignore", invalid="ignore")
def held_out(of: Linearizer, points: Point, factors: Array | None = None) -> HeldOut:
    """With `factors`, each row is left out of a ridge whose λ and λ₂ are so many times as large."""
    etas, y = points.x @ of.design.T, of.data.y.ravel()
    leverages, is_ridge = np.empty(etas.shape), _is_ridge(of)
    for k, leverage in enumerate(_by_updates(of, points)):
        fit = of.at(points.at(k))
        if leverage is None and fit.ridge_weight and fit.normal is None:
            etas[k], leverage = _of_ridge(fit, etas[k], factors if is_ridge else None)
        if leverage is None:
            etas[k], leverages[k] = _newton_step(fit)
        else:  # the same step, under the squared loss
            etas[k], leverages[k] = y - (y - etas[k]) / (1 - leverage), leverage
    shape = len(etas), *of.data.y.shape
    smooth = np.full(len(etas), not of.terms.sides and all(t.atom.smooth for t in of.terms.penalty))
    exact = (points.limit == np.inf) & is_ridge
    return HeldOut(etas.reshape(shape), leverages.reshape(shape), smooth, exact)


def _is_ridge(of: Linearizer) -> bool:
    return bool(of.is_elastic_net and of.powers and not np.any(of.powers.l1))


def _of_ridge(fit: Linearization, eta: Array, factors: Array | None) -> tuple[Array, Array]:
    """η and the leverage of each row, in the fit to all the rows at that row's own factor."""
    (rows, squares), system, curvature = fit.row_coordinates, fit.system, fit.of.at_zero.diagonal
    if factors is None:
        return eta, curvature * (squares @ system.compliance(rows.shape[1]))
    factors = np.repeat(factors, fit.of.responses)
    compliance = system.scaled(factors[:, None] * system.scale).compliance(rows.shape[1])
    shift = (factors - 1) * ((rows * compliance) @ (fit.expansion.slopes @ rows))
    return eta + shift, curvature * np.einsum("ij,ij->i", squares, compliance)


def _newton_step(fit: Linearization) -> tuple[Array, Array]:
    """With k responses, each Kᵢᵢ and ℓ″ᵢ is a k × k matrix."""
    loss, k = fit.expansion, fit.of.responses
    if not fit.known:
        return loss.eta, np.full(len(loss.eta), np.nan)
    rows = fit.row_coordinates[0].reshape(fit.of.data.rows, k, -1)
    influence = np.einsum("iar,r,ibr->iab", rows, fit.system.compliance(rows.shape[2]), rows)
    if fit.normal is not None:
        moved = (fit.image @ (v := fit.system.solve(fit.normal))).reshape(-1, k, 1)
        influence -= moved * moved.mT / (fit.normal @ v)
    leverage, pull = influence @ loss.blocks(), influence @ loss.slopes.reshape(-1, k, 1)
    rest = np.eye(k) - leverage
    step = pull / rest if k == 1 else np.linalg.pinv(rest) @ pull
    return loss.eta + step.ravel(), np.einsum("iaa->ia", leverage).ravel()


def _by_updates(of: Linearizer, points: Point) -> Iterator[Array | None]:
    """The leverages along a lasso's path, or None at a fit that needs a system of its own.

    There the system changes only by the columns that enter or leave. So one QR factorization grows
    with the path, and after a column leaves, it is made again from that column on. Those that stay
    longest are put first.
    """
    powers, count = of.powers, len(points.x)
    plain = (
        powers
        and np.any(powers.l1)
        and not np.any(powers.l2 + powers.lq)
        and of.model.loss.is_squared
    )
    if not plain or np.isfinite(points.limit).any() or of.is_a_signal:
        yield from [None] * count
        return
    free, sure = of.supports(points)
    rows, widest = len(of.u), int(free.sum(axis=1, where=sure[:, None]).max())
    widest = min(widest, MAX_MIXED, MAX_ENTRIES // rows)
    roots = np.sqrt(of.at_zero.diagonal)[:, None]
    ridge = np.sqrt(2 * np.r_[of.l2, np.zeros(free.shape[1] - of.p)])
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
