"""Checks how time and memory grow, as ratios within one run."""

import subprocess
from pathlib import Path

import numpy as np

from harness import EXACT_TRACE, Harness, main, names, rmse, save_gappy, save_table, synthetic

CARS = "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy --device cpu"


def iteration_seconds(harness: Harness, line: str, runs: int = 3) -> float:
    """From the difference between a long run and a short one, which leaves out the set-up."""
    short, long = (
        min(harness.run(f"{line} --tol 1e-12 --max-iter {cap}")["seconds"] for _ in range(runs))
        for cap in (10, 40)
    )
    return float(long - short) / 30


def envelope(harness: Harness) -> None:
    alpha = harness.run(f"{CARS} --penalty envelope --lambda 0 --max-iter 1")["params"]["alpha"]
    trace, seconds = (
        iteration_seconds(harness, f"{CARS} {flags}", 7)
        for flags in (EXACT_TRACE, f"--penalty envelope --lambda 0 --alpha {alpha}")
    )
    harness.check(
        "an envelope iteration over a trace iteration",
        seconds / trace,
        most=1.1,
        note=f"{1e3 * seconds:.1f} ms against {1e3 * trace:.1f} ms",
    )


def auto(harness: Harness) -> None:
    whole = harness.run(CARS)
    winner = harness.run(f"{CARS} {harness.same_settings(whole)}")
    harness.check(
        "auto on cars over its winner",
        whole["seconds"] / winner["seconds"],
        most=3,
        note=f"{whole['seconds']:.2f} s against {winner['seconds']:.2f} s",
    )


def cube(harness: Harness) -> None:
    save_gappy("in.npy", *synthetic((300, 300, 300)))
    peak = harness.run_measured(f"complete in.npy -o out.npy {EXACT_TRACE} --device cpu")[
        "megabytes"
    ]
    harness.check("300^3: peak MB", peak, most=7 * 4 * 300**3 / 1e6 + 100)


def frames(harness: Harness) -> None:
    clips = [np.load(f"data/video/{name}.npy") for name in ("cars", "hall", "bottles")]
    long = np.concatenate([np.roll(clips[at % 3], 7 * at, axis=2) for at in range(10)])
    mask, line, figures = (
        np.random.default_rng(0).random(long.shape) < 0.1,
        f"complete in.npy -o out.npy {EXACT_TRACE} --device cpu",
        [],
    )
    for count in (32, 320):
        save_gappy("in.npy", long[:count], mask[:count])
        figures.append(
            np.array([harness.run_measured(line)["megabytes"], iteration_seconds(harness, line, 2)])
        )
    harness.check("320 frames over 32: memory", figures[1][0] / figures[0][0], most=11)
    harness.check("320 frames over 32: an iteration", figures[1][1] / figures[0][1], most=22)


def slabs(harness: Harness) -> None:
    """Two short modes, the outermost, keep the arithmetic within reach of a software adapter."""
    save_gappy("in.npy", *synthetic((33, 32, 32, 32, 32)))
    for device in ("cpu", "gpu"):
        flags = f"--mode-weights 1,0,0,0,1 --max-iter 2 --device {device}"
        harness.run(f"complete in.npy -o {device}.npy {EXACT_TRACE} {flags}")
    cpu, gpu = np.load("cpu.npy"), np.load("gpu.npy")
    harness.check(
        "132 MiB: GPU against CPU, largest difference over deviation",
        np.abs(gpu - cpu).max() / cpu.std(),
        most=1e-3,
    )


def tasks(harness: Harness) -> None:
    random, figures = np.random.default_rng(0), []
    for count in (10_000, 100_000):
        truth, task = (
            random.standard_normal((count, 3)) @ random.standard_normal((3, 20)),
            np.repeat(np.arange(count), 10),
        )
        x = random.standard_normal((len(task), 20)).round(4)
        save_table(
            "in.csv",
            ["task", *names("x", 20), "y"],
            [task, x, (x * truth[task]).sum(1) + random.standard_normal(len(task))],
        )
        line = (
            "fit in.csv --task task --target y --model trace --lambda "
            f"{0.2 / count**0.5} -o model --device cpu"
        )
        figures.append(
            np.array([harness.run_measured(line)["megabytes"], iteration_seconds(harness, line, 3)])
        )
    harness.check(
        "100,000 tasks over 10,000: memory",
        figures[1][0] / figures[0][0],
        most=12,
        note=f"{figures[1][0]:.0f} MB",
    )
    harness.check(
        "100,000 tasks over 10,000: an iteration",
        figures[1][1] / figures[0][1],
        most=12,
        note=f"{1e3 * figures[1][1]:.1f} ms",
    )


def sparse(harness: Harness) -> None:
    random, shape, seen = np.random.default_rng(0), (10_000, 10_000, 1000), 2_000_000
    indices = [random.integers(size, size=seen + 100_000) for size in shape]
    a, b, c = (
        random.standard_normal((size, 5))[index] for size, index in zip(shape, indices, strict=True)
    )
    truth = np.einsum("pqr,np,nq,nr->n", random.standard_normal((5, 5, 5)), a, b, c, optimize=True)
    noisy = truth[:seen] + 0.1 * truth.std() * random.standard_normal(seen)
    save_table("in.csv", [*"ijky"], [*(index[:seen] for index in indices), noisy])
    save_table("at.csv", [*"ijk"], [index[seen:] for index in indices])
    report = harness.run_measured(
        "complete in.csv --index i,j,k --value y --at at.csv -o "
        "out.csv --penalty tucker --ranks 5,5,5 --device cpu"
    )
    predicted = np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, -1]
    harness.check(
        "sparse Tucker: error over deviation",
        rmse(predicted, truth[seen:]) / truth.std(),
        most=0.03,
    )
    harness.check("sparse Tucker: peak MB", report["megabytes"], most=500)
    harness.check("sparse Tucker: seconds", report["wall"], most=60)


def video(harness: Harness) -> None:
    line = "complete data/video/bottles_full.mp4 --keep 0.2 --size 96x54 --effort low -o out.mp4"
    start, whole = harness.run_measured(f"{line} --frames 0..200"), harness.run_measured(line)

    def probe(path: Path) -> bytes:
        entries = [
            "-select_streams",
            "v",
            "-count_frames",
            "-show_entries",
            "stream=nb_read_frames,r_frame_rate",
            "-of",
            "csv",
        ]
        return subprocess.check_output(["ffprobe", "-v", "error", *entries, str(path)])

    given, written = probe(Path("data/video/bottles_full.mp4")), probe(Path("out.mp4"))
    harness.check(
        "long video: same frames and rate",
        given == written,
        least=1,
        note=f"{written.decode().strip()}, {whole['score']['psnr']:.2f} dB, {whole['wall']:.0f} s",
    )
    harness.check(
        "long video: peak memory over its first 200 frames'",
        whole["megabytes"] / start["megabytes"],
        most=1.2,
        note=f"{whole['megabytes']:.0f} MB",
    )


if __name__ == "__main__":
    main(
        __doc__,
        {
            section.__name__: section
            for section in (envelope, auto, cube, frames, slabs, tasks, sparse, video)
        },
    )
