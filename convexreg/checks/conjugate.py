"""`check_conjugate`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks import probing
from convexreg.checks.calls import Fault, brief, call, constant_of, numbers
from convexreg.checks.diagnosis.of_functions import FunctionSamples, Sample
from convexreg.checks.diagnosis.search import simplest
from convexreg.checks.probing import far_scales, optimize
from convexreg.checks.subjects import checked
from convexreg.conic.compiled import Compiled, value_of
from convexreg.core.arrays import Array
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.check import Check
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty

_CONJUGATE_TOL = 1e-5  # relative; our own solves are good to a tenth of it
EDGE = 1e-3  # how far inside or outside the domain a point must lie for its side to count
STAND_IN = 1e6  # a value this large, given at many points, is meant as infinity
_RADII = (1e3, 1e1, 1e6, 1e9)  # of the boxes in which a w that earns more is looked for
_SLOPE_ERROR = 1e-4  # of a prox, relative to v, past which it gives no usable subgradient
_LEAST_COMPARED = 3  # finite values that must have matched before f is called correct
_SOLVED = 1e-8  # a relative gap at which the first, quick solve is enough
_USABLE = _CONJUGATE_TOL / 10  # and one past which a solve cannot judge f
_RAYS = 40  # new directions in which a slip must hold too
_GAIN = 1e-7  # of |z|·|w|: a w that earns this much more does so beyond the solver's error


class _ConjugateProbe(NamedTuple):
    z: Array
    yours: float
    true: float  # NaN where it could not be decided
    slack: float
    on_edge: bool = False  # of the domain, where rounding decides between finite and infinite

    def accepts(self, value: float) -> bool:
        if np.isnan(self.true) or (self.on_edge and np.isinf([value, self.true]).any()):
            return True
        return value == self.true or abs(value - self.true) <= self.slack

    @property
    def excused(self) -> bool:
        return bool(np.isnan(self.true)) or self.on_edge

    @property
    def wrong(self) -> bool:
        return not self.accepts(self.yours)


class _Conjugate(probing.Expression):
    def __init__(self, penalty: Penalty, p: int) -> None:
        super().__init__(penalty, p)
        self._z, self._radius = cp.Parameter(p), cp.Parameter(nonneg=True)
        objective = cp.Maximize(self._z @ self.w - self.expression)
        box = [self.w <= self._radius, -self.w <= self._radius]
        self._free = Compiled(cp.Problem(objective, self.constraints))
        self._boxed = Compiled(cp.Problem(objective, self.constraints + box))

    @functools.cached_property
    def slopes(self) -> list[Array]:
        """Subgradients of P. They lie in the domain of P*, and for a norm on its edge."""
        rng, found = np.random.default_rng(self.p), []
        for scale in (1.0, 3.0, 0.3, 8.0, *far_scales(self.landmarks)):
            v = scale * rng.standard_normal(self.p)
            t = probing.balanced_step(self.value, v) / 4
            for point in (v, -v):
                w, error = self.prox(point, t)
                if error <= _SLOPE_ERROR * scale:
                    moved = np.abs(point - w) > probing.SOLVE_ERROR * scale
                    found.append(np.where(moved, point - w, 0) / t)
        return found

    @functools.cached_property
    def centre(self) -> Array:
        """A mean of subgradients, so inside the domain even where that lies in a plane."""
        if not self.slopes:
            return np.zeros(self.p)
        sizes = np.abs(self.slopes).max(axis=1)
        least = min(sizes[sizes > 0], default=1.0)  # the weights keep a far slope from deciding
        return np.average(self.slopes, axis=0, weights=least / np.maximum(sizes, least))

    def at(self, z: Array) -> tuple[float, float]:
        """P*(z), and how far from it a right answer may be."""
        self._z.value = z
        scale = 1e-3 * np.abs(z).max()
        value, gap = optimize(self._free, scale, efforts=[0])
        if self._free.hint == "unbounded":
            return np.inf, 0.0
        if not gap <= _SOLVED * max(abs(value), scale):
            value, gap = optimize(self._free, scale)
        terms = float(np.abs(z) @ np.abs(value_of(self.w)))
        size = max(abs(value), min(terms, 10 * abs(value)), 0.01)
        return (value, _CONJUGATE_TOL * size + 2 * gap) if gap <= _USABLE * size else (np.nan, 0.0)

    def plateau(self, z: Array) -> float | None:
        """The supremum over a box, if a far larger box adds nothing to it."""
        near, far = (self._within(z, radius * max([1, *self.landmarks])) for radius in (1e2, 1e3))
        return near if abs(near - far) <= _CONJUGATE_TOL * np.abs(z).max() else None

    def _within(self, z: Array, radius: float) -> float:
        self._z.value, self._radius.value = z, radius
        reached, gap = optimize(self._boxed)
        return reached - gap

    def exceeds(self, z: Array, value: float, radii: Sequence[float] = _RADII) -> bool:
        """A solver's "unbounded" is no evidence, but a w that earns more than the value is."""
        return any(self._within(z, r) > value + _GAIN * r * np.abs(z).max() for r in radii)


