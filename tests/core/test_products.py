"""The kernels against plain NumPy, compiled and interpreted, in every layout."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import special

from logitkit.data import copies, products
from logitkit.data.block import Block
from logitkit.data.from_arrays import column_slots, compress, whole_block
from logitkit.data.source import MemorySource
from logitkit.families.multinomial import Multinomial
from logitkit.kernels import link


def unaligned(X):
    """As a Dask worker receives it."""
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


LAYOUTS = {
    "unaligned": unaligned,
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
}


def mixed_block(n, columns, layout="rows"):
    """A block with every kind of column, and the matrix that it stands for."""
    rng = np.random.default_rng(n + columns)
    dense, centre = LAYOUTS[layout](rng.normal(3, 1, (n, columns))), rng.normal(3, 1, columns)
    levels, sparse = rng.integers(0, 4, n), sp.random_array((n, 5), density=0.3, rng=rng).tocsr()
    codes = np.where(levels > 0, columns + levels, 0).astype(np.int32)[:, None]
    per_row = {"y": rng.random(n).round(), "weight": rng.random(n), "offset": rng.normal(size=n)}
    block = Block(dense, columns + 9, codes, sparse, centre=centre, **per_row)
    indicators = levels[:, None] == [1, 2, 3]
    return block, np.column_stack([np.ones(n), dense - centre, indicators, sparse.toarray()])


def check_products(block, X):
    coef, w, y = np.linspace(-0.5, 0.4, block.width), block.weight, block.y
    z, close = X @ coef + block.offset, {"rtol": 1e-11, "atol": 1e-11}
    loss, gradient = products.loss_and_gradient(block, coef)
    assert_allclose(products.scores(block, coef), z, **close)
    assert_allclose(loss, w @ (np.logaddexp(0, z) - y * z), **close)
    assert_allclose(gradient, X.T @ (w * (special.expit(z) - y)), **close)
    assert_allclose(products.gram(block, w), X.T * w @ X, **close)
    assert_allclose(products.gram(block, w, rough=True), X.T * w @ X, rtol=1e-4, atol=1e-3)
    assert_allclose(products.gram_times(block, w, coef), X.T @ (w * (X @ coef)), **close)
    assert_allclose(products.moments(block, w), [w @ X, w @ X**2], **close)
    vectors, front = np.outer(np.arange(7), w) - y, 1 + block.dense.shape[1]
    assert_allclose(products.transposed_several(block, vectors), vectors @ X, **close)
    dense = block.replace(codes=None, sparse=None, width=front)
    assert_allclose(products.transposed_several(dense, vectors), vectors @ X[:, :front], **close)
    rows = np.arange(len(block))[::-3]
    assert_allclose(products.scores(block.take(rows), coef), z[rows], **close)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n", "columns"), [(0, 2), (1, 1), (7, 0), (301, 3), (1030, 22), (530, 70)]
)
def test_products(n, columns, layout):
    check_products(*mixed_block(n, columns, layout))


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize(("n", "columns"), [(0, 2), (7, 0), (23, 6), (4100, 70)])
def test_uncompiled_kernels(n, columns, layout, uncompiled):
    check_products(*mixed_block(n, columns, layout))


@pytest.mark.parametrize("layout", ["rows", "columns", "float32"])
@pytest.mark.parametrize(("n", "columns"), [(1, 1), (67, 16), (530, 70)])
def test_a_coarse_copy_has_four_digits(n, columns, layout):
    block, X = mixed_block(n, columns, layout)
    block, X = block.replace(codes=None, sparse=None, width=1 + columns), X[:, : 1 + columns]
    (block,) = copies.coarsened(MemorySource([block]))
    coef, w, y = np.linspace(-0.1, 0.2, block.width), block.weight, block.y
    z, close = X @ coef + block.offset, {"rtol": 1e-4, "atol": 3e-4 * n**0.5}
    loss, gradient = products.loss_and_gradient(block, coef)
    assert_allclose(loss, w @ (np.logaddexp(0, z) - y * z), **close)
    assert_allclose(gradient, X.T @ (w * (special.expit(z) - y)), **close)
    assert_allclose(products.gram_times(block, w, coef), X.T @ (w * (X @ coef)), **close)
    assert_allclose(products.moments(block, w), [w @ X, w @ X**2], **close)


@pytest.mark.parametrize("size", [0.0, 3.0, 300.0])
def test_many_unweighted_losses_keep_their_digits(size):
    """Their product must neither overflow nor lose a tiny sum."""
    z = size + np.random.default_rng(0).random(300_000) / 1000
    loss, _ = products.loss_and_gradient(whole_block(z[:, None], y=np.ones(len(z))), np.r_[0.0, 1])
    assert loss == pytest.approx(-special.log_expit(z).sum(), rel=1e-13, abs=0)


def test_the_other_width_of_lanes():
    """The compiler splits or joins lanes for any processor."""
    program = """
