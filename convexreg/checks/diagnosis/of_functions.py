"""The search for a slip in a prox or in a conjugate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.diagnosis.pieces import Pieces, T, V
from convexreg.checks.diagnosis.search import (
    Slip,
    WrittenForm,
    find_slip,
    form_of,
    matching,
    remembered,
)
from convexreg.penalties.base import Penalty
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import Values
from convexreg.symbolic.expressions import Expr, added
from convexreg.symbolic.names import blank

Z = blank("z")
_DESCENDS = "it takes a gradient step"
Written = list[tuple[Expr, str]]


class Sample(NamedTuple):
    """A function's value at one point."""

    at: Values  # v and t, or z
    value: Any
    slack: float


class FunctionSamples:
    """`yours` has the failures first. `true` are the right values, to vet our own formulas by."""

    def __init__(
        self, penalty: Penalty, landmarks: Sequence[float], yours: list[Sample], true: list[Sample]
    ) -> None:
        self.penalty, self.landmarks, self.yours, self.true = penalty, landmarks, yours, true
        self._at = functools.cache(self._pieces)

    def slip_in_prox(self, prox: Callable) -> Slip | None:
        """`prox(v, t)` is the true one. Without a formula, only what is done around it is found."""
        pieces, prox = self._of(self.yours[0]), remembered(prox)
        forms = self._forms([(tree, "") for tree in pieces.proxes(V, T)])
        whole = forms[0].tree if forms else ops.APPLY(blank("prox", "", 1), V, T)
        shortcuts = {
            "it returns v − prox, the part that is removed": V - whole,
            "the sign is flipped on the step, which moves away": 2 * V - whole,
            _DESCENDS: V - T * added(pieces.slopes(V)),
        }
        if not forms:
            alone = ops.APPLY(blank("prox of each entry", "", 1), V, T)
            shortcuts["it treats each entry alone, but the penalty couples them"] = alone
            hard = V * ops.IS_POSITIVE(ops.ABS(whole))
            shortcuts["it thresholds but does not shrink"] = hard
        known = {
            "prox": prox,
            "prox of each entry": lambda v, t: np.concatenate([prox(x, t) for x in v[:, None]]),
        }
        written = [(whole, ""), *((tree, words) for words, tree in shortcuts.items())]
        plain, *taken = self._forms(written, known)
        every = [*(forms or [plain]), *(form._replace(mutable=False) for form in taken)]
        # A threshold without its positive part is a gradient step too, but was not meant as one.
        likelier = [form for form in every if form.slip != _DESCENDS]
        return find_slip(likelier, thorough=False) or find_slip(every)

    def slip_in_conjugate(self, conjugate: Callable | None) -> Slip | None:
        """`conjugate(z)` is the true one, to stand in where there is no formula."""
        forms = self._forms(list(self._of(self.yours[0]).conjugates(Z)))
        if conjugate and not forms:
            whole = ops.APPLY(blank("P*", "", 1), Z, size=1)
            forms = self._forms([(whole, "")], {"P*": remembered(conjugate)})
        return find_slip(forms)

    def _pieces(self, p: int) -> Pieces:
        pieces = Pieces(p)
        pieces.add_penalty(self.penalty, landmarks=self.landmarks)
        return pieces

    def _of(self, sample: Sample) -> Pieces:
        return self._at(len(sample.at.get("v", sample.at.get("z"))))

    def _forms(self, written: Written, known: Values | None = None) -> list[WrittenForm]:
        """Trees that are built on `known` functions need no vetting."""

        def values(sample: Sample) -> Values:
            return {**sample.at, **self._of(sample).values, **(known or {})}

        # The shortest vectors may be too short to show the structure, such as a difference.
        yours, true = (
            [matching(values(s), s.value, s.slack) for s in samples if self._is_alike(s)]
            for samples in (self.yours, [] if known else self.true)
        )
        return form_of(written, values(self.yours[0]), yours, true)

    def _is_alike(self, sample: Sample) -> bool:
        return self._of(sample).values.keys() >= self._of(self.yours[0]).values.keys()
