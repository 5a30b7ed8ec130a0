"""Runs many like pieces of work through joblib, with a progress bar where someone can see it."""

import contextvars
import numbers
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

QUIET_SECONDS = 1.0  # work that ends sooner shows no bar

_is_one_piece = contextvars.ContextVar("is_one_piece", default=False)


def run_each(
    function: Callable[[Item], Outcome], items: Iterable[Item], *, n_jobs: int | None, label: str
) -> list[Outcome]:
    """`function(item)` for each item, in order, on joblib's active backend.

    An error or Ctrl-C cancels the pieces that have not run, and is raised as it is.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    whole = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool)
    if n_jobs is not None and not (whole and n_jobs):
        raise ValueError(
            f"n_jobs must be None, a number of workers, or -1 for every core, got {n_jobs!r}."
        )
    calls = [delayed(_run_piece)(function, item) for item in items]
    streams = get_active_backend()[0].supports_return_generator
    outcomes = Parallel(n_jobs, return_as="generator" if streams else "list")(calls)
    return list(with_progress(outcomes, len(calls), label))


def with_progress(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """The items, counted on a bar unless this work is itself one piece of a larger study."""
    if _is_one_piece.get() or not _is_watched():
        yield from items
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label, delay=QUIET_SECONDS, leave=False, miniters=0) as bar:
        # tqdm draws only when it is told of progress, and the first item may take minutes.
        first = threading.Timer(QUIET_SECONDS + bar.mininterval, bar.update, [0])
        first.daemon = True
        first.start()
        try:
            for item in items:
                yield item
                bar.update()
        finally:
            first.cancel()
            first.join()


def _run_piece(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    token = _is_one_piece.set(True)
    try:
        return function(item)
    finally:
        _is_one_piece.reset(token)


def _is_watched() -> bool:
    ipython: Any = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
