"""Every pair of features, through every method: it is right, or it is refused by name.

Most features can be imitated without them, as weights are by repeating rows. A pair must agree
with its other half on such a twin.
"""

import itertools
import pickle
import sqlite3
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("error", "ignore::logitkit.Notice")


def make_rows(n=150):
    rng, row = np.random.default_rng(5), np.arange(n)
    rows = pd.DataFrame({"x": rng.normal(3, 1, n), "g": rng.choice(list("abc"), n)})
    rows["rare"] = (row % 19 == 3) * 1
    p = (1 - rows.rare) / (1 + np.exp(3.4 - rows.x - 0.6 * (rows.g == "b")))
    rows["w"], rows["n"] = rng.integers(1, 4, (2, n))
    rows["y"], rows["k"] = rng.binomial(1, p), rng.binomial(rows.n, p)
    rows["kind"] = np.where(rows.y, "r", rng.choice(["p", "q"], n))
    rows["grade"] = rows.kind.map({"p": 0, "q": 1, "r": 2}) * (1 - rows.rare)
    rows["z"], rows["keep"] = rng.normal(size=n), (row % 7 > 0) * 1
    rows["gappy"] = np.where(row % 6 == 1, np.nan, rng.integers(0, 3, n))  # its median is 1
    rows["job"] = np.where(row % 5 == 2, [f"w{i % 11}" for i in row], rng.choice(["u", "v"], n))
    rows["ward"] = (rows.y + rng.normal(0, 0.8, n)).rank().astype(int) % (n - 1) // 14
    return rows.assign(
        site=row // 4, stratum=row // 4 % 3, set=row // 12, twice=2 * rows.x + 1, half=rows.x / 2,
        s=rows.w / 7, filled=rows.gappy.fillna(1), gap=rows.gappy.isna() * 1,
        band=np.where(rows.z > 0, "upper", "lower"), pooled=rows.job.str[0],
    )  # fmt: skip


ROWS = make_rows()


def repeated(rows):
    return rows.loc[rows.index.repeat(rows.w)].reset_index(drop=True)


def by_trial(rows):
    rows = rows.loc[rows.index.repeat(rows.n)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.k) * 1).reset_index(drop=True)


def kept(rows):
    return rows[rows.keep == 1]


@dataclass
class Feature:
    options: dict = field(default_factory=dict)
    term: str = ""
    outcome: str = "y"
    #: The outputs that stay the same when the feature is left out, the rows are changed so, and
    #: the term is written by hand.
    keeps: tuple = ()
    rows: object = lambda rows: rows
    by_hand: str = ""
    #: The features with which only the outputs given stay the same.
    but: dict = field(default_factory=dict)
    #: The outputs that are refused.
    lacks: tuple = ()


