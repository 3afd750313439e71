"""Python and the command give the same results, and read each other's files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from conftest import Command
from modefold import MultiTaskClassifier, MultiTaskRegressor, TensorCompleter, compress, decompress
from samples import shops


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_regressions_are_interchangeable(command: Command) -> None:
    X, y = shops()
    X = X.assign(open=X.index % 3 == 0, day=pd.to_datetime(X.index % 2, unit="D"))
    X.assign(sales=y).to_csv("shops.csv", index=False)
    # Task numbers turn into floats at the first merge that leaves a blank.
    ours = MultiTaskRegressor(task="shop", model="mean").fit(X.astype({"shop": float}), y)
    ours.save("ours")
    command("fit", "shops.csv", "--task=shop", "--target=sales", "--model=mean", "-o", "theirs")
    theirs = MultiTaskRegressor.load("theirs")
    assert (theirs.tasks_, theirs.features_) == (ours.tasks_, ours.features_)
    np.testing.assert_allclose(theirs.predict(X), ours.predict(X), atol=1e-9)

    assert command("predict", "ours", "shops.csv", "-o", "out.csv")["warnings"] == []
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, ours.predict(X), atol=1e-5)


def test_classifiers_are_interchangeable(command: Command, data: Path) -> None:
    train, test = data / "landmine/train.csv", data / "landmine/test.csv"
    table, queries = pd.read_csv(train), pd.read_csv(test)
    task, target = table.columns[[0, -1]]
    ours = MultiTaskClassifier(task=task, model="ridge", lam=0.01)
    ours.fit(table.drop(columns=target), table[target].astype(float)).save("ours")
    settings = ["--model=ridge", "--lambda=0.01", "--loss=logistic"]
    command("fit", train, "--task", task, "--target", target, *settings, "-o", "theirs")
    theirs = MultiTaskClassifier.load("theirs")
    assert theirs.classes_.tolist() == [-1, 1]
    np.testing.assert_allclose(
        theirs.predict_proba(queries), ours.predict_proba(queries), atol=1e-9
    )
    accuracy = command("predict", "ours", test, "-o", "out.csv")["score"]["accuracy"]
    assert accuracy == pytest.approx(ours.score(queries, queries[target]))


def test_cars_comes_out_the_same(command: Command, data: Path) -> None:
    cars, mask = data / "video/cars.npy", data / "video/keep10.npy"
    report = command(
        "complete", cars, "--mask", mask, "--penalty=trace", "--lambda=0", "-o", "o.npy"
    )
    ours = TensorCompleter(penalty="trace", lam=0).fit(np.load(cars), mask=np.load(mask))
    assert ours.report_["params"] == report["params"]
    np.testing.assert_array_equal(ours.completed_, np.load("o.npy"), strict=True)


def test_compressed_files_are_the_same(command: Command) -> None:
    array = np.indices((20, 30, 40)).sum(axis=0).astype(np.int16)
    np.save("array.npy", array)
    command("compress", "array.npy", "--error=1e-4", "-o", "packed")
    file = Path("packed").read_bytes()
    assert compress(array, error=1e-4) == file
    np.testing.assert_array_equal(decompress(file), array, strict=True)


def test_a_column_that_was_blank_in_the_fit_may_have_text_later(command, tmp_path):
    train, later, model = (tmp_path / name for name in ("train.csv", "later.csv", "model"))
    train.write_text("x,remark,y\n" + "".join(f"{at},,{2 * at + at % 3}\n" for at in range(30)))
    later.write_text("x,remark,y\n10,late,21\n")
    assert "is blank" in str(command("fit", train, "--target", "y", "-o", model)["warnings"])
    assert command("predict", model, later, "-o", tmp_path / "out.csv")["score"]["rmse"] < 1
