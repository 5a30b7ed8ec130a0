"""What every model has in common."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ParamSpec, Self, TypeVar

from convexreg.core.arrays import Array
from convexreg.core.bases import Expanded, expand
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula, HasFormula
from convexreg.core.immutable import Immutable
from convexreg.core.responses import with_offset
from convexreg.core.y_readers import Responses, one_response

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


class Model(HasFormula, Immutable):
    """An immutable declaration of a problem. `print(model)` shows its whole formula."""

    basis: Any = None
    standardize = False
    unpenalized: Any = None
    pairwise = False  # X is a kernel matrix, with a column for each training row
    alternatives: tuple[str, ...] = ()  # arguments of which only one may be given

    def replace(self, **changes: Any) -> Self:
        """A new model with some arguments changed. Giving one alternative drops the other."""
        if any(changes.get(name) is not None for name in self.alternatives):
            changes = dict.fromkeys(self.alternatives) | changes
        return super().replace(**changes)

    @property
    def takes_table(self) -> bool:
        """Whether its basis is a transformer, which gets a table as it is, text and all."""
        return hasattr(self.basis, "fit")

    @property
    def classifies(self) -> bool:
        """Whether y holds the labels of two classes."""
        return False

    @property
    def of_residuals(self) -> bool:
        """Whether it is known to see only y − η. A loss from `FromData` is not, until built."""
        loss = getattr(self, "loss", None)
        return (
            not self.classifies
            and "loss" not in self.unbuilt
            and getattr(loss, "of_residuals", True)
        )

    @property
    def ignores_a_shift(self) -> bool:
        """Whether adding a constant to a column leaves w as it is, as beside an intercept."""
        loss = getattr(self, "loss", None)
        return getattr(self, "intercept", False) or getattr(loss, "of_risk_sets", False)

    def read_y(self, y: Any, rows: int) -> Responses:
        """For `check_data`. It decides how many columns η has."""
        return one_response(y, rows, f"{self!r} fits only one")

    def responses(self, data: Dataset) -> Dataset:
        """The rows as a fit takes them, with any offset inside y, where only the loss reads it."""
        if data.offset is None or self.of_residuals:
            return data.less_offset()
        if getattr(self, "loss", None) is None:
            raise ValueError(
                f"{self!r} takes no offset. For the same loss with one, use "
                "cr.ridge(loss=cr.losses.Hinge())."
            )
        return replace(data, y=with_offset(data.y, data.offset), offset=None)

    def formula_for(self, coef: Array | None) -> Formula:
        """The formula on so many coefficients, which matters for one such as ‖w‖₁/len(w)."""
        return self.formula()

    def mean_of(self, eta: Array) -> Array:
        """The responses that these predictions stand for."""
        if self.classifies:
            raise ValueError(
                f"{self!r} gives no probability, only a side of the boundary. Take the class from "
                "predict(X) > 0, or fit a model with loss=cr.losses.Logistic()."
            )
        return eta

    @property
    def unbuilt(self) -> tuple[str, ...]:
        """Arguments declared with `FromData` or labels, and "columns" for the column options."""
        return ()

    def without_labels(self) -> Any:
        """For a call with no X. The columns are then those that it names, unpenalized first."""
        if any(isinstance(one, str) for one in self.unpenalized or ()):
            return self.replace(unpenalized=range(len(self.unpenalized))).without_labels()
        penalty = getattr(self, "penalty", None)
        if penalty is None or (plain := penalty.without_labels()) is penalty:
            return self
        return self.replace(penalty=plain)

    def prepared(self, data: Dataset) -> tuple[Any, Expanded]:
        """With every part built from these rows, and the rows as its basis expands them."""
        data = data.as_given().less_offset() if self.of_residuals else data.as_given()
        expanded = expand(self.basis, data, self.classifies)
        built = self.built_from(expanded.data)
        if self.basis is not None and built.classifies and not self.classifies:
            expanded = expand(self.basis, data, classes=True)  # only the built loss could tell
            built = self.built_from(expanded.data)
        return built, expanded

    def built_from(self, data: Dataset, parts: Sequence[str] | None = None) -> Any:
        """With those, or some of them, built from these rows, which have been through any basis."""
        return self

    def reported(self, built: Any) -> Any:
        """What a result holds as its model, when this one was built and fitted as `built`."""
        return self

    @property
    def family(self) -> str:
        """The name of the family that solves it."""
        raise NotImplementedError

    @property
    def price_symbol(self) -> str:
        return "λ"


def check_model(model: Any) -> Model:
    if not isinstance(model, Model):
        _refuse_cvxpy(model)
        got = repr(model)
        if inspect.isfunction(model) or inspect.isclass(model):
            got = f"{model.__name__} without its parentheses"
        raise ValueError(
            f"model must be a model such as cr.lasso(lam=1), got {got}. "
            "The model comes first, as in cr.solve(model, X, y)."
        )
    return model


def models_only(verb: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Refuses a CVXPY problem by name, before Python can complain that X and y are missing."""

    @functools.wraps(verb)
    def checked(*given: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        _refuse_cvxpy(given[0] if given else named.get("model"))
        return verb(*given, **named)

    return checked


def _refuse_cvxpy(given: Any) -> None:
    kind = type(given)
    if kind.__module__.startswith("cvxpy."):
        raise ValueError(
            f"model must be a model such as cr.lasso(lam=1), got CVXPY's {kind.__name__}. A whole "
            "cp.Problem(objective, constraints) can go to solve, compare, certify, kkt, "
            "equivalence, path, derive and check_dual. The others need a model, with X and y apart."
        )
