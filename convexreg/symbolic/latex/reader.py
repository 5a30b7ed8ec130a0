"""The tree that a side of a relation stands for. What has two readings is refused."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from lark import Token

from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import ONE, Expr, as_expr, raised
from convexreg.symbolic.latex import derivatives, functions, sums
from convexreg.symbolic.latex.algebra import UNIT, Shaped
from convexreg.symbolic.latex.names import Names
from convexreg.symbolic.latex.spellings import MEAN_IN_BRACKETS, ONES
from convexreg.symbolic.latex.syntax import (
    Factor,
    Node,
    Script,
    all_of,
    factors,
    items,
    leaves,
    lone,
    place,
)
from convexreg.symbolic.latex.tokens import Unreadable

MOST_FACTORS = 5_000  # in one relation, with its definitions written out
_TRANSPOSES = ("⊤", "T", "t", "′")


class Reader(Names):
    """One reading of one relation. A method that is given `rest` takes factors from its front."""

    count = 0
    entrywise = False  # a function has been applied to each entry of a vector

    def read(self, node: Node) -> Shaped:
        return self.product(factors(node))

    def number(self, node: Node) -> Expr:
        if (term := self.read(node)).axes:
            raise Unreadable(place(node), f"{self.algebra.described(term)}, not a number.")
        return term.expr

    def product(self, rest: list[Factor]) -> Shaped:
        whole, sign, at = None, "", rest[0].at
        while rest:
            group: list[Shaped] = []
            while rest and rest[0].kind != "TIMES":
                is_ones = group and group[-1].columns != UNIT and leaves(rest[0].atom) == ["1"]
                factor = rest.pop(0)
                group.append(self.factor(_ones(factor) if is_ones else factor, rest))
            if not group:
                raise Unreadable(at, "a factor is missing here.")
            following = rest.pop(0) if rest else None
            arrays = [each for each in group if each.axes]
            if (sign == "/" and len(group) > 1) or (
                "∘" in (sign, following and following.atom) and len(arrays) > 1
            ):
                raise Unreadable(at, "it is not clear how far / or ∘ reaches here. Put brackets.")
            if any(a.is_column and b.is_column for a, b in itertools.pairwise(arrays)):
                self.doubt = self.doubt or (at if self.entrywise else None)
            term = self.algebra.product(group)
            whole = term if whole is None else self._joined(whole, sign, term, at)
            sign, at = (following.atom, following.at) if following else ("", at)
        assert whole is not None
        return whole

    def _joined(self, left: Shaped, sign: str, right: Shaped, at: int) -> Shaped:
        if sign == "/":
            return self.algebra.divided(left, right, at)
        if sign == "∘":
            return self.algebra.entrywise(left, right)
        if left.is_column and right.is_column:
            if sign != "·":
                raise Unreadable(
                    at, rf"{sign} between vectors has two readings. Use \cdot or \circ."
                )
            self.doubt = at if self.entrywise else self.doubt
            return self.algebra.inner(left, right)
        return self.algebra.product([left, right])

    def factor(self, factor: Factor, rest: list[Factor]) -> Shaped:
        self.count += 1
        if self.count > MOST_FACTORS:
            raise Unreadable(factor.at, f"written out, this has over {MOST_FACTORS:,} factors.")
        if factor.kind == "NAME":
            return self._name(factor, rest)
        if factor.kind in ("DIGIT", "number"):
            digits = "".join(leaves(factor.atom))
            if digits in ("0", "1") and any(
                x.kind == "_" or x.text in _TRANSPOSES for x in factor.scripts
            ):
                return self.algebra.whole(self._name(_ones(factor), rest).scaled(ONE * int(digits)))
            return self.scripted(Shaped(as_expr(float(digits))), factor.scripts)
        if factor.kind == "norm":
            return self._norm(factor)
        if factor.kind == "fraction":
            return self.scripted(self._fraction(factor, rest), factor.scripts)
        if not hasattr(self, f"_{factor.kind}"):
            raise Unreadable(factor.at, "this cannot stand here.")
        return self.scripted(
            getattr(self, f"_{factor.kind}")(*factor.atom.children), factor.scripts
        )

    def _sum(self, *parts: Node) -> Shaped:
        whole, sign, after_derivative = None, 1.0, False
        for part in parts:
            if isinstance(part, Token):
                sign *= -1.0 if part == "-" else 1.0
                continue
            term, sign = self.read(part).scaled(as_expr(sign)), 1.0
            if whole and after_derivative and whole.axes and not term.axes:
                raise Unreadable(place(part), "is this term under the derivative? Put brackets.")
            after_derivative = any(leaves(x.atom)[0] in ("∇", "∂") for x in factors(part))
            whole = term if whole is None else self.algebra.added(whole, term)
        assert whole is not None
        return whole

    def _brackets(self, *listed: Node) -> Shaped:
        """A list in brackets is a vector, which some mean as a row and some as a column."""
        if len(listed) == 1:
            return self.read(listed[0])
        cells = [self.read(each) for each in listed]
        self.doubt = place(listed[0])  # it may be the arguments of a function
        as_row = self.choose(("list", place(listed[0])), 2)
        return self.algebra.blocks([cells] if as_row else [[x] for x in cells], place(listed[0]))

    def _condition(self, *parts: Node) -> Shaped:
        sides, held = [self.read(each) for each in parts[::2]], Shaped(ONE)
        for (left, right), sign in zip(itertools.pairwise(sides), parts[1::2], strict=True):
            if sign not in functions.INDICATORS:
                raise Unreadable(sign.start_pos, f"{sign} cannot stand in a condition.")
            holds = functions.INDICATORS[sign](left.expr, right.expr)
            shape = self.algebra.broadest(left, right, "compared")
            held = self.algebra.entrywise(held, shape._replace(expr=holds))
        return held

    def _cases(self, *parts: Node) -> Shaped:
        whole = Shaped(as_expr(np.nan))
        for value, *where in reversed([row.children for row in parts]):
            otherwise = "".join(leaves(where[0])) in ("otherwise", "else") if where else False
            if len(where) != 1 or not (otherwise or where[0].data == "condition"):
                raise Unreadable(place(value), "a case needs a value, then &, then its condition.")
            term = self.read(value)
            if not otherwise:
                either = functions.EITHER(self.number(where[0]), term.expr, whole.expr)
                term = self.algebra.broadest(term, whole, "cases")._replace(expr=either)
            whole = term
        return whole

    def _matrix(self, *rows: Node) -> Shaped:
        cells = [[self.read(each) for each in row.children] for row in rows]
        return self.algebra.blocks(cells, place(rows[0]))

    def _inner(self, left: Node, right: Node) -> Shaped:
        return self.algebra.inner(self.read(left), self.read(right))

    def _root(self, inside: Node) -> Shaped:
        if len((term := self.read(inside)).axes) == 1:
            return term.under(raised(0.5))
        return functions.power(term, Shaped(as_expr(0.5)), self.algebra, place(inside))

    def _absolute(self, inside: Node) -> Shaped:
        if len((term := self.read(inside)).axes) == 2:
            words = r"bars around a matrix have several readings. Write \det(A) or \|A\|_F."
            raise Unreadable(place(inside), words)
        if term.axes:  # some mean the norm, which then shows as shapes that do not fit
            self.doubt, self.unsure_of_vectors = place(inside), True
        return term.under(ops.ABS)

    def _norm(self, factor: Factor) -> Shaped:
        below, term = factor.script("_"), self.read(factor.atom.children[0])
        mark, order = (below.text, below.node) if below else ("", None)
        whole = functions.norm(term, mark, lambda: self.read(order), self.algebra, factor.at)
        return self.scripted(whole, [each for each in factor.scripts if each is not below])

    def _fraction(self, factor: Factor, rest: list[Factor]) -> Shaped:
        top, bottom = map(factors, factor.atom.children)
        d = top[0].name
        if d in ("∂", "d") and bottom[0].name == d and bottom[1:] and not self.knows(d):
            return derivatives.partial(self, top, bottom, rest)
        return self.algebra.divided(self.product(top), self.product(bottom), factor.at)

    def scripted(self, term: Shaped, scripts: Sequence[Script]) -> Shaped:
        for script in scripts:
            at, text = place(script.node), script.text
            if text == "+" and (script.kind == "_" or len(term.axes) < 2):
                term = term.under(ops.POSITIVE)
            elif script.kind == "_":
                term = self.entry(term, [script])
            elif text in ("+", "†") and len(term.axes) == 2:
                term = Shaped(functions.PSEUDOINVERSE(term.expr, size=4), term.columns, term.rows)
            elif text.lstrip("-") in _TRANSPOSES and (
                term.axes or not self.knows(text.lstrip("-"))
            ):
                if (
                    text == "′"
                    and len(term.axes) < 2
                    and (not term.axes or {"⊤", "T"} & {*self.scope.bare})
                ):
                    raise Unreadable(
                        at, "is this prime a transpose? If not, give the name a shape."
                    )
                term = term.transposed
                if text[0] == "-":
                    term = functions.power(term, Shaped(-ONE), self.algebra, at)
            elif text in ("*", "+", "-", "†") or (script.in_brackets and term.axes):
                raise Unreadable(
                    at, f"if the superscript {text} is part of a name, give that a shape."
                )
            else:
                term = functions.power(term, self.read(script.node), self.algebra, at)
        return term

    def _name(self, factor: Factor, rest: list[Factor]) -> Shaped:
        name, below = factor.name, factor.script("_")
        if name in sums.SIGNS and (below or name in "∑∏"):
            return sums.over_an_index(self, factor, all_of(rest, factor))
        if name in (*functions.MOMENTS, MEAN_IN_BRACKETS):
            return sums.moment(self, factor, rest)
        if name == "∇" or (name == "∂" and below):
            return derivatives.nabla(self, factor, rest)
        if name == "∂":
            slash = next((k for k, each in enumerate(rest) if each.atom == "/"), None)
            if not slash or [each.name for each in rest[slash + 1 :]][:1] != ["∂"]:
                raise Unreadable(
                    factor.at, "∂ is read only in ∂f/∂w, and not as a subdifferential."
                )
            every = all_of(rest, factor)
            return derivatives.partial(self, [factor, *every[:slash]], every[slash + 1 :], rest)
        key, labels = self.key_of(factor)
        scripts = [each for each in factor.scripts if each not in labels]
        is_call = bool(rest) and rest[0].kind == "brackets"
        if self.parameters_of(key) and is_call:
            return derivatives.call(self, factor, key, labels, scripts, rest.pop(0))
        if key == "σ" and self.knows(key) and is_call and not scripts:
            raise Unreadable(factor.at, r"σ has a shape. Write σ \cdot (…), or sigmoid(…).")
        function = factor.key([below] if below else [])
        if function in functions.NAMES and (is_call or name.isascii()) and not self.knows(function):
            return self._built_in(factor, function, rest)
        if self.knows(key):
            return self.scripted(*self.symbol(factor, key, labels))
        if name in (ONES, "I") and (condition := _condition_of(factor, rest)):
            return self.read(condition)
        if name == "e" and (above := factor.script("^")) and not below:
            return self.scripted(self._function("exp", [above.node], factor.at), scripts[1:])
        return self.scripted(*self.symbol(factor, key, labels))

    def _built_in(self, factor: Factor, name: str, rest: list[Factor]) -> Shaped:
        scripts = [each for each in factor.scripts if each.kind == "^"]
        if not rest or rest[0].kind == "TIMES" or any(x.text == "-1" for x in scripts):
            raise Unreadable(factor.at, f"it is not clear what {name} is applied to.")
        if rest[0].kind == "brackets":
            if name in ("log", "ln") and rest[0].scripts:
                raise Unreadable(
                    rest[0].at, "is the power inside the log or outside? Put brackets."
                )
            if [each.text for each in scripts] == ["′"]:
                return derivatives.call(self, factor, name, (), scripts, rest.pop(0))
            called = rest.pop(0)
            term = self._function(name, items(called.atom), factor.at)
            return self.scripted(term, [*scripts, *called.scripts])
        if name == "log" and rest[0].kind == "absolute" and not rest[0].scripts:
            inside = self.read(rest[0].atom.children[0])
            if len(inside.axes) == 2:  # log |Σ| can only be that of the determinant
                rest.pop(0)
                return functions.applied("det", [inside], self.algebra, factor.at).under(ops.LOG)
        argument = self.factor(rest.pop(0), rest)
        if rest and rest[0].kind != "TIMES" and rest[0].name not in {*functions.NAMES, "∑"}:
            if name not in ("tr", "Tr", "trace"):
                raise Unreadable(
                    factor.at, f"it is not clear how far {name} reaches. Put brackets."
                )
            argument = self.algebra.product([argument, self.product(all_of(rest, factor))])
        return self.scripted(functions.applied(name, [argument], self.algebra, factor.at), scripts)

    def _function(self, name: str, args: Sequence[Node], at: int) -> Shaped:
        term = functions.applied(name, [self.read(each) for each in args], self.algebra, at)
        self.entrywise |= len(term.axes) == 1
        self.used.add(name)
        return term


def _ones(factor: Factor) -> Factor:
    return factor._replace(atom=Token("NAME", ONES, factor.at))


def _condition_of(factor: Factor, rest: list[Factor]) -> Node:
    """Of an indicator, as 1[x > 0] or 1_{x > 0}."""
    below = factor.script("_")
    inside = lone(below.node) if below else rest[0] if rest and not rest[0].scripts else None
    if inside and inside.kind in ("braces", "brackets") and len(inside.atom.children) == 1:
        inside = lone(inside.atom.children[0])
    if not inside or inside.kind != "condition":
        return None
    del rest[: not below]
    return inside.atom
