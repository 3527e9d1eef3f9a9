"""The rows of the benchmark. Each lists only the peers that could be its fastest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import limits, ours, peers
from .accuracy import fit_objective, path_objective
from .contender import Contender
from .datasets import Problem
from .peers import ADELIE, CHOLESKY, GLUM, INTELEX, LBFGS, LIBLINEAR, NEWTON_CG
from .timing import per_step, warm_median


@dataclass(frozen=True)
class Race:
    """logitkit against peers. The first peer, run tightly, gives the first optimum known."""

    name: str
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


def _fit(name, *rivals, target=2, **penalty):
    return Race(name, Problem(name, **penalty), ours.estimator, rivals, target, fit_objective)


def _job(name, data, prepare, peer, target, **options):
    return Race(name, Problem(data), prepare, (peer,), target, **options)


GROUPS = {
    "fits": [
        _fit("tall", CHOLESKY, INTELEX, LBFGS, target=4),
        _fit("raw", CHOLESKY, GLUM, target=15),
        _fit("rare", CHOLESKY, INTELEX, LBFGS, target=5),
        _fit("wide", LBFGS, INTELEX, target=3),
        _fit("small", CHOLESKY, LBFGS, INTELEX, target=3),
        _fit("flights", CHOLESKY, GLUM, target=6),
        _fit("text", LIBLINEAR, target=8),
        _fit("multi", LBFGS, INTELEX, NEWTON_CG, target=5),
        Race("path-tall", Problem("path-tall"), ours.path, ADELIE, 3, path_objective),
        Race("path-wide", Problem("path-wide"), ours.path, ADELIE, 2, path_objective),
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
        Race("firth", Problem("firth"), ours.firth, peers.FIRTHMODELS, 5),
        _job("cluster", "tall", ours.cluster, peers.STATSMODELS_CLUSTER, 10),
        _job("margins", "tall", ours.margins, peers.STATSMODELS_MARGINS, 10),
        _job("gd", "tall", ours.descent, peers.NUMPY_DESCENT, 3, clock=per_step),
        Race("dask", Problem("tall"), ours.estimator_on_cluster, peers.DASK_ML, 5, fit_objective),
    ],
    "untuned": [
        _fit("sorted", CHOLESKY, INTELEX, LBFGS),
        _fit("skewed", CHOLESKY, INTELEX, GLUM),
        _fit("heavy-tailed", CHOLESKY, INTELEX, GLUM),
        _fit("indicators", CHOLESKY, INTELEX, GLUM),
        _fit("float32", CHOLESKY, INTELEX, LBFGS),
        _fit("column-order", CHOLESKY, INTELEX, LBFGS, GLUM),
        _fit("3-columns", CHOLESKY, INTELEX, GLUM),
        _fit("5000-columns", LBFGS, INTELEX, NEWTON_CG),
        _fit("200-rows", CHOLESKY, LBFGS, INTELEX, LIBLINEAR),
        _fit("20m-rows", CHOLESKY, INTELEX),
        _fit("3-classes", LBFGS, INTELEX, CHOLESKY),
        _fit("100-classes", LBFGS, INTELEX, NEWTON_CG),
        _fit("lasso-dense", *ADELIE, GLUM, LIBLINEAR, C=0.01, lasso=True),
        _fit("lasso-sparse", LIBLINEAR, C=0.1, lasso=True),
    ],
    "limits": [
        Limit("memory", Problem("tall"), limits.memory),
        Limit("serve", Problem("firth"), limits.serve),
        Limit("stream", Problem("stream"), limits.stream),
        Limit("stream-tenth", Problem("stream-tenth"), limits.stream),
        Limit("first-call", Problem("tall"), limits.first_call),
    ],
}
ROWS = {row.name: row for group in GROUPS.values() for row in group}
