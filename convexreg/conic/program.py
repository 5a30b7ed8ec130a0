"""The standard form that CVXPY compiles to: min ½xᵀPx + cᵀx subject to b − Ax ∈ K."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.arrays import EPS, Array, Matrix


class SecondOrder:
    """The cones ‖tail‖ ≤ head, which follow one another. An image has one for each pixel."""

    def __init__(self, start: int, sizes: Array) -> None:
        self.sizes, self.rows = sizes, start + np.arange(sizes.sum())
        self._firsts = np.cumsum(sizes) - sizes
        self.heads, self.tails = start + self._firsts, np.delete(self.rows, self._firsts)
        self.cone_of_row = np.repeat(np.arange(len(sizes)), sizes)
        self.cone_of_tail = np.delete(self.cone_of_row, self._firsts)

    def radii(self, v: Array) -> Array:
        """The length of each tail."""
        return np.sqrt(np.bincount(self.cone_of_tail, v[self.tails] ** 2, len(self.sizes)))

    def spectrum(self, v: Array) -> tuple[Array, Array]:
        """The lower and the higher eigenvalue in each cone."""
        radii = self.radii(v)
        return v[self.heads] - radii, v[self.heads] + radii

    def largest(self, v: Array) -> Array:
        return np.maximum.reduceat(v[self.rows], self._firsts)


@dataclass(frozen=True)
class Cones:
    """The rows of each cone in K, which come in this order."""

    zero: int
    nonneg: int
    second_order: SecondOrder
    semidefinite: list[slice]
    exponential: Array  # three rows a cone
    power: Array  # three rows a cone
    alpha: Array  # of each power cone: x^α y^(1−α) ≥ |z|
    general_power: list[tuple[slice, Array]]
    dims: Any  # CVXPY's own description

    @classmethod
    def of(cls, dims: Any) -> Cones:
        end = dims.zero + dims.nonneg

        def blocks(sizes: list[int]) -> list[slice]:
            nonlocal end
            edges = list(itertools.accumulate(map(int, sizes), initial=end))
            end = edges[-1]
            return list(itertools.starmap(slice, itertools.pairwise(edges)))

        def triples(count: int) -> Array:
            (rows,) = blocks([3 * count])
            return np.arange(rows.start, rows.stop).reshape(-1, 3)

        second_order = SecondOrder(end, np.array(dims.soc, dtype=int))
        end += len(second_order.rows)
        semidefinite = blocks([k * (k + 1) // 2 for k in dims.psd])
        exponential, power = triples(dims.exp), triples(len(dims.p3d))
        general = zip(blocks([len(a) + 1 for a in dims.pnd]), map(np.array, dims.pnd), strict=True)
        return cls(
            dims.zero,
            dims.nonneg,
            second_order,
            semidefinite,
            exponential,
            power,
            np.array(dims.p3d, dtype=float),
            list(general),
            dims,
        )

    @property
    def inequalities(self) -> slice:
        return slice(self.zero, self.zero + self.nonneg)

    @property
    def kinds(self) -> set[str]:
        """The curved cones that are present."""
        counts = {
            "second-order": len(self.second_order.sizes),
            "semidefinite": len(self.semidefinite),
            "exponential": len(self.exponential),
            "power": len(self.power) + len(self.general_power),
        }
        return {kind for kind, count in counts.items() if count}

    def into_dual(self, z: Array) -> Array:
        """A nearby point that really lies in the dual cone."""
        z = z.copy()
        z[self.inequalities] = np.maximum(z[self.inequalities], 0)
        heads = self.second_order.heads
        z[heads] = np.maximum(z[heads], self.second_order.radii(z))
        for rows in self.semidefinite:
            z[rows] = _made_semidefinite(z[rows])
        if len(self.exponential):
            u, v, w = z[self.exponential].T
            with np.errstate(all="ignore"):
                least = np.where(u < 0, -u * np.exp(v / u - 1), np.inf)
            curved = np.isfinite(least)
            z[self.exponential] = np.column_stack(
                [
                    u * curved,
                    np.where(curved, v, v.clip(0)),
                    np.maximum(w, np.where(curved, least, 0)),
                ]
            )
        if len(self.power):
            u, v = z[self.power[:, :2]].T.clip(0)
            reach = (u / self.alpha) ** self.alpha * (v / (1 - self.alpha)) ** (1 - self.alpha)
            z[self.power] = np.column_stack([u, v, z[self.power[:, 2]].clip(-reach, reach)])
        for rows, alpha in self.general_power:
            bases = z[rows][:-1].clip(0)
            reach = np.prod((bases / alpha) ** alpha)
            z[rows] = np.append(bases, np.clip(z[rows][-1], -reach, reach))
        return z


def unpacking(length: int) -> tuple[int, Matrix]:
    """The side of a symmetric matrix packed into `length` entries, and the map that unpacks it."""
    size = int(np.sqrt(2 * length))
    i, j = np.tril_indices(size)
    values, places = np.where(i == j, 0.5, np.sqrt(0.5)), np.arange(length)
    entries = np.tile(values, 2), (np.r_[i * size + j, j * size + i], np.tile(places, 2))
    return size, sparse.csr_array(entries, shape=(size**2, length))


def _made_semidefinite(packed: Array) -> Array:
    """Only the diagonal is raised, so that entries that are exactly 0 stay so."""
    size, unpack = unpacking(len(packed))
    least = np.linalg.eigvalsh((unpack @ packed).reshape(size, size))[0]
    return packed + max(-least, 0) * (unpack.T @ np.eye(size).ravel())


class ConePoint(NamedTuple):
    x: Array
    z: Array


@dataclass(frozen=True)
class ConeProgram:
    P: Matrix  # CSC, both triangles
    c: Array
    A: Matrix  # CSC
    b: Array
    cones: Cones

    @classmethod
    def of(cls, data: dict[str, Any]) -> ConeProgram:
        """From the output of `Problem.get_problem_data` for Clarabel."""
        size = len(data["c"])
        P = sparse.csc_array(data.get("P", (size, size)), dtype=float, copy=True)
        A = sparse.csc_array(data["A"], copy=True)
        P.eliminate_zeros()
        A.eliminate_zeros()
        return cls(P, np.array(data["c"]), A, np.array(data["b"]), Cones.of(data["dims"]))

    @property
    def entries(self) -> int:
        return int(self.A.nnz + self.P.nnz)

    def without_objective(self) -> ConeProgram:
        return replace(self, P=sparse.csc_array(self.P.shape), c=np.zeros(len(self.c)))

    def nearest_ray(self, x: Array) -> ConeProgram:
        """Projects x onto the directions in which a feasible point can move without end."""
        return replace(self, P=sparse.eye_array(len(x), format="csc"), c=-x, b=0 * self.b)

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x / 2 + self.c))

    def residual(self, point: ConePoint) -> Array:
        """Px + Aᵀz + c, which is zero at the optimum."""
        return self.P @ point.x + self.A.T @ point.z + self.c

    def imbalance(self, point: ConePoint) -> Array:
        """The size of the residual, with what large multipliers could have rounded away."""
        return np.abs(self.residual(point)) + EPS * (abs(self.A).T @ np.abs(point.z))
