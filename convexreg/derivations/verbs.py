"""`derive`, which puts the formulas and the notes together."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp

from convexreg.composite.entrywise import one_function_each
from convexreg.core import arguments
from convexreg.core.formula import Formula, Legend
from convexreg.core.model import Model
from convexreg.derivations import exposition, parts, proxes, samples, subjects
from convexreg.derivations.calculus import VectorFunction
from convexreg.derivations.duals import Dualization, working_of
from convexreg.derivations.parameters import NONE, in_letters
from convexreg.derivations.results import FunctionDerivation, ModelDerivation, explained
from convexreg.derivations.samples import RandomProblem, free_of_data, with_parameters
from convexreg.derivations.statements import FromTheData, check_derivable, primal_of
from convexreg.derivations.subjects import Subject, conventions
from convexreg.derivations.verification import confirmation, is_quick
from convexreg.families.regularized.shapes import matrix_shape
from convexreg.losses import Loss
from convexreg.penalties.base import Penalty
from convexreg.symbolic.expressions import nodes
from convexreg.symbolic.facts.record import atom_of
from convexreg.symbolic.layout import Display, prose
from convexreg.symbolic.names import Parameters
from convexreg.verbs import data_for

_CHECKED = prose("Each formula was checked against numerical values.")


def derive(subject: Any, *, size: Any = None, weighted: bool = False) -> Any:
    """Write out the derivation that a textbook would give, after checking it numerically.

    For a model: `primal`, `lagrangian`, `kkt`, `dual` and `recovery` (the fit, from a solution of
    the dual), and `dual_problem(X, y)`, which builds that dual in CVXPY.
    For a `cvxpy.Problem`: the same, in your letters. Its `dual_problem()` needs no data.
    For a penalty or a loss: `subdifferential`, `prox` and `conjugate`. One that has no formula is
    None, and `notes` says why.
    Each formula prints as text, and has `.latex`, and `.sympy` if it is a function of numbers.

    size: the number of coefficients, for an expression that depends on it. A pair (p, k) asks for
        the derivation with k responses, which a part such as `Nuclear` gets in any case.
    weighted: write a model's formulas with sample weights ω.
    """
    size, shape = _size_and_shape(subject, size)
    weighted = arguments.flag("weighted", weighted)
    if isinstance(subject, Model) and shape:
        from convexreg.derivations import matrices  # it loads every atom

        check_derivable(subject)
        return matrices.of_model(subject, shape, weighted)
    if isinstance(subject, Model):
        return _of_model(subject, size, weighted)
    if isinstance(subject, cp.Problem):
        if size or weighted:
            raise ValueError(
                "A CVXPY problem has its own sizes and weights; drop size= and weighted=."
            )
        from convexreg.derivations.plain.derivation import of_problem  # it loads every atom

        return of_problem(subject)
    if weighted:
        raise ValueError("weighted=True is for a model; drop it for a penalty or a loss.")
    if isinstance(subject, Penalty) and shape:
        return _as_a_whole(subjects.of_matrix_penalty(subject.without_labels(), shape))
    if isinstance(subject, Penalty):
        return _of_function(subject.without_labels(), lambda P: [subjects.of_penalty(P, size)])
    if isinstance(subject, Loss):
        return _of_function(subject, lambda loss: subjects.of_loss(loss, size))
    raise ValueError(
        "derive takes a model such as cr.lasso(), a cvxpy.Problem, a penalty such as "
        f"cr.Penalty(cp.norm1), or a loss such as cr.losses.Huber(); got {subject!r}."
    )


def _size_and_shape(subject: Any, size: Any) -> tuple[int | None, Any]:
    """p if it was given, and (p, k) if the subject is to be written in matrices."""
    if isinstance(size, tuple | list) and len(size) == 2:
        rows, k = (arguments.whole_number("size", each, at_least=1) for each in size)
        return rows, (rows, k) if k > 1 else None
    p = None if size is None else arguments.whole_number("size", size, at_least=1)
    shape = matrix_shape(subject) if isinstance(subject, Model | Penalty) else None
    return p, shape and (p or shape[0], shape[1])


def _of_model(model: Any, size: int | None, weighted: bool) -> ModelDerivation:
    check_derivable(model)
    plain = samples.stand_in(model)
    sample = _first_that_fits(plain, [size] if size else samples.lengths(plain), weighted)
    working, letters, varying = free_of_data(plain, sample)
    letters = with_parameters(plain, sample.data(plain), letters)
    if letters.parameters.values:
        working = working_of(plain, sample.data(plain), letters)
        working.primal.names.leave_to_the_data(varying)
    formulas, names, steps = (
        exposition.formulas(working),
        working.primal.names,
        exposition.steps(working),
    )
    sized = size is None and _depends_on_size(plain, working, sample, letters, varying)
    notes = [
        *_on_the_model(model, working, sample),
        *explained(names.legend, [*formulas.values(), *steps]),
        *[samples.written_for(sample.p)] * sized,
        confirmation(plain, sample, working, letters),
    ]
    return ModelDerivation(
        **formulas,
        constants=names.constants,
        _steps=steps,
        _equivalence=exposition.equivalence(working),
        _notes=notes,
        _on_data=functools.partial(_on_data, model, size, letters.parameters),
    )


def _first_that_fits(model: Any, lengths: list[int], weighted: bool) -> RandomProblem:
    errors = []
    for p, responses in itertools.product(lengths, samples.RESPONSES):
        try:
            sample = RandomProblem(p, weighted, responses)
            primal_of(model, sample.data(model))
            return sample
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _on_data(model: Any, size: int | None, parameters: Parameters, *data: Any) -> Any:
    working = working_of(model, data_for(model, *data), FromTheData(parameters=parameters))
    p = working.primal.w.size
    if size not in (None, p) and not working.primal.kernel:
        raise ValueError(
            f"This derivation is for size={size}, but the data has {p} coefficients. "
            f"Derive the model again with size={p}, or with no size."
        )
    return working.dual().problem()


def _on_the_model(model: Any, working: Dualization, sample: RandomProblem) -> list[Formula]:
    notes, primal = [], working.primal
    if primal.kernel:
        entry, factor = Formula("Kᵢⱼ = k(xᵢ, xⱼ)", "K_{ij} = k(x_i, x_j)"), Formula("Φ", r"\Phi")
        notes.append(prose("The rows of @ are the kernel's features, so that @.", factor, entry))
    elif primal.shorthand:
        sentence = "The dual needs @ only through @, so any kernel matrix can stand there."
        notes.append(prose(sentence, Formula("X", "X"), Formula("K", "K")))
    if model.basis is not None:
        notes.append(prose("The data are the features that the basis makes."))
    if {"penalty", "columns"} & set(model.unbuilt):
        legend = Legend()
        declared = getattr(model, "twin", model).written_penalty(legend).where(*legend.entries)
        notes += [
            prose("The model declares its penalty as"),
            Display(declared.text, declared.latex),
        ]
    if sample.responses != samples.ANY and not model.loss.built_in:
        notes += samples.assumed(sample.responses)
    if any(map(atom_of, nodes(*(each.relation for each in primal.constraints)))):
        notes.append(exposition.SLATER)
    return notes + primal.remarks


def _depends_on_size(
    model: Any,
    working: Dualization,
    sample: RandomProblem,
    letters: FromTheData,
    varying: list[str],
) -> bool:
    try:
        wider = working_of(model, sample._replace(p=2 * sample.p).data(model), letters)
    except ValueError:  # it fits no other size
        return False
    wider.primal.names.leave_to_the_data(varying)
    same_legend = wider.primal.names.legend == working.primal.names.legend
    return not same_legend or exposition.primal(wider) != exposition.primal(working)


def _of_function(given: Any, read: Callable[[Any], Sequence[Subject]]) -> FunctionDerivation:
    """Of the first subject that can be written piece by piece. They differ in what y may be."""
    every = read(given)

    def named(k: int, function: Any, parameters: Parameters) -> Subject:
        subject = (every if function is given else read(function))[k]
        names = copy.deepcopy(subject.names)
        names.declare(parameters)
        return subject._replace(names=names)

    for k in (k for k, each in enumerate(every) if _atom_of_entries(each)):
        from convexreg.derivations.scalar import entries  # it loads SymPy

        def by_entries(function: Any, parameters: Parameters, k: int = k) -> Any:
            subject = named(k, function, parameters)
            f = entries.separable(subject, _atom_of_entries(subject))
            return subject.names, lambda: f.graph

        parameters, atom = in_letters(given, by_entries), _atom_of_entries(every[k])
        found = entries.entry_by_entry(named(k, given, parameters), atom)
        if parameters.values and _count(found) < 2:  # SymPy can do more with numbers
            found = max(found, entries.entry_by_entry(named(k, given, NONE), atom), key=_count)
        # Entries that are penalized in different ways may have no one formula between them.
        if found and (found.conjugate or not found.constants):
            return found

    def as_a_whole(function: Any, parameters: Parameters) -> Any:
        f = VectorFunction(named(0, function, parameters))
        return f.subject.names, lambda: (f.function(), f.subdifferential(), f.conjugate())

    return _as_a_whole(named(0, given, in_letters(given, as_a_whole)))


def _atom_of_entries(subject: Subject) -> Any:
    terms, size = subject.terms, subject.size
    return terms.size == size and one_function_each(terms.terms, size)


def _count(found: FunctionDerivation | None) -> int:
    return bool(found.prox) + bool(found.conjugate) if found else -1


def _as_a_whole(subject: Subject) -> FunctionDerivation:
    f = VectorFunction(subject)
    names, w = subject.names, f.w
    found: dict[str, Display | None] = dict.fromkeys(("subdifferential", "prox", "conjugate"))
    notes = [conventions(subject.letter, w.name, of_matrix=f.is_of_matrix)]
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
