"""A model on its data, as the arrays and plain callables that the reference methods take."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from convexreg.composite import Composite
from convexreg.composite.entrywise import Powers
from convexreg.core.data import Dataset
from convexreg.families.regularized import costs
from convexreg.families.regularized.models import Regularized
from convexreg.losses.on_data import LossOnData
from convexreg.reference.gram import Gram, Uncopied
from convexreg.reference.quadratic import Quadratic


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
        return self.model.penalty.at(self.data.p)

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
            data.X.size,
            squared=model.loss.is_squared,
            budgeted=model.form.budgeted,
            ridged=bool(model.l2 or (powers and powers.l2)),
            powered=bool(powers and powers.lq),
            entrywise=all(atom.separable for atom in atoms),
            sorts=any(atom.ranks > 2 for atom in atoms),
            searches=any(atom.searches for atom in atoms),
        )

    @functools.cached_property
    def powers(self) -> Powers:
        """For a method that has made sure that the penalty has them."""
        assert self.penalty.powers is not None
        return self.penalty.powers

    @property
    def is_elastic_net(self) -> bool:
        """P is made of |w|, with or without w²."""
        terms = self.penalty.powers
        return bool(terms and not terms.lq and np.any(terms.l1))

    @property
    def ridge_weight(self) -> float | None:
        """k, where P(w) = k‖w‖²."""
        terms = self.penalty.powers
        return None if terms is None or np.any(terms.l1) or terms.lq else terms.l2
