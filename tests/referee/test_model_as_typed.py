"""A fault in how a model is declared reaches every method alike, and `compare` must still see it.

Each case is a function, so that its model is declared after the fault is planted.
"""

import functools
import itertools
import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from planting import afterwards, doubled, fields, given, plant, result
from support import regression

import convexreg as cr
from convexreg import losses, penalties

X, y = regression(24, 4)
TABLE, U = pd.DataFrame(X, columns=list("abcd")), np.tile([1.0, 3.0, 0.0, 2.0], 6)
PRODUCTS = [*"abcd", "a^2", "a b", "a c", "a d", "b^2", "b c", "b d", "c^2", "c d", "d^2"]
GROUPS = {"d": "near", "a": "far", "c": "far", "b": "near"}


def fused(w, gamma):
    return cp.norm1(w) + gamma * cp.norm1(cp.diff(w))


def split(w):
    """A penalty with a variable of its own."""
    v = cp.Variable(w.size)
    return cp.norm1(v) + cp.norm2(w - v), [v <= 0.5]


def capped(w):
    return [w <= cp.Parameter(value=1.0)]


def by_spread(X, y, power):
    return penalties.L1(X.std(axis=0) ** power)


def with_slack(w):
    t = cp.Variable(w.size)
    return [cp.abs(w) <= t, cp.sum(t) <= 2]


MODELS = {
    "lasso": lambda: cr.lasso(lam=20),
    "budget": lambda: cr.lasso(s=2),
    "ridge": lambda: cr.ridge(lam=20),
    "net": lambda: cr.elastic_net(lam=0.5, alpha=0.3),
    "naive net": lambda: cr.elastic_net(l1=5, l2=3).replace(lam=20),
    "bridge": lambda: cr.bridge(1.2345, s=2),
    "root": lambda: cr.bridge(0.5, s=2),
    "subset": lambda: cr.bridge(0, s=2),
    "scad": lambda: cr.scad(lam=0.6, a=4),
    "mcp": lambda: cr.mcp(lam=0.6),
    "sides": lambda: cr.lasso(lam=1, constraints=lambda w: [w >= -1, cp.sum(w) <= 0.5]),
    "own slack": lambda: cr.least_squares(constraints=with_slack),
    "parameter": lambda: cr.least_squares(constraints=capped),
    "rounded power": lambda: cr.Penalized(cr.Penalty(lambda w: cp.pnorm(w, 1.0004)), 20),
    "third form": lambda: cr.ResidualConstrained(penalties.L1(), 60),
    "dantzig": lambda: cr.dantzig(lam=20),
    "adaptive": lambda: cr.adaptive_lasso(lam=10, gamma=2),
    "sparse pilot": lambda: cr.adaptive_lasso(s=2, pilot=cr.lasso(lam=20)),
    "from data": lambda: cr.Penalized(cr.FromData(by_spread, parameters={"power": 1}), 9),
    "loss from data": lambda: cr.ridge(loss=cr.FromData(lambda X, y: losses.Huber(y.std() / 9))),
    "weights": lambda: cr.Penalized(penalties.L1({"c": 9, "a": 1, "d": np.inf, "b": 3}), 5),
    "groups": lambda: cr.Penalized(penalties.GroupLasso(GROUPS, {"far": 1, "near": 3}), 20),
    "labels": lambda: cr.Penalized(penalties.GroupLasso([0, 0, 1, 1]), 20),
    "overlap": lambda: cr.Constrained(penalties.OverlappingGroupLasso([[0, 1], [1, 2, 3]]), 2),
    "matrix": lambda: cr.Penalized(penalties.Tikhonov(TABLE[list("cadb")][:3]), 2),
    "sum": lambda: cr.Penalized(sum([3 * penalties.L1(), penalties.MaxNorm() / 2]), 5),
    "declared": lambda: cr.Penalized(2 * cr.Penalty(fused, parameters={"gamma": 1})).replace(
        gamma=3
    ),
    "switched": lambda: cr.ridge(lam=3).replace(penalty=cr.Penalty(split)).replace(s=2),
    "own variable": lambda: cr.Penalized(cr.Penalty(split), 20, l2=2),
    "huber": lambda: cr.lasso(lam=3, loss=losses.Huber(0.5), intercept=False),
    "quantile": lambda: cr.ridge(loss=losses.Quantile(0.2)),
    "mean": lambda: cr.ridge(lam=0.1, loss=lambda r: cp.abs(r) / r.size),
    "products": lambda: cr.Penalized(
        penalties.L1(dict(zip(reversed(PRODUCTS), range(1, 15), strict=True))),
        5,
        basis=cr.PolynomialBasis(2),
    ),
    "svr": lambda: cr.svr(0.2, C=0.05, kernel=2 * cr.RBFKernel(0.1) + cr.LinearKernel()),
    "nu": lambda: cr.svr(0.2, C=1).replace(nu=0.4),
    "kernel ridge": lambda: cr.ridge(s=3, kernel=cr.PolynomialKernel(2, gamma=0.1)),
    "local": lambda: cr.local(bandwidth=6, degree=0, basis=cr.RadialBasis(TABLE[:2], 4)),
}


