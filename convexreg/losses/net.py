"""A user's loss without the constants that are added to it, which would use up its digits."""

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.cvx.tree import without_added_constants
from convexreg.losses.base import Loss


class Net(Loss):
    def __init__(self, loss: Loss) -> None:
        self.loss, self.name = loss, loss.name
        self.of_residuals, self.argument = loss.of_residuals, loss.argument
        self.classifies, self.has_mean = loss.classifies, loss.has_mean

    def written(self, legend: Legend | None) -> Formula:
        return self.loss.written(legend)

    def _as_written(self, given: cp.Variable, y: Array) -> cp.Expression:
        return without_added_constants(self.loss._as_written(given, y))


@np.errstate(all="ignore")
def net(loss: Loss, y: Array) -> Loss:
    """The loss up to a constant, written so that its least value is nearer to 0 if it can be."""
    if loss.built_in:
        return loss.deviance()
    written = loss._as_written(cp.Variable(len(y)), y)
    if without_added_constants(written) is written:
        return loss
    best = loss.best_for(y)
    gross, without = (np.abs(each.by_row(best, y)).sum() for each in (loss, Net(loss)))
    return Net(loss) if without < gross else loss
