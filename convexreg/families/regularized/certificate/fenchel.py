"""The closed-form dual bound for a squared loss and a penalty with a known conjugate.

For c·RSS + λ₂‖w‖² + λP(w), any centred residual vector ρ and any a give the correlations
g = 2c·Xᵀ(uρ) − 2λ₂a, and with them the duality gap

    c·Σu(r − ρ)² + λ₂‖w − a‖² + [λP(w) + λP*(g/λ) − gᵀw].

Each term is non-negative, so the gap is found without subtracting two large objectives.
"""

import functools
from collections.abc import Iterator

import numpy as np

from convexreg.certificates.columns import Columns
from convexreg.composite import Composite
from convexreg.composite.face import flat_directions
from convexreg.core.arrays import TINY, Array, Matrix, by_response, by_rows, used_rows
from convexreg.core.predictor import LinearPredictor
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized

_FIRMLY = 1e-4  # of the largest correlation: a gap of 1e-8 leaves them four digits
_NOT_UNDONE = 1e-9  # a least-squares residual above this is no rounding error


def applies(model: Regularized, penalty: Composite) -> bool:
    return model.loss.is_squared and model.constraints is None and penalty.has_dual_norm


def _seen(directions: Matrix) -> Matrix:
    return directions[:, np.flatnonzero(abs(directions).sum(axis=0))]


