"""Times the Python call on the cars clip against the command's solve, and compares their results.

    python benches/python_overhead.py target/release/modefold DATA_FOLDER

The Python time is the whole call. The command's is the `seconds` of its report, which leaves out
start-up and files. Both need a release build.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import modefold

ALLOWED_RATIO = 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    clip, mask = arguments.data / "video/cars.npy", arguments.data / "video/keep10.npy"
    values, kept = np.load(clip), np.load(mask)

    command_seconds, python_seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "filled.npy"
        words = [arguments.command.resolve(), "complete", clip, "--mask", mask, "-o", output]
        words += ["--penalty=trace", "--lambda=0", f"--device={arguments.device}", "--json"]
        # The two take turns, so that a change in the machine's load falls on both.
        for _ in range(arguments.repeats):
            command_seconds.append(json.loads(subprocess.check_output(words))["seconds"])
            started = time.perf_counter()
            filled = modefold.complete(
                values, kept, penalty="trace", lam=0, device=arguments.device
            )
            python_seconds.append(time.perf_counter() - started)
        same = np.array_equal(filled, np.load(output))

    for name, seconds in (("command", command_seconds), ("python", python_seconds)):
        print(f"{name:8} median {statistics.median(seconds):.3f} s, least {min(seconds):.3f} s")
    ratio = statistics.median(python_seconds) / statistics.median(command_seconds)
    print(f"ratio of medians {ratio:.3f}; the results are {'identical' if same else 'different'}")
    return 0 if same and ratio <= ALLOWED_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
