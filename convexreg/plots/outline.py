"""The curves of the two-coefficient picture: a penalty's ball and the loss's ellipses.

An outline is an array with a row for each vertex, counter-clockwise, whose last row is its first.
"""

import itertools
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from convexreg.conic.compiled import quietly
from convexreg.core.arrays import EPS, Array, dense
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.base import Penalty

SAG = 3e-4  # how far a chord may fall short of the boundary, as a share of the ball's size
COMPASS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)], float)
_PARALLEL = 1e-6  # the sine below which two edges have no meeting point to speak of
_TRACED = 1e-10  # how exactly a point of the boundary is found, as a share of the ball's size
_STRAIGHT = 1e-11  # a bend below this is rounding, where the boundary is found in NumPy
_STRAIGHT_BY_SOLVER = 1e-7  # and below this where a conic solver finds it
_SMALLEST_BALL = 1e-3  # of the window: a smaller ball is traced no more finely


def ball_outline(
    penalty: Penalty, s: float, reach: Any, sag: float = SAG, centre: Any = (0.0, 0.0)
) -> Array:
    """The boundary of {w ∈ R² : P(w) ≤ s} inside the window |wⱼ| ≤ reachⱼ.

    reach: one number or two. Let it exceed the view, to hide where an unbounded ball is cut.
    centre: a point of the window. If it is inside the ball, no solver is needed.

    Every vertex lies on the boundary, and straight edges meet at their true corner. A ball with no
    area, such as the cross of q = 0, is traced out and back. An empty ball has no rows.
    """
    penalty.check_size(2)
    reach = np.broadcast_to(np.asarray(reach, dtype=float), 2)
    if not penalty.convex:
        vertices = _concave(penalty, s, reach, sag)
    elif not s and penalty.at(2).definite:
        vertices = np.zeros((1, 2))
    elif (value := _finite_everywhere(penalty)) and value(centre := np.array(centre, float)) < s:
        window = -reach - centre, reach - centre
        vertices = centre + _by_rays(lambda move: value(centre + move) - s, window, sag)
    else:
        vertices = _by_solves(penalty, s, reach, sag)
    return np.vstack([vertices, vertices[:1]]) + 0.0


class QuadraticLoss:
    """A model's squared loss as a function of w, with the best intercept and any fixed l2 term.

    It is `least` + (w − centre)ᵀH(w − centre), where `centre` is the minimizer of least norm.
    """

    def __init__(self, model: Regularized, data: Dataset) -> None:
        table = np.column_stack([dense(data.X), data.y])
        if model.intercept:
            table = table - table[0]  # so that a constant column becomes exactly 0
            table -= np.average(table, axis=0, weights=data.u)
        table *= np.sqrt(model.loss.factor(data.n) * data.u)[:, None]
        table = np.vstack([table, np.sqrt(model.l2).reshape(-1, 1) * np.eye(2, 3)])
        A, target = table[:, :2], table[:, 2]
        units = np.linalg.norm(A, axis=0)
        units[units == 0] = 1
        left, sizes, right = np.linalg.svd(A / units, full_matrices=False)
        curved = sizes > EPS * len(A) * sizes[0]
        self._root = sizes[curved, None] * right[curved] * units  # H = rootᵀroot
        self._axes = (right[curved] / units).T / sizes[curved]  # root @ axes = I
        self.flat = np.linalg.qr((right[~curved] / units).T)[0].T  # directions that cost nothing
        centre = self._axes @ (left[:, curved].T @ target)
        self.centre = centre - self.flat.T @ (self.flat @ centre)
        self.least = float(np.sum((target - A @ self.centre) ** 2))

    def excess(self, w: Array) -> float:
        """The loss at w, less `least`."""
        return float(np.sum((self._root @ (w - self.centre)) ** 2))

    def ellipse(self, excess: float, reach: Any, points: int = 360) -> Array:
        """The outline on which the loss is `least` + `excess`.

        Collinear columns make it a strip, which is cut off outside the window |wⱼ| ≤ reachⱼ.
        """
        far = 2 * (np.max(reach) + np.linalg.norm(self.centre))
        axes = np.column_stack([np.sqrt(excess) * self._axes, far * self.flat.T])
        angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
        unit = COMPASS[1::2] if len(self.flat) else np.c_[np.cos(angles), np.sin(angles)]
        if _cross(*axes.T) < 0:
            unit = unit[::-1]
        return self.centre + np.vstack([unit, unit[:1]]) @ axes.T


def _concave(penalty: Any, s: float, reach: Array, sag: float) -> Array:
    """By sharing the budget out between the two coefficients."""
    if (concave := (terms := penalty.at(2)).concave) is None:
        if terms.value(np.zeros(2)) < s:
            vertices = _by_rays(lambda w: terms.value(w) - s, (-reach, reach), sag)
            if _is_a_star(lambda w: terms.value(w) <= s, vertices, reach):
                return vertices
        raise ValueError(
            f"The ball of {penalty.label} at s={s:g} cannot be drawn: it must have 0 strictly "
            "inside, and no ray from 0 may leave it and come back."
        )
    most = concave.values(reach)  # what each coefficient costs at the window's edge
    if (s := s - terms.least) < 0:
        return np.zeros((0, 2))
    if s >= most.sum():
        return reach * COMPASS[1::2]
    if not concave.largest_within(s, reach).any():
        return np.zeros((1, 2))
    if concave.power == 0:
        return reach * COMPASS * np.tile([[1], [0]], (4, 1))
    first = np.linspace(min(s, most[0]), max(s - most[1], 0), 81)
    arc = concave.largest_within(np.c_[first, s - first], reach)
    half = np.vstack([arc, arc[::-1] * (-1, 1)])
    whole = np.vstack([half, -half])
    return whole[(whole != np.roll(whole, 1, axis=0)).any(axis=1)]


