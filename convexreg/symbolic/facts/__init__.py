"""One record of symbolic facts for each atom: how it is written, its conjugate and its pieces.

They are kept apart from the atom's own arithmetic, which they are checked against.
"""

from convexreg.symbolic.facts import blockwise, compound, entrywise  # noqa: F401  (they register)
from convexreg.symbolic.facts.record import Facts, Unknown, applied, atom_of, facts_of, has_facts

__all__ = ["Facts", "Unknown", "applied", "atom_of", "facts_of", "has_facts"]
