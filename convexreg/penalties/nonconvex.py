"""The built-in penalties that are concave in |wⱼ|, and the convex majorant of any such penalty.

Fan and Li (2001), "Variable selection via nonconcave penalized likelihood and its oracle
properties". Zhang (2010), "Nearly unbiased variable selection under minimax concave penalty".
"""

from __future__ import annotations

import functools
import math
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms.concave import Curve, Piece, Separable
from convexreg.composite.nonconvex import NonConvex
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.cvx.tree import operands, rewrite
from convexreg.penalties.base import Penalty
from convexreg.penalties.elementwise import L1


class ConcavePower(BuiltIn, Penalty):
    """Σ|wⱼ|^q for 0 ≤ q < 1. At q = 0 it counts the non-zeros."""

    convex = False

    def __init__(self, q: float) -> None:
        self.q = self.concave_power = arguments.number("q", q)

    def expression(self, w: cp.Expression) -> cp.Expression:
        if not self.q:
            raise ValueError("CVXPY cannot count the non-zeros")
        return cp.sum(cp.power(cp.abs(w), self.q, approx=False))

    def concave_by_hand(self, p: int) -> Separable:
        return Separable.of(Curve.of_power(self.q), p)

    def symbols(self, legend: Legend) -> Formula:
        self._say_if_not_convex(legend)
        if not self.q:
            return Formula("‖w‖₀", r"\|w\|_0")
        return Formula("Σ|wⱼ|^@", r"\sum_j |w_j|^{@}").of(self.q)


class _LevellingOff(BuiltIn, Penalty):
    """Σp(|wⱼ|), where the slope of p is λ up to start·λ, and then falls evenly to 0 at end·λ."""

    convex = False
    _span: tuple[float, float]  # start and end

    def _declare(self, lam: float, name: str, width: Any, least: float) -> float:
        self.lam = arguments.number("lam", lam)
        if arguments.number(name, width) <= least:
            raise ValueError(f"{name} must be above {least}, got {width!r}.")
        return float(width)

    def concave_by_hand(self, p: int) -> Separable:
        return Separable.of(_levelling_off(*self._span), p).stretched(self.lam)

    @property
    def label(self) -> str:
        settings = (f"{name}={value:.4g}" for name, value in self.settings().items())
        return f"{self.name}({', '.join(settings)})"

    def _defined(self, legend: Legend, width: tuple[Formula, float], p: Formula) -> Formula:
        own = (Formula("λ", r"\lambda"), self.lam), width
        legend.entries += [(symbol, Formula.number(value)) for symbol, value in own]
        legend.entries.append((Formula("p(t)", r"p_\lambda(t)"), p))
        self._say_if_not_convex(legend)
        return Formula("Σp(|wⱼ|)", r"\sum_j p_\lambda(|w_j|)")


@functools.lru_cache(32)
def _levelling_off(start: float, end: float) -> Curve:
    fall = 1 / (end - start)
    straight = [Piece(start, (0.0, 1.0, 0.0))] if start else []
    falling = Piece(end, (-fall * start**2 / 2, fall * end, -fall / 2))
    return Curve((*straight, falling, Piece(math.inf, ((start + end) / 2, 0.0, 0.0))), 1.0)


class Scad(_LevellingOff):
    """The penalty of `scad`, with λ inside."""

    name = "SCAD"

    def __init__(self, lam: float, a: float) -> None:
        self.a = self._declare(lam, "a", a, 2)
        self._span = 1.0, self.a

    def expression(self, w: cp.Expression) -> cp.Expression:
        lam, a = self.lam, self.a
        t = cp.minimum(cp.maximum(cp.abs(w), lam), a * lam)
        middle = cp.multiply(t - lam, 2 * a * lam - lam - t) / (2 * (a - 1))  # p(t) − p(λ)
        return cp.sum(lam * cp.minimum(cp.abs(w), lam) + middle)

    def symbols(self, legend: Legend) -> Formula:
        p = Formula(
            "λt up to λ, then (2aλt − t² − λ²)/(2(a − 1)) up to aλ, then (a + 1)λ²/2",
            r"\begin{cases} \lambda t & t \le \lambda \\ "
            r"\frac{2a\lambda t - t^2 - \lambda^2}{2(a - 1)} & \lambda \le t \le a\lambda \\ "
            r"(a + 1)\lambda^2/2 & t \ge a\lambda \end{cases}",
        )
        return self._defined(legend, (Formula("a", "a"), self.a), p)


class Mcp(_LevellingOff):
    """The penalty of `mcp`, with λ inside."""

    name = "MCP"

    def __init__(self, lam: float, gamma: float) -> None:
        self.gamma = self._declare(lam, "gamma", gamma, 1)
        self._span = 0.0, self.gamma

    def expression(self, w: cp.Expression) -> cp.Expression:
        t = cp.minimum(cp.abs(w), self.gamma * self.lam)
        return cp.sum(self.lam * t - t**2 / (2 * self.gamma))

    def symbols(self, legend: Legend) -> Formula:
        p = Formula(
            "λt − t²/(2γ) up to γλ, then γλ²/2",
            r"\begin{cases} \lambda t - t^2/(2\gamma) & t \le \gamma\lambda \\ "
            r"\gamma\lambda^2/2 & t \ge \gamma\lambda \end{cases}",
        )
        return self._defined(legend, (Formula("γ", r"\gamma"), self.gamma), p)


def majorant(penalty: NonConvex, point: Array) -> tuple[Penalty, float]:
    """A convex penalty and a constant, whose sum touches P at the point and lies above it."""
    if penalty.concave is None:
        expression, held = penalty.majorized.tangent(point)

        def of(w: cp.Expression) -> Any:
            own = penalty.majorized.w
            value, *stated = rewrite([expression, *held], lambda x: w if x is own else x, operands)
            return value, stated

        return Penalty(of, size=len(point)), 0.0
    sizes = np.abs(point).ravel()
    slopes = penalty.concave.slopes(sizes)
    lasso, constant = L1(slopes), penalty.value(point) - slopes[sizes > 0] @ sizes[sizes > 0]
    if point.ndim > 1:
        return Penalty(lambda w: lasso.expression(cp.vec(w, order="C")), size=len(point)), constant
    return lasso, constant
