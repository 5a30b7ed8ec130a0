"""What a reader sees of a problem's results: tables, figures and messages."""

import pickle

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


def test_a_long_solution_shows_every_variable():
    w, b = cp.Variable(30, name="w"), cp.Variable(name="b")
    fit = cr.solve(cp.Problem(cp.Minimize(cp.sum_squares(w - np.arange(30)) + cp.abs(b - 0.5))))
    rows = [line.split() for line in repr(fit).splitlines()]
    assert ["w", "30", "29", "0", "29"] in rows
    assert ["b", "1", "1", "0.5", "0.5"] in rows


def test_assign_gives_the_types_that_cvxpy_gives():
    D = cp.Variable((2, 2), diag=True)
    cap = cp.trace(D) <= 1
    cr.solve(cp.Problem(cp.Minimize(cp.sum_squares(D - 1)), [cap])).assign()
    assert D.value.toarray() == pytest.approx(np.eye(2) / 2)
    assert isinstance(cap.dual_value, float)


def test_a_pickled_solution_keeps_its_values_and_does_not_pretend_to_assign():
    x = cp.Variable(2, name="x")
    fit = pickle.loads(pickle.dumps(cr.solve(cp.Problem(cp.Minimize(cp.norm1(x - 1))))))
    assert fit.variables["x"] == pytest.approx([1, 1])
    with pytest.raises(ValueError, match="was pickled"):
        fit.assign()
    with pytest.raises(ValueError, match=r"write a new cp\.Problem"):
        fit.model.replace(lam=1)
