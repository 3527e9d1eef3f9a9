"""Polynomials and splines: their knots and bases, each by the rules of the program it is from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import DataError, FormulaError
from logitkit.formula.basis import (
    Basis,
    b_spline,
    cardinal_spline,
    natural_spline,
    polynomial,
    restricted_cubic_spline,
)
from logitkit.formula.expression import Expression, evaluate
from logitkit.formula.factors import Factor
from logitkit.formula.levels import as_number
from logitkit.formula.operations import HUGE
from logitkit.formula.summaries import (
    Distribution,
    Learning,
    Moments,
    moments_of,
    quantiles,
    together,
    values_of,
    weight_unit,
)
from logitkit.formula.syntax import Written
from logitkit.tables.columns import Frame

MAX_DEGREE = 12
MAX_KNOTS = 100
#: Harrell's rule takes a value with this share of the rows for a tie.
_TIED_SHARE = 0.05
#: Among fewer rows than this, it puts the outer knots at the fifth value from each end.
_FEW_ROWS = 100


def learn_curve(
    written: Written, factor: Factor, notices: list[str], sampling: bool
) -> Learning[Factor]:
    """`factor` with the basis that `written` asks for."""
    expression = factor.expression
    if written.transform == "poly":
        return replace(factor, basis=(yield from _polynomial(written, expression, sampling)))
    if written.transform == "ns":
        knots = yield from _r_knots(written, expression, sampling)
        basis = natural_spline(knots, bool(written.options["intercept"]))
    elif written.transform == "rcs":
        knots = yield from _harrell_knots(written, expression, notices, sampling)
        basis = restricted_cubic_spline(knots)
    else:
        return (yield from _formulaic_spline(written, factor, notices, sampling))
    return replace(factor, basis=basis, knots=tuple(knots.tolist()))


def listed_numbers(written: Written, what: str, given: Any) -> list[float]:
    """An option that is a number or a date, or a list of them."""
    if given is None:
        return []
    listed = given if isinstance(given, list) else [given]
    numbers = [as_number(v, "date" if isinstance(v, str) else "number") for v in listed]
    if None in numbers or len(numbers) > MAX_KNOTS:
        raise FormulaError(f"In {written.name}, {what} are numbers or dates, {MAX_KNOTS} at most.")
    return [number for number in numbers if number is not None]


def _whole_option(written: Written, option: str, least: int, most: int) -> int:
    value = written.options[option]
    if not isinstance(value, int) or not least <= value <= most:
        raise FormulaError(
            f"In {written.name}, {option} must be a whole number, {least} to {most}."
        )
    return int(value)


def _too_few(written: Written) -> DataError:
    return DataError(f"{written.name} needs more different values than the data has in its range.")


class _Triangle:
    """The R of a QR decomposition of rows; adding two gives that of both sets of rows."""

    def __init__(self, rows: Floats) -> None:
        self.r = np.linalg.qr(rows, mode="r") if len(rows) else rows

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.r, other.r]))


def _polynomial(written: Written, expression: Expression, sampling: bool) -> Learning[Basis]:
    degree = _whole_option(written, "degree", 1, MAX_DEGREE)
    moments, unit = yield from together(
        [moments_of(written.name, expression), weight_unit(sampling)]
    )
    if not moments.rows:
        raise _too_few(written)
    raw = written.options["raw"]
    centre = 0.0 if raw else moments.mean
    reach = max(moments.high - centre, centre - moments.low)
    if reach and abs(math.log(reach)) * degree > math.log(HUGE):
        raise DataError(f"The powers in {written.name} are out of range. Change the units.")
    if raw:
        return polynomial(0.0, np.eye(degree + 1)[:, 1:], first=0)
    if not reach:
        raise _too_few(written)

    def decompose(frame: Frame, weights: Floats | None) -> _Triangle:
        powers = np.vander((evaluate(expression, frame) - centre) / reach, degree + 1, True)
        return _Triangle(powers if weights is None else powers * np.sqrt(weights / unit)[:, None])

    r = (yield decompose).r
    if len(r) <= degree or (np.abs(np.diag(r)) <= 1e-11 * np.linalg.norm(r, axis=0)).any():
        raise _too_few(written)
    orthonormal = np.linalg.inv(r * np.sign(np.diag(r))[:, None])
    return polynomial(centre, orthonormal[:, 1:] / reach ** np.arange(degree + 1)[:, None], first=1)


def _formulaic_spline(
    written: Written, factor: Factor, notices: list[str], sampling: bool
) -> Learning[Factor]:
    options, name, expression = written.options, written.name, factor.expression
    natural, centred = written.transform == "cr", options.get("constraints") is not None
    if centred and options["constraints"] != "center":
        raise FormulaError(f"In {name}, constraints can only be 'center'.")
    if options["extrapolation"] not in ("extend", "clip", "raise", "na"):
        raise FormulaError(f"In {name}, extrapolation is 'extend', 'clip', 'raise' or 'na'.")
    degree = 3 if natural else _whole_option(written, "degree", 0, MAX_DEGREE)
    if natural:
        least = 1 if centred else 2
    else:
        least = degree + 1 if options["include_intercept"] else degree
    knots = yield from _knots(written, expression, least, sampling)
    if options["df"] is not None and (df := least + len(knots) - 2) < options["df"]:
        notices.append(f"{name} has df={df}, as tied values leave no room for more knots.")
    low, high = ("number", float(knots[0])), ("number", float(knots[-1]))
    if options["extrapolation"] == "clip":
        expression = ("minimum", ("maximum", expression, low), high)
    elif options["extrapolation"] != "extend":  # dividing by 0 leaves it undefined outside
        expression = ("/", expression, ("and", (">=", expression, low), ("<=", expression, high)))
        yield from moments_of(name, expression)
    knots = _spaced(written, knots, degree)
    if natural:
        basis = cardinal_spline(np.unique(knots))
    else:
        basis = b_spline(knots, degree, bool(options["include_intercept"]))
    if not basis.coefficients.size:
        raise _too_few(written)
    if centred:

        def add_up(frame: Frame, weights: Floats | None) -> Any:
            columns = basis(evaluate(expression, frame))
            return columns.sum(axis=0) if weights is None else weights @ columns

        others = np.linalg.qr((yield add_up)[:, None], mode="complete")[0][:, 1:]
        basis = replace(basis, coefficients=basis.coefficients @ others, spans_intercept=False)
    # Formulaic keeps all the columns of cr, of which the last is then the dependent one.
    reference = basis.coefficients.shape[2] - 1 if natural and not centred else 0
    return replace(
        factor, expression=expression, basis=basis, reference=reference, knots=tuple(knots.tolist())
    )


def _knots(
    written: Written, expression: Expression, least_df: int, sampling: bool
) -> Learning[Floats]:
    """The bounds with the inner knots between them. Without inner knots df is `least_df`."""
    options, name, natural = written.options, written.name, written.transform == "cr"
    given, df = options["knots"], options["df"]
    if (df is not None and given is not None) or (natural and df is None and given is None):
        raise FormulaError(f"{name} takes either df or knots.")
    low = min(listed_numbers(written, "bounds", options["lower_bound"]), default=-HUGE)
    high = max(listed_numbers(written, "bounds", options["upper_bound"]), default=HUGE)
    inner = listed_numbers(written, "knots", given)
    learners: list[Learning[Any]] = [moments_of(name, expression)]
    if len(shares := _knot_shares(written, least_df)):
        learners.append(quantiles(values_of(name, expression), shares, low, high, sampling))
    moments, *found = yield from together(learners)
    low, high = moments.low if low == -HUGE else low, moments.high if high == HUGE else high
    if not low < high or (found and not len(found[0])):
        raise _too_few(written)
    if outside := [knot for knot in inner if not low <= knot <= high]:
        raise DataError(f"The knot {outside[0]:g} of {name} is outside {low:g} to {high:g}.")
    if found:
        inner = np.unique(found[0]).tolist()
        if inner[0] <= low or inner[-1] >= high:
            # Where many rows lie on a bound, as the zeros of a dose do, the rest place the knots.
            within = math.nextafter(low, high), math.nextafter(high, low)
            others = yield from quantiles(values_of(name, expression), shares, *within, sampling)
            inner = np.unique(others).tolist()
    return np.array([low, *sorted(knot for knot in inner if low < knot < high), high])


def _knot_shares(written: Written, least_df: int) -> Floats:
    """The quantiles at which df puts inner knots: one for each column past `least_df`."""
    if written.options["df"] is None:
        return np.empty(0)
    count = _whole_option(written, "df", least_df, MAX_KNOTS) - least_df
    return np.linspace(0, 1, count + 2)[1:-1]


def _spaced(written: Written, knots: Floats, degree: int = 3) -> Floats:
    if np.diff(np.unique(knots)).min() < HUGE ** (-1 / max(degree, 1)):
        raise DataError(f"The knots of {written.name} are too close together. Change the units.")
    return knots


def _r_knots(written: Written, expression: Expression, sampling: bool) -> Learning[Floats]:
    """The bounds and inner knots of R's `splines::ns`, in which tied knots all count."""
    options, name = written.options, written.name
    if options["df"] is not None and options["knots"] is not None:
        raise FormulaError(f"{name} takes either df or knots.")
    bounds = sorted(listed_numbers(written, "bounds", options["Boundary_knots"]))
    if len(bounds) not in (0, 2):
        raise FormulaError(f"In {name}, Boundary.knots is a pair, such as [0, 100].")
    inner = np.sort(listed_numbers(written, "knots", options["knots"]))
    moments = yield from moments_of(name, expression)
    low, high = bounds or (moments.low, moments.high)
    if not low < high:
        raise _too_few(written)
    if outside := [knot for knot in inner if not low < knot < high]:
        raise DataError(f"The knot {outside[0]:g} of {name} is not between {low:g} and {high:g}.")
    least = 2 if options["intercept"] else 1
    if len(shares := _knot_shares(written, least)):
        inner = yield from quantiles(values_of(name, expression), shares, low, high, sampling)
        if (inner == low).all() or (inner == high).all():
            raise DataError(
                f"So many rows are at one end of the range that {name} has nowhere else for its "
                "knots. Place them with knots=, or write cr() instead."
            )
        # A knot on a bound moves in by an eighth of the way to the next.
        inner[inner == low] += (inner[inner > low].min() - low) / 8
        inner[inner == high] -= (high - inner[inner < high].max()) / 8
    return _spaced(written, np.array([low, *inner, high]))


