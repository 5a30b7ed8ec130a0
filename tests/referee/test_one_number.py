"""A prox or a conjugate may be written for one number, in Python or in SymPy."""

import math

import numpy as np
import pytest
import sympy as sp

import convexreg as cr

P = cr.penalties
v, t, z, y = sp.symbols("v t z y")


@pytest.mark.parametrize(
    ("check", "f", "subject"),
    [
        (cr.check_prox, lambda v, t: math.copysign(max(abs(v) - t, 0), v), P.L1()),
        (cr.check_prox, sp.sign(v) * sp.Max(abs(v) - t, 0), P.L1()),
        (cr.check_prox, v + y * sp.Min(sp.Max(1 - y * v, 0), t), cr.losses.Hinge()),
        (cr.check_conjugate, lambda z: 0 if abs(z) <= 1 else math.inf, P.L1()),
        (cr.check_conjugate, lambda z: z**2 / 4, P.SquaredL2()),
        (
            cr.check_conjugate,
            sp.Piecewise((z**2 / 2, abs(z) <= 2), (sp.oo, True)),
            cr.losses.Huber(2),
        ),
    ],
)
def test_a_right_one_passes(check, f, subject):
    result = check(f, subject)
    assert result.ok
    assert "applied to each entry" in result.diagnosis


def test_what_derive_gives_can_be_checked():
    net = P.ElasticNet(0.3)
    assert cr.check_prox(cr.derive(net).prox, net)


def test_a_slip_in_one_is_named():
    assert "the factor 2 is missing" in cr.check_prox(v / (1 + t), P.SquaredL2()).diagnosis


def test_it_does_not_excuse_a_penalty_that_ties_entries_together():
    assert not cr.check_prox(lambda v, t: v - t if v > t else min(v + t, 0), P.MaxNorm())


def test_a_function_of_vectors_that_breaks_is_not_taken_for_one():
    result = cr.check_prox(lambda v, t: v / (1 + 2 * t * np.ones(97)), P.SquaredL2())
    assert result.diagnosis.startswith("could not be checked")


def test_a_symbol_with_no_meaning_is_refused():
    with pytest.raises(ValueError, match=r"the symbol gamma.*in v and t"):
        cr.check_prox(v / (1 + sp.Symbol("gamma") * t), P.SquaredL2())
