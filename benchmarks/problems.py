"""The synthetic data of the benchmarks."""

import numpy as np

NONZEROS = 20
SIGNAL_TO_NOISE = 3  # as a ratio of standard deviations


def ar1(n: int, p: int, rho: float = 0.6, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Columns j and k have correlation rho^|j − k|. X is standardized and y is centred.

    So a solver with no intercept solves the same problem, and pays nothing for centring.
    """
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= columns.std(axis=1, keepdims=True)
    signal = rng.standard_normal(NONZEROS) @ columns[rng.choice(p, NONZEROS, replace=False)]
    y = signal + signal.std() / SIGNAL_TO_NOISE * rng.standard_normal(n)
    return np.ascontiguousarray(columns.T), y - y.mean()
