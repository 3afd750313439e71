"""Frames whose columns have kinds: text, booleans, whole numbers, identifiers and codes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import modefold

pytestmark = pytest.mark.filterwarnings("ignore:.*stay blank")


def register(seed, rows=300):
    random = np.random.default_rng(seed)
    age = random.normal(50, 12, rows)
    truth = pd.DataFrame(
        {
            "name": pd.array([f"N{seed}-{row}" for row in range(rows)], "string"),
            "age": age.astype(np.float32),
            "visits": pd.array(random.poisson(age / 5), "Int16"),
            "retired": pd.array(age > 58, "boolean"),
            "stage": pd.Categorical(np.where(age < 48, "young", "old")),
            "side": np.where(age < 52, "left", "right").astype(object),
        },
        random.permutation(rows),
    )
    return truth, truth.mask(random.random(truth.shape) < 0.1)


def check(filled, gaps, truth):
    assert filled.dtypes.equals(gaps.dtypes)
    assert filled.index.equals(gaps.index)
    assert filled.mask(gaps.isna()).equals(gaps)
    assert filled.name.equals(gaps.name)
    assert not filled.drop(columns="name").isna().any(axis=None)
    for name in ("retired", "stage", "side"):
        assert (filled[name] != truth[name])[gaps[name].isna()].mean() < 0.25


def test_a_frame_comes_back_with_its_types_and_its_schema():
    truth, gaps = register(0)
    done = modefold.TensorCompleter().fit(gaps)
    check(done.completed_, gaps, truth)
    kinds = [column["kind"] for column in done.report_["table"]["schema"]["columns"]]
    assert kinds == ["identifier", "real", "integer", "category", "category", "category"]
    assert modefold.complete(gaps, params=done.report_["params"]).equals(done.completed_)
    other = modefold.complete(gaps, kind={"visits": "real", "side": "identifier"})
    assert (other.visits % 1 > 0).any()
    assert other.side.equals(gaps.side)


def test_an_imputer_fills_new_rows_of_a_frame_and_survives_pickling():
    imputer = pickle.loads(pickle.dumps(modefold.Imputer().fit(register(1)[1])))
    assert b"N1-7" not in pickle.dumps(imputer)
    truth, gaps = register(2)
    filled = imputer.transform(gaps)
    check(filled, gaps, truth)
    assert imputer.transform(gaps[:1]).equals(filled[:1])
    lower, upper = imputer.transform_interval(gaps)
    assert ((lower.age <= truth.age) & (truth.age <= upper.age))[gaps.age.isna()].mean() > 0.7
    assert all(draw.dtypes.equals(gaps.dtypes) for draw in imputer.sample(gaps, 2))
    assert imputer.transform(gaps.assign(side="middle")).side.eq("middle").all()
    foreign = imputer.transform(pl.from_pandas(gaps))
    assert foreign["side"].to_list() == filled.side.tolist()


def test_a_frame_of_numbers_is_a_table_and_an_array_is_a_matrix():
    random = np.random.default_rng(3)
    land, year = np.divmod(random.permutation(300), 20)
    level = random.normal(size=(15, 20)).cumsum(1)[land, year] + 10 * (land % 4)
    frame = pd.DataFrame({"land": land, "year": 2000 + year, "level": level, "count": land % 3})
    gaps = frame.mask((random.random(frame.shape) < 0.1) & [False, False, True, True])
    done = modefold.TensorCompleter().fit(gaps[:280])
    schema = done.report_["table"]["schema"]
    assert (schema["index"], schema["time"]) == (["land"], ["year"])
    new = done.transform(gaps[280:])
    assert (new - frame[280:]).abs().max(axis=None) < 3
    assert (modefold.complete(gaps.to_numpy())[:, 3] % 1 > 0).any()


def test_a_time_across_columns_and_a_code():
    days = pd.date_range("2024-01-01", periods=90)
    wave = np.sin(np.arange(90) / 5)
    frame = pd.DataFrame({"d": days.day, "m": days.month, "y": days.year, "level": wave})
    frame.loc[40, "level"] = -9999
    with pytest.warns(UserWarning, match="-9999"):
        filled = modefold.complete(frame, time=["y", "m", "d"])
    assert np.abs(filled.level - wave).max() < 0.05
    assert modefold.complete(frame, kind="real").level[40] == -9999


def test_codes_and_stray_words_do_not_spoil_a_regression():
    x = np.random.default_rng(4).normal(size=100)
    X = pd.DataFrame({"x": x, "z": x.round(3).astype(object), "row": np.arange(100)})
    X.loc[1, "x"], X.loc[2, "z"] = -9999, "n.d."
    model = modefold.MultiTaskRegressor(model="ridge", kind={"row": "identifier"})
    with pytest.warns(UserWarning, match="-9999|n.d."):
        assert model.fit(X, x).score(X, x) > 0.98
    assert model.features_ == ["x", "z", "z (blank)"]
