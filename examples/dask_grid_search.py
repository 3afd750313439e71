"""Compares multi-task models on a Dask cluster, with scikit-learn's own grid search.

python examples/dask_grid_search.py TABLE.csv TASK TARGET
"""

import argparse
from typing import Any

import joblib
import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import modefold
from dask_cluster import local_client


def search(X: pd.DataFrame, y: "pd.Series[float]", task: str, n_jobs: int = -1) -> Any:
    # Stratifying by task leaves every task some rows to train on.
    folds = list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, X[task]))
    grid = {"model": ["ridge", "l21", "trace"], "lam": [0.01, 0.1]}
    model = modefold.MultiTaskRegressor(task=task)
    return GridSearchCV(model, grid, cv=folds, n_jobs=n_jobs, error_score="raise").fit(X, y)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("table", "task", "target"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.table)
    target = table.pop(arguments.target)
    with local_client(), joblib.parallel_config(backend="dask"):
        found = search(table, target, arguments.task)
    print(found.best_params_, f"R^2 {found.best_score_:.3f}")
