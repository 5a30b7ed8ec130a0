"""A concave, rising function p(t) of t ≥ 0 with p(0) = 0, as smooth pieces."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg.atoms.concave import loops
from convexreg.core.arrays import Array

Tree = Any  # "t", a number, or (one of `loops.OPERATIONS`, one or two trees)


class Piece(NamedTuple):
    """p from the end of the piece before up to `end`. On it, p″ only rises or only falls."""

    end: float
    quadratic: tuple[float, float, float] = (0.0, 0.0, 0.0)  # p is a + bt + ct², or else
    trees: tuple[Tree, ...] = ()  # these give p, p′ and p″
    straightens: bool = True  # p″ rises


@dataclass(frozen=True)
class Curve:
    pieces: tuple[Piece, ...]
    first_slope: float  # p′(0), which may be infinite
    power: float | None = None  # q, where p is known to be t^q

    @classmethod
    def of_power(cls, q: float) -> Curve:
        """At q = 0, p jumps to 1."""
        factors = enumerate((1.0, q, q * (q - 1)))
        trees = tuple(("times", factor, ("power", "t", q - k)) for k, factor in factors)
        piece = Piece(math.inf, trees=trees) if q else Piece(math.inf, (1.0, 0.0, 0.0))
        return cls((piece,), math.inf, q)

    @functools.cached_property
    def rows(self) -> Array:
        """As `loops` reads it: a row for each piece, and then the steps of their trees."""
        rows = [np.zeros(loops.WIDTH) for _ in range(len(self.pieces) + 1)]
        start, size = 0.0, len(self.pieces)  # `size` is the row that holds t
        for k, piece in enumerate(self.pieces):
            own = start, piece.end, self.first_slope, piece.straightens, size - k, *piece.quadratic
            rows[k][: loops.STEPS], start = own, piece.end
            for order, tree in enumerate(piece.trees):
                first = len(rows) - k
                _append_steps(tree, rows, size)
                rows[k][loops.STEPS + 2 * order :][:2] = first, len(rows) - k
        return np.array(rows)


def _append_steps(root: Tree, rows: list[Array], size: int) -> None:
    """Each step says how many rows back its operands are. The last gives the tree's value."""

    @functools.cache
    def place(tree: Tree) -> int:
        if tree == "t":
            return size
        row = np.zeros(loops.WIDTH)
        if isinstance(tree, tuple):
            operands = [place(operand) for operand in tree[1:]]
            back = [len(rows) - operands[k] for k in (0, -1)]
            row[: loops.RESULT] = loops.OPERATIONS.index(tree[0]), *back
        else:
            row[loops.RESULT] = tree
        rows.append(row)
        return len(rows) - 1

    place(root if root != "t" else ("times", 1.0, root))
