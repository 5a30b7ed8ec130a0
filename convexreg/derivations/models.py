"""The derivation of a model."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from convexreg.core.data import check_data
from convexreg.core.formula import Formula
from convexreg.derivations import exposition, samples
from convexreg.derivations.duals import Working, working_of
from convexreg.derivations.generality import free_of_data
from convexreg.derivations.glossary import explained
from convexreg.derivations.results import ModelDerivation
from convexreg.derivations.samples import Sample
from convexreg.derivations.statements import FromTheData, check_derivable, primal_of
from convexreg.derivations.verification import confirmation
from convexreg.symbolic.expressions import nodes
from convexreg.symbolic.facts.record import atom_of
from convexreg.symbolic.layout import Display, prose

_SLATER = prose(
    "The KKT conditions are sufficient for an optimum. They are also necessary if some feasible "
    "point meets the nonlinear inequalities strictly (Slater's condition)."
)


def derivation(model: Any, size: int | None, weighted: bool) -> ModelDerivation:
    check_derivable(model)
    plain = samples.stand_in(model)
    sample = _first_that_fits(plain, [size] if size else samples.lengths(plain), weighted)
    working, letters, varying = free_of_data(plain, sample)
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
        _on_data=functools.partial(_on_data, model, size),
    )


def _first_that_fits(model: Any, lengths: list[int], weighted: bool) -> Sample:
    errors = []
    for p, responses in itertools.product(lengths, samples.RESPONSES):
        try:
            sample = Sample(p, weighted, responses)
            primal_of(model, sample.data(model))
            return sample
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _on_data(model: Any, size: int | None, X: Any, y: Any, sample_weight: Any) -> Any:
    working = working_of(model, check_data(X, y, sample_weight))
    p = working.primal.w.size
    if size not in (None, p) and not working.primal.kernel:
        raise ValueError(
            f"This derivation is for size={size}, but the data has {p} coefficients. "
            f"Derive the model again with size={p}, or with no size."
        )
    return working.dual().problem()


def _on_the_model(model: Any, working: Working, sample: Sample) -> list[Formula]:
    notes, primal = [], working.primal
    if primal.kernel:
        entry, factor = Formula("Kᵢⱼ = k(xᵢ, xⱼ)", "K_{ij} = k(x_i, x_j)"), Formula("Φ", r"\Phi")
        notes.append(prose("The rows of @ are the kernel's features, so that @.", factor, entry))
    elif primal.shorthand:
        sentence = "The dual needs @ only through @, so any kernel matrix can stand there."
        notes.append(prose(sentence, Formula("X", "X"), Formula("K", "K")))
    if model.basis is not None:
        notes.append(prose("The data are the features that the basis makes."))
    if "penalty" in model.unbuilt:
        declared = model.penalty.formula()
        notes += [
            prose("The model declares its penalty as"),
            Display(declared.text, declared.latex),
        ]
    if sample.responses != samples.ANY and not model.loss.built_in:
        notes += samples.assumed(sample.responses)
    if any(map(atom_of, nodes(*(each.relation for each in primal.constraints)))):
        notes.append(_SLATER)
    return notes + primal.remarks


def _depends_on_size(
    model: Any, working: Working, sample: Sample, letters: FromTheData, varying: list[str]
) -> bool:
    try:
        wider = working_of(model, sample._replace(p=2 * sample.p).data(model), letters)
    except ValueError:  # it fits no other size
        return False
    wider.primal.names.leave_to_the_data(varying)
    same_legend = wider.primal.names.legend == working.primal.names.legend
    return not same_legend or exposition.primal(wider) != exposition.primal(working)
