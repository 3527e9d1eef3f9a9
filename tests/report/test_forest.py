"""The forest plot and the plot of one variable's ratios: what is drawn, and that it can be read."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.analysis.steps import sensible_step, steps

pytestmark = pytest.mark.filterwarnings(
    "ignore::logitkit.Notice", "error::RuntimeWarning", "ignore:Glyph"
)
HEART = lk.example("heart")


@pytest.fixture(autouse=True)
def without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def lines_of(ax):
    """Each line's name and figures."""
    (right,) = ax.child_axes
    return list(zip(texts(ax.get_yticklabels()), texts(right.get_yticklabels()), strict=True))


def figures(table, term, step=1):
    ratio, lower, upper = np.exp(step * table.loc[term, ["coef", "lower", "upper"]])
    return f"{ratio:.2f} ({lower:.2f} to {upper:.2f})"


def noise(rows, columns, scale):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(scale * rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=rng.integers(2, size=rows))


def test_labels_steps_references_and_figures():
    model = lk.fit("disease ~ age + sex + cholesterol", HEART)
    labels, table = {"age": "Age", "sex=male": "Men"}, model.table("profile", 0.9)
    ax = model.plot.odds_ratios(labels=labels, per={"age": 10}, level=0.9, ci="profile")
    assert lines_of(ax) == [
        ("Age, per 10", figures(table, "age", 10)),
        ("sex", ""),
        ("female", "Reference"),
        ("Men", figures(table, "sex[T.male]")),
        ("cholesterol, per 100", figures(table, "cholesterol", 100)),
    ]
    assert texts(ax.texts) == ["OR (90% CI)"]
    in_steps = table[1:][["coef", "lower", "upper"]].to_numpy() * [[10], [1], [100]]
    assert_allclose(ax.lines[1].get_xdata(), np.exp(in_steps[:, 0]))
    bars = [bar[:, 0] for bar in ax.collections[0].get_segments() if len(bar)]
    assert_allclose(bars, np.exp(in_steps[:, 1:]))


@pytest.mark.parametrize("scale", [1, 0.47, 0.001, 47])
def test_columns_on_one_scale_share_a_step(scale):
    model = lk.fit("y ~ .", noise(1000, 90, scale))
    (step,) = {steps(model).get(name, 1) for name in model.coef.index[1:]}
    assert scale / 6 < step < 2.5 * scale


def test_steps_suit_counts_tails_and_arrays():
    rows = noise(500, 2, 1).assign(
        visits=lambda t: 3.0 * (t.x0 > 1.5) + (t.x0 > 1),
        income=lambda t: (50_000 + 10_000 * t.x1).mask(t.index < 2, 3e6),
    )
    assert steps(lk.fit("y ~ visits + income", rows)) == {"income": 10_000}
    X = np.column_stack([rows.x0 / 1000, rows.x1, rows.x0 > 2])
    assert steps(lk.fit_arrays(X, rows.y)) == {"x0": 0.001}
    assert [sensible_step(span) for span in (0.9, 2, 2.5, 48, 438)] == [0.1, 1, 0.1, 1, 100]


@pytest.mark.parametrize("step", [1e-4, 0.1, 1, 4, 30])
def test_there_is_a_tick_at_one(step):
    ax = lk.fit("disease ~ vessels", HEART).plot.odds_ratios(per={"vessels": step})
    assert "1" in texts(ax.get_xticklabels()) and 2 <= len(ax.get_xticks()) <= 8


def test_long_and_japanese_names_are_distinct_and_inside_the_picture():
    names = [f"{'過去十二か月間の受診' * 2}{k}{'についての質問への回答' * 2}" for k in range(6)]
    names += [f"{'a_long_question_' * 9}{k}{'_with_one_ending' * 9}" for k in range(6)]
    rows = noise(400, 12, 1).set_axis([*names, "y"], axis=1)
    ax = lk.fit("y ~ .", rows).plot.odds_ratios()
    ax.figure.draw_without_rendering()
    assert len({name for name, _ in lines_of(ax)}) == 12
    for labels in ax.get_yticklabels(), ax.child_axes[0].get_yticklabels():
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in itertools.pairwise([*boxes, ax.bbox]))
        assert all(box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1 for box in boxes)


def test_small_axes_get_the_strongest():
    rows = noise(2000, 60, 1).assign(x41=lambda t: t.x41 + t.y)
    ax = lk.fit("y ~ .", rows).plot.odds_ratios(ax=Figure((6, 3)).add_subplot())
    shown = dict(lines_of(ax))
    assert "x41" in shown and f"The strongest {len(shown)} of 60" in ax.texts[-1].get_text()


@pytest.mark.parametrize(("remedy", "words"), [("shrink", "shrunk"), ("limit", "its limit")])
def test_a_diverging_ratio_is_marked(remedy, words):
    rows = HEART.assign(rare=(HEART.index % 25 == 0) & (HEART.disease == "no"))
    ax = lk.fit("disease ~ age + rare", rows, separation=remedy).plot.odds_ratios()
    assert [text.endswith("*") for _, text in lines_of(ax)] == [False, True]
    assert words in ax.texts[-1].get_text()


def test_a_multinomial_lasso_names_both_classes():
    model = lk.fit("thal ~ vessels", HEART, multinomial=True, alpha=0.005, l1_ratio=1)
    p = model.probability({"vessels": [0, 1]})
    ratios = (p[1] / p[1, 0]) / (p[0] / p[0, 0])
    lines = lines_of(model.plot.odds_ratios(digits=3))
    assert lines[:2] == [("normal vs fixed", ""), ("vessels", f"{ratios[1]:.3f}")]
    assert f"{ratios[1]:#.4g}" in model.summary() and "odds against fixed" in model.summary()


def test_subgroups_and_their_test():
    rows = HEART.assign(site=np.where(HEART.index % 2, "north", "south"))
    model = lk.fit("disease ~ sex * site + ns(age, 3)", rows)
    table, ax = model.odds_ratios("sex", by="site"), model.plot.odds_ratio("sex", by="site")
    assert lines_of(ax) == [
        ("sex: male vs female", ""),
        *((f"site = {site}", figures(table, (site, sex))) for site, sex in table.index),
    ]
    assert f"{table.attrs['interaction'].p:.3f}" in ax.texts[-1].get_text()
    assert "No one ratio describes age" in model.plot.odds_ratios().texts[-1].get_text()


def test_a_curve_and_its_band():
    model = lk.fit("disease ~ rcs(age, 3) + sex", HEART)
    table, ax = model.odds_ratios("age", reference=50), model.plot.odds_ratio("age", reference=50)
    expected = table["odds_ratio"].reindex(sorted([*table.index, 50]), fill_value=1)
    assert_allclose(ax.lines[1].get_data(), [expected.index, expected])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [table["or_lower"].min(), table["or_upper"].max()])
    assert "Against age = 50" in ax.get_title("left")
