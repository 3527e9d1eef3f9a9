"""`LogisticRegressionCV`."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from logitkit.arrays import Array, Floats
from logitkit.data.dask_source import is_dask
from logitkit.data.labels import check_paired
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import OptionError
from logitkit.estimators import inputs
from logitkit.estimators.callbacks import run_with_callbacks
from logitkit.estimators.folds import Search, splitter_for
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.parameters import CONSTRAINTS, overruled
from logitkit.estimators.record import FitRecord
from logitkit.estimators.sklearn_private import (
    Interval,
    StrOptions,
    raise_for_params,
    routing_enabled,
)
from logitkit.estimators.training import TrainingRows, training_rows
from logitkit.fitting.by_c import Settings, Solved, coef_shape
from logitkit.kernels import budget
from logitkit.solve.loop import NotFiniteError

#: scikit-learn's default for the parameters whose defaults it is changing.
_UNSET = "warn"


class _GridFits(NamedTuple):
    """By fold, l1_ratio and C."""

    coefs: Floats
    scores: Floats
    iterations: Array
    #: The status of each fit that did not converge.
    failures: list[str]


class LogisticRegressionCV(LogisticRegression):
    """`LogisticRegression` with C and `l1_ratio` chosen by cross-validation, on log loss.

    Args:
        Cs: The values of C, or how many to space evenly in log from 1e-4 to 1e4.
        l1_ratios: The values of `l1_ratio`. By default the penalty is a ridge.
        cv: A number of stratified folds, a splitter, or pairs of row numbers. By default there
            are 5, which are shuffled if the rows are sorted by a column.
        scoring: A scorer or its name; None is accuracy. By default the folds are scored on log
            loss, since accuracy favours the null model on imbalanced data, and `score` gives
            accuracy.
        refit: Fit all the rows at the best setting. Otherwise average each fold's best fit.
        use_legacy_attributes: False gives the attributes the shapes of scikit-learn 1.10.

    The other parameters are those of `LogisticRegression`, and so are the attributes, with these:

    Attributes:
        Cs_, l1_ratios_: The values tried.
        C_, l1_ratio_: Those chosen, repeated for each row of `coef_` (not legacy: floats).
        scores_: For each class, an array by fold, C and, if `l1_ratios` was given, l1_ratio
            (not legacy: one array by fold, l1_ratio and C).
        coefs_paths_: Likewise each fit's coefficients, with the intercept last.
        n_iter_: Likewise each fit's iterations.
    """

    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}  # the scorer asks for them

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{k: v for k, v in CONSTRAINTS.items() if k not in ("C", "l1_ratio", "warm_start")},
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratios": ["array-like", None, StrOptions({_UNSET})],
        "cv": ["cv_object"],
        "scoring": [StrOptions({*get_scorer_names(), _UNSET}), callable, None],
        "refit": ["boolean"],
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"})],
        "use_legacy_attributes": ["boolean", StrOptions({_UNSET})],
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = _UNSET,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = _UNSET,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = _UNSET,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Search the grid, then fit. With metadata routing, `params` go to `cv` and `scoring`."""
        self._validate_params()
        raise_for_params(params, self, "fit")
        check_paired({"X": X, "y": y, "sample_weight": sample_weight, **params})
        fit = partial(self._search_and_fit, X, y, sample_weight, params)
        run_with_callbacks(self, fit, X, y, sample_weight)
        return self

    def _search_and_fit(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> None:
        Cs, ratios = self._checked_Cs(), self._checked_ratios()
        X = inputs.checked_matrix(self, X, reset=True)
        if is_dask(X):  # every fold reads it, and splitters need to know its length
            X = X.persist().compute_chunk_sizes()
        budget.count_fit(X.shape, Cs, ratios)
        rows = training_rows(X, y, sample_weight, self.class_weight)
        settings = Settings.of(np.nan, np.nan, self.tol, self.max_iter)
        try:
            with borrowed_cores_for(rows.blocks):
                folds, splits = self._folds(rows, sample_weight, params)
                grid = _search(folds, splits, Cs, ratios, settings)
                fit, settings = self._final_fit(folds, grid, Cs, ratios, settings)
        except NotFiniteError:
            rows.refuse_non_finite(type(self).__name__)
            raise
        self._adopt(rows, fit, np.float64)
        self.Cs_ = Cs
        self._publish(grid, settings)
        if grid.failures and self.converged_:
            what = f"{len(grid.failures)} of the folds' {grid.scores.size} fits"
            self._warn_not_converged(what, grid.failures[0])

    def _checked_Cs(self) -> Floats:
        if isinstance(self.Cs, Integral):
            return np.logspace(-4, 4, int(self.Cs))
        Cs = np.asarray(self.Cs)
        if Cs.ndim != 1 or not len(Cs) or Cs.dtype.kind not in "iuf" or not (Cs > 0).all():
            raise OptionError(f"Cs must be a count, or an array of positive numbers: {self.Cs!r}.")
        return Cs.astype(np.float64)

    @property
    def _ratios_given(self) -> bool:
        return self.l1_ratios is not None and not isinstance(self.l1_ratios, str)

    def _checked_ratios(self) -> Floats:
        """The values of l1_ratio that are fitted, which `penalty` may overrule."""
        implied = 1.0 if self.penalty == "l1" else 0.0
        if not self._ratios_given and self.penalty != "elasticnet":
            return np.array([implied])
        ratios = np.asarray(self.l1_ratios)
        usable = ratios.ndim == 1 and len(ratios) and ratios.dtype.kind in "iuf"
        if not usable or not ((ratios >= 0) & (ratios <= 1)).all():
            raise OptionError(
                "l1_ratios must be an array-like of numbers between 0 and 1; "
                f"got (l1_ratios={self.l1_ratios if self._ratios_given else None!r})."
            )
        if self.penalty in ("l1", "l2") and (ratios != implied).any():
            overruled("l1_ratios", self.penalty)
            return np.full(len(ratios), implied)
        return ratios.astype(np.float64)

    def _folds(
        self, rows: TrainingRows, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[Search, list[tuple[Array, Array]]]:
        codes = np.concatenate(rows.blocks.map(lambda block: block.outcomes().astype(np.intp)))
        weight = inputs.checked_weights(sample_weight, len(codes))
        split_params = {}
        score_params = {} if weight is None else {"sample_weight": weight}
        if routing_enabled():
            routed = process_routing(self, "fit", sample_weight=weight, **params)
            split_params = routed.splitter.split
            if self.scoring != _UNSET:
                score_params = routed.scorer.score
        y, numbers = rows.classes[codes], np.arange(len(codes))
        X = rows.X if rows.blocks.in_memory else np.empty((len(y), 0))
        splits = splitter_for(self.cv, rows.X, codes).split(X, y, **split_params)
        scorer = None if self.scoring in (_UNSET, "neg_log_loss") else self._get_scorer()
        whole = rows.problem(bool(self.fit_intercept))
        folds = Search(rows, whole, codes, weight, scorer, score_params)
        pairs = [(numbers[train], numbers[test]) for train, test in splits]
        if not pairs:
            raise OptionError("cv gave no folds. A generator of folds can be used only once.")
        return folds, pairs

    def _final_fit(
        self, folds: Search, grid: _GridFits, Cs: Floats, ratios: Floats, settings: Settings
    ) -> tuple[Solved, Settings]:
        n_folds = len(grid.scores)
        scores = np.nan_to_num(grid.scores, nan=-np.inf, neginf=-np.inf)
        if self.refit:
            scores = np.broadcast_to(scores.sum(axis=0), scores.shape)
        # Of equal scores the first C wins, and then the first l1_ratio.
        best = scores.transpose(0, 2, 1).reshape(n_folds, -1).argmax(axis=1)
        best_C, best_ratio = np.divmod(best, len(ratios))
        coef = grid.coefs[np.arange(n_folds), best_ratio, best_C].mean(axis=0)
        if self.refit:
            settings = settings._replace(
                C=float(Cs[best_C[0]]), l1_ratio=float(ratios[best_ratio[0]])
            )
            return self._solve(folds.rows, settings, coef, folds.whole), settings
        settings = settings._replace(
            C=float(Cs[best_C].mean()), l1_ratio=float(ratios[best_ratio].mean())
        )
        status = grid.failures[0] if grid.failures else "converged"
        fit = Solved(coef, 0, status, folds.whole.loss(coef))
        notice = f"The coefficients are the average of {n_folds} folds' best fits."
        self._found = FitRecord.of(folds.whole.design, folds.rows.weighted, settings, fit, [notice])
        return fit, settings

    def _publish(self, grid: _GridFits, chosen: Settings) -> None:
        """Set the search's attributes, in either of scikit-learn's two layouts."""
        paths = np.roll(grid.coefs, -1, axis=-1) if self.fit_intercept else grid.coefs[..., 1:]
        self.l1_ratios_ = np.array(self.l1_ratios if self._ratios_given else [None])
        iterations = grid.iterations.clip(max=int(self.max_iter))
        if not self.use_legacy_attributes:
            self.C_: Any = chosen.C
            self.l1_ratio_: Any = chosen.l1_ratio
            self.coefs_paths_: Any = paths
            self.scores_: Any = grid.scores
            self.n_iter_ = iterations
            return

        def legacy(values: Array) -> Array:
            return values.swapaxes(1, 2) if self._ratios_given else values[:, 0]

        labels = self.classes_[-len(self.coef_) :]
        unnamed = self.refit and not self._ratios_given
        self.C_ = np.full(len(labels), chosen.C)
        self.l1_ratio_ = np.full(len(labels), None if unnamed else chosen.l1_ratio)
        self.coefs_paths_ = {label: legacy(paths[..., k, :]) for k, label in enumerate(labels)}
        self.scores_ = {label: legacy(grid.scores).copy() for label in labels}
        self.n_iter_ = legacy(iterations)[None]

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> Any:
        """The score named by `scoring`, or by default the accuracy."""
        raise_for_params(score_params, self, "score")
        if sample_weight is not None:
            score_params["sample_weight"] = sample_weight
        if routing_enabled():
            score_params = process_routing(self, "score", **score_params).scorer.score
        return self._score_by(self._get_scorer(), X, y, score_params)

    def _get_scorer(self) -> Any:
        return get_scorer("accuracy" if self.scoring in (_UNSET, None) else self.scoring)

    def get_metadata_routing(self) -> Any:
        """`fit` routes to the splitter and the scorer, and `score` to the scorer."""
        to_scorer = MethodMapping().add(caller="score", callee="score")
        if self.scoring != _UNSET:
            to_scorer.add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=self._get_scorer(), method_mapping=to_scorer)
        )


def _search(
    folds: Search, splits: list[tuple[Array, Array]], Cs: Floats, ratios: Floats, settings: Settings
) -> _GridFits:
    shape = len(splits), len(ratios), len(Cs)
    coefs = np.empty((*shape, *coef_shape(len(folds.rows.classes), folds.rows.X.shape[1])))
    grid = _GridFits(coefs, np.empty(shape), np.empty(shape, np.int32), [])
    rising = Cs.argsort()
    for fold, (train, test) in enumerate(splits):
        problem, score = folds.problem(train), folds.held_out(test)
        for ratio, l1_ratio in enumerate(ratios.tolist()):
            fits = problem.path(Cs[rising], settings._replace(l1_ratio=l1_ratio))
            for place, fit in zip(rising, fits, strict=True):
                at = fold, ratio, place
                grid.coefs[at], grid.iterations[at] = fit.coef, fit.iterations
                grid.scores[at] = score(fit.coef, Cs[place])
                if fit.status != "converged":
                    grid.failures.append(fit.status)
    return grid
