"""`check_prox`."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks import probing
from convexreg.checks.calls import Fault, brief, call, constant_of, numbers, overflows
from convexreg.checks.diagnosis.of_functions import FunctionSamples, Sample, T
from convexreg.checks.diagnosis.search import Slip
from convexreg.checks.probing import far_scales
from convexreg.checks.subjects import checked
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array, rounded
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.check import Check
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty

_PROX_TOL = 1e-4  # relative to the largest entry of v
_LEAST_MOVED = 5  # probes at which the prox must plainly differ from v
_MOST_OVERFLOWS = 15  # probes, of about 110
_FARTHER = 1e3 ** np.arange(1, 7)  # factors on t and v that reach a faint penalty or a far knee
_FAINT = 2e-3  # a relative error that four printed digits would hardly show
_ASIDE = 1e-6  # relative: off a threshold, but well within the tolerance
_TIED = 1e-10  # two costs this close, relatively, differ by rounding


class _ProxProbe(NamedTuple):
    v: Array
    t: float
    yours: Array
    true: Array
    slack: float  # infinite where our own solve is of no use

    @property
    def off(self) -> Array:
        return np.abs(self.yours - self.true) > self.slack

    @property
    def wrong(self) -> bool:
        return bool(self.off.any())

    @property
    def clearly_wrong(self) -> bool:
        return self._replace(slack=10 * self.slack).wrong

    @property
    def moves(self) -> bool:
        """Whether a function that ignores the penalty would fail here."""
        return self._replace(yours=self.v).clearly_wrong


class _Concave:
    """A penalty that is not convex, at one length, with the exact prox of its pieces."""

    def __init__(self, penalty: Any, p: int) -> None:
        self.terms = penalty.at(p).with_prox(None)
        self.value, concave = self.terms.value, self.terms.concave
        self.landmarks = [] if concave is None else concave.knots(0).tolist()

    def prox(self, v: Array, t: float) -> tuple[Array, float]:
        return self.terms.prox(v, t), 0.0

    def cost(self, w: Array, v: Array, t: float) -> float:
        return np.sum((w - v) ** 2) / 2 + t * (self.value(w) - self.terms.least)


def check_prox(f: Any, penalty: Penalty | Loss) -> Check:
    """Test whether `f(v, t)` is the w that minimizes ½‖w − v‖² + tP(w), and return a `Check`.

    f: may be written for one number, or be a SymPy expression in v and t.
    penalty: P. Only its expression is used, not a prox that it was given. It may also be a loss:
        then P is its sum over the residuals, and v has an entry for each of them. A loss
        such as `Hinge` is of the predictions, at y = 1; write `f(v, t, y)` to be given others.

    >>> cr.check_prox(lambda v, t: v / (1 + 2 * t), cr.penalties.SquaredL2()).ok
    True
    """
    return checked(_check, f, penalty, "v, t")


def _check(f: Callable, penalty: Penalty, search: bool) -> Check:
    check = _ProxCheck(f, penalty)
    try:
        probes = [check.probe(v, t) for v, t in check.points()]
        probes += check.farther(probes)
    except Fault as fault:
        v, t = check.latest
        return fault.verdict({"v": v, "t": t}, f"at v={brief(v)}, t={t:g}")
    failures = [probe for probe in probes if probe.wrong]
    # A numerical prox is least accurate exactly at a threshold, where the probes gather.
    if len(failures) > len(probes) / 20 or any(probe.clearly_wrong for probe in failures):
        shown = check.simplest(failures)
        faint = np.abs(shown.yours - shown.true).max() < _FAINT * np.abs(shown.true).max()
        digits = 6 if faint or np.abs(shown.v).max() >= 1e4 else 4
        stub = _as_a_stub(probes)
        found = check.explain(probes) if search and not stub else None
        words = _in_words(found) if found else stub or check.locate(probes, failures)
        return Check(
            ok=False,
            diagnosis=f"wrong: {words}. At v={brief(shown.v, digits)}, t={shown.t:g}: "
            f"yours {brief(shown.yours, digits)}, true {brief(shown.true, digits)}."
            + (found.formulas if found else ""),
            explained=bool(found),
            counterexample={"v": shown.v, "t": shown.t, "yours": shown.yours, "true": shown.true},
        )
    judged = sum(probe.slack <= 0.01 * max(np.abs(probe.v).max(), 1) for probe in probes)
    if judged < 0.8 * len(probes):
        raise ConvergenceError(
            f"The prox of {penalty} could be solved at only {judged} of {len(probes)} points, so f "
            "cannot be judged. Do the penalty's constraints contradict each other?"
        )
    lost = f" It overflowed at {check.overflows} others." * bool(check.overflows)
    return Check(
        ok=True,
        diagnosis=f"correct at {judged} points, with zeros, ties and thresholds among them.{lost}",
    )


def _as_a_stub(probes: Sequence[_ProxProbe]) -> str | None:
    if (constant := constant_of([probe.yours for probe in probes])) is not None:
        return f"it returns {brief(constant)} whatever it is given"
    unchanged = all(np.array_equal(probe.yours, probe.v) for probe in probes)
    return "it returns v unchanged" if unchanged else None


def _in_words(slip: Slip) -> str:
    if (step := slip.only_changes(T)) == "1":
        return "t is missing"
    return slip.words + f", so it is the prox for {step}" * bool(step)


class _ProxCheck:
    def __init__(self, f: Callable, penalty: Penalty) -> None:
        self.f, self.penalty, self.lengths = f, penalty, probing.probe_lengths(penalty)
        self.at: Callable[[int], Any] = functools.cache(
            lambda p: probing.Expression(penalty, p) if penalty.convex else _Concave(penalty, p)
        )
        self.marks = self.at(self.lengths[0]).landmarks
        self.overflows = 0
        self.units = [1.0, *far_scales(self.marks)]

    def yours(self, v: Array, t: float) -> Array:
        self.latest = v, t
        return numbers(call(self.f, v, t), "the result", v.shape)

    def probe(self, v: Array, t: float) -> _ProxProbe:
        try:
            return self.graded(v, t, self.yours(v, t))
        except Fault:  # a right formula such as W(t·exp(v + t)) leaves the floats at extreme points
            if self.overflows >= _MOST_OVERFLOWS or not overflows(self.f, v, t):
                raise
            self.overflows += 1
            return _ProxProbe(v, t, v, v, np.inf)

    def graded(self, v: Array, t: float, yours: Array) -> _ProxProbe:
        known = self.at(len(v))
        true, error = known.prox(v, t)
        size = max(np.abs(v).max(), np.abs(true).max(), min(self.units) / 4)
        if isinstance(known, _Concave):  # at the threshold, both 0 and the other point are right
            with quietly():
                tied = known.cost(yours, v, t) <= known.cost(true, v, t) * (1 + _TIED)
            true = np.where(tied, yours, true)
        true = np.where(np.abs(true) > probing.SOLVE_ERROR * size, true, 0.0)
        return _ProxProbe(v, t, yours, true, _PROX_TOL * size + 2 * error)

    def points(self) -> Iterator[tuple[Array, float]]:
        rng, first = np.random.default_rng(0), self.lengths[0]
        step = functools.cache(
            lambda unit: probing.balanced_step(
                self.at(first).value, np.resize([unit, -unit / 2], first)
            )
        )
        usual = 1.0 if 1 / 4 <= step(1.0) <= 4 else step(1.0)
        for p in self.lengths:
            for k, v in enumerate(probing.round_vectors(rng, p, 40 // len(self.lengths))):
                yield v, usual * (1.0, 0.5, 2.0, 0.25)[k % 4]
        scales = [1.0, 3.0, 0.3, 10.0, 0.02, 300.0, *self.units[1:]]
        for k in range(42):
            p, scale = self.lengths[k % len(self.lengths)], scales[k % len(scales)]
            v = scale * rng.standard_normal(p)
            v = v if k % 7 < 5 else scale * rng.choice([-1, 1]) + v / 5  # crowded, to be pooled
            yield v, rounded(step(scale) * 10 ** rng.uniform(-1.3, 0.5), 2)
        # A clipped step, or a guard such as t + 1e-3, shows only at a t far from the usual.
        for scale, by in ((1.0, 2e-4), (0.01, 1e-5), (1.0, 1e3), (1e4, 4e3)):
            yield scale * np.resize([3.0, -2.0, 0.5, 1.0], first), rounded(usual * by, 1)
        for mark in self.marks[:4]:
            for t in (0.5, 2.0):
                yield np.resize([mark + t, -mark, mark * (1 + t), -mark * t], first), t
        lines = [(1.0, usual * t) for t in (1.0, 0.5, 2.0, 0.25)]
        lines += [(unit, step(unit) * t) for unit in self.units[1:] for t in (0.5, 1.0)]
        for k, (unit, t) in enumerate(lines):
            start, direction = rng.choice([-1.5, -0.5, 0, 1, 2], first), np.eye(first)[k % first]
            if k % 2:  # a ray crosses the knees of norms, and one coordinate its own
                start, direction = 0 * start, rng.choice([-1.0, 1.0], first)
            along = functools.partial(self.yours, t=t)
            for v in probing.kinks_along(along, unit * start * (direction == 0), unit * direction):
                yield v, t

    def farther(self, probes: Sequence[_ProxProbe]) -> list[_ProxProbe]:
        """More probes, where the penalty has hardly shown in these."""
        wanted = _LEAST_MOVED - sum(probe.moves for probe in probes)
        v = np.resize([3.0, -2.0, 0.5, 1.0], self.lengths[0])
        points = ((sign * size * v, t) for t in _FARTHER for size in (1, t) for sign in (1, -1))
        moving = (probe for probe in itertools.starmap(self.probe, points) if probe.moves)
        return list(itertools.islice(moving, max(wanted, 0)))

    def simplest(self, failures: Sequence[_ProxProbe]) -> _ProxProbe:
        def clarity(probe: _ProxProbe) -> tuple[bool, bool, int]:
            faint = np.abs(probe.yours - probe.true).max() < 30 * probe.slack
            return faint, bool((probe.v % 0.25).any()), len(probe.v) + 3 * (probe.t != 1)

        v, t, *_ = min(failures, key=clarity)
        free = len(self.lengths) > 2
        return self.probe(probing.simplified(v, lambda u: self.probe(u, t).wrong, free), t)

    def explain(self, probes: Sequence[_ProxProbe]) -> Slip | None:
        def true(v: Array, t: float) -> Array:
            w = self.at(len(v)).prox(v, t)[0] if t >= 0 else np.nan * v
            return np.where(np.abs(w) > probing.SOLVE_ERROR * np.abs(v).max(), w, 0.0)

        usable = [probe for probe in probes if probe.slack < np.inf]
        # The most telling first: clear failures, on many entries, of an ordinary size.
        usable.sort(key=lambda p: (not p.clearly_wrong, *probing.plainness(p.v)))
        rng, yours = np.random.default_rng(0), []
        # A formula is not held to its ties and thresholds, so each point is moved off them.
        for spread, probe in itertools.product((_ASIDE, 0.5), usable):
            v = probe.v + spread * (np.abs(probe.v).max() or 1) * rng.standard_normal(len(probe.v))
            with contextlib.suppress(Fault):
                yours.append(
                    Sample({"t": float(probe.t), "v": v}, self.yours(v, probe.t), 2 * probe.slack)
                )
        known = [Sample({"t": float(p.t), "v": p.v}, p.true, 2 * p.slack) for p in usable]
        return (
            FunctionSamples(self.penalty, self.marks, yours, known).slip_in_prox(true)
            if yours
            else None
        )

    def locate(self, probes: Sequence[_ProxProbe], failures: Sequence[_ProxProbe]) -> str:
        """What the failures have in common. It counts only if f is right once that is changed."""
        for words, holds, changed in _PLACES:
            if all(map(holds, failures)):
                others = (point for probe in failures[:6] for point in changed(probe.v, probe.t))
                with contextlib.suppress(Fault):
                    if not any(self.probe(v, t).wrong for v, t in others):
                        return f"only {words}, and no explanation was found"
        return f"no explanation was found; it fails at {len(failures)} of {len(probes)} points"


_PLACES: list[tuple[str, Callable[[_ProxProbe], Any], Callable[[Array, float], list]]] = [
    (
        "exactly at a threshold",
        lambda p: p.v.any(),
        lambda v, t: [(v * 0.9999, t), (v * 1.0001, t)],
    ),
    ("where v has a zero", lambda p: not p.v.all(), lambda v, t: [(v + 1e-3 * (v == 0), t)]),
    (
        "where entries tie in size",
        lambda p: len(np.unique(np.abs(p.v))) < len(p.v),
        lambda v, t: [(v + np.arange(1, len(v) + 1) / 1e5, t)],
    ),
    ("where v is negative", lambda p: (p.v[p.off] < 0).all(), lambda v, t: [(np.abs(v), t)]),
    ("where v is positive", lambda p: (p.v[p.off] > 0).all(), lambda v, t: [(-np.abs(v), t)]),
    ("where t is small", lambda p: p.t < 0.02, lambda v, t: [(v, 1.0), (v / t, 1.0)]),
    ("where t is large", lambda p: p.t > 50, lambda v, t: [(v, 1.0), (v / t, 1.0)]),
    ("where t is not 1", lambda p: p.t != 1, lambda v, t: [(v, 1.0), (v / t, 1.0)]),
    ("just beside a threshold", lambda p: True, lambda v, t: [(v * 0.93, t), (v * 1.07, t)]),
    ("where the true prox is 0", lambda p: not p.true[p.off].any(), lambda v, t: []),
]
