"""The usual ways to type each thing, as macros that lead to one of them."""

import string
import unicodedata

_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def _command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


GREEK = {_command(letter): letter for letter in _LETTERS}
GREEK |= {f"var{name}": GREEK[name] for name in ("epsilon", "theta", "phi", "rho")} | {"ell": "ℓ"}
ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
ONES = "𝟏"
MOMENTS = {"E": "𝔼", "V": "Var"}  # what these letters are in \mathbb
MEAN_IN_BRACKETS = "𝔼["  # E[x]² is the square of a mean, but E(x)² may be the mean of a square


def _commands(names: str) -> list[str]:
    return ["\\" + name for name in names.split()]


FONTS = _commands("mathbf boldsymbol bm pmb mathbb mathbbm mathds mathcal mathscr vec")
UPRIGHT = _commands("mathrm mathsf mathit operatorname mathop")
TEXT = _commands("text textrm textit textbf textsf textnormal mbox emph")
SIZES = [r"\left", r"\right", r"\middle"]
SIZES += [rf"\{big}{side}" for big in ("big", "Big", "bigg", "Bigg") for side in ("", *"lrm")]

_MEANS = {
    "": r"\, \; \: \! \> ~ \displaystyle \textstyle \limits \nolimits \nonumber \notag \bf \rm \it"
    r" \sf \cal \qedhere \allowbreak \thinspace \enspace",
    "≤": r"\le \leq \leqslant <= ⩽",
    "≥": r"\ge \geq \geqslant >= ⩾",
    "≠": r"\ne \neq",
    "⪯": r"\preceq",
    "⪰": r"\succeq",
    "<": r"\lt",
    ">": r"\gt",
    "=": r"\equiv == ≡",
    "≔": r":= \coloneqq \triangleq \defeq ≜",
    "≈": r"\approx \simeq",
    "∝": r"\propto",
    "⇒": r"\Rightarrow \implies \Longrightarrow \therefore => ⟹",
    "⇔": r"\Leftrightarrow \iff \Longleftrightarrow <=> ⟺",
    "-": "− –",
    "·": r"\cdot \cdotp ⋅",
    "×": r"\times",
    "∘": r"\circ \odot ⊙",
    "*": r"\ast \star ∗",
    "′": r"\prime",
    "^′": "' ’",
    "⊤": r"\top \intercal",
    "†": r"\dagger",
    "∞": r"\infty",
    "∇": r"\nabla",
    "∂": r"\partial",
    "∑": r"\sum",
    "∏": r"\prod",
    "…": r"\dots \ldots \cdots",
    "∀": r"\forall",
    "∈": r"\in",
    "ε": "ϵ",
    "φ": "ϕ",
    "|": r"\vert \mid",
    "‖": r"\| \Vert \parallel ∥",
    "[": r"\lbrack",
    "]": r"\rbrack",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\langle": "⟨",
    r"\rangle": "⟩",
    r"\quad": r"\qquad",
    r"\frac": r"\tfrac \dfrac \cfrac \nicefrac",
    r"\frac12": "½",
    r"\hat": r"\widehat",
    r"\bar": r"\overline",
    r"\tilde": r"\widetilde",
    r"\lVert #1 \rVert": r"\norm",
    r"\lvert #1 \rvert": r"\abs",
    "#1": r"\boxed \lefteqn \ensuremath \mathord \mathrel \mathbin \smash",
    "#2": r"\overset \stackrel \underset \textcolor",
}
# Each with its number of arguments. A document's own macros come before these.
MACROS = {
    spelling: (int(means[means.index("#") + 1]) if "#" in means else 0, means)
    for means, spellings in _MEANS.items()
    for spelling in spellings.split()
}
MACROS |= {"\\" + name: (0, letter) for name, letter in GREEK.items()}
MACROS |= {"\\" + space: (0, "") for space in string.whitespace}
MACROS |= dict.fromkeys(_commands("label tag color hspace phantom hphantom vphantom"), (1, ""))
MACROS |= dict.fromkeys([r"\intertext", r"\shortintertext"], (1, r"\\"))
