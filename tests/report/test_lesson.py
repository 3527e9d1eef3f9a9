"""The lesson's sentences, against figures worked out here, on the tables that students bring."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pages import words
from scipy.special import expit, logit

import logitkit as lk
from logitkit.lesson import page as explain
from logitkit.report.html import Chart

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice", "error::RuntimeWarning")
HEART = lk.example("heart").assign(y=lambda table: (table.disease == "yes").astype(int))
LONG = "一週間あたりの平均的な勉強時間（自己申告、学期中のみ、単位は時間）"


def simulated(log_odds, n=400, **columns):
    """Each column is a function of two standard normal ones, as the log odds are."""
    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, n))
    table = pd.DataFrame({name: make(a, b) for name, make in columns.items()})
    return table.assign(y=(random.random(n) < expit(log_odds(a, b))).astype(int))


def with_millionaires(y):
    table = simulated(lambda a, b: 1.5 * a, income=lambda a, b: (50_000 + 12_000 * a).round())
    return pd.concat([table, pd.DataFrame({"income": [4e6, 9e6], "y": y})], ignore_index=True)


def age(a, b):
    return (50 + 10 * a).round()


def trend(a, b):
    return 1.5 * a


CASES = {
    "usual": HEART[["age", "y"]],
    "separated": pd.DataFrame({"hours": range(1, 11), "y": [0] * 8 + [1] * 2}),
    "ties": pd.DataFrame({"hours": [1, 2, 3, 4, 4, 4, 5, 6], "y": [0, 0, 0, 0, 1, 1, 1, 1]}),
    "eight rows": pd.DataFrame({"hours": range(8), "y": [0, 0, 1, 0, 1, 0, 1, 1]}),
    "flat": pd.DataFrame({"x": [1, 2, 3, 4] * 10, "y": [0, 1, 1, 0] * 10}),
    "rare": simulated(lambda a, b: 0.6 * a - 4.1, 3000, age=age),
    "common": simulated(lambda a, b: 0.6 * a + 4.1, 3000, age=age),
    "falling": simulated(lambda a, b: -2 * a, age=age),
    "noise": simulated(lambda a, b: 0 * a - 0.5, age=age),
    "bent": simulated(lambda a, b: 2 * a**2 - 2, age=age),
    "millionaires": with_millionaires([1, 1]),
    "contrary millionaires": with_millionaires([0, 1]),
    "huge": simulated(trend, x=lambda a, b: 5e14 + 1e13 * a),
    "tiny": simulated(trend, x=lambda a, b: 3e-9 * a),
    "dates": simulated(trend, day=lambda a, b: np.datetime64("2020") + (300 * a).astype("m8[D]")),
    "missing": simulated(trend, **{LONG: lambda a, b: np.where(b > 1, np.nan, a)}),
    "two groups": HEART[["sex", "y"]],
    "four groups": HEART.assign(old=np.where(HEART.age > 55, "yes", "no"))[["sex", "old", "y"]],
    "pure group": pd.DataFrame({"arm": [1] * 6 + [2] * 6, "y": [0] * 8 + [1] * 4}),
    "number and group": HEART[["sex", "age", "y"]],
    "number and pure group": simulated(lambda a, b: a - 99 * (b > 1), x=age, g=lambda a, b: b > 1),
    "two numbers": simulated(lambda a, b: a - 2 * b, age=age, dose=lambda a, b: b),
    "collinear": simulated(trend, age=age, months=lambda a, b: 12 * age(a, b) + 4 * b),
    "separated plane": simulated(lambda a, b: 1e9 * (a + b), 40, age=age, dose=lambda a, b: b),
}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """A case's page as plain text. The charts are drawn, for their captions, but not rendered."""
    from matplotlib.figure import Figure

    ax = Figure().add_subplot()

    def unrendered(draw):
        ax.clear()
        draw(ax=ax)
        return Chart("", 1, 1, [0] * 8)

    @cache
    def text(case):
        table, path = CASES[case], tmp_path_factory.mktemp("lesson") / "page.html"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(explain, "chart", unrendered)
            explain.write_explanation(table, "y", list(table.columns[:-1]), None, path)
        return words(path)

    return text


def numbers(pattern, text):
    """What stands for each # in the pattern."""
    found = re.search(pattern.replace("#", r"(-?\d(?:[\d,.]*\d)?(?:e[-+]\d+)?)"), text)
    assert found, pattern
    return [float(group.replace(",", "")) for group in found.groups()]


def column(table, name):
    """As the page's formula takes it."""
    values = table[name]
    if values.dtype.kind == "M":
        return (values - pd.Timestamp(0)).dt.days
    return values if values.dtype.kind in "bif" else values == max(values)


