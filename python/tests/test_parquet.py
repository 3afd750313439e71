"""Parquet in the command."""

import resource
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.usefixtures("here")


def readings():
    random, wave = np.random.default_rng(0), np.sin(np.arange(120) / 5)
    gaps = lambda: random.random(120) < 0.1  # noqa: E731
    return pa.table(
        {
            "time": pd.date_range("2024-03-29", periods=120, freq="h", tz="Europe/Berlin"),
            "level": pa.array(wave.round(3), mask=gaps()),
            "price": pa.array([Decimal(f"{5 + 2 * it:.4f}") for it in wave], mask=gaps()),
            "state": pa.array(np.where(wave > 0, "high", "low"), mask=gaps()).dictionary_encode(),
        }
    )


WRITERS = {
    "snappy": lambda table: pq.write_table(table, "in.parquet", row_group_size=50),
    "zstd": lambda table: pq.write_table(
        table, "in.parquet", compression="zstd", data_page_version="2.0"
    ),
    "gzip, as Spark": lambda table: pq.write_table(
        table,
        "in.parquet",
        compression="gzip",
        use_deprecated_int96_timestamps=True,
        store_decimal_as_integer=True,
    ),
    "polars": lambda table: pl.from_arrow(table).write_parquet("in.parquet", row_group_size=50),
}


@pytest.mark.parametrize("flags", [[], ["--every", "1h"]])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_fills_are_those_of_the_csv(command, writer, flags):
    table = readings().take(np.delete(np.arange(120), 40))
    WRITERS[writer](table)
    table.to_pandas().to_csv("in.csv", index=False)
    command("complete", "in.csv", "-o", "out.csv", *flags)
    command("complete", "in.parquet", "-o", "out.parquet", *flags)
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.parquet"))
    assert pl.read_parquet("out.parquet").schema == pl.read_parquet("in.parquet").schema
    filled, expected = pq.read_table("out.parquet").to_pandas(), pd.read_csv("out.csv")
    assert (pd.to_datetime(filled.time, utc=True) == pd.to_datetime(expected.time, utc=True)).all()
    assert filled.state.tolist() == expected.state.tolist()
    assert np.allclose(
        filled[["level", "price"]].astype(float), expected[["level", "price"]], atol=1e-4
    )


def test_a_nested_column_and_an_empty_row_come_back(command, refusal):
    table = readings().take([*range(50), None, *range(51, 120)])
    table = table.add_column(1, "tags", pa.array([{"a": [row], "b": "x"} for row in range(120)]))
    pq.write_table(table, "in.parquet", row_group_size=50)
    command("complete", "in.parquet", "-o", "out.parquet")
    filled = pq.read_table("out.parquet")
    assert filled.select(["time", "tags"]).equals(table.select(["time", "tags"]))
    assert filled.schema.names == table.schema.names
    assert filled["level"].null_count == 1
    assert '"tags" is nested' in refusal("complete", "in.parquet", "-o", "out.csv")


def test_predictions_join_the_given_columns(command):
    x = np.arange(40)
    table = pa.table(
        {"site": pa.array(x % 2, pa.uint8()), "x": x / 3, "y": x / 2, "=z": ["=1"] * 40}
    )
    pq.write_table(table, "in.parquet")
    command("fit", "in.parquet", "--task", "site", "--target", "y", "-o", "model")
    assert not command("predict", "model", "in.parquet", "-o", "out.parquet")["warnings"]
    predicted = pq.read_table("out.parquet")
    assert predicted.drop_columns("prediction").equals(table)
    assert np.allclose(predicted["prediction"], x / 2, atol=0.1)


