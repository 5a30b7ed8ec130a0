from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from joblib import parallel_config
from sklearn.linear_model import Lasso, LinearRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import convexreg as cr
from convexreg.studies.recovery import SparseDesign

TRUTH = np.array([3, 0, -2e-3, 0])


def draw(rng):
    X = rng.standard_normal((41, 4)) * [1, 10, 1000, 0.1] + 5
    return X, X @ TRUTH + 7 + rng.standard_normal(41), TRUTH


def test_least_squares_has_its_known_error():
    study = cr.compare_penalties(cr.least_squares(), n=20, p=4, nonzeros=1, repeats=150)
    assert abs(study.error[0] - (1 + 1 / 20) * 18 / 14) < 4 * study.error_se[0] < 0.1
    assert (study.missed[0], study.spurious[0], study.recovered[0]) == (0, 3, 0)


def test_best_subset_recovers_a_strong_signal_better_than_the_lasso():
    study = cr.compare_penalties([cr.bridge(0, s=1), cr.lasso()], p=8, snr=50, repeats=8)
    assert not study.missed.any()
    assert study.spurious[0] < study.spurious[1]
    assert study.recovered[0] > study.recovered[1]


def test_the_rows_have_the_stated_covariance():
    setting, w = SparseDesign(20_000, 3, 1, 0.7, 1.0), np.array([1.0, -2.0, 0.5])
    covariance = 0.7 ** np.abs(np.subtract.outer(range(3), range(3)))
    X = setting.rows(np.random.default_rng(0), w, 1.0).X
    np.testing.assert_allclose(np.cov(X.T), covariance, atol=0.04)
    assert setting.variance_along(w) == pytest.approx(w @ covariance @ w)


def test_the_first_half_is_fitted_and_the_second_tunes():
    X, y, _ = data = draw(np.random.default_rng(0))
    alphas, metrics = [1e-3, 0.1, 10, 1e3], {"first": lambda coef, truth: coef[0]}
    rivals = {"ours": cr.ridge(), "theirs": [Ridge(alpha) for alpha in alphas]}
    study = cr.compare_penalties(rivals, draw=lambda rng: data, metrics=metrics, repeats=2)
    for k, grid in enumerate([cr.path(cr.ridge(), X[:21], y[:21]).grid, alphas]):
        fits = Ridge(np.array(grid)).fit(X[:21], np.outer(y[:21], np.ones(len(grid))))
        best = np.sum((fits.predict(X[21:]).T - y[21:]) ** 2, axis=1).argmin()
        assert study.mean["first"][k] == pytest.approx(fits.coef_[best, 0])
    assert study.chosen[0, 1] == repr(Ridge(alphas[best]))
    assert study.error is None
    assert study.plot().get_ylabel() == "first"


def test_an_estimator_scores_as_the_same_model_of_ours_does():
    study = cr.compare_penalties([cr.least_squares(), LinearRegression(copy_X=False)], repeats=3)
    np.testing.assert_allclose(*study.scores["error"].T)


def test_a_pipeline_has_coefficients_in_the_units_of_the_columns_and_exact_zeros():
    X, y, _ = data = draw(np.random.default_rng(0))
    pipeline, seen = make_pipeline(StandardScaler(), Lasso(0.5)), []
    metrics = {"seen": lambda coef, truth: seen.append(coef) or 0}
    study = cr.compare_penalties(pipeline, draw=lambda rng: data, metrics=metrics, repeats=2)
    assert not hasattr(pipeline[-1], "coef_")
    scaler, lasso = pipeline.fit(X[:21], y[:21])
    np.testing.assert_allclose(seen[0], lasso.coef_ / scaler.scale_)
    assert study.recovered[0] == 1


def test_a_grid_tunes_a_declared_parameter():
    data = draw(np.random.default_rng(0))
    pulled = cr.Penalty(lambda w, to: cp.sum_squares(w - to * TRUTH), parameters={"to": 0.0})
    grid = {"lam": [1e9], "to": [0, 1, 2]}
    study = cr.compare_penalties(cr.Penalized(pulled), grid=grid, draw=lambda rng: data, repeats=2)
    assert study.mean["distance"][0] < 1e-3
    assert "'to': 1" in study.chosen[0, 0]


