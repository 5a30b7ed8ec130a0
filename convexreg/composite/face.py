"""How a sum of terms resists small moves δ away from a solution.

A term at a kink, or a constraint that binds, holds some directions fixed. Those that are left are
the active face, on which the terms are smooth. The solution x minimizes a smooth loss plus the
terms, so it is a fixed point of the proximal step from x, and that step tests a guessed face.

Functions of one number show their kinks in x itself. Any other needs its dual point too, which
solving for the step gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import Scalar
from convexreg.atoms.square import Square
from convexreg.composite import lagrangian
from convexreg.composite.envelope import Envelope
from convexreg.composite.null_space import null_space, product
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.composite.tangent import slopes_beside
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import Array, Matrix
from convexreg.core.tolerances import DEFAULT_TOL, SAME_POINT

# A dual point is drawn in by this share, so that a zero that is about to leave still counts as one.
DUAL_MARGIN = 1e-8
# A prox that is found by differences leaves about a tenth of this at a kink.
FIXED = 1e-6
# The rounding of an eigenvalue, relative to the largest in its block.
ZERO_EIGENVALUE = 1e-12
# Of an argument's typical size: how near it is to its kink after a polish, and at most without one.
POLISHED, UNPOLISHED = 1e-14, 1e-6
# The shares of a step at which to look for the first kinks that it crosses.
SHARES = np.logspace(-12, 0, 13)
MAX_GUESSES = 30
# A guess of the duals comes from a prox with so much shorter a step, and must balance this well.
STIFF, BALANCED = 1e4, 1e-6
TIE = 1e-9  # how near its bound a subgradient's entry must be to count as on it
# A proximal step that moves the fit by more than this share did not start from a solution.
NEAR = 100 * SAME_POINT


class LossModel(NamedTuple):
    """What a face needs to know of the smooth loss, which sees the first entries of x, called w."""

    w: Array
    gradient: Array
    metric: Array  # its second derivative in each wⱼ, all positive
    reach: float  # the typical length of √metric·w


class Face(NamedTuple):
    """The moves δ = Nv with Cδ = 0, along which the terms grow by gᵀδ + ½‖Rδ‖².

    All three matrices are sparse.
    """

    x: Array  # w, and the terms' own variables
    gradient: Array  # g
    basis: Matrix  # N, from the kinks that lie along rows of the terms' matrices
    fixed: Matrix  # C: the other kinks. Its rows come from eigenvectors, and so are inexact
    hessian_root: Matrix  # R
    units: Array  # for each variable, a move that the terms take to be as large as the others
    sizes: Array  # for each variable, a move that is worth about 1 to the loss


@np.errstate(all="ignore")
def face_at(terms: Sequence[Term], size: int, loss: LossModel) -> Face | None:
    """None if w is too far from a solution to tell."""
    entrywise = size == len(loss.w) and all(isinstance(term.atom, Scalar) for term in terms)
    return (entrywise and _from_arguments(terms, loss)) or _from_duals(terms, size, loss)


def _from_arguments(terms: Sequence[Term], loss: LossModel) -> Face | None:
    """Starts from the kinks that w is on, and adds those that the step runs into at once."""
    w, sizes = loss.w, 1 / np.sqrt(loss.metric)
    entries = _Entries(terms, w)
    typical = abs(entries.matrix) @ np.maximum(np.abs(w), np.max(np.abs(w) / sizes) * sizes)
    near = POLISHED * typical
    for _ in range(MAX_GUESSES):
        held, slopes, second_derivatives = entries.shape_within(near)
        if not np.isfinite(slopes).all():
            return None
        basis = null_space(entries.matrix[held])
        roots = sparse.csr_array(
            entries.matrix[second_derivatives > 0]
            * np.sqrt(second_derivatives[second_derivatives > 0, None])
        )
        gradient = slopes @ entries.matrix
        step = _step(basis, roots, loss.metric, loss.gradient + gradient)
        moves = np.abs(entries.matrix @ step)
        if np.all(entries.shape_within(np.maximum(near, moves))[0] <= held):
            if not np.linalg.norm(step / sizes) <= NEAR * loss.reach:
                return None
            return Face(w, gradient, basis, roots[:0], roots, np.ones(len(w)), sizes)
        wider = (np.clip(share * moves, near, UNPOLISHED * typical) for share in SHARES)
        found = next((each for each in wider if np.any(entries.shape_within(each)[0] > held)), None)
        if found is None:
            return None
        near = found
    return None


class _Entries:
    """The arguments of functions of one number, one after another."""

    def __init__(self, terms: Sequence[Term], w: Array) -> None:
        self.terms, self.arguments = terms, [term.argument(w) for term in terms]
        maps = [*(term.map for term in terms), AffineMap(sparse.csr_array((0, len(w))))]
        self.matrix = AffineMap.stacked(maps).matrix
        self._ends = np.cumsum([term.map.rows for term in terms], dtype=int)

    def shape_within(self, near: Array) -> tuple[Array, Array, Array]:
        """Which are so near a kink, and the first and second derivatives of the others."""
        parts = [np.zeros((3, 0))]
        for term, at, window in zip(
            self.terms, self.arguments, np.split(near[:, None], self._ends), strict=False
        ):
            assert isinstance(term.atom, Scalar)
            at = np.where((np.abs(at) <= window) & (not term.atom.smooth), 0.0, at)
            left, right = slopes_beside(term, at, window)
            parts.append(term.weight * np.hstack([left, right, term.atom.second_derivative(at)]).T)
        left, right, second_derivatives = np.hstack(parts)
        held = (left < right) | (second_derivatives == np.inf)
        return held, np.where(held, 0.0, left), np.where(held, 0.0, second_derivatives)


def _step(basis: Matrix, hessian_root: Matrix, metric: Array, gradient: Array) -> Array:
    """Newton's, within the face, with the metric standing for the loss's Hessian."""
    if not basis.shape[1]:
        return np.zeros(len(metric))
    root = product(sparse.vstack([sparse.diags_array(np.sqrt(metric)), hessian_root], "csr"), basis)
    return -basis @ np.atleast_1d(spsolve(sparse.csc_array(root.T @ root), gradient @ basis))


def proximal_problem(terms: Sequence[Term], size: int, loss: LossModel) -> Composite:
    """The terms, with the loss replaced by its tangent and ½‖δ‖² in its metric."""
    roots = np.sqrt(loss.metric)
    distance = AffineMap(sparse.diags_array(roots), loss.gradient / roots - roots * loss.w)
    return Composite([Term(Square(), distance, 0.5), *terms], size)


def _from_duals(terms: Sequence[Term], size: int, loss: LossModel) -> Face | None:
    """By the derivative of each term's prox.

    An eigenvalue μ = 0 fixes its direction, and any other curves it by (1 − μ)/μt.
    """
    p, roots = len(loss.w), np.sqrt(loss.metric)
    problem = proximal_problem(terms, size, loss)
    scales = Scales.of(problem)
    point = proximal_step(problem, scales, loss)
    moved = np.linalg.norm(roots * (point.x[:p] - loss.w))
    if not moved <= (NEAR if point.stationary else DEFAULT_TOL) * loss.reach and loss.reach:
        return None
    exact, fixed, hessian_root = ([sparse.csr_array((0, size))] for _ in range(3))
    gradient = np.zeros(size)
    for term, z in zip(terms, point.duals[1:], strict=True):
        gradient += term.map.transposed_times(z.ravel(), size)
        envelope = Envelope(term, scales)
        curvature = envelope.curvature(
            envelope.start(term.argument(point.x), (1 - DUAL_MARGIN) * z)
        )
        values, directions = eigenpairs(curvature)
        lengths = np.sqrt(np.broadcast_to(envelope.steps, term.shape)).reshape(-1, 1)
        matrix = sparse.csr_array(term.map.widened(size).matrix)
        rows = directions @ sparse.csr_array(matrix / lengths)
        if not term.atom.smooth:  # the values are 1 − μ
            held, alone = values >= 1 - FIXED, np.diff(directions.indptr) == 1
            exact.append(rows[held & alone])
            fixed.append(rows[held & ~alone])
            values = np.where(
                held | (values < ZERO_EIGENVALUE), 0, values / np.maximum(1 - values, FIXED)
            )
        hessian_root.append(rows[values > 0] * np.sqrt(values[values > 0, None]))
    own, usual = scales.variables[p:], scales.variables[:p]
    return Face(
        point.x,
        gradient,
        null_space(sparse.vstack(exact, "csr")),
        sparse.vstack(fixed, "csr"),
        sparse.vstack(hessian_root, "csr"),
        np.r_[np.ones(p), own / np.median(usual)],
        np.r_[1 / roots, own * np.median(1 / roots / usual)],
    )


def proximal_step(problem: Composite, scales: Scales, loss: LossModel) -> PrimalDual:
    """With its duals. Where terms read separate variables, the gradient shows their duals.

    Each term in turn takes what it can of the gradient that is left, the simplest first. If that
    balances at w, nothing is left to solve. Otherwise it is a good start.
    """
    x, left = np.zeros((2, problem.size))
    x[: len(loss.w)], left[: len(loss.w)], stays = loss.w, -loss.gradient, True
    sizes = np.r_[1 / np.sqrt(loss.metric), np.zeros(problem.size - len(loss.w))]
    duals = [
        (loss.gradient * sizes[: len(loss.w)])[:, None],
        *[np.zeros(0)] * len(problem.terms[1:]),
    ]
    turns = sorted(
        enumerate(problem.terms[1:], 1), key=lambda e: (not e[1].atom.smooth, e[1].width)
    )
    for k, term in turns:
        envelope, at = Envelope(term, scales).stiffened(STIFF), term.argument(x)
        wanted = np.zeros(term.map.rows)
        rows, columns, entries = term.map.single_entries
        wanted[rows] = left[columns] / entries
        u, duals[k] = envelope.pair(envelope.start(at, wanted.reshape(term.shape)))
        left -= term.map.transposed_times(duals[k].ravel(), problem.size)
        stays &= bool(np.abs(u - at).max() <= BALANCED * scales.arguments(term).max())
    if (
        stays
        and problem.size == len(loss.w)
        and np.linalg.norm(left * sizes) <= BALANCED * loss.reach
    ):
        return PrimalDual(x, duals, stationary=True)
    *_, last = lagrangian.iterates(problem, start=PrimalDual(x, duals))
    return last


def eigenpairs(curvature: Curvature) -> tuple[Array, Matrix]:
    """The eigenvalues of all the blocks, and a sparse row for each eigenvector."""
    width, values = curvature.diagonal.shape[1], curvature.diagonal.ravel().copy()
    mixed = np.any((curvature.strengths != 0)[:, :, None] & (curvature.vectors != 0), axis=1)
    alone = np.flatnonzero(~mixed.ravel())
    rows, columns, entries = [alone], [alone], [np.ones(len(alone))]
    for block in np.flatnonzero(mixed.any(axis=1)):
        places = block * width + np.flatnonzero(mixed[block])
        vectors = curvature.vectors[block][:, mixed[block]]
        matrix = np.diag(values[places]) + (vectors.T * curvature.strengths[block]) @ vectors
        found, basis = np.linalg.eigh(matrix)
        values[places] = np.where(found > ZERO_EIGENVALUE * found.max(), found, 0)
        rows.append(np.repeat(places, len(places)))
        columns.append(np.tile(places, len(places)))
        entries.append(basis.T.ravel())
    positions = np.concatenate(rows), np.concatenate(columns)
    return values, sparse.csr_array((np.concatenate(entries), positions), (len(values),) * 2)


def flat_directions(penalty: Composite, w: Array, g: Array) -> tuple[Matrix, Matrix]:
    """Those along which P keeps its subgradient g at w, for a P with `powers` or a `box_weight`.

    They are the columns of two matrices: first those that go both ways, then those that go one way.
    """
    if powers := penalty.powers:
        straight = powers.l2 + powers.lq == 0
        free, tied = (w != 0) | (powers.l1 == 0), np.abs(g) >= (1 - TIE) * powers.l1
        return _axes(free & straight), _axes(~free & tied & straight, np.sign(g))
    assert penalty.box_weight
    level, shares = np.abs(w).max(), np.abs(g) / penalty.box_weight
    at_level = np.abs(w) >= (1 - TIE) * level
    pressing = at_level & (shares > TIE)
    outward = sparse.csc_array(np.where(pressing, np.sign(g), 0)[:, None])
    if not level:
        return _axes(np.zeros_like(pressing)), outward[:, : int(shares.sum() > 1 - TIE)]
    touching = at_level & ~pressing
    outward = outward + sparse.csc_array((np.sign(w) * touching)[:, None])
    return sparse.hstack([outward, _axes(~at_level)]), _axes(touching, -np.sign(w))


def _axes(chosen: Array, signs: float | Array = 1.0) -> Matrix:
    """The chosen coordinate directions, as columns."""
    rows = np.flatnonzero(chosen)
    entries = np.broadcast_to(signs, chosen.shape)[rows], rows, np.arange(len(rows) + 1)
    return sparse.csc_array(entries, shape=(len(chosen), len(rows)))
