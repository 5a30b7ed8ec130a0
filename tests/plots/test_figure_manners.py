"""What holds for every figure: its text, its layout, its side effects and its errors."""

import cvxpy as cp
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from support import regression

import convexreg as cr

# As mathtext each of these fails to parse, and a legend would drop it for its underscore.
FIRST, SECOND, OWN = r"_a $\no$ <b>", r"_$x_$", r"_$\mine$"
values, y = regression(p=2)
X, y = pd.DataFrame(values, columns=[FIRST, SECOND]), pd.Series(y, name=SECOND)
x, own = X[[FIRST]], cr.Penalty(cp.sum_squares, name=OWN)
LONG = cr.svr(0.1234, C=0.1234, kernel=cr.RBFKernel(0.1234), intercept=False)
plots, priced = cr.plots, cr.Penalized(own, 20)


def side_by_side():
    for ax in pyplot.subplots(1, 2, figsize=(11, 6.5), layout="constrained")[1]:
        plots.geometry(cr.lasso(s=1), X, y, ax=ax)
    return ax


BOTH = {"lam": [10, 1, 0.1], "l2": [0, 1]}
FIGURES = {
    "geometry": (lambda: plots.geometry(priced, X, y), [FIRST, SECOND, OWN]),
    "side by side": (side_by_side, []),
    "unit_balls": (lambda: plots.unit_balls([1, own]), [OWN]),
    "loss_vs_penalty": (lambda: plots.loss_vs_penalty(priced, X, y), [OWN]),
    "lam_vs_s": (lambda: plots.lam_vs_s(cr.bridge(0.5, s=0.1), X, y), []),
    "tube": (lambda: plots.tube(LONG, x, y), [FIRST, SECOND]),
    "narrow tube": (lambda: plots.tube(cr.svr(0.01), x, y), [FIRST, SECOND]),
    "margin": (lambda: plots.margin(cr.svc(C=1), X, y > y.mean()), [FIRST, SECOND]),
    "losses": (lambda: plots.loss_curves({OWN: cr.losses.Huber()}), [OWN]),
    "local": (lambda: plots.local_weights(cr.local(span=0.5), x, y, at=2), [FIRST, SECOND]),
    "fits": (
        lambda: plots.fits({OWN: cr.ridge(), "A_LONG_NAME_" * 30: cr.lasso()}, x, y),
        [FIRST, OWN],
    ),
    "equivalence": (lambda: cr.equivalence(priced, X, y).plot(), [FIRST, SECOND, OWN]),
    "path": (lambda: cr.path(priced, X, y, grid=[1, 2]).plot(), [FIRST, SECOND, OWN]),
    "compare": (lambda: cr.compare(priced, X, y, methods=["clarabel"]).plot(), [OWN]),
    "long title": (lambda: cr.compare(LONG, x, y, methods=["smo", "unconstrained"]).plot(), []),
    "cv": (lambda: cr.cross_validate([priced, cr.ridge()], X, y, cv=2).plot(), [OWN]),
    "heat map": (lambda: cr.cross_validate(cr.lasso(), X, y, grid=BOTH, cv=2).plot(), []),
    "rivals": (lambda: cr.cross_validate({OWN: cr.least_squares()}, X, y, cv=2).plot(), [OWN]),
    "select": (lambda: cr.select(priced, X, y, grid=[1, 2]).plot(), [OWN]),
    "bias": (lambda: cr.bias_variance({OWN: cr.ridge()}, X, y, 1, repeats=3).plot(), [OWN]),
    "long rows": (lambda: cr.bias_variance([LONG, cr.ridge()], x, y, 1, repeats=3).plot(), []),
    "study": (lambda: cr.compare_penalties({OWN: cr.ridge()}, repeats=3).plot(), [OWN]),
}


def laid_out(draw, font):
    with matplotlib.rc_context({"font.size": font}):
        settings = dict(matplotlib.rcParams.copy(), backend=None)
        ax = draw()
        assert dict(matplotlib.rcParams.copy(), backend=None) == settings
    pyplot.close(ax.figure)
    ax.figure.draw_without_rendering()
    used, page = ax.figure.get_tightbbox(), ax.figure.bbox_inches.padded(0.01)
    assert page.contains(*used.min)
    assert page.contains(*used.max)
    return ax


@pytest.mark.parametrize(("draw", "names"), FIGURES.values(), ids=FIGURES)
def test_names_stay_text_and_nothing_is_cut_off(draw, names):
    figure = laid_out(draw, 10).figure
    texts = "\n".join(text.get_text() for text in figure.findobj(matplotlib.text.Text))
    assert [name for name in names if name not in texts] == []


# The figure of the two side by side is the user's own, and so does not grow with the font.
HALL = dict.fromkeys(FIGURES, 22) | {"side by side": 18}


@pytest.mark.parametrize(("name", "font"), [*HALL.items(), ("tube", 14)])
def test_a_lecture_halls_font_leaves_half_the_height_to_the_data(name, font):
    ax = laid_out(FIGURES[name][0], font)
    assert ax.get_xticklabels()[0].get_fontsize() >= font
    assert ax.get_position(original=True).height > 0.5
    assert ax.get_position(original=True).width > 0.33
    if legend := ax.get_legend():
        others = (ax.bbox, ax.xaxis.label.get_window_extent(), ax.title.get_window_extent())
        assert legend.get_window_extent().count_overlaps(others) == 0


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.geometry(cr.lasso(), *regression(p=3)), r"X has 3\. Pass two"),
        (lambda: plots.geometry(cr.lasso(basis=cr.PolynomialBasis(2)), X, y), "basis makes 5"),
        (lambda: plots.geometry(cr.lasso(loss=cr.losses.Huber()), X, y), "got loss=Huber"),
        (lambda: plots.geometry(cr.least_squares(), X, y), "model must have a penalty"),
        (lambda: plots.geometry(cr.lasso(), X, y, ax="left"), "ax must be .* got 'left'"),
        (lambda: plots.geometry(cr.svr(1), X, y), "model must have a penalty.* got svr"),
        (lambda: plots.unit_balls([]), "penalties is empty"),
        (lambda: plots.unit_balls([1, -2]), "entry of penalties .* got -2"),
        (lambda: plots.unit_balls(cr.penalties.L1([1, 2, 3])), "size=3"),
        (lambda: plots.tube(cr.lasso(), x, y), "model must be an SVR"),
        (lambda: plots.fits(cr.lasso(), X, y), r"X has 2\. Pass one"),
        (lambda: plots.fits(cr.lasso(), x, y, truth=y), "truth must be a function"),
        (lambda: plots.fits(cr.lasso(), x, y, truth=np.sum), r"truth\(x\) has shape"),
        (lambda: plots.local_weights(cr.lasso(), x, y, at=0), "must be a local model"),
        (lambda: plots.local_weights(cr.local(span=1), x, y, at=[1, 2]), "at must be one"),
        (lambda: plots.local_weights(cr.local(bandwidth=1), x, y, at=1e4), "larger bandwidth"),
        (lambda: cr.solve(cr.local(span=1), x, y).plot(), "draw cr.plots.local_weights"),
        (lambda: cr.certify(cr.lasso(), X, y, [0, 0]).plot(), "Certificate has no figure"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_figure(draw, message):
    before = pyplot.get_fignums()
    with pytest.raises(ValueError, match=message):
        draw()
    assert pyplot.get_fignums() == before
