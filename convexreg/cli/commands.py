"""Each command, as a few calls of the library, and the model that its flags declare."""

import contextlib
import dataclasses
import inspect
import io
import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import convexreg
from convexreg import losses, penalties
from convexreg.cli.layout import Layout
from convexreg.cli.parser import KERNELS, LOSSES, MODEL_FLAGS, PENALTIES
from convexreg.cli.spelling import flag_for, with_flags
from convexreg.cli.table import NumberFormat, TextTable, encode_classes, encode_labels
from convexreg.comparator.verbs import compare, equivalence
from convexreg.core.errors import ConvergenceError, InfeasibleError
from convexreg.core.immutable import Immutable, defaults_of
from convexreg.core.model import Model
from convexreg.core.results.base import Result
from convexreg.studies.paths import path
from convexreg.verbs import solve

_CLASSIFIERS = "To predict a class, use --model svc, or --loss logistic, hinge or multinomial."


def run(options: Namespace) -> bool:
    """Whether everything agreed."""
    if options.command == "demo":
        from convexreg.cli.demo import demo

        return demo(options.full)
    if options.command == "check":
        from convexreg.cli.steps import checked

        verdict = checked(options)
        print(json.dumps(_plain(verdict), indent=1) if options.json else verdict)
        return verdict.ok
    if options.command == "explore":
        from convexreg.explorer import explore

        print(f"Wrote {explore(path=options.output)}. Open it in a browser.")
        return True
    with _in_flags():
        model = declared(options)
        if options.command == "derive":
            print(_derivation(options, model))
            return True
    if options.file is None:  # as in --target y table.csv
        if len(options.target) == 1:
            raise ValueError(f"Name the table, as in: {options.command} table.csv --target y ...")
        options.file = Path(options.target.pop())
    figure = _blank_figure(options)
    X, y, rows = _data(options, model)
    try:
        # A failing solver's line would spoil --json.
        with _in_flags(), contextlib.redirect_stdout(sys.stderr):
            result, agreed = _study(options, model, X, y, rows)
    except InfeasibleError as error:
        if error.points is None:
            raise
        rows = ", ".join(map(str, X.index[error.points]))
        raise InfeasibleError(
            f"{error} Those rows count from 0; in {options.file} they are rows {rows}."
        ) from error
    print(json.dumps(_plain(result), indent=1) if options.json else result, flush=True)
    if figure is not None:
        result.plot(figure.add_subplot())
        image = io.BytesIO()  # so that a failure to draw leaves an existing file alone
        figure.savefig(image, format=options.plot.suffix[1:].lower(), dpi=150)
        options.plot.write_bytes(image.getvalue())
    return agreed


@contextlib.contextmanager
def _in_flags(**renamed: str) -> Iterator[None]:
    """Around the library's work. Errors in the table are left alone, since they quote its cells."""
    try:
        yield
    except (ValueError, ConvergenceError) as error:
        message = str(error)
        for name, flag in renamed.items():
            message = message.replace(f"{name} must", f"{flag} must")
        error.args = (with_flags(message),)
        raise


def _derivation(options: Namespace, model: Model) -> str:
    from convexreg.derivations.verbs import derive

    subject = model if options.of is None else getattr(model, options.of, None)
    if subject is None:
        raise ValueError(f"{model!r} has no separate {options.of}; drop --of {options.of}.")
    derivation = derive(subject, weighted=options.weighted)
    return str(derivation.latex if options.latex else derivation)


def _study(options: Namespace, model: Model, X: Any, y: Any, rows: dict) -> tuple[Result, bool]:
    if options.command == "solve":
        return solve(model, X, y, method=options.method, **rows), True
    if options.command == "compare":
        comparison = compare(model, X, y, methods=options.methods, **rows)
        return comparison, comparison.verdict == "agree"
    if options.command == "equivalence":
        forms = equivalence(model, X, y, **rows)
        return forms, forms.holds
    sweep = {"grid": options.grid, "over": options.over, "method": options.method}
    return path(model, X, y, **sweep, **rows), True


def _data(options: Namespace, model: Model) -> tuple[Any, Any, Any]:
    def tell(message: str) -> None:
        print(f"convexreg: {message}", file=sys.stderr)

    layout = Layout(
        options.file, options.encoding, options.target[0], options.header, options.row_names, tell
    )
    table = TextTable(layout)
    targets = [table.find("--target", name) for name in options.target]
    target, labels = targets[0], None
    weights = options.weights and table.find("--weights", options.weights)
    offset = options.offset and table.find("--offset", options.offset)
    roles = [role for role in (*targets, weights, offset) if role]
    columns = table.features(options.columns, roles)
    spelling = NumberFormat(options.decimal, options.thousands)
    if not options.keep_totals:
        table.refuse_totals([*roles, *columns], spelling, options.drop_missing)
    if options.loss == "cox":
        if len(targets) != 2:
            raise ValueError("--loss cox needs two columns, as in --target TIME EVENT.")
        if options.positive is not None:
            encode_classes(table, targets[1], options.positive, spelling)
    elif model.classifies:
        for each in targets:
            amounts = spelling.read(table.cells[each]).dropna()
            shares = (
                options.loss == "logistic" and amounts.between(0, 1).all() and (amounts % 1).any()
            )
            if options.positive is not None or not shares:
                encode_classes(table, each, options.positive, spelling)
    elif options.positive is not None:
        raise ValueError(f"--positive does not apply to {model!r}. {_CLASSIFIERS}")
    elif getattr(getattr(model, "loss", None), "of_classes", False):
        if len(targets) > 1:
            raise ValueError(f"--loss multinomial takes one --target, of labels; got {targets}.")
        labels = encode_labels(table, target, spelling)
    elif spelling.read(cells := table.cells[target]).isna().all() and cells.nunique() == 2:
        first, second = cells.unique()
        raise ValueError(
            f"{options.file}, column {target!r} holds {first!r} and {second!r}, which are not "
            f"numbers. {_CLASSIFIERS}"
        )
    numbers = table.numbers([*columns, *roles], spelling, options.drop_missing)
    X, u = numbers[columns], numbers[weights] if weights else None
    if u is not None and u.min() < 0:
        raise ValueError(
            f"{options.file}, row {u.idxmin()}, column {weights!r}: --weights must not be "
            f"negative, got {u.min():g}. A weight of 0 leaves a row out."
        )
    if options.standardize:
        X = _standardized(X, np.ones(len(X)) if u is None else u.to_numpy())
    y = numbers[targets] if labels is None else numbers[target].astype(int).map(labels)
    y = numbers[target] if labels is None and len(targets) == 1 else y
    return X, y, {"sample_weight": u, "offset": numbers[offset] if offset else None}


