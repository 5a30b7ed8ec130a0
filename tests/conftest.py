import contextlib
import gc
import os

import pytest
from hypothesis import settings

pytest_plugins = ["browsers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_collection_finish():
    """What the imports made lives to the end, so no later collection need look at it."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The matrices are small, and the tests already run in parallel."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def _outside_the_checkout(tmp_path_factory):
    """So that a default file name, such as the explorer's, leaves nothing in it."""
    with contextlib.chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture(scope="session")
def diabetes():
    """Raw columns, in their own units."""
    from sklearn.datasets import load_diabetes

    return load_diabetes(return_X_y=True, scaled=False)
