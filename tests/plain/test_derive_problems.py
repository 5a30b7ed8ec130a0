"""`derive` on plain CVXPY problems."""

import re

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import convexreg as cr
from convexreg.symbolic.facts.entrywise import within

rng = np.random.default_rng(3)
A, b, c = rng.standard_normal((8, 4)), rng.standard_normal(8), rng.standard_normal(4)
labels, square = np.sign(b), rng.standard_normal((4, 4))
S, shares = square @ square.T / 4 + np.eye(4) / 2, np.array([0.1, 0.2, 0.3, 0.4])
x, u, t = cp.Variable(4, name="x"), cp.Variable(8, name="u"), cp.Variable(name="t")
W, Q = cp.Variable((4, 3), name="W"), cp.Variable((4, 4), name="Q")
X = cp.Variable((4, 4), symmetric=True, name="X")
Y = rng.standard_normal((8, 3))
gamma = cp.Parameter(nonneg=True, name="gamma", value=0.4)
fit = cp.sum_squares(A @ x - b)


def least(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def most(objective, *constraints):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def with_attributes(shape, **attributes):
    v = cp.Variable(shape, **attributes)
    return least(cp.sum_squares(v - (square if len(shape) > 1 else c)))


PROBLEMS = {
    "hinge": lambda: least(
        cp.sum(cp.pos(1 - cp.multiply(labels, A @ x + t))) + gamma * cp.norm(x) ** 2
    ),
    "squared hinge": lambda: least(
        cp.sum_squares(cp.pos(1 - cp.multiply(labels, A @ x))) + cp.norm1(x)
    ),
    "logistic": lambda: least(
        cp.sum(cp.logistic(A @ x) - cp.multiply(labels > 0, A @ x)) / 8 + gamma * cp.norm1(x) / 9
    ),
    "quadratic program": lambda: least(
        cp.quad_form(x, S) / 2 + c @ x, A @ x <= 0.1, cp.sum(x[1:]) == 0
    ),
    "singular quadratic": lambda: most(
        cp.sum(u) - cp.quad_form(u, cp.psd_wrap(A @ A.T)) / 2, u >= 0, u <= 1, labels @ u == 0
    ),
    "quadratic in one number": lambda: least(cp.quad_form(x[:1], S[:1, :1]) + cp.norm1(x - c)),
    "quadratic alone": lambda: least(cp.quad_form(x, S) + c @ x),
    "cone program": lambda: least(c @ x, cp.SOC(shares @ x + 5, A @ x + b)),
    "cones by columns": lambda: least(cp.sum(x[:3]), cp.SOC(x[:3], A @ W - Y), x[3] == 0),
    "exponential cone": lambda: least(cp.sum(u[:4]) - shares @ x, cp.ExpCone(x, np.ones(4), u[:4])),
    "power cone": lambda: most(x[2], cp.PowCone3D(x[0], x[1], x[2], 0.3), x[0] + 2 * x[1] <= 1),
    "max-cut": lambda: most(cp.trace(S @ X) / 4, X >> 0, cp.diag(X) == 1),
    "unsymmetric cost": lambda: least(cp.trace(square @ X), X >> 0, cp.trace(X) == 1),
    "unsymmetric variable": lambda: least(cp.sum_squares(Q - square), Q >> 0),
    "unsymmetric weights": lambda: least(
        cp.sum(cp.multiply(abs(square), cp.abs(X))) / 9 + cp.sum_squares(X - square)
    ),
    "matrix inequality": lambda: least(t, t * np.eye(4) - S - cp.diag(x) >> 0, cp.sum(x) == 0),
    "Lyapunov": lambda: least(
        cp.trace(X), (square - 4 * np.eye(4)).T @ X + X @ (square - 4 * np.eye(4)) << -np.eye(4)
    ),
    "blocks": lambda: least(
        cp.trace(X) + cp.sum_squares(W - 1), cp.bmat([[X, W], [W.T, np.eye(3)]]) >> 0
    ),
    "largest eigenvalue": lambda: least(cp.lambda_max(S + cp.diag(x)), cp.sum(x) == 0),
    "a zero among the entries": lambda: least(cp.lambda_max(cp.diag(x - c)) + cp.sum_squares(x)),
    "least eigenvalue": lambda: most(cp.lambda_min(Q) - cp.sum_squares(Q - square)),
    "design": lambda: most(cp.log_det(A.T @ cp.diag(u) @ A), u >= 0, cp.sum(u) == 1),
    "limit on log det": lambda: least(cp.trace(S @ X), cp.log_det(X) >= 1),
    "idle limit on log det": lambda: least(cp.sum_squares(X - S), cp.log_det(X) >= -9),
    "unpenalized diagonal": lambda: least(
        cp.trace(S @ X) - cp.log_det(X) + gamma * cp.norm1(cp.multiply(1 - np.eye(4), X))
    ),
    "one by one": lambda: least(cp.trace(v := cp.Variable((1, 1), PSD=True)) - cp.log_det(v)),
    "covariance": lambda: least(cp.matrix_frac(x, cp.Parameter((4, 4), PSD=True, value=S)) + c @ x),
    "weight of zero": lambda: least(fit + cp.Parameter(nonneg=True, value=0) * cp.sum_squares(x)),
    "partial minimum": lambda: least(
        partial_optimize(least(cp.norm1(x - t), t >= 1), [t]) + cp.sum_squares(x)
    ),
    "trace of the inverse": lambda: least(cp.tr_inv(X) + cp.trace(S @ X)),
    "matrix fraction": lambda: least(cp.matrix_frac(c, X) + cp.trace(S @ X), X >> np.eye(4) / 9),
    "completion": lambda: least(cp.normNuc(W), cp.multiply(Y[:4] > 0, W) == np.maximum(Y[:4], 0)),
    "spectral norm": lambda: least(cp.sigma_max(A @ W - Y) + cp.norm(W, "fro")),
    "matrix 1-norm": lambda: least(cp.norm(A @ W - Y, 1)),
    "rows and an intercept": lambda: least(
        cp.sum_squares(A @ W + x[:3] - Y) + cp.sum(cp.norm(W, 2, axis=1))
    ),
    "basis pursuit": lambda: least(cp.norm1(u), A.T @ u == c),
    "noisy basis pursuit": lambda: least(cp.norm1(u), cp.norm(A.T @ u - c) <= gamma),
    "total variation": lambda: least(cp.sum_squares(u - b) / 2 + gamma * cp.tv(u)),
    "trend": lambda: least(cp.sum_squares(u - b) + cp.norm1(cp.diff(u, 2))),
    "image": lambda: least(cp.sum_squares(Q - square) + cp.tv(Q)),
    "isotonic": lambda: least(cp.norm(u - b), u[:-1] <= u[1:]),
    "geometric mean": lambda: most(cp.geo_mean(x), abs(A) @ x <= 1),
    "Chebyshev centre": lambda: most(t, *(a @ x + t * cp.norm(a) <= 1 for a in [*A, *-A])),
    "minimax": lambda: least(cp.norm_inf(A @ x - b)),
    "larger of two": lambda: least(cp.maximum(fit, 9 * cp.norm1(x - 1))),
    "floor of data": lambda: least(cp.sum(cp.maximum(A @ x, b)) + cp.sum_squares(x)),
    "Huber": lambda: least(cp.sum(cp.huber(A @ x - b, gamma))),
    "elastic net": lambda: least(fit + gamma * cp.norm1(x) + (1 + gamma) * cp.sum_squares(x)),
    "function of a parameter": lambda: least(fit / gamma + cp.exp(1 - gamma) * cp.pnorm(x, 3)),
    "divergence": lambda: least(cp.sum(cp.kl_div(x, shares)), cp.sum(x) == 1, c @ x <= -0.5),
    "likelihood": lambda: least(cp.sum(cp.rel_entr(shares, x)), cp.sum(x) == 2),
    "analytic centre": lambda: most(cp.sum(cp.log(1 - A @ x)) + cp.sum(cp.log(1 + A @ x / 2))),
    "geometric program": lambda: least(cp.log_sum_exp(A @ x + b), cp.log_sum_exp(-A @ x) <= 2.2),
    "roots": lambda: most(cp.sum(cp.sqrt(x)) - cp.inv_pos(x[0]), shares @ x <= 1),
    "largest few": lambda: least(cp.sum_largest(cp.abs(A @ x - b), 3)),
    "square of a 1-norm": lambda: least(fit + cp.square(cp.norm1(x))),
    "running sum": lambda: least(cp.norm(cp.cumsum(u) - b) + cp.norm1(u[[5, 0, 2]]) + u[1] ** 2),
    "stacked": lambda: least(cp.norm(cp.hstack([t - 1, x - c, cp.sum(x) + t]))),
    "three axes": lambda: least(
        cp.sum_squares(cp.sum(v := cp.Variable((2, 4, 3)), axis=0) - Y[:4]) + cp.sum(cp.abs(v))
    ),
    "column": lambda: least(cp.norm1(A @ cp.Variable((4, 1)) - b[:, None])),
    "perspective": lambda: least(
        cp.perspective(cp.sum_squares(x) + 1, s := cp.Variable(nonneg=True)) + c @ x + (s - 1) ** 2
    ),
    "indicator": lambda: least(fit + cp.transforms.indicator([x >= 0])),
    "no objective": lambda: least(0, A @ x <= abs(b), cp.sum(x) == 0.01),
    "some bounds infinite": lambda: least(fit, x <= np.array([0, np.inf, -1, np.inf])),
    "not positive": lambda: with_attributes((4,), nonpos=True),
    "bounds": lambda: with_attributes((4,), bounds=[-gamma, np.array([0.1, np.inf, 0, 1])]),
    "semidefinite": lambda: with_attributes((4, 4), PSD=True),
    "negative semidefinite": lambda: with_attributes((4, 4), NSD=True),
    "diagonal": lambda: with_attributes((4, 4), diag=True),
    "sparse": lambda: with_attributes((4, 4), sparsity=([0, 1], [2, 1])),
}


def solved(problem):
    return cr.solve(problem).objective


def lines(formula):
    return [" ".join(line.split()) for line in str(formula).splitlines()]


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_dual_has_the_optimal_value_of_the_primal(name):
    problem = PROBLEMS[name]()
    derived = cr.derive(problem)
    assert derived.notes[-1].startswith("Checked")
    assert "KKT" in derived.notes[-1]
    assert problem.value is None
    assert all(each.value is None for each in (x, u, t, W, Q, X))
    dual = derived.dual_problem()
    assert type(dual.objective) is not type(problem.objective)
    assert dual.solve(cp.CLARABEL) == pytest.approx(solved(problem), rel=1e-5, abs=1e-6)


def test_the_dual_of_a_linear_program_is_the_textbooks():
    problem = least(abs(b) @ u, A.T @ u == A.T @ np.ones(8), u >= 0)
    derived = cr.derive(problem)
    assert lines(derived.dual) == ["max over ν: bᵀν", "s.t. Aᵀν ≤ c"]
    assert np.array_equal(derived.constants["A"], A.T)
    assert "A is the matrix of 4 rows and 8 columns in constraints[0]" in derived.notes[0]
    (dual := derived.dual_problem()).solve(cp.CLARABEL)
    assert dual.var_dict["ν"].value == pytest.approx(-cr.solve(problem).multipliers[0], abs=1e-5)


@pytest.mark.parametrize(("kind", "Z"), [("symmetric", "Z"), ("PSD", "U")])
def test_the_dual_of_the_graphical_lasso_is_the_textbooks(kind, Z):
    theta = cp.Variable((4, 4), name="Theta", **{kind: True})
    cost = cp.trace(cp.Constant(S, name="S") @ theta) + gamma * cp.sum(cp.abs(theta))
    derived = cr.derive(most(cp.log_det(theta) - cost))
    assert lines(derived.primal)[0] == "max over Θ: log det(Θ) − tr(SΘ) − γ‖Θ‖₁"
    assert lines(derived.dual) == [
        f"min over {Z}: −log det(S + {Z}) − 4",
        f"s.t. ‖{Z}‖∞ ≤ γ",
        f"{Z} symmetric",
    ]
    assert lines(derived.recovery) == [f"Θ = (S + {Z})⁻¹"]
    assert r"\Theta" in derived.latex


@pytest.mark.parametrize("signs", [[], [u >= 0]])
def test_the_dual_of_maximum_entropy_is_a_log_partition_function(signs):
    problem = most(
        cp.sum(cp.entr(u)), cp.sum(u) == 1, A.T @ u <= A.T @ (abs(b) / sum(abs(b))), *signs
    )
    dual = lines(cr.derive(problem).dual)
    assert dual == ["min over λ: bᵀλ + log(1ᵀexp(−Aᵀλ))", "s.t. λ ≥ 0"]


def test_the_duals_of_a_quadratic_program_and_of_max_cut():
    P, G = cp.Parameter((4, 4), PSD=True, name="P", value=S), cp.Constant(A, name="G")
    program = least(cp.quad_form(x, P) / 2, G @ x <= cp.Constant(A @ c + 0.1, name="h"))
    assert lines(cr.derive(program).dual)[0] == "max over λ: −hᵀλ − ½(Gᵀλ)ᵀP⁻¹Gᵀλ"
    cut = cr.derive(most(cp.trace(S @ X), X >> 0, cp.diag(X) == 1))
    assert lines(cut.dual) == ["min over ν: 1ᵀν", "s.t. Diag(ν) − C ⪰ 0"]


def test_a_matrix_has_the_frobenius_norm_whatever_its_weight():
    derived = cr.derive(least((1 + gamma) * cp.sum_squares(W) + cp.norm1(A @ W - Y)))
    assert "‖AᵀZ‖_F²/(4(1 + γ))" in str(derived.dual)
    assert "takes a matrix's entries as one vector" in derived.notes[0]


def test_our_letters_keep_clear_of_the_users():
    z, nu, L = cp.Variable(4, name="z"), cp.Variable(4, name="nu"), cp.Variable(4, name="L")
    twin = cp.Variable(4, name="z")
    problem = least(
        cp.norm1(A @ z - b) + cp.norm(nu) + cp.norm(L) + cp.norm(twin), z + nu + L + twin == c
    )
    derived = cr.derive(problem)
    assert lines(derived.primal)[0].startswith("min over z, ν, L, z₂:")
    assert not {"z", "ν", "L"} & set(derived.dual_problem().var_dict)
    assert str(derived.lagrangian).startswith("ℒ =")


def test_a_name_stays_text():
    name = r"<b>$a_1 & \input{x} @ #0 50%"
    price = cp.Parameter(nonneg=True, name="price", value=2.0)
    weights = cp.Variable(4, name=name)
    derived = cr.derive(least(cp.sum_squares(A @ weights - b) + price * cp.norm1(weights)))
    assert f"A·{name} − b" in str(derived.primal)
    assert "≤ price" in str(derived.dual)
    assert r"\input" not in derived.latex
    assert r"\text{price}" in derived.dual.latex
    assert not re.search(r"(?<!\\)[$%#]", derived.latex)
    assert "<b>" not in derived._repr_html_()


def test_a_parameter_stays_a_letter_and_the_dual_follows_it():
    weight = cp.Parameter(nonneg=True, value=0.37)
    problem = least(fit + weight * cp.norm1(x))
    derived = cr.derive(problem)
    assert "‖Aᵀz‖∞ ≤ γ" in str(derived.dual)
    assert "γ = 0.37 is the parameter" in derived.notes[0]
    weight.value = 3.0
    assert derived.dual_problem().solve(cp.CLARABEL) == pytest.approx(solved(problem), rel=1e-6)


@pytest.mark.parametrize("units", [1e-6, 1e6])
def test_units_do_not_change_the_dual(units):
    def lasso(k):
        price = cp.Parameter(nonneg=True, name="lambda", value=k)
        return least(cp.sum_squares(A @ x - k * b) + price * cp.norm1(x))

    assert str(cr.derive(lasso(units)).dual) == str(cr.derive(lasso(1.0)).dual)


def test_a_problem_with_no_optimum_has_a_dual_too():
    farkas = cr.derive(least(0, abs(A) @ x <= -abs(b), x >= 0))
    assert "infeasible, as this primal is, and this dual is unbounded" in farkas.notes[-1]
    assert "this dual is infeasible" in cr.derive(least(-shares @ x, x >= 0, x[0] <= 1)).notes[-1]


def test_a_wrong_rule_is_caught(monkeypatch):
    monkeypatch.setattr(
        "convexreg.symbolic.facts.entrywise.within", lambda z, c: within(z, c * 2.0)
    )
    with pytest.raises(cr.ConvergenceError, match="could not be confirmed"):
        cr.derive(least(fit + cp.norm1(x)))


def test_what_cannot_be_derived_names_the_cause_and_the_place():
    support = cp.suppfunc(v := cp.Variable(4), [cp.norm(v) <= 1, v >= 0])
    with pytest.raises(ValueError, match=r"SuppFuncAtom in constraints\[1\].*no formula"):
        cr.derive(least(fit, x >= -9, support(x) <= 1))
    with pytest.raises(ValueError, match=r"not convex.*constraints\[0\]"):
        cr.derive(least(fit, cp.norm(x) >= 1))
    with pytest.raises(ValueError, match="smaller problem"):
        cr.derive(least(cp.trace(big := cp.Variable((80, 80), PSD=True)), cp.diag(big) == 1))
    with pytest.raises(ValueError, match="size="):
        cr.derive(least(fit), size=3)


def test_clarabel_solves_the_dual_of_a_larger_graphical_lasso():
    covariance = np.cov(np.random.default_rng(3).standard_normal((500, 40))[:, :12].T)
    theta = cp.Variable((12, 12), PSD=True)
    problem = least(cp.trace(covariance @ theta) - cp.log_det(theta) + 0.05 * cp.norm1(theta))
    dual = cr.derive(problem).dual_problem()
    assert dual.solve(cp.CLARABEL) == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)
