"""A loss, a penalty or side constraints as terms that there are rules for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.partial_likelihood import PartialLikelihood
from convexreg.composite import AffineMap, Composite, Term
from convexreg.core.arrays import Array
from convexreg.cvx.adoption import Argument
from convexreg.cvx.reader import UnreadableError, read
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty
from convexreg.symbolic.facts.record import Unknown, has_facts

UNREAD = Unknown("@ is the penalty, which only CVXPY can take apart")


def as_one_term(atom: Unknown, size: int) -> Composite:
    return Composite([Term(atom, AffineMap.identity(size), width=size)], size)


def penalty_terms(penalty: Penalty, p: int) -> Composite:
    try:
        return _with_rules(penalty.terms(p), lambda: Penalty(penalty.build).terms(p))
    except UnreadableError:
        return as_one_term(UNREAD, p)


def loss_terms(loss: Loss, y: Array, weights: Array) -> Composite:
    """Over the residuals r for a loss of them, else over η. A mean is not yet divided by n."""
    y = np.zeros(len(y)) if loss.of_residuals else y

    def from_expression() -> Composite:
        eta = cp.Variable(len(y), name="eta")
        return read(eta, loss.total(eta, y, None if np.all(weights == 1) else weights)).composite

    whole = _with_rules(loss.terms(y, weights), from_expression)
    if is_mean(loss):
        whole = Composite([term.scaled(weights.sum()) for term in whole.terms], whole.size)
    if not loss.of_residuals:
        return whole
    signs = np.where(np.arange(whole.size) < len(y), -1.0, 1.0)  # with y = 0, η is −r
    maps = (term.map for term in whole.terms)
    flipped = [AffineMap(each.matrix * signs[: each.columns], each.offset) for each in maps]
    return Composite([t.on(map) for t, map in zip(whole.terms, flipped, strict=True)], whole.size)


def is_mean(loss: Loss) -> bool:
    return 2 * loss.factor(2) == loss.factor(1)


def side_terms(model: Any, p: int) -> Composite:
    w = cp.Variable(p, name="w")
    written = side_constraints_as_written(model, w)
    copies = Argument(w, "w").copies(list(written.values()))
    return read(w, named=dict(zip(written, copies, strict=True))).composite


def _with_rules(by_hand: Composite, from_expression: Callable[[], Composite]) -> Composite:
    """An entry of the catalogue whose atom has no rule is read from its CVXPY expression."""
    known = all(
        has_facts(term.atom) or isinstance(term.atom, Epigraph | PartialLikelihood)
        for term in by_hand.terms
    )
    return by_hand if known else from_expression()
