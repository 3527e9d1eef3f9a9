"""Names and values against formulaic's own model matrices."""

import cases
import formulaic
import numpy as np
import pytest
from export.parts import as_json, encoding_from
from formula.support import FORMULAS, ROWS, frame_of, matrix, n_used, prepared
from numpy.testing import assert_allclose

from logitkit.formula.scorer import predictor_scorer


@pytest.mark.parametrize("right", FORMULAS)
def test_matrix_is_formulaics(right):
    context = {"sqrt": np.sqrt, "abs": np.abs, "log1p": np.log1p}
    expected = formulaic.model_matrix(right, ROWS, context=context)
    result = prepared(f"y ~ {right}")
    assert result.encoding.names == tuple(expected.columns)
    assert_allclose(matrix(result), expected.to_numpy(float), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("right", FORMULAS)
def test_saved_encoding_and_single_rows_give_the_same_scores(right):
    result = prepared(f"y ~ {right}", offset="log(w)")
    encoding = encoding_from(as_json(result.encoding))
    block, gaps = encoding.block(frame_of(ROWS, encoding))
    assert gaps.notices() == []
    assert_allclose(matrix(block, encoding), matrix(result), rtol=0, atol=0)
    rng = np.random.default_rng(0)
    coef, centre = rng.normal(size=encoding.width), rng.normal(size=encoding.n_dense)
    coef[0] *= encoding.intercept
    expected = matrix(result) @ coef[encoding.slots] - centre @ coef[1 : 1 + len(centre)]
    scores = np.ravel(
        list(map(predictor_scorer(encoding, [coef], centre), ROWS.to_dict("records")))
    )
    assert_allclose(scores, expected + np.log(ROWS.w), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("right", FORMULAS)
def test_slopes_match_differences(right):
    encoding = prepared(f"y ~ {right}", offset="log(x)").encoding
    up, down = (
        encoding.block(frame_of(ROWS.assign(x=ROWS.x + h), encoding))[0] for h in (1e-6, -1e-6)
    )
    slopes = encoding.slope_block(frame_of(ROWS, encoding), "x")
    inner = ((ROWS.x > ROWS.x.min()) & (ROWS.x < ROWS.x.max())).to_numpy()
    expected = (matrix(up, encoding) - matrix(down, encoding)) / 2e-6
    found = matrix(slopes, encoding) * (encoding.slots > 0)
    assert_allclose(found[inner], expected[inner], rtol=1e-5, atol=1e-6)
    assert_allclose(slopes.offset, 1 / ROWS.x)


@pytest.mark.parametrize("name", cases.names())
def test_reference_cases_have_rs_terms_and_rows(name):
    case = cases.CASES[name]
    roles = {key: case[key] for key in ("positive", "trials", "weights", "offset")}
    multinomial = case["kind"] == "multinomial"
    result = prepared(case["formula_python"], cases.rows(name), multinomial=multinomial, **roles)
    assert set(result.encoding.names) == set(case["terms_python"])
    rows = cases.rows(name)
    weightless = (rows[case["weights"]] == 0).sum() if case["weights"] else 0
    assert len(rows) - result.n_dropped == n_used(result) + weightless == case["n_complete"]


@pytest.mark.parametrize("right", ["cr(x, df=5)", "cr(x, df=4) * g", "g:cr(x, knots=[2, 3])"])
def test_natural_splines_span_the_same_at_full_rank(right):
    ours, theirs = matrix(prepared(f"y ~ {right}")), formulaic.model_matrix(right, ROWS).to_numpy()
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


def test_natural_splines_are_straight_beyond_the_data():
    encoding = prepared("y ~ 0 + cr(x, df=4, constraints='center')").encoding
    spec = formulaic.model_matrix("0 + cr(x, df=4, constraints='center')", ROWS).model_spec
    new = ROWS.assign(x=ROWS.x * 3 - 5)
    block, gaps = encoding.block(frame_of(new, encoding))
    assert_allclose(matrix(block, encoding), spec.get_model_matrix(new), atol=1e-10)
    assert gaps.outside["x"] == (~new.x.between(ROWS.x.min(), ROWS.x.max())).sum()
