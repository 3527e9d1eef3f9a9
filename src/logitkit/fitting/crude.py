"""Crude models: one predictor's terms alone, on a fitted model's rows and by its method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.arrays import Ints
from logitkit.data.block import Block
from logitkit.fitting.estimation import fit_rows
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import Encoding
from logitkit.formula.factors import Term


def fit_alone(fit: Fit, rows: Rows, terms: Sequence[Term]) -> Fit:
    """`rows` are the model's training rows, and no term is an interaction."""
    whole = fit.table_encoding
    factors = [[term.codings[0][0][0]] for term in terms]
    encoding = Encoding.build(factors, True, whole.variables, whole.offset, random=whole.random)
    slot_in_whole = dict(zip(whole.names, whole.slots, strict=True))
    slots = np.zeros(encoding.width, np.int64)
    slots[encoding.slots] = [slot_in_whole[name] for name in encoding.names]
    own = partial(_own_columns, slots, encoding.n_dense)
    options = replace(fit.options, solver="auto", max_iter=None)
    blocks = rows.blocks.derive(own).store()
    return fit_rows(replace(rows, encoding=encoding, blocks=blocks, typed=None), options)


def _own_columns(slots: Ints, n_dense: int, block: Block) -> Block:
    """The block that has only these slots: the constant, `n_dense` numbers, and then levels."""
    numbers, levels = slots[1 : 1 + n_dense] - 1, slots[1 + n_dense :]
    sparse_arrays = n_dense > 0 and not block.dense.shape[1]
    dense = block.sparse[:, numbers].toarray() if sparse_arrays else block.dense[:, numbers]
    codes = None
    if len(levels):
        assert block.codes is not None
        own_slot = np.zeros(block.width, np.int32)
        own_slot[levels] = np.arange(1 + n_dense, len(slots))
        codes = own_slot[block.codes]
        codes = np.ascontiguousarray(codes[:, codes.any(axis=0)])
    return block.replace(dense=dense, codes=codes, sparse=None, width=len(slots))
