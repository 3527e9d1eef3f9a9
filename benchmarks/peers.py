"""How each peer is called. Imports are local, since no environment holds them all."""

import os
import re
import sys
from functools import partial

import numpy as np

from .contender import Contender
from .frames import CLICK_LEVELS, CLICK_NUMBERS, new_clicks
from .launch import command, estimator_script, in_r, on_cluster

MANY = 100_000  # iterations: the tolerance alone stops a peer


def coefficients(model):
    return model.coef_, model.intercept_


def _sklearn(problem, tol, solver):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=problem.C, solver=solver, tol=tol, max_iter=MANY)
    return lambda: coefficients(model.fit(problem.X, problem.y))


def _intelex(problem, tol):
    from sklearnex.linear_model import LogisticRegression

    model = LogisticRegression(C=problem.C, tol=tol, max_iter=MANY)
    return lambda: coefficients(model.fit(problem.X, problem.y))


def _glum(problem, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=1 / (problem.C * len(problem.y)),
        l1_ratio=float(problem.lasso),
        gradient_tol=tol,
    )
    return lambda: coefficients(model.fit(problem.X, problem.y))


def _liblinear(problem, tol):
    from liblinear.liblinearutil import train

    options = f"-s {6 if problem.lasso else 0} -B 1 -R -c {problem.C} -e {tol} -q"

    def fit():
        model = train(problem.y, problem.X, options)
        sign = 1 if model.get_labels()[0] == 1 else -1
        weights = sign * np.ctypeslib.as_array(model.w, (problem.X.shape[1] + 1,))
        return weights[:-1], weights[-1]

    return fit


