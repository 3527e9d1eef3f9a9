"""Rubin's rules against mice, and against the rules written out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def completed(rows, columns, m=5):
    """A rule that tests the pooling, and is no way to impute."""
    tables = [rows.copy() for _ in range(m)]
    for column in columns:
        seen, gaps = rows[column].dropna().to_numpy(), rows[column].isna()
        for i, table in enumerate(tables):
            table.loc[gaps, column] = seen[(7 * i + 13 * np.arange(gaps.sum())) % len(seen)]
    return tables


@pytest.mark.parametrize("name", designs("pooled"))
def test_figures_are_those_of_mice(name):
    case = DESIGNS[name]
    tables, expected = completed(design_rows(name), case["n_missing"]), case["fit"]
    pooled = lk.pool(lk.fit(case["formula_python"], t, positive=case["positive"]) for t in tables)
    table = pooled.table()
    assert list(table.index) == [term.replace(".0]", "]") for term in case["terms_python"]]
    for column in ("coef", "lower", "upper"):
        assert (np.abs(table[column] - expected[column]) <= 1e-6 * table.se).all()
    for column in ("se", "df", "fmi"):
        assert_allclose(table[column], expected[column], rtol=1e-5)
    assert_allclose(table.p, expected["p"], rtol=1e-3)
    anova, figures = pooled.anova(), ["f", "df", "df_denominator", "p"]
    for test in case["d1_tests"]:
        assert_allclose(anova.loc[test["term"], figures], [test[f] for f in figures], rtol=1e-5)
    alone = anova[anova.df == 1]
    assert_allclose(alone.p, [table.p.filter(like=term).item() for term in alone.index])


HEART = lk.example("heart").dropna().reset_index(drop=True)
GAPS = HEART.assign(
    cholesterol=HEART.cholesterol.where(HEART.index % 4 > 0),
    thal=HEART.thal.where(HEART.index % 5 > 0),
)
TABLES = completed(GAPS, ["cholesterol", "thal"])


def pool(formula, tables=TABLES, **options):
    return lk.pool([lk.fit(formula, table, **options) for table in tables])


def rubin(tables):
    coef, se = (np.array([table[column] for table in tables]) for column in ("coef", "se"))
    between = (1 + 1 / len(tables)) * coef.var(axis=0, ddof=1)
    total = np.square(se).mean(axis=0) + between
    return coef.mean(axis=0), np.sqrt(total), between / total


@pytest.mark.parametrize(
    ("formula", "options", "complete_df"),
    [
        ("chest_pain ~ cholesterol + sex", {"multinomial": True}, len(HEART) - 9),
        ("vessels ~ cholesterol + sex", {"ordinal": True}, len(HEART) - 5),
        ("disease ~ cholesterol + sex", {"matched": "age"}, len(HEART) - 2),
        ("disease ~ cholesterol + (1 | chest_pain)", {}, len(HEART) - 3),
        ("disease ~ 0 + cholesterol + age", {"firth": True}, len(HEART) - 2),
        ("disease ~ cholesterol", {"strata": "sex", "cluster": "st_slope"}, 6 - 2 - 1),
    ],
)
def test_every_kind_of_model_follows_the_rules(formula, options, complete_df):
    pooled = pool(formula, **options)
    coef, se, share = rubin([model.table() for model in pooled.models])
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    expected = np.transpose([coef, se, 1 / (share**2 / 4 + 1 / observed)])
    assert_allclose(pooled.table()[["coef", "se", "df"]], expected, rtol=1e-8)
    if "ordinal" in options:
        cuts = rubin([model.cutpoints for model in pooled.models])[:2]
        assert_allclose(pooled.cutpoints.T, cuts, rtol=1e-8)
    assert "5 imputations" in " ".join(pooled.summary().split())
    assert (pooled.anova().df_denominator < complete_df).all()


def test_a_term_in_an_interaction_is_tested_whatever_its_reference():
    tests = [
        pool(f"disease ~ C(thal, Treatment('{level}')) * cholesterol").anova()
        for level in ("fixed", "normal")
    ]
    assert_allclose(*tests, rtol=1e-7)
    assert list(tests[0].df) == [2, 1, 2]


@pytest.mark.parametrize("m", [2, 3, 4])
def test_few_imputations_leave_a_joint_test_positive_degrees_of_freedom(m):
    for options in ({}, {"cluster": "vessels"}):
        test = pool("disease ~ thal", TABLES[:m], **options).anova().loc["thal"]
        assert 0 < test.df_denominator < (3 if options else len(HEART)) and 0 < test.p < 1


def test_the_publication_table_pools_crude_ratios_and_subgroups_too():
    pooled = pool("disease ~ thal + sex * cholesterol")
    text = pooled.publication_table("csv", digits=6, per={"cholesterol": 1})
    rows = [
        pooled.table().loc["thal[T.normal]"],
        pool("disease ~ thal").table().loc["thal[T.normal]"],
        pooled.contrast({"cholesterol": 1, "sex[T.male]:cholesterol": 1}).iloc[0],
    ]
    for row in rows:
        assert f"{row.odds_ratio:.6f} ({row.or_lower:.6f} to {row.or_upper:.6f})" in text
    assert f" of {np.mean([(t.thal == 'normal').sum() for t in TABLES]):g}," in text
    assert f"Interaction,{pooled.anova().p.iloc[-1]:.3f}" in text
    assert "5 imputations" in pooled.publication_table("markdown")
    loaded = pickle.loads(pickle.dumps(pooled))
    pd.testing.assert_frame_equal(loaded.table(), pooled.table())
    assert loaded.publication_table(data=TABLES).equals(pooled.publication_table())


def test_mixed_models_keep_their_groups_in_the_summary_and_in_crude_ratios():
    pooled = pool("disease ~ cholesterol + sex + (1 | chest_pain)")
    sd = np.mean([model.random.sd.item() for model in pooled.models])
    assert f"{sd:#.4g} for Intercept by chest_pain" in pooled.summary()
    crude = pool("disease ~ sex + (1 | chest_pain)").table().iloc[1]
    text = pooled.publication_table("markdown", digits=4)
    assert f"{crude.odds_ratio:.4f} ({crude.or_lower:.4f} to" in text and "random effects" in text


def test_arrays_pool_as_tables_do():
    models = [lk.fit_arrays(table[["cholesterol", "age"]], table.disease) for table in TABLES]
    assert_allclose(lk.pool(models).table(), pool("disease ~ cholesterol + age").table(), rtol=1e-7)


def test_a_dependent_column_is_blank():
    table = pool("disease ~ cholesterol + I(2 * cholesterol) + age").table()
    assert table.iloc[2].isna().all()
    assert_allclose(table.dropna(), pool("disease ~ cholesterol + age").table(), rtol=1e-7)


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        ("disease ~ age", "disease ~ age + sex", {}, "terms differ.*sex"),
        ("disease ~ age", "sex ~ age", {"positive": "male"}, "outcomes"),
        ("disease ~ age", "disease ~ age", {"positive": "no"}, "outcomes"),
        ("disease ~ age", "disease ~ age", {"matched": "sex"}, "the other matched"),
        ("disease ~ age", "disease ~ age", {"cluster": "thal"}, "differ in cluster"),
        ("disease ~ age + (1 | thal)", "disease ~ age + (1 | vessels)", {}, "random effects"),
        ("disease ~ age", "disease ~ age", {"alpha": 0.1}, "penalised"),
        *[
            (f"disease ~ {term}", f"disease ~ {term}", {}, "something else in each")
            for term in ("bs(cholesterol, df=5)", "scale(cholesterol)", "poly(cholesterol, 2)")
        ],
    ],
)
def test_models_whose_coefficients_mean_different_things_are_refused(
    first, second, options, message
):
    with pytest.raises(lk.OptionError, match=message):
        lk.pool([lk.fit(first, TABLES[0]), lk.fit(second, TABLES[1], **options)])


def test_other_refusals():
    model = lk.fit("disease ~ thal", TABLES[0])
    reordered = pd.Categorical(TABLES[1].thal, sorted(set(HEART.thal), reverse=True))
    for models, message in (
        ([model], "at least two"),
        (model, "at least two"),
        (TABLES, "not of DataFrame"),
        ([model, lk.fit("disease ~ thal", TABLES[1].assign(thal=reordered))], "same reference"),
        ([model, lk.fit("disease ~ thal", TABLES[1][5:])], "the same rows"),
    ):
        with pytest.raises(lk.LogitkitError, match=message):
            lk.pool(models)


def test_knots_that_the_formula_or_a_complete_column_fixes_are_pooled():
    spline = "bs(cholesterol, knots=[240], lower_bound=100, upper_bound=600)"
    assert list(pool(f"disease ~ {spline} + bs(age, df=4)").anova().df) == [4, 4]


def test_separation_and_identical_fits_are_warned_of():
    with pytest.warns(lk.Notice, match="Separation in 5 of the 5 fits"):
        pool("disease ~ cholesterol + I(age < 35)")
    with pytest.raises(lk.OptionError, match="infinite"):
        pool("disease ~ cholesterol + I(age < 35)", separation="limit")
    with pytest.warns(lk.Notice, match="identical"):
        pool("disease ~ age")
