"""Roughly how many seconds the general methods take on a problem of a given size.

The constants here and in `references` were fitted to timings on one core. Only their ratios matter,
and a poor estimate costs time but never accuracy. `benchmarks/choice.py` tests their choices.
"""

from collections.abc import Sequence
from typing import NamedTuple

from convexreg.composite import Term, few_columns, hessian, newton
from convexreg.reference import gradient
from convexreg.solving.method import Cost

_GRADIENT_STEPS = 500  # that the proximal gradient method takes on well-conditioned columns
_FIRST_ORDER_PAYS = 100_000  # entries, from which one factorization beats one for each iteration
_COUPLED_PRODUCTS = 5e9  # about half a second
CUTTING_PLANES = Cost(1e6, "no other applies")  # a last resort, whatever the size


class Work(NamedTuple):
    """What the estimates know of a model and its data."""

    rows: int
    p: int
    entries: int  # of X, or its non-zeros if it is sparse
    sparse: bool
    squared: bool  # the loss
    smooth: bool  # the loss
    budgeted: bool
    ridged: bool  # it has a w² term, so the number of rows does not limit the non-zeros
    powered: bool  # it has a |w|^q term
    entrywise: bool  # the penalty is a sum over single coefficients
    sorts: bool  # the penalty charges coefficients by their rank
    zeroing: bool  # the penalty holds coefficients at 0, alone or in groups
    searches: bool  # the penalty's prox searches for a root
    k: int  # columns of η
    semidefinite: int  # the side of the matrix that CVXPY needs for the penalty's singular values

    @property
    def side(self) -> int:
        return min(self.rows, self.p)

    @property
    def tall(self) -> bool:
        return self.rows > self.p

    @property
    def gram(self) -> float:
        """One product XᵀX or XXᵀ, whichever is smaller, with its factor."""
        return self.entries**2 / max(self.rows, self.p) * 4e-11 + self.side**3 * 2e-11

    @property
    def knots(self) -> float:
        """The linear algebra of letting the non-zeros in one at a time."""
        return (self.p if self.ridged else self.side / 3) ** 3 * 1e-10

    @property
    def gradient_steps(self) -> float:
        """A run of the proximal gradient method."""
        products = min(self.p**2 / 2, self.entries) if self.tall else self.entries
        steps = _GRADIENT_STEPS * gradient.step_seconds(products, self.budgeted)
        steps *= (
            1 if self.tall or self.zeroing or self.ridged or self.powered else 6
        )  # many w fit y
        return steps + self.entries * 5e-8 + self.tall * self.gram

    @property
    def couples_too_many(self) -> bool:
        """Whether one Newton system on all the responses would cost many solves by products."""
        rows, size = self.rows * self.k, self.p * self.k
        side = size if self.semidefinite else min(rows, size)
        return self.k > 1 and side**2 * max(rows, size) > _COUPLED_PRODUCTS

    def trials(self, count: int) -> int:
        """A budget is met by trying about so many values of λ."""
        return count if self.budgeted else 1


def holds_at_zero(term: Term) -> bool:
    """As |w|, a norm of groups and w ≥ 0 do, but not a norm of all of w or of its differences."""
    apart = term.shape[0] > 1 or term.atom.ranks > 2
    return apart and not term.atom.smooth and _on_single_entries(term) and not term.map.offset.any()


def _on_single_entries(term: Term) -> bool:
    return len(term.map.single_entries[0]) == term.map.rows


def augmented_lagrangian(
    work: Work, loss: Sequence[Term], rest: Sequence[Term], fill: float
) -> Cost:
    """The kinks decide how many Newton steps it takes, and whether few columns are enough."""
    kinks = [term for term in rest if not term.atom.smooth and term.map.rows > work.p / 4]
    ordered = any(term.atom.indicator and not _on_single_entries(term) for term in kinks)
    zeroing = any(map(holds_at_zero, kinks)) and not ordered
    steps: float = 15 if not kinks else 55 if zeroing and not work.searches else 100
    if not all(map(_on_single_entries, kinks)):  # differences, whose kinks are found one by one
        steps += (50 if zeroing else 150) + work.p * work.sparse
    if any(not term.atom.smooth and term.width == 1 for term in loss):
        steps *= 2.5
    searches = work.searches or work.budgeted
    whole = newton.step_seconds(work.entries, work.p, searches)
    whole += (work.p > hessian.FEW_VARIABLES) * factoring(fill) / 3
    if zeroing and work.p >= few_columns.WORTHWHILE_FROM:
        few = min(work.p // 8, work.side)
        seconds = (
            steps * newton.step_seconds(work.entries * few / work.p, few, searches) + 12 * whole
        )
        return Cost(seconds, "it works on few of the columns")
    return Cost(2e-2 + steps * whole, "it takes few Newton steps")


def interior_point(work: Work, compressed: bool, restricted: bool, fill: float) -> Cost:
    """Given whether presolve makes a triangle of the rows, and whether it picks few columns.

    fill: the entries of the factor of a sparse X.
    """
    columns = (
        min(work.p, max(work.side if work.ridged else work.side // 2, 40)) if restricted else work.p
    )
    rows = columns if compressed else work.rows
    entries = rows * columns / 2 if compressed else work.entries * columns / work.p
    entries *= 1 if work.smooth or compressed else 2  # each side of a kink has the row
    solve = 1.5e-2 + entries * 4e-6 + (rows + columns) * 3e-5
    if work.k > 1:  # a smooth loss takes a few cones for each entry of η
        solve += work.k * (columns * 3e-4 + rows * (3e-5 if work.squared else 2e-4))
    solve += (work.semidefinite**2 / 2) ** 3 * 1e-9
    if work.sparse and not compressed:
        solve += factoring(min(fill, columns**2 / 2))
    else:
        solve += entries * 1e-8 * min(rows, columns)
    solve += work.sorts * (3e-2 + columns * 5e-3)
    reducing = work.entries * 2e-8 + compressed * work.gram
    if restricted and not (work.entrywise or work.tall):  # gradient steps pick the columns
        reducing += work.gradient_steps
    steps = 1 if work.squared else 9 if restricted else 5 if compressed else 1
    why = "CVXPY gets a smaller problem" if compressed or restricted else "the problem is small"
    return Cost((solve + reducing) * steps, why)


def factoring(fill: float) -> float:
    """The seconds that a solve spends on sparse factors with so many entries."""
    return fill**1.5 * 2e-9


def splitting(work: Work, interior: Cost) -> Cost | None:
    """SCS. It is reliable enough to go first only where nothing has a kink."""
    if not (work.powered and work.squared and work.side * work.p >= _FIRST_ORDER_PAYS):
        return None
    return Cost(interior.seconds / 3, "it factors the data only once")
