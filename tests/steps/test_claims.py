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


TRUE = {
    "at most n non-zeros": (lambda X, y, fit: len(fit.active) <= len(y), cr.lasso()),
    "the grouping effect": (grouping_effect, cr.elastic_net(l2=0.5)),
}
FALSE = {
    "the strong rule": (strong_rule, cr.lasso()),
    "the sequential strong rule": (sequential_strong_rule, cr.lasso()),
    "no sign changes along the path": (
        lambda X, y, fit: np.all(fit.coef * at(fit, X, y, 1.3).coef >= 0),
        cr.lasso(),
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
def test_a_true_claim_passes_and_says_that_this_is_no_proof(name, monkeypatch):
    monkeypatch.setattr("convexreg.checks.claim._FITS", 40)
    result = cr.check_claim(*TRUE[name])
    assert result.ok, result.diagnosis
    assert "fits" in result.diagnosis
    assert "not proof" in result.diagnosis


@pytest.mark.parametrize("name", FALSE)
def test_a_false_claim_gets_a_counterexample_that_fits_on_a_slide(name, monkeypatch):
    monkeypatch.setattr("convexreg.checks.claim._TRIES", 25)
    claim, model = FALSE[name]
    result = cr.check_claim(claim, model)
    assert not result.ok
    X, y, failing = (result.counterexample[each] for each in ("X", "y", "model"))
    assert not claim(X, y, cr.solve(failing, X, y))
    assert X.size <= 30


def test_a_failure_that_needs_an_exact_tie_says_so(monkeypatch):
    monkeypatch.setattr("convexreg.checks.claim._FITS", 60)
    monkeypatch.setattr("convexreg.checks.claim._TRIES", 25)
    result = cr.check_claim(lambda X, y, fit: fit.unique is not False, cr.lasso())
    assert "exact tie" in result.diagnosis


def test_a_counterexample_is_made_of_small_whole_numbers():
    found = cr.check_claim(signs_of_least_squares, cr.lasso()).counterexample
    assert found["X"].shape == (3, 2)
    assert set(np.r_[found["X"].ravel(), found["y"]]) <= set(range(-9, 10))


def test_only_the_strength_varies_on_data_of_ones_own():
    rng = np.random.default_rng(0)
    Q, y = np.linalg.qr(centred(rng.normal(size=(9, 3))))[0], rng.normal(size=9)

    def thresholded(X, y, fit):
        c = X.T @ y
        return np.allclose(fit.coef, (c - np.clip(c, -fit.lam / 2, fit.lam / 2)) / 1.5)

    assert cr.check_claim(thresholded, cr.elastic_net(l2=0.5), problems=[(Q, y)])
    assert not cr.check_claim(thresholded, cr.elastic_net(l2=0.6), problems=[(Q, y)])


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        (lambda X, y, fit: None, "returned NoneType"),
        (lambda X, y, fit: fit.predict(X) > 0, "np.all"),
        (lambda X, y: True, "raised TypeError"),
        ("true", "claim must be"),
    ],
)
def test_a_broken_claim_gets_no_verdict(claim, words):
    with pytest.raises(ValueError, match=words):
        cr.check_claim(claim, cr.lasso())


@pytest.mark.parametrize("loss", [cr.losses.Cox(), cr.losses.Multinomial()], ids=repr)
def test_a_counterexample_keeps_the_kind_of_its_responses(loss, monkeypatch):
    monkeypatch.setattr("convexreg.checks.claim._TRIES", 8)
    result = cr.check_claim(lambda X, y, fit: not fit.coef.any(), cr.lasso(loss=loss))
    X, y, model = (result.counterexample[each] for each in ("X", "y", "model"))
    assert cr.solve(model, X, y).coef.any()
    assert "tie" not in result.diagnosis
