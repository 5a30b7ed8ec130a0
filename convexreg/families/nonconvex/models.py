"""SCAD and MCP, which start as the lasso's penalty and then level off.

Fan and Li (2001), "Variable selection via nonconcave penalized likelihood and its oracle
properties". Zhang (2010), "Nearly unbiased variable selection under minimax concave penalty".
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp

from convexreg.core import arguments
from convexreg.core.bases import check_basis
from convexreg.core.formula import Formula
from convexreg.core.model import Model
from convexreg.losses import Squared
from convexreg.penalties.nonconvex import Concave

_LAM = Formula("λ", r"\lambda")
_P = Formula("p(t)", r"p_\lambda(t)")


class Folded(Model):
    """min RSS/2n + Σp(|wⱼ|), where the slope of p falls from λ to 0.

    Such a p is called folded concave. λ changes its shape, so it is not λ times a penalty P(w),
    and the model has no constrained form.
    """

    loss = Squared(0.5, mean=True)
    follows = "lam"
    width_name: str  # of the argument that sets how slowly p levels off
    least_width: float  # which that argument must exceed

    def _declare(self, lam: float, width: Any, basis: Any, intercept: bool) -> float:
        self.lam = arguments.number("lam", lam)
        self.basis = check_basis(basis)
        self.intercept = arguments.flag("intercept", intercept)
        if arguments.number(self.width_name, width) <= self.least_width:
            raise ValueError(f"{self.width_name} must be above {self.least_width}, got {width!r}.")
        return float(width)

    @property
    def family(self) -> str:
        return "folded"

    @property
    def shape(self) -> Concave:
        """p, in NumPy."""
        raise NotImplementedError

    def expression(self, w: cp.Expression) -> cp.Expression:
        """Σp(|wⱼ|) in CVXPY, which can evaluate it but not minimize it."""
        raise NotImplementedError

    def _whole(self, symbol: Formula, p: Formula) -> Formula:
        x = Formula("xᵢᵀw", r"x_i^\top w")
        if self.basis is not None:
            x = Formula("φ(xᵢ)ᵀw", r"\phi(x_i)^\top w")
        if self.intercept:
            x += Formula(" − b", " - b")
        over = "w,b" if self.intercept else "w"
        objective = Formula(
            "min  RSS/2n + Σp(|wⱼ|)",
            rf"\min_{{{over}}}\ \frac{{\mathrm{{RSS}}}}{{2n}} + \sum_j p_\lambda(|w_j|)",
        )
        rss = Formula("Σ(yᵢ − @)²", r"\sum_i (y_i - @)^2").of(x)
        settings = (_LAM, self.lam), (symbol, getattr(self, self.width_name))
        return objective.where(*settings, (Formula("RSS", r"\mathrm{RSS}"), rss), (_P, p))


class scad(Folded):
    """min RSS/2n + Σp(|wⱼ|), with Fan and Li's smoothly clipped absolute deviation.

    p(t) is λt up to t = λ, then (2aλt − t² − λ²)/(2(a − 1)) up to aλ, then (a + 1)λ²/2. It starts
    like the lasso and levels off, so large coefficients are not shrunk. It is not convex.

    a: where the penalty becomes flat, as a multiple of λ. It must be above 2.
    """

    width_name, least_width = "a", 2

    def __init__(
        self,
        *,
        lam: float = arguments.DEFAULT_LAM,
        a: float = 3.7,
        basis: Any = None,
        intercept: bool = True,
    ) -> None:
        self.a = self._declare(lam, a, basis, intercept)

    @property
    def shape(self) -> Concave:
        return Concave(self.lam, start=self.lam, end=self.a * self.lam, concavity=1 / (self.a - 1))

    def expression(self, w: cp.Expression) -> cp.Expression:
        lam, a = self.lam, self.a
        t = cp.minimum(cp.maximum(cp.abs(w), lam), a * lam)
        middle = cp.multiply(t - lam, 2 * a * lam - lam - t) / (2 * (a - 1))  # p(t) − p(λ)
        return cp.sum(lam * cp.minimum(cp.abs(w), lam) + middle)

    def formula(self) -> Formula:
        p = Formula(
            "λt up to λ, then (2aλt − t² − λ²)/(2(a − 1)) up to aλ, then (a + 1)λ²/2",
            r"\begin{cases} \lambda t & t \le \lambda \\ "
            r"\frac{2a\lambda t - t^2 - \lambda^2}{2(a - 1)} & \lambda \le t \le a\lambda \\ "
            r"(a + 1)\lambda^2/2 & t \ge a\lambda \end{cases}",
        )
        return self._whole(Formula("a", "a"), p)


class mcp(Folded):
    """min RSS/2n + Σp(|wⱼ|), with Zhang's minimax concave penalty.

    p(t) is λt − t²/(2γ) up to t = γλ, then γλ²/2. It starts like the lasso and levels off, so large
    coefficients are not shrunk. It is not convex.

    gamma: γ, where the penalty becomes flat, as a multiple of λ. It must be above 1.
    """

    width_name, least_width = "gamma", 1

    def __init__(
        self,
        *,
        lam: float = arguments.DEFAULT_LAM,
        gamma: float = 3,
        basis: Any = None,
        intercept: bool = True,
    ) -> None:
        self.gamma = self._declare(lam, gamma, basis, intercept)

    @property
    def shape(self) -> Concave:
        return Concave(self.lam, start=0.0, end=self.gamma * self.lam, concavity=1 / self.gamma)

    def expression(self, w: cp.Expression) -> cp.Expression:
        t = cp.minimum(cp.abs(w), self.gamma * self.lam)
        return cp.sum(self.lam * t - t**2 / (2 * self.gamma))

    def formula(self) -> Formula:
        p = Formula(
            "λt − t²/(2γ) up to γλ, then γλ²/2",
            r"\begin{cases} \lambda t - t^2/(2\gamma) & t \le \gamma\lambda \\ "
            r"\gamma\lambda^2/2 & t \ge \gamma\lambda \end{cases}",
        )
        return self._whole(Formula("γ", r"\gamma"), p)
