"""Checks what a fill needs to be published: curved relations, multiple imputation, repair, a saved
model, and expected errors that hold in long gaps.

The section `surveys` needs the Python package.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from harness import Array, Harness, main, rmse

SEED = int(os.environ.get("MODEFOLD_SEED", "0"))
# The greatest RMSE of each flux.
FLUXES = {"NEE": 3.28, "LE": 32.7, "H": 36.3}
# The greatest RMSE of the numbers, in deviations, and the greatest share of labels wrong.
MIXED = {"nhefs": (0.662, 0.26), "credit": (0.785, 0.24), "diamonds": (0.26, 0.54)}
CODES = ["death", "education", "exercise", "hayfever", "headache"]
SURVEYS = int(os.environ.get("SURVEYS", "500"))


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0)


def flux(harness: Harness) -> None:
    errors, covered, seconds = [], [], 0.0
    for draw in range(3):
        stem = f"data/sensors/flux{draw}"
        truth = read(f"{stem}_truth.csv.gz")[list(FLUXES)]
        seconds += harness.run_measured(f"complete {stem}_gaps.csv.gz -o out.csv")["cpu"] / 3
        errors.append((read("out.csv").reindex_like(truth) - truth).pow(2).mean() ** 0.5)
        harness.run(f"complete {stem}_gaps.csv.gz -o out.csv --interval 0.9")
        lower, upper = (read(f"out.{end}.csv").reindex_like(truth) for end in ("lower", "upper"))
        covered.append(((lower <= truth) & (truth <= upper)).sum() / truth.count())
    for name, most in FLUXES.items():
        error, shares = pd.DataFrame(errors)[name].mean(), pd.DataFrame(covered)[name]
        harness.check(f"flux: RMSE of {name}", error, most=most, note=f"{seconds:.1f} CPU s")
        note = str(shares.round(2).tolist())
        harness.check(f"flux: {name} covered", shares.mean(), least=0.85, most=0.95, note=note)


def forest_seconds(table: pd.DataFrame) -> float:
    """The CPU time of one round of missForest, which usually takes four or more."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    text = table.columns.difference(table.select_dtypes("number").columns)
    codes = table.assign(**{name: table[name].factorize()[0] for name in text})
    codes, start = codes.fillna(codes.median()), time.process_time()
    for name in table:
        kind = RandomForestClassifier if name in text else RandomForestRegressor
        known, others = table[name].notna(), codes.drop(columns=name)
        kind(100, max_features="sqrt").fit(others[known], codes[name][known]).predict(others)
    return time.process_time() - start


def mixed(harness: Harness) -> None:
    for name, (most_error, most_wrong) in MIXED.items():
        stem = f"data/mixed_tables/{name}"
        report = harness.run_measured(f"complete {stem}_gaps.csv -o out.csv")
        gaps, truth, filled = map(pd.read_csv, (f"{stem}_gaps.csv", f"{stem}_truth.csv", "out.csv"))
        hidden = gaps.isna() & truth.notna()
        numbers = truth.select_dtypes("number").columns.difference(CODES)
        errors = (filled[numbers] - truth[numbers])[hidden] / truth[numbers].std()
        wrong = ((filled != truth) & hidden).sum() / hidden.sum()
        harness.check(f"{name}: numbers", (errors.pow(2).mean() ** 0.5).mean(), most=most_error)
        harness.check(f"{name}: labels", wrong.drop(numbers).mean(), most=most_wrong)
        ratio, note = report["cpu"] / (4 * forest_seconds(gaps)), f"{report['cpu']:.1f} CPU s"
        harness.check(f"{name}: time over four rounds of missForest", ratio, most=0.5, note=note)


# The weights of the intercept, age, dose, and two of the three groups.
WEIGHTS = np.array([1.0, 0.5, 0.8, 0.8, -0.8])


def design(table: pd.DataFrame) -> Array:
    groups = [table.group == label for label in "bc"]
    return np.column_stack([np.ones(len(table)), table.age, table.dose, *groups])


