"""What a software adapter shows of the default on a GPU: results, the host's share, and counts.

The whole clip takes minutes on lavapipe.
"""

from pathlib import Path

from harness import Harness, Report, main

CARS = "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy"
BEIJING = "complete data/sensors/beijing_gaps.csv -o out.csv"


def check_counts(harness: Harness, name: str, run: Report, dispatches: int, buffers: int) -> None:
    """Of the final fit alone, since beside a software adapter the trials run on the CPU."""
    counted = run["transfers"]
    note = f"{counted['submissions']} submissions, {counted['reads']} reads"
    harness.check(f"{name}: dispatches", counted["dispatches"], most=dispatches, note=note)
    harness.check(f"{name}: buffers", counted["buffers"], most=buffers)


def clip(harness: Harness) -> None:
    cpu, gpu = (harness.run_measured(f"{CARS} --device {on}") for on in ("cpu", "gpu"))
    scores = [run["score"]["psnr"] for run in (cpu, gpu)]
    note = f"{gpu['params']['penalty']} on {gpu['device']['name']}, {scores[1]:.2f} dB"
    harness.check("cars: dB between the backends", abs(scores[0] - scores[1]), most=0.15, note=note)
    note = f"{gpu['host_seconds']:.2f} s against {cpu['cpu']:.1f}"
    share = gpu["host_seconds"] / cpu["cpu"]
    harness.check("cars: the host's seconds over the CPU backend's", share, most=0.1, note=note)
    check_counts(harness, "cars", gpu, 36, 3)


def small_table(harness: Harness) -> None:
    lines = Path("data/sensors/italy_gaps.csv").read_text().splitlines(keepends=True)
    Path("in.csv").write_text("".join(lines[:721]))
    line = "complete in.csv -o out.csv --device"
    cpu, gpu = (harness.run(f"{line} {on}")["seconds"] for on in ("cpu", "gpu"))
    harness.check("720 rows: time over the CPU's", gpu / cpu, most=30, note=f"{gpu:.1f} s")


def long_table(harness: Harness) -> None:
    settings = harness.same_settings(harness.run(f"{BEIJING} --device cpu"))
    check_counts(harness, "Beijing", harness.run(f"{BEIJING} {settings} --device gpu"), 4171, 65)


if __name__ == "__main__":
    main(__doc__, {section.__name__: section for section in (clip, small_table, long_table)})
