"""Reads a CVXPY expression into terms, with neither CVXPY's compiler nor its arithmetic.

walk        goes up the tree, and asks `linear`, `functions` or `conditions` about each node
graph       gives each non-linear value a column of its own, so that every node is an `Affine`
nesting     turns a function of functions into one atom, where a rule allows it
lowering    turns the graph into terms, with a variable and an epigraph for what is still nested
to_tree     turns the graph into a tree, which `samples` prints for a function with no data
"""

from convexreg.cvx.reader.errors import UnreadableError
from convexreg.cvx.reader.reading import Reading, read
from convexreg.cvx.reader.samples import Sampled

__all__ = ["Reading", "Sampled", "UnreadableError", "read"]
