"""Checks `cp`: loadings, ratings, speed beside TensorLy and NumPy, and growth."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module

import numpy as np
import pandas as pd
import polars as pl

import modefold
import numpy_gibbs
from default import EXAM, parts
from harness import Array, Harness, main, rmse, timed
from ordinary import cp

AMINO = "complete data/amino/amino.npy --mask data/amino/keep_band.npy -o out.npy"


def amino(harness: Harness) -> None:
    known = pd.read_csv("data/amino/concentrations.csv").to_numpy()
    for device in ("cpu", "gpu"):
        correlations, errors, least = [], [], []
        for seed in range(10):
            flags = f"--rank 3 --nonnegative --factors f --seed {seed} --device {device}"
            errors.append(harness.run(f"{AMINO} --penalty cp {flags}")["score"]["rmse"])
            loadings = [
                pd.read_csv(f"f/mode{mode}.csv", index_col=0).to_numpy() for mode in range(3)
            ]
            correlations.append(np.corrcoef(known.T, loadings[0].T)[:3, 3:].max(1).min())
            fills = np.load("out.npy")[~np.load("data/amino/keep_band.npy")]
            least.append(min(array.min() for array in (fills, *loadings)))
        harness.check(f"amino, {device}: least correlation", min(correlations), least=0.998)
        harness.check(f"amino, {device}: greatest RMSE", max(errors), most=5.2)
        harness.check(f"amino, {device}: least fill or loading", min(least), least=0)
    for flags in ("--nonnegative", ""):
        report = harness.run(f"{AMINO} --penalty cp {flags} --factors f")
        rank, note = report["params"]["rank"], report["notes"][0]
        harness.check(f"amino, --factors {flags}: rank", rank, least=3, most=4, note=note)
    report = harness.run(AMINO)
    note = f"{parts(report)}, {report['seconds']:.1f} s"
    harness.check("amino, the default: RMSE", report["score"]["rmse"], most=5.2, note=note)


def race(harness: Harness, name: str, tensor: Array, rank: int) -> None:
    """TensorLy has its default start or one of three random ones, and stops once it is close."""
    parafac = import_module("tensorly.decomposition").parafac
    seen = np.random.default_rng(1).random(tensor.shape) < 0.5
    holed = np.where(seen, tensor, np.nan)

    def misfit(weights: Array, factors: Sequence[Array]) -> float:
        return rmse(cp([factors[0] * weights, *factors[1:]])[seen], tensor[seen])

    def theirs(start: int, iterations: int) -> float:
        init = "random" if start else "svd"
        zeroed = np.where(seen, tensor, 0)
        seconds, model = timed(
            lambda: parafac(zeroed, rank, iterations, init, mask=seen, tol=0, random_state=start)
        )
        return seconds if misfit(*model) <= goal else np.inf

    runs = [timed(partial(modefold.ops.cp, holed, rank, seed=seed)) for seed in range(9)]
    fits = [misfit(*model) for _, model in runs]
    goal, ours = 1.01 * min(fits), float(np.median([seconds for seconds, _ in runs]))
    harness.check(f"{name}: worst fit of nine over the best", max(fits) / min(fits), most=1.01)
    ladder = [round(8 * 1.25**step) for step in range(17)]

    def least_seconds(start: int) -> float:
        """Sweeps only improve the fit, so bisection finds the fewest that reach the goal."""
        timings = cache(partial(theirs, start))
        rung = bisect_left(ladder, True, key=lambda sweeps: bool(np.isfinite(timings(sweeps))))
        return timings(ladder[min(rung, len(ladder) - 1)])

    times = [least_seconds(start) for start in range(4)]
    note = f"{1000 * ours:.0f} ms against {np.round(1000 * np.array(times))}"
    for start, seconds in (("default", times[0]), ("luckiest", min(times))):
        label = f"{name}: times TensorLy's speed, from its {start} start"
        harness.check(label, seconds / ours, least=10, note=note)


def tensorly(harness: Harness) -> None:
    race(harness, "amino", np.load("data/amino/amino.npy"), 3)
    random = np.random.default_rng(0)
    tensor = cp([random.normal(size=(100, 10)) for _ in range(3)])
    tensor += 0.1 * tensor.std() * random.normal(size=tensor.shape)
    race(harness, "100 cubed", tensor.astype(np.float32), 10)


def exam(harness: Harness) -> None:
    report = harness.run(f"{EXAM} --interval 0.9")
    harness.check("exam cells: RMSE", report["score"]["rmse"], most=10.03, note=parts(report))
    out = pd.read_csv("out.csv")
    covered = out.score.between(out.lower, out.upper).mean()
    harness.check("exam cells: covered", covered, least=0.88, most=0.92)


def save_cells(name: str, cells: Sequence[Array], values: Array) -> None:
    table = pl.DataFrame(dict(zip("abc", cells, strict=False)) | {"y": values})
    table.write_csv(name, float_precision=4)


def ratings(harness: Harness) -> None:
    """Whole stars from effects, eight fading tastes and noise, with lognormal counts."""
    random, shape = np.random.default_rng(0), (1000, 1700)
    chances = np.outer(
        *(random.lognormal(0, spread, n) for spread, n in zip((0.9, 1.3), shape, strict=True))
    )
    cells = random.permutation(
        np.argsort(random.exponential(size=chances.size) / chances.ravel())[:100_000]
    )
    tastes = cp([random.normal(size=(size, 8)) * 0.55 * 0.9 ** np.arange(8) for size in shape])
    means = (
        3.5 + tastes + 0.4 * random.normal(size=(shape[0], 1)) + 0.5 * random.normal(size=shape[1])
    )
    stars = (means.ravel()[cells] + 0.8 * random.normal(size=len(cells))).round().clip(1, 5)
    known, wanted = (np.unravel_index(part, shape) for part in np.split(cells, [80_000]))
    save_cells("train.csv", known, stars[:80_000])
    save_cells("test.csv", wanted, stars[80_000:])

    begun = time.process_time()
    theirs = rmse(numpy_gibbs.complete(known, stars[:80_000], shape, wanted, 10), stars[80_000:])
    seconds = time.process_time() - begun
    line = "complete train.csv --index a,b --value y --at test.csv -o out.csv"
    for flags, share in (("--penalty cp --rank 10", 0.1), ("--penalty cp", 0.1), ("", 0.5)):
        report, name = harness.run_measured(f"{line} {flags}"), f"ratings, {flags or 'the default'}"
        note = f"{parts(report)}, rank {report['params'].get('rank')}"
        harness.check(f"{name}: RMSE", report["score"]["rmse"], most=theirs, note=note)
        note = f"{report['cpu']:.2f} s against {seconds:.1f} s"
        harness.check(
            f"{name}: CPU time over NumPy's", report["cpu"] / seconds, most=share, note=note
        )


def growth(harness: Harness) -> None:
    random, shape, reports = np.random.default_rng(0), (100_000, 20_000, 50), []
    factors = [random.standard_normal((size, 10), np.float32) for size in shape]

    def save(name: str, count: int) -> None:
        cells = [random.integers(size, size=count) for size in shape]
        terms = factors[0][cells[0]] * factors[1][cells[1]] * factors[2][cells[2]]
        save_cells(name, cells, terms.sum(1) / np.sqrt(10) + 0.1 * random.normal(size=count))

    save("test.csv", 10_000)
    for count in (1_000_000, 10_000_000):
        save("train.csv", count)
        line = "complete train.csv --index a,b,c --value y --at test.csv -o out.csv"
        reports.append(harness.run_measured(f"{line} --penalty cp --rank 10"))
    note = "; ".join(
        f"{report['wall']:.0f} s, {report['iterations']} sweeps, RMSE {report['score']['rmse']:.3f}"
        for report in reports
    )
    ratio = reports[1]["wall"] / reports[0]["wall"]
    harness.check("10 million cells over 1 million: time", ratio, most=12, note=note)
    harness.check("10 million cells: RMSE", reports[1]["score"]["rmse"], most=0.15)
    harness.check("10 million cells: peak MB", reports[1]["megabytes"], most=1500)


if __name__ == "__main__":
    sections = (amino, tensorly, exam, ratings, growth)
    main(__doc__, {section.__name__: section for section in sections})
