"""The model file: strict JSON that holds no rows and no code. docs/shipping.md has the format."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from logitkit.analysis.storable import storable_result
from logitkit.atomic import atomic_write
from logitkit.errors import LogitkitError, ModelFileError, OptionError
from logitkit.export.records import Misfit, decode, encode
from logitkit.families.binomial import BINOMIAL
from logitkit.families.conditional import Conditional
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal
from logitkit.fitting.options import Options, check_options
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Result
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.version import __version__

FORMAT, FORMAT_VERSION = "logitkit model", 1
#: The largest covariance that a fit keeps takes about a quarter of this.
MAX_BYTES = 1_000_000_000
_MOST_NAMED = 10_000
_KEYS = (
    "format", "format_version", "written_by", "formula", "coefficients", "threshold", "outcome",
    "roles", "options", "encoding", "result", "cv_scores",
)  # fmt: skip


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    result = storable_result(fit)
    values = (
        FORMAT, FORMAT_VERSION, f"logitkit {__version__}", fit.formula,
        encode(_named_coefficients(fit)), fit.threshold, fit.outcome.to_json(),
        encode(fit.roles), encode(fit.options), fit.encoding.to_json(),
        encode(result), encode(fit.cv_scores),
    )  # fmt: skip
    # A line for each key: readable at a glance, and far quicker than indenting every number.
    lines = (
        f' "{key}": {json.dumps(value, allow_nan=False)}'
        for key, value in zip(_KEYS, values, strict=True)
    )
    data = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(data) > MAX_BYTES:
        raise ModelFileError(
            f"The model would take {len(data):,} bytes, and a model file holds at most "
            f"{MAX_BYTES:,}. Fit it with fewer terms, levels or classes."
        )
    with atomic_write(_as_path(path)) as file:
        file.write(data)


def read(path: str | os.PathLike[str]) -> Fit:
    name = repr(str(_as_path(path)))
    record = _read(_as_path(path), name)
    if type(record) is not dict or record.get("format") != FORMAT:
        raise _foreign(name)
    version = record.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} comes from a newer logitkit: its format is version {version}, and this "
            f"release reads version {FORMAT_VERSION}. Upgrade: pip install --upgrade logitkit."
        )
    try:
        _require(type(version) is int and version == FORMAT_VERSION, "it has no format version")
        with np.errstate(all="ignore"):
            return _build(record)
    except (Misfit, LogitkitError) as error:
        problem = str(error).removeprefix("The model file's ").rstrip(".")
        raise ModelFileError(f"{name} is damaged: {problem}. Save the model again.") from None


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"A model file is given by its path, not by a {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def _foreign(name: str) -> ModelFileError:
    return ModelFileError(
        f"{name} is not a logitkit model. Give a file from model.save() or `logitkit fit --out`."
    )


def _read(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            start = file.read(4096)
            # Nulls and byte-order marks: an editor or a shell may have saved it as UTF-16.
            if not start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
                raise _foreign(name) if start else ModelFileError(f"{name} is empty.")
            pieces, size = [start], max(len(start), os.fstat(file.fileno()).st_size)
            while size <= MAX_BYTES and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size = max(size, sum(map(len, pieces)))
    except (OSError, ValueError) as error:
        if isinstance(error, ModelFileError):
            raise
        reason = getattr(error, "strerror", None) or error
        raise ModelFileError(f"Cannot read the model {name}: {reason}.") from None
    if size > MAX_BYTES:
        raise ModelFileError(f"{name} is larger than a model file can be, {MAX_BYTES:,} bytes.")
    try:
        return json.loads(b"".join(pieces), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{name} is truncated or damaged: it is not valid JSON ({str(error)[:100]})."
        ) from None


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise Misfit(problem)


def _build(record: dict[str, Any]) -> Fit:
    for key in _KEYS:
        _require(key in record, f"it lacks {key!r}")
    formula = decode(str | None, record["formula"], "formula")
    estimate, classes = record["result"]["estimate"], len(record["outcome"]["classes"])
    estimate.pop("classes", None)
    families = {"ordinal": Ordinal(classes), "matched": Conditional()}
    if estimate.get("family") in families:
        estimate["family"] = families[estimate["family"]]
    elif classes == 2:
        estimate["family"] = BINOMIAL
    elif estimate["theta"]["shape"][0] == classes * estimate["width"]:
        estimate["family"] = Multinomial(np.eye(classes))
    else:
        estimate["family"] = Multinomial.with_baseline(classes)
    fit = Fit(
        formula,
        (MatrixEncoding if formula is None else Encoding).from_json(record["encoding"]),
        Outcome.from_json(record["outcome"]),
        decode(Roles, record["roles"], "roles"),
        _checked_options(decode(Options, record["options"], "options")),
        decode(Result, record["result"], "result"),
    )
    _check_estimate(fit)
    _check_findings(fit)
    _check_named_coefficients(fit, record["coefficients"])
    if (threshold := decode(float, record["threshold"], "threshold")) != fit.threshold:
        fit.threshold = threshold
    if record["cv_scores"] is not None:
        from logitkit.evaluate.evaluation import Evaluation

        fit.cv_scores = scores = decode(Evaluation, record["cv_scores"], "cv_scores")
        k = len(fit.classes)
        sizes = len(scores.classes), len(scores.by_class), scores.confusion.shape
        _require(sizes == (k, k if k > 2 else 1, (k, k)), "cv_scores has other classes")
        counts = (*scores.confusion.flat, *(each.count for each in scores.by_class), scores.nobs)
        _require(
            np.isfinite(np.array(counts, float)).all() and scores.nobs > 0, "cv_scores lacks counts"
        )
    return fit


def _checked_options(options: Options) -> Options:
    given = {
        name: value for name, value in vars(options).items() if value != getattr(Options, name)
    }
    roles = {
        "sampling_weights": given.pop("sampling", None),
        "cluster": given.pop("clustered", None),
    }
    check_options(given, roles)
    return options


def _check_estimate(fit: Fit) -> None:
    """The numbers must fit the encoding and the outcome: kernels index by them unchecked."""
    estimate, encoding = fit.estimate, fit.encoding
    _require(estimate.width == encoding.width, "the estimate has other columns than the encoding")
    size = estimate.theta.size
    fitting = estimate.theta.shape == estimate.estimated.shape == (size,)
    _require(
        fitting and size == fit.family.size(encoding.width),
        "it has the wrong number of coefficients",
    )
    dense = {encoding.n_dense} if isinstance(encoding, Encoding) else {0, encoding.n_columns}
    _require(estimate.centre.shape in {(n,) for n in dense}, "the centre does not fit the columns")
    finite = np.isfinite(estimate.theta).all() and np.isfinite(estimate.centre).all()
    _require(finite, "a coefficient or a centre is not a number")
    for matrix in (m for m in (estimate.root, estimate.flat) if m is not None):
        _require(matrix.ndim == 2 and len(matrix) == size, "the covariance is misshapen")
    _require(
        (estimate.root is None) == (fit.result.penalty is not None),
        "the covariance does not belong",
    )
    kind, roles = fit.outcome.kind, fit.roles
    agree = (kind == "multinomial", kind == "counts") == (roles.multinomial, bool(roles.trials))
    _require(agree, "the roles do not fit the outcome")


def _check_findings(fit: Fit) -> None:
    result, stats, separation, costs = fit.result, fit.stats, fit.separation, fit.costs
    counts = (*stats.class_counts, stats.nobs)
    fitting = len(stats.class_counts) == len(fit.classes)
    _require(fitting and all(0 < n < math.inf for n in counts), "the counts are impossible")
    _require(costs is None or (costs.ndim == 1 and len(costs)), "the cost history is misshapen")
    _require(math.isfinite(result.prevalence_shift), "the prevalence's correction is not a number")
    sandwiches = ("hc0", "hc1", "hc2", "hc3", "sampling", *["cluster"] * bool(result.clusters))
    robust = fit.options.robust and not fit.options.penalised
    _require(result.cov in (sandwiches if robust else ("model",)), "its errors' kind is unknown")
    if (penalty := result.penalty) is not None:
        curves = {
            getattr(c, "shape", None) for c in (penalty.alphas, penalty.cv_mean, penalty.cv_se)
        }
        path = penalty.path is None or (penalty.path.ndim, {penalty.path.shape[:1]}) == (2, curves)
        tuned = penalty.alpha > 0 or not penalty.folds
        _require(len(curves) == 1 and path and tuned, "the penalty is inconsistent")
    digest = (3, fit.encoding.width)
    _require(result.digest is None or result.digest.shape == digest, "the digest is misshapen")
    if (profile := result.profile) is not None:
        shapes = {profile.lower.shape, profile.upper.shape, profile.p.shape}
        size = len(fit.encoding.names) * fit.estimate.equations
        _require(shapes == {(size,)}, "the profile intervals do not fit the coefficients")
    if separation is not None:
        names = set(fit.names)
        _require(names.issuperset(separation.terms), "a separated term is not in the model")
        lengths = {len(set(separation.terms)), len(separation.status), len(separation.events)}
        counted = all(math.isfinite(sum(pair)) for pair in separation.events if pair)
        _require(lengths == {len(separation.terms)} and counted, "the separation is inconsistent")


def _named_coefficients(fit: Fit) -> dict[str, float] | None:
    """For readers of the file. Scoring uses `result.estimate`, which keeps more digits."""
    estimate = fit.estimate
    if len(estimate.theta) > _MOST_NAMED:
        return None
    values = estimate.coefficients()[fit.places]
    names = fit.names
    labels = (f"{name[0]}: {name[1]}" if isinstance(name, tuple) else name for name in names)
    return dict(zip(labels, values.tolist(), strict=True))


def _check_named_coefficients(fit: Fit, written: Any) -> None:
    named, expected = (
        decode(dict[str, float] | None, written, "coefficients") or {},
        _named_coefficients(fit) or {},
    )
    _require(named.keys() == expected.keys(), "the coefficients' names do not fit the encoding")
    # An intercept is a sum, whose rounding differs between machines.
    theta, centre = np.abs(fit.estimate.theta), np.abs(fit.estimate.centre)
    slack = 1e-12 * theta.sum() * (1 + centre.max(initial=0))
    found = np.array([named[name] for name in expected], float)
    same = np.allclose(found, list(expected.values()), rtol=1e-12, atol=slack, equal_nan=True)
    _require(same, "'coefficients' and 'result.estimate' disagree")
