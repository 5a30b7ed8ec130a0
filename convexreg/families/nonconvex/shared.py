"""The part of fitting SCAD and MCP that does not depend on λ."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.families.nonconvex import certificate, grids
from convexreg.families.nonconvex.route.problem import UnitProblem
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.problem_data import ProblemData
from convexreg.penalties.nonconvex import Concave
from convexreg.reference.quadratic import Quadratic

if TYPE_CHECKING:  # importing it would load Numba
    from convexreg.families.nonconvex.reference.descent import Descent


class Shared:
    """What every λ needs from the data, worked out when it is first asked for."""

    def __init__(self, plain: Regularized, data: Dataset, unit: Concave) -> None:
        """`plain` is the model without its penalty, and `unit` is that penalty at λ = 1."""
        self.plain, self.data, self.unit = plain, data, unit

    @functools.cached_property
    def problem(self) -> UnitProblem:
        return UnitProblem(self.plain, self.data, self.unit)

    @functools.cached_property
    def parabolas(self) -> certificate.Parabolas | None:
        if not certificate.may_prove(self.data):
            return None
        return certificate.Parabolas(self.data, self.plain.intercept)

    @functools.cached_property
    def loss(self) -> Quadratic:
        return ProblemData(self.plain, self.data).f

    def descent(self) -> Descent:
        """A new one, at w = 0."""
        from convexreg.families.nonconvex.reference.descent import Descent

        return Descent(self.loss, self.unit.start, self.unit.end)

    def approach(
        self,
        lam: float,
        descent: Descent | None = None,
        last: float = math.inf,
        limit: int | None = None,
    ) -> Candidate:
        """Descends to λ in small steps from `last`, which finds better optima than one leap."""
        descent = descent or self.descent()
        for between in grids.steps(descent, last, lam):
            descent.to(between, limit)
        return descent.to(lam, limit)
