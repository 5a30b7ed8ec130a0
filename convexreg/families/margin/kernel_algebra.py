"""What a kernel k(x, z) = φ(x)ᵀφ(z) is. Sums, products and positive multiples are kernels too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core import arguments
from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.bases import MAX_FEATURE_ENTRIES
from convexreg.core.formula import Formula, HasFormula
from convexreg.core.immutable import Immutable
from convexreg.core.inputs import check_matrix, check_new_rows

_DOT = Formula("·", r" \cdot ")


class Kernel(HasFormula, Immutable):
    """`kernel(A, B)` is the matrix of k(a, b) over the rows of A and of B."""

    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel
    _trusted = True  # positive semidefinite by construction
    _universal = False  # it can take any values at any distinct rows

    def __call__(self, A: Any, B: Any) -> Array:
        left, names = check_matrix(A, "A")
        right = check_new_rows(B, left.shape[1], names)
        if left.shape[0] * right.shape[0] > MAX_FEATURE_ENTRIES:
            raise ValueError(
                f"A kernel matrix of {left.shape[0]:,} by {right.shape[0]:,} is past the limit of "
                f"{MAX_FEATURE_ENTRIES:,} entries. Pass the rows in parts."
            )
        return self._between(left, right)

    def _between(self, A: Matrix, B: Matrix) -> Array:
        """A new array, for rows that have been checked."""
        raise NotImplementedError

    def recomputed(self, A: Matrix, B: Matrix) -> Array:
        """The same values by way of scikit-learn, for `compare` to hold against ours."""
        raise NotImplementedError

    def user_functions(self) -> list[str]:
        """The names of those in it. They have no second route."""
        return []

    def _width(self, p: int) -> float:
        """How many dense columns `_features` makes from p; infinite where there is no such map."""
        return math.inf

    def _features(self, X: Matrix) -> Matrix:
        """φ(X), so that the kernel is φ(A)φ(B)ᵀ."""
        raise NotImplementedError

    def _span(self, X: Matrix) -> Matrix:
        """Columns with the span of φ(X), as well conditioned as they can be made."""
        return self._features(X)

    def __add__(self, other: Any) -> Kernel:
        return KernelSum(self, other)

    def __radd__(self, other: Any) -> Kernel:
        starts_a_sum = isinstance(other, int) and other == 0  # as the built-in sum() does
        return self if starts_a_sum else KernelSum(other, self)

    def __mul__(self, other: Any) -> Kernel:
        return KernelProduct(self, other) if callable(other) else ScaledKernel(other, self)

    __rmul__ = __mul__


class _Pair(Kernel):
    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = as_kernel(first), as_kernel(second)
        self._trusted = self.first._trusted and self.second._trusted

    def user_functions(self) -> list[str]:
        return self.first.user_functions() + self.second.user_functions()


class KernelSum(_Pair):
    def __init__(self, first: Any, second: Any) -> None:
        super().__init__(first, second)
        self._universal = self._trusted and (self.first._universal or self.second._universal)

    def __repr__(self) -> str:
        return f"({self.first!r} + {self.second!r})"

    def formula(self) -> Formula:
        return Formula.sum([self.first.formula(), self.second.formula()])

    def _between(self, A: Matrix, B: Matrix) -> Array:
        return self.first._between(A, B) + self.second._between(A, B)

    def recomputed(self, A: Matrix, B: Matrix) -> Array:
        return np.add(self.first.recomputed(A, B), self.second.recomputed(A, B))

    def _width(self, p: int) -> float:
        return self.first._width(p) + self.second._width(p)

    def _features(self, X: Matrix) -> Matrix:
        return _side_by_side(self.first._features(X), self.second._features(X))

    def _span(self, X: Matrix) -> Matrix:
        return _side_by_side(self.first._span(X), self.second._span(X))


class KernelProduct(_Pair):
    def __init__(self, first: Any, second: Any) -> None:
        super().__init__(first, second)
        self._universal = self.first._universal and self.second._universal

    def __repr__(self) -> str:
        return f"({self.first!r} * {self.second!r})"

    def formula(self) -> Formula:
        return self.first.formula().as_factor() + _DOT + self.second.formula().as_factor()

    def _between(self, A: Matrix, B: Matrix) -> Array:
        return self.first._between(A, B) * self.second._between(A, B)

    def recomputed(self, A: Matrix, B: Matrix) -> Array:
        return np.multiply(self.first.recomputed(A, B), self.second.recomputed(A, B))


class ScaledKernel(Kernel):
    def __init__(self, factor: float, kernel: Any) -> None:
        self.factor = arguments.number("A kernel's factor", factor, positive=True)
        self.kernel = as_kernel(kernel)
        self._trusted, self._universal = self.kernel._trusted, self.kernel._universal

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.kernel!r}"

    def formula(self) -> Formula:
        return times(self.factor, self.kernel.formula().as_factor())

    def _between(self, A: Matrix, B: Matrix) -> Array:
        return self.factor * self.kernel._between(A, B)

    def recomputed(self, A: Matrix, B: Matrix) -> Array:
        return np.multiply(self.factor, self.kernel.recomputed(A, B))

    def user_functions(self) -> list[str]:
        return self.kernel.user_functions()

    def _width(self, p: int) -> float:
        return self.kernel._width(p)

    def _features(self, X: Matrix) -> Matrix:
        return math.sqrt(self.factor) * self.kernel._features(X)

    def _span(self, X: Matrix) -> Matrix:
        return self.kernel._span(X)


class FunctionKernel(Kernel):
    """A user's function of two arrays of rows."""

    _trusted = False

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __repr__(self) -> str:
        return repr(self.function)

    def formula(self) -> Formula:
        name = getattr(self.function, "__name__", "<lambda>")
        return Formula.words("kernel" if name == "<lambda>" else name) + "(x, z)"

    def recomputed(self, A: Matrix, B: Matrix) -> Array:
        return np.asarray(dense(self.function(A.copy(), B.copy())), dtype=float)

    def user_functions(self) -> list[str]:
        return [getattr(self.function, "__name__", type(self.function).__name__)]

    def _between(self, A: Matrix, B: Matrix) -> Array:
        shape = A.shape[0], B.shape[0]
        remedy = (
            f"It must take two arrays of rows and return a value for each pair, in shape {shape}, "
            "as lambda A, B: A @ B.T does."
        )
        try:
            values = self.function(A.copy(), B.copy())  # copies, which it may write to
        except Exception as error:
            raise ValueError(
                f"kernel failed on arrays of shapes {A.shape} and {B.shape} "
                f"({type(error).__name__}: {error}). {remedy}"
            ) from error
        if np.shape(values) != shape:
            raise ValueError(f"kernel returned shape {np.shape(values)}. {remedy}")
        return np.array(dense(check_matrix(values, "kernel(A, B)")[0]))


def as_kernel(kernel: Any) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return FunctionKernel(kernel)
    if len(getattr(kernel, "shape", ())) == 2 or isinstance(kernel, list):
        raise ValueError(
            "kernel got a matrix, but a model holds no data. Declare kernel='precomputed' and pass "
            "the matrix as X: cr.solve(model, K, y), then fit.predict(K_new), where K_new has a "
            "row for each new point and a column for each training row."
        )
    raise ValueError(
        "kernel must be LinearKernel(), RBFKernel(gamma), PolynomialKernel(degree), a function of "
        f"two arrays of rows, or on its own 'precomputed'; got {kernel!r}."
    )


def _side_by_side(left: Matrix, right: Matrix) -> Matrix:
    if sparse.issparse(left) and sparse.issparse(right):
        return sparse.hstack([left, right], format="csr")
    return np.hstack([dense(left), dense(right)])


def times(factor: float, formula: Formula) -> Formula:
    return Formula.number(factor) + _DOT + formula