class FenchelGap:
    def __init__(self, objective: Objective, penalty: Composite) -> None:
        self.objective, self.penalty = objective, penalty
        self.model, self.data = objective.model, objective.data
        self.c = self.model.loss.factor(self.data.n)
        self._last: tuple[bytes, Columns] | None = None

    @property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.data, (self.model.ignores_a_shift))

    def centred(self, residuals: Array) -> Array:
        """Twice, since once leaves the rounding of the mean."""
        return self.predictor.centred(self.predictor.centred(residuals))

    def correlations(self, rho: Array, w: Array) -> Array:
        return 2 * (self.c * self.predictor.correlations(rho) - self.model.l2 * w)

    def misfit(self, r: Array, rho: Array) -> float:
        """The loss's term of the gap."""
        return self.c * float(np.sum(self.data.u @ (r - rho) ** 2))

    def gaps(
        self, w: Array, r: Array, lam: float, penalty_value: float, thorough: bool
    ) -> Iterator[float]:
        """Valid gaps at w, whose residuals are r; the cheap ones first."""
        rho, g = self._dual_point(self.centred(r), w, lam)
        yield self._gap(w, r, lam, penalty_value, rho, w, g)
        targets = self._subgradients_near(w, g, lam)
        if np.any(ridged := self.model.l2 > 0):
            for target in (np.where(ridged, each, g) for each in targets):
                a = w + (g - target) / (2 * np.where(ridged, self.model.l2, 1.0))
                yield self._gap(w, r, lam, penalty_value, rho, a, target)
        if (thorough or not lam) and np.isfinite(targets).all():
            for moved, reached in self._aimed(w, rho, g, lam, targets[-1]):
                yield self._gap(w, r, lam, penalty_value, moved, w, reached)

    def _dual_point(self, rho: Array, w: Array, lam: float) -> tuple[Array, Array]:
        """ρ and g. P* is finite only where the unpenalized columns have no correlation at all."""
        if lam and 0 < len(free := self._unpenalized) < self.data.rows:
            moved, reached = self._moved(self._unpenalized_columns, rho, np.zeros(w[free].shape))
            if not reached.any():
                g = self._at_worst(moved, w)
                g[free] = 0.0
                return moved, g
        return rho, self._at_worst(rho, w)

    @functools.cached_property
    def _unpenalized(self) -> Array:
        layers = self.penalty.layers
        assert layers is not None
        charged = (~layers.bare | (layers.l1 + layers.l2 > 0)).reshape(self.data.shape)
        return np.delete(np.arange(self.data.p), used_rows(charged | (self.model.l2 > 0)))

    @functools.cached_property
    def _unpenalized_columns(self) -> Columns:
        return Columns(
            self.data.X[:, self._unpenalized],
            self.data.u,
            (self.model.ignores_a_shift),
        )

    def _moved(self, columns: Columns, rho: Array, sums: Array) -> tuple[Array, Array]:
        """ρ moved so that Xᵀ(uρ) is `sums` on these columns, and the sums that it reached."""
        both = by_response(lambda *each: np.concatenate(columns.aimed(*each)), rho, sums)
        return self.centred(both[: len(rho)]), both[len(rho) :]

    def _at_worst(self, rho: Array, w: Array) -> Array:
        """The correlations, each as large as its rounding may have hidden."""
        g = self.correlations(rho, w)
        summed = 2 * self.c * by_rows(self.data.u, rho) * rho
        return g + np.copysign(self.objective.rounding_of_sums(summed), g)

    def _gap(
        self, w: Array, r: Array, lam: float, penalty_value: float, rho: Array, a: Array, g: Array
    ) -> float:
        """The better of the dual point as it is, and shrunk until P* vanishes."""
        if not np.isfinite(g).all():
            return np.inf
        size = self.penalty.dual_norm(g)
        choices = [(1.0 if size <= lam else lam / size, 0.0)]
        if lam and size > lam:
            choices.append((1.0, lam * self.penalty.conjugate(g / lam)))
        priced, worth = (lam * penalty_value if lam else 0.0), np.vdot(g, w)
        gaps = [
            self.misfit(r, k * rho)
            + np.sum(self.model.l2 * (w - k * a) ** 2)
            + abs(priced + conjugate - k * worth)
            for k, conjugate in choices
            if conjugate < np.inf
        ]
        return float(np.fmin.reduce(gaps, initial=np.inf))

    def _subgradients_near(self, w: Array, g: Array, lam: float) -> list[Array]:
        """What the correlations would be if w were exactly optimal."""
        if not lam:
            return [np.zeros(w.shape)]
        step = (np.abs(w).max() or 1.0) / max(np.abs(g).max(), TINY)
        ahead = w + step * g
        by_prox = (ahead - self.penalty.prox(ahead, step * lam)) / step
        return [np.where(w != 0, lam * self.penalty.subgradient(w), by_prox), by_prox]

    def _aimed(
        self, w: Array, rho: Array, g: Array, lam: float, allowed: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Dual points with the correlations of an optimum. `allowed` is g, brought into λ∂P(w).

        Shrinking ρ costs a gap of first order in the error of w; moving it costs one of second
        order. It is moved for the columns that are in the fit, or that may be past their limit.
        """
        wanted = (w != 0) | (np.abs(g - allowed) > 2 * LAST_DIGITS * np.abs(g)) | (lam == 0)
        wanted = used_rows(wanted)
        columns, ridge, g = self._columns(wanted), 2 * self.model.l2 * w, g.copy()
        if not columns.far_apart and lam:
            g[wanted] = 2 * self.c * by_response(columns.correlations, rho) - ridge[wanted]
        for target in self._subgradients_near(w, g, lam):
            sums = (target + ridge)[wanted] / (2 * self.c)
            moved, reached = self._moved(columns, rho, sums)
            final = self._at_worst(moved, w)
            final[wanted] = target[wanted] + 2 * self.c * (reached - sums)
            yield moved, final

    def _columns(self, chosen: Array) -> Columns:
        if self._last is None or self._last[0] != chosen.tobytes():
            X = self.data.X if len(chosen) == self.data.p else self.data.X[:, chosen]
            self._last = (
                chosen.tobytes(),
                Columns(X, self.data.u, (self.model.ignores_a_shift)),
            )
        return self._last[1]

    def is_unique(self, w: Array, r: Array, lam: float | None) -> bool | None:
        """Two minimizers have equal fits, and P is linear between them. `lam` is None at s = 0."""
        l2 = self.penalty.powers.l2 if self.penalty.powers else 0.0
        l2 = np.reshape(l2, w.shape) if np.ndim(l2) else l2
        if lam is None or np.all(ridge := self.model.l2 + lam * l2):
            return True
        if np.any(ridge):  # only the columns without a ridge term can move
            moving = used_rows(ridge == 0)
            independent = self._columns(moving).independent()
            return independent or (independent if len(moving) == len(self._unpenalized) else None)
        if lam == 0:
            return self._columns(np.arange(self.data.p)).independent()
        g = self.correlations(self.centred(r), w) / lam
        if not (self.penalty.powers or self.penalty.box_weight):
            return self._columns(self._not_held_at_zero(w, g)).independent() or None
        # Such a penalty ties no two responses together.
        moves, k = flat_directions(self.penalty, w.ravel(), g.ravel()), self.data.k
        found = {self._pinned(*(_seen(each[j::k]) for each in moves)) for j in range(k)}
        return False if False in found else None if None in found else True

    def _not_held_at_zero(self, w: Array, g: Array) -> Array:
        """The columns that some minimizer may use. Any other stays at 0 under a larger |gⱼ| too."""
        if not all(term.atom.even and not term.map.offset.any() for term in self.penalty.terms):
            return np.arange(self.data.p)
        steepest = max(np.abs(g).max(), TINY)
        pushed = g + np.copysign(_FIRMLY * steepest, g) * (w == 0)
        step = (np.abs(w).max() or 1.0) / steepest
        return used_rows((w != 0) | (self.penalty.prox(w + step * pushed, step) != 0))

    def _pinned(self, free: Matrix, one_sided: Matrix) -> bool | None:
        """Whether every move along these directions changes the fit."""
        from scipy import linalg, optimize, sparse

        directions = sparse.hstack([free, one_sided], format="csc")
        used = np.unique(directions.indices)
        images = self.data.X[:, used] @ (
            directions[used] if self.data.is_sparse else directions[used].toarray()
        )
        every = Columns(images, self.data.u, (self.model.ignores_a_shift))
        independent, count = every.independent(), free.shape[1]
        if independent is not False or not one_sided.shape[1]:
            return independent
        if not Columns(images[:, :count], self.data.u, (self.model.ignores_a_shift)).independent():
            return False
        # Is some mix of the one-sided moves, with weights that add up to 1, undone by free ones?
        matrix = every.dense()
        basis = linalg.orth(matrix[:, :count]) if count else matrix[:, :0]
        rest = matrix[:, count:] - basis @ (basis.T @ matrix[:, count:])
        system = np.vstack([rest, np.ones(rest.shape[1])])
        return bool(optimize.nnls(system, np.eye(1, len(system), len(rest))[0])[1] > _NOT_UNDONE)
