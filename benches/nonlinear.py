"""The default `fit` on tables that are not linear: accuracy, intervals, cost, and public tables
that nobody chose, beside scikit-learn's gradient boosting and ridge regression.
"""

import subprocess
import sys
import warnings
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from harness import Array, Harness, main, names, rmse, save_table
from public_tables import FEW, is_number, tables

# The task columns, the target, and the greatest RMSE.
JOBS = {
    "bikes": ("hr", "cnt", 35.5),
    "houses": ("Neighborhood", "logprice", 0.120),
    "wages": ("idcode", "ln_wage", 0.287),
    "sales": ("city", "logsales", 0.139),
    "sales_ahead": ("city", "logsales", 0.16),
    "flights": ("carrier,dest", "arr_delay", 40.9),
}
TABLES = 60
SEEDS = (291, 292)
# It prints the mean AUC, and its whole process is measured.
MOLECULES = """
import sys, numpy as np, scipy.sparse, sklearn.metrics, modefold
data = np.load("data/nonlinear/tox21.npz")
x, y, train = data["x"], data["y"], data["train"]
x = scipy.sparse.csr_array(x) if sys.argv[1] == "sparse" else x
found = modefold.MultiTaskClassifier().fit(x[train], y[train]).predict_proba(x[~train])
pairs = [(it[~np.isnan(it)], chances[~np.isnan(it), 1]) for it, chances in zip(y[~train].T, found)]
print(np.mean([sklearn.metrics.roc_auc_score(*pair) for pair in pairs]))
"""


def accuracy(harness: Harness) -> None:
    for name, (task, target, most) in JOBS.items():
        folder = f"data/nonlinear/{name}"
        report = harness.run_measured(
            f"fit {folder}/train.csv.gz --task {task} --target {target} -o model"
        )
        score = harness.run(f"predict model {folder}/test.csv.gz --interval 0.9 -o out.csv")[
            "score"
        ]
        weights = [part["weight"] for part in report["params"].get("blend", [])]
        harness.check(
            f"{name}: RMSE", score["rmse"], most=most, note=f"{weights}, {report['cpu']:.1f} CPU s"
        )
        out = pd.read_csv("out.csv")
        least, most = (0.87, 0.93) if name in ("bikes", "wages") else (-np.inf, np.inf)
        harness.check(
            f"{name}: coverage of 90% intervals",
            out[target].between(out.lower, out.upper).mean(),
            least=least,
            most=most,
        )


def molecules(harness: Harness) -> None:
    for form in ("dense", "sparse"):
        words = ["time", "-f", "%M %U %S", sys.executable, "-c", MOLECULES, form]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        kilobytes, *seconds = map(float, done.stderr.split()[-3:])
        harness.check(f"tox21, {form}: mean AUC", float(done.stdout), least=0.812)
        harness.check(f"tox21, {form}: CPU seconds", sum(seconds), most=30)
        harness.check(f"tox21, {form}: peak MB", kilobytes * 1024 / 1e6, most=400)


def growth(harness: Harness) -> None:
    random, runs = np.random.default_rng(0), []
    for rows in (5000, 50_000):
        x, task = random.normal(size=(rows, 10)), random.integers(rows // 50, size=rows)
        y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.cos(task) + 0.3 * random.normal(size=rows)
        save_table("rows.csv", ["task", "y", *names("x", 10)], [task, y, x])
        runs.append(harness.run_measured("fit rows.csv --task task --target y -o model"))
    for measure in ("cpu", "megabytes"):
        note = f"{runs[1][measure]:.1f} against {runs[0][measure]:.1f}"
        harness.check(
            f"10 times the rows: {measure}", runs[1][measure] / runs[0][measure], most=12, note=note
        )


def peers(x: pd.DataFrame, y: Any, test: Array) -> list[Array]:
    def is_usable(column: Any) -> bool:
        return bool(column[~test].nunique() > 1 if is_number(column) else column.nunique() < 255)

    x = x[[name for name, column in x.items() if is_usable(column)]]
    x = x.astype({name: "category" for name, column in x.items() if not is_number(column)})
    boosting = HistGradientBoostingRegressor(
        max_iter=500,
        learning_rate=0.05,
        min_samples_leaf=5,
        early_stopping=True,
        n_iter_no_change=30,
        random_state=0,
    )
    flat = pd.get_dummies(x, dtype=float)
    flat = ((flat - flat.mean()) / flat.std()).fillna(0)
    pairs = ((boosting, x), (RidgeCV(np.logspace(-3, 4, 15)), flat))
    return [peer.fit(rows[~test], y[~test]).predict(rows[test]) for peer, rows in pairs]


def survey(harness: Harness, seed: int) -> None:
    """The target is the last column of measurements, and the task the text with the most labels."""
    warnings.simplefilter("ignore")
    refused, found = [], {}
    for name, whole in islice(tables(seed), TABLES):
        target = [key for key, it in whole.items() if is_number(it) and it.nunique() > FEW][-1]
        table = whole[whole[target].notna()].reset_index(drop=True)
        if len(table) < 150:
            continue
        counts = {
            key: it.nunique() for key, it in table.items() if not is_number(it) and not it.hasnans
        }
        tasks = sorted(
            (key for key in counts if 3 <= counts[key] <= len(table) / 3), key=counts.__getitem__
        )
        test, flags = (
            np.random.default_rng(seed).random(len(table)) < 0.25,
            [f'--task "{task}"' for task in tasks[-1:]],
        )
        table[~test].to_csv("train.csv", index=False)
        table[test].drop(columns=target).to_csv("ask.csv", index=False)
        try:
            lines = (
                f'fit train.csv --target "{target}" {"".join(flags)} -o model',
                "predict model ask.csv -o out.csv",
            )
            seconds = sum(harness.run_measured(line)["cpu"] for line in lines)
        except RuntimeError:
            refused.append(name)
            continue
        truth, ours = (
            table[target][test].to_numpy(float),
            pd.read_csv("out.csv").iloc[:, -1].to_numpy(),
        )
        errors = [
            rmse(it, truth) + 0.02 * truth.std()
            for it in (ours, *peers(table.drop(columns=target), table[target], test))
        ]
        found[name] = (errors[0] / errors[1], errors[0] / min(errors[1:]), seconds)
    far_worse = [name for name, figures in found.items() if figures[1] > 1.25]
    over_boosting, over_better, times = np.array(list(found.values())).T
    harness.check(f"seed {seed}: refused", len(refused), most=0, note=" ".join(refused))
    harness.check(f"seed {seed}: far worse", len(far_worse), most=4, note=" ".join(far_worse))
    for peer, ratios, most in (
        ("boosting's", over_boosting, 0.92),
        ("the better peer's", over_better, 1),
    ):
        harness.check(
            f"seed {seed}: error over {peer}",
            np.exp(np.log(ratios).mean()),
            most=most,
            note=f"{len(found)} tables",
        )
    harness.check(
        f"seed {seed}: median CPU seconds",
        float(np.median(times)),
        most=1.5,
        note=f"most {times.max():.1f}",
    )


if __name__ == "__main__":
    surveys = {f"seed{seed}": partial(survey, seed=seed) for seed in SEEDS}
    main(__doc__, {"accuracy": accuracy, "molecules": molecules, "growth": growth, **surveys})
