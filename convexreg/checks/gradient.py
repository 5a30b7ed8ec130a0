"""`check_gradient`.

A subgradient g of a convex F lies between the backward and the forward difference quotient in
every direction, whatever the step. So the test holds at kinks, and needs no gradient of ours.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convexreg.checks.calls import Fault, arguments_of, brief, call, constant_of, numbers, pair
from convexreg.checks.diagnosis.of_gradients import slip_in_gradient
from convexreg.checks.probing import kinks_along
from convexreg.checks.problems import PLANS, Problems
from convexreg.checks.terms import GradientProbe, Terms
from convexreg.checks.trial import check_fitted_once, kernel_of
from convexreg.conic.compiled import quietly
from convexreg.core import arguments
from convexreg.core.arrays import Array, rounded
from convexreg.core.model import Model
from convexreg.core.results.check import Check
from convexreg.families.margin.models import Margin
from convexreg.families.regularized.residual_models import ResidualModel

_GRADIENT_TOL = 1e-5  # of the terms' slopes; ten times the relative step of the quotients
_KINK = 1e-3  # quotients further apart than this, of the terms' slopes, straddle a kink
_PLAIN = 100  # a slope this many times the slack cannot go missing unseen
_FAR = 1e15  # a term that is still the same this far out is a constant


class _FaultAt(Fault):
    def __init__(self, fault: Fault, x: Array) -> None:
        super().__init__(str(fault))
        self.x = x


def check_gradient(f: Callable, model: Model) -> Check:
    """Test whether your function is the gradient of the model's objective, and return a `Check`.

    Constraints, a budget included, are not part of the objective. Where the objective has a kink,
    any subgradient counts as right.

    f: `f(X, y, w, b, model)` returns `(dw, db)`, the gradient in w and the derivative in b.
    """
    arguments.function("f", f, "lambda X, y, w, b, model: (dw, db)")
    if remedy := _why_no_gradient(check_fitted_once(model, "check_gradient")):
        raise ValueError(
            f"check_gradient needs an objective that is a plain function of w and b, but {model!r} "
            f"{remedy}, or use check_solver or check_dual."
        )
    problems, probes = Problems(model), []
    for seed, terms in enumerate(map(Terms, problems.ordinary)):
        if terms.costly and seed >= 4:
            break
        try:
            for x in _points(terms, np.random.default_rng(seed)):
                probes += _probe(f, terms, x)
            if terms.names != ["loss"] and (seed < 2 or seed >= len(PLANS)) and not terms.costly:
                for x in _kinks(f, terms, seed):
                    probes += _probe(f, terms, x)
            elif terms.costly and seed == 1:
                for x in _kinks(f, terms, seed)[:4]:
                    probes += _probe(f, terms, x)
        except _FaultAt as fault:
            return fault.verdict(
                _arguments(terms, fault.x), f"at w={brief(terms.split(fault.x)[0])}"
            )
    if not probes:
        raise ValueError(
            f"check_gradient found no point at which the objective of {model!r} is finite in "
            "every direction. Use check_solver for it."
        )
    if not (failures := [probe for probe in probes if probe.wrong.any()]):
        _refuse_unseen_terms(probes)
        kinks = sum(not probe.smooth for probe in probes)
        corners = f", {kinks} of them at kinks, where any subgradient is right" * bool(kinks)
        return Check(ok=True, diagnosis=f"correct at {len(probes)} points{corners}.")
    shown = _by_hand(f, problems, failures[0]) or min(failures, key=lambda probe: not probe.smooth)
    stub, true = _as_a_stub(probes), _subgradient(shown)
    found = None if stub or shown.terms.trial.data.k > 1 else _slip(f, problems, probes)
    words = found or stub
    return Check(
        ok=False,
        diagnosis=f"wrong: {words}" if words else f"wrong{_where(probes, failures, shown)}.",
        explained=bool(found),
        counterexample=_arguments(shown.terms, shown.x)
        | {
            "yours": shown.terms.split(shown.yours),
            "true": shown.terms.split(true.round(6)),
        },
    )


def _as_a_stub(probes: Sequence[GradientProbe]) -> str | None:
    if (constant := constant_of([probe.yours[:-1] for probe in probes])) is not None:
        return f"dw is {brief(constant)} whatever f is given."
    unchanged = all(np.array_equal(probe.yours[:-1], probe.x[:-1]) for probe in probes)
    return "dw is w unchanged." if unchanged else None


def _why_no_gradient(model: Any) -> str | None:
    if kernel_of(model) is not None:
        return "has a kernel, so there is no w. Leave the kernel out"
    if isinstance(model, ResidualModel):
        return "has its loss in a constraint. Check the penalized form"
    if isinstance(model, Margin) and model.C is None:
        return "has its data only in constraints. Give svr a C (and likewise svc)"
    if isinstance(model, Margin) and model.nu:
        return "has ε as a third variable. Give epsilon in place of nu"
    return None


def _refuse_unseen_terms(probes: Sequence[GradientProbe]) -> None:
    """A term that never rose above the slack could be wrong or missing in f."""
    terms, x = probes[0].terms, probes[0].x
    seen = np.any([np.abs(p.slopes).max(axis=1) > _PLAIN * p.slack for p in probes], axis=0)
    for k in np.flatnonzero(~seen):
        with quietly():
            values = np.array([terms.values(by * x)[k] for by in (1, _FAR, -_FAR)])
        if np.ptp(values[np.isfinite(values)]):
            raise ValueError(
                f"check_gradient cannot judge f for {terms.trial.model!r}: the {terms.names[k]} "
                "term has no slope that shows at any of its points. Drop any large constant from "
                "the objective, and write its knees in units nearer 1."
            )


def _slip(f: Callable, problems: Problems, probes: Sequence[GradientProbe]) -> str | None:
    """It is proposed on a few failures, and must hold on the others and on fresh problems."""
    rng, seen = np.random.default_rng(0), list(probes)
    for terms in map(Terms, problems.fresh()):
        with contextlib.suppress(Fault):
            points = itertools.islice(_points(terms, rng), 3)
            seen += [probe for x in points for probe in _probe(f, terms, x)]
    # At a kink there are many right answers, so a formula is held to none of them.
    generic = [p for p in seen if p.smooth and (p.x[:-1] % 2**-10).all()]
    generic.sort(key=lambda probe: not probe.wrong.any())
    if not (generic and generic[0].wrong.any()):
        return None
    cases = [p._replace(slack=2 * p.slack + _GRADIENT_TOL * np.abs(p.yours).max()) for p in generic]
    return slip_in_gradient(cases, problems.landmarks)


def _arguments(terms: Terms, x: Array) -> dict[str, Any]:
    return arguments_of(terms.trial) | dict(zip("wb", terms.split(x), strict=True))


def _points(terms: Terms, rng: Any) -> Iterator[Array]:
    """Anywhere, near the optimum, and at kinks: zeros, ties and the optimum itself."""
    trial = terms.trial
    b = trial.intercept(trial.truth) + np.zeros(trial.data.k)
    best, unit = np.append(trial.truth.coef, b), trial.unit
    yield best + unit / 3 * rng.standard_normal(len(best))
    if terms.costly:
        yield rng.choice([-1.0, 0.0, 1.0], len(best))
        return
    for size in (0.01, 0.1, 0.3, 1, 10):
        yield best + size * unit * rng.standard_normal(len(best))
        yield size * unit * rng.standard_normal(len(best))
    yield np.abs(best) + unit * rng.uniform(0.01, 0.3, len(best))
    yield best
    yield 0 * best
    for choices in ([-1, 0, 0, 1], [-2, -0.5, 0.5, 2], [0, 0.5, 1, 1.5, 3]):
        yield rng.choice(choices, len(best)).astype(float)


def _kinks(f: Callable, terms: Terms, seed: int) -> list[Array]:
    """Where f itself bends as one coefficient moves: a misplaced knee of the penalty is there."""
    trial = terms.trial
    start, unit = (
        np.append(trial.truth.coef, np.zeros(trial.data.k)),
        2.0 ** np.round(np.log2(trial.unit / 3)),
    )
    direction = unit * np.eye(len(start))[seed % trial.data.p]
    with contextlib.suppress(Fault):  # the line may leave the penalty's domain
        return list(kinks_along(lambda x: _yours(f, terms, x), start * (direction == 0), direction))
    return []


def _yours(f: Callable, terms: Terms, x: Array) -> Array:
    trial, (w, b) = terms.trial, terms.split(x)
    try:
        dw, db = pair(call(f, trial.given.X, trial.given.given_y, w, b, trial.declared), "(dw, db)")
        db = numbers(db, "db", np.shape(b)) if trial.model.intercept else 0 * b
        return np.append(numbers(dw, "dw", w.shape), db)
    except Fault as fault:
        raise _FaultAt(fault, x) from fault.__cause__


def _probe(f: Callable, terms: Terms, x: Array) -> list[GradientProbe]:
    """Nothing where x is not inside the objective's domain."""
    trial, moves = terms.trial, np.ones(len(x))
    moves[-trial.data.k :] = trial.model.intercept
    x = x * moves
    mixed = [np.sign(x), *np.random.default_rng(0).choice([-1.0, 0, 1], (2, len(x)))]
    directions = np.vstack([np.eye(len(x)), *mixed]) * moves
    behind, ahead, noise = terms.quotients(x, directions)
    if not np.isfinite(behind + ahead).all() or not (terms.convex or x[:-1].all()):
        return []
    yours = _yours(f, terms, x)
    slopes = ((behind + ahead) / 2)[:, : len(x)]
    size = np.abs(slopes).max(axis=1).sum()
    smooth = bool(np.abs(ahead - behind).sum(axis=0).max() <= _KINK * size + noise)
    if not smooth:  # a vector that is too long shows along itself, as does any one part of it
        along = [yours - slopes.sum(axis=0)]
        along += [along[0] * (x == value) for value in np.unique(x)[:8]]
        along = [each / np.abs(each).max() for each in along if each.any()]
        directions = np.vstack([directions, *along])
        behind, ahead, noise = terms.quotients(x, directions)
    low, high = np.sort([behind.sum(axis=0), ahead.sum(axis=0)], axis=0)
    with quietly():
        claimed, slack = directions @ yours, _GRADIENT_TOL * size + noise
        wrong = (claimed < low - slack) | (claimed > high + slack)
    return [GradientProbe(terms, x, yours, slopes, smooth, wrong, slack)]


