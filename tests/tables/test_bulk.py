"""Arrow's ways with many values agree, to the bit, with Python's reading of each."""

import datetime as dt
import random

import pytest

from logitkit.errors import DataError
from logitkit.tables import bulk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.feedback.Notice")

GERMAN = str.maketrans(",.", ".,")
NUMBERS = {
    "thousands": "{:,.2f}".format,
    "whole thousands": "{:,.0f}".format,
    "three decimals": "{:,.3f}".format,
    "all digits": "{:,}".format,
    "dollars": lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
    "accounting": lambda x: f"(£{-x:,.2f})" if x < 0 else f" £{x:,.2f} ",
    "euros": lambda x: f"{x:,.2f}\u00a0€".translate(GERMAN),
    "spaces": lambda x: f"{x:,.1f}".translate(GERMAN).replace(".", "\u202f"),
    "percent": "{:.2f}%".format,
    "percent with a comma": lambda x: f"{x:.3f} %".translate(GERMAN),
    "unicode minus": lambda x: f"{x:.2f}".replace("-", "−"),
    "comma and exponent": lambda x: f"{x:.4E}".translate(GERMAN),
}
TIMES = ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y %H:%M:%S", "%b %d, %Y, %I:%M:%S %p", "%Y/%m/%d"]
STRAYS = ["NA", "", None, "-", "0", "1", "oops", "5%", "€5", "1,5", "2.5", "007", "1e3", "inf"]


def column(form, rng):
    if form in NUMBERS:
        scales = rng.choices([0.01, 1, 300, 1e4, 1e8], k=2)
        return [NUMBERS[form](rng.gauss(0, rng.choice(scales))) for _ in range(120)]
    start = dt.datetime(rng.choice([1955, 2020]), 1, 1)
    return [f"{start + dt.timedelta(seconds=rng.randrange(10**8)):{form}}" for _ in range(120)]


@pytest.mark.parametrize("form", [*NUMBERS, *TIMES])
def test_many_values_are_read_as_few_are(read, monkeypatch, form):
    def attempt(texts, few):
        monkeypatch.setattr(bulk, "FEW", few)
        try:
            return read({"x": texts})
        except DataError as error:
            return str(error)

    rng, agreed = random.Random(form), 0
    for _ in range(25):
        texts = column(form, rng) * rng.choice([1, 3])
        for stray in rng.sample(STRAYS, rng.randrange(3)):
            texts.insert(rng.randrange(len(texts)), stray)
        found = attempt(texts, few=48)
        assert found == attempt(texts, few=10**9)
        agreed += not isinstance(found, str)
    assert agreed >= 5


@pytest.mark.parametrize("form", NUMBERS)
def test_written_numbers_are_not_read_one_by_one(read, monkeypatch, form):
    monkeypatch.setattr(bulk, "from_distinct", None)
    texts = [NUMBERS[form](1.5 * i * i - 900) for i in range(200)]
    decimal = "," if form in ("euros", "spaces") or "comma" in form else "."
    assert read({"x": [*texts, "NA"]}, decimal=decimal)["x"][0] == "number"
