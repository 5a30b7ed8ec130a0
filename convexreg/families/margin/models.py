"""The models that take a kernel: support vector regression and classification, and ridge."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from convexreg.core import arguments
from convexreg.core.bases import check_basis
from convexreg.core.calls import recorded
from convexreg.core.form import Form
from convexreg.core.formula import Formula
from convexreg.core.immutable import defaults_of
from convexreg.core.model import Model
from convexreg.families.margin.kernel_algebra import as_kernel
from convexreg.families.margin.kernels import PRECOMPUTED
from convexreg.families.regularized.named import either_form
from convexreg.formulations import regularized as slides
from convexreg.losses import Squared
from convexreg.penalties.elementwise import SquaredL2

_AND = Formula(",  ", r",\quad ")
_HALF_NORM = Formula("½‖w‖²", r"\tfrac12 \|w\|^2")
_HALF_QUADRATIC = Formula(" − ½βᵀKβ", r" - \tfrac12 \beta^\top K \beta")
_SLACK_COST = Formula(" + CΣξᵢ", r" + C \sum_i \xi_i")
_LESS_SLACK, _SLACK_SIGN = Formula(" − ξᵢ", r" - \xi_i"), Formula("ξᵢ ≥ 0", r"\xi_i \ge 0")
_EPSILON, _NU = Formula("ε", r"\varepsilon"), Formula("ν", r"\nu")
_ENTRY, _INNER = Formula("Kᵢⱼ", "K_{ij}"), Formula("φ(xᵢ)ᵀφ(xⱼ)", r"\phi(x_i)^\top \phi(x_j)")
_RSS, _NORM = Formula("RSS", r"\mathrm{RSS}"), Formula("βᵀKβ", r"\beta^\top K \beta")
_PRICED = Formula(" + λ @", r" + \lambda @"), Formula("λ", r"\lambda")
_BUDGETED = Formula("   s.t.  @ ≤ s", r"\quad \text{s.t.} \quad @ \le s"), Formula("s", "s")


class KernelModel(Model):
    """A model that may see its rows through a kernel."""

    def __init__(self, kernel: Any, basis: Any, intercept: bool) -> None:
        self.pairwise = isinstance(kernel, str) and kernel == PRECOMPUTED
        self.kernel_function = None if kernel is None or self.pairwise else as_kernel(kernel)
        self.kernel, self.basis = kernel, check_basis(basis)
        self.intercept = arguments.flag("intercept", intercept)
        if self.pairwise and basis is not None:
            raise ValueError(
                f"basis={basis!r} cannot expand a precomputed kernel matrix. Drop it, or apply it "
                "to the rows before you compute the matrix."
            )

    def kernel_settings(self, entry: Formula = _ENTRY) -> list[tuple[Formula, Formula]]:
        """What an entry of K is, to follow the model's formula."""
        if self.pairwise:
            return [(entry, Formula("Xᵢⱼ", "X_{ij}"))]
        if self.kernel_function is None:
            return [(entry, Formula("xᵢᵀxⱼ", r"x_i^\top x_j") if self.basis is None else _INNER)]
        at = Formula("k(xᵢ, xⱼ)", "k(x_i, x_j)")
        if self.basis is not None:
            at = Formula("k(ψ(xᵢ), ψ(xⱼ))", r"k(\psi(x_i), \psi(x_j))")
        return [(entry, at), (Formula("k(x, z)", "k(x, z)"), self.kernel_function.formula())]


