"""Rescales a conic program so that it is the same program in any units.

Scaling w alone would not do: CVXPY's auxiliary variables and a penalty's constants would stay in
the user's units. So rows, columns and the objective get the scales that minimize the squared
logarithms of all non-zero entries. A change of units shifts those logarithms, and the fit takes
the shift out exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from convexreg.arrays import Array, Matrix
from convexreg.engine.conic import Point, Program

_DENSE_UP_TO = 350
_OUTLIER = np.log(30)  # entries further than this from 1 count less in the second fit


@dataclass(frozen=True)
class Scaled:
    """A scaled program, and the way back."""

    program: Program
    rows: Array
    columns: Array
    objective: float
    _frame: _Frame

    def unscale(self, point: Point) -> Point:
        frame = self._frame
        z = frame.turn(self.rows * frame.turn(point.z)) / frame.turn_twice
        return Point(self.columns * point.x, z / self.objective)

    def around(self, point: Point) -> Scaled:
        """Scaled afresh, so that a first solution and its objective are of size 1."""
        frame, program = self._frame, self.program
        sizes = np.abs(point.x)
        solid = sizes > 1e-6 * sizes.max()
        typical = np.exp(np.log(sizes[solid]).mean()) if solid.any() else 1.0
        columns = self.columns * np.where(solid, sizes, typical)
        reach = np.maximum((abs(frame.A) * columns).max(axis=1).toarray().ravel(), np.abs(frame.b))
        known = (reach > 0) * 1.0
        ties = frame.ties
        fitted = _solve_normal(
            ties.T @ (ties * known[:, None]), -ties.T @ np.log(np.where(known, reach, 1))
        )
        worth = sizes @ (abs(program.P) @ sizes / 2 + np.abs(program.c))
        return frame.scale(np.exp(ties @ fitted), columns, self.objective / max(worth, 1e-8))


class _Frame:
    """The program in the coordinates where its cones scale row by row.

    CVXPY writes x² ≤ t as ‖(1 − t, 2x)‖ ≤ 1 + t, which fixes the unit of t. The sum and the
    difference of the first two rows can scale apart, as long as their product keeps up with x².
    """

    def __init__(self, program: Program) -> None:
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
    def _heads_to_turn(program: Program) -> Array:
        starts = [rows.start for rows in program.cones.second_order if rows.stop - rows.start > 2]
        heads = np.array(starts, dtype=int)
        if not starts:
            return heads
        rows = sparse.hstack([program.A, sparse.csc_array(program.b[:, None])], format="csr")
        return heads[abs(rows[heads]).multiply(abs(rows[heads + 1])).sum(axis=1) > 0]

    def _ties(self) -> Matrix:
        """Log row scales = ties @ free parameters, which keeps every cone as it is."""
        cones, m = self.original.cones, len(self.b)
        first, second, share = np.arange(m), np.arange(m), np.ones(m)
        turned = set(self.heads.tolist())
        for rows in cones.second_order + cones.semidefinite + [r for r, _ in cones.general_power]:
            first[rows] = second[rows] = rows.start
            if rows.start in turned:
                second[rows], share[rows] = rows.start + 1, 0.5
                share[rows.start], share[rows.start + 1] = 1, 0
        first[cones.exponential] = second[cones.exponential] = cones.exponential[:, :1]
        x, y, z = cones.power.T
        first[z], second[z], share[z] = x, y, cones.alpha
        free, index = np.unique(np.r_[first, second], return_inverse=True)
        entries = (np.r_[share, 1 - share], (np.tile(np.arange(m), 2), index))
        return sparse.csr_array(entries, shape=(m, len(free)))

    def scale(self, rows: Array, columns: Array, objective: float) -> Scaled:
        P, A = self.original.P.copy(), self.A.copy()
        P.data *= objective * columns[P.indices] * np.repeat(columns, np.diff(P.indptr))
        back = rows / self.turn_twice
        A.data *= back[A.indices] * np.repeat(columns, np.diff(A.indptr))
        c, b = objective * columns * self.original.c, self.turn(back * self.b)
        program = replace(self.original, P=P, c=c, A=sparse.csc_array(self.turn(A)), b=b)
        return Scaled(program, rows, columns, objective, self)


def equilibrate(program: Program) -> Scaled:
    frame = _Frame(program)
    m, n = program.A.shape
    A, P = frame.A.tocoo(), program.P.tocoo()
    in_b, in_c = np.flatnonzero(frame.b), np.flatnonzero(program.c)
    # Each entry is multiplied by up to three scales: m of rows, n of columns, the objective's.
    objective, nothing = m + n, m + n + 1
    row_of = np.r_[A.row, in_b]
    first = np.r_[row_of, m + P.row, m + in_c]
    second = np.r_[m + A.col, np.full(len(in_b), nothing), m + P.col, np.full(len(in_c), nothing)]
    third = np.r_[np.full(len(row_of), nothing), np.full(P.nnz + len(in_c), objective)]
    logs = np.log(np.abs(np.r_[A.data, frame.b[in_b], P.data, program.c[in_c]]))
    # A long row of data must not outvote the short rows that hold a penalty together.
    weights = 1 / np.r_[np.bincount(row_of)[row_of], np.bincount(P.row)[P.row], np.ones(len(in_c))]

    touches = np.column_stack([first, second, third]).ravel()
    pointers = np.arange(0, len(touches) + 1, 3)
    incidence = sparse.csr_array(
        (np.ones(len(touches)), touches, pointers), shape=(len(logs), nothing + 1)
    )
    spread = _beside_identity(frame.ties, n + 1)
    design = incidence @ spread
    transposed = design.T.tocsr()
    fitted = np.zeros(design.shape[1])
    for _ in range(2):
        weighted = design.copy()
        weighted.data *= np.repeat(weights, np.diff(design.indptr))
        fitted = fitted + (step := _solve_normal(transposed @ weighted, -(weighted.T @ logs)))
        logs = logs + design @ step
        if np.abs(logs).max(initial=0) < 3 * _OUTLIER:
            break
        weights = weights / np.maximum(1, np.abs(logs) / _OUTLIER) ** 2
    scales = np.exp(np.clip(spread @ fitted, -600, 600))
    return frame.scale(scales[:m], scales[m:objective], float(scales[objective]))


def _beside_identity(ties: Matrix, extra: int) -> Matrix:
    """diag(ties, I), with a last row of zeros."""
    m, free = ties.shape
    pointers = np.r_[ties.indptr, ties.nnz + 1 + np.arange(extra), ties.nnz + extra]
    entries = np.r_[ties.data, np.ones(extra)], np.r_[ties.indices, free + np.arange(extra)]
    return sparse.csr_array((*entries, pointers), shape=(m + extra + 1, free + extra))


def _solve_normal(matrix: Matrix, right: Array) -> Array:
    """Scales that no entry depends on stay at 1."""
    size, nudge = len(right), 1e-10
    if size <= _DENSE_UP_TO:
        dense = matrix.toarray() + nudge * np.eye(size)
        return linalg.lu_solve(linalg.lu_factor(dense, check_finite=False), right)
    jacobi = sparse.diags_array(1 / (matrix.diagonal() + nudge), format="csr")
    return cg(matrix, right, rtol=1e-7, atol=1e-9, maxiter=2000, M=jacobi)[0]
