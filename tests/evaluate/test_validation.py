"""Calibration, decisions, groups, comparisons and recalibration, against R and direct formulas."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def simulated(n, seed, shift=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n), "u": rng.normal(size=n) + 50})
    table["g"], table["site"] = rng.choice(list("abc"), n), rng.integers(0, 30, n)
    z = shift + slope * (table.x + 0.5 * (table.u - 50) + (table.g == "b"))
    table["k"] = np.digitize(z + rng.logistic(size=n), [-0.5, 1])
    table["n"] = rng.integers(1, 4, n)
    table["hits"] = rng.binomial(table.n, special.expit(z))
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n), "D")
    return table.assign(y=(table.k > 1).astype(int), w=rng.uniform(0.5, 3, n))


OLD, NEW = simulated(500, 0), simulated(600, 1, shift=0.7, slope=0.6)
MODEL = lk.fit("y ~ x + u + g", OLD)
with warnings.catch_warnings(action="ignore", category=lk.Notice):
    SCORED = NEW.assign(z=special.logit(MODEL.probability(NEW)))
KINDS = {
    "weights": ("y", {"weights": "n"}),
    "sampling": ("y", {"sampling_weights": "w"}),
    "trials": ("hits", {"trials": "n"}),
    "cluster": ("y", {"cluster": "site"}),
    "multinomial": ("k", {"multinomial": True}),
    "ordinal": ("k", {"ordinal": True}),
}


def fitted(kind, right="x + u + g", table=OLD, **more):
    outcome, roles = KINDS[kind]
    return lk.fit(f"{outcome} ~ {right}", table, **roles, **more)


@pytest.mark.parametrize("name", designs("validation"))
def test_delong_and_net_benefit_against_r(name):
    case, table = DESIGNS[name], design_rows(name)
    model, expected = lk.fit(case["formula_python"], table), case["delong"]
    complete = table[~np.isnan(model.probability(table))]
    reduced = lk.fit(expected["reduced_python"], complete)
    found = model.compare_auc(reduced, table)
    figures = [expected[key] for key in ("auc", "auc_reduced", "difference")]
    assert [found.auc, found.other_auc, found.difference] == pytest.approx(figures, abs=1e-6)
    assert [found.se, found.z, found.p] == pytest.approx(
        [expected[k] for k in ("se", "z", "p")], rel=1e-5
    )
    assert found.rows_used == case["n_complete"] and "training rows" in str(found)
    benefit = case["net_benefit"]
    assert_allclose(model.evaluate().net_benefit(benefit["threshold"]), benefit["model"], atol=1e-9)


@pytest.mark.parametrize("kind", ["weights", "sampling", "trials", "cluster"])
def test_calibration_intervals_are_those_of_the_refit(kind):
    model = fitted(kind)
    scores, table = model.evaluate(NEW), NEW.assign(z=special.logit(model.probability(NEW)))
    slope, level = fitted(kind, "z", table).table(), fitted(kind, "1", table, offset="z").table()
    for found, row in (
        (scores.calibration_slope_ci, slope.loc["z"]),
        (scores.calibration_intercept_ci, level.loc["Intercept"]),
    ):
        assert found == pytest.approx(row.coef + stats.norm.ppf([0.025, 0.975]) * row.se, abs=1e-6)


def test_gini_ks_and_gains():
    scores = MODEL.evaluate(NEW)
    events, others = SCORED.z[NEW.y == 1], SCORED.z[NEW.y == 0]
    assert scores.ks == pytest.approx(stats.ks_2samp(events, others).statistic)
    assert scores.gini == pytest.approx(
        np.sign(np.subtract.outer(list(events), list(others))).mean()
    )
    tenths = SCORED.sort_values("z", ascending=False).groupby(np.arange(600) // 60)
    assert_allclose(scores.gains.events, tenths.y.sum())
    assert_allclose(scores.gains.predicted, tenths.z.agg(lambda z: special.expit(z).mean()))
    assert_allclose(scores.gains.lift, tenths.y.mean() / NEW.y.mean())
    assert_allclose(scores.gains.captured, tenths.y.sum().cumsum() / NEW.y.sum())
    tied = lk.fit("y ~ 1", OLD.sort_values("y")).evaluate()
    assert_allclose(tied.gains.lift, 1)


def test_the_smooth_curve_follows_the_true_rate():
    table = simulated(40_000, 2, shift=0.5, slope=0.7)
    model = lk.fit("y ~ x + u + g", simulated(40_000, 3))
    scores = model.evaluate(table)
    worth, predicted, observed = scores.by_class[0].smooth_calibration
    truth = special.expit(0.5 + 0.7 * (special.logit(predicted) + 1) - 1)
    inside = (predicted > 0.1) & (predicted < 0.85)
    assert_allclose(observed[inside], truth[inside], atol=0.025)
    assert 1000 < worth.min() < worth.max() < 40_000
    assert lk.fit("y ~ g", OLD).evaluate().by_class[0].smooth_calibration is None


def test_thresholds_for_a_rare_event_come_from_the_scores():
    table = simulated(30_000, 4, shift=-6.6)
    model = lk.fit("y ~ x + u + g", table)
    scores, p = model.evaluate(costs=(1, 500)), model.probability(table)
    found = scores.thresholds
    assert table.y.mean() < 0.002 and np.diff(np.unique(found.sensitivity)).max() < 0.25
    for threshold, row in found.iterrows():
        missed, alarms = table.y[p <= threshold].sum(), (1 - table.y[p > threshold]).sum()
        assert (row.fn, row.fp) == (missed, alarms)
        assert row.mean_cost == pytest.approx((alarms + 500 * missed) / len(table))
    assert list(found.index[found.in_use]) == [1 / 501]
    assert "0.001996 (in use)" in str(scores)


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.1}, {"firth": True}, {"prevalence": 0.01}, {"positive": 0}], ids=str
)
def test_a_loaded_model_knows_its_training_rows(options, tmp_path):
    table = OLD.assign(g=OLD.g.mask((OLD.y == 1) & (OLD.index < 20), "separated"))
    lk.fit("y ~ x + g", table, **options).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    scores = model.evaluate(table[::-1])
    assert scores.rows == "training" and str(scores).startswith("These are the rows that")
    assert model.evaluate(table.assign(x=NEW.x[:500])).rows == "new"  # the same counts


@pytest.mark.parametrize("kind", KINDS)
def test_groups_score_as_their_rows_alone(kind):
    model, table = fitted(kind), NEW.assign(x=NEW.x.mask(NEW.index % 9 == 0))
    scores = model.evaluate(table, by="day")
    assert list(scores.by_group.index) == ["2024-01", "2024-02", "2024-03"]
    found, alone = scores.groups["2024-02"], model.evaluate(table[table.day.dt.month == 2])
    for name in ("rows_used", "auc", "auc_se", "log_loss", "calibration_slope_ci"):
        assert getattr(found, name) == pytest.approx(getattr(alone, name), nan_ok=True)
    folded = model.evaluate(cv=3, by="x > 0")
    assert folded.by_group.rows_used.sum() == 500
    assert np.average(folded.by_group.brier, weights=folded.by_group.nobs) == pytest.approx(
        folded.brier
    )
    assert folded.log_loss > model.evaluate().log_loss and "\nx > 0 " in str(folded)


def test_what_by_takes():
    table = NEW.assign(ward=NEW.g.mask(NEW.index < 50))
    named = MODEL.evaluate(table, by="ward").by_group
    assert named.rows_used.to_dict() == table.ward.fillna("(missing)").value_counts().to_dict()
    assert_allclose(MODEL.evaluate(table, by=table.ward).by_group, named)
    arrays = lk.fit_arrays(OLD[["x"]].to_numpy(), OLD.y)
    assert list(arrays.evaluate(by=OLD.g.to_numpy()).groups) == ["a", "b", "c"]
    for data, by, message in (
        (None, "site", "give the table as data"),
        (NEW, "sight", "Did you mean 'site'"),
        (NEW, "x", "up to 250 groups"),
        (NEW, ["g", "site"], "has 2"),
    ):
        with pytest.raises(lk.LogitkitError, match=message):
            MODEL.evaluate(data, by=by)


@pytest.mark.parametrize("kind", KINDS)
def test_against_a_constant_the_paired_error_is_the_aucs_own(kind):
    model = fitted(kind)
    found, scores = model.compare_auc(fitted(kind, "1"), NEW), model.evaluate(NEW)
    assert found.difference == pytest.approx(scores.auc - 0.5)
    if kind in ("multinomial", "ordinal"):
        rng = np.random.default_rng(0)
        aucs = [
            model.evaluate(NEW.sample(frac=1, replace=True, random_state=rng)).auc
            for _ in range(60)
        ]
        assert found.se == pytest.approx(np.std(aucs), rel=0.25)
    else:
        assert found.se == pytest.approx(scores.auc_se)
    assert model.compare_auc(model, NEW).p == 1


def test_only_models_of_one_outcome_are_compared():
    with pytest.raises(lk.OptionError, match="same outcome"):
        MODEL.compare_auc(lk.fit("y ~ x", OLD, positive=0), NEW)
    with pytest.raises(lk.OptionError, match="weigh the rows differently"):
        MODEL.compare_auc(fitted("weights"), NEW)


@pytest.mark.parametrize("slope", [True, False])
@pytest.mark.parametrize("kind", ["weights", "sampling", "trials", "cluster", "ordinal"])
def test_recalibration_is_a_fit_to_the_old_log_odds(kind, slope, tmp_path):
    model = fitted(kind, offset="0.1 * n")
    p = model.probability(NEW.assign(n=0))
    table = NEW.assign(z=special.logit(p if p.ndim == 1 else p[:, -1]))
    right, offset = ("z", "0.1 * n") if slope else ("1", "z + 0.1 * n")
    expected = fitted(kind, right, table, offset=offset).probability(table)
    model.recalibrate(NEW, slope).save(tmp_path / "model.json")
    assert_allclose(lk.load(tmp_path / "model.json").probability(NEW), expected, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_classes_share_one_recalibration_slope(alpha):
    model = fitted("multinomial", alpha=alpha)
    logs = np.log(model.probability(NEW))

    def logs_at(values):
        return special.log_softmax(values[0] * logs + [0, *values[1:]], axis=1)

    best = optimize.minimize(lambda v: -logs_at(v)[NEW.index, NEW.k].mean(), [1, 0, 0], tol=1e-9)
    assert_allclose(model.recalibrate(NEW).probability(NEW), np.exp(logs_at(best.x)), rtol=1e-4)
    shifted = model.recalibrate(NEW, slope=False).probability(NEW)
    assert_allclose(shifted.mean(axis=0), np.bincount(NEW.k) / len(NEW), rtol=1e-6)


def test_a_recalibrated_model_says_so_and_keeps_nothing_stale(tmp_path):
    model = lk.fit("y ~ x + u + g", OLD, cv=3, costs=(1, 3))
    model.recalibrate(NEW).save(tmp_path / "model.json")
    for new in (model.recalibrate(NEW), lk.load(tmp_path / "model.json")):
        summary, scores = new.summary(), new.evaluate(NEW)
        assert summary.startswith("Recalibrated on 600 rows") and "Log-likelihood" not in summary
        assert new.table().se.isna().all() and np.isnan(new.stats.aic) and new.cv_scores is None
        assert (scores.calibration_intercept, scores.calibration_slope) == pytest.approx(
            (0, 1), abs=1e-6
        )
        assert (scores.rows, new.threshold) == ("training", 0.25)
        with pytest.raises(lk.OptionError, match="recalibrated"):
            new.interval(NEW)
        with pytest.raises(lk.OptionError, match="recalibrated"):
            new.evaluate(NEW, bootstrap=5)
    duckdb = pytest.importorskip("duckdb")
    in_sql = duckdb.from_df(NEW).select(new.to_sql()).fetchall()
    assert_allclose(np.ravel(in_sql), new.probability(NEW), rtol=1e-10)
    assert model.evaluate().calibration_slope == pytest.approx(1)


def test_a_summary_that_leaves_coefficients_out_says_so():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 210)), rng.integers(0, 2, 2000)
    summary = lk.fit_arrays(X, y).recalibrate((X, y), slope=False).summary()
    assert "The 200 largest of 211 coefficients are shown." in summary


def test_what_cannot_be_recalibrated():
    with pytest.raises(lk.SeparationError, match="slope=False"):
        MODEL.recalibrate(SCORED.assign(y=(SCORED.z > 0).astype(int)))
    with pytest.raises(lk.OutcomeError, match="rows of each class"):
        MODEL.recalibrate(NEW[NEW.y == 1])
    with pytest.raises(lk.DataError, match="no slope to refit"):
        lk.fit("y ~ 1", OLD).recalibrate(NEW)
    with pytest.raises(lk.OptionError, match="has none"):
        lk.fit("y ~ 0 + x", OLD).recalibrate(NEW)
    matched = lk.fit("y ~ x", OLD, matched="site")
    for refused in (matched.recalibrate, matched.evaluate, lambda t: MODEL.compare_auc(matched, t)):
        with pytest.raises(lk.OptionError, match="not available for matched models"):
            refused(NEW)


@pytest.mark.parametrize("where", ["file", "dask"])
def test_rows_outside_memory(where, tmp_path):
    table = simulated(30_000, 5).assign(site=lambda rows: "s" + rows.site.astype(str))
    if where == "file":
        table.to_parquet(data := tmp_path / "rows.parquet", row_group_size=10_000)
    else:
        data = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)

    def figures(rows, **limit):
        model = lk.fit("y ~ x + u + g", rows, cluster="site", **limit)
        assert model.training().rows.blocks.in_memory == (rows is table)
        return [
            *model.evaluate(bootstrap=2).optimism.corrected,
            lk.fit("y ~ x + u", rows, **limit).evaluate(bootstrap=2).brier,
            model.evaluate(cv="time:2").auc,
            *MODEL.evaluate(rows, by="day", **limit).by_group.ks,
            model.compare_auc(MODEL, rows, **limit).se,
            *MODEL.recalibrate(rows, **limit).coef,
        ]

    assert_allclose(figures(data, memory_limit="1MB"), figures(table), rtol=1e-6, atol=1e-8)


@pytest.mark.filterwarnings("ignore::logitkit.Notice")
def test_groups_are_found_in_a_column_of_another_case_as_predictors_are():
    table = lk.example("heart")
    model = lk.fit("disease ~ age + sex", table)
    found = model.evaluate(table.rename(columns=str.upper), by="sex").by_group
    assert found["auc"].to_dict() == model.evaluate(table, by="sex").by_group["auc"].to_dict()
