"""Names for the array types that every layer passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an Array or a SciPy sparse array, which share no static type

EPS = float(np.finfo(float).eps)
