"""The API reference: pages of docstrings, with an entry for every public name and result.

Docstrings are plain text, written for `help()`. A line `name: meaning` describes an argument,
`>>>` starts an example, and nothing else is markup but `code`.
"""

import inspect
import re
import shutil
from types import ModuleType
from typing import Any

from docutils import nodes
from site_pages import DOCS, toctree
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

import convexreg as cr
from convexreg.core.results.base import Result
from convexreg.core.results.problem import ProblemPath, ProblemSolution
from convexreg.derivations.results import Document
from convexreg.formulations import Formulation

REFERENCE = DOCS / "reference"
MODULES = cr, cr.penalties, cr.losses, cr.plots, cr.estimators
PAGES = {
    "models": "Models and their parts, as in `cr.lasso` after `import convexreg as cr`.",
    "functions": "What you can do with a model, as in `cr.solve` after `import convexreg as cr`.",
    "results": "What the functions return, and the errors that they raise.",
    "penalties": "These are in `cr.penalties`. Each has the methods of :class:`convexreg.Penalty`.",
    "losses": "These are in `cr.losses`. Pass one to a model as `loss=`.",
    "plots": "These are in `cr.plots`. Each draws on `ax`, or on a new Axes, and returns it.",
    "estimators": "These are in `cr.estimators`.",
}
PUBLIC = {
    name: (module, getattr(module, name))
    for module in MODULES
    for name in sorted(module.__all__, key=str.lower)
    if not inspect.ismodule(getattr(module, name))
}
RESULTS = [*Result.__subclasses__(), *Document.__subclasses__(), Formulation]
RESULTS += [ProblemSolution, ProblemPath]
# Other attributes without an underscore are there for the rest of the library.
METHODS = [
    "value",
    "subgradient",
    "prox",
    "conjugate",
    "dual_norm",
    "predict",
    "predict_mean",
    "predict_proba",
    "df",
    "jacobian",
    "active",
    "assign",
    "to_frame",
    "dual_problem",
]
ARGUMENTS = re.compile(r"(\w+(?:, \w+)*): (.*)")


def _entry(module: str, name: str, thing: Any) -> str:
    if not inspect.isclass(thing):
        return f".. autofunction:: {module}.{name}\n"
    members = [one for one in METHODS if hasattr(thing, one) and getattr(thing, one).__doc__]
    # The built-in penalties and losses would each repeat those of `Penalty`.
    shown = members and module not in (cr.penalties.__name__, cr.losses.__name__)
    options = f"   :members: {', '.join(members)}\n" if shown else ""
    return f".. autoclass:: {module}.{name}\n{options}"


def _page_of(module: ModuleType, thing: Any) -> str:
    if module is not cr:
        return module.__name__.rpartition(".")[2]
    if inspect.isclass(thing):
        return "results" if issubclass(thing, Exception) else "models"
    return "models" if "basis" in inspect.signature(thing).parameters else "functions"


def _write_reference(app: Sphinx) -> None:
    pages: dict[str, list[str]] = {page: [] for page in PAGES}
    for kind in sorted(RESULTS, key=lambda kind: kind.__name__):
        pages["results"].append(_entry(kind.__module__, kind.__name__, kind))
    for name, (module, thing) in PUBLIC.items():
        pages[_page_of(module, thing)].append(_entry(module.__name__, name, thing))
    shutil.rmtree(REFERENCE, ignore_errors=True)
    REFERENCE.mkdir()
    for page, entries in pages.items():
        preamble = f"{PAGES[page]} The :doc:`glossary </glossary>` defines the terms."
        heading = f"{page.capitalize()}\n{'=' * len(page)}\n\n{preamble}\n"
        (REFERENCE / f"{page}.rst").write_text("\n".join([heading, *entries]), "utf-8")


def _list_pages(app: Sphinx, name: str, content: list[str]) -> None:
    if name == "api":
        content[0] += toctree([f"reference/{page}" for page in PAGES])


def _escaped(line: str) -> str:
    """In a formula, | and * are not markup. A code span may touch a letter, as in `tol`s."""
    parts = re.split(r"(`[^`]*`)", line)
    parts[::2] = [re.sub(r"([|*_\\])", r"\\\1", text) for text in parts[::2]]
    parts[1::2] = [rf"\ {code}\ " for code in parts[1::2]]
    return "\\ " + "".join(parts)  # an invisible start, or "P. It" would begin a list


def _as_restructured_text(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    field = "var" if thing in RESULTS else "param"
    converted: list[str] = []
    for number, paragraph in enumerate("\n".join(lines).strip().split("\n\n")):
        if paragraph.startswith(">>>"):
            converted += paragraph.split("\n")
        elif number and ARGUMENTS.match(paragraph):
            for item in re.split(r"\n(?=\w+(?:, \w+)*: )", paragraph):
                names, meaning = " ".join(item.split()).split(": ", 1)
                # Sphinx would read the word before a space as a type.
                converted.append(f":{field} {names.replace(', ', '/')}: {_escaped(meaning)}")
        else:
            converted.append(_escaped(" ".join(paragraph.split())))
        converted.append("")
    lines[:] = converted


def _hide_signature(
    app: Sphinx, what: str, name: str, thing: Any, *rest: Any
) -> tuple[str, None] | None:
    return ("", None) if thing in RESULTS else None


def _link_names(app: Sphinx, tree: nodes.document) -> None:
    """On the API page, a call such as `lasso(lam=)` leads to its docstring."""
    if app.env.docname != "api":
        return
    for code in list(tree.findall(nodes.literal)):
        call = re.match(r"(?:\w+\.)*(\w+)\(", code.astext())
        if call and call[1] in PUBLIC and not isinstance(code.parent, nodes.reference):
            target = f"{PUBLIC[call[1]][0].__name__}.{call[1]}"
            link = pending_xref("", refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link.append(code)


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write_reference)
    app.connect("source-read", _list_pages)
    app.connect("autodoc-process-docstring", _as_restructured_text)
    app.connect("autodoc-process-signature", _hide_signature)
    app.connect("doctree-read", _link_names)
