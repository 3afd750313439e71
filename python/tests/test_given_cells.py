"""Every given cell, name and type comes back exactly, in any container."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modefold

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = 60


def any_table(seed):
    """Some columns of random types, most with gaps."""
    random = np.random.default_rng(seed)
    base = random.normal(size=ROWS)
    noisy = lambda: base + 0.3 * random.normal(size=ROWS)  # noqa: E731
    words = lambda *labels: np.where(noisy() > 0, *labels).tolist()  # noqa: E731
    hours = [dt.datetime(2024, 3, 30) + dt.timedelta(hours=row) for row in range(ROWS)]
    kinds = {
        "single": (noisy(), pa.float32()),
        "small": ((20 * noisy()).astype(int), pa.int8()),
        "count": ((1000 + 200 * noisy()).astype(int), pa.uint16()),
        "long id": ((10**18 + random.permutation(ROWS)).tolist(), pa.int64()),
        "huge": ([2**63 + 7 * row for row in range(ROWS)], pa.uint64()),
        "@flag": (noisy() > 0, pa.bool_()),
        "word": (words(" +ve", 'Zoë, "x"'), pa.string()),
        "postcode": (words("01067", "80331"), pa.large_string()),
        "level": (words("low", "high"), pa.dictionary(pa.int32(), pa.string())),
        "price": ([Decimal(f"{10 + 3 * value:.2f}") for value in noisy()], pa.decimal128(9, 2)),
    }
    times = [
        pa.array(hours, pa.timestamp("ms", "Europe/Berlin")),
        pa.array(hours, pa.timestamp("ns")),
        pa.array([dt.date(1650, 1, 1) + dt.timedelta(row) for row in range(ROWS)]),
    ]
    columns = {"when": times[seed % 4]} if seed % 4 < 3 else {}
    for name in ["double", *random.choice(list(kinds), 6, replace=False)]:
        values, kind = kinds.get(name, (noisy(), pa.float64()))
        gaps = random.random(ROWS) < (0.15 if name == "double" else random.choice([0, 0.1, 0.1]))
        plain = kind.value_type if pa.types.is_dictionary(kind) else kind
        columns[str(name)] = pa.array(values, plain, mask=gaps).cast(kind)
    return pa.table(columns)


def assert_kept(given, filled):
    assert filled.schema.names == given.schema.names
    assert filled.schema.types == given.schema.types
    for name in given.column_names:
        pairs = zip(given[name].to_pylist(), filled[name].to_pylist(), strict=True)
        assert all(old is None or old == new for old, new in pairs), name
    assert filled["double"].null_count == 0


def on_numpy(table):
    nullable = {
        pa.int8(): "Int8",
        pa.int64(): "Int64",
        pa.uint64(): "UInt64",
        pa.bool_(): "boolean",
    }
    return table.to_pandas(
        types_mapper=lambda kind: (
            (kind in nullable and pd.api.types.pandas_dtype(nullable[kind])) or None
        )
    )


CONTAINERS = {
    "pyarrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas on NumPy": on_numpy,
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_frame_keeps_its_cells(container, seed):
    given = CONTAINERS[container](any_table(seed))
    filled = modefold.complete(given, effort="low")
    assert type(filled) is type(given)
    assert list(getattr(filled, "dtypes", [])) == list(getattr(given, "dtypes", []))
    assert_kept(pa.table(given), pa.table(filled))


@pytest.mark.parametrize("seed", range(8))
def test_a_file_keeps_its_cells(command, here, seed):
    pq.write_table(any_table(seed), "in.parquet", row_group_size=25)
    command("complete", "in.parquet", "-o", "out.parquet", "--effort", "low")
    assert_kept(pq.read_table("in.parquet"), pq.read_table("out.parquet"))

    pl.from_arrow(any_table(seed)).write_csv("in.csv")
    command("complete", "in.csv", "-o", "out.csv", "--effort", "low", "--verbatim")
    assert_kept(
        *(pl.read_csv(name, infer_schema=False).to_arrow() for name in ("in.csv", "out.csv"))
    )


@pytest.mark.parametrize("container", CONTAINERS)
def test_added_rows_leave_the_given_ones_alone(container):
    table = any_table(0).append_column("lists", pa.array([[row] for row in range(ROWS)]))
    table = table.drop_columns(["lists"] * (container == "pandas on NumPy"))
    given = CONTAINERS[container](table.take(np.delete(np.arange(ROWS), 30)))
    filled = pa.table(modefold.complete(given, every="1h", effort="low"))
    assert filled["when"].to_pylist() == table["when"].to_pylist()
    assert_kept(pa.table(given), pa.concat_tables([filled[:30], filled[31:]]))


@pytest.mark.parametrize("settings", [{}, {"penalty": "gaussian"}])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_numbers_keeps_its_integers(library, settings):
    values = np.random.default_rng(0).normal(size=300)
    holed = np.where(np.arange(300) % 10, values, np.nan)
    given = library({"id": np.arange(300) + 10**18 + 1, "a": holed, "b": values.astype("f4")})
    filled = modefold.complete(given, **settings)
    assert type(filled) is type(given)
    assert (
        pa.table(filled).drop_columns("a").to_pydict()
        == pa.table(given).drop_columns("a").to_pydict()
    )
    assert pa.table(filled).schema.types == pa.table(given).schema.types
    assert np.abs(np.asarray(filled["a"]) - values).max() < 0.5


def test_types_of_polars_alone_come_back():
    given = pl.from_arrow(any_table(3)).with_columns(
        grade=pl.Series(["b", None, "a"] * 20, dtype=pl.Enum(["b", "a", "c"])),
        span=pl.Series([dt.timedelta(row % 7) for row in range(ROWS)]),
    )
    filled = modefold.complete(given, effort="low")
    assert filled.schema == given.schema
    assert filled["grade"].null_count() == 0
    assert filled["span"].equals(given["span"])


def test_arrow_columns_are_read_as_their_twins():
    table = pa.table({
        "day": pa.array([dt.date(2024, 1, 1 + row % 3) for row in range(ROWS)]),
        "postcode": pa.array(["10115", "80331"] * 30, pa.large_string()),
        "level": pa.array(["a", "b", "b", "b"] * 15).dictionary_encode(),
        "x": np.arange(ROWS) / 7,
    })  # fmt: skip
    frames = [table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    models = [modefold.MultiTaskRegressor(model="ridge").fit(X, np.arange(ROWS)) for X in frames]
    assert models[0].features_ == models[1].features_
    assert "postcode=80331" in models[1].features_


DAILY = pd.date_range("2024-10-20 02:30", periods=14).tz_localize("Europe/Berlin", ambiguous=True)
HOURLY = pd.date_range("2024-03-30 22:00", periods=14, freq="h", tz="Europe/Berlin")
OFFSETS = [dt.datetime.fromisoformat(time.isoformat()) for time in HOURLY]


@pytest.mark.parametrize(
    ("times", "every"),
    [
        (DAILY, "1d"),
        (pd.date_range("1600-01-01", periods=14, unit="s"), "1d"),
        (pd.Index(OFFSETS, object), "1h"),
    ],
    ids=["ambiguous", "early", "mixed offsets"],
)
def test_a_row_is_added_at_an_awkward_time(times, every):
    whole = pd.DataFrame({"when": times, "level": np.arange(14.0)})
    filled = modefold.complete(whole.drop(7).reset_index(drop=True), time="when", every=every)
    assert filled.when.dtype == whole.when.dtype
    assert list(map(str, filled.when)) == list(map(str, whole.when))
    assert filled.level[7] == pytest.approx(7, abs=0.5)


def panel():
    rows = [
        (site, year, 10.0 * at + year, f"{site}{year}")
        for at, site in enumerate("abcd")
        for year in range(5)
    ]
    table = pd.DataFrame(rows, columns=["site", "year", "gdp", "note"]).drop(7)
    return pd.concat([table, table[:1].assign(gdp=0.5, note="again")], ignore_index=True)


@pytest.mark.parametrize("front", ["csv", "parquet", "pandas", "polars"])
def test_a_table_of_cells_keeps_other_columns_and_repeats(command, here, front):
    if front in ("csv", "parquet"):
        getattr(panel(), f"to_{front}")(f"in.{front}", index=False)
        report = command(
            "complete",
            f"in.{front}",
            "--index",
            "site,year",
            "--value",
            "gdp",
            "-o",
            f"out.{front}",
        )
        assert any("repeats a cell" in warning for warning in report["warnings"])
        filled = getattr(pd, f"read_{front}")(f"out.{front}")
    else:
        given = panel() if front == "pandas" else pl.from_pandas(panel())
        with pytest.warns(UserWarning, match="repeat a cell"):
            filled = pa.table(modefold.complete_cells(given, ["site", "year"], "gdp")).to_pandas()
    assert list(filled) == ["site", "year", "gdp", "filled", "note"]
    given = panel().sort_values(["site", "year"], kind="stable")
    assert filled[~filled.filled].drop(columns="filled").values.tolist() == given.values.tolist()
    assert filled[filled.filled].gdp.tolist() == pytest.approx([12], abs=1)


def test_long_integers_in_a_table_of_cells_stay_exact():
    cells = panel()[:-1].assign(gdp=lambda table: 10**18 + 1 + table.gdp.astype(int))
    filled = modefold.complete_cells(cells, ["site", "year"], "gdp")
    assert filled.gdp[~filled.filled].tolist() == cells.gdp.tolist()
    assert abs(int(filled.gdp[7]) - (10**18 + 13)) <= 1


@pytest.mark.parametrize("settings", [{"nonnegative": True}, {"factors": True}])
def test_long_integers_are_not_shifted_under_factors(settings):
    truth = np.outer(np.arange(1, 9), np.arange(1, 7)) * 10**17 + 1
    observed = np.arange(48).reshape(8, 6) % 7 > 0
    filled = modefold.complete(truth, mask=observed, rank=1, **settings)
    assert (filled[observed] == truth[observed]).all()
    assert np.allclose(filled, truth, rtol=1e-3)


def test_a_code_beside_a_reading_of_its_cell_is_filled(command, here):
    rows = [(site, year, 1 + site + year / 10) for site in range(6) for year in range(8)]
    cells = pd.DataFrame([*rows, (0, 0, -9999)], columns=["site", "year", "v"])
    cells.to_csv("in.csv", index=False)
    command("complete", "in.csv", "--index", "site,year", "--value", "v", "-o", "out.csv")
    for filled in (pd.read_csv("out.csv"), modefold.complete_cells(cells, ["site", "year"], "v")):
        assert filled.filled[:2].tolist() == [False, True]
        assert np.allclose(filled.v[:2], 1)


def test_unusual_columns_come_back():
    x = np.arange(30.0)
    gappy = np.where(x == 7, np.nan, x)
    frame = pd.DataFrame(
        {"x": 2 * x, "sparse": pd.arrays.SparseArray(gappy), "lists": [[it] for it in x]}
    )
    filled = modefold.complete(frame)
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.lists.equals(frame.lists)
    assert abs(filled["sparse"][7] - 7) < 0.5

    fields = [pa.field("x", pa.float64(), False, {"unit": "m"}), ("y", "double"), ("b", "binary")]
    table = pa.table([2 * x, pa.array(x, mask=x == 7), [b"\xff"] * 30], schema=pa.schema(fields))
    assert modefold.complete(table).schema.equals(table.schema, check_metadata=True)
    with pytest.raises(ValueError, match="'wide'"):
        modefold.complete(pl.DataFrame({"y": gappy, "wide": pl.Series(range(30), dtype=pl.Int128)}))


def test_an_added_row_keeps_narrow_types():
    steps = np.delete(np.arange(40), 9)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "D")
    frame = pd.DataFrame({"n": steps.astype(np.int8), "x": np.sin(steps / 5)}, days)
    filled = modefold.complete(frame, every="1d")
    assert len(filled) == 40
    assert filled.dtypes.equals(frame.dtypes)
