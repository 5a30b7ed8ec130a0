"""The constraint f(u) ≤ h, for any atom f. Each block is u followed by h.

The projection of (v, r) is u = prox of μf at v and h = r + μ, where the multiplier μ ≥ 0 is the
root of the decreasing function f(u) − h. With a constant h it is a budget, and μ is its λ.
"""

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.roots import positive_root
from convexreg.core.arrays import EPS, Array

# Far more than a root's rounding leaves. Below it, only the domain of f stood in the way.
SLACK = 1e-6


class Epigraph(Atom):
    indicator = True

    def __init__(self, atom: Atom) -> None:
        self.atom, self.opaque = atom, atom.opaque

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Epigraph) and self.atom == other.atom

    def __hash__(self) -> int:
        return hash((Epigraph, self.atom))

    def value(self, v: Array) -> Array:
        return np.where(self.atom.value(v[:, :-1]) <= v[:, -1], 0.0, np.inf)

    def subgradient(self, v: Array) -> Array:
        return np.zeros(v.shape)

    def prox(self, v: Array, t: Array) -> Array:
        return self.split(v, t)[0]

    def split(self, v: Array, t: Array) -> tuple[Array, Array]:
        outside = self.value(v)[:, None] > 0
        if not outside.any():
            return v, np.zeros(v.shape)
        inner_step, last_step = self._steps(v, t)
        mu = self._multiplier(v, inner_step, last_step, outside)
        u, slope = self.atom.split(v[:, :-1], mu * inner_step)
        height = np.maximum(self.atom.value(u)[:, None], v[:, -1:] + mu * last_step)
        nearest, normal = np.hstack([u, height]), np.hstack([mu * slope, -mu])
        return np.where(outside, nearest, v), np.where(outside, normal, 0.0)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """P − PnnᵀP/nᵀPn, where P is the derivative at a fixed μ and n is the boundary's normal."""
        nearest, normal = self.split(v, t)
        outside = normal[:, -1:] < 0
        mu = np.where(outside, -normal[:, -1:], 1.0)
        inner = self.atom.prox_jacobian(v[:, :-1], mu * self._steps(v, t)[0])
        fixed = Curvature(
            np.hstack([np.where(outside, inner.diagonal, 1.0), np.ones(mu.shape)]),
            np.pad(inner.vectors, [(0, 0), (0, 0), (0, 1)]),
            np.where(outside, inner.strengths, 0.0),
        )
        normal = normal / mu * np.sqrt(t)
        moved = fixed.times(normal)
        length = np.sum(normal * moved, axis=1)
        spare = nearest[:, -1] - self.atom.value(nearest[:, :-1])
        tight = (length > 0) & (spare <= SLACK * (np.abs(v[:, -1]) + np.abs(nearest[:, -1])))
        return fixed.plus(-1.0 * tight, moved / np.sqrt(np.where(tight, length, np.inf))[:, None])

    def conjugate(self, z: Array) -> Array:
        """μ·f*(z/μ), where −μ is the last entry."""
        mu = -z[:, -1]
        scale = np.where(mu > 0, mu, 1.0)
        inner = scale * self.atom.conjugate(z[:, :-1] / scale[:, None])
        return np.select([mu > 0, mu < 0, ~z.any(axis=1)], [inner, np.inf, 0.0], np.nan)

    def moved_inside(self, v: Array, t: Array) -> Array:
        if not self.opaque:
            return self.prox(v, t)
        return np.column_stack([v[:, :-1], np.maximum(self.atom.value(v[:, :-1]), v[:, -1])])

    def multipliers(self, z: Array) -> Array:
        return -z[:, -1]

    def allowed_steps(self, wanted: Array) -> Array:
        inner = self.atom.allowed_steps(wanted[:, :-1])
        return np.hstack([np.broadcast_to(inner, wanted[:, :-1].shape), wanted[:, -1:]])

    def typical_sizes(self, known: Array) -> Array:
        inner = self.atom.typical_sizes(known[:, :-1])
        heights = np.abs([self.atom.value(inner), self.atom.value(-inner)])
        height = np.where(np.isfinite(heights), heights, 0).max(axis=0) * inner.all(axis=1)
        return np.column_stack([inner, np.where(known[:, -1] > 0, known[:, -1], height)])

    def _steps(self, v: Array, t: Array) -> tuple[Array, Array]:
        steps = np.broadcast_to(t, v.shape)
        return self.atom.allowed_steps(steps[:, :-1]), steps[:, -1:]

    def _multiplier(self, v: Array, inner_step: Array, last_step: Array, outside: Array) -> Array:
        head, height = v[:, :-1], v[:, -1:]
        rounding = np.where(outside, 2 * EPS * np.abs(height), np.inf)

        def excess(mu: Array) -> Array:
            level = height + mu * last_step
            u = self.atom.prox_at_level(head, mu * inner_step, level)
            over = self.atom.value(u)[:, None] - level
            return np.where(np.abs(over) > rounding, over, 0.0)

        with np.errstate(all="ignore"):
            descent = np.sum(inner_step * self.atom.subgradient(head) ** 2, axis=1, keepdims=True)
            newton = (self.atom.value(head)[:, None] - height) / (descent + last_step)
            natural = np.sqrt(np.sum(head**2 / inner_step, axis=1, keepdims=True) / last_step)
        guesses = [newton, natural]
        usable = [outside & (guess > 0) & (guess < np.inf) for guess in guesses]
        return positive_root(excess, np.select(usable, guesses, 1.0))
