"""Penalties that keep or drop coefficients in groups."""

import itertools
import math
import numbers
from collections.abc import Hashable, Iterable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.latent_groups import LatentGroups
from convexreg.composite import AffineMap, Term
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.labels import ByColumn, Labelled, Names, as_names, by_name, split_vector
from convexreg.penalties.base import Built, Penalty
from convexreg.penalties.elementwise import on_each


class _Grouped(ByColumn, BuiltIn, Penalty):
    """The CVXPY side and the NumPy side each work out the default weights for themselves."""

    size: int
    by_column = "groups"

    def _declare(self, groups: Any, weights: Any, may_overlap: bool) -> None:
        self.groups, group_names, self.column_labels = _read_groups(groups)
        columns = np.concatenate(self.groups)
        counts = np.bincount(columns)
        if not counts.all():
            raise ValueError(
                f"groups leaves out column {counts.argmin()}; put every column in a group. "
                "A group with a weight of 0 is not penalized."
            )
        if counts.max() > 1 and not may_overlap:
            twice = (
                repr(self.column_labels[counts.argmax()]) if self.column_labels else counts.argmax()
            )
            raise ValueError(
                f"groups has column {twice} more than once; use OverlappingGroupLasso."
            )
        self.size, self.weights = len(counts), None
        if weights is not None:
            weights = by_name("weights", weights, group_names, of="groups")
            self.weights = arguments.frozen_array("weights", weights, ndim=1, nonnegative=True)
            if len(self.weights) != len(self.groups):
                raise ValueError(
                    f"weights has {len(self.weights)} entries for {len(self.groups)} groups."
                )

    def reordered(self, order: Array) -> Any:
        column = np.argsort(order)
        return [sorted(column[list(group)]) for group in self.groups]

    def _sum_of_norms(self, w: cp.Expression, groups: Iterable[Any]) -> cp.Expression:
        """Groups of one length share one atom, which keeps CVXPY's compilation short."""
        by_length: dict[int, list[tuple[Any, float]]] = {}
        for index, group in enumerate(groups):
            weight = math.sqrt(len(group)) if self.weights is None else self.weights[index]
            by_length.setdefault(len(group), []).append((group, weight))
        terms = []
        for length, members in by_length.items():
            rows, weights = map(np.array, zip(*members, strict=True))
            blocks = cp.reshape(w[rows.ravel()], rows.shape, order="C")
            terms.append(
                weights @ (cp.norm2(blocks, axis=1) if length > 1 else cp.abs(w[rows[:, 0]]))
            )
        return cp.sum(terms)

    def _numpy_weights(self) -> Array:
        return np.sqrt([*map(len, self.groups)]) if self.weights is None else self.weights

    def _written_norms(self, vector: str, legend: Legend) -> Formula:
        groups = legend.define("G", self.with_labels(Formula.ragged(self.groups)))
        c = legend.define("c", Formula.array(self._numpy_weights()))
        norm = Formula(f"‖{vector}_g‖₂", rf"\|{vector}_g\|_2")
        return Formula("Σ_{g∈@} @_g@", r"\sum_{g \in @} {@}_g @").of(groups, c, norm)

    def _norm_terms(self, share: float = 1.0) -> list[Term]:
        """A term for each length of group."""
        lengths, weights = np.array([*map(len, self.groups)]), share * self._numpy_weights()
        terms = []
        for length in np.unique(lengths[weights > 0]):
            chosen = np.flatnonzero((lengths == length) & (weights > 0))
            blocks = AffineMap.selection(np.array([self.groups[g] for g in chosen]))
            atom = Euclidean() if length > 1 else Absolute()
            terms.append(Term(atom, blocks, weights[chosen], int(length)))
        return terms


