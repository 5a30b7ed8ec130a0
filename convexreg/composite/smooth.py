"""Products with the Hessian of a sum of smooth terms, which is never formed."""

from collections.abc import Callable

import numpy as np

from convexreg.atoms.linear import Linear
from convexreg.composite.problem import Composite
from convexreg.core.arrays import Array


def hessian_at(smooth: Composite, x: Array) -> Callable[[Array], Array]:
    """Δ ↦ HΔ, for a Δ shaped like x."""
    curved = [term for term in smooth.terms if term.atom != Linear()]
    curvatures = [term.atom.curvature(term.argument(x.ravel())) for term in curved]

    def times(move: Array) -> Array:
        product = np.zeros(x.size)
        for term, curvature in zip(curved, curvatures, strict=True):
            inner = curvature.times(term.map.times(move.ravel()).reshape(term.shape))
            product += term.map.transposed_times((term.weight[:, None] * inner).ravel(), x.size)
        return product.reshape(x.shape)

    return times
