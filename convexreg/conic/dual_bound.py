"""A lower bound on min ½xᵀPx + cᵀx subject to b − Ax ∈ K, from a solver's dual point.

Weak duality gives the bound −½xᵀPx − bᵀz for any z in the dual cone whose residual
Px + Aᵀz + c is zero. A solver leaves that residual small but not zero, and even a residual of
1e-9 hides a large gain if the optimum is far away. So the point is first corrected until each
entry of the residual is no more than the rounding of its own terms. The bound is then exact for a
program whose entries are within rounding of the given ones. Where that fails there is no bound.

Rounding itself can matter. At λ = 1e18 the multipliers are so large that the whole gradient
of the loss is lost in their last digit. So the bound also pays for what rounding could be worth if
the variables went as far as they plausibly can, unless a small correction would cancel it.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from convexreg.conic.factorization import Damped, factorizations
from convexreg.conic.program import ConePoint, ConeProgram, Cones, unpacking
from convexreg.core.arrays import EPS, TINY, Array, Matrix

# Entries that should be 0 come back as noise: at rounding level if polished, else much larger.
_NOISE_LEVELS = (0.0, 1e-14, 1e-8)
_CANCELLED = 1e-6  # a correction that leaves this share of an entry was aiming at 0
_CORRECTIONS = 5  # Newton steps, which double the digits each time if they work at all
_SLIGHT = 1e-5  # a relative correction whose cost, which is of second order, does not show
_SHORT_SUMS = 16  # they carry the errors of a polish and of a move into the cone
_MARGIN = 10  # on what rounding could be worth far off, since the reach is only a rough size
_Entries = tuple[Array | int, Array | int, Array | float]  # rows, columns and values, broadcast


def lower_bound(program: ConeProgram, point: ConePoint, reach: Array, negligible: float) -> float:
    """The bound, or −∞. `reach` says how large each variable could be, and is 0 if unknown."""
    balance = _Balance(program)
    found = balance.near(point)
    if found is None:
        return -np.inf
    x, z = found
    rounding = program.imbalance(found)
    nearby = rounding @ np.abs(point.x) + EPS * np.abs(program.b) @ np.abs(z)
    if (far_off := _MARGIN * rounding @ reach) > negligible:
        far_off = min(far_off, _MARGIN * balance.uncorrectable(found, rounding) @ reach)
    return float(-x @ (program.P @ x) / 2 - program.b @ z - 2 * nearby - far_off)


class _Balance:
    """Searches near a point for one whose dual residual is only rounding."""

    def __init__(self, program: ConeProgram) -> None:
        self.program, self.A_sizes, self.P_sizes = program, abs(program.A), abs(program.P)
        # The errors of a long sum mostly cancel, and a laxer limit would hide more of the data.
        term_counts = np.diff(program.A.indptr) + np.diff(program.P.indptr)
        self.rounding = 4 * EPS * (1 + _SHORT_SUMS / np.sqrt(np.maximum(term_counts, 1)))

    def near(self, point: ConePoint) -> ConePoint | None:
        starts = [(self._excess(start), start) for start in self._starts(point)]
        for excess, start in starts:
            if excess <= 1:
                return start
        for _, start in sorted(starts, key=lambda pair: pair[0]):
            for _ in range(_CORRECTIONS):
                start = self._corrected(start)
                if (excess := self._excess(start)) <= 1:
                    return start
                if not np.isfinite(excess):
                    break
        return None

    def uncorrectable(self, point: ConePoint, sizes: Array) -> Array:
        """What a slight correction leaves of the worst residual of these sizes.

        What is left of a random residual points to where no correction helps, and the second
        residual pushes that way in every entry.
        """
        effects, terms, _, _ = self._moves(point)
        shares = np.random.default_rng(0).standard_normal(len(sizes))
        least_norm = _LeastNorm(effects)
        for _ in range(2):
            residual = shares * sizes / terms
            amounts = least_norm(residual)
            if not np.abs(amounts).max() <= _SLIGHT:
                return sizes
            left = residual - effects @ amounts
            shares = np.sign(left)
        return np.abs(left) * terms

    def _starts(self, point: ConePoint) -> Iterator[ConePoint]:
        counts = set()
        for level in _NOISE_LEVELS:
            x, z = (np.where(abs(v) > level * abs(v).max(initial=0), v, 0.0) for v in point)
            if (count := np.count_nonzero(x) + np.count_nonzero(z)) not in counts:
                counts.add(count)
                yield ConePoint(x, self.program.cones.into_dual(z))

    def _terms(self, point: ConePoint) -> Array:
        """For each entry of the residual, the summed sizes of its terms."""
        sizes = self.P_sizes @ np.abs(point.x) + self.A_sizes.T @ np.abs(point.z)
        return sizes + np.abs(self.program.c)

    def _excess(self, point: ConePoint) -> float:
        """The worst entry of the residual, as a multiple of its rounding."""
        allowed = np.maximum(self.rounding * self._terms(point), np.finfo(float).tiny)
        return float(np.max(np.abs(self.program.residual(point)) / allowed, initial=0))

    def _corrected(self, point: ConePoint) -> ConePoint:
        """The least relative change of the point that cancels its residual."""
        effects, terms, x_moves, z_moves = self._moves(point)
        amounts = _LeastNorm(effects)(-self.program.residual(point) / terms)
        x = _moved(point.x, x_moves @ amounts[: len(point.x)])
        z = _moved(point.z, z_moves @ amounts[len(point.x) :])
        return ConePoint(x, self.program.cones.into_dual(np.nan_to_num(z)))

    def _moves(self, point: ConePoint) -> tuple[Matrix, Array, Matrix, Matrix]:
        """Each move's effect on the residual as a share of its terms; those terms; the moves."""
        program, terms = self.program, self._terms(point)
        settled = self.A_sizes @ (terms == 0) > 0
        terms[terms == 0] = terms[terms > 0].min(initial=1)
        z_moves = _moves_within_dual(program.cones, point.z, _natural(self.A_sizes, terms), settled)
        x_moves = sparse.diags_array(_natural(self.P_sizes, terms))
        effects = sparse.hstack([program.P @ x_moves, program.A.T @ z_moves], format="csr")
        return sparse.diags_array(1 / terms) @ effects, terms, x_moves, z_moves


