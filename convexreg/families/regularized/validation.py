"""Catches, when a user's expression is first used, the mistakes that would pass in silence."""

from __future__ import annotations

import weakref
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.conic.compiled import value_of
from convexreg.core import repeats
from convexreg.core.arrays import Array, Shape, rounded
from convexreg.core.data import Dataset
from convexreg.core.responses import observed
from convexreg.cvx.adoption import variables_in
from convexreg.cvx.lifting import lifted, without_compiling
from convexreg.cvx.silence import quietly
from convexreg.cvx.spelling import shown
from convexreg.cvx.terms import nonconvex_terms
from convexreg.cvx.tree import first_fault, operands
from convexreg.families.regularized.auxiliary import is_unbounded, minimum, value_function
from convexreg.families.regularized.literal import (
    penalty_and_conditions,
    side_constraints,
    side_constraints_as_written,
)
from convexreg.families.regularized.models import Regularized
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty

_SCALES = (1.0, 30.0, 0.03, 1e4, 1e-4)
_SAME_VALUE = 1e-6  # a value that takes a solve is no more exact than this
_passed: weakref.WeakKeyDictionary[Penalty, dict[Any, list[str]]] = weakref.WeakKeyDictionary()
_SOLVER_SLIP = 1e-7  # how far a conic solver's point may miss a constraint or the optimum
_SAME_SUM = 1e-9  # between two orders of adding up the same terms


@without_compiling()
def validate(model: Regularized, data: Dataset) -> list[str]:
    """Raises for a mistake, and gives a note for each claim that it overrules."""
    w, penalty = cp.Variable(data.shape, name="w"), model.penalty
    model.loss.check(observed(data.y)[data.u > 0])
    require_every_class(data)
    if np.size(model.l2) not in (1, data.p):
        raise ValueError(f"l2 has {len(model.l2)} entries for {data.p} columns; give one number.")
    if not (model.loss.built_in or model.loss.of_risk_sets):
        _validate_loss(model, data)
    for name, constraint in side_constraints(model, w).items():
        _require_convex_constraint(f"The constraint {name}", constraint)
    if penalty.built_in:
        penalty.check_size(data.p)
        return []
    if (key := (data.shape, model.constraints)) not in (notes := _passed.setdefault(penalty, {})):
        with quietly():
            _validate_penalty(model, w)
            claims = (piece for piece in penalty.pieces() if piece.said_separable)
            notes[key] = [note for piece in claims if (note := _inseparability(piece, data.shape))]
    return notes[key]


def skip_penalty_checks(model: Regularized, shape: tuple[int, ...]) -> None:
    _passed.setdefault(model.penalty, {})[shape, model.constraints] = []


def require_every_class(data: Dataset) -> None:
    if data.classes is not None and not (counts := data.u @ observed(data.y)).all():
        raise ValueError(
            f"The class {data.classes.tolist()[counts.argmin()]!r} has no row of positive weight "
            "among those being fitted, so its probability would fall without end. Drop the class "
            "or merge it with another. In cross-validation, every training set needs each class."
        )


def _validate_loss(model: Regularized, data: Dataset) -> None:
    loss = model.loss
    given = cp.Variable(data.y.shape, name=loss.argument)
    with quietly():
        total, latent = loss.total_at(given, data.y, data.weights), loss.is_latent(data.y)
        if not (loss.of_residuals or latent) and _ties_rows(loss, data.y):
            raise ValueError(
                f"In the loss {loss.label}, the term of one row depends on the eta of others. "
                "Write cp.multiply(y, eta) for a product: to CVXPY, y * eta and y @ eta are inner "
                "products."
            )
        _require_convex("The loss", total)
        (total,), stated = lifted([total])
        if not any(each is given for each in variables_in(total, *stated)):
            raise ValueError(
                f"The loss does not depend on {given}: it is {total}. Use its argument."
            )
        _require_whole_domain("The loss", total, given, stated)
        if data.weights is not None and _sees_repeats(loss, data):
            raise ValueError(
                f"sample_weight cannot be used with the loss {loss.label}: the term of a row "
                "changes with the other rows, so a weight of 2 would not be the row twice. A term "
                "may depend on its own row and be divided by a power of the number of rows. Work "
                "out other numbers, such as y.std(), in cr.FromData, or repeat the rows yourself."
            )


def _ties_rows(loss: Loss, y: Array) -> bool:
    """To CVXPY, y * eta is one inner product, which it then adds to every row."""
    eta = (y if loss.of_residuals else 0) + _probe(y.shape, 0.3, 0)
    moved = np.random.default_rng(0).permutation(len(y)) < len(y) / 2
    return _differ(*(loss.by_row(at, y)[~moved] for at in (eta, (eta.T + moved).T)))


