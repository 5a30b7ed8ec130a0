"""Looks among the mutations of a right formula for one that gives all of someone's answers."""

from __future__ import annotations

import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis import mutations
from convexreg.checks.diagnosis.mutations import Change
from convexreg.checks.diagnosis.notation import definitions
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array, rounded
from convexreg.core.errors import ConvergenceError
from convexreg.symbolic.evaluation import Builder, Values, evaluate
from convexreg.symbolic.expressions import ONE, Expr, as_expr, name_of, nodes
from convexreg.symbolic.names import blank_number
from convexreg.symbolic.operations import APPLY, is_call
from convexreg.symbolic.rewriting import named_numbers, substituted

# A mutant need not make sense: its shapes may not fit, or its matrix may be singular.
SENSELESS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, ConvergenceError)
_BEAM = 8  # of the mutants that come nearest, so many are mutated again
_SCORED = 8  # cases on which nearness is judged
_SOLVES = 300  # in one search
_FITTING_STEPS = 6  # of Gauss–Newton on one number, which mostly enters linearly
_DIGITS = (1e-2, 1e-3, 1e-4, 1e-6)  # a fitted number is rounded by this much, the most first

# How far a formula is from the answers in one case, in units of what counts as the same.
Case = Callable[[Expr], Any]


class WrittenForm(NamedTuple):
    """One way to write the derivation.

    cases: the failures first. A slip is proposed on the first few, and must then fit them all.
    parameters: the symbols that are single numbers, the main one first.
    slip: what is wrong with the form itself, if it is a known shortcut; `right` is then the truth.
    meanings: what symbols stand for, where it is not the usual.
    """

    tree: Expr
    cases: Sequence[Case]
    parameters: Sequence[Expr]
    values: Values  # of the symbols in the first case
    slip: str = ""
    right: Any = None
    mutable: bool = True
    costly: bool = False  # each case takes a solve
    shown: Callable[[Any], str] = mutations.shown
    meanings: Mapping[str, str] = {}
    remote: bool = False  # a shortcut that is named only if no likely change gives the same


class Slip(NamedTuple):
    form: WrittenForm
    tree: Expr
    changes: tuple[Change, ...] = ()
    lead: str = ""  # of the sentence

    @property
    def words(self) -> str:
        return self.lead + ", and ".join(filter(None, [self.form.slip, *map(str, self.changes)]))

    @property
    def formulas(self) -> str:
        trees = self.tree, self.form.right or self.form.tree
        text = "\nyours:  {}\nright:  {}".format(*map(self.form.shown, trees))
        where = definitions([x for x in trees if isinstance(x, Expr)], text, self.form.meanings)
        return text + f"\nwhere:  {where}" * bool(where)

    @property
    def rank(self) -> float:
        own = mutations.POSSIBLE + 0.5 if self.form.remote else bool(self.form.slip)
        return own + sum(change.rank + 1 for change in self.changes)

    def only_changes(self, symbol: Expr) -> str | None:
        """What stands in place of the symbol, if that is all that is wrong."""
        news = (new for change in self.changes for new in (change.new, symbol * change.part))
        fitting = (n for n in news if substituted(self.form.tree, {symbol: n}) == self.tree)
        return None if self.form.slip else next(map(mutations.shown, fitting), None)

    def then(self, tree: Expr, change: Change) -> Slip:
        return Slip(self.form, tree, (*self.changes, change))


class MutantSolver:
    """Solves mutants until its allowance is used up, which keeps a search to a few seconds."""

    def __init__(self) -> None:
        self.left = _SOLVES

    def optimum(self, values: Values, tree: Expr) -> float:
        """Infinite for an unbounded or infeasible problem, and NaN for one with no sense."""
        if self.left <= 0:
            return np.nan
        try:
            stated = (build := Builder(values))(tree)
            problem = cp.Problem(stated.objective, stated.constraints + build.needed)
            if not problem.is_dcp():
                return np.nan
            self.left -= 1
            with quietly():
                return float(problem.solve("CLARABEL"))
        except Exception:  # CVXPY refuses nonsense with errors of many kinds
            return np.nan


