"""Regression as it stands on the slide: declared in CVXPY, solved with evidence, checked twice.

Examples in the docstrings assume `import convexreg as cr`. The public names are those of
`__init__.pyi`. Each loads on first use.
"""

import lazy_loader as _lazy_loader

from convexreg.core import results as _results

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def _draw(result: object, ax: object) -> object:
    from convexreg.plots.results import plot  # late, since it loads matplotlib

    return plot(result, ax)  # type: ignore[arg-type]


_results.draw = _draw
