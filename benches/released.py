"""Runs every named method beside the last release, and compares results and times.

`MODEFOLD_RELEASED` is the path of that release's command.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness import Array, Harness, Report, main, names, save_table

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures"
# Relative to the largest value. Single precision rounds at 1e-7 in each of many iterations.
ROUNDING = {"f32": 1e-4, "f64": 1e-9}
SLOWER = 1.05
# Shorter runs are repeated for this many seconds. Past the last round, a slower time stands.
TIMED_SECONDS, ROUNDS = 1.5, 4

CARS = "data/video/cars.npy --mask data/video/keep10.npy -o out.npy"
TRAFFIC = "data/traffic/hangzhou.npy --mask data/traffic/keep_random60.npy -o out.npy"
EXAMS = "data/school/cells_train.csv --index school,gender,vr_band,ethnic,year --value score"
SURVEY = "data/lenk/train.csv --task person --target rating"
PENALTIES = ("trace", "envelope", "latent", "truncated", "tubal", "gradient", "tucker")
# Their ladders take long, and time nothing more than one rung does.
GIVEN = {"truncated": "--theta 0.05", "robust": "--mu 0.046", "dictionary": "--atoms 2"}


def numbers(value: Any) -> Iterator[float]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield from numbers(value[key])
    elif isinstance(value, list):
        for item in value:
            yield from numbers(item)
    elif isinstance(value, int | float):
        yield float(value)


def distance(ours: Array, theirs: Array) -> float:
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.abs(ours - theirs).max(initial=0) / (np.abs(theirs).max(initial=0) or 1))


def outcome(harness: Harness, line: str) -> tuple[Report, list[Array]]:
    """A run's report, and all that must agree: its output, choices and figures."""
    report = harness.run(line)
    if line.startswith("fit"):
        output = np.array([*numbers(harness.run("show model")["tasks"])])
    else:
        output = np.load("out.npy").astype(np.float64)
    keys = ("params", "objective", "iterations", "ranks", "expected_error", "baselines")
    return report, [output, *(np.array([*numbers(report.get(key))]) for key in keys)]


def sides(harness: Harness) -> tuple[Harness, Harness]:
    """This code, and the release."""
    return harness, harness.with_command(Path(os.environ["MODEFOLD_RELEASED"]))


def compare(harness: Harness, name: str, line: str, *, timed: bool = True) -> None:
    both = sides(harness)
    (ours, found), (theirs, expected) = (outcome(own, f"{line} --device cpu") for own in both)
    gap = max(distance(*pair) for pair in zip(found, expected, strict=True))
    harness.check(f"{name}: difference", gap, most=ROUNDING[ours["device"]["name"][-3:]])
    if not timed:
        return
    # The machine's load only ever adds time, so each side's least is its own.
    times = [[ours["seconds"]], [theirs["seconds"]]]
    for done in range(1, ROUNDS + 1):
        while sum(times[1]) < done * TIMED_SECONDS or len(times[1]) < done:
            for own, seconds in zip(both, times, strict=True):
                seconds.append(own.run(f"{line} --device cpu")["seconds"])
        if min(times[0]) <= SLOWER * min(times[1]):
            break
    note = f"{min(times[0]):.3f} s against {min(times[1]):.3f} s"
    harness.check(f"{name}: time", min(times[0]) / min(times[1]), most=SLOWER, note=note)


def flags(settings: dict[str, Any], keys: tuple[str, ...]) -> str:
    given = {key: np.atleast_1d(settings[key]) for key in keys if key in settings}
    return " ".join(
        f"--{key.replace('_', '-')} {','.join(map(str, value))}" for key, value in given.items()
    )


def references(harness: Harness) -> None:
    """These take a millisecond or two, which is too short to time."""
    Path("fixtures").symlink_to(FIXTURES)
    keys = ("penalty", "lambda", "alpha", "slice_modes", "ordered_modes")
    for case in json.loads((FIXTURES / "completion/cases.json").read_text()):
        table = "--index i0,i1,i2 --value y" if case["input"].endswith(".csv") else ""
        line = f"complete fixtures/completion/{case['input']} {table} -o out.npy --center none"
        settings = flags(case, keys)
        compare(harness, settings[:50], f"{line} --denoise {settings}", timed=False)
    for case in json.loads((FIXTURES / "multitask/cases.json").read_text()):
        settings = flags(case | case["params"], ("model", "loss", "lambda", "beta", "gamma"))
        graph = "--graph fixtures/multitask/graph.csv" if "graph" in case["params"] else ""
        line = f"fit fixtures/multitask/{case['table']} --task {','.join(case['task_columns'])}"
        compare(
            harness,
            case["name"],
            f"{line} --target y --raw {settings} {graph} -o model",
            timed=False,
        )


