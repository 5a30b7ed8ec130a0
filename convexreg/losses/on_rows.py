"""A loss with a number for each row, which was built on repeated rows or without some."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.losses import scaling
from convexreg.losses.base import Loss


class OnRows(Loss):
    """The k-th term of `loss` belongs to row `rows[k]`. A row's term is the mean of its copies'."""

    _scaling = scaling.SUM

    def __init__(self, loss: Loss, rows: Array, size: int) -> None:
        self.loss, self.rows, self.size, self.name = loss, rows, size, loss.name
        self.of_residuals, self.argument = loss.of_residuals, loss.argument
        self.classifies, self.has_mean = loss.classifies, loss.has_mean

    def check(self, y: Array) -> None:
        self.loss.check(y)

    def mean_of(self, eta: Array) -> Array:
        return self.loss.mean_of(eta)

    def written(self, legend: Legend | None) -> Formula:
        return self.loss.written(legend)

    def _as_written(self, given: cp.Variable, y: Array) -> cp.Expression:
        if given.size != self.size:
            raise ValueError(f"The loss {self.label} is for {self.size} rows, got {given.size}.")
        each = self.loss._adopted(given[self.rows], y[self.rows])
        if each.shape != self.rows.shape:  # a total, which takes no weights
            return each
        shares, copies = 1 / np.bincount(self.rows)[self.rows], np.arange(len(self.rows))
        return sparse.csr_array((shares, (self.rows, copies)), (given.size, each.size)) @ each
