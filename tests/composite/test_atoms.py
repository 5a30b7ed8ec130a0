"""Every atom meets the same contract, and a fault planted in any one operation breaks it.

Each check ties two operations together, so none repeats the arithmetic that it tests.
"""

import copy
import importlib
import inspect
import pkgutil

import numpy as np
import pytest

from convexreg import atoms, losses
from convexreg.atoms.base import Atom

CLASSES = {
    name: kind
    for package in (losses, atoms)  # a loss may keep its atom in its own file
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + ".")
    for name, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
    if kind.__module__ == module.name
}
a = type("Atoms", (), CLASSES)
BLOCKS = 24


def combination(*summands):
    return a.Combination(tuple(a.Summand.of(*each) for each in summands))


BERHU_TAIL = a.OneVariable(
    a.PositivePower(2), (combination((a.Absolute(),), (a.Linear(), 1, 0, -1)),)
)
EXAMPLES = {
    "absolute": (a.Absolute(), 1),
    "square": (a.Square(), 1),
    "linear": (a.Linear(), 1),
    "interval": (a.Interval(-0.5, 2.0), 1),
    "half line": (a.Interval(high=0.0), 1),
    "pinball": (a.Pinball(-0.3, 0.7), 1),
    "hinge": (a.Pinball(), 1),
    "dead zone": (a.DeadZone(0.4), 1),
    "huber": (a.Huber(0.7), 1),
    "reverse huber": (a.ReverseHuber(0.6), 1),
    "power 1.3": (a.Power(1.3), 1),
    "power 4": (a.Power(4.0), 1),
    "positive power": (a.PositivePower(1.5), 1),
    "root": (a.FallingPower(0.4), 1),
    "inverse": (a.FallingPower(-2.0), 1),
    "log": (a.NegativeLog(), 1),
    "entropy": (a.Entropy(), 1),
    "exp": (a.Exponential(), 1),
    "x exp": (a.TimesExponential(), 1),
    "softplus": (a.Softplus(), 1),
    "two powers": (combination((a.Absolute(), 0.5), (a.Power(1.5), 2.0, -0.7)), 1),
    "own numbers": (
        combination((a.Absolute(), 1, 1, np.linspace(-1, 1, BLOCKS)), (a.Huber(1.0), 2)),
        1,
    ),
    "berhu tail": (BERHU_TAIL, 1),
    "barrier": (
        a.OneVariable(a.NegativeLog(), (combination((a.Absolute(), -1), (a.Linear(), 1, 0, 2)),)),
        1,
    ),
    "envelope": (a.OneVariable(a.Maximum(), (a.Absolute(), a.Square())), 1),
    "squared 1-norm": (a.Composition(a.Square(), a.Total.of(a.Absolute(), 4)), 4),
    "exp of length": (a.Composition(a.Exponential(), a.Euclidean()), 3),
    "outside a ball": (a.Composition(combination((a.Pinball(), 1, 1, -1)), a.Euclidean()), 3),
    "euclidean": (a.Euclidean(), 3),
    "max norm": (a.MaxNorm(), 4),
    "maximum": (a.Maximum(), 4),
    "sorted sum": (a.SortedSum((2.0, 1.0, 1.0, 0.0, -0.5)), 5),
    "slope": (a.SortedL1((2.0, 1.0, 1.0, 0.3, 0.0)), 5),
    "log sum exp": (a.LogSumExp(), 4),
    "3-norm": (a.PNorm(3.0), 4),
    "1.4-norm": (a.PNorm(1.4), 4),
    "half mean": (a.PowerMean(0.5), 3),
    "harmonic": (a.PowerMean(-1.0), 3),
    "geometric": (a.GeometricMean((0.5, 0.3, 0.2)), 3),
    "square over linear": (a.SquareOverLinear(), 3),
    "relative entropy": (a.RelativeEntropy(), 2),
    "nuclear": (a.Spectral(a.Total.of(a.Absolute(), 2), (2, 3)), 6),
    "largest singular": (a.Spectral(a.MaxNorm(), (3, 2)), 6),
    "largest eigenvalue": (a.Eigenvalues(a.Maximum()), 9),
    "log det": (a.Eigenvalues(a.NegativeLog()), 4),
    "semidefinite": (a.Semidefinite(), 9),
    "total": (a.Total([a.Part(a.Square(), np.r_[2.0], 1), a.Part(a.MaxNorm(), np.r_[1.0], 2)]), 3),
    "latent groups": (a.LatentGroups(((0, 1), (1, 2, 3), (3, 0)), (1.0, 1.5, 0.8)), 4),
    "log cosh": (a.LogCoshAtom(), 1),
    "pseudo-Huber": (a.PseudoHuber(0.7), 1),
    "deviance": (a.DevianceAtom(np.arange(BLOCKS)[:, None] % 4 + 1.0), 1),
    "poisson": (a.PoissonAtom(np.arange(BLOCKS)[:, None] % 4 + 1.0), 1),
    "domain": (a.Domain(a.Entropy()), 1),
    "cone": (a.Epigraph(a.Euclidean()), 3),
}


