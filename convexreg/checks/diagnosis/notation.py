"""Says what each symbol in a verdict's formulas stands for, so that they can be typed in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from convexreg.symbolic.expressions import Expr, Symbol, name_of, nodes
from convexreg.symbolic.rewriting import named_numbers

# Each has an @ for the symbol. The arguments of the user's own function need no words.
_SYMBOLS = {
    **dict.fromkeys("Xywbvtz1", ""),
    "n": "n is the number of rows",
    "p": "p is the number of columns",
    **dict.fromkeys(["I", "Iₙ"], "@ is the identity matrix"),
    "K": "K is the kernel matrix, or XXᵀ",
    "c": "@ holds the weights in the penalty",
    "a": "@ is the penalty's centre",
    "h": "@ is the slope of the penalty's linear part",
    "γ": "@ holds the weights, from the largest down",
    **dict.fromkeys("DΓ", "@ is the matrix in the penalty"),
    "G": "G lays the groups end to end",
    **{side: f"@ is the {side}er bound on w" for side in ("low", "high")},
    "‖xⱼ‖²": "@ is the squared length of column j",
    "f′": "@ is the slope of the function in the penalty",
    "loss′": "@ is the slope of each row's loss",
    "∇penalty": "@ is the slope of the penalty term",
    "prox": "@(v, t) is the true prox of that term",
    "fuse": "@(v, t) is the prox of the term with the matrix",
    "P*": "P* is the true conjugate",
}
# Each is said where its pattern occurs.
_SIGNS = {
    "∘": "∘ multiplies entry by entry",
    "₊": "(x)₊ = max(x, 0)",
    r" > 0\]": "[x > 0] is 1 where x > 0 and else 0",
    "Σ[^ᵢⱼₖₘ_]": "Σ adds up the entries",
    r"σ\(": "σ(x) = 1/(1 + exp(−x))",
    r"clip\(": "clip(x, a, b) = min(max(x, a), b)",
    r"project\(": "project gives the nearest point that meets the bound",
    r"\bsort\(": "sort puts the largest entry first",
    r"unsort\(": "unsort puts each entry back where it was",
    r"isotonic\(": "isotonic gives the nearest vector whose entries never rise",
    r"pool\(": "pool averages entries until they fall with the rank of |v|",
    r"diff\(": "diff takes the differences of neighbouring entries",
    r"huber\(": "huber(x; δ) is x²/2 up to |x| = δ, and δ|x| − δ²/2 beyond",
    r"berhu\(": "berhu(x; k) is |x| up to |x| = k, and (x² + k²)/(2k) beyond",
    r"(only|without)_(first|last)\(": "the entries that are left out count as 0",
    "_g": "_g takes the entries or columns of group g, for each group",
    "xⱼᵀ": "xⱼ is column j of X",
}


def definitions(trees: Iterable[Expr], text: str, meanings: Mapping[str, str]) -> str:
    """`text` is the trees as printed. `meanings` are for names that mean more, or else, here."""
    symbols = [(*nodes(tree), *named_numbers(tree)) for tree in trees]
    numbers = {name_of(each) for tree in trees for each in named_numbers(tree)}
    names = (x.name.text for each in symbols for x in each if isinstance(x, Symbol))
    said, own = [], []
    for name in dict.fromkeys([*names, *sorted(numbers)]):
        known = meanings.get(name, _SYMBOLS.get(name, _SYMBOLS.get(name.rstrip("′"))))
        if known is not None and not (name in numbers and name in "cahγ" and name not in meanings):
            said.append(known.replace("@", name))
        elif " " not in name and f"{name} ←" not in text:  # else it speaks for itself
            own.append(name)
    said += [f"{', '.join(own)} as in the model"] * bool(own)
    said += [words for pattern, words in _SIGNS.items() if re.search(pattern, text)]
    return "; ".join(dict.fromkeys(filter(None, said)))
