"""A table of optimality conditions, and its rows for a constraint or for a part of a penalty."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.base import Atom
from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.interval import Interval
from convexreg.checks.optimality.balance import Balance
from convexreg.checks.trial import Answer
from convexreg.composite import Term
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.results.conditions import Condition
from convexreg.symbolic.expressions import SUM, Expr, Operation, Symbol
from convexreg.symbolic.facts.record import facts_of
from convexreg.symbolic.legend import InLegend
from convexreg.symbolic.operations import STACK
from convexreg.symbolic.writing import written

_ZERO = 1e-10  # of its typical size: what the rounding of a prox leaves of a block at its kink
_SPELLED_OUT = 3  # the most variables that are named in one row


class Table(NamedTuple):
    rows: list[Condition]
    dual: Array | None
    nearby: Answer  # the given point, moved onto the kinks and bounds that it just misses
    lam: float | None = None
    conclusive: bool = True  # a row that fails speaks against the point, and not the multipliers


_AS_A_SUM = Operation("@0", "@0", level=SUM)


def constraint_rows(
    term: Term, z: Array, at: Balance, names: Sequence[str], title: str
) -> Iterator[Condition]:
    """A multiplier is 0 unless its constraint binds, so only feasibility can fail here."""
    atom, (blocks, width) = term.atom, term.shape
    argument, offsets = term.exact_argument(at.x), term.map.offset.reshape(term.shape)
    typical = np.r_[np.maximum(at.sizes, np.abs(at.x[: len(at.sizes)])), at.x[len(at.sizes) :]]
    sizes = np.linalg.norm(term.magnitudes(typical), axis=1) + np.finfo(float).tiny
    outside = np.linalg.norm(argument - atom.prox(argument, np.ones((blocks, 1))), axis=1)
    multipliers = np.linalg.norm(z, axis=1) if width > 1 else z[:, 0]
    matrix = sparse.csr_array(term.map.matrix)
    for i in range(blocks):
        text, left, right = "distance to the set = 0", outside[i], 0.0
        if isinstance(atom, Interval):
            row, upper = matrix[[i]], np.isfinite(atom.high)
            side = -1.0 if row.nnz and (row.data < 0).all() else 1.0  # w ≥ 0, not −w ≤ 0
            sign = "=" if atom.low == atom.high else "≤" if upper == (side > 0) else "≥"
            left = side * (argument[i, 0] - offsets[i, 0])
            right = side * ((atom.high if upper else atom.low) - offsets[i, 0]) + 0.0
            text = f"{_linear(side * row, names)} {sign} {right:.5g}"
        elif isinstance(atom, Epigraph):
            text, left, right = (
                "function ≤ bound",
                atom.atom.value(argument[[i], :-1])[0],
                argument[i, -1],
            )
            multipliers[i] = -z[i, -1]
        name = title if blocks == 1 else f"{title}[{i}]"
        yield Condition(
            "constraint", name, text, None, left, right, multipliers[i], outside[i] / sizes[i]
        )


def term_rows(term: Term, z: Array, at: Balance, names: Sequence[str]) -> Iterator[Condition]:
    """`left` comes from the dual point that would balance the block's coefficients."""
    atom, matrix, count = term.atom, sparse.csr_array(term.map.matrix), len(at.residual)
    values, rest = atom.value(term.argument(at.x)), term.argument(at.moved)
    beside = term.magnitudes(np.r_[at.sizes, at.x[count:]]).max(axis=1)
    for i in range(term.shape[0]):
        block = matrix[i * term.width : (i + 1) * term.width]
        columns = np.unique(block.indices[block.indices < count])
        scaled = block[:, columns].toarray().T / at.forces[columns, None]
        change = np.linalg.lstsq(scaled, -at.residual[columns] / at.forces[columns])[0]
        wanted, violation = z[i] + change, np.abs(scaled @ change).max(initial=0.0)
        own, weight = atom.for_blocks(np.array([i])), term.weight[i]
        if own.norm and np.isfinite(reach := own.dual_norm(wanted[None])[0]):
            is_zero = np.abs(rest[i]).max() <= _ZERO * beside[i]
            size = "|z|" if term.width == 1 else "dual norm of z"
            text = f"at 0: {size} ≤ λc" if is_zero else f"{size} = λc"
            left, right = reach, weight
        else:
            sides = (
                each[0] if term.width == 1 else np.linalg.norm(each) for each in (wanted, z[i])
            )
            text, (left, right) = "z = λc·slope" if term.width == 1 else "‖z‖ = λc·‖slope‖", sides
        is_group = term.width > 1 and block.nnz == term.width
        name = _written(own, block, term.map.offset[i * term.width : (i + 1) * term.width], names)
        multiplier = float(z[i, 0] if term.width == 1 else np.linalg.norm(z[i]))
        yield Condition(
            "group" if is_group else "term",
            name,
            text,
            values[i],
            left,
            right,
            multiplier,
            violation,
        )


def _written(atom: Atom, block: sparse.csr_array, offset: Array, names: Sequence[str]) -> str:
    """The atom of one block, in the names of the columns."""
    texts = [_linear(block[[k]], names, offset[k]) for k in range(len(offset))]
    texts = texts if len(texts) <= _SPELLED_OUT else [texts[0], "…", texts[-1]]
    entries: list[Expr] = [Symbol(Formula.words(text)) for text in texts]
    entries = [_AS_A_SUM(x) if " " in text else x for x, text in zip(entries, texts, strict=True)]
    argument = STACK(*entries, size=len(offset)) if len(offset) > 1 else entries[0]
    return written(facts_of(atom, InLegend(Legend())).value(argument)).text


def _name(j: int, names: Sequence[str]) -> str:
    return names[j] if j < len(names) else f"own[{j - len(names)}]"


def _listed(columns: Array, names: Sequence[str]) -> str:
    listed = [_name(j, names) for j in dict.fromkeys(columns)]
    return ", ".join(listed if len(listed) <= _SPELLED_OUT else [listed[0], "…", listed[-1]])


def _linear(row: sparse.csr_array, names: Sequence[str], offset: float = 0.0) -> str:
    parts = [(a, _name(j, names)) for j, a in zip(row.indices, row.data, strict=True) if a]
    if len(parts) > _SPELLED_OUT:
        return f"{'sum' if np.all(row.data == 1) else 'mix'} of {_listed(row.indices, names)}"
    parts = sorted([*parts, (offset, "")] if offset else parts, key=lambda part: part[0] < 0)
    texts = (name if abs(a) == 1 and name else f"{abs(a):.4g} {name}".strip() for a, name in parts)
    signed = (f"{'+−'[int(a < 0)]} {text}" for (a, _), text in zip(parts, texts, strict=True))
    return " ".join(signed).removeprefix("+ ") or "0"
