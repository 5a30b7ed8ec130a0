"""λ_max from the optimality conditions at the fit that every larger λ gives.

That fit x is optimal at λ when no direction d lowers loss + λP. So λ_max is the most that the
loss can fall, to first order, along a direction on which P rises by at most 1.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from convexreg.atoms.linear import Linear
from convexreg.atoms.square import Square
from convexreg.composite import (
    AffineMap,
    Composite,
    PrimalDual,
    Term,
    cutting,
    hessian,
    lagrangian,
    wide,
)
from convexreg.composite.null_space import null_space
from convexreg.composite.scales import Scales
from convexreg.composite.tangent import tangent
from convexreg.core.arrays import Array, Matrix, dense
from convexreg.families.regularized.terms import ModelTerms
from convexreg.penalties.base import Penalty

# The loss's slope along a direction that nothing resists, as a share of the slopes it is summed
# from. Below the first it is the error of the fit, and above the second no price can stop it.
BALANCED, UNBALANCED = 1e-7, 1e-3
RESOLVED = 1e-11  # a way down that is this share of the first one is rounding
# A pull this faint, beside P, moves a minimizer that is the only one by less than this share.
FAINT, UNMOVED = 1e-8, 1e-5
FIRST_PRICE = 1e-3  # of a rough λ_max
RUNAWAY = 0.01  # λ that still grows by this share, with almost no way down left, may never stop
TRUSTED = 1e-6  # of λ: how far off its last step may be
FEW_STEPS = 40  # of Newton's method; it takes far more to creep into a corner than to start there
MAX_ROUNDS = 50  # it ends in a few, and sooner for a polyhedral penalty
MAX_ENTRIES = 10_000_000  # of the kinks' rows, where they have to be factored


def raised(penalty: Penalty, constant: float) -> Penalty:
    def expression(w: Any) -> Any:
        value, constraints = penalty.build(w)
        return value + constant, constraints

    return Penalty(expression)


def unpenalized_fit(terms: ModelTerms) -> Array | None:
    """The best w and b with P(w) = 0, where that means Dw = 0 for rows D that are independent."""
    if not all(term.atom.definite and not term.map.offset.any() for term in terms.penalty):
        return None
    maps = [*(term.map for term in terms.penalty), AffineMap.constant(0.0)]
    if not _in_echelon(rows := AffineMap.stacked(maps).widened(terms.size).matrix[:-1]):
        return None
    if not (basis := null_space(rows)).shape[1]:
        return None
    rest = [
        term.on(AffineMap(term.map.widened(terms.size).matrix @ basis, term.map.offset))
        for term in (*terms.loss, *terms.l2, *terms.sides)
    ]
    if cutting.applies(problem := Composite(rest, basis.shape[1])):
        return None
    found = lagrangian.minimize(problem)
    return (basis @ found.x)[: terms.fitted] if found.stationary else None


def least_point(terms: ModelTerms) -> tuple[Array, bool] | None:
    """Coefficients that make P least, and whether no others do.

    Any others would be nearer to a random point on one side or on the opposite one, and a faint
    pull toward that point would find them.
    """
    problem = Composite([*terms.penalty, *terms.sides], terms.size)
    if cutting.applies(problem) or not (found := lagrangian.minimize(problem)).stationary:
        return None
    w, scales = found.x[: terms.p], Scales.of(problem).reaching(found.x)
    sizes, away = scales.variables[: terms.p], np.random.default_rng(0).standard_normal(terms.p)

    def stays(target: Array) -> bool:
        distance = AffineMap(sparse.diags_array(1 / sizes).tocsr(), -target / sizes)
        negative_gradient = Term(Square(), distance, FAINT * scales.objective / terms.p)
        moved = lagrangian.minimize(Composite([negative_gradient, *problem.terms], terms.size))
        return moved.stationary and bool(np.all(np.abs(moved.x[: terms.p] - w) <= UNMOVED * sizes))

    return w, stays(w + sizes * away) and stays(w - sizes * away)


def lam_max(terms: ModelTerms, known: Array) -> float | None:
    """`known` is w, and perhaps b, that make P least and then the loss. None if it cannot tell."""
    problem = terms.penalized(1.0)
    sizes = Scales.of(problem).variables
    if (x := _completed(problem, known, sizes)) is None:
        return None
    # A zero is exact. What was solved for can be off by a share of its usual size.
    rest = tangent([*terms.loss, *terms.l2, *terms.sides], x, sizes * (x != 0))
    penalty = tangent(terms.penalty, x, sizes * (x != 0))
    if rest is None or penalty is None:
        return None
    rest, slope, summed = _apart(rest, terms.size)
    penalty, rise, rises = _apart(penalty, terms.size)
    if len(rising := np.flatnonzero(np.abs(rise) > BALANCED * rises)):
        penalty.append(Term(Linear(), AffineMap(sparse.diags_array(rise).tocsr()[rising])))
    kinked, scale = [*rest, *penalty], float(summed @ sizes) or 1.0
    stacked = AffineMap.stacked([*(term.map for term in kinked), AffineMap.constant(0.0)])
    if (basis := _basis(stacked.widened(terms.size).matrix[:-1] * sizes, -slope * sizes)) is None:
        return None
    if basis.unresisted > BALANCED * scale:
        return _unstoppable(basis.unresisted / scale)
    if not len(basis.negative_gradient):
        return 0.0
    ends = np.cumsum([0, *(term.map.rows for term in kinked)])
    kinked = [term.on(AffineMap(basis.A[ends[k] : ends[k + 1]])) for k, term in enumerate(kinked)]
    scale = max(float(np.linalg.norm(basis.negative_gradient)), BALANCED * scale)
    return _price_that_stops(
        basis.negative_gradient, scale, kinked[: len(rest)], kinked[len(rest) :]
    )


def _completed(problem: Composite, known: Array, sizes: Array) -> Array | None:
    """With the other variables at their best.

    Any best values serve. Starting away from 0 avoids the corner of x²/y, where P is flat in x
    only in the limit.
    """
    if len(known) == problem.size:
        return known
    if cutting.applies(problem):
        return None
    fixed = np.pad(known, (0, problem.size - len(known)))
    free = [
        term.on(AffineMap(term.map.widened(problem.size).matrix[:, len(known) :], term.map(fixed)))
        for term in problem.terms
    ]
    free = [term for term in free if abs(term.map.matrix).sum()]
    rest, away = Composite(free, problem.size - len(known)), sizes[len(known) :]

    def best_from(x: Array) -> PrimalDual:
        start = PrimalDual(x, [np.zeros(term.shape) for term in free])
        return list(lagrangian.iterates(rest, FEW_STEPS, start))[-1]

    if not (
        (found := best_from(away)).stationary or (found := lagrangian.minimize(rest)).stationary
    ):
        return None
    if found.x.any() and not found.x.all():  # some may be 0 by chance, and a mean is best too
        other = best_from(away * (found.x == 0))
        return np.r_[known, (found.x + other.x) / 2 if other.stationary else found.x]
    return np.r_[known, found.x]


def _apart(terms: list[Term], size: int) -> tuple[list[Term], Array, Array]:
    """The terms with kinks; the slope of the others; and the size of what that is summed from."""
    slope, summed = np.zeros((2, size))
    for each in (term.map for term in terms if term.atom.smooth):
        slope += each.transposed_times(np.ones(each.rows), size)
        summed += each.magnitudes.transposed_times(np.ones(each.rows), size)
    return [term for term in terms if not term.atom.smooth], slope, summed


class _Basis(NamedTuple):
    """Of the directions that some kink or constraint resists."""

    A: Matrix  # the rows of the kinks and constraints
    negative_gradient: Array  # minus the slope of the smooth terms
    unresisted: float  # the length of the pull along all other directions


def _basis(rows: Matrix, negative_gradient: Array) -> _Basis | None:
    """One in which the rows are far from dependent, as those of a trend filter are not."""
    rows = sparse.csr_array(rows)
    used = np.unique(rows.nonzero()[1])
    unresisted, rows, negative_gradient = (
        float(np.linalg.norm(np.delete(negative_gradient, used))),
        rows[:, used],
        negative_gradient[used],
    )
    if len(np.unique(AffineMap(rows).single_entries[1])) == len(used):
        return _Basis(rows, negative_gradient, unresisted)
    if _in_echelon(rows):  # each row is a direction of its own, and stays sparse
        weights, left = _least_squares(rows, negative_gradient)
        return _Basis(
            sparse.eye_array(len(weights), format="csr"), weights, np.hypot(unresisted, left)
        )
    if rows.shape[0] * len(used) > MAX_ENTRIES:
        return None
    lengths = sparse.linalg.norm(rows, axis=1)[:, None]
    U, values, V = linalg.svd(dense(rows) / np.where(lengths, lengths, 1), full_matrices=False)
    rank = int(np.sum(values > hessian.DEPENDENT * values[0] * np.sqrt(len(used))))
    U, values, V = U[:, :rank], values[:rank], V[:rank]
    unresisted = np.hypot(
        unresisted, np.linalg.norm(negative_gradient - V.T @ (V @ negative_gradient))
    )
    if rank == len(U):  # each row is a direction of its own
        return _Basis(
            sparse.diags_array(lengths[:, 0]).tocsr(),
            U @ (V @ negative_gradient / values),
            unresisted,
        )
    return _Basis(lengths * U, V @ negative_gradient / values, unresisted)


def _in_echelon(rows: Matrix) -> bool:
    """Whether each starts in a column of its own, as differences do. Then they are independent."""
    rows.eliminate_zeros()
    if not (np.diff(rows.indptr).all() and rows.nnz <= wide.LONG_ROW * rows.shape[0]):
        return False
    return len(np.unique(np.minimum.reduceat(rows.indices, rows.indptr[:-1]))) == rows.shape[0]


def _least_squares(rows: Matrix, negative_gradient: Array) -> tuple[Array, float]:
    """The mix of the rows that is nearest to the pull, and its distance.

    The normal equations of second differences would have no digits left.
    """
    size, lengths = len(negative_gradient), sparse.linalg.norm(rows, axis=1)
    unit = rows / lengths[:, None]
    system = sparse.block_array(
        [[RESOLVED * sparse.eye_array(size), unit.T], [unit, None]], format="csc"
    )
    found = sparse.linalg.splu(system).solve(np.pad(negative_gradient, (0, len(lengths))))
    return found[size:] / lengths, RESOLVED * float(np.linalg.norm(found[:size]))


def _price_that_stops(
    negative_gradient: Array, scale: float, rest: list[Term], penalty: list[Term]
) -> float | None:
    """Newton's method from λ = 0, on the length of the steepest way down that is left at λ.

    That way is the d that minimizes ½‖d − pull‖² + rest(d) + λ·penalty(d). Along it the objective
    falls by ‖d‖², so the price has to rise by at least ‖d‖²/penalty(d).
    """
    if (
        not rest
        and (whole := Composite(penalty, len(negative_gradient))).has_dual_norm
        and whole.definite
    ):
        return whole.dual_norm(negative_gradient)
    lam = guessed = doubt = 0.0
    held = [*rest, *(term for term in penalty if term.atom.indicator)]
    priced = [term for term in penalty if not term.atom.indicator]
    # P is least at x, so any way down for P alone is the error of x, and so is a rise that small.
    error = _error_of_slope(len(negative_gradient), held, priced)
    for _ in range(MAX_ROUNDS):
        charged = [term.scaled(lam) for term in priced if lam]
        if (d := _way_down(negative_gradient, [*held, *charged], RESOLVED * scale)) is None:
            return None
        length, rise = np.linalg.norm(d), sum(term.value(d) for term in priced)
        if length <= RESOLVED * scale:
            return None if 0 < guessed == lam or doubt > TRUSTED * lam else lam
        usual_rise = sum(term.weight @ term.magnitudes(d).sum(axis=1) for term in priced)
        if error * length > UNBALANCED * usual_rise > 0:
            return None
        if rise <= RESOLVED * usual_rise + 2 * error * length:
            return lam if length <= BALANCED * scale else _unstoppable(length / scale)
        if rise == np.inf and not lam:  # d is outside the domain of P, which any price restores
            lam = guessed = FIRST_PRICE * float(length**2 / usual_rise)
        elif rise == np.inf or (
            guessed and length <= BALANCED * scale and length**2 > RUNAWAY * lam * rise
        ):
            return None
        else:
            # A way that was found only roughly falls by something else, and the step can overshoot.
            fall = (
                negative_gradient @ d
                - lam * rise
                - sum(t.value(d) for t in rest if not t.atom.indicator)
            )
            doubt = abs(fall - length**2) / rise if length > BALANCED * scale else 0.0
            lam += float(length**2 / rise)
    return None


def _error_of_slope(size: int, held: list[Term], priced: list[Term]) -> float:
    """The steepest fall of P along a direction of length 1 that the constraints allow."""
    if not any(term.atom.smooth for term in priced):  # kinks alone are least at their corner
        return 0.0
    way = _way_down(np.zeros(size), [*(t for t in held if t.atom.indicator), *priced], 0.0)
    return 0.0 if way is None else float(np.linalg.norm(way))


def _way_down(negative_gradient: Array, terms: list[Term], negligible: float) -> Array | None:
    """Any dual point shows that the way is no longer than what it leaves of the pull."""
    if not terms:
        return negative_gradient
    size = len(negative_gradient)
    distance = Term(Square(), AffineMap(AffineMap.identity(size).matrix, -negative_gradient), 0.5)
    for point in lagrangian.iterates(Composite([distance, *terms], size)):
        pairs = zip(terms, point.duals[1:], strict=True)
        left = negative_gradient - sum(
            term.map.transposed_times(z.ravel(), size) for term, z in pairs
        )
        if np.linalg.norm(left) <= negligible:
            return np.zeros(size)
    resolved = point.stationary or np.linalg.norm(left - point.x) <= BALANCED * np.linalg.norm(
        negative_gradient
    )
    return point.x if resolved else None


def _unstoppable(share: float) -> float | None:
    return np.inf if share > UNBALANCED else None
