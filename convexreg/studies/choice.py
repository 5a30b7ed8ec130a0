"""From the scores of the candidates to a choice among them."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.results.ranking import Ranking
from convexreg.core.results.validation import CrossValidation
from convexreg.studies.candidates import Candidates, Line


class Order:
    """Which candidates are simpler than which: those further along the same line."""

    def __init__(self, candidates: Candidates) -> None:
        line, self.name = candidates.lines[0], candidates.name
        self.line_of, point = np.divmod(candidates.order(), len(line))
        self.strength: Array | None = None
        direction = line.parameter.direction if line.parameter else 0
        if direction and line.grid is not None and line.grid.dtype != object:
            self.strength = direction * line.grid[point]

    def simplest(self, scores: Array, beside: int, limit: float) -> int | None:
        """On the line of `beside`, among the scores up to the limit. None with no such order."""
        if self.strength is None:
            return None
        within = (scores <= limit) & (self.line_of == self.line_of[beside])
        return int(np.where(within, self.strength, -np.inf).argmax())

    def best(self, scores: Array) -> int:
        """The least score, and of equal ones the simplest."""
        least = int(scores.argmin())
        simplest = self.simplest(scores, least, scores[least])
        return least if simplest is None else simplest

    def notes(self, best: int) -> tuple[str, ...]:
        if self.strength is None or len(np.unique(self.strength)) <= 2:
            return ()
        if self.strength[best] == self.strength.min() != 0:
            return (
                f"The best {self.name} is at the end of the grid, so a wider grid may do better.",
            )
        return ()


def choose(candidates: Candidates, scores: Array, sizes: Array, scoring: str) -> CrossValidation:
    """`scores` has a row for each fold, and the lines end to end along it."""
    scores, models, order = scores[:, candidates.order()], candidates.models(), Order(candidates)
    mean, error = _over_folds(scores, sizes)
    best = order.best(mean)
    one_se = None if error is None else order.simplest(mean, best, mean[best] + error[best])
    return CrossValidation(
        best=models[best],
        one_se=None if one_se is None else models[one_se],
        best_index=best,
        one_se_index=one_se,
        models=models,
        over=candidates.over,
        grid=candidates.grid,
        strength=None if order.strength is None else candidates.name,
        mean=mean,
        standard_error=error,
        scores=scores,
        scoring=scoring,
        notes=candidates.notes + order.notes(best),
    )


def choose_among(by_place: dict[int, CrossValidation], sizes: Array) -> CrossValidation:
    """Among the members of a list, each at its own best."""
    results = list(by_place.values())
    notes = [f"Model {k} was given no λ, so it was tuned." for k in by_place if by_place[k].over]
    notes += [f"For model {k}: {note}" for k in by_place for note in by_place[k].notes]
    listed = Candidates([Line(result.best) for result in results], notes=tuple(notes))
    return choose(listed, _at_their_best(results), sizes, results[0].scoring)


def _at_their_best(results: list[CrossValidation]) -> Array:
    return np.column_stack([result.scores[:, result.best_index] for result in results])


def rank(by_name: dict[Any, CrossValidation], sizes: Array) -> Ranking:
    """The rivals met the same folds, so their differences are taken fold by fold."""
    names = tuple(sorted(by_name, key=lambda name: by_name[name].mean.min()))
    results = [by_name[name] for name in names]
    scores = _at_their_best(results)
    mean, error = _over_folds(scores, sizes)
    difference, difference_se = _over_folds(scores - scores[:, :1], sizes)
    return Ranking(
        best=results[0].best,
        one_se=results[0].one_se,
        names=names,
        models=tuple(result.best for result in results),
        by_name=by_name,
        mean=mean,
        standard_error=error,
        difference=difference,
        difference_se=difference_se,
        scores=scores,
        scoring=results[0].scoring,
        notes=tuple(f"For {name}: {note}" for name in names for note in by_name[name].notes),
    )


def _over_folds(scores: Array, sizes: Array) -> tuple[Array, Array | None]:
    """Folds count by their held-out weight, so the mean of "mse" is that of all held-out rows."""
    mean = np.average(scores, axis=0, weights=sizes)
    if len(scores) == 1:
        return mean, None
    scatter = np.average((scores - mean) ** 2, axis=0, weights=sizes)
    return mean, np.sqrt(scatter / (len(scores) - 1))
