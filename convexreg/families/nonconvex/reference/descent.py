"""Coordinate descent for SCAD and MCP, from each λ to the next. It finds a local optimum.

It works on the Gram matrix of the columns that are in its working set. Each step is the
global minimizer along its coordinate, so the columns need not be standardized.

Breheny and Huang (2011), "Coordinate descent algorithms for nonconvex penalized regression, with
applications to biological feature selection".
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import NotApplicableError
from convexreg.core.jit import jit
from convexreg.reference.gram import MAX_COLUMNS, Gram
from convexreg.reference.quadratic import Quadratic

MAX_SWEEPS = 20_000  # at one λ
_STILL = 1e-12  # of ‖y‖: a step that moves the fit by less is rounding
_SWEEPS_A_STEP = 10  # between Newton steps, at the least; more as those grow dearer
_FEW = 10  # columns that may always join at once
_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)


class _Penalty(NamedTuple):
    """Its slope is `price` up to `start`, and falls at the rate `fall` to 0 at `end`."""

    price: float
    start: float
    end: float
    fall: float

    def total(self, w: Array) -> float:
        t = np.minimum(np.abs(w), self.end)
        return float(np.sum(self.price * t - self.fall * (t - self.start).clip(0) ** 2 / 2))

    def gradient(self, w: Array) -> Array:
        return np.sign(w) * np.minimum(self.price, self.fall * (self.end - np.abs(w)).clip(0))


class CoordinateDescent:
    """min f(w) + Σp(|wⱼ|), where the slope of p is λ up to start·λ and falls to 0 at end·λ."""

    def __init__(self, f: Quadratic, start: float, end: float) -> None:
        self.f, self.start, self.end, self._gram = f, start, end, Gram(f)
        self._w = np.zeros(len(self._gram.columns))
        self._correlations = self._gram.correlations  # Aᵀr on every column
        # At λ, a column at 0 stays there unless its correlation exceeds λ·hold. A short column
        # can also jump straight to the plateau.
        self.hold = np.minimum(1, np.sqrt(2 * f.c * f.squares * (start + end))) / (2 * f.c)
        self.hold[f.squares == 0] = np.inf
        self.entries = (
            np.abs(self._correlations) / self.hold
        )  # the λ at which each would enter alone

    def to(self, lam: float, limit: int | None = None) -> Candidate:
        """From the last fit. `stationary` says that it came to rest within `limit` sweeps."""
        gram, f, limit, sweeps, stationary = self._gram, self.f, limit or MAX_SWEEPS, 0, False
        scale = 1 / (2 * f.c)  # to the units of ½‖Aw − t‖²
        p = _Penalty(scale * lam, self.start * lam, self.end * lam, scale / (self.end - self.start))
        while sweeps < limit:
            scores = np.abs(self._correlations) / self.hold
            scores[gram.columns] = 0
            violators = np.flatnonzero(scores > lam)
            if stationary and not len(violators):
                break
            most = max(_FEW, np.count_nonzero(self._w) // 2)
            self._admit(violators[np.argsort(-scores[violators], kind="stable")[:most]])
            used, stationary = self._settle(p, limit - sweeps)
            sweeps += used
            if gram.is_whole and len(self._w) == len(gram.matrix):
                self._correlations = np.zeros(f.shape[1])
                self._correlations[gram.columns] = (
                    gram.correlations[gram.columns] - self._w @ gram.matrix
                )
            else:
                self._correlations = gram.correlations_of(gram.residuals(self._w[None]))[0]
        w = np.zeros(f.shape[1])
        w[gram.columns] = self._w
        return f.iterate(w, sweeps, stationary=stationary and sweeps < limit)

    def _admit(self, columns: Array) -> None:
        if len(self._w) + len(columns) > MAX_COLUMNS:
            raise NotApplicableError(
                f"more than {MAX_COLUMNS:,} coefficients became non-zero; use a larger lam"
            )
        if len(columns):
            self._gram.add(columns)
            self._w = np.r_[self._w, np.zeros(len(columns))]

    def _settle(self, p: _Penalty, limit: int) -> tuple[int, bool]:
        gram, w, used = self._gram, self._w, 0
        correlations, squares = self._correlations[gram.columns], self.f.squares[gram.columns]
        still = _STILL * float(np.linalg.norm(self.f.t))
        while used < limit:
            most = min(_SWEEPS_A_STEP + int(np.count_nonzero(w)) // 4, limit - used)
            count = _sweeps(gram.matrix, squares, correlations, w, *p, still, most)
            used += min(count, most)
            if count <= most:
                return used, True
            _newton_step(gram.matrix[: len(w), : len(w)], correlations, w, p)
        return used, False


def _newton_step(gram: Array, correlations: Array, w: Array, p: _Penalty) -> None:
    """Newton's step on the present pieces, which ends the crawl along a narrow valley."""
    on = np.flatnonzero(w)
    block, size = gram[np.ix_(on, on)], np.abs(w[on])
    curvatures = p.fall * ((p.start < size) & (size < p.end))
    # Where those pieces are not convex together, their tangents still give a descent direction.
    for hessian in (block - np.diag(curvatures), block) if len(on) else ():
        _, direction, failed = lapack.dposv(hessian, correlations[on] - p.gradient(w[on]))
        for length in () if failed else _STEP_LENGTHS:
            moved = w[on] + length * direction
            step = np.where(moved * w[on] > 0, moved, 0.0) - w[on]
            if step @ (correlations[on] - block @ step / 2) >= p.total(w[on] + step) - p.total(
                w[on]
            ):
                w[on] += step
                correlations -= step @ gram[on]
                return


@jit()
def _sweeps(
    gram: Array,
    squares: Array,
    correlations: Array,
    w: Array,
    price: float,
    start: float,
    end: float,
    fall: float,
    still: float,
    most: int,
) -> int:
    """Moves w and its correlations. Returns the sweeps it took to come to rest, or `most` + 1."""
    plateau = price * (start + end) / 2
    for sweep in range(most):
        largest = 0.0
        for j in range(len(w)):
            h = squares[j]
            if h == 0:
                continue
            z = correlations[j] + h * w[j]
            size, free = max(abs(z) - price, 0.0) / h, abs(z) / h
            if h <= fall:  # the middle piece is concave, so the minimizer is on one side of it
                near, far = min(size, start), max(free, end)
                gain = h * ((near - free) ** 2 - (far - free) ** 2) / 2
                size = far if gain > plateau - price * near else near
            elif free >= end:
                size = free
            elif size > start:
                size = (abs(z) - fall * end) / (h - fall)
            moved = size if z > 0 else -size
            step = moved - w[j]
            if step != 0:
                w[j] = moved
                for k in range(len(w)):
                    correlations[k] -= step * gram[j, k]
                largest = max(largest, h * step**2)
        if largest <= still**2:
            return sweep + 1
    return most + 1
