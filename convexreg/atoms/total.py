"""f(v) = Σₖ Σᵢ cₖᵢ·fₖ(piece i of part k of v): a sum of atoms, as one atom.

It lets a whole sum stand under a budget or inside another function.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.core.arrays import Array


class Part(NamedTuple):
    atom: Atom
    weight: Array  # one for each piece
    width: int  # of a piece


class Total(Atom):
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = tuple(parts)
        ends = np.cumsum([len(part.weight) * part.width for part in parts])
        self._spans = [slice(*span) for span in zip([0, *ends[:-1]], ends, strict=True)]
        self.norm = all(part.atom.norm for part in parts)
        self.definite = all(part.atom.definite for part in parts)
        self.opaque = any(part.atom.opaque for part in parts)
        self.searches = any(part.atom.searches for part in parts)
        self.even = all(part.atom.even for part in parts)
        self._weights: dict[int, list[Array]] = {}  # as columns, by the number of blocks
        self._key = tuple((part.atom, part.weight.tobytes(), part.width) for part in parts)

    @classmethod
    def of(cls, atom: Atom, count: int) -> "Total":
        """The sum of a separable atom over so many entries."""
        return cls([Part(atom, np.ones(count), 1)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Total) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def for_blocks(self, chosen: Array) -> "Total":
        def kept(part: Part) -> Part:
            pieces = len(part.weight) * chosen[:, None] + np.arange(len(part.weight))
            return part._replace(atom=part.atom.for_blocks(pieces.ravel()))

        return Total([kept(part) for part in self.parts])

    def value(self, v: Array) -> Array:
        return _joined(v, [c[:, 0] * f.value(u) for f, c, u in self._pieces(v)]).sum(axis=1)

    def subgradient(self, v: Array) -> Array:
        return _joined(v, [c * f.subgradient(u) for f, c, u in self._pieces(v)])

    def prox(self, v: Array, t: Array) -> Array:
        return _joined(v, [f.prox(u, c * step) for f, c, u, step in self._stepped(v, t)])

    def prox_at_level(self, v: Array, t: Array, level: Array) -> Array:
        """If a single piece searches, it is at the level that the others leave."""
        if [len(part.weight) for part in self.parts if part.atom.searches] != [1]:
            return self.prox(v, t)
        pieces = list(self._stepped(v, t))
        found = [u if f.searches else f.prox(u, c * step) for f, c, u, step in pieces]
        for k, (f, c, _, _) in enumerate(pieces):
            if not f.searches:
                level = level - _joined(v, [c[:, 0] * f.value(found[k])]).sum(axis=1)[:, None]
        for k, (f, c, u, step) in enumerate(pieces):
            if f.searches:
                found[k] = f.prox_at_level(u, c * step, level / c)
        return _joined(v, found)

    def split(self, v: Array, t: Array) -> tuple[Array, Array]:
        pairs = [(c, *f.split(u, c * step)) for f, c, u, step in self._stepped(v, t)]
        return _joined(v, [u for _, u, _ in pairs]), _joined(v, [c * z for c, _, z in pairs])

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        inner = [f.prox_jacobian(u, c * step) for f, c, u, step in self._stepped(v, t)]
        vectors, strengths = [np.zeros((len(v), 0, v.shape[1]))], [np.zeros((len(v), 0))]
        for part, span, each in zip(self.parts, self._spans, inner, strict=True):
            shape = len(v), len(part.weight), each.strengths.shape[1]
            piece, rank = np.nonzero(each.strengths.reshape(shape).any(axis=0))
            columns = span.start + piece[:, None] * part.width + np.arange(part.width)
            padded = np.zeros((len(v), len(piece), v.shape[1]))
            chosen = each.vectors.reshape(*shape, part.width)[:, piece, rank]
            padded[:, np.arange(len(piece))[:, None], columns] = chosen
            vectors.append(padded)
            strengths.append(each.strengths.reshape(shape)[:, piece, rank])
        diagonal = _joined(v, [each.diagonal for each in inner])
        return Curvature(diagonal, np.concatenate(vectors, axis=1), np.hstack(strengths))

    def conjugate(self, z: Array) -> Array:
        return _joined(z, [c[:, 0] * f.conjugate(u / c) for f, c, u in self._pieces(z)]).sum(axis=1)

    def dual_norm(self, z: Array) -> Array:
        return _joined(z, [f.dual_norm(u / c) for f, c, u in self._pieces(z)]).max(axis=1)

    def allowed_steps(self, wanted: Array) -> Array:
        steps = [np.broadcast_to(f.allowed_steps(t), t.shape) for f, _, t in self._pieces(wanted)]
        return _joined(wanted, steps)

    def typical_sizes(self, known: Array) -> Array:
        return _joined(known, [f.typical_sizes(sizes) for f, _, sizes in self._pieces(known)])

    def _pieces(self, v: Array) -> Iterator[tuple[Atom, Array, Array]]:
        """Each part's atom, a column of weights, and its pieces from every block, one a row."""
        if len(v) not in self._weights:
            self._weights[len(v)] = [np.tile(part.weight, len(v))[:, None] for part in self.parts]
        for part, weights, span in zip(self.parts, self._weights[len(v)], self._spans, strict=True):
            yield part.atom, weights, v[:, span].reshape(-1, part.width)

    def _stepped(self, v: Array, t: Array) -> Iterator[tuple[Atom, Array, Array, Array]]:
        steps = self._pieces(t if t.shape == v.shape else np.broadcast_to(t, v.shape))
        for (atom, weights, pieces), (*_, step) in zip(self._pieces(v), steps, strict=True):
            yield atom, weights, pieces, atom.allowed_steps(step)


def _joined(v: Array, results: Sequence[Array]) -> Array:
    """The parts' results side by side, with a row for each block of v."""
    return np.concatenate([result.reshape(len(v), -1) for result in results], axis=1)
