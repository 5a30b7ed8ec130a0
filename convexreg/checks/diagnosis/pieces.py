"""A sum of terms c·f(Aw + d), with its slope, prox and conjugate put together from its atoms'."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.dead_zone import DeadZone
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.huber import Huber
from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.pinball import Pinball
from convexreg.atoms.reverse_huber import ReverseHuber
from convexreg.composite import AffineMap, Composite, Term
from convexreg.composite.entrywise import Blocks
from convexreg.core.arrays import Array, dense, rounded
from convexreg.cvx.reader import UnreadableError
from convexreg.penalties.base import Penalty
from convexreg.penalties.elementwise import L1, SquaredL2
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import GROUPS
from convexreg.symbolic.expressions import ONE, ZERO, Expr, Operation, Symbol, as_expr
from convexreg.symbolic.facts import Facts, facts_of
from convexreg.symbolic.names import Names, blank, blank_number
from convexreg.symbolic.statements import compared, given, steps

X, Y, W, R, ETA = blank("X", "ij"), blank("y", "i"), blank("w"), blank("r", "i"), blank("η", "i")
T, N = blank_number("t"), blank_number("n")
V, IDENTITY, GROUP_SIZE = blank("v"), blank("I", "jj"), blank("(size of g)", "")
_BRACKETED = Operation("$0", "$0", lambda x: x, lambda x: x)  # keeps 1 − α in one piece
# Proxes may be taken one after the other in this order, where they may be at all.
MIXING, ENTRYWISE, GROUPED, SHRINKING, BOUNDED = range(5)
_DIGITS = 12  # of a weight that is found by division
_SAMPLE = np.array([0.11, -0.37, 0.9, -1.7, 3.1, -8.3, 21.0])  # tells one function from another


class Piece(NamedTuple):
    """c·f(Aw − a), or with a sign of −1, c·f(a − w)."""

    facts: Facts
    weight: Expr
    stage: int
    offset: Expr = ZERO
    matrix: Expr | None = None
    is_square: bool = False
    sign: float = 1.0

    def argument(self, w: Expr) -> Expr:
        return self.sign * ((self.matrix @ w if self.matrix else w) - self.offset)

    def back(self, x: Expr) -> Expr:
        return ops.transposed(self.matrix) @ x if self.matrix else self.sign * x

    @property
    def gram(self) -> Expr:
        return ops.transposed(self.matrix) @ self.matrix if self.matrix else IDENTITY


class Pieces(Names):
    """`values` holds what the symbols stand for. `complete` is false if a term had no formulas."""

    def __init__(self, p: int) -> None:
        super().__init__()
        self.p, self.complete = p, True
        self.values: dict[str, Any] = {"p": p, "I": np.eye(p)}
        self.pieces: list[Piece] = []

    def name(self, letter: str, value: Any, index: str = "j") -> Any:
        """A symbol whose value may be another on the next problem."""
        while letter in self.values and not np.array_equal(self.values[letter], value):
            letter += "′"
        self.values[letter] = value
        if callable(value):
            return blank(letter, "", 1)
        return blank(letter, index) if np.ndim(value) else blank_number(letter)

    def scalar(self, letter: str, value: float) -> Expr:
        return as_expr(value) if letter in "cd" else self.name(letter, value)

    def array(self, letter: str, values: Array, index: str = "k") -> Symbol:
        return self.name(letter, values, index)

    def facts(self, atom: Atom) -> Facts:
        """Only of an atom that books have a slope for. None is used until it gives true answers."""
        return found if (found := facts_of(atom, self)).slope else Facts()

    def add_penalty(
        self, penalty: Penalty, lam: Expr = ONE, landmarks: Sequence[float] = ()
    ) -> None:
        try:
            whole = penalty.terms(self.p)
        except (UnreadableError, ValueError):
            self.complete = False
            return
        if 0 < (alpha := getattr(penalty, "alpha", 0)) < 1:
            self.name("α", alpha)
        terms, self.complete = list(whole.terms), self.complete and whole.size == self.p
        if self.complete:
            self.add(_recognized(terms, self.p, landmarks) or terms, lam)

    def add(self, terms: Sequence[Term], lam: Expr = ONE) -> None:
        on_w = [(term, Blocks.of(term)) for term in terms]
        bounds = [b for _, b in on_w if b and isinstance(b.atom, Interval)]
        groups = _groups([b for _, b in on_w if b and b.atom.norm], self.p)
        if bounds:
            self._add_bounds(bounds)
        if groups:
            self._add_groups(groups, lam)
        for term, blocks in on_w:
            if not any(blocks is each for each in (*bounds, *groups)):
                self._add_term(term, blocks, lam)
        self.pieces.sort(key=lambda piece: piece.stage)

    def terms(self, w: Expr) -> list[Expr]:
        """The sum's own terms, or none unless each of them has a formula."""
        found = []
        for piece in self.pieces if self.complete else ():
            if not piece.facts.value:
                return []
            found.append(ops.total(piece.weight * piece.facts.value(piece.argument(w))))
        return found

    def slopes(self, w: Expr) -> list[Expr]:
        found = []
        for piece in self.pieces:
            if piece.facts.slope:
                slope = piece.facts.slope(piece.argument(w))
                outside = piece.weight.size == 1
                found.append(
                    piece.weight * piece.back(slope)
                    if outside
                    else piece.back(piece.weight * slope)
                )
        return found

    def proxes(self, start: Expr, t: Expr, stages: Sequence[int] = range(5)) -> list[Expr]:
        """The chain of steps from `start`, in each way of writing them."""
        every = [self._prox(piece, t) for piece in self.pieces if piece.stage in stages]
        spellings = range(max(map(len, every), default=1)) if self.complete and all(every) else ()
        chains = ([ways[min(k, len(ways) - 1)] for ways in every] for k in spellings)
        return [steps(V, start, *chain) for chain in chains]

    def conjugates(self, z: Expr) -> Iterator[tuple[Expr, str]]:
        """Each with what is wrong with it, if it is a shortcut that people take."""
        if not (self.complete and self.pieces and all(p.facts.conjugate for p in self.pieces)):
            return
        first, *others = self.pieces
        if not others:
            yield given(*self._conjugate(first, z)), ""
        elif len(others) == 1:  # right where the first is a multiple of ‖w‖₁
            spill = ops.POSITIVE(ops.ABS(z) - first.weight)
            yield given(*self._conjugate(others[0], spill)), ""
            (one, *held), (other, *more) = (self._conjugate(p, z) for p in self.pieces)
            yield given(one + other, *held, *more), "the conjugates of two terms are added up"

    def maximizers(self, z: Expr) -> Iterator[Expr]:
        """The sum of the entries of the w at which the conjugate is attained."""
        for piece in self.pieces if len(self.pieces) == 1 else ():
            found = piece.facts.conjugate and piece.facts.conjugate(z, piece.weight)
            if found and found.best is not None:
                yield given(ops.total(found.best), *map(compared, found.domain))

    def _conjugate(self, piece: Piece, z: Expr) -> Sequence[Expr]:
        if piece.matrix and piece.is_square:
            return [ops.dot(z, ops.INVERSE(piece.gram) @ z) / (4 * piece.weight)]
        value, domain, _ = piece.facts.conjugate(piece.sign * z, piece.weight)
        return [value + ops.dot(piece.offset, z), *map(compared, domain)]

    def _prox(self, piece: Piece, t: Expr) -> list[Expr]:
        if piece.matrix and piece.is_square:
            return [ops.INVERSE(IDENTITY + 2 * t * piece.weight * piece.gram) @ V]
        if not piece.facts.proxes:
            return []
        if piece.matrix and piece.stage == MIXING:
            return piece.facts.proxes(V, t * piece.weight)
        ways = piece.facts.proxes(piece.argument(V), t * piece.weight)
        return [piece.offset + piece.back(way) for way in ways]

    def _add_term(self, term: Term, blocks: Blocks | None, lam: Expr) -> None:
        atom, weight, name = term.atom, term.weight, self.name
        if atom == Linear():
            slope = self._numbers("h", term.map.transposed_times(weight, self.p))
            tilt = Facts(slope=lambda x: slope, proxes=lambda v, t: [v - t * slope])
            self.pieces.append(Piece(tilt, lam, MIXING))
            return
        facts, is_square = _filled(self.facts(atom), term, name), atom.exponent == 2
        if plain := blocks and _on_each(blocks, self.p):
            stage = SHRINKING if is_square else ENTRYWISE if atom.separable else GROUPED
            c, a = self._numbers("c", plain[0]), self._numbers("a", plain[1])
            self.pieces.append(Piece(facts, lam * c, stage, a, None, is_square, plain[2]))
        elif atom.separable or term.shape[0] == 1:
            matrix = name("Γ" if is_square else "D", dense(term.map.widened(self.p).matrix), "kj")
            alone = Composite([term.scaled(1 / weight[0])], self.p)
            proxes = _by_name(name("fuse", alone.prox)) if alone.has_prox else None
            facts = facts._replace(proxes=proxes)
            c, a = self._numbers("c", weight), self._numbers("a", -term.map.offset)
            self.pieces.append(Piece(facts, lam * c, MIXING, a, matrix, is_square))
        else:
            self.complete = False

    def _add_groups(self, members: Sequence[Blocks], lam: Expr) -> None:
        rows = [tuple(row.tolist()) for blocks in members for row in blocks.columns]
        lengths, places = np.array([len(row) for row in rows]), np.hstack(rows)
        weights = np.vstack([blocks.weight for blocks in members])[:, 0]
        self.values[GROUP_SIZE.name.text] = lengths
        if _is_uniform(shares := weights / np.sqrt(lengths)) and np.any(weights != 1):
            weight = self._numbers("c", shares) * GROUP_SIZE**0.5
        else:
            weight = self._numbers("c", weights, "g")
        matrix = None
        if sorted(places) != list(range(self.p)):  # they overlap, or leave some entries out
            matrix = self.name("G", np.eye(self.p)[places], "gj")
            rows = [tuple(row) for row in np.split(np.arange(len(places)), np.cumsum(lengths)[:-1])]
        self.values[GROUPS] = tuple(rows)
        atom = max(members, key=lambda blocks: blocks.columns.shape[1]).atom
        self.pieces.append(
            Piece(self.facts(atom).on(tuple(rows)), lam * weight, GROUPED, ZERO, matrix)
        )

    def _add_bounds(self, members: Sequence[Blocks]) -> None:
        low, high = np.full(self.p, -np.inf), np.full(self.p, np.inf)
        for atom, _, columns, factors, offsets in members:
            assert isinstance(atom, Interval)
            ends = np.sort(([atom.low, atom.high] - offsets) / factors, axis=1)
            np.maximum.at(low, columns[:, 0], ends[:, 0])
            np.minimum.at(high, columns[:, 0], ends[:, 1])
        limits = self._numbers("low", low), self._numbers("high", high)
        clip = Facts(proxes=lambda v, t: [ops.CLIP(v, *limits)])
        self.pieces.append(Piece(clip, ONE, BOUNDED))

    def _numbers(self, letter: str, numbers: Array, index: str = "j") -> Expr:
        """A number where they are all the same, in terms of α if it is made of that."""
        if not _is_uniform(numbers):
            return self.name(letter, numbers, index)
        number, alpha = float(numbers.flat[0]) + 0.0, self.values.get("α", np.nan)
        shares = {alpha: blank_number("α"), 1 - alpha: _BRACKETED(1 - blank_number("α"))}
        for k, (value, share) in itertools.product((1, 0.5), shares.items()):
            if np.isclose(number, k * value):
                return k * share
        return as_expr(number)


