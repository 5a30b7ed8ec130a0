"""Small problems of the kinds on which true-sounding claims fail, each at many strengths.

Independent columns give a tame path, on which almost any rule of thumb holds. These columns are
nearly dependent, and most are about equally correlated with y. They then enter nearly together and
push each other about, so the path turns sharply. It is sampled most closely where a sign changes.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from convexreg.checks.problems import OwnProblems, Problems
from convexreg.checks.trial import UNSOLVABLE, Trial
from convexreg.core.arrays import Array, rounded
from convexreg.core.data import Dataset
from convexreg.verbs import lam_max

_DATA_SETS = 400  # at most: most models have had their fits long before
_WIDTHS = (3, 2, 4, 3, 5, 4, 3, 8, 4, 1, 6, 5, 3)
_SHARES = (0.9, 0.72, 0.55, 0.35, 0.15, 0.03)  # of λ_max
_BISECTIONS = 0, 1, 3, 5  # by the strangeness of a turn


def main_parameter(model: Any) -> str:
    """The name of the one that sets the strength of regularization, if there is one."""
    names = () if getattr(model, "has_no_penalty", False) else ("s", "lam", "delta", "C", "epsilon")
    return next((name for name in names if getattr(model, name, None) is not None), "")


def drawn_trials(problems: Problems) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for data in _data_sets(problems, rng):
        for start in problems.tuned(data, 0.3, rng, 3):
            yield from along_path(start, problems.varied, rng)


def _data_sets(problems: Problems, rng: Any) -> Iterator[Dataset]:
    if isinstance(problems, OwnProblems):
        yield from problems.data * 4
        return
    widths = [p for p in _WIDTHS if problems.fits(p)] or problems.widths
    for k, p in zip(range(_DATA_SETS), itertools.cycle(widths)):
        X, y = _drawn(rng, p, k)
        with contextlib.suppress(ValueError):  # so few rows may all be of one class
            yield problems.dataset(X, y)


def _drawn(rng: Any, p: int, k: int) -> tuple[Array, Array]:
    n = max(3, p + int(rng.choice([-3, -1, 1, 1, 1, 2, 2, 2, 3, 6])))
    left, _, right = np.linalg.svd(_centred(rng.standard_normal((n, p))), full_matrices=False)
    rank = min(n - 1, p)
    decay = np.linspace(0, 1, rank) ** rng.choice([1, 9, 9])  # often only the last is small
    X = left[:, :rank] * 0.1 ** (rng.uniform(0.7, 2) * decay) @ right[:rank]
    if k % 11 == 5 and p < n:
        X = left  # orthonormal
    elif k % 11 == 3 and 1 < p < n:
        X[:, 1] = X[:, 0]
    X /= np.linalg.norm(X, axis=0)
    X *= 10 ** rng.uniform(-0.5, 0.5, p) if k % 3 == 2 else 1  # most theorems standardize them
    marginal = rng.choice([-1, 1], p) * rng.uniform(0.9, 1, p)
    marginal[rng.integers(p)] *= rng.choice([0.05, 0.3, 1])
    noise = rng.standard_t(2, n) * 0.3
    y = np.linalg.lstsq(X.T, marginal)[0] if k % 4 else X @ rng.standard_normal(p) + noise
    y += y.std() * (noise - X @ np.linalg.lstsq(X, noise)[0])
    y = _centred(y) / y.std()
    if k % 3 == 2:
        return 3 * X + rng.standard_normal(p), 3 * y + rng.normal(0, 3)
    return X * np.sqrt(n) ** (k % 3), y


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0)


def along_path(start: Trial, name: str | None, rng: Any) -> Iterator[Trial]:
    """The problem at other values of this parameter."""
    with contextlib.suppress(*UNSOLVABLE):
        yield from (each for each in _path(start, name, rng) if each.best.converged)


def _path(start: Trial, name: str | None, rng: Any) -> Iterator[Trial]:
    yield start
    if not name or not (level := getattr(start.declared, name)):
        return

    def at(value: float) -> Trial:
        return Trial(start.declared.replace(**{name: rounded(value, 3)}), start.given)

    def signs(trial: Trial) -> Array:
        return np.sign(trial.truth.coef).ravel()

    top = np.inf
    with contextlib.suppress(*UNSOLVABLE):
        top = lam_max(start.declared, start.given.X, start.given.given_y) if name == "lam" else top
    shares = np.array(_SHARES) ** rng.uniform(0.8, 1.25)
    grid = [at(each) for each in (top * shares if 0 < top < np.inf else 20 * level * shares**2)]
    yield from grid
    for high, low in itertools.pairwise(grid):
        # Close in on the strangest turn: a change of sign, or else a return to 0, or else an entry.
        strangeness = np.abs(signs(high) - signs(low)) + np.abs(signs(high))
        j = np.argmax(strangeness := strangeness * (signs(high) != signs(low)))
        for _ in range(_BISECTIONS[int(strangeness[j])]):
            yield (middle := at(np.sqrt(getattr(low.model, name) * getattr(high.model, name))))
            low, high = (middle, high) if signs(middle)[j] == signs(low)[j] else (low, middle)


def with_fewer_rows(X: Array, y: Array) -> Iterator[tuple[Array, Array]]:
    """Rows with the same XᵀX and Xᵀy, centred or not, which is all that a squared loss sees."""
    both, p = np.c_[X, y], X.shape[1]
    for rows in (p, p + 1):
        plain, centred = (np.linalg.qr(each)[1][:rows] for each in (both, _centred(both)))
        for each in (plain, scipy.linalg.helmert(len(centred) + 1).T @ centred):
            yield each[:, :p], each[:, p]
