"""What a reader sees of a problem's results: tables, figures and messages."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr


def test_a_path_draws_each_entry_of_each_variable():
    x, t = cp.Variable(2, name="x"), cp.Parameter(nonneg=True, name="t")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [3, -1]) / 2 + t * cp.norm1(x)))
    ax = cr.path(problem, grid=[0, 1, 2]).plot()
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert curves["x[0]"] == pytest.approx([3, 2, 1])
    assert curves["x[1]"] == pytest.approx([-1, 0, 0])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("t", "value")


def test_the_other_results_draw_under_the_problem_s_name():
    x = cp.Variable(2, name="x")
    cap = x <= 1
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [3, -1])), [cap])
    assert "minimize over x" in cr.solve(problem).plot().get_title()
    assert "minimize over x" in cr.compare(problem).plot().get_title()
    assert cr.equivalence(problem, cap).plot().get_title() == "The equivalence holds"


def test_a_constraint_is_missed_by_the_difference_of_its_sides():
    x = cp.Variable(4)
    x.value = np.ones(4)
    found = cr.certify(cp.Problem(cp.Minimize(cp.sum(x)), [cp.norm1(x) <= 1]))
    assert "constraints[0] is missed by 3." in found.diagnosis


def test_a_conflict_blames_no_domain_where_there_is_none():
    x = cp.Variable(2)
    with pytest.raises(cr.InfeasibleError, match="cannot hold together; loosen"):
        cr.solve(cp.Problem(cp.Minimize(cp.sum_squares(x)), [x >= 1, cp.sum(x) <= 1]))
    with pytest.raises(cr.InfeasibleError, match="functions' domains"):
        cr.solve(cp.Problem(cp.Minimize(cp.sum(x)), [cp.sqrt(x) >= -1, x <= -1]))


@pytest.mark.parametrize(
    "name",
    [
        "cross_validate",
        "select",
        "bias_variance",
        "lam_max",
        "formulate",
        "to_sklearn",
        "to_glmnet",
    ],
)
def test_a_verb_for_models_says_which_take_a_problem(name):
    with pytest.raises(ValueError, match=r"got CVXPY's Problem.*can go to solve"):
        getattr(cr, name)(cp.Problem(cp.Minimize(cp.norm2(cp.Variable(2)))))


def test_an_objective_alone_is_told_to_become_a_problem():
    with pytest.raises(ValueError, match=r"got CVXPY's Minimize\. A whole cp\.Problem"):
        cr.solve(cp.Minimize(cp.norm2(cp.Variable(2))))
