"""Famous claims about a fit, true and false."""

import numpy as np
import pytest

import convexreg as cr


def centred(X):
    return X - X.mean(axis=0)


def at(fit, X, y, factor):
    return cr.solve(fit.model.replace(lam=factor * fit.lam), X, y, method="auto")


def correlations(X, y, fit):
    return np.abs(X.T @ (y - fit.predict(X)))


def is_standardized(X):
    return np.allclose(X.std(axis=0), X[:, 0].std(), rtol=1e-3)


def strong_rule(X, y, fit):
    c = np.abs(centred(X).T @ y)
    return not fit.coef[c < 2 * fit.lam - c.max() - 1e-7].any()


def sequential_strong_rule(X, y, fit):
    before = at(fit, X, y, 1.1)
    return not fit.coef[correlations(X, y, before) < 0.9 * fit.lam * (1 - 1e-7)].any()


def signs_of_least_squares(X, y, fit):
    if np.linalg.matrix_rank(centred(X)) < X.shape[1]:
        return True
    return np.all(fit.coef * np.linalg.lstsq(centred(X), y)[0] >= -1e-9)


def grouping_effect(X, y, fit):
    A, w = centred(X), fit.coef
    apart = np.linalg.norm(A[:, :, None] - A[:, None, :], axis=0)
    bound = apart * np.linalg.norm(centred(y)) / fit.model.l2
    return np.all((np.abs(w[:, None] - w) <= bound + 1e-6) | (np.outer(w, w) <= 0))


def equal_columns_share(X, y, fit):
    equal = np.all(X[:, :, None] == X[:, None, :], axis=0)
    return np.all(np.abs(fit.coef[:, None] - fit.coef)[equal] <= 1e-6)


def loss(X, y, fit):
    return np.sum((y - fit.predict(X)) ** 2)


TRUE = {
    "at most n non-zeros": (lambda X, y, fit: len(fit.active) <= len(y), cr.lasso()),
    "the grouping effect": (grouping_effect, cr.elastic_net(l2=0.5)),
    "the loss rises with λ": (
        lambda X, y, fit: loss(X, y, at(fit, X, y, 2)) >= loss(X, y, fit) * (1 - 1e-7),
        cr.ridge(),
    ),
}
FALSE = {
    "the strong rule": (strong_rule, cr.lasso()),
    "the strong rule, standardized": (
        lambda X, y, fit: not is_standardized(X) or strong_rule(X, y, fit),
        cr.lasso(),
    ),
    "the sequential strong rule": (sequential_strong_rule, cr.lasso()),
    "no sign changes along the path": (
        lambda X, y, fit: np.all(fit.coef * at(fit, X, y, 1.3).coef >= 0),
        cr.lasso(),
    ),
    "a column that is in stays in": (
        lambda X, y, fit: set(at(fit, X, y, 1.1).active) <= set(fit.active),
        cr.lasso(),
    ),
    "the signs are those of least squares": (signs_of_least_squares, cr.lasso()),
    "the first column in is always in": (
        lambda X, y, fit: not fit.coef.any() or fit.coef[np.abs(centred(X).T @ y).argmax()] != 0,
        cr.lasso(),
    ),
    "the lasso is unique": (lambda X, y, fit: fit.unique is not False, cr.lasso()),
    "the elastic net has at most n non-zeros": (
        lambda X, y, fit: len(fit.active) <= len(y),
        cr.elastic_net(l2=0.5),
    ),
    "a budget is used up": (lambda X, y, fit: fit.lam > 0, cr.lasso(s=1)),
    "residuals of a robust fit add up to 0": (
        lambda X, y, fit: abs(np.sum(y - fit.predict(X))) < 1e-6,
        cr.lasso(loss=cr.losses.Huber(1)),
    ),
    "SVR has at most p + 1 support vectors": (
        lambda X, y, fit: np.count_nonzero(fit.dual_coef) <= X.shape[1] + 1,
        cr.svr(C=1, epsilon=0.1),
    ),
}


@pytest.mark.parametrize("name", TRUE)
def test_a_true_claim_passes_and_says_that_this_is_no_proof(name):
    result = cr.check_claim(*TRUE[name])
    assert result.ok, result.diagnosis
    assert "fits" in result.diagnosis
    assert "not proof" in result.diagnosis


@pytest.mark.parametrize("name", FALSE)
def test_a_false_claim_gets_a_counterexample_that_fits_on_a_slide(name):
    claim, model = FALSE[name]
    result = cr.check_claim(claim, model)
    assert not result.ok
    X, y, failing = (result.counterexample[each] for each in ("X", "y", "model"))
    assert not claim(X, y, cr.solve(failing, X, y))
    assert X.size <= 30
