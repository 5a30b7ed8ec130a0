"""`compare` must not be talked into "agree", and `equivalence` must go both ways."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from support import regression

import convexreg as cr
from convexreg.atoms.absolute import Absolute
from convexreg.families.regularized import references
from convexreg.families.regularized.presolve import driver as route
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.formulations import regularized as formulations
from convexreg.penalties import L1

X, y = regression()
NAMED = [
    cr.ridge(lam=300),
    cr.lasso(lam=2000),
    cr.elastic_net(l1=4000, l2=300),
    cr.elastic_net(lam=4, alpha=0.8),
    cr.bridge(1.5, lam=2000),
    cr.bridge(3, lam=200),
    cr.bridge(math.inf, lam=30_000),
]


@pytest.mark.parametrize("model", NAMED, ids=repr)
def test_both_forms_agree_on_raw_diabetes_and_are_twins(diabetes, model):
    there = cr.equivalence(model, *diabetes)
    budget = model.replace(s=there.s_range[0])
    back = cr.equivalence(budget, *diabetes)
    assert there.holds
    assert back.holds
    assert back.lam_range == pytest.approx((model.lam, model.lam), rel=1e-7)
    assert max(there.distance, back.distance) < 1e-7
    for form in (model, budget):
        report = cr.compare(form, *diabetes)
        assert (report.verdict, report.independent) == ("agree", True), report


def test_the_report_shows_each_method_and_each_reason():
    report = cr.compare(cr.lasso(lam=30), X, y)
    assert {"clarabel", "osqp", "scs", "coordinate_descent"} <= report.solutions.keys()
    assert "quadratic" in report.left_out["closed_form"]
    assert report.unaided.nonzeros > np.count_nonzero(report.solutions["clarabel"].coef)
    for text in ("distance", "non-zeros", "cvxpy unaided", "verdict: agree"):
        assert text in repr(report)


def test_the_unaided_problem_is_skipped_when_large():
    report = cr.compare(cr.ridge(), *regression(30_000, 4))
    assert (report.verdict, report.unaided) == ("agree", None)
    assert "skipped" in report.left_out["cvxpy unaided"]


def doubled_expression(patch):
    patch.setattr(L1, "expression", lambda self, w: 2 * cp.norm1(w))


def doubled_cvxpy_loss(patch):
    right = formulations.coefficients_and_rss

    def doubled(*given):
        w, rss = right(*given)
        return w, 2 * rss

    patch.setattr(formulations, "coefficients_and_rss", doubled)


def doubled_numpy_value(patch):
    patch.setattr(Absolute, "value", lambda self, v: 2 * np.abs(v[:, 0]))


def doubled_prox(patch):
    prox = Absolute.prox
    patch.setattr(Absolute, "prox", lambda self, v, t: prox(self, v, 2 * t))


def doubled_reference_loss(patch):
    patch.setattr(ProblemData, "_loss_factor", 1.0)


def each_reference(patch, change):
    methods = references.REFERENCES.values()
    for method, iterates in [(method, method.iterates) for method in methods]:
        patch.setattr(method, "iterates", change(iterates))


def with_ones_penalized(model, data):
    return model.replace(intercept=False), replace(data, X=np.c_[data.X, np.ones(data.rows)])


def split_intercept(iterates):
    return (replace(one, coef=one.coef[:-1], intercept=one.coef[-1]) for one in iterates)


def reference_penalizes_intercept(patch):
    def change(iterates):
        def faulty(method, form):
            other = ProblemData(*with_ones_penalized(method.of.model, method.of.data))
            return split_intercept(iterates(type(method)(other, method.effort), form))

        return faulty

    each_reference(patch, change)


def cvxpy_penalizes_intercept(patch):
    iterates = route.Presolver.iterates

    def faulty(self, *given):
        other = route.Presolver(*with_ones_penalized(self._model, self._data))
        return split_intercept(iterates(other, *given))

    patch.setattr(route.Presolver, "iterates", faulty)


def flipped(iterates):
    return (replace(one, multiplier=one.multiplier and -one.multiplier) for one in iterates)


def cvxpy_flips_multiplier(patch):
    iterates = route.Presolver.iterates
    patch.setattr(route.Presolver, "iterates", lambda *given: flipped(iterates(*given)))


def reference_flips_multiplier(patch):
    each_reference(patch, lambda start: lambda *given: flipped(start(*given)))


def short_of_the_goal(iterates):
    return (replace(one, coef=0.99 * one.coef, stationary=False) for one in iterates)


def cvxpy_stops_early(patch):
    iterates = route.Presolver.iterates
    patch.setattr(route.Presolver, "iterates", lambda *given: short_of_the_goal(iterates(*given)))


def reference_stops_early(patch):
    each_reference(patch, lambda start: lambda *given: short_of_the_goal(start(*given)))


PENALIZED, BUDGET = cr.lasso(lam=30), cr.lasso(s=2)
BOTH_FORMS = [
    (doubled_expression, "disagree"),
    (doubled_cvxpy_loss, "disagree"),
    (doubled_numpy_value, "disagree"),
    (doubled_prox, "disagree"),
    (doubled_reference_loss, "disagree"),
    (reference_penalizes_intercept, "disagree"),
    (cvxpy_penalizes_intercept, "disagree"),
    (cvxpy_stops_early, "inconclusive"),
    (reference_stops_early, "inconclusive"),
]


@pytest.mark.parametrize(
    ("model", "plant", "verdict"),
    [(model, *fault) for fault in BOTH_FORMS for model in (PENALIZED, BUDGET)]
    + [
        (BUDGET, plant, "disagree")
        for plant in (cvxpy_flips_multiplier, reference_flips_multiplier)
    ],
)
def test_a_planted_fault_is_never_agreed_with(monkeypatch, model, plant, verdict):
    methods = ["clarabel", "homotopy", "proximal_gradient"]
    assert cr.compare(model, X, y, methods=methods).verdict == "agree"
    plant(monkeypatch)
    assert cr.compare(model, X, y, methods=methods).verdict == verdict


def test_a_wrong_definition_is_told_from_a_wrong_solver(monkeypatch):
    doubled_expression(monkeypatch)
    assert "A definition is wrong" in cr.compare(PENALIZED, X, y).reasons[0]


def test_one_side_alone_is_not_agreement():
    for methods in (["clarabel", "scs"], ["homotopy", "coordinate_descent"]):
        assert cr.compare(PENALIZED, X, y, methods=methods).verdict == "inconclusive"


def test_an_expression_gets_the_methods_of_its_built_in_twin():
    ours, theirs = (cr.compare(cr.Penalized(P, 30), X, y) for P in (cr.Penalty(cp.norm1), L1()))
    assert (ours.verdict, ours.independent) == ("agree", True)
    assert ours.solutions.keys() == theirs.solutions.keys()


TOP = np.abs((X - X.mean(axis=0)).T @ y).max()
FREE = np.abs(np.linalg.lstsq(np.c_[X, np.ones(40)], y)[0][:-1]).sum()


@pytest.mark.parametrize("penalty", [L1(), cr.Penalty(cp.norm1)], ids=["built in", "expression"])
@pytest.mark.parametrize(
    ("level", "lam_range", "s_range"),
    [
        ({"s": 0}, (TOP, math.inf), (0, 0)),
        ({"lam": 2 * TOP}, (TOP, math.inf), (0, 0)),
        ({"s": 100}, (0, 0), (FREE, math.inf)),
        ({"lam": 0}, (0, 0), (FREE, math.inf)),
    ],
)
def test_the_flat_ends_are_intervals(penalty, level, lam_range, s_range):
    report = cr.equivalence(cr.Penalized(penalty).replace(**level), X, y)
    assert report.holds
    assert report.lam_range == pytest.approx(lam_range, rel=1e-7)
    assert report.s_range == pytest.approx(s_range, rel=1e-7)


@pytest.mark.parametrize(
    "model",
    [cr.ridge(s=0), cr.bridge(1.2, s=0), cr.Constrained(cr.Penalty(cp.sum_squares), 0)],
    ids=str,
)
def test_no_price_empties_a_smooth_ball(model):
    report = cr.equivalence(model, X, y)
    assert (report.holds, report.lam_range, report.solution.lam) == (False, None, None)
    assert not report.solution.coef.any()
    assert cr.lam_max(model, X, y) == math.inf


def test_a_kinked_loss_holds_one_solution_over_a_range_of_prices():
    # |1 − w| + |3 − w| + |6 − w| falls at the rates 3 and then 1, so w = 1 for λ from 1 to 3.
    model = cr.lasso(lam=2, loss=cr.losses.Absolute(), intercept=False)
    report = cr.equivalence(model, np.ones(3), [1, 3, 6])
    assert report.lam_range == pytest.approx((1, 3))
    assert report.s_range == pytest.approx((1, 1))


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(),
        cr.elastic_net(alpha=0.3),
        cr.bridge(math.inf),
        cr.Penalized(cr.penalties.FusedLasso()),
        cr.Penalized(L1([0, 1, 2, 1, 1, 3])),
        cr.lasso(loss=cr.losses.Huber(2), constraints=lambda w: [cp.sum(w) == 0]),
    ],
    ids=str,
)
def test_lam_max_is_where_the_solution_stops_changing(model):
    top = cr.lam_max(model, X, y)
    below, above, far = (cr.solve(model.replace(lam=k * top), X, y) for k in (0.999, 1.001, 50))
    np.testing.assert_allclose(above.coef, far.coef, atol=1e-10)
    assert np.abs(below.coef - far.coef).max() > 1e-6


def test_a_range_of_prices_can_start_at_zero():
    model, (x, target) = cr.lasso(lam=1, loss=cr.losses.Absolute()), regression(15, 1)
    low, high = cr.equivalence(model, x, target).lam_range
    free, inside, past = (cr.solve(model.replace(lam=k * high), x, target) for k in (0, 0.99, 1.01))
    assert low == 0
    assert free.s == pytest.approx(inside.s)
    assert past.s < free.s - 1e-3


def test_lam_max_of_a_penalty_that_grows_exponentially(diabetes):
    steep = cr.Penalty(lambda w: cp.sum(cp.exp(cp.abs(w)) - 1))  # its slope at 0 is the lasso's
    expected = cr.lam_max(cr.lasso(), *diabetes)
    assert cr.lam_max(cr.Penalized(steep), *diabetes) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("q", [1.25, 1.5, 2, 3, 5])
def test_lam_max_of_a_norm_is_the_dual_norm_of_the_correlations(diabetes, q):
    rows, target = diabetes
    expected = np.linalg.norm((rows - rows.mean(axis=0)).T @ target, q / (q - 1))
    model = cr.Penalized(cr.Penalty(lambda w: cp.pnorm(w, q)))
    assert cr.lam_max(model, rows, target) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("spread", [50, 300])
def test_the_general_method_solves_a_loss_that_grows_exponentially(spread):
    model, (rows, target) = cr.lasso(loss=lambda r: cp.exp(r) - r), regression(15, 2)
    target = target + spread * np.random.default_rng(1).uniform(size=15)
    report = cr.compare(model, rows, target, methods=["clarabel", "reference"])
    assert report.verdict == "agree", report


def test_a_method_that_stalls_on_nearly_equal_columns_contradicts_nothing():
    rows = np.c_[X[:, 0], X[:, 0] + 1e-8 * X[:, 1]]
    report = cr.compare(cr.lasso(lam=1e-9), rows, y, methods=["clarabel", "homotopy"])
    assert report.verdict == "inconclusive"
    assert "homotopy stalled" in report.reasons[-1]


def test_nor_does_one_that_cannot_see_a_column_in_tiny_units():
    rows = X[:, :3] * [1e-7, 1, 1e7]
    report = cr.compare(cr.ridge(lam=1e-18), rows, y, methods=["clarabel", "closed_form", "admm"])
    assert report.verdict == "agree", report


def test_a_wrong_method_is_still_caught_on_raw_columns(diabetes, monkeypatch):
    doubled_reference_loss(monkeypatch)
    report = cr.compare(cr.lasso(lam=2000), *diabetes, methods=["clarabel", "homotopy"])
    assert report.verdict == "disagree"
