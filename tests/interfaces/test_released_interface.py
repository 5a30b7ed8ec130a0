"""What version 0.1.0 offered still works. Additions pass; a removal or a change fails.

`released_interface.toml` is the record. It is added to at a release, and never edited to fit.
"""

import ast
import inspect
import json
import re
import tomllib
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import regression

import convexreg as cr
from convexreg.cli import main

RELEASED = tomllib.loads(Path(__file__).with_name("released_interface.toml").read_text("utf-8"))
X, y = regression(20, 2)
MAKERS = {
    "model": cr.lasso,
    "elastic_net": lambda: cr.elastic_net(lam=1),
    "svr": lambda: cr.svr(1),
    "local": lambda: cr.local(span=0.5),
    "penalty": cr.penalties.L1,
    "formulate": lambda: cr.formulate(cr.ridge(), X, y),
    "solve": lambda: cr.solve(cr.ridge(), X, y),
    "compare": lambda: cr.compare(cr.ridge(), X, y, methods=["clarabel", "closed_form"]),
    "equivalence": lambda: cr.equivalence(cr.ridge(), X, y),
    "certify": lambda: cr.certify(cr.ridge(), X, y, cr.solve(cr.ridge(), X, y).coef),
    "check_prox": lambda: cr.check_prox(lambda v, t: v / (1 + 2 * t), cr.penalties.SquaredL2()),
    "path": lambda: cr.path(cr.ridge(), X, y, grid=[2, 1]),
    "cross_validate": lambda: cr.cross_validate(cr.ridge(), X, y, grid=[2, 1], cv=2),
    "bias_variance": lambda: cr.bias_variance(cr.ridge(), X, y, 1, repeats=3),
    "compare_penalties": lambda: cr.compare_penalties([cr.ridge()], repeats=3),
    "ConvexRegressor": lambda: cr.estimators.ConvexRegressor(cr.ridge()).fit(X, y),
    "InfeasibleError": lambda: cr.InfeasibleError("no fit"),
    "ConvergenceError": lambda: cr.ConvergenceError("no bound"),
}


class Parameter(NamedTuple):
    position: int | None  # None where it is given by name only
    default: str | None  # None where it is required


def written(function):
    """The parameters as they stand in a `def`, without annotations."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def parameters(signature):
    given = ast.parse(f"def f{signature}: ...").body[0].args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    positions = [*range(len(given.args)), *[None] * len(given.kwonlyargs)]
    names = [argument.arg for argument in given.args + given.kwonlyargs]
    return {
        name: Parameter(position, default and ast.unparse(default))
        for name, position, default in zip(names, positions, defaults, strict=True)
    }


def broken(released, current):
    """The parameters through which a call that once worked now fails, or means something else."""
    old, new = parameters(released), parameters(current)
    changed = [
        name
        for name, was in old.items()
        if name not in new
        or was.position not in (None, new[name].position)
        or was.default not in (None, new[name].default)
    ]
    return changed + [name for name in new if name not in old and new[name].default is None]


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ("(X, y=None, more=0, tol=1, *, extra=2)", []),
        ("(X, *, tol=1)", ["y"]),
        ("(y, X, *, tol=1)", ["X", "y"]),
        ("(X, *, y, tol=1)", ["y"]),
        ("(X, y, *, tol=2)", ["tol"]),
        ("(X, y, *, tol)", ["tol"]),
        ("(X, y, *, tol=1, extra)", ["extra"]),
    ],
)
def test_only_additions_count_as_compatible(current, expected):
    assert broken("(X, y, *, tol=1)", current) == expected


@pytest.mark.parametrize(("name", "released"), RELEASED["calls"].items(), ids=RELEASED["calls"])
def test_a_call_keeps_its_arguments(name, released):
    module, _, own_name = f"cr.{name}".rpartition(".")
    assert own_name in (cr if module == "cr" else getattr(cr, module[3:])).__all__
    released = released.replace("method='cvxpy'", "method=None")  # as CHANGELOG.md says
    assert broken(released, written(attrgetter(name)(cr))) == []


@pytest.mark.parametrize("kind", RELEASED["attributes"])
def test_an_object_keeps_its_fields_and_methods(kind):
    made = MAKERS[kind]()
    assert [name for name in RELEASED["attributes"][kind].split() if not hasattr(made, name)] == []
    for name, released in RELEASED["methods"].get(kind, {}).items():
        assert broken(released, written(getattr(made, name))) == [], name


def test_errors_keep_their_base_classes():
    assert issubclass(cr.InfeasibleError, ValueError)
    assert issubclass(cr.ConvergenceError, RuntimeError)


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags_and_choices(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split()[1:], "--help"])
    usage = capsys.readouterr().out
    assert set(RELEASED["flags"][command].split()) - set(re.findall(r"[\w-]+", usage)) == set()


@pytest.mark.parametrize("line", RELEASED["json"])
def test_json_keeps_its_keys(line, tmp_path, capsys):
    table = tmp_path / "table.csv"
    np.savetxt(table, np.c_[X, y], delimiter=",", header="a,b,y", comments="")
    assert main([*line.split(), str(table), "--target", "y", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    for place, keys in RELEASED["json"][line].items():
        found = printed
        for step in filter(None, place.split("/")):
            found = found[int(step) if step.isdigit() else step]
        assert set(keys.split()) - found.keys() == set(), place
