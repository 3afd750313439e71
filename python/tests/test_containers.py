"""Masks, names and types survive whatever holds them."""

import dask.array
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

import modefold

TRUTH = np.add.outer(np.arange(8.0), np.arange(9.0))
MASKED = np.ma.masked_equal(np.where(np.eye(8, 9, 1), -9999, TRUTH), -9999)


class Variable:
    """As netCDF4's is, this is no array but gives a masked one."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    "holder", [Variable(), list(MASKED), dask.array.from_array(MASKED, chunks=4, asarray=False)]
)
def test_masked_entries_are_missing(holder):
    np.testing.assert_array_equal(modefold.complete(holder), modefold.complete(MASKED))


RANDOM = np.random.default_rng(0)
ROWS = {
    "site": ["a", "b", "c"] * 20,
    "postcode": RANDOM.choice(["1010", "2020", "9090"], 60).tolist(),
    "x": RANDOM.normal(size=60),
    "z": RANDOM.normal(size=60),
}
Y = 2 * ROWS["x"] + (np.array(ROWS["postcode"]) == "2020")


def pandas_frame(columns):
    return pd.DataFrame(columns).astype({"postcode": "string"})


@pytest.mark.parametrize("frame", [pandas_frame, polars.DataFrame, pyarrow.table])
def test_columns_match_by_name_and_digits_in_text_are_a_category(frame):
    model = modefold.MultiTaskRegressor(task="site", model="pooled").fit(frame(ROWS), Y)
    assert "postcode=2020" in model.features_
    reordered = frame(dict(reversed(ROWS.items())))
    np.testing.assert_allclose(model.predict(reordered), Y, atol=0.05)


@pytest.mark.parametrize(
    "y", [pd.Series(Y, name="x"), polars.Series("x", Y), pd.DataFrame({"x": Y, "other": -Y})]
)
def test_a_target_may_be_named_like_a_feature(y):
    X = pandas_frame(ROWS)
    assert modefold.MultiTaskRegressor(task="site", model="ridge").fit(X, y).score(X, y) > 0.99
