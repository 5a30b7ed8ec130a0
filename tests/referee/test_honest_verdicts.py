"""What is right in any usual form passes, and no cause is named without evidence for it."""

import cvxpy as cp
import numpy as np
import pytest
import sympy
from scipy.special import lambertw
from sklearn.svm import SVR

import convexreg as cr

L, P = cr.losses, cr.penalties


def on_rows(chosen):
    def solver(X, y, model):
        fit = cr.solve(model, X[chosen(len(y))], y[chosen(len(y))], method="auto")
        return fit.coef, fit.intercept

    return solver


def gram_without_a_row(X, y, model):
    A = X - X.mean(axis=0)
    w = np.linalg.solve(A[1:].T @ A[1:] + model.lam * np.eye(A.shape[1]), A.T @ y)
    return w, np.mean(y - X @ w)


def on_half(X, y, model):
    fit = SVR(kernel="linear", C=model.C, epsilon=model.epsilon, tol=1e-9).fit(X[::2], y[::2])
    return fit.coef_[0], fit.intercept_[0]


@pytest.mark.parametrize(
    ("f", "model"),
    [
        (on_rows(lambda n: np.r_[:n, 1]), cr.least_squares()),
        (gram_without_a_row, cr.ridge()),
        (on_half, cr.svr(0.5, C=1)),
    ],
)
def test_an_exact_but_wrong_solver_is_not_said_to_have_stopped_early(f, model):
    assert cr.check_solver(f, model).diagnosis.startswith("wrong")


def lasso_dual(objective, radius=1.0, recover=None):
    def dual(X, y, model):
        u = cp.Variable(len(y))
        sides = [side * X.T @ u <= radius * model.lam for side in (1, -1)]
        problem = cp.Problem(objective(u, X, y), [*sides, cp.sum(u) == 0])
        return (problem, lambda: recover(X, y - u.value)) if recover else problem

    return dual


def usual(u, X, y):
    return cp.Maximize(y @ u - cp.sum_squares(u) / 2)


def fit_to(X, fitted):
    return np.linalg.lstsq(X - X.mean(axis=0), fitted - fitted.mean())[0]


@pytest.mark.parametrize(
    ("check", "f", "subject"),
    [
        (cr.check_conjugate, lambda z: 0.0, L.Logistic()),
        (cr.check_conjugate, lambda z: 0, P.L1()),
        (cr.check_conjugate, lambda z: np.inf, P.SquaredL2()),
        (cr.check_prox, lambda v, t: 0 * v, P.L1()),
        (cr.check_prox, lambda v, t: v, P.SquaredL2()),
        (cr.check_gradient, lambda X, y, w, b, model: (0 * w, 0), cr.ridge()),
        (cr.check_gradient, lambda X, y, w, b, model: (w, b), cr.svr(0.5, C=1)),
        (cr.check_solver, lambda X, y, model: (0 * X[0], y.mean()), cr.lasso()),
        (cr.check_solver, lambda X, y, model: (0 * X[0] + 1, 0), cr.ridge(s=1)),
        (cr.check_dual, lasso_dual(lambda u, X, y: cp.Maximize(0)), cr.lasso()),
        (cr.check_dual, lasso_dual(usual, recover=lambda X, fitted: 0 * X[0]), cr.lasso()),
    ],
)
def test_a_stub_is_wrong_and_not_explained(check, f, subject):
    result = check(f, subject)
    assert (result.ok, result.explained) == (False, False)
    assert result.counterexample


def rank_scores(tau):
    def dual(X, y, model):
        a = cp.Variable(len(y), bounds=[0, 1])
        conditions = [cp.sum(a) == (1 - tau) * len(y), cp.abs(X.T @ (a - 1 + tau)) <= model.lam]
        return cp.Problem(cp.Maximize(y @ a), conditions)

    return dual


