"""An expression as its author typed it, for messages. CVXPY prints the names of its own classes."""

import cvxpy as cp
from cvxpy.atoms.atom import Atom

from convexreg.cvx.tree import Node, operands, rewrite

_LONGEST = 70
# The functions of CVXPY that return another one's class, by that class and its last argument.
_SHORTHANDS = {
    ("power", "1/2"): "sqrt",
    ("power", "2"): "square",
    ("power", "-1"): "inv_pos",
    ("quad_over_lin", "1"): "sum_squares",
    ("pnorm", "2"): "norm2",
    ("maximum", "0"): "pos",
}
_FUNCTIONS = {name.replace("_", "").lower(): name for name in sorted(dir(cp))}


def shown(node: Node) -> str:
    """With arrays of numbers cut down to their shape."""
    (spelled,) = rewrite([node], _as_a_name, _operands_of_functions)
    text = " ".join(str(spelled).split()).replace(" + -", " - ")
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def _operands_of_functions(node: Node) -> list[Node]:
    """A function is spelled by `_as_a_name`, and need not accept names as its arguments."""
    return [] if _is_function(node) else operands(node)


def _is_function(node: Node) -> bool:
    """Whether it prints as a call, and not as an operator."""
    return isinstance(node, Atom) and str(node).startswith(f"{type(node).__name__}(")


def _as_a_name(node: Node) -> Node:
    if isinstance(node, cp.Constant):
        size = " × ".join(map(str, node.shape))
        name = f"<{size} numbers>" if node.size > 1 else _number(node.value.sum())
        return node if node.name().isidentifier() else cp.Parameter(node.shape, name)
    if not _is_function(node):
        return node
    letters = type(node).__name__.removesuffix("Approx").removesuffix("Atom").replace("_", "")
    function = _FUNCTIONS.get(letters.lower(), type(node).__name__)
    setting = (node.get_data() or [None])[0]  # such as an exponent, an axis or a shape
    given = [*operands(node), *[setting] * (setting is not None)]
    words = [shown(each) if isinstance(each, cp.Expression) else _number(each) for each in given]
    if shorthand := _SHORTHANDS.get((function, words[-1])):
        function, words = shorthand, words[:-1]
    leaf = cp.Parameter if node.is_constant() else cp.Variable
    name = words[0] if function == "promote" else f"{function}({', '.join(words)})"
    return leaf(node.shape, name)


def _number(value: object) -> str:
    return str(value).removesuffix(".0")
