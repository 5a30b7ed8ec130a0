"""`unique` where the intercept can move, on data small enough to see that by eye."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr
from convexreg.losses import Absolute, EpsilonInsensitive, Hinge, Huber, PredictionLoss, Quantile

x, y = np.array([1.0, 0, 3, 2]), np.array([0.0, 1, 10, 12])

# With w = 0, each is level over a stretch of b.
LEVEL = {
    "absolute": Absolute(),
    "quantile": Quantile(0.25),
    "tube": EpsilonInsensitive(0.5),
    "Huber": Huber(1),
    "written": lambda r: cp.pos(cp.abs(r) - 8) ** 2,
}


def says_so(fit):
    return fit.unique is False and any("not unique" in note for note in fit.notes)


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize("name", LEVEL)
def test_a_level_stretch_is_reported(name, method):
    assert says_so(cr.solve(cr.lasso(lam=100, loss=LEVEL[name]), x, y, method=method))


@pytest.mark.parametrize("loss", [Absolute(), Quantile(0.25), Huber(1)], ids=repr)
def test_one_more_row_or_weight_pins_the_intercept(loss):
    model = cr.lasso(lam=100, loss=loss)
    assert cr.solve(model, np.r_[x, 1], np.r_[y, 5]).unique is True
    assert cr.solve(model, x, y, sample_weight=[1, 2, 1, 1]).unique is True
    assert cr.solve(model.replace(intercept=False), x, y).unique is True


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_hide_it(scale, offset):
    model = cr.lasso(lam=100, loss=Absolute())
    assert says_so(cr.solve(model, x, scale * y + offset, sample_weight=[0.1, 0.2, 0.15, 0.15]))


def test_a_budget_holds_w_but_not_b():
    fit = cr.solve(cr.lasso(s=0.5, loss=Absolute()), x, y)
    assert fit.coef[0] == pytest.approx(0.5)
    assert says_so(fit)


def test_balanced_classes_under_the_hinge():
    assert says_so(cr.solve(cr.lasso(lam=100, loss=Hinge()), x, y > 5))
    assert cr.solve(cr.lasso(lam=100, loss=Hinge()), x, y > 11).unique is True


def test_a_loss_that_ties_its_rows_together():
    def top(k):
        return cr.lasso(lam=100, loss=lambda r: cp.sum_largest(cp.abs(r), k))

    assert says_so(cr.solve(top(2), x, y))
    assert cr.solve(top(1), x, y).unique is True


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_the_third_form_leaves_b_free_while_the_fit_has_room(method):
    def fit(delta):
        model = cr.ResidualConstrained(cr.penalties.L1(), delta)
        return cr.solve(model, x, y, method=method)

    assert says_so(fit(1000))
    assert fit(30).unique is True


@pytest.mark.parametrize(
    "loss", [Absolute(), PredictionLoss(lambda eta, y: cp.huber(eta - y))], ids=["kinked", "smooth"]
)
def test_a_path_says_so_too(loss):
    assert "not unique" in cr.path(cr.lasso(loss=loss), x, y, grid=[200, 100]).notes[0]


def test_methods_that_end_at_different_intercepts_agree():
    assert cr.compare(cr.lasso(lam=100, loss=Absolute()), x, y).verdict == "agree"
