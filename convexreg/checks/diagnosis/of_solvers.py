"""The search for a slip in a closed form or in an iteration, under a squared loss.

An iteration is known by where it comes to rest: its answer is a fixed point of its update.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from convexreg.checks.diagnosis import pieces as stages
from convexreg.checks.diagnosis.mutations import called, shown
from convexreg.checks.diagnosis.of_programs import program_forms
from convexreg.checks.diagnosis.pieces import IDENTITY, N, Pieces, T, V, W, X, Y
from convexreg.checks.diagnosis.search import Case, Slip, WrittenForm, find_slip, form_of, matching
from convexreg.checks.diagnosis.variants import Attempt
from convexreg.checks.trial import CLOSE, DIVERGED, Answer, Trial
from convexreg.core.arrays import Array, dense
from convexreg.cvx.reader import UnreadableError
from convexreg.families.margin.models import KernelRidge
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.terms import ModelTerms
from convexreg.penalties.elementwise import SquaredL2
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import Values, evaluate
from convexreg.symbolic.expressions import ONE, ZERO, Call, Expr, added, name_of, nodes
from convexreg.symbolic.names import blank, blank_number
from convexreg.symbolic.rewriting import parts
from convexreg.symbolic.statements import AT_MOST, CASES, steps

LENGTHS, FITTED = blank("‖xⱼ‖²", ""), blank("(least-squares w)", "")
FREE = blank("(w without the constraints)", "")
XT = ops.transposed(X)
_AT_REST = 0.03  # of the move that the update makes from another point, such as the true w
_ENOUGH = 6  # problems, for a slip to be believed without the others
_ORTHONORMAL = "which is right only where the columns are orthonormal (XᵀX = I)"
_MEANINGS = {
    "t": "t = 1/‖X‖₂², from X's largest singular value",
    **dict.fromkeys("UdV", "X = U diag(d) Vᵀ is the thin SVD"),
}
_CENTRED = dict.fromkeys(
    "Xy", "X and y are centred first, and b = mean(y − Xw) on the data as given"
)
_UNCENTRED = {name_of(LENGTHS): "@ is the squared length of column j before it is centred"}


def slip_in_solver(attempts: Sequence[Attempt], landmarks: Sequence[float]) -> Slip | None:
    """The worst attempts come first."""
    if attempts[0][0].data.k > 1:  # the formulas are those of a vector
        return None
    # A wrong iteration may diverge, and on wide data a wrong formula may invert a singular matrix.
    sound = [
        (t, a) for t, a in attempts if t.data.p < t.data.rows and t.grade(a).distance < DIVERGED
    ]
    attempts = sound if len(sound) >= _ENOUGH else attempts
    # The first problem shapes the formulas, and at α = ½ nothing tells α from 1 − α.
    attempts = sorted(attempts, key=lambda each: getattr(each[0].model, "alpha", None) == 0.5)
    return find_slip([*program_forms(attempts, landmarks), *_formulas(attempts, landmarks)])


def _formulas(attempts: Sequence[Attempt], landmarks: Sequence[float]) -> list[WrittenForm]:
    model = attempts[0][0].model
    if isinstance(model, KernelRidge) and not model.form.budgeted:
        return _kernel_ridge(attempts)
    if not (isinstance(model, Regularized) and model.loss.is_squared and model.penalty.convex):
        return []
    if np.ndim(model.l2):  # λ₂ is no one number to write a formula in
        return []
    written = [_WrittenUpdate(trial, landmarks) for trial, _ in attempts]
    forms = []
    # Coordinate descent may centre the columns, or keep them and update b as well.
    for centred in (True, False)[: 1 + model.intercept]:
        values = [each.values(centred) for each in written]
        pairs = list(zip(attempts, values, strict=True))
        yours = [_case(trial, at, answer.coef) for (trial, answer), at in pairs]
        true = [_case(trial, at, trial.truth.coef) for (trial, _), at in pairs]
        trees = written[0].trees() if centred else written[0].by_coordinate()
        meanings = (
            _MEANINGS | (_CENTRED if model.intercept else {}) | ({} if centred else _UNCENTRED)
        )
        right = model.formula().text.split("   with")[0]
        forms += form_of(list(trees), values[0], yours, true, right, meanings=meanings)
    return [form._replace(shown=_as_a_rule) for form in forms]


def _as_a_rule(tree: Expr | str) -> str:
    if isinstance(tree, str):
        return tree
    # An update that divides by one column's length diverges if all entries take it at once.
    repeated, in_turn = W in nodes(tree), LENGTHS in nodes(tree)
    each = parts(tree) if isinstance(tree, Call) and tree.op.binds else [tree]
    *earlier, last = (shown(step, "j" * in_turn) for step in each)
    v, w = (x.entry("j" * in_turn).text for x in (V, W))
    lines = [*(f"{v} ← {step}" for step in earlier), f"{w} {'←' if repeated else '='} {last}"]
    lead = ["repeat"] * repeated + ["for each j in turn"] * in_turn
    return f"{', '.join(lead)}:  " * bool(lead) + ";  ".join(lines)


def _kernel_ridge(attempts: Sequence[Attempt]) -> list[WrittenForm]:
    def values(trial: Trial, b: float) -> Values:
        data = trial.data
        matrices = {"K": trial.design, "I": np.eye(data.rows)}
        return {"λ": trial.model.lam, "n": data.n, "y": data.y, "b": b, **matrices}

    def case(trial: Trial, answer: Answer) -> Case:
        size = max(np.abs(answer.coef).max(), np.abs(trial.truth.coef).max())
        return matching(values(trial, trial.intercept(answer)), answer.coef, CLOSE * size)

    first, K, b = attempts[0][0], blank("K", "ii"), blank("b", "", 1)
    tree = ops.INVERSE(K + blank_number("λ") * IDENTITY) @ (Y - b if first.model.intercept else Y)
    intercept = {"b": "b is the intercept, which makes the entries of the result add up to 0"}
    yours, true = [case(*each) for each in attempts], [case(t, t.truth) for t, _ in attempts]
    return form_of([(tree, "")], values(first, 0.0), yours, true, meanings=intercept)


class _WrittenUpdate:
    def __init__(self, trial: Trial, landmarks: Sequence[float]) -> None:
        self.trial, self.model, self.pieces = trial, trial.model, Pieces(trial.data.p)
        model, pieces, loss = trial.model, self.pieces, trial.model.loss
        # All that follows is for ½RSS, so the weights take up the loss's own factor.
        self.scale = (N if loss.mean else ONE) / (2 * loss.scale)
        self.level = blank_number("s" if model.form.budgeted else model.price_symbol)
        pieces.values = {name_of(self.level): model.form.level, "n": trial.data.n} | pieces.values
        if not model.form.budgeted:
            pieces.add_penalty(model.penalty, self.level, landmarks)
        if model.l2:
            pieces.add_penalty(SquaredL2(), pieces.name("λ₂", model.l2))
        if model.constraints is not None:
            with contextlib.suppress(UnreadableError):
                sides = ModelTerms(model, trial.data).sides
                pieces.add([term for term in sides if term.map.columns <= pieces.p])
            pieces.values[name_of(FREE)] = trial.variant(model.replace(constraints=None)).truth.coef

    def values(self, centred: bool) -> Values:
        data, shift = self.trial.data, self.model.intercept
        raw = dense(data.X)
        A, y = raw - shift * self.trial.means, data.y - shift * data.y.mean()
        U, d, Vt = np.linalg.svd(A, full_matrices=False)
        found = {
            "X": A,
            "y": y,
            "U": U,
            "d": d,
            "V": Vt.T,
            "t": 1 / d[0] ** 2,
            "Iₙ": np.eye(len(y)),
        }
        found |= {name_of(LENGTHS): np.sum((A if centred else raw) ** 2, axis=0)}
        return self.pieces.values | found | {name_of(FITTED): np.linalg.lstsq(A, y)[0]}

    def trees(self) -> Iterator[tuple[Expr, str]]:
        pieces, scale = self.pieces, self.scale
        if self.model.form.budgeted:
            for ball, radius in (
                (ops.ONTO_L1_BALL, self.level),
                (ops.ONTO_L2_BALL, self.level**0.5),
            ):
                yield (
                    ball(FITTED, radius),
                    f"it projects the least-squares fit, {_ORTHONORMAL}",
                )
            shrunk = FITTED * (self.level / ops.NORM1(FITTED))
            fits = AT_MOST(ops.NORM1(FITTED), self.level)
            yield CASES(fits, FITTED, shrunk), "it scales the least-squares fit down"
            return
        yield from self._closed_forms()
        yield from self.by_coordinate()
        descent = V + T * (XT @ (Y - X @ V))
        if not all(piece.is_square for piece in pieces.pieces):
            for chain in pieces.proxes(steps(V, W, descent), T * scale)[:1]:
                yield chain, ""
        shortcuts = {
            f"it shrinks Xᵀy, {_ORTHONORMAL}": (XT @ Y, scale),
            f"it shrinks the least-squares fit, {_ORTHONORMAL}": (FITTED, scale),
            "it shrinks Xᵀy/n, which is right only where XᵀX = nI": (XT @ Y / N, scale / N),
        }
        for words, (start, lam) in shortcuts.items():
            yield from ((chain, words) for chain in pieces.proxes(start, lam)[:1])
        alone = "it fits each column alone, which is right only where they are orthogonal"
        yield from ((tree, alone) for tree in self._updates(XT @ Y)[:1])
        if self.model.constraints is not None:
            for chain in pieces.proxes(FREE, ONE, [stages.BOUNDED]):
                yield chain, "the constraints are put in after solving without them"

    def by_coordinate(self) -> Iterator[tuple[Expr, str]]:
        own = called(LENGTHS * W, "the column's own share ‖xⱼ‖²·wⱼ of the partial residual")
        return ((tree, "") for tree in self._updates(XT @ (Y - X @ W) + own))

    def _updates(self, correlation: Expr) -> list[Expr]:
        squares = [2 * self.scale * piece.weight for piece in self.pieces.pieces if piece.is_square]
        divided = V / added([LENGTHS, *squares])
        chains = self.pieces.proxes(correlation, self.scale, [stages.ENTRYWISE])[:3]
        return [
            self.pieces.proxes(steps(V, chain, divided), ONE, [stages.BOUNDED])[0]
            for chain in chains
        ]

    def _closed_forms(self) -> Iterator[tuple[Expr, str]]:
        squares = self.pieces.pieces
        if not all(piece.is_square for piece in squares):
            return
        ridge = added(2 * self.scale * piece.weight * piece.gram for piece in squares)
        centres = (
            2 * self.scale * x.weight * x.back(x.offset) for x in squares if x.offset != ZERO
        )
        yield ops.INVERSE(XT @ X + ridge) @ (XT @ Y + added(centres)), ""
        lam = added(2 * self.scale * piece.weight for piece in squares)
        left, d, right = blank("U", "ik"), blank("d", "k"), blank("V", "jk")
        yield right @ (d / (d**2 + lam) * (ops.transposed(left) @ Y)), ""
        yield XT @ (ops.INVERSE(X @ XT + lam * blank("Iₙ", "ii")) @ Y), ""


def _case(trial: Trial, values: Values, w: Array) -> Case:
    true, size = trial.truth.coef, max(trial.size(w), trial.unit / 100)
    gives_w = matching({**values, "w": w}, w, CLOSE / 2 * size / trial.spreads.clip(min=1e-300))
    is_wrong = trial.size(w - true) > CLOSE * size

    def move(tree: Expr, start: Array) -> float:
        return trial.size(np.nan_to_num(evaluate(tree, {**values, "w": start})) - start)

    def misfit(tree: Expr) -> Array:
        off = gives_w(tree)
        if is_wrong and np.abs(off).max() <= 1 and W in nodes(tree):
            # Any point is nearly at rest under an update that hardly moves.
            others = true, 1.1 * w + 0.1 * true
            if not move(tree, w) < _AT_REST * min(map(functools.partial(move, tree), others)):
                return np.array(np.inf)
        return off

    return misfit
