"""Options as people give them."""

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

HEART = lk.example("heart")


def test_arrays_and_series_stand_for_pairs_and_dicts():
    given = {"costs": np.array([1, 4]), "penalty_factor": pd.Series({"age": 0})}
    model = lk.fit("disease ~ age + sex", HEART, alpha=np.float32(0.5), **given)
    assert (model.threshold, model.options.penalty_factor) == (0.2, {"age": 0})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multinomial": "no"}, "multinomial must be True or False"),
        ({"alpha": np.array([1, 2])}, "alpha must be"),
        ({"prevalance": 0.1}, "Did you mean 'prevalence'"),
        ({"learning_rate": 0.1}, "no effect without solver='gd'"),
    ],
)
def test_a_slip_is_named(options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit("disease ~ age", HEART, **options)
