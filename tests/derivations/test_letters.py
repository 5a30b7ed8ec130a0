"""Formulas as a paper has them: with parameters as letters, and in the textbook's form."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.isotonic import isotonic_regression

import convexreg as cr

P, L = cr.penalties, cr.losses
rng = np.random.default_rng(5)
X = rng.standard_normal((20, 4)) + 2
Y = X @ [2, 0, -1, 0] + rng.standard_normal(20)


def declared(function, **parameters):
    return cr.Penalty(function, parameters=parameters)


def net(w, gamma):
    return cp.norm1(w) + gamma * cp.sum_squares(w) / 2


def fused(w, mu, t):
    return mu * cp.norm1(w) + t * cp.norm1(cp.diff(w))


def weighted(w, rho, weights):
    return cp.norm1(cp.multiply(weights, w)) / (1 + rho)


def largest(w, k):
    return cp.sum_largest(cp.abs(w), k)


@pytest.mark.parametrize(
    ("model", "shown", "note"),
    [
        (cr.elastic_net(alpha=0.41), "‖(|Xᵀu| − αλ)₊‖₂²/(2λ(1 − α))", "α = 0.41"),
        (cr.elastic_net(alpha=0.5), "‖(|Xᵀu| − αλ)₊‖₂²/(2λ(1 − α))", "α = 0.5"),
        (cr.lasso(loss=L.Quantile(0.5)), "τ − 1 ≤ u ≤ τ", "τ = 0.5"),
        (cr.ridge(loss=L.Huber()), "‖u‖∞ ≤ δ", "δ = 1"),
        (cr.Penalized(P.SparseGroupLasso([0, 0, 0, 1], 0.41)), "≤ λ(1 − α)c_g", "α = 0.41"),
        (cr.Penalized(declared(net, gamma=1)), "/(2γλ)", "γ = 1"),
        (cr.Penalized(declared(fused, mu=2, t=2)), "‖z‖∞ ≤ t₀λ", "t₀ = 2"),
        (cr.Penalized(declared(largest, k=3)), "‖Xᵀu‖₁ ≤ kλ", "k = 3"),
        (
            cr.Penalized(declared(weighted, rho=0.41, weights=np.arange(1.0, 5))),
            "λ·weightsⱼ/(1 + ρ)",
            "weights = [1, 2, 3, 4]",
        ),
        (cr.ResidualConstrained(P.L1(), 9, loss=L.Huber(1.41)), "‖u‖∞ ≤ δ₀μ", "δ₀ = 1.41"),
    ],
)
def test_a_dual_keeps_its_parameters_as_letters(model, shown, note):
    derived = cr.derive(model)
    assert shown in derived.dual.text
    assert note in " ".join(derived.notes)
    assert derived.notes[-1].startswith("Checked")
    assert "41" not in str(derived).split("Notes")[0]


def test_the_printed_dual_holds_at_another_value_of_its_letter():
    assert cr.derive(cr.elastic_net(alpha=0.41)).dual.text.startswith(
        "max over u:  yᵀu − n‖u‖₂²/2 − ‖(|Xᵀu| − αλ)₊‖₂²/(2λ(1 − α))\n"
    )
    alpha, lam, u = 0.8, 0.3, cp.Variable(20)
    spill = cp.sum_squares(cp.pos(cp.abs(X.T @ u) - alpha * lam)) / (2 * lam * (1 - alpha))
    typed = cp.Problem(cp.Maximize(Y @ u - 10 * cp.sum_squares(u) - spill), [cp.sum(u) == 0])
    best = cr.solve(cr.elastic_net(lam=lam, alpha=alpha), X, Y).objective
    assert typed.solve("CLARABEL") == pytest.approx(best, rel=1e-6)


def test_sympy_has_the_values_that_the_text_has_as_letters():
    derived = cr.derive(declared(net, gamma=0.25))
    assert "(z − 1)²/(2γ)" in derived.conjugate.text
    assert r"\gamma" in derived.conjugate.latex
    (z,) = derived.conjugate.sympy.free_symbols
    assert derived.conjugate.sympy.subs(z, 3) == 8


def test_a_value_at_which_the_formulas_change_stays_a_number():
    def kinked(w, a):  # its two knees are one only at a = 1
        return cp.sum(cp.pos(w - a) + cp.pos(w - 1))

    assert "a" not in cr.derive(declared(kinked, a=1)).prox.text
    assert "a" in cr.derive(declared(kinked, a=2)).prox.text
    assert "α" not in cr.derive(cr.elastic_net(alpha=1)).dual.text


def test_an_exponent_stays_a_number_beside_a_letter():
    power = declared(lambda w, q, a: a * cp.sum(cp.power(cp.abs(w), q)), q=1.5, a=0.41)
    assert "4z³/(27a²)" in cr.derive(power).conjugate.text


def test_slopes_prox_is_a_sort_and_an_isotonic_regression():
    gamma, v, t = np.array([3, 2.5, 1, 0.1]), np.array([1.0, -3, 2.9, 0.2]), 0.5
    derived = cr.derive(P.Slope(gamma))
    assert derived.prox.text == "prox(v) = sign(v)∘(unsort(isotonic(sort(|v|) − tγ)))₊"
    assert "isotonic regression" in " ".join(derived.notes)
    order = np.argsort(-abs(v))
    sizes = isotonic_regression(abs(v)[order] - t * gamma, increasing=False)[np.argsort(order)]
    assert np.sign(v) * sizes.clip(min=0) == pytest.approx(P.Slope(gamma).prox(v, t))


def test_lava_has_a_prox():
    def lava(w, gamma):
        sparse, dense = cp.Variable(w.size), cp.Variable(w.size)
        return cp.norm1(sparse) + gamma * cp.sum_squares(dense), [sparse + dense == w]

    prox = cr.derive(declared(lava, gamma=0.3)).prox
    assert prox.text == "prox(v) = v − t clip(v/(t + 1/(2γ)), −1, 1)"


@pytest.mark.parametrize("intercept", [True, False])
def test_the_dantzig_dual_has_one_variable(intercept):
    model = cr.dantzig(lam=3, intercept=intercept)
    derived, fit = cr.derive(model), cr.solve(model, X, Y)
    assert derived.dual.text.startswith("max over z:")
    problem, recover = derived.dual_problem(X, Y)
    assert problem.solve("CLARABEL") == pytest.approx(fit.objective, rel=1e-6)
    assert recover() == pytest.approx(fit.coef, abs=1e-4)
    assert ("the intercept is the mean of y − Xw" in " ".join(derived.notes)) == intercept
    assert fit.intercept == pytest.approx(intercept * np.mean(Y - X @ fit.coef))


def test_the_exclusive_lassos_rule_finds_its_zeros():
    exclusive = cr.Penalty(
        lambda w: cp.square(cp.norm1(w[:2])) + cp.square(cp.norm1(w[2:])), size=4
    )
    model = cr.Penalized(exclusive, 5)
    assert "wⱼ = 0   if |xⱼᵀu| < μ_g" in cr.derive(model).recovery.text
    fit = cr.solve(model, X, Y)
    sizes = abs(X.T @ (Y - fit.predict(X))).reshape(2, 2)
    below = (sizes < 0.999 * sizes.max(axis=1, keepdims=True)).ravel()
    assert below.any()
    assert not fit.coef[below].any()


def test_a_budget_on_groups_keeps_its_rule_for_zeros():
    assert "w_g = 0" in cr.derive(cr.Constrained(P.GroupLasso([0, 0, 1, 1, 1]), 1)).recovery.text
