"""Whether a model is one for several responses, where there is no data to tell."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.cvx.reader import Sampled
from convexreg.cvx.reader.samples import SEARCHED_LENGTHS, USUAL_LENGTH
from convexreg.cvx.tree import nodes
from convexreg.penalties.base import Penalty
from convexreg.penalties.matrices import OfMatrix

_RESPONSES = 3, 2, *range(4, 13)


def matrix_shape(subject: Any, p: int = USUAL_LENGTH) -> tuple[int, int] | None:
    """Of a W that a model or a penalty takes, with p rows if it can. None if it is for a vector."""
    penalty = subject if isinstance(subject, Penalty) else getattr(subject, "penalty", None)
    if not isinstance(penalty, Penalty):
        return None
    pieces = [piece for piece in penalty.without_labels().pieces() if not piece.needs_data]
    own = [piece.sampled() for piece in pieces if not piece.built_in]
    builders: list[Callable] = [piece.as_written for piece in pieces]
    loss, unbuilt = getattr(subject, "loss", None), getattr(subject, "unbuilt", ())
    if (stated := getattr(subject, "constraints", None)) and "constraints" not in unbuilt:
        own.append(Sampled(stated, subject._stated, "w"))
        builders.append(stated)
    wanted = any(isinstance(piece, OfMatrix) for piece in pieces)
    wanted = wanted or any(map(_is_for_matrices, own))
    if loss is not None and "loss" not in unbuilt:
        ones = functools.partial(np.ones, dtype=float)
        wanted = wanted or loss.of_classes
        wanted = wanted or (
            not loss.fits(ones(USUAL_LENGTH)) and loss.fits(ones((USUAL_LENGTH, 3)))
        )
    rows = [penalty.size] if penalty.size else [p, *SEARCHED_LENGTHS]
    for shape in itertools.product(rows, _RESPONSES) if wanted else ():
        with contextlib.suppress(Exception):  # a user's function may refuse a shape in any way
            for build in builders:
                build(cp.Variable(shape))
            return shape
    return None


def _is_for_matrices(function: Sampled) -> bool:
    """It fails on every vector, or takes the singular values of one."""
    if (length := function.length()) is None:
        return True
    value, constraints = function.build(cp.Variable(length))
    every = nodes(*([] if value is None else [value]), *constraints)
    return any(isinstance(x, cp.normNuc | cp.sigma_max) and x.args[0].ndim < 2 for x in every)
