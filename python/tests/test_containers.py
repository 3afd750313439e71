"""Masks, names and types survive whatever holds them."""

from datetime import datetime, timedelta

import dask.array
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from sklearn.feature_selection import SelectFromModel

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


def readings():
    hours = np.arange(96)
    level = np.sin(hours / 4) + 5
    return {
        "at": [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours],
        "note": ["a", "b"] * 48,
        "level": [None if hour % 11 == 3 else value for hour, value in enumerate(level)],
        "flow": 2 * level,
    }


@pytest.mark.parametrize("frame", [polars.DataFrame, pyarrow.table])
def test_any_frame_is_completed_as_one_of_pandas_is(frame):
    given = frame(readings())
    filled, expected = modefold.complete(given), modefold.complete(pd.DataFrame(readings()))
    assert filled.schema == given.schema
    np.testing.assert_array_equal(filled["level"], expected["level"])
    assert not np.isnan(expected["level"]).any()

    cells = {"i": [0, 0, 1, 1, 2], "j": list("ababa"), "y": [1.0, 2.0, 2.0, 4.0, 3.0]}
    ask = {"index": ["i", "j"], "value": "y", "penalty": "trace", "lam": 0}
    np.testing.assert_array_equal(
        modefold.complete_cells(frame(cells), **ask)["y"],
        modefold.complete_cells(pd.DataFrame(cells), **ask)["y"],
    )


@pytest.mark.parametrize("frame", [polars.DataFrame, pyarrow.table])
def test_an_imputer_knows_the_columns_of_any_frame(frame):
    columns = {name: readings()[name] for name in ("level", "flow")}
    imputer = modefold.Imputer().fit(frame(columns))
    np.testing.assert_allclose(imputer.transform(frame(columns))[:, 0], columns["flow"] / 2, 0.02)
    with pytest.raises(ValueError, match="feature names"):
        imputer.transform(frame(dict(reversed(columns.items()))))


def test_a_selector_picks_the_columns_of_x():
    # There are as many indicators and numbers as columns, so a mix-up would raise nothing.
    X = pd.DataFrame(
        {"site": ROWS["site"], "kind": ["p", "q"] * 30, "z": ROWS["z"], "x": ROWS["x"]}
    )
    model = modefold.MultiTaskRegressor(task="site", model="pooled")
    selector = SelectFromModel(model, importance_getter="feature_importances_")
    selector.fit(X, 2 * ROWS["x"])
    assert list(selector.get_feature_names_out()) == ["site", "x"]
    assert selector.estimator_.coef_.shape == (3, 4)


@pytest.mark.parametrize("origin", [np.int64(2**60 + 1), np.uint64(2**64 - 99)])
def test_long_integers_keep_every_digit(origin):
    truth = TRUTH.astype(origin.dtype) + origin
    filled = modefold.complete(np.ma.masked_array(truth, MASKED.mask))
    np.testing.assert_array_equal(filled, truth, strict=True)

    kept = modefold.complete(truth, ~MASKED.mask, never=MASKED.mask & (TRUTH == 1))
    assert kept.dtype == truth.dtype
    assert kept.mask.sum() == 1
    np.testing.assert_array_equal(kept.data[~MASKED.mask], truth[~MASKED.mask])


def test_messages_name_keywords():
    uneven = RANDOM.normal(size=(20, 6)) * 10.0 ** np.arange(6) + np.where(np.eye(20, 6), np.nan, 0)
    with pytest.warns(UserWarning, match="scale_by|max_iter") as caught:
        modefold.complete(uneven, penalty="trace", lam=0, max_iter=2)
    said = " ".join(str(warning.message) for warning in caught)
    assert 'scale_by=1 or value_transform="log"' in said
    assert "raise max_iter," in said
    with pytest.raises(ValueError, match="to use slice_modes"):
        modefold.complete(uneven, penalty="trace", slice_modes=[0, 1])