def _adelie(problem, tol, threads):
    import adelie

    alphas = np.array([1 / (problem.C * len(problem.y))]) if problem.lasso else problem.alphas

    def fit():
        state = adelie.grpnet(
            np.asfortranarray(problem.X),
            adelie.glm.binomial(problem.y),
            lmda_path=alphas,
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return state.betas.toarray(), state.intercepts

    return fit


def _dask_ml(problem, tol, solver):
    from dask_ml.linear_model import LogisticRegression

    X, y = on_cluster(problem)
    model = LogisticRegression(C=problem.C, solver=solver, tol=tol)
    return lambda: coefficients(model.fit(X, y))


def _glum_table(problem):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial")
    return lambda: model.fit(problem.X, problem.y).std_errors(problem.X, problem.y, robust=False)


def _glum_formula(problem):
    from glum import GeneralizedLinearRegressor

    frame = problem.frame
    model = GeneralizedLinearRegressor(family="binomial", formula=problem.formula, drop_first=True)
    return lambda: model.fit(frame).std_errors(frame, frame["late"], robust=False)


def _logit(problem, **options):
    from statsmodels.api import Logit, add_constant

    return Logit(problem.y, add_constant(problem.X)).fit(disp=False, **options)


def _statsmodels_table(problem):
    def table():
        result = _logit(problem)
        return result.pvalues, result.conf_int()

    return table


def _statsmodels_cluster(problem):
    return lambda: _logit(problem, cov_type="cluster", cov_kwds={"groups": problem.clusters}).bse


def _statsmodels_fit(problem):
    # get_margeff() runs out of 24 GiB on a million rows, so its fit alone gives a lower bound.
    return lambda: _logit(problem).bse


def _firthmodels(problem, backend):
    from firthmodels import FirthLogisticRegression

    model = FirthLogisticRegression(backend=backend)
    return lambda: model.fit(problem.X, problem.y).conf_int(method="pl")


def _sklearn_cv(problem):
    from sklearn.linear_model import LogisticRegressionCV

    return lambda: LogisticRegressionCV(scoring="neg_log_loss").fit(problem.X, problem.y)


def _sklearn_predict(problem, rows):
    from sklearn.linear_model import LogisticRegression

    return partial(LogisticRegression().fit(problem.X, problem.y).predict_proba, problem.X[:rows])


def _sklearn_clicks(problem, tol, solver):
    import pandas as pd
    from sklearn.compose import ColumnTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    # Without its first level, as in a formula, so that both sides have the same optimum.
    one_hot = OneHotEncoder(
        drop="first", handle_unknown="ignore", feature_name_combiner="{}[T.{}]".format
    )
    encoder = ColumnTransformer(
        [("factors", one_hot, list(CLICK_LEVELS)), ("numbers", "passthrough", CLICK_NUMBERS)],
        verbose_feature_names_out=False,
    )
    model = LogisticRegression(C=problem.C, solver=solver, tol=tol, max_iter=MANY)
    pipeline = make_pipeline(encoder, model)
    frame, new = problem.frame, new_clicks(problem.frame)

    def by_name():
        names = ["Intercept", *encoder.get_feature_names_out()]
        return pd.Series(np.r_[model.intercept_, model.coef_[0]], names)

    def fit_and_score():
        pipeline.fit(frame, frame["y"]).predict_proba(new)
        return by_name

    return fit_and_score


def _glmm(problem):
    import glmm

    frame = problem.frame
    return lambda: glmm.fit(frame, problem.formula, "binomial").se


def _gpboost(problem):
    """It reads no formula, so its matrices are made before the clock starts."""
    import pandas as pd
    from gpboost import GPModel

    frame, formula = problem.frame, problem.formula
    fixed = formula.removeprefix("y ~ ").partition(" + (")[0].split(" + ")
    X = pd.get_dummies(frame[fixed], drop_first=True).assign(intercept=1).to_numpy(float)
    random = {"group_data": frame[re.findall(r"\| (\w+)\)", formula)].to_numpy()}
    if slopes := re.findall(r"\(1 \+ (\w+) \|", formula):
        random["group_rand_coef_data"] = frame[slopes].to_numpy()
        random["ind_effect_group_rand_coef"] = [1]
    y = frame["y"].to_numpy(float)

    def fit():
        model = GPModel(likelihood="bernoulli_logit", **random)
        model.fit(y, X)
        return model.get_coef(std_err=True)

    return fit


def _numpy_descent(problem):
    X, y = problem.X, problem.y

    def descend(steps):
        slopes, intercept, costs = np.zeros(X.shape[1]), 0.0, []
        for _ in range(steps):
            h = 1 / (1 + np.exp(-(X @ slopes + intercept)))
            costs.append(-np.mean(y * np.log(h) + (1 - y) * np.log(1 - h)))
            residual = h - y
            slopes -= X.T @ residual / len(y)
            intercept -= residual.mean()
        return len(costs)

    return descend


_GLUM_SCRIPT = """
import sys, pandas, glum
frame = pandas.read_csv(sys.argv[1])
model = glum.GeneralizedLinearRegressor(family="binomial", formula=sys.argv[2], drop_first=True)
print(model.fit(frame).coef_table(frame, frame["late"], robust=False))
"""
_STATSMODELS_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())
"""


def _script(problem, text):
    return command(sys.executable, "-c", text, problem.folder / "table.csv", problem.formula)


def _peer(package, prepare, name=None, environment="main", tolerance=1e-4, **options):
    name = name or " ".join([package, *options.values()])
    return Contender(name, partial(prepare, **options), package, environment, tolerance)


def _r_peer(package, function, call, setup=""):
    name, setup = f"{package}::{function}", f"library({package}); {setup}"
    return _peer(package, in_r, name, "r", setup=setup, call=call)


LBFGS = _peer("scikit-learn", _sklearn, solver="lbfgs")
CHOLESKY = _peer("scikit-learn", _sklearn, solver="newton-cholesky")
NEWTON_CG = _peer("scikit-learn", _sklearn, solver="newton-cg")
INTELEX = _peer("scikit-learn-intelex", _intelex, tolerance=10.0)  # its gradient is a sum
GLUM = _peer("glum", _glum)
LIBLINEAR = _peer("liblinear-official", _liblinear, "LIBLINEAR", tolerance=1e-5)
ADELIE = (
    _peer("adelie", _adelie, "adelie", "adelie", 1e-7, threads=1),
    _peer("adelie", _adelie, "adelie, threaded", "adelie", 1e-7, threads=os.cpu_count()),
)
DASK_ML = (
    _peer("dask-ml", _dask_ml, environment="dask", tolerance=1.0, solver="lbfgs"),
    _peer("dask-ml", _dask_ml, environment="dask", tolerance=0.1, solver="newton"),
)
GLUM_TABLE = _peer("glum", _glum_table)
GLUM_FORMULA = _peer("glum", _glum_formula)
GLUM_SCRIPT = _peer("glum", _script, "pandas and glum", text=_GLUM_SCRIPT)
STATSMODELS_TABLE = _peer("statsmodels", _statsmodels_table)
STATSMODELS_CLUSTER = _peer("statsmodels", _statsmodels_cluster)
STATSMODELS_MARGINS = _peer("statsmodels", _statsmodels_fit, "statsmodels, fit alone")
STATSMODELS_SCRIPT = _peer(
    "statsmodels", _script, "pandas and statsmodels", text=_STATSMODELS_SCRIPT
)
FIRTHMODELS = tuple(_peer("firthmodels", _firthmodels, backend=b) for b in ("numpy", "numba"))
SKLEARN_CV = _peer("scikit-learn", _sklearn_cv)
SKLEARN_PREDICT = _peer("scikit-learn", _sklearn_predict, "scikit-learn", rows=None)
SKLEARN_PREDICT_ONE = _peer("scikit-learn", _sklearn_predict, "scikit-learn", rows=1)
NUMPY_DESCENT = _peer("numpy", _numpy_descent, "NumPy loop")
SKLEARN_SCRIPT = _peer(
    "scikit-learn", estimator_script, "scikit-learn", module="sklearn.linear_model"
)
SKLEARN_CLICKS = tuple(
    _peer("scikit-learn", _sklearn_clicks, tolerance=1e-7, solver=solver)
    for solver in ("newton-cg", "lbfgs")
)
GLMM = _peer("glmm", _glmm, environment="mixed")
GPBOOST = _peer("gpboost", _gpboost, environment="mixed")
ORM = _r_peer("rms", "orm", "vcov(orm(formula, data))")
CLM = _r_peer("ordinal", "clm", "vcov(clm(formula, data = data))", "data$y <- ordered(data$y)")
CLOGIT = _r_peer(
    "survival",
    "clogit",
    "vcov(clogit(formula, data))",
    "formula <- update(formula, . ~ . + strata(g))",
)
GLMER = _r_peer("lme4", "glmer", "vcov(glmer(formula, data, binomial))")
VALIDATE = _r_peer("rms", "validate", "validate(lrm(formula, data, x = TRUE, y = TRUE), B = 200)")
