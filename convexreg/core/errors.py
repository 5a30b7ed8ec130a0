"""The exceptions that the library raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convexreg.core.arrays import Array
    from convexreg.core.results.solution import Solution


class InfeasibleError(ValueError):
    """No coefficients meet the model's constraints.

    For an SVR without slack, `min_epsilon` is the smallest ε that would fit, and `points` lists the
    rows that force it. For a CVXPY problem, `constraints` lists some that cannot hold together, and
    of which none can be left out.
    """

    def __init__(
        self,
        message: str,
        min_epsilon: float | None = None,
        points: Array | None = None,
        constraints: list[Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.min_epsilon = min_epsilon
        self.points = points
        self.constraints = constraints


class UnboundedError(ValueError):
    """A CVXPY problem's objective improves without end. `direction` has a step that does so."""

    def __init__(self, message: str, direction: dict[str, Array] | None = None) -> None:
        super().__init__(message)
        self.direction = direction


class ConvergenceError(RuntimeError):
    """A solve could not prove that its answer is optimal: the duality gap stayed above `tol`.

    `solution` is the best point that it found, if there was one. `reason` is the cause, in short.
    """

    def __init__(
        self, message: str, solution: Solution | None = None, reason: str | None = None
    ) -> None:
        super().__init__(message)
        self.solution = solution
        self.reason = reason or message


class NotApplicableError(ValueError):
    """A method cannot take this model or this much data. `reason` says why in one clause."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or message


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Says where in a study an error arose, and keeps its type and attributes."""
    try:
        yield
    except (ValueError, ConvergenceError) as error:
        if error.args and isinstance(error.args[0], str):
            error.args = (f"{place}: {error.args[0]}", *error.args[1:])
        raise


def extent(shape: tuple[int, ...]) -> str:
    """For a message about a vector or a matrix."""
    return f"length {shape[0]}" if len(shape) == 1 else f"shape {shape}"
