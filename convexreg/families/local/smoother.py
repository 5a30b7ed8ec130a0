"""The local fits at many query points at once, however uneven their weights.

A narrow kernel makes weights differ by hundreds of powers of ten, and the light rows still decide
whatever the heavy ones leave open. So where the normal equations are ill-conditioned, the weighted
design is first eliminated with row pivoting, and weights are kept as logarithms until they are
compared with a pivot's.

Peters and Wilkinson (1970), "The least squares problem and pseudo-inverses".
"""

import itertools
from collections.abc import Iterator

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.families.local.models import Local, neighbours

_BLOCK_ENTRIES = 60_000  # of the designs that are worked on together, which stay in the cache
_ENTRY_ROUNDING = 32 * EPS  # of one entry of the design, after the few operations that make it
_FAINT = -120.0  # the logarithm of a root weight that counts for nothing beside 1
_SUM_TO_ONE = 1e-6  # a row's weights that miss 1 by more have lost their digits, or have overflowed
# The normal equations keep ten digits where the design passes these three tests.
_LEAST_NORM = 1e-20  # of a weighted column, whose square must stay far from underflow
_ABOVE_ROUNDING = 1e6  # times what the column inherits from the data
_LEAST_EIGENVALUE = 1e-5  # of the Gram matrix with a unit diagonal


