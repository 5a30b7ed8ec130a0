"""Each command gives the library's result, and an exit code that says how it went."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from support import regression

import convexreg as cr
from convexreg.cli import commands, parser
from convexreg.cli.commands import declared

X, y = regression(n=20, p=3)
COUNTS = np.arange(20) % 3
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, count=COUNTS).to_csv(index=False)
ON_TABLE = "homes.csv --target y --columns a b c --model"


def test_compare_prints_its_verdict(run):
    outcome = run(f"compare {ON_TABLE} lasso --s 1.5", TABLE)
    assert (outcome.code, outcome.err) == (0, "")
    assert "verdict: agree" in outcome.out


def test_json_holds_the_fields_of_the_result(run):
    result = run(f"compare {ON_TABLE} lasso --s 1.5 --json", TABLE).json()
    expected = cr.compare(cr.lasso(s=1.5), X, y)
    assert list(result) == [field.name for field in dataclasses.fields(expected)]
    fit = result["solutions"]["clarabel"]
    assert fit["coef"] == pytest.approx(expected.solutions["clarabel"].coef, abs=1e-12)
    assert (fit["feature_names"], result["model"]) == (["a", "b", "c"], "lasso(s=1.5)")


def test_json_spells_out_infinity(run):
    result = run(f"equivalence {ON_TABLE} lasso --s 0 --json", TABLE).json()
    assert result["lam_range"] == [pytest.approx(cr.lam_max(cr.lasso(), X, y)), "inf"]


MODELS = {
    "ridge --no-intercept": cr.ridge(intercept=False),
    "Elastic-Net --l1 2 --l2 3": cr.elastic_net(l1=2.0, l2=3.0),
    "elastic_net --s 1 --alpha 0.3": cr.elastic_net(s=1, alpha=0.3),
    "bridge --q inf --lam 4": cr.bridge(np.inf, lam=4),
    "svr --epsilon 1 --C 2 --gamma 0.5": cr.svr(1, C=2, kernel=cr.RBFKernel(0.5)),
}


DECLARED = {
    "lasso --loss LogCosh": cr.lasso(loss=cr.losses.LogCosh()),
    "ridge --s 2 --loss huber --huber-delta 3": cr.ridge(s=2, loss=cr.losses.Huber(3)),
    "least-squares --loss quantile --tau 0.9": cr.least_squares(loss=cr.losses.Quantile(0.9)),
    "ridge --gamma 2": cr.ridge(kernel=cr.RBFKernel(2)),
    "svc --kernel polynomial --degree 3 --gamma 2": cr.svc(kernel=cr.PolynomialKernel(3, gamma=2)),
    "svr --nu 0.5 --C 1 --kernel linear": cr.svr(nu=0.5, C=1, kernel=cr.LinearKernel()),
    "adaptive-lasso --gamma 2 --s 1": cr.adaptive_lasso(gamma=2, s=1),
    "dantzig --lam 2": cr.dantzig(lam=2),
    "ridge --delta 9 --no-intercept": cr.ResidualConstrained(
        cr.penalties.SquaredL2(), 9, loss=cr.losses.Squared(1), intercept=False
    ),
    "SCAD --a 3": cr.scad(a=3),
    "mcp --gamma 2 --lam 0.1": cr.mcp(lam=0.1, gamma=2),
    "local --span 0.5 --degree 2": cr.local(span=0.5, degree=2),
}


@pytest.mark.parametrize(("flags", "model"), DECLARED.items(), ids=DECLARED)
def test_each_flag_reaches_the_part_that_takes_it(flags, model):
    assert (
        declared(parser.build_parser().parse_args(["derive", "--model", *flags.split()])) == model
    )


def test_every_loss_of_the_catalogue_has_a_name():
    assert set(cr.losses.__all__) - set(parser.LOSSES.values()) == {"Loss", "PredictionLoss"}


@pytest.mark.parametrize(("flags", "model"), MODELS.items(), ids=MODELS)
def test_flags_declare_the_model(run, flags, model):
    result = run(f"path {ON_TABLE} {flags} --grid 0.5 2 --json", TABLE).json()
    assert result["model"] == repr(model)
    assert result["objective"] == pytest.approx(cr.path(model, X, y, grid=[0.5, 2]).objective)


def test_standardizing_counts_a_weight_of_two_as_the_row_twice(run):
    line = f"equivalence {ON_TABLE} lasso --lam 9 --standardize --weights count --json"
    rows = np.repeat(X, COUNTS, axis=0)
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
    expected = cr.solve(cr.lasso(lam=9), scaled, np.repeat(y, COUNTS))
    assert run(line, TABLE).json()["solution"]["coef"] == pytest.approx(expected.coef)


def test_standardizing_makes_a_constant_column_zero(run):
    line = "path homes.csv --target y --model ridge --grid 0 --standardize --json"
    result = run(line, "k,x,y\n0.1,1,2\n0.1,2,4\n0.1,3,6\n").json()
    assert result["coef"] == [[0, pytest.approx(2)]]


def test_forms_that_do_not_match_exit_with_1(run):
    outcome = run(f"equivalence {ON_TABLE} ridge --s 0 --json", TABLE)
    assert (outcome.code, outcome.json()["holds"]) == (1, False)


@pytest.mark.parametrize("verdict", ["disagree", "inconclusive"])
def test_any_verdict_but_agreement_exits_with_1(run, monkeypatch, verdict):
    doubtful = dataclasses.replace(cr.compare(cr.ridge(), X, y), verdict=verdict)
    monkeypatch.setattr(commands, "compare", lambda *data, **options: doubtful)
    assert run(f"compare {ON_TABLE} ridge", TABLE).code == 1


def test_an_uncertified_solve_exits_with_1(run, monkeypatch):
    def fail(*data, **options):
        raise cr.ConvergenceError("stuck")

    monkeypatch.setattr(commands, "path", fail)
    assert run(f"path {ON_TABLE} lasso", TABLE) == (1, "", "convexreg: stuck\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("lasso --s -1", "s must be a finite number of at least 0"),
        ("lasso --s 1 --lam 1", "not both"),
        ("lasso --s 1,5", "--s: invalid"),
        ("lasso --q 1", "--q does not apply to --model lasso"),
        ("bridge", "needs --q"),
        ("lasso --loss quantile", "--loss quantile needs --tau"),
        (
            "lasso --loss absolute --tau 0.5",
            "--tau does not apply to --model lasso --loss absolute",
        ),
        ("svc --loss hinge", "--loss does not apply"),
        ("ridge --kernel linear --gamma 1", "--gamma does not apply"),
        ("lasso --positive 1", "--positive does not apply"),
        ("lasso --delta 1 --s 1", "--delta does not go with --s"),
        ("least_squares --delta 1", "--delta does not apply"),
        ("lars", "invalid choice"),
        ("lasso --plot figure.txt", "must end in one of"),
        ("lasso --plot nowhere/figure.png", "does not exist"),
    ],
)
def test_bad_flags_exit_with_2(run, flags, cause):
    outcome = run(f"compare {ON_TABLE} {flags}", TABLE)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_rows_that_break_a_hard_tube_are_numbered_as_in_the_file(run):
    line = "compare homes.csv --target y --model svr --epsilon 1"
    outcome = run(line, "Title\nx,y\n1,3\n\n0,0\n1,9\n2,0\n")
    assert outcome.code == 2
    assert outcome.err.endswith("in homes.csv they are rows 5, 6, 7.\n")


@pytest.mark.parametrize("command", ["compare", "equivalence", "path"])
def test_plot_saves_a_figure_and_leaves_the_json_alone(run, command):
    outcome = run(f"{command} {ON_TABLE} ridge --s 1.5 --json --plot figure.SVG", TABLE)
    assert outcome.code == 0
    assert outcome.json()
    assert "<svg" in Path("figure.SVG").read_text(encoding="utf-8")


def test_explore_passes_its_output_on(run, monkeypatch):
    refused = run("explore -o nowhere/lecture.html")
    assert refused.code == 2
    assert "nowhere" in refused.err
    monkeypatch.setattr("convexreg.explorer.explore", lambda path: path)
    assert run("explore") == (0, "Wrote lecture.html. Open it in a browser.\n", "")


def test_derive_prints_text_or_latex(run):
    derivation = cr.derive(cr.svr(0.5, C=2))
    assert run("derive --model svr --epsilon 0.5 --C 2") == (0, f"{derivation}\n", "")
    assert run("derive --model svr --epsilon 0.5 --C 2 --latex").out == f"{derivation.latex}\n"
    assert "ω" in run("derive --model ridge --weighted").out
    assert run("derive --model lasso --of penalty").out == f"{cr.derive(cr.penalties.L1())}\n"
    assert "drop --of loss" in run("derive --model svc --of loss").err


def test_the_method_can_be_chosen(run):
    fit = run(f"solve {ON_TABLE} lasso --lam 2 --method reference --json", TABLE).json()
    assert fit["method"] == cr.solve(cr.lasso(lam=2), X, y, method="reference").method
    assert fit["coef"] == pytest.approx(Lasso(2 / len(y), tol=1e-12).fit(X, y).coef_)
    assert run(f"path {ON_TABLE} lasso --grid 2 --method scs --json").json()["methods"] == ["scs"]
    both = run(f"compare {ON_TABLE} ridge --methods clarabel admm --json").json()
    assert list(both["solutions"]) == ["clarabel", "admm"]


def test_the_module_runs_where_the_console_has_no_greek(tmp_path):
    (tmp_path / "homes.csv").write_text(TABLE)
    root = str(Path(cr.__file__).parents[1])
    for line, code in (f"equivalence {ON_TABLE} ridge --s 0", 1), ("compare --help", 0):
        done = subprocess.run(
            [sys.executable, "-m", "convexreg", *line.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": root},
            capture_output=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (code, b"")
        assert "λ" in done.stdout.decode()


PAGE = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")


@pytest.mark.parametrize("line", re.findall(r"^convexreg (.*)", PAGE, re.M))
def test_each_command_in_the_docs_runs(run, line):
    homes = pd.DataFrame(X, columns=["area", "age", "rooms"])
    homes.assign(sold=np.where(y > np.median(y), "yes", "no")).to_csv("sales.csv", index=False)
    Path("homework.tex").write_text(
        "\n" * 45 + r"\[ \|X \beta\|^2 = \beta^T X^T X \beta \]" + "\n" * 20
    )
    outcome = run(line, homes.assign(price=50 * y).to_csv(index=False))
    assert (outcome.code, outcome.err) == (0, "")
