"""The rows of the benchmark. Each lists only the peers that could be its fastest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import limits, ours, peers
from .accuracy import clicks_objective, fit_objective, path_objective
from .contender import Contender
from .datasets import Problem
from .peers import ADELIE, CHOLESKY, GLMM, GLUM, GPBOOST, INTELEX, LBFGS, LIBLINEAR, NEWTON_CG
from .timing import per_step, warm_median


@dataclass(frozen=True)
class Race:
    """logitkit against peers. The first peer, run tightly, gives the first optimum known."""

    name: str
    about: str
    problem: Problem
    ours: Callable
    peers: tuple[Contender, ...]
    target: float
    objective: Callable | None = None  # None: peers run at their defaults
    clock: Callable = warm_median

    def contender(self, name: str) -> Contender:
        return {each.name: each for each in (Contender("logitkit", self.ours), *self.peers)}[name]


@dataclass(frozen=True)
class Limit:
    name: str
    problem: Problem
    measure: Callable[[Problem], list[limits.Figure]]


def _fit(name, about, *rivals, target=3, **penalty):
    problem = Problem(name, **penalty)
    return Race(name, about, problem, ours.estimator, rivals, target, fit_objective)


def _path(name, size, target):
    about = f"`path`, {size}, 100 penalties"
    return Race(name, about, Problem(name), ours.path, ADELIE, target, path_objective)


def _job(name, data, prepare, peer, target, **options):
    return Race(name, JOBS[name], Problem(data), prepare, (peer,), target, **options)


def _script(name, about, target):
    data = name.removesuffix("-cold")
    script = partial(ours.script, cold=name != data)
    return Race(name, about, Problem(data), script, (peers.SKLEARN_SCRIPT,), target)


def _design(name, about, *rivals, target):
    return Race(name, about, Problem(name), ours.formula_table, rivals, target)


JOBS = {
    "table-tall": "`fit_arrays().table()` on `tall`",
    "table-flights": "`fit().table()` on the flights frame",
    "table-small": "`fit_arrays().table()` on `small`",
    "cv": "`LogisticRegressionCV`, 100,000 × 100",
    "predict-tall": "`predict_proba` on `tall`",
    "predict-one": "`predict_proba` on one row",
    "cli-flights": "`logitkit fit` on the flights CSV, whole process",
    "cli-small": "`logitkit fit` on 189 rows, whole process",
    "firth": "Firth with profile intervals, 20,000 × 30",
    "cluster": "fit with clustered errors on `tall`",
    "margins": "fit and marginal effects on `tall`",
    "gd": "one gradient step on `tall`",
    "dask": "the estimator on `tall`, two workers",
    "validate": "fit and 200 bootstrap refits, 5,000 × 20",
    "clicks": "fit 2,000,000 raw rows with 300,000-level factors, and score",
}
GROUPS = {
    "fits": [
        _fit("tall", "1,000,000 × 50, independent columns", CHOLESKY, INTELEX, LBFGS, target=5),
        _fit("raw", "1,000,000 × 50, correlated, raw units", CHOLESKY, GLUM, target=20),
        _fit("rare", "1,000,000 × 30, 0.2% events", CHOLESKY, INTELEX, LBFGS, target=16),
        _fit("wide", "50,000 × 1,000", LBFGS, INTELEX, target=5),
        _fit("small", "1,000 × 10", CHOLESKY, LBFGS, INTELEX, target=5),
        _fit("flights", "327,345 × 133, one-hot, dense", CHOLESKY, GLUM, target=15),
        _fit("text", "200,000 × 100,000 sparse counts", LIBLINEAR, target=14),
        _fit("multi", "200,000 × 100, 10 classes", LBFGS, INTELEX, NEWTON_CG, target=10),
        _path("path-tall", "100,000 × 200", target=6),
        _path("path-wide", "1,000 × 10,000", target=3),
        _fit("genes", "300 × 20,000", NEWTON_CG, LBFGS, INTELEX, LIBLINEAR, target=4),
        _fit("plain-wide", "20,000 × 1,000, independent", LBFGS, INTELEX, NEWTON_CG, target=2),
        _fit("lasso-text", "lasso, 20,000 × 30,000 uneven counts", LIBLINEAR, lasso=True, target=3),
        _fit("multi-text", "15,000 × 60,000 tf-idf, 20 classes", NEWTON_CG, LBFGS, target=4),
        _fit(
            "multi-probe",
            "30,000 × 512 float32 embeddings, 100 classes",
            NEWTON_CG,
            LBFGS,
            INTELEX,
            target=10,
        ),
    ],
    "jobs": [
        _job("table-tall", "tall", ours.table, peers.GLUM_TABLE, 8),
        _job("table-flights", "flights-table", ours.formula_table, peers.GLUM_FORMULA, 8),
        _job("table-small", "small", ours.table, peers.STATSMODELS_TABLE, 2),
        _job("cv", "cv", ours.cv, peers.SKLEARN_CV, 5),
        _job("predict-tall", "tall", ours.predict, peers.SKLEARN_PREDICT, 2),
        _job("predict-one", "tall", partial(ours.predict, rows=1), peers.SKLEARN_PREDICT_ONE, 4),
        _job("cli-flights", "flights-table", ours.cli, peers.GLUM_SCRIPT, 1.5),
        _job("cli-small", "births", ours.cli, peers.STATSMODELS_SCRIPT, 1),
        Race("firth", JOBS["firth"], Problem("firth"), ours.firth, peers.FIRTHMODELS, 5),
        _job("cluster", "tall", ours.cluster, peers.STATSMODELS_CLUSTER, 10),
        _job("margins", "tall", ours.margins, peers.STATSMODELS_MARGINS, 10),
        _job("gd", "tall", ours.descent, peers.NUMPY_DESCENT, 3, clock=per_step),
        Race(
            "dask",
            JOBS["dask"],
            Problem("tall"),
            ours.estimator_on_cluster,
            peers.DASK_ML,
            5,
            fit_objective,
        ),
        _job("validate", "study", ours.validate, peers.VALIDATE, 20),
        Race(
            "clicks",
            JOBS["clicks"],
            Problem("clicks"),
            ours.clicks,
            peers.SKLEARN_CLICKS,
            3,
            clicks_objective,
        ),
    ],
    "scripts": [
        _script("script-small-cold", "1,000 × 20, nothing compiled", target=0.9),
        _script("script-small", "1,000 × 20", target=0.9),
        _script("script-tall-cold", "1,000,000 × 20, nothing compiled", target=0.5),
        _script("script-tall", "1,000,000 × 20", target=1),
    ],
    "designs": [
        _design("ordinal", "300,000 × 30, 5 classes", peers.ORM, peers.CLM, target=15),
        _design("ordinal-fine", "30,000 × 10, 300 classes", peers.ORM, target=4),
        _design("matched", "60,000 sets of 5 with one event, 20 columns", peers.CLOGIT, target=15),
        _design("panel", "20,000 sets of 12 with any events, 10 columns", peers.CLOGIT, target=10),
        _design("mixed", "200,000 × 10, intercepts of 4,000 groups", GPBOOST, GLMM, target=8),
        _design("mixed-slope", "100,000 × 10, slopes of 2,000 groups", GLMM, GPBOOST, target=2),
        _design("mixed-crossed", "73,421 ratings, students by lecturers", GPBOOST, GLMM, target=2),
        _design("mixed-small", "1,934 women in 60 districts", GLMM, peers.GLMER, target=1.3),
    ],
    "untuned": [
        _fit("sorted", "500,000 × 40, sorted by outcome", CHOLESKY, INTELEX, LBFGS),
        _fit("skewed", "500,000 × 40, log-normal", CHOLESKY, INTELEX, GLUM),
        _fit("heavy-tailed", "500,000 × 40, t with 2 df", CHOLESKY, INTELEX, GLUM),
        _fit("indicators", "500,000 × 40, 30 rare indicators", CHOLESKY, INTELEX, GLUM),
        _fit("float32", "500,000 × 40", CHOLESKY, INTELEX, LBFGS),
        _fit("column-order", "500,000 × 40", CHOLESKY, INTELEX, LBFGS, GLUM),
        _fit("3-columns", "1,000,000 × 3", CHOLESKY, INTELEX, GLUM),
        _fit("5000-columns", "4,000 × 5,000", LBFGS, INTELEX, NEWTON_CG),
        _fit("200-rows", "200 × 8", CHOLESKY, LBFGS, INTELEX, LIBLINEAR),
        _fit("20m-rows", "20,000,000 × 5", CHOLESKY, INTELEX),
        _fit("3-classes", "300,000 × 30", LBFGS, INTELEX, CHOLESKY),
        _fit("100-classes", "30,000 × 50", LBFGS, INTELEX, NEWTON_CG),
        _fit("lasso-dense", "50,000 × 200, C = 0.01", *ADELIE, GLUM, LIBLINEAR, C=0.01, lasso=True),
        _fit("lasso-sparse", "100,000 × 50,000, C = 0.1", LIBLINEAR, C=0.1, lasso=True),
        _fit("factors", "200,000 × 100, five strong common factors", CHOLESKY, INTELEX, LBFGS),
        _fit("one-factor", "20,000 × 800, one common factor", NEWTON_CG, INTELEX, LBFGS),
        _fit("blocks", "50,000 × 300, near copies in tens", CHOLESKY, INTELEX, LBFGS),
        _fit("10000-rows", "10,000 × 30, two factors", CHOLESKY, INTELEX, LBFGS),
        _fit("3000-rows", "3,000 × 200, three factors", CHOLESKY, INTELEX, LBFGS, LIBLINEAR),
        _fit("embeddings", "20,000 × 768 float32", NEWTON_CG, INTELEX, LBFGS, CHOLESKY),
        _fit("embeddings-5", "20,000 × 384 float32, 5 classes", NEWTON_CG, INTELEX, LBFGS),
        _fit("images", "10,000 × 400 pixels, 10 classes", NEWTON_CG, INTELEX, LBFGS),
        _fit("tf-idf", "30,000 × 50,000", NEWTON_CG, LIBLINEAR, LBFGS),
        _fit("lasso-genes", "lasso, 200 × 10,000", *ADELIE, LIBLINEAR, lasso=True),
        _fit("lasso-weak", "lasso, 15,000 × 30,000 tf-idf, C = 100", LIBLINEAR, C=100, lasso=True),
        _fit("multi-weak", "10,000 × 30,000 tf-idf, 10 classes, C = 100", NEWTON_CG, LBFGS, C=100),
        _fit(
            "probe-weak",
            "10,000 × 256 of unit length, 50 classes, C = 100",
            NEWTON_CG,
            INTELEX,
            LBFGS,
            C=100,
        ),
    ],
    "limits": [
        Limit("memory", Problem("tall"), limits.memory),
        Limit("serve", Problem("firth"), limits.serve),
        Limit("stream", Problem("stream"), limits.stream),
        Limit("stream-tenth", Problem("stream-tenth"), limits.stream),
        Limit("first-call", Problem("tall"), limits.first_call),
        Limit("sql", Problem("postcodes"), limits.sql),
        Limit("ordinal-memory", Problem("ordinal"), limits.growth),
        Limit("matched-memory", Problem("matched"), limits.growth),
        Limit("mixed-million", Problem("mixed-million"), limits.growth),
    ],
}
ROWS = {row.name: row for group in GROUPS.values() for row in group}
