"""The search for a slip in a prox or in a conjugate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.diagnosis.pieces import Pieces, T, V, usual_penalties
from convexreg.checks.diagnosis.search import (
    Slip,
    WrittenForm,
    find_slip,
    form_of,
    has_no_formula,
    matching,
    remembered,
)
from convexreg.penalties.base import Penalty
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import Values
from convexreg.symbolic.expressions import Expr, added
from convexreg.symbolic.names import blank

Z = blank("z")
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
        self._at, self._derived = functools.cache(self._pieces), functools.cache(self._derive)

    def slip_in_prox(self, prox: Callable) -> Slip | None:
        """`prox(v, t)` is the true one. Without a formula, only what is done around it is found."""
        pieces, prox = self._of(self.yours[0]), remembered(prox)
        forms = self._forms([(tree, "") for tree in pieces.proxes(V, T)])
        whole = forms[0].tree if forms else ops.APPLY(blank("prox", "", 1), V, T)
        shortcuts = {
            "it returns v − prox, the part that is removed": V - whole,
            "the sign is flipped on the step, which moves away": 2 * V - whole,
            "it takes a gradient step": V - T * added(pieces.slopes(V)),
            **{f"it is the prox of {P}": x.proxes(V, T)[0] for P, x in usual_penalties().items()},
        }
        if not forms:
            alone = ops.APPLY(blank("prox of each entry", "", 1), V, T)
            shortcuts["it treats each entry alone, but the penalty couples them"] = alone
            shortcuts["it thresholds but does not shrink"] = V * ops.IS_POSITIVE(ops.ABS(whole))
        known = {
            "prox": prox,
            "prox of each entry": lambda v, t: np.concatenate([prox(x, t) for x in v[:, None]]),
        }
        remote = [(tree, words) for words, tree in shortcuts.items()]
        plain, *taken = self._forms([(whole, "")], known, remote)
        if not forms or has_no_formula(whole):
            forms = self._derived(V) + (forms or [plain])
        taken = [form._replace(right=forms[0].tree) for form in taken]
        return find_slip([*forms, *taken]) or find_slip(self._derived(V))

    def slip_in_conjugate(self, conjugate: Callable | None) -> Slip | None:
        """`conjugate(z)` is the true one, to stand in where there is no formula."""
        pieces = self._of(self.yours[0])
        remote = [(added(pieces.terms(Z)), "it is P itself, and not its conjugate")]
        remote += [
            (x, "it gives the best w, and not the value there") for x in pieces.maximizers(Z)
        ]
        for P, other in usual_penalties().items():
            remote += [(tree, f"it is the conjugate of {P}") for tree, _ in other.conjugates(Z)]
        forms = self._forms(list(pieces.conjugates(Z)), remote=remote) or self._derived(Z)
        if conjugate and not forms:
            whole = ops.APPLY(blank("P*", "", 1), Z, size=1)
            forms = self._forms([(whole, "")], {"P*": remembered(conjugate)})
        return find_slip(forms) or find_slip(self._derived(Z))

    def _derive(self, x: Expr) -> list[WrittenForm]:
        """As `derive` writes it, for a function that the books do not have."""
        from convexreg.checks.diagnosis import derived  # it loads SymPy

        trees = derived.formulas(self.penalty, self._of(self.yours[0]).p, x, conjugate=x is Z)
        return next(filter(None, (self._forms([(tree, "")]) for tree in trees)), [])

    def _pieces(self, p: int) -> Pieces:
        pieces = Pieces(p)
        pieces.add_penalty(self.penalty, landmarks=self.landmarks)
        return pieces

    def _of(self, sample: Sample) -> Pieces:
        return self._at(len(sample.at.get("v", sample.at.get("z"))))

    def _forms(
        self, written: Written, known: Values | None = None, remote: Written | None = None
    ) -> list[WrittenForm]:
        """Trees that are built on `known` functions need no vetting."""

        def values(sample: Sample) -> Values:
            return {**sample.at, **self._of(sample).values, **(known or {})}

        # The shortest vectors may be too short to show the structure, such as a difference.
        yours, true = (
            [matching(values(s), s.value, s.slack) for s in samples if self._is_alike(s)]
            for samples in (self.yours, [] if known else self.true)
        )
        own = self._of(self.yours[0]).values.items()
        meanings = {name: f"{name} = {x:g}" for name, x in own if isinstance(x, int | float)}
        at = values(self.yours[0])
        return form_of(written, at, yours, true, remote=remote or (), meanings=meanings)

    def _is_alike(self, sample: Sample) -> bool:
        return self._of(sample).values.keys() >= self._of(self.yours[0]).values.keys()
