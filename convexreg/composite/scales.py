"""Typical sizes of the variables and of the objective, which change with the units as they do.

They only set step lengths. A poor guess costs iterations, and never changes an answer.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass

import numpy as np

from convexreg.composite.problem import Composite
from convexreg.composite.term import Term
from convexreg.core.arrays import Array

STEEP = 1e3  # the growth of a term when its argument doubles: as fast as the tenth power
SWOLLEN = 30

_known: weakref.WeakKeyDictionary[Composite, Scales] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Scales:
    variables: Array
    objective: float

    @classmethod
    def of(cls, problem: Composite) -> Scales:
        """The loss sizes the variables that it sees, and each later term those that it adds."""
        if problem in _known:
            return _known[problem]
        sizes = np.zeros(problem.size)
        with np.errstate(all="ignore"):
            while not sizes.all():
                unknown = np.count_nonzero(sizes == 0)
                for term in problem.terms:
                    sizes = _spread(term, sizes, _argument_sizes(term, sizes))
                if np.count_nonzero(sizes == 0) == unknown:
                    sizes = _assume_ones(problem, sizes)
            changes = (_usual_change(term, sizes) for term in problem.terms)
            _known[problem] = cls(sizes, next((change for change in changes if change > 0), 1.0))
        return _known[problem]

    def reaching(self, x: Array) -> Scales:
        """With no variable's size below its entry of x."""
        return Scales(np.maximum(self.variables, np.abs(x)), self.objective)

    @np.errstate(all="ignore")
    def lowered_to(self, size: float, problem: Composite) -> Scales:
        """With the objective's actual size, if a steep term such as exp r swelled the guess."""
        steep = (
            _change(term, self.variables) > STEEP * _change(term, self.variables, 0.5)
            for term in problem.terms
            if term.atom.smooth and not term.atom.quadratic
        )
        swollen = 0 < STEEP * size < self.objective and any(steep)
        return Scales(self.variables, size) if swollen else self

    def arguments(self, term: Term) -> Array:
        """The typical size of each entry of the term's argument."""
        reach = np.sqrt(term.map.squares.times(self.variables**2))
        # A distant offset, as in w ≤ 1e9, says nothing of how far the argument moves.
        offset = np.minimum(term.map.magnitudes.offset, reach.max() or np.inf)
        with np.errstate(all="ignore"):
            known = np.where(reach > 0, np.hypot(reach, offset), term.map.magnitudes.offset)
            sizes = term.atom.typical_sizes(known.reshape(term.shape))
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)

    def steps(self, term: Term) -> Array:
        """Steps t at which ‖Ax‖²/t curves about as much as the loss does, in each variable."""
        squares = self.arguments(term) ** 2
        load = term.map.squares.transposed_times(1 / squares.ravel(), len(self.variables))
        load = (load * self.variables**2)[load > 0]
        return term.atom.allowed_steps(squares * (load.mean() if load.size else 1) / self.objective)


def _argument_sizes(term: Term, sizes: Array) -> Array:
    """As far as the offset and the variables of known size tell. 0 stands for unknown."""
    known = np.sqrt(term.map.squares.times(sizes**2) + term.map.offset**2)
    return term.atom.typical_sizes(known.reshape(term.shape)).ravel()


def _spread(term: Term, sizes: Array, arguments: Array) -> Array:
    """Gives each unknown variable the size at which it alone would move its rows that far."""
    if sizes.all() or not arguments.any():
        return sizes
    squares, known = term.map.squares, arguments > 0
    touched = (squares.matrix > 0).T
    wanted = np.pad(touched @ arguments**2, (0, len(sizes) - squares.columns))
    found = np.sqrt(wanted / squares.transposed_times(1.0 * known, len(sizes)))
    return np.where((sizes == 0) & np.isfinite(found), found, sizes)


def _assume_ones(problem: Composite, sizes: Array) -> Array:
    """Where nothing sets a scale, the first argument that has none is taken to be about 1."""
    for term in problem.terms:
        found = _spread(term, sizes, np.ones(term.map.rows))
        if np.any(found != sizes):
            return found
    return np.where(sizes > 0, sizes, 1.0)


def _usual_change(term: Term, sizes: Array) -> float:
    """Each variable was sized as if it acted alone, and exp would make too much of their sum."""
    if term.atom.smooth and not term.atom.quadratic and not term.map.offset.any():
        alone = _change(term, sizes, term.map.columns**-0.5)
        if _change(term, sizes, 0.5) > SWOLLEN * alone:
            return alone
    return _change(term, sizes)


def _change(term: Term, sizes: Array, share: float = 1.0) -> float:
    """How much the term varies over arguments of this share of their typical size."""
    offset = term.map.offset
    typical = share * (np.abs(offset) if offset.any() else _argument_sizes(term, sizes))
    values = np.array([term.atom.value(k * typical.reshape(term.shape)) for k in (-1, 0, 0.5, 1)])
    values = np.where(np.isfinite(values), values, np.nan)
    return float(np.nansum(term.weight * (np.fmax.reduce(values) - np.fmin.reduce(values))))
