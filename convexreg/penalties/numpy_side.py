"""The prox of some terms, where it is direct."""

from typing import Any, NamedTuple

from convexreg.composite import Composite, Term


class NumpySide(NamedTuple):
    prox: Any

    @classmethod
    def of(cls, terms: list[Term], p: int) -> "NumpySide":
        whole = Composite(terms, p)
        return cls(whole.prox if whole.has_prox else None)
