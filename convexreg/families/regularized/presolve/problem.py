"""One CVXPY problem on reduced data, and its solutions read back in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np

from convexreg.conic.compiled import Attempt, Compiled, quietly, value_of
from convexreg.conic.scaling import Reach
from convexreg.core.arrays import Array, Matrix, as_intercept, with_exact_ties
from convexreg.core.candidate import Candidate
from convexreg.core.form import Form
from convexreg.families.regularized import literal
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.reduction import Reduced
from convexreg.families.regularized.presolve.restatement import at_zero, lifted
from convexreg.formulations import Formulation, assemble
from convexreg.losses.on_data import LossOnData
from convexreg.penalties.base import Penalty

_MANY = 5000  # entries of a sparse X, beyond a few in each row


class StandIn:
    """Takes the place of X in a formulation, where `X @ w` becomes Zv, and `tie` says w = Tv."""

    NAME = "separated w"

    def __init__(self, Z: Array, T: Matrix, of_w: tuple[int, ...]) -> None:
        self.Z, self.T, self.shape = Z, T, Z.shape
        self.v = cp.Variable(of_w, name=self.NAME)

    def __matmul__(self, w: cp.Variable) -> cp.Expression:
        self.tie = w == self.T @ self.v
        return self.Z @ self.v


class Predictions:
    """Takes the place of X, where `X @ w` becomes a variable that `tie` holds there.

    CVXPY repeats a row of X for each side of a kink, which doubles the side of a sparse factor.
    """

    def __init__(self, X: Matrix) -> None:
        self.X, self.shape = X, X.shape

    def __matmul__(self, w: cp.Variable) -> cp.Expression:
        eta = cp.Variable((self.shape[0], *w.shape[1:]))
        self.tie = eta == self.X @ w
        return eta


class Problem:
    """One formulation on reduced data. From its second use on, λ or s is a CVXPY Parameter."""

    def __init__(
        self,
        reduced: Reduced,
        penalty: Penalty,
        form: Form,
        swept: bool,
        needs_bound: bool,
    ) -> None:
        self.reduced, self.needs_bound = reduced, needs_bound or form.limit == 0
        self.level = cp.Parameter(nonneg=True) if swept and form.counts_loss else form.level
        # The reduction took a constant out of the loss.
        self.offset = reduced.offset if form.counts_loss else 0.0
        level = self.level - reduced.offset if form.name == "delta" else self.level
        self.stated_constraints = reduced.model.constraints or (
            not penalty.built_in and penalty.build(cp.Variable(reduced.data.shape))[1]
        )
        model = reduced.model
        if penalty != model.penalty:  # it is on fewer columns
            model = model.replace(penalty=penalty)
        with quietly():
            written = _formulate(model, reduced, form.at(level))
            if form.constraint and form.level == 0:
                written = at_zero(written, form.constraint)
            self.formulation = written if form.limit == 0 else lifted(written, form.constraint)
        self.nonnegative = self.formulation.problem.objective.expr.is_nonneg()
        self.fitted = self.formulation.variables[StandIn.NAME if reduced.separation else "w"]
        reach = reach_of(reduced, self.fitted) if needs_bound else None
        if reach and not form.counts_loss:
            worth = penalty_reach(penalty.value, reach.sizes.reshape(reduced.data.shape, order="F"))
            reach = Reach(self.fitted, reach.sizes, worth) if worth else None
        self.compiled = Compiled(self.formulation.problem, reach)

    def takes(self, level: float) -> bool:
        return isinstance(self.level, cp.Parameter) or self.level == level

    def attempts(self, solver: str, level: float, efforts: Sequence[int]) -> Iterator[Attempt]:
        if isinstance(self.level, cp.Parameter):
            self.level.value = level
        return self.compiled.attempts(solver, efforts)

    def read(self, attempt: Attempt, form: Form) -> Candidate | None:
        """None if a row that was taken to be far off is not."""
        reduced, variables = self.reduced, self.formulation.variables
        model, duals = reduced.model, {}
        for name, constraint in self.formulation.constraints.items():
            if not literal.OWN.match(str(name)) and not isinstance(constraint.dual_value, list):
                duals[name] = np.array(constraint.dual_value, dtype=float)
        budget = duals.pop(form.constraint or "", None)
        w, unique = value_of(self.fitted), self.compiled.is_unique(attempt, self.fitted)
        b = as_intercept(value_of(variables["b"])) if model.intercept else 0.0
        if reduced.far and not reduced.far.stay_far(w, b):
            return None
        if not form.budgeted and (not form.price or model.has_no_penalty) and self._is_plain():
            shortest = reduced.least_norm(w)
            if model.intercept:
                b += np.average(reduced.data.X @ (w - shortest), 0, reduced.data.u)
            w = shortest
        elif attempt.polished:
            w = with_exact_ties(w)
        b = reduced.intercept(w, b)
        if reduced.separation:
            w = reduced.separation.coefficients(w) * (value_of(variables["w"]) != 0)
            b = 0.0 if model.loss.of_risk_sets else reduced.separation.intercept(w, b)
        bound = 0.0 if self.nonnegative else -np.inf
        if self.needs_bound:
            bound = max(attempt.bound, bound)
        return Candidate(
            w,
            b,
            attempt.iterations,
            None if budget is None else max(budget.item(), 0.0),
            attempt.polished is not None,
            bound + self.offset,
            unique,
            duals,
        )

    def _is_plain(self) -> bool:
        """Whether the loss alone decides, so that equal fits are equally good."""
        model = self.reduced.model
        free = not np.any(model.l2) and not self.stated_constraints
        return model.loss.is_squared and free and not self.reduced.tilt


def reach_of(reduced: Reduced, w: cp.Variable) -> Reach | None:
    """Each coefficient could be large enough for its column to explain y."""
    data, norms = reduced.data, reduced.centred_norms
    loss = reduced.model.loss
    with quietly():
        # Where y may be shifted, the reduction has centred it.
        intercept = reduced.model.intercept and not loss.of_residuals
        null = LossOnData(loss, data.y, data.u).null_fit(intercept)
        sizes = np.where(norms > 0, null.spread * np.sqrt(data.n) / norms, 0)
    return (
        Reach(w, np.broadcast_to(sizes, w.shape[::-1]).ravel(), null.worth)
        if 0 < null.worth < np.inf
        else None
    )


@np.errstate(all="ignore")
def penalty_reach(penalty: Callable[[Array], float], sizes: Array) -> float:
    """What P adds for the least of these coefficients alone, or 0 if that is not finite."""
    alone = np.where(sizes == sizes[sizes > 0].min(initial=np.inf), sizes, 0.0)
    return float(np.nan_to_num(abs(penalty(alone) - penalty(0 * alone)), posinf=0.0))


def _formulate(model: Regularized, reduced: Reduced, form: Form) -> Formulation:
    """The literal problem on the reduced data, with what the reduction took out put back."""
    data, ties = reduced.without_round_off(), {}
    if reduced.separation:
        data = replace(data, X=StandIn(data.X, reduced.separation.T, data.shape))
    elif data.is_sparse and not model.loss.is_squared and data.X.size >= _MANY + 4 * data.rows:
        data = replace(data, X=Predictions(data.X))
    written = literal.formulate(model, data, form)
    objective, variables = written.problem.objective.expr, written.variables
    if hasattr(data.X, "tie"):
        ties["penalty_basis"] = data.X.tie
    if model.intercept and model.loss.of_classes:  # of the equally good b, take one
        ties["penalty_intercepts"] = cp.sum(variables["b"]) == 0
    if reduced.tilt:
        fitted = data.X.v if reduced.separation else variables["w"]
        objective += reduced.tilt.w @ fitted + reduced.tilt.b * variables.get("b", 0.0)
    return assemble(cp.Minimize(objective), written.constraints | ties)
