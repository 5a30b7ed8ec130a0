"""Rescales a conic program so that it is the same program in any units.

Scaling w alone would not do: CVXPY's auxiliary variables and a penalty's constants would stay in
the user's units. So rows, columns and the objective get the scales that minimize the squared
logarithms of all non-zero entries. A change of units shifts those logarithms, and the fit takes
the shift out exactly. Curtis and Reid (1972), "On the automatic scaling of matrices for Gaussian
elimination".
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from convexreg.conic.program import ConePoint, ConeProgram
from convexreg.core.arrays import Array, Matrix

_DENSE_UP_TO = 250
_WHOLE_UP_TO = 200_000  # entries; past this, about _SAMPLE of each row and column decide
_SAMPLE = 40
_LARGE = np.log(30)  # an entry left above this calls for another fit
_UNSEEN = np.log(1e-6)  # a solver may overlook an entry below this
_ROUGHLY = {"rtol": 1e-7, "atol": 1e-9}  # any scales are valid, so they need not be exact
_INSISTENT = 100  # the weight of an entry that must not be overlooked
_EXACT_FIT = 1e-14  # a scaled objective this small is rounding, with nothing to be of size 1
_MATTERS = 1e-7  # of the objective: a variable with less at stake may be a solver's zero
_LEAST_WORTH = 1e-6  # one rescaling magnifies the objective by at most the inverse of this
_FAINT_HEED = 1e-6  # so that units which are given outweigh the entries
_NUDGE = 1e-10  # on the diagonal, which holds a scale that nothing depends on at 1
FAR = 1e3  # a solver's own tolerance covers an optimum up to this many of its units away
_WORTH_A_LOOK = 3e-6  # a slope gains about its square, so this share could be worth a gap of 1e-9


@dataclass(frozen=True)
class Equilibrated:
    """A scaled program, and the way back."""

    program: ConeProgram
    rows: Array
    columns: Array
    objective: float
    _frame: _Frame

    def unscale(self, point: ConePoint) -> ConePoint:
        frame = self._frame
        z = frame.turn(self.rows * frame.turn(point.z)) / frame.turn_twice
        return ConePoint(self.columns * point.x, z / self.objective)

    def around(self, point: ConePoint) -> Equilibrated:
        """Scaled afresh, so that what matters in a first solution is of size 1."""
        program, sizes = self.program, np.abs(point.x)
        gradient = abs(program.P) @ sizes + np.abs(program.c)
        stakes = sizes * (gradient + abs(program.A).T @ np.abs(point.z))
        worth = sizes @ gradient
        if not worth > _EXACT_FIT:
            return self
        solid = np.flatnonzero(stakes > _MATTERS * worth)
        known = np.r_[solid, len(sizes)]
        scales = np.r_[(self.columns * sizes)[solid], self.objective / max(worth, _LEAST_WORTH)]
        return _fit(self._frame, known, np.log(scales))

    def with_units(self, columns: Array, units: Array, objective: float) -> Equilibrated:
        """Scaled afresh, so that these values of some variables and of the objective are 1."""
        known = np.r_[columns, len(self.columns)]
        return _fit(
            self._frame, known, np.log(np.r_[units, 1 / objective]), plain=True, heed=_FAINT_HEED
        )


class _Frame:
    """The program in the coordinates where its cones scale row by row.

    CVXPY writes x² ≤ t as ‖(1 − t, 2x)‖ ≤ 1 + t, which fixes the unit of t. The sum and the
    difference of the first two rows can scale apart, as long as their product keeps up with x².
    """

    def __init__(self, program: ConeProgram) -> None:
        self.original, self.A, self.b = program, program.A, program.b
        self.heads = self._heads_to_turn(program)
        self.turn_twice = np.ones(len(program.b))
        if len(self.heads):
            self.turn_twice[np.r_[self.heads, self.heads + 1]] = 2
            signs, both = np.ones(len(program.b)), np.r_[self.heads, self.heads + 1]
            signs[self.heads + 1] = -1
            swap = (np.ones(len(both)), (both, np.r_[self.heads + 1, self.heads]))
            self._turn = sparse.diags_array(signs) + sparse.csc_array(swap, shape=(len(signs),) * 2)
            self.A, self.b = sparse.csc_array(self.turn(self.A)), self.turn(self.b)
            self.A.eliminate_zeros()
        self.ties = self._ties()

    def turn(self, rows: Matrix) -> Matrix:
        return self._turn @ rows if len(self.heads) else rows

    @staticmethod
    def _heads_to_turn(program: ConeProgram) -> Array:
        heads = program.cones.second_order.heads[program.cones.second_order.sizes > 2]
        if not len(heads):
            return heads
        rows = sparse.hstack([program.A, sparse.csc_array(program.b[:, None])], format="csr")
        return heads[abs(rows[heads]).multiply(abs(rows[heads + 1])).sum(axis=1) > 0]

    def _ties(self) -> Matrix:
        """Log row scales = ties @ free parameters, which keeps every cone as it is."""
        cones, m = self.original.cones, len(self.b)
        first, second, share = np.arange(m), np.arange(m), np.ones(m)
        for rows in cones.semidefinite + [rows for rows, _ in cones.general_power]:
            first[rows] = second[rows] = rows.start
        curved = cones.second_order
        heads = curved.heads[curved.cone_of_row]
        turned = np.isin(heads, self.heads)
        first[curved.rows], second[curved.rows] = heads, heads + turned
        share[curved.rows[turned]] = 0.5
        share[self.heads], share[self.heads + 1] = 1, 0
        first[cones.exponential] = second[cones.exponential] = cones.exponential[:, :1]
        x, y, z = cones.power.T
        first[z], second[z], share[z] = x, y, cones.alpha
        free, index = np.unique(np.r_[first, second], return_inverse=True)
        entries = (np.r_[share, 1 - share], (np.tile(np.arange(m), 2), index))
        return sparse.csr_array(entries, shape=(m, len(free)))

    def scale(self, rows: Array, columns: Array, objective: float) -> Equilibrated:
        P, A = self.original.P.copy(), self.A.copy()
        P.data *= objective * columns[P.indices] * np.repeat(columns, np.diff(P.indptr))
        back = rows / self.turn_twice
        A.data *= back[A.indices] * np.repeat(columns, np.diff(A.indptr))
        c, b = objective * columns * self.original.c, self.turn(back * self.b)
        program = replace(self.original, P=P, c=c, A=sparse.csc_array(self.turn(A)), b=b)
        return Equilibrated(program, rows, columns, objective, self)


def equilibrate(program: ConeProgram, plain: bool = False) -> Equilibrated:
    """`plain` treats small and large entries alike, as a second opinion after a failed solve."""
    return _fit(_Frame(program), np.zeros(0, dtype=int), np.zeros(0), plain)


def _fit(
    frame: _Frame, known: Array, known_logs: Array, plain: bool = False, heed: float = 1
) -> Equilibrated:
    """`known` lists columns, or one past the last for the objective, whose scales are given.

    `heed` weighs the entries of b and c, which hold the budget and the price.
    """
    program = frame.original
    m, n = program.A.shape
    A, P = frame.A.tocoo(), program.P.tocoo()
    in_b, in_c = np.flatnonzero(frame.b), np.flatnonzero(program.c)
    lengths = np.bincount(np.r_[A.row, in_b], minlength=m)
    caps = _caps(frame, A) & (not plain)
    # A long row of data must not outvote the short rows that hold a penalty together.
    row_weights = np.where(caps, 1, 1 / lengths.clip(1))
    b_weights = np.where(caps, 30 * lengths, 1)[in_b]
    A, stands_for = _thinned(A, lengths)
    # Each entry is multiplied by up to three scales: m of rows, n of columns, the objective's.
    objective, nothing = m + n, m + n + 1
    P_weights = 1 / np.bincount(P.row)[P.row]
    # The three scales; the logarithm; its weight; a weight that it keeps when small.
    groups: list[tuple[Array | float, ...]] = [
        (A.row, m + A.col, nothing, np.log(np.abs(A.data)), stands_for * row_weights[A.row], 0),
        (in_b, nothing, nothing, np.log(np.abs(frame.b[in_b])), b_weights, b_weights * caps[in_b]),
        (m + P.row, m + P.col, objective, np.log(np.abs(P.data)), P_weights, 0),
        (m + in_c, nothing, objective, np.log(np.abs(program.c[in_c])), heed, 0),
        (m + known, nothing, nothing, -known_logs, 10, 10),
    ]
    *touches, logs, full, firm = map(
        np.concatenate, zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
    )
    when_small = full.copy()
    when_small[A.nnz : A.nnz + len(in_b)] = heed * row_weights[in_b]

    pointers = np.arange(0, 3 * len(logs) + 1, 3)
    entries = np.ones(3 * len(logs)), np.column_stack(touches).ravel(), pointers
    spread = _beside_identity(frame.ties, n + 1)
    design = sparse.csr_array(entries, shape=(len(logs), nothing + 1)) @ spread
    transposed, fitted = design.T.tocsr(), np.zeros(design.shape[1])
    weights = when_small if plain else full
    stops = np.zeros(len(logs), dtype=bool)
    for count in range(1 if plain else 6):
        weighted = design.copy()
        weighted.data *= np.repeat(weights, np.diff(design.indptr))
        step = _solve(transposed @ weighted, -(weighted.T @ logs))
        fitted, logs = fitted + step, logs + design @ step
        unseen = _unseen_stops(program, A, logs[: A.nnz])
        stationary = logs.max(initial=0) < _LARGE or (count and np.abs(step).max() < 1.5)
        if stationary and stops[unseen].all():
            break
        stops[unseen] = True
        # Where the entries cannot all be near 1, a small one is harmless and a large one is not.
        weights = np.where(logs > 0, full, np.maximum(firm, when_small / (1 + np.abs(logs))))
        weights[stops] = _INSISTENT
    scales = np.exp(np.clip(spread @ fitted, -600, 600))
    return frame.scale(scales[:m], scales[m:objective], float(scales[objective]))


def _unseen_stops(program: ConeProgram, A: Matrix, logs: Array) -> Array:
    """Tiny entries of A that are not harmless, because nothing else stops their variable.

    Under a penalty weight of 1e40, |w| ≤ t could become |w| ≤ 1e-40·t, and t would seem free to
    fall for ever.
    """
    if logs.min(initial=0) > _UNSEEN:
        return np.zeros(0, dtype=int)
    one_way = (A.row >= program.cones.zero) & (A.row < program.cones.inequalities.stop)
    way = (A.data > 0).astype(int)
    strongest = np.full((A.shape[1], 2), -np.inf)
    strongest[np.diff(program.P.indptr) > 0] = 0
    np.maximum.at(strongest, (A.col, way), logs)
    np.maximum.at(strongest, (A.col[~one_way], 1 - way[~one_way]), logs[~one_way])
    return np.flatnonzero(one_way & (logs == strongest[A.col, way]) & (logs < _UNSEEN))


def _thinned(A: Matrix, lengths: Array) -> tuple[Matrix, Array | float]:
    """A sample of a large block of data, and how many entries each one stands for.

    The choice rests on the pattern alone, so it is the same in any units.
    """
    if A.nnz <= _WHOLE_UP_TO:
        return A, 1.0
    shorter = np.minimum(lengths[A.row], np.bincount(A.col)[A.col])
    stands_for = np.maximum(shorter / _SAMPLE, 1)
    kept = np.random.default_rng(0).random(A.nnz) * stands_for < 1
    sample = sparse.coo_array((A.data[kept], (A.row[kept], A.col[kept])), shape=A.shape)
    return sample, stands_for[kept]


def _caps(frame: _Frame, A: Matrix) -> Array:
    """Rows such as a budget or a box, which put a ceiling on the size of their variables."""
    caps = np.zeros(len(frame.b), dtype=bool)
    caps[frame.original.cones.inequalities] = True
    caps[A.row[A.data < 0]] = False
    return caps & (frame.b > 0)


def _beside_identity(ties: Matrix, extra: int) -> Matrix:
    """diag(ties, I), with a last row of zeros."""
    m, free = ties.shape
    pointers = np.r_[ties.indptr, ties.nnz + 1 + np.arange(extra), ties.nnz + extra]
    entries = np.r_[ties.data, np.ones(extra)], np.r_[ties.indices, free + np.arange(extra)]
    return sparse.csr_array((*entries, pointers), shape=(m + extra + 1, free + extra))


def _solve(matrix: Matrix, right: Array) -> Array:
    """The normal equations of a fit. Scales that no entry depends on stay at 1."""
    if len(right) <= _DENSE_UP_TO:
        dense = matrix.toarray() + _NUDGE * np.eye(len(right))
        return linalg.lu_solve(linalg.lu_factor(dense, check_finite=False), right)
    jacobi = sparse.diags_array(1 / (matrix.diagonal() + _NUDGE), format="csr")
    return cg(matrix, right, maxiter=2000, M=jacobi, **_ROUGHLY)[0]


class Reach(NamedTuple):
    """How large a variable's entries could plausibly be, and what that would be worth."""

    variable: cp.Variable
    sizes: Array
    worth: float


