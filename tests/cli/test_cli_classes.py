"""Class labels as people write them give the fit that scikit-learn gives for 0 and 1."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

x = np.array([0.3, 1.1, 1.9, 2.2, 3.7, 4.1, 5.3, 6.8])
y = np.array([0, 0, 1, 0, 1, 0, 1, 1])
SLOPE = LogisticRegression(tol=1e-12).fit(x[:, None], y, sample_weight=0.5).coef_[0]
LINE = "solve homes.csv --target y --model ridge --loss logistic --json"


def table(zeros, ones):
    """The spellings of each class are used in turn."""
    labels = [(zeros, ones)[one][row % len((zeros, ones)[one])] for row, one in enumerate(y)]
    return "x;y\n" + "".join(f"{value};{label}\n" for value, label in zip(x, labels, strict=True))


@pytest.mark.parametrize(
    ("zeros", "ones", "flags", "told"),
    [
        (["0", "0.0", "-0"], ["1.00"], "", ""),
        (["−1", "-1"], ["+1"], "", ""),
        (["No", "no "], ["YES", "Yes", "yes"], "", ""),
        (["FALSE"], ["TRUE"], "", ""),
        (["-"], ["+"], "", ""),
        (["2"], ["10"], "", "class 1 is '10' and class 0 is '2'"),
        (["benign"], ["Malignant"], "", "class 1 is 'Malignant'"),
        (["none"], ["some"], "", "class 1 is 'some'"),
        (["nein"], ["ja"], "--positive Ja", ""),
        (["1"], ["0"], "--positive 0.0", ""),
        (["cat", "dog"], ["bird"], "--positive bird", "class 0 is 'cat', 'dog'"),
    ],
)
def test_labels(run, zeros, ones, flags, told):
    outcome = run(f"{LINE} {flags}", table(zeros, ones))
    assert outcome.json()["coef"] == pytest.approx(SLOPE, rel=1e-6)
    assert told in outcome.err
    assert bool(outcome.err) == bool(told)


@pytest.mark.parametrize("mark", ["", "NA", "-"])
def test_a_missing_label_is_no_class(run, mark):
    text = table(["no"], ["yes"]) + f"9.5;{mark}\n"
    assert "row 10, column 'y': the cell is missing" in run(f"{LINE} --positive yes", text).err
    assert run(f"{LINE} --drop-missing").json()["coef"] == pytest.approx(SLOPE, rel=1e-6)


@pytest.mark.parametrize(
    ("line", "text", "cause"),
    [
        (LINE, table(["no"], ["yes"]) + "9.5;yse\n", "'yse', is first on row 10"),
        (LINE, table(["no"], ["NO"]), "every label is 'no'"),
        (f"{LINE} --positive si", table(["no"], ["yes"]), "which has: 'no', 'yes'"),
        ("solve homes.csv --target y --model ridge", table(["no"], ["yes"]), "--loss logistic"),
    ],
)
def test_labels_that_cannot_be_read_stop_the_run(run, line, text, cause):
    outcome = run(line, text)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err
