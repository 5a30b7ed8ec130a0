"""Data that many tests share."""

import importlib.util

import numpy as np
import pytest

needs_ecos = pytest.mark.skipif(not importlib.util.find_spec("ecos"), reason="ECOS is optional")
ECOS = pytest.param("ecos", marks=needs_ecos)


def regression(n=40, p=6, seed=0, noise=1.0):
    """Correlated, uncentred columns of unequal spread, and a truth with zeros in it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))
    X = X * rng.uniform(0.5, 3, p) + rng.uniform(-2, 4, p)
    w = np.zeros(p)
    w[:3] = [2.0, -1.5, 0.8][:p]
    return X, X @ w + 5 + noise * rng.standard_normal(n)