def survey(random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """300 rows, whole and without 30% of the doses and of the groups, as the outcome decides."""
    age, group = random.normal(size=300), random.choice(list("abc"), 300, p=[0.4, 0.3, 0.3])
    dose = 0.3 * age + 0.4 * (group == "b") + random.normal(size=300)
    whole = pd.DataFrame({"age": age, "dose": dose, "group": group})
    whole["outcome"] = design(whole) @ WEIGHTS + random.normal(size=300)
    score = (whole.outcome - whole.outcome.mean()) / whole.outcome.std()
    holed = whole.copy()
    for name in ("dose", "group"):
        holed[name] = whole[name].mask(random.random(300) < 1 / (1 + np.exp(1 - score)))
    return whole, holed


def regression(table: pd.DataFrame) -> tuple[Array, Array]:
    x = design(table)
    weights, squares, *_ = np.linalg.lstsq(x, table.outcome.to_numpy())
    return weights, np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - x.shape[1])


def surveys(harness: Harness) -> None:
    import modefold

    ways: dict[str, Callable[[pd.DataFrame, int], Any]] = {
        "impute": lambda table, seed: modefold.impute(table, 20, seed=seed),
        "Imputer.sample": lambda table, seed: (
            modefold.Imputer(seed=seed).fit(table).sample(table, 20)
        ),
    }
    for name, way in ways.items():
        random, covered, biases, seconds = np.random.default_rng(SEED), [], [], np.zeros(2)
        for seed in range(SURVEYS):
            (whole, holed), start = survey(random), time.process_time()
            tables, middle = way(holed, seed), time.process_time()
            if seed < SURVEYS / 10:
                modefold.complete(holed, seed=seed)
                seconds += [middle - start, time.process_time() - middle]
            estimates, variances = zip(*map(regression, tables), strict=True)
            pooled = modefold.pool(estimates, variances, freedom=295)
            covered.append((pooled.lower <= WEIGHTS) & (pooled.upper >= WEIGHTS))
            # The whole table's estimate is unbiased, and takes out much of the luck.
            biases.append((pooled.estimate - regression(whole)[0]) / WEIGHTS)
        for at, term in enumerate(("intercept", "age", "dose", "group b", "group c")):
            share, bias = np.mean(covered, 0)[at], np.mean(biases, 0)[at]
            harness.check(f"{name}, {term}: covered", share, least=0.93, most=0.97)
            harness.check(f"{name}, {term}: bias", bias, least=-0.03, most=0.03)
        harness.check(f"{name}: twenty imputations, in fits", seconds[0] / seconds[1], most=5)


def with_faults(table: pd.DataFrame) -> tuple[pd.DataFrame, Array, Array]:
    """Adds 120 spikes of 1 to 6 deviations, and a stuck run of 12 to 72 readings to each column."""
    random, values = np.random.default_rng(SEED), table.to_numpy(copy=True)
    stuck, known = np.zeros(values.shape, bool), ~np.isnan(values)
    for column, series in enumerate(values.T):
        first = random.choice(np.flatnonzero(series[:-100] > np.nanmin(series)))
        run = slice(first + 1, first + random.integers(12, 73))
        stuck[run, column] = known[run, column]
        series[stuck[:, column]] = series[first]
    spikes = np.zeros_like(stuck)
    spikes.flat[random.choice(np.flatnonzero(known & ~stuck), 120, replace=False)] = True
    sizes = random.uniform(1, 6, values.shape) * random.choice([-1, 1], values.shape)
    values += spikes * (sizes * np.nanstd(values, 0)).round(2)
    return pd.DataFrame(values, table.index, table.columns), spikes, stuck


