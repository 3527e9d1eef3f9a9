"""The same model, stated in different ways, must give the same inference."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from inference.simulated import sample
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
ROWS, FORMULA = sample(), "y ~ x + d * g"
KINDS = pytest.mark.parametrize(
    "options", [{}, {"firth": True}, {"cov": "hc3"}, {"cluster": "site"}], ids=str
)


def figures(model, data=None, slopes_only=False):
    ci = "wald" if model.options.robust else "profile"
    tables = [
        model.table(ci, data=data)[int(slopes_only) :],
        model.anova(data),
        model.margins(data),
        model.vif(data),
        model.effect(model.coef.index[1], data=data)[["prob", "lower", "upper"]],
    ]
    return np.concatenate([table.select_dtypes("number").to_numpy().ravel() for table in tables])


def assert_same(first, second):
    assert_allclose(first, second, rtol=2e-5, atol=1e-7)


@KINDS
def test_weights_are_repeated_rows(options):
    weighted = lk.fit(FORMULA, ROWS, weights="w", **options)
    repeated = lk.fit(FORMULA, ROWS.loc[ROWS.index.repeat(ROWS.w)], **options)
    assert_same(figures(weighted), figures(repeated))
    assert_same(weighted.influence().loc[ROWS.index.repeat(ROWS.w)], repeated.influence())


@pytest.mark.parametrize("firth", [False, True])
def test_trials_are_their_rows(firth):
    grouped = ROWS.groupby(["x", "d", "g"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    counted = lk.fit(FORMULA, grouped, trials="n", firth=firth)
    assert_same(figures(counted), figures(lk.fit(FORMULA, ROWS, firth=firth)))


@KINDS
def test_the_origin_does_not_matter(options):
    far = ROWS.assign(x=ROWS.x + 1.7e9)
    model, moved = lk.fit(FORMULA, ROWS, **options), lk.fit(FORMULA, far, **options)
    assert_same(figures(moved, slopes_only=True), figures(model, slopes_only=True))
    assert_same(moved.interval(far), model.interval(ROWS))
    assert_same(moved.influence(), model.influence())


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=str)
def test_two_classes_are_binary(options):
    binary, both = (lk.fit(FORMULA, ROWS, multinomial=flag, **options) for flag in (False, True))
    assert_same(both.table(), binary.table())
    assert_same(both.anova(), binary.anova())
    assert_same(both.margins().iloc[1::2, 3:], binary.margins().iloc[:, 2:])
    assert_same(both.effect("g").iloc[1::2, 2:], binary.effect("g").iloc[:, 1:])
    assert_same(1 - both.effect("g")["upper"][::2], binary.effect("g")["lower"])
    assert_same(both.interval(ROWS).xs(1, axis=1, level="class"), binary.interval(ROWS))
    assert_same(1 - both.interval(ROWS)["lower"][0], binary.interval(ROWS)["upper"])


@KINDS
@pytest.mark.parametrize("store", [np.asfortranarray, scipy.sparse.csr_array])
def test_arrays_are_tables(options, store):
    X = store(ROWS[["x", "d", "z"]].to_numpy())
    given = options | ({"cluster": ROWS.site} if "cluster" in options else {})
    model, expected = lk.fit_arrays(X, ROWS.y, **given), lk.fit("y ~ x + d + z", ROWS, **options)
    assert_same(figures(model), figures(expected))
    assert_same(figures(pickle.loads(pickle.dumps(model)), (X, ROWS.y)), figures(expected))
    assert_same(model.interval(X), expected.interval(ROWS))


@KINDS
def test_a_loaded_model_takes_its_rows_as_data(options, tmp_path):
    model = lk.fit(FORMULA, ROWS, **options)
    model.save(tmp_path / "m.json")
    loaded = lk.load(tmp_path / "m.json")
    assert_same(figures(loaded, ROWS), figures(model))
    pd.testing.assert_frame_equal(loaded.interval(ROWS), model.interval(ROWS))
    assert loaded.summary() == model.summary()
    assert loaded.publication_table("csv", data=ROWS) == model.publication_table("csv")
    with pytest.raises(lk.OptionError, match="data="):
        loaded.margins()
    with pytest.raises(lk.DataError, match="not the rows"):
        loaded.margins(ROWS[1:])


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=str)
def test_dask_partitions_are_one_table(options):
    frames = pytest.importorskip("dask.dataframe")
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.index < 100))  # the first partition is left empty
    parts = frames.from_pandas(rows, npartitions=3)
    spread, model = lk.fit("y ~ x * d", parts, **options), lk.fit("y ~ x * d", rows, **options)
    assert_same(figures(spread), figures(model))
    assert_same(spread.influence(), model.influence())
    assert_same(spread.interval(parts).compute(), model.interval(rows))
