"""The time of `method="reference"` on penalties, constraints and losses typed as expressions.

The columns are in raw units, with offsets. Each model is solved with a price, and then with
sample weights under a budget. Run it alone for a line on each.
"""

import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from measure import Row, timed

import convexreg as cr

Expression = cp.Expression
SHAPES = {"tall": (300, 12), "wide": (50, 120)}
MEDIAN_LIMIT, WORST_LIMIT = 2.0, 30.0  # CPU seconds
COLUMNS = {
    "work": "Work",
    "median": "Median seconds",
    "worst": "Worst",
    "slowest": "Slowest",
    "gap": "Largest gap",
}


def groups(w: Expression, size: int = 4, stride: int = 4) -> list[Expression]:
    return [w[j : j + size] for j in range(0, w.size - size + 1, stride)]


def grid(w: Expression) -> Expression:
    return cp.reshape(w, (3, w.size // 3), order="C")


def ring(w: Expression) -> Expression:
    """The differences along the edges of a graph with cycles."""
    nodes = np.arange(w.size)
    return cp.hstack([w - w[np.roll(nodes, 1)], w - w[np.roll(nodes, 5)]])


def latent_groups(w: Expression) -> tuple:
    starts = range(0, w.size - 3, 2)
    parts = [cp.Variable(4) for _ in starts]
    whole = sum(np.eye(w.size)[:, j : j + 4] @ part for j, part in zip(starts, parts, strict=True))
    return sum(map(cp.norm2, parts)), [w == whole]


def generalized_variation(w: Expression) -> Expression:
    slope = cp.Variable(w.size - 1)
    return cp.norm1(cp.diff(w) - slope) + 2 * cp.norm1(cp.diff(slope))


def dirty(w: Expression) -> Expression:
    shared = cp.Variable(grid(w).shape)
    return cp.sum(cp.max(cp.abs(shared), axis=0)) + 0.6 * cp.norm1(grid(w) - shared)


def wedge(w: Expression) -> tuple:
    scale = cp.Variable(w.size)
    ratios = sum(cp.quad_over_lin(w[j], scale[j]) for j in range(w.size))
    return (ratios + cp.sum(scale)) / 2, [cp.diff(scale) <= 0]


def cooperative(w: Expression) -> Expression:
    return sum(cp.norm2(cp.pos(part)) + cp.norm2(cp.neg(part)) for part in groups(w))


def hierarchy(w: Expression) -> list:
    """Each interaction is at most its main effect, split into a positive and a negative part."""
    up, down = cp.Variable(3, nonneg=True), cp.Variable(3, nonneg=True)
    rows = grid(w)
    return [rows[:, 0] == up - down, cp.norm(rows[:, 1:], 1, axis=1) <= up + down, up + down <= 2]


def spline(p: int) -> np.ndarray:
    second = np.diff(np.eye(p), 2, axis=0)
    return second.T @ second


PENALTIES: dict[str, Callable] = {
    "graph fused": lambda w: cp.norm1(ring(w)) + cp.norm1(w) / 2,
    "cubic trend": lambda w: cp.norm1(cp.diff(w, 4)),
    "overlapping groups": lambda w: sum(map(cp.norm2, groups(w, 4, 2))),
    "sparse group": lambda w: cp.norm1(w) + 2 * cp.mixed_norm(grid(w).T, 2, 1),
    "group fused": lambda w: cp.sum(cp.norm(cp.diff(grid(w), axis=1), 2, axis=0)),
    "cooperative": cooperative,
    "sorted": lambda w: cp.dotsort(cp.abs(w), np.linspace(2, 0.5, w.size)),
    "nuclear": lambda w: cp.normNuc(grid(w)),
    "spectral": lambda w: cp.sigma_max(grid(w)),
    "image variation": lambda w: cp.tv(grid(w)),
    "Huber differences": lambda w: cp.sum(cp.huber(cp.diff(w), 0.1)),
    "dead zone": lambda w: cp.sum(cp.pos(cp.abs(w) - 0.2)),
    "asymmetric": lambda w: cp.sum(cp.maximum(3 * w, -w)),
    "pseudo-Huber": lambda w: cp.sum(cp.norm(cp.vstack([w, np.full(w.size, 0.1)]), axis=0)),
    "log cosh": lambda w: cp.sum(cp.logistic(2 * w) - w),
    "cosh": lambda w: cp.sum(cp.exp(w) + cp.exp(-w)),
    "range": lambda w: cp.max(w) - cp.min(w),
    "spread": lambda w: cp.norm2(w - cp.mean(w)),
    "spline": lambda w: cp.quad_form(w, spline(w.size), assume_PSD=True),
    "squared groups": lambda w: cp.square(sum(map(cp.norm2, groups(w)))),
    "1.2-norms": lambda w: sum(cp.pnorm(part, 1.2) for part in groups(w)),
    "larger of two": lambda w: cp.maximum(cp.norm1(w), 3 * cp.norm1(cp.diff(w))),
    "divergence": lambda w: (cp.sum(cp.kl_div(w, 0.5)), [w >= 0]),
    "barrier": lambda w: (-cp.sum(cp.log(1 - cp.square(w / 4))), [cp.abs(w) <= 4]),
    "latent groups": latent_groups,
    "generalized variation": generalized_variation,
    "dirty": dirty,
    "wedge": wedge,
}
CONSTRAINTS: dict[str, Callable] = {
    "convex": lambda w: [cp.diff(w, 2) >= 0],
    "Lipschitz": lambda w: [cp.abs(cp.diff(w)) <= 0.1],
    "capped simplex": lambda w: [w >= 0, w <= 0.3, cp.sum(w) == 1],
    "leverage": lambda w: [cp.sum(w) == 1, cp.norm1(w) <= 1.6],
    "cone": lambda w: [cp.norm2(w[1:]) <= w[0]],
    "ellipsoid": lambda w: [cp.sum_squares(cp.cumsum(w)) <= 2],
    "semidefinite": lambda w: [grid(w)[:, :3] >> 0],
    "diversity": lambda w: [w >= 0, cp.sum(w) == 1, cp.sum(cp.entr(w)) >= 2],
    "hierarchy": hierarchy,
}
LOSSES: dict[str, Callable] = {
    "square root": cp.norm2,
    "Chebyshev": cp.norm_inf,
    "absolute": cp.abs,
    "expectile": lambda r: 0.8 * cp.square(cp.pos(r)) + 0.2 * cp.square(cp.neg(r)),
    "power 1.5": lambda r: cp.power(cp.abs(r), 1.5),
    "squared tube": lambda r: cp.square(cp.pos(cp.abs(r) - 0.5)),
    "worst tenth": lambda r: cp.sum_largest(cp.abs(r), r.size // 10),
    "linex": lambda r: cp.exp(r / 10) - r / 10 - 1,
}
TOTALS = (cp.norm2, cp.norm_inf, LOSSES["worst tenth"])  # which take no sample weights


class Case(NamedTuple):
    name: str
    model: Any
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def raw_data(n: int, p: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y and sample weights, of which some are 0."""
    rng = np.random.default_rng(seed)
    standard = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    units = 10 ** rng.uniform(-1, 2, p)
    effects = rng.standard_normal(p) * (rng.random(p) < 6 / p)
    y = 150 + 3 * standard @ effects + rng.standard_t(4, n)
    return (standard + 10 ** rng.uniform(-1, 2, p)) * units, y, rng.integers(0, 4, n)


def models() -> Iterator[tuple[str, Any]]:
    fused = cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w)))
    for name, penalty in PENALTIES.items():
        yield name, cr.Penalized(cr.Penalty(penalty), 40)
    for name, rule in CONSTRAINTS.items():
        yield name, cr.Penalized(fused, 20, constraints=rule)
    for name, loss in LOSSES.items():
        yield name + " loss", cr.Penalized(fused, 0.3 if loss in TOTALS else 3, loss=loss)


def solves(shape: str, words: tuple[str, ...] = ()) -> Iterator[tuple[Case, Any, float]]:
    """Each case, with its solution and CPU seconds. The budget is what a higher price spends."""
    X, y, weights = raw_data(*SHAPES[shape])
    for name, model in models():
        if words and not any(word in name for word in words):
            continue
        yield (first := _solved(Case(f"{name}, {shape}", model, X, y, None)))
        twin = model.replace(s=first[1].s)
        u = None if getattr(model.loss, "expression", None) in TOTALS else weights
        yield _solved(Case(f"{name}, {shape}, budget", twin, X, y, u))


def _solved(case: Case) -> tuple[Case, Any, float]:
    _, model, X, y, u = case
    options = {"method": "reference", "sample_weight": u, "strict": False}
    return case, *timed(lambda: cr.solve(model, X, y, **options))


def times() -> list[Row]:
    return [_summary(shape) for shape in SHAPES]


def _summary(shape: str) -> Row:
    cases, fits, seconds = zip(*solves(shape), strict=True)
    quick = statistics.median(seconds) < MEDIAN_LIMIT and max(seconds) < WORST_LIMIT
    return {
        "work": f"{len(cases)} problems, " + "×".join(map(str, SHAPES[shape])),
        "median": statistics.median(seconds),
        "worst": max(seconds),
        "slowest": cases[np.argmax(seconds)].name,
        "gap": max(fit.gap for fit in fits),
        "met": quick and all(fit.converged for fit in fits),
        "aim": f"all converged, in {MEDIAN_LIMIT:g} s at the median and {WORST_LIMIT:g} s at worst",
    }


if __name__ == "__main__":
    for each in SHAPES:
        for case, fit, seconds in solves(each):
            print(f"{case.name:42}{fit.method:22}{fit.gap:8.0e}{seconds:7.2f} s", flush=True)