@pytest.mark.parametrize("case", CASES)
def test_the_printed_model_gives_the_printed_counts_and_cost(case, lesson):
    table, text = CASES[case].dropna(), lesson(case)
    assert not re.search(r"\b(nan|inf|undefined|None)\b", text)
    equation = re.search(r"P\(y = 1\) = g\((.*?)\) The usual", text)[1].replace(",", "")
    z = float(equation.split()[0])
    for sign, slope, name in re.findall(r" ([-+]) (\S+) × (\S+)", equation):
        z = z + float(sign + slope) * column(table, name)
    threshold = numbers("share of events, #", text)[0] if "usual remedy" in text else 0.5
    predicted, y = z > logit(threshold), table.y == 1
    counts = [(predicted & y).sum(), y.sum(), (predicted & ~y).sum(), (~y).sum()]
    assert numbers("rule catches # of the # events and wrongly flags # of the #", text) == counts
    if "are separated" in text:
        assert "Its cost is" not in text and "arrives" not in text and "no finite odds" in text
    else:
        cost = np.logaddexp(0, np.where(y, -z, z)).mean()
        assert numbers("Its cost is #", text) == pytest.approx([cost], abs=1e-4)
    if cut := re.search(r"Predicts y = 1 where (\S+) is (above|below) [\d,.e+]+\. ", text):
        x, (value,) = table[cut[1]], numbers("#", cut[0].split(cut[2])[1])
        assert predicted.equals(x > value if cut[2] == "above" else x < value)


@pytest.mark.parametrize(
    ("case", "said", "unsaid"),
    [
        ("usual", ["rises with age", "orange side", "learning_rate, not alpha"], ["usual remedy"]),
        ("separated", ["above 8.5.", "between 8 and 9", "floor of 0 ", "10 of the 10"], ["+ is"]),
        ("ties", ["no row with hours below 4", "at or above 4."], ["the gap"]),
        ("eight rows", ["only 4 rows", "direction is uncertain"], ["separated"]),
        ("flat", ["line is flat", "minimum already", "no boundary"], ["orange", "bounces"]),
        ("rare", ["no row gets above 0.5", "foot of the S", "part of 0 to 1"], ["made-up"]),
        ("common", ["every row is above 0.5", "top of the S", "part of 0 to 1"], ["made-up"]),
        ("falling", ["falls with age", "age is below"], ["rises"]),
        ("noise", ["no clear trend", "do not rely"], ["rises", "falls with"]),
        ("bent", ["stray from the curve", "may mislead"], ["no clear trend"]),
        ("millionaires", ["2 far rows, reaching 9,000,000"], ["made-up", "against the trend"]),
        ("contrary millionaires", ["against the trend", "may mislead"], ["Chance alone"]),
        ("dates", ["days since 1970", "100 days in day", "day is after 20"], []),
        ("missing", [f"missing value: {CASES['missing'][LONG].isna().sum()}."], []),
        ("two groups", ["2 groups", "where sex = male."], ["made-up", "ranges", "boundary"]),
        ("four groups", ["4 groups", "sex = male and old = yes"], ["made-up", "boundary"]),
        ("pure group", ["no row with arm = 1 is an event", "0 of 6 0 0 -∞"], ["exactly"]),
        ("number and group", ["with sex = male, where age is above"], ["orange"]),
        (
            "number and pure group",
            ["no row with g = true is", "true, for no row", "g held fixed"],
            [],
        ),
        ("collinear", ["nearly repeat each other"], []),
        ("separated plane", ["40 of the 40 rows without fail", "right for 40 of"], []),
    ],
)
def test_the_words_fit_the_case(case, said, unsaid, lesson):
    text = lesson(case)
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


def test_ties_set_the_floor_of_the_cost(lesson):
    tied_rows = -(2 * np.log(2 / 3) + np.log(1 / 3)) / 8
    assert numbers("floor of #", lesson("ties")) == pytest.approx([tied_rows], abs=5e-5)


def test_two_groups_get_the_odds_ratio_of_their_table(lesson):
    (a, b), (c, d) = pd.crosstab(HEART.sex, HEART.y).to_numpy()
    reach = 1.96 * np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    said = numbers(r"# times the odds \(95% interval # to #", lesson("two groups"))
    assert said == pytest.approx(a * d / (b * c) * np.exp([0, -reach, reach]), abs=0.005)


@pytest.mark.parametrize("case", ["millionaires", "huge", "tiny"])
def test_the_odds_ratio_is_for_a_step_of_a_sensible_size(case, lesson):
    table = CASES[case].set_axis(["x", "y"], axis=1)
    step, ratio = numbers(r"increase of # in \w+ goes with # times", lesson(case))
    spread = table.x.quantile(0.75) - table.x.quantile(0.25)
    assert spread / 10 < step < spread
    assert ratio == pytest.approx(np.exp(step * lk.fit("y ~ x", table).coef["x"]), abs=0.005)


@pytest.mark.parametrize(
    ("values", "message"), [(7, "constant"), ("a", "constant"), (HEART.thal, "3 categories")]
)
def test_a_feature_that_cannot_be_taught_is_refused(values, message, tmp_path):
    with pytest.raises(lk.DataError, match=message):
        explain.write_explanation(HEART.assign(x=values), "y", "x", None, tmp_path / "page.html")


def test_a_large_table_is_sampled_with_enough_of_a_rare_outcome(tmp_path):
    table = simulated(lambda a, b: 0.5 * a - 5.3, 60_000, age=age)
    model = explain.write_explanation(table, "y", "age", None, tmp_path / "page.html")
    text = words(tmp_path / "page.html")
    rows, events = numbers("sample of #, with # events", text)
    assert 10_000 < rows < 60_000 and events > 70
    said = numbers("On all 60,000 rows The coefficients are: Intercept #, age #", text)
    assert said == pytest.approx(list(model.coef), rel=1e-5)