def check_conjugate(f: Any, penalty: Penalty | Loss) -> Check:
    """Test whether `f(z)` is P*(z), the largest zᵀw − P(w) over all w, and return a `Check`.

    f: must return infinity where that has no upper limit. It may be written for one number, or be
        a SymPy expression in z: then its values on the entries are added up.
    penalty: P. It may also be a loss: then P is its sum over the residuals, and z has an entry for
        each of them. A loss such as `Hinge` is of the predictions, at y = 1; write `f(z, y)` to be
        given others.
    """
    return checked(_check, f, penalty, "z")


def _check(f: Callable, penalty: Penalty, search: bool) -> Check:
    if not penalty.convex:
        raise ValueError(
            f"check_conjugate needs a convex penalty, got {penalty}. Its conjugate is that of the "
            "largest convex function below it, and says little about it. Use check_prox for it."
        )
    check = _ConjugateCheck(f, penalty)
    try:
        probes = _without_stand_ins(list(check.probes()))
    except Fault as fault:
        return fault.verdict({"z": check.latest}, f"at z={brief(check.latest)}")
    judged = sum(not probe.excused for probe in probes)
    compared = sum(np.isfinite([probe.yours, probe.true]).all() for probe in probes)
    # A conjugate's domain includes its edge, and floats hold these points exactly.
    edge = [p for p in probes if p.on_edge and p.true < np.inf and not (p.z % 0.25).any()]
    if failures := [probe for probe in probes if probe.wrong]:
        search = search and constant_of([probe.yours for probe in probes]) is None
        shown, found = (
            check.simplest(failures),
            check.explain(probes) if search else None,
        )
    elif len(edge) >= 3 and all(probe.yours == np.inf for probe in edge):
        shown = min(edge, key=lambda probe: len(probe.z))
        found = "the edge of the domain is left out, as by < in place of ≤", ""
    elif judged < len(probes) / 2 or compared < _LEAST_COMPARED:
        raise ConvergenceError(
            f"The conjugate of {penalty} could be found at only {judged} of {len(probes)} points, "
            f"{compared} of them in its domain, so f cannot be judged. Do the penalty's "
            "constraints contradict each other?"
        )
    else:
        outside = sum(probe.true == probe.yours == np.inf for probe in probes)
        beyond = f", {outside} of them outside the domain, where it is infinite" * bool(outside)
        return Check(ok=True, diagnosis=f"correct at {judged} points{beyond}.")
    true = shown.true if abs(shown.true) > shown.slack else 0.0
    words, formulas = found or (_unexplained(probes, failures), "")
    return Check(
        ok=False,
        diagnosis=f"wrong: {words}. At z={brief(shown.z)}: "
        f"yours {brief(shown.yours)}, true {brief(true)}.{formulas}",
        explained=bool(found),
        counterexample={"z": shown.z, "yours": shown.yours, "true": true},
    )


