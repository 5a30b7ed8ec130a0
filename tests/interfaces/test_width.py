"""Whatever a result holds, it prints within 100 columns."""

import dataclasses

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from support import regression

import convexreg as cr
from convexreg.core.results.base import Result, Table


class Shown(Result):
    blocks: list

    def _blocks(self):
        return self.blocks


def widest(result):
    return max(map(len, repr(result).splitlines()), default=0)


@given(
    st.lists(st.tuples(st.integers(0, 150), st.integers(1, 1500)), min_size=1, max_size=15),
    st.booleans(),
)
def test_any_table_fits_and_keeps_its_numbers_whole(lengths, headed):
    header = ["h" * heading for heading, _ in lengths] if headed else ()
    numbers = [-1.23456e-100 * (k + 1) for k in range(len(lengths))]
    shown = Shown(blocks=[Table(header, [["x" * cell for _, cell in lengths], numbers])])
    assert widest(shown) <= 100
    assert all(f"{number:.6g}" in repr(shown) for number in numbers)


def test_a_long_note_is_wrapped_and_loses_no_word():
    note = " ".join(f"word-{k}" for k in range(200))
    assert widest(Shown(blocks=[note])) <= 100
    assert repr(Shown(blocks=[note])).split() == note.split()


def test_long_names_and_models_fit():
    X, y = regression(20, 6)
    table = pd.DataFrame(X, columns=[f"{'a long name ' * 20}{j}" for j in range(6)])
    terms = [cr.penalties.L1([j, 1, 2, 3, 4, 5]) for j in range(6)]
    model = cr.Penalized(sum(terms))
    results = [
        cr.solve(model, table, y),
        cr.path(cr.lasso(), table, y),
        cr.cross_validate([model, cr.ridge()], table, y, cv=2),
    ]
    assert max(map(widest, results)) <= 100


def test_a_comparison_is_one_table_and_says_what_did_not_converge():
    methods = ["clarabel", "augmented_lagrangian", "admm"]
    report = cr.compare(cr.lasso(lam=3), *regression(20, 4), methods=methods)
    assert "converged: every method" in repr(report)
    rows = (*report.rows[:2], report.rows[2]._replace(status="not converged"))
    text = repr(dataclasses.replace(report, rows=rows))
    assert sum(line.startswith("---") for line in text.splitlines()) == 1
    assert "\nnot converged: admm\n" in text


def test_a_long_formula_breaks_between_its_settings():
    settings = [f"a{k} = {k} + 1" for k in range(20)]
    shown = Shown(blocks=[f"min  {'x + ' * 20}x   with {', '.join(settings)}"])
    assert widest(shown) <= 100
    assert all(setting in repr(shown) for setting in settings)
