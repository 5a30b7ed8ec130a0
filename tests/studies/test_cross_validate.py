"""`cross_validate`, against scikit-learn and against loops written out here."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.metrics import median_absolute_error, r2_score
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
)
from sklearn.tree import DecisionTreeRegressor
from support import regression

import convexreg as cr
from convexreg.studies import validation

X, y = regression(noise=3)


def mean_square(eta, y):
    return cp.square(y - eta) / len(y)


def downweighted(X, y, divisor=1):
    return lambda r: cp.multiply(1 / np.linalg.norm(X, axis=1), cp.huber(r, y.std())) / divisor


def by_hand(model_for_share, X, y, splits, u=None):
    """The pooled squared error, where `model_for_share` is told the training share."""
    u, total, weight = np.ones(len(y)) if u is None else u, 0.0, 0.0
    for train, test in splits:
        model = model_for_share(u[train].sum() / u.sum())
        fit = cr.solve(model, X[train], y[train], sample_weight=u[train], method="auto")
        total += u[test] @ (fit.predict(X[test]) - y[test]) ** 2
        weight += u[test].sum()
    return total / weight


@pytest.mark.parametrize(
    ("model", "ratio", "factor"), [(cr.lasso(), 1, 40), (cr.elastic_net(alpha=0.3), 0.3, 1)]
)
def test_scores_match_scikit_learn(model, ratio, factor):
    splitter = KFold(5, shuffle=True, random_state=7)
    peer = ElasticNetCV(l1_ratio=ratio, cv=splitter, tol=1e-13, max_iter=100_000).fit(X, y)
    result = cr.cross_validate(model, X, y, grid=factor * peer.alphas_, cv=5, seed=7)
    np.testing.assert_allclose(result.scores, peer.mse_path_.T, rtol=1e-7)
    np.testing.assert_allclose(result.standard_error, peer.mse_path_.std(1, ddof=1) / 5**0.5, 1e-6)
    assert result.best.lam == pytest.approx(factor * peer.alpha_)


@pytest.mark.parametrize(
    "model_for_share",
    [
        lambda f: cr.ridge(lam=30 * f),
        lambda f: cr.lasso(s=2),
        lambda f: cr.elastic_net(l1=20 * f, l2=9 * f),
        lambda f: cr.elastic_net(s=2, l2=9 * f),
        lambda f: cr.elastic_net(lam=0.5, alpha=0.5),
        lambda f: cr.Penalized(cr.penalties.L1(), 9 * f, l2=5 * f),
        lambda f: cr.bridge(0, lam=40 * f),
        lambda f: cr.lasso(lam=4 * f, loss=cr.losses.Absolute()),
        lambda f: cr.lasso(lam=0.2, loss=lambda r: cp.sum(cp.abs(r)) / r.size),
        lambda f: cr.lasso(lam=2 * f**0.5, loss=cp.norm2),
        lambda f: cr.lasso(lam=0.2, loss=cr.losses.PredictionLoss(mean_square)),
        lambda f: cr.lasso(lam=4 * f, loss=cr.FromData(downweighted)),
        lambda f: cr.lasso(lam=0.2, loss=cr.FromData(lambda X, y: downweighted(X, y, len(y)))),
        lambda f: cr.lasso(lam=0.2, loss=cr.FromData(lambda X, y: cr.losses.Squared(1 / len(y)))),
        lambda f: cr.svr(0.5, C=0.05 / f),
        lambda f: cr.local(bandwidth=6),
        lambda f: cr.least_squares(),
    ],
)
def test_a_value_keeps_its_meaning_in_folds_of_any_size(model_for_share):
    splitter, model = TimeSeriesSplit(2), model_for_share(1.0)
    expected = by_hand(model_for_share, X, y, splitter.split(X))
    options = {"cv": splitter, "scoring": "mse"}
    assert cr.cross_validate([model], X, y, **options).mean[0] == pytest.approx(expected, 1e-6)
    for over in ("lam", "s", "C", "l2"):
        if value := getattr(model, over, None):
            result = cr.cross_validate(model, X, y, over=over, grid=[value], **options)
            assert result.mean[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "over", "sign"),
    [
        (cr.lasso(), "lam", 1),
        (cr.lasso(s=1), "s", -1),
        (cr.svr(1, C=1, kernel=cr.RBFKernel(0.01)), "C", -1),
    ],
)
def test_one_se_is_the_strongest_within_a_standard_error(model, over, sign):
    grid = np.random.default_rng(0).permutation(cr.path(model, X, y).grid)
    result = cr.cross_validate(model, X, y, grid=grid, cv=4)
    best = result.mean.argmin()
    near = grid[result.mean <= result.mean[best] + result.standard_error[best]]
    assert result.best == model.replace(**{over: grid[best]})
    assert sign * getattr(result.one_se, over) == max(sign * near) > sign * grid[best]


def test_a_list_has_an_order_only_if_it_varies_one_strength():
    grid = [1, 200, 30, 60]
    listed = cr.cross_validate([cr.lasso(lam=lam) for lam in grid], X, y)
    swept = cr.cross_validate(cr.lasso(), X, y, grid=grid)
    assert (listed.best, listed.one_se) == (swept.best, swept.one_se)
    mixed = cr.cross_validate([cr.ridge(lam=1e6), cr.lasso(lam=30)], X, y)
    assert (mixed.best, mixed.one_se, mixed.grid) == (cr.lasso(lam=30), None, None)
    assert mixed.mean[1] == pytest.approx(swept.mean[2])
    assert cr.cross_validate(cr.elastic_net(), X, y, over="alpha", cv=2).one_se is None


def test_it_finds_a_planted_degree():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 80)
    target = x**3 - 2 * x + 0.2 * rng.standard_normal(80)
    model = cr.least_squares(basis=cr.PolynomialBasis(1))
    assert cr.cross_validate(model, x, target, over="degree", cv=5).one_se.basis.degree == 3


class Memorizer(DecisionTreeRegressor):
    def transform(self, X):
        return self.predict(X)[:, None]


def test_a_basis_never_sees_the_held_out_rows():
    noise = np.random.default_rng(1).standard_normal(len(y))
    model = cr.ridge(basis=Memorizer(random_state=0))
    assert cr.cross_validate(model, X, noise, grid=[0.01], cv=len(y)).mean[0] > noise.var()


def test_a_precomputed_kernel_is_sliced_on_both_axes():
    kernel, options = cr.RBFKernel(0.05), {"grid": [1, 10], "cv": 3}
    direct = cr.cross_validate(cr.svr(1, C=1, kernel=kernel), X, y, **options)
    given = cr.cross_validate(cr.svr(1, C=1, kernel="precomputed"), kernel(X, X), y, **options)
    np.testing.assert_allclose(given.scores, direct.scores, rtol=1e-6)


def test_weights_count_in_the_fit_and_in_the_score():
    u, labels = np.arange(len(y)) % 3, np.arange(len(y)) // 11
    weighted, repeated = (
        cr.cross_validate(
            cr.lasso(), *rows, cv=[(fold != k, fold == k) for k in range(4)], sample_weight=weights
        )
        for rows, fold, weights in [
            ((X, y), labels, u),
            ((X.repeat(u, axis=0), y.repeat(u)), labels.repeat(u), None),
        ]
    )
    np.testing.assert_allclose(weighted.mean, repeated.mean)
    np.testing.assert_allclose(weighted.standard_error, repeated.standard_error)


def test_a_row_of_zero_weight_is_a_row_left_out():
    kept = np.arange(len(y)) % 4 > 0
    weighted = cr.cross_validate(cr.ridge(), X, np.where(kept, y, 1e9), sample_weight=kept)
    np.testing.assert_allclose(weighted.mean, cr.cross_validate(cr.ridge(), X[kept], y[kept]).mean)


def test_seeds_groups_and_a_single_split():
    first, again, other = (cr.cross_validate(cr.ridge(), X, y, seed=k).mean for k in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    groups = np.arange(len(y)) % 5
    grouped = cr.cross_validate([cr.lasso(s=2)], X, y, cv=GroupKFold(5), groups=groups)
    expected = by_hand(lambda f: cr.lasso(s=2), X, y, GroupKFold(5).split(X, y, groups))
    assert grouped.mean[0] == pytest.approx(expected)
    single = cr.cross_validate(cr.lasso(), X, y, cv=[(range(30), range(30, 40))])
    assert (single.standard_error, single.one_se) == (None, None)
    assert "best" in repr(single)


class EachGroup(BaseCrossValidator):
    def get_n_splits(self, X=None, y=None, groups=None):
        return len(set(groups))

    def _iter_test_masks(self, X=None, y=None, groups=None):
        return (groups == group for group in sorted(set(groups)))


class ByGroupIfGiven(KFold):
    def split(self, X, y=None, groups=None):
        return super().split(X) if groups is None else EachGroup().split(X, y, groups)


class Deaf(KFold):
    def split(self, X, y=None, groups=None):
        return super().split(X)


@pytest.mark.parametrize("groups", [np.arange(40) % 4, np.arange(40) // 10])
@pytest.mark.parametrize("splitter", [EachGroup(), ByGroupIfGiven(4)])
def test_a_splitter_of_ones_own_is_given_the_groups(splitter, groups):
    result = cr.cross_validate([cr.lasso(s=2)], X, y, cv=splitter, groups=groups)
    expected = by_hand(lambda f: cr.lasso(s=2), X, y, GroupKFold(4).split(X, y, groups))
    assert result.mean[0] == pytest.approx(expected)


def test_other_errors():
    split = [(np.arange(30), np.arange(30, 40))]
    misses = np.abs(cr.solve(cr.lasso(s=2), X[:30], y[:30]).predict(X[30:]) - y[30:])
    for scoring, expected in (("mae", misses.mean()), (median_absolute_error, np.median(misses))):
        result = cr.cross_validate([cr.lasso(s=2)], X, y, cv=split, scoring=scoring)
        assert result.mean[0] == pytest.approx(expected)


def test_leave_one_out_matches_scikit_learn_without_a_single_refit(monkeypatch):
    monkeypatch.delattr(validation, "trace")
    grid = np.geomspace(0.01, 1000, 7)
    result = cr.cross_validate(cr.ridge(), X, y, grid=grid, cv=LeaveOneOut())
    peer = RidgeCV(grid * 39 / 40, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(result.scores, peer.cv_results_, rtol=1e-8)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(12, 3), (8, 20)])
def test_leave_one_out_equals_brute_force(shape, intercept, storage):
    X, y = regression(*shape)
    X[:, 0] = np.arange(len(y)) == 1  # without row 1 this column is empty: its leverage is 1
    u, grid = np.arange(len(y)) % 4 * 0.7, [0, 1e-9, 0.1, 50]
    model = cr.ridge(intercept=intercept)
    result = cr.cross_validate(
        model, storage(X), y, grid=grid[1:], cv=LeaveOneOut(), sample_weight=u
    )
    at_zero = cr.cross_validate(model, X, y, grid=[0], cv=LeaveOneOut(), sample_weight=u)
    for lam, mean in zip(grid, [*at_zero.mean, *result.mean], strict=True):
        splits = LeaveOneOut().split(X)
        expected = by_hand(lambda f, lam=lam: model.replace(lam=lam * f), X, y, splits, u)
        assert mean == pytest.approx(expected, rel=1e-7)


def test_the_result_shows_pickles_and_warns_of_a_short_grid():
    result = pickle.loads(pickle.dumps(cr.cross_validate(cr.lasso(), X, y, grid=[150, 120, 90])))
    assert result.best == cr.lasso(lam=90)
    assert "end of the grid" in repr(result)
    assert "<table>" in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be a whole number of at least 2"),
        ({"cv": 2.5}, "cv must be a whole number"),
        ({"cv": 41}, "cv=41 folds need as many rows"),
        ({"cv": "loo"}, "cv must be a number of folds"),
        ({"cv": KFold}, "cv must be a number of folds"),
        ({"cv": iter([])}, "holds out no row"),
        ({"cv": [1, 2]}, "pairs"),
        ({"cv": [([0, 1], [1, 2])]}, "both trains on and holds out row 1"),
        ({"cv": [([0, 1], [40])]}, "from 0 to 39"),
        ({"cv": [([], [1])]}, "no training row"),
        ({"groups": np.arange(40)}, "groups would be ignored"),
        ({"groups": np.arange(40), "cv": KFold(2)}, "groups would be ignored"),
        ({"groups": np.arange(40) % 4, "cv": Deaf(2)}, "groups would be ignored"),
        ({"groups": [1, 2], "cv": GroupKFold(2)}, "groups has shape"),
        ({"scoring": "r2"}, "scoring must be 'mse'"),
        ({"scoring": r2_score}, "lower is better"),
        ({"scoring": lambda y, p: y - p}, "one finite number"),
        ({"scoring": lambda y, p: 0.0, "sample_weight": np.arange(40)}, "sample_weight"),
        ({"seed": -1}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        cr.cross_validate(cr.lasso(), X, y, **options)


def test_bad_candidates():
    with pytest.raises(ValueError, match="is empty"):
        cr.cross_validate([], X, y)
    with pytest.raises(ValueError, match="for one model"):
        cr.cross_validate([cr.lasso()], X, y, grid=[1])
    with pytest.raises(ValueError, match="square kernel matrix"):
        cr.cross_validate(cr.svr(1, C=1, kernel="precomputed"), X, y)
    with pytest.raises(cr.InfeasibleError, match=r"In fold 0: At epsilon=0\.01"):
        cr.cross_validate(cr.svr(1), X, y, grid=[0.01])
