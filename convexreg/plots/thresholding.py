"""A thresholding rule, against the line on which nothing is shrunk."""

import numpy as np
from matplotlib.axes import Axes

from convexreg.core.results.thresholding import Thresholding
from convexreg.plots import style

_BESIDE = 1e-9  # of a threshold: where its two sides are read


def of_rule(rule: Thresholding, ax: Axes | None) -> Axes:
    """A second rule on the same axes is drawn beside the first, over the same range."""
    ax = style.axes(ax, (6.5, 6.5))
    if drawn := [line for line in ax.lines if line.get_gid() == "rule"]:
        reach, title = ax.get_xlim()[1], "Thresholding rules"
    else:
        reach = max(3 * rule.threshold, 1.5 * max(rule.thresholds, default=0)) or 3.0
        title = f"The thresholding rule at t = {style.number(rule.t)}"
        ax.axline((0, 0), slope=1, color=style.PALE_GREY, zorder=0)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    marks = np.outer([-1, 1], rule.thresholds).ravel()
    even = np.linspace(-reach, reach, 400)
    even = even[~np.isclose(even[:, None], marks, atol=0).any(axis=1)]  # at a jump, two values tie
    v = np.sort(np.r_[even, marks * (1 - _BESIDE), marks * (1 + _BESIDE)])
    gaps = np.searchsorted(v, np.outer([-1, 1], rule.jumps).ravel())  # no line spans a jump
    look = style.line(len(drawn), label=style.describe(rule.penalty), gid="rule")
    drawn += ax.plot(np.insert(v, gaps, np.nan), np.insert(rule(v), gaps, np.nan), **look)
    style.finish(ax, title, "v", "prox(v, t)")
    style.legend(ax, drawn)
    return ax
