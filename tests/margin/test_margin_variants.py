"""The soft-margin classifier, ν-SVR and kernel ridge."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.kernel_ridge import KernelRidge
from support import regression

import convexreg as cr
from convexreg.core.candidate import Candidate
from convexreg.core.data import check_data
from convexreg.verbs import task_for

X, y = regression(25, 3)
NEW = regression(6, 3, seed=1)[0]
LABELS = y + 3 * np.cos(np.arange(25)) > np.median(y)
U = np.resize([1.0, 2, 0, 3, 1, 1], 25)
RBF, SQUARE = cr.RBFKernel(0.1), cr.PolynomialKernel(2, gamma=0.1)
SVC, NU, RIDGE = cr.svc(C=2), cr.svr(nu=0.45, C=2), cr.ridge(lam=0.5, kernel=RBF)
BUDGET = RIDGE.replace(s=30)
MODELS = [
    SVC,
    SVC.replace(kernel=RBF, intercept=False),
    NU,
    NU.replace(kernel=RBF, intercept=False),
    RIDGE,
    BUDGET,
    BUDGET.replace(kernel=SQUARE, s=5),
]


def target(model):
    return LABELS if model.classifies else y


def outside(fit):
    return fit.dual_coef if fit.coef is None else fit.coef


@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (SVC, svm.SVC(C=2, kernel="linear")),
        (SVC.replace(kernel=RBF), svm.SVC(C=2, gamma=0.1)),
        (NU, svm.NuSVR(nu=0.45, C=2, kernel="linear")),
        (NU.replace(kernel=RBF), svm.NuSVR(nu=0.45, C=2, gamma=0.1)),
        (RIDGE.replace(intercept=False), KernelRidge(0.5, kernel="rbf", gamma=0.1)),
        (
            RIDGE.replace(kernel=SQUARE, intercept=False),
            KernelRidge(0.5, kernel="poly", gamma=0.1, degree=2, coef0=1.0),
        ),
    ],
    ids=repr,
)
def test_it_is_the_model_of_scikit_learn(model, peer):
    t, u = target(model), U + 0.5
    assert cr.to_sklearn(model, X, t).get_params() == peer.get_params()
    assert cr.from_sklearn(peer, X, t) == model
    if "tol" in peer.get_params():
        peer.set_params(tol=1e-8)
    peer.fit(X, t, sample_weight=u)
    theirs = (peer.decision_function if model.classifies else peer.predict)(NEW)
    for method in ("cvxpy", "auto"):
        fit = cr.solve(model, X, t, method=method, sample_weight=u)
        assert fit.predict(NEW) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_method_agrees_and_the_literal_problem_has_that_optimum(model):
    report = cr.compare(model, X, target(model), sample_weight=U)
    assert (report.verdict, report.independent) == ("agree", True), report
    best = report.solutions[report.best]
    literal = cr.formulate(model, X, target(model), sample_weight=U).problem
    assert literal.solve("CLARABEL") == pytest.approx(best.objective, rel=1e-6)
    assert report.unaided.distance < 1e-2
    assert pickle.loads(pickle.dumps(best)).predict(NEW) == pytest.approx(best.predict(NEW))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_weight_counts_as_so_many_rows(model):
    rows, t = np.repeat(np.arange(25), U.astype(int)), target(model)
    weighted = cr.solve(model, sparse.csr_array(X), t, method="auto", sample_weight=U)
    repeated = cr.solve(model, X[rows], t[rows], method="auto")
    assert weighted.predict(NEW) == pytest.approx(repeated.predict(NEW), abs=1e-7)


@pytest.mark.parametrize("method", ["cvxpy", "auto"])
@pytest.mark.parametrize(("a", "c"), [(1e-6, 1e9), (1e5, 1e-6)])
def test_units_do_not_matter(a, c, method):
    kernel = cr.RBFKernel(0.1 / a**2)
    for model, changes, unit in [
        (SVC, {"C": 2 / a**2}, 1),
        (NU, {"C": 2 * c / a**2}, c),
        (RIDGE, {"kernel": kernel}, c),
        (BUDGET, {"kernel": kernel, "s": 30 * c**2}, c),
    ]:
        fit = cr.solve(model.replace(**changes), a * X, unit * target(model), method=method)
        expected = cr.solve(model, X, target(model), method="auto").predict(NEW)
        assert fit.predict(a * NEW) / unit == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_certify_accepts_only_the_optimum(model):
    t = target(model)
    fit = cr.solve(model, X, t, method="auto")
    right = cr.certify(model, X, t, outside(fit))
    assert right
    assert (right.objective, right.intercept) == pytest.approx((fit.objective, fit.intercept))
    assert not cr.certify(model, X, t, 0.99 * outside(fit))
    assert not cr.certify(model, X, t, outside(fit), fit.intercept + 0.5)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    model=st.sampled_from([SVC.replace(kernel=RBF), NU.replace(kernel=RBF), RIDGE, BUDGET]),
    intercept=st.booleans(),
)
def test_the_bound_is_never_above_the_optimum(seed, model, intercept):
    rng, model = np.random.default_rng(seed), model.replace(intercept=intercept)
    u = rng.uniform(0.2, 2, 25)
    task = task_for(model, check_data(X, target(model), u))
    best = task.solve("auto")
    other = task_for(model, check_data(X[::-1], target(model), u)).solve("auto").dual_coef
    for share in (1e-6, 1e-2, 1):  # mixtures of two dual points are dual points
        beta = 0.5**share * (best.dual_coef + share * (other - best.dual_coef))
        judged = task.gap(Candidate(beta, dual=beta, multiplier=best.lam))
        assert judged.lower_bound <= best.objective * (1 + 1e-12)
        assert judged.infeasibility or best.objective <= judged.objective
        assert judged.infeasibility or judged.gap < np.inf


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_twin_gives_the_same_fit(model):
    forms = cr.equivalence(model, X, target(model))
    assert forms.holds
    assert forms.twin.model != model
    assert forms.twin.predict(NEW) == pytest.approx(forms.solution.predict(NEW), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "over"), [(SVC, "C"), (NU, "nu"), (RIDGE, "lam"), (BUDGET, "s")], ids=repr
)
def test_a_default_path_moves_the_fit(model, over):
    path = cr.path(model, X, target(model), over=over)
    assert len(path.grid) >= 10
    assert np.all(path.gap <= 1e-8)
    assert np.all(np.diff(path.objective[:9]) * (1 if over in ("C", "nu") else -1) > 0)


def test_cross_validation_scales_lam_with_the_training_rows():
    train, test = np.arange(15), np.arange(15, 25)
    model = RIDGE.replace(intercept=False)
    tuned = cr.cross_validate(model, X, y, grid=[2.0], cv=[(train, test)])
    peer = KernelRidge(2 * 15 / 25, kernel="rbf", gamma=0.1).fit(X[train], y[train])
    assert tuned.mean == pytest.approx([np.mean((peer.predict(X[test]) - y[test]) ** 2)])


def test_the_labels_may_be_written_in_three_ways():
    fits = [cr.solve(SVC, X, t, method="smo") for t in (LABELS, 1 * LABELS, 2 * LABELS - 1)]
    assert all(np.array_equal(fit.coef, fits[0].coef) for fit in fits)
    hinge = np.maximum(1 - (2 * LABELS - 1) * fits[0].predict(X), 0)
    assert fits[0].slack == pytest.approx(hinge, abs=1e-9)


@pytest.mark.parametrize("method", ["primal", "dual", "smo"])
@pytest.mark.parametrize("nu", [0.01, 0.3, 1])
def test_nu_lies_between_the_shares_of_outliers_and_of_support_vectors(nu, method):
    fit = cr.solve(NU.replace(nu=nu, C=0.05), X, y, method=method)
    assert np.mean(fit.place == "outside") <= nu <= len(fit.support_indices) / 25
    fixed = cr.solve(cr.svr(fit.epsilon, C=0.05), X, y, method="smo")
    assert fit.coef == pytest.approx(fixed.coef, abs=1e-8)
    assert fit.objective == pytest.approx(fixed.objective + 0.05 * 25 * nu * fit.epsilon)


@pytest.mark.parametrize("method", ["dual", "smo"])
def test_a_tube_that_is_worth_nothing_has_no_width(method):
    fit = cr.solve(cr.svr(nu=0.9, C=1e3, kernel=cr.RBFKernel(2)), X, y, method=method)
    assert fit.epsilon == 0
    assert fit.multipliers["epsilon"] > 0
    assert fit.predict(X) == pytest.approx(y)


def test_smo_comes_to_rest_where_slack_is_nearly_free(diabetes):
    rows, t = diabetes[0][:150], diabetes[1][:150]
    fit = cr.solve(cr.svr(nu=0.3, C=1e-8), (rows - rows.mean(0)) / rows.std(0), t, method="smo")
    assert fit.iterations < 10_000


def test_a_search_that_is_cut_short_still_has_a_bound():
    fit = cr.solve(NU, X, y, method="smo", max_iter=5, strict=False, history=True)
    assert not fit.converged
    assert -np.inf < fit.lower_bound < cr.solve(NU, X, y, method="smo").objective < fit.objective
    assert fit.history.gap[-1] == fit.gap


def test_a_tube_that_can_move_is_reported():
    fit = cr.solve(cr.svr(nu=0.5, C=1), np.zeros(4), [0.0, 1, 3, 7])
    assert (fit.unique, fit.intercept_range) == (False, (1.5, 4.0))
    assert (fit.intercept, fit.epsilon) == (2.75, 2.25)


@pytest.mark.parametrize("method", ["cvxpy", "closed_form"])
@pytest.mark.parametrize("level", [{"lam": 3}, {"lam": 0}, {"s": 2}, {"s": 1e6}, {"s": 0}], ids=str)
def test_a_linear_kernel_gives_plain_ridge(level, method):
    rows = np.c_[X, X[:, 0]]  # a repeated column, so only the shortest w is Xᵀβ
    plain = cr.solve(cr.ridge(**level), rows, y, sample_weight=U, method="closed_form")
    for kernel, table in [(cr.LinearKernel(), rows), ("precomputed", rows @ rows.T)]:
        fit = cr.solve(cr.ridge(**level, kernel=kernel), table, y, sample_weight=U, method=method)
        assert rows.T @ fit.dual_coef == pytest.approx(plain.coef, abs=1e-6)
        assert fit.objective == pytest.approx(plain.objective)
        assert fit.lam == pytest.approx(plain.lam)


@pytest.mark.parametrize(("n", "p", "degree"), [(60, 4, 3), (30, 10, 2)], ids=["tall", "wide"])
def test_a_polynomial_kernel_works_on_raw_columns(n, p, degree, diabetes):
    model = cr.ridge(lam=1, kernel=cr.PolynomialKernel(degree))
    rows, t = diabetes[0][:n, :p], diabetes[1][:n]
    assert cr.compare(model, rows, t, methods=["clarabel", "closed_form"]).verdict == "agree"


@pytest.mark.parametrize("level", [{"lam": 0}, {"s": 1e9}], ids=str)
@pytest.mark.parametrize(("n", "p", "degree"), [(60, 4, 3), (30, 10, 2)], ids=["tall", "wide"])
def test_without_a_penalty_every_method_gives_the_shortest_fit(n, p, degree, level, diabetes):
    model = cr.ridge(**level, kernel=cr.PolynomialKernel(degree))
    rows, t, new = diabetes[0][:n, :p], diabetes[1][:n], diabetes[0][100:105, :p] + 0.5
    ours, closed = (cr.solve(model, rows, t, method=m) for m in ("cvxpy", "closed_form"))
    assert ours.s == pytest.approx(closed.s)
    assert ours.predict(new) == pytest.approx(closed.predict(new))


@pytest.mark.parametrize("kernel", [cr.RBFKernel(1), SQUARE], ids=repr)
def test_a_budget_that_just_holds_the_unpenalized_fit_gives_that_fit(kernel):
    rows, model = np.r_[X[:12], X[:12]], cr.ridge(lam=0, kernel=kernel)
    free = cr.solve(model, rows, y[:24], method="auto")
    for share in (1 - 1e-14, 1, 1 + 1e-14):
        held = cr.solve(model.replace(s=share * free.s), rows, y[:24], method="auto")
        assert held.predict(NEW) == pytest.approx(free.predict(NEW))


def test_the_unaided_fit_is_read_whole_where_the_budget_is_slack():
    report = cr.compare(BUDGET.replace(kernel=cr.RBFKernel(1), s=1e6), X, y, sample_weight=U)
    assert report.unaided.distance < 1e-4


def test_a_price_below_the_rounding_of_the_kernel_is_not_certified():
    with pytest.raises(cr.ConvergenceError, match="raise lam"):
        cr.solve(cr.ridge(lam=1e-14, kernel=cr.RBFKernel(1e-4)), X, y, method="closed_form")


def test_a_kernel_that_scikit_learn_cannot_name_converts_as_a_function():
    model = BUDGET.replace(kernel=RBF * SQUARE, intercept=False)
    peer = cr.to_sklearn(model, X[:8], y[:8]).fit(X[:8], y[:8])
    for each in (model, cr.from_sklearn(peer, X[:8], y[:8])):
        fit = cr.solve(each, X[:8], y[:8], method="auto")
        assert fit.predict(NEW) == pytest.approx(peer.predict(NEW))


def test_the_declarations_print_and_change():
    assert "C(nνε + Σξᵢ)" in str(NU)
    assert "Σ(αᵢ + αᵢ*) ≤ Cnν" in str(NU.replace(form="dual"))
    assert "≥ 1 − ξᵢ" in str(SVC)
    assert "0 ≤ α ≤ C" in str(SVC.replace(kernel=RBF))
    assert "RSS + λ βᵀKβ" in str(RIDGE)
    assert repr(BUDGET) == "ridge(s=30.0, kernel=RBFKernel(gamma=0.1))"
    assert NU.replace(epsilon=1) == cr.svr(1, C=2)
    assert cr.ridge(lam=0.5).replace(kernel=RBF) == RIDGE
    assert RIDGE.replace(kernel=None) == cr.ridge(lam=0.5)
    assert cr.lam_max(RIDGE, X, y) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.svr(), "one of epsilon"),
        (lambda: cr.svr(1, nu=0.5, C=1), "one of epsilon"),
        (lambda: cr.svr(nu=0.5), "needs C as well"),
        (lambda: cr.svr(nu=1.5, C=1), "nu must be a finite number above 0 and at most 1"),
        (lambda: cr.svc(C=0), "C must be"),
        (lambda: cr.solve(SVC, X, np.ones(25)), "single class"),
        (lambda: cr.solve(SVC, X, LABELS, sample_weight=LABELS), "single class.*positive weight"),
        (lambda: cr.solve(SVC, X, np.arange(25) % 3 - 1), "got -1, 0, 1"),
        (lambda: cr.ridge(kernel=RBF, loss=cr.losses.Huber()), "takes no loss="),
        (lambda: cr.ridge(lam=1, s=1, kernel=RBF), "not both"),
        (lambda: cr.ridge(kernel="rbf"), "kernel must be"),
        (lambda: cr.solve(RIDGE.replace(kernel="precomputed"), -np.eye(25), y), "indefinite"),
        (lambda: cr.solve(RIDGE, *regression(2001, 1), method="cvxpy"), "method='closed_form'"),
        (lambda: cr.solve(RIDGE, *regression(8001, 1), method="auto"), "at most 8,000 rows"),
        (lambda: cr.to_sklearn(RIDGE, X, y), "intercept=False"),
        (lambda: cr.from_sklearn(svm.SVC(class_weight="balanced"), X, LABELS), "sample_weight="),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
