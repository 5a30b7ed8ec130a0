"""What `explore` writes, and what it refuses."""

import math
import os
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import regression

import convexreg as cr
from convexreg.core.data import check_data
from convexreg.explorer import page
from convexreg.explorer.balls import GRAIN
from convexreg.explorer.inputs import named_penalties, two_columns
from convexreg.explorer.tube import tube_view

X, y = regression(n=60, p=2)
MODELS = [cr.bridge(0), cr.bridge(0.5), cr.lasso(), cr.ridge(), cr.bridge(math.inf)]


def assert_frames_are_solves(view, family, model, X, y, u=None, every=1):
    """The page works on six condensed rows, and these solves on the data as it was given."""
    size = np.ptp(view["window"], axis=1)
    for form in ("lam", "s"):
        for frame in family[form][::every]:
            fit = cr.solve(model.replace(**{form: frame[form]}), X, y, sample_weight=u)
            assert frame["coef"] / size == pytest.approx(fit.coef / size, abs=1e-6)
            rss = np.sum((1 if u is None else u) * (y - fit.predict(X)) ** 2)
            assert frame["rss"] == pytest.approx(rss, rel=1e-6)
            assert frame["s"] == pytest.approx(fit.s, rel=1e-5, abs=1e-9 * family["most"])
            assert (frame["lam"] is None) == (fit.lam is None)


def test_the_page_is_small_and_alone(lecture):
    assert lecture.stat().st_size < 3e6
    assert list(lecture.parent.iterdir()) == [lecture]


def test_the_default_data_shows_the_lessons(lecture, content_of):
    (view,) = content_of(lecture)["balls"]
    subset, half, lasso, ridge, *_ = view["families"]
    assert [frame["s"] for frame in subset["s"] if frame["lamRange"] is None] == [1]
    assert sum(np.count_nonzero(frame["coef"]) == 1 for frame in lasso["s"]) >= 8
    assert [frame["s"] for frame in ridge["s"] if frame["lam"] is None] == [0]
    assert sum(frame["lam"] is None for frame in half["s"]) >= 10
    assert len(half["jumps"]) == 2


def test_the_two_forms_meet_at_every_stop(lecture, content_of):
    for family in content_of(lecture)["balls"][0]["families"]:
        priced = {frame["lam"]: frame["coef"] for frame in family["lam"]}
        for frame in family["s"][1:]:
            if frame["lam"] is not None:
                assert priced[frame["lam"]] == pytest.approx(frame["coef"], abs=1e-5)
        budgeted = np.array([frame["coef"] for frame in family["s"]])
        for coef in priced.values():
            assert np.abs(budgeted - coef).max(axis=1).min() < 1e-5
        for low, high in (jump["skipped"] for jump in family["jumps"]):
            assert not any(low < frame["s"] < high for frame in family["lam"])


def test_raw_units_are_shown_standardized_and_as_given(houses, content_of):
    standardized, given = content_of(houses.page)["balls"]
    raw, dollars, u = houses.X.to_numpy(), houses.y.to_numpy(), houses.weights
    spreads = np.repeat(raw, u, axis=0).std(axis=0)
    assert standardized["divisors"] == pytest.approx(spreads)
    for view, columns, every in (given, raw, 3), (standardized, raw / spreads, 5):
        for family, model in zip(view["families"], MODELS, strict=False):
            assert_frames_are_solves(view, family, model, columns, dollars, u, every)
        ridge = view["families"][3]
        for frame in ridge["s"][1:]:  # each ball is a disc of radius √s, cut off far out of view
            reached = np.abs(np.reshape(ridge["outlines"][frame["ball"]], (-1, 2))).max(axis=0)
            radius = np.minimum(np.sqrt(frame["s"]) / view["unit"], GRAIN)
            assert reached == pytest.approx(radius, rel=0.01, abs=1)


