"""What a solution promises: a true gap, any units, exact zeros, and word of other minimizers."""

import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from support import ECOS, regression

import convexreg as cr
from convexreg.conic import solvers

X, y = regression()
BERHU = cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 1)) / 2)


def planted(subgradient, lam, scale, n=30, p=7, seed=0):
    """Data built backwards from the optimality conditions of scale·RSS + λP(w)."""
    rng = np.random.default_rng(seed)
    rows = regression(n, p, seed)[0]
    w = rng.uniform(0.5, 2, p) * rng.choice([-1, 1], p) * (np.arange(p) % 3 > 0)
    g = subgradient(w, rng.uniform(-0.9, 0.9, p))
    design, noise = np.c_[rows, np.ones(n)], rng.standard_normal(n)
    missing = np.r_[lam * g / (2 * scale), 0] - design.T @ noise
    return rows, rows @ w + 4 + noise + np.linalg.lstsq(design.T, missing)[0], w


def kinked(w, inside):
    return np.where(w == 0, inside, np.sign(w))


def power(q):
    return lambda w, inside: q * np.sign(w) * np.abs(w) ** (q - 1)


# The model at λ = 6, its factor on RSS, a subgradient of P, and the methods that must solve it.
GRADIENT = ["proximal_gradient", "admm"]
PLANTED = [
    (cr.lasso(lam=6), 0.5, kinked, ["osqp", ECOS, "homotopy", "coordinate_descent", *GRADIENT]),
    (cr.ridge(lam=6), 1, power(2), [ECOS, "closed_form", "coordinate_descent", *GRADIENT]),
    (cr.bridge(1.3, lam=6), 1, power(1.3), ["coordinate_descent", *GRADIENT]),
    (cr.bridge(math.e, lam=6), 1, power(math.e), ["coordinate_descent", *GRADIENT]),
    (
        cr.elastic_net(lam=6, alpha=0.4),
        1 / 60,
        lambda w, inside: 0.6 * w + 0.4 * kinked(w, inside),
        [ECOS, "homotopy", "coordinate_descent", *GRADIENT],
    ),
    (cr.Penalized(BERHU, 6), 0.5, lambda w, i: np.where(abs(w) > 1, w, kinked(w, i)), [ECOS]),
]
CASES = [
    pytest.param(*case, getattr(method, "values", [method])[0], marks=getattr(method, "marks", ()))
    for *case, methods in PLANTED
    for method in ["clarabel", "scs", *methods]
]


@pytest.mark.parametrize(("model", "scale", "subgradient", "method"), CASES)
def test_a_planted_answer_is_found_in_both_forms(model, scale, subgradient, method):
    rows, target, w = planted(subgradient, model.lam, scale)
    penalized = cr.solve(model, rows, target, method=method)
    constrained = cr.solve(model.replace(s=penalized.s), rows, target, method=method)
    for fit in (penalized, constrained):
        np.testing.assert_allclose(fit.coef, w, atol=1e-6)
        assert (fit.intercept, fit.lam) == pytest.approx((4, 6), rel=1e-5)
        assert (fit.method, fit.unique, fit.converged) == (method, True, True)
        assert fit.gap <= 1e-8
        if subgradient(np.zeros(1), 0.5) and method != "admm":
            np.testing.assert_array_equal(fit.coef == 0, w == 0)


@given(
    case=st.sampled_from(PLANTED),
    seed=st.integers(0, 1000),
    steps=st.integers(1, 40),
    method=st.sampled_from(["subgradient", "proximal_gradient", "coordinate_descent", "scs"]),
    budget=st.booleans(),
)
def test_the_gap_is_never_below_the_true_one(case, seed, steps, method, budget):
    model, scale, subgradient, _ = case
    rows, target, w = planted(subgradient, model.lam, scale, seed=seed)
    penalty_value = model.penalty.expression(cp.Constant(w)).value
    optimum = scale * np.sum((target - rows @ w - 4) ** 2) + (
        0 if budget else model.lam * penalty_value
    )
    fit = cr.solve(
        model.replace(s=penalty_value) if budget else model,
        rows,
        target,
        method="scs" if model.penalty is BERHU else method,
        max_iter=steps,
        strict=False,
    )
    assert fit.gap >= (fit.objective - optimum) / fit.objective - 1e-13
    assert fit.converged == (fit.gap <= 1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (cr.least_squares(), linear_model.LinearRegression()),
        (cr.ridge(lam=300), linear_model.Ridge(300, solver="svd")),
        (cr.lasso(lam=442 * 5), linear_model.LassoLars(5)),
        (cr.elastic_net(lam=4, alpha=0.8), linear_model.ElasticNet(4, l1_ratio=0.8, tol=1e-14)),
    ],
    ids=repr,
)
def test_raw_diabetes_matches_scikit_learn(diabetes, ours, theirs):
    fit = cr.solve(ours, *diabetes)
    theirs.set_params(**{"max_iter": 10**5} if hasattr(theirs, "l1_ratio") else {}).fit(*diabetes)
    np.testing.assert_allclose(fit.coef, theirs.coef_, rtol=1e-8)
    assert fit.intercept == pytest.approx(theirs.intercept_, rel=1e-8)


