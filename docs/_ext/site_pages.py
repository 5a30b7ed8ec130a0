"""Makes a site of plain Markdown: the navigation, the output of each block, and the gallery."""

import ast
import os
import re
import shutil
from pathlib import Path

from recording import (
    EXAMPLES,
    NEEDS_DATA,
    PYTHON_BLOCK,
    ROOT,
    Output,
    blocks_of,
    folder_of,
    recorded,
)
from sphinx.application import Sphinx

DOCS = ROOT / "docs"
GALLERY = DOCS / "gallery"


def toctree(pages: list[str], caption: str = "") -> str:
    options = ":hidden:\n" + (f":caption: {caption}\n" if caption else "")
    return f"\n```{{toctree}}\n{options}\n" + "\n".join(pages) + "\n```\n"


def _navigation(index: str) -> str:
    """Each section of the index is a group, made of the pages that start its table's rows."""
    sections = re.findall(r"^## ([^\n]+)(.*?)(?=^## |\Z)", index, re.S | re.M)
    groups = {
        title: re.findall(r"^\| \[[^]]+\]\((\S+?)\.md\)", text, re.M) for title, text in sections
    }
    return "".join(toctree(pages, title) for title, pages in groups.items() if pages)


def _images(output: Output, source: Path) -> list[str]:
    folder = Path(os.path.relpath(folder_of(source), DOCS)).as_posix()
    return [
        f"![A figure drawn by this code](/{folder}/{name})"
        if name.endswith(".png")
        else f'<p><a href="live/{name}"><b>Try {name}, the page that this code writes.</b></a></p>'
        for name in output.files
    ]


def _copy_live_pages(app: Sphinx, error: Exception | None) -> None:
    (live := Path(app.outdir) / "live").mkdir(exist_ok=True)
    for page in folder_of(DOCS / "explorer.md").glob("*.html"):
        shutil.copy(page, live)


def _shown(output: Output, source: Path) -> str:
    printed = f"````{{code-block}} text\n:class: printed\n\n{output.printed}\n````"
    return "\n\n".join([*([printed] if output.printed else []), *_images(output, source)])


def _adapt_page(app: Sphinx, name: str, content: list[str]) -> None:
    page = DOCS / f"{name}.md"
    if page.parent != DOCS or not page.exists():
        return
    text = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](gallery/\1.md)", content[0])
    text = text.replace("](../examples)", "](gallery/index.md)")
    if blocks_of(page):
        outputs = iter(recorded(page))
        text = PYTHON_BLOCK.sub(lambda code: f"{code[0]}\n\n{_shown(next(outputs), page)}\n", text)
    content[0] = text + (_navigation(text) if name == "index" else "")


def _write_example(script: Path) -> str:
    """Writes its page, titled by the first line of its docstring, and returns its card."""
    code = script.read_text("utf-8")
    tree = ast.parse(code)
    title, _, introduction = (ast.get_docstring(tree) or script.name).partition("\n")
    title, body = title.rstrip("."), "\n".join(code.splitlines()[tree.body[0].end_lineno :])
    (output,) = [Output("", [])] if script == NEEDS_DATA else recorded(script)
    parts = [
        f"# {title}",
        introduction,
        f"This is {{download}}`examples/{script.name} </../examples/{script.name}>`.",
        f"```python\n{body.strip()}\n```",
        _shown(output, script),
    ]
    (GALLERY / f"{script.stem}.md").write_text("\n\n".join(parts) + "\n", "utf-8")
    return f"[{''.join(_images(output, script)[:1])}{title}]({script.stem}.md)"


def _write_gallery(app: Sphinx) -> None:
    shutil.rmtree(GALLERY, ignore_errors=True)
    GALLERY.mkdir()
    scripts = [*EXAMPLES, NEEDS_DATA]
    cards = "\n\n".join(map(_write_example, scripts))
    (GALLERY / "index.md").write_text(
        "# Gallery of examples\n\n"
        "Each example is a script in the folder `examples`, shown with its output.\n\n"
        f"```{{container}} gallery\n{cards}\n```\n" + toctree([one.stem for one in scripts]),
        "utf-8",
    )


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write_gallery)
    app.connect("source-read", _adapt_page)
    app.connect("build-finished", _copy_live_pages)
    # A page's output depends on the library too, which Sphinx does not watch.
    app.connect("env-get-outdated", lambda app, env, *changes: env.found_docs)
