"""Checks `cp` at work: side features, new users, top lists and projections; and masked Tucker."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

import modefold
import numpy_gibbs
from components import save_cells
from default import parts
from harness import Array, Harness, main, rmse, timed
from ordinary import cp

PAIRS = "--index a,b --value y"


def cpu_timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """BLAS gets one thread, since its idle ones spin, and would double a peer's CPU time."""
    with import_module("threadpoolctl").threadpool_limits(1):
        begun = time.process_time()
        result = work()
        return time.process_time() - begun, result


def films(harness: Harness) -> None:
    train, test, described = (
        pd.read_csv(f"data/films/{name}.csv.gz") for name in ("train", "test", "films")
    )
    known, wanted = ([table.user.to_numpy(), table.film.to_numpy()] for table in (train, test))
    shape = (train.user.max() + 1, len(described))

    def sample() -> Array:
        users, items = (numpy_gibbs.pattern(known, shape, mode) for mode in range(2))
        features = described.drop(columns="film").fillna(described.year.mean())
        sides = [users, np.c_[items, (features - features.mean()) / features.std() / 10]]
        return numpy_gibbs.complete(known, train.rating.to_numpy(), shape, wanted, 10, sides)

    seconds, theirs = cpu_timed(sample)
    harness.check("films, NumPy's sampler: RMSE", rmse(theirs, test.rating.to_numpy()))
    line = "complete data/films/train.csv.gz --index user,film --value rating -o out.csv"
    for flags, goals in (
        ("--side film=data/films/films.csv.gz", (0.849, 0.955)),
        ("", (0.859, 0.964)),
    ):
        for part, goal in zip(("test", "new_films"), goals, strict=True):
            report = harness.run_measured(f"{line} --at data/films/{part}.csv.gz {flags}")
            name = f"films, {part}, {'with' if flags else 'without'} --side"
            harness.check(f"{name}: RMSE", report["score"]["rmse"], most=goal, note=parts(report))
            note = f"{report['cpu']:.1f} s against {seconds:.1f} s"
            most = 1 / 3 if flags else np.inf
            harness.check(
                f"{name}: CPU time over NumPy's", report["cpu"] / seconds, most=most, note=note
            )


def ratings(shape: Sequence[int], count: int, taste: float) -> tuple[list[Array], Array]:
    """Rank 5 and effects, under as much noise. A cell's chance is uneven, and follows `taste`."""
    random = np.random.default_rng(0)
    means = cp([random.normal(size=(size, 5)) for size in shape]) / np.sqrt(5)
    chances = np.ones(shape)
    for mode, size in enumerate(shape):
        along = [size if other == mode else 1 for other in range(len(shape))]
        means = means + 0.4 * random.normal(size=along)
        chances = chances * random.lognormal(0, 0.8, along)
    chances *= np.exp(taste * means)
    cells = random.permutation(
        np.argsort(random.exponential(size=chances.size) / chances.ravel())[:count]
    )
    values = means.ravel()[cells] + means.std() * random.normal(size=count)
    return list(np.unravel_index(cells, shape)), values


def against_the_sampler(
    harness: Harness, shape: Sequence[int], count: int, taste: float, rank: int
) -> list[float]:
    """Our error over the sampler's, and our CPU time over its own."""
    cells, values = ratings(shape, count + 20_000, taste)
    known, wanted = [at[:count] for at in cells], [at[count:] for at in cells]
    save_cells("train.csv", known, values[:count])
    save_cells("test.csv", wanted, values[count:])
    sides = (
        [numpy_gibbs.pattern(known, shape, mode) for mode in range(len(shape))] if taste else None
    )
    seconds, theirs = cpu_timed(
        lambda: numpy_gibbs.complete(known, values[:count], shape, wanted, rank, sides)
    )
    index = ",".join("abc"[: len(shape)])
    report = harness.run_measured(
        f"complete train.csv --index {index} --value y --at test.csv -o out.csv"
    )
    error, theirs = report["score"]["rmse"], rmse(theirs, values[count:])
    note = f"{parts(report)}, {report['cpu']:.2f} s; NumPy {theirs:.4f}, {seconds:.1f} s"
    harness.check(f"{count} ratings over {shape}: RMSE", error, note=note)
    return [error / theirs, report["cpu"] / seconds]


