"""Labels 0 and 1, −1 and 1, or booleans give one fit, whatever is built from them."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from support import regression

import convexreg as cr
from convexreg.losses import Hinge, Logistic
from convexreg.penalties import L1

X, _ = regression(60, 3)
LABELS = X @ [1, -1, 0.3] + 2 * np.random.default_rng(7).normal(size=60) > 0
BUILT = cr.FromData(lambda X, y: Logistic())


class ByCovariance(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.scale_ = y @ X / len(y)
        return self

    def transform(self, X):
        return X * self.scale_


def by_covariance(X, y):
    return L1(1 / abs(y @ X))


MODELS = {
    "pilot": cr.adaptive_lasso(lam=0.1, loss=Logistic(), pilot=cr.ridge()),
    "penalty": cr.Penalized(cr.FromData(by_covariance), 9, loss=Hinge(), l2=1),
    "built loss": cr.Penalized(cr.FromData(by_covariance), 9, loss=BUILT),
    "constraints": cr.ridge(
        loss=Logistic(), constraints=cr.FromData(lambda X, y: lambda w: [w <= y.mean() / 2])
    ),
    "basis": cr.ridge(loss=Logistic(), basis=ByCovariance()),
    "basis and built loss": cr.ridge(loss=BUILT, basis=ByCovariance()),
    "svc": cr.svc(C=1, basis=ByCovariance()),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_coding_does_not_matter(model):
    signed, plain = (cr.solve(model, X, y).coef for y in (2 * LABELS - 1, LABELS))
    assert plain.any()
    np.testing.assert_allclose(signed, plain, atol=1e-8)


def test_the_default_pilot_has_the_loss_of_the_model():
    pilot = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, LABELS)
    by_hand = cr.Penalized(L1(1 / abs(pilot.coef_[0])), loss=Logistic())
    ours = cr.solve(cr.adaptive_lasso(loss=Logistic()), X, 2 * LABELS - 1)
    np.testing.assert_allclose(ours.coef, cr.solve(by_hand, X, LABELS).coef, atol=1e-6)


def test_a_pilot_with_no_best_fit_is_named():
    with pytest.raises(ValueError, match=r"pilot=cr.ridge.*separa"):
        cr.solve(cr.adaptive_lasso(loss=Logistic()), X, X[:, 0] > 0)