def _standardized(X: Any, u: Any) -> Any:
    """A weight of 2 is the row twice here too. A constant column becomes zeros."""
    if not u.sum() > 1:
        raise ValueError("--standardize needs two rows, or weights that add up to more than 1.")
    shifted = X - X[u > 0].iloc[0]
    centred = shifted - u @ shifted / u.sum()
    return centred / np.sqrt(u @ centred**2 / (u.sum() - 1)).replace(0, 1)


def _blank_figure(options: Namespace) -> Any:
    """Checked before the work, so that a typo does not waste it."""
    if options.plot is None:
        return None
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    formats = sorted(figure.canvas.get_supported_filetypes().keys() - {"pgf"})
    if options.plot.suffix[1:].lower() not in formats:
        raise ValueError(f"--plot {options.plot} must end in one of {', '.join(formats)}.")
    if not options.plot.parent.is_dir():
        raise ValueError(f"--plot {options.plot}: the folder {options.plot.parent} does not exist.")
    if options.plot.is_dir():
        raise ValueError(f"--plot {options.plot} is a folder; name a file.")
    if options.plot.exists() and options.file.exists() and options.plot.samefile(options.file):
        raise ValueError(f"--plot {options.plot} is the table itself; choose another file.")
    return figure


def _plain(value: Any) -> Any:
    """As strict JSON, which has no infinity: that becomes "inf", and NaN becomes null."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        fields = {name: getattr(value, name) for name in names}
        if hasattr(type(value), "df"):  # it is worked out when read, and may be past a limit
            fields["df"] = None
            with contextlib.suppress(ValueError, ConvergenceError):
                fields["df"] = value.df  # type: ignore[union-attr]
        return _plain(fields | ({"rank": value.rank} if hasattr(value, "rank") else {}))
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if hasattr(value, "_asdict") or isinstance(value, dict):
        items = value if isinstance(value, dict) else value._asdict()
        return {name: _plain(item) for name, item in items.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return repr(value) if isinstance(value, Immutable) else value


_FLAG_OF = {("Huber", "delta"): "huber_delta", ("PseudoHuber", "delta"): "huber_delta"}
_NOT_IN_THE_THIRD_FORM = {"lam", "s", "l1", "l2", "kernel"}


class _Flags:
    """The flags that were given and have not yet been used."""

    def __init__(self, options: Namespace) -> None:
        names = (*MODEL_FLAGS, "loss", "kernel", "ties", "unpenalized")
        self.left = {name: v for name in names if (v := getattr(options, name)) is not None}
        if options.no_intercept:
            self.left["intercept"] = False
        if options.standardize_penalty:
            self.left["standardize"] = True

    def arguments_of(self, maker: Any, owner: str) -> dict[str, Any]:
        given = {}
        for name, default in defaults_of(maker).items():
            if (flag := _FLAG_OF.get((maker.__name__, name), name)) in self.left:
                given[name] = self.left.pop(flag)
            elif default is inspect.Parameter.empty:
                raise ValueError(f"{owner} needs {flag_for(flag)}.")
        return given

    def refuse_the_rest(self, owner: str) -> None:
        for name in self.left:
            raise ValueError(f"{flag_for(name)} does not apply to {owner}; drop it.")


def declared(options: Namespace) -> Any:
    flags, owner = _Flags(options), f"--model {options.model}"
    maker = getattr(convexreg, options.model)
    if "kernel" in defaults_of(maker) and "gamma" in flags.left:
        flags.left.setdefault("kernel", "rbf")
    given = flags.arguments_of(maker, owner)
    for part, catalogue, home in ("loss", LOSSES, losses), ("kernel", KERNELS, convexreg):
        if part in given:
            choice, build = f"--{part} {given[part]}", getattr(home, catalogue[given[part]])
            own = {name: flag for (of, name), flag in _FLAG_OF.items() if of == build.__name__}
            with _in_flags(**own):
                given[part] = build(**flags.arguments_of(build, choice))
            owner += f" {choice}"
    delta = flags.left.pop("delta", None) if "s" in defaults_of(maker) else None
    flags.refuse_the_rest(owner)
    if options.penalty and options.model != "lasso":
        raise ValueError("--penalty takes the place of the lasso's, so it needs --model lasso.")
    own = {"penalty": getattr(penalties, PENALTIES[options.penalty])()} if options.penalty else {}
    twin = maker(**given).replace(**own) if own else maker(**given)
    if delta is None:
        return twin
    for name in sorted(given.keys() & _NOT_IN_THE_THIRD_FORM):
        raise ValueError(f"--delta does not go with {flag_for(name)}; drop one of them.")
    kept = "loss", "intercept", "standardize", "unpenalized"
    return convexreg.ResidualConstrained(twin.penalty, delta, **{k: getattr(twin, k) for k in kept})
