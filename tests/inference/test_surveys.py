"""Survey designs against R's svyglm and against the formula written out."""

import pickle
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from cases import DESIGNS, design_rows, designs
from numpy.testing import assert_allclose
from scipy import special, stats

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def fit_case(name):
    case = DESIGNS[name]
    return lk.fit(
        case["formula_python"], design_rows(name), positive=case["positive"],
        sampling_weights=case["sampling_weights"], strata=case["strata"], cluster=case["psu"],
        fpc=case["fpc"], subset=case["subpopulation"],
    )  # fmt: skip


@pytest.mark.parametrize("name", designs("survey"))
def test_figures_are_those_of_svyglm(name):
    case, model = DESIGNS[name], fit_case(name)
    expected, table = case["fit"], model.table().loc[case["terms_python"]]
    for column in ("coef", "lower", "upper"):
        assert (np.abs(table[column] - expected[column]) <= 1e-6 * table.se).all()
    assert_allclose(table.se, expected["se"], rtol=1e-6)
    assert_allclose(table.p, expected["p"], rtol=1e-3)
    whole, fitted, counts = case["design"]["whole"], case["design"]["fitted"], model.result.survey
    assert (counts.strata, counts.units) == (whole["n_strata"], whole["n_psu"])
    assert (counts.strata_used, counts.units_used) == (fitted["n_strata"], fitted["n_psu"])
    assert model.stats.rows_used == fitted["n_rows"]
    terms, anova = {term.name: term for term in model.encoding.terms}, model.anova()
    for test in case["wald_tests"]:
        term = terms[test["term"]]
        found = [model.wald_test([{column: 1} for column in term.columns])]
        if not any(term.factors < other.factors for other in terms.values()):
            found.append(anova.loc[term.name])
        for one in found:
            assert (one.df, one.df_denominator) == (test["df"], test["df_denominator"])
            assert one.f == pytest.approx(test["f"], rel=1e-6)
            assert one.p == pytest.approx(test["p"], rel=1e-3)


def made_up(n=900):
    """Six strata of four units each, numbered afresh. No adult is in unit 0 of stratum "s0"."""
    rng = np.random.default_rng(3)
    stratum, psu = rng.integers(6, size=n), rng.integers(4, size=n)
    x = rng.normal(size=n)
    latent = x + rng.normal(size=(6, 4))[stratum, psu] / 2 + rng.logistic(size=n)
    return pd.DataFrame({
        "x": np.where(rng.random(n) < 0.03, np.nan, x), "z": rng.integers(2, size=n),
        "y": (latent > 0) * 1, "grade": np.digitize(latent, [-0.7, 0.9]),
        "stratum": [f"s{h}" for h in stratum], "psu": psu, "units": 8.0 + 3 * stratum,
        "age": np.where((stratum == 0) & (psu == 0), 5, rng.integers(5, 80, size=n)),
        "w": rng.uniform(50, 400, n) * (rng.random(n) > 0.02),
    })  # fmt: skip


ROWS = made_up()
DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "psu", "fpc": "units"}
ADULTS = DESIGN | {"subset": "age >= 18"}
USED = (ROWS.age >= 18) & ROWS.x.notna() & (ROWS.w > 0)


def linearised(row_logliks, theta, strata, units, shares):
    """The covariance from numerical derivatives of each used row's log-likelihood."""
    steps = np.eye(len(theta)) * 1e-4

    def scores(at):
        slopes = [(row_logliks(at + step) - row_logliks(at - step)) / 2e-4 for step in steps]
        return np.transpose(slopes) * ROWS.w[USED].to_numpy()[:, None]

    hessian = np.array([(scores(theta + s) - scores(theta - s)).sum(axis=0) / 2e-4 for s in steps])
    every = pd.DataFrame(scores(theta), ROWS.index[USED]).reindex(ROWS.index, fill_value=0.0)
    meat = 0.0
    for stratum, totals in every.groupby([strata, units]).sum().groupby(level=0):
        meat += (1 - shares(stratum, len(totals))) * len(totals) * np.cov(totals.T)
    bread = np.linalg.inv(hessian)
    return bread @ meat @ bread


