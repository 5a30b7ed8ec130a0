"""Which constraints hold a conic solution in place, and their shape near it.

Each held block of rows is modelled as  s = ray·τ − compliance·z  with  rayᵀz = 0,
where s = b − Ax. A linear constraint or a cone's tip has neither ray nor compliance, so s = 0.
On a cone's curved side, s slides along a ray, and the compliance is the inverse curvature.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from convexreg.conic.program import Cones
from convexreg.core.arrays import TINY, Array

FREE, SIDE, TIP = 0, 1, 2
_SLIP = 1e-12  # a breach smaller than this, relative to the terms behind it, is rounding
_STIFFEST = 1e14
_AT_THE_TIP = 1e-5  # of its multiplier: a solver stops about this near to a cone's tip
_LAST_STEP = 1e-9  # Newton's method squares the error, so the next step would be rounding


@dataclass
class LocalModel:
    """The held rows, with the rays and the compliance as coordinate triplets."""

    held: Array
    rays: list[tuple[Array, Array, Array]] = field(default_factory=list)
    compliance: list[tuple[Array, Array, Array]] = field(default_factory=list)
    ray_count: int = 0

    def add_rays(self, rows: Array, rays: Array) -> None:
        """One row of `rows` and of `rays` for each cone."""
        index = self.ray_count + np.repeat(np.arange(len(rows)), rows.shape[1])
        unit = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self.rays.append((rows.ravel(), index, unit.ravel()))
        self.ray_count += len(rows)


@dataclass(frozen=True)
class ActiveSet:
    cones: Cones
    active: Array  # of the inequalities
    second_order: Array  # FREE, SIDE or TIP for each cone
    triple: Array  # likewise, for the exponential cones and then the power cones

    @classmethod
    def near(cls, cones: Cones, s: Array, z: Array) -> ActiveSet:
        """Of each complementary pair, the larger is taken to be the one that is not zero."""
        states = []
        for rows in cones.second_order:
            (s_low, s_high), (z_low, z_high) = _spectrum(s[rows]), _spectrum(z[rows])
            states.append(TIP if z_low > s_high else SIDE if z_high > s_low else FREE)
        triples = np.r_[cones.exponential, cones.power]
        s_size, z_size = np.abs(s[triples]).max(axis=1), np.abs(z[triples]).max(axis=1)
        triple = np.select(
            [s_size < _AT_THE_TIP * z_size, z_size > _depth(cones, s)], [TIP, SIDE], FREE
        )
        return cls(cones, z[cones.inequalities] > s[cones.inequalities], np.array(states), triple)

    @property
    def curved(self) -> bool:
        return bool((self.second_order == SIDE).any() or (self.triple == SIDE).any())

    def same_as(self, other: ActiveSet) -> bool:
        return self.key() == other.key()

    def key(self) -> bytes:
        return self.active.tobytes() + self.second_order.tobytes() + self.triple.tobytes()

    def model(self, s: Array, z: Array) -> LocalModel:
        cones = self.cones
        model = LocalModel(np.zeros(len(s), dtype=bool))
        model.held[: cones.zero] = True
        model.held[cones.inequalities] = self.active
        for rows, state in zip(cones.second_order, self.second_order, strict=True):
            model.held[rows] = state != FREE
            if state == SIDE:
                _model_second_order(model, np.arange(rows.start, rows.stop), s[rows], z[rows])
        triples = np.r_[cones.exponential, cones.power]
        model.held[triples] = (self.triple != FREE)[:, None]
        on_exponential, on_power = np.split(self.triple == SIDE, [len(cones.exponential)])
        if on_exponential.any():
            rows = cones.exponential[on_exponential]
            _model_triples(model, rows, *_exponential_side(s[rows].T, z[rows].T))
        if on_power.any():
            rows = cones.power[on_power]
            _model_triples(model, rows, *_power_side(s[rows].T, z[rows].T, cones.alpha[on_power]))
        return model

    def corrected(self, s: Array, z: Array, s_size: Array, z_size: Array, most: int) -> ActiveSet:
        """Holds what is breached and frees what has the wrong sign; `most` limits inequalities."""
        cones, lines = self.cones, self.cones.inequalities
        infeasibility = -np.where(self.active, z[lines] / z_size[lines], s[lines] / s_size[lines])
        worst = np.argsort(-infeasibility, kind="stable")[:most]
        active = self.active.copy()
        active[worst[infeasibility[worst] > _SLIP]] ^= True
        second_order = self.second_order.copy()
        for k, rows in enumerate(cones.second_order):
            s_slip, z_slip = _SLIP * s_size[rows].max(), _SLIP * z_size[rows].max()
            if second_order[k] == SIDE:
                flipped = s[rows.start] < -s_slip
                second_order[k] = TIP if flipped else FREE if z[rows.start] < -z_slip else SIDE
            elif _spectrum(s[rows])[0] < -s_slip or _spectrum(z[rows])[0] < -z_slip:
                second_order[k] = SIDE
        triples, triple = np.r_[cones.exponential, cones.power], self.triple.copy()
        if len(triples):
            s_slip = _SLIP * s_size[triples].max(axis=1)
            triple[(self.triple == FREE) & (_depth(cones, s) < -s_slip)] = SIDE
            multiplier = z[np.r_[cones.exponential[:, 2], cones.power[:, 0]]]
            triple[(self.triple == SIDE) & (multiplier < -_SLIP * z_size[triples].max(axis=1))] = (
                FREE
            )
        return ActiveSet(cones, active, second_order, triple)


def _spectrum(v: Array) -> tuple[float, float]:
    radius = float(np.linalg.norm(v[1:]))
    return v[0] - radius, v[0] + radius


def _depth(cones: Cones, s: Array) -> Array:
    """How far inside each exponential and power cone s lies."""
    x, y, z = s[cones.exponential].T
    exponential = z - y * np.exp(x / y.clip(TINY))
    x, y, z = s[cones.power].T
    q = 1 / cones.alpha
    by_height = x - y * (np.abs(z) / y.clip(TINY)) ** q
    by_width = x.clip(0) ** cones.alpha * y.clip(0) ** (1 - cones.alpha) - np.abs(z)
    return np.r_[exponential, np.where(np.abs(by_height) < np.abs(by_width), by_height, by_width)]


def _model_second_order(model: LocalModel, rows: Array, s: Array, z: Array) -> None:
    # s = s₀(1, u) and z = z₀(1, −u) for one unit vector u; the larger of the two knows u better.
    across, s_size, z_size = s[1:] - z[1:], _spectrum(s)[1], _spectrum(z)[1]
    length = np.linalg.norm(across)
    u = across / length if length else np.eye(1, len(across))[0]
    model.add_rays(rows[None], np.r_[1, u][None])
    ratio = np.clip(abs(s_size) / max(abs(z_size), TINY), 0, _STIFFEST)
    model.compliance.append((rows, rows, ratio * np.r_[-1, np.ones(len(u))]))


def _exponential_side(s: Array, z: Array) -> tuple[Array, Array, Array]:
    """The side of y·exp(x/y) ≤ z is spanned by the rays (ρ, 1, exp ρ)."""
    rho = np.clip(s[0] / s[1].clip(TINY), -300, 300)
    height, one = np.exp(rho), np.ones(len(rho))
    ratio = s[1].clip(0) / (z[2] * height).clip(TINY)
    return np.array([rho, one, height]), np.array([one, 0 * one, height]), ratio


def _power_side(s: Array, z: Array, alpha: Array) -> tuple[Array, Array, Array]:
    """The side of x^α y^(1−α) ≥ |z| is spanned by the rays (|ρ|^q, 1, ρ), with q = 1/α."""
    q, multiplier = 1 / alpha, z[0].clip(TINY)
    # At a solution s gives ρ and z gives the slope there. The ρ that matches their sum follows
    # s where the side is flat and z where it is sharp.
    both = s[2] / s[1].clip(TINY) - z[2] / multiplier
    target = np.log(np.abs(both).clip(TINY, 1e300))
    log_rho = np.minimum(target, (target - np.log(q)) / (q - 1))
    for _ in range(60):
        total = np.logaddexp(log_rho, np.log(q) + (q - 1) * log_rho)
        share = np.exp(log_rho - total)
        log_rho -= (step := (total - target) / (share + (q - 1) * (1 - share)))
        if np.all(step * q < _LAST_STEP):
            break
    rho, slope = np.sign(both) * np.exp(log_rho), np.sign(both) * q * np.exp((q - 1) * log_rho)
    one = np.ones(len(rho))
    ratio = s[1].clip(0) * np.abs(rho) ** (2 - q) / (multiplier * q * (q - 1))
    return np.array([np.abs(rho) ** q, one, rho]), np.array([slope, 0 * one, one]), ratio


def _model_triples(model: LocalModel, rows: Array, ray: Array, across: Array, ratio: Array) -> None:
    model.add_rays(rows, ray.T)
    ratio = np.minimum(ratio, _STIFFEST / (across**2).sum(axis=0))
    for i in (0, 2):
        for j in (0, 2):
            model.compliance.append((rows[:, i], rows[:, j], ratio * across[i] * across[j]))
