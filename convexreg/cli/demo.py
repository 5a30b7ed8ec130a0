"""A tour of the library on the diabetes data of Efron, Hastie, Johnstone and Tibshirani."""

import inspect
import math
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cvxpy as cp

from convexreg import plots
from convexreg.checks.prox import check_prox
from convexreg.comparator.verbs import compare, equivalence
from convexreg.core.arrays import Array
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.base import WIDTH
from convexreg.core.results.comparison import Comparison
from convexreg.derivations.verbs import derive
from convexreg.families.margin.kernels import RBFKernel
from convexreg.families.margin.models import ridge, svr
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.named import bridge, elastic_net, lasso, least_squares
from convexreg.penalties.base import Penalty
from convexreg.penalties.elementwise import SquaredL2
from convexreg.verbs import solve

_SVR_ROWS = 150  # keeps the kernel's dense problems quick
_SAME_VALUE = 1e-6  # the dual is solved by Clarabel alone, which aims at 1e-8


def fused(w: cp.Expression) -> cp.Expression:
    return cp.norm1(w) + cp.norm1(cp.diff(w))


def by_hand(v: Array, t: float) -> Array:
    return v / (1 + t)


_BUDGET = lasso(s=1000)
_OWN = Penalized(Penalty(fused), lam=100)


class Finding(NamedTuple):
    passed: bool
    lines: list[str]  # for the one screen
    table: Any  # what --full prints, and what a failed check always does


def demo(full: bool) -> bool:
    """Whether every check passed."""
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, as_frame=True)
    print(f"Diabetes data: {len(X)} patients, {X.shape[1]} scaled columns X, and a response y.")
    story = {
        "A budget s and its λ give the same lasso fit": _budget,
        "A penalty of your own, solved with CVXPY and again without it": _own_penalty,
        "The dual of that problem, derived for you": _dual,
        "A slip in a hand derivation, named": _slip,
    }
    passed = []
    for number, (title, step) in enumerate(story.items(), 1):
        print(f"\n{number}. {title}", flush=True)
        passed.append(_shown(step(X, y), full))
    print(f"\n{len(story) + 1}. The lectures' models, on the columns in raw units", flush=True)
    raw, _ = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    passed += [_shown(finding, full) for finding in _lectures(raw, y)]
    print(f"\nA figure of step 1 is saved as {_figure(X, y)}")
    hint = "" if full else " `convexreg demo --full` prints their tables."
    print(f"{sum(passed)} of {len(passed)} checks agree.{hint}")
    return all(passed)


def _shown(finding: Finding, full: bool) -> bool:
    for line in finding.lines:
        print(textwrap.fill(line, WIDTH, initial_indent="   ", subsequent_indent="   "), flush=True)
    if full or not finding.passed:
        print(f"\n{finding.table}\n", flush=True)
    return finding.passed


def _budget(X: Any, y: Any) -> Finding:
    forms = equivalence(_BUDGET, X, y)
    fit, twin = forms.solution, forms.twin
    if twin is None or not forms.holds:
        return Finding(False, ["The two forms do not match."], forms)
    kept = ", ".join(X.columns[fit.active])
    lines = [
        f"min ½ RSS subject to ‖w‖₁ ≤ {fit.s:g}   and   min ½ RSS + {twin.lam:.6g} ‖w‖₁",
        f"Solved apart, they differ by {forms.distance:.0e}. They keep {kept}, and the rest are 0.",
    ]
    return Finding(True, lines, forms)


def _own_penalty(X: Any, y: Any) -> Finding:
    report = compare(_OWN, X, y)
    lines = [f"Penalized(Penalty(lambda w: {_returned(fused)}), lam={_OWN.lam:g})"]
    for side, method in ("with CVXPY", "cvxpy"), ("without", "reference"):
        try:
            fit = solve(_OWN, X, y, method=method)
        except ConvergenceError as error:
            return Finding(False, [*lines, str(error)], report)
        found = f"objective {fit.objective:.10g}, duality gap {fit.gap:.0e}"
        lines.append(f"{side:12}{found} ({fit.method})")
    lines.append(f"{_converged(report)} methods reached the optimum; verdict: {report.verdict}")
    return Finding(report.verdict == "agree" and report.independent, lines, report)


def _dual(X: Any, y: Any) -> Finding:
    derivation = derive(_OWN)
    problem, _ = derivation.dual_problem(X, y)
    value, primal = problem.solve(cp.CLARABEL), solve(_OWN, X, y).objective
    same = primal is not None and math.isclose(value, primal, rel_tol=_SAME_VALUE)
    lines = [
        *str(derivation.dual).splitlines(),
        f"D takes the differences of neighbours. The maximum is {value:.7g}, "
        + ("which is the minimum of step 2." if same else f"but the minimum is {primal:.7g}."),
    ]
    return Finding(same, lines, derivation)


def _slip(X: Any, y: Any) -> Finding:
    check = check_prox(by_hand, SquaredL2())
    lines = [
        f"Which w minimizes ½‖w − v‖₂² + t‖w‖₂²? Suppose that you derived {_returned(by_hand)}.",
        *check.diagnosis.splitlines(),
    ]
    return Finding(not check.ok and check.explained, lines, check)


def _lectures(X: Any, y: Any) -> Iterator[Finding]:
    models = [
        least_squares(),
        ridge(lam=1000),
        lasso(s=10),
        elastic_net(l1=5000, l2=500),
        elastic_net(lam=5, alpha=0.7),
        bridge(1.5, lam=2000),
        bridge(math.inf, s=3),
        bridge(0, s=3),
    ]
    tubes = [svr(20, C=1), svr(20, C=100, kernel=RBFKernel(1e-3))]
    for model in (*models, *tubes):
        rows = _SVR_ROWS if model in tubes else len(X)
        report = compare(model, X[:rows], y[:rows])
        line = f"{report.verdict:7} {_converged(report):2} methods on {model!r}"
        line += f", first {rows} rows" * (rows < len(X))
        yield Finding(report.verdict == "agree", [line], report)
    for model in (lasso(s=10), ridge(lam=1000)):
        forms = equivalence(model, X, y)
        line = f"{'agree' if forms.holds else 'differ':7} both forms of {model!r}"
        yield Finding(forms.holds, [line], forms)


def _figure(X: Any, y: Any) -> str:
    """Saved under a new name in the temporary folder, so that it replaces nobody's file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    plots.lam_vs_s(_BUDGET, X, y, ax=left)
    equivalence(_BUDGET, X, y).plot(right)
    with tempfile.NamedTemporaryFile(prefix="convexreg-", suffix=".png", delete=False) as file:
        figure.savefig(file, format="png", dpi=150)
    return file.name


def _converged(report: Comparison) -> int:
    return sum(fit.converged for fit in report.solutions.values())


def _returned(function: Callable) -> str:
    """The code of a one-line function, so that what is shown is what was run."""
    return inspect.getsource(function).partition("return ")[2].strip()
