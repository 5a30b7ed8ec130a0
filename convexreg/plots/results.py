"""Which figure each result draws when its `.plot()` is called."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from convexreg.core.results.base import Result
from convexreg.core.results.comparison import Comparison, Equivalence
from convexreg.core.results.path import Path
from convexreg.core.results.simulation import BiasVariance, PenaltyComparison
from convexreg.core.results.solution import Solution
from convexreg.core.results.thresholding import Thresholding
from convexreg.core.results.tuning import CrossValidation, Ranking, Selection
from convexreg.plots import coefficients, convergence, scores, thresholding

_FIGURES: dict[type[Result], Callable[[Any, Axes | None], Axes]] = {
    Solution: coefficients.of_solution,
    Equivalence: coefficients.of_both_forms,
    Path: coefficients.along_path,
    Comparison: convergence.of_methods,
    CrossValidation: scores.of_validation,
    Ranking: scores.of_ranking,
    Selection: scores.of_selection,
    BiasVariance: scores.split_error,
    PenaltyComparison: scores.recovery,
    Thresholding: thresholding.of_rule,
}


def plot(result: Result, ax: Axes | None = None) -> Axes:
    for kind, draw in _FIGURES.items():
        if isinstance(result, kind):
            return draw(result, ax)
    raise ValueError(f"A {type(result).__name__} has no figure; print it to read its verdict.")
