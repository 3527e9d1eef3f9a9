"""Time each feature at a usual size, at ten times the rows and at ten times the columns.

`python -m benchmarks.features [WORD ...]` prints a Markdown table of the features whose names
contain any of the words, or of all.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from functools import cached_property
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import logitkit as lk
from logitkit.cli import main as command_line
from logitkit.kernels.budget import use_compiled

#: Rows, numeric columns and levels of a factor. With the formula's other terms, they make 23
#: columns, and 185 in the last.
SIZES = {"usual": (10_000, 8, 10), "10× rows": (100_000, 8, 10), "10× columns": (10_000, 80, 100)}
#: Too small to take any time, but it pays for imports and for loading kernels.
WARM_UP = 1_000, 2, 3
#: A call that is quicker than this many seconds is repeated, and its least time taken.
QUICK = 0.05


class Study:
    """A made-up table, in the form that each door takes, and models of it."""

    def __init__(self, folder, rows, numbers, levels):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, numbers)) + 0.5 * rng.normal(size=(rows, 1))
        site, sex = rng.integers(levels, size=rows), rng.integers(2, size=rows)
        age = rng.uniform(20, 80, rows)
        latent = x @ rng.normal(size=numbers) / np.sqrt(numbers) + 0.3 * sex * x[:, 0]
        latent += rng.normal(0, 0.4, levels)[site] + np.sin(age / 15) + rng.logistic(size=rows)
        names = [f"x{j}" for j in range(numbers)]
        self.table = pd.DataFrame(x, columns=names).assign(
            age=age, sex=np.array(["f", "m"])[sex], site=[f"s{k:03}" for k in site],
            y=(latent > 0.5).astype(int), grade=np.digitize(latent, [-1, 0.5, 2]),
            set=np.arange(rows) // 5, unit=np.arange(rows) % 500, stratum=np.arange(rows) % 10,
            weight=rng.uniform(0.5, 3, rows),
        )  # fmt: skip
        self.additive = " + ".join([*names, "site", "sex"])
        self.terms = f"{self.additive} + sex:x0 + bs(age, df=4)"
        self.X = np.column_stack([x, age, sex, np.eye(levels)[site, 1:]])
        self.y = self.table["y"].to_numpy()
        self.folder = Path(folder)

    def fit(self, outcome="y", **options):
        return lk.fit(f"{outcome} ~ {self.terms}", self.table, **options)

    def run(self, *arguments):
        said = io.StringIO()
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            status = command_line(list(map(str, arguments)))
        if status:
            raise RuntimeError(said.getvalue())

    @cached_property
    def model(self):
        return self.fit()

    @cached_property
    def simpler(self):
        return lk.fit(f"y ~ {self.additive}", self.table)

    @cached_property
    def ordinal(self):
        return self.fit("grade", ordinal=True)

    @cached_property
    def multinomial(self):
        return self.fit("grade", multinomial=True)

    @cached_property
    def imputed(self):
        noise = np.random.default_rng(0).normal(0, 0.1, (5, len(self.table)))
        tables = [self.table.assign(x1=self.table["x1"] + some) for some in noise]
        return [lk.fit(f"y ~ {self.terms}", table) for table in tables]

    @cached_property
    def estimator(self):
        return lk.LogisticRegression().fit(self.X, self.y)

    @cached_property
    def csv(self):
        self.table.round(4).to_csv(self.folder / "table.csv", index=False)
        return self.folder / "table.csv"

    @cached_property
    def saved(self):
        self.model.save(self.folder / "model.json")
        return self.folder / "model.json"


def drawn(plot, *arguments):
    figure = Figure()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


#: Each takes a `Study`.
FEATURES = {
    "fit": lambda s: s.fit(),
    "fit, HC3 errors": lambda s: s.fit(cov="hc3"),
    "fit, survey": lambda s: s.fit(sampling_weights="weight", cluster="unit", strata="stratum"),
    "fit, Firth": lambda s: s.fit(firth=True),
    "fit, Firth, with profiles": lambda s: s.fit(firth=True).table(),
    "fit, tuned ridge": lambda s: s.fit(alpha="cv"),
    "fit, tuned lasso": lambda s: s.fit(alpha="cv", l1_ratio=1),
    "fit, ordinal": lambda s: s.fit("grade", ordinal=True),
    "fit, multinomial": lambda s: s.fit("grade", multinomial=True),
    "fit, matched": lambda s: s.fit(matched="set"),
    "fit_arrays": lambda s: lk.fit_arrays(s.X, s.y),
    "path": lambda s: lk.path(s.X, s.y),
    "pool of 5, summary": lambda s: lk.pool(s.imputed).summary(),
    "summary": lambda s: s.model.summary(),
    "table": lambda s: s.model.table(),
    "table, profile": lambda s: s.model.table(ci="profile"),
    "table, profile, ordinal": lambda s: s.ordinal.table(ci="profile"),
    "anova": lambda s: s.model.anova(),
    "compare": lambda s: s.model.compare(s.simpler),
    "contrast": lambda s: s.model.contrast("x0 - x1"),
    "odds_ratios by group": lambda s: s.model.odds_ratios("x0", by="sex"),
    "margins": lambda s: s.model.margins(),
    "margins, multinomial": lambda s: s.multinomial.margins(),
    "margins, ordinal": lambda s: s.ordinal.margins(),
    "effect": lambda s: s.model.effect("age"),
    "influence": lambda s: s.model.influence(),
    "vif": lambda s: s.model.vif(),
    "proportional_odds": lambda s: s.ordinal.proportional_odds(),
    "publication_table": lambda s: s.model.publication_table("markdown"),
    "probability": lambda s: s.model.probability(s.table),
    "interval": lambda s: s.model.interval(s.table),
    "interval, multinomial": lambda s: s.multinomial.interval(s.table),
    "contributions": lambda s: s.model.contributions(s.table),
    "scorecard": lambda s: s.simpler.scorecard(),
    "evaluate": lambda s: s.model.evaluate(),
    "evaluate, by site": lambda s: s.model.evaluate(by="site"),
    "evaluate, 10 folds": lambda s: s.model.evaluate(cv=10),
    "evaluate, 20 resamples": lambda s: s.model.evaluate(bootstrap=20),
    "compare_auc": lambda s: s.model.compare_auc(s.simpler, s.table),
    "recalibrate": lambda s: s.model.recalibrate(s.table),
    "plot.curve": lambda s: drawn(s.model.plot.curve, "age"),
    "plot.boundary": lambda s: drawn(s.model.plot.boundary, "age", "x0"),
    "plot.odds_ratios": lambda s: drawn(s.model.plot.odds_ratios),
    "plot.odds_ratio": lambda s: drawn(s.model.plot.odds_ratio, "age"),
    "plot.roc": lambda s: drawn(s.model.plot.roc),
    "plot.calibration": lambda s: drawn(s.model.plot.calibration),
    "plot.decision_curve": lambda s: drawn(s.model.plot.decision_curve),
    "report": lambda s: s.model.report(s.folder / "report.html"),
    "save": lambda s: s.model.save(s.folder / "again.json"),
    "load": lambda s: lk.load(s.saved),
    "to_sql": lambda s: s.model.to_sql(),
    "to_python": lambda s: s.model.to_python(),
    "LogisticRegression.fit": lambda s: lk.LogisticRegression().fit(s.X, s.y),
    "LogisticRegression.predict_proba": lambda s: s.estimator.predict_proba(s.X),
    "LogisticRegressionCV.fit": lambda s: lk.LogisticRegressionCV().fit(s.X, s.y),
    "logitkit fit": lambda s: s.run("fit", s.csv, f"y ~ {s.terms}"),
    "logitkit predict": lambda s: s.run("predict", s.saved, s.csv, "--out", s.folder / "out.csv"),
    "logitkit evaluate": lambda s: s.run("evaluate", s.saved, s.csv),
    "logitkit explain": lambda s: s.run(
        "explain", s.csv, "--target", "y", "--feature", "x0", "--out", s.folder / "lesson.html"
    ),
}


def seconds(feature, study):
    # What the feature names of the study's cached parts is made before the clock starts.
    for name in feature.__code__.co_names:
        if isinstance(getattr(Study, name, None), cached_property):
            getattr(study, name)
    times = []
    while len(times) < 3 and sum(times) < QUICK:
        times.append(timeit(lambda: feature(study), number=1))
    return min(times)


def main(words):
    use_compiled()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        sizes = [WARM_UP, *SIZES.values()]
        studies = [Study(tempfile.mkdtemp(dir=folder), *size) for size in sizes]
        print("| feature, in ms |", " | ".join(SIZES), "|\n| --- |" + " ---: |" * len(SIZES))
        for name, feature in FEATURES.items():
            if not words or any(word in name for word in words):
                _, *times = (seconds(feature, study) for study in studies)
                print(f"| {name} |", " | ".join(f"{1000 * t:,.1f}" for t in times), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
