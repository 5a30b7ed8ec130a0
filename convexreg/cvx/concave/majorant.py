"""A sum of convex parts, concave parts, and concave, rising functions of such sums.

Each concave function lies below its tangents. With those in its place, the sum is a convex function
that touches it at a point and lies above it elsewhere: a majorant.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Container, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.concave import Separable
from convexreg.core.arrays import EPS, Array, Matrix, dense
from convexreg.cvx.concave.entrywise import ConcaveSum, Entrywise, concave_sum, entrywise
from convexreg.cvx.concave.proof import UnprovedError
from convexreg.cvx.reader import read
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.walk import Walk, is_linear, kind_of
from convexreg.cvx.tree import Node, nodes, operands

Weighted = tuple[Array, Node]  # Σ weights∘node
_ROUND_OFF = 1e-11  # of w: a size that so small a change can move by as much is 0
_ZERO_ONLY_AT_ZERO = "abs", "norm1", "norm_inf", "Pnorm", "PnormApprox", "Power", "PowerApprox"


class Majorized:
    """Raises ValueError, which says what in the expression has no such form."""

    def __init__(self, w: cp.Variable, expression: cp.Expression) -> None:
        self.w = w
        self.convex: list[Weighted] = []
        self.concave: list[Weighted] = []
        self.curved: list[ConcaveSum] = []
        self.outer: list[Weighted] = []  # each a concave, monotone atom of CVXPY's
        # In s − huber(s), a sum or a norm s stays whole.
        inners = [f.inner for f in map(entrywise, _outermost(expression)) if f.tree != "x"]
        whole = {id(x) for x in inners if not x.is_affine()}
        self.constant, self._summands = _summands(w, expression, whole)
        alike: dict[str, list[tuple[Weighted, Entrywise]]] = {}
        for part in self._summands:
            weights, node = part if id(part[1]) in whole else _by_entries(part)
            f = entrywise(node)
            alike.setdefault(f.key, []).append(((weights, node), f))
        for parts in alike.values():
            self._add(parts)
        inside = [(1.0, each.size) for each in self.curved]
        for sign, x in inside + [one for each in self.outer for one in _directions(*each)]:
            if not (sign * x).is_convex():
                Majorized(w, sign * cp.sum(x))

    def _add(self, parts: list[tuple[Weighted, Entrywise]]) -> None:
        """As one concave function if they are one, or else those that CVXPY's rules leave."""
        left, doubts = [k for k, (one, _) in enumerate(parts) if not _total(one).is_dcp()], []
        waiting = set(range(len(parts)))
        tries = [(list(waiting), 1), (left, 1), (left, 2)]
        for some, power in tries + [([k], power) for k in left for power in (1, 2)]:
            if some and waiting.issuperset(some):
                try:
                    self.curved.append(self._as_one([parts[k] for k in some], power))
                    waiting.difference_update(some)
                except UnprovedError as doubt:
                    doubts.append(doubt)
        for weights, node in (parts[k][0] for k in sorted(waiting)):
            for side in filter(np.any, (weights.clip(0), weights.clip(max=0))):
                if (total := _total((side, node))).is_dcp():
                    (self.convex if total.is_convex() else self.concave).append((side, node))
                elif _directions(side, node):
                    self.outer.append((side, node))
                else:
                    raise ValueError(f"{node} was not shown to be {doubts[0]}")

    def _as_one(self, parts: list[tuple[Weighted, Entrywise]], power: int) -> ConcaveSum:
        inner = parts[0][1].inner
        if all(isinstance(f.tree, str) for _, f in parts):
            raise UnprovedError("any of those")
        if not (inner.is_affine() or self._is_never_negative(inner)):
            raise UnprovedError("a function of something that is never negative")
        if power == 2 and not (inner.is_affine() or inner.is_convex()):
            raise UnprovedError("concave")
        return concave_sum([(weights, f) for (weights, _), f in parts], power)

    def _is_never_negative(self, node: Node) -> bool:
        if node.is_nonneg():
            return True
        with contextlib.suppress(ValueError):
            entries = (node[place] for place in np.ndindex(node.shape)) if node.shape else [node]
            return is_linear(node) and all(Majorized(self.w, x).least >= 0 for x in entries)
        return False

    @property
    def least(self) -> float:
        """A number that it never goes below."""
        if not all(_total(each).is_nonneg() for each in self.convex + self.concave + self.outer):
            return -np.inf
        return self.constant + sum(each.constant for each in self.curved)

    @property
    def is_steep(self) -> bool:
        return any(each.terms.is_steep for each in self.curved)

    @functools.cached_property
    def of_groups(self) -> tuple[Matrix, Separable] | None:
        """Where it is `least` plus a concave, rising function of the length of each of some groups.

        The matrix has a row for each group, with a 1 for each member. They do not overlap.
        """
        if self.convex or self.concave or self.outer:
            return None
        found = [_groups_of(self.w, each) for each in self.curved]
        if any(each is None for each in found):
            return None
        members = sparse.vstack([each[0] for each in filter(None, found)], format="csr")
        if members.sum(axis=0).max() > 1:
            return None
        return members, Separable.joined([each[1] for each in filter(None, found)])

    @property
    def separable(self) -> Separable | None:
        """The same, where each group is one coefficient."""
        if self.of_groups is None or (members := self.of_groups[0]).nnz > members.shape[0]:
            return None
        return self.of_groups[1].among(members.indices, self.w.size)

    def value(self, point: Array) -> float:
        """By its curves, in which the terms that cancel on a plateau are already gone."""
        *sizes, rest = self._values(point, *self._sizes, self._rest)
        curved = zip(self.curved, sizes, strict=True)
        return float(
            rest + sum(one.constant + one.terms.values(x.ravel()).sum() for one, x in curved)
        )

    @functools.cached_property
    def _sizes(self) -> list[cp.Expression]:
        return [each.size for each in self.curved]

    @functools.cached_property
    def _rest(self) -> cp.Expression:
        return cp.sum(
            [cp.Constant(self.constant), *map(_total, self.convex + self.concave + self.outer)]
        )

    def rounding(self, point: Array) -> float:
        """More than the expression, as it was typed, can lose where its summands cancel."""
        values = self._values(point, *(node for _, node in self._summands))
        pairs = zip(self._summands, values, strict=True)
        return 100 * EPS * sum(np.abs(weights * each).sum() for (weights, _), each in pairs)

    def tangent(self, point: Array) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The majorant at this point. A size at 0 under an infinite slope is held there."""
        parts, held = [*map(_total, self.convex)], list[cp.Constraint]()
        if self.concave:
            slopes = self._subtracted.subgradient(point.ravel()).reshape(self.w.shape)
            parts.append(_total((-slopes, self.w)))
        for slopes, size in self._linearized(point):
            steep = np.isinf(slopes)
            held += _vanishing(self.w, steep, size) if steep.any() else []
            part, own = _total((np.where(steep, 0, slopes), size)), list[cp.Constraint]()
            if not part.is_convex():
                part, own = Majorized(self.w, part).tangent(point)
            parts, held = [*parts, part], held + own
        whole = cp.sum(parts) if parts else cp.Constant(0.0) * cp.sum(self.w)
        return whole + (self.value(point) - float(self._values(point, whole)[0])), held

    @functools.cached_property
    def _subtracted(self) -> Any:
        return read(self.w, -cp.sum([*map(_total, self.concave)]))

    def _linearized(self, point: Array) -> Iterator[Weighted]:
        """The slopes of the concave functions, each with what it is a function of."""
        sizes = self._sizes
        jitter = 1 + _ROUND_OFF * np.cos(np.arange(point.size) ** 2).reshape(point.shape)
        found = self._values(point, *sizes), self._values(point * jitter, *sizes)
        for each, size, here, beside in zip(self.curved, sizes, *found, strict=True):
            here = np.where(here > np.abs(beside - here), here, 0.0)
            yield each.terms.slopes(here.ravel()).reshape(size.shape), size
        for weights, node in self.outer:
            jacobians = node._grad(self._values(point, *operands(node)))
            for x, jacobian in zip(operands(node), jacobians, strict=False):
                if jacobian is None and not x.is_constant():
                    raise ValueError(f"{node} has no finite slope at these coefficients")
                if not x.is_constant():
                    slopes = np.dot(jacobian, weights) if np.isscalar(jacobian) else None
                    slopes = jacobian @ weights.ravel("F") if slopes is None else slopes
                    yield np.reshape(slopes, x.shape, order="F"), x

    @np.errstate(all="ignore")
    def _values(self, point: Array, *roots: Node) -> list[Array]:
        """Without setting the variable, which another thread may be reading."""
        known = {id(self.w): np.reshape(point, self.w.shape)}
        for node in nodes(*roots, branches=lambda x: [] if x.is_constant() else operands(x)):
            if node.is_constant():
                known[id(node)] = node.value
            elif node is not self.w:
                given = [known[id(x)] for x in operands(node)]
                known[id(node)] = np.reshape(dense(node.numeric(given)), node.shape)
        return [np.asarray(dense(known[id(root)]), dtype=float) for root in roots]


def _groups_of(w: cp.Variable, part: ConcaveSum) -> tuple[Matrix, Separable] | None:
    """Each size must be the length of some entries of w, times one factor."""
    inner, x = part.inner, part.inner
    lone = kind_of(inner) == "norm1" and inner.args[0].size == 1  # CVXPY's ‖x‖₂ of one number
    if lone or (kind_of(inner) in ("Pnorm", "PnormApprox") and inner.p == 2):
        x = inner.args[0]
    if part.power != 1 or not x.is_affine():
        return None
    places = np.arange(inner.size).reshape(inner.shape)
    rows = Walk(w).convex(x)
    entries = sparse.coo_array(rows.widened(w.size))
    group = (places if x is inner else _spread(places, inner)).ravel()[entries.row]
    kept = (entries.data != 0) & (part.terms.weight[group] > 0)
    charged, group = np.unique(group[kept], return_inverse=True)
    factors, scales = np.abs(entries.data[kept]), np.zeros(len(charged))
    scales[group] = factors
    mixes = len(np.unique(entries.row[kept])) < kept.sum()
    if mixes or rows.offset.any() or np.any(scales[group] != factors):
        return None
    members = sparse.csr_array(
        (np.ones(len(group)), (group, entries.col[kept])), (len(charged), w.size)
    )
    return members, part.terms.on(charged).in_units(scales)


def _total(part: Weighted) -> cp.Expression:
    return cp.sum(cp.multiply(*part))


def _outermost(root: Node, whole: Container[int] = ()) -> list[Node]:
    """The nodes that are not linear in their operands, or whose id is among `whole`."""

    def below(node: Node) -> list[Node]:
        return operands(node) if is_linear(node) and id(node) not in whole else []

    return [x for x in nodes(root, branches=below) if not (below(x) or x.is_constant())]


def _summands(
    w: cp.Variable, expression: cp.Expression, whole: Container[int] = ()
) -> tuple[float, list[Weighted]]:
    """A scalar as a constant, and weights on its `_outermost` nodes."""
    outermost = [node for node in _outermost(expression, whole) if node is not w]
    walk = Walk(w, simplify=False)
    columns = [walk.value(w), *map(walk.stand_in, outermost)]
    total = Affine.of(walk.value(expression))
    weights = dense(total.widened(walk.graph.size)).ravel()
    found = [weights[each.matrix.indices].reshape(each.shape) for each in columns]
    pairs = zip(found, [w, *outermost], strict=True)
    return float(total.offset.sum()), [pair for pair in pairs if pair[0].any()]


def _by_entries(part: Weighted) -> Weighted:
    """‖x‖₁, ‖x‖² and ‖x‖_q^q as sums, so that they join the other functions of xᵢ."""
    weights, node = part
    of_norm = kind_of(node).startswith("Power") and kind_of(node.args[0]).startswith("Pnorm")
    if of_norm and (q := float(node.p.value)) < 1 and abs(q - node.args[0].p) < 4 * EPS:
        return _spread(weights, node.args[0]), cp.power(node.args[0].args[0], q)
    squares = kind_of(node) == "quad_over_lin" and node.args[1].is_constant()
    if not (squares or kind_of(node) == "norm1"):
        return part
    x = node.args[0]
    each = cp.square(x) / node.args[1] if squares else cp.abs(x)
    return _spread(weights, node), each


def _spread(weights: Array, node: Node) -> Array:
    """From the entries of a node to those of its operand that each is made from."""
    axis, x = getattr(node, "axis", None), node.args[0]
    kept = weights if axis is None or node.keepdims else np.expand_dims(weights, axis)
    return np.broadcast_to(kept, x.shape)


def _directions(weights: Array, node: Node) -> list[tuple[float, Node]]:
    """Each operand that varies, with 1 if Σ weights∘node rises with it, and −1 if it falls.

    There are none unless the outermost function, with its weights, is concave and monotone.
    """
    sign = 1.0 if weights.min() >= 0 else -1.0
    if not isinstance(node, cp.atoms.atom.Atom) or node.is_atom_affine():
        return []
    varying = {k: x for k, x in enumerate(operands(node)) if not x.is_constant()}
    concave = node.is_atom_concave() if sign > 0 else node.is_atom_convex()
    if not (concave and all(node.is_incr(k) or node.is_decr(k) for k in varying)):
        return []
    return [(sign if node.is_incr(k) else -sign, x) for k, x in varying.items()]


def _vanishing(w: cp.Variable, chosen: Array, size: Node) -> list[cp.Constraint]:
    """That these entries of a size are 0: as linear equations where it is made of norms."""
    held = []
    for weights, node in _summands(w, _total((1.0 * chosen, size)))[1]:
        if kind_of(node) not in _ZERO_ONLY_AT_ZERO:
            return [cp.vec(size, order="C")[np.flatnonzero(chosen)] <= 0]
        x, where = node.args[0], _spread(weights, node) != 0
        zeros = cp.vec(x, order="C")[np.flatnonzero(where)] == 0
        held += [zeros] if x.is_affine() else _vanishing(w, where, x)
    return held
