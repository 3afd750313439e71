"""Checks multi-task models on grouped data: accuracy, intervals, speed beside lme4, and growth.

The section `lme4` needs `Rscript` with that package, on PATH or named by `RSCRIPT`.
"""

import os
import subprocess
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import MultiTaskLassoCV
from sklearn.metrics import adjusted_rand_score

from harness import Array, Harness, Report, main, names, save_table

COLUMNS = {
    "sleep": "--task Subject --target Reaction",
    "radon": "--task county --target y",
    "star": "--task sch,tch --target math",
    "lectures": "--task s,d --target y",
    "hsb": "--task school --target mAch",
    "melanoma": "--task nation,region --target deaths --loss poisson --exposure expected",
    "juice": "--task store,brand --target units --loss poisson",
    "contraception": "--task district --target use --loss logistic",
    "aggression": "--task id,item --target resp --loss multinomial",
    "genes": "--target y0,y1,y2,y3,y4,y5",
    "school": "--task school --target score",
    "lenk": "--task person --target rating",
}
# Its test RMSE, with the formulas of the reference fixtures.
LME4 = {"sleep": 49.18, "radon": 0.7793, "star": 34.34, "lectures": 1.2023}
LECTURES_IN_R = """
suppressMessages(library(lme4)); rows <- read.csv(commandArgs(TRUE)[1])
took <- system.time(lmer(y ~ studage + lectage + service + dept + (1 | s) + (1 | d), rows))
cat(took[["elapsed"]])
"""


def folder(name: str) -> str:
    return f"data/{name}" if name in ("school", "lenk") else f"data/grouped/{name}"


def fit(harness: Harness, name: str, flags: str = "") -> Report:
    return harness.run_measured(f"fit {folder(name)}/train.csv {COLUMNS[name]} {flags} -o model")


def score(harness: Harness, name: str, flags: str = "") -> Report:
    line = f"predict model {folder(name)}/test.csv {flags} -o out.csv"
    return dict(harness.run(line)["score"])


def chosen(report: Report) -> str:
    params = report["params"]
    form = ", intercepts only" if params.get("varying") == [] else ""
    return f"{params['model']}{form}, {report['wall']:.1f} s"


def regressions(harness: Harness) -> None:
    for name, theirs in LME4.items():
        report, found = fit(harness, name), score(harness, name, "--interval 0.9")
        note = f"{found['rmse']:.4f}; {chosen(report)}"
        harness.check(f"{name}: RMSE over lme4's", found["rmse"] / theirs, most=1.005, note=note)
        out = pd.read_csv("out.csv")
        covered = out[COLUMNS[name].split()[-1]].between(out.lower, out.upper).mean()
        least, most = (0.87, 0.93) if name in ("star", "lectures") else (-np.inf, np.inf)
        harness.check(f"{name}: coverage of 90% intervals", covered, least=least, most=most)
    for name, metric, most in (("school", "rmse", 9.96), ("lenk", "mse", 3.95)):
        note = chosen(fit(harness, name))
        harness.check(f"{name}: {metric}", score(harness, name)[metric], most=most, note=note)


def losses(harness: Harness) -> None:
    for name, metric, most in (
        ("juice", "rmse", 171),
        ("melanoma", "rmse", 7.1),
        ("contraception", "log_loss", 0.626),
        ("aggression", "log_loss", 0.74),
    ):
        note = chosen(fit(harness, name))
        harness.check(f"{name}: {metric}", score(harness, name)[metric], most=most, note=note)
        if metric == "rmse":
            harness.check(f"{name}: least count", pd.read_csv("out.csv").prediction.min(), least=0)


def lme4(harness: Harness) -> None:
    script = [os.environ.get("RSCRIPT", "Rscript"), "-e", LECTURES_IN_R]
    script.append(f"{folder('lectures')}/train.csv")
    theirs = min(float(subprocess.check_output(script)) for _ in range(3))
    named = min(fit(harness, "lectures", "--model mixed --varying none")["wall"] for _ in range(3))
    note = f"{named:.2f} s against {theirs:.2f} s"
    harness.check("lectures, mixed: times as fast as lme4", theirs / named, least=2, note=note)
    report = fit(harness, "lectures")
    harness.check("lectures, auto: time over lme4's", report["wall"] / theirs, most=3)
    harness.check("lectures, auto: peak MB", report["megabytes"], most=500)


