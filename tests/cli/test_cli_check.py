"""`convexreg check FILE`."""

from pathlib import Path

import pytest

HOMEWORK = r"""\documentclass{article}
\newcommand{\w}{\mathbf{w}}
\begin{document}
By Hölder, or so we hope:
\[ \oint \w = 0 \]
\begin{align*}
\|y - X\w\|^2 &= (y - X\w)^T (y - X\w) \\
              &= y^T y - 2 y^T X \w + \w^T X^T X \w
\end{align*}
\end{document}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_part_of_a_document_is_checked_with_its_macros(run, encoding, newline):
    Path("ridge.tex").write_text(HOMEWORK, encoding, newline=newline)
    outcome = run("check ridge.tex --lines 6 9")
    assert outcome.code == 0
    assert "each of 2 steps" in outcome.out


def test_a_false_step_is_given_with_its_line(run):
    Path("steps.txt").write_text("% shapes: a c=p\n(a + 1)^2 = (a + 1)(a + 1)\n = a^2 + a + 1\n")
    outcome = run("check steps.txt")
    assert outcome.code == 1
    assert "step 2 is false (line 3)" in outcome.out
    assert run("check steps.txt --json").json()["step"] == 2


def test_shapes_and_random_symbols_come_from_flags(run):
    Path("steps.txt").write_text(r"E[\|\epsilon\|^2] = n \sigma^2")
    assert run("check steps.txt --shapes epsilon=n sigma --random epsilon").code == 0


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (HOMEWORK.encode(), r"ridge.tex, line 5, column 4: \oint"),
        (HOMEWORK.encode("cp1252"), "--encoding"),
        (b"w = w + z", "The shapes are X=n,p"),
        (None, "ridge.tex"),
    ],
)
def test_what_cannot_be_read_is_bad_input(run, raw, words):
    if raw:
        Path("ridge.tex").write_bytes(raw)
    outcome = run("check ridge.tex")
    assert outcome.code == 2
    assert words in outcome.err
