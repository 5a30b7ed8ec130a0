"""What `derive` prints is what it checked: the notes, the KKT rows and the recovery too."""

import re

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr
from convexreg.derivations import exposition, optimality
from convexreg.derivations.scalar.conditions import Cases

rng = np.random.default_rng(3)
X = rng.standard_normal((15, 6))
Y = X @ [3, -2, 0, 1, 0, 2] + rng.standard_normal(15)
SHUFFLED = [4, 0, 3, 1, 5, 2]
MATRICES = {
    "rows": lambda w: cp.reshape(w, (3, 2), order="C"),
    "columns": lambda w: cp.reshape(w, (3, 2), order="F"),
    "transposed": lambda w: cp.reshape(w, (2, 3), order="C").T,
    "shuffled": lambda w: cp.reshape(w[SHUFFLED], (2, 3), order="F"),
}


@pytest.mark.parametrize("name", MATRICES)
def test_the_matrix_that_the_notes_describe_gives_the_models_optimum(name):
    model = cr.Penalized(cr.Penalty(lambda w: cp.normNuc(MATRICES[name](w))), 6, intercept=False)
    derived = cr.derive(model, size=6)
    said = re.search(r"(\d) rows and (\d) columns, (row|column) by", " ".join(derived.notes))
    shape, order = (int(said[1]), int(said[2])), {"row": "C", "column": "F"}[said[3]]
    w = cp.Variable(6)
    argument = derived.constants["E"] @ w if "mat(Ew)" in derived.primal.text else w
    penalty = cp.normNuc(cp.reshape(argument, shape, order=order))
    as_read = cp.Problem(cp.Minimize(cp.sum_squares(Y - X @ w) / 2 + 6 * penalty))
    assert as_read.solve("CLARABEL") == pytest.approx(cr.solve(model, X, Y).objective, rel=1e-6)


def test_weights_that_go_by_position_keep_their_order():
    def shuffled(w):
        return cp.sum_squares(w) - cp.geo_mean(w[[2, 0, 1]] + 3, [1, 2, 5]), [w >= -3]

    assert "geo_mean(Ew + 3" in cr.derive(cr.Penalty(shuffled), size=3).function.text


def test_two_things_never_share_a_name():
    def two_shapes(w):
        return cp.normNuc(MATRICES["rows"](w)) + cp.normNuc(cp.reshape(w, (2, 3), order="C"))

    notes = " ".join(cr.derive(cr.Penalty(two_shapes), size=6).notes)
    assert "mat fills a matrix of 3 rows" in notes
    assert "mat₂ fills a matrix of 2 rows" in notes
    slopes = cr.derive(cr.penalties.Slope([3, 2, 1]) + cr.penalties.Slope([5, 5, 1]))
    assert [list(each) for each in slopes.constants.values()] == [[3, 2, 1], [5, 5, 1]]
    knee = cr.FromData(lambda X, y: cr.losses.Huber(y.std()))
    bounded = cr.derive(cr.ResidualConstrained(cr.penalties.L1(), 9, loss=knee))
    assert "huber(rᵢ; δ=δ₂) ≤ δ" in bounded.primal.text


def from_data(make):
    return cr.FromData(lambda X, y: make(y))


FROM_THE_ROWS = {
    "knee": (cr.lasso(loss=from_data(lambda y: cr.losses.Huber(y.std()))), "‖u‖∞ ≤ δ"),
    "floored knee": (cr.lasso(loss=from_data(lambda y: cr.losses.Huber(max(y.std(), 77)))), "≤ δ"),
    "scale": (cr.Penalized(from_data(lambda y: y.std() * cr.penalties.L1())), "‖Xᵀu‖∞ ≤ cλ"),
    "root of n": (cr.Penalized(from_data(lambda y: len(y) ** 0.5 * cr.penalties.L1())), "≤ λ√n"),
    "bound": (cr.lasso(constraints=from_data(lambda y: lambda w: [w <= y.std()])), "d·1ᵀμ"),
    "exponent": (cr.Penalized(from_data(lambda y: cr.penalties.Power(1.2 + y.std()))), "(λ·f)*"),
    "groups": (
        cr.Penalized(from_data(lambda y: cr.penalties.GroupLasso(y[:12].argsort() < 5))),
        "X_g",
    ),
    "mean": (cr.ridge(loss=lambda r: cp.square(r) / (2 * r.size)), "n‖u‖₂²/2"),
    "largest quarter": (cr.ridge(loss=lambda r: cp.sum_largest(cp.abs(r), r.size // 4)), "≤ k"),
    "one constant": (cr.ridge(loss=lambda r: cp.norm2(r) + 3), "3 + yᵀu"),
}


@pytest.mark.parametrize("name", FROM_THE_ROWS)
def test_no_number_comes_from_random_rows(name):
    model, expected = FROM_THE_ROWS[name]
    derived = cr.derive(model)
    assert expected in derived.dual.text
    assert not re.search(r"\d\.\d|\d\d|\(0, \d", str(derived).split("Checked")[0])
    assert not derived.constants


def test_a_loss_that_needs_all_the_responses_has_no_formulas_alone():
    loss = cr.losses.PredictionLoss(lambda eta, y: cp.huber(eta - y, y.std()))
    with pytest.raises(ValueError, match="from all the responses"):
        cr.derive(loss)


def _doubled(claims):
    """The last side of each chain."""
    return [
        each._replace(
            chain=[*each.chain[:-1], each.chain[-1]._replace(right=2 * each.chain[-1].right + 1)]
        )
        for each in claims
    ]


@pytest.mark.parametrize(
    ("owner", "maker", "model"),
    [
        (Cases, "by_argument", cr.lasso(lam=2)),
        (Cases, "by_slope", cr.lasso(lam=5)),
        (optimality, "subgradient", cr.Penalized(cr.penalties.GroupLasso([0, 0, 1, 1, 1]), 2)),
        (optimality, "subgradient", cr.ridge(s=1)),
        (exposition, "_fit", cr.svr(0.5, C=1)),
    ],
)
def test_a_wrong_row_is_not_shown(monkeypatch, owner, maker, model):
    right = getattr(owner, maker)
    monkeypatch.setattr(owner, maker, lambda given: _doubled(right(given)))
    with pytest.raises(cr.ConvergenceError, match="the solution breaks"):
        cr.derive(model)
