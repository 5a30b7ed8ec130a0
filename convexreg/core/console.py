"""Text that `print` can write, also where the output's encoding has no Greek."""

import re
import sys
import unicodedata

_SYMBOLS = {
    **dict(zip("−–·×∘′ᵀ", "--***''", strict=True)),
    "‖": "||",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "ℒ": "Lagrangian",
    "≈": "~",
    "±": "+/-",
    "↦": "->",
    "→": "->",
    "←": "<-",
    "…": "...",
    "½": "(1/2)",
    "∞": "inf",
    "√": "sqrt",
    "∈": "in",
    "∂": "d",
    "∇": "grad",
    "Σ": "sum",
    "λ": "lambda",  # Unicode spells it "lamda"
    "ŷ": "yhat",
}
_SCRIPTS = {"_": "₀₁₂₃₄₅₆₇₈₉₊₋₍₎ᵢⱼₖₗₘ", "^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵏᵐ"}
_PIECE = re.compile("|".join(f"[{letters}]+" for letters in _SCRIPTS.values()) + r"|[^\x00-\x7f]")


def printable(text: str) -> str:
    """The text itself if `sys.stdout` can encode it, and otherwise with ‖w‖₁ spelled ||w||_1."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        # What is left is the user's own text, such as the name of a column.
        return _PIECE.sub(_set_apart, text).encode(encoding, "backslashreplace").decode(encoding)
    return text


def _set_apart(match: re.Match[str]) -> str:
    """Spaces keep a spelled symbol from running into its neighbour, as in 2λw."""
    word = _spelled(match[0])
    if word == match[0]:
        return word
    before = match.string[match.start() - 1 : match.start()]
    after = _spelled(match.string[match.end() : match.end() + 1])[:1]
    left = before.isascii() and before.isalnum() and word[0].isalnum()
    right = word[-1].isalnum() and after.isalnum()
    return " " * left + word + " " * right


def _spelled(piece: str) -> str:
    if piece.isascii():
        return piece
    for mark, letters in _SCRIPTS.items():
        if piece[0] in letters:
            plain = unicodedata.normalize("NFKC", piece).replace("−", "-")
            bare = len(plain) == 1 or plain.isalnum() or plain.startswith("(")
            return mark + (plain if bare else f"({plain})")
    if piece in _SYMBOLS:
        return _SYMBOLS[piece]
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(piece, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    return piece
