"""Reads ∇, ∂f/∂w and f′, and calls of the functions that the text has defined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic.expressions import ZERO
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import Shaped
from convexreg.symbolic.latex.syntax import (
    Factor,
    Script,
    all_of,
    factors,
    items,
    leaves,
    lone,
    place,
)
from convexreg.symbolic.latex.tokens import Unreadable

if TYPE_CHECKING:
    from convexreg.symbolic.latex.reader import Reader


def call(
    reader: Reader,
    factor: Factor,
    key: str,
    labels: Sequence[Script],
    scripts: list,
    called: Factor,
) -> Shaped:
    """Of a function that the text has defined, or of the derivative f′."""
    args = [reader.read(each) for each in items(called.atom)]
    order = sum(each.text.count("′") for each in scripts)
    if order and (len(args) > 1 or args[0].axes):
        raise Unreadable(factor.at, "a prime is read only on a function of one number.")
    term = _derived(reader, factor, key, args, 0, order)
    name = factor.written(labels) + Formula("′" * order, "'" * order)
    term = _with_arguments(name, term, args)
    return reader.scripted(term, [*(x for x in scripts if "′" not in x.text), *called.scripts])


def _derived(
    reader: Reader, factor: Factor, key: str, args: list[Shaped], k: int, order: int
) -> Shaped:
    """A function's derivative of this order, by its argument k."""
    if order:
        variable = reader.variable(Formula("t", "t"), args[k])
        inner = _derived(reader, factor, key, [*args[:k], variable, *args[k + 1 :]], k, order - 1)
        return _slope(reader, inner, variable, args[k], factor.at)
    if not (parameters := reader.parameters_of(key)):
        return functions.applied(key, args, reader.algebra, factor.at)
    if len(args) != len(parameters):
        raise Unreadable(factor.at, f"{key} was defined with {len(parameters)} arguments.")
    given = dict(zip(parameters, args, strict=True))
    for name in given.keys() & reader.scope.symbols.keys():
        if given[name].expr == ZERO:  # the 0 of J(0) has the shape of w
            given[name] = reader.algebra.whole(reader.scope.symbols[name]._replace(expr=ZERO))
    with reader.meaning(given):
        return reader.expansion(key)


def nabla(reader: Reader, factor: Factor, rest: list[Factor]) -> Shaped:
    below, above = factor.script("_"), factor.script("^")
    if (above and above.text != "2") or not rest:
        raise Unreadable(factor.at, r"write a derivative as \nabla_w f or \nabla_w^2 f.")
    order, variables = 1 + bool(above), factors(below.node) if below else []
    key, labels = reader.key_of(rest[0])
    parameters = reader.parameters_of(key)
    if len(variables) == 1 or not parameters:
        if not variables:
            raise Unreadable(factor.at, r"say what the derivative is by, as in \nabla_w.")
        if not _is_at_a_point(reader, variables[0], parameters, rest):
            return _by(reader, variables * (order if len(variables) == 1 else 1), rest, factor)
    if not variables and len(parameters) > 1:
        raise Unreadable(factor.at, r"say which argument the derivative is by, as in \nabla_w.")
    head = rest.pop(0)
    called = rest.pop(0) if rest and rest[0].kind == "brackets" else None
    args = (
        [reader.read(x) for x in items(called.atom)] if called else reader.own(parameters, head.at)
    )
    if variables and order == 1:
        _refuse_more(rest, called.scripts if called else head.scripts)
    k = parameters.index(reader.key_of(variables[0])[0]) if variables else 0
    sign = Formula("∇" + "²" * (order - 1), r"\nabla" + "^2" * (order - 1))
    sign += Formula("_@ ", "_{@} ").of(variables[0].written()) if variables else Formula("", " ")
    if len(args) != len(parameters):
        raise Unreadable(head.at, f"{key} was defined with {len(parameters)} arguments.")
    term = _with_arguments(
        sign + head.written(labels), _derived(reader, head, key, args, k, order), args
    )
    return reader.scripted(term, called.scripts if called else head.scripts[len(labels) :])


def _is_at_a_point(reader: Reader, variable: Factor, parameters: Sequence[str], rest: list) -> bool:
    """Whether it is as ∇_w J(v), the gradient of J at v."""
    key, labels = reader.key_of(variable)
    if key not in parameters or len(labels) < len(variable.scripts) or not rest[1:]:
        return False
    args = items(rest[1].atom)
    if rest[1].kind != "brackets" or len(args) != len(parameters):
        return False
    argument = args[parameters.index(key)]
    if not lone(argument) and variable.name in leaves(argument):
        raise Unreadable(rest[1].at, "is this the gradient of the whole, or at that point?")
    return True


