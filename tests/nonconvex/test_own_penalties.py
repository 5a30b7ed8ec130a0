"""Penalties that are not convex, typed as expressions."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from support import regression

import convexreg as cr


def by_hand_scad(w, lam=0.37, a=3.7):
    beyond = [cp.square(cp.pos(cp.abs(w) - knee)) for knee in (lam, a * lam)]
    return cp.sum(lam * cp.abs(w) - (beyond[0] - beyond[1]) / (2 * (a - 1)))


def lengths(w):
    return cp.norm(cp.reshape(w, (w.size // 2, 2), order="C"), 2, axis=1)


# Each in CVXPY, and as a function of one size in NumPy.
SEPARABLE = {
    "log": (lambda w: cp.sum(cp.log(cp.abs(w) + 0.1)), lambda t: np.log(t + 0.1)),
    "capped": (lambda w: cp.norm1(w) - cp.sum(cp.pos(cp.abs(w) - 0.5)), lambda t: t.clip(0, 0.5)),
    "transformed": (lambda w: cp.sum(cp.abs(w) / (0.3 + cp.abs(w))), lambda t: t / (0.3 + t)),
    "exponential": (lambda w: cp.sum(1 - cp.exp(-cp.abs(w) / 0.3)), lambda t: -np.expm1(-t / 0.3)),
    "arctan": (lambda w: cp.sum(cp.nlp.atan(4 * cp.abs(w))), lambda t: np.arctan(4 * t)),
    "capped root": (
        lambda w: cp.sum(cp.minimum(cp.sqrt(cp.abs(w)), 1)),
        lambda t: np.sqrt(t).clip(0, 1),
    ),
}
LOG = cr.Penalty(lambda w: cp.sum(cp.log1p(cp.abs(w) / 0.2)))
CAPPED = cr.Penalty(SEPARABLE["capped"][0])
L1_LESS_L2 = cr.Penalty(lambda w: cp.norm1(w) - cp.norm2(w))
X, y = regression(30, 6)


@pytest.mark.parametrize("name", SEPARABLE)
def test_no_point_of_a_dense_grid_is_better_in_either_form(name):
    (expression, p), rng = SEPARABLE[name], np.random.default_rng(1)
    A = rng.standard_normal((9, 2)) + 2 * rng.standard_normal((9, 1))
    b, axis = A @ [1.5, -1.0] + 0.2 * rng.standard_normal(9), np.linspace(-3, 3, 301).round(12)
    W = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    losses, costs = np.sum((W @ A.T - b) ** 2, axis=1) / 2, p(np.abs(W)).sum(axis=1)
    for lam in (1, 4, 16):
        fit = cr.solve(cr.Penalized(cr.Penalty(expression), lam, intercept=False), A, b)
        reached = np.sum((A @ fit.coef - b) ** 2) / 2 + lam * p(np.abs(fit.coef)).sum()
        assert fit.converged
        assert fit.objective == pytest.approx(reached)
        assert fit.objective <= np.min(losses + lam * costs) + 1e-9
    for s in (0.3, 0.7):
        fit = cr.solve(cr.Constrained(cr.Penalty(expression), s, intercept=False), A, b)
        assert fit.converged
        assert fit.objective <= losses[costs <= s].min() + 1e-9
        assert p(np.abs(fit.coef)).sum() <= s + 1e-12


@pytest.mark.parametrize("name", SEPARABLE)
def test_the_prox_is_the_global_minimizer(name):
    (expression, p), v, w = SEPARABLE[name], np.linspace(0, 4, 81), np.linspace(0, 4, 4001)
    for t in (0.05, 0.4, 2):
        found = -cr.Penalty(expression).prox(-v, t)
        least = np.min((w - v[:, None]) ** 2 / 2 + t * p(w), axis=1)
        assert np.all((found - v) ** 2 / 2 + t * p(found) <= least + 1e-14)


def test_capped_l1_is_the_best_lasso_with_some_coefficients_free():
    def lasso_with(free):
        model = cr.Penalized(cr.penalties.L1(1.0 - np.array(free)), 9)
        return cr.solve(model, X[:, :4], y, method="auto").objective + 9 * 0.5 * sum(free)

    least = min(map(lasso_with, itertools.product([0, 1], repeat=4)))
    report = cr.compare(cr.Penalized(CAPPED, 9), X[:, :4], y)
    assert (report.verdict, report.independent) == ("agree", True)
    assert report.solutions["branch_and_bound"].objective == pytest.approx(least)


@pytest.mark.parametrize("units", [1, np.geomspace(1e-6, 1e4, 6)], ids=["plain", "raw"])
def test_scad_typed_by_hand_is_scad(units):
    model = cr.Penalized(cr.Penalty(by_hand_scad), loss=cr.losses.Squared(mean=True))
    report = cr.compare(model, X * units, y, methods=["cvxpy", "reference"])
    built_in = cr.solve(cr.scad(lam=0.37), X * units, y)
    assert report.verdict == "agree"
    np.testing.assert_allclose(report.solutions["cvxpy"].coef, built_in.coef, rtol=1e-8)


def test_a_small_step_far_out_is_not_taken_for_concave():
    def stepped(w):
        return LOG.expression(w) + cp.sum(cp.minimum(cp.pos(cp.abs(w) - 500), 1e-3))

    fit = cr.solve(cr.Penalized(cr.Penalty(stepped), 3), X[:, :2], y)
    assert (fit.method, fit.converged) == ("convex_concave", False)


@pytest.mark.parametrize(
    ("expression", "says"),
    [
        (lambda w: cp.log(cp.sum(cp.exp(w))), "seems convex"),
        (lambda w: cp.sum(cp.square(w) - cp.square(cp.pos(cp.abs(w) - 1))), "seems convex"),
        (lambda w: cp.sum(cp.abs(w) / (1 + cp.square(w))), "not shown to be rising"),
        (lambda w: cp.norm1(w) / cp.norm2(w), "not shown to be any"),
        (lambda w: cp.norm2(w) - cp.norm1(w), "falls without limit"),
        (lambda w: cp.sum(cp.log(cp.abs(w))), "not finite"),
    ],
)
def test_any_other_form_is_refused_with_the_reason(expression, says):
    with pytest.raises(ValueError, match=f"DCP.*{says}"):
        cr.solve(cr.Penalized(cr.Penalty(expression)), X, y)


def test_the_formula_is_as_typed_and_says_that_it_is_not_convex():
    shown = [str(cr.Penalty(SEPARABLE[name][0])) for name in ("transformed", "capped root")]
    assert shown == ["Σⱼ |wⱼ|/(|wⱼ| + 0.3)   (not convex)", "Σⱼ min(√|wⱼ|, 1)   (not convex)"]
    assert "λ (‖w‖₁ − ‖w‖₂)" in str(cr.Penalized(L1_LESS_L2))
    assert "not convex" in str(cr.Penalized(L1_LESS_L2))


@pytest.mark.parametrize(
    "expression",
    [
        lambda w: cp.sum_smallest(cp.abs(w), w.size - 2),
        lambda w: cp.sum(cp.sqrt(lengths(w))),
        lambda w: cp.sum((t := lengths(w)) - cp.huber(t, 1.5) / 3),
        lambda w: cp.sum(cp.log1p(cp.abs(cp.diff(w)) / 0.3)),
    ],
    ids=["trimmed", "roots of groups", "group MCP", "differences"],
)
def test_no_small_move_improves_a_local_optimum(expression):
    model = cr.Penalized(cr.Penalty(expression), 9, intercept=False)
    fit = cr.solve(model, X, y)

    def objective(w):
        return np.sum((y - X @ w) ** 2) / 2 + 9 * expression(cp.Constant(w)).value

    moves = [sign * row for row in np.r_[np.eye(6), np.tri(6)] for sign in (1e-4, -1e-4)]
    assert fit.objective == pytest.approx(objective(fit.coef))
    assert fit.objective < objective(np.zeros(6))
    assert min(objective(fit.coef + move) for move in moves) >= fit.objective - 1e-9
    assert (fit.converged, "local optimum" in fit.notes[0]) == (False, True)
    assert cr.kkt(model, X, y, fit.coef)
    assert not cr.kkt(model, X, y, 0.9 * fit.coef)


def test_zero_is_no_local_optimum_where_one_coefficient_is_free():
    model = cr.Penalized(L1_LESS_L2, 1e4)
    assert not cr.kkt(model, X, y, np.zeros(6))
    (j,) = (fit := cr.solve(model, X, y)).active
    assert fit.coef[j] == pytest.approx(np.polyfit(X[:, j], y, 1)[0])


def test_compare_tells_two_stationary_points_from_one(diabetes):
    Z, methods = diabetes[0] / diabetes[0].std(axis=0), ["branch_and_bound", "coordinate_descent"]
    report = cr.compare(cr.mcp(lam=1), Z, diabetes[1], methods=methods)
    assert report.verdict == "inconclusive"
    assert all(f"{one.objective:.10g}" in report.reasons[0] for one in report.solutions.values())
    alike = cr.compare(cr.Penalized(L1_LESS_L2, 9), X, y)
    assert (alike.verdict, "same local optimum" in alike.reasons[0]) == ("agree", True)


@pytest.mark.parametrize("method", ["coordinate_descent", "reweighted_l1"])
def test_a_built_in_loss_is_averaged_over_the_weighted_rows(method):
    labels, u = y + 3 * np.cos(np.arange(30)) > y.mean(), 1.0 + np.arange(30) % 3
    model = cr.mcp(lam=0.06, gamma=25, loss=cr.losses.Logistic())
    fit = cr.solve(model, sparse.csr_array(X), labels, sample_weight=u, method=method)
    w, pull = fit.coef, X.T @ (u * (labels - expit(fit.predict(X)))) / u.sum()
    slopes = np.maximum(0.06 - np.abs(w) / 25, 0)
    assert 0 < len(fit.active) < 6
    assert np.all(np.where(w, abs(pull - np.sign(w) * slopes), abs(pull) - slopes) < 1e-8)


def test_a_default_path_ends_where_the_classes_come_apart():
    model, labels = cr.mcp(loss=cr.losses.Logistic()), X[:, 0] - X[:, 1] > 0
    assert "grew without limit" in cr.path(model, X, labels).notes[0]
    with pytest.raises(cr.ConvergenceError, match="separate the classes"):
        cr.solve(model.replace(lam=1e-3), X, labels)


def test_side_constraints_hold_and_match_a_general_optimizer():
    model = cr.bridge(0.5, lam=3, intercept=False, constraints=lambda w: [w >= 0, cp.sum(w) == 4])
    fit = cr.solve(model, X, y)
    on, total = fit.active, {"type": "eq", "fun": lambda w: w.sum() - 4}
    nearby = optimize.minimize(
        lambda w: np.sum((y - X[:, on] @ w) ** 2) + 3 * np.sqrt(abs(w)).sum(),
        1.05 * fit.coef[on],
        constraints=total,
        tol=1e-12,
    )
    assert (fit.coef.min(), fit.coef.sum()) == (0, pytest.approx(4))
    np.testing.assert_allclose(fit.coef[on], nearby.x, rtol=1e-4)


def test_a_budget_that_only_a_sparse_fit_can_meet():
    model = cr.Constrained(CAPPED, 0.5, constraints=lambda w: [cp.sum(w) == 2])
    np.testing.assert_allclose(np.sort(cr.solve(model, X, y).coef), [0] * 5 + [2], atol=1e-9)


def test_standardized_and_unpenalized_columns_keep_the_global_optimum():
    raw = X * np.geomspace(0.01, 100, 6) + 5
    fit = cr.solve(cr.Penalized(LOG, 6, standardize=True, unpenalized=[5]), raw, y)
    given = np.c_[np.ones(30), raw[:, 5]]
    both = np.c_[raw[:, :5] / raw[:, :5].std(axis=0), y]
    rest = both - given @ np.linalg.lstsq(given, both)[0]
    by_hand = cr.solve(cr.Penalized(LOG, 6, intercept=False), rest[:, :5], rest[:, 5])
    assert (fit.converged, fit.objective) == (True, pytest.approx(by_hand.objective))
    np.testing.assert_allclose((fit.coef * raw.std(axis=0))[:5], by_hand.coef, rtol=1e-8)


@pytest.mark.parametrize(
    "expression",
    [
        lambda w: cp.sum(cp.log1p(5 * cp.abs(w)[1:])),
        lambda w: np.r_[0, np.ones(5)] @ cp.log1p(cp.abs(w / 0.2)),
        lambda w: sum(cp.log(1 + cp.abs(w[j]) / 0.2) for j in range(1, 6)),
    ],
    ids=["sliced", "weighted", "in a loop"],
)
def test_each_spelling_of_a_separable_penalty_gets_the_global_optimum(expression):
    fit = cr.solve(cr.Penalized(cr.Penalty(expression), 6), X, y)
    plain = cr.solve(cr.Penalized(LOG, 6, unpenalized=[0]), X, y)
    assert (fit.converged, fit.objective) == (True, pytest.approx(plain.objective))


def test_reweighting_on_wide_data_starts_from_equal_weights():
    A, b = regression(30, 100)
    fit = cr.solve(cr.scad(lam=0.5), A, b, method="reweighted_l1")
    assert cr.kkt(cr.scad(lam=0.5), A, b, fit.coef)


def test_several_responses_share_their_zeros_under_a_function_of_the_rows():
    rows = cr.Penalty(lambda W: cp.sum(cp.log1p(cp.norm(W, 2, axis=1) / 0.2)))
    model, Y = cr.Penalized(rows, 8), np.c_[y, X[:, 0] + np.cos(np.arange(30))]
    W = cr.solve(model, X, Y).coef
    assert W.any(axis=1).tolist() == W.all(axis=1).tolist() == [True] * 3 + [False] * 3
    assert cr.kkt(model, X, Y, W)


def test_the_budgets_that_no_lam_reaches_are_those_of_the_thresholding_rule():
    # Alone, a coefficient goes from 0 straight to z = 3 at λ·0.5 = z²/2.
    forms = cr.equivalence(cr.Constrained(CAPPED, 0.2, intercept=False), [[1.0]], [3.0])
    assert not forms.holds
    np.testing.assert_allclose([*forms.skipped_budgets[0], *forms.jumps], [0, 0.5, 9], atol=1e-9)


def test_a_path_on_many_columns_is_stationary_at_every_point():
    A, b = regression(40, 300)
    path = cr.path(cr.Penalized(LOG), A, b)
    pulls, slopes = (b - path.predict(A)) @ A / path.grid[:, None], 1 / (0.2 + np.abs(path.coef))
    missed = np.where(path.coef, abs(pulls - np.sign(path.coef) * slopes), abs(pulls) - slopes)
    assert (missed.max() < 1e-6, path.coef[0].any(), path.coef[1].any()) == (True, False, True)


def test_groups_from_lists_of_positions_need_no_size():
    groups = np.arange(80).reshape(4, 20).tolist()
    penalty = cr.Penalty(lambda w: sum(cp.sqrt(cp.norm2(w[group])) for group in groups))
    assert not penalty.convex
    v = np.repeat([1.0, 0.1, 0.1, 0.1], 20)
    shrunk = cr.bridge(0.5).penalty.prox([np.sqrt(20)], 1) / np.sqrt(20)
    np.testing.assert_allclose(penalty.prox(v, 1), shrunk * (v == 1))
    with pytest.raises(ValueError, match="exact prox"):
        L1_LESS_L2.prox([1, 2], 1)


def test_the_square_of_a_sum_of_roots_is_refused_with_a_reason():
    penalty = cr.Penalty(lambda w: cp.sum(cp.sqrt(cp.abs(w))) ** 2)
    with pytest.raises(ValueError, match="not shown to be concave"):
        cr.solve(cr.Penalized(penalty), np.eye(3), np.arange(3.0))


def test_a_constant_stays_inside_the_printed_sum():
    penalty = cr.Penalty(lambda w: cp.sum(1 - cp.exp(-2 * cp.abs(w))))
    assert str(penalty).startswith("Σⱼ [1 − exp(−2|wⱼ|)]")


def test_the_ball_of_l1_less_l2_is_traced_on_its_boundary():
    from convexreg.plots.outline import ball_outline

    outline = ball_outline(cr.Penalty(lambda w: cp.norm1(w) - cp.norm2(w)), 0.5, 3.0)
    seen = outline[np.abs(outline).max(axis=1) < 3 - 1e-9]
    assert len(seen) > 20
    np.testing.assert_allclose(np.abs(seen).sum(axis=1) - np.hypot(*seen.T), 0.5)
    with pytest.raises(ValueError, match="cannot be drawn"):
        ball_outline(cr.Penalty(lambda w: cp.sum(cp.log1p(cp.abs(w - 1)))), 0.5, 3.0)


def test_a_power_of_a_quasi_norm_is_the_bridge_penalty():
    typed, (X, y) = cr.Penalty(lambda w: cp.pnorm(cp.abs(w), 0.5) ** 0.5), regression()
    fit, known = (cr.solve(m, X, y) for m in (cr.Penalized(typed, 5), cr.bridge(0.5, lam=10)))
    assert fit.converged
    np.testing.assert_allclose(fit.coef, known.coef, atol=1e-7)


def test_a_penalty_that_is_not_convex_only_on_matrices_is_read():
    penalty = cr.Penalty(lambda W: cp.normNuc(W) - cp.norm(W, "fro"))
    fit = cr.solve(cr.Penalized(penalty, 5, intercept=False), np.eye(2), np.diag([3.0, 1.0]))
    np.testing.assert_allclose(fit.coef, np.diag([3.0, 0.0]), atol=1e-6)  # rank one is free
