"""The penalties on mixtures of coefficients whose prox has a direct method."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.scalar import TINY
from convexreg.composite.entrywise import Blocks, Layers
from convexreg.composite.term import Term
from convexreg.core.arrays import EPS, Array, dense

Prox = Callable[[Array, float], Array]

MAX_ROOT_ENTRIES = 4_000_000  # of a sparse Γ that is made dense; past it the SVD takes seconds


def root_of(terms: Sequence[Term], p: int) -> Array | None:
    """Γ, where the terms add up to ‖Γw‖²."""
    if not terms or any(term.atom.exponent != 2 or term.map.offset.any() for term in terms):
        return None
    if sum(term.map.rows * p for term in terms if term.map.is_sparse) > MAX_ROOT_ENTRIES:
        return None
    return np.vstack([np.sqrt(t.weight)[:, None] * dense(t.map.widened(p).matrix) for t in terms])


def quadratic_prox(root: Array) -> Prox:
    """(I + 2tΓᵀΓ)⁻¹v, from one SVD at the first call."""

    @functools.cache
    def spectrum() -> tuple[Array, Array]:
        _, values, right = np.linalg.svd(root, full_matrices=False)
        return values * (values > EPS * max(root.shape) * values[0]), right

    def prox(v: Array, t: float) -> Array:
        values, right = spectrum()
        return v - right.T @ (right @ v * (2 * t * values**2 / (1 + 2 * t * values**2)))

    return prox


def fused_prox(terms: Sequence[Term], p: int) -> Prox | None:
    """The prox of k·Σ|wⱼ₊₁ − wⱼ| + l1·‖w‖₁ + l2·‖w‖², if that is what the terms are.

    Soft-thresholding and a ridge keep fused coefficients fused, so they may come after: Friedman,
    Hastie, Höfling and Tibshirani (2007), "Pathwise coordinate optimization".
    """
    mixed = [term for term in terms if Blocks.of(term) is None]
    rest = Layers.of([term for term in terms if term not in mixed], p)
    if len(mixed) != 1 or not rest or rest.blocks or np.ndim(rest.l1) or np.ndim(rest.l2):
        return None
    (term,) = mixed
    if term.atom != Absolute() or term.map.rows != p - 1 or term.map.offset.any():
        return None
    matrix = sparse.csr_array(term.map.widened(p).matrix)
    right = matrix.diagonal(1)
    sizes = np.abs(right) * term.weight
    banded = matrix.count_nonzero() == 2 * (p - 1) and np.all(matrix.diagonal() == -right)
    if not (banded and sizes[0] and np.all(sizes == sizes[0])):
        return None
    return lambda v, t: rest.prox(_fused(v, t * sizes[0]), t)


def _fused(v: Array, t: float) -> Array:
    """Follows t up from 0. Neighbouring runs fuse when they meet, and never part again.

    Hoefling (2010), "A path algorithm for the fused lasso signal approximator".
    """
    sums, lengths = np.array(v, dtype=float), np.ones(len(v))
    rises = np.sign(np.diff(sums))
    fused = rises == 0
    while True:
        starts = np.flatnonzero(np.r_[True, ~fused])
        sums, lengths = np.add.reduceat(sums, starts), np.add.reduceat(lengths, starts)
        rises = rises[~fused]
        levels = (sums + t * np.diff(np.r_[0, rises, 0])) / lengths
        # Runs that have crossed by time t met earlier, whatever else fused in between.
        fused = rises * np.diff(levels) <= 0
        if not fused.any():
            return np.repeat(levels, lengths.astype(int))
        at_zero = rises * np.diff(sums / lengths)
        when = np.where(
            fused, at_zero / np.maximum(at_zero - rises * np.diff(levels), TINY), np.inf
        )
        fused &= (when <= np.r_[np.inf, when[:-1]]) & (when <= np.r_[when[1:], np.inf])