def _harrell_knots(
    written: Written, expression: Expression, notices: list[str], sampling: bool
) -> Learning[Floats]:
    """The knots of `rms::rcs`, which takes them from `Hmisc::rcspline.eval`."""
    options, name = written.options, written.name
    given = options["k"] if isinstance(options["k"], list) else options["knots"]
    if options["k"] is not None and options["knots"] is not None:
        raise FormulaError(f"{name} takes either a number of knots or the knots themselves.")
    moments = yield from moments_of(name, expression)
    if given is not None:
        knots = np.unique(listed_numbers(written, "knots", given))
        if len(knots) < 3:
            raise FormulaError(f"{name} needs at least 3 different knots.")
        return _spaced(written, knots)
    count = 5 if options["k"] is None else _whole_option(written, "k", 3, MAX_KNOTS)
    rows = yield from Distribution.of(values_of(name, expression), -HUGE, HUGE, sampling)
    distinct = rows.distinct()
    if distinct is not None and len(distinct) <= count + 2:
        knots = distinct[1:-1]
    else:
        knots = np.unique((yield from _harrell_quantiles(rows, moments, count)))
    if len(knots) < 3:
        raise _too_few(written)
    if len(knots) != count:
        notices.append(f"{name} has {len(knots)} knots, as tied values leave no room for {count}.")
    return _spaced(written, knots)