ON_PROBABILITIES = ("margins", "margins_se", "risk_ratio", "auc", "lower", "recalibrated")
FITTED = ("slopes", "odds_ratio", "probability", "margins", "risk_ratio", "auc")
FITTED += ("contribution", "recalibrated")
EVERYTHING = (*FITTED, "se", "lower", "anova", "margins_se")
TESTS = ("lower", "anova")
PENALTIES = ("ridge", "lasso", "alpha_cv", "bounds")
# The penalty on a coefficient or its bound depends on how the columns are coded.
PENALISED = dict.fromkeys(PENALTIES, ())
ROWS_ARE_UNITS = dict.fromkeys(["sampling", "strata"], FITTED)
FEATURES = {
    "weights": Feature({"weights": "w"}, keeps=EVERYTHING, rows=repeated, but={"alpha_cv": ()}),
    "sampling": Feature(
        {"sampling_weights": "s"},
        keeps=FITTED,
        rows=repeated,
        but={"alpha_cv": (), "shrink": (), "spline": ()},
    ),
    "trials": Feature(
        {"trials": "n"},
        outcome="k",
        keeps=EVERYTHING,
        rows=by_trial,
        but=ROWS_ARE_UNITS | {"robust": FITTED, "alpha_cv": (), "spline": ()},
    ),
    "offset": Feature(
        {"offset": "half"},
        keeps=("probability", "auc", "se", "lower"),
        but=PENALISED,
    ),
    "no_intercept": Feature(
        term="0 +", keeps=("probability", "auc", "lower"), but=PENALISED, lacks=("recalibrated",)
    ),
    "firth": Feature({"firth": True}),
    "flic": Feature({"firth": "flic"}),
    "ridge": Feature({"alpha": 0.05}, lacks=TESTS),
    "lasso": Feature({"alpha": 0.01, "l1_ratio": 1}, lacks=TESTS),
    "alpha_cv": Feature({"alpha": "cv", "l1_ratio": 1, "cv": 3}, lacks=TESTS),
    "bounds": Feature({"bounds": {"x": (0, 0.3)}}, lacks=TESTS),
    "multinomial": Feature({"multinomial": True}, outcome="kind", lacks=("contribution",)),
    "two_classes": Feature({"multinomial": True}, keeps=EVERYTHING),
    "cluster": Feature({"cluster": "site"}, keeps=FITTED, but={"alpha_cv": ()}),
    "robust": Feature({"cov": "hc1"}, keeps=FITTED),
    "prevalence": Feature({"prevalence": 0.1}, keeps=("slopes", "se", "anova", "auc")),
    "gd": Feature({"solver": "gd"}, keeps=EVERYTHING),
    "dependent": Feature(term="+ twice", keeps=("probability", "auc", "lower"), but=PENALISED),
    "shrink": Feature({"separation": "shrink"}, term="+ rare"),
    "limit": Feature({"separation": "limit"}, term="+ rare", lacks=("recalibrated",)),
    "cv": Feature({"cv": 3}, keeps=EVERYTHING),
    "subset": Feature({"subset": "keep == 1"}, keeps=EVERYTHING, rows=kept, but=ROWS_ARE_UNITS),
    "strata": Feature({"strata": "stratum"}, keeps=FITTED, but={"alpha_cv": ()}),
    "ordinal": Feature({"ordinal": True}, outcome="grade"),
    "two_ranks": Feature({"ordinal": True}, keeps=EVERYTHING),
    "matched": Feature({"matched": "set"}, lacks=ON_PROBABILITIES),
    "mixed": Feature(term="+ (1 | ward)", lacks=("lower", "contribution", "recalibrated")),
    "indicator": Feature(
        {"incomplete": "indicator"}, "+ gappy", keeps=EVERYTHING, by_hand="+ filled + gap"
    ),
    "levels": Feature(
        term="+ cut(z, [0]) + C(job, min_count=20)", keeps=EVERYTHING, by_hand="+ band + pooled"
    ),
    "spline": Feature(term="+ ns(z, 2)"),
}
PAIRS = [
    (a, b)
    for a, b in itertools.combinations(FEATURES, 2)
    if not FEATURES[a].options.keys() & FEATURES[b].options.keys()
]
MULTINOMIAL, ORDINAL = ("multinomial", "two_classes"), ("ordinal", "two_ranks")
FIRTH, COUNTED = ("firth", "flic"), ("weights", "sampling", "trials")
#: Pairs that are refused, and a word that the message must have.
REFUSED = {
    frozenset(pair): word
    for firsts, seconds, word in [
        (["weights"], ["sampling"], "sampling_weights"),
        (FIRTH, ["sampling", *PENALTIES, *MULTINOMIAL, "gd", "limit"], "firth"),
        (PENALTIES, ["robust", "limit"], "penalised"),
        (["bounds"], ["shrink"], "rare"),
        (["gd"], ["lasso", "alpha_cv", "bounds", "limit"], "gd|[Gg]radient descent"),
        (MULTINOMIAL, ["trials", "offset", "prevalence"], "multinomial"),
        (["no_intercept"], ["flic", "prevalence", *ORDINAL, "matched"], "intercept"),
        (["strata"], ["weights", "robust", *FIRTH, "matched"], "strata"),
        (ORDINAL, ["trials", "prevalence", "matched", *MULTINOMIAL, *FIRTH, "gd"], "ordinal"),
        (["matched"], [*MULTINOMIAL, *FIRTH, *COUNTED, *PENALTIES, "gd"], "matched"),
        (["matched"], ["prevalence", "cv", "cluster"], "matched|set"),
        (["mixed"], [*MULTINOMIAL, *ORDINAL, *FIRTH, *PENALTIES, "matched"], "Random effects"),
        (["mixed"], ["sampling", "strata", "cluster", "robust", "gd", "prevalence"], "Random"),
    ]
    for pair in itertools.product(firsts, seconds)
}
ALLOWED = [pair for pair in PAIRS if frozenset(pair) not in REFUSED]


def request(features):
    """The formula and the options."""
    terms = [feature.term for feature in features]
    start = "0 +" if "0 +" in terms else ""
    formula = f"{min(f.outcome for f in features)} ~ {start} g + x "
    formula += " ".join(term for term in terms if term != start)
    return formula, {name: value for f in features for name, value in f.options.items()}


def fit(features, rows=ROWS, **more):
    formula, options = request(features)
    return lk.fit(formula, rows, **options | more)


def features_of(names):
    return [FEATURES[name] for name in names]


def of_event(values):
    return values[:, -1] if values.ndim == 2 else values


