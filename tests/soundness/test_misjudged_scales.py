"""A constant in the penalty says little about the size of w, and exp magnifies a poor guess."""

import cvxpy as cp
import numpy as np
import pytest
from planting import plant, result
from support import regression

import convexreg as cr

X, y = regression(40, 3)
X, COUNTS = 60 + 30 * X, np.round(np.exp(2 + y / y.std())) + 1
GAMMA = cr.losses.PredictionLoss(lambda eta, y: eta + cp.multiply(y, cp.exp(-eta)))


def entropy(w):
    up, down = cp.Variable(w.size), cp.Variable(w.size)
    return cp.sum(cp.kl_div(up, 0.1) + cp.kl_div(down, 0.1)), [w == up - down]


@pytest.mark.parametrize("loss", [cr.losses.Poisson(), GAMMA])
@pytest.mark.parametrize(("guess", "gap"), [(1e6, 1e-8), (1e12, 1e-3), (1e145, np.inf)])
def test_the_bound_holds_however_large_the_objective_is_guessed_to_be(
    loss, guess, gap, monkeypatch
):
    """The wildest guess spoils the fit. The bound must still be true, and close."""
    model = cr.Penalized(cr.Penalty(entropy), lam=3, loss=loss)
    best = cr.solve(model, X, COUNTS).objective
    plant(monkeypatch, "Scales.of", result(lambda found: type(found)(found.variables, guess)))
    fit = cr.solve(model, X, COUNTS, method="augmented_lagrangian", strict=False)
    assert -1e-9 <= (best - fit.lower_bound) / abs(best) <= 1e-4
    assert fit.gap <= gap
    assert not fit.converged or fit.objective == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("method", ["clarabel", "augmented_lagrangian"])
def test_a_steep_loss_at_zero_does_not_loosen_the_tolerance(method):
    model = cr.least_squares(loss=lambda r: cp.exp(r) - r - 1)
    noise = y / y.std() / 5
    best = cr.solve(model, X, noise).objective  # adding a column to y changes no residual
    fit = cr.solve(model, X, noise + X[:, 0], method=method)
    assert fit.objective == pytest.approx(best, rel=1e-7)


def test_nor_does_a_steep_loss_of_the_predictions():
    steep = cr.losses.PredictionLoss(lambda eta, y: cp.exp(eta - y) + cp.exp(y - eta))
    model, target = cr.least_squares(loss=steep), X[:, 0]
    assert cr.certify(model, X, target, [1, 0, 0]).optimal
    assert not cr.certify(model, X, target, [0.99, 0, 0]).optimal


@pytest.mark.parametrize("loss", [cr.losses.Poisson(), GAMMA])
@pytest.mark.parametrize(
    "model",
    [
        cr.Penalized(cr.Penalty(entropy), lam=3),
        cr.Penalized(cr.Penalty(lambda w: cp.norm1(w - 2))),
        cr.lasso(constraints=lambda w: [w <= 5, w >= -5]),
    ],
)
def test_the_loss_sizes_the_coefficients(model, loss):
    model = model.replace(loss=loss)
    ours, theirs = (cr.solve(model, X, COUNTS, method=way) for way in ("reference", "clarabel"))
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-8)


def test_kkt_is_not_blinded_by_steep_slopes_at_zero():
    model, target = cr.lasso(lam=0.1, loss=lambda r: cp.exp(r) - r - 1), y / y.std() + X[:, 0]
    coef = cr.solve(model, X, target).coef
    assert cr.kkt(model, X, target, coef).ok
    assert len(cr.kkt(model, X, target, coef * [0.99, 1, 1]).failing) == 4  # each wⱼ, and the gap
