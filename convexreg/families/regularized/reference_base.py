"""What every reference method is given and offers, and how one for a λ meets a budget."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from convexreg.atoms.spectral import Spectral
from convexreg.composite import Composite
from convexreg.composite.entrywise import Powers
from convexreg.core.arrays import EPS, Array, Intercept
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.families.regularized import costs
from convexreg.families.regularized.costs import Work
from convexreg.families.regularized.models import Regularized
from convexreg.losses.on_data import LossOnData
from convexreg.reference.budget import find_multiplier, within
from convexreg.reference.gram import Gram, Uncopied
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.method import Cost, Effort


class Reference(ABC):
    """A subclass is a method. An instance runs it on one model and its data."""

    name: ClassVar[str]
    iterations = 100_000  # by default, on small data
    brief_iterations: ClassVar[int]  # as one of many in a comparison
    exact = False  # it ends by itself, so its limit is only a guard
    squared_loss_only = one_response_only = True
    one_ridge_weight = False  # it needs the same w² term on every coefficient

    def __init__(self, of: ProblemData, effort: Effort | None = None) -> None:
        self.of, self.effort = of, effort or Effort()

    def refusal(self) -> str | None:
        if self.of.model.constraints is not None:
            return "it cannot enforce side constraints"
        if self.squared_loss_only and not self.of.model.loss.is_squared:
            return "it needs the squared loss"
        if self.one_ridge_weight and np.ndim(self.of.model.l2):
            return "it needs the same l2 on every coefficient"
        if self.one_response_only and self.of.data.k > 1:
            return "it takes only one response"
        return self.needs()

    @abstractmethod
    def needs(self) -> str | None:
        """What else it needs that this model or data lacks."""

    def cost(self, work: Work) -> Cost | None:
        """Without one, the method runs only by name."""
        return None

    @abstractmethod
    def iterates(self, form: Form) -> Iterable[Candidate]: ...

    @property
    def limit(self) -> int:
        """Fewer iterations on large data, so that a slow method gives up in reasonable time."""
        if self.effort.max_iter or self.exact:
            return self.effort.max_iter or self.iterations
        usual, data = self.brief_iterations if self.effort.brief else self.iterations, self.of.data
        size = data.X.size if data.is_sparse else data.p * min(data.X.shape)
        return max(min(usual, 1000), min(usual, int(usual * 2e5 / max(size, 1))))


class WarmStarted(Reference):
    """A method for the penalized form that starts each solve from the one before.

    That lets it follow a path, and meet a budget by a search on λ.
    """

    least_multiplier = EPS  # of the largest possible one: a budget that needs less does not bind
    path_end: float | None = None  # the last λ or s of the path that it follows, if it does
    _multiplier: float | None = None  # of the last budget
    _trials: list[tuple[float, Candidate]]  # of the search for it, each with its P(w)

    @abstractmethod
    def penalized(self, lam: float) -> Iterable[Candidate]:
        """Each has λ as its multiplier."""

    def iterates(self, form: Form) -> Iterable[Candidate]:
        return form.choose(self.penalized, self.constrained)

    def follows_paths(self) -> bool:
        return self.refusal() is None

    def along(self, form: Form) -> Iterator[Candidate]:
        """The fit at each of the form's levels, which start from the strongest penalty."""
        self.path_end = float(form.level[-1])
        solve = form.choose(lambda lam: self.penalized, lambda s: self.constrained)
        for level in form.level.tolist():
            *_, fit = solve(level)
            yield fit

    def constrained(self, s: float) -> Iterable[Candidate]:
        """The fit at the λ whose P(w) is s. An iteration first shows its feasible trials."""
        if not s:
            return self.at_zero_budget()
        penalty = self.of.penalty.value
        if self.unpenalized and penalty(self.unpenalized.coef) <= s:
            return [self.unpenalized]
        self._trials, top = [], self.largest_multiplier(s)
        least = self.least_multiplier * top
        lam = find_multiplier(self.penalty_at, s, self._multiplier or top, least, stride=1.5)
        *_, fit = self.penalized(lam)
        self._multiplier, w = lam, within(fit.coef, penalty, s)
        fit = replace(fit, coef=w, intercept=self.intercept(w), multiplier=lam * (lam > least))
        return [*(trial for value, trial in self._trials if value <= s), fit]

    def penalty_at(self, lam: float) -> float:
        """P(w) at the solution for λ."""
        *_, fit = self.penalized(lam)
        value = self.of.penalty.value(fit.coef)
        if not self.exact:
            self._trials.append((value, replace(fit, stationary=False)))
        return value

    def at_zero_budget(self) -> Iterable[Candidate]:
        zero = np.zeros(self.of.data.shape)
        return [Candidate(zero, self.intercept(zero), stationary=True)]

    @functools.cached_property
    def unpenalized(self) -> Candidate | None:
        """The fit at λ = 0, if it is sure to exist and is quick to find."""
        *_, fit = self.penalized(0.0)
        return fit

    @property
    def f(self) -> Quadratic:
        return self.of.f

    def intercept(self, w: Array) -> Intercept:
        return self.f.iterate(w, 0).intercept

    def largest_multiplier(self, s: float) -> float:
        """None is above the loss at zero over s."""
        return float(self.f.c * np.vdot(self.f.t, self.f.t) / s) or 1.0


