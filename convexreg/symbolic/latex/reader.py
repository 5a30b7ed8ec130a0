"""The tree that a side of a relation stands for. What has two readings is refused."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from lark import Token

from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import ONE, ZERO, Expr, as_expr, nodes, raised
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import UNIT, Shaped
from convexreg.symbolic.latex.names import Index, Names
from convexreg.symbolic.latex.spellings import MEAN_IN_BRACKETS, ONES
from convexreg.symbolic.latex.syntax import (
    Factor,
    Node,
    Script,
    factors,
    items,
    leaves,
    lone,
    place,
)
from convexreg.symbolic.latex.tokens import Unreadable

MOST_FACTORS = 5_000  # in one relation, with its definitions written out
_OVER_AN_INDEX = {"∑": "Σ", "∏": "Π", "max": "max", "min": "min"}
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
            return self._partial(top, bottom, rest)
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
        if name in _OVER_AN_INDEX and (below or name in "∑∏"):
            return self._over_an_index(factor, _all_of(rest, factor))
        if name in (*functions.MOMENTS, MEAN_IN_BRACKETS):
            return self._moment(factor, rest)
        if name == "∇" or (name == "∂" and below):
            return self._nabla(factor, rest)
        if name == "∂":
            slash = next((k for k, each in enumerate(rest) if each.atom == "/"), None)
            if not slash or [each.name for each in rest[slash + 1 :]][:1] != ["∂"]:
                raise Unreadable(
                    factor.at, "∂ is read only in ∂f/∂w, and not as a subdifferential."
                )
            every = _all_of(rest, factor)
            return self._partial([factor, *every[:slash]], every[slash + 1 :], rest)
        key, labels = self.key_of(factor)
        scripts = [each for each in factor.scripts if each not in labels]
        is_call = bool(rest) and rest[0].kind == "brackets"
        if self.parameters_of(key) and is_call:
            return self._call(factor, key, labels, scripts, rest.pop(0))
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
                return self._call(factor, name, (), scripts, rest.pop(0))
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
            argument = self.algebra.product([argument, self.product(_all_of(rest, factor))])
        return self.scripted(functions.applied(name, [argument], self.algebra, factor.at), scripts)

    def _function(self, name: str, args: Sequence[Node], at: int) -> Shaped:
        term = functions.applied(name, [self.read(each) for each in args], self.algebra, at)
        self.entrywise |= len(term.axes) == 1
        self.used.add(name)
        return term

    def _call(
        self, factor: Factor, key: str, labels: Sequence[Script], scripts: list, called: Factor
    ) -> Shaped:
        """Of a function that the text has defined, or of the derivative f′."""
        args = [self.read(each) for each in items(called.atom)]
        order = sum(each.text.count("′") for each in scripts)
        if order and (len(args) > 1 or args[0].axes):
            raise Unreadable(factor.at, "a prime is read only on a function of one number.")
        term = self._derived(factor, key, args, 0, order)
        name = factor.written(labels) + Formula("′" * order, "'" * order)
        term = _with_arguments(name, term, args)
        return self.scripted(term, [*(x for x in scripts if "′" not in x.text), *called.scripts])

    def _derived(self, factor: Factor, key: str, args: list[Shaped], k: int, order: int) -> Shaped:
        """A function's derivative of this order, by its argument k."""
        if order:
            variable = self.variable(Formula("t", "t"), args[k])
            inner = self._derived(factor, key, [*args[:k], variable, *args[k + 1 :]], k, order - 1)
            return self._slope(inner, variable, args[k], factor.at)
        if not (parameters := self.parameters_of(key)):
            return functions.applied(key, args, self.algebra, factor.at)
        if len(args) != len(parameters):
            raise Unreadable(factor.at, f"{key} was defined with {len(parameters)} arguments.")
        given = dict(zip(parameters, args, strict=True))
        for name in given.keys() & self.scope.symbols.keys():
            if given[name].expr == ZERO:  # the 0 of J(0) has the shape of w
                given[name] = self.algebra.whole(self.scope.symbols[name]._replace(expr=ZERO))
        with self.meaning(given):
            return self.expansion(key)

    def _nabla(self, factor: Factor, rest: list[Factor]) -> Shaped:
        below, above = factor.script("_"), factor.script("^")
        if (above and above.text != "2") or not rest:
            raise Unreadable(factor.at, r"write a derivative as \nabla_w f or \nabla_w^2 f.")
        order, variables = 1 + bool(above), factors(below.node) if below else []
        key, labels = self.key_of(rest[0])
        parameters = self.parameters_of(key)
        if len(variables) == 1 or not parameters:
            if not variables:
                raise Unreadable(factor.at, r"say what the derivative is by, as in \nabla_w.")
            if not self._is_at_a_point(variables[0], parameters, rest):
                return self._by(variables * (order if len(variables) == 1 else 1), rest, factor)
        if not variables and len(parameters) > 1:
            raise Unreadable(factor.at, r"say which argument the derivative is by, as in \nabla_w.")
        head = rest.pop(0)
        called = rest.pop(0) if rest and rest[0].kind == "brackets" else None
        args = (
            [self.read(x) for x in items(called.atom)] if called else self.own(parameters, head.at)
        )
        if variables and order == 1:
            _refuse_more(rest, called.scripts if called else head.scripts)
        k = parameters.index(self.key_of(variables[0])[0]) if variables else 0
        sign = Formula("∇" + "²" * (order - 1), r"\nabla" + "^2" * (order - 1))
        sign += (
            Formula("_@ ", "_{@} ").of(variables[0].written()) if variables else Formula("", " ")
        )
        if len(args) != len(parameters):
            raise Unreadable(head.at, f"{key} was defined with {len(parameters)} arguments.")
        term = _with_arguments(
            sign + head.written(labels), self._derived(head, key, args, k, order), args
        )
        return self.scripted(term, called.scripts if called else head.scripts[len(labels) :])

    def _is_at_a_point(self, variable: Factor, parameters: Sequence[str], rest: list) -> bool:
        """Whether it is as ∇_w J(v), the gradient of J at v."""
        key, labels = self.key_of(variable)
        if key not in parameters or len(labels) < len(variable.scripts) or not rest[1:]:
            return False
        args = items(rest[1].atom)
        if rest[1].kind != "brackets" or len(args) != len(parameters):
            return False
        argument = args[parameters.index(key)]
        if not lone(argument) and variable.name in leaves(argument):
            raise Unreadable(rest[1].at, "is this the gradient of the whole, or at that point?")
        return True

    def _partial(self, top: list[Factor], bottom: list[Factor], rest: list[Factor]) -> Shaped:
        d, variables = top[0], []
        if [each.name for each in bottom[::2]] != [d.name] * len(bottom[1::2]):
            raise Unreadable(d.at, "write a derivative as ∂f/∂w, with ∂ before each variable.")
        for each in bottom[1::2]:
            plain = tuple(x for x in each.scripts if x.may_be_label and x.text != "′")
            twice = any(x.kind == "^" and x.text == "2" for x in each.scripts)
            variables += [each._replace(scripts=plain)] * (1 + twice)
        if "".join(each.text for each in d.scripts) != ("2" if variables[1:] else ""):
            raise Unreadable(d.at, "the order of the derivative differs above and below.")
        term = self._by(variables, top[1:] or rest, d, whole=bool(top[1:]))
        return term._replace(either_way=len(term.axes) == 1)

    def _by(
        self, variables: list[Factor], rest: list[Factor], sign: Factor, whole: bool = False
    ) -> Shaped:
        """The derivative of all the rest, or only of a defined function at its front."""
        if len(variables) > 2:
            raise Unreadable(sign.at, "derivatives past the second are not read.")
        length, scripts = len(rest), ()
        if rest and not whole and self.parameters_of(self.key_of(rest[0])[0]):
            length = 1 + (rest[1:] != [] and rest[1].kind == "brackets")
            if length == 2:
                rest[1], scripts = rest[1]._replace(scripts=()), rest[1].scripts
        operand = _all_of(rest[:length], sign)
        del rest[:length]
        if len(variables) == 1:
            _refuse_more(rest, scripts)

        def by(variables: list[Factor]) -> Shaped:
            if not variables:
                return self.product(operand)
            variable, *others = variables
            key, labels = self.key_of(variable)
            key = key if self.knows(key) else key.swapcase()
            if not variable.name or not self.knows(key):
                raise self.unknown(variable)
            point = self.value_of(variable, key, labels)
            moving = self.variable(variable.written(labels), point)
            with self.meaning({key: moving}):
                body = by(others)
            indices = [each for each in variable.scripts if each not in labels]
            slope = self._slope(body, moving, point, sign.at, of_entry=bool(indices))
            if indices and body.axes:
                return self.entry(slope, indices, axis=0)
            return self.entry(slope, indices) if indices else slope

        return self.scripted(by(variables), scripts)

    def _slope(
        self, body: Shaped, variable: Shaped, point: Shaped, at: int, of_entry: bool = False
    ) -> Shaped:
        both = body.axes and point.axes
        shape = Shaped(ZERO, point.axes[0], body.axes[0]) if both else body if body.axes else point
        square = both and not of_entry
        if len(body.axes + point.axes) > 2 or (square and not self.algebra.same(*shape.axes)):
            words = "books lay out this derivative in different ways. Write it entry by entry."
            raise Unreadable(at, words)
        self.stationary |= any(point.expr == each.expr for each in self.scope.symbols.values())
        op = calculus.derivative(variable.expr)  # type: ignore[arg-type]
        slope = op(body.expr, point.expr, calculus.STEP, size=shape.size)
        term = Shaped(slope, shape.rows, shape.columns)
        return term.under(functions.SYMMETRIC) if square else term

    def _moment(self, factor: Factor, rest: list[Factor]) -> Shaped:
        """An expectation, a variance or a covariance, over all the random symbols."""
        if not self.scope.random:
            raise Unreadable(factor.at, 'say which symbols are random, as in random=["epsilon"].')
        if factor.scripts or not rest:
            raise Unreadable(factor.at, r"write it as \mathbb{E}[…] or \mathrm{Var}(…).")
        inside, is_mean = rest.pop(0), factor.name[0] == "𝔼"
        if inside.kind != "brackets":
            listed, scripts = [[inside]], inside.scripts[:0]
        else:
            listed, scripts = [factors(each) for each in items(inside.atom)], inside.scripts
        reaches = factor.name == "𝔼" and (scripts or (rest and inside.kind != "brackets"))
        if reaches or len(listed) > 1 + (factor.name.lower() == "cov"):
            raise Unreadable(factor.at, "it is not clear what this is of. Put square brackets.")
        args = [self.product(each) for each in listed]
        whole = args[0]
        if not is_mean:
            first, last = (
                self.algebra.added(x, self._mean(x).scaled(-ONE)) for x in args[:1] + args[-1:]
            )
            whole = self.algebra.product([first, last.transposed])
        word = "E" if is_mean else factor.name
        slots = ", ".join(f"@{k + 1}" for k in range(len(args)))
        name = Formula(word, rf"\mathrm{{{word}}}") + f"[{slots}]"
        return self.scripted(
            functions.named(name, self._mean(whole), *(x.expr for x in args)), scripts
        )

    def _mean(self, term: Shaped) -> Shaped:
        for key, moments in self.scope.random.items():
            if (symbol := self.scope.symbols[key]).expr in nodes(term.expr):
                deviation, *mean = (x.expr for x in self.own(moments, 0))
                zero = self.algebra.whole(symbol._replace(expr=ZERO)).expr
                term = term.under(calculus.expectation(symbol.expr), *mean or [zero], deviation)
        return term

    def _over_an_index(self, factor: Factor, body: list[Factor]) -> Shaped:
        sign, below, above = _OVER_AN_INDEX[factor.name], factor.script("_"), factor.script("^")
        letters, first, conditions = [], None, []
        for each in items(below.node) if below else ():
            if getattr(each, "data", "") != "condition":
                letters += factors(each)
            elif each.children[1] == "=" and len(each.children) == 3:
                letters, first = letters + factors(each.children[0]), self.number(each.children[2])
            elif each.children[1::2] == ["≤", "≤"]:
                low, letter, high = each.children[::2]
                letters, first, above = (
                    letters + factors(letter),
                    self.number(low),
                    Script("^", high),
                )
            elif (
                each.children[1] == "∈"
                and (n := lone(each.children[2]))
                and len(items(n.atom)) == 1
                and n.kind == "brackets"
            ):
                letters, above = letters + factors(each.children[0]), Script("^", items(n.atom)[0])
            elif sign == "Σ" and each.children[1] in "≠<>≤≥":
                conditions.append(each)
            else:
                raise Unreadable(place(each), "these limits cannot be read.")
        if conditions and not letters:
            letters = list(self._new_letters(conditions[0]))
        for each in letters:
            if (
                len(each.name) != 1
                or each.scripts
                or each.accents
                or each.name in self.scope.symbols
            ):
                words = f"{factor.name} is read only over an index, such as i. To check a minimizer"
                raise Unreadable(each.at, words + ", write that the gradient is 0 there.")
        indices = {each.name: self.index(each.name, each.at) for each in letters}
        free = set(self.free)
        with self.indexed(indices):
            term = self.product(body)
            for each in conditions:
                term = term.scaled(self.number(each))
        if not indices:  # as in Σ|βⱼ|
            indices = {name: self.free.pop(name) for name in sorted(self.free.keys() - free)}
            self.free_here -= set(indices)
            if len(indices) != 1:
                raise Unreadable(factor.at, r"say which index this runs over, as in \sum_i.")
        self.bound_here |= set(indices)
        for index in reversed(indices.values()):
            term = self._run_through(sign, index, term, first, above)
        return term

    def _new_letters(self, condition: Node) -> Iterator[Factor]:
        """Σ_{k≠j} runs over k, and over j too unless j is in use."""
        letters = [x for side in condition.children[::2] if (x := lone(side)) and x.name]
        in_use = {*self.indices, *self.free, *self.scope.dimensions}
        return (x for k, x in enumerate(letters) if x.name not in in_use or (not k and not in_use))

    def _run_through(
        self, sign: str, index: Index, term: Shaped, first: Expr | None, above: Script | None
    ) -> Shaped:
        limit = lone(above.node) if above else None
        alone = self.algebra.resolved(index.dimension) == index.dimension  # no entry has it
        names = [] if not limit or limit.scripts else [limit.name, limit.name.swapcase()]
        if name := next((x for x in names if x in self.scope.dimensions), None):
            self.runs_to(index, (name,), f"the sum runs to {name}")
            last = self.scope.dimensions[name].expr
        else:
            last = self.number(above.node) if above else index.last
            if above and alone:  # its own dimension is then of no use
                self.algebra.same(index.dimension, ("1", "1"))
        partial = first not in (None, ONE) or (above is not None and name is None)
        op = calculus.over_index(sign, index.expr, partial or alone)  # type: ignore[arg-type]
        return term.under(op, ONE if first is None else first, last)


def _all_of(rest: list[Factor], sign: Factor) -> list[Factor]:
    if not rest:
        raise Unreadable(sign.at, f"{sign.name} needs a formula after it.")
    taken, rest[:] = rest[:], []
    return taken


def _refuse_more(rest: Sequence[Factor], scripts: Sequence[Script]) -> None:
    """∇_w f(w)ᵀv is plain, but ∇_w f(w) g(w) and ∇_w f(w)² may be of the whole or of f alone."""
    unclear = rest and not scripts and rest[0].kind != "TIMES" and rest[0].name != "∇"
    if unclear or any(each.text.isdigit() for each in scripts):
        at = rest[0].at if unclear else place(scripts[0].node)
        raise Unreadable(at, "is this under the derivative? Put brackets.")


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


def _with_arguments(name: Formula, term: Shaped, args: Sequence[Shaped]) -> Shaped:
    slots = ", ".join(f"@{k + 1}" for k in range(len(args)))
    return functions.named(name + f"({slots})", term, *(each.expr for each in args))
