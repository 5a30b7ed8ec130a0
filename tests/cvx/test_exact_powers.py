"""An exponent is the one that was written, wherever it stands."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.elementwise.power import PowerApprox
from scipy import optimize
from support import regression

import convexreg as cr
from convexreg.cvx.repairs import with_exact_power

Q = 1.0005  # CVXPY would use 1024/1023, and be off in the fourth digit
X, y = regression(p=3)


def test_in_a_loss():
    model = cr.least_squares(loss=lambda r: cp.power(cp.abs(r), 2.0004), intercept=False)
    fit = cr.solve(model, X[:, :1], y, method="clarabel")

    def slope(w):
        r = y - X[:, 0] * w
        return X[:, 0] @ (np.sign(r) * np.abs(r) ** 1.0004)

    best = optimize.brentq(slope, -99, 99)
    assert fit.lower_bound == pytest.approx(np.sum(np.abs(y - X[:, 0] * best) ** 2.0004), rel=1e-8)


@pytest.mark.parametrize(
    "size",
    [lambda w: cp.pnorm(w / 3, Q), lambda w: cp.sum(cp.abs(w / 3) ** Q)],
    ids=["pnorm", "power"],
)
def test_in_a_side_constraint(size):
    fit = cr.solve(cr.least_squares(constraints=lambda w: [size(w) <= 1]), X, y)
    assert np.count_nonzero(fit.coef) > 1
    assert np.linalg.norm(fit.coef, Q) == pytest.approx(3, abs=1e-8)


def test_in_a_constraint_of_the_penalty():
    def penalty(w):
        t = cp.Variable()
        return t, [cp.pnorm(w, Q) <= t]

    fit = cr.solve(cr.Constrained(cr.Penalty(penalty), 3), X, y)
    assert np.linalg.norm(fit.coef, Q) == pytest.approx(3, abs=1e-7)


def test_in_the_weights_of_a_geometric_mean():
    weights = np.array([1.0005, 1, 1])
    model = cr.least_squares(constraints=lambda w: [cp.geo_mean(w, weights) >= 2])
    fit = cr.solve(model, X, y)
    assert np.prod(fit.coef ** (weights / weights.sum())) == pytest.approx(2, abs=1e-7)


def test_an_exact_fraction_stays_for_the_solvers_without_power_cones():
    written = cp.power(cp.Variable(), 4 / 3)
    assert with_exact_power(written) is written


def test_an_approximation_that_we_do_not_know_is_refused():
    class Unknown(PowerApprox):
        pass

    with pytest.raises(ValueError, match="only approximates Unknown"):
        with_exact_power(Unknown(cp.Variable(), np.pi))


def test_a_quadrature_is_refused():
    penalty = cr.Penalty(lambda w: cp.quantum_rel_entr(cp.diag(w), np.eye(3)))
    with pytest.raises(ValueError, match="only approximates quantum_rel_entr"):
        cr.solve(cr.Penalized(penalty), X, y)
