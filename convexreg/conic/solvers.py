"""The four solvers behind one call. Their statuses are hints; nothing here judges a point."""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.conic.program import ConePoint, ConeProgram
from convexreg.core import fill
from convexreg.core.arrays import Array
from convexreg.cvx.conic_form import clarabel_cones

# By effort. The first try need only find the active constraints, since polishing does the rest.
_CLARABEL_ACCURACY = (1e-9, 1e-12, 1e-12, 1e-12)
_ECOS_ACCURACY = (1e-9, 1e-11, 1e-11, 1e-11)
_FIRST_ORDER_ACCURACY = (1e-6, 1e-9, 1e-10, 1e-11)
_CLARABEL_REGULARIZATION = {2: 1e-6, 3: 1e-11}  # the last tries go either side of its default
_LARGE = 10_000  # entries, from which a second try costs enough to plan the first one for speed
_LAST_GAP = 1e-13  # a few more iterations reach it, and spare the polish many wrong faces
# Entries of a factor, and of its average column. Clarabel turns to its supernodal solver too early.
_SUPERNODAL_FROM, _SUPERNODAL_HEIGHT = 120_000, 170


class SolverOutput(NamedTuple):
    point: ConePoint
    iterations: int
    status: str

    @property
    def hint(self) -> str | None:
        """ "infeasible" or "unbounded", where the solver thinks so."""
        status = self.status.lower().replace(" ", "")
        if "unbounded" in status or "dualinfeasible" in status:
            return "unbounded"
        return "infeasible" if "infeasible" in status else None


def _clarabel(program: ConeProgram, effort: int) -> SolverOutput:
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _CLARABEL_ACCURACY[effort]
    thin = max(_SUPERNODAL_FROM, _SUPERNODAL_HEIGHT * min(program.A.shape))
    if fill.fill(program.A, thin) + program.P.nnz < thin:
        settings.direct_solve_method = "qdldl"
    if not effort and program.entries >= _LARGE and len(program.b) > program.cones.zero:
        settings.iterative_refinement_enable = False  # it is nearly half of the work
        if not program.cones.kinds & {"exponential", "power"}:  # on which the last digits crawl
            settings.tol_gap_abs = settings.tol_gap_rel = _LAST_GAP
    if effort:
        settings.max_step_fraction = 0.8
    if effort in _CLARABEL_REGULARIZATION:
        settings.static_regularization_constant = _CLARABEL_REGULARIZATION[effort]
    P, cones = sparse.triu(program.P, format="csc"), clarabel_cones(program.cones.dims)
    out = clarabel.DefaultSolver(P, program.c, program.A, program.b, cones, settings).solve()
    return SolverOutput(
        ConePoint(np.array(out.x), np.array(out.z)), out.iterations, str(out.status)
    )


def _osqp(program: ConeProgram, effort: int) -> SolverOutput:
    import osqp

    lower = np.where(np.arange(len(program.b)) < program.cones.zero, program.b, -np.inf)
    accuracy, solver = _FIRST_ORDER_ACCURACY[effort], osqp.OSQP()
    solver.setup(
        _classic(sparse.triu(program.P)),
        program.c,
        _classic(program.A),
        lower,
        program.b,
        verbose=False,
        eps_abs=accuracy,
        eps_rel=accuracy,
        max_iter=_first_order_limit(program),
        polishing=False,
    )
    out = solver.solve(raise_error=False)
    point = ConePoint(np.array(out.x, dtype=float), np.array(out.y, dtype=float))
    return SolverOutput(point, out.info.iter, out.info.status)


def _scs(program: ConeProgram, effort: int) -> SolverOutput:
    import scs

    dims, accuracy = program.cones.dims, _FIRST_ORDER_ACCURACY[effort]
    cone = {"z": dims.zero, "l": dims.nonneg, "q": dims.soc, "s": dims.psd}
    cone |= {"ep": dims.exp, "p": dims.p3d}
    # Clarabel lists a symmetric matrix's lower triangle by rows, and SCS by columns.
    order = np.arange(len(program.b))
    for rows, size in zip(program.cones.semidefinite, dims.psd, strict=True):
        order[rows] = rows.start + np.lexsort(np.tril_indices(size))
    # SCS refuses a program with no rows, so a last row says 0 ≤ 1.
    padded = not len(program.b)
    A = sparse.csc_array((1, len(program.c))) if padded else program.A[order]
    data = {"P": _classic(sparse.triu(program.P)), "A": _classic(A), "c": program.c}
    out = scs.solve(
        data | {"b": np.ones(1) if padded else program.b[order]},
        cone | {"l": 1} if padded else cone,
        verbose=False,
        eps_abs=accuracy,
        eps_rel=accuracy,
        max_iters=_first_order_limit(program),
    )
    point = ConePoint(out["x"], out["y"][np.argsort(order)])
    return SolverOutput(point, out["info"]["iter"], out["info"]["status"])


