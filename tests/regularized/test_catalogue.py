"""Built-in penalties and losses, against expressions typed afresh and against scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn import linear_model
from support import regression

import convexreg as cr
from convexreg import losses, penalties

X, y = regression()
C = np.array([3.0, 2, 2, 1, 0.5, 0])
GROUPS, OVERLAPPING = [[0, 1], [2], [3, 4, 5]], [[0, 1], [1, 2, 3], [3, 4, 5]]
SECOND_DIFFERENCES = np.diff(np.eye(6), 2, axis=0)


def group_norms(w):
    return sum(np.sqrt(len(group)) * cp.norm2(w[group]) for group in GROUPS)


def latent_groups(w):
    pieces = [cp.Variable(len(group)) for group in OVERLAPPING]
    total = sum(np.eye(6)[:, group] @ v for group, v in zip(OVERLAPPING, pieces, strict=True))
    return sum(np.sqrt(v.size) * cp.norm2(v) for v in pieces), [total == w]


TWINS = [
    (penalties.L1(), cp.norm1),
    (penalties.L1(C), lambda w: C @ cp.abs(w)),
    (penalties.SquaredL2(), cp.sum_squares),
    (penalties.Power(1.7), lambda w: cp.sum(cp.abs(w) ** 1.7)),
    (penalties.ElasticNet(0.6), lambda w: 0.6 * cp.norm1(w) + 0.2 * cp.sum_squares(w)),
    (penalties.ReverseHuber(), lambda w: cp.sum(cp.abs(w) + cp.pos(cp.abs(w) - 1) ** 2 / 2)),
    (penalties.MaxNorm(), lambda w: cp.max(cp.abs(w))),
    (penalties.MultiTask(), lambda w: cp.sum(cp.abs(w))),
    (penalties.Nuclear(), lambda w: cp.norm(w)),
    (penalties.Slope(C), lambda w: cp.dotsort(cp.abs(w), C)),
    (penalties.GroupLasso(GROUPS), group_norms),
    (penalties.SparseGroupLasso(GROUPS, 0.3), lambda w: 0.3 * cp.norm1(w) + 0.7 * group_norms(w)),
    (penalties.OverlappingGroupLasso(OVERLAPPING), latent_groups),
    (penalties.FusedLasso(), cp.tv),
    (penalties.GeneralizedLasso(SECOND_DIFFERENCES), lambda w: cp.norm1(cp.diff(w, 2))),
    (penalties.Tikhonov(SECOND_DIFFERENCES), lambda w: cp.sum_squares(cp.diff(w, 2))),
    (penalties.FusedLasso() + penalties.L1() / 2, lambda w: cp.tv(w) + cp.norm1(w) / 2),
]
each_twin = pytest.mark.parametrize(
    ("built_in", "expression"), TWINS, ids=[str(t[0]) for t in TWINS]
)


def test_every_entry_has_a_twin():
    assert {type(built_in).__name__ for built_in, _ in TWINS} >= set(penalties.__all__)


@each_twin
def test_an_expression_matches_its_built_in_twin_in_both_forms(built_in, expression):
    expected = cr.solve(cr.Penalized(built_in, 30), X, y)
    mine = cr.Penalty(expression)
    for model in (cr.Penalized(mine, 30), cr.Constrained(mine, expected.s)):
        fit = cr.solve(model, X, y)
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-6)  # so zeros are exact
        assert (fit.lam, fit.s) == pytest.approx((30, expected.s), rel=1e-6)
    assert cr.lam_max(model, X, y) == pytest.approx(cr.lam_max(expected.model, X, y), rel=1e-6)


@each_twin
def test_the_numpy_side_is_an_independent_check(built_in, expression):
    methods = ["cvxpy", "proximal_gradient", "admm"]
    for model in (cr.Penalized(built_in, 30), cr.Constrained(built_in, 1.5)):
        report = cr.compare(model, X, y, methods=methods)
        assert (report.verdict, report.independent) == ("agree", True), report


@pytest.mark.parametrize(
    ("built_in", "expression"),
    [
        (losses.Absolute(), cp.abs),
        (losses.Huber(0.8), lambda r: cp.huber(r, 0.8) / 2),
        (losses.Quantile(0.8), lambda r: cp.maximum(0.8 * r, -0.2 * r)),
        (losses.EpsilonInsensitive(0.5), lambda r: cp.pos(r - 0.5) + cp.pos(-r - 0.5)),
        (losses.Squared(3), lambda r: 3 * cp.sum_squares(r)),
    ],
)
def test_each_loss_agrees_with_admm_and_with_its_expression(built_in, expression):
    for model in (cr.ridge(lam=4, loss=built_in), cr.lasso(s=3, loss=built_in)):
        report = cr.compare(model, X, y, methods=["cvxpy", "admm"])
        assert report.verdict == "agree", report
        fit = cr.solve(model.replace(loss=expression), X, y)
        assert fit.objective == pytest.approx(report.solutions["cvxpy"].objective, rel=1e-8)


def test_quantile_regression_matches_scikit_learn():
    theirs = linear_model.QuantileRegressor(quantile=0.33, alpha=0.1).fit(X, y)
    fit = cr.solve(cr.lasso(lam=0.1 * len(y), loss=losses.Quantile(0.33)), X, y)
    np.testing.assert_allclose(fit.coef, theirs.coef_, rtol=1e-7)


def test_a_sign_constraint_gives_exact_zeros_and_its_multipliers():
    model = cr.least_squares(constraints=lambda w: {"sign": w >= 0}, intercept=False)
    fit = cr.solve(model, X, y)
    np.testing.assert_allclose(fit.coef, nnls(X, y)[0], rtol=1e-8)
    np.testing.assert_allclose(fit.multipliers["sign"], X.T @ (X @ fit.coef - y), atol=1e-7)


def test_an_equality_has_the_multiplier_of_its_linear_system():
    system = np.block([[2 * X.T @ X + 6 * np.eye(6), np.ones((6, 1))], [np.ones(6), 0]])
    expected = np.linalg.solve(system, np.r_[2 * X.T @ y, 0])
    fit = cr.solve(cr.ridge(lam=3, constraints=lambda w: [cp.sum(w) == 0], intercept=False), X, y)
    np.testing.assert_allclose(np.r_[fit.coef, fit.multipliers["side_0"]], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cr.lasso(constraints=lambda w: [w >= 1, w <= 0]), "No coefficients meet"),
        (cr.lasso(s=2, constraints=lambda w: [w >= 1]), r"least P\(w\) .* is 6\."),
    ],
)
def test_an_empty_feasible_set_is_named(model, message):
    with pytest.raises(cr.InfeasibleError, match=message):
        cr.solve(model, X, y)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (cr.Penalty(lambda w: -cp.norm1(w)), "not convex.* is concave"),
        (cr.Penalty(lambda w: cp.norm1(w) + cp.sqrt(cp.sum_squares(w))), r"\(DCP\): they fail at"),
        (cr.Penalty(cp.abs), r"must be a scalar.*cp.sum"),
        (cr.Penalty(cp.sum), "unbounded below"),
        (cr.Penalty(lambda w: cp.sum(cp.power(w, 1.5))), "hidden domain"),
        (cr.Penalty(lambda w: cp.sum(w**3)), "hidden domain"),
        (cr.Penalty(cp.sum_squares, prox=lambda v, t: v / (1 + t)), "does not match"),
        (cr.Penalty(cp.sum_squares, prox=lambda v, t: 0.0), "must return 6 finite"),
        (cr.Penalty(lambda w: np.linalg.norm(w)), "not NumPy's"),
        (cr.Penalty(lambda w: cp.norm1(cp.Variable(6))), "does not depend on w"),
        (penalties.L1() + 2 * cr.Penalty(lambda w: cp.sum(w**1.5)), "hidden domain"),
    ],
)
def test_a_silent_trap_is_caught_at_first_use(penalty, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cr.Penalized(penalty), X, y)


@pytest.mark.parametrize("expression", [cp.norm2, lambda w: C @ cp.abs(w)])
def test_a_false_claim_of_separability_is_overruled(expression):
    claimed, plain = (
        cr.solve(cr.Penalized(cr.Penalty(expression, separable=said), 30), X, y)
        for said in (True, False)
    )
    np.testing.assert_allclose(claimed.coef, plain.coef, rtol=1e-9)
    assert "separable=True was overruled" in claimed.notes[0]


def test_a_stated_domain_is_accepted():
    positive = cr.Penalty(lambda w: (cp.sum(w**1.5), [w >= 0]))
    twin = cr.bridge(1.5, lam=10, constraints=lambda w: [w >= 0])
    fit = cr.solve(cr.Penalized(positive, 5), X, y)
    np.testing.assert_allclose(fit.coef, cr.solve(twin, X, y).coef, atol=1e-7)


def test_a_prox_lets_the_reference_methods_run_both_forms():
    mine = cr.Penalty(cp.norm2, prox=lambda v, t: v * max(1 - t / (np.linalg.norm(v) + 1e-300), 0))
    for model in (cr.Penalized(mine, 30), cr.Constrained(mine, 1)):
        report = cr.compare(model, X, y)
        assert (report.verdict, report.independent) == ("agree", True)
        assert report.solutions["proximal_gradient"].converged


def test_an_exact_fit_under_a_kinked_loss_is_certified():
    rows, target = regression(60, 90)
    model = cr.lasso(lam=1e-3, loss=losses.Absolute())
    for unit in (1, 1e6):
        penalty_value = cr.solve(model, rows + 20, unit * target).s
        fit = cr.solve(model.replace(s=penalty_value), rows + 20, unit * target, method="clarabel")
        assert fit.gap < 1e-9
        np.testing.assert_allclose(fit.predict(rows + 20), unit * target, rtol=1e-9)


@pytest.mark.parametrize(
    "expression",
    [
        lambda d: cp.sum(cp.huber(d, 0.3)),
        lambda d: cp.norm(d, 3),
        lambda d: cp.sum(cp.power(cp.abs(d), 1.5)),
        lambda d: cp.sum_largest(cp.abs(d), 2),
    ],
)
def test_a_zero_budget_leaves_the_null_space_of_an_expression(expression):
    rng = np.random.default_rng(0)
    rows, target = rng.standard_normal((30, 4)), rng.standard_normal(30)
    fit = cr.solve(cr.Constrained(cr.Penalty(lambda w: expression(cp.diff(w))), 0), rows, target)
    slope, _ = np.polyfit(rows.sum(axis=1), target, 1)
    assert fit.coef == pytest.approx(np.full(4, slope), rel=1e-8)


def test_a_weighted_sum_keeps_the_variables_of_each_penalty_apart():
    def huber_through(name, knee):
        def expression(w):
            part = cp.Variable(w.size, name=name)
            return 2 * knee * cp.norm1(part) + cp.sum_squares(w - part), []

        return cr.Penalty(expression)

    penalty = 2 * (huber_through("a", 0.5) + 3 * huber_through("c", 1.5))
    v = np.array([0.2, -1.0, 4.0])
    assert penalty.value(v) == pytest.approx(
        2 * cp.sum(cp.huber(v, 0.5) + 3 * cp.huber(v, 1.5)).value
    )
    fit = cr.solve(
        cr.Penalized(penalty, lam=0.01, intercept=False), np.eye(3), v, method="reference"
    )
    for name, knee in [("a", 0.5), ("c", 1.5)]:
        beyond = fit.coef - fit.coef.clip(-knee, knee)
        assert fit.variables[name] == pytest.approx(beyond, abs=1e-6)


@pytest.mark.parametrize("operation", ["value", "subgradient", "conjugate"])
def test_a_sum_with_a_part_that_cannot_be_read_names_that_part(operation):
    penalty = penalties.L1() + 2 * cr.Penalty(cp.prod)
    with pytest.raises(ValueError, match="Prod cannot be read"):
        getattr(penalty, operation)([1.0, 2.0])