def test_a_csv_becomes_parquet(command, here):
    rows = [f"0{row % 2};{row};{row},5;{row < 9};=a" for row in range(20)]
    rows[3] = "01;3;;True;=a"
    (here / "in.csv").write_text("Title\n\ncode;n;x;is;note\n" + "\n".join(rows))
    command("complete", "in.csv", "-o", "out.parquet")
    row = pq.read_table("out.parquet").to_pylist()[3]
    assert row == {"code": "01", "n": 3, "x": pytest.approx(3.5, abs=0.2), "is": True, "note": "=a"}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def test_damage_is_an_error(refusal, here):
    pq.write_table(readings(), "in.parquet", compression="none")
    whole, random = (here / "in.parquet").read_bytes(), np.random.default_rng(0)
    for cut in (b"", whole[:500], whole[500:]):
        (here / "bad.parquet").write_bytes(cut)
        assert "cannot read" in refusal("complete", "bad.parquet", "-o", "out.parquet")
    for _ in range(150):
        changed = np.frombuffer(whole, np.uint8).copy()
        changed[random.integers(len(whole), size=4)] = random.integers(256, size=4)
        (here / "bad.parquet").write_bytes(changed)
        # The column is absent, so a file that can be read fails too.
        words = ["fit", "bad.parquet", "--target", "absent", "-o", "model"]
        refusal(*words, preexec_fn=capped, timeout=20)


@pytest.mark.parametrize("kind", ["cells", "text"])
def test_a_file_that_unpacks_past_the_limit_is_refused(refusal, kind):
    if kind == "cells":
        table = pa.table({name: pa.nulls(30_000_000) for name in "abcdefg"})
    else:
        table = pa.table(
            {"a": pa.DictionaryArray.from_arrays(np.zeros(9000, "i4"), ["x" * 500_000])}
        )
    pq.write_table(table, "in.parquet", compression="zstd", write_statistics=False)
    message = refusal("complete", "in.parquet", "-o", "out.parquet", preexec_fn=capped, timeout=20)
    assert "limit" in message


def test_an_added_column_leaves_the_given_types_and_the_index(command):
    x = np.arange(40)
    frame = pd.DataFrame(
        {
            "site": pd.Categorical(np.where(x % 2, "a", "b")),
            "y": x / 2,
            "x": x / 3,
            "took": pd.to_timedelta(x, "D"),
            "when": pd.date_range("2024-03-29", periods=40, freq="h", tz="Europe/Berlin"),
        },
        pd.Index(3 * x + x % 2, name="number"),
    )
    frame.to_parquet("in.parquet")
    command("fit", "in.parquet", "--task", "site", "--target", "y", "--features", "x", "-o", "m")
    command("predict", "m", "in.parquet", "-o", "out.parquet")
    for read in (pd.read_parquet, lambda path: pl.read_parquet(path).to_pandas()):
        predicted = read("out.parquet")
        assert np.allclose(predicted.pop("prediction"), x / 2, atol=0.1)
        pd.testing.assert_frame_equal(predicted, read("in.parquet"))


def test_a_table_of_cells_keeps_its_decimals(command):
    values = [Decimal("1234567890123456.789") + row for row in range(11)]
    cells = {"site": np.arange(11) // 4, "year": np.arange(11) % 4, "v": values}
    pq.write_table(pa.table(cells), "in.parquet")
    command("complete", "in.parquet", "--index", "site,year", "--value", "v", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["v"].to_pylist()[:11] == values


@pytest.mark.parametrize(
    "cells", [["-10000000000000000001", "-2"], ["1000000000000000001", "1.5"], ["+491701", "7"]]
)
def test_numbers_that_no_type_holds_stay_text(command, here, cells):
    rows = [f"{cells[row % 2]},{row if row != 4 else ''},{2 * row}" for row in range(20)]
    (here / "in.csv").write_text("code,x,y\n" + "\n".join(rows))
    command("complete", "in.csv", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["code"].to_pylist() == cells * 10


def test_a_lone_column_is_filled(command):
    wave = np.sin(np.arange(60) / 6)
    pq.write_table(pa.table({"x": pa.array(wave, mask=np.arange(60) == 20)}), "in.parquet")
    command("complete", "in.parquet", "-o", "out.parquet")
    assert np.allclose(pq.read_table("out.parquet")["x"], wave, atol=0.02)


def test_a_codec_that_is_not_built_in_is_named(refusal):
    pq.write_table(readings(), "in.parquet", compression="brotli")
    assert "snappy" in refusal("complete", "in.parquet", "-o", "out.csv")
