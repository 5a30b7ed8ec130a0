"""A problem with no solution, or none that can be proved, says why and where."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

x = cp.Variable(3, name="x")


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize("units", [1e-9, 1, 1e9])
def test_the_constraints_that_conflict_are_named(units, method):
    rules = [
        x[0] <= 50 * units,
        cp.norm2(x) <= units,
        x[2] == 0,
        x[1] >= 0.8 * units,
        x[0] >= 0.7 * units,
    ]
    with pytest.raises(cr.InfeasibleError, match=r"constraints\[3\]") as raised:
        cr.solve(cp.Problem(cp.Maximize(cp.sum(x)), rules), method=method)
    assert [each.id for each in raised.value.constraints] == [rules[k].id for k in (1, 3, 4)]


def test_of_two_conflicts_one_is_given():
    rules = [x[0] >= 1, x[1] >= 1, x[0] <= 0, x[1] <= 0]
    with pytest.raises(cr.InfeasibleError) as raised:
        cr.compare(cp.Problem(cp.Minimize(x[2]), rules))
    assert [each.id for each in raised.value.constraints] == [rules[0].id, rules[2].id]


def test_an_attribute_takes_part_in_a_conflict():
    M = cp.Variable((2, 2), PSD=True)
    rules = [cp.diag(M) == 1, M[0, 1] >= 2, M[0, 1] <= 9]
    with pytest.raises(cr.InfeasibleError, match="attributes") as raised:
        cr.solve(cp.Problem(cp.Minimize(0), rules))
    assert len(raised.value.constraints) == 2


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_the_direction_with_no_end_is_named(method):
    problem = cp.Problem(cp.Maximize(x[0] - cp.square(x[2])), [x[0] == 2 * x[1], x >= 0])
    with pytest.raises(cr.UnboundedError, match=r"rises.*x\[0\] by 1, x\[1\] by 0.5\.") as raised:
        cr.solve(problem, method=method)
    assert raised.value.direction["x"] == pytest.approx([1, 0.5, 0])


@pytest.mark.parametrize("far", [1e9, 1e15])
def test_a_distant_optimum_is_not_called_unbounded(far):
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) / (2 * far) - cp.sum(x)))
    assert cr.solve(problem).variables["x"] == pytest.approx([far] * 3)


def test_a_rise_with_no_end_and_no_straight_direction_is_not_called_solved():
    with pytest.raises(cr.ConvergenceError):
        cr.solve(cp.Problem(cp.Maximize(cp.sum(cp.log(x)))), method="clarabel")


@pytest.mark.parametrize(
    ("objective", "rules", "message"),
    [
        (
            cp.sum(x),
            [x >= cp.Variable(name="k", integer=True)],
            r"k, in constraints\[0\], takes only integer",
        ),
        (
            cp.sum(x),
            [x >= 0, cp.abs(cp.Variable(name="z", complex=True)) <= x],
            r"z, in constraints\[1\], is complex",
        ),
        (cp.norm2(x - 1j), [], "in the objective, is complex"),
        (cp.sum(x), [x >= 0, cp.norm2(x) >= 1], r"In constraints\[1\] they fail"),
        (x[0] * x[1], [], r"In the objective they fail at x\[0\] [*@] x\[1\]"),
        (cp.Constant(1), [], "no variables"),
    ],
    ids=range(6),
)
def test_what_is_not_convex_is_refused_with_its_place(objective, rules, message):
    for verb in (cr.solve, cr.compare, cr.certify, cr.kkt):
        with pytest.raises(ValueError, match=message):
            verb(cp.Problem(cp.Minimize(objective), rules))


def test_misuse_names_the_remedy():
    problem = cp.Problem(cp.Minimize(cp.norm2(x - 1)))
    with pytest.raises(ValueError, match="holds its own data"):
        cr.solve(problem, np.eye(3), np.ones(3))
    with pytest.raises(ValueError, match="x has no value to judge"):
        cr.certify(problem)
    with pytest.raises(ValueError, match=r"read its solution from \.variables"):
        cr.solve(problem).predict(np.eye(3))


@pytest.mark.parametrize("verb", [cr.certify, cr.kkt])
def test_values_are_judged_only_where_the_variables_hold_them(verb):
    z = cp.Variable(2, name="z", value=[1, 1])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(z - 1)))
    for extra in ({"coef": [9, 9]}, {"intercept": 9}):
        with pytest.raises(ValueError, match=r"Set each variable's \.value"):
            verb(problem, **extra)
    z.save_value(np.array([1, np.nan]))
    with pytest.raises(ValueError, match=r"z\[1\] holds nan"):
        verb(problem)


@pytest.mark.parametrize(
    ("objective", "rules", "message"),
    [
        (cp.sum(x), [x >= cp.Parameter(name="low")], r"low, in constraints\[0\], has no value"),
        (cp.norm2(x - np.array([1, np.nan, 2])), [], "in the objective, holds a NaN"),
        (cp.quad_form(x, np.diag([1, -1e-5, 1])), [], "psd_wrap"),
        (cp.Variable(pos=True) / cp.Variable(pos=True), [], "geometric program"),
    ],
    ids=range(4),
)
def test_a_common_mistake_gets_its_own_remedy(objective, rules, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cp.Problem(cp.Minimize(objective), rules))


def test_two_parallel_equations_conflict_without_a_third():
    rules = [
        np.array([-2e8, 1e8, 0]) @ x == 200,
        np.array([-2e3, 1e3, 0]) @ x == 1e-3,
        np.array([-1e6, 0, -20]) @ x == 2,
    ]
    with pytest.raises(cr.InfeasibleError) as raised:
        cr.solve(cp.Problem(cp.Minimize(x[1]), rules))
    assert [each.id for each in raised.value.constraints] == [rules[0].id, rules[1].id]


def test_a_direction_keeps_an_entry_that_is_small_only_in_its_units():
    z = cp.Variable(2, name="z")
    with pytest.raises(cr.UnboundedError) as raised:
        cr.solve(cp.Problem(cp.Maximize(z[0]), [z[0] == 1e12 * z[1]]))
    assert raised.value.direction["z"] == pytest.approx([1, 1e-12], rel=1e-6, abs=0)


def test_a_direction_that_keeps_to_a_subspace_is_found():
    rng = np.random.default_rng(1)
    A, b, u = rng.standard_normal((9, 4)), rng.standard_normal(9), cp.Variable(9, name="u")
    with pytest.raises(cr.UnboundedError) as error:
        cr.solve(cp.Problem(cp.Maximize(b @ u), [cp.norm_inf(A.T @ u) <= 1]))
    assert A.T @ error.value.direction["u"] == pytest.approx(0, abs=1e-8)
    assert b @ error.value.direction["u"] > 0


def test_kkt_does_not_fail_an_optimum_whose_multipliers_it_cannot_find():
    x = cp.Variable(3)
    divergence = cp.sum(cp.kl_div(x, np.array([0.5, 0, 0.5])))  # finite only where x[1] = 0
    problem = cp.Problem(cp.Minimize(divergence + x[0]), [cp.sum(x) == 1])
    x.value = np.array([1, 0, np.e]) / (1 + np.e)
    assert cr.certify(problem).optimal
    with pytest.raises(cr.ConvergenceError, match="no multipliers were found"):
        cr.kkt(problem)


def test_a_figure_of_a_model_refuses_a_problem():
    with pytest.raises(ValueError, match="A whole cp"):
        cr.plots.geometry(cp.Problem(cp.Minimize(cp.norm2(cp.Variable(2)))))
