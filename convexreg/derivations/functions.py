"""The derivation of a penalty or of a loss."""

from __future__ import annotations

from collections.abc import Sequence

from convexreg.composite.entrywise import one_function_each
from convexreg.derivations import parts, proxes
from convexreg.derivations.calculus import VectorFunction
from convexreg.derivations.glossary import explained
from convexreg.derivations.results import FunctionDerivation
from convexreg.derivations.subjects import Subject, conventions
from convexreg.derivations.verification import is_quick
from convexreg.symbolic.layout import Display, prose

_CHECKED = prose("Each formula was checked against numerical values.")


def derivation(subjects: Sequence[Subject]) -> FunctionDerivation:
    """Of the first that can be written piece by piece. They differ in what they assume of y."""
    for subject in subjects:
        terms, size = subject.terms, subject.size
        if terms.size == size and (atom := one_function_each(terms.terms, size)):
            from convexreg.derivations.scalar.entries import entry_by_entry  # it loads SymPy

            found = entry_by_entry(subject, atom)
            # Entries that are charged in different ways may have no one formula between them.
            if found and (found.conjugate or not found.constants):
                return found
    return _as_a_whole(subjects[0])


def _as_a_whole(subject: Subject) -> FunctionDerivation:
    f = VectorFunction(subject)
    names, w = subject.names, f.w
    found: dict[str, Display | None] = dict.fromkeys(("subdifferential", "prox", "conjugate"))
    notes = [conventions(subject.letter, w.name)]
    if reason := _unconfirmed(f):
        notes = [prose(f"No formula is given, because {reason}.")]
    else:
        found |= {"subdifferential": f.subdifferential(), "conjugate": f.conjugate()}
        notes.append(f.rules())
        if offer := proxes.checked_prox(f):
            found["prox"] = offer.formula
            notes.append(prose(f"Rule for the prox: {offer.rule}."))
        else:
            notes.append(prose("No formula is given for the prox: none of the rules covers it."))
    shown = [f.function(), *filter(None, found.values())]
    notes += [*subject.notes, *explained(names.legend, shown)]
    return FunctionDerivation(
        function=shown[0],
        **found,
        constants=names.constants,
        _notes=notes if reason else [*notes, _CHECKED],
    )


def _unconfirmed(f: VectorFunction) -> str | None:
    if any(term.atom == parts.UNREAD for term in f.subject.terms.terms):
        return "the expression has a part that only CVXPY's compiler can take apart"
    if not is_quick(f.working):
        return "at this size it would take too long to check one"
    try:
        return None if f.holds() else "what the rules gave failed the numerical check"
    except ValueError:
        return "what the rules gave could not be checked numerically"
