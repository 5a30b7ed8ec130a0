"""A slip of each kind that the search over formulas names, with the formula that it prints."""

import sys
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import convexreg as cr
from convexreg.checks.diagnosis import mutations
from convexreg.checks.diagnosis.pieces import Pieces, T, V

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from derivations import CLASSROOM, CORPUS, LATER

BY_NAME = {each.name: each for each in (*CORPUS, *LATER)}
HOMEWORK = {slip: each for each in CLASSROOM for slip in each.slips}


@pytest.mark.parametrize(
    ("name", "slip", "words", "yours"),
    [
        ("ridge in closed form", "no identity", "identity matrix", "w = (XᵀX + λ)⁻¹Xᵀy"),
        ("lasso by coordinate descent", "Xᵀy thresholded", "orthonormal", "v ← Xᵀy"),
        ("soft SVR", "squared slack", "slack ξ is squared", "C‖(|r| − ε)₊‖₂²"),
        ("more: weighted lasso", "weights squared", "c is squared", "cⱼ²"),
        ("later: kernel ridge", "K²", "KK in place of K", "(KK + λI)⁻¹y"),
        ("lasso's dual", "the 1-norm", "norm is the wrong one", "‖Xᵀu‖₁ ≤ λ"),
        ("ridge's dual", "no ‖u‖²", "‖u‖₂²/4 is missing", "max yᵀu − ‖Xᵀu‖₂²"),
        ("soft thresholding", "no positive part", "positive part is missing", "(|v| − t)\n"),
        ("soft SVR's dual", "ε with a plus", "sign is flipped", "+ εΣ(α + α*)"),
        ("soft SVR's dual", "w from α + α*", "in recover()", "Xᵀ(α + α*)"),
    ],
)
def test_the_slip_is_named_and_shown(name, slip, words, yours):
    each = BY_NAME[name]
    f = each.slips[slip]
    result = each.check(partial(each.right, **f) if isinstance(f, dict) else f, each.subject)
    lines = result.diagnosis.split("\n")
    said, shown, right, *more = (line for line in lines if not line.startswith("where:"))
    # Whether NumPy raises on the singular XᵀX + λ depends on the processor.
    singular = "Also, f raised LinAlgError (Singular matrix), on a problem with n=7, p=9."
    assert not more or (slip, more) == ("no identity", [singular])
    assert (result.ok, result.explained) == (False, True)
    assert words in said
    assert yours in shown + "\n"
    assert yours not in right + "\n"


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ("the formula for labels ±1", "it is the formula for the labels −1 and 1, but y holds 0"),
        ("no t", "t is missing."),
        ("t outside", "t multiplies the whole result"),
        ("the ratio upside down", "a fraction is upside down"),
        ("the lasso's slope", "it has the slope of ‖w‖₁"),
        ("no α in the threshold", "the factor α is missing"),
    ],
)
def test_the_cause_is_the_one_that_a_person_makes(slip, cause):
    each = HOMEWORK[slip]
    assert each.check(each.slips[slip], each.subject).diagnosis.startswith(f"wrong: {cause}")


def test_a_slip_is_named_in_a_penalty_that_no_book_has():
    lopsided = cr.Penalty(lambda w: cp.sum(cp.maximum(-w, 2 * w, 3 * w - 1)))

    def prox(v, t):
        bends = [v <= -t, v <= 2 * t, v <= 1 + 2 * t, v <= 1 + 3 * t]
        return np.select(bends, [v + t, 0, v - 2 * t, 1], v - t)

    assert "the factor 3 is missing" in cr.check_prox(prox, lopsided).diagnosis


def test_the_right_line_of_coordinate_descent_works_as_printed():
    each = BY_NAME["lasso by coordinate descent"]
    *_, right, where = cr.check_solver(each.slips["divides by n"], cr.lasso()).diagnosis.split("\n")
    assert right == (
        "right:  repeat, for each j in turn:  vⱼ ← xⱼᵀ(y − Xw) + ‖xⱼ‖²wⱼ;  "
        "vⱼ ← sign(vⱼ)(|vⱼ| − λ)₊;  wⱼ ← vⱼ/‖xⱼ‖²"
    )
    for words in ("X and y are centred", "b = mean(y − Xw)", "xⱼ is column j", "(x)₊ = max"):
        assert words in where

    def typed(X, y, model):
        A, w = X - X.mean(0), np.zeros(X.shape[1])
        for j in np.tile(np.arange(len(w)), 300):
            v = A[:, j] @ (y - y.mean() - A @ w) + A[:, j] @ A[:, j] * w[j]
            w[j] = np.sign(v) * max(abs(v) - model.lam, 0) / (A[:, j] @ A[:, j])
        return w, np.mean(y - X @ w)

    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 1)) + rng.standard_normal((20, 5))  # a step on all would diverge
    y, model = X[:, 0] + rng.standard_normal(20), cr.lasso(lam=2)
    assert typed(X, y, model)[0] == pytest.approx(cr.solve(model, X, y).coef, abs=1e-6)