def _is_a_star(inside: Callable[[Array], bool], vertices: Array, reach: Array) -> bool:
    """Whether a few points on the rays through some vertices are on the side that they seem."""
    some = vertices[:: len(vertices) // 24 + 1]
    tries = ((k * vertex, k < 1) for vertex in some for k in (0.3, 0.6, 0.9, 1.1, 1.5, 2, 4))
    return all(inside(w) == seems for w, seems in tries if np.all(np.abs(w) <= reach))


def _finite_everywhere(penalty: Penalty) -> Callable[[Array], float] | None:
    """w ↦ P(w), unless P has constraints, a domain or variables of its own."""
    if penalty.built_in:
        return penalty.at(2).value
    value = ExpressionValue(penalty, 2)
    limited = any(not limit.expr.is_nonpos() for limit in value.expression.domain)
    if value.latent or limited or penalty.build(value.w)[1]:
        return None
    return terms.value if (terms := penalty.at(2)).explicit else value


def _by_rays(overspent: Callable[[Array], float], window: tuple[Array, Array], sag: float) -> Array:
    """A ball that each ray from the origin leaves once. No solver's accuracy enters."""

    def leave(direction: Array) -> Array:
        end = direction / np.max(direction / np.array(window))
        if overspent(end) <= 0:
            return end
        while overspent(end / 4) > 0:
            end = end / 4
        return end * brentq(lambda t: min(overspent(t * end), 1e300), 0.25, 1, xtol=EPS)

    starts = np.array([leave(direction) for direction in COMPASS])
    size = np.abs(starts).max(axis=0)
    vertices = _refined(starts / size, lambda a, b: leave((a + b) * size) / size, sag)

    # Where the edges on either side of a chord meet inside the ball, they meet at its corner.
    edges, cornered = np.roll(vertices, -1, axis=0) - vertices, []
    before, after = np.roll(edges, 1, axis=0), np.roll(edges, -1, axis=0)
    for vertex, into, chord, onward in zip(vertices, before, edges, after, strict=True):
        cornered.append(vertex)
        if min(_sine(into, chord), _sine(chord, onward), _sine(into, onward)) > _PARALLEL:
            meeting = vertex + into * _cross(chord, onward) / _cross(into, onward)
            if np.allclose(leave(meeting * size) / size, meeting, rtol=0, atol=_TRACED):
                cornered.append(meeting)
    return _without_straight_runs(np.array(cornered), _STRAIGHT) * size


def _by_solves(penalty: Penalty, s: float, reach: Array, sag: float) -> Array:
    """Any convex ball, from its farthest point in each direction."""
    z, direction = cp.Variable(2), cp.Parameter(2)
    penalty_value, conditions = penalty.build(cp.multiply(reach, z))
    # A budget can be what rounding left of 0, so P at the window's corners helps set the scale.
    corners = np.array([penalty.value(corner * reach) for corner in COMPASS[1::2]])
    scale = max(s, _SMALLEST_BALL**2 * corners.max(initial=0, where=corners < np.inf)) or 1
    within = [penalty_value / scale <= s / scale, cp.abs(z) <= 1, *conditions]
    problem = cp.Problem(cp.Maximize(direction @ z), within)

    def farthest(towards: Array) -> Array | None:
        direction.value = towards / (np.linalg.norm(towards) or 1)
        try:
            with quietly():
                problem.solve(
                    cp.CLARABEL, tol_gap_abs=_TRACED, tol_gap_rel=_TRACED, tol_feas=_TRACED
                )
        except cp.SolverError as error:
            raise ConvergenceError(f"The ball {penalty} ≤ {s:g} could not be traced.") from error
        return z.value

    if farthest(COMPASS[0]) is None:
        return np.zeros((0, 2))
    starts = np.array([farthest(towards) for towards in COMPASS])
    size = max(np.ptp(starts, axis=0).max() / 2, _SMALLEST_BALL)
    vertices = _refined(starts, lambda a, b: farthest((b - a)[::-1] * (1, -1)), sag * size)
    return _without_straight_runs(vertices, _STRAIGHT_BY_SOLVER) * reach


def _refined(starts: Array, between: Callable[[Array, Array], Any], sag: float) -> Array:
    """Splits each chord at the boundary point `between` its ends, until none sags."""

    def up_to(a: Array, b: Array) -> list[Array]:
        if (length := np.linalg.norm(b - a)) <= sag / 100:
            return [a]
        middle = between(a, b)
        if abs(_cross(middle - a, b - a)) <= sag * length:
            return [a, middle] if (middle - a) @ (b - middle) > 0 else [a]
        return up_to(a, middle) + up_to(middle, b)

    return np.vstack([up_to(a, b) for a, b in itertools.pairwise([*starts, starts[0]])])


def _without_straight_runs(vertices: Array, noise: float) -> Array:
    kept = list(vertices)
    for index in reversed(range(len(kept))):
        a, vertex, b = kept[index - 1], kept[index], kept[(index + 1) % len(kept)]
        along = np.clip((vertex - a) @ (b - a) / ((b - a) @ (b - a) or 1), 0, 1)
        if len(kept) > 1 and np.linalg.norm(a + along * (b - a) - vertex) <= noise:
            del kept[index]
    return np.array(kept)


def _cross(a: Array, b: Array) -> float:
    return float(a[0] * b[1] - a[1] * b[0])


def _sine(a: Array, b: Array) -> float:
    return _cross(a, b) / (float(np.linalg.norm(a) * np.linalg.norm(b)) or 1)
