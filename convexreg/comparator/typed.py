"""Reads a model from the calls that the user typed, with no help from its constructors.

What a named model stands for, what `replace` does and how labels find their columns are each
written here a second time, so that a slip in the first shows as a disagreement.
"""

from __future__ import annotations

import functools
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import dense
from convexreg.core.calls import call_of
from convexreg.core.immutable import Immutable, defaults_of, is_ours
from convexreg.penalties.nonconvex import Mcp, Scad

_SIGNS = {"Sum": "+", "KernelSum": "+", "Scaled": "*", "ScaledKernel": "*", "KernelProduct": "*"}
_OPERATIONS = {"+": operator.add, "*": operator.mul, "/": operator.truediv}
_ONE_OF = ({"lam", "l1", "s", "delta"}, {"epsilon", "nu"}, {"bandwidth", "span"})


class NotRedoneError(Exception):
    """Its message names what cannot be worked out a second time."""


class Typed(NamedTuple):
    """A call, with every argument by name. Those that are values of ours are `Typed` too."""

    name: str
    arguments: dict[str, Any]
    maker: Any = None


def as_typed(value: Any) -> Any:
    """Anything but a value of ours is returned as it is."""
    if not (isinstance(value, Immutable) and is_ours(value)):
        return value
    if (call := call_of(value)) is None:
        raise NotRedoneError(f"{value!r}, whose arguments could not be kept as you gave them")
    if isinstance(call.maker, str):
        name, given = call.maker, dict(zip(("left", "right"), call.args, strict=True))
    else:
        bound = inspect.signature(call.maker).bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        name, given = _SIGNS.get(call.maker.__name__, call.maker.__name__), bound.arguments
    typed = Typed(name, {key: as_typed(each) for key, each in given.items()}, call.maker)
    for changes in call.changes:
        for key, new in changes.items():
            typed = _replaced(typed, key, as_typed(new))
    return typed


def _replaced(typed: Typed, key: str, value: Any) -> Typed:
    if key in ("lam", "s", "l2", "penalty") and key not in typed.arguments:
        typed = spelled_out(typed)
    if key in typed.arguments:
        rivals = [group for group in _ONE_OF if key in group and value is not None]
        dropped = dict.fromkeys(set().union(*rivals) & typed.arguments.keys())
        return typed._replace(arguments=typed.arguments | dropped | {key: value})
    if (changed := _with_parameter(typed, key, value)) is typed:
        raise NotRedoneError(f"what replace({key}=...) has made of the model")
    return changed


def _with_parameter(part: Any, key: str, value: Any) -> Any:
    """A declared parameter changes in every part that has one of its name."""
    if not isinstance(part, Typed):
        return part
    if key in (own := part.arguments.get("parameters") or {}):
        return part._replace(arguments=part.arguments | {"parameters": {**own, key: value}})
    inner = {name: _with_parameter(each, key, value) for name, each in part.arguments.items()}
    same = all(map(operator.is_, inner.values(), part.arguments.values()))
    return part if same else part._replace(arguments=inner)


def squared(scale: float, mean: bool = False) -> Typed:
    return Typed("Squared", {"scale": scale, "mean": mean})


def powers(w: cp.Expression, q: float) -> cp.Expression:
    """Σ|wⱼ|^q. CVXPY's sign is −1 at 0."""
    if q == 0:
        return cp.sum(1 + cp.sign(cp.abs(w))) / 2
    return cp.sum(cp.norm_inf(w, axis=0)) if q == math.inf else cp.sum(cp.power(cp.abs(w), q))


def spelled_out(model: Typed) -> Typed:
    """A model of a loss and a penalty, with all that its name implies. Any other is unchanged."""
    given, loss, penalty = dict(model.arguments), squared(0.5), model.arguments.get("penalty")
    match model.name:
        case "Penalized" | "Constrained" | "ResidualConstrained":
            pass
        case "least_squares":
            penalty, given["lam"] = 0.0, 0.0
        case "lasso" | "dantzig":
            penalty = cp.norm1
        case "adaptive_lasso":
            pilot, plain = given["pilot"], {"loss": None, "constraints": None, "intercept": True}
            if pilot.name == "least_squares" and plain.items() <= pilot.arguments.items():
                own = {"loss": given["loss"], "intercept": given["intercept"]}
                pilot = pilot._replace(arguments=pilot.arguments | own)
            penalty = Typed("Adaptive", {"pilot": pilot, "gamma": given["gamma"]})
        case "ridge" if given["kernel"] is None:
            loss, penalty = squared(1), cp.sum_squares
        case "bridge":
            loss, penalty = squared(1), functools.partial(powers, q=float(given["q"]))
        case "elastic_net" if given["l2"] is None:
            alpha = 0.5 if given["alpha"] is None else float(given["alpha"])
            ridge = Typed("*", {"left": (1 - alpha) / 2, "right": cp.sum_squares})
            lasso = Typed("*", {"left": alpha, "right": cp.norm1})
            loss, penalty = squared(0.5, mean=True), Typed("+", {"left": ridge, "right": lasso})
        case "elastic_net":
            loss, penalty = squared(1), cp.norm1
            given["lam"] = given["lam"] if given["l1"] is None else given["l1"]
        case "scad" | "mcp":
            maker = Scad if model.name == "scad" else Mcp
            own = {name: given[name] for name in defaults_of(maker)}
            loss, penalty = squared(0.5, mean=True), Typed(maker.__name__, own, maker)
        case _:
            return model
    levels = {name: given.get(name) for name in ("lam", "s")}
    if "delta" in given:
        levels["delta"] = given["delta"]
    if all(level is None for level in levels.values()):
        levels["lam"] = 1.0
    named = "constraints", "basis", "intercept", "standardize", "unpenalized"
    options = {name: given.get(name) for name in named}
    parts = {"penalty": penalty, "loss": given.get("loss") or loss, "l2": given.get("l2") or 0.0}
    name = model.name if model.name in ("dantzig", "scad", "mcp") else "Penalized"
    return Typed(name, parts | levels | options)