@dataclass
class ProblemData:
    model: Regularized
    data: Dataset

    @functools.cached_property
    def f(self) -> Quadratic:
        model, data = self.model, self.data
        if not data.u.all():
            data = data.take(np.flatnonzero(data.u))
        return Quadratic(data.X, data.y, data.u, model.intercept, self._loss_factor, model.l2)

    @functools.cached_property
    def gram(self) -> Gram:
        model, data = self.model, self.data
        if data.weights is None and not data.is_sparse:
            f = Uncopied(data.X, data.totals, data.y, model.intercept, self._loss_factor, model.l2)
            if f.is_accurate:
                return Gram(f)
        return Gram(self.f)

    @property
    def _loss_factor(self) -> float:
        loss = self.model.loss
        return loss.factor(self.data.u.sum()) if loss.is_squared else 0.5

    @functools.cached_property
    def penalty(self) -> Composite:
        return self.model.penalty.at(self.data.shape)

    @functools.cached_property
    def loss(self) -> LossOnData:
        return LossOnData(self.model.loss, self.data.y, self.data.u)

    @property
    def work(self) -> costs.Work:
        model, data, powers, terms = self.model, self.data, self.penalty.powers, self.penalty.terms
        atoms = [term.atom for term in terms]
        return costs.Work(
            data.rows,
            data.p,
            data.X.size * data.k,
            sparse=data.is_sparse,
            squared=model.loss.is_squared,
            smooth=model.loss.is_squared or self.loss.is_smooth,
            budgeted=model.form.budgeted,
            ridged=bool(np.any(model.l2) or (powers and np.any(powers.l2))),
            powered=bool(powers and powers.lq),
            entrywise=all(atom.separable for atom in atoms),
            sorts=any(atom.ranks > 2 for atom in atoms),
            zeroing=any(map(costs.holds_at_zero, terms)),
            searches=any(atom.searches for atom in atoms),
            k=data.k,
            semidefinite=max((sum(a.shape) for a in atoms if isinstance(a, Spectral)), default=0),
        )

    @functools.cached_property
    def powers(self) -> Powers:
        """For a method that has made sure that the penalty has them."""
        assert self.penalty.powers is not None
        return self.penalty.powers

    @property
    def is_elastic_net(self) -> bool:
        """P is made of |w|, with or without the same w² for every coefficient."""
        terms = self.penalty.powers
        return bool(terms and not (terms.lq or np.ndim(terms.l2)) and np.any(terms.l1))

    @property
    def ridge_weight(self) -> float | None:
        """k, where P(w) = k‖w‖²."""
        terms = self.penalty.powers
        return (
            None if terms is None or np.any(terms.l1) or terms.lq or np.ndim(terms.l2) else terms.l2
        )
