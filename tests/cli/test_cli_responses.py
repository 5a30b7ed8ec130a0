"""Several targets, and a target with several classes."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, MultiTaskLasso

VALUES = np.random.default_rng(0).standard_normal((30, 4)).round(3)
KINDS = np.array(["oak", "ash", "elm"])[VALUES[:, 1:].argmax(axis=1)]
TABLE = pd.DataFrame(VALUES, columns=[*"abuv"]).assign(kind=KINDS).to_csv(index=False)


def test_several_targets(run):
    flags = "--columns a b --model lasso --penalty multi_task --lam 1 --json"
    fit = run(f"solve homes.csv --target u v {flags}", TABLE).json()
    other = MultiTaskLasso(1 / 30, tol=1e-13).fit(VALUES[:, :2], VALUES[:, 2:])
    assert_allclose(fit["coef"], other.coef_.T, atol=1e-7)


def test_several_classes_and_the_table_last(run):
    fit = run("solve --model ridge --loss multinomial --json --target kind homes.csv", TABLE).json()
    other = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-13).fit(VALUES, KINDS)
    assert fit["classes"] == ["ash", "elm", "oak"]
    assert_allclose(fit["coef"], other.coef_.T, atol=1e-7)


def test_classes_come_from_one_target(run):
    outcome = run("solve homes.csv --target kind u --model ridge --loss multinomial", TABLE)
    assert outcome.code == 2
    assert "one --target" in outcome.err
