"""`compare` holds a multiplier to what the gaps pin down: no more, and no less."""

import math
from dataclasses import replace

import numpy as np
import pytest
from planting import plant, result
from support import regression

import convexreg as cr


def short_of_free(model, X, y, by):
    """The budget that falls short of the unpenalized fit by this share."""
    return model.replace(s=(1 - by) * cr.solve(model.replace(lam=0), X, y).s)


@pytest.mark.parametrize(
    ("model", "noise", "by"),
    [
        (cr.lasso(), 1, 1e-6),
        (cr.ridge(), 1e-4, 1e-8),
        (cr.bridge(1.5), 1e-4, 0),
        (cr.bridge(math.inf), 1, 0),
    ],
)
def test_a_budget_that_barely_binds_is_agreed_on(model, noise, by):
    X, y = regression(noise=noise)
    report = cr.compare(short_of_free(model, X, y, by), X, y)
    assert report.verdict == "agree", report


@pytest.mark.parametrize("culprit", ["clarabel", "admm"])
@pytest.mark.parametrize(
    ("model", "by", "factor"),
    [
        (cr.lasso(), 0.5, 2),
        (cr.lasso(), 0.5, 1.01),
        (cr.ridge(), 1e-4, 2),
        (cr.ridge(), 1e-4, 0),
        (cr.lasso(loss=cr.losses.Absolute()), 0.5, 2),
    ],
)
def test_a_wrong_multiplier_is_disagreed_with(monkeypatch, model, by, factor, culprit):
    X, y = regression()
    budget = short_of_free(model, X, y, by)
    methods = ["clarabel", "scs", "admm"]
    assert cr.compare(budget, X, y, methods=methods).verdict == "agree"

    def mispriced(fit):
        return replace(fit, lam=factor * fit.lam) if fit.method == culprit else fit

    plant(monkeypatch, "RegularizedFamily.solve", result(mispriced))
    report = cr.compare(budget, X, y, methods=methods)
    assert report.verdict == "disagree"
    assert any("multiplier" in reason for reason in report.reasons)


@pytest.mark.parametrize("C", [None, 1.0])
def test_a_tube_that_barely_binds_is_agreed_on(C):
    X, y = regression()
    report = cr.compare(cr.svr((1 - 1e-6) * np.ptp(y) / 2, C=C), X, y)
    assert report.verdict == "agree", report
