"""Chooses the few columns of wide data that a sparse solution needs.

As in Tibshirani et al. (2012), "Strong rules for discarding predictors in lasso-type problems",
the set starts as a guess, and the optimality conditions on all the columns decide.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import TINY, Array, used_rows
from convexreg.cvx.silence import quietly
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.reduction import Reduced
from convexreg.penalties.base import Penalty

_WORTHWHILE_FROM = 60  # columns
_FIRST_SIZE = 40
_GUESS_ROUNDS, _GUESS_STEPS = 8, 60
_TIED = 1e-9  # between the gradients of duplicated columns
_ON_THE_EDGE = 1e-10  # a column this near to entering is let in, since rounding could hide it
_SAME_VALUE = 1e-12  # between a term's values at two lengths of w
_NO_KINK = 1e-30  # a smooth term's slopes differ by less on either side of 0


class WorkingSet:
    """Columns enter when the optimality conditions say that their coefficient cannot stay zero."""

    def __init__(self, penalty: Penalty, shape: tuple[int, ...], term: Scalar | None) -> None:
        self.penalty, self.whole, self.shape, self.p = penalty, penalty.at(shape), shape, shape[0]
        self.term = term  # the function of each coefficient, where P is separable
        self.columns: Array = np.zeros(0, dtype=int)
        self._prunings = 0

    @classmethod
    def where_it_helps(cls, model: Regularized, shape: tuple[int, ...]) -> WorkingSet | None:
        penalty, p = model.penalty, shape[0]
        if (
            p < _WORTHWHILE_FROM
            or model.constraints
            or np.ndim(model.l2)
            or not model.loss.is_squared
        ):
            return None
        if (whole := penalty.at(shape)).separable and len(shape) == 1:
            if not (whole.explicit and whole.entrywise) or whole.value(np.zeros(p)) != 0:
                return None
            term = whole.entrywise.for_blocks(np.zeros(1, dtype=int))
            left, right = _kink(term)
            holds_at_zero = left <= 0 <= right and right - left > _NO_KINK
            return cls(penalty, shape, term) if holds_at_zero else None
        # Only a closed-form bound can vouch for the columns that a prox leaves out.
        if whole.has_dual_norm:
            sizes = np.geomspace(1e-12, np.ones(shape[1:]), p)
            shrunk = whole.prox(sizes, 1e-3 / (whole.value(sizes) or 1.0))
            return cls(penalty, shape, None) if len(used_rows(shrunk)) < p else None
        return None

    def start(self, reduced: Reduced, lam: float) -> None:
        """A set left by the last solve is kept, since the next λ of a sweep needs much the same."""
        self._prunings = 0
        if len(self.columns):
            return
        w = np.zeros(self.shape)
        if lam:
            with quietly():
                w = self._guess(reduced, lam)
        self.columns, descent = used_rows(w), reduced.negative_gradient(w)
        if not self.grow(w, descent, 0.95 * lam if lam and w.any() else 0.0) and not w.any():
            self.columns = np.arange(1)

    def grow(self, w: Array, descent: Array, lam: float) -> bool:
        """Lets in the columns with the largest KKT violations. False if none outside has any.

        `descent` is the negative gradient of the loss at w.
        """
        violations = self._violations(w, descent, lam)
        violations[self.columns] = 0
        violators = np.flatnonzero(violations > 0)
        if not len(violators):
            return False
        kept = self.columns
        if self._prunings < 6:  # after that the set only grows, so the search must end
            kept, self._prunings = used_rows(w), self._prunings + 1
        room = max(_FIRST_SIZE, len(used_rows(w)))
        if len(violators) > room:
            # Ties enter together, so that duplicated columns are seen to be duplicated.
            cut = np.partition(violations[violators], -room)[-room]
            violators = violators[violations[violators] >= cut * (1 - _TIED)][: 4 * room]
        else:
            near = self._violations(w, descent, 0.9 * lam)
            nearest = np.argsort(-near)[: min(room, np.count_nonzero(near))]
            violators = np.union1d(violators, nearest)
        self.columns = np.union1d(kept, violators)
        return True

    def _violations(self, w: Array, descent: Array, lam: float) -> Array:
        if self.term:
            left, right = lam * _kink(self.term) * (1 - _ON_THE_EDGE)
            return np.maximum(descent - right, left - descent).clip(0)
        step = (np.abs(w).max() or 1.0) / (np.abs(descent).max() or 1.0)
        moved = self.whole.prox(w + step * descent, step * lam * (1 - _ON_THE_EDGE))
        return np.abs(moved).reshape(self.p, -1).max(axis=1)

    def _guess(self, reduced: Reduced, lam: float) -> Array:
        """A rough solution, found on a few promising columns at a time if P allows."""
        w = np.zeros(self.shape)
        lengths = reduced.centred_norms**2 + reduced.model.l2 / reduced.scale
        steps = np.where(lengths > 0, 1 / (2 * reduced.scale * lengths), 0)
        if self.term is None:  # the prox takes one step for all coefficients
            steps, whole = np.full(w.shape, np.median(steps)), self.whole.prox
            return _fista(
                reduced, w, steps, lambda v, t: whole(v, lam * t.flat[0]), 5 * _GUESS_STEPS
            )
        layers = self.whole.layers
        prox = layers.prox if layers and not layers.blocks else _rough_prox(self.term)

        def shrink(v: Array, t: Array) -> Array:
            return prox(v, lam * t)

        for _ in range(_GUESS_ROUNDS):
            moves = shrink(steps * reduced.negative_gradient(w), steps)
            violations = np.abs(moves) * np.sqrt(lengths) * (w == 0)
            used, violators = used_rows(w), int(np.count_nonzero(violations))
            if violators <= len(used) // 30:
                break
            room = min(violators, max(100, 2 * len(used)))
            chosen = np.union1d(used, np.argpartition(-violations, room - 1)[:room])
            w[chosen] = _fista(reduced.on(chosen), w[chosen], steps[chosen], shrink, _GUESS_STEPS)
        return w

    def restricted_penalty(self) -> Penalty:
        fits = self._fits_any_length
        return self.penalty if fits else self.penalty.on_columns(self.columns, self.p)

    @functools.cached_property
    def _fits_any_length(self) -> bool:
        """A separable term may still depend on p, as a mean does."""
        if self.penalty.built_in or not self.term:
            return self.penalty.built_in and self.whole.separable and not self.penalty.size
        short = np.array([-0.3, 7.0])
        try:
            with quietly():
                built = [
                    self.penalty.build(cp.Constant(w))[0].value
                    for w in (short, np.pad(short, (0, self.p - 2)))
                ]
        except ValueError:
            return False
        return bool(np.isclose(built[0], built[1], rtol=_SAME_VALUE, atol=0))


def _kink(term: Scalar) -> Array:
    """The slopes on either side of 0."""
    return np.ravel(term.kink(1))


def _rough_prox(term: Scalar) -> Callable[[Array, Array], Array]:
    """One step towards w + t·slope(w) = v, from where the kink alone puts w."""
    left, right = _kink(term)
    sizes = np.r_[1e-100, np.geomspace(1e-12, 1e12, 400)]
    points = np.r_[-sizes[::-1], sizes]
    with quietly():  # a table of slopes is quicker to read than a nested atom
        slopes = term.subgradient(points[:, None])[:, 0]

    def prox(v: Array, t: Array) -> Array:
        w = v - np.minimum(np.maximum(v, t * left), t * right)
        beyond = np.interp(w, points, slopes) - np.where(w > 0, right, left)
        return w / (1 + t * np.abs(beyond) / (np.abs(w) + TINY))

    return prox


def _fista(part: Reduced, w: Array, steps: Array, shrink: Callable, count: int) -> Array:
    """Beck and Teboulle (2009), "A fast iterative shrinkage-thresholding algorithm"."""
    at_zero, root, probe = (
        part.negative_gradient(0 * w),
        np.sqrt(steps),
        np.cos(np.arange(w.size)).reshape(w.shape) + 0.5,
    )
    size = np.abs(at_zero * root).max()
    for _ in range(8):  # the power method, for the largest curvature
        probe = root * (
            at_zero - part.negative_gradient(root * probe * size / np.linalg.norm(probe))
        )
    steps, ahead = steps / max(1.2 * np.linalg.norm(probe) / size, 1.0), w
    for k in range(count):
        w, before = shrink(ahead + steps * part.negative_gradient(ahead), steps), w
        ahead = w + k / (k + 3) * (w - before)
    return np.nan_to_num(w, posinf=0, neginf=0)
