"""Paths under a smooth loss of (η, y), and the bound that certifies them from w and b alone."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import convexreg as cr
from convexreg.core.candidate import Candidate
from convexreg.core.data import check_data
from convexreg.losses import Logistic, Poisson, PredictionLoss
from convexreg.verbs import task_for

rng = np.random.default_rng(0)
X = rng.standard_normal((50, 6)) * (rng.random((50, 6)) < 0.7)
ETA = X @ [1.0, -0.8, 0.5, 0, 0, 0]
LABELS, COUNTS = rng.random(50) < expit(ETA), rng.poisson(np.exp(ETA / 2 + 2))
WEIGHTS = rng.integers(0, 4, 50)
SQUARED_HINGE = PredictionLoss(lambda eta, y: cp.pos(1 - cp.multiply(2 * y - 1, eta)) ** 2)
MODELS = [
    (cr.lasso(lam=2, loss=Logistic()), LABELS),
    (cr.lasso(s=0.5, loss=Poisson()), COUNTS),
    (cr.ridge(s=0.2, loss=Logistic(), intercept=False), LABELS),
    (cr.elastic_net(l1=30, l2=5, loss=Poisson()), COUNTS),
    (cr.bridge(1.5, lam=2, loss=Logistic()), LABELS),
    (cr.Penalized(cr.penalties.L1([0, 1, 2, 1, 1, 0]), 3, loss=Logistic()), LABELS),
    (cr.least_squares(loss=Poisson()), COUNTS),
    (cr.lasso(lam=5, loss=SQUARED_HINGE), LABELS),
]


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_it_agrees_with_the_conic_solve(model, y):
    conic = cr.solve(model, X, y, sample_weight=WEIGHTS)
    for design in (X, sparse.csr_array(X)):
        fit = cr.solve(model, design, y, sample_weight=WEIGHTS, method="proximal_newton")
        assert_allclose([*fit.coef, fit.intercept], [*conic.coef, conic.intercept], rtol=1e-6)
        assert_allclose(fit.lam or 0, conic.lam or 0, rtol=1e-6)
        assert (fit.bound_kind, fit.unique) == ("closed-form", True)


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_the_bound_of_a_wrong_point_stays_below_the_optimum(model, y):
    best = cr.solve(model, X, y, sample_weight=WEIGHTS)
    evaluation, noise = (
        task_for(model, check_data(X, y, WEIGHTS)).evaluation,
        np.random.default_rng(1),
    )
    finite = 0
    for size in np.geomspace(1e-6, 0.5, 20):
        w = best.coef * (1 - size * noise.random(6))
        b = best.intercept + model.intercept * size * noise.standard_normal()
        found = evaluation(Candidate(w, b, multiplier=best.lam), model.form, tol=1e-8)
        assert found.objective - found.absolute_gap <= best.objective + 1e-13 * abs(best.objective)
        finite += found.absolute_gap < np.inf
    assert finite >= 10


@pytest.mark.parametrize(("loss", "y"), [(Logistic(), LABELS), (Poisson(), COUNTS)])
def test_a_wide_path_meets_the_optimality_conditions_in_any_units(loss, y):
    wide = np.column_stack([X, np.random.default_rng(2).standard_normal((50, 100))])
    path = cr.path(cr.lasso(loss=loss), wide, y)
    pulls = (y - loss.mean_of(path.predict(wide))) @ wide / path.grid[:, None]
    assert set(path.methods) == {"proximal_newton"}
    assert not path.coef[0].any()
    assert_allclose(pulls[path.coef != 0], np.sign(path.coef[path.coef != 0]), rtol=1e-8)
    assert np.abs(pulls).max() < 1 + 1e-8
    moved = cr.path(cr.lasso(loss=loss), (wide + 100) * 1e-6, y, grid=path.grid[1:] * 1e-6)
    assert set(moved.methods) == {"proximal_newton"}
    assert_allclose(moved.coef * 1e-6, path.coef[1:], atol=1e-8)


def test_a_path_of_budgets_may_start_at_zero_and_end_slack():
    path = cr.path(cr.lasso(s=1, loss=Logistic()), X, LABELS, grid=[0, 1, 100])
    assert path.lam[0] == pytest.approx(cr.lam_max(cr.lasso(loss=Logistic()), X, LABELS))
    assert_allclose(np.abs(path.coef[:2]).sum(axis=1), [0, 1])
    assert_allclose(path.coef[2], cr.solve(cr.least_squares(loss=Logistic()), X, LABELS).coef)
    assert path.lam[2] == 0


def test_a_repeated_column_is_reported():
    twice, model = np.column_stack([X, X[:, 0]]), cr.lasso(loss=Logistic())
    assert cr.solve(model, twice, LABELS, method="proximal_newton").unique is False
    assert "not unique" in cr.path(model, twice, LABELS, grid=[2, 1]).notes[0]


def test_a_path_down_to_no_penalty_on_separable_classes_is_refused():
    with pytest.raises(ValueError, match="At lam=0: The classes are separable"):
        cr.path(cr.lasso(loss=Logistic()), X, ETA > 0.1, grid=[1, 0])


@pytest.mark.parametrize("tol", [1e-8, 1e-11])
@pytest.mark.parametrize("loss", [Logistic(), Poisson(), cr.losses.Cox("efron")], ids=repr)
def test_a_path_on_many_rows_is_the_fits_one_by_one(loss, tol):
    """Its steps reuse a Hessian, in which a rare column's part goes out of date the soonest."""
    rng = np.random.default_rng(1)
    X = np.c_[rng.standard_normal((400, 4)) * [1, 30, 0.1, 1] + 5, np.arange(400) < 12]
    eta = (X - X.mean(axis=0)) @ [0.7, -0.02, 3, 0, 2]
    events, times = rng.random(400) < expit(eta), np.ceil(9 * rng.exponential(np.exp(-eta)))
    y = np.c_[times, events] if isinstance(loss, cr.losses.Cox) else events
    model = cr.elastic_net(l1=1, l2=0.1, loss=loss)
    path = cr.path(model, X, y, grid=np.geomspace(500, 0.01, 12), tol=tol)
    assert set(path.methods) == {"proximal_newton"}
    for i in (3, 7, 11):
        fit = cr.solve(model.replace(l1=path.grid[i]), X, y, method="cvxpy")
        assert_allclose(path.coef[i], fit.coef, atol=1e-5)