def outputs(model, features, rows=ROWS, data=None):
    """The figures for x and for the last class. `data` is for a model without its `rows`."""

    def lower():
        interval = model.interval(ROWS)
        assert_allclose(interval["prob"], model.probability(ROWS), rtol=1e-12)
        assert (interval["lower"] <= interval["prob"]).all(axis=None)
        assert (interval["prob"] <= interval["upper"]).all(axis=None)
        return of_event(interval["lower"].to_numpy())

    def margins(variable, scale="difference"):
        return model.margins(data, variables=variable, scale=scale).iloc[-1]

    table = model.table()
    table = table.loc[model.classes[-1]] if table.index.nlevels == 2 else table
    methods = {
        "slopes": lambda: np.sort(table.coef.drop("Intercept", errors="ignore")),
        "se": lambda: table.se["x"],
        "odds_ratio": lambda: model.odds_ratios("g", data=data).odds_ratio.iloc[-1],
        "probability": lambda: of_event(model.probability(ROWS)),
        "lower": lower,
        "contribution": lambda: model.contributions(ROWS).x,
        "recalibrated": lambda: of_event(model.recalibrate(rows, slope=False).probability(ROWS)),
        "margins": lambda: margins("x").estimate,
        "margins_se": lambda: margins("x").se,
        "risk_ratio": lambda: margins("g", "ratio").estimate,
        "auc": lambda: model.evaluate(data).auc,
        "anova": lambda: model.anova(data).loc["g"].to_numpy(),
    }
    for name in {name for feature in features for name in feature.lacks}:
        with pytest.raises(lk.OptionError, match=r"penalised|not available|recalibrate"):
            methods.pop(name)()
    return {name: method() for name, method in methods.items()}


def assert_alike(found, expected, keys, why, tolerances=(1e-5, 1e-7)):
    for key in found.keys() & keys:
        assert_allclose(found[key], expected[key], *tolerances, err_msg=f"{key} {why}")


def check_against_probabilities(model, found):
    """Margins and scores, worked out again from the probabilities alone."""
    roles = model.roles
    rows = kept(ROWS) if roles.subset else ROWS
    p = model.probability(rows)
    weight = rows[roles.weights] if roles.weights else np.ones(len(rows))
    weight = weight * (rows.n if roles.trials else 1)
    share = rows.k / rows.n if roles.trials else rows.y
    if len(model.classes) == 2:
        observed, p = np.column_stack([1 - share, share]), np.c_[1 - of_event(p), of_event(p)]
    else:
        observed = pd.get_dummies(rows[model.outcome.name]).to_numpy(float)
    losses = -(observed * np.log(np.where(observed > 0, p, 1))).sum(axis=1)
    assert_allclose(model.evaluate().log_loss, np.average(losses, weights=weight), rtol=1e-9)
    if not model.estimated.all():  # x cannot change while its double stays
        assert np.isnan(found["margins"])
        return
    if model.family.name == "mixed":  # its margins are for groups that were not seen
        rows = rows.assign(ward=-1)

    if (prevalence := model.options.prevalence) is not None:
        rate = np.average(share, weights=weight)
        weight = weight * (share * prevalence / rate + (1 - share) * (1 - prevalence) / (1 - rate))
    up, down = (of_event(model.probability(rows.assign(x=rows.x + h))) for h in (1e-5, -1e-5))
    assert_allclose(found["margins"], np.average(up - down, weights=weight) / 2e-5, atol=1e-8)


