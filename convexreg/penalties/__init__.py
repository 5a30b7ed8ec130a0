"""The catalogue of penalties. Each entry holds its formula, its expression and its NumPy side."""

from convexreg.penalties.elementwise import *  # noqa: F403
from convexreg.penalties.groups import *  # noqa: F403
from convexreg.penalties.linear_maps import *  # noqa: F403
from convexreg.penalties.ranked import *  # noqa: F403
