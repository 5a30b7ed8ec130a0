"""`derive`."""

from __future__ import annotations

from typing import Any

from convexreg.core import arguments
from convexreg.core.model import Model
from convexreg.derivations import functions, models, subjects
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty


def derive(subject: Any, *, size: int | None = None, weighted: bool = False) -> Any:
    """Write out the derivation that a textbook would give, after checking it numerically.

    For a model: `primal`, `lagrangian`, `kkt`, `dual` and `recovery` (the fit, from a solution of
    the dual), and `dual_problem(X, y)`, which builds that dual in CVXPY.
    For a penalty or a loss: `subdifferential`, `prox` and `conjugate`. One that has no formula is
    None, and `notes` says why.
    Each formula prints as text, and has `.latex`, and `.sympy` if it is a function of numbers.

    size: the number of coefficients, for an expression that depends on it.
    weighted: write a model's formulas with sample weights ω.
    """
    size = None if size is None else arguments.whole_number("size", size, at_least=1)
    weighted = arguments.flag("weighted", weighted)
    if isinstance(subject, Model):
        return models.derivation(subject, size, weighted)
    if weighted:
        raise ValueError("weighted=True is for a model; drop it for a penalty or a loss.")
    if isinstance(subject, Penalty):
        return functions.derivation([subjects.of_penalty(subject.without_labels(), size)])
    if isinstance(subject, Loss):
        return functions.derivation(subjects.of_loss(subject, size))
    raise ValueError(
        "derive takes a model such as cr.lasso(), a penalty such as cr.Penalty(cp.norm1), or a "
        f"loss such as cr.losses.Huber(); got {subject!r}."
    )