def dot(u, v):
    return np.sum(u * v, axis=1)


def draw(width, seed=0):
    rng = np.random.default_rng(seed)
    v = rng.standard_normal((BLOCKS, width)) * np.geomspace(0.2, 4, BLOCKS)[:, None]
    return v, 10 ** rng.uniform(-1, 0.4, (BLOCKS, 1))


def check_prox_is_optimal(atom, width):
    """z = (v − u)/t must be a slope of the value at u: no other point lies under its plane."""
    v, t = draw(width)
    u, rng = atom.prox(v, t), np.random.default_rng(1)
    level, z = atom.value(u), (v - u) / t
    assert np.isfinite(level).all()
    for reach in np.repeat([1.0, 1e-2, 1e-4], 4):
        step = reach * rng.standard_normal(v.shape)
        for other in (u + step, u - step, atom.prox(v + step, t), u * (1 + step[:, :1])):
            assert np.all(atom.value(other) >= level + dot(z, other - u) - 1e-11)


def check_subgradient(atom, width):
    """A step of t along a subgradient at u is undone by the prox."""
    v, t = draw(width, seed=2)
    u = atom.prox(v, t)
    slope = atom.subgradient(u)
    usable = np.all(np.abs(slope) < 1e6, axis=1, keepdims=True)
    assert usable.sum() > BLOCKS / 2
    np.testing.assert_allclose(
        atom.prox(u + t * np.where(usable, slope, (v - u) / t), t), u, atol=1e-7
    )


def check_conjugate(atom, width):
    """Fenchel and Young: f(u) + f*(z) = uᵀz where z is a slope at u, and never less."""
    v, t = draw(width, seed=3)
    u = atom.prox(v, t)
    z, inside = (v - u) / t, atom.split(*draw(width, seed=4))[1]
    if np.isnan(atom.conjugate(z)).all():
        return
    # z may have been rounded off the edge of the domain, and then a nearby slope stands in.
    nearby = [z, atom.split(v, t)[1], z + 1e-11 * (inside.mean(axis=0) - z), z * (1 - 1e-12)]
    found = np.fmin.reduce([atom.conjugate(each) for each in nearby])
    met = np.isclose(found, dot(u, z) - atom.value(u), rtol=1e-8, atol=1e-8)
    assert np.all(met | np.isinf(found))
    assert met.mean() > 0.7
    # Moving far along a direction that is no slope finds a point that beats any finite claim.
    for far in (1.003 * z, 3 * v):
        witness = atom.prox(1e6 * far, np.full(t.shape, 1e6))
        worth = dot(witness, far) - atom.value(witness)
        assert not np.any(atom.conjugate(far) < worth - 1e-6 * (1 + np.abs(worth)))


def check_dual_norm(atom, width):
    """It is the least step at which the prox is 0."""
    z, _ = draw(width, seed=5)
    size = atom.dual_norm(z)[:, None]
    known = ((size > 0) & (size < np.inf))[:, 0]
    step = np.where(known[:, None], size, 1.0)
    assert not atom.prox(z, step * (1 + 1e-9))[known].any()
    assert atom.prox(z, step * (1 - 1e-6))[known | np.isinf(size[:, 0])].any(axis=1).all()