def row_logliks(kind):
    X = np.column_stack([np.ones(USED.sum()), ROWS.x[USED], ROWS.z[USED]])
    y, grade, each = ROWS.y[USED].to_numpy(), ROWS.grade[USED].to_numpy(), np.arange(len(X))

    def ordinal(theta):
        cuts, z = np.r_[-np.inf, theta[2:], np.inf], X[:, 1:] @ theta[:2]
        return np.log(special.expit(cuts[grade + 1] - z) - special.expit(cuts[grade] - z))

    def multinomial(theta):
        return special.log_softmax(X @ np.r_[0, 0, 0, theta].reshape(3, 3).T, 1)[each, grade]

    def binary(theta):
        return special.log_expit((2 * y - 1) * (X @ theta))

    return {"binary": binary, "ordinal": ordinal, "multinomial": multinomial}[kind]


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
def test_each_kind_of_outcome_has_the_linearised_variance(kind):
    formula, options = ("y ~ x + z", {}) if kind == "binary" else ("grade ~ x + z", {kind: True})
    model = lk.fit(formula, ROWS, **ADULTS, **options)
    found = model.table()[["coef", "se"]]
    if kind == "ordinal":
        found = pd.concat([found, model.cutpoints])
    population = ROWS.groupby("stratum").units.first()
    expected = linearised(
        row_logliks(kind), found.coef.to_numpy(), ROWS.stratum, ROWS.psu,
        lambda stratum, n: n / population[stratum],
    )  # fmt: skip
    assert_allclose(found.se, np.sqrt(expected.diagonal()), rtol=1e-6)
    assert model.estimate.df == 23 - 6 + 1 - 3


@pytest.mark.parametrize("weights", ["sampling_weights", "weights"])
@pytest.mark.parametrize("cluster", [None, "village"])
def test_sampling_weights_without_strata_are_a_survey_of_one_stratum(weights, cluster):
    rows = ROWS.assign(village=ROWS.stratum + ROWS.psu.astype(str))
    model = lk.fit("y ~ x + z", rows, subset="age >= 18", cluster=cluster, **{weights: "w"})
    units = rows.village if cluster else rows.index
    expected = linearised(
        row_logliks("binary"), model.coef.to_numpy(), np.zeros(len(rows)), units, lambda *_: 0
    )
    assert_allclose(model.cov, expected, rtol=1e-5)
    assert model.estimate.df == (23 if cluster else USED.sum()) - 3


@pytest.fixture(scope="module")
def adults():
    with warnings.catch_warnings(action="ignore"):
        return lk.fit("y ~ x + z", ROWS, **ADULTS)


def test_t_and_f_reach_every_figure(adults):
    reach = stats.t.ppf(0.975, 15)
    for table in (adults.table(), adults.margins(), adults.contrast("x - z")):
        assert_allclose(table.upper - table.lower, 2 * reach * table.se)
    row = adults.table().loc["z"]
    test = adults.compare(lk.fit("y ~ x", ROWS, **ADULTS))
    assert (test.df_denominator, test.p) == (15, pytest.approx(row.p))
    crude = lk.fit("y ~ z", ROWS.assign(y=ROWS.y.where(ROWS.x.notna())), **ADULTS).table().loc["z"]
    text = adults.publication_table("csv", digits=5)
    for one in (row, crude):
        assert f"{one.odds_ratio:.5f} ({one.or_lower:.5f} to {one.or_upper:.5f})" in text
    summary = " ".join(adults.summary().split())
    assert "(24 clusters, 23 used), stratified by stratum (6 strata)" in summary
    assert "on 15 degrees of freedom" in summary and "age >= 18" in summary


def test_fpc_may_be_the_share_sampled(adults):
    shares = lk.fit("y ~ x + z", ROWS.assign(units=4 / ROWS.units), **ADULTS)
    assert_allclose(shares.cov, adults.cov, rtol=1e-10)


def from_arrays(wrap_X, wrap):
    named = {role: wrap(ROWS[column]) for role, column in DESIGN.items()}
    X = wrap_X(ROWS[["x", "z"]].to_numpy())
    return lk.fit_arrays(X, wrap(ROWS.y), subset=wrap(ROWS.age >= 18), **named)


def chunked(values):
    return da.from_array(np.asarray(values), chunks=(250, 2)[: np.ndim(values)])


def streamed(folder):
    for number, start in enumerate(range(0, len(ROWS), 300)):
        ROWS[start : start + 300].to_csv(folder / f"{number}.csv", index=False)
    return lk.fit("y ~ x + z", folder, memory_limit=1, **ADULTS)


def command_line(folder):
    ROWS.to_csv(data := folder / "rows.csv", index=False)
    flags = [f"--{role.replace('_', '-')}={value}" for role, value in ADULTS.items()]
    assert main(["fit", str(data), "y ~ x + z", *flags, "--out", str(folder / "m.json")]) == 0
    return lk.load(folder / "m.json")