def _natural(sizes: Matrix, terms: Array) -> Array:
    """For each row, a multiplier that would matter as much as the terms that it joins."""
    weights = sizes @ (1 / terms)
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)


def _moved(values: Array, change: Array) -> Array:
    moved = values + change
    return np.where(np.abs(moved) > _CANCELLED * np.abs(values), moved, 0.0)


class _LeastNorm:
    """Finds the shortest e with matrix @ e = right, or the nearest miss. It keeps its factors."""

    def __init__(self, matrix: Matrix) -> None:
        self.used = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1]) > 0
        self.matrix = kept = sparse.csc_array(matrix)[:, self.used]
        saddle = sparse.block_array([[None, kept.T], [kept, None]], format="csc")
        self._factorizations = factorizations(saddle, kept.shape[1]) if kept.nnz else iter(())

    def __call__(self, right: Array) -> Array:
        best, least = np.zeros(len(self.used)), np.inf
        self._factorizations, each = itertools.tee(self._factorizations)
        for damped in each:
            found = self._refined(damped, right)
            if (miss := np.abs(right - self.matrix @ found).max()) < least:
                best[self.used], least = found, miss
            if least <= _CANCELLED * np.abs(right).max():
                break
        return best

    def _refined(self, damped: Damped, right: Array) -> Array:
        """Repeated solves take out the effect of the damping."""
        count = self.matrix.shape[1]
        found = np.zeros(count)
        for _ in range(4):
            found += damped.solve(np.r_[np.zeros(count), right - self.matrix @ found])[:count]
        return found


def _moves_within_dual(cones: Cones, z: Array, free_sizes: Array, settled: Array) -> Matrix:
    """A matrix B such that z + Be is in the dual cone for small e, up to an error of size e².

    Each move is in proportion to z, so it slides along the cone's edge and never crosses it.
    An equality's multiplier has no cone, and moves in steps of `free_sizes`. Those also limit a
    turn within a second-order cone, which leaves alone the rows that are `settled` at 0.
    """
    flat = np.arange(cones.inequalities.stop)
    sizes = np.abs(z[flat]) + np.where(flat < cones.zero, free_sizes[flat], 0)
    entries: list[_Entries] = [(flat, flat, sizes)]
    curved = cones.second_order
    tails, heads = curved.tails, curved.heads[curved.cone_of_tail]
    entries += [(curved.rows, curved.heads[curved.cone_of_row], z[curved.rows])]
    turns = np.minimum(free_sizes[tails] / z[heads].clip(TINY), 1) * ~settled[tails]
    entries += [(heads, tails, turns * z[tails]), (tails, tails, turns * z[heads])]
    for rows in cones.semidefinite:
        block = _symmetrized_product(z[rows])
        entries.append((rows.start + block.row, rows.start + block.col, block.data))
    entries += _exponential(cones.exponential, z)
    entries += _power(cones.power, np.column_stack([cones.alpha, 1 - cones.alpha]), z)
    for rows, alpha in cones.general_power:
        entries += _power(np.r_[rows][None], alpha[None], z)
    flattened = ([part.ravel() for part in np.broadcast_arrays(*entry)] for entry in entries)
    i, j, values = map(np.concatenate, zip(*flattened, strict=True))
    return sparse.csr_array((values, (i, j)), shape=(len(z), len(z)))


def _symmetrized_product(packed: Array) -> Matrix:
    """E ↦ (ZE + EZ)/2, on packed symmetric matrices."""
    size, unpack = unpacking(len(packed))
    Z = (unpack @ packed).reshape(size, size)
    return sparse.coo_array(unpack.T @ sparse.kron(sparse.eye_array(size), Z) @ unpack)


def _exponential(rows: Array, z: Array) -> list[_Entries]:
    """In w ≥ −u·exp(v/u − 1): scale all three, shift v with w to match, or use up the slack."""
    (first, second, third), (u, v, w) = rows.T, z[rows].T
    slack = w - np.where(u < 0, -u * np.exp(v / np.where(u < 0, u, -1) - 1), 0)
    shift = [(second, second, u), (third, second, w)]
    return [(rows, first[:, None], z[rows]), *shift, (third, third, slack)]


def _power(rows: Array, alpha: Array, z: Array) -> list[_Entries]:
    """In Π(uᵢ/αᵢ)^αᵢ ≥ |w|: scale one uᵢ with w to match, or use up the slack."""
    bases, last = rows[:, :-1], rows[:, -1:]
    slack = np.prod((z[bases] / alpha) ** alpha, axis=1, keepdims=True) - np.abs(z[last])
    return [(bases, bases, z[bases]), (last, bases, alpha * z[last]), (last, last, slack)]
