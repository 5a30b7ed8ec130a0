"""The commands and their flags."""

import argparse
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

# Models, losses and kernels are named here and loaded later, so that --help is quick.
MODELS = (
    "least_squares",
    "ridge",
    "lasso",
    "elastic_net",
    "bridge",
    "adaptive_lasso",
    "scad",
    "mcp",
    "dantzig",
    "svr",
    "svc",
    "local",
)
LOSSES = {
    "squared": "Squared",
    "absolute": "Absolute",
    "huber": "Huber",
    "pseudo_huber": "PseudoHuber",
    "quantile": "Quantile",
    "epsilon_insensitive": "EpsilonInsensitive",
    "log_cosh": "LogCosh",
    "logistic": "Logistic",
    "hinge": "Hinge",
    "poisson": "Poisson",
    "multinomial": "Multinomial",
    "cox": "Cox",
}
PENALTIES = {"multi_task": "MultiTask", "nuclear": "Nuclear"}  # in place of the lasso's
KERNELS = {"linear": "LinearKernel", "polynomial": "PolynomialKernel", "rbf": "RBFKernel"}
MODEL_FLAGS = {
    "lam": "the regularization parameter λ, for the penalized form",
    "s": "the budget: the most that the penalty may be, for the constrained form",
    "delta": "the most that the loss may be, for the form that minimizes the penalty",
    "q": "bridge: the exponent, from 0 to inf",
    "alpha": "elastic_net: the share of the L1 term",
    "l1": "elastic_net: λ₁",
    "l2": "elastic_net: λ₂",
    "a": "scad: the penalty is flat beyond aλ",
    "gamma": "the γ of mcp, adaptive_lasso or a kernel; with no --kernel, that is the RBF kernel",
    "epsilon": "svr, --loss epsilon_insensitive: the half-width of the tube",
    "nu": "svr: in place of epsilon, the share of the rows to leave outside the tube",
    "C": "svr, svc: the price of slack; without it the tube or margin is hard",
    "bandwidth": "local: the width of the Gaussian weights",
    "span": "local: the share of the rows in each fit",
    "degree": "local, --kernel polynomial: the degree",
    "coef0": "--kernel polynomial: the constant in (γ xᵀz + coef0)^degree",
    "huber_delta": "--loss huber or pseudo_huber: the residual where a square turns into a line",
    "tau": "--loss quantile: the quantile to fit, between 0 and 1",
}
_ON_A_TABLE = {
    "solve": "fit a model, and print its coefficients and duality gap",
    "compare": "solve by every method that applies, and say whether they agree",
    "equivalence": "find the λ of a budget s, or the s of a λ",
    "path": "solve over a grid of λ, s or C",
}
_METHODS = "cvxpy, reference (without CVXPY), auto (the fastest), or one that compare lists"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="convexreg",
        description="Regression as CVXPY problems, solved with evidence and checked twice.",
        epilog="Exit status: 0 on agreement, 1 otherwise, 2 on bad input.",
    )
    parser.add_argument("--version", action="version", version=version("convexreg"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # Without abbreviations, a flag added later cannot break a script.
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "a tour in one screen, on the diabetes data")
    demo.add_argument("--full", action="store_true", help="print the table of every check")
    explore = commands.add_parser("explore", help="write an interactive page that works offline")
    explore.add_argument(
        "-o",
        "--output",
        type=Path,
        default="lecture.html",
        metavar="FILE",
        help="the page to write; by default %(default)s",
    )
    _add_check_flags(command("check", "find the first false step of a derivation in LaTeX"))
    derive = command("derive", "write out a model's Lagrangian, dual and optimality conditions")
    _add_model_flags(derive)
    derive.add_argument(
        "--of",
        choices=("penalty", "loss"),
        help="derive the subdifferential, prox and conjugate of this part of the model instead",
    )
    derive.add_argument("--weighted", action="store_true", help="write it with sample weights")
    derive.add_argument("--latex", action="store_true", help="print LaTeX, to use with amsmath")
    on_a_table = {name: command(name, summary) for name, summary in _ON_A_TABLE.items()}
    for each in on_a_table.values():
        _add_table_flags(each)
        _add_model_flags(each)
        output = each.add_argument_group("output")
        output.add_argument("--json", action="store_true", help="print the result's fields")
        output.add_argument("--plot", type=Path, metavar="FILE", help="save a figure")
    for name, default in ("solve", None), ("path", "auto"):
        meaning = f"{_METHODS}; by default {default or 'cvxpy, or auto for a large problem'}"
        on_a_table[name].add_argument("--method", default=default, metavar="NAME", help=meaning)
    on_a_table["compare"].add_argument(
        "--methods", nargs="+", metavar="NAME", help=f"only these, each being {_METHODS}"
    )
    on_a_table["path"].add_argument("--over", metavar="NAME", help="the parameter to sweep")
    on_a_table["path"].add_argument(
        "--grid", type=float, nargs="+", metavar="VALUE", help="the values to solve at"
    )
    return parser


def _add_check_flags(check: argparse.ArgumentParser) -> None:
    check.add_argument("file", type=Path, help="a text or .tex file")
    for flag, metavar, meaning in (
        ("--shapes", "NAME=DIMS", "as X=n,p y=n lambda, where a name alone is a number"),
        ("--random", "NAME", "the symbols that expectations are taken over"),
    ):
        check.add_argument(flag, nargs="+", default=[], metavar=metavar, help=meaning)
    check.add_argument(
        "--lines", type=int, nargs=2, metavar=("FIRST", "LAST"), help="read only these lines"
    )
    check.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    check.add_argument("--json", action="store_true", help="print the result's fields")


def _add_table_flags(command: argparse.ArgumentParser) -> None:
    table = command.add_argument_group("table")
    table.add_argument("file", type=Path, nargs="?", help="a CSV or similar table")
    table.add_argument(
        "--target",
        required=True,
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the column to predict, or several",
    )
    table.add_argument(
        "--columns", nargs="+", metavar="NAME", help="the columns of X; by default all the others"
    )
    table.add_argument(
        "--header",
        type=_header_row,
        metavar="ROW",
        help="the row of column names, from 1; or none, to name the columns 1, 2, 3 and so on",
    )
    table.add_argument("--row-names", action="store_true", help="the first column names the rows")
    table.add_argument(
        "--positive", metavar="LABEL", help="for a classifier: the target's label of class 1"
    )
    table.add_argument("--weights", metavar="NAME", help="a column of sample weights")
    table.add_argument(
        "--offset", metavar="NAME", help="a column to add to Xw + b, with no coefficient"
    )
    table.add_argument(
        "--standardize", action="store_true", help="give each column mean 0 and sample sd 1"
    )
    table.add_argument("--drop-missing", action="store_true", help="skip rows with missing cells")
    table.add_argument(
        "--keep-totals", action="store_true", help="fit rows that look like totals or means too"
    )
    table.add_argument(
        "--decimal", choices=(".", ","), default=".", metavar="MARK", help="a comma, as in 1,5"
    )
    table.add_argument("--thousands", default="", metavar="MARK", help="as in 1,234.5")
    table.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")


def _add_model_flags(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("model")

    def choice(flag: str, names: Iterable[str], required: bool = False) -> None:
        by_letters = {_letters(name): name for name in names}
        model.add_argument(
            flag,
            required=required,
            choices=list(names),
            type=lambda name: by_letters.get(_letters(name), name),
            metavar="NAME",
            help=", ".join(names),
        )

    choice("--model", MODELS, required=True)
    choice("--loss", LOSSES)
    choice("--kernel", KERNELS)
    choice("--ties", ("breslow", "efron"))
    choice("--penalty", PENALTIES)
    for name, meaning in MODEL_FLAGS.items():
        kind = int if name == "degree" else float
        model.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="VALUE", help=meaning)
    model.add_argument("--no-intercept", action="store_true", help="fix b at 0")
    model.add_argument(
        "--standardize-penalty",
        action="store_true",
        help="penalize as if each column had sd 1, but report coefficients in the table's units",
    )
    model.add_argument(
        "--unpenalized", nargs="+", metavar="NAME", help="columns that the penalty leaves out"
    )


def _header_row(text: str) -> int | str:
    if text.lower() == "none":
        return "none"
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"give a row's number, from 1, or none; got {text!r}")
    return int(text)


def _letters(name: str) -> str:
    """So that log-cosh, log_cosh and LogCosh are one name."""
    return "".join(filter(str.isalnum, name)).lower()