class Smoother:
    """The data must be dense, with positive weights."""

    def __init__(self, model: Local, data: Dataset) -> None:
        self.model, self.data = model, data
        # A power of two changes no digit, and keeps squares from overflowing.
        self._unit = 2.0 ** np.frexp(np.ptp(data.X, axis=0).max())[1]
        self._columns = np.ascontiguousarray(data.X.T) / self._unit
        self._log_roots = np.log(data.u / data.u.max()) / 2
        self._factors = [
            factors
            for degree in range(1, model.degree + 1)
            for factors in itertools.combinations_with_replacement(range(data.p), degree)
        ]

    def predict(self, queries: Array) -> Array:
        centre = np.median(self.data.y)
        y = self.data.y - centre
        return centre + np.concatenate([hat_rows @ y for hat_rows in self.hat_rows(queries)])

    def hat_rows(self, queries: Array) -> Iterator[Array]:
        """Blocks of the hat matrix, which turns y into the predictions."""
        width = max(len(self._factors) + 1, self.data.p)
        step = max(1, _BLOCK_ENTRIES // (width * self.data.rows))
        for start in range(0, len(queries), step):
            with np.errstate(all="ignore"):
                hat_rows, determined = self._block(queries[start : start + step] / self._unit)
            if not determined.all():
                raise ValueError(self._undetermined(start + int(determined.argmin()), queries))
            yield hat_rows

    def _undetermined(self, row: int, queries: Array) -> str:
        model = self.model
        width = f"span={model.span:g}" if model.span else f"bandwidth={model.bandwidth:g}"
        at = np.array2string(queries[row], max_line_width=200, threshold=6, separator=", ")
        lower = ", lower degree" if model.degree else ""
        return (
            f"The fit at row {row} of X, {at}, is not determined: with {width}, the rows that have "
            f"weight there are too few or too alike for degree={model.degree}. "
            f"Widen the kernel{lower}, or query nearer to the data."
        )

    def _block(self, queries: Array) -> tuple[Array, Array]:
        """Each query joins the rows as a last one of weight zero, so it is eliminated with them."""
        count, rows = len(queries), self.data.rows
        offsets = np.empty((count, self.data.p, rows + 1))
        np.subtract(self._columns, queries[:, :, None], out=offsets[:, :, :-1])
        offsets[:, :, -1] = np.inf
        origins = self._columns.T[np.einsum("bji,bji->bi", offsets, offsets).argmin(axis=1)]
        # Measured from the nearest row, the geometry keeps its digits however far the query is.
        np.subtract(self._columns, origins[:, :, None], out=offsets[:, :, :-1])
        offsets[:, :, -1] = queries - origins
        logs = np.full((count, rows + 1), -np.inf)
        logs[:, :-1] = self._log_kernel(offsets[:, :, :-1], offsets[:, :, -1]) + self._log_roots
        heaviest = logs.max(axis=1, keepdims=True)
        weighted = np.isfinite(heaviest[:, 0])
        logs -= heaviest

        design = np.empty((count, len(self._factors) + 1, rows + 1))
        design[:, 0] = 1
        for k, (first, *second) in enumerate(self._factors, start=1):
            np.multiply(offsets[:, first], offsets[:, second[0]] if second else 1, out=design[:, k])
        rounding = _ENTRY_ROUNDING * np.abs(origins)  # what the offsets inherit from the data
        hat_rows, determined = _by_normal_equations(design, logs, rounding)
        if (hard := ~determined).any():
            elimination = _Elimination(logs[hard], design.shape[1])
            sizes, inherited_error = np.abs(offsets[hard]), rounding[hard, :, None]
            for k, (first, *second) in enumerate(self._factors, start=1):
                errors = np.broadcast_to(inherited_error[:, first], sizes[:, first].shape)
                for other in second:
                    errors = errors * sizes[:, other] + inherited_error[:, other] * sizes[:, first]
                elimination.add(design[hard, k], errors)
            hat_rows[hard] = elimination.hat_rows()
            determined[hard] = elimination.determined
        sound = np.abs(hat_rows.sum(axis=1) - 1) <= _SUM_TO_ONE * np.abs(hat_rows).max(axis=1)
        return hat_rows, weighted & determined & sound

    def _log_kernel(self, offsets: Array, query: Array) -> Array:
        """log √K, up to a constant for each query."""
        beyond = np.einsum("bji,bji->bi", offsets, offsets - 2 * query[:, :, None])  # d² − d₀²
        if self.model.span is None:
            bandwidth = self.model.bandwidth / self._unit
            beyond -= beyond.min(axis=1, keepdims=True)
            return beyond / bandwidth / (-4 * bandwidth)
        edge = self._edge(beyond)
        reach = edge + np.sum(query**2, axis=1, keepdims=True)
        inside = np.clip((edge - beyond) / reach, 0, 1)  # 1 − (d/h)²
        if not reach.all():  # all the neighbours lie at the query
            inside = np.where(reach == 0, beyond == 0, inside)
        ratio = np.sqrt(1 - inside)
        return 1.5 * np.log(inside * (ratio + 1 / (1 + ratio)))  # 1 − (d/h)³, without cancellation

    def _edge(self, distances: Array) -> Array:
        """For each query, the distance of the last row that the span covers."""
        covered = neighbours(self.model, self.data)
        if self.data.weights is None:
            return np.partition(distances, int(covered), axis=1)[:, [int(covered)]]
        order = np.argsort(distances, axis=1)
        last = (np.cumsum(self.data.u[order], axis=1) < covered).sum(axis=1, keepdims=True)
        return np.take_along_axis(distances, np.take_along_axis(order, last, axis=1), axis=1)


def _by_normal_equations(design: Array, logs: Array, rounding: Array) -> tuple[Array, Array]:
    """The quick way to the rows of the hat matrix, and the queries at which it keeps ten digits."""
    weighted = design[:, :, :-1] * _roots(logs[:, None, :-1]) ** 2
    gram, identity = design[:, :, :-1] @ weighted.mT, np.eye(design.shape[1])
    norms = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))
    gram = gram / norms[:, None] / norms[:, :, None]
    easy = (norms > _LEAST_NORM).all(axis=1)
    if len(identity) > 1:
        linear = norms[:, 1 : 1 + rounding.shape[1]]
        easy &= (linear > _ABOVE_ROUNDING * rounding * norms[:, :1]).all(axis=1)
    gram[~easy] = identity
    easy &= np.linalg.eigvalsh(gram)[:, 0] > _LEAST_EIGENVALUE
    gram[~easy] = identity
    solved = np.linalg.solve(gram, design[:, :, -1:] / norms[:, :, None]) / norms[:, :, None]
    return (solved.mT @ weighted)[:, 0], easy


