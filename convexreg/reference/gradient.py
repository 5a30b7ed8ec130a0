"""First-order methods. Each starts at w = 0."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from convexreg.core.allowance import spend
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.reference.budget import Projection
from convexreg.reference.quadratic import Quadratic


class Subdifferentiable(Protocol):
    def value(self, w: Array, /) -> float: ...
    def subgradient(self, w: Array, /) -> Array: ...


def checkpoints(limit: int, shortest: int = 1) -> Iterator[range]:
    """Runs of iterations, each a tenth as long as all before it."""
    done = 0
    while done < limit:
        following = min(limit, max(done + shortest, int(1.1 * done)))
        yield range(done + 1, following + 1)
        done = following


def step_seconds(products: float, projects: bool) -> float:
    """Roughly, for one proximal gradient step. A projection tries about eight values of λ."""
    return 8e-5 * (8 if projects else 1) + products * 1e-9


def _fast_gradient(f: Quadratic) -> Callable[[Array], Array]:
    rows, p = f.shape
    if p > rows or p * p > f.stored.size:
        return f.gradient
    hessian, at_zero = 2 * (f.c * f.gram() + f.l2 * np.eye(p)), f.gradient(f.zero())
    return lambda w: hessian @ w + at_zero


def _is_fixed(w: Array, following: Array) -> bool:
    return bool(np.all(np.abs(following - w) <= 4 * EPS * np.abs(w)))


def gradient_descent(
    f: Quadratic, penalty: Subdifferentiable, lam: float, curvature: float, limit: int
) -> Iterator[Candidate]:
    """w ← w − η∇, with η one over the largest curvature. b takes its best value at each step.

    `curvature` is the largest that P has.
    """
    gradient, w = _fast_gradient(f), f.zero()
    step = 1 / (f.curvature + lam * curvature)
    for run in checkpoints(limit):
        for _ in run:
            w, before = w - step * (gradient(w) + lam * penalty.subgradient(w)), w
        yield f.iterate(w, run[-1], stationary=_is_fixed(before, w))


def subgradient(
    f: Quadratic, penalty: Subdifferentiable, lam: float, project: Projection | None, limit: int
) -> Iterator[Candidate]:
    """Steps of a length that shrinks as 1/√k. The objective need not fall, so the best is kept.

    Shor (1985), "Minimization methods for non-differentiable functions".
    """

    def objective(w: Array) -> float:
        return f.value(w) + (lam and lam * penalty.value(w))

    gradient, w = _fast_gradient(f), f.zero()
    best, least, multiplier = w, objective(w), None
    reach = float(np.linalg.norm(gradient(w))) / f.curvature
    for run in checkpoints(limit):
        for k in run:
            direction = gradient(w) + (lam and lam * penalty.subgradient(w))
            length = float(np.linalg.norm(direction)) or 1.0
            step = min(1 / f.curvature, reach / length) / np.sqrt(1 + k / 100)
            w = w - step * direction if project is None else project(w - step * direction)
            if (value := objective(w)) < least:
                best, least = w, value
                multiplier = None if project is None else project.multiplier / step
        yield f.iterate(best, run[-1], multiplier)


def proximal_gradient(
    f: Quadratic, prox: Callable[[Array, float], Array] | Projection, limit: int, shortest: int = 1
) -> Iterator[Candidate]:
    """FISTA, restarted whenever the momentum points uphill. A projection makes it projected.

    It takes at least `shortest` steps from one point that it yields to the next.

    Beck and Teboulle (2009), "A fast iterative shrinkage-thresholding algorithm for linear inverse
    problems"; O'Donoghue and Candès (2015), "Adaptive restart for accelerated gradient schemes".
    """
    gradient, step = _fast_gradient(f), 1 / f.curvature
    w = extrapolated = f.zero()
    momentum, products = 1.0, min(w.size**2 / 2, f.stored.size)
    for run in checkpoints(limit, shortest):
        spend(len(run) * step_seconds(products, isinstance(prox, Projection)))
        for _ in run:
            moved = extrapolated - step * gradient(extrapolated)
            following = prox(moved) if isinstance(prox, Projection) else prox(moved, step)
            change = following - w
            if np.vdot(extrapolated - following, change) > 0:
                momentum = 1.0
            grown = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            start, w = extrapolated, following
            extrapolated, momentum = w + (momentum - 1) / grown * change, grown
        multiplier = prox.multiplier / step if isinstance(prox, Projection) else None
        yield f.iterate(w, run[-1], multiplier, _is_fixed(start, w))