def compare(model, table=TABLE, target=y):
    return cr.compare(model, table, target, methods=["cvxpy", "reference"], sample_weight=U)


def stored(**changes):
    """An `__init__` that stores some arguments wrongly."""
    return afterwards(lambda it: vars(it).update({k: f(vars(it)[k]) for k, f in changes.items()}))


def keyword(name, change):
    def fault(original):
        return lambda *args, **k: original(*args, **k | {name: change(k[name])} if name in k else k)

    return fault


def half(value):
    return value / 2


def sides(change):
    """An `__init__` after which the side constraints are `change(those typed, w)`."""
    return stored(constraints=lambda typed: lambda w: change(typed(w) if typed else [], w))


def parameters_times(factor):
    """They are changed while the copies are made, and then put back."""

    def fault(original):
        def broken(self, roots):
            found = [(p, p.value) for root in roots for p in root.parameters()]
            for parameter, value in found:
                parameter.value = factor * value
            copies = original(self, roots)
            for parameter, value in found:
                parameter.value = value
            return copies

        return broken

    return fault


FAULTS = {
    "λ halved": ("lasso", "Penalized.__init__", given(2, half)),
    "the last constraint dropped": ("sides", "Penalized.__init__", sides(lambda c, w: c[:-1])),
    "adaptive weights with γ/2": ("adaptive", "Adaptive.__init__", stored(gamma=half)),
    "group labels shifted": ("labels", "GroupLasso.__init__", given(1, lambda g: np.roll(g, 1))),
    "a parameter doubled": ("parameter", "Argument.copies", parameters_times(2)),
    "a parameter halved": ("parameter", "Argument.copies", parameters_times(0.5)),
    "a constraint added": ("sides", "Penalized.__init__", sides(lambda c, w: [*c, w[0] <= 1])),
    "a first constraint": ("ridge", "Penalized.__init__", sides(lambda c, w: [w >= 0])),
    "a slack constraint lost": ("own slack", "Penalized.__init__", sides(lambda c, w: c[:1])),
    "a smaller budget": ("budget", "Constrained.__init__", given(2, half)),
    "a larger budget": ("overlap", "ConstrainedForm.__init__", doubled(1)),
    "a smaller subset": ("subset", "Constrained.__init__", given(2, half)),
    "a subset's limit": (
        "subset",
        "ConstrainedForm.limit",
        lambda _: property(lambda s: s.level / 2),
    ),
    "a root's limit": ("root", "ConstrainedForm.limit", lambda _: property(lambda s: s.level / 2)),
    "features misnamed": (
        "products",
        "expand",
        fields(data=lambda d: replace(d, names=d.names[::-1])),
    ),
    "a smaller δ": ("third form", "ResidualConstrained.__init__", given(2, half)),
    "Dantzig's λ": ("dantzig", "dantzig.__init__", keyword("lam", half)),
    "the intercept lost": ("lasso", "Penalized.__init__", stored(intercept=lambda _: False)),
    "the intercept kept": ("huber", "Penalized.__init__", stored(intercept=lambda _: True)),
    "l2 halved": ("own variable", "Penalized.__init__", stored(l2=half)),
    "ridge on ½ RSS": ("net", "Squared.__init__", stored(scale=half)),
    "a mean summed": ("net", "Squared.__init__", stored(mean=lambda _: False)),
    "α mirrored": ("net", "ElasticNet.__init__", stored(alpha=lambda alpha: 1 - alpha)),
    "a smaller q": ("root", "ConcavePower.__init__", given(1, half)),
    "SCAD's a": ("scad", "scad.__init__", stored(a=lambda a: a + 1)),
    "MCP's λ": ("mcp", "mcp.__init__", keyword("lam", half)),
    "the pilot's λ": (
        "sparse pilot",
        "Adaptive.__init__",
        stored(pilot=lambda m: m.replace(lam=9)),
    ),
    "FromData on half the rows": ("from data", "FromData.rows_shown", result(lambda r: r[::2])),
    "FromData's loss": ("loss from data", "Huber.__init__", stored(delta=half)),
    "labels taken by position": ("weights", "positions", result(np.sort)),
    "groups' weights by position": ("groups", "positions", result(np.sort)),
    "a matrix's columns by position": ("matrix", "positions", result(np.sort)),
    "a factor squared": ("sum", "Scaled.__init__", given(2, lambda factor: factor**2)),
    "a factor lost": ("sum", "Penalty.__rmul__", lambda _: lambda self, factor: self),
    "a summand twice": ("sum", "penalties:Sum.__init__", given(2, lambda right: 2 * right)),
    "a parameter replaced wrongly": ("declared", "Regularized.replace", keyword("gamma", half)),
    "λ replaced wrongly": ("naive net", "Regularized.replace", keyword("lam", half)),
    "τ mirrored": ("quantile", "Quantile.__init__", stored(tau=lambda tau: 1 - tau)),
    "C halved": ("svr", "svr.__init__", stored(C=half)),
    "ε halved": ("svr", "svr.__init__", stored(epsilon=half)),
    "ν halved": ("nu", "svr.__init__", keyword("nu", lambda nu: nu and nu / 2)),
    "a kernel's γ": ("svr", "RBFKernel.__init__", stored(gamma=half)),
    "a kernel's factor": ("svr", "ScaledKernel.__init__", stored(factor=half)),
    "a kernel's coef0": ("kernel ridge", "PolynomialKernel.__init__", stored(coef0=half)),
    "the bandwidth": ("local", "Local.__init__", stored(bandwidth=half)),
    "a basis's width": ("local", "RadialBasis.__init__", stored(width=half)),
}