def partial(reader: Reader, top: list[Factor], bottom: list[Factor], rest: list[Factor]) -> Shaped:
    d, variables = top[0], []
    if [each.name for each in bottom[::2]] != [d.name] * len(bottom[1::2]):
        raise Unreadable(d.at, "write a derivative as ∂f/∂w, with ∂ before each variable.")
    for each in bottom[1::2]:
        plain = tuple(x for x in each.scripts if x.may_be_label and x.text != "′")
        twice = any(x.kind == "^" and x.text == "2" for x in each.scripts)
        variables += [each._replace(scripts=plain)] * (1 + twice)
    if "".join(each.text for each in d.scripts) != ("2" if variables[1:] else ""):
        raise Unreadable(d.at, "the order of the derivative differs above and below.")
    term = _by(reader, variables, top[1:] or rest, d, whole=bool(top[1:]))
    return term._replace(either_way=len(term.axes) == 1)


def _by(
    reader: Reader, variables: list[Factor], rest: list[Factor], sign: Factor, whole: bool = False
) -> Shaped:
    """The derivative of all the rest, or only of a defined function at its front."""
    if len(variables) > 2:
        raise Unreadable(sign.at, "derivatives past the second are not read.")
    length = len(rest)
    scripts: Sequence[Script] = ()
    if rest and not whole and reader.parameters_of(reader.key_of(rest[0])[0]):
        length = 1 + (rest[1:] != [] and rest[1].kind == "brackets")
        if length == 2:
            rest[1], scripts = rest[1]._replace(scripts=()), rest[1].scripts
    operand = all_of(rest[:length], sign)
    del rest[:length]
    if len(variables) == 1:
        _refuse_more(rest, scripts)

    def by(variables: list[Factor]) -> Shaped:
        if not variables:
            return reader.product(operand)
        variable, *others = variables
        key, labels = reader.key_of(variable)
        key = key if reader.knows(key) else key.swapcase()
        if not variable.name or not reader.knows(key):
            raise reader.unknown(variable)
        point = reader.value_of(variable, key, labels)
        moving = reader.variable(variable.written(labels), point)
        with reader.meaning({key: moving}):
            body = by(others)
        indices = [each for each in variable.scripts if each not in labels]
        slope = _slope(reader, body, moving, point, sign.at, of_entry=bool(indices))
        if indices and body.axes:
            return reader.entry(slope, indices, axis=0)
        return reader.entry(slope, indices) if indices else slope

    return reader.scripted(by(variables), scripts)


def _slope(
    reader: Reader, body: Shaped, variable: Shaped, point: Shaped, at: int, of_entry: bool = False
) -> Shaped:
    both = body.axes and point.axes
    shape = Shaped(ZERO, point.axes[0], body.axes[0]) if both else body if body.axes else point
    square = both and not of_entry
    if len(body.axes + point.axes) > 2 or (square and not reader.algebra.same(*shape.axes)):
        words = "books lay out this derivative in different ways. Write it entry by entry."
        raise Unreadable(at, words)
    reader.stationary |= any(point.expr == each.expr for each in reader.scope.symbols.values())
    op = calculus.derivative(variable.expr)
    slope = op(body.expr, point.expr, calculus.STEP, size=shape.size)
    term = Shaped(slope, shape.rows, shape.columns)
    return term.under(functions.SYMMETRIC) if square else term


def _refuse_more(rest: Sequence[Factor], scripts: Sequence[Script]) -> None:
    """∇_w f(w)ᵀv is plain, but ∇_w f(w) g(w) and ∇_w f(w)² may be of the whole or of f alone."""
    unclear = rest and not scripts and rest[0].kind != "TIMES" and rest[0].name != "∇"
    if unclear or any(each.text.isdigit() for each in scripts):
        at = rest[0].at if unclear else place(scripts[0].node)
        raise Unreadable(at, "is this under the derivative? Put brackets.")


def _with_arguments(name: Formula, term: Shaped, args: Sequence[Shaped]) -> Shaped:
    slots = ", ".join(f"@{k + 1}" for k in range(len(args)))
    return functions.named(name + f"({slots})", term, *(each.expr for each in args))
