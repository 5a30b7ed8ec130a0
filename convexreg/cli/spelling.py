"""The library's messages, with flags in the place of Python's arguments."""

import re

from convexreg.cli.parser import KERNELS, LOSSES, MODEL_FLAGS, MODELS

# The arguments that go by another name on the command line, where two would otherwise share one.
_RENAMED = {
    "intercept": "no_intercept",
    "standardize": "standardize_penalty",
    "sample_weight": "weights",
}
_OTHERS = "loss", "kernel", "method", "methods", "over", "grid", "offset", "unpenalized"
_NAME = "|".join(map(re.escape, [*MODEL_FLAGS, *_RENAMED, *_OTHERS]))
_CHOICES = {model: f"--model {model}" for model in MODELS}
_CHOICES |= {made: f"--loss {name}" for name, made in LOSSES.items()}
_CHOICES |= {made: f"--kernel {name}" for name, made in KERNELS.items()}
_CALL = rf"(?:\b(?:loss|kernel)=)?\b(?:cr\.)?(?:losses\.)?({'|'.join(_CHOICES)})\(([^()]*)\)"
_KEYWORD = rf"(?<![\w-])({_NAME})=(?:'(\w*)'|(\w(?:[\w.+-]*\w)?|-[\d.]*\d|\[[^][]*\]))?"
# A name alone is an argument only where it is the subject, or the object of advice.
_BARE = (
    rf"^(?:{_NAME})(?= must| needs| has)|(?:(?<= and )|(?<= or ))(?:{_NAME})(?= \()|"
    + "|".join(
        rf"(?<={verb} )(?!a )(?:{_NAME})\b(?!=)"
        for verb in ("[Rr]aise", "[Ll]ower", "[Gg]ive", "leave", "needs", "one of", " in")
    )
)
_PYTHON_ONLY = r"\b(?:tol|max_iter|strict=|cr\.\w+)"


def flag_for(name: str) -> str:
    return f"--{_RENAMED.get(name, name).replace('_', '-')}"


def with_flags(message: str) -> str:
    """So `cr.lasso(lam=1.0)` becomes `--model lasso --lam 1.0`."""
    while (called := re.sub(_CALL, _choice, message)) != message:
        message = called
    message = re.sub(_BARE, lambda name: flag_for(name[0]), re.sub(_KEYWORD, _keyword, message))
    if re.search(_PYTHON_ONLY, message):
        message += " (What has no -- in front can be had only from Python.)"
    return message


def _choice(call: re.Match[str]) -> str:
    given = re.sub(r", (?=\w+=|--)", " ", call[2])
    if "Huber" in call[1]:
        given = given.replace("delta=", "huber_delta=")
    return f"{_CHOICES[call[1]]} {given}".strip()


def _keyword(given: re.Match[str]) -> str:
    name, value = flag_for(given[1]), given[2] or given[3] or ""
    if value == "None":
        return f"no {name}"
    if value in ("True", "False"):
        return name if (value == "True") != name.startswith("--no-") else f"no {name}"
    return " ".join([name, *re.findall(r"[^][,' ]+", value)])