def check_copies(model, path):
    model.save(path)
    for copy in (lk.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.summary() == model.summary()
        assert np.array_equal(copy.probability(ROWS), model.probability(ROWS))


def check_exports(model, found):
    p, module = model.probability(ROWS), {}
    sql = model.to_sql("sqlite")
    database = sqlite3.connect(":memory:")
    ROWS.to_sql("t", database)
    columns = ", ".join(sql.values()) if isinstance(sql, dict) else sql
    from_sql = database.execute(f"SELECT {columns} FROM t").fetchall()
    database.close()
    assert_allclose(np.reshape(from_sql, p.shape), p, atol=1e-10)
    exec(model.to_python(), module)
    from_python = [module["probability"](row) for row in ROWS[:10].to_dict("records")]
    assert_allclose(pd.DataFrame(from_python).squeeze(axis=1), p[:10], atol=1e-10)
    if "contribution" in found:
        above_lowest = 1 - p[:, 0] if p.ndim == 2 else p
        assert_allclose(expit(model.contributions(ROWS).sum(axis=1)), above_lowest, atol=1e-10)


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_pair(pair, tmp_path):
    features = features_of(pair)
    if word := REFUSED.get(frozenset(pair)):
        with pytest.raises(lk.LogitkitError, match=word):
            fit(features)
        return
    model = fit(features)
    found = outputs(model, features)
    check_copies(model, tmp_path / "model.json")
    if "matched" not in pair:
        check_against_probabilities(model, found)
    if not {"matched", "mixed"} & set(pair):
        check_exports(model, found)
    if "cv" in pair:
        assert 0.55 < model.cv_scores.auc < found["auc"] + 0.02
    for name, other in (pair, pair[::-1]):
        feature = FEATURES[name]
        if keeps := feature.but.get(other, feature.keeps):
            imitated = [Feature(term=feature.by_hand) if f is feature else f for f in features]
            rows = feature.rows(ROWS)
            twin = outputs(fit(imitated, rows), imitated, rows)
            # Descent ends within 0.001 standard errors, and those are about 0.5.
            tolerances = (1e-3, 5e-4) if "gd" in pair else (1e-5, 1e-7)
            assert_alike(found, twin, keeps, f"without {name}", tolerances)


#: Each feature alone, and a spread of the pairs.
SOME = [(name,) for name in FEATURES if name != "alpha_cv"] + [
    pair for pair in ALLOWED[3::24] if "alpha_cv" not in pair
]


@pytest.mark.parametrize("names", SOME, ids="+".join)
def test_loaded_streamed_and_on_the_command_line(names, tmp_path):
    features, table, path = features_of(names), tmp_path / "rows.csv", tmp_path / "model.json"
    ROWS.to_csv(table, index=False)
    expected, (formula, options) = outputs(fit(features), features), request(features)
    flags = []
    for name, value in options.items():
        value = "x=0:0.3" if name == "bounds" else value
        flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    assert main(["fit", str(table), formula, *flags, "--out", str(path)]) == 0
    assert_alike(outputs(lk.load(path), features, data=table), expected, EVERYTHING, "loaded")
    if {"matched", "mixed"} & set(names):
        with pytest.raises(lk.OptionError, match="in memory"):
            fit(features, table, memory_limit=8000)
        return
    streamed = fit(features, table, memory_limit=8000)
    assert not streamed.training().rows.blocks.in_memory
    assert_alike(outputs(streamed, features), expected, EVERYTHING, "streamed")


@pytest.mark.parametrize(
    "names", [n for n in SOME if not {"matched", "limit"} & set(n)], ids="+".join
)
def test_a_fold_is_a_fit_to_its_own_rows(names):
    """Knots, medians, pooled levels and the subset all come from the rows that are fitted."""
    features, train, test = features_of(names), np.arange(108), np.arange(108, len(ROWS))
    found = fit(features).evaluate(cv=[(train, test)])
    expected = fit(features, ROWS.iloc[train]).evaluate(ROWS.iloc[test], unseen="average")
    assert_allclose([found.log_loss, found.auc], [expected.log_loss, expected.auc], rtol=1e-3)


@pytest.mark.parametrize("pair", ALLOWED[9::60], ids="+".join)
def test_report(pair, tmp_path):
    fit(features_of(pair)).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "g[T.b]" in page and ">nan<" not in page
    assert ("ROC curve" in page) == ("matched" not in pair)


def test_groups_keep_their_numbers_when_the_rows_are_given_again():
    model = fit([FEATURES["mixed"]])
    pd.testing.assert_frame_equal(model.group_effects(data=ROWS), model.group_effects())


def test_a_number_with_gaps_and_only_a_random_slope_has_a_margin_but_no_odds_ratio():
    model = lk.fit("y ~ x + (0 + gappy | ward)", ROWS, incomplete="indicator")
    assert list(model.margins().variable) == ["x", "gappy"]
    with pytest.raises(lk.DataError, match="only a random slope"):
        model.odds_ratios("gappy")


def test_a_term_that_is_constant_within_the_sets_leaves_the_contributions_as_they_are():
    with_it, without = (lk.fit(f, ROWS, matched="site") for f in ("y ~ x + stratum", "y ~ x"))
    assert_allclose(with_it.contributions(ROWS).x, without.contributions(ROWS).x, atol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + cut(z, [99]):g", "y ~ x + g + C(x, min_count=9)"])
def test_a_factor_that_comes_to_one_level_changes_nothing(formula):
    model, plain = lk.fit(formula, ROWS), lk.fit("y ~ x + g", ROWS)
    pd.testing.assert_frame_equal(model.margins(), plain.margins())
    pd.testing.assert_frame_equal(model.odds_ratios("x"), plain.odds_ratios("x"))


def test_one_subgroup_has_no_test_of_interaction():
    model = lk.fit("y ~ x:C(one)", ROWS.assign(one=1))
    assert np.isnan(model.odds_ratios("x", by="one").attrs["interaction"].p)
    assert len(model.publication_table())
    with pytest.raises(lk.DataError, match="one level"):
        model.odds_ratios("one")
