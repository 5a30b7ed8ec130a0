"""A way to solve a model, and the order in which the ways are tried."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from convexreg.core import arguments
from convexreg.core.errors import NotApplicableError
from convexreg.core.tolerances import DEFAULT_TOL

CHAINS = ("cvxpy", "reference", "auto")  # each stands for several methods, tried in turn
QUICK = 0.25  # seconds: with no method given, CVXPY takes whatever it should solve so soon
_WELL_PAST = 2  # times its own estimate, before which no method gives way


@dataclass(frozen=True)
class Effort:
    """How far to take a solve."""

    tol: float = DEFAULT_TOL
    max_iter: int | None = None  # of a reference method
    history: bool = False
    brief: bool = False  # one of many in a comparison, so a slow method gets fewer iterations
    last_resort: bool = False  # the methods that suit the problem have failed, so it gets few tries


class Cost(NamedTuple):
    seconds: float  # a rough estimate, to rank the methods by
    why: str  # what makes the method quick, where it is the quickest


class Method(NamedTuple):
    side: Literal["cvxpy", "reference"]
    refusal: str | None = None  # what it needs that this model or data lacks
    cost: Cost | None = None  # without one, it is tried only after those that have one
    local: bool = False  # it aims only at a local optimum, so it never stands in for another


def chain(asked: str, methods: Mapping[str, Method]) -> list[str]:
    """The methods to try, in order. Those expected to be quickest go first."""
    arguments.choice("method", asked, [*CHAINS, *methods])
    usable = {name: method for name, method in methods.items() if method.refusal is None}
    if asked in usable:
        return [asked]
    side = "reference" if asked == "reference" else "cvxpy"
    own = [name for name, one in usable.items() if one.side == side and not one.local]
    seconds = {
        name: one.cost.seconds
        for name, one in usable.items()
        if one.cost and (name in own or asked == "auto")
    }
    names = sorted(seconds, key=seconds.__getitem__)
    if side == "cvxpy" or not names:  # any solver may succeed where the others have failed
        names += own
    if asked in methods or not names:
        reason = methods[asked].refusal if asked in methods else refusal_of(side, methods)
        others = f" The methods that do apply: {', '.join(usable)}." if usable else ""
        raise NotApplicableError(f"method={asked!r} does not apply: {reason}.{others}", reason)
    return list(dict.fromkeys(names))


def patience(method: Method, following: Method | None) -> float:
    """The seconds after which an iteration gives way: by then the next method could have ended."""
    if not (following and following.cost and method.cost and method.side == "reference"):
        return math.inf
    return max(following.cost.seconds, _WELL_PAST * method.cost.seconds)


def least_seconds(methods: Mapping[str, Method], side: str) -> float:
    """Of the side's quickest method. It is 0 if none has an estimate, and ∞ if none applies."""
    usable = [one for one in methods.values() if one.side == side and one.refusal is None]
    estimates = [one.cost.seconds for one in usable if one.cost]
    return min(estimates, default=0.0 if usable else math.inf)


def reason_for(names: Sequence[str], methods: Mapping[str, Method]) -> str:
    """Why the first of a chain is first."""
    chosen, *others = names
    if (cost := methods[chosen].cost) is None:
        return f"{chosen} was chosen, as no other method that applies is expected to be quicker."
    rival, theirs = next(((n, c) for n in others if (c := methods[n].cost)), (None, cost))
    ratio = theirs.seconds / cost.seconds
    margin = f"about {float(f'{ratio:.1g}'):,.0f} times as long" if ratio >= 1.5 else "as long"
    instead = f" By a rough estimate, {rival} would take {margin}." if rival else ""
    return f"{chosen} was chosen as the quickest method that applies: {cost.why}.{instead}"


def refusal_of(side: str, methods: Mapping[str, Method]) -> str:
    """Why no method of this side applies, in the words of the most general, which is the last."""
    reasons = [one.refusal for one in methods.values() if one.side == side and one.refusal]
    return reasons[-1] if reasons else f"this model has no {side} method"
