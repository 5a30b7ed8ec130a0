"""How every benchmark measures time and memory."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

Row = dict[str, Any]


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and CPU seconds."""
    started = time.process_time()
    return run(), time.process_time() - started


def footprint(work: str, prepare: Callable[..., tuple], *shape: Any, cache: float = 0) -> Row:
    """Time and peak memory in a fresh process, so that no freed memory can be reused unseen.

    `prepare(*shape)` warms up and returns X and a function that does the work and gives its gap.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        row = process.submit(_footprint, prepare, shape).result()
    return {"work": work, **row, "limit": max(3 * row["data"], 300) + cache}


def _footprint(prepare: Callable[..., tuple], shape: tuple) -> Row:
    X, run = prepare(*shape)
    with threadpool_limits(1):
        Path("/proc/self/clear_refs").write_text("5")  # Linux: restart the record of the peak
        before = _megabytes("VmRSS")
        gap, seconds = timed(run)
    peak = _megabytes("VmHWM") - before
    return {"seconds": seconds, "gap": gap, "data": X.nbytes / 1e6, "peak": peak}


def _megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
