"""What the verbs return. Results hold numbers only, so they print and pickle."""

from collections.abc import Callable
from typing import Any

# What draws a result on an Axes. The package sets it, so that nothing here knows of the figures.
draw: Callable[[Any, Any], Any]
