"""The rule of every conversion: a parameter that it does not know must be at its default.

Both libraries gain parameters with time, and one that was passed over would change the problem.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from convexreg.core.data import Dataset
from convexreg.core.immutable import defaults_of
from convexreg.core.model import Model

# These say how scikit-learn looks for the minimum or reports it, and not what is minimized.
_NO_PART_OF_THE_PROBLEM = (
    *("solver", "tol", "max_iter", "selection", "shrinking", "dual", "warm_start", "random_state"),
    *("precompute", "copy_X", "cache_size", "n_jobs", "verbose"),
    *("probability", "decision_function_shape", "break_ties"),
)


def refuse_unknown(
    whose: str, given: Mapping[str, Any], defaults: Mapping[str, Any], known: Collection[str]
) -> None:
    for name, value in given.items():
        # By their text, as scikit-learn does, since == on an array or a NaN gives no answer.
        if name not in known and not (name in defaults and repr(value) == repr(defaults[name])):
            raise ValueError(
                f"Cannot convert {whose} with {name}={value!r}: the conversion has no counterpart "
                f"of that, so the two would solve different problems. Leave {name} out."
            )


def refuse_unknown_options(model: Model, known: Collection[str]) -> None:
    maker, given = model.declaration()
    refuse_unknown(maker.__name__, given, defaults_of(maker), known)


def converted(estimator: Any, convert: Callable[..., Model], data: Dataset) -> Model:
    """`convert(data, **parameters)`. Its signature lists the parameters that it knows."""
    kind, (_, *known) = type(estimator), defaults_of(convert)
    given = estimator.get_params(deep=False)
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    refuse_unknown(kind.__name__, given, defaults, [*known, *_NO_PART_OF_THE_PROBLEM])
    # scikit-learn gives this value to a parameter that is on its way out and was not set.
    unset = {name for name, value in given.items() if repr(value) == "'deprecated'"}
    return convert(data, **{name: given[name] for name in given.keys() - unset if name in known})
