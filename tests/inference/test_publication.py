"""The publication table."""

import csv
import io

import docx
import numpy as np
import pytest
import scipy.sparse
from inference.cells import with_an_empty_cell
from inference.simulated import sample, with_no_events
from pytest import approx
from scipy import special

import logitkit as lk
from logitkit.fitting.crude import fit_alone
from logitkit.inference.contrasts import contrast
from logitkit.words import p_value

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
CRUDE, ADJUSTED = "Crude OR (95% CI)", "Adjusted OR (95% CI)"


def cell(model, term, units=1, ci=None):
    ratio, lower, upper = np.exp(units * model.table(ci).loc[term, ["coef", "lower", "upper"]])
    return f"{ratio:.2f} ({lower:.2f} to {upper:.2f})"


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cluster": "site"}], ids=str)
def test_crude_and_adjusted_share_their_rows(options):
    rows = sample().assign(x=lambda t: t.x.mask(t.index < 40))
    model, used = lk.fit("y ~ x + g + d", rows, **options), rows.dropna()
    table = model.publication_table(labels={"g": "Group", "g=b": "Treated"}, per={"x": 2})
    table = table.set_index(["Variable", "Level"])
    assert list(table.index) == [
        ("x", "per 2"), ("Group", "a"), ("Group", "Treated"), ("Group", "c"), ("d", "0"), ("d", "1")
    ]  # fmt: skip
    counts = [used.y, *(y for key in "gd" for _, y in used.groupby(key).y)]
    assert list(table["Events/n"]) == [f"{y.sum()}/{len(y)}" for y in counts]
    assert table[CRUDE]["Group", "a"] == table[ADJUSTED]["d", "0"] == "Reference"
    assert table[CRUDE]["Group", "Treated"] == cell(lk.fit("y ~ g", used, **options), "g[T.b]")
    assert table[CRUDE]["x", "per 2"] == cell(lk.fit("y ~ x", used, **options), "x", 2)
    assert table[ADJUSTED]["d", "1"] == cell(model, "d")


def test_curves_interactions_and_separation():
    model = lk.fit("y ~ bs(z, df=4) + x * d + g", with_no_events())
    table = model.publication_table().set_index(["Variable", "Level"])
    assert table[ADJUSTED]["z", ""] == "Curve"
    assert table["Adjusted p"]["z", ""] == f"{model.anova()['p'].iloc[0]:.3f}"
    assert table["Adjusted p"]["x × d", ""] == f"{model.anova()['p']['x:d']:.3f}"
    assert table["Events/n"]["g", "c"] == "0/12" and table[ADJUSTED]["g", "c"].endswith("†")
    assert "separation" in model.publication_table("markdown")


def test_a_ratio_near_one_gets_more_digits():
    model = lk.fit("y ~ x", sample().assign(x=lambda t: 100 * t.x))
    assert model.publication_table()[ADJUSTED][0].startswith(f"{np.exp(model.coef['x']):.3f} (")
    assert model.publication_table(digits=1)[ADJUSTED][0] == "1.0 (1.0 to 1.0)"


def test_multinomial_rows_go_by_outcome():
    model = lk.fit("k ~ g", sample(), multinomial=True)
    table = model.publication_table().set_index(["Outcome", "Level"])
    assert table[ADJUSTED]["mid", "b"] == table[CRUDE]["mid", "b"] == cell(model, ("mid", "g[T.b]"))


