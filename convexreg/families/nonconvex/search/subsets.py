"""Branch and bound at q = 0.

A node has columns that are in and columns that may still enter. Its convex relaxation lets all of
them enter for free, which is least squares. There is no big-M.

Furnival and Wilson (1974), "Regressions by leaps and bounds".
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from convexreg.core.arrays import EPS, Array
from convexreg.families.nonconvex.search.state import Search, WorkLimit

_WELL_POSED = 1e-8  # the least independent share of a column at which an inverse is trusted
_FEW_DEPENDENT = 10
_PATIENCE = 1000  # nodes; most searches end sooner, and so never wait for the compiler
_SQUARABLE = 1e4  # the largest condition number at which the Gram matrix keeps half its digits
_MASK_BITS = 62  # a subset is the bits of one integer


class _Node(NamedTuple):
    chosen: list[int]
    candidates: Array
    block: Array  # the target, then the candidates, each less what the chosen columns explain
    noise: Array  # of the candidates

    def child(self, index: int) -> _Node:
        """Candidate `index` enters, and those after it never will."""
        entering, rest = self.block[:, index + 1], self.block[:, : index + 1]
        shares = entering @ rest / (entering @ entering)
        return _Node(
            [*self.chosen, int(self.candidates[index])],
            self.candidates[:index],
            rest - entering[:, None] * shares,
            np.hypot(self.noise[:index], self.noise[index] * shares[1:]),
        )

    def keeping(self, indices: Array) -> _Node:
        block = self.block[:, np.concatenate([[0], indices + 1])]
        return _Node(self.chosen, self.candidates[indices], block, self.noise[indices])


def search_subsets(search: Search, work_limit: WorkLimit) -> None:
    problem = search.problem
    root = _Node([], np.arange(problem.size), np.c_[problem.t, problem.A], problem.noise)
    waiting = _expand(search, root)
    while waiting:
        bound, parent, index = waiting.pop()
        if bound > search.cutoff or search.fits_fully or not search.finished:
            search.prune(bound)
        elif work_limit.spend(_work_of_a_node(len(parent.block), index)):
            waiting += _expand(search, parent.child(index))
            if search.nodes == _PATIENCE and _finish_compiled(search, work_limit):
                return
        else:
            search.prune(bound)
            search.finished = False


def _finish_compiled(search: Search, work_limit: WorkLimit) -> bool:
    """Starts again with cheap nodes, if the columns are far from dependent. True if it ends."""
    problem, p = search.problem, search.problem.size
    if problem.rank < p or p > _MASK_BITS or (condition := np.linalg.cond(problem.A)) > _SQUARABLE:
        return False
    from convexreg.families.nonconvex.search.shortlist import shortlist

    whole = np.c_[problem.A, problem.t]
    stacked = np.vstack([np.linalg.inv(problem.A), problem.t])
    bordered = stacked @ stacked.T
    bordered[p, p] = 0
    margin, cost = 100 * p * EPS * condition**2, 0.02 * p
    limit = float(min(work_limit.microseconds / cost, work_limit.nodes))
    masks, values, nodes = shortlist(
        np.array([whole.T @ whole, bordered]),
        search.lam * problem.weight,
        min(problem.count(search.s), p),
        search.cutoff,
        margin,
        limit,
    )
    work_limit.spend(cost * nodes, nodes)
    search.nodes += nodes
    for mask in masks[np.isfinite(values)]:
        search.offer(problem.fit(np.flatnonzero(mask >> np.arange(p) & 1)))
    if nodes <= limit:  # a subset that lost its place on a full list is no better than the last
        search.prune(values.max() - margin)
    return nodes <= limit


def _work_of_a_node(rows: int, candidates: int) -> float:
    return 150 + rows * candidates * (0.01 + 3e-4 * min(rows, candidates))


def _expand(search: Search, node: _Node) -> list[tuple[float, _Node, int]]:
    """Tries the subsets with one more column, and returns the children, the best one last."""
    search.nodes += 1
    problem, size = search.problem, len(node.chosen)
    price, room = search.lam * problem.weight, problem.count(search.s) - size
    products = node.block[:, 0] @ node.block
    squares = np.einsum("ij,ij->j", node.block, node.block)[1:]
    independent = squares > node.noise**2
    if not room or not independent.any():
        return []
    gains = np.where(independent, products[1:] ** 2 / np.maximum(squares, node.noise**2), -1.0)
    order = np.argsort(gains)[len(gains) - np.count_nonzero(independent) :]
    for j in order[:-3:-1]:  # the runner-up may be a tie
        if (1 - 64 * EPS) * products[0] - gains[j] + price * (size + 1) <= search.cutoff:
            search.offer(problem.fit(np.array([*node.chosen, node.candidates[j]])))
    least_price = price * (size + 2)
    if room < 2 or len(order) < 2 or least_price > search.cutoff:
        search.prune(least_price if room > 1 and len(order) > 1 else np.inf)
        return []

    node = node.keeping(order)
    R = _triangle(node.block)
    count, bound = len(order), 0.0
    if len(R) >= count and (R.diagonal()[:count] ** 2 > _WELL_POSED**2 * squares[order]).all():
        ranks, losses = _deletion_bounds(R, count)
        kept = np.arange(2, min(room, count) + 1)
        bound = (losses[count - kept] + price * (size + kept)).min()
        if bound > search.cutoff:
            search.prune(bound)
            return []
        node = node.keeping(ranks)
        R = _triangle(node.block)
    elif count <= problem.rank - size + _FEW_DEPENDENT:
        node = _dependent_last(node)
        R = _triangle(node.block)
    # Entry k: the loss with the first k candidates. Dependent columns only lower it.
    nested = np.zeros(count + 2)
    nested[: len(R)] = np.cumsum(R[::-1, -1] ** 2)[::-1]
    bounds = np.maximum(nested[1:-1] + least_price, bound).tolist()
    return [(bounds[index], node, index) for index in range(1, count)]


def _dependent_last(node: _Node) -> _Node:
    """The last candidates are decided first, which leaves most children with independent ones."""
    candidates = node.block[:, 1:]
    R, pivots = lapack.dgeqp3(candidates / np.linalg.norm(candidates, axis=0))[:2]
    rank, pivots = int(np.count_nonzero(np.abs(R.diagonal()) > _WELL_POSED)), pivots - 1
    ranks, _ = _deletion_bounds(_triangle(node.keeping(pivots[:rank]).block), rank)
    return node.keeping(np.concatenate([pivots[ranks], pivots[rank:]]))


def _triangle(block: Array) -> Array:
    """R of the candidates and then the target. Below its diagonal are LAPACK's reflectors."""
    ordered = np.concatenate([block[:, 1 : len(block) + 1], block[:, :1]], axis=1)
    return lapack.dgeqrf(ordered, overwrite_a=True)[0][: ordered.shape[1]]


def _deletion_bounds(R: Array, count: int) -> tuple[Array, Array]:
    """The candidates by what it costs to drop each alone, and the least loss with any d dropped.

    Dropping several costs at least as much as the dearest of them. It also costs at least their
    sum, over the largest eigenvalue of the correlations between their coefficients.
    """
    inverse = lapack.dtrtri(np.triu(R[:count, :count]))[0]
    lengths = np.sqrt(np.einsum("ij,ij->i", inverse, inverse))
    inverse /= lengths[:, None]
    rounding = 4 * EPS * count * lengths.max()
    rises = np.maximum(np.abs(inverse @ R[:count, -1]) - rounding, 0) ** 2
    ranks = np.argsort(rises)
    overlap = lapack.dsyev(inverse @ inverse.T, compute_v=0)[0][-1]
    losses = np.zeros(count + 1)
    losses[1:] = np.maximum(rises[ranks], np.cumsum(rises[ranks]) / (overlap + rounding))
    return ranks, R[count:, -1] @ R[count:, -1] + losses
