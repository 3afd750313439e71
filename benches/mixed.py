"""Checks `mixed` against lme4's estimates and likelihoods, and its cost as classes grow.

The sections `lme4` and `speed` need `Rscript` with lme4 and jsonlite, on PATH or named by
`RSCRIPT`.
"""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np

from grouped import COLUMNS, folder
from harness import Harness, Report, main, names, save_table

FITS = Path(__file__).resolve().with_name("lme4.R")
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
# What varies, and lme4's call.
FORMULAS = {
    "sleep": ("Days", "lmer(Reaction ~ Days + (Days | Subject), rows)"),
    "radon": ("none", "lmer(y ~ basement + uranium + (1 | county), rows)"),
    "star": ("none", "lmer(math ~ . - sch - tch + (1 | sch) + (1 | tch), rows)"),
    "lectures": ("none", "lmer(y ~ . - s - d + (1 | s) + (1 | d), rows)"),
    "melanoma": (
        "none",
        "glmer(deaths ~ uvb + offset(log(expected)) + (1 | nation) + (1 | region), rows, poisson)",
    ),
}
TIMED_IN_R = """
suppressMessages(library(lme4)); rows <- read.csv(commandArgs(TRUE)[1])
runs <- replicate(3, c(system.time(fit <- {call})[["elapsed"]], logLik(fit)))
cat(min(runs[1, ]), format(runs[2, 1], digits = 12))
"""


def as_in_r(feature: str) -> str:
    spelled = "(Intercept)" if feature == "intercept" else feature.replace("=", "")
    return f"I({spelled})" if "^" in spelled else spelled


def differences(shown: Report, fit: Report) -> list[float]:
    """The greatest in a weight over its error; in an error or a variance, as a share; and in the
    log likelihood.
    """
    shared = {as_in_r(it["feature"]): it for it in shown["shared"]}
    assert shared.keys() == fit["weights"].keys(), (shared.keys(), fit["weights"].keys())
    weights = [
        (it["weight"] - fit["weights"][key]) / fit["errors"][key] for key, it in shared.items()
    ]
    shares = [it["error"] / fit["errors"][key] - 1 for key, it in shared.items()]
    shares.append((shown.get("noise", 1) / fit["noise"]) ** 2 - 1)
    for variance in shown["variances"]:
        ours = np.array(variance["covariance"])
        theirs = np.reshape(fit["variances"][variance["task"][0]], ours.shape)
        shares.extend(((ours - theirs) / np.sqrt(np.outer(*[theirs.diagonal()] * 2))).flat)
    likelihood = shown["log_likelihood"] - fit["log_likelihood"]
    return [float(np.abs(found).max()) for found in (weights, shares, likelihood)]


def lme4(harness: Harness) -> None:
    subprocess.run([RSCRIPT, str(FITS)], check=True)
    for fit in json.loads(Path("lme4.json").read_text()):
        harness.run(f"fit {fit['table']}.csv {fit['flags']} --model mixed -o model")
        shown = harness.run("show model")
        kinds = ("target", "weight", "trials", "likelihood")
        words = fit["flags"].split()
        name = " ".join([fit["table"], *(b for a, b in pairwise(words) if a[2:] in kinds)])
        weight, share, likelihood = differences(shown, fit)
        harness.check(f"{name}: weights, in errors", weight, most=0.05)
        harness.check(f"{name}: errors and variances", share, most=0.03)
        harness.check(f"{name}: log likelihood", likelihood, most=0.02)
        harness.check(f"{name}: BIC", abs(shown["bic"] - fit["bic"]), most=0.04)
        count = fit["parameters"]
        harness.check(f"{name}: parameters", shown["parameters"], least=count, most=count)


def speed(harness: Harness) -> None:
    for name, (varying, call) in FORMULAS.items():
        table = f"{folder(name)}/train.csv"
        script = [RSCRIPT, "-e", TIMED_IN_R.format(call=call), table]
        theirs, likelihood = map(float, subprocess.check_output(script).split())
        line = f"fit {table} {COLUMNS[name]} --model mixed --varying {varying} -o model"
        report = harness.median(line, 3)
        note = f"{report['seconds']:.3f} s against {theirs:.3f} s"
        harness.check(
            f"{name}: times as fast as lme4", theirs / report["seconds"], least=1, note=note
        )
        harness.check(f"{name}: log likelihood", abs(report["log_likelihood"] - likelihood))


def classes(harness: Harness) -> None:
    """2,000 rows of 10 features in 20 tasks, each of which has its own intercepts."""
    runs = []
    for count in (10, 100):
        random = np.random.default_rng(count)
        x, task = random.normal(size=(4000, 10)), random.integers(20, size=4000)
        logits = x @ random.normal(size=(10, count)) / 2 + random.normal(size=(20, count))[task]
        y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        is_known = np.isin(y, y[:2000]) & (np.arange(4000) >= 2000)
        for name, rows in (("train.csv", slice(2000)), ("test.csv", is_known)):
            save_table(name, ["task", "y", *names("x", 10)], [task[rows], y[rows], x[rows]])
        report = harness.run_measured(
            "fit train.csv --task task --target y --loss multinomial -o model"
        )
        found = harness.run("predict model test.csv -o out.csv")["score"]["log_loss"]
        least = (np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(4000), y])[is_known].mean()
        note = f"the true chances give {least:.3f}; {report['status']}"
        harness.check(f"{count} classes: log loss", found, note=note)
        runs.append(report)
    few, many = runs
    note = f"{many['cpu']:.1f} s against {few['cpu']:.1f} s"
    harness.check("100 classes over 10: CPU time", many["cpu"] / few["cpu"], most=15, note=note)
    harness.check("100 classes: CPU seconds", many["cpu"], most=30)
    harness.check("100 classes: peak MB", many["megabytes"], most=1000)


if __name__ == "__main__":
    main(__doc__, {section.__name__: section for section in (lme4, speed, classes)})
