from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modefold

SPIKES = {(300, "air"): 9, (301, "soil"): -3, (900, "sun"): 700, (1500, "air"): -8}


@pytest.fixture(scope="module")
def station():
    """Eighty days by the hour, with dark nights, a dry month and a sensor that was moved."""
    random, hours = np.random.default_rng(0), np.arange(1920)
    weather = 20 * pd.Series(random.normal(size=2120)).ewm(alpha=0.02).mean().to_numpy()[200:]
    day = np.sin(hours * np.pi / 12)
    rain = random.exponential(2, 1920) * (random.random(1920) < 0.06) * (hours // 720 != 1)
    columns = {
        "air": 15 + weather + 4 * day + random.normal(0, 0.3, 1920),
        "soil": 12 + weather / 2 + 3 * (hours > 1000) + random.normal(0, 0.1, 1920),
        "sun": np.maximum(day, 0).round(6) * random.normal(600, 30, 1920),
        "rain": rain,
    }
    times = pd.date_range("2024-05-01", periods=1920, freq="h", name="time")
    return pd.DataFrame(columns, times).round(2)


@pytest.fixture(scope="module")
def faulty(station):
    table = station.copy()
    for (row, name), size in SPIKES.items():
        table.loc[table.index[row], name] += size
    table.iloc[600:630, 0] = table.iloc[600, 0]
    table.iloc[1200:1340, 2] = 0
    table.iloc[50:55, 1] = np.nan
    return table


def test_nights_a_dry_month_and_a_change_of_level_are_no_faults(station):
    fitted = modefold.TensorCompleter(repair=True).fit(station)
    assert fitted.repairs_.empty, fitted.repairs_
    assert fitted.completed_.equals(station)


def test_spikes_and_stuck_runs_are_replaced(station, faulty):
    fitted = modefold.TensorCompleter(repair=True).fit(faulty)
    repairs = fitted.repairs_
    spikes = repairs[repairs.fault == "spike"]
    assert set(zip(station.index.get_indexer(spikes.index), spikes.column, strict=True)) == set(
        SPIKES
    )
    assert ((repairs.fault == "stuck") & (repairs.column == "air")).sum() == 29
    errors = (fitted.completed_ - station).abs().max()
    assert (errors < pd.Series({"air": 3, "soil": 0.6, "sun": 200, "rain": 1e-9})).all(), errors


def test_the_command_changes_only_what_it_lists(faulty, here, command):
    faulty.to_csv("in.csv", float_format="%.3f")
    flags = ["--repair", "--outliers", "list.csv", "--report", "page.html"]
    report = command("complete", "in.csv", "-o", "out.csv", *flags)
    listed = pd.read_csv("list.csv")
    assert listed.fault.value_counts().to_dict() == report["table"]["repaired"]
    assert report["table"]["filled"] == 5
    before, after = (pd.read_csv(name, dtype=str) for name in ("in.csv", "out.csv"))
    rows, columns = np.nonzero((before != after) & before.notna())
    assert (rows + 1).tolist() == listed.row.tolist()
    assert before.columns[columns].tolist() == listed.column.tolist()
    assert before.time[rows].tolist() == listed.time.tolist()
    assert 'class="replaced" d="M' in Path("page.html").read_text("utf-8")


def test_a_slip_among_independent_rows_is_blamed_on_its_own_cell():
    random = np.random.default_rng(0)
    size = random.normal(size=(400, 1))
    table = pd.DataFrame(size + 0.1 * random.normal(size=(400, 4)), columns=list("abcd"))
    table.loc[7, "c"] += 2
    repairs = modefold.TensorCompleter(repair=True).fit(table).repairs_
    assert list(repairs.column.items()) == [(7, "c")]


def test_a_column_that_is_nearly_always_dry_is_not_stuck(station):
    table = station[:480].assign(rain=0.0)
    table.iloc[200:224, 3] = np.random.default_rng(0).uniform(1, 4, 24).round(2)
    assert "stuck" not in set(modefold.TensorCompleter(repair=True).fit(table).repairs_.fault)


def test_a_far_value_that_many_rows_share_is_no_spike():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 3)).round(2), columns=list("abc"))
    table.loc[random.choice(500, 25, replace=False), "b"] = 9.6
    assert modefold.TensorCompleter(repair=True).fit(table).repairs_.empty


def test_repair_needs_a_table(here, refusal):
    np.save("in.npy", np.ones((4, 4)))
    assert "--repair does not apply" in refusal("complete", "in.npy", "-o", "out.npy", "--repair")
    with pytest.raises(ValueError, match="unless a table"):
        modefold.complete(np.ones((4, 4)), repair=True)
