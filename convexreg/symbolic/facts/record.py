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
from convexreg.symbolic.operations import joined_arguments, on_whole


class Conjugate(NamedTuple):
    """(c·f)*(z) = sup zᵀv − Σ cᵢ·f(block i of v), as a value on a domain."""

    value: Expr = ZERO
    domain: Sequence[Relation] = ()
    best: Expr | None = None  # the v that attains the supremum, where there is only one


class Facts(NamedTuple):
    """Of an atom f. Unless f is separable, `value` and `conjugate` also take `groups=`.

    value: v ↦ f of each entry, or of each block.
    conjugate: (z, c) ↦ the `Conjugate` of c·f, where c may be a multiplier.
    pieces: (SymPy, x, *parameters) ↦ edge, formula, edge and so on, for a separable f. Beyond the
        outer edges f is ∞, but an even f may be given from 0 on.
    parameters: the atom's numbers, as they stand in the other facts.
    """

    value: Callable[..., Expr]
    conjugate: Callable[..., Conjugate] | None = None
    pieces: Callable[..., Sequence[Any]] | None = None
    parameters: tuple[Expr, ...] = ()

    def value_of(self, call: Call) -> Expr:
        v, groups = joined_arguments(call, call.args)
        return self.value(v, **_blocks(call, groups))

    def conjugate_of(self, call: Call, slopes: Sequence[Expr], c: Expr) -> Conjugate:
        """With a slope for each argument."""
        assert self.conjugate is not None
        z, groups = joined_arguments(call, slopes)
        return self.conjugate(z, c, **_blocks(call, groups))


def _blocks(call: Call, groups: Groups | None) -> dict[str, Any]:
    return {} if call.op.atom and call.op.atom.separable else {"groups": groups}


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
        return Conjugate(on_whole(name.text + "*(@0)", name.latex + "^*(@0)", None, None)(z, c))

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