class _ConjugateCheck:
    def __init__(self, f: Callable, penalty: Penalty) -> None:
        self.f, self.penalty, self.lengths = f, penalty, probing.probe_lengths(penalty)[:3]
        self.at = functools.cache(functools.partial(_Conjugate, penalty))

    def yours(self, z: Array) -> float:
        self.latest = z
        return float(numbers(call(self.f, z), "the result", (), infinite=True))

    def probe(self, z: Array) -> _ConjugateProbe:
        known, yours = self.at(len(z)), self.yours(z)
        true, slack = known.at(z)
        if true == np.inf and abs(yours) < np.inf:
            # Where the domain has no interior, the solver may lose it to rounding.
            if (level := known.plateau(z)) is not None:
                return _ConjugateProbe(
                    z, yours, level, 10 * _CONJUGATE_TOL * max(abs(level), np.abs(z).max())
                )
            inward = known.at(z - EDGE * (z - known.centre))[0]
            return _ConjugateProbe(
                z, yours, true, slack, inward < np.inf or not known.exceeds(z, yours)
            )
        if true < np.inf and yours == np.inf:
            value, doubt = known.at(outward := z + EDGE * (z - known.centre))
            inside = value < np.inf and not known.exceeds(outward, value + doubt, _RADII[:2])
            return _ConjugateProbe(z, yours, true, slack, not inside)
        return _ConjugateProbe(z, yours, true, slack)

    def near(self, z: Array, inside: bool = False) -> _ConjugateProbe:
        """Rounding may have taken z off the domain's plane, so f may pick among its neighbours.

        At a point that is known to be `inside` the domain, nothing else excuses infinity.
        """
        finite = next((near for near in _roundings(z) if self.yours(near) < np.inf), None)
        if finite is not None or not inside:
            return self.probe(_level(z) if finite is None else finite)
        known = self.at(len(z))
        true, slack = known.at(z)
        if not true < np.inf:  # the solver has lost the plane to rounding
            true, slack = np.nan if (level := known.plateau(z)) is None else level, 0.0
        return _ConjugateProbe(z, np.inf, true, slack)

    def probes(self) -> Iterator[_ConjugateProbe]:
        rng = np.random.default_rng(0)
        for p in self.lengths:
            known = self.at(p)
            yield from map(self.probe, probing.round_vectors(rng, p, 24 // len(self.lengths)))
            for k, slope in enumerate(known.slopes):
                stretches = (0.98, 1.02, (0.3, 0.7, 1.5, 4.0)[k % 4])
                for by in stretches if p == self.lengths[0] else [stretches[k % 3]]:
                    yield self.near(known.centre + by * (slope - known.centre), inside=by < 1)
        yield from map(self.near, self._near_the_domain())

    def _near_the_domain(self) -> Iterator[Array]:
        """Just off any plane that holds the domain, and where f itself bends or jumps."""
        known = self.at(first := self.lengths[0])
        size = np.median([np.abs(z).max() for z in known.slopes] or [1.0]) or 1.0
        unit = 2.0 ** np.round(np.log2(size) - 1)
        step = unit / 8 * np.eye(first)
        yield from (known.centre + by for by in (step[0], -step[-1], step[0] - step[-1]))
        for direction in (unit * np.eye(first)[-1], *(slope / 2 for slope in known.slopes[:1])):
            yield from probing.kinks_along(self._bounded, np.zeros(first), direction)

    def _bounded(self, z: Array) -> Array:
        return np.clip(self.yours(z), -1e100, 1e100)

    def simplest(self, failures: Sequence[_ConjugateProbe]) -> _ConjugateProbe:
        shown = min(failures, key=lambda probe: (bool((probe.z % 0.25).any()), len(probe.z)))
        free = len(self.lengths) > 2
        simpler = self.probe(probing.simplified(shown.z, lambda u: self.probe(u).wrong, free))
        return simpler if simpler.wrong else shown

    def explain(self, probes: Sequence[_ConjugateProbe]) -> tuple[str, str] | None:
        """The slip in words, and the formulas that show it."""
        usable = [probe for probe in probes if not probe.excused]
        usable.sort(key=lambda probe: (not probe.wrong, *probing.plainness(probe.z)))
        with contextlib.suppress(Fault):
            points = (z for z in self._fresh(usable) if not _is_on_edge(self.yours, z))
            if not (yours := [_sample(z, self.yours(z)) for z in points]):
                return None
            true = [_sample(probe.z, probe.true, probe.slack) for probe in usable]
            evidence = FunctionSamples(
                self.penalty, self.at(self.lengths[0]).landmarks, yours, true
            )
            guess = next(
                (words for words, mended in self._guesses(probes) if _mends(mended, probes)), None
            )
            slip = evidence.slip_in_conjugate(None if guess else lambda z: self.at(len(z)).at(z)[0])
            return (slip.words, slip.formulas) if slip else (guess, "") if guess else None
        return None

    def _fresh(self, probes: Sequence[_ConjugateProbe]) -> Iterator[Array]:
        """The probes, points in new directions, and both sides of f's own edge along those."""
        yield from (probe.z for probe in probes)
        rng = np.random.default_rng(1)
        for probe in probes[:_RAYS]:
            yield (z := (np.abs(probe.z).max() or 1.0) * rng.standard_normal(len(probe.z)))
            edge = probing.crossing(lambda k: self.yours(k * z) == np.inf)
            yield from (by * edge * z for by in (0.5, 1 - 3 * EDGE, 1 + 3 * EDGE) if edge < np.inf)

    def _guesses(
        self, probes: Sequence[_ConjugateProbe]
    ) -> Iterator[tuple[str, Callable[[Array], float]]]:
        """Slips that no search by small steps finds, each with the change to f that undoes it."""
        f = self.yours
        if (most := max(probe.yours for probe in probes)) < np.inf and most >= STAND_IN:
            yield f"{most:g} stands in for np.inf", lambda z: np.inf if f(z) == most else f(z)
        if slopes := self.at(self.lengths[0]).slopes:
            edge = probing.crossing(lambda k: f(k * slopes[0]) == np.inf)
            if np.isfinite(edge):
                k = simplest(edge * (1 - _CONJUGATE_TOL), edge * (1 + _CONJUGATE_TOL))
                yield f"it is the conjugate of {k:.4g}·P", lambda z: f(k * z) / k


def _sample(z: Array, value: float, slack: float = 0.0) -> Sample:
    size = max(abs(value), 0.01) if np.isfinite(value) else 1.0
    return Sample({"z": z}, value, 2 * max(slack, _CONJUGATE_TOL * size))


def _mends(mended: Callable[[Array], float], probes: Sequence[_ConjugateProbe]) -> bool:
    helps = any(probe.wrong and probe.accepts(mended(probe.z)) for probe in probes)
    return helps and all(p.accepts(mended(p.z)) or _is_on_edge(mended, p.z) for p in probes)


def _unexplained(probes: Sequence[_ConjugateProbe], failures: Sequence[_ConjugateProbe]) -> str:
    if (constant := constant_of([probe.yours for probe in probes])) == np.inf:
        return "it is infinite everywhere, even in the domain (allow for rounding in an ==)"
    if constant is not None:
        return f"it returns {brief(constant)} whatever it is given"
    kinds = {
        "it is finite where the conjugate is infinite": lambda p: p.true == np.inf,
        "it is infinite where the conjugate is finite": lambda p: p.yours == np.inf,
        "it is too large": lambda p: p.yours > p.true,
        "it is too small": lambda p: p.yours < p.true,
    }
    kind = next((words for words, holds in kinds.items() if all(map(holds, failures))), "it fails")
    return f"{kind} at {len(failures)} of {len(probes)} points, and no explanation was found"


def _without_stand_ins(probes: list[_ConjugateProbe]) -> list[_ConjugateProbe]:
    """No w can be found that earns more than 1e300, which must not excuse it."""
    most = max(probe.yours for probe in probes)
    alike = {probe.z.tobytes() for probe in probes if probe.yours == most and probe.true == np.inf}
    if not (STAND_IN <= most < np.inf and len(alike) >= _LEAST_COMPARED):
        return probes
    return [p._replace(on_edge=False) if p.z.tobytes() in alike else p for p in probes]


def _roundings(z: Array) -> Iterator[Array]:
    """z, and z to about ten digits in binary and in decimal, where equal entries become equal."""
    yield from (_level(z), z)
    size = np.abs(z).max() or 1.0
    grain = 2.0 ** (np.frexp(size)[1] - 34)
    yield _level(np.round(z / grain) * grain)
    yield z.round(10 - int(np.ceil(np.log10(size))))


def _level(z: Array) -> Array:
    """A penalty that is linear in a common shift of w fixes Σz, which is made exact here."""
    total, grain = np.round(z.sum()), 2.0 ** (np.frexp(np.abs(z).max())[1] - 30)
    if abs(z.sum() - total) > _CONJUGATE_TOL * np.abs(z).max():
        return z
    exact = np.round(z / grain) * grain
    exact[np.argmax(exact)] += total - exact.sum()
    return exact


def _is_on_edge(f: Callable[[Array], float], z: Array) -> bool:
    return (f(z * (1 - EDGE)) < np.inf) != (f(z * (1 + EDGE)) < np.inf)
