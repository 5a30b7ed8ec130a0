"""Solves (H + damping·G)δ = g, the Newton system of a sum of smoothed terms.

H = Σ AₖᵀCₖAₖ, where Cₖ is the curvature of term k. G = Σ AₖᵀAₖ/tₖ, at the natural steps, measures
a move by what it does to the arguments, so damping does not depend on units or on collinearity.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, sparse

from convexreg.atoms.curvature import Curvature, Factored
from convexreg.composite import wide
from convexreg.composite.envelope import Envelope
from convexreg.composite.term import AffineMap
from convexreg.composite.wide import Rows
from convexreg.core.arrays import EPS, Array, Matrix, dense

# With fewer variables, a full matrix is quicker than any use of structure.
FEW_VARIABLES, FEW_VECTORS = 400, 8
# So many take less time than the bookkeeping of one sparse product.
FEW_PRODUCTS = 5_000_000
# With more than this share of non-zeros, a full product is quicker than a sparse one.
FULL = 0.1
# A row with so few entries has few enough pairs of them to list.
SHORT_ROW = 4
# A full matrix of this side takes 128 MB, and about a second to factor.
MAX_DENSE_VARIABLES = 4000
# Cholesky's answer has few digits left at this reciprocal condition number.
LEAST_RCOND = 1e-13
# Below this one, rounding in g moves the answer by more than a thousand roundings.
COLLINEAR_RCOND = 1e-6
# Columns of length 1 that are this near to dependent are taken to be exactly so.
DEPENDENT = 16 * EPS
# QR needs all the rows at once, as a full matrix.
MAX_QR_ENTRIES = 30_000_000


def refusal(maps: Sequence[AffineMap], size: int) -> str | None:
    if size <= MAX_DENSE_VARIABLES or wide.suits(maps, size):
        return None
    return (
        f"it takes at most {MAX_DENSE_VARIABLES} variables, unless there are far fewer rows of "
        f"data than that, and this problem has {size}"
    )


class Hessian:
    """Keeps what does not change from one Newton step to the next."""

    def __init__(self, terms: Sequence[Envelope], size: int) -> None:
        self.size = size
        self.met_collinearity = False
        steps = [np.broadcast_to(each.natural_steps, each.term.shape).ravel() for each in terms]
        self._metric = [
            Rows(each.map.quickest, 1 / t) for each, t in zip(terms, steps, strict=True)
        ]
        self._is_wide = size > FEW_VARIABLES and wide.suits([each.map for each in terms], size)
        self._pairs = {
            k: _Pairs(rows.matrix, size)
            for k, rows in enumerate(self._metric)
            if not self._is_wide and _Pairs.suit(rows.matrix)
        }
        self._constant: dict[int, Array] = {}
        self._factored: tuple[list, Callable[[Array], Array]] | None = None

    def solve(
        self, terms: Sequence[Envelope], points: Sequence[Array], g: Array, damping: float
    ) -> Array:
        curvatures = [each.curvature(v) for each, v in zip(terms, points, strict=True)]
        if self._is_wide:
            return self._wide_solver(terms, curvatures, damping)(g)
        matrix = damping * self._metric_matrix
        for k, (each, curvature) in enumerate(zip(terms, curvatures, strict=True)):
            if k in self._pairs and isinstance(curvature, Curvature):
                self._pairs[k].add_to(matrix, (curvature.diagonal / each.steps).ravel())
                self._gram(_low_rank_rows(each, curvature), matrix)
            elif each.atom.quadratic:
                if k not in self._constant:
                    self._constant[k] = self._gram(_rows(each, curvature))
                matrix += self._constant[k]
            else:
                self._gram(_rows(each, curvature), matrix)
        lengths = np.sqrt(np.maximum(matrix.diagonal(), EPS * self._metric_diagonal))
        matrix /= np.outer(lengths, lengths)
        if not np.isfinite(matrix).all():
            return np.full(self.size, np.nan)
        matrix[np.diag_indices(self.size)] += self._unused
        factor, failed = linalg.lapack.dpotrf(matrix.T, clean=False)
        rcond = 0.0 if failed else linalg.lapack.dpocon(factor, 1.0)[0]
        self.met_collinearity |= rcond < COLLINEAR_RCOND
        if rcond > LEAST_RCOND:
            return linalg.lapack.dpotrs(factor, g / lengths)[0] / lengths
        if sum(each.map.rows for each in terms) * self.size > MAX_QR_ENTRIES:
            return linalg.pinvh(matrix) @ (g / lengths) / lengths
        roots = [self._root(*pair, damping) for pair in zip(terms, curvatures, strict=True)]
        return _solve_by_qr(np.vstack(roots) / lengths, g / lengths) / lengths

    def metric_times(self, move: Array) -> Array:
        """G·move, as `solve` damps."""
        return self._metric_diagonal * move if self._is_wide else self._metric_matrix @ move

    def _wide_solver(
        self, terms: Sequence[Envelope], curvatures: Sequence[Curvature | Factored], damping: float
    ) -> Callable[[Array], Array]:
        """The last one again, where the matrix has not changed."""
        made_of = [max(damping, wide.LEAST_DAMPING), *(each.stiffness for each in terms)]
        made_of += [array for each in curvatures for array in vars(each).values()]
        if not (self._factored and all(map(np.array_equal, made_of, self._factored[0]))):
            self._factored = None  # its memory is free for the next
            parts = [rows for pair in zip(terms, curvatures, strict=True) for rows in _rows(*pair)]
            self._factored = made_of, wide.solver(parts, damping, self._metric_diagonal)
        return self._factored[1]

    def _gram(self, parts: Sequence[Rows], onto: Array | None = None) -> Array:
        gram = np.zeros((self.size, self.size)) if onto is None else onto
        for rows in parts:
            count, columns = rows.matrix.shape
            if count * columns**2 <= FEW_PRODUCTS or rows.matrix.size > FULL * count * columns:
                rows = Rows(dense(rows.matrix), rows.weights)
            gram[:columns, :columns] += dense(rows.gram())
        return gram

    def _root(self, term: Envelope, curvature: Curvature | Factored, damping: float) -> Array:
        """R with RᵀR the term's share of the matrix."""
        matrix = dense(term.map.widened(self.size).matrix)
        matrix = matrix / np.sqrt(np.broadcast_to(term.steps, term.term.shape)).reshape(-1, 1)
        if isinstance(curvature, Factored):
            curved = curvature.contrasts(matrix) * np.sqrt(curvature.weights)[:, None]
            return np.vstack([curved, matrix * np.sqrt(damping / term.stiffness)])
        if not curvature.is_diagonal:
            values, vectors = np.linalg.eigh(curvature.matrices())
            values = np.where(values > DEPENDENT * values.shape[1], values, 0)
            matrix = (vectors.mT @ matrix.reshape(*values.shape, -1)).reshape(matrix.shape)
        else:
            values = np.maximum(curvature.diagonal, 0)
        weights = values.ravel() + damping / term.stiffness
        return matrix[weights > 0] * np.sqrt(weights[weights > 0, None])

    @functools.cached_property
    def _metric_matrix(self) -> Array:
        return self._gram(self._metric)

    @functools.cached_property
    def _unused(self) -> Array:
        return self._metric_matrix.diagonal() == 0

    @functools.cached_property
    def _metric_diagonal(self) -> Array:
        diagonal = sum(rows.diagonal(self.size) for rows in self._metric)
        return np.where(diagonal, diagonal, 1.0)