@functools.cache
def usual_penalties() -> dict[str, Pieces]:
    """Those whose formulas get used for another's, by how they are written."""
    every = {"‖w‖₁": L1(), "‖w‖₂²": SquaredL2(), "½‖w‖₂²": SquaredL2() / 2}
    found = {name: Pieces(2) for name in (*every, "‖w‖₂")}
    for pieces, penalty in zip(found.values(), every.values(), strict=False):
        pieces.add_penalty(penalty)
    found["‖w‖₂"].add([Term(Euclidean(), AffineMap.identity(2))])
    return found


def _is_uniform(numbers: Array) -> bool:
    return bool(np.allclose(numbers, numbers.flat[0], atol=0))


def _by_name(function: Expr) -> Callable[[Expr, Expr], list[Expr]]:
    return lambda v, t: [ops.APPLY(function, v, t)]


def _filled(facts: Facts, term: Term, name: Callable) -> Facts:
    """Where the books have no formula, the atom's own method stands under a name."""
    atom, shape = term.atom, term.shape
    if not facts.slope:
        slope = name("f′", lambda x: atom.subgradient(x.reshape(shape)).ravel())
        facts = facts._replace(slope=lambda x: ops.APPLY(slope, x))
    if not (facts.proxes or atom.opaque):
        steps = np.ones((shape[0], 1))
        prox = name(
            "prox", lambda v, t: atom.prox(v.reshape(shape), steps * np.reshape(t, (-1, 1))).ravel()
        )
        facts = facts._replace(proxes=_by_name(prox))
    return facts


