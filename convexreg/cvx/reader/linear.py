"""CVXPY's affine atoms, by class name. A rule takes the node and the values of its operands.

A value is an `Affine`, or a plain array (dense or sparse) if it is a constant.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arrays import dense
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.errors import UnreadableError
from convexreg.cvx.tree import Node

MAX_RUNNING_ENTRIES = 20_000_000  # a running sum or maximum of k numbers reads k² entries


def check_running_size(node: Node, rows: Affine) -> None:
    if rows.size * rows.shape[1] > MAX_RUNNING_ENTRIES:
        reason = f"it would read more than {MAX_RUNNING_ENTRIES:,} entries"
        raise UnreadableError(type(node).__name__, reason)


def from_blocks(rows: Affine, like: Affine, axis: int | None) -> Affine:
    """Undoes `like.blocks(axis)`."""
    places = Affine.of(np.arange(like.size).reshape(like.shape)).blocks(axis).offset
    return rows.take(np.argsort(places))


def _moving(arrange: Callable[..., Any]) -> Callable[..., Affine]:
    """The rule for an atom that only moves entries, as `arrange(node, *arrays)` does."""
    return lambda node, *parts: Affine.arranged(lambda *labels: arrange(node, *labels), *parts)


def _unchanged(node: Node, x: Affine) -> Affine:
    return x


def _add(node: Node, *parts: Any) -> Affine:
    affines = [Affine.of(part).broadcast(node.shape) for part in parts]
    if len(affines) == 2:
        return affines[0] + affines[1]
    return Affine.stacked(affines).reshaped(len(affines), node.size).summed(0)


def _multiply(node: Node, left: Any, right: Any) -> Affine:
    return left * dense(right) if isinstance(left, Affine) else right * dense(left)


def _matmul(node: Node, left: Any, right: Any) -> Affine:
    if not (left.shape and right.shape):
        return _multiply(node, left, right)
    rows = left.shape if len(left.shape) > 1 else (1, *left.shape)
    columns = right.shape if len(right.shape) > 1 else (*right.shape, 1)
    if len(rows) > 2 or len(columns) > 2:
        spread = _reshaped(left, (*rows, 1)), _reshaped(right, (*columns[:-2], 1, *columns[-2:]))
        return _multiply(node, *spread).summed(-2)
    if isinstance(left, Affine):
        return left.mapped(_on_each_row(right.reshape(columns).T, rows[0]))
    return right.mapped(_on_each_column(left.reshape(rows), columns[1]))


def _on_each_row(matrix: Any, count: int) -> Any:
    return matrix if count == 1 else sparse.kron(sparse.eye_array(count), matrix, format="csr")


def _on_each_column(matrix: Any, count: int) -> Any:
    return matrix if count == 1 else sparse.kron(matrix, sparse.eye_array(count), format="csr")


def _reshaped(value: Any, shape: tuple[int, ...]) -> Any:
    return value.reshaped(*shape) if isinstance(value, Affine) else dense(value).reshape(shape)


def _kronecker(node: Node, left: Any, right: Any) -> Affine:
    (a, b), (c, d) = left.shape, right.shape
    return _multiply(node, _reshaped(left, (a, 1, b, 1)), _reshaped(right, (1, c, 1, d)))


def _convolve(node: Node, left: Any, right: Any) -> Affine:
    kernel, signal = (right, left) if isinstance(left, Affine) else (left, right)
    taps = dense(kernel).ravel()
    shape = node.size, signal.size
    return signal.mapped(sparse.diags_array([*taps], offsets=-np.arange(len(taps)), shape=shape))


def _cumsum(node: Node, x: Affine) -> Affine:
    check_running_size(node, rows := x.blocks(node.axis))
    running = _on_each_row(np.tri(rows.shape[1]), rows.shape[0])
    return from_blocks(rows.mapped(running), x, node.axis)


_WRAPS = """real conj nonneg_wrap nonpos_wrap psd_wrap nsd_wrap symmetric_wrap hermitian_wrap
    skew_symmetric_wrap"""
UNCHANGED = _WRAPS.split()

LINEAR: dict[str, Any] = {
    "imag": lambda node, x: x * 0.0,
    "AddExpression": _add,
    "NegExpression": lambda node, x: -x,
    "multiply": _multiply,
    "DivExpression": lambda node, x, divisor: x * (1 / dense(divisor)),
    "MulExpression": _matmul,
    "kron": _kronecker,
    "conv": _convolve,
    "convolve": _convolve,
    "Sum": lambda node, x: x.summed(node.axis),
    "cumsum": _cumsum,
    "Trace": lambda node, x: Affine.arranged(np.linalg.diagonal, x).summed(-1),
    "Promote": lambda node, x: x.reshaped().broadcast(node.shape),
    "broadcast_to": lambda node, x: x.broadcast(node.shape),
    "index": lambda node, x: x[node.get_data()[1]],
    "special_index": lambda node, x: x[node.key],
    "upper_tri": lambda node, x: x[..., *np.triu_indices(x.shape[-1], 1)],
    "reshape": _moving(lambda node, x: x.reshape(node.shape, order=node.order)),
    "transpose": _moving(lambda node, x: x.transpose(node.axes)),
    "diag_vec": _moving(lambda node, x: np.diag(x, node.k)),
    "diag_mat": _moving(lambda node, x: np.diag(x, node.k)),
    "Hstack": _moving(lambda node, *parts: np.hstack(parts)),
    "Vstack": _moving(lambda node, *parts: np.vstack(parts)),
    "Concatenate": _moving(lambda node, *parts: np.concatenate(parts, axis=node.axis)),
}
LINEAR |= dict.fromkeys(UNCHANGED, _unchanged)