def test_text_stays_text(tmp_path):
    nasty = {"a": "=1+cmd|x", "b": "<script>&", "c": "[5%_$] \\input{x}\n#"}
    model = lk.fit("y ~ g", sample().assign(g=lambda t: t.g.map(nasty)))
    assert "<script>" not in model.publication_table("html")
    lines = model.publication_table("markdown").splitlines()[:5]
    assert "<script>" not in "".join(lines)
    assert {line.replace("\\|", "").count("|") for line in lines} == {8}
    latex = model.publication_table("latex")
    assert r"5\%\_\$" in latex and r"\input" not in latex and r"$<$script$>$\&" in latex
    text = model.publication_table(path=tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text("utf-8") == text
    assert "'=1+cmd|x" in [row[1] for row in csv.reader(io.StringIO(text))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "word"}, "format must be"),
        ({"path": "table.doc"}, "must end in"),
        ({"labels": {"gg": "Group"}}, "Did you mean 'g'"),
        ({"per": {"g": 10}}, "numeric terms"),
        ({"per": {"x": 0}}, "positive number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit("y ~ x + g", sample()).publication_table(**options)


def by_row(model, **options):
    return model.publication_table(**options).set_index(["Variable", "Level"])


@pytest.mark.parametrize(
    ("options", "ci"),
    [({}, None), ({}, "profile"), ({"firth": True}, None), ({"cluster": "vessels"}, None)],
    ids=str,
)
def test_an_interaction_has_the_ratios_of_the_recoded_models(options, ci):
    rows = lk.example("heart").dropna()
    table = by_row(lk.fit("disease ~ sex * age", rows, **options), per={"age": 10}, ci=ci, digits=2)
    centred = rows.assign(age=rows.age - rows.age.mean())
    women = lk.fit("disease ~ sex * age", centred, **options)
    men = lk.fit("disease ~ C(sex, contr.treatment('male')) * age", centred, **options)
    assert {key: text for key, text in table[ADJUSTED].items() if text} == {
        ("sex", "female"): "Reference",
        ("sex", "male, age = 54.54 (mean)"): cell(women, "sex[T.male]", ci=ci),
        ("age", "per 10, sex = female"): cell(women, "age", 10, ci),
        ("age", "per 10, sex = male"): cell(men, "age", 10, ci),
        ("sex × age", ""): "Interaction",
    }
    alone = lk.fit("disease ~ sex", rows, **options)
    assert table[CRUDE]["sex", "male"] == cell(alone, "sex[T.male]", ci=ci)


@pytest.mark.parametrize("curve", ["z + I(z ** 2)", "poly(z, 2)", "z + I(z > 0)", "cr(z, df=3)"])
def test_a_curve_has_one_joint_test_and_no_ratio(curve):
    rows = sample(200)
    model, alone = lk.fit(f"y ~ {curve} + g", rows), lk.fit(f"y ~ {curve}", rows)
    table = by_row(model)
    assert list(table.index.unique(0)) == ["z", "g"] and len(table.loc["z"]) == 1
    adjusted = model.compare(lk.fit("y ~ g", rows)).p
    expected = ["Curve", p_value(alone.stats.lr_p), "Curve", p_value(adjusted)]
    assert list(table.iloc[0, 1:]) == expected


@pytest.mark.parametrize(
    "formula", ["x * g * d", "log(x + 3) * g + x:z", "bs(x, df=4) * g", "0 + g:C(d) + I(x * z)"]
)
def test_a_contrast_is_the_change_in_the_log_odds(formula):
    rows = sample()
    model = lk.fit(f"y ~ {formula}", rows)

    def log_odds(**values):
        """Averaged over g's levels by their shares, unless g is given."""
        return special.logit(model.probability(rows.assign(z=rows.z.mean(), **values))).mean()

    for name, start, end, at in [
        ("x", -1, 2, {"g": "c", "d": 1}),
        ("x", 0, 0.5, {"d": 0}),
        ("g", "c", "b", {"x": 1.5, "d": 1}),
    ]:
        found = contrast(model.encoding, name, start, end, at) @ model.estimate.theta
        assert found == approx(log_odds(**at, **{name: end}) - log_odds(**at, **{name: start}))


def test_a_ratio_in_an_empty_cell_is_not_estimable():
    table = lk.fit("k ~ g * h", with_an_empty_cell(), trials="n").publication_table()
    notes, table = " ".join(table.attrs["notes"]), table.set_index(["Variable", "Level"])
    assert table[ADJUSTED]["g", "c, h = v"] == table[ADJUSTED]["h", "v, g = c"] == "Not estimable"
    assert table[ADJUSTED]["h", "v, g = a"].startswith("1.50 ")  # 12/8 against 10/10
    assert "g (c, h = v), h (v, g = c): it rests on a column that was dropped" in notes


def test_a_kept_column_whose_twin_was_dropped_has_no_adjusted_ratio():
    table = by_row(lk.fit("y ~ x + twice + z", sample().assign(twice=lambda t: 2 * t.x)))
    assert list(table[ADJUSTED] == "Not estimable") == [True, True, False]
    assert table[CRUDE]["twice", "per unit"] == cell(lk.fit("y ~ x", sample()), "x", 0.5)


def test_only_the_subgroup_without_events_is_marked_as_separated():
    rows = sample().assign(y=lambda t: t.y.mask((t.g == "a") & (t.d == 1), 0))
    table = by_row(lk.fit("y ~ g * d", rows))[ADJUSTED]
    assert table["d", "1, g = a"].endswith("†")
    assert table["d", "1, g = b"] == cell(lk.fit("y ~ d", rows[rows.g == "b"]), "d")


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_crude_fit_has_only_its_own_columns(form):
    rows = sample()
    X, given = rows[["x", "z", "d"]].to_numpy(), {"weights": rows.w, "offset": rows.site / 80}
    model = lk.fit_arrays(form(X), rows.y, **given)
    alone = lk.fit_arrays(X[:, 1:2], rows.y, **given)
    assert by_row(model)[CRUDE]["x1", "per unit"] == cell(alone, "x0")
    crude = fit_alone(model, model.training().rows, model.table_encoding.terms[1:2])
    assert [block.dense.shape[1] for block in crude.training().rows.blocks] == [1]


def test_sampling_weights_leave_counts_unweighted_beside_weighted_percentages():
    rows = sample().assign(w=lambda t: 100.5 * t.w)
    table = by_row(lk.fit("y ~ g + x", rows, sampling_weights="w"))
    for level, part in [*rows.groupby("g"), ("per unit", rows)]:
        found = table.xs(level, level="Level").iloc[0]
        assert found["Events/n"] == f"{part.y.sum()}/{len(part)}"
        assert found["Weighted %"] == f"{100 * np.average(part.y, weights=part.w):.1f}"
    assert "the same 300 observations" in table.attrs["notes"][0]


def test_ordinal_and_matched_tables():
    rows = sample().assign(pair=lambda t: t.index // 4)
    part, order = rows[rows.g == "b"], ["low", "mid", "high"]
    for outcome, options, counts in [
        ("k", {"ordinal": order}, {"n": str(len(part))}),
        ("y", {"matched": "pair"}, {"Events/n": f"{part.y.sum()}/{len(part)}"}),
    ]:
        model, alone = (lk.fit(f"{outcome} ~ {x}", rows, **options) for x in ("x + g", "g"))
        expected = counts | {CRUDE: cell(alone, "g[T.b]"), ADJUSTED: cell(model, "g[T.b]")}
        assert dict(by_row(model).loc["g", "b"][list(expected)]) == expected


def test_a_unit_far_beyond_the_range_gives_way_to_a_step():
    model = lk.fit("y ~ x", sample().assign(x=lambda t: t.x / 1000))
    assert by_row(model)[ADJUSTED]["x", "per 0.001"] == cell(model, "x", 0.001)
    assert list(model.publication_table(per={"x": 1})["Level"]) == ["per unit"]
    assert f"{np.exp(model.coef['x'] / 1000):#.4g} per 0.001" in model.summary()


def test_a_word_document_has_the_table_and_its_notes(tmp_path):
    nasty = {"a": "<w:b/>&amp;", "b": "喫煙\x07", "c": "=1+1"}
    model = lk.fit("y ~ x + g", sample().assign(g=lambda t: t.g.map(nasty)))
    content, expected = model.publication_table(path=tmp_path / "t.docx"), model.publication_table()
    assert (tmp_path / "t.docx").read_bytes() == content
    document = docx.Document(tmp_path / "t.docx")
    header, *rows = ([cell.text for cell in row.cells] for row in document.tables[0].rows)
    assert header == list(expected.columns)
    assert [row[2:] for row in rows] == expected.iloc[:, 2:].to_numpy().tolist()
    assert [row[:2] for row in rows[1:]] == [["g", "<w:b/>&amp;"], ["", "=1+1"], ["", r"喫煙\x07"]]
    assert [paragraph.text for paragraph in document.paragraphs] == expected.attrs["notes"]
