"""What the benchmark scripts share: running the command, making data, and judging figures."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Report: TypeAlias = dict[str, Any]

EXACT_TRACE = "--penalty trace --lambda 0"


class Harness:
    """Runs the command in a scratch folder, where `data` leads to the data sets."""

    def __init__(self, command: Path, data: Path) -> None:
        self.command = command
        self.misses: list[str] = []
        Path("data").symlink_to(data)

    def run(self, line: str) -> Report:
        """The command's JSON report."""
        return self._report([str(self.command), *shlex.split(line)])

    def run_measured(self, line: str) -> Report:
        """The report, with the peak `megabytes` and the `wall` and `cpu` seconds from GNU time."""
        report = self._report(
            ["time", "-f", "%M %e %U %S", "-o", "usage", str(self.command), *shlex.split(line)]
        )
        kilobytes, wall, *cpu = map(float, Path("usage").read_text().split())
        return {**report, "megabytes": kilobytes * 1024 / 1e6, "wall": wall, "cpu": sum(cpu)}

    def median(self, line: str, runs: int = 9) -> Report:
        """The run of median time."""
        return sorted((self.run(line) for _ in range(runs)), key=lambda run: run["seconds"])[
            runs // 2
        ]

    @staticmethod
    def same_settings(report: Report) -> str:
        """The flag that repeats a run without validation."""
        Path("earlier.json").write_text(json.dumps(report))
        return "--params earlier.json"

    @staticmethod
    def _report(words: list[str]) -> Report:
        done = subprocess.run([*words, "--json"], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)}: {done.stderr}")
        return dict(json.loads(done.stdout))

    def check(
        self,
        name: str,
        figure: float,
        *,
        least: float = -np.inf,
        most: float = np.inf,
        note: str = "",
    ) -> None:
        """Prints a figure beside its target, if it has one, and remembers a miss."""
        met = least <= figure <= most
        bounds = [
            f"{sign} {bound:g}"
            for sign, bound in ((">=", least), ("<=", most))
            if np.isfinite(bound)
        ]
        print(
            (
                f"{'ok  ' if met else 'MISS'} {name:<62} {figure:<10.5g} "
                f"{', '.join(bounds):<20} {note}"
            ),
            flush=True,
        )
        if not met:
            self.misses.append(name)


def main(description: str | None, sections: Mapping[str, Callable[[Harness], None]]) -> None:
    """Runs the sections named on the command line, or else all."""
    # These make OpenBLAS use older kernels, and it reads them as it loads.
    handicaps = [os.environ.pop(name, None) for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")]
    if any(handicaps):
        os.execv(sys.executable, sys.orig_argv)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--command", type=Path, default=Path("target/release/modefold"))
    parser.add_argument("--data", type=Path, default=os.environ.get("MODEFOLD_DATA"))
    arguments = parser.parse_args()
    if arguments.data is None or not set(arguments.sections) <= set(sections):
        parser.error("give --data or set MODEFOLD_DATA, and name only known sections")
    command, data, home = arguments.command.resolve(), arguments.data.resolve(), Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        harness = Harness(command, data)
        for name in arguments.sections or sections:
            seconds, _ = timed(partial(sections[name], harness))
            print(f"-- {name} took {seconds:.0f} s", flush=True)
        os.chdir(home)
    sys.exit(f"missed: {'; '.join(harness.misses)}" if harness.misses else 0)


def timed(work: Callable[[], Any], runs: int = 1) -> tuple[float, Any]:
    """The median seconds of `work`, and its result."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def synthetic(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """CP rank 5 with Gaussian factors and 10% noise, and a mask that keeps 10%."""
    random = np.random.default_rng(0)
    first, *others = (random.standard_normal((size, 5), np.float32) for size in shape)
    rows = others[0]
    for factor in others[1:]:
        rows = (rows[:, None] * factor).reshape(-1, 5)
    tensor = (first @ rows.T).reshape(shape)
    tensor += 0.1 * tensor.std() * random.standard_normal(shape, np.float32)
    return tensor, random.random(shape, np.float32) < 0.1


def save_gappy(name: str, tensor: Array, mask: Array) -> None:
    """Saves f32, with NaN where the mask is false."""
    np.save(name, np.where(mask, tensor, np.nan).astype(np.float32, order="C"))


def save_table(name: str, header: list[str], columns: list[Array]) -> None:
    np.savetxt(name, np.column_stack(columns), "%.9g", ",", header=",".join(header), comments="")


def names(stem: str, count: int) -> list[str]:
    return [f"{stem}{at}" for at in range(count)]


def rmse(estimate: Array, truth: Array) -> float:
    """Over the entries whose truth is known."""
    return float(np.sqrt(np.nanmean((estimate.astype(np.float64) - truth) ** 2)))


def psnr(estimate: Array, truth: Array) -> float:
    return float(20 * np.log10(255 / rmse(estimate, truth)))
