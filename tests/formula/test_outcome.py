"""Which value is the event, from tables and from arrays."""

import numpy as np
import pandas as pd
import pytest
from export.parts import as_json, outcome_from
from formula.support import ROWS, prepared
from numpy.testing import assert_array_equal

import logitkit as lk
from logitkit.errors import OptionError, OutcomeError
from logitkit.formula.arrays import read_outcome_array
from logitkit.formula.roles import Roles


def from_table(values, positive=None, multinomial=False):
    result = prepared(
        "y ~ 1", pd.DataFrame({"y": values}), positive=positive, multinomial=multinomial
    )
    return result.outcome, next(iter(result.blocks)).y


def from_array(values, positive=None, multinomial=False):
    return read_outcome_array(np.array(values), Roles(positive, multinomial))


both_doors = pytest.mark.parametrize("read", [from_table, from_array])


@both_doors
@pytest.mark.parametrize(
    ("values", "positive", "classes"),
    [
        ([1, 0, 1], None, (0, 1)),
        ([True, False, True], None, (False, True)),
        ([2, 1, 2], None, (1, 2)),
        ([0.5, -1, 0.5], None, (-1, 0.5)),
        (["Yes", "no", " Yes"], None, ("no", "Yes")),
        (["case", "control", "CASE"], None, ("control", "case")),
        (["B", "M", "B"], "b", ("M", "B")),
        ([0, 1, 0], 0, (1, 0)),
        ([1, 2, 1], "1", (2, 1)),
        ([False, True, False], "false", (True, False)),
    ],
)
def test_the_event(read, values, positive, classes):
    outcome, y = read(values, positive)
    assert repr(outcome.classes) == repr(classes)
    assert_array_equal(y, [1, 0, 1])
    assert outcome.describe() == f"y = {classes[1]}"
    assert outcome_from(as_json(outcome)) == outcome


@both_doors
def test_many_values(read):
    outcome, y = read(["c", "a", "b", "a"], "a")
    assert (outcome.classes, y.tolist()) == (("not a", "a"), [0, 1, 0, 1])
    outcome, y = read([10, 2, 3, 2], multinomial=True)
    assert (outcome.classes, y.tolist()) == ((2, 3, 10), [2, 0, 1, 0])


@both_doors
@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [
        (["B", "M", "B"], None, r"'B' \(2\), 'M' \(1\).*positive="),
        (["yes", "no", "maybe"], None, "multinomial=True"),
        ([0, 1, 2], None, "trials="),
        ([1, 1], None, "only one value"),
        (["yes", "Yes"], "yes", "only one value"),
        (["sick", "well"], "sik", "Did you mean 'sick'"),
    ],
)
def test_unclear_outcomes_are_refused(read, values, positive, message):
    with pytest.raises(OutcomeError, match=message):
        read(values, positive)


def test_arrays_with_gaps_and_counts():
    for values in ([1, np.nan, 0], ["yes", None, "no"], [True, pd.NA, False]):
        assert_array_equal(from_array(values)[1], [1, np.nan, 0])
    y = np.array([0.0, 1.0])
    assert read_outcome_array(y, Roles())[1] is y
    assert_array_equal(read_outcome_array(y, Roles(), trials=np.array([0, 4]))[1], [0, 0.25])
    with pytest.raises(OutcomeError, match="more successes than trials in row 2"):
        read_outcome_array(y, Roles(), trials=np.array([1, 0]))
    with pytest.raises(OptionError, match="multinomial and positive cannot"):
        lk.fit_arrays(y, y, positive=1, multinomial=True)


@pytest.mark.parametrize(
    ("left", "expected"), [('I(g == "A")', ROWS.g == "a"), ("{z > 0}", ROWS.z > 0)]
)
def test_an_expression_on_the_left(left, expected):
    result = prepared(f"{left} ~ x")
    assert_array_equal(next(iter(result.blocks)).y, expected)
    assert outcome_from(as_json(result.outcome)) == result.outcome
