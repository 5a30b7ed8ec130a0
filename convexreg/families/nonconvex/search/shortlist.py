"""The search at q = 0 on the Gram matrix and its inverse, compiled.

A node is a hundred times cheaper than in `subsets`, but squaring costs digits. So this only
shortlists the subsets that come within a margin of the best, for the caller to refit.
"""

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.jit import jit

PLACES = 64
_BURST = 200_000  # nodes between returns to Python, which alone can act on Ctrl-C
_IN, _ALL = 0, 1  # the two fits of a node: with the columns that are in, and with all that may be


@jit()
def _eliminate(source: Array, target: Array, among: Array, pivot: int) -> None:
    """The Schur complement of one entry. `among` ends with the index of y."""
    for i in among:
        share = source[i, pivot] / source[pivot, pivot]
        for j in among:
            target[i, j] = source[i, j] - share * source[pivot, j]


@jit()
def _bound(inverse: Array, among: Array, price: float, room: int, rises: Array) -> tuple:
    """The least value with 1 to `room` of the candidates, and which is dearest to drop."""
    count, y, dearest = len(among) - 1, among[-1], 0
    for k in range(count):
        rise, place = inverse[among[k], y] ** 2 / inverse[among[k], among[k]], k + 1
        while place > 1 and rises[place - 1] > rise:
            rises[place] = rises[place - 1]
            place -= 1
        rises[place] = rise
        dearest = k if place == k + 1 else dearest
    least = np.inf
    for kept in range(1, min(room, count) + 1):
        least = min(least, rises[count - kept] + price * kept)
    return least - inverse[y, y], dearest


def shortlist(
    root: Array, price: float, most: int, cutoff: float, margin: float, limit: float
) -> tuple[Array, Array, int]:
    """The best subsets as bit masks, their values, and the nodes used: past `limit` if cut short.

    root[0] is [A t]ᵀ[A t]. root[1] is (AᵀA)⁻¹, bordered by the least-squares coefficients and by
    minus their loss. Eliminating a column lets it in on the first and drops it on the second.
    """
    p = root.shape[1] - 1
    fits, candidates = np.zeros((p + 2, 2, p + 1, p + 1)), np.zeros((p + 2, p + 1), np.int64)
    counts, chosen = np.zeros(p + 2, np.int64), np.zeros(p + 2, np.int64)
    masks, values = np.zeros(PLACES, np.int64), np.full(PLACES, np.inf)
    fits[0], candidates[0], counts[0], size, nodes = root, np.arange(p + 1), p, 0, 0
    state = fits, candidates, counts, chosen, masks, values
    while size >= 0 and nodes <= limit:
        until = float(min(limit, nodes + _BURST))
        size, nodes, cutoff = _advance(state, size, nodes, cutoff, price, most, margin, until)
    return masks, values, nodes


@jit(nogil=True)
def _advance(
    state: tuple,
    size: int,
    nodes: int,
    cutoff: float,
    price: float,
    most: int,
    margin: float,
    until: float,
) -> tuple[int, int, float]:
    """Returns no array: on Ctrl-C, Numba turns one in a tuple into a SystemError."""
    fits, candidates, counts, chosen, masks, values = state
    p = len(counts) - 2
    rises = np.zeros(p + 1)
    while size >= 0 and nodes <= until:
        nodes += 1
        count, gram, inverse = counts[size], fits[size, _IN], fits[size, _ALL]
        among = candidates[size, : count + 1]
        bound, dearest = _bound(inverse, among, price, most - size, rises)
        if bound + price * size > cutoff + margin:
            size -= 1
            continue
        last = size + 1 == most
        for k in range(count):
            if last or k == dearest:
                j = among[k]
                value = gram[p, p] - gram[j, p] ** 2 / gram[j, j] + price * (size + 1)
                if value <= cutoff + margin:
                    cutoff, worst = min(cutoff, value + margin), values.argmax()
                    if value < values[worst]:
                        masks[worst], values[worst] = chosen[size] | 1 << j, value
        if last:
            size -= 1
            continue
        # The dearest column is in one level down, and out when the search comes back to this one.
        pivot = among[dearest]
        among[dearest] = among[count - 1]
        among[count - 1] = p
        among = among[:count]
        _eliminate(gram, fits[size + 1, _IN], among, pivot)
        for k in range(count):
            candidates[size + 1, k] = among[k]
            for j in among:
                fits[size + 1, _ALL, among[k], j] = inverse[among[k], j]
        _eliminate(inverse, inverse, among, pivot)
        counts[size] = counts[size + 1] = count - 1
        chosen[size + 1] = chosen[size] | 1 << pivot
        size += 1
    return size, nodes, cutoff
