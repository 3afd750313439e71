"""Halves and doubles each scheduling constant of `auto`, on the jobs of ordinary.py.

It builds a copy of the checkout in which each constant is multiplied by an environment variable
of its name, so `--command` is ignored. CARGO_TARGET_DIR can reuse a release build's dependencies.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

import ordinary
from harness import Harness, main

ROOT = Path(__file__).resolve().parents[1]
FACTOR = """
fn factor(name: &str) -> f64 {
    std::env::var(name).map_or(1.0, |text| text.parse().expect("a number"))
}
"""


def scheduling_constants() -> list[str]:
    text = (ROOT / "src/select/constants.rs").read_text()
    return re.findall(r"pub const (\w+)", text.partition("\n// Folds.")[0])


def build(constants: list[str]) -> Path:
    copy = Path("source").resolve()
    ignored = shutil.ignore_patterns(".*", "target")
    shutil.copytree(ROOT, copy, ignore=ignored, copy_function=shutil.copy)
    use = re.compile(rf"(?m)^\s*use [^;]*;|\b({'|'.join(constants)})\b")
    scaled = '({0} * crate::select::factor("{0}"))'.format
    for file in (copy / "src/select").rglob("*.rs"):
        if file.name != "constants.rs":
            file.write_text(use.sub(lambda m: scaled(m[1]) if m[1] else m[0], file.read_text()))
    with (copy / "src/select/mod.rs").open("a") as module:
        module.write(FACTOR)
    library = copy / "src/lib.rs"
    library.write_text("#![allow(unused_parens)]\n" + library.read_text())
    subprocess.run(["cargo", "build", "--release", "-q"], cwd=copy, check=True)
    return copy / os.environ.get("CARGO_TARGET_DIR", "target") / "release/modefold"


def scheduling(harness: Harness) -> None:
    constants = scheduling_constants()
    harness.command = build(constants)

    def errors() -> list[float]:
        return [ordinary.measure(harness, *job[1:]).ratio for job in ordinary.all_jobs()]

    usual = np.mean(errors())
    for name in constants:
        for factor in (0.5, 2):
            os.environ[name] = str(factor)
            change = abs(np.mean(errors()) / usual - 1)
            harness.check(f"{name} times {factor}: change in the mean error", change, most=0.02)
        del os.environ[name]


if __name__ == "__main__":
    main(__doc__, {"scheduling": scheduling})
