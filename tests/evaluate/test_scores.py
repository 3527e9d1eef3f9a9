"""Scores against R, scikit-learn, and the identities that weights must keep."""

import json

import cases
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

import logitkit as lk
from logitkit.evaluate import totals
from logitkit.evaluate.discrimination import discriminate
from logitkit.evaluate.ranking import merge, rank

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice", "error::RuntimeWarning")
HEART = lk.example("heart")
SCORES = (
    "nobs", "log_loss", "brier", "auc", "auc_se", "average_precision", "accuracy", "sensitivity",
    "specificity", "ppv", "npv", "calibration_intercept", "calibration_slope", "confusion",
)  # fmt: skip


def assert_same(a, b, rtol=1e-7):
    for name in SCORES:
        assert_allclose(getattr(a, name), getattr(b, name), rtol, 1e-7, err_msg=name)


@pytest.mark.parametrize("name", cases.names(having="scores"))
def test_against_r(name):
    expected, scores = cases.CASES[name]["scores"], cases.fit(name).evaluate()
    for score in ("auc", "auc_se", "auc_ci", "brier"):
        assert_allclose(getattr(scores, score), expected[score], rtol=0, atol=1e-6)
    test, theirs = scores.hosmer_lemeshow, expected["hosmer_lemeshow"]
    assert list(test.group_sizes) == theirs["group_sizes"]
    assert_allclose([test.chi2, test.df, test.p], [theirs[k] for k in ("chi2", "df", "p")], 1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_new_rows_against_scikit_learn(weighted):
    table = HEART.assign(w=np.random.default_rng(0).uniform(0.2, 3, len(HEART)) ** weighted)
    model = lk.fit("disease ~ age + sex", table[:150], weights="w" if weighted else None)
    new = table[150:]
    scores, p, y = model.evaluate(new), model.probability(new), new.disease == "yes"
    for ours, theirs in [
        (scores.auc, metrics.roc_auc_score),
        (scores.average_precision, metrics.average_precision_score),
        (scores.log_loss, metrics.log_loss),
        (scores.brier, metrics.brier_score_loss),
    ]:
        assert ours == pytest.approx(theirs(y, p, sample_weight=new.w), rel=1e-12)
    assert_allclose(scores.confusion, metrics.confusion_matrix(y, p > 0.5, sample_weight=new.w))
    assert scores.ppv == pytest.approx(metrics.precision_score(y, p > 0.5, sample_weight=new.w))
    assert scores.f1 == pytest.approx(metrics.f1_score(y, p > 0.5, sample_weight=new.w))
    z = special.logit(p)
    slope = lk.fit_arrays(z, y, weights=new.w).coef["x0"]
    assert scores.calibration_slope == pytest.approx(slope, abs=1e-6)
    shifted = special.expit(z + scores.calibration_intercept)
    assert new.w @ shifted == pytest.approx(new.w @ y)
    assert (scores.rows, scores.hosmer_lemeshow.df) == ("new", 10)
    assert "training" in str(model.evaluate()) and "training" not in str(scores)


def test_weights_and_trials_are_repeated_rows():
    rows = HEART.assign(y=HEART.disease == "yes")
    counted = rows.groupby(["age", "y"]).size().reset_index(name="n")
    grouped = rows.groupby("age").y.agg(y="sum", n="size").reset_index()
    plain = lk.fit("y ~ age", rows).evaluate()
    for model in lk.fit("y ~ age", counted, weights="n"), lk.fit("y ~ age", grouped, trials="n"):
        assert_same(model.evaluate(), plain)
        assert model.evaluate().hosmer_lemeshow.chi2 == pytest.approx(plain.hosmer_lemeshow.chi2)


def test_the_scale_of_sampling_weights_does_not_matter():
    w = np.random.default_rng(1).uniform(1, 3, len(HEART))
    small, large = (
        lk.fit("disease ~ age", HEART.assign(w=w * scale), sampling_weights="w").evaluate()
        for scale in (1e-3, 1e3)
    )
    assert small.auc_se == pytest.approx(large.auc_se) and 0.02 < small.auc_se < 0.05
    assert small.hosmer_lemeshow.chi2 == pytest.approx(large.hosmer_lemeshow.chi2)


def test_costs_set_the_threshold(tmp_path):
    model = lk.fit("disease ~ age + sex", HEART)
    scores, y = model.evaluate(costs=(1, 4)), HEART.disease == "yes"
    called = model.probability(HEART) > 0.2
    assert (scores.threshold, model.threshold) == (0.2, 0.5)
    assert scores.mean_cost == pytest.approx((called & ~y).mean() + 4 * (~called & y).mean())
    assert_same(scores, model.evaluate(threshold=0.2))
    row = scores.by_threshold[scores.by_threshold[:, 0] == 0.2][0]
    assert_allclose(row[1:4], [called.mean(), scores.sensitivity, scores.specificity])
    lk.fit("disease ~ age + sex", HEART, costs=(1, 4)).save(tmp_path / "model.json")
    assert_same(lk.load(tmp_path / "model.json").evaluate(HEART), scores)
    with pytest.raises(lk.OptionError, match="Did you mean 'costs'"):
        model.evaluate(cost=(1, 4))


def test_many_classes_against_scikit_learn():
    model = lk.fit("chest_pain ~ age + max_heart_rate", HEART, multinomial=True)
    scores, p, y = model.evaluate(), model.probability(HEART), HEART.chest_pain
    assert scores.log_loss == pytest.approx(metrics.log_loss(y, p))
    assert scores.brier == pytest.approx(metrics.brier_score_loss(y, p))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert_allclose(scores.confusion, metrics.confusion_matrix(y, model.predict(HEART)))
    assert "predicted typical" in str(scores)


def test_degenerate_rows_give_undefined_scores_and_strict_json():
    model = lk.fit("disease ~ age", HEART)
    one_class = model.evaluate(HEART[HEART.disease == "no"])
    assert np.isnan(one_class.auc) and one_class.log_loss > 0
    assert json.loads(json.dumps(one_class.to_json(), allow_nan=False))["auc"] is None
    assert "No row has the outcome yes" in str(one_class)
    assert model.evaluate(HEART[:1]).nobs == 1
    constant = lk.fit("disease ~ 1", HEART).evaluate()
    assert constant.auc == 0.5 and np.isnan(constant.calibration_slope)
    apart = lk.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}).evaluate()
    assert (apart.auc, apart.to_json()["calibration_slope"]) == (1, "inf")


