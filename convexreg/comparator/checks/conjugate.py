"""`check_conjugate`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import arguments
from convexreg.arrays import Array
from convexreg.comparator.checks import probing
from convexreg.comparator.checks.accurate import optimize
from convexreg.comparator.checks.calls import Fault, brief, call, numbers
from convexreg.comparator.checks.shapes import far_scales
from convexreg.comparator.diagnosis.laws import simplest
from convexreg.engine.compiled import Compiled, value_of
from convexreg.errors import ConvergenceError
from convexreg.penalties.base import Penalty
from convexreg.results.check import Check

TOLERANCE = 1e-5
EDGE = 1e-3  # how far inside or outside the domain a point must lie for its side to count
_RADII = (1e3, 1e1, 1e6, 1e9)


class _Probe(NamedTuple):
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
                if error <= 1e-4 * scale:
                    found.append(np.where(np.abs(point - w) > 1e-9 * scale, point - w, 0) / t)
        return found

    @functools.cached_property
    def centre(self) -> Array:
        """A point well inside the domain, even where that is a cone or lies in a subspace."""
        least = min((float(np.abs(z).max()) for z in self.slopes if z.any()), default=1.0)
        shrunk = [z * least / max(np.abs(z).max(), least) for z in self.slopes]
        mean = np.mean(shrunk or [np.zeros(self.p)], axis=0)
        return np.where(np.abs(mean) > 1e-6 * least, mean, 0.0)

    def at(self, z: Array) -> tuple[float, float]:
        """P*(z), and how far from it a right answer may be."""
        self._z.value = z
        scale = 1e-3 * np.abs(z).max()
        value, gap = optimize(self._free, scale, efforts=[0])
        if self._free.hint == "unbounded":
            return np.inf, 0.0
        if not gap <= 1e-8 * max(abs(value), scale):
            value, gap = optimize(self._free, scale)
        terms = float(np.abs(z) @ np.abs(value_of(self.w)))
        size = max(abs(value), min(terms, 10 * abs(value)), 0.01)
        return (value, TOLERANCE * size + 2 * gap) if gap <= 1e-6 * size else (np.nan, 0.0)

    def plateau(self, z: Array) -> float | None:
        """The supremum over a box, if a far larger box adds nothing to it."""
        near, far = (self._within(z, radius * max([1, *self.landmarks])) for radius in (1e2, 1e3))
        return near if abs(near - far) <= TOLERANCE * np.abs(z).max() else None

    def _within(self, z: Array, radius: float) -> float:
        self._z.value, self._radius.value = z, radius
        reached, gap = optimize(self._boxed)
        return reached - gap

    def exceeds(self, z: Array, value: float, radii: Sequence[float] = _RADII) -> bool:
        """A solver's "unbounded" is no evidence, but a w that earns more than the value is."""
        return any(self._within(z, r) > value + 1e-7 * r * np.abs(z).max() for r in radii)


