"""How logitkit is called: always at its defaults."""

from functools import partial

from .frames import new_clicks
from .launch import LOGITKIT, command, estimator_script, on_cluster
from .peers import coefficients


def _lk():
    import logitkit  # the peers' environments read this module too, and lack it

    return logitkit


def estimator(problem):
    model = _lk().LogisticRegression(C=problem.C, l1_ratio=float(problem.lasso))
    return lambda: coefficients(model.fit(problem.X, problem.y))


def estimator_on_cluster(problem):
    X, y = on_cluster(problem)
    model = _lk().LogisticRegression(C=problem.C)
    return lambda: coefficients(model.fit(X, y))


def path(problem):
    def fit():
        result = _lk().path(problem.X, problem.y, alphas=problem.alphas)
        return result.coefs, result.intercepts

    return fit


def table(problem):
    return lambda: _lk().fit_arrays(problem.X, problem.y).table()


def formula_table(problem):
    return lambda: _lk().fit(problem.formula, problem.frame, **problem.options).table()


def validate(problem):
    return lambda: _lk().fit(problem.formula, problem.frame).evaluate(bootstrap=200)


def clicks(problem):
    frame, new = problem.frame, new_clicks(problem.frame)
    alpha = 1 / (problem.C * len(frame))

    def fit_and_score():
        model = _lk().fit(problem.formula, frame, alpha=alpha, standardize=False)
        model.probability(new, unseen="average")
        return lambda: model.coef

    return fit_and_score


def script(problem, cold=False):
    return estimator_script(problem, "logitkit", cold)


def firth(problem):
    return lambda: _lk().fit_arrays(problem.X, problem.y, firth=True).table(ci="profile")


def cluster(problem):
    return lambda: _lk().fit_arrays(problem.X, problem.y, cluster=problem.clusters).table()


def margins(problem):
    return lambda: _lk().fit_arrays(problem.X, problem.y).margins()


def cv(problem):
    return lambda: _lk().LogisticRegressionCV(scoring="neg_log_loss").fit(problem.X, problem.y)


def predict(problem, rows=None):
    model = _lk().LogisticRegression().fit(problem.X, problem.y)
    return partial(model.predict_proba, problem.X[:rows])


def descent(problem):
    def descend(steps):
        # The NumPy loop's rate, at which neither converges within the steps timed.
        options = {"solver": "gd", "learning_rate": 1.0, "max_iter": steps}
        return len(_lk().fit_arrays(problem.X, problem.y, **options).costs) - 1

    return descend


def cli(problem):
    return command(LOGITKIT, "fit", problem.folder / "table.csv", problem.formula)