def _harrell_quantiles(rows: Distribution, moments: Moments, count: int) -> Learning[Floats]:
    outer = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}.get(count, 0.025)
    first, last = np.empty(0), np.empty(0)
    tied = yield from rows.frequent(_TIED_SHARE)
    if set(tied) <= {moments.low, moments.high}:
        # Where only an end is tied, the next value is a knot and the rest place the others.
        if moments.low in tied:
            rows = yield from rows.above(moments.low)
            first = yield from rows.quantiles([0.0])
            rows = yield from rows.above(first[0])
        if moments.high in tied:
            rows = yield from rows.below(moments.high)
            last = yield from rows.quantiles([1.0])
            rows = yield from rows.below(last[0])
    count -= len(first) + len(last)
    if count == 1:
        return np.concatenate([first, (yield from rows.quantiles([0.5])), last])
    knots = yield from rows.quantiles(np.linspace(0.5 if count == 2 else outer, 1 - outer, count))
    if len(np.unique(knots)) < min(count, 3):
        knots = yield from rows.quantiles(np.linspace(outer, 1 - outer, 2 * count))
    if 5 <= rows.size < _FEW_ROWS:
        fifth = 4 / (rows.size - 1)
        from_below, from_above = yield from rows.quantiles([fifth, 1 - fifth])
        if not len(first):
            knots[0] = from_below
        if not len(last):
            knots[count - 1] = from_above
    return np.concatenate([first, knots, last])
