"""The loss of Cox's proportional hazards model: minus the log partial likelihood.

Cox (1972), "Regression models and life-tables"; for ties, Breslow (1974) and Efron (1977).
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.transforms.indicator import indicator
from scipy import sparse

from convexreg.atoms.partial_likelihood import PartialLikelihood
from convexreg.composite import AffineMap, Composite, Term
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.responses import apart, records
from convexreg.core.y_readers import Responses, times_and_events
from convexreg.losses.base import SUM
from convexreg.losses.prediction import PredictionLoss

MAX_TIED_WEIGHT = 1_000_000  # Efron's rule has a term for each unit of it
_WHOLE = 1e-9  # a total weight this near to a whole number is that number


class Cox(BuiltIn, PredictionLoss):
    """Σ over the events i of (log Σ exp ηⱼ − ηᵢ), where j runs over the rows with tⱼ ≥ tᵢ.

    y has two columns: the time t, and 1 if the event happened then or 0 if the row was censored.
    The model has no intercept, since η = Xw matters only up to a constant. A fit's `predict_mean`
    gives the relative hazard exp η.

    ties: for d events at one time, "breslow" counts all d in each inner sum, and "efron" counts
        them at the weights 1, 1 − 1/d, …, 1/d in turn.
    """

    of_risk_sets = True
    _scaling = SUM

    def __init__(self, ties: str = "breslow") -> None:
        self.ties = arguments.choice("ties", ties, ("breslow", "efron"))

    def read_y(self, y: Any, rows: int) -> Responses:
        return times_and_events(y, rows)

    def check(self, y: Array) -> None:
        if not y.dtype.names:
            raise ValueError(
                "Cox() needs y as times and events, and here y is one number for each row. Give "
                "it to the model itself, as loss=cr.losses.Cox(): it cannot come from FromData, "
                "or be used in a study that simulates y."
            )
        if not y["event"].any():
            raise ValueError(
                f"y has no events: all the {len(y)} rows being fitted are censored, so the partial "
                "likelihood does not depend on w. In the second column of y, 1 marks an event."
            )
        if np.count_nonzero(y["time"] >= y["time"][y["event"] == 1].min()) < 2:
            raise ValueError(
                "The only event in y comes after every other row has left, so the partial "
                "likelihood does not depend on w. It needs an event with another row at risk."
            )

    def total_at(self, given: cp.Expression, y: Array, u: Array | None) -> cp.Expression:
        y, offset = apart(y)
        eta = given if offset is None else given + offset
        total, constraints = self.expression(eta, y, np.ones(len(y)) if u is None else u)
        return total + indicator(constraints)

    def expression(
        self, eta: cp.Expression, y: Array, u: Array
    ) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Each inner sum is the next one plus the rows that leave in between, so the size is O(n).

        `risk` bounds the log of each inner sum, and `tied` that of the events at each time.
        """
        died = (y["event"] == 1) & (u > 0)
        times, totals = np.unique(y["time"][died], return_inverse=True)
        totals = np.bincount(totals, u[died])
        time_of, counts = np.arange(len(times)), totals
        if self.ties == "efron":  # a step for each unit of weight, and one for any rest
            units = _units(totals)
            steps = [
                (k, min(d - gone, 1)) for k, d in enumerate(totals) for gone in range(units[k])
            ]
            time_of, counts = map(np.array, zip(*steps, strict=True))
        tied, risk = cp.Variable(len(times), name="tied"), cp.Variable(len(counts), name="risk")
        latest = np.searchsorted(times, y["time"], "right") - 1  # the last event that each row saw
        last_step = np.searchsorted(time_of, latest, "right") - 1

        def sums(rows: Array, places: Array, logs: cp.Variable) -> Any:
            """For each entry of `logs`, Σ u·exp η over its rows, as a share of its exp."""
            if not len(rows := np.flatnonzero(rows)):
                return 0.0
            adding = sparse.eye_array(logs.size, format="csc")[:, places[rows]]
            return adding @ cp.exp(eta[rows] + np.log(u[rows]) - logs[places[rows]])

        shares = cp.exp(tied[time_of] + np.log(counts / totals[time_of]) - risk)
        shares += sums(~died & (u > 0) & (latest >= 0), last_step, risk)
        if risk.size > 1:
            shares += cp.hstack([cp.exp(cp.diff(risk)), 0.0])
        return counts @ risk - (u * died) @ eta, [sums(died, latest, tied) <= 1, shares <= 1]

    def terms(self, y: Array, u: Array) -> Composite:
        y, offset = apart(y)
        time, events = y["time"], u * y["event"]
        rows = np.flatnonzero((u > 0) & (time >= time[events > 0].min()))
        rows = rows[np.lexsort((events[rows] > 0, -time[rows]))]  # tied events end their run
        time, events = time[rows], events[rows]
        died = np.flatnonzero(events)
        first = np.flatnonzero(np.diff(time[died], prepend=np.nan))
        totals = np.add.reduceat(events[died], first)
        sizes = np.ones(len(totals), dtype=int) if self.ties == "breslow" else _units(totals)
        group = np.repeat(np.arange(len(totals)), sizes)
        gone = np.arange(len(group)) - (np.cumsum(sizes) - sizes)[group]
        counts = np.where(gone + 1 < sizes[group], 1.0, totals[group] - gone)
        before, last = died[first] - 1, died[np.r_[first[1:], 0] - 1]
        atom = PartialLikelihood(
            u[rows], events, counts, last[group], before[group], gone / totals[group]
        )
        chosen = AffineMap.selection(rows).widened(len(y)).matrix
        return Composite(
            [Term(atom, AffineMap(chosen, 0.0 if offset is None else offset[rows]))], len(y)
        )

    def rowwise(self, y: Array) -> None:
        """The rows of a risk set are tied together."""

    def value(self, eta: Array, y: Array, u: Array) -> float:
        return self.terms(y, u).terms[0].value(eta)

    def best_for(self, y: Array, otherwise: float = 0.0) -> Array:
        """No η is best, but this one has the rows in the best order."""
        return -np.log1p(apart(y)[0]["time"])

    def least(self, y: Array, u: Array) -> float:
        return self.terms(y, u).terms[0].atom.least  # type: ignore[attr-defined]

    def symbols(self, legend: Legend) -> Formula:
        text, latex = "Σ exp ηⱼ over tⱼ ≥ tᵢ", r"\sum_{j:\ t_j \ge t_i} \exp \eta_j"
        if self.ties == "efron":
            text, latex = f"{text}, with Efron's rule for ties", latex + r"\ \text{(Efron's rule)}"
        legend.entries.append((Formula("Sᵢ", "S_i"), Formula(text, latex)))
        return Formula("Σ_events[log Sᵢ − ηᵢ]", r"\sum_{\text{events } i} [\log S_i - \eta_i]")

    def mean_of(self, eta: Array) -> Array:
        """The hazard, as a multiple of that at η = 0."""
        return np.exp(eta)

    def slips(self) -> dict[str, Any]:
        other = "efron" if self.ties == "breslow" else "breslow"
        return {f"ties are handled by {other.title()}'s rule": Cox(other)}


def survival_by(scores: Array) -> Array:
    """A made-up y for test problems, with ties and censoring. High scores mostly come first."""
    places = np.arange(len(scores))
    ranks = np.argsort(np.argsort(-scores - scores.std() * np.sin(places**2)))
    return records(time=1.0 + ranks // 3, event=1.0 * (ranks % 4 != 1))


def _units(totals: Array) -> Array:
    """The number of terms that Efron's rule has for events of these total weights."""
    if totals.sum() > len(totals) + MAX_TIED_WEIGHT:
        raise ValueError(
            f"Efron's rule has a term for each tied event, and these weigh {totals.sum():.3g}, "
            f"past the limit of {MAX_TIED_WEIGHT:,}. Use Cox(ties='breslow'), or smaller weights."
        )
    return np.ceil(totals * (1 - _WHOLE)).astype(int)