def _by_hand(f: Callable, problems: Problems, failure: GradientProbe) -> GradientProbe | None:
    usual = ([2.0, -1, 1], [-2.0, 3, 1], [0.5, -0.25, 2], [0.0, 0, 0])
    rare = ([1.0, -1, 1], [1.0, 0, 1], [20.0, -10, 0], [-2000.0, 1000, 0])  # ties, and far knees
    seen = [[rounded(w, 3), 1, 0] for w in failure.x[failure.wrong[: len(failure.x)]][:1]]
    tiny = map(Terms, itertools.islice(problems.tiny(), 1 if failure.terms.costly else 8))
    for points, terms in itertools.product((usual, rare, seen), tiny):
        for entries in points:
            with contextlib.suppress(Fault):
                for probe in _probe(
                    f, terms, np.resize(entries, (terms.trial.data.p + 1) * terms.trial.data.k)
                ):
                    if probe.wrong.any():
                        return probe
    return None


def _replayed(gradient: Array, terms: Terms, x: Array) -> list[GradientProbe]:
    return _probe(lambda *_: terms.split(gradient), terms, x)


def _subgradient(probe: GradientProbe) -> Array:
    """Where three pieces meet, central quotients are no subgradient, but a gradient beside is."""
    terms, x = probe.terms, probe.x
    if probe.smooth or not any(each.wrong.any() for each in _replayed(probe.true, terms, x)):
        return probe.true
    aside = 1e-3 * (np.abs(x).max() or terms.trial.unit) * np.sqrt(np.arange(2, len(x) + 2))
    near = [each.true for k in (1, 2) for each in _replayed(probe.true, terms, x + k * aside)]
    return 2 * near[0] - near[1] if len(near) == 2 else probe.true


