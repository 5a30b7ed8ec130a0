"""The gap is evidence, and `compare` notices a fault wherever it is planted."""

import inspect
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import regression

import convexreg as cr
from convexreg.core.candidate import Candidate
from convexreg.core.data import check_data
from convexreg.families.margin.family import MarginFamily
from convexreg.families.margin.reference import kernel_rows, smo
from convexreg.families.margin.tube import Tube
from convexreg.formulations import assemble
from convexreg.formulations import margin as formulations

X, y = regression(24, 3)
RBF = cr.RBFKernel(0.2)
SOFT, KERNEL, HARD = cr.svr(0.3, C=0.5), cr.svr(0.3, C=2, kernel=RBF), cr.svr(2.5)
FORMS = ["primal", "dual", "unconstrained", "smo"]


@pytest.mark.parametrize("model", [SOFT, KERNEL, HARD], ids=repr)
def test_every_form_and_solver_agrees(model):
    report = cr.compare(model, X, y)
    assert report.verdict == "agree"
    assert {"primal", "dual", "smo"} <= report.solutions.keys()
    assert ("unconstrained" in report.solutions) == (model.C is not None)
    assert all(one.converged for one in report.solutions.values())
    assert report.figures["strong duality"] < 1e-12
    assert report.figures["complementary slackness"] < 1e-12
    assert report.unaided.distance < 1e-2


def with_changed(name, **changes):
    original = getattr(formulations, name)

    def changed(*given):
        arguments = inspect.signature(original).bind(*given).arguments
        return original(**arguments | changes)

    return formulations, name, changed


def without_the_half(*given, original=formulations.hard_svr):
    right = original(*given)
    return assemble(cp.Minimize(2 * right.problem.objective.expr), right.constraints)


def smo_with_half_the_cap(rows, bounds, *rest, original=smo.smo):
    return original(rows, bounds * np.array([[1], [1], [0.5], [0.5]]), *rest)


def rbf_with_half_gamma(rows, gamma, original=kernel_rows.rbf_rows):
    return original(rows, gamma / 2)


def slightly_wide_tube(self, model, data, original=Tube.__init__):
    original(self, model.replace(epsilon=1.001 * model.epsilon), data)


FAULTS = {
    "primal at 2C": (SOFT, *with_changed("soft_svr", C=1)),
    "dual capped 0.1% too high": (KERNEL, *with_changed("soft_svr_dual", C=2.002)),
    "dual without Σβ = 0": (KERNEL, *with_changed("hard_svr_dual", intercept=False)),
    "dual at 2ε": (HARD, *with_changed("hard_svr_dual", epsilon=5)),
    "loss without ε": (SOFT, *with_changed("unconstrained_svr", epsilon=0)),
    "primal without its ½": (HARD, formulations, "hard_svr", without_the_half),
    "SMO at C/2": (SOFT, smo, "smo", smo_with_half_the_cap),
    "SMO at γ/2": (KERNEL, kernel_rows, "rbf_rows", rbf_with_half_gamma),
    "the judge's own tube": (HARD, Tube, "__init__", slightly_wide_tube),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_not_called_agreement(fault, monkeypatch):
    model, *patch = FAULTS[fault]
    monkeypatch.setattr(*patch)
    assert cr.compare(model, X, y, methods=FORMS).verdict == "disagree"


@given(
    seed=st.integers(0, 10**6),
    kernel=st.sampled_from([None, RBF]),
    C=st.sampled_from([1e-4, 0.3, 1e3]),
    epsilon=st.sampled_from([0, 0.4]),
    intercept=st.booleans(),
)
def test_the_gap_is_never_below_the_true_one(seed, kernel, C, epsilon, intercept):
    rng = np.random.default_rng(seed)
    rows, targets = regression(12, 2, seed)
    u = rng.uniform(0.2, 2, 12)
    model = cr.svr(epsilon, C=C, kernel=kernel, intercept=intercept)
    task, K = MarginFamily(model, check_data(rows, targets, u)), RBF(rows, rows)

    def objective(coef, b):
        f, norm = (K @ coef, coef @ K @ coef) if kernel else (rows @ coef, coef @ coef)
        return norm / 2 + C * u @ (np.abs(f + b - targets) - epsilon).clip(0)

    best = task.solve("smo")
    least = objective(task.coefficients(best), best.intercept)
    for size in (1e-7, 1e-3, 1):
        other = rng.standard_normal(12)
        other -= other.mean() * intercept
        beta = (1 - size) * best.dual_coef + size * other * (C * u / np.abs(other)).min() / 2
        coef = beta if kernel else best.coef * (1 + size * rng.standard_normal(2))
        judged = task.gap(Candidate(coef, dual=beta))
        value = objective(coef, judged.primal.intercept)
        assert judged.primal.objective == pytest.approx(value, rel=1e-9)
        assert (value - least) / value - 1e-10 <= judged.gap < np.inf


@pytest.mark.parametrize("change", [lambda beta: 1.01 * beta, lambda beta: beta.clip(0)])
def test_a_beta_outside_the_dual_proves_nothing(change):
    task = MarginFamily(SOFT, check_data(X, y))
    fit = task.solve()
    proposal = Candidate(fit.coef, dual=fit.dual_coef)
    assert task.gap(proposal).gap < 1e-12
    assert task.gap(replace(proposal, dual=change(fit.dual_coef))).gap == np.inf


@pytest.mark.parametrize("model", [SOFT, KERNEL, SOFT.replace(kernel=cr.LinearKernel())], ids=repr)
def test_outside_coefficients_get_their_true_distance_from_optimal(model):
    fit = cr.solve(model, X, y)
    coef = fit.dual_coef if fit.coef is None else fit.coef
    shifted = fit.s / 2 + model.C * (np.abs(fit.predict(X) + 1 - y) - 0.3).clip(0).sum()
    found = cr.certify(model, X, y, coef, fit.intercept + 1)
    assert (found.objective, found.gap) == pytest.approx((shifted, 1 - fit.objective / shifted))
    assert cr.certify(model, X, y, coef).gap < 1e-10


def test_outside_coefficients_that_leave_a_hard_tube_are_a_breach():
    found = cr.certify(HARD, X, y, np.zeros(3))
    assert found.gap == np.inf
    assert "misses" in found.diagnosis


def test_a_huge_price_does_not_blunt_the_gap():
    coef = cr.solve(HARD.replace(epsilon=2.4), X, y).coef
    assert cr.certify(HARD.replace(C=1e14), X, y, coef).gap > 1e-3
