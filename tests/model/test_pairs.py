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

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("error", "ignore::logitkit.Notice")


def make_rows(n=150):
    rng = np.random.default_rng(5)
    rows = pd.DataFrame({"x": rng.normal(3, 1, n), "g": rng.choice(list("abc"), n)})
    rows["rare"] = (np.arange(n) % 19 == 3) * 1
    p = (1 - rows.rare) / (1 + np.exp(3.4 - rows.x - 0.6 * (rows.g == "b")))
    rows["w"], rows["n"] = rng.integers(1, 4, (2, n))
    rows["y"], rows["k"] = rng.binomial(1, p), rng.binomial(rows.n, p)
    rows["kind"] = np.where(rows.y, "r", rng.choice(["p", "q"], n))
    return rows.assign(site=np.arange(n) // 4, twice=2 * rows.x + 1, half=rows.x / 2, s=rows.w / 7)


ROWS = make_rows()


def repeated(rows):
    return rows.loc[rows.index.repeat(rows.w)].reset_index(drop=True)


def by_trial(rows):
    rows = rows.loc[rows.index.repeat(rows.n)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.k) * 1).reset_index(drop=True)


@dataclass
class Feature:
    options: dict = field(default_factory=dict)
    term: str = ""
    outcome: str = "y"
    #: The outputs that stay the same when the feature is left out and the rows are changed so.
    keeps: tuple = ()
    rows: object = lambda rows: rows
    #: The features with which only the outputs given stay the same.
    but: dict = field(default_factory=dict)


FITTED = ("slopes", "probability", "margins", "auc")
EVERYTHING = (*FITTED, "se", "lower", "anova", "margins_se")
# The penalty on a coefficient or its bound depends on how the columns are coded.
PENALISED = dict.fromkeys(["ridge", "lasso", "alpha_cv", "bounds"], ())
FEATURES = {
    "weights": Feature({"weights": "w"}, keeps=EVERYTHING, rows=repeated, but={"alpha_cv": ()}),
    "sampling": Feature(
        {"sampling_weights": "s"},
        keeps=FITTED,
        rows=repeated,
        but={"alpha_cv": (), "shrink": ()},
    ),
    "trials": Feature(
        {"trials": "n"},
        outcome="k",
        keeps=EVERYTHING,
        rows=by_trial,
        but={"robust": FITTED, "sampling": FITTED, "alpha_cv": ()},
    ),
    "offset": Feature(
        {"offset": "half"},
        keeps=("probability", "auc", "se", "lower"),
        but=PENALISED,
    ),
    "no_intercept": Feature(term="0 +", keeps=("probability", "auc", "lower"), but=PENALISED),
    "firth": Feature({"firth": True}),
    "flic": Feature({"firth": "flic"}),
    "ridge": Feature({"alpha": 0.05}),
    "lasso": Feature({"alpha": 0.01, "l1_ratio": 1}),
    "alpha_cv": Feature({"alpha": "cv", "l1_ratio": 1, "cv": 3}),
    "bounds": Feature({"bounds": {"x": (0, 0.3)}}),
    "multinomial": Feature({"multinomial": True}, outcome="kind"),
    "two_classes": Feature({"multinomial": True}, keeps=EVERYTHING),
    "cluster": Feature({"cluster": "site"}, keeps=FITTED, but={"alpha_cv": ()}),
    "robust": Feature({"cov": "hc1"}, keeps=FITTED),
    "prevalence": Feature({"prevalence": 0.1}, keeps=("slopes", "se", "anova", "auc")),
    "gd": Feature({"solver": "gd"}, keeps=EVERYTHING),
    "dependent": Feature(term="+ twice", keeps=("probability", "auc", "lower"), but=PENALISED),
    "shrink": Feature({"separation": "shrink"}, term="+ rare"),
    "limit": Feature({"separation": "limit"}, term="+ rare"),
    "cv": Feature({"cv": 3}, keeps=EVERYTHING),
}
PAIRS = [
    (a, b)
    for a, b in itertools.combinations(FEATURES, 2)
    if not FEATURES[a].options.keys() & FEATURES[b].options.keys()
]
PENALTIES = ("ridge", "lasso", "alpha_cv", "bounds")
MULTINOMIAL = ("multinomial", "two_classes")
#: Pairs that are refused, and a word that the message must have.
REFUSED = {
    frozenset(pair): word
    for firsts, seconds, word in [
        (["weights"], ["sampling"], "sampling_weights"),
        (["firth", "flic"], ["sampling", *PENALTIES, *MULTINOMIAL, "gd", "limit"], "firth"),
        (PENALTIES, ["robust", "limit"], "penalised"),
        (["bounds"], ["shrink"], "rare"),
        (["gd"], ["lasso", "alpha_cv", "bounds", "limit"], "gd|[Gg]radient descent"),
        (MULTINOMIAL, ["trials", "offset", "prevalence"], "multinomial"),
        (["no_intercept"], ["flic", "prevalence"], "intercept"),
    ]
    for pair in itertools.product(firsts, seconds)
}