class _Elimination:
    """Builds L in design = L·U a column at a time, for several queries. The first column is 1."""

    def __init__(self, logs: Array, columns: int) -> None:
        count, rows = logs.shape
        self.logs, self.roots, self.each = logs, _roots(logs), np.arange(count)
        self.L, self.sizes, self.weighted = np.empty((3, count, columns, rows))
        self.L[:, 0] = self.sizes[:, 0] = 1
        self.weighted[:, 0] = self.roots**2
        self.pivots = np.zeros((count, columns), int)
        self.pivots[:, 0] = logs.argmax(axis=1)
        self.top = np.tile(np.eye(columns), (count, 1, 1))  # L's pivot rows
        self.inverse = self.top.copy()
        self.noise = np.full((count, columns), _ENTRY_ROUNDING)  # of each column of L, relative
        self.spanned = np.zeros((count, columns), bool)
        self.determined = np.ones(count, bool)
        self.done = 1

    def add(self, column: Array, rounding: Array) -> None:
        """`rounding` is the error that each entry of the column has from the data."""
        k, each = self.done, self.each
        at_pivots = column[each[:, None], self.pivots[:, :k]] * ~self.spanned[:, :k]
        top, inverse = self.top[:, :k, :k], self.inverse[:, :k, :k]
        U = inverse @ at_pivots[:, :, None]
        U += inverse @ (at_pivots[:, :, None] - top @ U)
        rest = column - (U.mT @ self.L[:, :k])[:, 0]
        inherited = (rounding[each[:, None], self.pivots[:, :k]] * ~self.spanned[:, :k])[:, :, None]
        errors = np.abs(top) @ (np.abs(U) * self.noise[:, :k, None]) + inherited
        errors = (np.abs(inverse) @ errors).mT
        size = np.abs(rest)
        # What rounding leaves of a heavy row would outweigh all that the light rows have to say.
        real = size > (errors @ self.sizes[:, :k])[:, 0] + rounding
        real[each[:, None], self.pivots[:, :k]] &= self.spanned[:, :k]
        rest *= real
        size *= real

        roots = self.roots
        pivots = (size * roots).argmax(axis=1)
        if (faint := ~(roots[each, pivots] * real[each, pivots] > np.exp(_FAINT / 3))).any():
            logs = np.where(real[faint], self.logs[faint], -np.inf)
            roots = roots.copy()
            roots[faint] = _roots(logs - logs.max(axis=1, keepdims=True))
            pivots[faint] = (size[faint] * roots[faint]).argmax(axis=1)
        spanned = ~(roots[each, pivots] * size[each, pivots] > 0)
        self.determined &= ~(spanned & real[:, -1])
        scale = np.where(spanned, 0, 1 / rest[each, pivots])[:, None]
        np.multiply(rest, scale, out=self.L[:, k])
        np.abs(self.L[:, k], out=self.sizes[:, k])
        relative = roots * np.where(spanned, 0, 1 / roots[each, pivots])[:, None]
        np.multiply(self.L[:, k], relative**2, out=self.weighted[:, k])

        row = self.L[each, :k, pivots] * ~spanned[:, None]
        self.top[:, k, :k], self.inverse[:, k, :k] = row, -(row[:, None] @ inverse)[:, 0]
        fresh = np.sum(np.abs(row) * (_ENTRY_ROUNDING * np.abs(U) + inherited)[:, :, 0], axis=1)
        self.noise[:, k] += fresh * np.abs(scale[:, 0])
        self.pivots[:, k] = np.where(spanned, len(self.logs[0]) - 1, pivots)
        self.spanned[:, k], self.done = spanned, k + 1

    def hat_rows(self) -> Array:
        """From the normal equations of L, each divided by its pivot's weight."""
        weighted, L = self.weighted[:, :, :-1], self.L[:, :, :-1]
        equations = L @ weighted.mT + self.spanned[:, None] * np.eye(self.done)
        self.determined &= np.isfinite(equations).all(axis=(1, 2)) & (equations[:, 0, 0] > 0)
        equations[~self.determined] = np.eye(self.done)
        return (np.linalg.solve(equations, self.L[:, :, -1:]).mT @ weighted)[:, 0]


def _roots(logs: Array) -> Array:
    """Exact zeros in place of the tiny numbers on which arithmetic is slow."""
    return np.exp(logs, out=np.zeros(logs.shape), where=logs > _FAINT)