def test_rows_that_cannot_be_scored_are_counted():
    model = lk.fit("disease ~ age + sex", HEART)
    new = HEART.astype({"age": float})
    new.loc[:2, "age"], new.loc[3, "sex"] = np.nan, "other"
    scores = model.evaluate(new)
    assert (scores.rows_used, scores.rows_dropped) == (299, 4)
    assert_same(scores, model.evaluate(HEART[4:]))


def test_pooled_scores_keep_their_bound_in_any_order():
    rng = np.random.default_rng(0)
    z = np.append(1e-3 * rng.normal(size=40_000) - 3, [1e6, -1e6])  # narrow, with outliers
    y = (rng.random(len(z)) < special.expit(1e3 * (z + 3))).astype(float)
    parts = [merge([rank(z[i::7], y[i::7], None)], 2000) for i in range(7)]
    pooled, at_once = merge(parts, 2000), merge([rank(z, y, None)], 2000)
    assert 500 < len(pooled.scores) <= 2000
    assert_allclose(pooled[:3], at_once[:3], rtol=0)
    found = discriminate(pooled)
    assert abs(found.auc - metrics.roc_auc_score(y, z)) <= found.auc_error < 1e-3


@pytest.mark.parametrize("where", ["file", "dask"])
@pytest.mark.parametrize("formula", ["y ~ x + g", "k ~ x + g"])
def test_rows_outside_memory(where, formula, tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 60_000
    table = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    table["k"] = np.digitize(table.x + rng.logistic(size=n), [-1, 1])
    table = table.assign(y=table.k > 1).sort_values("k", ignore_index=True)
    options = {"multinomial": formula[0] == "k", "cv": 2}
    if where == "file":
        table.to_parquet(tmp_path / "rows.parquet", row_group_size=10_000)
        model = lk.fit(formula, tmp_path / "rows.parquet", memory_limit="4MB", **options)
    else:
        frame = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
        model = lk.fit(formula, frame, **options)
    assert not model.training().rows.blocks.in_memory
    plain = lk.fit(formula, table, **options)
    assert_same(model.evaluate(), plain.evaluate(), 1e-6)
    assert_same(model.cv_scores, plain.cv_scores, 1e-6)
    assert model.evaluate().auc_error == 0
    monkeypatch.setattr(totals, "MOST_SCORES_STREAMED", 6000)
    pooled, exact = model.evaluate(), plain.evaluate()
    assert abs(pooled.auc - exact.auc) <= pooled.auc_error < 1e-3
    assert pooled.log_loss == pytest.approx(exact.log_loss) and "pooled" in str(pooled)


def obuchowski(p, y, clusters):
    """The clustered AUC's standard error, from every pair of an event and a non-event."""
    wins = (p[y, None] > p[~y]) + 0.5 * (p[y, None] == p[~y])
    a, b = (
        pd.Series(wins.mean(axis) - wins.mean()).groupby(clusters[rows]).sum() / rows.sum()
        for axis, rows in [(1, y), (0, ~y)]
    )
    sizes = np.array([len(a), len(b), len(set(clusters))])
    return np.sqrt(sizes / (sizes - 1) @ [a @ a, b @ b, 2 * (a * b).sum()])


@pytest.mark.parametrize("outcome", ["disease", "chest_pain"])
@pytest.mark.parametrize("parts", [None, 3])
def test_the_aucs_error_allows_for_clusters(outcome, parts):
    rows = data = HEART.assign(site=np.random.default_rng(0).integers(0, 90, len(HEART)))
    if parts:
        data = pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=parts)
    multinomial = outcome == "chest_pain"
    model = lk.fit(f"{outcome} ~ age + sex", data, cluster="site", multinomial=multinomial)
    for scores, seen in [(model.evaluate(), rows), (model.evaluate(rows[:99]), rows[:99])]:
        p = model.probability(seen).reshape(len(seen), -1)[:, -1]
        expected = obuchowski(p, (seen[outcome] == model.classes[-1]).to_numpy(), seen.site.values)
        assert scores.by_class[-1].auc_se == pytest.approx(expected, rel=1e-9)


