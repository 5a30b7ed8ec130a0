"""Puts a SymPy formula in the form that a person would write, and makes a tree of it to print."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from convexreg.core.formula import Formula
from convexreg.derivations.scalar.inversion import x
from convexreg.symbolic import writing
from convexreg.symbolic.expressions import ONE, Expr, Operation, Symbol, added, parameter
from convexreg.symbolic.names import as_letter
from convexreg.symbolic.operations import ABS, EXP, LOG, function

LONGEST_SIMPLIFIED = 30  # operations; SymPy's simplify can take seconds on more
_ARGUMENTS = {"v", "z", "w", "r", "eta"}
_SPELLINGS = {"eta": "η", "LambertW": "W"}


class Letter(sp.Symbol):
    """Stands for a symbol of a tree, whose name it prints as."""

    own: Symbol


def letter_for(symbol: Symbol) -> Letter:
    sign = "positive" if np.min(symbol.value) >= 0 else "real"
    letter = Letter(symbol.name.text, **{sign: True})
    letter.own = Symbol(symbol.letter, number=symbol.number)
    return letter


def derivative(expr: sp.Expr) -> sp.Expr:
    """SymPy writes that of (−x)^q as q(−x)^q/x, which hides how to invert it."""
    if expr.is_Add:
        return sp.Add(*map(derivative, expr.args))
    constant, rest = expr.as_independent(x, as_Add=False)
    if rest.is_Pow and not rest.exp.has(x):
        return constant * rest.exp * rest.base ** (rest.exp - 1) * derivative(rest.base)
    return expr.diff(x)


@functools.lru_cache(256)
def tidied(expr: sp.Expr) -> sp.Expr:
    """The shortest of a few forms."""
    forms = [expr, sp.expand(expr, log=False, power_exp=False, power_base=False)]
    simple = all(each.exp.is_Rational and each.exp.q <= 3 for each in expr.atoms(sp.Pow))
    if simple and not expr.has(sp.Float):
        if expr.is_rational_function():
            forms.append(sp.factor(expr))
        elif sp.count_ops(expr) <= LONGEST_SIMPLIFIED:
            forms += [sp.simplify(expr), *_in_its_root(expr)]
            whole = sp.expand(sp.radsimp(expr), log=False, power_exp=False, power_base=False)
            forms += [whole] if sp.denom(sp.together(whole)).is_number else []  # no new 0/0
    return min(forms, key=lambda form: len(str(form).replace(" ", "")))


def _in_its_root(expr: sp.Expr) -> list[sp.Expr]:
    """z²/√(1 − z²) − 1/√(1 − z²) as −√(1 − z²), which SymPy does not see."""
    bases = {each.base for each in expr.atoms(sp.Pow) if not each.exp.is_Integer}
    variables = [each for each in expr.free_symbols if not isinstance(each, Letter)]
    if len(bases) != 1 or len(variables) != 1:
        return []
    (base,), (variable,), root = bases, variables, sp.Dummy(positive=True)
    sides = sp.fraction(sp.together(expr.subs(base, root**2)))
    if not all(each.is_polynomial() for each in (base, *sides)):
        return []
    top, bottom = (sp.rem(each, base - root**2, variable) for each in sides)
    return [sp.expand(sp.cancel(top / bottom)).subs(root, sp.sqrt(base))]


def with_signs(expr: sp.Expr, sign: Callable[[sp.Expr], float]) -> sp.Expr:
    """Without bars, and with logarithms of products apart, where each factor keeps one sign."""

    def positive(part: sp.Expr) -> sp.Expr:
        return part if math.isnan(found := sign(part)) or found >= 0 else sp.expand(-part)

    def apart(argument: sp.Expr) -> sp.Expr:
        powers = (each.as_base_exp() for each in sp.Mul.make_args(sp.factor(argument)))
        return sp.Add(*(power * sp.log(positive(base)) for base, power in powers))

    def rooted(base: sp.Expr, power: sp.Expr) -> sp.Expr:
        if power.is_Integer or not base.is_rational_function() or sp.denom(base).is_number:
            return base**power
        return positive(sp.numer(base)) ** power / positive(sp.denom(base)) ** power

    plain = tidied(tidied(expr).replace(sp.Abs, positive).replace(sp.Pow, rooted))
    plain = plain.replace(sp.Abs, positive)
    if not expr.has(sp.log) or not all(
        a.args[0].is_rational_function() for a in expr.atoms(sp.log)
    ):
        return plain
    spread = sp.expand(expr.replace(sp.Abs, positive).replace(sp.log, apart), log=False)
    return sp.collect(spread, sorted(spread.atoms(sp.log), key=str), sp.factor_terms)


def written(expr: sp.Expr) -> Formula:
    return writing.written(as_tree(expr, {each: _letter(each) for each in expr.free_symbols}))


def _letter(symbol: sp.Symbol) -> Expr:
    name = _SPELLINGS.get(symbol.name, symbol.name)
    letter = symbol.own if isinstance(symbol, Letter) else Symbol(as_letter(name))
    return parameter(letter) if symbol.is_positive else letter


def as_tree(expr: sp.Expr, trees: Mapping[sp.Symbol, Expr]) -> Expr:
    """`trees` are what its symbols stand for."""

    def of(each: sp.Expr) -> Expr:
        return as_tree(each, trees)

    if expr.is_Number or expr.is_NumberSymbol:
        return ONE * float(expr)
    if expr.is_Symbol:
        return trees[expr]
    if expr.is_Add:  # v − t, where SymPy would write −t + v
        ordered = expr.as_ordered_terms()
        ordered.sort(key=lambda term: not {each.name for each in term.free_symbols} & _ARGUMENTS)
        return added(map(of, ordered))
    if expr.is_Mul or (expr.is_Pow and expr.exp.is_negative):
        factors = expr.as_ordered_factors()
        below = [1 / each for each in factors if each.is_Pow and each.exp.is_negative]
        above = [each for each in factors if 1 / each not in below]
        return math.prod(map(of, above), start=ONE) / math.prod(map(of, below), start=ONE)
    if expr.is_Pow:
        base, power = expr.args
        return of(base) ** float(power) if power.is_number else EXP(of(power) * LOG(of(base)))
    return _function(expr.func)(*map(of, expr.args))


@functools.cache
def _function(kind: Any) -> Operation:
    if usual := {sp.exp: EXP, sp.log: LOG, sp.Abs: ABS}.get(kind):
        return usual
    name = _SPELLINGS.get(kind.__name__, kind.__name__)
    return function(name, 1, sp.lambdify(x, kind(x), "scipy"))