class Margin(KernelModel):
    """What `svr` and `svc` share."""

    family = "margin"
    epsilon: float | None = None
    nu: float | None = None

    def __init__(
        self, C: float | None, kernel: Any, form: str | None, basis: Any, intercept: bool
    ) -> None:
        if isinstance(C, float) and math.isinf(C):
            hard = "margin" if self.classifies else "tube"
            raise ValueError(f"C must be finite, got {C}. For the hard {hard}, leave C out.")
        self.C = None if C is None else arguments.number("C", C, positive=True)
        super().__init__(kernel, basis, intercept)
        self._given_form = form
        default = "primal" if kernel is None else "dual"
        self.form = arguments.choice("form", default if form is None else form, ("primal", "dual"))

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        # A form that was left to its default follows the kernel through `replace`.
        maker, given = super().declaration()
        return maker, given | {"form": self._given_form}

    def _primal(self, f: Formula) -> tuple[Formula, list[Formula]]:
        """The objective and the constraints, where f is the fit at row i."""
        raise NotImplementedError

    def _dual(self) -> tuple[Formula, list[Formula]]:
        raise NotImplementedError

    def formula(self) -> Formula:
        if self.form == "primal":
            plain = self.kernel is None and self.basis is None
            f = Formula("xᵢᵀw", r"x_i^\top w")
            f = f if plain else Formula("φ(xᵢ)ᵀw", r"\phi(x_i)^\top w")
            objective, conditions = self._primal(f + " + b" if self.intercept else f)
            whole = Formula("min  ", r"\min\ ") + objective
        else:
            objective, conditions = self._dual()
            if self.intercept:
                conditions.insert(1, Formula("Σβᵢ = 0", r"\sum_i \beta_i = 0"))
            whole = Formula("max  ", r"\max\ ") + objective + _HALF_QUADRATIC
        for index, condition in enumerate(conditions):
            lead = _AND if index else Formula("   s.t.  ", r"\quad \text{s.t.} \quad ")
            whole += lead + condition
        numbers = (_EPSILON, self.epsilon), (_NU, self.nu), (Formula("C", "C"), self.C)
        given = [(symbol, value) for symbol, value in numbers if value is not None]
        if self.form == "dual":
            return whole.where(*given, *self.kernel_settings())
        return whole.where(*given, *([] if self.kernel is None else self.kernel_settings(_INNER)))


class svr(Margin):
    """min ½‖w‖² + CΣξᵢ subject to |xᵢᵀw + b − yᵢ| ≤ ε + ξᵢ and ξᵢ ≥ 0.

    Support vector regression: the flattest function that passes within ε of each y. That band is
    the tube, and the slack ξᵢ is how far row i lies outside it.

    epsilon: ε, the half-width of the tube, in the units of y.
    nu: in place of epsilon, the largest fraction of the rows to leave outside the tube. Then ε ≥ 0
        is a variable, the objective gains Cnνε, and the solution has `epsilon`.
    C: the cost of a unit of slack. Without it no slack is allowed: the tube is hard.
    kernel: a kernel such as `RBFKernel(1)`, a function of two arrays of rows, or "precomputed" if X
        is the kernel matrix.
    form: "primal" or "dual", the problem that CVXPY is given. With a kernel the default is "dual".
    basis, intercept: as in `Penalized`.

    >>> fit = cr.solve(cr.svr(0.5), [0, 1, 2], [0, 1, 2])
    >>> fit.coef.round(6).tolist(), fit.support_indices.tolist()
    ([0.5], [0, 2])
    """

    alternatives = "epsilon", "nu"

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        nu: float | None = None,
        C: float | None = None,
        kernel: Any = None,
        form: str | None = None,
        basis: Any = None,
        intercept: bool = True,
    ) -> None:
        if (epsilon is None) == (nu is None):
            raise ValueError(
                "svr needs one of epsilon (the half-width of the tube) and nu (the share of the "
                f"rows to leave outside it); got epsilon={epsilon!r} and nu={nu!r}."
            )
        if nu is None:
            self.epsilon = arguments.number("epsilon", epsilon)
        else:
            self.nu = arguments.number("nu", nu, positive=True, at_most=1)
            if C is None:
                raise ValueError(
                    f"nu={nu!r} needs C as well, the price of slack in the objective. Pass, for "
                    "example, C=1."
                )
        super().__init__(C, kernel, form, basis, intercept)

    def _primal(self, f: Formula) -> tuple[Formula, list[Formula]]:
        lower = f + Formula(" ≥ yᵢ − ε", r" \ge y_i - \varepsilon")
        upper = f + Formula(" ≤ yᵢ + ε", r" \le y_i + \varepsilon")
        if self.C is None:
            return _HALF_NORM, [lower, upper]
        conditions = [lower + _LESS_SLACK, upper + Formula(" + ξᵢ", r" + \xi_i"), _SLACK_SIGN]
        if self.nu is None:
            return _HALF_NORM + _SLACK_COST, conditions
        cost = Formula(" + C(nνε + Σξᵢ)", r" + C (n \nu \varepsilon + \sum_i \xi_i)")
        return _HALF_NORM + cost, [*conditions, Formula("ε ≥ 0", r"\varepsilon \ge 0")]

    def _dual(self) -> tuple[Formula, list[Formula]]:
        gain = Formula("yᵀβ", r"y^\top \beta")
        total = Formula("Σ(αᵢ + αᵢ*)", r"\sum_i (\alpha_i + \alpha_i^*)")
        conditions = [
            Formula("β = α − α*", r"\beta = \alpha - \alpha^*"),
            Formula("α, α* ≥ 0", r"\alpha, \alpha^* \ge 0"),
        ]
        if self.C is not None:
            conditions.append(Formula("α + α* ≤ C", r"\alpha + \alpha^* \le C"))
        if self.nu is None:
            return gain + Formula(" − ε", r" - \varepsilon ") + total, conditions
        return gain, [*conditions, total + Formula(" ≤ Cnν", r" \le C n \nu")]


