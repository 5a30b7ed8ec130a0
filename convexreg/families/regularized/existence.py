"""Refuses data on which the loss keeps falling as the coefficients run off to infinity.

A row's logistic loss falls for ever as its η goes to one side. If some direction of (w, b) moves
each row to its good side or not at all, and the penalty does not object, there is no minimizer.
A solver would stop somewhere along the way, with a tiny gap and coefficients that mean nothing.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np
import scipy
from scipy import sparse

from convexreg.atoms.scalar import HUGE, Scalar
from convexreg.composite import AffineMap, Term
from convexreg.core.arrays import Array, Matrix, dense, used_rows
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.predictor import LinearPredictor
from convexreg.core.responses import observed
from convexreg.cvx.reader import UnreadableError
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.terms import ModelTerms
from convexreg.losses.on_data import LossOnData

_ROUNDING = 1e-11  # of a row's terms: a smaller move of its η counts as none
_MOVED = 1e-7  # a move is real from here on, with columns and direction of size 1
_ROWS_A_VARIABLE = 8  # taken into the linear program at a time
_NAMED = 5  # columns, in the message


class Existence:
    def __init__(self, model: Regularized, data: Dataset, loss: LossOnData) -> None:
        self.model, self.data, self.loss = model, data, loss
        self._passed: set[bool] = set()

    def require(self, form: Form) -> None:
        """Raises ValueError if there is no minimizer. The level of λ or s matters only at λ = 0."""
        held = bool(form.budgeted or form.price)
        # A loss of residuals rises on both sides of y, or is refused as unbounded by the solve.
        known = self.loss.rowwise is not None or self.model.loss.of_classes or self.loss.risk_sets
        if held in self._passed or self.model.loss.of_residuals or not known:
            return
        with np.errstate(all="ignore"):
            if self._sides.any():
                self._check(held)
        self._passed.add(held)

    @functools.cached_property
    def _far_slopes(self) -> tuple[Array, Array]:
        """Of each entry of η. Among classes, of the lead of a row's own over each other one."""
        if self.loss.risk_sets:
            *_, tied = self._leads
            return -np.ones(len(tied)), 1.0 * tied
        if self.model.loss.of_classes:
            leads = np.count_nonzero(self.data.u) * (self.data.k - 1)
            return -np.ones(leads), np.zeros(leads)
        left, right = (self.loss.slopes(np.full(self.data.y.shape, end)) for end in (-HUGE, HUGE))
        return left[self.data.u > 0].ravel(), right[self.data.u > 0].ravel()

    @functools.cached_property
    def _leads(self) -> tuple[Array, Array, Array]:
        """Under the Cox loss: events, a row that is at risk at each, and whether those two tie.

        An event leads all its risk set if it leads the rows up to the next event, and that one.
        """
        assert self.loss.risk_sets is not None
        rows = np.searchsorted(np.flatnonzero(self.data.u), self.loss.risk_sets.map.matrix.indices)
        y = observed(self.data.y)[self.data.u > 0][rows]  # by falling time, and ending in an event
        events = np.flatnonzero(y["event"])
        ahead = events[np.searchsorted(events, np.arange(1, len(rows)))]
        return rows[ahead], rows[:-1], y[ahead] == y[:-1]

    @functools.cached_property
    def _sides(self) -> Array:
        """For each row of positive weight, the side to which η can go for ever at no cost, or 0."""
        left, right = self._far_slopes
        return 1.0 * (right <= 0) - (left >= 0)

    def _check(self, held: bool) -> None:
        model, sides = self.model, self._sides
        for j in range(self.data.k * (model.intercept and not model.loss.of_classes)):
            if abs((own := sides[j :: self.data.k]).sum()) == len(own):
                only = observed(self.data.y)[self.data.u > 0].flat[j]
                raise ValueError(
                    f"There is no best intercept: with y = {only:g} in every row"
                    f"{f' of its column {j}' * (self.data.k > 1)}, the loss {model.loss!r} keeps "
                    f"falling as b goes to {'−∞' if own[0] < 0 else '∞'}. It needs other "
                    "responses too."
                )
        if np.all(model.l2) or (held and model.penalty.at(self.data.shape).definite):
            return
        try:
            terms = ModelTerms(model, self.data)
        except UnreadableError:
            return
        # Even at λ = 0, w must meet the constraints that belong to the penalty.
        limits = [term for term in terms.penalty if held or term.atom.indicator] + terms.sides
        if _holds_every_coefficient(limits, terms.p, terms.size):
            return
        design, sizes = self._design(terms.size)
        rising, level = _directions_allowed(limits, terms.size, sizes)
        left, right = self._far_slopes
        fixed = (left < 0) & (right > 0)
        margins = sparse.diags_array(np.where(fixed, 1.0, sides)) @ design
        # A loss with kinks reaches its least value, so only a perfect split leaves w undecided.
        escape = functools.partial(_escape, margins, fixed, rising, level)
        if (direction := escape(perfect=not self.loss.is_smooth)) is None:
            return
        if not fixed.any() and (split := escape(perfect=True)) is not None:
            direction = split  # the plainer thing to report
        raise ValueError(self._words(direction, margins @ direction > _MOVED, held))

    def _design(self, size: int) -> tuple[Matrix, Array]:
        """The rows' η as a map of x, in columns of size 1; and the sizes that were divided by."""
        X, intercept = self.data.X[self.data.u > 0], self.model.intercept
        if self.model.ignores_a_shift and not self.data.is_sparse:
            X = X - np.median(X, axis=0)
        sizes = dense(abs(X).max(axis=0)).ravel()
        sizes = np.repeat(np.where(sizes, sizes, 1.0), self.data.k)
        sizes = np.pad(sizes, (0, size - len(sizes)), constant_values=1.0)
        data = replace(self.data.counted(), X=X)
        whole = AffineMap(LinearPredictor(data, intercept).matrix()).widened(size).matrix
        if self.model.loss.of_classes:
            y = observed(data.y).ravel()
            whole = whole[np.repeat(np.flatnonzero(y), data.k - 1)] - whole[np.flatnonzero(y == 0)]
        if self.loss.risk_sets:
            whole = whole[self._leads[0]] - whole[self._leads[1]]
        return whole @ sparse.diags_array(1 / sizes), sizes

    def _words(self, direction: Array, moved: Array, held: bool) -> str:
        w, _ = LinearPredictor(self.data, False).split(direction)
        used = used_rows(np.abs(w) > _MOVED)
        if self.model.loss.of_classes or self.data.k > 1:
            moved = np.asarray(moved.reshape(np.count_nonzero(self.data.u), -1).any(axis=1))
        names = [repr(self.data.names[j]) if self.data.names else str(j) for j in used[:_NAMED]]
        columns = f"column{'s' * (len(used) > 1)} {', '.join(names)}{', …' * (len(used) > _NAMED)}"
        share = "every row" if moved.all() else f"{moved.sum()} of the {len(moved)} rows"
        cause = (
            f"The classes are separable: a hyperplane in {columns} has {share} strictly on its "
            "own side, and none on the wrong one"
            if self.model.classifies or self.model.loss.of_classes
            else f"Some rows, such as zero counts, are separable from the rest: {columns} can "
            f"fit {share} ever better without changing the others"
        )
        if self.loss.risk_sets:
            cause = (
                f"The partial likelihood is monotone: by {columns}, each event ranks at least as "
                "high as every row that is still at risk"
            )
        free = held and not self.model.has_no_penalty
        return (
            f"{cause}. So the coefficients can grow without limit, and no finite ones are best. "
            + (
                "The penalty leaves that direction free; make it hold every coefficient, as by "
                "adding cr.penalties.SquaredL2()."
                if free
                else "Add a penalty, as with cr.ridge(lam=1, loss=...), or drop such a column."
            )
        )


