"""The two forms of a regularized regression: a price λ on P(w), or a budget s for it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.bases import check_basis
from convexreg.core.data import Dataset
from convexreg.core.form import ConstrainedForm, Form, PenalizedForm
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.model import Model
from convexreg.core.y_readers import Responses
from convexreg.cvx.reader import Sampled
from convexreg.families.regularized import building
from convexreg.families.regularized.columns import Unpenalized, check_unpenalized
from convexreg.families.regularized.shapes import matrix_shape
from convexreg.losses import Loss, Squared
from convexreg.penalties.base import Penalty, Zero
from convexreg.penalties.columns import meaning_of_dw, of_dw
from convexreg.penalties.from_data import FromData
from convexreg.penalties.matrices import OfMatrix

_MIN = Formula("min  ", r"\min_{w,b}\ ")
_SUBJECT_TO = Formula("   s.t.  ", r"\quad \text{s.t.} \quad ")
_SUM_OF_LENGTHS = Formula("Σ‖@‖₂²", r"\sum_i \|@\|_2^2")
_LOSSES = "lambda r: cp.abs(r), or one of cr.losses, such as cr.losses.Huber()"


class Named(NamedTuple):
    """How a model such as `lasso(lam=1)` was declared."""

    maker: Callable
    arguments: dict[str, Any]
    price_name: str = "lam"
    slides: tuple[Callable, ...] = ()  # its two functions in `formulations`, with λ and with s


class Regularized(Model):
    """What the two forms share. `form` says which one this is; the other's level is None."""

    form: Form
    lam: float | None = None
    s: float | None = None
    l2: Any  # a number; once `standardize` or `unpenalized` is built in, one for each wⱼ²
    _named: Named | None = None

    def _declare(
        self, penalty: Penalty, loss: Any, l2: float, constraints: Any, basis: Any, intercept: bool
    ) -> None:
        if not isinstance(penalty, Penalty):
            raise ValueError(
                f"penalty must be a Penalty, got {penalty!r}. "
                "Use cr.Penalty(lambda w: ...) or an entry of cr.penalties, such as L1()."
            )
        if isinstance(loss, type) and issubclass(loss, Loss):
            raise ValueError(f"loss must be an instance, got the class; write {loss.__name__}().")
        if isinstance(loss, FromData):
            loss = building.LossFromData(loss)
        if loss is not None and not isinstance(loss, Loss):
            loss = Loss(arguments.function("loss", loss, _LOSSES))
        if constraints is not None:
            arguments.function("constraints", constraints, "lambda w: [w >= 0]")
        self.penalty = penalty
        self.loss: Loss = Squared() if loss is None else loss
        self.l2 = _checked_l2(l2)
        self.constraints = constraints
        self.basis = check_basis(basis)
        self._intercept_asked = arguments.flag("intercept", intercept)  # kept for another loss
        self.intercept = self._intercept_asked and not self.loss.of_risk_sets

    def _declare_columns(self, standardize: bool, unpenalized: Any) -> None:
        self.standardize = arguments.flag("standardize", standardize)
        self.unpenalized: Unpenalized = check_unpenalized(unpenalized)

    def replace(self, **changes: Any) -> Any:
        """A new model with some arguments changed. Giving the other form's λ or s switches form."""
        price, changes = self.price_name, self._passed_on(changes)
        if price != "lam" and "lam" in changes:
            changes[price] = changes.pop("lam")
        for given, other in ((price, "s"), ("s", price)):
            if changes.get(given) is not None:
                changes.setdefault(other, None)
        if self._named is not None:
            if changes.keys() & {"penalty", "l2"} - self._named.arguments.keys():
                return self.unnamed().replace(**changes)
            return super().replace(**changes)
        lam, s = changes.pop("lam", self.lam), changes.pop("s", self.s)
        if (lam is None) == (s is None):
            raise ValueError(f"Give one of lam and s, not both or neither; got lam={lam}, s={s}.")
        shared = super().replace(**changes)._shared()
        return Constrained(s=s, **shared) if lam is None else Penalized(lam=lam, **shared)

    def _passed_on(self, changes: dict[str, Any]) -> dict[str, Any]:
        """A name that the model lacks goes to each of its parts that has such a parameter."""
        foreign = changes.keys() - {"lam", "s", "l2", "penalty", *self.declaration()[1]}
        passed = dict(changes)
        for name in ("penalty", "loss", "constraints") if foreign else ():
            part = changes.get(name, getattr(self, name))
            if own := {
                key: changes[key] for key in getattr(part, "parameters", ()) if key in foreign
            }:
                passed = {k: v for k, v in passed.items() if k not in own}
                passed[name] = part.replace(**own)
        return passed

    @property
    def unbuilt(self) -> tuple[str, ...]:
        return building.unbuilt_parts(self)

    def built_from(self, data: Dataset, parts: Sequence[str] | None = None) -> Any:
        built = building.built_parts(self, parts or self.unbuilt, data)
        model = self.unnamed() if "standardize" in built else self  # its slide has no D
        return model.replace(**built) if built else self

    def reported(self, built: Any) -> Any:
        """Only a loss that says what the predictions mean is kept as it was built."""
        needed = "loss" in self.unbuilt and not built.loss.of_residuals
        return self.replace(loss=built.loss) if needed else self

    def read_y(self, y: Any, rows: int) -> Responses:
        return self.loss.read_y(y, rows)

    def mean_of(self, eta: Array) -> Array:
        return self.loss.mean_of(eta)

    @property
    def classifies(self) -> bool:
        return self.loss.classifies

    def in_form(self, form: Form) -> Any:
        """The same loss and penalty at another price or budget."""
        model = self.unnamed() if self.has_no_penalty else self
        return model.replace(**{form.name: form.level})

    @property
    def family(self) -> str:
        return "regularized" if self.penalty.convex else "nonconvex"

    @property
    def price_symbol(self) -> str:
        return "λ₁" if self.price_name == "l1" else "λ"

    @property
    def price_name(self) -> str:
        return "lam" if self._named is None else self._named.price_name

    @property
    def slides(self) -> tuple[Callable, ...]:
        return () if self._named is None else self._named.slides

    @property
    def has_no_penalty(self) -> bool:
        return isinstance(self.penalty, Zero)

    def _shared(self) -> dict[str, Any]:
        names = ("penalty", "loss", "l2", "constraints", "basis", "standardize", "unpenalized")
        return {name: getattr(self, name) for name in names} | {"intercept": self._intercept_asked}

    def unnamed(self) -> Any:
        """The same problem as a plain Penalized or Constrained."""
        return self.called(None)

    def called(self, named: Named | None) -> Any:
        twin = copy.copy(self)
        vars(twin)["_named"] = named
        return twin

    def __copy__(self) -> Regularized:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        if self._named is not None:
            return self._named[:2]
        maker, given = super().declaration()
        return maker, given | {"intercept": self._intercept_asked}

    def __getattr__(self, name: str) -> Any:
        if self._named is not None and name in self._named.arguments:
            return self._named.arguments[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def formula(self) -> Formula:
        return self.formula_for(None)

    def formula_for(self, coef: Array | None) -> Formula:
        legend, settings = Legend(length=None if coef is None else len(coef)), []
        legend.shape = matrix_shape(self) if coef is None else coef.shape if coef.ndim > 1 else None
        whole = self.loss.written(legend)
        indexed = np.any(self.l2) or self.price_name == "l1"
        if np.ndim(self.l2):
            whole += Formula(" + Σλ₂ⱼwⱼ²", r" + \sum_j \lambda_{2j} w_j^2")
            settings.append((Formula("λ₂", r"\lambda_2"), Formula.array(self.l2)))
        elif indexed:
            seen = Formula("Dw", "Dw") if "columns" in self.unbuilt else Formula("w", "w")
            whole += Formula(" + λ₂‖@‖₂²", r" + \lambda_2 \|@\|_2^2").of(seen)
            settings.append((Formula("λ₂", r"\lambda_2"), self.l2))
        conditions = []
        if self.form.budgeted:
            conditions.append(self.written_penalty(legend) + Formula(" ≤ s", r" \le s"))
            settings.append((Formula("s", "s"), self.form.level))
        elif not self.has_no_penalty:
            lam = Formula("λ₁", r"\lambda_1") if indexed else Formula("λ", r"\lambda")
            whole += Formula(" + ", " + ") + lam + " " + self.written_penalty(legend).as_factor()
            settings.append((lam, self.form.level))
        return self.stated(whole, conditions, settings, legend)

    def written_penalty(self, legend: Legend) -> Formula:
        if "columns" not in self.unbuilt:
            return self.penalty.written(legend)
        legend.length = legend.length and legend.length - len(set(self.unpenalized or ()))
        legend.shape = legend.shape and (legend.length or legend.shape[0], legend.shape[1])
        return of_dw(self.penalty, meaning_of_dw(self.standardize, self.unpenalized), legend)

    def stated(
        self, objective: Formula, conditions: list[Formula], settings: list, legend: Legend
    ) -> Formula:
        """A whole problem, with this model's side constraints and what its symbols stand for."""
        whole = (_MIN if self.intercept else Formula("min  ", r"\min_w\ ")) + objective
        if "constraints" in self.unbuilt:
            conditions = [*conditions, self.constraints.written(legend)]
        elif self.constraints is not None:
            sampled = Sampled(self.constraints, self._stated, "w", self.penalty.size)
            conditions = [*conditions, *sampled.written(legend).as_conditions()]
        for index, condition in enumerate(conditions):
            whole += (Formula(", ", r",\ ") if index else _SUBJECT_TO) + condition
        entries = list(dict.fromkeys(legend.entries))
        if (
            legend.shape
            and any(
                isinstance(one, BuiltIn) and not isinstance(one, OfMatrix)
                for one in self.penalty.pieces()
            )
            and not self.has_no_penalty
        ):
            entries.append(
                (Formula.words("a penalty on w is summed over the columns of W"), Formula("", ""))
            )
        return whole.where(*settings, self._residuals(bool(legend.shape)), *entries)

    def _stated(self, w: Any) -> tuple[None, list[Any]]:
        assert self.constraints is not None
        given = self.constraints(w)
        if isinstance(given, dict):
            return None, list(given.values())
        return None, list(given) if isinstance(given, list | tuple) else [given]

    def _residuals(self, several: bool) -> tuple[Formula, Formula]:
        x = Formula("xᵢ", "x_i") if self.basis is None else Formula("φ(xᵢ)", r"\phi(x_i)")
        x = (Formula("Wᵀ@", r"W^\top @") if several else Formula("@ᵀw", r"@^\top w")).of(x)
        if not self.loss.of_residuals:
            return Formula("ηᵢ", r"\eta_i"), x + " + b" if self.intercept else x
        residual = Formula("yᵢ − ", "y_i - ") + x
        if self.intercept:
            residual += Formula(" − b", " - b")
        if self.loss.is_squared:
            square = _SUM_OF_LENGTHS if several else Formula("Σ(@)²", r"\sum_i (@)^2")
            return Formula("RSS", r"\mathrm{RSS}"), square.of(residual)
        return Formula("rᵢ", "r_i"), residual


def _checked_l2(l2: Any) -> Any:
    if isinstance(l2, np.ndarray) and l2.ndim:
        return arguments.frozen_array("l2", l2, ndim=l2.ndim, nonnegative=True)
    return arguments.number("l2", l2)


class Penalized(Regularized):
    """min loss + l2·‖w‖₂² + λP(w), for any penalty P.

    penalty: a `Penalty` of your own, or one from `cr.penalties`.
    lam: the regularization parameter λ.
    loss: one from `cr.losses`, or a CVXPY function of the residuals. The default is ½ RSS.
    l2: the weight of a fixed ridge term, which counts as part of the loss.
    constraints: a function of w that returns CVXPY constraints, as a list or by name in a dict.
    basis: features φ(x) to use in place of x, fitted on the training rows.
    intercept: whether to fit b, which is never penalized. If False, b is 0.
    standardize: the penalty and `l2` see each wⱼ times the standard deviation of its column, on the
        rows being fitted. The fit's `coef`, and `constraints`, stay in the units of X.
    unpenalized: names or positions of columns. The penalty and `l2` see only the others.

    >>> model = cr.Penalized(cr.penalties.L1(), lam=1, constraints=lambda w: [w <= 0.5])
    >>> cr.solve(model, [1, 2, 3, 4], [1, 2, 3, 4]).coef.round(6).tolist()
    [0.5]
    """

    lam: float

    def __init__(
        self,
        penalty: Penalty,
        lam: float = arguments.DEFAULT_LAM,
        *,
        loss: Loss | Callable | None = None,
        l2: float = 0.0,
        constraints: Callable | None = None,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self.lam = arguments.number("lam", lam)
        self.form = PenalizedForm(self.lam)
        self._declare(penalty, loss, l2, constraints, basis, intercept)
        self._declare_columns(standardize, unpenalized)


class Constrained(Regularized):
    """min loss + l2·‖w‖₂² subject to P(w) ≤ s, for any penalty P.

    The other options are those of `Penalized`. A solution's `lam` is the λ with the same fit.

    s: the budget, which is the largest P(w) allowed.
    """

    s: float

    def __init__(
        self,
        penalty: Penalty,
        s: float,
        *,
        loss: Loss | Callable | None = None,
        l2: float = 0.0,
        constraints: Callable | None = None,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self.s = arguments.number("s", s)
        self.form = ConstrainedForm(self.s)
        self._declare(penalty, loss, l2, constraints, basis, intercept)
        self._declare_columns(standardize, unpenalized)