def pattern(harness: Harness) -> None:
    error, _ = against_the_sampler(harness, (1000, 1700), 80_000, 1, 10)
    harness.check("chosen ratings: RMSE over NumPy's with the pattern", error, most=1.005)
    report = harness.run(f"complete train.csv {PAIRS} --at test.csv --pattern false -o out.csv")
    harness.check("chosen ratings, --pattern false: RMSE", report["score"]["rmse"])


def contexts(harness: Harness) -> None:
    error, seconds = against_the_sampler(harness, (900, 700, 6), 55_000, 0, 8)
    harness.check("three modes: RMSE over NumPy's", error, most=1)
    harness.check("three modes: CPU time over NumPy's", seconds, most=0.5)


def adapt(harness: Harness) -> None:
    """A hundred of the films' users are new, with ten ratings each."""
    table = pd.read_csv("data/films/train.csv.gz").sample(frac=1, random_state=0)
    is_new = table.user.isin(table.user.drop_duplicates().sample(100, random_state=0))
    is_first = table.groupby("user").cumcount() < 10
    tables = {
        "old": ~is_new,
        "new": is_new & is_first,
        "both": ~is_new | is_first,
        "later": is_new & ~is_first,
    }
    for name, rows in tables.items():
        table[rows].to_csv(f"{name}.csv", index=False)
    flags = "--index user,film --value rating --at later.csv -o out.csv --save"
    harness.run(f"complete old.csv {flags} old")
    refit = harness.run_measured(f"complete both.csv {flags} refitted")
    adapted = harness.run_measured("adapt old new.csv -o grown")
    before, after = (
        harness.run(f"predict {model} later.csv -o out.csv")["score"]["rmse"]
        for model in ("old", "grown")
    )
    note = f"{after:.4f} against {refit['score']['rmse']:.4f}; {before:.4f} before"
    harness.check(
        "adapt: RMSE over a refit's", after / refit["score"]["rmse"], most=1.02, note=note
    )
    note = f"{adapted['cpu']:.2f} s against {refit['cpu']:.2f} s"
    harness.check(
        "adapt: CPU time over a refit's", adapted["cpu"] / refit["cpu"], most=0.05, note=note
    )


def top(harness: Harness) -> None:
    """NumPy scores blocks of users in f32, with as many components as the model has."""
    random, shape, count = np.random.default_rng(0), (100_000, 20_000), 3_000_000
    factors = [random.normal(size=(size, 20)) * 0.85 ** np.arange(20) for size in shape]
    cells = [random.integers(size, size=count) for size in shape]
    values = (factors[0][cells[0]] * factors[1][cells[1]]).sum(1) + random.normal(0, 0.5, count)
    save_cells("train.csv", cells, values)
    save_cells("one.csv", [at[:1] for at in cells], values[:1])
    pd.DataFrame({"a": range(shape[0])}).to_csv("users.csv", index=False)
    fit = f"complete train.csv {PAIRS} --rank 20 --at one.csv -o out.csv --save"
    harness.run(f"{fit} squares --factors f --max-iter 8")
    harness.run(f"{fit} draws --penalty cp --draws 16 --max-iter 31")
    users, items = (pd.read_csv(f"f/{name}.csv", index_col=0).to_numpy() for name in "ab")
    users = users * pd.read_csv("f/weights.csv").iloc[:, -1].to_numpy()

    def blocked(left: Array, right: Array) -> list[Array]:
        lists = []
        for block in np.array_split(left, 200):
            scores = block @ right.T
            best = np.argpartition(scores, -10)[:, -10:]
            lists.append(
                np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
            )
        return lists

    # Each draw has 20 components and two for the effects.
    for model, width in (("draws", 16 * 22), ("squares", 20)):
        left, right = (part[:, np.arange(width) % 20].astype(np.float32) for part in (users, items))
        seconds, _ = timed(partial(blocked, left, right))
        report = harness.run_measured(f"predict {model} users.csv --top 10 --per a -o top.csv")
        note = f"{report['wall']:.1f} s against {seconds:.1f} s"
        harness.check(
            f"top ten, {model}: times NumPy's speed", seconds / report["wall"], least=2, note=note
        )
        harness.check(f"top ten, {model}: peak MB", report["megabytes"], most=1000)
    found = pd.read_csv("top.csv").b.to_numpy().reshape(-1, 10)[::50]
    agreed = (found == np.argsort(-users[::50] @ items.T)[:, :10]).mean()
    harness.check("top ten: share of 2,000 users' places that a full sort gives", agreed, least=1)


