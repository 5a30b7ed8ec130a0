"""The one object between models and solvers:  minimize Σₖ cₖ·fₖ(Aₖx + dₖ)."""

from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.term import AffineMap, Term, at_most

__all__ = ["AffineMap", "Composite", "PrimalDual", "Term", "at_most"]