def _raises():
    raise np.linalg.LinAlgError("Singular matrix")


def _ridge_that_breaks(ridge, where, breakdown):
    def f(X, y, model):
        if where(*X.shape):
            return breakdown() * X[0], 0.0
        A = X - X.mean(axis=0)
        w = np.linalg.solve(A.T @ A + ridge(model.lam, np.eye(X.shape[1])), A.T @ y)
        return w, np.mean(y - X @ w)

    return f


BREAKDOWNS = [(_raises, "f raised LinAlgError (Singular matrix)"), (lambda: np.nan, "coef has NaN")]


@pytest.mark.parametrize(("breakdown", "told"), BREAKDOWNS)
@pytest.mark.parametrize(
    ("ridge", "words"),
    [(lambda lam, eye: lam, "identity matrix"), (lambda lam, eye: 2 * lam * eye, "2·λ")],
)
def test_a_slip_is_named_though_f_breaks_down_on_wide_data(ridge, words, breakdown, told):
    result = cr.check_solver(_ridge_that_breaks(ridge, lambda n, p: p > n, breakdown), cr.ridge())
    lines = result.diagnosis.split("\n")
    assert (result.ok, result.explained) == (False, True)
    assert words in lines[0]
    assert lines[-1] == f"Also, {told}, on a problem with n=7, p=9."


@pytest.mark.parametrize(("breakdown", "told"), BREAKDOWNS)
@pytest.mark.parametrize(
    ("factor", "where"),
    [(1, lambda n, p: p > n), (2, lambda n, p: n != 19)],
    ids=["right elsewhere", "too few answers"],
)
def test_a_breakdown_is_the_verdict_where_no_slip_shows(factor, where, breakdown, told):
    f = _ridge_that_breaks(lambda lam, eye: factor * lam * eye, where, breakdown)
    result = cr.check_solver(f, cr.ridge())
    assert (result.ok, result.explained) == (False, False)
    assert told in result.diagnosis.split("\n")[0]


def test_answers_that_are_all_zero_get_no_formula():
    result = cr.check_solver(partial(BY_NAME["later: SVC"].right, least=0), cr.svc(C=1))
    assert result.diagnosis == "wrong: the coefficients are all zero."
    assert not result.explained


@pytest.mark.parametrize(
    "model",
    [
        cr.ridge(lam=0.5, kernel=cr.RBFKernel(0.3)),
        cr.ResidualConstrained(cr.penalties.L1(), 10),
        cr.dantzig(),
        cr.adaptive_lasso(lam=1),
        cr.lasso(constraints=lambda w: [w >= 0, cp.sum(w) == 1]),
    ],
    ids=["kernel ridge", "third form", "dantzig", "adaptive", "simplex"],
)
def test_the_derived_dual_passes(model):
    def derived(X, y, model):
        return cr.derive(model).dual_problem(X, y)

    assert cr.check_dual(derived, model, strict=True)


def test_scikit_learns_logistic_regression_has_half_the_penalty():
    def solver(X, y, model):
        fit = LogisticRegression(solver="newton-cholesky", tol=1e-10)
        fit.fit(X, y, sample_weight=1 / model.lam)  # as C=1/λ, which version 1.10 retires
        return fit.coef_[0], fit.intercept_[0]

    assert cr.check_solver(solver, cr.ridge(loss=cr.losses.Logistic())).lam_factor == 0.5


def test_a_function_that_expects_lam_is_told_how_it_is_called():
    result = cr.check_solver(lambda X, y, lam: lam * np.eye(2), cr.ridge())
    assert not result
    assert "f(X, y, model)" in result.diagnosis
    assert "model.lam" in result.diagnosis


@pytest.mark.parametrize(
    "penalty",
    [
        cr.penalties.SparseGroupLasso([0, 0, 1, 1]),
        cr.penalties.FusedLasso() + cr.penalties.Power(1.5),
        cr.penalties.Tikhonov(np.tri(4)),
        cr.penalties.Slope([4, 3, 2, 1]),
        cr.Penalty(lambda w: cp.pnorm(w, 3)),
        cr.Penalty(lambda w: cp.norm2(w[:3]) + cp.norm2(w[1:])),
    ],
)
def test_every_change_to_a_formula_can_be_made_and_printed(penalty):
    pieces = Pieces(4)
    pieces.add_penalty(penalty)
    trees = [*pieces.slopes(V), *pieces.proxes(V, T)[:1], *dict(pieces.conjugates(V))]
    assert trees
    for tree in trees:
        for change, put in mutations.changes_to(tree, [T]):
            assert str(change)
            assert mutations.shown(put(change.new))


def test_other_data_and_another_lam_are_named_together():
    def solver(X, y, model):
        return np.linalg.solve(X.T @ X + 2 * model.lam * np.eye(X.shape[1]), X.T @ y), 0.0

    said = cr.check_solver(solver, cr.ridge()).diagnosis
    assert "the intercept is left out, and it is optimal for 2·λ" in said
