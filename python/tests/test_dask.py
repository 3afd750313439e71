"""The recipes in examples/, on two worker processes."""

from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.model_selection import StratifiedKFold, cross_val_score

import dask_completion
import dask_grid_search
from dask_cluster import assign_devices, local_client
from modefold import MultiTaskRegressor, TensorCompleter
from samples import EXACT, low_rank, may_reach_the_cap, relative_error, shops


@pytest.fixture(scope="module")
def client() -> Iterator[Client]:
    with local_client(["cpu", "cpu"]) as client:
        yield client


def tasks_run(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture(params=["shops", "lenk"])
def table(request: pytest.FixtureRequest) -> tuple[pd.DataFrame, "pd.Series[float]", str]:
    if request.param == "shops":
        return *shops(), "shop"
    folder: Path = request.getfixturevalue("data")
    ratings = pd.read_csv(folder / "lenk/train.csv")
    return ratings.drop(columns="rating"), ratings.rating, "person"


def test_scores_are_the_same_as_at_home(
    client: Client, table: tuple[pd.DataFrame, "pd.Series[float]", str]
) -> None:
    X, y, task = table
    folds = list(StratifiedKFold(4).split(X, X[task]))
    model = MultiTaskRegressor(task=task, model="mean")
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        far_search = dask_grid_search.search(X, y, task)
        far_scores = cross_val_score(model, X, y, cv=folds, n_jobs=-1, error_score="raise")
    assert tasks_run(client) > before

    near_search = dask_grid_search.search(X, y, task, n_jobs=1)
    assert far_search.best_params_ == near_search.best_params_
    far, near = (search.cv_results_["mean_test_score"] for search in (far_search, near_search))
    np.testing.assert_allclose(far, near, rtol=1e-9, equal_nan=False)
    np.testing.assert_allclose(far_scores, cross_val_score(model, X, y, cv=folds), rtol=1e-9)
    assert far_scores.mean() > 0.3


@may_reach_the_cap
def test_chunks_are_completed_on_the_workers(client: Client, tmp_path: Path) -> None:
    truth, holed = low_rank((62, 12, 10))
    np.save(tmp_path / "holed.npy", holed)
    chunked = dask_completion.open_in_chunks(str(tmp_path / "holed.npy"), 20)
    filled = dask_completion.complete_in_chunks(chunked, overlap=4)
    before = tasks_run(client)
    assert (filled.shape, filled.dtype) == (holed.shape, np.float64)
    assert relative_error(filled.compute(), truth) < 0.02
    assert tasks_run(client) >= before + 3


def test_each_worker_takes_its_own_device(client: Client, gpu: str) -> None:
    _, holed = low_rank((6, 5, 4))
    assign_devices(client, ["cpu", gpu])
    try:
        fits = [
            client.submit(TensorCompleter(**EXACT).fit, holed, workers=[worker], pure=False)
            for worker in client.nthreads()
        ]
        assert sorted(fit.result().report_["device"]["kind"] for fit in fits) == ["cpu", "gpu"]
    finally:
        assign_devices(client, ["cpu", "cpu"])