def check_derivatives(atom, width):
    v, t = draw(width, seed=6)
    h = 1e-6 * np.random.default_rng(7).standard_normal(v.shape)
    moved = (atom.prox(v + h, t) - atom.prox(v - h, t)) / 2
    np.testing.assert_allclose(atom.prox_jacobian(v, t).times(h), moved, atol=2e-10)
    if atom.smooth:
        turned = (atom.subgradient(v + h) - atom.subgradient(v - h)) / 2
        np.testing.assert_allclose(atom.curvature(v).times(h), turned, rtol=1e-4, atol=1e-11)


def check_traits(atom, width):
    v, _ = draw(width, seed=8)
    values, flips = atom.value(v), np.random.default_rng(9).choice([-1, 1], v.shape)
    assert not np.isnan(values).any()
    assert width == 1 or not atom.separable
    if atom.norm:
        np.testing.assert_allclose(atom.value(3 * v), 3 * np.abs(values))
    if atom.definite:
        assert values.min() > 0
        assert not atom.value(0 * v).any()
    if atom.exponent:
        np.testing.assert_allclose(values, np.abs(v[:, 0]) ** atom.exponent)
    if atom.indicator:
        assert set(values) <= {0, np.inf}
    if (folded := atom.of_magnitudes()) is not None:
        np.testing.assert_allclose(folded.value(v * flips), atom.value(np.abs(v)))
    np.testing.assert_allclose(atom.for_blocks(np.r_[5, 2]).value(v[[5, 2]]), values[[5, 2]])


CHECKS = [
    check_prox_is_optimal,
    check_subgradient,
    check_conjugate,
    check_dual_norm,
    check_derivatives,
    check_traits,
]


def test_every_atom_has_an_example():
    kinds = {kind for kind in CLASSES.values() if issubclass(kind, Atom)} - {
        Atom,
        a.Scalar,
        a.Opaque,
        a.PartialLikelihood,  # it has no prox, and is tested with the Cox loss
    }
    assert kinds == {type(atom) for atom, _ in EXAMPLES.values()}


@pytest.mark.parametrize("name", EXAMPLES)
def test_contract(name):
    for check in CHECKS:
        check(*EXAMPLES[name])


@pytest.mark.parametrize("name", EXAMPLES)
def test_prox_at_extreme_steps(name):
    atom, width = EXAMPLES[name]
    v, t = draw(width)[0], np.geomspace(1e-30, 1e30, BLOCKS)[:, None]
    u = atom.prox(v, t)
    assert np.isfinite(u).all()
    stays = (t[:, 0] < 1e-20) & np.isfinite(atom.value(v))
    np.testing.assert_allclose(u[stays], v[stays], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", ["geometric", "square over linear", "relative entropy"])
def test_a_step_for_each_entry(name):
    atom, width = EXAMPLES[name]
    v, _ = draw(width)
    rng = np.random.default_rng(1)
    t = atom.allowed_steps(10 ** rng.uniform(-1, 1, v.shape))
    u, h = atom.prox(v, t), 1e-6 * rng.standard_normal(v.shape)
    inside = np.all(np.abs(u) > 1e-6, axis=1)
    np.testing.assert_allclose(((v - u) / t)[inside], atom.subgradient(u)[inside], atol=1e-9)
    moved = (atom.prox(v + h, t) - atom.prox(v - h, t)) / 2
    expected = np.sqrt(t) * atom.prox_jacobian(v, t).times(h / np.sqrt(t))
    np.testing.assert_allclose(expected, moved, atol=2e-10)


FAULTS = {
    "value": lambda right: lambda v: right(1.01 * v + 0.01) * 1.01,
    "subgradient": lambda right: lambda v: right(v) + 0.01,
    "prox": lambda right: lambda v, t: right(v + 0.01, 1.01 * t),
    "conjugate": lambda right: lambda z: right(z / 1.01) + 0.001,
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_planted_fault_breaks_the_contract(name):
    atom, width = EXAMPLES[name]
    for operation, spoil in FAULTS.items():
        if np.isnan(atom.conjugate(draw(width)[0])).all() and operation == "conjugate":
            continue
        faulty = copy.copy(atom)
        vars(faulty)[operation] = spoil(getattr(atom, operation))
        first = {"subgradient": 1, "conjugate": 2}.get(operation, 0)
        with pytest.raises(AssertionError):  # noqa: PT012
            for check in CHECKS[first:] + CHECKS[:first]:
                check(faulty, width)