def test_every_point_outside_a_tube_is_a_support_vector_and_none_inside(lecture, content_of):
    frames = [frame for row in content_of(lecture)["tube"]["frames"] for frame in row if frame]
    assert len(frames) > 300
    for frame in frames:
        places = [frame["place"][row] for row in frame["support"]]
        assert (places.count("o"), places.count("i")) == (frame["place"].count("o"), 0)


def test_the_tube_takes_the_weights(houses, content_of):
    tube, area, u = content_of(houses.page)["tube"], houses.X.to_numpy()[:, 0], houses.weights
    rows = [area.tolist().index(x) for x in tube["x"]]
    rows[rows.index(1)] = 2  # the same row again, at another weight
    assert sorted(rows) == np.flatnonzero(u).tolist()
    model = cr.svr(tube["epsilon"][1], C=tube["C"][1])
    fit = cr.solve(model, area[rows], houses.y.to_numpy()[rows], sample_weight=u[rows])
    assert tube["frames"][1][1]["objective"] == pytest.approx(fit.objective)


def test_sparse_columns_are_drawn_as_dense_ones():
    subject = two_columns(check_data(sparse.csr_array(X), y), None)
    assert np.array_equal(subject.data.X, X)


def test_the_tube_sees_a_rare_indicator(few_stops):
    rare = np.arange(1000) == 500
    tube = tube_view(check_data(np.c_[rare, np.arange(1000)], np.arange(1000) == 7))
    assert (len(tube["x"]), sum(tube["x"]), tube["frames"][0][0]["w"]) == (40, 1, 0)


def test_own_penalties_follow_the_six_and_open_first(houses, content_of):
    view = content_of(houses.page)["balls"][-1]
    own = view["families"][6:]
    assert [family["name"] for family in own] == list(houses.penalties)
    assert view["first"] == own[0]["name"]
    assert [family["least"] for family in own] == pytest.approx([0, 10], abs=1e-6)
    for family, penalty in zip(own, houses.penalties.values(), strict=True):
        model = cr.Penalized(penalty)
        assert_frames_are_solves(view, family, model, houses.X, houses.y, houses.weights, every=4)


def test_a_penalty_goes_by_its_name_or_else_its_formula():
    given = [cr.Penalty(cp.norm2, name="round"), cr.Penalty(lambda w: cp.abs(w[1]))]
    assert list(named_penalties([*given, given[0]])) == ["round", "|w₂|", "round′"]


@pytest.mark.parametrize(
    "weighted",
    [
        lambda w: np.array([1, 3]) @ cp.abs(w),
        lambda w: cp.sum(cp.multiply([1, 3], cp.abs(w))),
        lambda w: cp.abs(w[0]) + 3 * cp.abs(w[1]),
    ],
)
def test_a_formula_is_written_for_two_columns(weighted):
    assert list(named_penalties(cr.Penalty(weighted))) == ["|w₁| + 3|w₂|"]


def test_a_shifted_lasso_is_a_diamond_around_its_point(few_stops, content_of):
    shifted = cr.Penalty(lambda w: cp.norm1(w - np.array([2, 1])))
    (view,) = content_of(cr.explore(penalties=shifted))["balls"]
    family = view["families"][-1]
    assert family["lam"][-1]["s"] == 0
    for frame in family["s"][:4]:
        outline = np.reshape(family["outlines"][frame["ball"]], (-1, 2)) * view["unit"]
        assert np.abs(outline - [2, 1]).sum(axis=1) == pytest.approx(frame["s"], abs=2e-3)


def test_a_penalty_that_acts_only_on_standardized_columns_is_shown_there(few_stops, content_of):
    dead_zone = cr.Penalty(lambda w: cp.sum(cp.pos(cp.abs(w) - 1)), name="dead zone")
    raw, tall = X * [800, 40], 5 * y / y.std()
    standardized, own = content_of(cr.explore(raw, tall, penalties=dead_zone))["balls"]
    assert (standardized["first"], len(own["families"])) == ("dead zone", 6)
    free = cr.solve(cr.least_squares(), raw, tall).coef
    assert cr.path(cr.Penalized(dead_zone), raw, tall).coef == pytest.approx(np.tile(free, (30, 1)))


