"""Concave, rising functions of a size t ≥ 0, and sums of them over |wⱼ|."""

from convexreg.atoms.concave.curve import Curve, Piece
from convexreg.atoms.concave.separable import Separable

__all__ = ["Curve", "Piece", "Separable"]