SOURCES = {
    "arrays": lambda _: from_arrays(np.asarray, np.asarray),
    "sparse and series": lambda _: from_arrays(scipy.sparse.csr_array, pd.Series),
    "Dask arrays": lambda _: from_arrays(chunked, chunked),
    "Dask table": lambda _: lk.fit(
        "y ~ x + z", dd.from_pandas(ROWS.sort_values("age", ignore_index=True), 8), **ADULTS
    ),
    "streamed": streamed,
    "command line": command_line,
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_figures(source, adults, tmp_path):
    model = SOURCES[source](tmp_path)
    assert_allclose(model.table(), adults.table(), rtol=1e-7)
    assert model.result.survey == adults.result.survey


def test_a_loaded_model_needs_its_whole_design_again(adults, tmp_path):
    adults.save(tmp_path / "m.json")
    for model in (lk.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(adults))):
        assert model.summary() == adults.summary()
        assert model.publication_table(data=ROWS).equals(adults.publication_table())
        for part in (ROWS[ROWS.age >= 18], ROWS.drop(columns="units")):
            with pytest.raises(lk.DataError, match="whole survey"):
                model.publication_table(data=part)


def test_units_are_nested_in_strata_for_scores_and_folds_too(adults):
    rows = ROWS.assign(psu=ROWS.stratum + ROWS.psu.astype(str))
    renamed = lk.fit("y ~ x + z", rows, **ADULTS)
    assert str(adults.evaluate()) == str(renamed.evaluate())
    assert adults.evaluate(cv=6).auc == pytest.approx(renamed.evaluate(cv=6).auc)


def test_a_stratum_with_one_unit_is_named_unless_it_adds_no_variance():
    rows = ROWS[(ROWS.stratum != "s2") | (ROWS.psu == 1)]
    with pytest.raises(lk.DataError, match=r"one unit of 'psu' in the stratum 's2'.*Merge"):
        lk.fit("y ~ x", rows, **DESIGN)
    certain = rows.assign(units=rows.units.where(rows.stratum != "s2", 1))
    assert lk.fit("y ~ x", certain, **DESIGN).estimate.df == 21 - 6 - 1
    assert lk.fit("y ~ x", rows, subset="stratum != 's2'", **DESIGN).estimate.df == 20 - 5 - 1
    within = lk.fit("y ~ x", ROWS, subset="stratum != 's2' or psu == 1", **DESIGN)
    assert within.estimate.df == 21 - 6 - 1


def test_more_coefficients_than_degrees_of_freedom_are_tested_with_a_warning():
    rows = ROWS.assign(psu=ROWS.psu % 2)
    with pytest.warns(lk.Notice, match="6 degrees of freedom, too few for 7"):
        model = lk.fit("y ~ poly(age, 5) + z", rows, **DESIGN)
    assert model.estimate.df == 6 and model.table().p.notna().all()


@pytest.mark.parametrize(
    ("units", "message"),
    [
        (ROWS.units + ROWS.z, "several values in the strata 's0'"),
        (ROWS.units.where(ROWS.stratum != "s1", 0.5), "less than .* the stratum 's1'"),
        (ROWS.units.where(ROWS.index != 0), "missing value"),
        (-ROWS.units, "negative"),
        (4, "no sampling error"),
    ],
)
def test_an_impossible_fpc_is_refused(units, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit("y ~ x", ROWS.assign(units=units), **DESIGN)


@pytest.mark.parametrize(
    "other",
    [{"weights": "w"}, {"cov": "hc1"}, {"firth": True}, {"matched": "psu"}, {"fpc": "units"}],
)
def test_what_a_design_cannot_go_with_is_refused_by_name(other):
    with pytest.raises(lk.OptionError, match=f"strata .*{next(iter(other))}"):
        lk.fit("y ~ x", ROWS, strata="stratum", **other)


def test_a_row_without_its_stratum_is_outside_the_design():
    gaps = ROWS.assign(stratum=ROWS.stratum.where(ROWS.index >= 40))
    expected = lk.fit("y ~ z", ROWS[40:], strata="stratum")
    for model in (
        lk.fit("y ~ z", gaps, strata="stratum"),
        lk.fit_arrays(gaps.z, gaps.y, strata=gaps.stratum),
    ):
        assert_allclose(model.table(), expected.table(), rtol=1e-8)
        assert model.stats.rows_dropped == 40
