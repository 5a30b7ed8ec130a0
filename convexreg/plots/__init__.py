"""Figures drawn from real solves. Each takes `ax=None` and returns a matplotlib Axes.

A result draws itself with `.plot()`; the figures here are those that need the data as well.
The public names are those of `__init__.pyi`. Matplotlib loads with the first of them.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
