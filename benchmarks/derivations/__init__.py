"""Derivations as students write them: each one right, and then with one slip at a time."""

from derivations import (
    classroom,
    conjugates,
    duals,
    gradients,
    held_out,
    later,
    more,
    proxes,
    solvers,
)

CORPUS = [
    each for page in (solvers, gradients, duals, proxes, conjugates) for each in page.DERIVATIONS
]
LATER = later.DERIVATIONS + more.DERIVATIONS
CLASSROOM = classroom.DERIVATIONS
HELD_OUT = held_out.DERIVATIONS
