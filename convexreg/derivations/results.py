"""What `derive` returns, with the sentence that explains its signs.

It is text in a terminal, and LaTeX in a notebook or a paper.
"""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import cvxpy as cp

from convexreg.core.arrays import Array
from convexreg.core.console import printable
from convexreg.core.formula import Formula
from convexreg.symbolic.layout import NO_BREAK, Display, prose
from convexreg.symbolic.writing import joined

WIDTH = 100
# Each has a heading, and under it formulas that stand alone and sentences.
Section = tuple[str, Sequence[Formula]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Document:
    """`constants` holds each vector or matrix that the formulas name, other than the data."""

    constants: dict[str, Any]
    _notes: Sequence[Formula]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note.text.replace(NO_BREAK, " ") for note in self._notes)

    def sections(self) -> list[Section]:
        raise NotImplementedError

    @property
    def latex(self) -> str:
        """Paragraphs to paste into a paper. They need the package amsmath."""
        paragraphs = (
            f"\\paragraph{{{title}.}}\n" + "\n".join(map(_as_latex, parts))
            for title, parts in self._filled()
        )
        return "\n\n".join(paragraphs)

    def __repr__(self) -> str:
        blocks = ("\n".join([title, *map(_as_text, parts)]) for title, parts in self._filled())
        return "\n\n".join(blocks)

    def _repr_latex_(self) -> str:
        return "\n\n".join(
            rf"$\textbf{{{title}}}$" + "\n\n" + "\n".join(map(_as_latex, parts))
            for title, parts in self._filled()
        )

    def _repr_html_(self) -> str:
        """The notebook typesets what stands between \\[ and \\], or between \\( and \\)."""
        return "\n".join(
            f"<h4>{title}</h4>\n<p>{html.escape(' '.join(map(_as_latex, parts)))}</p>"
            for title, parts in self._filled()
        )

    def _filled(self) -> list[Section]:
        return [(title, parts) for title, parts in self.sections() if parts]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DualDerivation(Document):
    """The steps from a problem to its dual.

    primal, lagrangian, dual: the problem, its Lagrangian and its dual, as formulas.
    kkt, recovery: the optimality conditions, and how to get the fit from a solution of the dual.
    constants: each vector or matrix that the formulas name, other than the data.
    latex: the whole derivation, to paste into a document that loads amsmath.
    """

    primal: Display
    lagrangian: Display
    kkt: Display
    dual: Display
    recovery: Display
    _steps: Sequence[Formula]
    _equivalence: Sequence[Formula] = ()
    _headings: ClassVar[tuple[str, str]]

    def sections(self) -> list[Section]:
        return [
            ("Primal", [self.primal]),
            ("Lagrangian", [self.lagrangian]),
            (self._headings[0], self._steps),
            ("The constraint as a penalty", self._equivalence),
            ("Dual", [self.dual]),
            ("KKT conditions", [self.kkt]),
            (self._headings[1], [self.recovery]),
            ("Notes", self._notes),
        ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelDerivation(DualDerivation):
    """What `derive` returns for a model. Its fields are those of `DualDerivation`."""

    _headings = "Minimizing the Lagrangian", "The fit, from a solution of the dual"
    _on_data: Callable[..., tuple[cp.Problem, Callable[[], Array]]]

    def dual_problem(
        self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
    ) -> tuple[cp.Problem, Callable[[], Array]]:
        """The dual on this data, unsolved, and `recover`.

        Once the problem is solved, `recover()` gives w, or with a kernel one β for each row.
        """
        return self._on_data(X, y, sample_weight, offset)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProblemDerivation(DualDerivation):
    """What `derive` returns for a CVXPY problem. Its fields are those of `DualDerivation`."""

    _headings = "The dual function", "The variables, from a solution of the dual"
    _build: Callable[[], cp.Problem]

    def dual_problem(self) -> cp.Problem:
        """The dual, unsolved, with the values that the parameters have now."""
        return self._build()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FunctionDerivation(Document):
    """What `derive` returns for a penalty or a loss.

    function, subdifferential, prox, conjugate: its formulas. One that is not known is None.
    notes: why a formula is missing, and anything else that you should know.
    constants, latex: as in `DualDerivation`.
    """

    function: Display
    subdifferential: Display | None
    prox: Display | None
    conjugate: Display | None

    def sections(self) -> list[Section]:
        formulas = {
            "Function": self.function,
            "Subdifferential": self.subdifferential,
            "Prox": self.prox,
            "Conjugate": self.conjugate,
        }
        found: list[Section] = [(title, [each]) for title, each in formulas.items() if each]
        return [*found, ("Notes", self._notes)]


def _as_latex(part: Formula) -> str:
    return f"\\[\n{part.latex}\n\\]" if isinstance(part, Display) else part.latex


def _as_text(part: Formula) -> str:
    indent = " " * (8 if isinstance(part, Display) else 4)
    wrapper = textwrap.TextWrapper(WIDTH, "  ", indent, break_on_hyphens=False)
    lines = printable(part.text.replace(NO_BREAK, "\0")).splitlines()
    return "\n".join(map(wrapper.fill, lines)).replace("\0", " ")


def _said(sentence: str, *parts: str) -> Formula:
    """The parts are the text and the LaTeX of each formula in turn."""
    return prose(sentence, *map(Formula, parts[::2], parts[1::2]))


def _word(name: str) -> tuple[str, str]:
    return name, rf"\operatorname{{{name}}}"


_CLIP = r"\operatorname{clip}(v, a, b) = \min(\max(v, a), b)"
# Each is said where its pattern occurs in the text of a formula.
_OF_DATA = {
    "xᵢ": _said("@ is a row of @", "xᵢ", "x_i", "X", "X"),
    "xⱼ": _said("@ is a column of @", "xⱼ", "x_j", "X", "X"),
    "φᵢ": _said("@ is a row of @", "φᵢ", r"\phi_i", "Φ", r"\Phi"),
    "X_[a-z]": _said("@ holds the columns of one group", "X_g", "X_g"),
    "(?<![a-zI])n(?![a-z])": _said("@ counts the rows, each by its weight if it has one", "n", "n"),
}
_COMMON = {
    "1ᵀ": _said("@ is a vector of ones", "1", r"\mathbf{1}"),
    "∘": _said("@ multiplies entry by entry", "∘", r"\circ"),
    r"₊|S\(.*, ": _said("@", "(v)₊ = max(v, 0)", r"(v)_+ = \max(v, 0)"),
    r"S\(.*, ": _said(
        "@ is the soft threshold",
        *("S(v, c) = sign(v)(|v| − c)₊", r"S(v, c) = \operatorname{sign}(v)(|v| - c)_+"),
    ),
    r"clip\(": _said("@", "clip(v, a, b) = min(max(v, a), b)", _CLIP),
    r"project\(": _said("@ gives the nearest point that meets the bound", *_word("project")),
    r"\bsort\(": _said("@ puts the largest entry first", *_word("sort")),
    r"isotonic\(": _said(
        "@ gives the nearest vector whose entries never rise (isotonic regression)",
        *_word("isotonic"),
    ),
    r"unsort\(": _said("@ puts each entry back where it was before the sort", *_word("unsort")),
    r"(?<!Σ)[ᵢⱼₖ)] log": _said("@", "0 log 0 = 0", r"0 \log 0 = 0"),
}
_OF_VECTORS = {
    "⪰": _said(
        "@ says that @ is positive semidefinite, where @ is square and has the entries of @",
        *("v ⪰ 0", r"v \succeq 0", "V + Vᵀ", r"V + V^\top", "V", "V", "v", "v"),
    ),
}
OF_MODELS = _OF_DATA | _COMMON | _OF_VECTORS
OF_PROBLEMS = _COMMON | {
    "⪰": _said(
        "@ says that @ is positive semidefinite", "M ⪰ 0", r"M \succeq 0", "M + Mᵀ", r"M + M^\top"
    ),
    r"pad\(": _said(
        "@ has the entries given at that place, and 0 elsewhere", "pad", r"\operatorname{pad}"
    ),
    r"\^½": _said("@ is the symmetric square root", "^½", "{}^{1/2}"),
}
OF_MATRICES = OF_PROBLEMS | {
    r"‖([₁∞]|_\d)": _said(
        "a norm such as @ or @ takes a matrix's entries as one vector",
        *("‖·‖₁", r"\|\cdot\|_1", "‖·‖∞", r"\|\cdot\|_\infty"),
    ),
}


def explained(
    legend: Sequence[Formula],
    shown: Sequence[Formula] = (),
    known: Mapping[str, Formula] = OF_MODELS,
) -> list[Formula]:
    """The legend and the signs in what is shown, as one sentence or none."""
    text = "\n".join(each.text for each in shown)
    signs = (said for pattern, said in known.items() if re.search(pattern, text))
    entries = list(dict.fromkeys([*legend, *signs]))
    return [prose("Here ") + joined(entries, Formula("; ", "; ")) + "."] if entries else []
