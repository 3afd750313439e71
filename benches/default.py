"""What `auto` promises on real and large data: accuracy, honesty, intervals, cost and units."""

import signal
import subprocess
import time

import numpy as np

from harness import Array, Harness, Report, main, rmse, save_gappy, save_table
from ordinary import cp, mixed_units, noisy
from targets import CELLS

EXAM = f"complete data/school/cells_train.csv {CELLS}"
HANGZHOU = {"keep_random60": 24.5, "keep_days60": 28.5}
LEVEL = 0.9


def parts(report: Report) -> str:
    blend = report["params"].get("blend", [{"weight": 1, **report}])
    return " + ".join(f"{part['weight']:.2f} {part['params']['penalty']}" for part in blend)


def seeds(harness: Harness) -> None:
    tensor = np.load("data/traffic/hangzhou.npy")
    for kept, most in HANGZHOU.items():
        mask = np.load(f"data/traffic/{kept}.npy")
        for seed in range(5):
            # The order of the modes must not matter.
            form, values, seen = (
                (", reversed", tensor.T, mask.T) if seed % 2 else ("", tensor, mask)
            )
            save_gappy("in.npy", values, seen)
            report = harness.run(f"complete in.npy -o out.npy --seed {seed}")
            error = rmse(np.load("out.npy")[~seen], values[~seen])
            note = f"{parts(report)}, {report['seconds']:.1f} s"
            harness.check(f"{kept}{form}, seed {seed}: RMSE", error, most=most, note=note)


def array_job(data: str, kept: str) -> str:
    return f"complete data/{data}.npy --mask data/{kept}.npy -o out.npy"


def honesty(harness: Harness) -> None:
    clips = {clip: array_job(f"video/{clip}", "video/keep10") for clip in ("cars", "hall")}
    for name, line in {**clips, "exam cells": EXAM}.items():
        report = harness.run(line)
        error, note = report["score"]["rmse"], f"{parts(report)}, {report['seconds']:.1f} s"
        ratio = report["expected_error"] / error
        harness.check(f"{name}: expected error over RMSE", ratio, least=0.75, most=1.33, note=note)


def interval_score(truth: Array, lower: Array, upper: Array) -> float:
    outside = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - LEVEL) * outside))


def judge(harness: Harness, name: str, columns: list[Array], most: float) -> None:
    truth, fill, lower, upper = (column.astype(float) for column in columns)
    covered = float(np.mean((lower <= truth) & (truth <= upper)))
    harness.check(f"{name}: covered", covered, least=0.86, most=0.94)
    reach = np.quantile(np.abs(truth - fill), LEVEL)
    ratio = interval_score(truth, lower, upper) / interval_score(truth, fill - reach, fill + reach)
    harness.check(f"{name}: interval score over a constant width's", ratio, most=most)


def intervals(harness: Harness) -> None:
    traffic = [("traffic/hangzhou", f"traffic/{kept}") for kept in HANGZHOU]
    for data, kept in [("video/cars", "video/keep10"), *traffic]:
        harness.run(f"{array_job(data, kept)} --interval {LEVEL}")
        truth = np.load(f"data/{data}.npy")
        hidden = ~np.load(f"data/{kept}.npy") & np.isfinite(truth)
        outputs = [np.load(f"out{end}.npy") for end in ("", ".lower", ".upper")]
        judge(harness, kept, [array[hidden] for array in (truth, *outputs)], 0.85)
    harness.run(f"{EXAM} --interval {LEVEL}")
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    columns = [table[name] for name in ("score", "prediction", "lower", "upper")]
    judge(harness, "exam cells", columns, np.inf)


def planted(shape: tuple[int, ...]) -> Array:
    random = np.random.default_rng(0)
    return noisy(random, cp([random.normal(size=(size, 3)) for size in shape]), 0.1)


def race(harness: Harness, name: str, line: str) -> None:
    """Checks the default against its own replay and against tucker."""
    report = harness.run_measured(line)
    replay = harness.run_measured(f"{line} {harness.same_settings(report)}")["cpu"]
    note = f"{parts(report)}; replay {replay:.1f} s"
    harness.check(f"{name}: CPU seconds", report["cpu"], most=max(3, 4 * replay), note=note)
    error, tucker = (
        run["score"]["rmse"] for run in (report, harness.run(f"{line} --penalty tucker"))
    )
    harness.check(f"{name}: RMSE over tucker's", error / tucker, most=1.05, note=f"{error:.4g}")


def cost(harness: Harness) -> None:
    line = "complete in.npy --keep 0.3 -o out.npy"
    for shape in [(200, 20, 20), (100_000, 20), (2000, 2000), (3,) * 10]:
        np.save("in.npy", planted(shape).astype(np.float32))
        name = " x ".join(map(str, shape))
        race(harness, name, line)
    tensor = planted((200, 200, 200))
    cells = np.random.default_rng(1).integers(200, size=(7000, 3))
    for name, rows in (("seen.csv", cells[:5000]), ("at.csv", cells[5000:])):
        save_table(name, ["i", "j", "k", "y"], [*rows.T, tensor[tuple(rows.T)]])
    race(harness, "5,000 rows", "complete seen.csv --index i,j,k --value y --at at.csv -o out.csv")


def units(harness: Harness) -> None:
    random = np.random.default_rng(0)
    for name, table in (("mixed", mixed_units(random).values), ("alike", planted((300, 10)))):
        table[:, 1] += 20 * table[:, 1].std()
        hidden = random.random(table.shape) < 0.2
        fills = []
        for factor, shift in ((1, 0), (1e6, 0), (1, 1e4)):
            factors, shifts = np.ones(table.shape[1]), np.zeros(table.shape[1])
            factors[1], shifts[1] = factor, shift
            np.save("in.npy", np.where(hidden, np.nan, table * factors + shifts))
            harness.run("complete in.npy -o out.npy")
            fills.append((np.load("out.npy") - shifts) / factors)
        for change, fill in zip(("times 1e6", "plus 1e4"), fills[1:], strict=True):
            moved = np.linalg.norm(fill - fills[0], axis=0) / np.linalg.norm(
                fills[0] - table, axis=0
            )
            harness.check(f"{name} units, a column {change}: fill moved", moved.max(), most=0.02)


def interruptions(harness: Harness) -> None:
    np.save("wide.npy", planted((2000, 2000)).astype(np.float32))
    jobs = {
        "cars": array_job("video/cars", "video/keep10"),
        "2000 x 2000": "complete wide.npy --keep 0.3 -o out.npy",
    }
    for name, line in jobs.items():
        for wait in (0.5, 2, 4):
            words = [str(harness.command), *line.split()]
            with subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            ) as run:
                time.sleep(wait)
                run.send_signal(signal.SIGINT)
                start, (text, _) = time.perf_counter(), run.communicate()
            [score] = [row for row in text.splitlines() if row.startswith("score")]
            seconds = time.perf_counter() - start
            harness.check(f"{name}: seconds after Ctrl-C at {wait}", seconds, most=2, note=score)


if __name__ == "__main__":
    main(
        __doc__,
        {
            check.__name__: check
            for check in (seeds, honesty, intervals, cost, units, interruptions)
        },
    )
