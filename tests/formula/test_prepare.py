"""Rows, roles, levels and the dot, and the same encoding from any source."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from formula.support import FORMULAS, ROWS, frame_of, left_out, matrix, n_used, prepared
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from logitkit.data.source import MemorySource
from logitkit.errors import DataError, FormulaError, OptionError, OutcomeError
from logitkit.formula import summaries
from logitkit.formula.prepare import Roles, apply_encoding, prepare_frames
from logitkit.tables.table import open_table


class Streamed(MemorySource):
    """Parts that count the rounds made over them."""

    in_memory = False

    def __init__(self, parts, make=None, rounds=None):
        super().__init__(parts, make)
        self.rounds = [] if rounds is None else rounds

    def reduce(self, function, combine):
        self.rounds.append(function)
        return super().reduce(function, combine)

    def derive(self, function):
        return Streamed(self._parts, super().derive(function)._make, self.rounds)


def streamed(rows):
    """Uneven parts, one of them empty, each with its own levels."""
    parts = [rows[:7], rows[7:150], rows[150:]]
    frames = [next(iter(open_table(part).frames(list(rows)))) for part in parts]
    return Streamed([frames[0].take(slice(0)), *frames])


def joined(result, field):
    return np.concatenate([getattr(block, field) for block in result.blocks])


@pytest.mark.parametrize("right", FORMULAS)
def test_weights_equal_repeated_rows_and_parts_equal_the_whole(right):
    rows = ROWS.assign(w=ROWS.w - 1).sort_values("g", ascending=False, ignore_index=True)
    repeated = prepared(f"y ~ {right}", rows.loc[rows.index.repeat(rows.w)])
    weighted = prepare_frames(f"y ~ {right}", streamed(rows), Roles(weights="w"))
    assert weighted.encoding.names == repeated.encoding.names
    assert weighted.n_dropped == 0
    found = matrix(weighted).repeat(joined(weighted, "weight").astype(int), axis=0)
    assert_allclose(found, matrix(repeated), atol=1e-11)
    for name, variable in repeated.encoding.variables.items():
        assert weighted.encoding.variables[name].shares == pytest.approx(variable.shares)
        assert weighted.encoding.variables[name].mean == pytest.approx(variable.mean)


@pytest.mark.parametrize(
    ("right", "rounds"),
    [("x * g + log(x) + C(k)", 1), ("scale(x) + bs(x, df=6) + cr(z, df=4)", 1), ("poly(x, 3)", 2)],
)
def test_rounds_are_shared(right, rounds):
    source = streamed(ROWS)
    prepare_frames(f"y ~ {right}", source, Roles(cluster="many"))
    assert len(source.rounds) == 1 + rounds + 1  # the names, the learning, the blocks


def test_knots_are_exact_when_values_outnumber_the_bins(monkeypatch):
    monkeypatch.setattr(summaries, "MAX_BINS", 8)
    rows = ROWS.assign(z=ROWS.z**5 * 1e3)
    result = prepare_frames("y ~ bs(z, df=9)", streamed(rows), Roles(weights="w"))
    expected = np.quantile(rows.z.repeat(rows.w), np.arange(1, 7) / 7)
    assert_allclose(result.encoding.factors[0].knots[1:-1], expected, rtol=1e-12)


def test_incomplete_rows_go_before_any_transform():
    rows = pd.DataFrame(
        {
            "y": [0, 1, 0, 1, None, 1],
            "x": [1, 2, 6, np.nan, -100, -100],
            "g": ["a", "b", "a", None, "only here", "a"],
            "unused": np.nan,
            "site": ["s", "t", "s", "s", "s", None],
        }
    )
    result = prepared("y ~ center(x) + log(x) + g", rows, cluster="site")
    assert (n_used(result), result.n_dropped) == (3, 3)
    assert result.missing == {"y": 1, "x": 1, "g": 1, "site": 1}
    assert_allclose(matrix(result)[:, 1], [-2, -1, 3])
    assert result.encoding.variables["g"].levels == ("a", "b")
    assert_array_equal(joined(result, "cluster"), [0, 1, 0])
    assert_array_equal(joined(result, "positions"), [0, 1, 2])


def test_counts_weights_and_offset():
    rows = {"y": [1, 0, 3], "n": [4, 0, 3], "w": [2, 1, 1], "x": [1.0, 2, 4]}
    result = prepared("y ~ 1", rows, trials="n", weights="w", offset="log(x)")
    assert result.outcome.kind == "counts"
    for field, expected in {"y": [0.25, 1], "weight": [8, 3], "offset": np.log([1, 4])}.items():
        assert_allclose(joined(result, field), expected)


@pytest.mark.parametrize(
    ("formula", "roles", "column", "value", "message"),
    [
        ("y ~ x", {}, "x", np.inf, "'x' is infinite"),
        ("y ~ log(x)", {}, "x", 0, r"log\(x\) is undefined.*x = 0"),
        ("y ~ I(log(x) > 1)", {}, "x", -1, "undefined"),
        ("y ~ bs(sqrt(x), df=4)", {}, "x", -1, "undefined"),
        ("y ~ 1", {"offset": "1 / x"}, "x", 0, "undefined"),
        ("y ~ x", {"weights": "w"}, "w", -1, "weight is negative"),
        ("y ~ x", {"trials": "w"}, "y", 4, "more successes than trials"),
        ("y ~ x", {"trials": "w"}, "y", 0.5, "whole number of successes"),
        ("y ~ x", {"trials": "w"}, "w", 2.5, "not a whole number"),
    ],
)
def test_a_bad_row_is_named(formula, roles, column, value, message):
    rows = ROWS.astype({column: float})
    rows.loc[41, column] = value
    with pytest.raises(DataError, match=f"{message}.* in {open_table(rows).describe_row(41)}"):
        prepared(formula, rows, **roles)


def test_an_offset_needs_two_classes():
    with pytest.raises(OptionError, match="multinomial and offset cannot"):
        lk.fit("g ~ x", ROWS, multinomial=True, offset="z")


def test_no_rows_left():
    with pytest.raises(DataError, match=r"No rows are left.*x \(300\)"):
        prepared("y ~ x", ROWS.assign(x=np.nan))


def test_levels():
    rows = pd.DataFrame(
        {
            "y": [0, 1] * 3,
            "smoker": ["Yes", "no", "yes ", "Yes", "no", "NO"],
            "gene": ["AA", "Aa", "aa"] * 2,
            "size": pd.Categorical(["small", "big"] * 3, ["none", "small", "big"]),
            "site": "one",
        }
    )
    result = prepared("y ~ smoker + gene + size + site", rows)
    names = ("Intercept", "smoker[T.Yes]", "gene[T.Aa]", "gene[T.aa]", "size[T.big]")
    assert result.encoding.names == names
    assert result.encoding.references == {"smoker": "no", "gene": "AA", "size": "small"}
    assert_array_equal(matrix(result)[:, 1], [1, 0, 1, 1, 0, 0])
    assert "site" not in result.encoding.variables
    assert "differ only in case" in result.notices[1] and "left out" in result.notices[2]


def test_a_label_that_no_row_has():
    assert "no row has g = 'd'" in prepared("y ~ I(g == 'd')").notices[0]
    with pytest.raises(DataError, match="No row has 'd', the reference"):
        prepared("y ~ C(g, Treatment('d'))")


def test_awkward_names():
    names = ["x.y", "class", "a b", "in", "1st", "µg", "2020", "log"]
    rows = pd.DataFrame(dict.fromkeys(names, ROWS.x)).assign(**{"out come": ROWS.y})
    right = ["log(x.y)", "log(class)", "log(`a b`)", "I(in * 1)", "1st", "log(µg)", "log(log)"]
    result = prepared(f"`out come` ~ {' + '.join(right)} + `2020` + class", rows)
    assert result.encoding.names == ("Intercept", *right, "2020", "class")
    expanded = prepared("`out come` ~ .", rows).formula
    assert prepared(expanded, rows).encoding.names == ("Intercept", *names)


def test_the_dot_leaves_out_roles_and_identifiers():
    rows = ROWS[["y", "x", "z", "w", "g"]].assign(
        id=np.arange(300)[::-1] + 5, name=[f"p{i}" for i in range(300)], year=np.arange(300)
    )
    result = prepared("y ~ . - z", rows, weights="w", offset="log(x)")
    assert result.formula == "y ~ g + year"
    assert set(left_out(result)) == {"w", "x", "id", "name"}
    assert prepare_frames("y ~ .", streamed(rows), Roles()).formula == "y ~ x + z + w + g + year"
    assert "id" in prepared("y ~ . + id", rows).encoding.names
    assert "named like an identifier" in prepared("y ~ .", rows.assign(id=rows.id // 2)).notices[1]
    assert prepared("I(x > 3) ~ .", rows[["x", "z"]]).formula == "I(x > 3) ~ z"


def test_the_dot_leaves_out_every_column_that_would_drop_most_rows():
    rows = ROWS[["y", "x"]].assign(rare=ROWS.z.where(ROWS.index < 100))
    found = prepared("y ~ .", rows.assign(empty=np.nan))
    assert (found.formula, found.n_dropped) == ("y ~ x", 0)
    assert left_out(found) == {
        "rare": "it is missing in 200 of 300 rows; incomplete='indicator' would keep it",
        "empty": "it is missing in 300 of 300 rows",
    }
    assert prepared("y ~ . + rare", rows).n_dropped == 200
    assert prepared("y ~ .", rows.assign(y=rows.y.where(rows.index < 100))).n_dropped == 200


def test_scoring_keeps_every_row_and_counts_the_gaps():
    encoding = prepared("y ~ log(x) + g + C(k)").encoding
    rows = {"x": [1, None, -1, 99, 1, 1], "g": [*"aaaa", "new", "a"], "k": [1, 1, 1, 1, 1, 7]}
    block, gaps = encoding.block(frame_of(rows, encoding))
    assert_array_equal(gaps.unusable, [0, 1, 1, 0, 1, 1])
    assert np.isfinite(block.dense).all()
    assert (gaps.missing, gaps.undefined, gaps.outside) == ({"x": 1}, {"log(x)": 1}, {"x": 2})
    assert (gaps + gaps).unseen == {"g": 2, "k": 2}
    assert "4 rows" in gaps.notices()[0] and "'new'" in gaps.notices()[0]
    with pytest.raises(OptionError):
        encoding.block(frame_of(rows, encoding), "zero")


@pytest.mark.parametrize("right", ["many", "many * g", "x * many", "h * many:bs(x, df=3)"])
def test_an_unseen_category_can_take_the_mean_effect(right):
    encoding = prepared(f"y ~ {right}").encoding
    frame, variable = frame_of(ROWS, encoding), encoding.variables["many"]
    each = [encoding.block(encoding.with_value(frame, "many", v))[0] for v in variable.levels]
    mean = np.average([matrix(block, encoding) for block in each], 0, variable.shares)
    new = ROWS.assign(many=ROWS.many.where(ROWS.index % 2 == 0, "new"))
    block, gaps = encoding.block(frame_of(new, encoding), "average")
    assert not gaps.unusable.any()
    assert_allclose(matrix(block, encoding)[1::2], mean[1::2], atol=1e-15)
    assert_allclose(matrix(block, encoding)[::2], matrix(encoding.block(frame)[0], encoding)[::2])


@pytest.mark.parametrize(
    "trained", [[1, 2], pd.Categorical(["1", "2"]), pd.Categorical([1.0, 2.0])]
)
@pytest.mark.parametrize("value", ["2", "2.0", 2, 2.0])
def test_numeric_looking_levels_match_in_any_spelling(trained, value):
    encoding = prepared("y ~ C(k)", pd.DataFrame({"y": [0, 1], "k": trained})).encoding
    assert_array_equal(encoding.block(frame_of({"k": [value]}, encoding))[0].codes, [[1]])


def test_an_encoding_applied_to_new_rows():
    fitted = prepared("y ~ scale(x) + g")
    encoding = pickle.loads(pickle.dumps(fitted.encoding))
    rows = ROWS.head(4).assign(g=["a", "new", None, "b"], y=1)
    result = apply_encoding(encoding, fitted.outcome, open_table(rows), Roles())
    assert (result.n_dropped, result.missing) == (2, {"g": 2})
    assert_allclose(matrix(result)[:, 1], matrix(fitted)[[0, 3], 1])
    with pytest.raises(DataError, match=r"none of the model's classes.*y = 2"):
        apply_encoding(encoding, fitted.outcome, open_table(rows.assign(y=2)), Roles())


def test_later_changes_to_the_table_do_not_reach_what_was_prepared():
    rows = {"y": np.array([0.0, 1]), "x": np.array([1.0, 2]), "z": np.array([1.0, 2])}
    result = prepared("y ~ x + log(z)", rows)
    expected = {name: values.copy() for name, values in rows.items()}
    for values in rows.values():
        values[:] = 9
    (frame,) = result.frames
    for name, column in frame.columns.items():
        assert_array_equal(column.values, expected[name])
    assert_array_equal(joined(result, "y"), [0, 1])


def test_many_levels_stay_codes_and_too_many_columns_are_refused():
    labels = [f"L{i}" for i in range(100_000)]
    rows = pd.DataFrame({"y": [0, 1] * 50_000, "a": labels, "b": labels, "x": 1.5})
    result = prepared("y ~ a * x", rows)
    assert (result.encoding.width, result.encoding.n_dense) == (200_000, 1)
    assert sum(block.sparse.nnz for block in result.blocks) == 99_999
    assert prepared("y ~ a:b", rows).encoding.width == 100_001
    with pytest.raises(FormulaError, match="The limit is 2,000,000"):
        prepared("y ~ a:bs(x, df=30)", rows.assign(x=rows.index))


def test_loading_and_plain_sums_do_not_import_formulaic():
    code = (
        "import sys; from logitkit.formula import encoding, outcome, scorer, parse;"
        "parse.parse('y ~ a + log(b)', []); sys.exit('formulaic' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("n", [300, 30_000])
def test_a_dot_leaves_out_names_with_a_few_repeats_and_points_out_dates(n):
    row = np.arange(n)
    rows = {
        "y": row % 2,
        "name": [f"person {i % (n - 5)}" for i in row],
        "pair": [f"pair {i // 2}" for i in row],
        "day": np.datetime64("2024-01-01") + row % 90,
    }
    found = prepared("y ~ .", rows)
    assert found.formula == "y ~ pair + day"
    assert list(left_out(found)) == ["name"]
    assert "'day' is a date" in found.notices[1]
    assert "name" in prepared("y ~ . + name", rows).encoding.variables


def test_a_dot_takes_labels_that_are_not_valid_unicode():
    assert prepared("y ~ .", {"y": [0, 1, 1, 0], "g": ["a\udc80", "b"] * 2}).formula == "y ~ g"


def test_of_a_natural_splines_columns_the_last_is_left_out():
    names = prepared("y ~ cr(x, df=4)").encoding.names
    assert list(names) == ["Intercept", *(f"cr(x, df=4)[{k}]" for k in (1, 2, 3))]


def test_a_class_lost_with_incomplete_rows_is_explained():
    with pytest.raises(OutcomeError, match=r"one value.*2 of the 4 rows.*in x \(2\)"):
        prepared("y ~ x", {"y": [0, 0, 1, 1], "x": [1, 2, None, None]})