@np.errstate(all="ignore")
def _sees_repeats(loss: Loss, data: Dataset) -> bool:
    """Whether the rows' terms change when some rows are repeated and others left out."""
    rows, y = repeats.unevenly(data.u), data.y
    if loss.is_latent(y):
        eta = (y if loss.of_residuals else 0) + _probe(y.shape, 1.0, 0)
        counts, once = 1.0 * np.bincount(rows, minlength=len(y)), np.ones(len(rows))
        return _differ(
            *np.array([loss.value(eta, y, counts), loss.value(eta[rows], y[rows], once)])
        )
    if _ties_rows(loss, y):
        return True
    if not loss.fits(np.r_[y, y]):  # it has numbers of its own for these very rows
        return False
    etas = ((y if loss.of_residuals else 0) + _probe(y.shape, scale, 0) for scale in _SCALES)
    return any(_differ(loss.by_row(eta, y)[rows], loss.by_row(eta[rows], y[rows])) for eta in etas)


def _differ(first: Array, second: Array) -> bool:
    return not np.allclose(first, second, rtol=_SAME_VALUE, atol=0, equal_nan=True)


def _validate_penalty(model: Regularized, w: cp.Variable) -> None:
    penalty, what = model.penalty, f"The penalty {model.penalty.label}"
    _require_unshared_variables(model, w)
    expression, conditions = penalty_and_conditions(model, w)
    stated = list(conditions.values())
    try:
        _require_convex(what, expression)
    except ValueError as refusal:
        raise ValueError(f"{refusal} {_nor_of_another_form(penalty, w)}".rstrip()) from None
    for constraint in stated:
        _require_convex_constraint(f"A constraint of the penalty {penalty.label}", constraint)
    if not any(v is w for part in (expression, *penalty.build(w)[1]) for v in part.variables()):
        raise ValueError(f"{what} does not depend on w: it is {expression}. Use its argument.")
    _require_whole_domain(what, expression, w, stated)
    known_bounded = expression.is_nonneg() or penalty.at(w.shape).least_at_zero
    if not known_bounded and is_unbounded(w, expression, stated):
        raise ValueError(
            f"{what} is unbounded below: {expression} falls without limit, so it rewards large "
            "coefficients. Is a cp.abs missing, or a constraint?"
        )
    for piece in penalty.pieces():
        _require_matching_value(piece, w.shape)
        if piece.given_prox:
            _require_matching_prox(piece, w.shape)


def _nor_of_another_form(penalty: Penalty, w: cp.Variable) -> str:
    try:
        nonconvex_terms(w, *penalty.as_written(w), doubting=True)
    except ValueError as doubt:
        return str(doubt)
    return f"To fit it as a penalty that is not convex, declare it with size={w.shape[0]}."


def _require_convex(what: str, expression: cp.Expression) -> None:
    if expression.is_convex():
        return
    culprit = first_fault(expression, lambda part: part.is_dcp())
    failing = f"{what} is not convex by CVXPY's rules (DCP): they fail at {shown(culprit)}"
    if not isinstance(culprit, cp.Expression):  # it stands in an indicator or an inner problem
        raise ValueError(f"{failing}.")
    if culprit.is_dcp():
        raise ValueError(
            f"{what} is not convex: {shown(culprit)} is concave. Check its sign or exponent."
        )
    parts = ", ".join(f"{shown(part)} is {part.curvature.lower()}" for part in operands(culprit))
    raise ValueError(
        f"{failing}, where {parts}. "
        "These rules miss some convex functions. If yours is one, rewrite that part: write "
        "cp.sum_squares(w) for w @ w, and cp.norm2(w) for sqrt(sum_squares(w))."
    )


def _require_convex_constraint(what: str, constraint: cp.Constraint) -> None:
    if not constraint.is_dcp():
        raise ValueError(
            f"{what} is not convex by CVXPY's rules (DCP): {shown(constraint)}. Write it as "
            "(convex) <= (concave), or as an equation between linear expressions."
        )


def _require_unshared_variables(model: Regularized, w: cp.Variable) -> None:
    """Each function gets its own copy of a variable, which would undo a link that was meant."""
    written = {"the constraints": variables_in(*side_constraints_as_written(model, w).values())}
    pieces = {id(piece.expression): piece for piece in model.penalty.pieces()}
    for place, piece in enumerate(pieces.values(), 1):
        if piece.built_in:
            continue
        expression, own = piece.as_written(w)
        name = f"term {place} of the penalty" if len(pieces) > 1 else "the penalty"
        variables = variables_in(expression, *own)
        for other, theirs in written.items():
            for shared in variables:
                if shared is not w and any(shared is variable for variable in theirs):
                    raise ValueError(
                        f"The variable {shared} is used by both {name} and {other}. To link them, "
                        "write one penalty that returns (expression, constraints). Otherwise "
                        "make a cp.Variable inside each function."
                    )
        written[name] = variables


