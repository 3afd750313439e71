"""Checks wide tables, the imputer and the batched solve: accuracy, intervals, speed and growth.

The sections `imputer` and `solve` need the Python package.
"""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from harness import Array, Harness, main, rmse, timed

BEIJING, ITALY = (f"data/sensors/{name}" for name in ("beijing", "italy"))
# The settings of autoregression.py. It too takes out a daily profile, and sweeps 8 times.
AS_THE_SCRIPT = (
    "--penalty autoregressive --lags 1,2,3 --rank 36 --lambda 0.01 --time-mode 0 --period 0,24 "
    "--max-iter 8 --tol 1e-9"
)


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, parse_dates=True)


def errors(stem: str) -> pd.DataFrame:
    return (read("out.csv") - read(f"{stem}_truth.csv"))[read(f"{stem}_gaps.csv").isna()]


def beijing(harness: Harness) -> None:
    script = [sys.executable, str(Path(__file__).with_name("autoregression.py"))]
    script += [f"{BEIJING}_gaps.csv", f"{BEIJING}_truth.csv"]
    theirs, done = timed(
        lambda: subprocess.run(script, capture_output=True, text=True, check=True), 3
    )
    for name, flags, least in (("auto", "", 1), ("the script's settings", AS_THE_SCRIPT, 5)):
        ours, _ = timed(partial(harness.run, f"complete {BEIJING}_gaps.csv -o out.csv {flags}"), 3)
        error = float(np.nanmean(errors(BEIJING).abs()))
        harness.check(
            f"Beijing, {name}: MAE",
            error,
            most=np.inf if flags else 9.8,
            note=f"the script: {done.stdout.strip()}",
        )
        harness.check(
            f"Beijing, {name}: speed over the script",
            theirs / ours,
            least=least,
            note=f"{ours:.2f} s against {theirs:.2f} s",
        )


def italy(harness: Harness) -> None:
    gaps, truth = read(f"{ITALY}_gaps.csv"), read(f"{ITALY}_truth.csv")
    report = harness.run(f"complete {ITALY}_gaps.csv -o out.csv")
    deviations = rmse(np.asarray(errors(ITALY) / gaps.std()), np.zeros(1))
    harness.check(
        "Italy: RMSE in deviations", deviations, most=0.285, note=f"{report['seconds']:.1f} s"
    )
    harness.check(
        "Italy: the least concentration",
        read("out.csv").drop(columns="T").to_numpy().min(),
        least=0,
    )
    before, after = (
        Path(path).read_bytes().replace(b"\n", b",").split(b",")
        for path in (f"{ITALY}_gaps.csv", "out.csv")
    )
    changed = sum(old not in (b"", new) for old, new in zip(before, after, strict=True))
    harness.check("Italy: given cells that changed", changed, most=0)

    harness.run(f"complete {ITALY}_gaps.csv -o out.csv --interval 0.9")
    lower, upper = read("out.lower.csv"), read("out.upper.csv")
    covered = ((lower <= truth) & (truth <= upper)).to_numpy()[truth.notna() & gaps.isna()]
    harness.check("Italy: covered by --interval 0.9", covered.mean(), least=0.85, most=0.95)
    missing, widths = gaps.isna().astype(float), np.asarray((upper - lower) / gaps.std())
    alone = (missing == 1) & (missing.rolling(3, center=True).sum() == 1)
    deep = missing.rolling(13, center=True).sum() == 13
    harness.check(
        "Italy: the width 6 hours into an outage, over a lone gap's",
        widths[deep].mean() / widths[alone].mean(),
        least=1.2,
    )


def panel(harness: Harness) -> None:
    harness.run("complete data/panel/gaps.csv -o out.csv")
    gaps, truth, filled = map(
        pd.read_csv, ("data/panel/gaps.csv", "data/panel/truth.csv", "out.csv")
    )
    for column, most in (("gdpPercap", 0.1), ("lifeExp", 0.02), ("pop", 0.05)):
        error = (filled[column] / truth[column] - 1).abs()[gaps[column].isna()].mean(skipna=False)
        harness.check(f"the panel: mean relative error of {column}", error, most=most)


def imputer(harness: Harness) -> None:
    from sklearn.datasets import load_breast_cancer, load_wine
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    from modefold import Imputer

    warnings.filterwarnings("ignore", module="sklearn")
    for name, table, most in (("wine", load_wine(), 1.0), ("cancer", load_breast_cancer(), 0.8)):
        figures, covered = np.zeros((2, 2)), []
        for seed in range(5):
            random = np.random.default_rng(seed)
            truth = random.permutation(table.data)
            holed = np.where(random.random(truth.shape) < 0.2, np.nan, truth)
            old, new = np.split(holed, [int(0.7 * len(holed))])
            hidden = np.where(np.isnan(new), truth[len(old) :], np.nan)
            fitted = [Imputer().fit(old), IterativeImputer(random_state=0).fit(old)]
            for totals, model in zip(figures, fitted, strict=True):
                seconds, filled = timed(partial(model.transform, new), 5)
                totals += (
                    np.array([rmse(filled / truth.std(0), hidden / truth.std(0)), seconds]) / 5
                )
            lower, upper = fitted[0].transform_interval(new, 0.9)
            covered.extend(((lower <= hidden) & (hidden <= upper))[np.isnan(new)])
        (ours, theirs), ratios = figures, figures[0] / figures[1]
        harness.check(
            f"{name}: error over IterativeImputer's",
            ratios[0],
            most=most,
            note=f"{ours[0]:.3f} against {theirs[0]:.3f}",
        )
        harness.check(
            f"{name}: time of transform over its",
            ratios[1],
            most=1,
            note=f"{1e3 * ours[1]:.1f} ms against {1e3 * theirs[1]:.1f} ms",
        )
        harness.check(
            f"{name}: covered at the level 0.9", float(np.mean(covered)), least=0.85, most=0.95
        )


