"""Calls the user's function, and turns whatever goes wrong in it into a verdict."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convexreg.checks.trial import Trial
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array
from convexreg.core.results.base import show
from convexreg.core.results.check import Check


class Fault(Exception):
    """The function gave nothing that can be graded."""

    def verdict(self, arguments: dict[str, Any], where: str) -> Check:
        # An exception says nothing of the mathematics.
        lead = "could not be checked" if isinstance(self.__cause__, Exception) else "wrong"
        diagnosis = f"{lead}: {self.in_words(arguments, where)}"
        return Check(ok=False, diagnosis=diagnosis, counterexample=arguments)

    def in_words(self, arguments: dict[str, Any], where: str) -> str:
        words = f"{self}, {where}."
        if isinstance(self.__cause__, TypeError | AttributeError):
            names = sorted(arguments, key=lambda name: name == "model")
            hint = ", and finds parameters in the model, as in model.lam" * ("model" in names)
            words += f"\nf is called as f({', '.join(names)}){hint}."
        return words


class Unbounded(Fault):
    """A dual has no maximum."""


def call(f: Callable, *arguments: Any, name: str = "f") -> Any:
    """The function gets its own copy of each array."""
    own = [copy.deepcopy(each) if hasattr(each, "shape") else each for each in arguments]
    try:
        with quietly():
            return f(*own)
    except Exception as error:
        message = " ".join(str(error).split())
        message = message if len(message) <= 120 else message[:117] + "..."
        raise Fault(f"{name} raised {type(error).__name__} ({message})") from error


def overflows(f: Callable, *arguments: Any) -> bool:
    """Whether a number grows too large for a float inside the function."""

    def strictly(*own: Any) -> Any:
        with np.errstate(over="raise"):
            return f(*own)

    try:
        call(strictly, *arguments)
    except Fault as fault:
        return isinstance(fault.__cause__, FloatingPointError | OverflowError)
    return False


def pair(returned: Any, meaning: str) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise Fault(f"f must return {meaning}, but returned {_kind(returned)}")
    return returned[0], returned[1]


def numbers(returned: Any, name: str, shape: tuple[int, ...], infinite: bool = False) -> Array:
    try:
        array = np.asarray(returned)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf":
        raise Fault(f"{name} must be real numbers, but is {_kind(returned)}")
    if array.shape != shape and not (array.size == 1 and shape in ((), (1,))):
        remedy = " (flatten it with np.ravel)" if array.squeeze().shape == shape else ""
        raise Fault(f"{name} must have shape {shape}, but has shape {array.shape}{remedy}")
    if np.isnan(array).any():
        raise Fault(f"{name} has NaN")
    if not infinite and np.isinf(array).any():
        raise Fault(f"{name} is infinite")
    return array.astype(float).reshape(shape)


def constant_of(answers: Sequence[Any], noise: Any = 0.0) -> float | None:
    """The one number that all the answers consist of, as a stub's do.

    Very many slips give a constant, so it is evidence of none of them.
    """
    first = float(np.ravel(answers[0])[0])
    for constant in (0.0, first):
        pairs = zip(answers, np.broadcast_to(noise, len(answers)), strict=True)
        if all(np.allclose(answer, constant, rtol=0, atol=slack) for answer, slack in pairs):
            return constant
    return None


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def arguments_of(trial: Trial) -> dict[str, Any]:
    return {"X": trial.given.X.copy(), "y": trial.given.given_y, "model": trial.declared}


def on_problem(trial: Trial) -> str:
    return f"on a problem with n={trial.given.rows}, p={trial.given.p}"


def brief(value: Any, digits: int = 4) -> str:
    """A number or a vector, short enough for a sentence."""
    if np.ndim(value) == 0:
        return show(float(value))
    entries = [f"{entry + 0.0:.{digits}g}" for entry in np.ravel(value)]
    return f"[{', '.join(entries if len(entries) <= 6 else [*entries[:3], '...'])}]"
