"""Ctrl-C during a compiled search."""

import itertools

import numpy as np
import pytest

import convexreg as cr
from convexreg.families.nonconvex.search import boxes, shortlist

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 34)), rng.normal(size=60)


def test_a_search_in_short_bursts_is_the_same_search(monkeypatch):
    whole = cr.solve(cr.bridge(0, s=8), X, y)
    calls, advance = itertools.count(), shortlist._advance
    monkeypatch.setattr(shortlist, "_BURST", 100)
    monkeypatch.setattr(shortlist, "_advance", lambda *given: (next(calls), advance(*given))[1])
    pieces = cr.solve(cr.bridge(0, s=8), X, y)
    assert next(calls) > 10
    assert pieces.iterations == whole.iterations
    np.testing.assert_array_equal(pieces.coef, whole.coef)


@pytest.mark.parametrize(
    ("q", "columns", "compiled"),
    [(0, 34, shortlist._advance), (0.5, 4, boxes.relax), (0.5, 4, boxes.repair)],
)
def test_no_array_is_returned_which_would_make_ctrl_c_a_system_error(q, columns, compiled):
    cr.solve(cr.bridge(q, s=0.5 if q else 8), X[:, :columns], y)
    assert compiled.nopython_signatures
    assert not any("array" in str(one.return_type) for one in compiled.nopython_signatures)