def _holds_every_coefficient(limits: list[Term], p: int, size: int) -> bool:
    """The usual case, seen at little cost: each wⱼ is alone in a term that grows with it."""
    held = np.zeros(size, dtype=bool)
    for term in limits:
        held[term.map.single_entries[1]] |= term.atom.definite
    return bool(held[:p].all())


def _directions_allowed(limits: list[Term], size: int, sizes: Array) -> tuple[Matrix, Matrix]:
    """G and E, where no term grows along a d with Gd ≥ 0 and Ed = 0.

    A function of one number may level off to one side. Any other must stand still.
    """
    rising, level = [sparse.csr_array((0, size))], [sparse.csr_array((0, size))]
    for term in limits:
        rows = sparse.csr_array(term.map.widened(size).matrix) @ sparse.diags_array(1 / sizes)
        lengths = dense(abs(rows).max(axis=1)).ravel()
        rows = sparse.csr_array(sparse.diags_array(1 / np.where(lengths, lengths, 1)) @ rows)
        up = down = np.zeros(term.map.rows, dtype=bool)
        if isinstance(term.atom, Scalar):
            up, down = (
                side * term.atom.subgradient(np.full(term.shape, side * HUGE))[:, 0] <= 0
                for side in (1, -1)
            )
        rising += [rows[up & ~down], -rows[down & ~up]]
        level.append(rows[~up & ~down])
    return sparse.vstack(rising, "csr"), sparse.vstack(level, "csr")


def _escape(
    margins: Matrix, fixed: Array, rising: Matrix, level: Matrix, perfect: bool
) -> Array | None:
    """An allowed d with margins·d ≥ 0, and 0 in the fixed rows, that moves some row; or all.

    The linear program maximizes the sum of the margins, or the least of them. It starts on a few
    rows and takes in those that its answer gets wrong. Without them it can only find more.
    """
    rows, size = margins.shape
    # The last variable is a floor under the margins.
    gains = np.r_[np.zeros(size), 1.0] if perfect else np.r_[~fixed @ margins / rows, 0.0]
    ranges = [(-1, 1)] * size + [(0, 1 if perfect else 0)]
    batch = _ROWS_A_VARIABLE * size
    taken = np.random.default_rng(0).permutation(rows) < batch

    def padded(blocks: list[Matrix], last: Array) -> Matrix:
        stacked = sparse.vstack([sparse.csr_array(block) for block in blocks])
        return sparse.hstack([stacked, np.pad(last, (0, stacked.shape[0] - len(last)))[:, None]])

    while True:
        above = padded([-margins[taken & ~fixed], -rising], np.ones(np.sum(taken & ~fixed)))
        equal = padded([margins[taken & fixed], level], np.zeros(0))
        zeros = np.zeros(above.shape[0]), np.zeros(equal.shape[0])
        found = scipy.optimize.linprog(-gains, above, zeros[0], equal, zeros[1], ranges)
        if found.status or -found.fun <= _MOVED / rows:
            return None
        direction = found.x[:-1]
        moves = margins @ direction
        wrong = np.where(fixed, np.abs(moves), found.x[-1] / 2 - moves)
        wrong -= _ROUNDING * (abs(margins) @ np.abs(direction))
        if wrong.max() <= 0:
            return direction if (moves.min if perfect else moves.max)() > _MOVED else None
        worst = np.argsort(-np.where(taken, 0, wrong))[:batch]
        if not len(worst := worst[(wrong[worst] > 0) & ~taken[worst]]):
            return None  # it passed only by the solver's tolerance
        taken[worst] = True
