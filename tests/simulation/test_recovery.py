import numpy as np
import pytest
from joblib import parallel_config

import convexreg as cr
from convexreg.studies.recovery import _Setting, compare_penalties


def test_least_squares_has_its_known_error():
    study = compare_penalties(cr.least_squares(), n=20, p=4, nonzeros=1, repeats=150)
    assert abs(study.error[0] - (1 + 1 / 20) * 18 / 14) < 4 * study.error_se[0] < 0.1
    assert (study.missed[0], study.spurious[0], study.recovered[0]) == (0, 3, 0)


def test_best_subset_recovers_a_strong_signal_better_than_the_lasso():
    study = compare_penalties([cr.bridge(0, s=1), cr.lasso()], p=8, snr=50, repeats=8)
    assert not study.missed.any()
    assert study.spurious[0] < study.spurious[1]
    assert study.recovered[0] > study.recovered[1]


def test_the_rows_have_the_stated_covariance():
    setting, w = _Setting(20_000, 3, 1, 0.7, 1.0, 0), np.array([1.0, -2.0, 0.5])
    covariance = 0.7 ** np.abs(np.subtract.outer(range(3), range(3)))
    X = setting.rows(np.random.default_rng(0), w, 1.0).X
    np.testing.assert_allclose(np.cov(X.T), covariance, atol=0.04)
    assert setting.variance_along(w) == pytest.approx(w @ covariance @ w)


def test_the_workers_do_not_change_the_result():
    alone = compare_penalties(cr.ridge(), repeats=3)
    with parallel_config(backend="threading"):
        assert repr(compare_penalties(cr.ridge(), repeats=3, n_jobs=2)) == repr(alone)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"models": cr.local(span=0.5)}, "penalized or constrained"),
        ({"nonzeros": 11}, "at most p"),
        ({"correlation": 1}, "correlation must"),
        ({"n": 10**9}, "past the limit"),
    ],
)
def test_bad_input_is_named(changes, says):
    with pytest.raises(ValueError, match=says):
        compare_penalties(**{"models": cr.lasso()} | changes)
