"""The NumPy side of a penalty that is not convex."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from convexreg.atoms.concave import Separable
from convexreg.composite.problem import Composite
from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError


class NonConvex(Composite):
    """It has no terms, so nothing that needs convex ones can take it for them.

    concave: P less `least`, where that is a concave, rising function of each |wⱼ|.
    majorized: the reading of its expression, unless it is written by hand.
    """

    explicit, has_dual_norm, layers, powers, entrywise = True, False, None, None, None

    def __init__(
        self, shape: tuple[int, ...], concave: Separable | None, majorized: Any = None
    ) -> None:
        self.shape, self.concave, self.majorized = shape, concave, majorized
        self.size = self.p = int(np.prod(shape))
        self.least = 0.0 if majorized is None else majorized.least  # P never goes below it
        self.least_at_zero = concave is not None and self.least == 0
        self.definite = self.least_at_zero and bool(concave and concave.weight.all())
        self.is_steep = (majorized if concave is None else concave).is_steep

    def value(self, w: Array) -> float:
        if self.concave is None:
            return self.majorized.value(w)
        return self.least + float(self.concave.values(w.ravel()).sum())

    def floor(self) -> float:
        return self.least

    @property
    def separable(self) -> bool:
        if (concave := self.concave) is None:
            return False
        return not any(np.ptp(each) for each in (concave.which, concave.weight, concave.scale))

    @property
    def has_prox(self) -> bool:
        return True

    def prox(self, v: Array, t: Any) -> Array:
        """The global minimizer."""
        if self._given_prox:
            return self._given_prox(v, t)
        if self.concave is not None:
            return self.concave.prox(v, t)
        if (groups := self.majorized.of_groups) is None:
            raise NotApplicableError(
                "The exact prox of a penalty that is not convex is known only for a sum of "
                "concave, rising functions of each |wⱼ|, or of the lengths of groups that do not "
                "overlap. For a local one, solve cr.Penalized(penalty, t, intercept=False) with "
                "X = I and y = v."
            )
        members, concave = groups
        lengths = np.sqrt(members @ v**2)
        kept = concave.prox(lengths, t) / np.where(lengths > 0, lengths, 1.0)
        return v * np.where(members.sum(axis=0), members.T @ kept, 1.0) + 0.0

    def _refuse(self, *given: Any) -> NoReturn:
        raise NotApplicableError(
            "This needs a convex penalty, and this one is not convex. It has a value and may have "
            "a prox, but no subgradient or conjugate."
        )

    subgradient = conjugate = _refuse  # type: ignore[assignment]
    terms = maps = property(_refuse)