def test_copies_of_a_row_in_one_cluster_tell_nothing_new():
    plain = lk.fit("disease ~ age + sex", HEART).evaluate()
    rows = HEART.assign(patient=range(len(HEART)), n=3)
    for data, weights in [(rows, None), (rows, "n"), (pd.concat([rows] * 3), None)]:
        model = lk.fit("disease ~ age + sex", data, cluster="patient", weights=weights, cv=3)
        assert model.evaluate().auc_ci == pytest.approx(plain.auc_ci)
        assert model.cv_scores.auc_se == pytest.approx(plain.auc_se, rel=0.1)
    assert "independent" in str(model.evaluate(HEART))
    assert np.isnan(model.evaluate(rows[rows.disease == "yes"]).auc_se)


def test_the_calibration_test_and_bars_allow_for_clusters():
    """Five copies of each patient multiply the naive statistic by five, and tell nothing new."""
    rows = HEART.assign(patient=range(len(HEART)), n=5)
    formula = "disease ~ age + max_heart_rate"
    once = lk.fit(formula, rows, cluster="patient").evaluate()
    copied = lk.fit(formula, rows, cluster="patient", weights="n").evaluate()
    plain = lk.fit(formula, rows).evaluate().hosmer_lemeshow
    naive = lk.fit(formula, rows, weights="n").evaluate().hosmer_lemeshow
    assert naive.chi2 > 4 * plain.chi2
    for scores in once, copied:
        assert scores.hosmer_lemeshow.chi2 == pytest.approx(plain.chi2, rel=0.2)
        assert scores.by_class[0].calibration[0].sum() == pytest.approx(len(rows), rel=0.2)


def test_the_calibration_test_keeps_its_level_with_clusters():
    rng, cluster = np.random.default_rng(0), np.arange(500) // 10
    true = lk.LogisticRegression().fit([[0.0], [1.0]], [False, True])
    true.intercept_[0], true.coef_[0, 0] = 0, 1
    model, p = true.to_model(), []
    for _ in range(100):
        x = 0.8 * rng.normal(size=50)[cluster] + 0.6 * rng.normal(size=500)
        luck = np.where(rng.random(500) < 0.7, rng.random(50)[cluster], rng.random(500))
        y = luck < special.expit(x)
        tests = (model.evaluate((x, y, given)) for given in ({"cluster": cluster}, {}))
        p.append([scores.hosmer_lemeshow.p for scores in tests])
    allowing, ignoring = (np.array(p) < 0.05).mean(axis=0)
    assert 0.01 <= allowing <= 0.1 and ignoring > 0.2


def test_sampled_rows_are_clusters_of_one():
    rows = HEART.assign(w=np.random.default_rng(0).lognormal(size=len(HEART)), id=range(len(HEART)))
    sampled = lk.fit("disease ~ age", rows, sampling_weights="w").evaluate()
    clustered = lk.fit("disease ~ age", rows, sampling_weights="w", cluster="id").evaluate()
    assert sampled.auc_se == pytest.approx(clustered.auc_se)
    assert sampled.hosmer_lemeshow.p == pytest.approx(clustered.hosmer_lemeshow.p)


def test_fractional_weights_of_new_rows_are_sampling_weights():
    model = lk.fit("disease ~ age", HEART.assign(w=2), weights="w")
    fractional = model.evaluate(HEART.assign(w=100.5))
    assert fractional.auc_se == pytest.approx(model.evaluate(HEART.assign(w=1)).auc_se)


def test_arrays_come_as_a_pair():
    X = HEART[["age"]].to_numpy()
    with pytest.raises(lk.DataError, match=r"\(X, y\)"):
        lk.fit_arrays(X, HEART.disease).evaluate(X)