def sparse_plus_dense(w):
    few, small = cp.Variable(w.size), cp.Variable(w.size)
    return cp.norm1(few) + cp.sum_squares(small), [few + small == w]


def test_a_penalty_with_variables_of_its_own_makes_a_page(few_stops, content_of):
    (view,) = content_of(cr.explore(penalties=cr.Penalty(sparse_plus_dense)))["balls"]
    family = view["families"][-1]
    for frame in family["s"][1:4]:
        size = np.abs(np.reshape(family["outlines"][frame["ball"]], (-1, 2)) * view["unit"])
        huber = np.where(size < 0.5, size**2, size - 0.25).sum(axis=1)
        assert huber == pytest.approx(frame["s"], abs=2e-3)


REFUSED = {
    "three columns": ({"X": np.c_[X, y]}, "X must have two columns.* got 3"),
    "no y": ({"y": None}, "y is None"),
    "weights alone": ({"X": None, "y": None, "sample_weight": y}, "sample_weight .* without X"),
    "two rows": ({"X": X[:2], "y": y[:2]}, "2 rows"),
    "constant column": ({"X": pd.DataFrame({"a": y, "k": 0.1})}, "'k' of X is constant at 0.1"),
    "constant y": ({"y": np.full(60, 3)}, "y is constant at 3"),
    "duplicates": ({"X": np.c_[X[:, 0], 1.8 * X[:, 0] + 32]}, "'x0' and 'x1' of X are duplicates"),
    "no signal": ({"X": [[1, 0], [-1, 0], [0, 1], [0, -1]], "y": [1, 1, 0, 0]}, "uncorrelated"),
    "a function": ({"penalties": [cp.norm1]}, r"penalties must be .* cr\.Penalty"),
    "a model": ({"penalties": cr.bridge(1.5)}, r"Pass its \.penalty"),
    "wrong size": ({"penalties": cr.penalties.L1([1, 2, 3])}, "size=3"),
    "negative": ({"penalties": {"low": cr.Penalty(lambda w: cp.norm1(w) - 1)}}, "'low'.* -1"),
    "idle": ({"penalties": cr.Penalty(lambda w: cp.pos(cp.norm1(w) - 99))}, "already at its least"),
}


@pytest.mark.parametrize(("changes", "cause"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_named_and_leaves_the_old_page(few_stops, changes, cause):
    Path("lecture.html").write_text("old")
    with pytest.raises(ValueError, match=cause):
        cr.explore(**{"X": X, "y": y} | changes)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"lecture.html": "old"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (".", "is a folder"),
        ("data.csv", "end in .html"),
        ("no/a.html", "not a folder"),
        (3, "got 3"),
    ],
)
def test_a_bad_path_is_refused_before_the_work(few_stops, monkeypatch, path, cause):
    monkeypatch.setattr(page, "ball_views", lambda *given: pytest.fail("the work began"))
    with pytest.raises(ValueError, match=f"^path .*{cause}"):
        cr.explore(X, y, path=path)


def test_a_write_that_fails_midway_leaves_the_old_page(few_stops, monkeypatch):
    def fill_the_disk(self, text, encoding):
        self.write_bytes(b"half")
        raise OSError("No space left on device")

    Path("lecture.html").write_text("old")
    monkeypatch.setattr(page, "_page", lambda *given: "new")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        cr.explore(X, y)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"lecture.html": "old"}


@pytest.mark.skipif(os.name != "posix", reason="links and modes differ on Windows")
def test_replacing_a_page_keeps_its_link_and_mode(few_stops, monkeypatch):
    served, link = Path("served.html"), Path("link.html")
    served.touch()
    served.chmod(0o640)
    link.symlink_to(served)
    monkeypatch.setattr(page, "_page", lambda *given: "new")
    assert cr.explore(X, y, path="link.html") == link
    assert (served.read_text(), served.stat().st_mode & 0o777) == ("new", 0o640)