def test_a_function_is_a_rival_and_a_list_of_them_is_tuned():
    def shrunk(X, y, by):
        X[:] = 0  # the other rivals must not notice
        return by * TRUTH, 7.0

    rivals = [[partial(shrunk, by=by) for by in (0.5, 1)], cr.least_squares(), lambda X, y: TRUTH]
    study = cr.compare_penalties(rivals, draw=draw, repeats=2)
    assert study.chosen[0, 0] == "shrunk(by=1)"
    assert study.mean["distance"][0] == 0 < study.mean["distance"][1] < 5
    assert "<lambda> must return (coef, intercept)" in study.failures[0, 2]


class Brittle(LinearRegression):
    def fit(self, X, y):
        if X[0, 0] > 5:
            raise ArithmeticError("too large")
        return super().fit(X, y)


def test_a_failed_fit_is_counted_and_the_rest_are_kept():
    study = cr.compare_penalties({"sound": LinearRegression(), "brittle": Brittle()}, draw=draw)
    frame = study.to_frame()
    sound, brittle = (frame[frame.model == name].set_index("repeat") for name in study.names)
    fitted = brittle.failure.isna()
    assert study.failed.tolist() == [0, 20 - fitted.sum()]
    assert 2 < fitted.sum() < 18
    assert brittle.distance[~fitted].isna().all()
    assert study.mean["distance"][1] == pytest.approx(sound.distance[fitted].mean())
    assert study.standard_error["distance"][1] == pytest.approx(sound.distance[fitted].sem())
    assert f"brittle failed in {study.failed[1]} of 20 repeats" in repr(study)
    assert "ArithmeticError: too large" in repr(study)


def test_values_that_are_not_finite_are_reported_and_many_metrics_fit_the_page():
    metrics = {f"metric {k}": lambda coef, truth: coef[0] / 3e7 for k in range(9)}
    metrics["odd"] = lambda coef, truth: np.nan
    printed = repr(cr.compare_penalties(Ridge(), metrics=metrics, repeats=2))
    assert "odd leaves out 2 values" in printed
    assert max(map(len, printed.splitlines())) <= 100


def test_the_workers_do_not_change_the_result():
    rivals = [cr.ridge(), SGDRegressor(max_iter=5, tol=None)]  # which shuffles at random
    alone = cr.compare_penalties(rivals, repeats=3)
    with parallel_config(backend="threading"):
        assert repr(cr.compare_penalties(rivals, repeats=3, n_jobs=2)) == repr(alone)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"models": cr.local(span=0.5)}, "penalized or constrained"),
        ({"models": cr.lasso}, "penalized or constrained"),
        ({"models": {"a": cr.lasso()}, "grid": {"b": [1]}}, "under the name of each model"),
        ({"models": {"a": cr.lasso()}, "grid": {"a": {"gamma": [1]}}}, "For a: over must name"),
        ({"models": {"a": Ridge()}, "grid": {"a": [1]}}, "is fitted as it is"),
        ({"nonzeros": 11}, "at most p"),
        ({"correlation": 1}, "correlation must"),
        ({"n": 10**9}, "past the limit"),
        ({"models": Lasso}, "scikit-learn estimators"),
        ({"models": {"none": []}}, "penalized or constrained"),
        ({"models": DecisionTreeRegressor()}, "Every fit failed.*does not predict Xw"),
        ({"draw": draw, "n": 30}, "n=30 describes the built-in design"),
        ({"draw": lambda rng: draw(rng)[:2]}, "repeat 0: draw must return .* got 2 values"),
        ({"draw": lambda rng: (*draw(rng)[:2], [1, 2])}, "true_coef has shape"),
        ({"metrics": [np.dot]}, "metrics must be a dict"),
        ({"metrics": {"model": np.dot}}, "choose another"),
        ({"metrics": {"each": np.subtract}}, "metric 'each', which must give one number"),
    ],
)
def test_bad_input_is_named(changes, says):
    with pytest.raises(ValueError, match=says):
        cr.compare_penalties(**{"models": Ridge(), "repeats": 2} | changes)
