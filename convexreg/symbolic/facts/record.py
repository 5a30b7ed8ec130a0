"""What is known of an atom in symbols, and how the atom enters a tree."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from convexreg.atoms.base import Atom
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import ONE, ZERO, Acts, Call, Expr, Groups, Operation, Relation
from convexreg.symbolic.names import Names
from convexreg.symbolic.operations import joined_arguments, to_number


class Conjugate(NamedTuple):
    """(c·f)*(z) = sup zᵀv − Σ cᵢ·f(block i of v), as a value on a domain."""

    value: Expr = ZERO
    domain: Sequence[Relation] = ()
    best: Expr | None = None  # the v that attains the supremum, where there is only one


class Facts(NamedTuple):
    """Of an atom f. Unless f is separable, each function also takes `groups=`.

    value: v ↦ f of each entry, or of each block.
    conjugate: (z, c) ↦ the `Conjugate` of c·f, where c may be a multiplier.
    pieces: (SymPy, x, *parameters) ↦ edge, formula, edge and so on, for a separable f. Beyond the
        outer edges f is ∞, but an even f may be given from 0 on.
    parameters: the atom's numbers, as they stand in the other facts.
    slope, proxes: v ↦ a subgradient, and (v, t) ↦ the prox of t·f in each way that books write it.
        The search for slips changes these, and each way has slips of its own.
    gradient: v ↦ the gradient, where the KKT conditions have no other way to write it.
    holds: v ↦ the relations that it asks for, where f is a constraint.
    last_apart: the last entry of a block is an argument of its own, as y is in ‖x‖²/y.
    """

    value: Any = None
    conjugate: Any = None
    pieces: Callable[..., Sequence[Any]] | None = None
    parameters: tuple[Expr, ...] = ()
    slope: Any = None
    proxes: Any = None
    gradient: Any = None
    holds: Any = None
    last_apart: bool = False

    def on(self, groups: Groups | None) -> Facts:
        """With f applied to each of these blocks."""
        fields = ("value", "conjugate", "slope", "proxes") if groups else ()
        known = [(name, f) for name in fields if (f := getattr(self, name))]
        bound: dict[str, Any] = {name: functools.partial(f, groups=groups) for name, f in known}
        return self._replace(**bound)

    def value_of(self, call: Call) -> Expr:
        v, groups = joined_arguments(call, call.args)
        return self.on(groups).value(v)

    def conjugate_of(self, call: Call, slopes: Sequence[Expr], c: Expr) -> Conjugate:
        """With a slope for each argument."""
        z, groups = joined_arguments(call, slopes)
        return self.on(groups).conjugate(z, c)


@dataclass(frozen=True)
class Unknown(Atom):
    """Stands for a function that has no formula. `meaning` has an @ for its letter."""

    meaning: str


@functools.singledispatch
def facts_of(atom: Atom, names: Names) -> Facts:
    """`names` gives letters to the atom's numbers, and keeps what its notation means."""
    meaning = atom.meaning if isinstance(atom, Unknown) else "@ is known only by its values"
    f = names.function("f", atom, meaning)

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        name = f if c is ONE else Formula("(#1·@)", "(#1 @)").of(f)
        return Conjugate(to_number(name.text + "*(@0)", name.latex + "^*(@0)", None, None)(z, c))

    acts = Acts.ON_ENTRIES if atom.separable else Acts.ON_BLOCKS
    return Facts(Operation(f.text + "(@0)", f.latex + "(@0)", acts=acts), conjugate)


def has_facts(atom: Atom) -> bool:
    return facts_of.dispatch(type(atom)) is not facts_of.dispatch(Atom)


def applied(atom: Atom, names: Names, args: Sequence[Expr], groups: Groups | None = None) -> Expr:
    """On each block of one argument, or with no groups on the entries of each in turn."""
    acts = Acts.ON_ENTRIES if groups is None else Acts.ON_BLOCKS
    op = Operation("", "", acts=acts, atom=atom, facts=facts_of(atom, names))
    return op(*args, groups=groups)


def atom_of(expr: Expr) -> Atom | None:
    return expr.op.atom if isinstance(expr, Call) else None
