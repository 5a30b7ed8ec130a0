"""The models of the lectures, each a thin call of `Penalized` or `Constrained`.

Each takes `lam` for the penalized form or `s` for the constrained one; with neither, lam is 1.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from convexreg.core import arguments
from convexreg.core.calls import recorded
from convexreg.families.regularized.columns import check_unpenalized
from convexreg.families.regularized.models import Constrained, Named, Penalized, Regularized
from convexreg.formulations import regularized as slides
from convexreg.losses import Squared
from convexreg.penalties.base import Penalty, Zero
from convexreg.penalties.elementwise import L1, ElasticNet, Power, SquaredL2
from convexreg.penalties.nonconvex import ConcavePower
from convexreg.penalties.ranked import MaxNorm

_OPTIONS = "constraints", "basis", "intercept", "standardize", "unpenalized"


@recorded
def least_squares(
    *,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
) -> Regularized:
    """min ½ RSS, where RSS = Σ(yᵢ − xᵢᵀw − b)². If many w fit equally well, the one of least norm.

    The options are those of `Penalized`.
    """
    given = dict(locals())
    return Penalized(Zero(), 0.0, **given).called(Named(least_squares, given))


@recorded
def lasso(
    *,
    lam: float | None = None,
    s: float | None = None,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
) -> Regularized:
    """min ½ RSS + λ‖w‖₁, or min ½ RSS subject to ‖w‖₁ ≤ s.

    The lasso sets some coefficients to exactly 0. The other options are those of `Penalized`.

    lam: the regularization parameter λ. It is 1 if you give neither `lam` nor `s`.
    s: the budget for ‖w‖₁, in place of `lam`.

    >>> X, y = [[1, 0], [2, 1], [3, 0], [4, 1]], [1, 2, 3, 4]
    >>> cr.solve(cr.lasso(lam=1), X, y).coef.round(6).tolist()
    [0.8, 0.0]
    """
    return either_form(
        lasso, dict(locals()), L1(), Squared(0.5), (slides.lasso, slides.lasso_budget)
    )


@recorded
def bridge(
    q: float,
    *,
    lam: float | None = None,
    s: float | None = None,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
) -> Regularized:
    """min RSS + λΣ|wⱼ|^q, or min RSS subject to Σ|wⱼ|^q ≤ s.

    q = 2 is ridge, and q = 1 is the lasso at half the λ. The other options are those of `lasso`.

    q: from 0 to infinity. At 0 the sum is the number of non-zeros, and at infinity it is max|wⱼ|.
        Below 1 the problem is not convex.
    """
    q = arguments.number("q", q, finite=False)
    given = dict(locals())
    special = {1.0: L1, 2.0: SquaredL2, math.inf: MaxNorm}
    penalty = special[q]() if q in special else Power(q) if q > 1 else ConcavePower(q)
    both = partial(slides.bridge, q=q), partial(slides.bridge_budget, q=q)
    return either_form(bridge, given, penalty, Squared(1), both if penalty.convex else ())


@recorded
def elastic_net(
    *,
    l1: float | None = None,
    l2: float | None = None,
    lam: float | None = None,
    alpha: float | None = None,
    s: float | None = None,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
) -> Regularized:
    """min RSS + λ₂‖w‖₂² + λ₁‖w‖₁, or min RSS/2n + λΣ(½(1 − α)wⱼ² + α|wⱼ|).

    These are the lecture's two ways to mix ridge and the lasso. `l2` chooses the first, and `alpha`
    the second. With neither, alpha is 0.5. The other options are those of `Penalized`.

    l1, l2: λ₁ and λ₂ in the first formula.
    lam, alpha: λ and α in the second. α = 1 is a lasso, and α = 0 is ridge.
    s: a budget, in place of `l1` or `lam`, for the term that it multiplies.
    """
    given = dict(locals())
    if l1 is None and l2 is None:
        penalty = ElasticNet(0.5 if alpha is None else alpha)
        given["alpha"] = penalty.alpha
        return either_form(elastic_net, given, penalty, Squared(0.5, mean=True))
    if l2 is None or lam is not None or alpha is not None:
        raise ValueError(
            "elastic_net takes one of the pairs (l1, l2), (s, l2), (lam, alpha) or (s, alpha); "
            f"got l1={l1}, l2={l2}, lam={lam}, alpha={alpha}."
        )
    given["l2"] = l2 = arguments.number("l2", l2)
    both = partial(slides.elastic_net, l2=l2), partial(slides.elastic_net_budget, l2=l2)
    return either_form(elastic_net, given, L1(), Squared(1), both if l2 else (), price="l1")


def either_form(
    maker: Callable,
    given: dict[str, Any],
    penalty: Penalty,
    loss: Squared,
    both: tuple[Callable, ...] = (),
    price: str = "lam",
) -> Regularized:
    """`both` are the model's two functions in `formulations`, if it has its own."""
    lam, s = given[price], given["s"]
    if lam is not None and s is not None:
        raise ValueError(
            f"Give {price} (the penalized form) or s (the constrained form), not both; "
            f"got {price}={lam!r} and s={s!r}."
        )
    given["unpenalized"] = check_unpenalized(given["unpenalized"])  # the user's list may change
    options = {name: given[name] for name in _OPTIONS}
    options["loss"] = loss if given["loss"] is None else given["loss"]
    options["l2"] = given.get("l2", 0.0) if price == "l1" else 0.0
    as_on_the_slide = given["loss"] is None and given["constraints"] is None
    named = Named(maker, given, price, both if as_on_the_slide else ())
    if s is None:
        given[price] = arguments.number(price, arguments.DEFAULT_LAM if lam is None else lam)
        return Penalized(penalty, given[price], **options).called(named)
    given["s"] = arguments.number("s", s)
    return Constrained(penalty, s, **options).called(named)