def new_schools(harness: Harness) -> None:
    test = pd.read_csv(f"{folder('hsb')}/test.csv")
    turn = test.groupby("school").cumcount()
    for model in ("auto", "mean"):
        note = chosen(fit(harness, "hsb", f"--model {model}"))
        for rows in (1, 2, 5):
            test[turn < rows].to_csv("first.csv", index=False)
            test[turn >= rows].to_csv("rest.csv", index=False)
            harness.run("adapt model first.csv -o grown")
            found = harness.run("predict grown rest.csv -o out.csv")["score"]["rmse"]
            harness.check(f"hsb, {model}, adapted on {rows}: RMSE", found, most=6.12, note=note)


def genes(harness: Harness) -> None:
    train = pd.read_csv(f"{folder('genes')}/train.csv").to_numpy()
    start = time.perf_counter()
    MultiTaskLassoCV().fit(train[:, 6:], train[:, :6])
    theirs, report = time.perf_counter() - start, fit(harness, "genes")
    harness.check("genes: RMSE", score(harness, "genes")["rmse"], most=0.73, note=chosen(report))
    harness.check("genes: time over MultiTaskLassoCV's", report["wall"] / theirs, most=2)


def save_study(random: np.random.Generator, weights: Array, rows: int, noise: float) -> None:
    task = np.repeat(np.arange(len(weights)), rows)
    x = random.standard_normal((len(task), weights.shape[1]))
    y = (x * weights[task]).sum(axis=1) + noise * random.standard_normal(len(task))
    save_table("study.csv", ["task", "y", *names("x", x.shape[1])], [task, y, x])


def clusters(harness: Harness) -> None:
    """600 tasks of 8 rows and 20 features, in three groups that each span two directions."""
    for seed in range(3):
        random = np.random.default_rng(seed)
        groups, directions = np.arange(600) % 3, random.standard_normal((3, 2, 20)) / np.sqrt(20)
        truth = np.einsum("tk,tkf->tf", random.standard_normal((600, 2)), directions[groups])
        save_study(random, truth, 8, 0.2)
        report = harness.run("fit study.csv --task task --target y --model clustered -o model")
        tasks, name = harness.run("show model")["tasks"], f"planted, seed {seed}"
        error = ((np.array([task["weights"] for task in tasks]) - truth) ** 2).sum(axis=1).mean()
        agreement = adjusted_rand_score(groups, [task["cluster"] for task in tasks])
        note = f"{report['seconds']:.1f} s"
        harness.check(f"{name}: clusters", report["params"]["clusters"], least=3, most=3, note=note)
        harness.check(f"{name}: squared weight error", error, most=0.05)
        harness.check(f"{name}: adjusted Rand index", agreement, least=0.88)


def growth(harness: Harness) -> None:
    random, seconds = np.random.default_rng(0), []
    for width in (100, 1000):
        weights = np.zeros((20, width))
        weights[:, :10] = random.standard_normal(10) + 0.5 * random.standard_normal((20, 10))
        save_study(random, weights, 30, 1)
        seconds.append(harness.run("fit study.csv --task task --target y -o model")["seconds"])
    note = f"{seconds[1]:.1f} s against {seconds[0]:.1f} s"
    harness.check("1,000 features over 100: time", seconds[1] / seconds[0], most=12, note=note)

    one = pd.read_csv(f"{folder('lectures')}/train.csv")
    # Each copy's students rate the lecturers of two copies, so that the copies stay crossed.
    shifts = random.integers(2, size=(10, len(one)))
    copies = [
        one.assign(s=one.s + 10_000 * copy, d=one.d + 10_000 * ((copy + shift) % 10))
        for copy, shift in enumerate(shifts)
    ]
    pd.concat(copies).to_csv("ten.csv", index=False)
    for flags in ("--model mixed --varying none", "--model auto"):
        small = fit(harness, "lectures", flags)["wall"]
        large = harness.run_measured(f"fit ten.csv {COLUMNS['lectures']} {flags} -o model")["wall"]
        note = f"{large:.1f} s against {small:.1f} s"
        harness.check(f"10 times lectures, {flags}: time", large / small, most=15, note=note)


if __name__ == "__main__":
    sections = (regressions, losses, lme4, new_schools, genes, clusters, growth)
    main(__doc__, {section.__name__: section for section in sections})