@pytest.mark.parametrize("method", ["cvxpy", "auto"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e9), (1e-7, 1e-9), (1e8, 1e-4), (1e-6, 1e6)])
@pytest.mark.parametrize(
    ("make", "degree"),
    [
        (cr.lasso, 1),
        (cr.ridge, 2),
        (lambda **level: cr.bridge(1.5, **level), 1.5),
        (lambda **level: cr.bridge(math.inf, **level), 1),
        (
            lambda **level: cr.Penalized(cr.Penalty(cp.tv) + cr.Penalty(cp.norm2)).replace(**level),
            1,
        ),
    ],
)
def test_units_do_not_matter(make, degree, x_unit, y_unit, method):
    plain, w_unit = cr.solve(make(lam=40), X, y), y_unit / x_unit
    lam, s = 40 * y_unit**2 / w_unit**degree, plain.s * w_unit**degree
    for model in (make(lam=lam), make(s=s)):
        fit = cr.solve(model, X * x_unit, y * y_unit, method=method)
        np.testing.assert_allclose(fit.coef / w_unit, plain.coef, rtol=1e-6)
        assert (fit.lam, fit.s) == pytest.approx((lam, s), rel=1e-6, abs=0)


def test_a_tiny_coefficient_is_not_rounded_to_zero():
    fit = cr.solve(cr.lasso(lam=1, intercept=False), np.eye(3), [5, 1 + 1e-7, 1 - 1e-7])
    np.testing.assert_allclose(fit.coef, [4, 1e-7, 0], rtol=1e-6)


@pytest.mark.parametrize("method", ["cvxpy", "auto"])
def test_other_minimizers_are_reported(method):
    twins, wide = (np.c_[X, X[:, 0]], y), regression(8, 20)
    for model, data in [(cr.lasso(lam=5), twins), (cr.lasso(s=1e3), wide), (cr.lasso(s=2), twins)]:
        fit = cr.solve(model, *data, method=method)
        assert fit.unique is False
        assert "not unique" in repr(fit)
    for model, data in [(cr.elastic_net(l1=5, l2=1), twins), (cr.lasso(lam=1), wide)]:
        assert cr.solve(model, *data, method=method).unique is True


@pytest.mark.parametrize("method", ["cvxpy", "closed_form"])
def test_least_squares_takes_the_shortest_answer(method):
    rows, target = regression(8, 20)
    shortest = np.linalg.pinv(rows - rows.mean(axis=0)) @ target
    fit = cr.solve(cr.least_squares(), rows, target, method=method)
    np.testing.assert_allclose(fit.coef, shortest, atol=1e-10)


def test_the_closed_form_is_stable_where_the_normal_equations_are_not():
    powers = np.vander(np.linspace(0, 1, 50), 11)[:, :-1]
    fit = cr.solve(cr.least_squares(), powers, powers.sum(axis=1) + 1, method="closed_form")
    np.testing.assert_allclose(fit.coef, 1, atol=1e-7)


def test_a_solve_that_stops_early_raises_and_holds_its_iterate(diabetes):
    options = {"method": "gradient_descent", "max_iter": 50, "history": True}
    with pytest.raises(cr.ConvergenceError, match="strict=False") as raised:
        cr.solve(cr.ridge(), *diabetes, **options)
    last = cr.solve(cr.ridge(), *diabetes, **options, strict=False)
    np.testing.assert_array_equal(raised.value.solution.coef, last.coef)
    assert "NOT converged" in repr(last)
    assert last.history.iteration[-1] == 50
    assert (np.diff(last.history.objective) <= 0).all()


