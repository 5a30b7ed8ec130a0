"""Problems built backwards from a known optimum, and then made hard to recognize.

Most rows come in pairs with equal x, whose pulls on the fit cancel. A few more rows, the anchors,
pull with chosen strengths, and the penalty's weights are set to balance them exactly. The planted
value is worked out in fractions from the data as stored, so no true lower bound can be above it.
"""

from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import convexreg as cr
from convexreg.core.errors import NotApplicableError

PAIRS, P = 12, 4
ROUNDING = 1e-11  # of the planted value, by which a bound may pass it
TAU, EPSILON = Fraction(1, 4), Fraction(1, 2)


class KnownLoss(NamedTuple):
    loss: object
    exact: object  # of one residual, in fractions
    residual_with_slope: object  # for small slopes
    below_weight: float = 1.0  # what a pair's lower row must weigh to cancel the upper


LOSSES = {
    "squared": KnownLoss(cr.losses.Squared(), lambda r: r * r / 2, lambda u: u),
    "absolute": KnownLoss(cr.losses.Absolute(), abs, lambda u: 0 * u),
    "huber": KnownLoss(
        cr.losses.Huber(1),
        lambda r: r * r / 2 if abs(r) < 1 else abs(r) - Fraction(1, 2),
        lambda u: u,
    ),
    "quantile": KnownLoss(
        cr.losses.Quantile(float(TAU)),
        lambda r: max(TAU * r, (TAU - 1) * r),
        lambda u: 0 * u,
        float(TAU / (1 - TAU)),
    ),
    "tube": KnownLoss(
        cr.losses.EpsilonInsensitive(float(EPSILON)),
        lambda r: max(abs(r) - EPSILON, 0),
        lambda u: float(EPSILON) * np.sign(u),
    ),
    "expression": KnownLoss(
        lambda r: cp.abs(r) + cp.square(r), lambda r: abs(r) + r * r, lambda u: 0 * u
    ),
}
FORMS = ("free", "price", "budget", "ridge price", "ridge budget", "constraints", "net", "box")
METHODS = ("osqp", "scs", "auto", "closed_form", "homotopy", "coordinate_descent", "active_set")
METHODS += ("dual_newton", "proximal_gradient", "admm", "gradient_descent", "subgradient")
METHODS += ("reference", "augmented_lagrangian")
DISGUISES = ("units", "offsets", "collinear", "outliers", "weights")


class Planted(NamedTuple):
    model: object
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    coef: np.ndarray
    value: float


def exact(array):
    return np.vectorize(Fraction, otypes=[object])(array)


def plant(seed, loss, form, disguises):
    rng, known = np.random.default_rng(seed), LOSSES[loss]
    plain = rng.standard_normal((P + 2 + PAIRS, P))
    mixing, offsets = np.eye(P), np.zeros(P)
    if "collinear" in disguises:
        mixing[:2, 1] = 1, 10 ** rng.uniform(-10, -4)
    if "offsets" in disguises:
        offsets = 10 ** rng.uniform(0, 2 if "collinear" in disguises else 9, P)
    units = 10 ** rng.uniform(-8, 8, P) if "units" in disguises else np.ones(P)
    distinct = (plain @ mixing + offsets) * units
    anchors, paired = distinct[: P + 2], distinct[P + 2 :]

    # Half the time nothing pulls on what two collinear columns share, so they are barely penalized.
    wanted = rng.standard_normal(P) * np.r_[rng.integers(2), np.ones(P - 1)]
    slopes = np.linalg.lstsq(np.c_[plain[: P + 2], np.ones(P + 2)].T, np.r_[wanted, 0])[0]
    slopes = exact(0.2 * slopes / np.abs(slopes).max() * (form != "free"))
    slopes -= slopes.sum() / len(slopes)
    pull = (exact(anchors).T @ slopes).astype(float)
    coef = rng.uniform(1, 3, P) / units
    if not wanted[0] or form == "free":
        coef[:2] = np.array([-1, 1]) / units[:2] / mixing[1, 1]
    coef = np.where(pull == 0, coef, np.abs(coef) * np.sign(pull))
    if form == "box":
        coef = np.sign(coef) * np.abs(coef).min()
    model, priced = _balancing(form, known.loss, coef, pull)

    apart, weights = rng.uniform(0.6, 2, PAIRS), np.ones(PAIRS)
    if "outliers" in disguises:
        apart[:2] = 10 ** rng.uniform(3, 15, 2)
    if "weights" in disguises:
        weights = 10 ** rng.uniform(-9, 6, PAIRS)
    X = np.vstack([anchors, paired, paired])
    weights = np.r_[np.ones(P + 2), weights, known.below_weight * weights]
    fitted = exact(X) @ exact(coef)
    fitted -= fitted[0]
    y = fitted.astype(float) + np.r_[known.residual_with_slope(slopes.astype(float)), apart, -apart]
    value = exact(weights) @ [known.exact(r) for r in exact(y) - fitted] + priced
    return Planted(model, X, y, weights, coef, float(value))


def _balancing(form, loss, coef, pull):
    """The model whose optimum is `coef`, and what its penalty adds to the objective there."""
    if form == "free":
        return cr.least_squares(loss=loss), 0
    if form == "constraints":
        signs = np.sign(pull)
        return cr.least_squares(
            loss=loss, constraints=lambda w: [cp.multiply(signs, w - coef) <= 0]
        ), 0
    if form == "box":
        return cr.bridge(np.inf, s=abs(coef[0]), loss=loss), 0
    if form == "net":
        l2 = np.min(pull / coef) / 4
        weights = np.abs(pull - 2 * l2 * coef)
        penalty_value = exact(weights) @ exact(np.abs(coef)) + Fraction(l2) * sum(exact(coef) ** 2)
        return cr.Penalized(cr.penalties.L1(weights), 1.0, l2=l2, loss=loss), penalty_value
    if form.startswith("ridge"):
        weights = np.sqrt(pull / coef / 2)
        penalty = cr.penalties.Tikhonov(np.diag(weights))
        penalty_value = exact(weights) ** 2 @ exact(coef) ** 2
    else:
        penalty = cr.penalties.L1(weights=np.abs(pull))
        penalty_value = exact(np.abs(pull)) @ exact(np.abs(coef))
    if form.endswith("price"):
        return cr.Penalized(penalty, 1.0, loss=loss), penalty_value
    return cr.Constrained(penalty, np.nextafter(float(penalty_value), np.inf), loss=loss), 0


def drawn(seed):
    """The arguments of `plant`: every loss and form in turn, with a random set of disguises."""
    rng = np.random.default_rng(seed)
    loss, form = list(LOSSES)[seed % len(LOSSES)], FORMS[seed // len(LOSSES) % len(FORMS)]
    chosen = rng.choice(
        DISGUISES, rng.integers(1, 4), replace=False, p=[0.15, 0.15, 0.4, 0.15, 0.15]
    )
    return seed, loss, form, sorted(map(str, chosen))


def fit(problem, method, **options):
    """The method's best, converged or not, or None if it does not apply or finds no point."""
    weighted = {"sample_weight": problem.weights}
    try:
        return cr.solve(*problem[:3], method=method, strict=False, **weighted, **options)
    except (NotApplicableError, cr.ConvergenceError):
        return None