class RangeCheck:
    """A reach, placed in a compiled program whose variable starts at column `first`.

    A tiny budget or a huge λ scales w far down. If the penalty is flat in some direction, the
    optimum lies a long way along it, and the solver takes w = 0 for optimal. This notices that.
    """

    def __init__(self, reach: Reach, first: int) -> None:
        entries = np.flatnonzero(reach.sizes)
        self.columns, self.sizes, self.worth = first + entries, reach.sizes[entries], reach.worth
        self._wide: Equilibrated | None = None

    def widened(self, scaled: Equilibrated) -> Equilibrated:
        """The program scaled so that the reach is 1."""
        if self._wide is None:
            self._wide = scaled.with_units(self.columns, self.sizes, self.worth)
        return self._wide

    def in_units_of(self, scaled: Equilibrated) -> Array:
        """The reach of each of the scaled program's variables, or 0."""
        sizes = np.zeros(len(scaled.columns))
        sizes[self.columns] = self.sizes
        return sizes / scaled.columns

    def is_too_narrow(self, scaled: Equilibrated, point: ConePoint) -> bool:
        """Whether the objective may still fall beyond what the scaling shows."""
        covered = FAR * scaled.columns * np.maximum(np.abs(point.x), 1)
        # Where only CVXPY's own variables are too small, the rows that tie them to w show it.
        entries = np.abs(scaled.program.A.data)
        balanced = entries.max(initial=1) <= FAR and entries.min(initial=1) >= FAR**-2
        if balanced and np.all(self.sizes <= covered[self.columns]):
            return False
        program, sizes = scaled.program, self.widened(scaled).columns.copy()
        sizes[self.columns], z = self.sizes, program.cones.into_dual(point.z)
        slopes = program.imbalance(ConePoint(point.x, z)) / scaled.columns
        share = (slopes * sizes)[sizes > covered].sum() / (scaled.objective * self.worth)
        return bool(share > _WORTH_A_LOOK)
