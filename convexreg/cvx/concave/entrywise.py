"""The parts of a CVXPY tree that apply one function to each entry of something."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.atoms.concave import Separable
from convexreg.atoms.concave.curve import Tree
from convexreg.core.arrays import Array, dense
from convexreg.cvx.concave.proof import SMOOTH, UnprovedError, curve_of
from convexreg.cvx.fingerprint import fingerprint
from convexreg.cvx.reader.walk import kind_of
from convexreg.cvx.tree import Node, operands

MAX_CURVES = 40  # different ones in a sum; each takes a proof
_KINKED = "abs", "maximum", "minimum", "HuberAtom"
_MOVES = "index", "special_index", "reshape", "transpose"
_SAME_NAME = {"PowerApprox": "Power"}


class Entrywise(NamedTuple):
    """f(inner). The tree has "x" for an entry of `inner`, and may have arrays among its numbers."""

    inner: cp.Expression
    key: str  # two with the same one have the same `inner`
    tree: Tree

    @classmethod
    def itself(cls, node: Node, tree: Tree = "x") -> Entrywise:
        return cls(node, fingerprint(node), tree)


class ConcaveSum(NamedTuple):
    """constant + Σ of concave, rising functions of the entries of `size`, or |inner|^power."""

    inner: cp.Expression
    power: int
    terms: Separable
    constant: float

    @property
    def size(self) -> cp.Expression:
        if self.power == 2:
            return cp.square(self.inner)
        return cp.abs(self.inner) if self.inner.is_affine() else self.inner


def entrywise(root: Node) -> Entrywise:
    """With the innermost `inner` through which alone it depends on w."""
    seen: dict[int, Entrywise] = {}

    def of(node: Node) -> Entrywise:
        if id(node) not in seen:
            seen[id(node)] = read(node)
        return seen[id(node)]

    def read(node: Node) -> Entrywise:
        name, parts = _SAME_NAME.get(kind_of(node), kind_of(node)), operands(node)
        if norm := _root_of_squares(node):
            return Entrywise.itself(norm[0], ("DivExpression", ("Power", "x", 2.0), norm[1]))
        if name in _MOVES and not node.is_affine():  # |w|[1:] is |w[1:]|
            f = of(parts[0])
            if f.inner.shape == parts[0].shape and not [*_arrays(f.tree)]:
                return Entrywise.itself(node.copy([f.inner]), f.tree)
        if name not in (*SMOOTH, *_KINKED) or (node.is_affine() and not _is_a_multiple(node)):
            return Entrywise.itself(node)
        varying = [of(part) for part in parts if not part.is_constant()]
        if len({each.key for each in varying}) > 1 or varying[0].inner.shape != node.shape:
            return Entrywise.itself(node)
        trees = [_numbers(part) if part.is_constant() else of(part).tree for part in parts]
        settings = (node.get_data() or [])[:1]  # an exponent, or Huber's knee
        return varying[0]._replace(tree=(name, *trees, *map(_numbers, settings)))

    return of(root)


def _root_of_squares(node: Node) -> tuple[cp.Expression, float] | None:
    """‖x‖₂ and k, for ‖x‖₂²/k. A function of the norm can set x to exactly 0."""
    name, parts = kind_of(node), operands(node)
    if name == "quad_over_lin" and parts[1].is_constant() and parts[0].is_affine():
        x, divisor = parts[0], _numbers(parts[1])
    elif name == "Sum" and kind_of(parts[0]).startswith("Power") and parts[0].p.value == 2:
        x, divisor = parts[0].args[0], 1.0
    else:
        return None
    if not x.is_affine():
        return None
    norm = cp.norm(x, "fro") if node.axis is None else cp.norm(x, 2, node.axis, node.keepdims)
    return norm, divisor


def _is_a_multiple(node: Node) -> bool:
    """Of its one operand that varies, by the same number for every entry."""
    constants = [part for part in operands(node) if part.is_constant()]
    return kind_of(node) != "AddExpression" and not any(np.ndim(_numbers(c)) for c in constants)


def _numbers(constant: Any) -> Any:
    values = np.asarray(dense(getattr(constant, "value", constant)), dtype=float)
    return values.flat[0].item() if np.all(values == values.flat[0]) else values


def concave_sum(parts: list[tuple[Array, Entrywise]], power: int) -> ConcaveSum:
    """Σ weights∘f(inner), for parts with the same `inner`. Raises `UnprovedError`."""
    inner, weights = parts[0][1].inner, np.array([each.ravel() for each, _ in parts])
    weight = np.abs(weights).max(axis=0)
    # Rounded, so that one function under many weights is seen to be one.
    mantissas, exponents = np.frexp(weights / np.where(weight, weight, 1))
    shares = np.ldexp(mantissas.round(15), exponents).reshape(len(parts), *inner.shape)
    terms = (("multiply", share, f.tree) for share, (_, f) in zip(shares, parts, strict=True))
    tree, charged = ("AddExpression", *terms), np.flatnonzero(weight)
    arrays = [np.broadcast_to(each, inner.shape).ravel()[charged] for each in _arrays(tree)]
    distinct, which = np.unique(np.transpose(arrays), axis=0, return_inverse=True)
    if len(distinct) > MAX_CURVES:
        raise UnprovedError(f"concave: it has over {MAX_CURVES} different shapes")
    trees = [_filled(tree, iter(row.tolist())) for row in distinct]
    found = [curve_of(each, inner.is_affine(), of_square=power == 2) for each in trees]
    curves, constants = zip(*found, strict=True)
    own = Separable(curves, which.ravel(), weight[charged], np.ones(len(charged)))
    constant = float(own.weight @ np.array(constants)[own.which])
    return ConcaveSum(inner, power, own.among(charged, inner.size), constant)


def _arrays(tree: Tree) -> Iterator[Array]:
    if isinstance(tree, tuple):
        for part in tree[1:]:
            yield from _arrays(part)
    elif isinstance(tree, np.ndarray | np.generic):
        yield np.asarray(tree)


def _filled(tree: Tree, numbers: Iterator[float]) -> Tree:
    """With the next number in place of each array."""
    if isinstance(tree, tuple):
        return tree[0], *(_filled(part, numbers) for part in tree[1:])
    return next(numbers) if isinstance(tree, np.ndarray | np.generic) else tree
