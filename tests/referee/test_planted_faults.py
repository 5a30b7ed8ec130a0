"""Each fault breaks one piece of the library, and `compare` must not say "agree, independent".

To add one, give FAULTS a row: a case of CASES, a name as `plant` takes it, and a function
that takes the original and returns the broken one.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from planting import afterwards, as_for, declared, doubled, fields, given, plant, result, times
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from support import regression

import convexreg as cr

X, y = regression(16, 2)
U = np.tile([1.0, 3.0, 0.5, 2.0], 4)
RBF, CUBIC = cr.RBFKernel(0.2), cr.PolynomialKernel(3, gamma=0.1)
SQUARES = cr.PolynomialBasis(2)
RIDGE, SUBSET = ["clarabel", "closed_form"], ["branch_and_bound", "enumeration"]
MARGIN, LOCAL = ["primal", "smo"], ["elimination", "closed_form"]


class Case(NamedTuple):
    model: Any
    methods: list[str]
    X: Any = X
    y: Any = y
    u: Any = U

    def compare(self):
        return cr.compare(self.model, self.X, self.y, methods=self.methods, sample_weight=self.u)


def svr(**options):
    return Case(cr.svr(0.2, C=2, **options), MARGIN)


CASES = {
    "ridge": Case(cr.ridge(lam=2, basis=SQUARES), RIDGE),
    "subset": Case(cr.bridge(0, s=3, basis=SQUARES), SUBSET),
    "svr": svr(basis=SQUARES),
    "local": Case(cr.local(bandwidth=9, degree=0, basis=SQUARES), LOCAL),
    "span": Case(cr.local(span=0.7), LOCAL),
    "bumps": Case(cr.ridge(basis=cr.RadialBasis(X[:4], 2)), RIDGE),
    "k-means": Case(cr.ridge(basis=cr.RadialBasis(3, 2)), RIDGE),
    "function": Case(cr.ridge(basis=np.sin), RIDGE),
    "scaler": Case(cr.ridge(basis=StandardScaler()), RIDGE),
    "splines": Case(cr.ridge(basis=SplineTransformer(3)), RIDGE, u=1.0 * (U > 0.5)),
    "sparse": Case(cr.ridge(), RIDGE, X=sparse.csr_array(X)),
    "table": Case(cr.ridge(), RIDGE, X=pd.DataFrame(X), y=pd.Series(y)),
    "rbf": svr(kernel=RBF),
    "svc": Case(cr.svc(C=0.3, basis=SQUARES), MARGIN, y=y > np.roll(y, 1)),
    "nu": Case(cr.svr(nu=0.4, C=2, kernel=RBF), MARGIN),
    "kernel ridge": Case(cr.ridge(kernel=0.1 * CUBIC * RBF, basis=SQUARES), RIDGE),
    "kernel budget": Case(cr.ridge(s=5, kernel=CUBIC), RIDGE),
    "rbf budget": Case(cr.ridge(s=5, kernel=RBF), RIDGE),
    "sparse rbf": svr(kernel=RBF)._replace(X=sparse.csr_array(X)),
    "cubic": svr(kernel=CUBIC),
    "sum": svr(kernel=RBF + 0.5 * CUBIC + cr.LinearKernel()),
    "explicit sum": svr(kernel=0.5 * CUBIC + cr.LinearKernel()),
    "product": svr(kernel=RBF * CUBIC),
    "kernel function": svr(kernel=lambda A, B: RBF(A, B)),
    "matrix": svr(kernel="precomputed")._replace(X=RBF(X, X), u=U * (U > 0.5)),
}


def without_first_column(matrix):
    return matrix * (np.arange(matrix.shape[1]) > 0)


def without_the_last_feature(expanded):
    fewer = replace(expanded.data, X=expanded.data.X[:, :-1], names=None)
    return expanded if expanded.basis is None else replace(expanded, data=fewer)


def hide_a_column(space):
    space.features = without_first_column(space.features)


def raise_the_caps(self):
    self.caps, self.least, self.most = 2 * self.caps, 2 * self.least, 2 * self.most


def double_the_allowance(self):
    self.nu, self.allowance = 2 * self.nu, 2 * self.allowance


def halve_y(self):
    self.y = self.y / 2


def without_weights(original):
    return lambda self, rows, sample_weight: original(self, rows)


AT_DOUBLE_THE_LEVEL = given(-1, lambda form: form.at(2 * form.level))
IN_EVERY_FAMILY = {
    "weights dropped": ("check_data", fields(weights=lambda u: None)),
    "weights squared": ("check_data", fields(weights=np.square)),
    "weights read as ones": ("Dataset.u", lambda _: property(lambda d: np.ones(d.rows))),
    "y centred": ("check_data", fields(y=lambda y: y - y.mean())),
    "X rounded to single precision": ("check_data", fields(X=lambda X: 1.0 * np.float32(X))),
    "features doubled": ("PolynomialBasis.__call__", times(2)),
    "a feature zeroed": ("PolynomialBasis.__call__", result(without_first_column)),
    "a product left out": ("expand", result(without_the_last_feature)),
    "weights lost in the basis": ("expand", given(1, lambda d: replace(d, weights=None))),
    "new rows expanded wrongly": ("Inputs.features", times(1.001)),
}
FAULTS = {
    f"{case}: {name}": (case, *fault)
    for case in ("ridge", "subset", "svr", "local", "kernel ridge")
    for name, fault in IN_EVERY_FAMILY.items()
} | {
    "n counts rows": ("span", "Dataset.n", lambda _: property(lambda d: d.rows)),
    "local rows lose their weights": ("span", "Dataset.take", fields(weights=lambda u: None)),
    "svr rows lose their weights": ("matrix", "Dataset.take", fields(weights=lambda u: None)),
    "sparse X halved": ("sparse", "check_matrix", result(lambda got: (got[0] / 2, got[1]))),
    "a table shifted": ("table", "check_data", fields(X=lambda X: X + 1e-3)),
    "predictions 1% high": ("ridge", "Solution.predict_features", times(1.01)),
    "bumps too wide": ("bumps", "RadialBasis.__call__", declared(width=2.002)),
    "centres moved": ("bumps", "RadialBasis.__call__", declared(centers=X[1:5])),
    "k-means without weights": ("k-means", "KMeans.fit", without_weights),
    "a centre too few": ("k-means", "KMeans.fit", given(0, lambda k: k.set_params(n_clusters=2))),
    "a function's features halved": (
        "function",
        "expand",
        fields(data=lambda d: replace(d, X=d.X / 2)),
    ),
    "a scaler without weights": ("scaler", "fit_transformer", given(3, lambda u: None)),
    "splines doubled": ("splines", "fit_transformer", result(lambda got: (got[0], 2 * got[1]))),
    "γ doubled in a sum": ("sum", "RBFKernel.*", declared(gamma=0.4)),
    "γ 0.1% high": ("rbf", "RBFKernel.*", declared(gamma=0.2002)),
    "sparse distances doubled": ("sparse rbf", "RBFKernel.*", declared(gamma=0.4)),
    "coef0 lost": ("sum", "PolynomialKernel.*", declared(coef0=0)),
    "xᵀz doubled": (
        "sum",
        "LinearKernel.*",
        as_for(lambda _: cr.PolynomialKernel(1, gamma=2, coef0=0)),
    ),
    "a factor lost": ("sum", "ScaledKernel.*", declared(factor=1)),
    "a sum loses a term": ("sum", "KernelSum.*", as_for(lambda both: both.first)),
    "a product added": ("product", "KernelProduct.*", as_for(lambda _: RBF + CUBIC)),
    "monomials at the wrong γ": ("cubic", "PolynomialKernel.*", declared(gamma=1)),
    "a factor without its root": ("explicit sum", "ScaledKernel.*", declared(factor=0.25)),
    "a kernel function doubled": ("kernel function", "FunctionKernel.*", as_for(lambda _: 2 * RBF)),
    "a kernel matrix doubled": ("matrix", "spaces:entries", times(2)),
    "a kernel's predictions doubled": ("rbf", "KernelExpansion.__call__", times(2)),
    "centring hides a column": ("svr", "ExplicitSpace.__init__", afterwards(hide_a_column)),
    "caps of 2C": ("rbf", "Tube.__init__", afterwards(raise_the_caps)),
    "labels swapped": ("svc", "refusals:as_signs", times(-1)),
    "the classifier's caps": ("svc", "Tube.__init__", afterwards(raise_the_caps)),
    "the soft primal at 2C": ("svc", "soft_svc", doubled(2)),
    "the primal at 2ν": ("nu", "nu_svr", doubled(2)),
    "an allowance of 2Cnν": ("nu", "ElasticTube.__init__", afterwards(double_the_allowance)),
    "SMO at 2ν": ("nu", "smo_within", doubled(0)),
    "ridge's γ doubled": ("kernel ridge", "RBFKernel.*", declared(gamma=0.4)),
    "ridge's problem at 2λ": ("kernel ridge", "formulations:ridge", doubled(4)),
    "ridge's problem at 2s": ("kernel budget", "ridge_budget", doubled(4)),
    "the closed form at 2λ": ("kernel ridge", "from_matrix", AT_DOUBLE_THE_LEVEL),
    "the closed form at 2s": ("rbf budget", "from_matrix", AT_DOUBLE_THE_LEVEL),
    "the closed form on monomials at 2s": (
        "kernel budget",
        "ByClosedForm.penalty_at",
        times(0.5),
    ),
    "ridge's y halved": ("kernel ridge", "RidgeGap.__init__", afterwards(halve_y)),
    "ridge loses a monomial": (
        "kernel budget",
        "ExplicitSpace.__init__",
        afterwards(hide_a_column),
    ),
    "the judge's bandwidth": ("local", "local.models:gaussian", result(np.square)),
    "the judge's tricube": ("span", "local.models:tricube", result(np.square)),
    "the smoother's kernel": (
        "local",
        "Smoother.__init__",
        given(1, lambda model: model.replace(bandwidth=6)),
    ),
    "the smoother's span": ("span", "smoother:neighbours", times(0.8)),
    "the reference's bandwidth": ("local", "local.reference:gaussian", result(np.square)),
    "the reference's tricube": ("span", "local.reference:tricube", result(np.sqrt)),
}


@functools.cache
def sound(case):
    return CASES[case].compare()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_not_called_independent_agreement(fault, monkeypatch):
    case, where, broken = FAULTS[fault]
    assert (sound(case).verdict, sound(case).independent) == ("agree", True), sound(case)
    plant(monkeypatch, where, broken)
    report = CASES[case].compare()
    assert (report.verdict, report.independent) != ("agree", True), report


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("function", "your basis function sin"),
        ("splines", "your basis SplineTransformer"),
        ("kernel function", "your kernel function <lambda>"),
    ],
)
def test_the_report_names_the_code_that_has_no_second_route(case, words):
    (shared,) = sound(case).shared
    assert words in shared
    assert f"shared by both sides: {shared}" in repr(sound(case))


@pytest.mark.parametrize("case", ["ridge", "subset", "k-means", "sum", "matrix", "span"])
def test_built_in_parts_share_nothing(case):
    assert sound(case).shared == ()


@pytest.mark.parametrize(
    "basis", [GaussianRandomProjection(2), make_pipeline(StandardScaler())], ids=repr
)
def test_features_that_cannot_be_made_again_are_not_independent(basis):
    report = Case(cr.ridge(basis=basis), RIDGE).compare()
    assert (report.verdict, report.independent) == ("agree", False)
    assert "a second time gives other ones" in report.shared[0]
    assert "not independent" in repr(report)
