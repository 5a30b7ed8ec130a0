"""An interactive page for the lecture hall, which works offline."""

from convexreg.explorer.page import explore

__all__ = ["explore"]
