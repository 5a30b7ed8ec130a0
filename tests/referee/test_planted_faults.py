"""Each fault breaks one piece of the library, and `compare` must not say "agree, independent".

To add one, give FAULTS a row: a case of CASES, the owner of a function, its name, and a function
that takes the original and returns the broken one.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from support import regression

import convexreg as cr
from convexreg.comparator import verbs
from convexreg.core import bases, data, transformers
from convexreg.core.results.solution import Inputs, Solution
from convexreg.families.local import reference as local_reference
from convexreg.families.local import smoother, weights
from convexreg.families.margin import fits, kernel_algebra, kernels, refusals, spaces, tube
from convexreg.families.margin.reference import smo
from convexreg.families.ridge import reference as ridge_reference
from convexreg.families.ridge import route
from convexreg.families.ridge.certificate import RidgeGap
from convexreg.formulations import margin as slides
from convexreg.solving import family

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
    "sparse rbf": svr(kernel=RBF)._replace(X=sparse.csr_array(X)),
    "cubic": svr(kernel=CUBIC),
    "sum": svr(kernel=RBF + 0.5 * CUBIC + cr.LinearKernel()),
    "explicit sum": svr(kernel=0.5 * CUBIC + cr.LinearKernel()),
    "product": svr(kernel=RBF * CUBIC),
    "kernel function": svr(kernel=lambda A, B: RBF(A, B)),
    "matrix": svr(kernel="precomputed")._replace(X=RBF(X, X), u=U * (U > 0.5)),
}


def result(change):
    """A fault in what a function returns."""
    return lambda original: lambda *args, **options: change(original(*args, **options))


def times(factor):
    return result(lambda value: factor * value)


def fields(**changes):
    """A fault in some fields of the dataclass that a function returns."""
    return result(lambda old: replace(old, **{k: f(getattr(old, k)) for k, f in changes.items()}))


def declared(**changes):
    """A method that runs as if its object had other arguments."""
    return lambda original: lambda self, *args: original(self.replace(**changes), *args)


def afterwards(change):
    """An `__init__` that leaves its object in a wrong state."""

    def plant(original):
        def broken(self, *args):
            original(self, *args)
            change(self)

        return broken

    return plant


def with_double(position):
    """A function that takes one of its arguments twice over."""

    def plant(original):
        return lambda *args: original(*args[:position], 2 * args[position], *args[position + 1 :])

    return plant


def at_double_the_level(original):
    return lambda *args: original(*args[:-1], args[-1].at(2 * args[-1].level))


def without_first_column(matrix):
    return matrix * (np.arange(matrix.shape[1]) > 0)


def unweighted(original):
    return lambda owner, rows: original(owner, replace(rows, weights=None))


def hide_a_column(space):
    space.features = without_first_column(space.features)


def raise_the_caps(self):
    self.caps, self.least, self.most = 2 * self.caps, 2 * self.least, 2 * self.most


def double_the_allowance(self):
    self.nu, self.allowance = 2 * self.nu, 2 * self.allowance


def halve_y(self):
    self.y = self.y / 2


IN_EVERY_FAMILY = {
    "weights dropped": (verbs, "check_data", fields(weights=lambda u: None)),
    "weights squared": (verbs, "check_data", fields(weights=np.square)),
    "weights read as ones": (data.Dataset, "u", lambda _: property(lambda d: np.ones(d.rows))),
    "y centred": (verbs, "check_data", fields(y=lambda y: y - y.mean())),
    "X rounded to single precision": (verbs, "check_data", fields(X=lambda X: 1.0 * np.float32(X))),
    "features doubled": (bases.PolynomialBasis, "__call__", times(2)),
    "a feature zeroed": (bases.PolynomialBasis, "__call__", result(without_first_column)),
    "a product left out": (bases.PolynomialBasis, "_factors", result(lambda all_: all_[:-1])),
    "weights lost in the basis": (family, "expand", unweighted),
    "new rows expanded wrongly": (Inputs, "features", times(1.001)),
}
FAULTS = {
    f"{case}: {name}": (case, *fault)
    for case in ("ridge", "subset", "svr", "local", "kernel ridge")
    for name, fault in IN_EVERY_FAMILY.items()
} | {
    "n counts rows": ("span", data.Dataset, "n", lambda _: property(lambda d: d.rows)),
    "local rows lose their weights": ("span", data.Dataset, "take", fields(weights=lambda u: None)),
    "svr rows lose their weights": ("matrix", data.Dataset, "take", fields(weights=lambda u: None)),
    "sparse X halved": ("sparse", data, "check_matrix", result(lambda got: (got[0] / 2, got[1]))),
    "a table shifted": ("table", data, "_as_floats", result(lambda rows: rows + 1e-3)),
    "predictions 1% high": ("ridge", Solution, "predict_features", times(1.01)),
    "bumps too wide": ("bumps", bases.RadialBasis, "__call__", declared(width=2.002)),
    "centres moved": ("bumps", bases.RadialBasis, "_placed", declared(centers=X[1:5])),
    "k-means without weights": ("k-means", bases.RadialBasis, "_placed", unweighted),
    "a centre too few": ("k-means", bases.RadialBasis, "_placed", declared(centers=2)),
    "a function's features halved": (
        "function",
        bases,
        "_checked_features",
        result(lambda got: (got[0] / 2, got[1])),
    ),
    "a scaler without weights": ("scaler", transformers, "_with_weights", lambda _: lambda t, u: t),
    "splines doubled": ("splines", transformers, "_fit_transform", times(2)),
    "γ doubled in a sum": ("sum", kernels.RBFKernel, "_between", declared(gamma=0.4)),
    "γ 0.1% high": ("rbf", kernels.RBFKernel, "_dense_exponents", times(1.001)),
    "sparse distances doubled": ("sparse rbf", kernels, "_sparse_distances", times(2)),
    "coef0 lost": ("sum", kernels.PolynomialKernel, "_between", declared(coef0=0)),
    "xᵀz doubled": ("sum", kernels.LinearKernel, "_between", times(2)),
    "a factor lost": ("sum", kernel_algebra.ScaledKernel, "_between", declared(factor=1)),
    "a sum averaged": ("sum", kernel_algebra.KernelSum, "_between", times(0.5)),
    "a product added": (
        "product",
        kernel_algebra.KernelProduct,
        "_between",
        lambda _: kernel_algebra.KernelSum._between,
    ),
    "monomials at the wrong γ": ("cubic", kernels.PolynomialKernel, "_features", declared(gamma=1)),
    "a factor without its root": (
        "explicit sum",
        kernel_algebra.ScaledKernel,
        "_features",
        declared(factor=0.25),
    ),
    "a kernel function doubled": (
        "kernel function",
        kernel_algebra.FunctionKernel,
        "_between",
        times(2),
    ),
    "a kernel matrix doubled": ("matrix", spaces, "entries", times(2)),
    "a kernel's predictions doubled": ("rbf", fits, "entries", times(2)),
    "centring hides a column": ("svr", spaces.ExplicitSpace, "__init__", afterwards(hide_a_column)),
    "caps of 2C": ("rbf", tube.Tube, "__init__", afterwards(raise_the_caps)),
    "labels swapped": ("svc", refusals, "as_signs", times(-1)),
    "the classifier's caps": ("svc", tube.Tube, "__init__", afterwards(raise_the_caps)),
    "the soft primal at 2C": ("svc", slides, "soft_svc", with_double(2)),
    "the primal at 2ν": ("nu", slides, "nu_svr", with_double(2)),
    "an allowance of 2Cnν": ("nu", tube.ElasticTube, "__init__", afterwards(double_the_allowance)),
    "SMO at 2ν": ("nu", smo, "smo_within", with_double(0)),
    "ridge's γ doubled": ("kernel ridge", kernels.RBFKernel, "_between", declared(gamma=0.4)),
    "ridge's problem at 2λ": ("kernel ridge", route, "penalized_kernel_ridge", with_double(2)),
    "ridge's problem at 2s": ("kernel budget", route, "constrained_kernel_ridge", with_double(2)),
    "the closed form at 2λ": ("kernel ridge", ridge_reference, "from_matrix", at_double_the_level),
    "the closed form at 2s": (
        "kernel budget",
        ridge_reference,
        "from_features",
        at_double_the_level,
    ),
    "ridge's y halved": ("kernel ridge", RidgeGap, "__init__", afterwards(halve_y)),
    "ridge loses a monomial": (
        "kernel budget",
        spaces.ExplicitSpace,
        "__init__",
        afterwards(hide_a_column),
    ),
    "the judge's bandwidth": ("local", weights, "gaussian", result(np.square)),
    "the judge's tricube": ("span", weights, "tricube", result(np.square)),
    "the smoother's kernel": ("local", smoother.Smoother, "_log_kernel", times(2)),
    "the smoother's span": ("span", smoother, "neighbours", times(0.8)),
    "the reference's bandwidth": ("local", local_reference, "gaussian", result(np.square)),
    "the reference's tricube": ("span", local_reference, "tricube", result(np.sqrt)),
}


@functools.cache
def sound(case):
    return CASES[case].compare()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_not_called_independent_agreement(fault, monkeypatch):
    case, owner, name, plant = FAULTS[fault]
    assert (sound(case).verdict, sound(case).independent) == ("agree", True), sound(case)
    monkeypatch.setattr(owner, name, plant(getattr(owner, name)))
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
