"""Puts a SymPy formula in the form that a person would write, and writes it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import sympy as sp
from sympy.printing.latex import LatexPrinter

from convexreg.core.formula import Formula
from convexreg.derivations.scalar.inversion import x

LONGEST_SIMPLIFIED = 30  # operations; SymPy's simplify can take seconds on more
DIGITS = 10  # of a number that is no fraction
_SUPERSCRIPTS = {"2": "²", "3": "³", "4": "⁴"}
_SPELLINGS = {"*": "·", "-": "−", "sqrt": "√", "oo": "∞", "LambertW": "W", "eta": "η"}
_ARGUMENTS = {"v", "z", "w", "r", "eta"}


def derivative(expr: sp.Expr) -> sp.Expr:
    """SymPy writes that of (−x)^q as q(−x)^q/x, which hides how to invert it."""
    if expr.is_Add:
        return sp.Add(*map(derivative, expr.args))
    constant, rest = expr.as_independent(x, as_Add=False)
    if rest.is_Pow and not rest.exp.has(x):
        return constant * rest.exp * rest.base ** (rest.exp - 1) * derivative(rest.base)
    return expr.diff(x)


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
    if len(bases) != 1 or len(expr.free_symbols) != 1:
        return []
    (base,), (variable,), root = bases, expr.free_symbols, sp.Dummy(positive=True)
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
    shown = expr.xreplace({each: sp.Float(each, DIGITS) for each in expr.atoms(sp.Float)})
    text = _TextPrinter({"full_prec": False}).doprint(shown)
    text = re.sub(r"\*\*([234])(?![\d.])", lambda power: _SUPERSCRIPTS[power[1]], text)
    text = re.sub(r"sqrt\((\w)\)", r"sqrt\1", text.replace("**", "^"))
    text = re.sub(r"(?<![\^/]\d)(?<=\d)\*(?=[a-zA-Z]\b|\()|(?<=\b[a-z])\*(?=[a-z]\b|\()", "", text)
    for old, new in _SPELLINGS.items():
        text = text.replace(old, new)
    return Formula(text, _LatexPrinter().doprint(shown))


class _ArgumentFirst:
    """v − t, where SymPy would write −t + v."""

    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        def rank(term: sp.Expr) -> tuple[bool, bool]:
            names = {symbol.name for symbol in term.free_symbols}
            return term.could_extract_minus_sign(), not names & _ARGUMENTS

        return sorted(expr.as_ordered_terms(), key=rank)


class _TextPrinter(_ArgumentFirst, sp.StrPrinter):
    pass


class _LatexPrinter(_ArgumentFirst, LatexPrinter):
    pass
