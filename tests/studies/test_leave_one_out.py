"""cv="alo" against refits, and what `rescale` does to a fold."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from support import regression

import convexreg as cr
from convexreg.losses import Absolute, Huber, Logistic, Multinomial, Poisson, Squared
from convexreg.penalties import GroupLasso, MultiTask
from convexreg.studies import validation

X, y = regression(60, 4, seed=1, noise=3)
CLASSES = np.digitize(y, np.quantile(y, [0.3, 0.6]))
SOME = np.arange(0, 60, 10)
FOLDS = [(np.delete(np.arange(60), i), [i]) for i in SOME]


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (cr.lasso(lam=8), (sparse.csr_array(X), y), {}),
        (cr.elastic_net(l1=5, l2=20), (X, y), {"offset": X[:, 3]}),
        (cr.elastic_net(lam=0.3, alpha=0.5), (X, y), {"rescale": False}),
        (cr.lasso(s=3), (X, y), {}),
        (cr.lasso(lam=8, standardize=True, unpenalized=[1]), (X * [1e3, 1, 1e-3, 1], y), {}),
        (cr.Penalized(GroupLasso([[0, 1], [2, 3]]), 9, loss=Huber(4)), (X, y), {}),
        (cr.Penalized(cr.Penalty(lambda w: cp.norm2(w) + cp.tv(w)), 9), (X, y), {}),
        (cr.ridge(lam=2, loss=Poisson()), (X, np.exp(y / 9).round()), {"offset": X[:, 3] / 9}),
        (cr.Penalized(MultiTask(), 15), (X, np.c_[y, y[::-1]]), {}),
    ],
    ids=lambda given: repr(given)[:30] if hasattr(given, "intercept") else "",
)
def test_each_row_is_scored_nearly_as_a_refit_scores_it(model, data, options, monkeypatch):

    refitted = cr.cross_validate([model], *data, cv=FOLDS, **options)
    monkeypatch.delattr(validation, "_predictions")
    quick = cr.cross_validate([model], *data, cv="alo", **options)
    np.testing.assert_allclose(quick.scores[SOME], refitted.scores, 0.02, 0.01 * quick.mean[0])


@pytest.mark.parametrize(("loss", "labels"), [(Logistic(), CLASSES // 2), (Multinomial(), CLASSES)])
def test_classifiers_against_refits_by_scikit_learn(loss, labels):
    peer = LogisticRegression(C=1 / (2 * 5), solver="newton-cholesky", tol=1e-10)
    shares = cross_val_predict(peer, X, labels, cv=LeaveOneOut(), method="predict_proba")
    deviance = -2 * np.log(shares[np.arange(60), labels]).mean()
    quick = cr.cross_validate([cr.ridge(lam=5, loss=loss)], X, labels, cv="alo", rescale=False)
    assert quick.mean[0] == pytest.approx(deviance, rel=0.01)


@pytest.mark.parametrize("cv", [60, "alo"])
def test_without_rescaling_ridge_has_the_textbook_formula(cv):
    grid = [0.1, 30]
    kept = cr.cross_validate(cr.ridge(), X, y, grid=grid, cv=cv, rescale=False)
    peer = RidgeCV(grid, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(kept.scores, peer.cv_results_, rtol=1e-8)
    assert not kept.rescaled
    assert "rescaled" not in repr(kept)


@pytest.mark.parametrize("rescale", [True, False])
@pytest.mark.parametrize(
    "model",
    [cr.ridge(lam=0.5, kernel=cr.RBFKernel(0.2)), cr.ridge(lam=0.5, loss=Squared(mean=True))],
    ids=["kernel", "mean"],
)
def test_it_is_exact_for_ridge_with_weights(model, rescale):
    options = {"sample_weight": np.arange(12) % 4, "rescale": rescale}
    quick = cr.cross_validate([model], X[:12], y[:12], cv="alo", **options)
    refitted = cr.cross_validate([model], X[:12], y[:12], cv=9, method="reference", **options)
    np.testing.assert_allclose(quick.scores, refitted.scores, rtol=1e-6)


def test_a_result_says_when_lam_was_rescaled_and_shows_a_lam_of_one():
    result = cr.cross_validate(cr.lasso(), X, y, grid=[1, 1000], cv=3)
    assert result.rescaled
    assert "λ rescaled" in repr(result)
    assert "lasso(lam=1.0)" in repr(result)
    assert not cr.cross_validate(cr.lasso(), X, y, over="s", grid=[1], cv=3).rescaled


def test_a_row_that_a_column_singles_out_is_refitted():
    alone, moved = np.c_[X, np.arange(60) == 10], y + 40 * (np.arange(60) == 10)
    quick = cr.cross_validate(cr.lasso(), alone, moved, grid=[2], cv="alo")
    refitted = cr.cross_validate(cr.lasso(), alone, moved, grid=[2], cv=FOLDS[1:2])
    assert quick.scores[10] == pytest.approx(refitted.scores[0])


def test_fits_that_follow_the_rows_too_closely_are_not_scored():
    wide = regression(40, 90, noise=3)
    result = cr.cross_validate(cr.lasso(), *wide, cv="alo")
    assert "points of the default grid are kept" in result.notes[0]
    assert cr.path(cr.lasso(), *wide, grid=result.grid).df.max() <= 10
    with pytest.raises(ValueError, match=r"lam=0.5.*degrees of freedom"):
        cr.cross_validate(cr.lasso(), *wide, grid=[200, 0.5], cv="alo")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cr.lasso(lam=2, loss=Absolute()), "kinks"),
        (cr.lasso(lam=1e-3, loss=Huber(1e-3)), "high leverage"),
        (cr.lasso(lam=2, loss=cp.norm2), "ties the rows"),
        (cr.adaptive_lasso(lam=2), "FromData"),
        (cr.lasso(lam=2, basis=SelectKBest(f_regression, k=1)), "learns from y"),
        (cr.scad(lam=1), "convex penalties"),
        (cr.svr(1), "convex penalties"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_refusals_say_why(model, message):
    with pytest.raises(ValueError, match=f"cannot be trusted.*{message}"):
        cr.cross_validate([model], X, y, cv="alo")
