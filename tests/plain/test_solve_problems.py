"""`solve`, `compare`, `certify` and `kkt` on CVXPY problems as people write them."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.covariance import graphical_lasso
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso
from support import regression

import convexreg as cr

X, y = regression(30, 6)
METHODS = pytest.mark.parametrize("method", ["cvxpy", "reference"])


def lasso(units=1.0, constant=0.0):
    w, b = cp.Variable(6, name="w"), cp.Variable(name="b")
    fit = cp.sum_squares(units * y - X @ w - b) / 60
    return cp.Problem(cp.Minimize(fit + 0.3 * units * cp.norm1(w) + constant))


def diet():
    amounts = cp.Variable(3, name="amounts", nonneg=True)
    needs = np.array([[2.0, 1, 3], [1, 4, 1]]) @ amounts >= [8, 6]
    return cp.Problem(cp.Minimize(np.array([3, 2, 5.0]) @ amounts), [needs, amounts[1] <= 3])


@METHODS
@pytest.mark.parametrize(("units", "constant"), [(1, 0), (1e-8, 0), (1e9, 0), (1, 1e12)])
def test_a_lasso_has_exact_zeros_in_any_units(units, constant, method):
    theirs = Lasso(0.3, tol=1e-14).fit(X, y)
    fit = cr.solve(lasso(units, constant), method=method)
    assert fit.variables["w"] / units == pytest.approx(theirs.coef_, rel=1e-7, abs=0)
    assert fit.variables["b"] / units == pytest.approx(theirs.intercept_)
    assert fit.gap <= 1e-8
    assert fit.unique is True
    assert fit.bound <= fit.objective


@METHODS
def test_a_linear_program_matches_highs(method):
    theirs = linprog(
        [3, 2, 5],
        -np.array([[2, 1, 3], [1, 4, 1]]),
        [-8, -6],
        bounds=[(0, None), (0, 3), (0, None)],
    )
    fit = cr.solve(diet(), method=method)
    assert fit.variables["amounts"] == pytest.approx(theirs.x, rel=1e-7, abs=0)
    assert fit.multipliers[0] == pytest.approx(-theirs.ineqlin.marginals)
    assert fit.multipliers[1] == pytest.approx(-theirs.upper.marginals[1])


@METHODS
def test_the_graphical_lasso_matches_scikit_learn(method):
    S, T = np.cov(X.T), cp.Variable((6, 6), symmetric=True, name="Theta")
    off = cp.sum(cp.abs(cp.multiply(1 - np.eye(6), T)))
    fit = cr.solve(
        cp.Problem(cp.Maximize(cp.log_det(T) - cp.trace(S @ T) - 0.2 * off)), method=method
    )
    theirs = graphical_lasso(S, 0.2, tol=1e-12, enet_tol=1e-12)[1]
    assert fit.variables["Theta"] == pytest.approx(theirs, rel=1e-3, abs=0)
    assert fit.lower_bound is None
    assert fit.objective <= fit.bound <= fit.objective + 1e-8 * abs(fit.objective)


def test_zeros_are_exact_where_an_equation_ties_them_to_other_entries():
    rng = np.random.default_rng(1)
    wild = 6.0 * (rng.random((8, 8)) < 0.06)
    low, spikes = cp.Variable((8, 8)), cp.Variable((8, 8), name="S")
    split = [low + spikes == np.outer(*rng.uniform(1, 2, (2, 8))) + wild]
    fit = cr.solve(cp.Problem(cp.Minimize(cp.normNuc(low) + 0.45 * cp.sum(cp.abs(spikes))), split))
    assert fit.variables["S"] == pytest.approx(wild, rel=1e-4, abs=0)


def cones():
    x, t = cp.Variable(3, name="x"), cp.Variable(3, name="t")
    M = cp.Variable((2, 2), symmetric=True)
    rules = [
        cp.SOC(t[0], x - [1, -2, 3]),
        cp.ExpCone(x[0], cp.Constant(1.0), t[1]),
        cp.PowCone3D(t[2], cp.Constant(2.0), x[2], 0.4),
        M >> np.array([[1, 0.5], [0.5, 2]]),
        cp.sum(x) == 1,
    ]
    return cp.Problem(cp.Maximize(-cp.sum(t) - cp.trace(M) - cp.sum_squares(x)), rules)


@METHODS
def test_assign_gives_what_cvxpy_would(method):
    ours, theirs = cones(), cones()
    fit = cr.solve(ours, method=method)
    assert all(variable.value is None for variable in ours.variables())
    fit.assign()
    theirs.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    assert ours.objective.value == pytest.approx(theirs.value)
    for mine, given in zip(ours.constraints, theirs.constraints, strict=True):
        for a, b in zip(mine.dual_variables, given.dual_variables, strict=True):
            assert a.value == pytest.approx(b.value, abs=1e-3)


@METHODS
@pytest.mark.parametrize(
    ("attributes", "nearest"),
    [
        ({"nonpos": True}, [[0, -2], [0, -4]]),
        ({"bounds": [-1, 2]}, [[1, -1], [2, -1]]),
        ({"symmetric": True}, [[1, 0.5], [0.5, -4]]),
        ({"diag": True}, [[1, 0], [0, -4]]),
        ({"sparsity": [(0, 1), (1, 0)]}, [[0, -2], [3, 0]]),
    ],
    ids=str,
)
def test_attributes_are_constraints(attributes, nearest, method):
    M = cp.Variable((2, 2), name="M", **attributes)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(M - np.array([[1, -2], [3, -4]]))))
    fit = cr.solve(problem, method=method)
    assert fit.variables["M"] == pytest.approx(np.array(nearest), rel=1e-7, abs=0)
    assert fit.unique is True
    fit.assign()
    assert cr.certify(problem).optimal


@METHODS
def test_other_solutions_are_reported(method):
    x = cp.Variable(2, name="x")
    for objective in (cp.sum(x), cp.Constant(0)):
        fit = cr.solve(cp.Problem(cp.Minimize(objective), [x >= 0, cp.sum(x) >= 1]), method=method)
        assert fit.unique is False
        assert fit.variables["x"].sum() >= 1 - 1e-9


@METHODS
@pytest.mark.parametrize("norm", [cp.norm1, cp.norm2, cp.sum_squares])
def test_an_optimum_of_zero(norm, method):
    w = cp.Variable(6, name="w")
    problem = cp.Problem(cp.Minimize(norm(X @ w - X @ np.arange(6.0))), [w >= 0])
    fit = cr.solve(problem, method=method)
    assert fit.variables["w"] == pytest.approx(np.arange(6), abs=1e-9)
    fit.assign()
    assert cr.kkt(problem).ok
    w.value = w.value + 1e-4
    assert not cr.certify(problem).optimal


def test_a_parameter_counts_at_its_present_value():
    x, level = cp.Variable(name="x"), cp.Parameter(name="level")
    problem = cp.Problem(cp.Minimize(x), [x >= level])
    with pytest.raises(ValueError, match=r"parameter level, in .*, has no value"):
        cr.solve(problem)
    level.value = 4
    assert cr.solve(problem).objective == pytest.approx(4)


def test_certify_tells_when_optimal_was_not_true():
    features, target = load_diabetes(return_X_y=True, scaled=False)
    w, b = cp.Variable(10), cp.Variable()
    rss = cp.sum_squares(1e-6 * target - features @ w - b)
    problem = cp.Problem(cp.Minimize(rss), [cp.sum_squares(w) <= 1e-10])
    problem.solve()
    assert problem.status == "optimal"
    assert "infeasible: constraints[0]" in cr.certify(problem).diagnosis
    assert not cr.kkt(problem).ok
    report = cr.compare(problem)
    assert report.verdict == "agree"
    assert "breaks a constraint" in report.unaided.status


def test_certify_forgives_a_solver_its_last_digits_and_no_more():
    problem = diet()
    problem.solve(cp.CLARABEL)
    assert cr.certify(problem, tol=1e-6).optimal
    assert cr.kkt(problem).ok
    problem.variables()[0].value = np.array([2.4, 3, 0])
    assert "constraints[0] is missed by 0.2" in cr.certify(problem).diagnosis
    assert "constraints[0][0]" in [row.name for row in cr.kkt(problem).failing]


def test_a_constant_does_not_excuse_a_point():
    problem = lasso(constant=1e12)
    for variable, value in zip(
        problem.variables(), cr.solve(problem).variables.values(), strict=True
    ):
        variable.value = 0.99 * value
    assert not cr.certify(problem).optimal


def test_a_fault_in_our_copy_is_a_disagreement(monkeypatch):
    x, level = cp.Variable(name="x"), cp.Parameter(value=4.0)
    problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= level])
    assert cr.compare(problem).verdict == "agree"
    monkeypatch.setattr(
        "convexreg.cvx.adoption._value_of", lambda given: cp.Constant(given.value / 2)
    )
    assert cr.compare(problem).verdict == "disagree"


def test_past_its_size_the_reference_side_refuses_and_compare_says_so():
    x = cp.Variable(4100, name="x")
    windows = sparse.diags_array([1.0] * 80, offsets=range(80), shape=(4000, 4100))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x)), [windows @ x >= 1])
    with pytest.raises(ValueError, match="at most 4000 variables"):
        cr.solve(problem, method="reference")
    report = cr.compare(problem, methods=["clarabel", "reference"])
    assert not report.independent
    assert "4000 variables" in report.left_out["reference"]


def test_results_print_and_pickle_after_a_plain_solve():
    problem = diet()
    problem.solve(cp.CLARABEL)
    fit = pickle.loads(pickle.dumps(cr.solve(problem)))
    assert "amounts[1]" in repr(fit)
    assert fit.to_frame().loc["amounts[1]", "value"] == pytest.approx(4 / 7)
    assert (
        "minimize over amounts (3), subject to 2 constraints" in cr.compare(problem)._repr_html_()
    )


def random_problem(seed):
    """Feasible at a drawn point, and bounded by a ball."""
    rng = np.random.default_rng(seed)
    u, v, M = cp.Variable(3), cp.Variable(nonneg=True), cp.Variable((2, 2))
    whole, point = cp.hstack([u, v, cp.vec(M, order="C")]), rng.uniform(0.2, 1, 8)
    functions = [cp.norm1, cp.norm2, cp.sum_squares, cp.log_sum_exp, cp.max, cp.sum]
    functions += [lambda a: cp.sum(cp.huber(a)), lambda a: cp.sum(cp.logistic(a))]

    def part():
        f, A = functions[rng.integers(len(functions))], rng.standard_normal((3, 8)).round(1)
        return f(A @ whole), f(cp.Constant(A @ point)).value

    rules = [each <= level + rng.uniform(0.1, 1) for each, level in (part(), part())]
    rules += [cp.sum(u) + v == point[:4].sum(), cp.norm2(whole) <= 4]
    objective = part()[0] + 0.3 * part()[0] + rng.standard_normal(8) @ whole
    return cp.Problem(cp.Minimize(objective + rng.integers(2) * cp.normNuc(M)), rules)


@pytest.mark.parametrize("seed", range(20))
def test_both_sides_agree_on_random_problems(seed):
    problem = random_problem(seed)
    report = cr.compare(problem, methods=["cvxpy", "reference"])
    assert (report.verdict, report.independent) == ("agree", True)
    assert report.solutions["reference"].objective == pytest.approx(
        problem.solve(cp.CLARABEL), abs=1e-6
    )


def test_the_powers_of_a_cone_may_be_typed_to_eight_digits():
    powers = np.array([0.16666667, 0.16666667, 0.66666667])
    x, mean = cp.Variable(3, name="x"), cp.Variable(name="mean")
    problem = cp.Problem(cp.Maximize(mean), [cp.PowConeND(x, mean, powers), cp.sum(x) == 6])
    assert cr.solve(problem, method="clarabel").variables["x"] == pytest.approx([1, 1, 4], rel=1e-4)
    report = cr.compare(problem)
    assert report.verdict == "agree"