def flux(harness: Harness) -> None:
    """Some columns have one outage, so a file's few copies of it leave much to chance."""
    ratios = []
    for draw in range(3):
        report = harness.run(f"complete data/sensors/flux{draw}_gaps.csv.gz -o out.csv")
        errors = report["expected_errors"]
        ratios.append(pd.Series(errors["columns"]) / pd.DataFrame(errors["baselines"]).min(axis=1))
    means = pd.DataFrame(ratios).mean()
    name = "flux: a column's expected error over the best simple fill's"
    harness.check(name, means.max(), most=1.1, note=str(means.idxmax()))


def visits(patients: int) -> pd.DataFrame:
    """Six visits of each patient, stamped to the minute."""
    random, shape = np.random.default_rng(0), (patients, 6)
    days = random.integers(700, size=(patients, 1)) + random.integers(20, 60, shape).cumsum(1)
    minutes = 1440 * days + random.integers(480, 1000, shape)
    weight = random.normal(80, 15, (patients, 1)) + random.normal(size=shape).cumsum(1)
    pressure = random.normal(125, 15, (patients, 1)) + random.normal(0, 4, shape)
    table = pd.DataFrame({"weight": weight.ravel(), "pressure": pressure.ravel()}).round(1)
    table = table.mask(random.random(table.shape) < 0.12)
    table.insert(0, "date", pd.Timestamp("2022-01-01") + pd.to_timedelta(minutes.ravel(), "min"))
    return table.set_axis(pd.Index([f"P{row // 6}" for row in range(len(table))], name="id"))


def ragged(harness: Harness) -> None:
    runs = []
    for patients in (300, 3000):
        visits(patients).to_csv("visits.csv")
        runs.append(harness.run_measured("complete visits.csv -o out.csv"))
    harness.check("300 patients: CPU seconds", runs[0]["cpu"], most=2)
    for key, unit in (("cpu", "time"), ("megabytes", "memory")):
        harness.check(f"10 times the patients: {unit}", runs[1][key] / runs[0][key], most=12)


def sensors(rows: int, columns: int) -> pd.DataFrame:
    """Four common factors, a daily cycle and own noise, with scattered gaps and outages."""
    random, hours = np.random.default_rng(0), np.arange(rows)[:, None]

    def persistent(count: int, memory: float) -> Array:
        return np.asarray(lfilter([1], [1, -memory], random.normal(size=(rows, count)), axis=0))

    values = persistent(4, 0.95) @ random.normal(size=(4, columns)) + 2 * persistent(columns, 0.7)
    values += 3 * np.sin(2 * np.pi * hours / 24 + random.normal(size=columns))
    outages = np.repeat(random.random((rows // 24 + 1, columns)) < 0.1, 24, axis=0)[:rows]
    values[outages | (random.random(values.shape) < 0.1)] = np.nan
    return pd.DataFrame(values, pd.date_range("2015-01-01", periods=rows, freq="h", name="time"))


def growth(harness: Harness) -> None:
    shapes = {"usual": (8760, 36), "rows": (87_600, 36), "columns": (8760, 360)}
    for name, shape in shapes.items():
        sensors(*shape).to_csv(f"{name}.csv", float_format="%.2f")
    for method, flags in (("auto", ""), ("autoregressive", "--penalty autoregressive")):
        runs = {
            name: harness.run_measured(f"complete {name}.csv -o out.csv {flags}") for name in shapes
        }
        for name, most in (("rows", 12), ("columns", 40)):
            for key, unit in (("wall", "time"), ("megabytes", "memory")):
                large, small = runs[name][key], runs["usual"][key]
                harness.check(
                    f"{method}, 10 times the {name}: {unit}",
                    large / small,
                    most=most,
                    note=f"{large:.1f} against {small:.1f}",
                )


def solve(harness: Harness) -> None:
    from modefold import ops

    random = np.random.default_rng(0)
    for dtype in (np.float64, np.float32):
        factors: Array = random.standard_normal((100_000, 24, 24), dtype)
        matrices = factors @ factors.transpose(0, 2, 1) + 24 * np.eye(24, dtype=factors.dtype)
        sides = random.standard_normal((100_000, 24, 1), dtype)
        theirs, expected = timed(partial(np.linalg.solve, matrices, sides), 5)
        ours, found = timed(partial(ops.solve, matrices, sides, device="cpu"), 5)
        name = f"100,000 systems of order 24, {np.dtype(dtype)}"
        harness.check(
            f"{name}: speed over NumPy",
            theirs / ours,
            least=5,
            note=f"{1e3 * ours:.0f} ms against {1e3 * theirs:.0f} ms",
        )
        harness.check(
            f"{name}: distance from NumPy",
            np.abs(found - expected).max() / np.abs(expected).max(),
            most=1e-5,
        )
    distance = np.abs(ops.solve(matrices, sides, device="gpu") - found).max() / np.abs(found).max()
    harness.check("the GPU's distance from the CPU", distance, most=1e-4)


if __name__ == "__main__":
    sections = (beijing, italy, panel, flux, ragged, imputer, growth, solve)
    main(__doc__, {section.__name__: section for section in sections})
