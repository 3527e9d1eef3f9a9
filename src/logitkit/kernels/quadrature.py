"""Adaptive Gauss-Hermite quadrature over each group's one or two random effects.

A group's effects u are standard normal, and add `loadings` · u to its rows' log odds. One effect is
handled as two of which the second has no loadings and one node. Nodes are centred on the mode of u
and scaled by the curvature there (Liu and Pierce 1994).

The Hessian is Louis's (1982): the posterior mean of the rows' information, less the posterior
covariance of the group's score. A rule's error is measured by two identities that an exact integral
obeys: with s the slope of the negative log posterior at x, E[s] = 0 and E[x s'] = I.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import binary_terms, both_probabilities, exp_of_negative, total

#: Rows are taken in multiples of this, so that vector loops have no remainder. The matrix of
#: columns needs as many spare rows at its end.
PADDING = 4
#: Rows at a time. The product of 1 + their odds overflows only if most are nearly certain.
_MOST_ROWS = 256
#: The columns of a group's record: its mode, the Cholesky factor of the curvature there, E[s],
#: the lower triangle of I - E[x s'], and the size of those two together.
MODE, CHOLESKY, MEAN_SLOPE, LOST_SPREAD, ERROR, RECORD = 0, 2, 5, 7, 10, 11
#: The rows of `rows`.
PREDICTOR, LOADINGS, OUTCOME, WEIGHT = 0, 1, 3, 4
#: The kinds of problem, of which the first three have no weights.
INTERCEPT, ONE_SLOPE, TWO_EFFECTS, WEIGHTED = range(4)


@inner(sums=True)
def _derivatives(
    rows: Floats, start: int, stop: int, u: float, v: float
) -> tuple[float, float, float, float, float]:
    """The gradient of a group's negative log posterior, and its Hessian's lower triangle."""
    eta, y, w = rows[PREDICTOR, start:stop], rows[OUTCOME, start:stop], rows[WEIGHT, start:stop]
    a, b = rows[LOADINGS, start:stop], rows[LOADINGS + 1, start:stop]
    by_u, by_v, uu, uv, vv = u, v, 1.0, 0.0, 1.0
    for i in range(len(eta)):
        q, p = both_probabilities(eta[i] + a[i] * u + b[i] * v)
        residual, curvature = w[i] * (p - y[i]), w[i] * p * q
        by_u += residual * a[i]
        by_v += residual * b[i]
        uu += curvature * a[i] * a[i]
        uv += curvature * a[i] * b[i]
        vv += curvature * b[i] * b[i]
    return by_u, by_v, uu, uv, vv


@inner()
def _find_mode(rows: Floats, start: int, stop: int, tolerance: float, record: Floats) -> None:
    """Newton's method from the last mode. A step that overshoots by much is halved."""
    u, v = record[MODE], record[MODE + 1]
    step_u, step_v, decrement = 0.0, 0.0, math.inf
    for _ in range(300):
        by_u, by_v, uu, uv, vv = _derivatives(rows, start, stop, u + step_u, v + step_v)
        if by_u * step_u + by_v * step_v > decrement / 2:
            step_u, step_v, decrement = step_u / 2, step_v / 2, decrement / 2
            continue
        u, v = u + step_u, v + step_v
        first = math.sqrt(uu)
        below = uv / first
        second = math.sqrt(max(vv - below * below, 1.0))
        record[CHOLESKY], record[CHOLESKY + 1], record[CHOLESKY + 2] = first, below, second
        s = by_u / first
        t = (by_v - below * s) / second
        step_v = -t / second
        step_u, decrement = -(s + below * step_v) / first, s * s + t * t
        if not decrement > tolerance:
            break
    record[MODE], record[MODE + 1] = u + step_u, v + step_v


@kernel(writes="records")
def find_modes(rows: Floats, starts: Ints, tolerance: float, records: Floats) -> None:
    for group in range(len(records)):
        _find_mode(rows, starts[group], starts[group + 1], tolerance, records[group])


@inner()
def _place_nodes(rule: Floats, record: Floats, nodes: Floats) -> None:
    """A row for each node: its two effects, and the log of its weight times their density."""
    first, below, second = record[CHOLESKY], record[CHOLESKY + 1], record[CHOLESKY + 2]
    for k in range(len(rule)):
        along_v = rule[k, 1] / second
        u, v = record[MODE] + (rule[k, 0] - below * along_v) / first, record[MODE + 1] + along_v
        nodes[k, 0], nodes[k, 1], nodes[k, 2] = u, v, rule[k, 2] - (u * u + v * v) / 2


