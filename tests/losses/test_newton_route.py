"""On large data the CVXPY route solves small problems only, and still bounds the whole one."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import convexreg as cr
from convexreg.atoms.huber import Huber as HuberAtom
from convexreg.core.data import Dataset
from convexreg.families.regularized.presolve import driver, newton
from convexreg.families.regularized.presolve import problem as route_problem
from convexreg.families.regularized.presolve.expansion import Expansion
from convexreg.losses import Absolute, Hinge, Huber, Logistic, Loss, Poisson, Quantile
from convexreg.losses.on_data import LossOnData

ROWS = 500
rng = np.random.default_rng(0)
X = rng.standard_normal((ROWS, 4)) + np.array([0, 3, 0, 0])
ETA = X @ [1.0, 0.0, -0.5, -0.5]
Y, WEIGHTS = ETA + rng.standard_t(3, ROWS), rng.uniform(0.5, 2, ROWS)
LABELS, COUNTS = rng.random(ROWS) < expit(ETA), rng.poisson(np.exp(ETA / 2))
FUSED = cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w)))
SQUARED_HINGE = cr.losses.PredictionLoss(
    lambda eta, y: cp.pos(1 - cp.multiply(2 * y - 1, eta)) ** 2
)


@pytest.fixture
def both_ways(monkeypatch):
    """The fit by steps, the most rows that a solver saw on the way, and the fit at once."""

    def run(model, X, y, **options):
        at_once, seen, formulate = cr.solve(model, X, y, **options), [], route_problem._formulate

        def watched(model, reduced, form):
            seen.append(reduced.data.rows)
            return formulate(model, reduced, form)

        monkeypatch.setattr(driver, "_NEWTON_FROM", 0)
        monkeypatch.setattr(route_problem, "_formulate", watched)
        return cr.solve(model, X, y, **options), max(seen), at_once

    return run


def assert_same(fit, at_once):
    assert_allclose(fit.coef, at_once.coef, rtol=1e-6)  # so the zeros are the same too
    assert_allclose([fit.lam, fit.s], [at_once.lam, at_once.s], rtol=1e-6)
    assert fit.lower_bound <= at_once.objective + 1e-13 * abs(at_once.objective)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (cr.Penalized(FUSED, 10, loss=Logistic()), LABELS),
        (cr.Constrained(FUSED, 1, loss=Poisson()), COUNTS),
        (cr.Penalized(FUSED, 10, loss=Huber(), constraints=lambda w: [cp.sum(w) == 1]), Y),
        (cr.Penalized(FUSED, 0.01, loss=Huber(1e-3)), Y),
        (cr.elastic_net(l1=20, l2=3, loss=Quantile(0.8)), Y),
        (cr.lasso(s=1, loss=Hinge(), intercept=False), LABELS),
        (cr.lasso(lam=10, loss=SQUARED_HINGE), LABELS),
        (cr.lasso(lam=10, loss=lambda r: cp.maximum(2 * r, -r) + cp.pos(r - 1)), Y),
    ],
)
def test_steps_reach_the_same_optimum(both_ways, model, y):
    fit, rows, at_once = both_ways(model, X, y, sample_weight=WEIGHTS)
    assert rows <= ROWS / 2
    assert_same(fit, at_once)


@pytest.mark.parametrize("loss", [Huber(1e6), Absolute()], ids=repr)
def test_units_offsets_and_a_wild_outlier_do_not_matter(both_ways, loss):
    wild = np.r_[1e20, 1e6 * Y[1:] + 1e9]
    fit, rows, at_once = both_ways(cr.lasso(s=1e6, loss=loss), X * [1, 1e-3, 1e4, 1] + 1e5, wild)
    assert rows <= ROWS / 2
    assert_same(fit, at_once)


@pytest.mark.parametrize(("loss", "y"), [(Logistic(), LABELS), (Absolute(), Y)])
def test_a_repeated_sparse_column_is_reported(both_ways, loss, y):
    twice = sparse.csc_array(np.column_stack([X * (X > 0), X[:, 0] * (X[:, 0] > 0)]))
    fit, _, at_once = both_ways(cr.lasso(lam=5, loss=loss), twice, y)
    assert fit.unique is False
    assert_allclose(fit.predict(twice), at_once.predict(twice), atol=1e-7)


@pytest.mark.parametrize(
    "loss",
    [
        Loss(lambda r: cp.multiply(WEIGHTS, cp.abs(r))),
        Loss(lambda r: 400 * cp.norm1(r) / r.size),
        Loss(lambda r: 20 * cp.norm2(r)),
        Loss(lambda r: cp.abs(r) + r**2),
    ],
)
def test_a_loss_that_cannot_be_split_by_rows_is_solved_whole(both_ways, loss):
    fit, rows, at_once = both_ways(cr.lasso(lam=10, loss=loss), X, Y)
    assert rows == ROWS
    assert fit.objective == pytest.approx(at_once.objective, rel=1e-9)


def test_wide_data_takes_steps_on_a_working_set(both_ways):
    wide = np.random.default_rng(1).standard_normal((40, 120))
    fit, _, at_once = both_ways(cr.lasso(lam=2, loss=Logistic()), wide, wide[:, 0] > 0)
    assert_same(fit, at_once)


@pytest.mark.parametrize(("loss", "y"), [(Poisson(), COUNTS), (Huber(0.5), Y)])
def test_a_bound_from_far_away_still_holds(monkeypatch, loss, y):
    model = cr.lasso(lam=10, loss=loss)
    optimum = cr.solve(model, X, y).objective
    monkeypatch.setattr(driver, "_NEWTON_FROM", 0)
    monkeypatch.setattr(newton, "_FREE_STEPS", 0)
    monkeypatch.setattr(newton, "_FIRST_GAP", 1e-5)
    monkeypatch.setattr(Expansion, "is_short", lambda self, move: np.abs(move).max() < 0.5)
    rough = cr.solve(model, X, y, tol=1e-2)
    assert optimum - 1e-2 * abs(optimum) < rough.lower_bound < optimum - 1e-10 * abs(optimum)


def test_rows_beside_a_corner_lose_their_curvature():
    data = Dataset(np.zeros((3, 1)), np.array([0.0, 0.999, 2.0]))
    loss = LossOnData(Huber(), data.y, data.u)
    assert list(Expansion.of(loss, np.zeros(3)).trusted(loss, 1e-6).second_derivatives) == [1, 0, 0]


def test_a_wrong_slope_cannot_certify_a_wrong_fit(both_ways, monkeypatch):
    monkeypatch.setattr(HuberAtom, "subgradient", lambda self, v: np.clip(v, -0.9, 1))
    fit, _, at_once = both_ways(cr.lasso(lam=10, loss=Huber()), X, Y)
    assert_same(fit, at_once)
