"""Responses that hold several numbers for each row, such as a time and an event, or an offset.

They are NumPy records. So y still has one entry for each row, and whatever takes rows takes the
whole record. Only the loss looks inside: arithmetic on a record raises, so none can be ignored.
"""

import numpy as np

from convexreg.core.arrays import Array


def records(**fields: Array) -> Array:
    shape = np.broadcast_shapes(*(values.shape for values in fields.values()))
    joined = np.empty(shape, [(name, values.dtype) for name, values in fields.items()])
    for name, values in fields.items():
        joined[name] = values
    return joined


def as_columns(y: Array) -> Array:
    """A copy, in which records are the rows of a matrix."""
    return np.column_stack([y[name] for name in y.dtype.names]) if y.dtype.names else np.array(y)


def with_offset(y: Array, offset: Array | None) -> Array:
    return y if offset is None else records(y=y, offset=offset)


def apart(y: Array) -> tuple[Array, Array | None]:
    """The responses themselves, and the offset if they carry one."""
    return (y["y"], y["offset"]) if "offset" in (y.dtype.names or ()) else (y, None)


def observed(y: Array) -> Array:
    return apart(y)[0]