def _on_each(blocks: Blocks, p: int) -> tuple[Array, Array, float] | None:
    """c, a and the sign, where the term is c·f(±(w − a))."""
    atom, weight, columns, factors, offsets = blocks
    if len(np.unique(columns)) < columns.size or not (atom.separable or columns.shape == (1, p)):
        return None
    sign = -1.0 if np.all(factors == -1) and not atom.even else 1.0
    if atom.exponent:
        weight = weight * np.abs(factors) ** atom.exponent
    elif np.any((np.abs(factors) if atom.even else factors) != sign):
        return None
    spread = (np.broadcast_to(each, columns.shape).ravel() for each in (weight, -offsets / factors))
    c, a = (np.bincount(columns.ravel(), each, p) for each in spread)
    return c, a, sign


def _groups(norms: Sequence[Blocks], p: int) -> list[Blocks]:
    """The norms of groups of coefficients, among which a group of one has become |wⱼ|."""
    partial = [b for b in norms if b.columns.size < p or 1 < b.columns.shape[1] < p]
    plain = [b for b in partial if np.all(b.factors == 1) and not b.offsets.any()]
    return plain if any(b.columns.shape[1] > 1 for b in plain) else []


def _recognized(terms: Sequence[Term], p: int, landmarks: Sequence[float]) -> list[Term] | None:
    """One term in place of several, if they add up to a function that the books know."""
    whole = Composite(terms, p)
    sizes = itertools.product([*landmarks, 1.0], range(len(_SAMPLE)))
    points = [np.resize(size * np.roll(_SAMPLE, k), p) for size, k in sizes]
    with np.errstate(all="ignore"):
        written = np.array([whole.value(w) for w in points])
        for atom in _lookalikes(lambda x: whole.value(np.full(p, x)) / p, landmarks):
            unit = np.array([atom.value(w[:, None]).sum() for w in points])
            weight = written.sum() / unit.sum()
            if 0 < weight < np.inf and np.allclose(written, weight * unit, atol=0):
                return [Term(atom, AffineMap.identity(p), rounded(weight, _DIGITS))]
    return None


def _lookalikes(f: Callable[[float], float], landmarks: Sequence[float]) -> list[Atom]:
    """Atoms that f may be a multiple of. People write these in ways that are read as several."""
    bent: list[Atom] = [
        make(knee) for make in (ReverseHuber, Huber, DeadZone) for knee in landmarks
    ]
    left, right = -f(-1), f(1)
    return [*bent, Pinball(left, right)] if -np.inf < left < 0 < right != -left else bent