def matching(values: Values, answer: Any, slack: Any) -> Case:
    """The case in which a formula, at these values, should come to `answer`."""

    def misfit(tree: Expr) -> Array:
        result = evaluate(tree, values)
        if np.ndim(result) > np.ndim(answer):
            return np.array(np.inf)
        if np.ndim(answer):  # 0/0 in an entry, which people guard against
            result = np.where(np.isnan(result), 0.0, result)
        return np.where(result == answer, 0.0, (result - answer) / slack)

    return misfit


def remembered(function: Callable) -> Callable:
    """Most mutants leave the arguments as they are, and each call takes a solve."""
    cached = functools.cache(lambda point, *more: function(np.array(point), *more))
    return lambda point, *more: cached(tuple(point), *map(float, more))


def form_of(
    written: Sequence[tuple[Expr, str]],
    values: Values,
    yours: Sequence[Case],
    true: Sequence[Case],
    right: Any = None,
    remote: Sequence[tuple[Expr, str]] = (),
    meanings: Mapping[str, str] = {},
) -> list[WrittenForm]:
    """The trees that give the `true` answers, and the shortcuts, whose slip comes in words.

    A shortcut that gives the true answers, as it may on someone's own problems, is no slip.
    """
    numbers = [name for name, value in values.items() if isinstance(value, int | float)]
    own = {name_of(each): each for tree, _ in written for each in named_numbers(tree)}
    parameters = [own.get(name) or blank_number(name) for name in numbers if name != "b"]
    forms = []
    with quietly():
        for tree, slip in written:
            if _fits(tree, true) and (true or not slip):
                forms.append(WrittenForm(tree, yours, parameters, values))
            elif slip:
                forms.append(WrittenForm(tree, yours, parameters, values, slip))
    forms += [
        WrittenForm(tree, yours, parameters, values, slip, mutable=False, remote=True)
        for tree, slip in remote
    ]
    right = next((form.tree for form in forms if not form.slip), right)
    forms = [form._replace(meanings=meanings) for form in forms]
    return [form._replace(right=right) if form.slip else form for form in forms if right]


def find_slip(forms: Sequence[WrittenForm], thorough: bool = True) -> Slip | None:
    """Single changes come first, the likeliest first. If thorough, any factor and two changes."""
    with quietly():  # answers that the right formula gives would fit any harmless change
        if any(_fits(form.tree, form.cases) for form in forms if not form.slip):
            return None
    starts = [Slip(form, form.tree) for form in forms if form.mutable]
    # Three slips could be anything, and so could two around a function that has no formula.
    plain = [x for x in starts if not (x.form.slip or has_no_formula(x.tree))]
    remote = [Slip(form, form.tree) for form in forms if form.remote]
    stages = (
        lambda: [Slip(form, form.tree) for form in forms if form.slip and not form.remote],
        lambda: heapq.merge(_changed(starts), remote, key=operator.attrgetter("rank")),
        lambda: (slip for start in starts for slip in _fitted(start)),
        lambda: _changed(_by_other_conventions(plain), up_to=mutations.LIKELY),
        lambda: _changed(_nearest(plain), up_to=mutations.POSSIBLE),
    )
    tried = set()
    with quietly():
        for slip in itertools.chain.from_iterable(
            stage() for stage in stages[: None if thorough else 2]
        ):
            if (key := (slip.tree, id(slip.form.cases))) not in tried:
                if _fits(slip.tree, slip.form.cases):
                    return slip
                tried.add(key)
    return None


def has_no_formula(tree: Expr) -> bool:
    return any(is_call(node, APPLY) for node in nodes(tree))


def _misfit(case: Case, tree: Expr) -> Array:
    try:
        return np.ravel(case(tree)).astype(float, casting="same_kind")
    except SENSELESS:
        return np.array([np.inf])


def _fits(tree: Expr, cases: Sequence[Case]) -> bool:
    return all(np.abs(_misfit(case, tree)).max() <= 1 for case in cases)


def _changed(slips: Sequence[Slip], up_to: int = mutations.RARE) -> Iterator[Slip]:
    """The likeliest first, and of those the ones in the most usual way of writing."""
    every = [
        ((int(rank := slip.rank + change.rank), k, rank), slip, change, put)
        for k, slip in enumerate(slips)
        for change, put in mutations.changes_to(slip.tree, slip.form.parameters)
        if change.rank <= up_to
    ]
    every.sort(key=lambda each: each[0])
    return (slip.then(put(change.new), change) for _, slip, change, put in every)


