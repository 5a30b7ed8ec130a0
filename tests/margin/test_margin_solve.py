"""Every method against answers that are known without it."""

import importlib.util
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.svm import SVC, SVR
from support import regression

import convexreg as cr
from convexreg.families.margin.reference import smo
from convexreg.families.margin.reference.kernel_rows import rbf_rows

SOLVERS = [name for name in ("clarabel", "osqp", "ecos", "scs") if importlib.util.find_spec(name)]
ROUTES = ["primal", "dual", "smo"]
X, y = regression(30, 3)
RBF = cr.RBFKernel(0.1)


def planted(kernel, C, epsilon, n=24):
    """Targets built backwards from a β that meets the optimality conditions with b = 3."""
    rng = np.random.default_rng(1)
    rows = regression(n, 6)[0]
    shares = np.r_[0.3, 0.5, -0.2, -0.6, 1, 1, 1, -1, -1, -1, np.zeros(n - 10)]
    if C is None:
        shares[4:] = 0
    beta = shares * (C or 1)
    f = (kernel or cr.LinearKernel())(rows, rows) @ beta + 3
    slack = (np.abs(shares) == 1) * rng.uniform(0.5, 2, n)
    residuals = np.where(shares, np.sign(shares), rng.uniform(-0.9, 0.9, n)) * (epsilon + slack)
    return rows, f + residuals, beta, slack


@pytest.mark.parametrize("method", [*SOLVERS, *ROUTES])
@pytest.mark.parametrize("C", [None, 0.7])
@pytest.mark.parametrize("kernel", [None, RBF], ids=["linear", "rbf"])
def test_a_planted_solution_is_recovered_in_full(kernel, C, method):
    rows, targets, beta, slack = planted(kernel, C, 0.4)
    fit = cr.solve(cr.svr(0.4, C=C, kernel=kernel), rows, targets, method=method)
    assert fit.dual_coef == pytest.approx(beta, abs=1e-10)
    assert np.array_equal(fit.support_indices, np.flatnonzero(beta))
    assert fit.slack == pytest.approx(slack, abs=1e-10)
    assert list(fit.place) == list(np.select([slack > 0, beta != 0], ["outside", "on"], "inside"))
    assert fit.intercept_range == pytest.approx((3, 3))
    assert fit.multipliers["lower"] - fit.multipliers["upper"] == pytest.approx(fit.dual_coef)
    assert fit.unique
    assert fit.coef is None if kernel else fit.coef == pytest.approx(rows.T @ beta)


@pytest.mark.parametrize("method", [*ROUTES, "unconstrained"])
@pytest.mark.parametrize(("c", "d"), [(1e-6, 1), (1e9, 1e-4), (1, 1e5)])
def test_units_and_offsets_do_not_matter(c, d, method):
    rows, targets, beta, _ = planted(None, 0.7, 0.4)
    model = cr.svr(0.4 * c, C=0.7 * c / d**2)
    fit = cr.solve(model, (rows + 1e4) * d, (targets - 1e4) * c, method=method)
    assert fit.coef * d / c == pytest.approx(rows.T @ beta, rel=1e-8)


@pytest.mark.parametrize("epsilon", [0, 0.5])
@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (None, {"kernel": "linear"}),
        (cr.LinearKernel(), {"kernel": "linear"}),
        (RBF, {"gamma": 0.1}),
        (cr.PolynomialKernel(2, gamma=0.1), {"kernel": "poly", "degree": 2, "gamma": 0.1}),
    ],
    ids=["none", "linear", "rbf", "polynomial"],
)
def test_scikit_learn_predicts_the_same(kernel, theirs, epsilon):
    u, new = np.resize([1, 0.5, 2.0], 30), regression(30, 3)[0][::3] + 0.3
    peer = SVR(C=0.8, epsilon=epsilon, tol=1e-8, coef0=1, **theirs).fit(X, y, u)
    for method in ("cvxpy", "smo"):
        fit = cr.solve(cr.svr(epsilon, C=0.8, kernel=kernel), X, y, method=method, sample_weight=u)
        assert fit.predict(new) == pytest.approx(peer.predict(new), abs=2e-4)


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize("kernel", [None, RBF], ids=["linear", "rbf"])
def test_the_classifier_is_scikit_learns_at_a_huge_price(kernel, method):
    labels = np.where(X[:, 0] - X[:, 1] > np.median(X[:, 0] - X[:, 1]), 1, -1)
    peer = SVC(C=1e9, kernel="rbf" if kernel else "linear", gamma=0.1, tol=1e-9).fit(X, labels)
    fit = cr.solve(cr.svc(kernel=kernel), X, labels, method=method)
    assert fit.predict(X) == pytest.approx(peer.decision_function(X), rel=1e-3, abs=1e-3)
    assert set(fit.support_indices) == set(peer.support_)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_kernel_with_rounding_below_zero_solves_as_written(form, solver):
    rows = np.linspace(0, 1, 30)[:, None]
    K = cr.RBFKernel(2)(rows, rows) - 1e-13 * np.eye(30)
    model, targets = cr.svr(0.1, C=1, kernel="precomputed", form=form), np.sin(6 * rows[:, 0])
    literal = cr.formulate(model, K, targets).problem.solve(solver=solver.upper())
    assert np.linalg.eigvalsh(K)[0] < 0
    assert cr.solve(model, K, targets, method=solver).objective == pytest.approx(literal, rel=1e-3)