def _probe(size: Shape, scale: float, seed: int) -> Array:
    values = scale * np.random.default_rng(seed).uniform(0.1, 3, size)
    return values * (-1.0) ** (np.indices(values.shape).sum(axis=0) + seed)


def _require_whole_domain(
    what: str, expression: cp.Expression, w: cp.Variable, stated: list[cp.Constraint]
) -> None:
    """CVXPY adds each function's domain to the constraints without a word."""
    limits = [c for c in expression.domain if [v.id for v in c.variables()] == [w.id]]
    limits = [
        c for c in limits if not (isinstance(c, cp.constraints.Inequality) and c.expr.is_nonpos())
    ]
    for seed, scale in enumerate((1.0, 1.0, 1e4, 1e4, 1e9, 1e9) if limits else ()):
        probe = _probe(w.shape, scale, seed)
        if stated:
            if not np.isfinite(minimum(w, cp.sum_squares(w - probe), stated)):
                return
            probe = value_of(w)
        w.value = probe
        for limit in limits:
            if not np.max(limit.violation()) <= _SOLVER_SLIP * scale:
                raise ValueError(
                    f"{what} has a hidden domain: CVXPY defines {expression} only where {limit}, "
                    "and would add that as a constraint. For a power, write cp.power(cp.abs(w), "
                    f"q). If you want the constraint, return (expression, [{limit}]) from the "
                    "penalty."
                )


def _inseparability(penalty: Penalty, p: Shape) -> str | None:
    """Dealing the entries of w out to two vectors, in other places, must not change the total."""
    if penalty.at(p).separable:
        return None
    value, rng = value_function(penalty, p), np.random.default_rng(0)
    for seed, scale in enumerate(_SCALES):
        w = _probe(p, scale, seed)
        if not np.isfinite(whole := value(w)):
            whole = value(w := np.abs(w))
        first = rng.permutation(w.size).reshape(p) < w.size / 2
        pieces = value(np.roll(w * first, 1)) + value(rng.permutation(w * ~first))
        pieces -= (at_zero := value(0 * w))
        if abs(whole - pieces) > _SAME_SUM * (abs(whole) + abs(at_zero)):
            return (
                f"separable=True was overruled: the penalty {penalty.label} is not of the form "
                "f(w₁) + f(w₂) + … with one function f. Drop separable=True."
            )
    return None


def _require_matching_value(penalty: Penalty, p: Shape) -> None:
    """A subclass with a `value` of its own, but the old expression, would be solved as the old."""
    if type(penalty).value is Penalty.value:
        return
    w = _probe(p, 1.0, 0)
    claimed, true = penalty.value(w), value_function(penalty, p)(w)
    if np.isfinite(true) and not np.isclose(claimed, true, rtol=_SAME_VALUE, atol=0):
        raise ValueError(
            f"{type(penalty).__name__}.value gives {claimed:.10g} at a test point, where its "
            f"expression gives {true:.10g}. The expression is what is solved; override it too."
        )


def _require_matching_prox(penalty: Penalty, p: Shape) -> None:
    """A point with a lower prox objective than the prox's own is proof that it is wrong."""
    value, w = value_function(penalty, p), cp.Variable(p)
    expression, constraints = penalty.build(w)
    for seed, scale in enumerate(_SCALES):
        v = _probe(p, scale, seed)
        growth = value(v) - value(0 * v)
        t = rounded(0.2 * float(np.vdot(v, v)) / growth, 1) if 0 < growth < np.inf else scale
        t = 0.7 if t == 1 else t
        try:
            claimed = np.asarray(penalty.at(p).prox(v.copy(), t), dtype=float)
        except Exception as error:
            raise ValueError(
                f"The prox of {penalty.label} raised {error!r}; fix or drop it."
            ) from error
        if claimed.shape != v.shape or not np.isfinite(claimed).all():
            raise ValueError(
                f"The prox of {penalty.label} must return {v.size} finite numbers, got {claimed}."
            )
        least = minimum(w, cp.sum_squares(w - v) / 2 + t * expression, constraints)
        true = value_of(w)
        reached = np.sum((claimed - v) ** 2) / 2 + t * value(claimed)
        w.value = claimed
        outside = any(
            np.max(c.violation()) > _SOLVER_SLIP * scale
            for c in constraints
            if len(c.variables()) == 1
        )
        if outside or (np.isfinite(least) and not reached <= least + _SOLVER_SLIP * abs(least)):
            j = int(np.argmax(np.abs(claimed - true)))
            raise ValueError(
                f"The prox of {penalty.label} does not match its expression: at t={t:g}, where "
                f"v[{j}]={v.flat[j]:.4g}, it gives {claimed.flat[j]:.6g} and the true prox "
                f"{true.flat[j]:.6g}. "
                "cr.check_prox(prox, penalty) names the slip."
            )
