"""Penalties with parameters, grids over several names, rivals, and information criteria."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import ElasticNetCV, LassoLarsIC
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold
from support import regression

import convexreg as cr
from convexreg.penalties import L1

X, y = regression(30, 6, noise=2)
FOLDS = KFold(3)


def net(w, gamma):
    return cp.norm1(w) + gamma * cp.sum_squares(w)


NET = cr.Penalty(net, parameters={"gamma": 1.0})


def new_axes():
    return Figure(layout="constrained").subplots()


def test_a_parameter_is_changed_and_swept_by_name():
    model = cr.Penalized(NET, 4)
    changed = model.replace(gamma=0.5, lam=6)
    assert (changed.penalty.parameters["gamma"], model.penalty.parameters["gamma"]) == (0.5, 1)
    assert changed == pickle.loads(pickle.dumps(changed)) != model.replace(lam=6)
    assert "½‖w‖₂²" in str(changed)
    want = cr.solve(cr.Penalized(L1(), 6, l2=3), X, y).coef
    np.testing.assert_allclose(cr.solve(changed, X, y).coef, want, atol=1e-8)
    path = cr.path(changed, X, y, over="gamma", grid=[0.5, 2])
    np.testing.assert_allclose(path.to_frame().loc[0, "x0":], want, atol=1e-8)
    estimator = cr.estimators.ConvexRegressor(model).set_params(model__gamma=0.5, model__lam=6)
    assert estimator.model == changed
    assert estimator.get_params()["model__penalty__gamma"] == 0.5


def test_parameters_reach_into_sums_a_prox_and_parts_from_data():
    assert (2 * NET + L1()).replace(gamma=3).value([2.0]) == 2 * (2 + 3 * 4) + 2
    scaled = cr.Penalty(
        lambda w, k: k * cp.sum_squares(w),
        prox=lambda v, t, k: v / (1 + 2 * k * t),
        parameters={"k": 1},
    )
    assert scaled.replace(k=2).prox(5.0, 1) == 1
    loss = cr.FromData(lambda X, y, k: cr.losses.Squared(k), parameters={"k": 1.0})
    path = cr.path(cr.lasso(lam=8, loss=loss), X, y, over="k", grid=[2])
    np.testing.assert_allclose(path.coef[0], cr.solve(cr.lasso(lam=2), X, y).coef, atol=1e-8)


def test_an_array_parameter_is_copied():
    centre = np.ones(2)
    penalty = cr.Penalty(lambda w, at: cp.norm1(w - at), parameters={"at": centre})
    centre[:] = 5
    assert penalty.value([1, 1]) == 0
    assert penalty == penalty.replace(at=np.ones(2)) != penalty.replace(at=centre)


@pytest.mark.parametrize("names", [("lam", "alpha"), ("alpha", "lam")])
def test_a_grid_over_two_names_matches_scikit_learn(names):
    values = {"lam": [1, 0.3, 0.1, 0.01], "alpha": [0.2, 0.6, 1]}
    grid = {name: values[name] for name in names}
    result = cr.cross_validate(cr.elastic_net(), X, y, grid=grid, cv=FOLDS)
    peer = ElasticNetCV(l1_ratio=values["alpha"], alphas=values["lam"], cv=FOLDS, tol=1e-12)
    errors = peer.fit(X, y).mse_path_.mean(axis=2)
    np.testing.assert_allclose(result.mean, (errors.T if names[0] == "lam" else errors).ravel())
    assert (result.best.lam, result.best.alpha) == (peer.alpha_, peer.l1_ratio_)
    every = list(itertools.product(*grid.values()))
    assert [tuple(getattr(model, name) for name in names) for model in result.models] == every
    assert list(result.to_frame()[list(names)].itertuples(index=False, name=None)) == every
    alone = cr.cross_validate(result.best, X, y, grid=values["lam"], cv=FOLDS)
    assert result.one_se == alone.one_se != result.best
    ax = result.plot(new_axes())
    np.testing.assert_allclose(ax.images[0].get_array(), errors)
    assert tuple(ax.lines[0].get_xydata()[0]) == np.unravel_index(errors.argmin(), (3, 4))[::-1]


def test_default_grids_cover_every_combination():
    result = cr.cross_validate(cr.adaptive_lasso(), X, y, grid={"lam": None, "gamma": None}, cv=2)
    tops = [cr.lam_max(cr.adaptive_lasso(gamma=gamma), X, y) for gamma in (0.5, 1, 2)]
    assert result.over == ("lam", "gamma")
    assert result.grid["lam"][0] == pytest.approx(max(tops), rel=1e-5)
    assert len(result.mean) == 3 * len(result.grid["lam"])
    assert len(repr(result).splitlines()) < 15


def test_a_third_name_is_drawn_at_its_best():
    grid = {"intercept": [False, True], "alpha": [0.5, 1], "lam": [1, 0.1]}
    result = cr.cross_validate(cr.elastic_net(), X, y, grid=grid, cv=2)
    ax = result.plot(new_axes())
    assert ax.images[0].get_array().min() == result.mean.min()
    assert f"at α = {result.best.alpha:g}" in ax.get_title()


def test_rivals_are_tuned_on_the_same_folds_and_differ_by_a_paired_error():
    rivals = {"plain": cr.least_squares(), "lasso": cr.lasso(), "ridge": cr.ridge()}
    race = cr.cross_validate(rivals, X, y, cv=FOLDS.split(X))
    alone = {name: cr.cross_validate(model, X, y, cv=FOLDS) for name, model in rivals.items()}
    assert list(race.names) == sorted(alone, key=lambda name: alone[name].mean.min())
    assert race.best == alone[race.names[0]].best
    first, _, last = (alone[name].scores[:, alone[name].best_index] for name in race.names)
    assert race.difference[-1] / race.difference_se[-1] == pytest.approx(
        stats.ttest_rel(last, first).statistic
    )
    np.testing.assert_allclose(race.by_name["ridge"].mean, alone["ridge"].mean)
    assert list(race.to_frame()["name"]) == list(race.names)
    assert "paired" in repr(race)
    assert [name.get_text() for name in race.plot(new_axes()).get_yticklabels()] == [*race.names]


@pytest.mark.parametrize(
    "models",
    [
        [cr.lasso(), cr.ridge()],
        [cr.bridge(2), cr.bridge(1)],
        [cr.elastic_net(l2=1), cr.ridge(kernel=cr.RBFKernel(0.1))],
        [cr.Penalized(L1()), pickle.loads(pickle.dumps(cr.ridge().replace(intercept=False)))],
    ],
)
def test_members_of_a_list_that_were_given_no_lam_are_tuned(models):
    listed = cr.cross_validate([*models, cr.lasso(lam=1)], X, y / 100, cv=FOLDS)
    alone = [cr.cross_validate(model, X, y / 100, cv=FOLDS) for model in models]
    assert listed.models == (*(each.best for each in alone), cr.lasso(lam=1))
    np.testing.assert_allclose(listed.mean[:2], [each.mean.min() for each in alone])
    assert listed.best == min(alone, key=lambda each: each.mean.min()).best


@pytest.mark.parametrize(
    "models", [(cr.lasso(lam=1), cr.ridge(lam=1)), (cr.lasso(), cr.lasso(lam=2)), (cr.lasso(),)]
)
def test_a_lam_that_was_given_or_that_a_list_varies_is_kept(models):
    listed = cr.cross_validate(models, X, y, cv=2)
    assert (listed.models, listed.notes) == (models, ())


def test_the_method_is_used_in_the_folds():
    by_cvxpy, auto = (
        cr.cross_validate(cr.lasso(), X, y, grid=[5, 1], cv=2, method=method)
        for method in ("clarabel", "auto")
    )
    np.testing.assert_allclose(by_cvxpy.scores, auto.scores)
    with pytest.raises(ValueError, match="homotopy"):
        cr.cross_validate(cr.ridge(), X, y, grid=[1], cv=len(y), method="homotopy")


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_the_criteria_match_scikit_learn(criterion):
    peer = LassoLarsIC(criterion).fit(X, y)
    result = cr.select(
        cr.lasso(), X, y, criterion=criterion, grid=len(y) * peer.alphas_ * (1 + 1e-12)
    )
    assert result.noise**2 == pytest.approx(peer.noise_variance_)
    constant = len(y) * np.log(2 * np.pi * peer.noise_variance_)
    np.testing.assert_allclose(result.scores + constant, peer.criterion_)
    assert result.best.lam == pytest.approx(len(y) * peer.alpha_)
    assert result.plot(new_axes()).lines[1].get_ydata() == result.scores.min()


def test_gcv_and_cp_of_ridge_follow_its_hat_matrix():
    centred, n = X - X.mean(axis=0), len(y)
    hat = 1 / n + centred @ np.linalg.solve(centred.T @ centred + 7 * np.eye(6), centred.T)
    rss, k = np.sum((y - hat @ y) ** 2), np.trace(hat)
    for criterion, want in {"gcv": rss / n / (1 - k / n) ** 2, "cp": rss / 4 - n + 2 * k}.items():
        result = cr.select(cr.ridge(), X, y, criterion=criterion, grid=[7], noise=2)
        assert result.to_frame()[criterion].item() == pytest.approx(want)


def test_a_weight_of_two_is_the_row_twice():
    u, grid = np.arange(30) % 3, {"lam": [1, 0.1], "alpha": [0.5, 1]}
    weighted = cr.select(cr.elastic_net(), X, y, grid=grid, sample_weight=u)
    repeated = cr.select(cr.elastic_net(), X.repeat(u, axis=0), y.repeat(u), grid=grid)
    np.testing.assert_allclose(weighted.scores, repeated.scores)


def test_wide_data_take_their_noise_from_cross_validation():
    rows, responses = regression(40, 60, seed=2)
    result = cr.select(cr.lasso(), rows, responses)
    assert 0.7 < result.noise < 1.4
    assert "cross-validation" in result.notes[0]
    assert {0, 1, 2} <= set(cr.solve(result.best, rows, responses, method="auto").active)


def test_select_over_degrees_takes_the_noise_of_the_highest():
    x = np.linspace(-2, 2, 40)
    responses = x**3 - x + 0.2 * np.random.default_rng(0).standard_normal(40)
    curve = cr.least_squares(basis=cr.PolynomialBasis(1))
    result = cr.select(curve, x, responses, over="degree", grid=range(1, 6))
    rss = np.array([np.polyfit(x, responses, degree, full=True)[1][0] for degree in range(1, 6)])
    np.testing.assert_allclose(result.scores, rss / (rss[-1] / 34) + np.log(40) * np.arange(1, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.Penalty(net, parameters={"beta": 1}), r"f\(w, beta=...\)"),
        (lambda: cr.Penalty(net, parameters=["gamma"]), "must be a dict"),
        (lambda: cr.Penalty(lambda w, size: w, parameters={"size": 1}), "rename"),
        (lambda: NET + NET.replace(gamma=2), "same value"),
        (lambda: cr.Penalized(NET).replace(gama=2), "no argument 'gama'"),
        (lambda: cr.path(cr.Penalized(NET), X, y, over="gamma"), "no default grid"),
        (lambda: cr.cross_validate(cr.lasso(), X, y, grid={"lam": [1], "s": [1]}), "keep one"),
        (lambda: cr.cross_validate(cr.lasso(), X, y, grid={"lam": [1]}, over="lam"), "no over="),
        (lambda: cr.cross_validate([cr.lasso()], X, y, grid=[1]), "for one model"),
        (lambda: cr.cross_validate({}, X, y), "is empty"),
        (lambda: cr.select(cr.lasso(), X, y, criterion="BIC"), "criterion must be"),
        (lambda: cr.select(cr.lasso(), X, y, noise=0), "noise must be"),
        (lambda: cr.select(cr.least_squares(), X, y), "no λ or s"),
        (lambda: cr.select(cr.lasso(loss=cr.losses.Absolute()), X, y), "cross_validate"),
        (lambda: cr.select(cr.lasso(), X, X[:, 0]), "noise="),
        (lambda: cr.select(cr.lasso(), X, y, sample_weight=np.full(30, 1 / 30)), "total weight"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_rival_is_tuned_over_its_own_grid_as_it_would_be_alone():
    mine = cr.Penalized(cr.Penalty(net, parameters={"gamma": 1.0}))
    grid = {"gamma": [0, 1], "lam": [30, 3, 0.3]}
    race = cr.cross_validate({"mine": mine, "lasso": cr.lasso()}, X, y, grid={"mine": grid}, cv=3)
    alone = cr.cross_validate(mine, X, y, grid=grid, cv=3)
    assert np.array_equal(race.by_name["mine"].scores, alone.scores)
    assert len(race.by_name["lasso"].grid) == 100
    gamma = alone.best.penalty.parameters["gamma"]
    assert f"gamma={gamma:g}, lam={alone.best.lam:g}" in str(race)
    with pytest.raises(ValueError, match="under the name of each model"):
        cr.cross_validate({"mine": mine}, X, y, grid=grid)


@pytest.mark.parametrize(
    ("loss", "target", "metric", "factor"),
    [
        (cr.losses.Logistic(), y > np.median(y), log_loss, 2),
        (cr.losses.Poisson(), np.round(np.abs(y)), mean_poisson_deviance, 1),
    ],
)
def test_the_metrics_of_scikit_learn_are_given_the_mean(loss, target, metric, factor):
    ours, theirs = (
        cr.cross_validate(cr.lasso(loss=loss), X, target, grid=[5, 1], cv=3, scoring=scoring).mean
        for scoring in ("deviance", metric)
    )
    assert np.allclose(ours, factor * theirs)