from logitkit.kernels import budget, machine
machine.LANES = 12 - machine.LANES
budget.use_compiled()
import test_products as t
for layout in ("rows", "columns"):
    for shape in [(1, 1), (301, 3), (1030, 22)]:
        t.check_products(*t.mixed_block(*shape, layout))
t.test_a_coarse_copy_has_four_digits(530, 70, "rows")
t.test_multinomial_derivatives_are_those_of_its_loss()
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, check=True)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_entries_in_any_order(repeated, index_type):
    rng = np.random.default_rng(0)
    columns = np.array([rng.permutation(7)[:4] for _ in range(50)])
    columns[20, 1] = columns[20, 3] if repeated else columns[20, 1]
    starts = np.arange(0, 201, 4, dtype=index_type)
    X = sp.csr_array((rng.normal(size=200), columns.ravel().astype(index_type), starts))
    full, w = np.column_stack([np.ones(50), X.toarray()]), rng.random(50)
    block = whole_block(X)
    assert_allclose(products.gram(block, w), full.T * w @ full, atol=1e-13)
    assert_allclose(products.row_squares(block, np.ones(8)), (full**2).sum(axis=1))
    assert X.indices.tolist() == columns.ravel().tolist()


def test_the_link_is_accurate_in_both_tails():
    z = np.concatenate([np.linspace(-700, 700, 5001), np.linspace(-3, 3, 5001), [1e-300, 0]])
    terms, ones = np.empty((3, len(z))), np.ones(len(z))
    link.row_terms(z, ones, ones, terms)
    expected = -special.log_expit(z), -special.expit(-z), special.expit(z) * special.expit(-z)
    assert_allclose(terms, expected, rtol=2e-15)


@pytest.mark.parametrize("layout", ["rows", "columns", "float32"])
@pytest.mark.parametrize("columns", [1, 3, 4, 13, 50])
def test_equal_rows_get_equal_bits(layout, columns):
    rng = np.random.default_rng(columns)
    X = LAYOUTS[layout](np.tile(rng.normal(size=columns), (1237, 1)))
    block, coef = whole_block(X), rng.normal(size=columns + 1)
    pairs = np.empty((len(X), 2))
    products.write_scores(block, coef, pairs.ravel())
    assert len(set(products.scores(block, coef))) == len(set(pairs[:, 1])) == 1


def test_compressing_changes_no_product():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(9000, 9)) * (rng.random((9000, 9)) < 0.3), rng.normal(size=9)
    chosen, by_slot = np.array([0, 3, 4, 8]), np.zeros(10)
    by_slot[column_slots(9, chosen)] = coef
    assert_allclose(
        products.scores(compress(whole_block(X), chosen), by_slot), X @ coef, atol=1e-13
    )


def test_multinomial_derivatives_are_those_of_its_loss():
    block, X = mixed_block(200, 3)
    block = block.replace(y=np.arange(200.0) % 4, offset=None)
    family, rng = Multinomial.summing_to_zero(4), np.random.default_rng(0)
    theta, way = rng.normal(size=(2, 3 * block.width))
    loss, gradient, curvature = family.evaluate(block, theta, True)
    logs = special.log_softmax(X @ family.coefficients(theta), axis=1)
    assert loss == pytest.approx(-block.weight @ logs[np.arange(200), np.arange(200) % 4])
    up, down = (family.evaluate(block, theta + h * way, False) for h in (1e-6, -1e-6))
    assert gradient @ way == pytest.approx((up[0] - down[0]) / 2e-6, rel=1e-6)
    hessian = family.hessian(block, curvature, 0.0, False)
    root = np.vstack(list(family.hessian_rows(block, curvature, 0.0, 64)))
    assert_allclose(hessian @ way, (up[1] - down[1]) / 2e-6, atol=1e-6)
    assert_allclose(family.hessian_times(block, curvature, way), hessian @ way, atol=1e-11)
    assert_allclose(root.T @ root, hessian, atol=1e-11)
