"""The facts of the atoms whose argument is written as a matrix, and of a quadratic form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from convexreg.atoms.base import Atom
from convexreg.atoms.eigenvalues import Eigenvalues
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.maximum import Maximum
from convexreg.atoms.negative_log import NegativeLog
from convexreg.atoms.spectral import Spectral
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import (
    PRODUCT,
    ZERO,
    Call,
    Expr,
    Grid,
    Operation,
    Relation,
    factored,
    flat,
    variables,
)
from convexreg.symbolic.facts.blockwise import singular_value_norm
from convexreg.symbolic.facts.record import Conjugate, Facts, facts_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.matrices import product, shaped
from convexreg.symbolic.names import Names
from convexreg.symbolic.operations import INVERSE, balanced, dot, on_whole, to_number, without_sign
from convexreg.symbolic.perspectives import spectrum


@dataclass(frozen=True)
class OfMatrix(Spectral):
    """Its argument is one matrix."""


@dataclass(frozen=True)
class OfSymmetric(Eigenvalues):
    """Its argument is one symmetric matrix with this many rows, and so is its slope."""

    side: int


@dataclass(frozen=True)
class QuadraticForm(Atom):
    """vᵀPv, for a constant P that is positive definite."""

    matrix: Expr

    quadratic = True


def matrix_power(side: int, power: float) -> Operation:
    """P⁻¹, or the square root P^½, of a symmetric matrix with no negative eigenvalue."""

    def in_numpy(entries: Any) -> Any:
        matrix = np.reshape(entries, (side, side))
        if power < 0:
            return np.linalg.pinv(matrix + matrix.T, 0).ravel() * 2
        values, vectors = np.linalg.eigh(matrix)
        return np.ravel(vectors * np.maximum(values, 0) ** power @ vectors.T)

    shown = (INVERSE.text, INVERSE.latex) if power < 0 else ("$0^½", "{$0}^{1/2}")
    return on_whole(
        *shown, in_numpy, lambda P: cp.Constant(in_numpy(P.value)), index=Grid((side, side))
    )


def _log_det_over(matrix: Any, c: Any) -> tuple[Any, list[cp.Constraint]]:
    """c·log det(M/c). The determinant is at least the product of this triangle's diagonal."""
    side = matrix.shape[0]
    triangle, logs = cp.multiply(np.tri(side), cp.Variable((side, side))), cp.Variable(side)
    blocks = cp.bmat([[matrix, triangle], [triangle.T, cp.diag(cp.diag(triangle))]])
    return cp.sum(logs), [blocks >> 0, cp.ExpCone(logs, c * np.ones(side), cp.diag(triangle))]


@facts_of.register
def _of_matrix(atom: OfMatrix, names: Names) -> Facts:
    is_largest, shape = atom.inner == MaxNorm(), atom.shape
    facts = singular_value_norm(is_largest, shape, "C", Formula("@0", "@0"), names)

    def thresholded(v: Any, t: Any) -> Any:
        left, values, right = np.linalg.svd(np.reshape(v, shape), full_matrices=False)
        return np.ravel(left * np.maximum(values - t, 0) @ right)

    shown = (
        "U diag((σ − @1)₊) Qᵀ,   where @0 = U diag(σ) Qᵀ is the singular value decomposition",
        r"U \operatorname{diag}((\sigma - @1)_+) Q^\top, \quad \text{where } @0 = U "
        r"\operatorname{diag}(\sigma) Q^\top \text{ is the singular value decomposition}",
    )
    prox = on_whole(*shown, thresholded, None, index=Grid(shape))
    return facts if is_largest else facts._replace(proxes=lambda v, t: [prox(v, t)])


@facts_of.register
def _of_symmetric(atom: OfSymmetric, names: Names) -> Facts:
    side, shape = atom.side, (atom.side, atom.side)

    def by_eigenvalues() -> Facts:
        return facts_of(Eigenvalues(atom.inner), names)

    def general(z: Expr, c: Expr) -> Conjugate:
        found = by_eigenvalues().conjugate(z, c)
        return found._replace(domain=found.domain[1:])  # the first says that z is symmetric

    if atom.inner == Maximum():
        largest = to_number(
            "λ_max(@0)",
            r"\lambda_{\max}(@0)",
            lambda v: spectrum(v, side)[0],
            lambda v: cp.lambda_max(shaped(v, shape) + shaped(v, shape).T) / 2,
        )
        return Facts(
            largest,
            lambda z, c: Conjugate(
                domain=[Relation(z, "⪰", ZERO), balanced(dot(names.identity(side), z) - c, "=")]
            ),
        )
    if atom.inner != NegativeLog():
        return Facts(by_eigenvalues().value, general)
    meaning = "@ is @ unless its matrix is positive definite"
    names.explain(prose(meaning, Formula("log det", r"\log\det"), Formula("−∞", r"-\infty")))
    inverse = matrix_power(side, -1)
    log_det = to_number(
        "log det(@0)",
        r"\log\det(@0)",
        lambda v: np.log(spectrum(v, side)).sum(),
        lambda v: cp.log_det(shaped(v, shape)),
        rising=True,
    )
    log_det_over = to_number(
        "#1 log det(#0/$1)",
        r"#1 \log\det\frac{@0}{@1}",
        lambda v, c: -special.rel_entr(c, spectrum(v, side)).sum(),
        lambda v, c: _log_det_over(shaped(v, shape), c),
        level=PRODUCT,
        bounded=True,
    )

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        over = log_det_over(-z, c) if variables(c) else c * log_det(-z / c)
        value = -over - c * float(side)
        return Conjugate(value, best=c * inverse(-z))

    return Facts(lambda v: -log_det(v), conjugate, gradient=lambda v: -inverse(v))


@facts_of.register
def _quadratic_form(atom: QuadraticForm, names: Names) -> Facts:
    scale, P = factored(atom.matrix)
    side = round(P.size**0.5)
    inverted = matrix_power(side, -1)
    inverse = P.args[0] if isinstance(P, Call) and P.op == inverted else inverted(P)

    def image(v: Any, matrix: Any) -> Any:
        return np.linalg.cholesky(matrix.value.reshape(side, side)).T @ flat(v)

    def in_numpy(v: Any, matrix: Any, c: Any = 1.0) -> Any:
        return v @ np.reshape(matrix, (side, side)) @ v / c if np.any(v) else 0.0

    written = "$0ᵀ#1#0", r"{$0}^\top #1 #0", in_numpy
    form = to_number(*written, lambda v, M: cp.sum_squares(image(v, M)), level=PRODUCT)
    form_over = to_number(
        *written,
        lambda v, M, c: cp.quad_over_lin(image(v, M), c),
        level=PRODUCT,
        below=("$2", "{$2}"),
    )

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        (k, slope), (m, weight) = factored(without_sign(z)), factored(c * scale)
        value = form_over(slope, inverse, weight) if variables(c) else form(slope, inverse) / weight
        best = product(inverse, z, (side, side, 1)) / (c * scale) / 2
        return Conjugate(value * (k**2 * m**-1) / 4, best=best)

    def gradient(v: Expr) -> Expr:
        return product(atom.matrix, v, (side, side, 1)) * 2.0

    return Facts(lambda v: form(v, P) * scale, conjugate, gradient=gradient)