def over_the_gradient(X, y, model):
    """In z = Xᵀu, without the constant that the least RSS makes."""
    A, z = X - X.mean(axis=0), cp.Variable(X.shape[1])
    v = cp.Variable(len(y))
    value = cp.sum_squares(v) / 2 - (A @ fit_to(X, y)) @ v
    return cp.Problem(cp.Minimize(value), [A.T @ v == z, cp.abs(z) <= model.lam])


def distance(u, X, y):
    return cp.Minimize(cp.norm2(u - y))


@pytest.mark.parametrize(
    ("f", "model"),
    [
        (rank_scores(0.8), cr.lasso(loss=L.Quantile(0.8))),
        (lasso_dual(distance), cr.lasso()),
        (lasso_dual(lambda u, X, y: cp.Minimize(cp.sum_squares(u - y) + X.sum())), cr.lasso()),
        (over_the_gradient, cr.lasso()),
    ],
)
def test_a_dual_with_the_right_solution_passes_whatever_its_value(f, model):
    assert "the same maximizer" in cr.check_dual(f, model).diagnosis


@pytest.mark.parametrize(
    ("f", "model"),
    [
        (rank_scores(0.79), cr.lasso(loss=L.Quantile(0.8))),
        (lasso_dual(distance, radius=1.01), cr.lasso()),
    ],
)
def test_the_same_forms_with_another_solution_fail(f, model):
    assert not cr.check_dual(f, model)


def ridge_dual(recover):
    def dual(X, y, model):
        u = cp.Variable(len(y))
        value = y @ u - cp.sum_squares(u) / 4 - cp.sum_squares(X.T @ u) / (4 * model.lam)
        problem = cp.Problem(cp.Maximize(np.abs(X).max() * value), [cp.sum(u) == 0])
        return problem, lambda: recover(X, y, model, u.value)

    return dual


def test_recover_vouches_for_a_dual_only_if_it_reads_its_solution():
    assert cr.check_dual(ridge_dual(lambda X, y, m, u: X.T @ u / (2 * m.lam)), cr.ridge())
    cheat = ridge_dual(lambda X, y, m, u: cr.solve(m, X, y, method="auto").coef)
    assert not cr.check_dual(cheat, cr.ridge())


def test_strict_still_wants_the_value_itself():
    assert not cr.check_dual(lasso_dual(distance), cr.lasso(), strict=True)


def entry_by_entry(formula, names):
    symbols = {symbol.name: symbol for symbol in formula.sympy.free_symbols}
    each = [symbols.get(name, sympy.Symbol(name)) for name in names]
    return np.vectorize(sympy.lambdify(each, formula.sympy), "d")


@pytest.mark.parametrize(
    "subject",
    [
        L.Hinge(),
        L.Squared(mean=True),
        L.PredictionLoss(lambda eta, y: cp.abs(eta - 2 * y)),
        cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(w) / w.size),
    ],
    ids=["hinge", "a mean", "with y", "for 12 entries"],
)
def test_what_derive_prints_passes(subject):
    derived = cr.derive(subject)
    prox = entry_by_entry(derived.prox, "vty")
    conjugate = entry_by_entry(derived.conjugate, "zy")
    assert cr.check_prox(lambda v, t: prox(v, t, 1.0), subject)
    assert cr.check_conjugate(lambda z: conjugate(z, 1.0).sum(), subject)


def test_a_right_formula_may_overflow_at_extreme_points():
    def prox(v, t, y):
        return v + t * y - lambertw(t * np.exp(v + t * y)).real

    assert "overflowed" in cr.check_prox(prox, L.Poisson()).diagnosis
    assert not cr.check_prox(lambda v, t: np.exp(1e3 * v**2 + 1e3), P.L1())


def test_a_function_that_takes_y_is_given_both_labels():
    assert cr.check_prox(lambda v, t, y: v + y * np.clip(1 - y * v, 0, t), L.Hinge())
    result = cr.check_prox(lambda v, t, y: v + np.clip(1 - v, 0, t), L.Hinge())
    assert -1 in result.counterexample["y"]
    assert "for y = 1" in cr.check_prox(lambda v, t: v - np.clip(1 + v, 0, t), L.Hinge()).diagnosis
