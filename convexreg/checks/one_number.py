"""Takes a prox or a conjugate that is written for one number, in Python or in SymPy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convexreg.checks.calls import Fault, call
from convexreg.core.arrays import Array


def from_sympy(f: Any, names: Sequence[str]) -> Callable | None:
    """A function of these arguments, and of y if it has one. None if f is not a SymPy formula."""
    formula = getattr(f, "sympy", f)  # as `derive` returns it
    if not hasattr(formula, "free_symbols"):
        return None
    import sympy  # it is loaded, since the formula exists

    if isinstance(formula, sympy.Lambda):
        symbols, formula = formula.variables, formula.expr
    else:
        formula = formula.xreplace({x: sympy.Symbol(x.name) for x in formula.free_symbols})
        symbols = sympy.symbols([*names, *["y"] * formula.has(sympy.Symbol("y"))])
    for other in sorted(map(str, formula.free_symbols - set(symbols))):
        raise ValueError(
            f"f has the symbol {other}, but a SymPy formula must be in {' and '.join(names)}. "
            f"Rename it or give it a value, as in f.subs({other}, 0.5)."
        )
    compute = sympy.lambdify(symbols, formula, "scipy")
    # It refuses a vector, so that a constant too is taken entry by entry.
    return functools.wraps(compute)(lambda x, *more: compute(np.float64(x.item()), *more))


def on_vectors(f: Callable, sample: Sequence[Any], summed: bool) -> Callable | None:
    """f on each entry in turn. None unless f is for one number, as the `sample` arguments show.

    summed: the entries' values are added up, as a conjugate's are.
    """

    def each(*arguments: Any) -> Array:
        values = np.real_if_close([f(*one) for one in np.broadcast(*arguments)])
        return values.sum(axis=0) if summed else values

    try:
        whole = call(f, *sample)
    except Fault:
        for one in np.broadcast(*sample):
            with contextlib.suppress(Fault):  # this number may lie outside its domain
                return each if np.size(call(f, *one)) == 1 else None
        return None
    is_vector = getattr(whole, "shape", None) == sample[0].shape != (1,)
    if summed and is_vector and not np.array_equal(whole, sample[0]):  # z itself is a stub
        return lambda *arguments: np.sum(f(*arguments))
    return None
