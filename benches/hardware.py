"""Tests the best adapter, times it against our aims, and writes the manual's table.

`.ci/hardware` runs this. Whatever is not reached within the time limit is marked so in the table.
"""

import argparse
import datetime
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

import tuned_admm
from harness import EXACT_TRACE, Array, Harness, save_gappy, synthetic, timed

ROOT = Path(__file__).resolve().parents[1]
# This leaves time to write the table within nine minutes.
LIMIT_SECONDS = 520
GAP = 1e-4
# Two runs on the same device differ by up to this share.
NOISE = 0.05
START, END = "<!-- Written by .ci/hardware -->", "<!-- End of what it writes -->"
CARS = "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy"
# `auto` passes over a software adapter, on which hundreds of iterations would take minutes.
REHEARSED = "--device gpu --max-iter 3"
DEFAULTS = {
    "Beijing": "complete data/sensors/beijing_gaps.csv -o out.csv",
    "Hangzhou": (
        "complete data/traffic/hangzhou.npy --mask data/traffic/keep_random60.npy -o out.npy"
    ),
    "lectures": "fit data/grouped/lectures/train.csv --task s,d --target y -o model",
}


@dataclass
class Row:
    job: str
    measured: str
    aim: str
    is_met: bool


@dataclass
class Bench:
    harness: Harness
    packed: Path
    # A rehearsal shrinks every job, and runs PyTorch on the CPU.
    is_rehearsal: bool

    def sized(self, full: Any, small: Any) -> Any:
        return small if self.is_rehearsal else full

    def on_peer(self, array: Array) -> Any:
        return import_module("torch").from_numpy(array).to(self.sized("cuda", "cpu"))

    def cars(self) -> tuple[Array, Array]:
        part = self.sized(np.s_[:], np.s_[:4, :16, :20])
        return np.load("data/video/cars.npy")[part], np.load("data/video/keep10.npy")[part]


def tests(bench: Bench) -> Iterator[Row]:
    """A test that lacks a tool, such as ffmpeg, is skipped."""
    checks = bench.harness.run("devices --check --adapter gpu:0")["results"][0]["checks"]
    yield Row("`devices --check`", f"{len(checks)} jobs agree", "Passes", True)
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    environment["MODEFOLD_COMMAND"] = str(bench.packed / "modefold")
    environment["MODEFOLD_DATA"] = str(bench.packed / "data")
    passed = failed = 0
    for binary, only in (("unit-tests", "gpu::tests::a_device"), ("suite", "solve::")):
        words = [bench.packed / binary, *bench.sized([], [only])]
        done = subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True)
        counts = re.search(r"(\d+) passed; (\d+) failed", done.stdout)
        if done.returncode or not counts:
            print(done.stdout[-4000:], done.stderr[-1000:], flush=True)
        passed += int(counts[1]) if counts else 0
        failed += int(counts[2]) if counts else 1
    yield Row("The Rust tests", f"{passed} passed, {failed} failed", "All pass", failed == 0)


def clips(bench: Bench) -> Iterator[Row]:
    """The time is the whole process's, with the cache warm."""

    def row(name: str, line: str, runs: int, most: float) -> Row:
        command = partial(bench.harness.run, f"{line} {bench.sized('', REHEARSED)}")
        command()
        seconds, report = timed(command, runs)
        kind, host = report["device"]["kind"], report["host_seconds"]
        measured = f"{seconds:.2f} s on the {kind.upper()}, with {host:.2f} `host_seconds`"
        return Row(f"The default on {name}", measured, f"{most} s", seconds <= most)

    clip, mask = bench.cars()
    save_gappy("small.npy", clip, mask)
    yield row("cars", bench.sized(CARS, "complete small.npy -o out.npy"), bench.sized(3, 1), 1)
    shape = bench.sized((48, 720, 1280, 3), (6, 18, 32, 3))
    growth = [(0, size - old) for size, old in zip(shape, clip.shape, strict=True)]
    np.save("large.npy", np.pad(clip, growth, "symmetric"))
    name = f"{shape[0]} frames of {shape[2]} x {shape[1]}, a tenth observed"
    yield row(name, "complete large.npy --keep 0.1 -o out.npy", 1, 10)


def defaults(bench: Bench) -> Iterator[Row]:
    for name, line in list(DEFAULTS.items())[: bench.sized(None, 1)]:
        # The two take turns, and each side's least time counts, since load only ever adds.
        turns = [
            [
                timed(partial(bench.harness.run, f"{line} --device {on}"))[0]
                for on in ("auto", "cpu")
            ]
            for _ in range(bench.sized(3, 1))
        ]
        auto, cpu = np.min(turns, axis=0)
        measured = f"{auto:.2f} s, against {cpu:.2f} s on the CPU"
        yield Row(f"`auto` on {name}", measured, "No slower", auto <= (1 + NOISE) * cpu)


def whole_call(measured: dict[str, Any]) -> float:
    return sum(float(measured[f"{part}seconds"]) for part in ("", "prepare_", "transfer_"))


def on_adapter(bench: Bench, flags: str) -> list[dict[str, Any]]:
    """`modefold bench` times the CPU too, and any other adapter."""
    name = bench.harness.run("devices")["adapters"][0]["name"]
    return [row for row in bench.harness.run(f"bench {flags}")["results"] if row["device"] == name]


def versus(job: str, ours: float, theirs: float, least: float, is_right: bool = True) -> Row:
    measured = f"{theirs / ours:.2f} times PyTorch: {1e3 * ours:.1f} ms against {1e3 * theirs:.1f}"
    return Row(job, measured, f"{least} times", is_right and theirs / ours >= least)


