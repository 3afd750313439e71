"""Series, frames with times or text, and long tables."""

import numpy as np
import pandas as pd
import pytest

import modefold


def sensors(index=None):
    random, hours = np.random.default_rng(0), np.arange(240)
    wave = np.sin(hours * 0.26)[:, None] + 0.03 * random.normal(size=(240, 3))
    index = pd.date_range("2024-03-25", periods=240, freq="h") if index is None else index
    truth = pd.DataFrame(wave * [1, 10, 100] + [0, 20, 0], index, ["a", "b", "c"])
    holed = truth.mask(random.random(truth.shape) < 0.1)
    holed.iloc[100:120, 0] = np.nan
    return truth, holed


def error(filled, truth):
    return (np.abs(np.asarray(filled, float) - truth) / truth.std()).max(axis=None)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-25", periods=240, freq="h", tz="Europe/Rome"),
        pd.period_range("2001-01", periods=240, freq="M"),
        pd.timedelta_range(0, periods=240, freq="15min"),
    ],
)
def test_an_index_of_times_makes_series_in_any_order(index):
    truth, holed = sensors(index)
    filled = modefold.complete(holed)
    assert filled.index.equals(index)
    assert error(filled, truth) < 0.25
    shuffled = modefold.complete(holed.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.loc[index], filled, check_freq=False)

    every = {"M": "1mo", "h": "1h"}.get(index.freqstr, "15min")
    grown = modefold.complete(holed.drop(index[[5, 150, 151]]), every=every)
    assert list(grown.index) == list(index)
    assert error(grown, truth) < 0.4


def test_a_series_keeps_its_name_and_type():
    truth, holed = sensors()
    for series in (holed.b, holed.b.reset_index(drop=True).rename(None).astype("float32")):
        filled = modefold.complete(series)
        assert (filled.name, filled.dtype) == (series.name, series.dtype)
        assert filled.index.equals(series.index)
        assert error(filled, truth.b) < 0.25


def test_text_passes_through_and_the_command_agrees(command, tmp_path):
    truth, holed = sensors()
    table = holed.round(3).reset_index(names="when").assign(state=["ok", None] * 120, count=1)
    table["b"] = table.b.round().astype("Int64")
    before = table.copy()
    completer = modefold.TensorCompleter(interval=0.9, bounds={"a": (None, 0.5)}, max_gap=30)
    with pytest.warns(UserWarning, match='"state" stay blank'):
        done = completer.fit(table)
    pd.testing.assert_frame_equal(table, before)
    kept = ["when", "state", "count"]
    for frame in (done.completed_, done.lower_, done.upper_):
        pd.testing.assert_frame_equal(frame[kept], table[kept])
    assert done.completed_.a[table.a.isna()].max() == 0.5
    assert error(done.completed_.c, truth.c) < 0.25
    assert ((done.lower_.c < done.upper_.c) == table.c.isna()).all()

    table.to_csv(tmp_path / "in.csv", index=False)
    command("complete", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--bounds", "a=-inf,0.5")
    written = pd.read_csv(tmp_path / "out.csv")[["a", "b", "c"]]
    np.testing.assert_allclose(done.completed_[["a", "b", "c"]].astype(float), written, rtol=1e-4)


def test_levels_of_the_index_serve_as_columns():
    truth, holed = sensors()
    truth, holed = (
        pd.concat({"x": frame, "y": frame + 1}, names=["site", "when"]) for frame in (truth, holed)
    )
    filled = modefold.complete(holed.drop(holed.index[[7, 300]]), index="site", every="1h")
    assert filled.index.equals(truth.index)
    assert error(filled, truth) < 0.3


def test_labels_and_long_integers_come_back_as_they_were():
    days = pd.date_range("2024-03-27 09:00", periods=8, tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"y": [0, 1, np.nan, 3, 4, 5, 6, 7], "id": 17 * 10**17 + np.arange(8)}, days
    )
    assert modefold.complete(frame).id.equals(frame.id)
    frame["kind"] = pd.Categorical([1, 2, None, 1, 2, 1, 2, 1])
    grown = modefold.complete(frame.drop(days[5]), value="y", every="1d")
    assert list(grown.index) == list(days)
    assert grown.id.dropna().tolist() == frame.id.drop(days[5]).tolist()
    assert grown.kind.isna().sum() == 2

    dated = pd.DataFrame({"y": frame.y.to_numpy()}, days.date)
    assert modefold.complete(dated.drop(days.date[5]), every="1d").index.equals(dated.index)


def test_a_frame_of_series_still_takes_a_mask_and_new_rows():
    truth, holed = sensors()
    assert error(modefold.complete(truth, mask=holed.notna()), truth) < 0.3
    later = modefold.TensorCompleter().fit(holed[:200]).transform(holed[200:])
    assert error(later, truth[200:]) < 0.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "hour"}, 'no column "hour"'),
        ({"categorical": "d"}, "no column 'd'"),
        ({"bounds": {"a": (1,)}}, "column_bounds"),
        ({"every": "often"}, "every"),
        ({"max_gap": 3, "mask": np.ones((240, 3))}, "mask and never"),
    ],
)
def test_bad_keywords_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        modefold.complete(sensors()[1], **settings)


def test_cells_are_completed_or_predicted():
    cells = pd.MultiIndex.from_product([list("abcdefgh"), range(12)], names=["site", "day"])
    truth = cells.to_frame(index=False).assign(
        y=np.outer(np.arange(1, 9), np.arange(12) + 3.0).ravel()
    )
    hidden = truth.index % 7 == 3
    known = truth[~hidden].sample(frac=1, random_state=0)

    every = modefold.complete_cells(known, ["site", "day"], "y")
    pd.testing.assert_frame_equal(every, truth.assign(filled=hidden), atol=0.5)
    wanted = truth[hidden].assign(lower="taken")
    found = modefold.complete_cells(known, ["site", "day"], "y", at=wanted, interval=0.9)
    assert list(found.columns) == [*wanted.columns, "prediction", "lower_2", "upper"]
    assert (found.prediction - wanted.y).abs().max() < 0.5
    assert found.attrs["report"]["expected_error"] < 1
    with pytest.raises(ValueError, match="at has no column 'day'"):
        modefold.complete_cells(known, ["site", "day"], "y", at=wanted[["site"]])


def test_a_huge_index_space_is_never_formed():
    random = np.random.default_rng(0)
    cells = pd.DataFrame(random.integers(3000, size=(9000, 3)), columns=["i", "j", "k"]).assign(
        y=2.0
    )
    assert (
        modefold.complete_cells(cells, ["i", "j", "k"], "y", at=cells[:5]).prediction == 2
    ).all()