def test_gradient_descent_reaches_the_closed_form():
    fit = cr.solve(cr.ridge(lam=3), X, y, method="gradient_descent")
    np.testing.assert_allclose(fit.coef, linear_model.Ridge(3).fit(X, y).coef_, atol=1e-7)


def test_a_false_status_is_not_believed_and_the_next_solver_is_tried(monkeypatch):
    run = solvers.run

    def lying(solver, program, effort):
        answer = run(solver, program, effort)
        if solver == "clarabel":
            answer.point.x[:] = answer.point.z[:] = np.nan
        return answer

    expected = cr.solve(cr.lasso(lam=5), X, y)
    monkeypatch.setattr(solvers, "run", lying)
    fit = cr.solve(cr.lasso(lam=5), X, y)
    assert fit.method != "clarabel"
    assert f"so {fit.method} was used" in repr(fit)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-9)


@pytest.mark.parametrize(
    "penalty",
    [
        cr.penalties.L1(),
        BERHU.replace(separable=True),
        cr.penalties.GroupLasso(np.arange(150) // 3),
    ],
    ids=str,
)
def test_a_working_set_gives_the_answer_of_the_whole_problem(penalty):
    rows, target = regression(25, 150)
    model = cr.Penalized(penalty, 12)
    whole = cr.solve(cr.Penalized(cr.Penalty(penalty.expression), 12), rows, target)
    for form in (model, model.replace(s=whole.s)):
        np.testing.assert_allclose(cr.solve(form, rows, target).coef, whole.coef, rtol=1e-6)


FLAT = {
    "runs": cp.tv,
    "range": lambda w: cp.max(w) - cp.min(w),
    "three runs": lambda w: cp.tv(w[:3]),
    "norm of differences": lambda w: cp.norm2(cp.diff(w)),
}


@pytest.mark.parametrize("loss", [None, cr.losses.Absolute()], ids=["squared", "absolute"])
@pytest.mark.parametrize("name", FLAT)
def test_an_extreme_level_does_not_hide_a_null_space(name, loss):
    model = cr.Constrained(cr.Penalty(FLAT[name]), 0, loss=loss)
    columns = np.c_[X[:, :3].sum(axis=1), X[:, 3:]] if name == "three runs" else X.sum(axis=1)
    expected = cr.solve(cr.least_squares(loss=loss), columns, y).objective
    for level in [{"s": 1e-12}, {"s": 1e-15}, {"s": 1e-17}, {"s": 1e-30}, {"lam": 1e7}]:
        assert cr.solve(model.replace(**level), X, y).objective == pytest.approx(expected, rel=1e-8)
    for lam in (1e12, 1e18, 1e25):
        fit = cr.solve(model.replace(lam=lam), X, y, strict=False)
        assert fit.converged or name == "range"
        assert fit.lower_bound <= expected * (1 + 1e-9)


def test_fused_coefficients_are_exactly_equal():
    fit = cr.solve(cr.Penalized(cr.Penalty(cp.tv), 200), X, y)
    assert len(set(fit.coef)) == len(set(fit.coef.round(6))) < 6


def test_a_semidefinite_penalty_has_two_solvers():
    nuclear = cr.Penalty(lambda w: cp.normNuc(cp.reshape(w, (2, 3), order="C")))
    report = cr.compare(cr.Penalized(nuclear, 2, intercept=False), np.eye(6), y[:6])
    left, sizes, right = np.linalg.svd(y[:6].reshape(2, 3), full_matrices=False)
    shrunk = (left * np.maximum(sizes - 2, 0) @ right).ravel()
    assert report.verdict == "agree"
    for method in ("clarabel", "scs"):
        np.testing.assert_allclose(report.solutions[method].coef, shrunk, atol=1e-4)


def test_rounding_dust_in_the_data_does_not_upset_the_scaling():
    rows = np.sqrt(2) * np.array([[1, 2], [0, 1]])
    fit = cr.solve(cr.lasso(lam=0, intercept=False), rows, [-2.6e-33, 5 * np.sqrt(2)])
    np.testing.assert_allclose(fit.coef, [-10, 5])