def kernels(bench: Bench) -> Iterator[Row]:
    torch = import_module("torch")
    torch.backends.cuda.matmul.allow_tf32 = False

    def solve(matrices: Any) -> Any:
        return torch.cholesky_solve(matrices[..., :1], torch.linalg.cholesky_ex(matrices).L)

    svds, systems, side = bench.sized((10_000, 100_000, 4096), (200, 1000, 256))
    cases: list[tuple[str, str, tuple[int, ...], Callable[[Any], Any], float]] = [
        ("svd", f"{svds} of 32 x 32", (svds, 32, 32), lambda a: torch.linalg.svd(a).S, 2),
        ("svd", "100 of 128 x 128", (100, 128, 128), lambda a: torch.linalg.svd(a).S, 1),
        ("solve", f"{systems} of 24 x 24", (systems, 24, 24), solve, 2),
        ("matmul", f"{side} x {side}", (side, side), lambda a: a @ a, 0.8),
    ]
    if bench.is_rehearsal:
        del cases[1]  # It has no small size.
    for name, size, shape, operation, least in cases:
        array = bench.on_peer(np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))
        if operation is solve:
            array = array @ array.mT + torch.eye(shape[-1], device=array.device)

        def work(operation: Any = operation, array: Any = array) -> float:
            return float(operation(array).flatten()[0])  # waits for a GPU

        work()
        (ours,) = on_adapter(bench, f"--full --only '{name} {size}'")
        yield versus(f"`{name}`, {size}", ours["seconds"], timed(work, 5)[0], least)


def trace(bench: Bench) -> Iterator[Row]:
    """The peer starts with data and kernels on the card. We start with the kernels alone."""
    torch, side = import_module("torch"), bench.sized(512, 24)
    for name in ("cars", f"{side} cubed"):
        tensor, mask = bench.cars() if name == "cars" else synthetic((side,) * 3)
        save_gappy("in.npy", tensor, mask)
        data, scale = tuned_admm.standardise(tensor, mask)
        optimum, peer = tuned_admm.race(torch, bench.on_peer(data), bench.on_peer(mask), GAP)
        bench.harness.run(f"complete in.npy -o out.npy {EXACT_TRACE} --device gpu")
        centred = np.load("out.npy") - tensor[mask].mean(dtype=np.float64)
        gap = tuned_admm.objective(bench.on_peer(centred), torch) / (optimum * scale) - 1
        cpu, ours = bench.harness.run("bench --input in.npy")["results"][:2]
        job = f"`trace` on {name}, the whole call, ending {gap:.0e} above the optimum"
        yield versus(job, whole_call(ours), peer["seconds"], 5, gap <= GAP)
    times = whole_call(cpu) / whole_call(ours)
    yield Row(
        "That cube, beside our CPU backend", f"{times:.1f} times as fast", "10 times", times >= 10
    )


def tasks(bench: Bench) -> Iterator[Row]:
    size = bench.sized("1000 x 100 x 64", "40 x 10 x 16")
    (ours,) = on_adapter(bench, f"--full --only 'multilinear {size}'")
    seconds, speed_up = whole_call(ours), ours["speed_up"]
    measured = f"{seconds:.2f} s, iterating {speed_up:.1f} times as fast as the CPU"
    yield Row(f"`multilinear`, {size}", measured, "3 s; 10 times", seconds <= 3 and speed_up >= 10)


# Each has at most this many seconds, so that one that hangs leaves the others theirs.
SECTIONS = {tests: 200, clips: 100, defaults: 120, kernels: 60, trace: 240, tasks: 120}


def out_of_time(*_: object) -> None:
    raise TimeoutError("it ran out of time")


def measure(bench: Bench) -> Iterator[Row]:
    deadline = monotonic() + LIMIT_SECONDS
    signal.signal(signal.SIGALRM, out_of_time)
    for section, seconds in SECTIONS.items():
        try:
            signal.alarm(max(1, int(min(seconds, deadline - monotonic()))))
            yield from section(bench)
        except Exception as error:
            cause = " ".join(str(error).split())[-200:]
            yield Row(f"The rest of `{section.__name__}`", f"Not measured: {cause}", "", False)
        finally:
            signal.alarm(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packed", type=Path, help="the unpacked result of `.ci/hardware pack`")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--write", type=Path, nargs="*", default=[], help="pages for the table")
    arguments = parser.parse_args()
    packed, pages = arguments.packed.resolve(), [page.resolve() for page in arguments.write]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        bench = Bench(Harness(packed / "modefold", packed / "data"), packed, arguments.rehearse)
        found = bench.harness.run("devices")
        card = next(iter(found["adapters"]), None)
        if card is None or (card["software"] and not bench.is_rehearsal):
            sys.exit("there is no hardware GPU; `.ci/hardware rehearse` takes a software adapter")
        lines = [
            f"{card['name']}, {card['driver']}, {card['interface']}, beside {found['threads']} "
            f"CPU threads, on {datetime.date.today()}.",
            "",
            "| Job | Measured |",
            "|---|---|",
        ]
        print("\n".join(lines), flush=True)
        rows = []
        for row in measure(bench):
            rows.append(row)
            lines.append(f"| {row.job} | {row.measured} |")
            print(lines[-1], f"aim: {row.aim};", "met" if row.is_met else "MISSED", flush=True)
        os.chdir(ROOT)
    for page in pages:
        before, _, rest = (page.read_text() if page.exists() else "").partition(START)
        after = rest.partition(END)[2] or "\n"
        page.write_text("\n".join([before + START, *lines, "", END + after]))
    # A rehearsal cannot meet the aims for speed, but every step must run and every test pass.
    counted = [row for row in rows if not bench.is_rehearsal or row.aim in ("", "All pass")]
    sys.exit(0 if all(row.is_met for row in counted) else 1)


if __name__ == "__main__":
    main()
