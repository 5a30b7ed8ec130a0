"""`thresholding`.

The three properties are those of Fan and Li (2001), "Variable selection via nonconcave penalized
likelihood and its oracle properties".
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from typing import Any

import numpy as np
import sympy

from convexreg.atoms.concave import Piece, Separable
from convexreg.atoms.concave.curve import Tree
from convexreg.atoms.scalar import Scalar
from convexreg.core import arguments
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula
from convexreg.core.results.thresholding import Thresholding
from convexreg.derivations.verbs import derive
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.validation import validate
from convexreg.penalties.base import Penalty
from convexreg.symbolic.layout import cases

_BESIDE = 1e-11  # of a size: past its rounding
_FAR = np.array([[1e10], [1e20], [1e30]])
_V, _W = sympy.symbols("v w", positive=True)


def thresholding(penalty: Penalty, t: float = 1) -> Thresholding:
    """The rule v ↦ argmin ½(w − v)² + t·p(w), for a penalty Σp(wⱼ), as a `Thresholding`.

    With orthonormal columns and λ = t, it turns each least-squares coefficient into the penalized
    one. The result says whether it is sparse, unbiased and continuous, and `.plot()` draws it.

    >>> rule = cr.thresholding(cr.mcp(lam=1, gamma=3).penalty)
    >>> rule([0.5, 2, 4]).round(6).tolist(), rule.unbiased
    ([0.0, 1.5, 4.0], True)
    """
    if not isinstance(penalty, Penalty):
        raise ValueError(
            f"penalty must be a Penalty, got {penalty!r}. Use cr.Penalty(lambda w: ...), an entry "
            "of cr.penalties, or a model's .penalty."
        )
    t, terms = arguments.number("t", t, positive=True), penalty.sample()
    if not terms.separable:
        if penalty.convex and terms.p:  # it raises if the expression has none of the known forms
            validate(Penalized(penalty), Dataset(np.eye(terms.p), np.ones(terms.p)))
        raise ValueError(
            "A thresholding rule needs a penalty that sums one function over the coefficients, "
            "with no weights, where that function is convex, or concave and rising in |wⱼ|. "
            f"{penalty.label} is not seen to be one."
        )
    first = np.zeros(1, dtype=int)
    if penalty.convex:
        found = _of_convex(penalty, terms.entrywise.for_blocks(first), t)  # type: ignore[union-attr]
    else:
        found = _of_concave(terms.concave.on(first).times(t))  # type: ignore[attr-defined]
    return Thresholding(penalty=penalty, t=t, continuous=not found["jumps"], **found)


def _of_convex(penalty: Penalty, term: Scalar, t: float) -> dict[str, Any]:
    """Such a rule has no jump, and shrinks no v by less than a smaller one."""

    def prox(v: Any) -> Any:
        return term.prox(v, np.full(v.shape, t))

    left, right = t * np.ravel(term.kink(1))
    sparse, v = bool(left < right and left <= 0 <= right), np.outer([-1, 1], 1e3 ** np.arange(5))
    unbiased, formula = np.array_equal(prox(v.reshape(-1, 1)).ravel(), v.ravel()), None
    with contextlib.suppress(ValueError):
        formula = derive(penalty).prox
    return {
        "sparse": sparse,
        "unbiased": unbiased,
        "threshold": float(right) * sparse,
        "thresholds": (float(right),) * bool(sparse and 0 < right < math.inf),
        "jumps": (),
        "unshrunk_from": 0.0 if unbiased else math.inf,
        "formula": formula,
        "_prox": prox,
    }


def _of_concave(p: Separable) -> dict[str, Any]:
    """For t·p. The rule skips each kink, and each size at which t·p″ < −1.

    On a piece p″ is monotone, so only the ends of the pieces need to be looked at.
    """
    pieces = p.curves[p.which[0]].pieces if p.weight[0] else (Piece(math.inf),)
    knots = p.knots(0)[: len(pieces) - 1]
    tiny = _BESIDE * min([p.crossings(0.0, 1.0).item(), *knots]) or _BESIDE
    left, right = (
        np.c_[np.r_[tiny, knots * (1 - _BESIDE)]],
        np.c_[np.r_[tiny, knots * (1 + _BESIDE)]],
    )
    bends = np.minimum(p.second_derivatives(left), p.second_derivatives(right)) <= _BESIDE - 1
    skipped = (bends | (p.slopes(left) - p.slopes(right) > 10 * (right - left)))[:, 0]
    skipped[0] = bends[0, 0] or (p.is_steep and p.weight[0] > 0)
    crossings = p.crossings(np.c_[np.r_[0.0, knots]], 1.0)[:, 0]
    # At t·p″ = −1 exactly, the rule may only be vertical for an instant.
    below, above = (p.prox(np.c_[crossings * (1 + k * _BESIDE)], 1.0)[:, 0] for k in (-1, 1))
    jumps = crossings[skipped & (above - below > 1e-4 * crossings)]
    # A knot at which p only turns its curvature changes no formula.
    changes = [True, *(one[1:3] != other[1:3] for one, other in itertools.pairwise(pieces))]
    thresholds = _distinct([*crossings[changes], *jumps])
    slopes = p.slopes(_FAR / p.scale)[:, 0]
    falls = -np.diff(slopes)
    limit = slopes[2] - falls[1] ** 2 / (falls[0] - falls[1]) if falls[0] > falls[1] else slopes[2]
    level = not (pieces[-1].trees or any(pieces[-1].quadratic[1:]))
    return {
        "sparse": bool(thresholds),
        "unbiased": bool(limit <= 1e-6 * slopes[0]),
        "threshold": thresholds[0] if thresholds else 0.0,
        "thresholds": thresholds,
        "jumps": _distinct(jumps),
        "unshrunk_from": (0.0, *_distinct(crossings))[-1] if level else math.inf,
        "formula": _formula(p, thresholds),
        "_prox": functools.partial(p.prox, t=1.0),
    }


def _distinct(values: Any) -> tuple[float, ...]:
    """Rounded to the digits that a search for a tie can give."""
    rounded = sorted(float(f"{v:.12g}") for v in values if v > 1e-100)
    return tuple(v for before, v in itertools.pairwise([0.0, *rounded]) if v > before * (1 + 1e-7))


def _formula(p: Separable, thresholds: tuple[float, ...]) -> Formula | None:
    rows = []
    for low, high in itertools.pairwise([0.0, *thresholds, math.inf]):
        v = (low + high) / 2 if high < math.inf else 2 * low or 1.0
        if (value := _root(p, v)) is None:
            return None
        where = Formula("if @ < v ≤ @", r"\text{if } @ < v \le @").of(_short(low), _short(high))
        if high == math.inf:
            where = Formula("if v > @", r"\text{if } v > @").of(_short(low))
        elif not low:
            where = Formula("if 0 ≤ v ≤ @", r"\text{if } 0 \le v \le @").of(_short(high))
        rows.append((value, where))
    odd = (
        Formula("−prox(−v)", r"-\operatorname{prox}(-v)"),
        Formula("if v < 0", r"\text{if } v < 0"),
    )
    return cases(Formula("prox(v)", r"\operatorname{prox}(v)"), [*rows, odd])


def _root(p: Separable, v: float) -> Formula | None:
    """The rule around v, where w + t·p′(w) = v is at most a quadratic equation there."""
    if not (w := p.prox(v, 1.0).item()):
        return Formula("0", "0")
    piece = p.curves[p.which[0]].pieces[np.searchsorted(p.knots(0), w)]
    equation = _W - _V + p.weight[0] * p.scale[0] * _slope(piece, p.scale[0] * _W)
    numerator = sympy.nsimplify(equation, rational=True).as_numer_denom()[0]
    if not numerator.is_polynomial(_W) or sympy.degree(numerator, _W) > 2:
        return None
    _, b, *c = sympy.Poly(numerator, _W).monic().all_coeffs()
    if not c:
        return _polynomial(-b)
    # Of the two roots it is the larger, since the other is a local maximum.
    halved = Formula("(@ + √(@))/2", r"\frac{@ + \sqrt{@}}{2}")
    return halved.of(_polynomial(-b), _polynomial(b**2 - 4 * c[0]))


def _slope(piece: Piece, t: Any) -> Any:
    def of(tree: Tree) -> Any:
        if not isinstance(tree, tuple):
            return t if tree == "t" else sympy.Float(tree)
        known = {"plus": operator.add, "times": operator.mul, "power": operator.pow}
        return known.get(tree[0], sympy.Function(tree[0]))(*map(of, tree[1:]))

    return of(piece.trees[1]) if piece.trees else piece.quadratic[1] + 2 * piece.quadratic[2] * t


def _short(number: float) -> float:
    return float(f"{float(number):.6g}")


def _polynomial(in_v: Any) -> Formula:
    terms = []
    for (k,), factor in sympy.Poly(in_v, _V).terms():
        size, power = _short(abs(factor)), Formula(["", "v", "v²"][k], ["", "v", "v^2"][k])
        sign = Formula("−", "-") if factor < 0 else Formula("", "")
        terms.append(sign + (power if k and size == 1 else Formula.number(size) + power))
    return Formula.sum(terms)