@functools.cache
def sound(case):
    return compare(MODELS[case]())


@pytest.mark.parametrize("case", MODELS)
def test_a_sound_model_is_checked_in_full(case):
    report = sound(case)
    unchecked = [what for what in report.shared if "the lower bound of" not in what]
    assert (report.verdict, report.independent, unchecked) == ("agree", True, []), report


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_model_is_a_disagreement(fault, monkeypatch):
    case, where, broken = FAULTS[fault]
    assert sound(case).verdict == "agree"
    plant(monkeypatch, where, broken)
    report = compare(MODELS[case]())
    assert report.verdict == "disagree", report
    assert any("The methods share a mistake" in reason for reason in report.reasons), report


@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_an_added_constraint_shows_in_any_units(unit, monkeypatch):
    def model():
        return cr.least_squares(constraints=lambda w: [w[1] >= -unit])

    assert compare(model(), target=unit * y).shared == ()
    plant(monkeypatch, "Penalized.__init__", sides(lambda c, w: [*c, w[0] <= unit]))
    assert "the least objective" in compare(model(), target=unit * y).reasons[0]


@pytest.mark.parametrize(
    "loss",
    [
        losses.Logistic(),
        losses.Hinge(),
        losses.Poisson(),
        losses.LogCosh(),
        losses.EpsilonInsensitive(0.1),
        losses.PredictionLoss(lambda eta, y: cp.exp(eta) - cp.multiply(y, eta)),
    ],
    ids=repr,
)
def test_every_kind_of_loss_is_checked_in_full(loss):
    report = compare(cr.lasso(lam=2, loss=loss), target=1.0 * (y > np.roll(y, 1)))
    assert (report.verdict, report.independent, report.shared) == ("agree", True, ())


def test_an_exact_fit_is_checked_in_full():
    wide = regression(8, 20)
    report = cr.compare(cr.ResidualConstrained(penalties.L1(), 0), *wide)
    assert (report.verdict, report.independent, report.shared) == ("agree", True, ())


def test_past_the_limit_of_the_second_solve_a_tightened_model_still_shows(monkeypatch):
    def on_tall_data():
        model = cr.lasso(constraints=lambda w: [w >= -9])
        return cr.compare(model, *regression(30_000, 4), methods=["cvxpy"])

    assert "too large" in on_tall_data().shared[0]
    plant(monkeypatch, "Penalized.__init__", sides(lambda c, w: [*c, w[0] <= 1]))
    assert "the least objective" in on_tall_data().reasons[0]


def test_a_huge_weight_raises_no_false_alarm():
    model = cr.Constrained(penalties.L1([1, 1, 1e25, 1]), 2)
    assert compare(model).verdict != "disagree"


def test_what_was_typed_outlasts_later_changes_and_pickling():
    weights = np.array([1.0, 2, 3, 4])
    model = cr.Penalized(penalties.L1(weights), 5)
    weights[:] = 9
    for lam in range(3000):
        model = model.replace(lam=lam / 100)
    report = compare(pickle.loads(pickle.dumps(model)))
    assert (report.verdict, report.independent, report.shared) == ("agree", True, ())


def test_the_users_cvxpy_objects_are_left_alone():
    t = cp.Variable(4)
    limit = cp.sum(t) <= 2
    report = compare(cr.least_squares(constraints=lambda w: [cp.abs(w) <= t, limit]))
    assert (report.verdict, report.shared) == ("agree", ())
    assert (t.value, limit.dual_value) == (None, None)


def test_what_cannot_be_done_again_is_listed_as_shared():
    count = itertools.count(1)
    changing = cr.FromData(lambda X, y, sample_weight: next(count) * penalties.L1())
    used_up = penalties.GroupLasso([j, j + 1] for j in (0, 2))
    for penalty, words in [(changing, "FromData"), (used_up, "GroupLasso")]:
        report = compare(cr.Penalized(penalty, 5))
        assert (report.verdict, report.independent) == ("agree", False)
        assert words in report.shared[0]