def check_conjugate(f: Callable, penalty: Penalty) -> Check:
    """Whether `f(z)` is P*(z) = sup zᵀw − P(w). Outside its domain f must return infinity."""
    arguments.function("f", f, "lambda z: z @ z / 4")
    if not probing.check_penalty(penalty)._convex:
        raise ValueError(
            f"check_conjugate needs a convex penalty, got {penalty}, whose conjugate is 0 at z = 0 "
            "and infinite elsewhere. Use check_prox for it."
        )
    examination = _Examination(f, penalty)
    try:
        probes = [examination.probe(z) for z in examination.points()]
    except Fault as fault:
        return fault.verdict({"z": examination.latest}, f"at z={brief(examination.latest)}")
    judged = sum(not np.isnan(probe.true) for probe in probes)
    # A conjugate's domain includes its edge, and floats hold these points exactly.
    edge = [p for p in probes if p.on_edge and p.true < np.inf and not (p.z % 0.25).any()]
    if failures := [probe for probe in probes if probe.wrong]:
        shown, words = examination.simplest(failures), examination.explain(probes, failures)
    elif len(edge) >= 3 and all(probe.yours == np.inf for probe in edge):
        shown = min(edge, key=lambda probe: len(probe.z))
        words = "the edge of the domain is left out, as by < in place of ≤"
    elif judged < len(probes) / 2:
        raise ConvergenceError(
            f"The conjugate of {penalty} could be found at only {judged} of {len(probes)} points, "
            "so f cannot be judged. Do the penalty's constraints contradict each other?"
        )
    else:
        outside = sum(probe.true == np.inf for probe in probes)
        return Check(ok=True, diagnosis=f"correct at {judged} points, {outside} of them infinite.")
    true = shown.true if abs(shown.true) > shown.slack else 0.0
    return Check(
        ok=False,
        diagnosis=f"wrong: {words}. At z={brief(shown.z)}: "
        f"yours {brief(shown.yours)}, true {brief(true)}.",
        counterexample={"z": shown.z, "yours": shown.yours, "true": true},
    )


