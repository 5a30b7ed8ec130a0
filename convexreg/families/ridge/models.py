"""Ridge regression, on the columns of X or through a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from convexreg.core.calls import recorded
from convexreg.core.form import Form
from convexreg.core.formula import Formula
from convexreg.core.immutable import defaults_of
from convexreg.families.margin.models import KernelModel
from convexreg.families.regularized.named import either_form
from convexreg.formulations import regularized as slides
from convexreg.losses import Squared
from convexreg.penalties.elementwise import SquaredL2

_RSS, _NORM = Formula("RSS", r"\mathrm{RSS}"), Formula("βᵀKβ", r"\beta^\top K \beta")
_PRICED = Formula(" + λ @", r" + \lambda @"), Formula("λ", r"\lambda")
_BUDGETED = Formula("   s.t.  @ ≤ s", r"\quad \text{s.t.} \quad @ \le s"), Formula("s", "s")


@recorded
def ridge(
    *,
    lam: float | None = None,
    s: float | None = None,
    kernel: Any = None,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
) -> Any:
    """min RSS + λ‖w‖₂², or min RSS subject to ‖w‖₂² ≤ s.

    Ridge shrinks every coefficient towards 0. The other options are those of `Penalized`.

    lam: the regularization parameter λ. It is 1 if you give neither `lam` nor `s`.
    s: the budget for ‖w‖₂², in place of `lam`.
    kernel: as in `svr`. The fit is then Σβᵢk(xᵢ, x) + b, and ‖w‖₂² is βᵀKβ.
    """
    given, both = dict(locals()), (slides.ridge, slides.ridge_budget)
    plain = either_form(ridge, given, SquaredL2(), Squared(1), both)
    if kernel is None:
        return plain
    for name, value in (("loss", loss), ("constraints", constraints)):
        if value is not None:
            raise ValueError(
                f"ridge with a kernel takes no {name}=, got {value!r}. Drop one of the two; "
                "cr.svr and cr.svc take a kernel with other losses."
            )
    return KernelRidge(plain.form, kernel, basis, intercept)


class KernelRidge(KernelModel):
    """Exactly one of `lam` and `s` is a number."""

    family = "kernel_ridge"

    def __init__(self, form: Form, kernel: Any, basis: Any, intercept: bool) -> None:
        self.form = form
        self.lam, self.s = form.lam(None), form.s(None)
        super().__init__(kernel, basis, intercept)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return ridge, {name: getattr(self, name, None) for name in defaults_of(ridge)}

    def replace(self, **changes: Any) -> Any:
        """A new model with some arguments changed. Giving the other form's λ or s switches form."""
        for given, other in (("lam", "s"), ("s", "lam")):
            if changes.get(given) is not None:
                changes.setdefault(other, None)
        return super().replace(**changes)

    def formula(self) -> Formula:
        whole = Formula("min  ", r"\min\ ") + _RSS
        term, symbol = self.form.choose(lambda lam: _PRICED, lambda s: _BUDGETED)
        whole, level = whole + term.of(_NORM), (symbol, self.form.level)
        squares = Formula("Σ(yᵢ − (Kβ)ᵢ@)²", r"\sum_i (y_i - (K\beta)_i@)^2")
        b = Formula(" − b", " - b") if self.intercept else Formula("", "")
        return whole.where(level, (_RSS, squares.of(b)), *self.kernel_settings())
