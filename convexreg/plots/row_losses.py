"""What each loss charges for one row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from convexreg.core import arguments
from convexreg.losses import Absolute, EpsilonInsensitive, Huber, Loss, Squared
from convexreg.plots import style

_POINTS = 601


def loss_curves(losses: Any = None, *, reach: float = 3.0, ax: Axes | None = None) -> Axes:
    """What one row costs under each of some losses, on one pair of axes.

    The x axis is the row's residual. If a loss is for labels or counts, it is the prediction η for
    a row with y = 1, which for labels is that row's margin.

    losses: a loss, a list, or a dict by name. By default the squared, absolute, Huber and
        ε-insensitive losses.
    reach: the x axis runs from −reach to reach.
    """
    reach = arguments.number("reach", reach, positive=True)
    named = _named(
        [Squared(), Absolute(), Huber(), EpsilonInsensitive(1)] if losses is None else losses
    )
    x, ones = np.linspace(-reach, reach, _POINTS), np.ones(_POINTS)
    by_residual = all(loss.of_residuals for _, loss in named)
    eta, y = (-x, 0 * ones) if by_residual else (x, ones)
    curves = [loss.factor(1) * loss.by_row(eta, y) for _, loss in named]
    for (name, _), curve in zip(named, curves, strict=True):
        if np.shape(curve) != x.shape:
            raise ValueError(
                f"The loss {name} is not a sum over the rows, so one row has no cost of its own. "
                "Leave it out, or have it return a value for each row."
            )

    ax = style.axes(ax)
    handles = [
        ax.plot(x, curve, label=name, **style.line(index))[0]
        for index, ((name, _), curve) in enumerate(zip(named, curves, strict=True))
    ]
    ax.set_xlim(-reach, reach)
    across = "residual, y − prediction" if by_residual else "prediction η, where y = 1"
    style.finish(ax, "", across, "loss of one row")
    style.legend(ax, handles)
    return ax


def _named(losses: Any) -> list[tuple[str, Loss]]:
    several = isinstance(losses, Iterable) and not isinstance(losses, str)
    given = losses.values() if isinstance(losses, Mapping) else losses if several else [losses]
    listed = [
        one if isinstance(one, Loss) else Loss(arguments.function("losses", one, "cp.abs"))
        for one in given
    ]
    if not listed:
        raise ValueError(f"losses is empty, got {losses!r}; give some, such as cr.losses.Huber().")
    described = [one.name or (style.describe(one) if one.built_in else str(one)) for one in listed]
    names = map(str, losses) if isinstance(losses, Mapping) else described
    return list(zip(names, listed, strict=True))
