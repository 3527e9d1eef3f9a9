"""A date in an expression is days since 1970, which only a column of dates can be set against."""

import math

import pandas as pd
import pytest

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

DATED = pd.DataFrame(
    {"day": ["2023-01-05"] * 8 + ["2023-03-01"] * 8, "y": [1] * 2 + [0] * 6 + [1] * 6 + [0] * 2}
)
LATE = 'day > "2023-01-20"'
USES = {
    "term": lambda table: lk.fit(f"y ~ I({LATE})", table),
    "difference": lambda table: lk.fit('y ~ poly(day - "2023-01-20", 1)', table),
    "subset": lambda table: lk.fit("y ~ 1", table, subset=LATE),
    "by": lambda table: lk.fit("y ~ 1", table).evaluate(table, by=LATE),
}


def test_dates_are_compared_as_dates():
    assert USES["term"](DATED).coef.iloc[1] == pytest.approx(math.log(9))
    assert USES["subset"](DATED).coef.iloc[0] == pytest.approx(math.log(3))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("days", [(44931, 44986), (20230105, 20230301)], ids=["serial", "digits"])
def test_numbers_that_stand_for_dates_are_refused(use, days):
    USES[use](DATED)
    with pytest.raises(lk.FormulaError, match=r"the date '2023-01-20'.*'day' holds numbers"):
        USES[use](DATED.assign(day=[days[0]] * 8 + [days[1]] * 8))