@inner()
def _load_chunk(
    rows: Floats, start: int, count: int, padded: int, record: Floats, chunk: Floats
) -> None:
    """Some rows, with their log odds at the mode, and their loadings on the rule's x and y.

    The padding is rows that weigh nothing and cannot be events.
    """
    own = slice(start, start + count)
    eta, a, b = rows[PREDICTOR, own], rows[LOADINGS, own], rows[LOADINGS + 1, own]
    u, v, below = record[MODE], record[MODE + 1], record[CHOLESKY + 1]
    over_first, over_second = 1 / record[CHOLESKY], 1 / record[CHOLESKY + 2]
    at_mode, by_x, by_y = chunk[PREDICTOR], chunk[LOADINGS], chunk[LOADINGS + 1]
    for i in range(count):
        at_mode[i] = eta[i] + a[i] * u + b[i] * v
        by_x[i] = a[i] * over_first
        by_y[i] = (b[i] - below * a[i] * over_first) * over_second
    for j in (OUTCOME, WEIGHT):
        source, target = rows[j, own], chunk[j]
        for i in range(count):
            target[i] = source[i]
    for i in range(count, padded):
        at_mode[i], by_x[i], by_y[i], chunk[OUTCOME, i], chunk[WEIGHT, i] = -1e3, 0.0, 0.0, 0.0, 0.0


@inner(inline=True)
def _exp_and_reciprocal(x: float) -> tuple[float, float]:
    small = exp_of_negative(-abs(x))
    return (1 / small, small) if x > 0 else (small, 1 / small)


