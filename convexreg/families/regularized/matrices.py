"""The last digits of a matrix of coefficients: an exact rank, and one choice among equal fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.atoms.spectral import Spectral
from convexreg.composite.entrywise import Blocks
from convexreg.core.arrays import Array
from convexreg.core.candidate import Evidence
from convexreg.core.form import Form
from convexreg.families.regularized.evaluation import GapEvaluation

_FAINT = 1e-3  # of the largest singular value; a larger one is not a solver's noise
_NO_RISE = 1e-12  # of the objective: the rounding of a long sum
_ALTERNATIONS = 200  # between a low rank and the exact zeros, where W has both


def tidied(found: Evidence, evaluation: GapEvaluation, form: Form, tol: float) -> Evidence:
    if found.candidate.coef.ndim == 1 or not found.gap <= tol:
        return found
    found = _of_least_rank(found, evaluation, form, tol)
    model, w, b = evaluation.model, found.candidate.coef, found.candidate.intercept
    if not model.loss.of_classes:
        return found
    if model.constraints is None and not np.any(model.l2):  # a shift of a free row changes nothing
        free = np.ones((len(w), 1))
        free[getattr(model.penalty, "columns", slice(None))] = model.has_no_penalty
        w = w - free * w.mean(axis=1, keepdims=True)
    return replace(found, candidate=replace(found.candidate, coef=w, intercept=b - np.mean(b)))


def _of_least_rank(found: Evidence, evaluation: GapEvaluation, form: Form, tol: float) -> Evidence:
    """Without as many faint singular values as can go with no rise in the Lagrangian."""
    price, means = form.lam(found.candidate.multiplier), evaluation.objective.predictor.mean
    spectral = (term for term in evaluation.penalty_terms.terms if isinstance(term.atom, Spectral))

    def lagrangian(at: Evidence) -> float:
        return at.objective + ((price or 0.0) - form.price) * at.penalty_value

    for blocks in filter(None, map(Blocks.of, spectral)):
        point = found.candidate
        if blocks.columns.max() >= point.coef.size:  # it is of the penalty's own variables
            continue
        for w in _truncations(point.coef, blocks, keep_sum=form.budgeted):
            b = point.intercept + means(evaluation.data.X) @ (point.coef - w)
            trial = evaluation(replace(point, coef=w, intercept=b), form, tol)
            rise = lagrangian(trial) - lagrangian(found)
            if trial.gap <= tol and rise <= _NO_RISE * abs(found.objective):
                found = trial
                break
    return found


def _truncations(w: Array, blocks: Blocks, keep_sum: bool) -> Iterator[Array]:
    """w at each rank of the blocks' matrix that leaves out only faint values, the lowest first."""
    shape = blocks.atom.shape  # type: ignore[attr-defined]
    sizes = np.linalg.svd(blocks.argument(w.ravel()).reshape(shape), compute_uv=False)
    for rank in range(np.count_nonzero(sizes > _FAINT * sizes[0]), np.count_nonzero(sizes)):
        x, zeros = w.flatten(), w.ravel() == 0
        for _ in range(_ALTERNATIONS):
            left, values, right = np.linalg.svd(blocks.argument(x).reshape(shape), False)
            kept = values[:rank] * (sizes.sum() / values[:rank].sum() if keep_sum else 1)
            entries = np.ravel(left[:, :rank] * kept @ right[:rank])
            x[blocks.columns] = (entries - blocks.offsets) / blocks.factors
            if not x[zeros].any():
                break
            x[zeros] = 0
        yield x.reshape(w.shape)
