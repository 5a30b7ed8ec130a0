"""Workers, progress bars and Ctrl-C."""

import io
import signal
import sys
import threading
import time
import types

import cvxpy as cp
import joblib
import numpy as np
import pytest
from support import regression

import convexreg as cr
from convexreg.reference.homotopy import Homotopy
from convexreg.studies import parallel

X, y = regression()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def drawn_on(stream, monkeypatch, quiet_seconds=0):
    monkeypatch.setattr(parallel, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", stream)
    cr.cross_validate(cr.lasso(), X, y, cv=3, grid=[1])
    return stream.getvalue()


def test_compare_counts_its_methods_on_a_bar(monkeypatch):
    monkeypatch.setattr(parallel, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    cr.compare(cr.ridge(), X, y, methods=["cvxpy", "closed_form"])
    assert "compare" in terminal.getvalue()
    assert "0/2" in terminal.getvalue()


def test_a_terminal_gets_one_bar_for_the_whole_study(monkeypatch):
    text = drawn_on(Terminal(), monkeypatch)
    assert "cross_validate" in text
    assert "path" not in text
    cr.path(cr.lasso(), X, y)
    assert "path" in sys.stderr.getvalue()
    assert "grid" in sys.stderr.getvalue()


def test_short_work_and_log_files_get_no_bar(monkeypatch):
    assert drawn_on(Terminal(), monkeypatch, quiet_seconds=1e6) == ""
    assert drawn_on(io.StringIO(), monkeypatch) == ""


def test_the_bar_shows_before_a_slow_first_piece_ends(monkeypatch):
    monkeypatch.setattr(parallel, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", stream := Terminal())

    def slow(_):
        deadline = time.monotonic() + 10
        while not stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return stream.getvalue()

    assert "0/1" in parallel.run_each(slow, [0], n_jobs=None, label="slow")[0]


def test_a_notebook_gets_a_bar(monkeypatch):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    assert "cross_validate" in drawn_on(io.StringIO(), monkeypatch)


def test_ctrl_c_stops_a_study_and_is_not_taken_for_a_failed_method(monkeypatch):
    calls = []

    def interrupted(*given):
        calls.append(given)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Homotopy, "at_level", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cr.cross_validate(cr.lasso(), X, y)
    assert len(calls) == 1


def test_threads_keep_the_order():
    with joblib.parallel_config(backend="threading"):
        outcomes = parallel.run_each(
            lambda k: (k, threading.current_thread()), range(9), n_jobs=2, label="test"
        )
    assert [k for k, _ in outcomes] == list(range(9))
    assert all(thread is not threading.current_thread() for _, thread in outcomes)


def test_a_lambda_penalty_runs_unchanged_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    penalty = cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 1)) / 2)
    study = {"model_or_models": cr.Penalized(penalty), "X": X, "y": y, "grid": [30, 3], "cv": 3}
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = cr.cross_validate(**study)
        ran_there = client.run(
            lambda: "convexreg.families.regularized.presolve.driver" in sys.modules
        )
    assert any(ran_there.values())
    here = cr.cross_validate(**study)
    np.testing.assert_allclose(remote.scores, here.scores, rtol=1e-9)
    assert remote.best == here.best
