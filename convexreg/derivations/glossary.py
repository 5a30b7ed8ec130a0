"""The sentence that says what each letter and each unusual sign stands for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from convexreg.core.formula import Formula
from convexreg.symbolic.layout import prose
from convexreg.symbolic.writing import joined


def _said(sentence: str, *parts: str) -> Formula:
    """The parts are the text and the LaTeX of each formula in turn."""
    return prose(sentence, *map(Formula, parts[::2], parts[1::2]))


# Each is said where its pattern occurs in the text of a formula.
_SIGNS = {
    "xᵢ": _said("@ is a row of @", "xᵢ", "x_i", "X", "X"),
    "xⱼ": _said("@ is a column of @", "xⱼ", "x_j", "X", "X"),
    "φᵢ": _said("@ is a row of @", "φᵢ", r"\phi_i", "Φ", r"\Phi"),
    "X_[a-z]": _said("@ holds the columns of one group", "X_g", "X_g"),
    "(?<![a-zI])n(?![a-z])": _said("@ counts the rows, each by its weight if it has one", "n", "n"),
    "1ᵀ": _said("@ is a vector of ones", "1", r"\mathbf{1}"),
    "∘": _said("@ multiplies entry by entry", "∘", r"\circ"),
    r"₊|S\(": _said("@", "(v)₊ = max(v, 0)", r"(v)_+ = \max(v, 0)"),
    r"S\(": _said(
        "@ is the soft threshold",
        *("S(v, c) = sign(v)(|v| − c)₊", r"S(v, c) = \operatorname{sign}(v)(|v| - c)_+"),
    ),
    r"(?<!Σ)[ᵢⱼₖ)] log": _said("@", "0 log 0 = 0", r"0 \log 0 = 0"),
    "⪰": _said(
        "@ says that @ is positive semidefinite, where @ is square and has the entries of @",
        *("v ⪰ 0", r"v \succeq 0", "V + Vᵀ", r"V + V^\top", "V", "V", "v", "v"),
    ),
}


def explained(legend: Sequence[Formula], shown: Sequence[Formula] = ()) -> list[Formula]:
    """The legend and the signs in what is shown, as one sentence or none."""
    text = "\n".join(each.text for each in shown)
    signs = (said for pattern, said in _SIGNS.items() if re.search(pattern, text))
    entries = list(dict.fromkeys([*legend, *signs]))
    return [prose("Here ") + joined(entries, Formula("; ", "; ")) + "."] if entries else []
