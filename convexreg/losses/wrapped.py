"""A user's loss, restated for a fit."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.responses import observed
from convexreg.cvx.tree import without_added_constants
from convexreg.losses.base import SUM, Loss, Written


class _Wrapped(Loss):
    def __init__(self, loss: Loss) -> None:
        self.loss, self.name = loss, loss.name
        self.of_residuals, self.argument = loss.of_residuals, loss.argument
        self.classifies, self.has_mean = loss.classifies, loss.has_mean

    def check(self, y: Array) -> None:
        self.loss.check(y)

    def mean_of(self, eta: Array) -> Array:
        return self.loss.mean_of(eta)

    def written(self, legend: Legend | None) -> Formula:
        return self.loss.written(legend)


class Net(_Wrapped):
    """Without the constants that are added to it, which would use up its digits."""

    def _as_written(self, given: cp.Variable, y: Array) -> Written:
        each, constraints = self.loss._as_written(given, y)
        return without_added_constants(each), constraints


@np.errstate(all="ignore")
def net(loss: Loss, y: Array) -> Loss:
    """The loss up to a constant, written so that its least value is nearer to 0 if it can be."""
    if loss.built_in:
        return loss.deviance()
    written, _ = loss._as_written(cp.Variable(y.shape), observed(y))
    if without_added_constants(written) is written:
        return loss
    best = loss.best_for(y)
    gross, without = (np.abs(each.by_row(best, y)).sum() for each in (loss, Net(loss)))
    return Net(loss) if without < gross else loss


class OnRows(_Wrapped):
    """A loss with a number for each row, which was built on repeated rows or without some.

    The k-th term of `loss` belongs to row `rows[k]`. A row's term is the mean of its copies'.
    """

    _scaling = SUM

    def __init__(self, loss: Loss, rows: Array, size: int) -> None:
        super().__init__(loss)
        self.rows, self.size = rows, size

    def _as_written(self, given: cp.Variable, y: Array) -> Written:
        if given.shape[0] != self.size:
            raise ValueError(
                f"The loss {self.label} is for {self.size} rows, got {given.shape[0]}."
            )
        each, constraints = self.loss._adopted(given[self.rows], y[self.rows])
        if each.shape[:1] != self.rows.shape:  # a total, which takes no weights
            return each, constraints
        shares, copies = 1 / np.bincount(self.rows)[self.rows], np.arange(len(self.rows))
        return sparse.csr_array(
            (shares, (self.rows, copies)), (given.shape[0], len(copies))
        ) @ each, constraints
