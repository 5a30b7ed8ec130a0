import contextlib
import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import convexreg as cr
from convexreg.explorer import inputs, stops, tube


class Houses(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weights: np.ndarray
    penalties: dict
    page: Path


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """A page is slow to build, so a worker takes another's if that is finished."""

    def built_once(name, build):
        own = tmp_path_factory.getbasetemp()
        shared = (own if worker_id == "master" else own.parent) / name
        if not shared.exists():
            folder = build(path=tmp_path_factory.mktemp("explorer") / "page.html").parent
            with contextlib.suppress(OSError):  # another worker was first
                folder.rename(shared)
        return shared / "page.html"

    return built_once


@pytest.fixture(scope="session")
def lecture(built_once):
    """The default page."""
    return built_once("lecture", cr.explore)


@pytest.fixture(scope="session")
def lecture_data():
    data = inputs.noisy_copies().data
    return data.X, data.y


@pytest.fixture(scope="session")
def houses(built_once):
    """A user's page: raw units, weights, penalties of their own, and names that look like HTML."""
    rng = np.random.default_rng(0)
    area = rng.normal(1800, 600, 60)
    rooms = np.round(area / 600 + rng.normal(0, 0.8, 60))
    X = pd.DataFrame({"</script><b>$feet$": area, "<!--<script> $style &amp;": rooms})
    y = pd.Series(120 * area + 15e3 * rooms + rng.normal(5e4, 3e4, 60), name="<i>${content}</i>")
    X.iloc[2], y[2] = X.iloc[1], y[1]
    weights = np.arange(60) % 3
    penalties = {
        "<b>fused</b>": cr.Penalty(lambda w: cp.abs(w[0] - w[1]), name="unused"),
        "raised": cr.Penalty(lambda w: cp.norm1(w - 0.5) + 10),
    }
    build = functools.partial(cr.explore, X, y, penalties=penalties, sample_weight=weights)
    with pytest.MonkeyPatch.context() as patch:
        stop_seldom(patch)
        return Houses(X, y, weights, penalties, built_once("houses", build))


def stop_seldom(patch):
    patch.setattr(stops, "ALONG_THE_PATH", 5)
    patch.setattr(stops, "ACROSS_PRICES", 2)
    patch.setattr(stops, "ROUND", ())
    patch.setattr(stops, "ON_A_FLAT_END", 1)
    patch.setattr(tube, "WIDTHS", 3)
    patch.setattr(tube, "PRICES", 2)


@pytest.fixture
def few_stops(monkeypatch, tmp_path):
    """Makes pages quickly, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    stop_seldom(monkeypatch)


@pytest.fixture(scope="session")
def content_of():
    def content_of(page):
        text = page.read_text(encoding="utf-8")
        return json.loads(re.search(r'id="content">(.*?)</script>', text)[1])

    return content_of
