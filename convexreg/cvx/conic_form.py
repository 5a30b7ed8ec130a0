"""A problem as CVXPY compiles it, min ½xᵀPx + cᵀx subject to b − Ax ∈ K, and the way back."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.solvers.conic_solvers import clarabel_conif
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver

from convexreg.core.arrays import Array

_LARGE = 500_000  # entries of data, past which CVXPY's SciPy backend takes the least memory
_PARTS_WE_READ = {"P", "c", "A", "b", "dims", cp.settings.PARAM_PROB}


class ConicForm:
    """The cones of K come in Clarabel's order and conventions, and `data["dims"]` has their sizes.

    CVXPY keeps its work with the problem, so a second form, at new parameter values, is cheap.
    """

    def __init__(self, problem: cp.Problem) -> None:
        self._problem = problem
        large = sum(constant.size for constant in problem.constants()) > _LARGE
        self.data, self.chain, self._inverse = problem.get_problem_data(
            cp.CLARABEL, solver_opts={}, canon_backend=cp.SCIPY_CANON_BACKEND if large else None
        )
        require_understood(self.data)
        self.data["dims"].pnd = list(map(_summing_to_one, self.data["dims"].pnd))
        # By each variable's id. One with attributes, such as nonneg=True, is missing.
        self.first_column: dict[int, int] = self.data[cp.settings.PARAM_PROB].var_id_to_col

    def columns(self, variable: cp.Variable) -> Array:
        """Those that stand for a variable, whatever its attributes; none if it was dropped."""
        ids = [variable.id]
        for reduction in self.chain.reductions:
            ids = [new for old in ids for new in reduction.var_id_map.get(old, [old])]
        kept = self.data[cp.settings.PARAM_PROB].id_to_var
        ranges = (self.first_column[k] + np.arange(kept[k].size) for k in ids if k in kept)
        return np.concatenate([np.arange(0), *ranges])

    def load(self, x: Array, z: Array, value: float) -> float:
        """Puts x in the problem's variables, and z in the multipliers of its constraints.

        Returns `value`, a value of ½xᵀPx + cᵀx, with the constant and sign of the problem's own.
        """
        equalities = self.data["dims"].zero
        point = {"primal": x, "eq_dual": z[:equalities], "ineq_dual": z[equalities:]}
        # The base class takes plain arrays, where each solver's class takes that solver's result.
        conic = ConicSolver.invert(
            self.chain.solver, point | {"status": cp.OPTIMAL, "value": value}, self._inverse[-1]
        )
        solution = Chain(reductions=self.chain.reductions[:-1]).invert(conic, self._inverse[:-1])
        self._problem.unpack(solution)
        return float(solution.opt_val)


def require_understood(data: dict[str, Any]) -> None:
    """A part of the problem that we passed over would make it another problem."""
    unread = [key for key in data.keys() - _PARTS_WE_READ if data[key] is not None]
    if data[cp.settings.PARAM_PROB].is_mixed_integer():
        unread.append("integer variables")
    if sum(cone_sizes(data["dims"]).values()) != len(data["b"]):
        unread.append("a kind of cone")
    if unread:
        raise NotImplementedError(
            f"CVXPY {cp.__version__} compiled this problem with parts that convexreg cannot read: "
            f"{', '.join(sorted(unread))}. Use real variables, and a CVXPY that convexreg supports."
        )


def cone_sizes(dims: Any) -> dict[str, int]:
    """How many rows each kind of cone has, in their order."""
    return {
        "zero": dims.zero,
        "nonneg": dims.nonneg,
        "soc": sum(dims.soc),
        "psd": sum(size * (size + 1) // 2 for size in dims.psd),
        "exp": 3 * dims.exp,
        "p3d": 3 * len(dims.p3d),
        "pnd": sum(len(weights) + 1 for weights in dims.pnd),
    }


def in_cones(rows: cp.Expression, dims: Any) -> list[cp.Constraint]:
    """rows ∈ K, as CVXPY constraints."""
    end = 0

    def take(count: int) -> cp.Expression:
        nonlocal end
        end += int(count)
        return rows[end - int(count) : end]

    def triples(count: int) -> list[cp.Expression]:
        block = take(3 * count)
        return [block[0::3], block[1::3], block[2::3]]

    constraints = [take(dims.zero) == 0] if dims.zero else []
    constraints += [take(dims.nonneg) >= 0] if dims.nonneg else []
    constraints += [cp.SOC(take(1)[0], take(size - 1)) for size in dims.soc]
    constraints += [_unpacked(take(size * (size + 1) // 2), size) >> 0 for size in dims.psd]
    constraints += [cp.ExpCone(*triples(dims.exp))] if dims.exp else []
    constraints += [cp.PowCone3D(*triples(len(dims.p3d)), np.array(dims.p3d))] if dims.p3d else []
    constraints += [cp.PowConeND(take(len(a)), take(1)[0], np.array(a)) for a in dims.pnd]
    return constraints


def _unpacked(packed: cp.Expression, size: int) -> cp.Expression:
    """A symmetric matrix from its lower triangle by rows, which is times √2 off the diagonal."""
    i, j = np.tril_indices(size)
    place = np.zeros((size, size), dtype=int)
    place[i, j] = place[j, i] = np.arange(packed.size)
    matrix = cp.reshape(packed[place.ravel()], (size, size), order="C")
    return cp.multiply(np.where(np.eye(size), 1, np.sqrt(0.5)), matrix)


def _summing_to_one(powers: list[float]) -> list[float]:
    """CVXPY takes powers that were typed to a few digits, but only a sum of 1 makes a cone."""
    first = [power / sum(powers) for power in powers[:-1]]
    return [*first, 1 - sum(first)]


def clarabel_cones(dims: Any) -> list[Any]:
    """K as Clarabel takes it."""
    return clarabel_conif.dims_to_solver_cones(dims)