@pytest.mark.parametrize("method", ["cvxpy", "smo"])
def test_an_indefinite_kernel_is_refused_with_its_eigenvalue(method):
    def sigmoid(A, B):
        return np.tanh(A @ B.T / 10)

    smallest = np.linalg.eigvalsh(sigmoid(X, X))[0]
    with pytest.raises(ValueError, match=f"indefinite.* is {smallest:.6g}"):
        cr.solve(cr.svr(0.1, C=1, kernel=sigmoid), X, y, method=method)


@pytest.mark.parametrize("method", ROUTES)
class TestHardCases:
    def test_without_a_free_support_vector_the_intercept_is_a_range(self, method):
        fit = cr.solve(cr.svr(0.1, C=0.1), [[0], [1]], [0, 2], method=method)
        assert (fit.intercept, *fit.intercept_range) == pytest.approx((0.95, 0.1, 1.8))
        assert fit.unique is False
        assert "not unique" in repr(fit)

    @pytest.mark.parametrize("kernel", [None, RBF], ids=["linear", "rbf"])
    @pytest.mark.parametrize("rows", [1, 30])
    def test_a_wide_tube_has_no_support_vectors(self, method, kernel, rows):
        fit = cr.solve(cr.svr(99, kernel=kernel), X[:rows], y[:rows], method=method)
        top, bottom = y[:rows].max(), y[:rows].min()
        assert (fit.objective, len(fit.support_indices)) == (0, 0)
        assert fit.intercept_range == pytest.approx((top - 99, bottom + 99))
        assert fit.predict(X[:2]) == pytest.approx([(top + bottom) / 2] * 2)

    @pytest.mark.parametrize("kernel", [None, RBF, "precomputed"])
    def test_a_weight_is_that_many_copies_of_the_row(self, method, kernel):
        u = np.resize([2, 0, 1], 30)
        copies, pairwise = np.repeat(np.arange(30), u), kernel == "precomputed"
        model, data = cr.svr(0.3, C=3, kernel=kernel), RBF(X, X) if pairwise else X
        new = data[:, copies] if pairwise else data
        weighted = cr.solve(model, data, y, sample_weight=u, method=method)
        repeated = cr.solve(model, new[copies], y[copies], method=method)
        assert weighted.predict(data) == pytest.approx(repeated.predict(new))
        assert weighted.dual_coef == pytest.approx(np.bincount(copies, repeated.dual_coef))
        assert weighted.slack == pytest.approx((np.abs(weighted.predict(data) - y) - 0.3).clip(0))
        assert any("Identical rows" in note for note in repeated.notes)

    @pytest.mark.parametrize("C", [1e12, 1e22])
    def test_a_huge_price_gives_the_hard_margin(self, method, C):
        rows, targets, beta, _ = planted(None, None, 0.4)
        fit = cr.solve(cr.svr(0.4, C=C), rows, targets, method=method)
        assert fit.coef == pytest.approx(rows.T @ beta)
        assert fit.objective == pytest.approx(fit.coef @ fit.coef / 2)

    def test_a_tiny_price_still_gives_w_to_all_its_digits(self, method):
        fit = cr.solve(cr.svr(0, C=1e-11), X, y, method=method)
        assert fit.coef * 1e11 == pytest.approx(X.T @ np.sign(y - np.median(y)))

    def test_a_wild_target_pulls_no_harder_than_a_mild_one(self, method):
        rows, targets, beta, _ = planted(None, 0.7, 0.4)
        targets[4] = 1e13
        assert cr.solve(cr.svr(0.4, C=0.7), rows, targets, method=method).coef == pytest.approx(
            rows.T @ beta
        )

    def test_an_exact_fit_has_exact_zeros(self, method):
        rows = np.c_[X, np.full(30, 0.1)]
        fit = cr.solve(cr.svr(0), rows, X @ [2, -1, 0.5] + 7, method=method)
        assert fit.coef == pytest.approx([2, -1, 0.5, 0])
        assert fit.coef[3] == 0
        assert set(fit.place) == {"on"}

    def test_without_an_intercept_the_betas_need_not_balance(self, method):
        fit = cr.solve(cr.svr(0.5, intercept=False), [[1], [2]], [2, 4], method=method)
        assert fit.dual_coef == pytest.approx([0, 0.875])
        assert (fit.intercept, fit.intercept_range) == (0, None)

    @pytest.mark.parametrize("p", [5, 70])
    def test_sparse_rows_give_the_dense_answer(self, method, p):
        rows = regression(20, p)[0]
        rows[:, 1:] *= np.random.default_rng(0).random((20, p - 1)) < 0.4
        rows[:, 0] += 1e5
        model = cr.svr(0.2, C=1)
        fit = cr.solve(model, sparse.csr_array(rows), y[:20], method=method)
        assert fit.coef == pytest.approx(cr.solve(model, rows, y[:20]).coef, abs=1e-9)


