"""Offsets, shares and survival times on the command line give the fits of statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

rng = np.random.default_rng(0)
x, other = rng.standard_normal(30).round(2), rng.integers(2, 9, 30)
TIME, EVENT = np.ceil(3 * rng.exponential(np.exp(-x))), rng.random(30) < 0.7


def coef(run, flags, **columns):
    table = pd.DataFrame({"x": x} | columns).to_csv(index=False)
    outcome = run(f"solve homes.csv --model least_squares --json {flags}", table)
    assert outcome.code == 0, outcome.err
    return outcome.json()["coef"]


def test_an_offset_is_no_column_of_x(run):
    counts = rng.poisson(other * np.exp(x / 2))
    peer = sm.GLM(counts, sm.add_constant(x), sm.families.Poisson(), exposure=other).fit()
    ours = coef(run, "--target y --loss poisson --offset log", y=counts, log=np.log(other))
    assert_allclose(ours, peer.params[1:], atol=1e-6)


def test_shares_are_not_taken_for_labels(run):
    shares = rng.binomial(other, 1 / (1 + np.exp(-x))) / other
    peer = sm.GLM(shares, sm.add_constant(x), sm.families.Binomial(), var_weights=other).fit()
    ours = coef(run, "--target y --loss logistic --weights trials", y=shares, trials=other)
    assert_allclose(ours, peer.params[1:], atol=1e-6)


@pytest.mark.parametrize(
    ("status", "flags"), [(1 * EVENT, ""), (np.where(EVENT, "dead", "lost"), "--positive dead")]
)
def test_the_cox_loss_takes_two_targets(run, status, flags):
    peer = sm.PHReg(TIME, x[:, None], EVENT, ties="efron").fit()
    line = f"--target days status --loss cox --ties efron {flags}"
    assert_allclose(coef(run, line, days=TIME, status=status), peer.params, atol=1e-6)


def test_the_cox_loss_asks_for_the_events(run):
    outcome = run("solve homes.csv --model ridge --loss cox --target days", "x,days\n1,2\n3,5\n")
    assert outcome.code == 2
    assert "--target TIME EVENT" in outcome.err
