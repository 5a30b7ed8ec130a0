"""The derivation of a function that is a sum over the entries."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import sympy as sp

from convexreg.atoms.base import Atom
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.derivations.results import FunctionDerivation, explained
from convexreg.derivations.scalar.forms import written
from convexreg.derivations.scalar.formulas import Separable
from convexreg.derivations.scalar.graph import UnsolvedError
from convexreg.derivations.scalar.inversion import NoFormulaError, x
from convexreg.derivations.subjects import PROX, Subject, conventions
from convexreg.symbolic.expressions import Expr
from convexreg.symbolic.layout import Display, prose
from convexreg.symbolic.names import Names
from convexreg.symbolic.writing import joined

_F = Formula("f", "f")
_CHECKED = prose("Each formula was checked against numerical values.")
# The ways in which SymPy says that a limit or a polynomial is beyond it.
BEYOND_SYMPY = NotImplementedError, sp.PoleError, sp.PolynomialError


def separable(subject: Subject, atom: Atom) -> Separable:
    return Separable(atom, subject.size, functools.partial(_tree_for, subject.names))


def _tree_for(names: Names, values: Array) -> Expr:
    sign = -1.0 if values.min() < 0 else 1.0  # for w − d, where a shift has both signs
    return sign * names.vector(sign * values, "c" if values.min() * values.max() >= 0 else "d")


def entry_by_entry(subject: Subject, atom: Atom) -> FunctionDerivation | None:
    """None where the function cannot be written piece by piece."""
    names = subject.names
    argument = sp.Symbol({"η": "eta"}.get(subject.argument, subject.argument), real=True)
    call = Formula("f(@)", "f(@)").of(written(argument))
    try:
        f = separable(subject, atom)
        function = f.function(call, argument)
    except (NoFormulaError, *BEYOND_SYMPY):
        return None
    notes = [
        prose(
            "@ is the sum of @ over the entries, so each formula is for one.", subject.letter, _F
        ),
        conventions(_F, written(argument), of_vector=False),
        prose("Rule: each piece of the subdifferential is inverted in turn."),
    ]

    def attempt(name: str, make: Callable[[Formula], Display], lead: Formula) -> Display | None:
        missing = f"No formula is given for the {name}: "
        try:
            return make(lead)
        except UnsolvedError as error:
            equation = written(error.left.subs(x, argument)) + " = " + written(error.right)
            sentence = missing + "no closed form was found for the @ with @."
            notes.append(prose(sentence, written(argument), equation))
        except NoFormulaError as error:
            notes.append(prose(f"{missing}{error}."))
        except BEYOND_SYMPY:
            notes.append(prose(missing + "SymPy could not work it out."))
        return None

    prox = attempt("prox", f.prox, PROX)
    conjugate = attempt("conjugate", f.conjugate, Formula("f*(z)", "f^*(z)"))
    if any(each and each.sympy.has(sp.LambertW) for each in (prox, conjugate)):
        solved = Formula("W(a)·exp W(a) = a", r"W(a) \exp W(a) = a")
        notes.append(prose("Lambert's function has @.", solved))
    if arrays := [each.name for each in f.numbers.symbols.values() if np.ndim(each.value)]:
        letters = joined(arrays, Formula(", ", r",\ "))
        notes.append(prose("Each entry has its own value of @.", letters))
    return FunctionDerivation(
        function=function,
        subdifferential=f.subdifferential(Formula("∂", r"\partial ") + call, argument),
        prox=prox,
        conjugate=conjugate,
        constants=names.constants,
        _notes=[*notes, *subject.notes, *explained(names.legend), _CHECKED],
    )