class _Examination:
    def __init__(self, f: Callable, penalty: Penalty) -> None:
        self.f, self.lengths = f, probing.probe_lengths(penalty)[:3]
        self.at = functools.cache(functools.partial(_Conjugate, penalty))

    def yours(self, z: Array) -> float:
        self.latest = z
        return float(numbers(call(self.f, z), "the result", (), infinite=True))

    def probe(self, z: Array) -> _Probe:
        known, yours = self.at(len(z)), self.yours(z)
        true, slack = known.at(z)
        if true == np.inf and abs(yours) < np.inf:
            # Where the domain has no interior, the solver may lose it to rounding.
            if (level := known.plateau(z)) is not None:
                return _Probe(z, yours, level, 10 * TOLERANCE * max(abs(level), np.abs(z).max()))
            inward = known.at(z - EDGE * (z - known.centre))[0]
            return _Probe(z, yours, true, slack, inward < np.inf or not known.exceeds(z, yours))
        if true < np.inf and yours == np.inf:
            value, doubt = known.at(outward := z + EDGE * (z - known.centre))
            inside = value < np.inf and not known.exceeds(outward, value + doubt, _RADII[:2])
            return _Probe(z, yours, true, slack, not inside)
        return _Probe(z, yours, true, slack)

    def points(self) -> Iterator[Array]:
        rng = np.random.default_rng(0)
        for p in self.lengths:
            known = self.at(p)
            yield from probing.round_vectors(rng, p, 24 // len(self.lengths))
            for k, slope in enumerate(known.slopes):
                far = (0.3, 0.7, 1.5, 4.0)[k % 4]
                stretches = (
                    (0.98, 1.02, far) if p == self.lengths[0] else ((0.98, 1.02, far)[k % 3],)
                )
                yield from (_level(known.centre + by * (slope - known.centre)) for by in stretches)
        known = self.at(first := self.lengths[0])
        size = np.median([np.abs(z).max() for z in known.slopes] or [1.0]) or 1.0
        unit = 2.0 ** np.round(np.log2(size) - 1)
        for direction in (unit * np.eye(first)[-1], *(slope / 2 for slope in known.slopes[:1])):
            yield from map(_level, probing.bends(self._bounded, np.zeros(first), direction))

    def _bounded(self, z: Array) -> Array:
        return np.clip(self.yours(z), -1e100, 1e100)

    def simplest(self, failures: Sequence[_Probe]) -> _Probe:
        z = min(failures, key=lambda probe: (bool((probe.z % 0.25).any()), len(probe.z))).z
        free = len(self.lengths) > 2
        return self.probe(probing.simplified(z, lambda u: self.probe(u).wrong, free))

    def explain(self, probes: Sequence[_Probe], failures: Sequence[_Probe]) -> str:
        with contextlib.suppress(Fault):
            for words, mended in self._guesses(probes, failures):
                mends = any(probe.accepts(mended(probe.z)) for probe in failures)
                if mends and all(
                    p.accepts(mended(p.z)) or _is_on_edge(mended, p.z) for p in probes
                ):
                    return words
        kinds = {
            "it is finite where the conjugate is infinite": lambda p: p.true == np.inf,
            "it is infinite where the conjugate is finite": lambda p: p.yours == np.inf,
            "it is too large": lambda p: p.yours > p.true,
            "it is too small": lambda p: p.yours < p.true,
        }
        kind = next(
            (words for words, holds in kinds.items() if all(map(holds, failures))), "it fails"
        )
        return f"{kind} at {len(failures)} of {len(probes)} points, and no explanation was found"

    def _guesses(
        self, probes: Sequence[_Probe], failures: Sequence[_Probe]
    ) -> Iterator[tuple[str, Callable[[Array], float]]]:
        """Slips, each with the change to f that would undo it."""
        f = self.yours
        yield "the sign is flipped", lambda z: -f(z)
        yield "the sign of z is flipped", lambda z: f(-z)
        yield "it is wrong for negative z only", lambda z: f(np.abs(z))
        if (most := max(probe.yours for probe in probes)) < np.inf and most >= 1e6:
            yield f"{most:g} stands in for np.inf", lambda z: np.inf if f(z) == most else f(z)
        finite = [probe for probe in failures if np.isfinite([probe.yours, probe.true]).all()]
        clear = max(finite, key=lambda probe: abs(probe.true), default=None)
        if clear is not None:
            shift = _short(clear.yours - clear.true)
            yield f"it is off by the constant {shift:.4g}", lambda z: f(z) - shift
            each = _short(shift / len(clear.z))
            yield f"it is off by {each:.4g} for each entry", lambda z: f(z) - each * len(z)
            if abs(clear.true) > clear.slack and clear.yours:
                times = _short(clear.yours / clear.true)
                yield f"it is {times:.4g} times the conjugate", lambda z: f(z) / times
        for k in map(_short, filter(np.isfinite, self._stretches(probes))):
            yield f"it is the conjugate of {k:.4g}·P", functools.partial(_unscaled, f, k, k)
            yield f"it is the conjugate at z/{k:.4g}", functools.partial(_unscaled, f, k, 1.0)

    def _stretches(self, probes: Sequence[_Probe]) -> Iterator[float]:
        """Factors on z at which f would match: on the edge of the domain, or in value."""
        if slopes := self.at(self.lengths[0]).slopes:
            yield probing.crossing(lambda k: self.yours(k * slopes[0]) == np.inf)
        if rising := [probe for probe in probes if 100 * probe.slack < probe.true < np.inf]:
            z, _, true, *_ = max(rising, key=lambda probe: probe.true)
            yield probing.crossing(lambda k: self.yours(k * z) / k > true)
            yield probing.crossing(lambda k: self.yours(k * z) > true)


def _level(z: Array) -> Array:
    """A penalty that is linear in a common shift of w fixes Σz, which is made exact here."""
    total, grain = np.round(z.sum()), 2.0 ** (np.frexp(np.abs(z).max())[1] - 30)
    if abs(z.sum() - total) > 1e-5 * np.abs(z).max():
        return z
    exact = np.round(z / grain) * grain
    exact[np.argmax(exact)] += total - exact.sum()
    return exact


def _is_on_edge(f: Callable[[Array], float], z: Array) -> bool:
    return (f(z * (1 - EDGE)) < np.inf) != (f(z * (1 + EDGE)) < np.inf)


def _unscaled(f: Callable[[Array], float], inside: float, outside: float, z: Array) -> float:
    return f(inside * z) / outside


def _short(value: float) -> float:
    return simplest(value * (1 - TOLERANCE), value * (1 + TOLERANCE))