class svc(Margin):
    """min ½‖w‖² + CΣξᵢ subject to yᵢ(xᵢᵀw + b) ≥ 1 − ξᵢ and ξᵢ ≥ 0, for labels yᵢ of −1 and 1.

    The support vector classifier. Labels may also be 0 and 1, or booleans. A fit predicts xᵀw + b,
    whose sign is the class. The other options are those of `svr`.

    C: the cost of a unit of slack ξ. Without it no slack is allowed: the margin is hard.
    """

    classifies = True

    def __init__(
        self,
        *,
        C: float | None = None,
        kernel: Any = None,
        form: str | None = None,
        basis: Any = None,
        intercept: bool = True,
    ) -> None:
        super().__init__(C, kernel, form, basis, intercept)

    def _primal(self, f: Formula) -> tuple[Formula, list[Formula]]:
        margin = Formula("yᵢ(", "y_i (") + f + Formula(") ≥ 1", r") \ge 1")
        if self.C is None:
            return _HALF_NORM, [margin]
        return _HALF_NORM + _SLACK_COST, [margin + _LESS_SLACK, _SLACK_SIGN]

    def _dual(self) -> tuple[Formula, list[Formula]]:
        hard, soft = Formula("α ≥ 0", r"\alpha \ge 0"), Formula("0 ≤ α ≤ C", r"0 \le \alpha \le C")
        return Formula("Σαᵢ", r"\sum_i \alpha_i"), [
            Formula("βᵢ = yᵢαᵢ", r"\beta_i = y_i \alpha_i"),
            hard if self.C is None else soft,
        ]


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
    standardize: bool = False,
    unpenalized: Any = None,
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
    if plain.standardize or plain.unpenalized:
        raise ValueError(
            "ridge with a kernel has no coefficient for each column, so it takes no standardize= "
            "or unpenalized=. To scale the columns that the kernel gets, pass "
            "basis=sklearn.preprocessing.StandardScaler()."
        )
    return KernelRidge(plain.form, kernel, basis, intercept)


class KernelRidge(KernelModel):
    """Exactly one of `lam` and `s` is a number."""

    family = "kernel_ridge"
    alternatives = "lam", "s"

    def __init__(self, form: Form, kernel: Any, basis: Any, intercept: bool) -> None:
        self.form = form
        self.lam, self.s = form.lam(None), form.s(None)
        super().__init__(kernel, basis, intercept)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return ridge, {name: getattr(self, name, v) for name, v in defaults_of(ridge).items()}

    def formula(self) -> Formula:
        whole = Formula("min  ", r"\min\ ") + _RSS
        term, symbol = self.form.choose(lambda lam: _PRICED, lambda s: _BUDGETED)
        whole, level = whole + term.of(_NORM), (symbol, self.form.level)
        squares = Formula("Σ(yᵢ − (Kβ)ᵢ@)²", r"\sum_i (y_i - (K\beta)_i@)^2")
        b = Formula(" − b", " - b") if self.intercept else Formula("", "")
        return whole.where(level, (_RSS, squares.of(b)), *self.kernel_settings())
