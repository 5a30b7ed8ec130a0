"""A graph as a `symbolic` tree, in which each function stays inside the one that takes it."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Callable

import numpy as np

from convexreg.core.formula import Formula, Legend
from convexreg.cvx.fingerprint import given_name
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.graph import FREE, Condition, Graph, Step
from convexreg.cvx.reader.walk import Walk, is_linear, kind_of
from convexreg.cvx.tree import Node, nodes, operands
from convexreg.symbolic.expressions import Expr, Relation, Symbol, added, as_expr, over, times
from convexreg.symbolic.facts import facts_of
from convexreg.symbolic.facts.record import has_facts
from convexreg.symbolic.legend import InLegend
from convexreg.symbolic.operations import LOG, STACK, end_to_end, function, spread, stacked
from convexreg.symbolic.writing import written

MOST_PIECES = 4  # of a vector, that read better one by one than as a matrix
MOST_SUMMANDS = 8  # a longer sum is cut short


Spelled = dict[int, tuple[Callable[..., Expr], list[Affine]]]  # by place among the variables
# What the reader has no rule for, or would write as minus a convex function.
_SPELLINGS: dict[str, Callable[..., Expr]] = {
    "AddExpression": lambda *parts: added(parts),
    "multiply": times,
    "DivExpression": over,
    "minimum": lambda *parts: function("min", len(parts), np.minimum)(*parts),
    "log": LOG,
    "log1p": lambda x: LOG(as_expr(1.0) + x),
    "atan": function("arctan", 1, np.arctan),
    "tanh": function("tanh", 1, np.tanh),
    "asinh": function("arsinh", 1, np.arcsinh),
}


def spelled_out(walk: Walk, root: Node) -> Spelled:
    """Gives each such part of a tree a variable of its own, and says what that stands for."""
    spelled: Spelled = {}
    for node in () if root.is_dcp() else nodes(root, branches=operands):
        if kind_of(node) in _SPELLINGS and (
            _is_shifted(node) or not (is_linear(node) or node.is_constant())
        ):
            parts = [Affine.of(walk.value(part)) for part in operands(node)]
            spelled[len(walk.graph.variables)] = _SPELLINGS[kind_of(node)], parts
            walk.graph.variables.append(("", walk.stand_in(node)))
        elif kind_of(node) == "MulExpression" and not is_linear(node):
            raise ValueError("A product of two matrices that vary has no formula.")
    return spelled


def _is_shifted(node: Node) -> bool:
    """As 1 − exp(−|w|) is. Taken apart, its sum would have the length of w for a constant."""
    is_a_vector_sum = kind_of(node) == "AddExpression" and node.size > 1 and not node.is_convex()
    return is_a_vector_sum and any(part.is_constant() for part in operands(node))


class Trees:
    def __init__(self, graph: Graph, legend: Legend, spelled: Spelled | None = None) -> None:
        self.graph, self.names, self.spelled = graph, InLegend(legend), spelled or {}
        self.own: list[Formula] = []  # the variables other than the first
        # A key for each column: its step, or a negative number for its variable.
        self._keys = graph.owner.copy()
        for k, (_, variable) in enumerate(graph.variables):
            self._keys[variable.matrix.indices] = FREE - 1 - k
        self._source = functools.cache(self._new_source)

    def vector(self, affine: Affine) -> Expr:
        """It may be one number, which stands for all the entries."""
        flat = affine.reshaped(-1)
        if not 1 < len(runs := self._runs(flat)) <= MOST_PIECES:
            return self._sum(flat)
        return end_to_end([self._in_full(flat[start:stop]) for start, stop in runs])

    def conditions(self, condition: Condition) -> list[Relation]:
        holds = facts_of(condition.atom, self.names).holds
        return holds(self.vector(condition.argument))

    def _in_full(self, affine: Affine) -> Expr:
        tree = self.vector(affine)
        if tree.size < affine.size <= MOST_PIECES:
            return end_to_end([tree] * affine.size)
        return spread(tree, affine.size)

    def _new_source(self, key: int) -> Expr:
        """A variable, or the values of a step."""
        if key >= 0:
            return self._step(self.graph.steps[key])
        size, k = int(np.sum(self._keys == key)), FREE - 1 - key
        if k in self.spelled:
            operation, parts = self.spelled[k]
            return spread(operation(*map(self.vector, parts)), size)
        name = self.graph.variables[k][0] if k >= 0 else "var0"  # or else the reader made it up
        if k == 0:
            return Symbol(Formula(name, name), size, index="i" if name == "r" else "j")
        self.own.append(Formula.words(name) if given_name(name) else self.names.shared.symbol("u"))
        return Symbol(self.own[-1], size, index="j")

    def _step(self, step: Step) -> Expr:
        atom, argument, _ = step
        if not has_facts(atom):
            raise ValueError(f"{type(atom).__name__} has no formula.")
        (blocks, width), facts = argument.shape, facts_of(atom, self.names)
        if atom.separable:
            return spread(facts.value(self.vector(argument)), blocks)
        if blocks > 1 and width <= MOST_PIECES:
            whole, groups = stacked(
                [spread(self.vector(argument[:, k]), blocks) for k in range(width)]
            )
            return facts.on(groups).value(whole)
        if 1 < blocks <= MOST_PIECES:
            return end_to_end(
                [self._step(step._replace(argument=argument[[k]])) for k in range(blocks)]
            )
        parts = [argument[:, :-1], argument[:, -1]] if facts.last_apart else [argument]
        first, *last = map(self._in_full, parts)
        if blocks > 1:
            rows = np.arange(first.size).reshape(blocks, -1).tolist()
            facts = facts.on(self.names.groups(tuple(map(tuple, rows))))
        return facts.value(STACK(first, *last, size=argument.size) if last else first)

    def _runs(self, flat: Affine) -> list[tuple[int, int]]:
        """The stretches in which each entry is the one before, a fixed number of places on."""
        keys = self._keys[flat.matrix.indices]
        rows = [slice(*ends) for ends in itertools.pairwise(flat.matrix.indptr)]
        shapes = [(keys[row].tobytes(), flat.matrix.data[row].tobytes()) for row in rows]
        starts = [0] + [k for k in range(1, flat.size) if shapes[k] != shapes[k - 1]]
        return list(itertools.pairwise([*starts, flat.size]))

    def _sum(self, flat: Affine) -> Expr:
        used = sorted(set(self._keys[flat.matrix.indices].tolist()), key=lambda k: (k < 0, abs(k)))
        wide = flat.widened(self.graph.size)
        parts = [self.names.image(wide[:, self._keys == key], self._source(key)) for key in used]
        if len(parts) > MOST_SUMMANDS:
            checksum = zlib.crc32(written(added(parts)).text.encode())
            more = Formula.words(f"[{len(parts) - 3} more terms, checksum {checksum:08x}]")
            parts[2:-1] = [Symbol(more, flat.size, index="")]
        return self.names.shifted(added(parts), flat.offset)