def evaluated(part: Any, leaf: Callable[[Any], Any]) -> Any:
    """A sum or product of penalties or of kernels, where `leaf` gives the value of each."""
    if isinstance(part, numbers.Real | np.ndarray):
        return float(part)
    if not (isinstance(part, Typed) and part.name in _OPERATIONS):
        return leaf(part)
    operands = part.arguments.values()
    if part.name == "*" and any(isinstance(each, numbers.Real) and not each for each in operands):
        return 0.0  # and the constraints of the penalty go with it
    return _OPERATIONS[part.name](*(evaluated(each, leaf) for each in operands))


def unconstructed(part: Any, columns: Sequence[Any] | None = None) -> Any:
    """An entry of a catalogue, holding the arguments as typed. Its constructor does not run."""
    if not isinstance(part, Typed):
        return part
    given, by_column = dict(part.arguments), getattr(part.maker, "by_column", None)
    if by_column == "groups":
        given["groups"], names = _groups(given["groups"], columns)
        given["weights"] = _aligned(given["weights"], names)
        given["size"] = 1 + max(map(max, given["groups"]))
    elif by_column in given:
        given[by_column] = _aligned(given[by_column], columns)
    instance = object.__new__(part.maker)
    vars(instance).update({k: v if k == "groups" else _numbers(v) for k, v in given.items()})
    return instance


def penalized_positions(unpenalized: Any, columns: Sequence[Any] | None, p: int) -> list[int]:
    listed = [] if unpenalized is None else unpenalized
    listed = [listed] if isinstance(listed, str | numbers.Integral) else listed
    place = {str(label): j for j, label in enumerate(columns or ())}
    left_out = {place[one] if isinstance(one, str) else range(p)[one] for one in listed}
    return [j for j in range(p) if j not in left_out]


def _numbers(value: Any) -> Any:
    if value is None or isinstance(value, numbers.Integral | str):
        return value
    array = np.array(dense(value) if hasattr(value, "toarray") else value, dtype=float)
    return array if array.ndim else float(array)


def column_labels(table: Any) -> list[Any] | None:
    labels = getattr(table, "column_names", getattr(table, "columns", None))
    return None if labels is None else list(labels)


def _split(value: Any) -> tuple[Any, list[Any] | None]:
    """The entries of a dict or a Series, or the columns of a table, and their labels."""
    if (labels := column_labels(value)) is not None:
        return np.asarray(value).T, labels
    if isinstance(value, Mapping) or hasattr(value, "iloc"):
        return [entry for _, entry in value.items()], list(value.keys())
    return value, None


def _plain(labels: Iterable[Any]) -> list[str]:
    return [str(label).removesuffix(".0") for label in labels]


def _aligned(value: Any, names: Iterable[Any] | None) -> Any:
    """In the order of the names, if those are its labels."""
    entries, labels = _split(value)
    if labels is None:
        return entries
    has, wants = _plain(labels), _plain(names or ())
    if has != wants and set(has) == set(wants):
        entries = list(map(dict(zip(has, entries, strict=True)).get, wants))
    return entries if column_labels(value) is None else np.transpose(entries)


def _groups(groups: Any, columns: Sequence[Any] | None) -> tuple[list[list[int]], Any]:
    """The positions in each group, and any names of the groups."""
    entries, names = _split(groups)
    if any(isinstance(each, Iterable) and not isinstance(each, str) for each in entries):
        place = {label: j for j, label in enumerate(_plain(columns or ()))}
        return [
            [place[_plain([j])[0]] if isinstance(j, str) else int(j) for j in group]
            for group in entries
        ], names
    members: dict[Any, list[int]] = {label: [] for label in entries}
    for j, label in enumerate(_aligned(groups, columns)):
        members[label].append(j)
    return list(members.values()), list(members)