def project(harness: Harness) -> None:
    tensor = np.load("data/amino/amino.npy")
    hidden = np.where(np.random.default_rng(0).random(tensor[4:].shape) < 1 / 3, np.nan, tensor[4:])
    whole, four = (
        modefold.TensorCompleter(rank=3, nonnegative=True, factors=True).fit(part)
        for part in (tensor, tensor[:4])
    )
    matched = (whole.factors_[1].T @ four.factors_[1]).argmax(1)
    ratios = (four.project(hidden)[0] * four.weights_)[matched] / (
        whole.factors_[0][4] * whole.weights_
    )
    harness.check(
        "amino's fifth sample: greatest error of a score", np.abs(ratios - 1).max(), most=0.03
    )


def race(harness: Harness, name: str, tensor: Array, ranks: Sequence[int]) -> None:
    """TensorLy ends by its default tolerance. The note has its least time to within 1% of that."""
    tensorly, tucker = import_module("tensorly"), import_module("tensorly.decomposition").tucker
    is_hidden = (np.random.default_rng(0).random(tensor.shape) < 0.2) & ~np.isnan(tensor)
    holed = np.where(is_hidden, np.nan, tensor)
    seen, filled = ~np.isnan(holed), np.where(np.isnan(holed), np.nanmean(holed), holed)

    @cache
    def theirs(sweeps: int) -> tuple[float, float]:
        seconds, model = cpu_timed(
            lambda: tucker(
                filled, list(ranks), n_iter_max=sweeps, mask=seen, tol=1e-4 * (sweeps == 100)
            )
        )
        return seconds, rmse(tensorly.tucker_to_tensor(model)[is_hidden], tensor[is_hidden])

    seconds, error = theirs(100)
    ladder = [1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100]
    least = theirs(
        ladder[bisect_left(ladder, True, key=lambda sweeps: theirs(sweeps)[1] <= 1.01 * error)]
    )[0]
    settings: Any
    for label, settings in (("its model", {"center": "none", "lam": 0.0}), ("validated", {})):
        ours, found = cpu_timed(
            partial(modefold.complete, holed, penalty="tucker", ranks=ranks, **settings)
        )
        ratio = rmse(found[is_hidden], tensor[is_hidden]) / error
        harness.check(
            f"{name}, {label}: RMSE over TensorLy's", ratio, most=1.01, note=f"TensorLy {error:.4g}"
        )
        note = (
            f"{ours:.2f} CPU seconds against {seconds:.2f}, or {least:.2f} if it is stopped early"
        )
        harness.check(
            f"{name}, {label}: times TensorLy's speed", seconds / ours, least=2, note=note
        )


def tucker(harness: Harness) -> None:
    data = import_module("tensorly.datasets")
    kinetic = data.load_kinetic()
    race(
        harness,
        "kinetic",
        np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        (4, 4, 4, 4),
    )
    race(harness, "Indian Pines", np.asarray(data.load_indian_pines().tensor, float), (30, 30, 10))


if __name__ == "__main__":
    sections = (films, pattern, contexts, adapt, top, project, tucker)
    main(__doc__, {section.__name__: section for section in sections})