def repair(harness: Harness) -> None:
    for name, path in (("flux", "flux0_gaps.csv.gz"), ("Italy", "italy_gaps.csv")):
        table, spikes, stuck = with_faults(read(f"data/sensors/{path}"))
        table.to_csv("in.csv")
        report = harness.run_measured("complete in.csv -o out.csv --repair --outliers list.csv")
        listed, replaced = pd.read_csv("list.csv"), np.zeros_like(spikes)
        replaced[listed.row - 1, table.columns.get_indexer(pd.Index(listed.column))] = True
        good = table.notna().to_numpy() & ~spikes & ~stuck
        alarms, found, rivals = (replaced & good).sum(), (replaced & spikes).sum(), []
        for window in (3, 5, 9, 25):
            far = (table - table.rolling(window, center=True, min_periods=1).median()).abs()
            for scores in (np.asarray(far / far.mean()), np.asarray(far / table.std())):
                rivals.append((scores[spikes] > np.sort(scores[good])[-alarms - 1]).sum())
        note = f"{found} against {max(rivals)}, at {alarms} false alarms in {good.sum()}"
        harness.check(
            f"{name}: spikes past a rolling median's", found - max(rivals), least=1, note=note
        )
        note = f"{report['cpu']:.1f} CPU s"
        harness.check(f"{name}: stuck readings found", replaced[stuck].mean(), least=0.9, note=note)
        before, after = (pd.read_csv(it, dtype=str).iloc[:, 1:] for it in ("in.csv", "out.csv"))
        changed = np.asarray((before != after) & before.notna()) & ~replaced
        harness.check(f"{name}: other cells that changed", changed.sum(), most=0)


def saved(harness: Harness) -> None:
    gaps, truth = (read(f"data/sensors/italy_{name}.csv") for name in ("gaps", "truth"))
    gaps[: 100 * 24].to_csv("old.csv")
    (new := gaps[100 * 24 :]).to_csv("new.csv")
    harness.run("complete old.csv -o out.csv --save model")
    figures = []
    for line in ("predict model new.csv", "complete data/sensors/italy_gaps.csv"):
        seconds = harness.run_measured(f"{line} -o out.csv")["cpu"]
        errors = (read("out.csv") - truth).loc[new.index][new.isna()] / gaps.std()
        figures.append((rmse(np.asarray(errors), np.zeros(1)), seconds))
    ratios, note = (
        np.divide(figures[0], figures[1]),
        f"{Path('model').stat().st_size} bytes; {np.round(figures, 3).tolist()}",
    )
    harness.check("a saved model: error over a refit's", ratios[0], most=1.1, note=note)
    harness.check("a saved model: time over a refit's", ratios[1], most=0.1)


def clouds(harness: Harness) -> None:
    random, shape = np.random.default_rng(SEED), (40, 64, 64)

    def noise(*widths: float) -> Array:
        field: Array = gaussian_filter(random.normal(size=shape), widths, mode="wrap")
        return field / float(field.std())

    day, north, east = np.indices(shape)
    fields = {
        "eddies": noise(2, 5, 5) + 0.3 * noise(1, 2, 2),
        "weather": noise(0.4, 6, 6) + 0.2 * noise(0, 2, 2),
        "a front": np.tanh((north - 32 + 6 * np.sin(east / 9 + day / 5)) / 6)
        + 0.3 * noise(3, 4, 4),
    }
    for name, field in fields.items():
        for cover, size in ((0.35, 4), (0.6, 7)):
            truth, cloud = field + 0.02 * random.normal(size=shape), noise(0.7, size, size)
            hidden = cloud < np.quantile(cloud, cover)
            np.save("in.npy", np.where(hidden, np.nan, truth))
            expected = harness.run("complete in.npy -o out.npy")["expected_error"]
            error = rmse(np.load("out.npy")[hidden], truth[hidden])
            title = f"{name}, {cover:.0%} cloud: expected error over the truth"
            harness.check(title, expected / error, least=0.8, most=1.25, note=f"{error:.3f}")


if __name__ == "__main__":
    main(__doc__, {it.__name__: it for it in (flux, mixed, surveys, repair, saved, clouds)})
