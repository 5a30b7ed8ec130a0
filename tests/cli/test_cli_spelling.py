import numpy as np
import pytest

from convexreg.cli import main

SAID = {
    "solve --model lasso --lam -1": "--lam must be",
    "solve --model svr": "one of --epsilon (the half-width of the tube) and --nu (",
    "solve --model svr --nu 0.5": "--nu 0.5 needs --C as well",
    "solve --model svr --epsilon 0.01": "Raise --epsilon, or give --C to",
    "solve --model local": "got no --bandwidth and no --span",
    "solve --model lasso --method smo": "--method must be",
    "solve --model lasso --delta 1e-9": "down to --delta 1e-09: ",
    "solve --model lasso --loss huber --huber-delta -1": "--huber-delta must be",
    "equivalence --model least_squares": "such as --model lasso or --model svr.",
    "equivalence --model local --span 1": "equivalence needs a model",
    "equivalence --model least_squares --loss huber --huber-delta 2": "--huber-delta 2.0 has only",
}


@pytest.mark.parametrize(("typed", "said"), SAID.items())
def test_an_error_speaks_of_flags(tmp_path, capsys, typed, said):
    rows = np.random.default_rng(0).random((20, 3)).round(3)
    np.savetxt(table := tmp_path / "t.csv", rows, delimiter=",", header="a,b,y", comments="")
    command, *flags = typed.split()
    assert main([command, str(table), "--target", "y", *flags]) == 2
    assert said in capsys.readouterr().err