def _read_groups(groups: Any) -> tuple[tuple[tuple[int, ...], ...], Names | None, Names | None]:
    """The positions in each group, any names of the groups, and any names of those positions."""
    if isinstance(groups, Labelled):
        return groups.values, None, groups.labels
    entries, keys = split_vector(groups)
    listed = list(entries) if _is_several(entries) and not hasattr(groups, "columns") else []
    if any(map(_is_several, listed)):
        members, group_names, labels = [*map(_as_list, listed)], keys, None
        columns = [column for group in members for column in group]
        if all(isinstance(column, str) for column in columns):
            place = {name: j for j, name in enumerate(dict.fromkeys(columns))}
            members, labels = [[place[name] for name in group] for group in members], tuple(place)
    else:
        by_label: dict[Hashable, list[int]] = {}
        for column, label in enumerate(listed):
            by_label.setdefault(label, []).append(column)
        members, group_names, labels = list(by_label.values()), as_names(by_label), keys
        if {"nan", "<NA>"} & set(group_names):
            raise ValueError(f"groups has a missing value; give every column a group: {groups!r}.")
    valid = all(
        all(isinstance(j, numbers.Integral) and int(j) >= 0 for j in group)
        and 0 < len(set(group)) == len(group)
        for group in members
    )
    if not members or not valid:
        raise ValueError(
            "groups must be lists of distinct column numbers or names, such as [[0, 1], [2]], or "
            f"a label for each column, such as ['a', 'a', 'b']; got {groups!r}."
        )
    return tuple(tuple(map(int, group)) for group in members), group_names, labels


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _as_list(group: Any) -> list[Any]:
    return list(group) if _is_several(group) else []


class GroupLasso(_Grouped):
    """Σ cₖ‖wₖ‖₂, where wₖ holds the coefficients of group k. It sets whole groups to 0.

    groups: a list of columns for each group, or a label for each column. Groups may not overlap.
        Columns may go by name: [["a", "b"], ["c"]], or a dict or Series {"a": 0, "b": 0, "c": 1}.
    weights: cₖ for each group; by default the square root of its size. A dict or a Series is
        matched with the groups' labels.
    """

    def __init__(self, groups: Any, weights: Any = None) -> None:
        self._declare(groups, weights, may_overlap=False)

    def expression(self, w: cp.Expression) -> cp.Expression:
        return self._sum_of_norms(w, self.groups)

    def by_hand(self, p: int) -> list[Term]:
        return self._norm_terms()

    def symbols(self, legend: Legend) -> Formula:
        return self._written_norms("w", legend)


class SparseGroupLasso(_Grouped):
    """α‖w‖₁ + (1 − α)Σ cₖ‖wₖ‖₂, which sets both whole groups and single coefficients to 0.

    The groups and their weights cₖ are as in `GroupLasso`.
    """

    def __init__(self, groups: Any, alpha: float = 0.5, weights: Any = None) -> None:
        self._declare(groups, weights, may_overlap=False)
        self.alpha = arguments.number("alpha", alpha, at_most=1)

    def expression(self, w: cp.Expression) -> cp.Expression:
        return self.alpha * cp.norm1(w) + (1 - self.alpha) * self._sum_of_norms(w, self.groups)

    def by_hand(self, p: int) -> list[Term]:
        return on_each(Absolute(), p, self.alpha) + self._norm_terms(1 - self.alpha)

    def symbols(self, legend: Legend) -> Formula:
        l1, groups = Formula("‖w‖₁", r"\|w\|_1"), self._written_norms("w", legend)
        return Formula.sum([l1.times(self.alpha), groups.times(1 - self.alpha)])


class OverlappingGroupLasso(_Grouped):
    """min Σ cₖ‖vₖ‖₂ over the ways to write w = Σ vₖ, with each vₖ zero outside group k.

    The groups may share columns, and the non-zeros of a solution are a union of groups. The
    arguments are those of `GroupLasso`.
    """

    def __init__(self, groups: Any, weights: Any = None) -> None:
        self._declare(groups, weights, may_overlap=True)
        if self.weights is not None and not self.weights.all():
            raise ValueError(f"Every entry of weights must be above 0, got {self.weights}.")

    def expression(self, w: cp.Expression) -> Built:
        columns = np.concatenate(self.groups)
        edges = [0, *itertools.accumulate(len(group) for group in self.groups)]
        pieces = cp.Variable(len(columns), name="pieces")
        add_up = sparse.eye_array(self.size, format="csc")[:, columns]
        spans = map(range, edges[:-1], edges[1:])
        return self._sum_of_norms(pieces, spans), [add_up @ pieces == w]

    def by_hand(self, p: int) -> list[Term]:
        atom = LatentGroups(self.groups, tuple(self._numpy_weights()))
        return [Term(atom, AffineMap.identity(p))]

    def symbols(self, legend: Legend) -> Formula:
        least = Formula("min{@ : Σ v_g = w}", r"\min_{\sum_g v_g = w} @")
        return least.of(self._written_norms("v", legend))
