"""`method="auto"` against the quickest of our own methods, each run by name."""

import math
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import losses
import numpy as np
import smo
import solves
from measure import Row, timed
from problems import ar1

import convexreg as cr
from convexreg.core import jit
from convexreg.core.data import check_data
from convexreg.verbs import task_for

TARGET = 2.0  # at most, of auto's time over the quickest
_RUNS = 2
_GRACE = 0.05  # seconds past auto's own time, after which a method is stopped as the slower


def problems() -> Iterator[tuple[str, Any, np.ndarray, np.ndarray]]:
    for case in (*solves.CASES, *solves.WIDE_CASES):
        X, y, lam = solves.problem(case.shape)
        yield solves.title(case.penalty, case.shape), solves.model(case.penalty, lam), X, y
    for name, case in losses.CASES.items():
        X, y, lam = losses.problem(name, losses.SHAPE)
        model = cr.Penalized(cr.Penalty(solves.fused), lam, loss=case.loss)
        yield losses.title(name, losses.SHAPE), model, X, y
    for n, p in (20_000, 200), (200, 2_000), (1_000, 1_000):
        X, y, lam = solves.problem((n, p))
        models = {
            "ridge": cr.ridge(lam=lam),
            "elastic net": cr.elastic_net(l1=lam, l2=lam),
            "bridge(1.5)": cr.bridge(1.5, lam=lam),
            "SLOPE": cr.Penalized(cr.penalties.Slope(np.linspace(2, 1, p)), lam),
            "group lasso": cr.Penalized(cr.penalties.GroupLasso(np.arange(p) // 5), lam),
        }
        yield from ((solves.title(name, (n, p)), model, X, y) for name, model in models.items())
    yield "solve, SVR, RBF, n=2000", smo.MODEL, *smo.friedman(2_000)
    yield "solve, SVR, linear, 5000×20", cr.svr(0.5, C=1), *ar1(5_000, 20)


def speed() -> list[Row]:
    jit.PATIENCE = 0.0  # as after the first few solves
    for model in cr.elastic_net(l1=1, l2=1), smo.MODEL:
        cr.compare(model, *ar1(60, 20))  # imports, and Numba's compilation
    return [race(*problem) for problem in problems()]


def race(work: str, model: Any, X: np.ndarray, y: np.ndarray) -> Row:
    fit, first = timed(lambda: cr.solve(model, X, y, method="auto"))
    methods = task_for(model, check_data(X, y)).methods()
    times = {
        name: _seconds(lambda name=name: cr.solve(model, X, y, method=name), 1.5 * first + _GRACE)
        for name in ["auto", *(name for name, each in methods.items() if not each.refusal)]
    }
    ours = min(times.pop("auto"), first)
    best = min(times, key=times.__getitem__)
    return {
        "work": work,
        "method": fit.method,
        "seconds": ours,
        "against": best,
        "their_seconds": times[best],
        "ratio": ours / times[best],
        "met": ours <= TARGET * times[best],
        "aim": f"within {TARGET:g} times the quickest method",
    }


def _seconds(run: Callable[[], Any], limit: float) -> float:
    """The best time, or ∞. It runs in a child, since nothing else can stop a solver."""
    context = multiprocessing.get_context("fork")
    best = context.Value("d", math.inf, lock=False)

    def repeat() -> None:
        for _ in range(_RUNS):
            signal.setitimer(signal.ITIMER_PROF, limit)
            started = time.thread_time()  # the timer makes the process's clock coarse
            try:
                run()
            except (cr.ConvergenceError, ValueError):
                return
            best.value = min(best.value, time.thread_time() - started)

    child = context.Process(target=repeat)
    child.start()
    child.join()
    return best.value
