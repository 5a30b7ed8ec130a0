"""Where `ridge` was."""

from convexreg.families.margin.models import KernelRidge, ridge

__all__ = ["KernelRidge", "ridge"]
