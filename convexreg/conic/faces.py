"""Which constraints hold a conic solution in place, and their shape near it.

Each held block of rows is modelled as  s = ray·τ − compliance·z  with  rayᵀz = 0,
where s = b − Ax. A linear constraint or a cone's tip has neither ray nor compliance, so s = 0.
On a cone's curved side, s slides along a ray, and the compliance is the inverse curvature.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from convexreg.conic.program import Cones, SecondOrder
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

    def add_rays(self, rows: Array, cones: Array, entries: Array) -> None:
        """For each row: its cone, counting from 0, and its entry in that cone's ray."""
        lengths = np.sqrt(np.bincount(cones, entries**2))
        self.rays.append((rows, self.ray_count + cones, entries / lengths[cones]))
        self.ray_count += len(lengths)


@dataclass(frozen=True)
class ActiveSet:
    cones: Cones
    active: Array  # of the inequalities
    second_order: Array  # FREE, SIDE or TIP for each cone
    triple: Array  # likewise, for the exponential cones and then the power cones

    @classmethod
    def near(cls, cones: Cones, s: Array, z: Array) -> ActiveSet:
        """Of each complementary pair, the larger is taken to be the one that is not zero."""
        (s_low, s_high), (z_low, z_high) = map(cones.second_order.spectrum, (s, z))
        states = np.select([z_low > s_high, z_high > s_low], [TIP, SIDE], FREE)
        triples = np.r_[cones.exponential, cones.power]
        s_size, z_size = np.abs(s[triples]).max(axis=1), np.abs(z[triples]).max(axis=1)
        triple = np.select(
            [s_size < _AT_THE_TIP * z_size, z_size > _depth(cones, s)], [TIP, SIDE], FREE
        )
        return cls(cones, z[cones.inequalities] > s[cones.inequalities], states, triple)

    @property
    def curved(self) -> bool:
        return bool((self.second_order == SIDE).any() or (self.triple == SIDE).any())

    def changes_from(self, other: ActiveSet) -> int:
        pairs = zip(self._states, other._states, strict=True)
        return sum(int(np.count_nonzero(ours != theirs)) for ours, theirs in pairs)

    @property
    def _states(self) -> tuple[Array, Array, Array]:
        return self.active, self.second_order, self.triple

    def key(self) -> bytes:
        return b"".join(each.tobytes() for each in self._states)

    def model(self, s: Array, z: Array) -> LocalModel:
        cones = self.cones
        model = LocalModel(np.zeros(len(s), dtype=bool))
        model.held[: cones.zero] = True
        model.held[cones.inequalities] = self.active
        states = self.second_order[cones.second_order.cone_of_row]
        model.held[cones.second_order.rows] = states != FREE
        if (on_side := states == SIDE).any():
            _model_second_order(model, cones.second_order, on_side, s, z)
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
        curved, on_side = cones.second_order, self.second_order == SIDE
        s_slip, z_slip = _SLIP * curved.largest(s_size), _SLIP * curved.largest(z_size)
        breached = (curved.spectrum(s)[0] < -s_slip) | (curved.spectrum(z)[0] < -z_slip)
        second_order = np.select(
            [
                on_side & (s[curved.heads] < -s_slip),
                on_side & (z[curved.heads] < -z_slip),
                breached,
            ],
            [TIP, FREE, SIDE],
            self.second_order,
        )
        triples, triple = np.r_[cones.exponential, cones.power], self.triple.copy()
        if len(triples):
            s_slip = _SLIP * s_size[triples].max(axis=1)
            triple[(self.triple == FREE) & (_depth(cones, s) < -s_slip)] = SIDE
            multiplier = z[np.r_[cones.exponential[:, 2], cones.power[:, 0]]]
            triple[(self.triple == SIDE) & (multiplier < -_SLIP * z_size[triples].max(axis=1))] = (
                FREE
            )
        return ActiveSet(cones, active, second_order, triple)


def _depth(cones: Cones, s: Array) -> Array:
    """How far inside each exponential and power cone s lies."""
    x, y, z = s[cones.exponential].T
    exponential = z - y * np.exp(x / y.clip(TINY))
    x, y, z = s[cones.power].T
    q = 1 / cones.alpha
    by_height = x - y * (np.abs(z) / y.clip(TINY)) ** q
    by_width = x.clip(0) ** cones.alpha * y.clip(0) ** (1 - cones.alpha) - np.abs(z)
    return np.r_[exponential, np.where(np.abs(by_height) < np.abs(by_width), by_height, by_width)]


def _model_second_order(
    model: LocalModel, cones: SecondOrder, on_side: Array, s: Array, z: Array
) -> None:
    # s = s₀(1, u) and z = z₀(1, −u) for one unit vector u; the larger of the two knows u better.
    across, rows, cone = s - z, cones.rows[on_side], cones.cone_of_row[on_side]
    across[cones.heads[(cones.radii(across) == 0) & (cones.sizes > 1)] + 1] = 1
    across[cones.heads] = np.where(cones.sizes > 1, cones.radii(across), 1)
    model.add_rays(rows, np.unique(cone, return_inverse=True)[1], across[rows])
    s_size, z_size = (np.abs(cones.spectrum(v)[1]) for v in (s, z))
    ratio = np.minimum(s_size / z_size.clip(TINY), _STIFFEST)[cone]
    model.compliance.append((rows, rows, np.where(rows == cones.heads[cone], -ratio, ratio)))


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
    model.add_rays(rows.ravel(), np.arange(rows.size) // 3, ray.T.ravel())
    ratio = np.minimum(ratio, _STIFFEST / (across**2).sum(axis=0))
    for i in (0, 2):
        for j in (0, 2):
            model.compliance.append((rows[:, i], rows[:, j], ratio * across[i] * across[j]))
