"""`explore`: gathers the solutions, and writes them into one file with the page that shows them."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from convexreg.core.data import check_data
from convexreg.explorer.balls import ball_views
from convexreg.explorer.inputs import PageData, named_penalties, noisy_copies, two_columns
from convexreg.explorer.tube import tube_view

_SCRIPTS = (
    "scale.js",
    "chart.js",
    "controls.js",
    "words.js",
    "balls.js",
    "tube.js",
    "link.js",
    "main.js",
)


def explore(
    X: Any = None,
    y: Any = None,
    *,
    penalties: Any = None,
    path: str | os.PathLike[str] = "lecture.html",
    sample_weight: Any = None,
) -> Path:
    """Write a web page on which λ, s, ε and C are sliders, and return its path.

    Every position of a slider is solved and checked now. The page only draws the results, offline.

    X, y: two columns and a response. Columns of very different spread are shown both standardized
        and in their own units. The default is simulated data with a budget that no λ gives at q =
        0.
    penalties: one penalty, a list, or a dict by name, to show beside q = 0, 0.5, 1, 2, ∞ and the
        elastic net.
    path: a file ending in .html. If it exists, it is replaced once the new page is complete.
    """
    own = named_penalties(penalties)
    if X is None and y is None:
        if sample_weight is not None:
            raise ValueError("sample_weight was given without X and y; pass them too, or drop it.")
        shown = noisy_copies()
        own = {name: penalty.without_labels() for name, penalty in own.items()}
    else:
        shown = two_columns(check_data(X, y, sample_weight), getattr(y, "name", None))
        own = {name: penalty.matched(shown.data.names) for name, penalty in own.items()}
    target = _checked_path(path)
    with _replacing(target) as draft:
        draft.write_text(_page(shown, own), encoding="utf-8")
    return target


def _page(shown: PageData, own: dict[str, Any]) -> str:
    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")

    content = {
        "about": shown.about,
        "columns": shown.columns,
        "target": shown.target,
        "balls": ball_views(shown.data, own),
        "tube": tube_view(shown.data),
    }
    return Template(asset("page.html")).substitute(
        style=asset("page.css"),
        script="\n".join(map(asset, _SCRIPTS)),
        # With no "<" left, a name cannot close the element that holds it.
        content=json.dumps(content, allow_nan=False, separators=(",", ":")).replace("<", r"\u003c"),
    )


def _checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file name such as 'lecture.html', got {path!r}.")
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        problem = "is a folder or a device; name a file, such as lecture.html"
    elif target.suffix.lower() not in (".html", ".htm"):
        problem = "must end in .html, so that a browser opens it"
    elif not target.parent.is_dir():
        problem = f"is in {target.parent}, which is not a folder; create that first"
    elif target.exists() and not os.access(target, os.W_OK):
        problem = "is read-only; choose another file"
    else:
        return target
    raise ValueError(f"path {str(path)!r} {problem}.")


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """A file beside the target, which takes its place only if the block succeeds."""
    destination = target.resolve()  # a link stays a link
    draft = destination.with_name(f".{uuid.uuid4().hex}.html")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise ValueError(
            f"path {str(target)!r} cannot be written ({error.strerror}); choose another folder."
        ) from error
    try:
        yield draft
        if destination.exists():
            shutil.copymode(destination, draft)
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)