def _where(
    probes: Sequence[GradientProbe], failures: Sequence[GradientProbe], shown: GradientProbe
) -> str:
    # Under a faint penalty, a kink at a zero or a tie is too shallow to be seen as one.
    generic = (len(np.unique(np.abs([0, *p.x[:-1]]))) == len(p.x) for p in failures if p.smooth)
    if not (shown.smooth or any(generic)):
        w = brief(shown.terms.split(shown.x)[0])
        return f" only at kinks, such as w={w}: what it gives there is not a subgradient"
    smooth = [probe for probe in failures if probe.smooth]
    off = np.concatenate([probe.x[:-1][probe.wrong[: len(probe.x) - 1]] for probe in smooth])
    place = ""
    if len(off) and not any(probe.wrong[len(probe.x) - 1] for probe in smooth):
        low, high = np.abs(off).min(), np.abs(off).max()
        if len(off) >= 12 and ((off < 0).all() or (off > 0).all()):
            place = f", only where wⱼ is {'negative' if off[0] < 0 else 'positive'}"
        elif high < 1.01 * low:
            place = f", near |wⱼ| = {low:.3g}"
        elif high < 10 * low:
            place = f", only where {low:.3g} ≤ |wⱼ| ≤ {high:.3g}"
    return f" at {len(failures)} of {len(probes)} points{place}, and no explanation was found"
