"""Roughly how many seconds the general methods take on a problem of a given size.

The constants here and in `references` were fitted to timings on one core. Only their ratios matter,
and a poor estimate costs time but never accuracy. `benchmarks/choice.py` tests their choices.
"""

from typing import NamedTuple

from convexreg.solving.method import Cost

GRADIENT_STEPS = 500  # that the proximal gradient method takes on well-conditioned columns
_FIRST_ORDER_PAYS = 100_000  # entries, from which one factorization beats one for each iteration
_SIGNAL = 10  # entries a column: with so few, X is like the identity of a signal
CUTTING_PLANES = Cost(1e6, "no other applies")  # a last resort, whatever the size


class Work(NamedTuple):
    """What the estimates know of a model and its data."""

    rows: int
    p: int
    entries: int  # of X, or its non-zeros if it is sparse
    squared: bool  # the loss
    budgeted: bool
    ridged: bool  # it has a w² term, so the number of rows does not limit the non-zeros
    powered: bool  # it has a |w|^q term
    entrywise: bool  # the penalty is a sum over single coefficients
    sorts: bool  # the penalty charges coefficients by their rank
    searches: bool  # the penalty's prox searches for a root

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
        steps = GRADIENT_STEPS * (8e-5 * self.trials(8) + products * 1e-9)
        return steps + self.entries * 5e-8 + self.tall * self.gram

    def trials(self, count: int) -> int:
        """A budget is met by trying about so many values of λ."""
        return count if self.budgeted else 1


def augmented_lagrangian(work: Work) -> Cost:
    products = work.entries * (2.5e-7 if work.tall else 1e-6) + 25 * work.gram
    seconds = (2.5e-2 + products) * (4 if work.searches or work.sorts else 1)
    if work.rows >= work.p and work.entries <= _SIGNAL * work.p:
        seconds += work.p**2 * 5e-6  # about a Newton step for each kink
    return Cost(seconds, "it works on the data as a dense matrix or on few of its columns")


def interior_point(work: Work, compressed: bool, restricted: bool) -> Cost:
    """Given whether presolve makes a triangle of the rows, and whether it picks few columns."""
    columns = min(work.p, max(work.side // 2, 40)) if restricted else work.p
    rows = columns if compressed else work.rows
    entries = rows * columns / 2 if compressed else work.entries * columns / work.p
    solve = 1.5e-2 + entries * (4e-6 + 1e-8 * min(rows, columns)) + (rows + columns) * 5e-5
    solve += work.sorts * (3e-2 + columns * 3e-3)
    reducing = work.entries * 2e-8 + compressed * work.gram
    if restricted and not (work.entrywise or work.tall):  # gradient steps pick the columns
        reducing += work.gradient_steps
    steps = 1 if work.squared or not (compressed or restricted) else 5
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