def penalties(harness: Harness) -> None:
    for penalty in PENALTIES:
        given = GIVEN.get(penalty, "")
        line = f"complete {EXAMS} -o out.npy --penalty {penalty} {given}"
        compare(harness, f"{penalty}, exam cells", line)
        given = "--ranks 8,4,8" if penalty == "tucker" else ""
        compare(harness, f"{penalty}, Hangzhou", f"complete {TRAFFIC} --penalty {penalty} {given}")
    for penalty in ("trace", "gradient"):
        compare(harness, f"{penalty}, cars", f"complete {CARS} --penalty {penalty} --lambda 0")
    robust = f"complete {TRAFFIC} --penalty trace --robust {GIVEN['robust']}"
    compare(harness, "robust trace, Hangzhou", robust)


def models(harness: Harness) -> None:
    people = np.arange(1, 181)
    save_table("edges.csv", names("end", 2), [people[:-1], people[1:]])
    tensor = "data/restaurant/train.csv --task consumer,aspect --target rating"
    fields = "data/landmine/train.csv --task field --target label"
    cases = [
        *((SURVEY, name) for name in ("ridge", "pooled", "mean", "l21", "trace", "mean-trace")),
        (SURVEY, "graph --graph edges.csv"),
        (SURVEY, f"dictionary {GIVEN['dictionary']}"),
        (SURVEY, "mean --kernel polynomial --beta 0.1"),
        *((tensor, name) for name in ("multilinear", "envelope", "latent", "tucker")),
        (fields, "mean --loss logistic"),
        (fields, "trace --loss hinge"),
        ("data/vowel/vowel.csv --task speaker --target x1", "orthogonal --group sex"),
        ("data/vowel/vowel.csv --task speaker --target x1", "ridge --kernel gaussian"),
    ]
    for table, model in cases:
        compare(harness, f"{model}, {table.split('/')[1]}", f"fit {table} --model {model} -o model")


def series(harness: Harness) -> None:
    np.save("beijing.npy", np.genfromtxt("data/sensors/beijing_gaps.csv", delimiter=",")[1:, 1:])
    for penalty in ("smooth", "gaussian", "autoregressive"):
        compare(
            harness, f"{penalty}, Beijing", f"complete beijing.npy -o out.npy --penalty {penalty}"
        )
        compare(harness, f"{penalty}, Hangzhou", f"complete {TRAFFIC} --penalty {penalty}")


def pictures(harness: Harness) -> None:
    house = "data/pictures/house.png --mask data/pictures/house_keep30.png -o out.npy"
    for name, job in {"cars": CARS, "house": house}.items():
        for penalty in ("smooth", "patches"):
            compare(harness, f"{penalty}, {name}", f"complete {job} --penalty {penalty}")
    for slices in ("1,2", "0,2"):
        settings = f"--penalty gradient --lambda 0 --slice-modes {slices} --ordered-modes 0,1,2"
        compare(harness, f"gradient, cars, slices {slices}", f"complete {CARS} {settings}")


def components(harness: Harness) -> None:
    compare(harness, "cp, exam cells", f"complete {EXAMS} -o out.npy --penalty cp")
    for settings in ("--rank 8", "--rank 8 --nonnegative"):
        compare(harness, f"cp {settings}, Hangzhou", f"complete {TRAFFIC} --penalty cp {settings}")


def hierarchies(harness: Harness) -> None:
    lectures = "data/grouped/lectures/train.csv --task s,d --target y"
    for table, model in ((SURVEY, "mixed"), (SURVEY, "clustered"), (lectures, "mixed")):
        compare(harness, f"{model}, {table.split()[0]}", f"fit {table} --model {model} -o model")


if __name__ == "__main__":
    sections = (references, penalties, series, pictures, components, models, hierarchies)
    main(__doc__, {section.__name__: section for section in sections})
