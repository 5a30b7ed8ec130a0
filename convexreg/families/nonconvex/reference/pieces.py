"""The exact optimum under a penalty of quadratic pieces, by trying each for every coefficient.

With each coefficient at 0 or on one piece, the objective is a quadratic. Some optimum is the
minimizer of such a quadratic that is strictly convex, so the best of those that lie on their own
pieces is the global one.
"""

from dataclasses import replace

import numpy as np

from convexreg.atoms.concave import Separable
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import NotApplicableError
from convexreg.core.jit import jit
from convexreg.families.nonconvex.reference.enumeration import least_independence, triangular_factor
from convexreg.reference.quadratic import Quadratic

_SQUARABLE = 1e-5  # the least singular value of unit columns that survives in their Gram matrix
_SINGULAR = 1e-12  # of a diagonal entry: a smaller pivot is rounding
_OVERLAP = 1e-9  # of neighbouring pieces, so that rounding cannot drop a point on their border
_WINS_BY = 1e-14  # a later pattern must lower the value by more than this share, or it is rounding
_TIE = 1e-11  # two values this close are equal
_SAME = 1e-5  # of ‖y‖: coefficients whose fits differ by less are one point, found twice
# A piece is CONSTANT + SLOPE·w + CURVATURE·w²/2 for LOW ≤ w ≤ HIGH.
_LOW, _HIGH, _CONSTANT, _SLOPE, _CURVATURE = range(5)


def best_pattern(f: Quadratic, penalty: Separable) -> Candidate:
    """min f(w) + P(w)."""
    A, t = triangular_factor(f)
    if least_independence(f, A) < _SQUARABLE:
        raise NotApplicableError("some columns are too nearly dependent for its normal equations")
    pieces, w = _pieces(penalty), np.zeros(A.shape[1])
    system = 2 * A.T @ np.column_stack([A, t])
    least, second = _search(system, np.ascontiguousarray(A), np.ascontiguousarray(t), pieces, w)
    # Dependent columns can give a flat valley of optima with only one strict end.
    lengths = np.linalg.norm(A, axis=0)
    strict = lengths.all() and np.linalg.matrix_rank(A / lengths, _SQUARABLE / 2) == len(w)
    unique = False if second <= least * (1 + _TIE) else True if strict else None
    found = f.iterate(w, (pieces.shape[1] + 1) ** len(w), stationary=True)
    return replace(found, bound=least, unique=unique)


def _pieces(penalty: Separable) -> Array:
    """For each coefficient, those on both sides of 0."""
    own = penalty.curves[0].pieces
    starts = [0.0, *(piece.end for piece in own)]
    right = np.array(
        [(low, one.end, *one.quadratic) for low, one in zip(starts, own, strict=False)]
    )
    right *= [1 - _OVERLAP, 1 + _OVERLAP, 1, 1, 2]
    left = right[:, [_HIGH, _LOW, _CONSTANT, _SLOPE, _CURVATURE]] * [-1, -1, 1, -1, 1]
    if len(own) > 1 and not right[-1, _SLOPE]:
        # Both plateaus have the same equations, so they count as one piece. LOW > HIGH marks it.
        right[-1, _HIGH], left = -right[-1, _LOW], left[:-1]
    weight, scale = penalty.weight, penalty.scale
    units = np.column_stack([1 / scale, 1 / scale, weight, weight * scale, weight * scale**2])
    return np.vstack([right, left]) * units[:, None, :]


@jit()
def _search(system: Array, A: Array, t: Array, pieces: Array, best: Array) -> tuple[float, float]:
    """Finds `best`. Returns its value, and the least value of any other point.

    Depth first: each level eliminates one coefficient from the equations of the later ones.
    """
    p = len(best)
    left, w = np.zeros((p + 1, p, p + 1)), np.zeros(p)
    pivots, sides = np.zeros(p), np.zeros(p)
    piece = np.full(p, -2)  # −2 before the first choice, and −1 for a coefficient of 0
    total = 0.0
    for row in range(len(t)):
        total += t[row] ** 2
    for i in range(p):
        for j in range(p + 1):
            left[0, i, j] = system[i, j]
    least, second, depth = np.inf, np.inf, 0
    while depth >= 0:
        piece[depth] += 1
        k = piece[depth]
        if k == pieces.shape[1]:
            piece[depth] = -2
            depth -= 1
            continue
        if k >= 0:
            pivots[depth] = left[depth, depth, depth] + pieces[depth, k, _CURVATURE]
            sides[depth] = left[depth, depth, p] - pieces[depth, k, _SLOPE]
            if pivots[depth] <= _SINGULAR * system[depth, depth]:
                continue
        if depth < p - 1:
            for i in range(depth + 1, p):
                share = left[depth, depth, i] / pivots[depth] if k >= 0 else 0.0
                for j in range(i, p):
                    left[depth + 1, i, j] = left[depth, i, j] - share * left[depth, depth, j]
                left[depth + 1, i, p] = left[depth, i, p] - share * sides[depth]
            depth += 1
            continue
        value = 0.0
        for i in range(p - 1, -1, -1):
            k, w[i] = piece[i], 0.0
            if k >= 0:
                x = sides[i]
                for j in range(i + 1, p):
                    x -= left[i, i, j] * w[j]
                w[i] = x = x / pivots[i]
                low, high = pieces[i, k, _LOW], pieces[i, k, _HIGH]
                if not (low <= x <= high if low <= high else x >= low or x <= high):
                    break
                value += pieces[i, k, _CONSTANT] + x * (
                    pieces[i, k, _SLOPE] + x * pieces[i, k, _CURVATURE] / 2
                )
        else:
            for row in range(len(t)):
                residual = t[row]
                for j in range(p):
                    residual -= A[row, j] * w[j]
                value += residual**2
            for j in range(p):
                if system[j, j] * (w[j] - best[j]) ** 2 > _SAME**2 * total:
                    second = min(second, max(value, least))
            if value < least * (1 - _WINS_BY):
                least = value
                for j in range(p):
                    best[j] = w[j]
    return least, second