def _by_other_conventions(starts: Sequence[Slip]) -> list[Slip]:
    """Books differ by 2 or n in the main parameter, so that often comes on top of a slip."""
    found = []
    for start in starts:
        for main in start.form.parameters[:1]:
            n = [each for each in start.form.parameters if name_of(each) == "n"]
            for factor in (as_expr(0.5), as_expr(2), *n, *(ONE / each for each in n)):
                change = mutations.multiplied(main, factor, mutations.LIKELY)
                found.append(start.then(substituted(start.tree, {main: change.new}), change))
    return found


def _nearest(starts: Sequence[Slip]) -> list[Slip]:
    """The likely changes that come nearest to the answers, and differ from each other."""
    by_distance: dict[float, Slip] = {}
    for slip in _changed([each for each in starts if not each.form.costly], mutations.LIKELY):
        misfits = (np.abs(_misfit(case, slip.tree)) for case in slip.form.cases[:_SCORED])
        distance = np.mean([np.log1p(np.fmin(each, 1 / _DIGITS[-1])).mean() for each in misfits])
        by_distance.setdefault(round(float(distance), 9), slip)
    return [by_distance[distance] for distance in sorted(by_distance)[:_BEAM]]


def _fitted(start: Slip) -> Iterator[Slip]:
    """At each place, the factor and the added constant that suit one case, and rules for them."""
    form = start.form
    places = [] if form.costly else [each for each in mutations.sites(start.tree) if each.scalable]
    for changed, neutral in ((_times, 1.0), (_plus, 0.0)):
        for node, put, *_ in places:
            number = _best(lambda k: put(changed(node, as_expr(k)).new), neutral, form.cases[0])  # noqa: B023
            for rule in _rules(number, form) if number else ():
                change = changed(node, rule)
                yield start.then(put(change.new), change)


def _times(node: Expr, factor: Expr) -> Change:
    return mutations.multiplied(node, factor, mutations.RARE)


def _plus(node: Expr, constant: Expr) -> Change:
    return Change(node, node + constant, mutations.RARE, "{part} is added to {old}", constant)


def _best(tree_at: Callable[[float], Expr], k: float, case: Case) -> float | None:
    for _ in range(_FITTING_STEPS):
        here, nudge = _misfit(case, tree_at(k)), _DIGITS[-1] * (abs(k) or 1)
        slope = (_misfit(case, tree_at(k + nudge)) - here) / nudge
        if not 0 < slope @ slope < np.inf:
            return None
        k -= (move := float(slope @ here / (slope @ slope)))
        if abs(move) <= nudge:
            break
    return k if _fits(tree_at(k), [case]) else None


def _rules(number: float, form: WrittenForm) -> Iterator[Expr]:
    """What a number may stand for: itself, or a multiple of a power of a parameter."""
    less = [(each - 1) ** q for each in form.parameters if name_of(each) == "n" for q in (1, -1)]
    for shape, share in itertools.product(shapes(form.parameters) + less, _DIGITS):
        if _DIGITS[-1] < abs(k := number / np.float64(evaluate(shape, form.values))) < np.inf:
            yield simplest(k * (1 - share), k * (1 + share)) * shape


def shapes(parameters: Sequence[Expr]) -> list[Expr]:
    """What a stray factor may be made of, the likeliest first."""
    powers = (each**q for q in (1, -1, 2, -2, 0.5, -0.5) for each in parameters)
    return [ONE, *powers, *(1 + each for each in parameters)]


def simplest(low: float, high: float) -> float:
    """The number between two of one sign that is shortest to write, itself or as 1/m."""
    low, high = sorted((low, high))
    middle = (low + high) / 2
    candidates = [np.sign(middle) * k for k in (1, 2, 0.5)]
    if 0 < abs(middle) < 0.5:
        candidates += [rounded(middle, 1), 1 / round(1 / middle)]
    candidates += [rounded(middle, digits) for digits in range(1, 8)]
    return float(next((k for k in candidates if low <= k <= high), middle))
