"""The logistic, Poisson and hinge losses and a user's own, against their peers."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model, metrics, model_selection, svm

import convexreg as cr
from convexreg.estimators import ConvexClassifier, ConvexRegressor
from convexreg.losses import Hinge, Logistic, Poisson, PredictionLoss

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 3))
ETA = X @ [1.0, -0.6, 0.0]
LABELS, COUNTS = 1.0 * (rng.random(60) < expit(ETA - 0.7)), 1.0 * rng.poisson(np.exp(ETA / 2 + 1))
WEIGHTS = rng.integers(0, 4, 60)
OWN_POISSON = PredictionLoss(lambda eta, y: cp.exp(eta) - cp.multiply(y, eta), mean=np.exp)
OWN_LOGISTIC = PredictionLoss(lambda eta, y: cp.logistic(eta) - cp.multiply(y, eta))


def unpenalized(loss, **options):
    return cr.least_squares(loss=loss, **options)


@pytest.mark.parametrize(
    ("loss", "y", "family"),
    [
        (Logistic(), LABELS, sm.families.Binomial()),
        (Poisson(), COUNTS, sm.families.Poisson()),
        (OWN_POISSON, COUNTS, sm.families.Poisson()),
    ],
)
def test_weighted_maximum_likelihood_matches_statsmodels(loss, y, family):
    peer = sm.GLM(y, sm.add_constant(X), family, freq_weights=WEIGHTS).fit(tol=1e-13)
    fit = cr.solve(unpenalized(loss), X, y, sample_weight=WEIGHTS)
    assert_allclose([fit.intercept, *fit.coef], peer.params, atol=1e-9)
    assert_allclose(fit.predict_mean(X), peer.fittedvalues, rtol=1e-8)
    assert_allclose(fit.predict(X), X @ fit.coef + fit.intercept)


def test_every_way_to_write_the_labels_gives_one_fit():
    for loss in (Logistic(), Hinge()):
        ways = LABELS, 2 * LABELS - 1, LABELS > 0
        first, *others = (cr.solve(cr.lasso(loss=loss), X, y) for y in ways)
        assert all(fit.objective == first.objective for fit in others)
        assert first.coef[0] > 0


@pytest.mark.parametrize(
    ("model", "y", "kind"),
    [
        (cr.ridge(lam=3, loss=Logistic()), LABELS, linear_model.LogisticRegression),
        (cr.lasso(s=1, loss=Logistic()), LABELS, linear_model.LogisticRegression),
        (cr.elastic_net(l1=2, l2=1, loss=Logistic()), LABELS, linear_model.LogisticRegression),
        (unpenalized(Logistic(), intercept=False), LABELS, linear_model.LogisticRegression),
        (cr.ridge(lam=3, loss=Poisson()), COUNTS, linear_model.PoissonRegressor),
        (cr.ridge(lam=0.5, loss=Hinge()), LABELS, svm.SVC),
    ],
)
def test_scikit_learn_solves_the_same_problem(model, y, kind):
    peer = cr.to_sklearn(model, X, y).set_params(tol=1e-10, max_iter=100_000).fit(X, y)
    assert type(peer) is kind
    for same in (model, cr.from_sklearn(peer, X, y)):
        assert_allclose(cr.solve(same, X, y).coef, peer.coef_.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "y", "peer"),
    [("binomial", LABELS, sm.families.Binomial()), ("poisson", COUNTS, sm.families.Poisson())],
)
def test_glmnet_parameters_price_the_mean_log_likelihood(family, y, peer):
    given = {"lambda": 0.05, "alpha": 0.3, "standardize": False, "intercept": True}
    model = cr.from_glmnet(given | {"family": family}, X, y)
    fit = cr.solve(model, X, y)
    score = sm.GLM(y, sm.add_constant(X), peer).score(np.r_[fit.intercept, fit.coef])[1:] / len(y)
    used = fit.coef != 0
    assert_allclose(score[used], 0.05 * (0.3 * np.sign(fit.coef) + 0.7 * fit.coef)[used])
    assert cr.to_glmnet(model, X, y) == pytest.approx(given | {"family": family})


def test_what_has_no_counterpart_is_refused():
    with pytest.raises(ValueError, match="only with a ridge penalty"):
        cr.to_sklearn(cr.lasso(loss=Hinge()), X, LABELS)
    with pytest.raises(ValueError, match="no counterpart"):
        cr.to_sklearn(cr.ridge(loss=OWN_POISSON), X, COUNTS)
    with pytest.raises(ValueError, match="no family"):
        cr.to_glmnet(cr.ridge(loss=Hinge()), X, LABELS)
    with pytest.raises(ValueError, match="penalizes the intercept"):
        cr.from_sklearn(linear_model.LogisticRegression(solver="liblinear"), X, LABELS)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_units_of_counts_and_columns_do_not_matter(scale):
    plain = cr.solve(cr.ridge(s=0.1, loss=Poisson()), X, COUNTS)
    fit = cr.solve(cr.ridge(s=0.1 * scale**2, loss=Poisson()), (X + 1e3) / scale, COUNTS * scale)
    assert_allclose(fit.coef, plain.coef * scale, rtol=1e-7)
    optimum = scale * (plain.objective - np.log(scale) * COUNTS.sum())
    assert fit.lower_bound <= optimum + 1e-12 * abs(optimum)


def test_log_cosh_of_tiny_residuals_is_least_squares():
    fit = cr.solve(unpenalized(cr.losses.LogCosh()), X, COUNTS * 1e-6)
    assert_allclose(fit.coef, cr.solve(cr.least_squares(), X, COUNTS * 1e-6).coef, rtol=1e-8)


@pytest.mark.parametrize(
    ("loss", "y", "words"),
    [
        (Logistic(), np.ones(60), "single class"),
        (Hinge(), np.zeros(60), "single class"),
        (Logistic(), LABELS + 1, r"two classes.*1, 2\. .*y == 2"),
        (Hinge(), COUNTS, "two classes"),
        (Poisson(), COUNTS - 1, "negative values"),
        (Poisson(), np.zeros(60), "no best intercept"),
        (OWN_LOGISTIC, np.ones(60), "no best intercept"),
        (PredictionLoss(lambda eta, y: cp.exp(eta) - y * eta), COUNTS, "inner products"),
        (PredictionLoss(lambda eta, y: cp.sum(cp.exp(eta))), COUNTS, "one term for each"),
        (PredictionLoss(lambda eta, y: np.exp(eta)), COUNTS, "failed on a CVXPY variable"),
        (PredictionLoss(lambda eta, y: -cp.exp(eta)), COUNTS, "not convex"),
    ],
)
def test_a_mistake_is_named(loss, y, words):
    with pytest.raises(ValueError, match=words):
        cr.solve(cr.lasso(loss=loss), X, y)


def test_a_class_of_weight_zero_is_no_class():
    with pytest.raises(ValueError, match="single class"):
        cr.solve(cr.lasso(loss=Logistic()), X, LABELS, sample_weight=LABELS)


def test_a_loss_without_a_mean_says_so():
    for loss, words in ((Hinge(), "no probability"), (OWN_LOGISTIC, "mean=")):
        with pytest.raises(ValueError, match=words):
            cr.solve(cr.ridge(loss=loss), X, LABELS).predict_mean(X)


SPLIT = X[:, 0] + X[:, 1] + X[:, 2] > 0.2
RARE = np.column_stack([X, (LABELS == 0) & (COUNTS < 2)])  # a group with no positive label
FUSED = cr.Penalty(lambda w: cp.norm1(cp.diff(w)))


@pytest.mark.parametrize(
    ("model", "design", "y", "words"),
    [
        (unpenalized(Logistic()), X, SPLIT, "classes are separable.*every row"),
        (cr.lasso(lam=0, loss=Logistic()), X * [1e-8, 1, 1e8] + [0, 1e6, 0], SPLIT, "separable"),
        (unpenalized(Hinge()), X, SPLIT, "classes are separable"),
        (unpenalized(OWN_LOGISTIC), X, SPLIT, "separable"),
        (unpenalized(Logistic()), sparse.csr_array(RARE), LABELS, r"column 3 has \d+ of the 60"),
        (unpenalized(Logistic()), pd.DataFrame(RARE, columns=[*"abcd"]), LABELS, "column 'd'"),
        (unpenalized(Poisson()), RARE, COUNTS * (1 - RARE[:, 3]), "zero counts"),
        (cr.Penalized(FUSED, loss=Logistic()), X, SPLIT, "leaves that direction free"),
        (cr.Constrained(cr.penalties.L1([1, 1, 1, 0]), 1, loss=Logistic()), RARE, LABELS, "free"),
        (unpenalized(Logistic(), constraints=lambda w: [w >= 0]), X, SPLIT, "separable"),
    ],
)
def test_data_without_a_minimizer_is_refused(model, design, y, words):
    with pytest.raises(ValueError, match=words):
        cr.solve(model, design, y)


@pytest.mark.parametrize(
    ("model", "design", "y"),
    [
        (cr.ridge(lam=1e-6, loss=Logistic()), X, SPLIT),
        (cr.lasso(s=5, loss=Logistic()), X, SPLIT),
        (cr.Penalized(FUSED, loss=Logistic()), X, X[:, 0] > X[:, 1]),
        (unpenalized(Logistic(), constraints=lambda w: [w[0] <= 1]), X, SPLIT),
        (unpenalized(Logistic(), intercept=False), X[:, :1], X[:, 0] > 1),
        (unpenalized(Hinge()), RARE, LABELS),
        (unpenalized(Logistic()), np.array([-1, 1e-6, 0, 1])[:, None], np.array([0, 0, 1, 1])),
    ],
)
def test_data_that_only_looks_separable_is_solved(model, design, y):
    assert cr.solve(model, design, y).converged


@pytest.mark.parametrize(
    ("loss", "y", "deviance"),
    [
        (Logistic(), LABELS, lambda y, eta: 2 * metrics.log_loss(y, expit(eta))),
        (Hinge(), LABELS, lambda y, eta: 2 * metrics.hinge_loss(y, eta)),
        (Poisson(), COUNTS, lambda y, eta: metrics.mean_poisson_deviance(y, np.exp(eta))),
        (OWN_POISSON, COUNTS, lambda y, eta: metrics.mean_poisson_deviance(y, np.exp(eta))),
    ],
)
def test_cross_validation_scores_by_deviance(loss, y, deviance):
    found = cr.cross_validate(cr.ridge(loss=loss), X, y, grid=[3], cv=2, seed=4)
    splitter = model_selection.StratifiedKFold if loss.classifies else model_selection.KFold
    expected = []
    for train, test in splitter(2, shuffle=True, random_state=4).split(X, y):
        fit = cr.solve(cr.ridge(lam=1.5, loss=loss), X[train], y[train])
        expected.append(deviance(y[test], fit.predict(X[test])))
    assert found.scoring == "deviance"
    assert_allclose(found.scores[:, 0], expected, rtol=1e-6)


def test_cross_validation_scores_as_it_is_told():
    model, train, test = cr.ridge(loss=Logistic()), np.arange(30), np.arange(30, 60)
    fit, signs = cr.solve(model.replace(lam=1), X[train], LABELS[train]), 2 * LABELS - 1

    def score(scoring):
        return cr.cross_validate(model, X, signs, grid=[2], cv=[(train, test)], scoring=scoring)

    wrong = np.mean((fit.predict(X[test]) > 0) != LABELS[test])
    brier = metrics.brier_score_loss(LABELS[test], fit.predict_mean(X[test]))
    assert_allclose(score("mse").mean, brier)
    assert_allclose(score("misclassification").mean, wrong)
    assert_allclose(score(lambda y, chance: np.mean(y != (chance > 0.5))).mean, wrong)
    with pytest.raises(ValueError, match="lower is better"):
        score(metrics.roc_auc_score)


def test_models_with_different_losses_share_a_score_or_ask_for_one():
    rivals = [cr.ridge(loss=Logistic()), cr.svc(C=1)]
    assert cr.cross_validate(rivals, X, LABELS, cv=2).scoring == "misclassification"
    with pytest.raises(ValueError, match="cannot be compared"):
        cr.cross_validate(rivals, X, LABELS, scoring="deviance")
    with pytest.raises(ValueError, match="different losses"):
        cr.cross_validate([cr.ridge(loss=Poisson()), cr.ridge()], X, COUNTS)


def test_a_rare_class_is_spread_over_the_folds():
    y = np.arange(60) < 2  # Plain folds would put both in one, and leave a single class to train.
    for seed in range(3):
        found = cr.cross_validate(cr.ridge(loss=Logistic()), X, y, grid=[1], cv=3, seed=seed)
        assert np.isfinite(found.mean).all()


def test_the_classifier_takes_any_two_labels():
    names = np.where(LABELS, "yes", "no")
    ours = ConvexClassifier(cr.ridge(lam=0.5, loss=Logistic())).fit(X, names)
    peer = linear_model.LogisticRegression(tol=1e-12).fit(X, names)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    assert list(pickle.loads(pickle.dumps(ours)).predict(X)) == list(peer.predict(X))
    assert not hasattr(ConvexClassifier(cr.ridge(loss=Hinge())), "predict_proba")
    with pytest.raises(ValueError, match="must be a classifier"):
        ConvexClassifier(cr.ridge()).fit(X, names)


def test_the_regressor_predicts_counts():
    ours = ConvexRegressor(cr.ridge(lam=30, loss=Poisson())).fit(X, COUNTS)
    peer = linear_model.PoissonRegressor(tol=1e-12).fit(X, COUNTS)
    assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_just_past_lam_max_many_rows_on_a_kink_leave_exact_zeros(seed):
    draw = np.random.default_rng(seed)
    design = draw.standard_normal((40, 4))
    labels = draw.random(40) < expit(design[:, 0] - 0.5)
    whole = np.round(design[:, 0] / 2 + 0.3 * draw.standard_normal(40))
    for loss, y in ((Hinge(), labels), (cr.losses.Absolute(), whole)):
        top = cr.lam_max(cr.lasso(loss=loss), design, y)
        assert not cr.solve(cr.lasso(lam=top * (1 + 1e-6) or 1, loss=loss), design, y).coef.any()


@pytest.mark.parametrize("noise", [0, 1e-17, 1e-11])
def test_the_conditions_hold_with_a_whole_class_on_the_kink(noise):
    model = cr.lasso(lam=30, loss=Hinge())
    assert cr.kkt(model, X, LABELS, noise * np.array([1, 0, -2]), -1).ok
    assert not cr.kkt(model.replace(lam=0.01), X, LABELS, np.zeros(3), -1).ok