def fit(names, rows=ROWS):
    features = [FEATURES[name] for name in names]
    terms = [feature.term for feature in features]
    start = "0 +" if "0 +" in terms else ""
    formula = f"{min(f.outcome for f in features)} ~ {start} g + x "
    formula += " ".join(term for term in terms if term != start)
    return lk.fit(formula, rows, **{k: v for f in features for k, v in f.options.items()})


def of_event(values):
    return values[:, -1] if values.ndim == 2 else values


def outputs(model):
    """The figures for x and for the last class."""
    table, margins = model.table(), model.margins(variables="x").iloc[-1]
    table = table.loc[model.classes[-1]] if table.index.nlevels == 2 else table
    found = {
        "slopes": table.coef.drop("Intercept", errors="ignore").to_numpy(),
        "probability": of_event(model.probability(ROWS)),
        "margins": margins.estimate,
        "margins_se": margins.se,
        "auc": model.evaluate().auc,
        "se": table.se["x"],
    }
    if model.options.penalised:
        for method in (model.anova, lambda: model.interval(ROWS)):
            with pytest.raises(lk.OptionError, match="penalised"):
                method()
        return found
    interval = model.interval(ROWS)
    assert_allclose(interval["prob"], model.probability(ROWS), rtol=1e-12)
    assert (interval["lower"] <= interval["prob"]).all(axis=None)
    assert (interval["prob"] <= interval["upper"]).all(axis=None)
    lower = of_event(interval["lower"].to_numpy())
    return found | {"lower": lower, "anova": model.anova().loc["g"].to_numpy()}


def check_against_probabilities(model, found):
    """Margins and scores, worked out again from the probabilities alone."""
    roles, p = model.roles, model.probability(ROWS)
    weight = ROWS[roles.weights] if roles.weights else np.ones(len(ROWS))
    weight = weight * (ROWS.n if roles.trials else 1)
    share = ROWS.k / ROWS.n if roles.trials else ROWS.y
    if len(model.classes) == 2:
        observed, p = np.column_stack([1 - share, share]), np.c_[1 - of_event(p), of_event(p)]
    else:
        observed = pd.get_dummies(ROWS.kind).to_numpy(float)
    losses = -(observed * np.log(np.where(observed > 0, p, 1))).sum(axis=1)
    assert_allclose(model.evaluate().log_loss, np.average(losses, weights=weight), rtol=1e-9)

    if (prevalence := model.options.prevalence) is not None:
        rate = np.average(share, weights=weight)
        weight = weight * (share * prevalence / rate + (1 - share) * (1 - prevalence) / (1 - rate))
    up, down = (of_event(model.probability(ROWS.assign(x=ROWS.x + h))) for h in (1e-5, -1e-5))
    assert_allclose(found["margins"], np.average(up - down, weights=weight) / 2e-5, atol=1e-8)


def check_shipping(model, path):
    model.save(path)
    p = model.probability(ROWS)
    for copy in (lk.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.summary() == model.summary()
        assert np.array_equal(copy.probability(ROWS), p)
    assert_allclose(copy.margins(ROWS).estimate, model.margins().estimate, rtol=1e-9)
    sql = model.to_sql("sqlite")
    database = sqlite3.connect(":memory:")
    ROWS.to_sql("t", database)
    columns = ", ".join(sql.values()) if isinstance(sql, dict) else sql
    found = database.execute(f"SELECT {columns} FROM t").fetchall()
    database.close()
    assert_allclose(np.reshape(found, p.shape), p, atol=1e-10)


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_pair(pair, tmp_path):
    if word := REFUSED.get(frozenset(pair)):
        with pytest.raises(lk.LogitkitError, match=word):
            fit(pair)
        return
    model = fit(pair)
    found = outputs(model)
    check_against_probabilities(model, found)
    check_shipping(model, tmp_path / "model.json")
    if "cv" in pair:
        assert 0.6 < model.cv_scores.auc < found["auc"] + 0.02
    for name, other in (pair, pair[::-1]):
        feature = FEATURES[name]
        if keeps := feature.but.get(other, feature.keeps):
            twin = outputs(fit([other], feature.rows(ROWS)))
            # Descent ends within 0.001 standard errors, and those are about 0.5.
            tolerances = (1e-3, 5e-4) if "gd" in pair else (1e-5, 1e-7)
            for key in twin.keys() & keeps:
                message = f"{key} without {name}"
                assert_allclose(found[key], twin[key], *tolerances, err_msg=message)


@pytest.mark.parametrize(
    "pair", [p for p in PAIRS if frozenset(p) not in REFUSED][9::40], ids="+".join
)
def test_report(pair, tmp_path):
    fit(pair).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "g[T.b]" in page and "ROC curve" in page and ">nan<" not in page