def _ecos(program: ConeProgram, effort: int) -> SolverOutput:
    """ECOS has no quadratic objective, so ½xᵀPx ≤ t becomes one more second-order cone."""
    import ecos

    cones, (m, n) = program.cones, program.A.shape
    root = _square_root(program.P)
    t = sparse.csr_array(([-1.0, -1.0], ([0, 1], [n, n])), shape=(2, n + 1))
    widen = sparse.eye_array(n, n + 1)
    rows = sparse.vstack([program.A @ widen, t, -np.sqrt(2) * root @ widen], format="csr")
    right = np.r_[program.b, 1, -1, np.zeros(root.shape[0])]
    before = m - cones.exponential.size
    order = np.r_[cones.zero : before, m : len(right), cones.exponential[:, [0, 2, 1]].ravel()]
    sizes = [*map(int, cones.dims.soc), root.shape[0] + 2]
    equalities = {"A": _classic(rows[: cones.zero]), "b": right[: cones.zero]} if cones.zero else {}
    accuracy = _ECOS_ACCURACY[effort]
    out = ecos.solve(
        np.r_[program.c, 1],
        _classic(rows[order]),
        right[order],
        {"l": int(cones.nonneg), "q": sizes, "e": len(cones.exponential)},
        **equalities,
        verbose=False,
        abstol=accuracy,
        reltol=accuracy,
        feastol=accuracy,
        max_iters=200,
    )
    z = np.zeros(len(right))
    z[: cones.zero], z[order] = out["y"], out["z"]
    return SolverOutput(
        ConePoint(out["x"][:n], z[:m]), out["info"]["iter"], out["info"]["infostring"]
    )


def _square_root(P: Any) -> Any:
    """R with RᵀR = P. Only the rows that couple variables need a factorization."""
    coupled = np.diff(P.indptr) > 1
    alone = np.flatnonzero(~coupled & (P.diagonal() > 0))
    values, vectors = np.linalg.eigh(P[coupled][:, coupled].toarray())
    block = sparse.csr_array((vectors * np.sqrt(values.clip(0))).T[values > 0])
    pick = sparse.eye_array(P.shape[0], format="csr")
    return sparse.vstack([pick[alone] * np.sqrt(P.diagonal().clip(0)), block @ pick[coupled]])


def _classic(matrix: Any) -> Any:
    """The matrix class and index type that the C solvers insist on."""
    matrix = sparse.csc_matrix(matrix)
    matrix.sort_indices()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def _first_order_limit(program: ConeProgram) -> int:
    """About equal work at any size, without a time limit that would make results vary."""
    return int(np.clip(3e8 / (program.entries + 30 * len(program.b) + 1), 2e3, 5e4))


class Solver(NamedTuple):
    run: Callable[[ConeProgram, int], SolverOutput]
    cones: frozenset[str]


_EVERY_CONE = frozenset({"second-order", "exponential", "power", "semidefinite"})
SOLVERS = {
    "clarabel": Solver(_clarabel, _EVERY_CONE),
    "osqp": Solver(_osqp, frozenset()),
    "ecos": Solver(_ecos, frozenset({"second-order", "exponential"})),
    "scs": Solver(_scs, _EVERY_CONE),
}
EFFORTS = range(4)


def not_installed(name: str) -> str | None:
    if sys.modules.get(name) is None and importlib.util.find_spec(name) is None:
        return f"{name} is not installed (pip install {name}); use method='clarabel'"
    return None


def refusal(name: str, program: ConeProgram) -> str | None:
    """Why this solver cannot take this program, if it cannot."""
    missing = program.cones.kinds - SOLVERS[name].cones
    if program.cones.general_power and name != "clarabel":
        missing |= {"generalized power"}
    if missing:
        return (
            f"{name} cannot handle the {' or '.join(sorted(missing))} cones that this problem "
            "needs; use method='clarabel'"
        )
    return not_installed(name)


def run(name: str, program: ConeProgram, effort: int) -> SolverOutput:
    """One run. A solver that raises answers with NaN, and its error as the status.

    OSQP and SCS print a line on some failures. Hiding it would hide other threads' output too.
    """
    try:
        answer = SOLVERS[name].run(program, effort)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in Clarabel is no Exception
        nowhere: Array = np.full(len(program.c), np.nan)
        return SolverOutput(
            ConePoint(nowhere, np.full(len(program.b), np.nan)), 0, f"raised {error!r}"
        )
    if "interrupt" in answer.status.lower():  # the C solvers catch Ctrl-C for themselves
        raise KeyboardInterrupt
    return answer