@pytest.mark.parametrize(
    "model", [cr.svr(10, C=1e9), cr.svr(10, C=1, kernel=cr.PolynomialKernel(2))], ids=repr
)
def test_raw_columns_certify_on_both_sides(diabetes, model):
    rows, targets = (part[:80] for part in diabetes)
    assert cr.compare(model, rows, targets, methods=["dual", "smo"]).verdict == "agree"


def test_a_dual_that_cancels_comes_with_a_warning():
    notes = [cr.solve(cr.svr(0.3, C=C, kernel=cr.LinearKernel()), X, y).notes for C in (1, 1e13)]
    assert ["terms cancel" in " ".join(each) for each in notes] == [False, True]


def test_a_kernel_fit_keeps_only_its_support_vectors():
    rows = regression(600, 3)[0]
    fit = cr.solve(cr.svr(0.8, C=9, kernel=RBF), rows, np.sin(rows[:, 0]), method="auto")
    kept = rows[fit.support_indices]
    expected = RBF(X, kept) @ fit.dual_coef[fit.support_indices] + fit.intercept
    assert fit.method == "smo"
    assert fit.predict(X) == pytest.approx(expected)
    assert len(pickle.dumps(fit._function)) < rows.nbytes / 4


def test_frames_and_bases_keep_their_names_and_the_data_is_left_alone():
    def scribbler(A, B):
        A *= 2
        return A @ B.T / 2

    frame = pd.DataFrame(X.copy(), columns=["a", "<b>", "c"])
    fit = cr.solve(cr.svr(0.3, C=1), frame, pd.Series(y))
    by_kernel = cr.solve(cr.svr(0.3, C=1, kernel=scribbler), frame, y)
    expanded = cr.solve(cr.svr(0.3, C=1, basis=cr.PolynomialBasis(2)), frame, y)
    assert "&lt;b&gt;" in fit._repr_html_()
    assert "a^2" in expanded.feature_names
    assert by_kernel.predict(frame) == pytest.approx(fit.predict(frame))
    assert np.array_equal(frame, X)


def test_cvxpy_refuses_a_large_kernel_before_computing_it():
    rows = np.arange(100_000.0)
    for verb in (lambda *given: cr.solve(*given, method="cvxpy"), cr.formulate):
        with pytest.raises(ValueError, match=r"at most 2,000 rows.*method='smo'"):
            verb(cr.svr(0.1, C=1, kernel=lambda A, B: 1 / 0), rows, rows)


def test_a_cache_of_a_few_rows_reaches_the_same_answer():
    rows, targets, beta, _ = planted(RBF, 0.7, 0.4)
    bounds = np.array([targets - 0.4, targets + 0.4, [-0.7] * 24, [0.7] * 24])
    fetched = []

    def counted(wanted):
        fetched.extend(wanted)
        return rbf_rows(rows, 0.1)(wanted)

    *_, last = smo.smo(counted, bounds, True, 10**5, cache_bytes=8 * 25 * 3)
    assert last.beta == pytest.approx(beta, abs=1e-9)
    assert len(fetched) > len(set(fetched))


def test_smo_that_is_cut_short_says_so():
    model = cr.svr(0.3, C=3, kernel=RBF)
    with pytest.raises(cr.ConvergenceError) as failure:
        cr.solve(model, X, y, method="smo", max_iter=5, history=True)
    last = failure.value.solution
    assert (last.converged, last.iterations) == (False, 5)
    assert last.lower_bound < cr.solve(model, X, y).objective < last.objective
    assert last.history.gap[-1] == last.gap