@inner()
def _odds_ratios(loadings: Floats, count: int, points: Floats, ratios: Floats) -> None:
    """exp(loading × point) as points by rows. The points lie in pairs around zero."""
    for k in range((len(points) + 1) // 2):
        point, own, opposite = points[k], ratios[k], ratios[len(points) - 1 - k]
        for i in range(count):
            own[i], opposite[i] = _exp_and_reciprocal(loadings[i] * point)


@inner(sums=True)
def _by_products(
    odds: Floats, ratios: Floats, ratio: float, y: Floats, residual: Floats, curvature: Floats
) -> float:
    """The product of 1 + the odds at a node, which are the product of the first three."""
    product = 1.0
    for i in range(len(residual)):
        at_node = odds[i] * ratios[i] * ratio
        q = 1 / (1 + at_node)
        residual[i], curvature[i] = at_node * q - y[i], at_node * q * q
        product *= 1 + at_node
    return product


@inner(sums=True)
def _dot(first: Floats, second: Floats) -> float:
    result = 0.0
    for i in range(len(first)):
        result += first[i] * second[i]
    return result


@inner()
def _at_nodes(
    chunk: Floats, kind: int, rule: Floats, tables: Floats, nodes: Floats, residuals: Floats,
    curvatures: Floats,
) -> None:  # fmt: skip
    """Fill the last two, nodes by rows, and add the rows' log-likelihood to each node's log.

    The odds at a node are those at the mode times a ratio for x and one for y, so it takes no
    exponential, and one logarithm serves all the rows. Weights or an overflow rule that out.
    `tables` is room for the ratios by x, for those by y, and for three more rows.
    """
    count = residuals.shape[1]
    at_mode, y, by_x, by_y = (
        chunk[PREDICTOR],
        chunk[OUTCOME, :count],
        chunk[LOADINGS],
        chunk[LOADINGS + 1],
    )
    odds, z, losses = tables[2, 0], tables[2, 1, :count], tables[2, 2, :count]
    along_y = round(math.sqrt(len(rule))) if kind == TWO_EFFECTS else 1
    if kind != WEIGHTED:
        for i in range(count):
            odds[i] = _exp_and_reciprocal(at_mode[i])[0]
        _odds_ratios(by_y, count, rule[:along_y, 1], tables[1])
    if kind in (ONE_SLOPE, TWO_EFFECTS):
        _odds_ratios(by_x, count, rule[::along_y, 0], tables[0])
    events = _dot(y, at_mode), _dot(y, by_x), _dot(y, by_y)
    for k in range(len(rule)):
        product, (j, place) = math.inf, divmod(k, along_y)
        if kind == INTERCEPT:
            ratio = math.exp(by_x[0] * rule[k, 0])
            product = _by_products(odds, tables[1, 0], ratio, y, residuals[k], curvatures[k])
        elif kind != WEIGHTED:
            if not place:
                for i in range(count):
                    tables[0, j, i] *= odds[i]
            product = _by_products(
                tables[0, j], tables[1, place], 1.0, y, residuals[k], curvatures[k]
            )
        if product < 1e300:
            linear = events[0] + events[1] * rule[k, 0] + events[2] * rule[k, 1]
            nodes[k, 2] += linear - math.log(product)
            continue
        for i in range(count):
            z[i] = at_mode[i] + by_x[i] * rule[k, 0] + by_y[i] * rule[k, 1]
        binary_terms(z, y, chunk[WEIGHT], losses, residuals[k], curvatures[k])
        nodes[k, 2] -= total(losses)


@inner()
def _weigh_nodes(nodes: Floats, record: Floats, powers: Floats) -> float:
    """The group's loss. `powers` gets each node's posterior share times 1, u, u², v, uv and v²."""
    count, top, mass = powers.shape[1], -math.inf, 0.0
    for k in range(count):
        top = max(top, nodes[k, 2])
    for k in range(count):
        powers[0, k] = math.exp(nodes[k, 2] - top)
        mass += powers[0, k]
    for k in range(count):
        share, u, v = powers[0, k] / mass, nodes[k, 0], nodes[k, 1]
        powers[0, k], powers[1, k], powers[2, k] = share, share * u, share * u * u
        if len(powers) > 3:
            powers[3, k], powers[4, k], powers[5, k] = share * v, share * u * v, share * v * v
    return math.log(record[CHOLESKY] * record[CHOLESKY + 2] / mass) - top


@inner()
def _measure_error(
    rule: Floats, nodes: Floats, shares: Floats, sums: Floats, factor: Floats, record: Floats
) -> None:
    """`sums` is each node's residuals times the columns, of which the random ones are last."""
    effects, width = len(factor), sums.shape[1]
    first, below, second = record[CHOLESKY], record[CHOLESKY + 1], record[CHOLESKY + 2]
    mean_s, mean_t, xs, ys, yt = 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(len(rule)):
        by_u, by_v = nodes[k, 0], nodes[k, 1]
        for j in range(effects):
            by_u += sums[k, width - effects + j] * factor[j, 0]
            by_v += sums[k, width - effects + j] * factor[j, 1] if effects == 2 else 0.0
        s = shares[k] * by_u / first
        t = (shares[k] * by_v - below * s) / second
        mean_s, mean_t = mean_s + s, mean_t + t
        xs, ys, yt = xs + rule[k, 0] * s, ys + rule[k, 1] * s, yt + rule[k, 1] * t
    record[MEAN_SLOPE], record[MEAN_SLOPE + 1] = mean_s, mean_t
    record[LOST_SPREAD], record[LOST_SPREAD + 1] = 1.0 - xs, -ys
    record[LOST_SPREAD + 2] = 1.0 - yt if effects == 2 else 0.0
    record[ERROR] = 0.0
    for j in range(MEAN_SLOPE, ERROR):
        record[ERROR] += abs(record[j])


@inner()
def _score_deviations(
    nodes: Floats, shares: Floats, sums: Floats, entries: Ints, effects: int, mean: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """The group's mean score, and rows whose Gram product is the score's covariance."""
    fixed, size = sums.shape[1] - effects, len(mean)
    for j in range(size):
        mean[j] = 0.0
    for k in range(len(shares)):
        score, own, share = out[k], sums[k], shares[k]
        for j in range(fixed):
            score[j] = own[j]
        for j in range(size - fixed):
            score[fixed + j] = own[fixed + entries[0, j]] * nodes[k, entries[1, j]]
        for j in range(size):
            mean[j] += share * score[j]
    for k in range(len(shares)):
        score, root = out[k], math.sqrt(shares[k])
        for j in range(size):
            score[j] = root * (score[j] - mean[j])


@inner()
def _add(sums: Floats, more: Floats) -> None:
    for i in range(len(sums)):
        sums[i] += more[i]


@inner()
def _copy_columns(source: Floats, count: int, target: Floats, start: int) -> None:
    for j in range(len(source)):
        for i in range(count):
            target[j, start + i] = source[j, i]


@kernel(writes="records rungs work gradient covariance moments")
def integrate(
    columns: Floats, rows: Floats, kind: int, starts: Ints, factor: Floats, entries: Ints,
    rules: Floats, rule_starts: Ints, tolerance: float, records: Floats, rungs: Ints, work: Floats,
    gradient: Floats, covariance: Floats, moments: Floats,
) -> float:  # fmt: skip
    """The loss of some groups, each by the first rule from its rung on that is good enough.

    Args:
        columns: Rows by the fixed columns and then the random ones.
        rows: By row, the five series that `PREDICTOR` and its neighbours name.
        starts: Where each group's rows begin, and then the end.
        factor: The loadings are the random columns times this.
        entries: The rows, then the columns, of the factor's entries that are parameters.
        rules: For each node of each rule, x, y and the log of its weight over its density.
        work: Two rows, each with room for `PADDING` rows at the most nodes.
        covariance: Gets the sum of the covariances of the groups' scores.
        moments: Gets the posterior means of each row's curvature times the `powers` of u and v.
    """
    most, width, size = rule_starts[-1] - rule_starts[-2], columns.shape[1], len(gradient)
    chunk, nodes, mean = np.empty((len(rows), _MOST_ROWS)), np.empty((most, 3)), np.empty(size)
    all_sums, all_powers = np.empty((2, most, width)), np.empty(most * len(moments))
    all_means, deviations = np.empty(len(moments) * _MOST_ROWS), np.empty((most + 128, size))
    points = round(math.sqrt(most)) if len(factor) == 2 else most
    tables, loss, filled = np.empty((3, max(points, 3), _MOST_ROWS)), 0.0, 0
    for group in range(len(records)):
        start, stop, record = starts[group], starts[group + 1], records[group]
        _find_mode(rows, start, stop, 100 * tolerance, record)
        while True:
            rule = rules[rule_starts[rungs[group]] : rule_starts[rungs[group] + 1]]
            count = len(rule)
            step = min(_MOST_ROWS, work.shape[1] // count // PADDING * PADDING)
            sums, powers = all_sums[0, :count], all_powers[: count * len(moments)]
            by_node = powers.reshape(len(moments), count)
            _place_nodes(rule, record, nodes)
            for first in range(start, stop, step):
                used = min(step, stop - first)
                padded = used + -used % PADDING
                residuals = work[0, : count * padded].reshape(count, padded)
                curvatures = work[1, : count * padded].reshape(count, padded)
                _load_chunk(rows, first, used, padded, record, chunk)
                _at_nodes(chunk, kind, rule, tables, nodes, residuals, curvatures)
                if first == start:
                    np.dot(residuals, columns[first : first + padded], sums)
                else:
                    np.dot(residuals, columns[first : first + padded], all_sums[1, :count])
                    _add(sums.reshape(-1), all_sums[1].reshape(-1))
            own_loss = _weigh_nodes(nodes, record, by_node)
            _measure_error(rule, nodes, by_node[0], sums, factor, record)
            if not record[ERROR] > tolerance or count == most:
                break
            rungs[group] += 1
        loss += own_loss
        for first in range(start, stop, step):
            used = min(step, stop - first)
            padded = used + -used % PADDING
            curvatures = work[1, : count * padded].reshape(count, padded)
            if stop - start > step:  # too many rows for their curvatures to have been kept
                _load_chunk(rows, first, used, padded, record, chunk)
                residuals = work[0, : count * padded].reshape(count, padded)
                _at_nodes(chunk, kind, rule, tables, nodes, residuals, curvatures)
            means = all_means[: len(moments) * padded].reshape(len(moments), padded)
            np.dot(by_node, curvatures, means)
            _copy_columns(means, used, moments, first)
        _score_deviations(nodes, by_node[0], sums, entries, len(factor), mean, deviations[filled:])
        _add(gradient, mean)
        filled += count
        if filled > 128 or group == len(records) - 1:
            product = np.dot(deviations[:filled].T, deviations[:filled])
            _add(covariance.reshape(-1), product.reshape(-1))
            filled = 0
    return loss