class _Pairs:
    """AᵀCA for a diagonal C and short sparse rows, from the products of each row's entries.

    SciPy's sparse product would spend far longer on its bookkeeping than on these few sums.
    """

    def __init__(self, matrix: Matrix, size: int) -> None:
        counts = np.diff(matrix.indptr)
        self.rows = np.repeat(np.arange(len(counts)), counts**2)
        within = np.arange(len(self.rows)) - (np.cumsum(counts**2) - counts**2)[self.rows]
        left, right = matrix.indptr[self.rows] + np.divmod(within, counts[self.rows])
        self.products = matrix.data[left] * matrix.data[right]
        self.places = matrix.indices[left].astype(np.int64) * size + matrix.indices[right]

    @staticmethod
    def suit(matrix: Matrix) -> bool:
        return sparse.issparse(matrix) and np.diff(matrix.indptr).max(initial=0) <= SHORT_ROW

    def add_to(self, total: Array, weights: Array) -> None:
        np.add.at(total.reshape(-1), self.places, self.products * weights[self.rows])


def _rows(term: Envelope, curvature: Curvature | Factored) -> list[Rows]:
    """AᵀCA as weighted rows: those of A for the diagonal of C, and qᵀA for each of its vectors."""
    matrix = term.map.quickest
    if isinstance(curvature, Factored):
        return [Rows(curvature.contrasts(matrix), curvature.weights / term.steps[0, 0]).in_use()]
    weights = (curvature.diagonal / term.steps).ravel()
    return [Rows(matrix, weights).in_use(), *_low_rank_rows(term, curvature)]


def _low_rank_rows(term: Envelope, curvature: Curvature) -> list[Rows]:
    (blocks, width), (block, rank) = term.term.shape, np.nonzero(curvature.strengths)
    if not len(block):
        return []
    vectors = (curvature.vectors / np.sqrt(term.steps)[:, None, :])[block, rank]
    columns = block[:, None] * width + np.arange(width)
    entries = vectors.ravel(), columns.ravel(), width * np.arange(len(block) + 1)
    mixing = sparse.csr_array(entries, shape=(len(block), blocks * width))
    mixing = dense(mixing) if min(len(block), blocks) <= FEW_VECTORS else mixing
    return [Rows(mixing @ term.map.quickest, curvature.strengths[block, rank])]


def _solve_by_qr(root: Array, g: Array) -> Array:
    """RᵀRδ = g without forming RᵀR, which would lose the nearly collinear directions."""
    delta = np.zeros(len(g))
    if root.size:
        triangle, order = linalg.qr(root, mode="r", pivoting=True, check_finite=False)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > DEPENDENT * np.sqrt(len(g)))
        kept = order[:rank]
        delta[kept] = linalg.cho_solve((triangle[:rank, :rank], False), g[kept], check_finite=False)
    return delta
